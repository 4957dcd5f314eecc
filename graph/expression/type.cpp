#include "heddle/type.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>

#include "expression/narrow_floats.hpp"
#include "expression/numbers.hpp"

namespace heddle {
namespace {

constexpr auto kNames = std::to_array<std::string_view>(
    {"bool",       "i8",         "u8",     "i16",    "u16",    "i32",  "u32",    "i64",
     "u64",        "f16",        "bf16",   "f32",    "f64",    "e8m0", "f8e4m3", "f8e5m2",
     "f8e4m3fnuz", "f8e5m2fnuz", "f6e2m3", "f6e3m2", "f4e2m1", "i4",   "u4"});
static_assert(kNames.size() == static_cast<size_t>(u4) + 1);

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
    case Type::F16: return {type, numbers::F16(value).bits};
    case Type::BF16: return {type, numbers::BF16(value).bits};
    case Type::F32: return {type, std::bit_cast<uint32_t>(static_cast<float>(value))};
    case Type::F64: return {type, std::bit_cast<uint64_t>(value)};
    default:
      if (is_narrow(type)) return {type, encode_narrow(type, value)};
      return {type, numbers::saturate(value, mask_of(type), is_signed(type))};
  }
}

double Scalar::as_float() const {
  switch (type) {
    case Type::F16: return static_cast<double>(numbers::half_with_bits<numbers::F16>(bits));
    case Type::BF16: return static_cast<double>(numbers::half_with_bits<numbers::BF16>(bits));
    case Type::F32: return std::bit_cast<float>(static_cast<uint32_t>(bits));
    case Type::F64: return std::bit_cast<double>(bits);
    case Type::U64: return static_cast<double>(bits);
    default: return is_narrow(type) ? decode_narrow(type, bits) : static_cast<double>(as_integer());
  }
}

std::string to_string(Scalar value) {
  if (value.type == boolean) return value.bits != 0 ? "true" : "false";
  if (value.type == f64) return fmt::format("{}", value.as_float());
  if (is_float(value.type) || is_narrow(value.type))
    return fmt::format("{}", static_cast<float>(value.as_float()));
  return is_signed(value.type) ? fmt::format("{}", value.as_integer()) : fmt::format("{}", value.bits);
}

}  // namespace heddle
