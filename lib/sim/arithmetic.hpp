// The simulators' own arithmetic. It shares nothing with the graph's evaluator, so each checks the other.
#pragma once

#include <bit>
#include <cstdint>

namespace heddle::sim {

enum class Rounding : uint8_t { NearestEven, TowardZero, Down, Up, NearestAway };

/// A binary format in the manner of IEEE 754, narrower than double.
struct FloatFormat {
  int exponent_bits;
  int fraction_bits;
};
constexpr FloatFormat kF16{5, 10};
constexpr FloatFormat kBf16{8, 7};
constexpr FloatFormat kTf32{8, 10};
constexpr FloatFormat kF32{8, 23};

/// The bits of `value` in `format`, rounded once. A NaN keeps its sign and top bits, and becomes quiet.
uint32_t encode_float(double value, FloatFormat format, Rounding rounding = Rounding::NearestEven);

inline uint16_t to_f16(double value, Rounding rounding = Rounding::NearestEven) {
  return encode_float(value, kF16, rounding);
}
inline uint16_t to_bf16(double value, Rounding rounding = Rounding::NearestEven) {
  return encode_float(value, kBf16, rounding);
}

/// Has no branch, so loops over it become vector code.
inline float from_f16(uint16_t bits) {
  const uint32_t magnitude = (bits & 0x7FFFU) << 13;
  const uint32_t subnormal = -static_cast<uint32_t>(magnitude < 0x00800000U);
  const uint32_t special = -static_cast<uint32_t>(magnitude >= 0x0F800000U);
  const uint32_t normal = (magnitude + (112U << 23)) | (special & 0x7F800000U);
  const auto small = std::bit_cast<uint32_t>(static_cast<float>(bits & 0x3FF) * 0x1p-24F);
  return std::bit_cast<float>((normal & ~subnormal) | (small & subnormal) | (bits & 0x8000U) << 16);
}
inline float from_bf16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

// These round to odd: the result is exact or has its last bit set, so encode_float() of it rounds as if from
// the exact value.
double odd_from_integer(uint64_t magnitude, bool negative);
/// a * b + c, for operands no wider than float.
double odd_fma(double a, double b, double c);

/// Many conversions at once, as vector code.
void widen_f16(const uint16_t* from, float* to, int count);
void widen_bf16(const uint16_t* from, float* to, int count);

/// c[m][n] += a[m][k] * b[k][n], row-major, as vector code. `n` is a multiple of 8. Integers wrap.
void multiply_add(int m, int n, int k, const float* a, const float* b, float* c);
void multiply_add(int m, int n, int k, const double* a, const double* b, double* c);
void multiply_add(int m, int n, int k, const int32_t* a, const int32_t* b, int32_t* c);

}  // namespace heddle::sim
