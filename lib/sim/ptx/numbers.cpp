#include "sim/ptx/numbers.hpp"

#include "sim/ptx/decoder.hpp"

namespace heddle::sim::ptx {

double decode_float(Type type, uint64_t bits) {
  switch (type) {
    case Type::F16: return from_f16(bits);
    case Type::Bf16: return from_bf16(bits);
    case Type::Tf32: return std::bit_cast<float>(static_cast<uint32_t>(bits & 0xFFFFE000));
    case Type::F32: return std::bit_cast<float>(static_cast<uint32_t>(bits));
    case Type::E5m2: return from_f16(bits << 8);
    case Type::E4m3:  // no infinity, and a bias 8 less than f16's
      return (bits & 0x7F) == 0x7F ? NAN : from_f16((bits & 0x80) << 8 | (bits & 0x7F) << 7) * 256;
    default: return std::bit_cast<double>(bits);
  }
}

uint64_t encode(Type type, double value, Rounding rounding) {
  if (type == Type::F64) return std::bit_cast<uint64_t>(value);
  if (std::isnan(value)) return type == Type::Tf32 ? 0x7FFFE000 : low_bits(bits_of(type) - 1);
  switch (type) {
    case Type::F16: return to_f16(value, rounding);
    case Type::Bf16: return to_bf16(value, rounding);
    case Type::Tf32: return encode_float(value, kTf32, rounding) << 13;
    case Type::E5m2: return encode_float(value, {5, 2}, rounding);
    case Type::E4m3: {
      const uint32_t bits = encode_float(value / 256, {5, 3}, rounding);
      return (bits >> 8) << 7 | std::min(bits & 0xFFU, 0x7FU);
    }
    default: return encode_float(value, kF32, rounding);
  }
}

uint64_t flush(Type type, uint64_t bits) {
  const uint64_t exponent = type == Type::F32    ? 0x7F800000
                            : type == Type::F16  ? 0x7C00
                            : type == Type::Bf16 ? 0x7F80
                                                 : uint64_t{0x7FF} << 52;
  return (bits & exponent) != 0 ? bits : bits & uint64_t{1} << (bits_of(type) - 1);
}

double minimum(double a, double b) {
  if (std::isnan(a) || std::isnan(b)) return std::isnan(a) ? b : a;
  return a < b || (a == b && std::signbit(a)) ? a : b;
}

std::optional<Rounding> take_rounding(Decoder& decoder) {
  const int choice = decoder.take_one_of({"rn", "rz", "rm", "rp"});  // in the order of Rounding
  return choice < 0 ? std::nullopt : std::optional(static_cast<Rounding>(choice));
}

}  // namespace heddle::sim::ptx
