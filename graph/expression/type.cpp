#include "heddle/type.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace heddle {
namespace {

constexpr std::array<std::string_view, 13> kNames = {"bool", "i8",  "u8",  "i16",  "u16", "i32", "u32",
                                                     "i64",  "u64", "f16", "bf16", "f32", "f64"};

constexpr int fraction_bits(Type half) { return half == f16 ? 10 : 7; }
constexpr int exponent_bias(Type half) { return half == f16 ? 15 : 127; }

// Rounds to the nearest even 16-bit float, straight from the double's bits.
uint64_t narrow(Type half, double value) {
  const int fraction = fraction_bits(half);
  const auto bits = std::bit_cast<uint64_t>(value);
  const uint64_t sign = (bits >> 63) << 15;
  const uint64_t infinity = uint64_t{0x7FFF} >> fraction << fraction;
  if (std::isnan(value)) return sign | infinity | (uint64_t{1} << (fraction - 1));

  const int exponent = static_cast<int>((bits >> 52) & 0x7FF) - 1023 + exponent_bias(half);
  const int dropped = 52 - fraction + std::max(0, 1 - exponent);
  if (dropped > 54) return sign;
  const uint64_t significand = (bits & ((uint64_t{1} << 52) - 1)) | (uint64_t{1} << 52);
  const uint64_t bias = (uint64_t{1} << (dropped - 1)) - 1 + ((significand >> dropped) & 1);
  // The leading bit, and any carry out of the fraction, count towards the exponent.
  const uint64_t magnitude =
      (static_cast<uint64_t>(std::max(exponent - 1, 0)) << fraction) + ((significand + bias) >> dropped);
  return sign | std::min(magnitude, infinity);
}

double widen_f16(uint64_t bits) {
  const auto magnitude = static_cast<uint32_t>(bits & 0x7FFF);
  const uint64_t exponent = magnitude >> 10;
  const double value =
      exponent == 0
          ? magnitude * 0x1p-24
          : std::bit_cast<double>((exponent == 31 ? 0x7FF : exponent + 1008) << 52 | (bits & 0x3FF) << 42);
  return (bits & 0x8000) != 0 ? -value : value;
}

uint64_t saturate(Type type, double value) {
  if (std::isnan(value)) return 0;
  const uint64_t mask = mask_of(type);
  if (!is_signed(type)) {
    if (value <= 0) return 0;
    return value >= static_cast<double>(mask) ? mask : static_cast<uint64_t>(value);
  }
  const uint64_t greatest = mask >> 1;
  if (value >= static_cast<double>(greatest)) return greatest;
  if (value <= -static_cast<double>(greatest + 1)) return greatest + 1;
  return static_cast<uint64_t>(static_cast<int64_t>(value)) & mask;
}

}  // namespace

std::string_view name_of(Type type) { return kNames[static_cast<size_t>(type)]; }

std::optional<Type> type_named(std::string_view name) {
  const auto* found = std::find(kNames.begin(), kNames.end(), name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<Type>(found - kNames.begin());
}

Scalar Scalar::of_float(Type type, double value) {
  switch (type) {
    case Type::Bool: return {type, value != 0};
    case Type::F16:
    case Type::BF16: return {type, narrow(type, value)};
    case Type::F32: return {type, std::bit_cast<uint32_t>(static_cast<float>(value))};
    case Type::F64: return {type, std::bit_cast<uint64_t>(value)};
    default: return {type, saturate(type, value)};
  }
}

double Scalar::as_float() const {
  switch (type) {
    case Type::F16: return widen_f16(bits);
    case Type::BF16: return std::bit_cast<float>(static_cast<uint32_t>(bits << 16));
    case Type::F32: return std::bit_cast<float>(static_cast<uint32_t>(bits));
    case Type::F64: return std::bit_cast<double>(bits);
    case Type::U64: return static_cast<double>(bits);
    default: return static_cast<double>(as_integer());
  }
}

std::string to_string(Scalar value) {
  if (value.type == boolean) return value.bits != 0 ? "true" : "false";
  if (value.type == f64) return fmt::format("{}", value.as_float());
  if (is_float(value.type)) return fmt::format("{}", static_cast<float>(value.as_float()));
  return is_signed(value.type) ? fmt::format("{}", value.as_integer()) : fmt::format("{}", value.bits);
}

}  // namespace heddle
