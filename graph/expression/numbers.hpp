// The arithmetic that C++ lacks. The evaluator uses it, and generated headers hold a copy, so it keeps to
// C++17 and uses nothing of Heddle.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>

namespace heddle::numbers {

using Wide = __int128_t;
using UnsignedWide = __uint128_t;

template <class To, class From>
To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

/// A 16-bit float with so many bits of fraction.
template <int kFraction>
struct Float16 {
  static constexpr int kBias = (1 << (14 - kFraction)) - 1;

  Float16() = default;
  /// Rounds to the nearest even.
  Float16(double value) : bits(static_cast<uint16_t>(narrow(value))) {}

  explicit operator double() const {
    if (kFraction == 7) return static_cast<double>(same_bits<float>(uint32_t{bits} << 16));
    const uint64_t magnitude = bits & 0x7FFFU;
    const uint64_t exponent = magnitude >> 10;
    const double value =
        exponent == 0
            ? static_cast<double>(magnitude) * 0x1p-24
            : same_bits<double>((exponent == 31 ? 0x7FF : exponent + 1008) << 52 | (magnitude & 0x3FF) << 42);
    return (bits & 0x8000) != 0 ? -value : value;
  }

  uint16_t bits = 0;

 private:
  static uint64_t narrow(double value) {
    const auto wide = same_bits<uint64_t>(value);
    const uint64_t sign = (wide >> 63) << 15;
    const uint64_t infinity = uint64_t{0x7FFF} >> kFraction << kFraction;
    if (std::isnan(value)) return sign | infinity | (uint64_t{1} << (kFraction - 1));

    const int exponent = static_cast<int>((wide >> 52) & 0x7FF) - 1023 + kBias;
    const int dropped = 52 - kFraction + std::max(0, 1 - exponent);
    if (dropped > 54) return sign;
    const uint64_t significand = (wide & ((uint64_t{1} << 52) - 1)) | (uint64_t{1} << 52);
    const uint64_t bias = (uint64_t{1} << (dropped - 1)) - 1 + ((significand >> dropped) & 1);
    // The leading bit, and any carry out of the fraction, count towards the exponent.
    const uint64_t magnitude =
        (static_cast<uint64_t>(std::max(exponent - 1, 0)) << kFraction) + ((significand + bias) >> dropped);
    return sign | std::min(magnitude, infinity);
  }
};
using F16 = Float16<10>;
using BF16 = Float16<7>;

template <class Half>
Half half_with_bits(uint64_t bits) {
  Half half;
  half.bits = static_cast<uint16_t>(bits);
  return half;
}

/// Truncates to the bits of an integer type, which `mask` covers.
inline uint64_t saturate(double value, uint64_t mask, bool is_signed) {
  if (std::isnan(value)) return 0;
  if (!is_signed) {
    if (value <= 0) return 0;
    return value >= static_cast<double>(mask) ? mask : static_cast<uint64_t>(value);
  }
  const uint64_t greatest = mask >> 1;
  if (value >= static_cast<double>(greatest)) return greatest;
  if (value <= -static_cast<double>(greatest + 1)) return greatest + 1;
  return static_cast<uint64_t>(static_cast<int64_t>(value)) & mask;
}

/// Where the result is to be rounded again, to a narrower float, it is rounded to odd.
inline double double_of(Wide integer, bool is_rounded_again) {
  auto magnitude = static_cast<uint64_t>(integer < 0 ? -integer : integer);
  if (is_rounded_again && magnitude >> 53 != 0)
    magnitude = (magnitude & ~uint64_t{0x7FF}) | ((magnitude & 0x7FF) != 0 ? 0x800 : 0);
  const auto value = static_cast<double>(magnitude);
  return integer < 0 ? -value : value;
}

/// Likewise.
inline double fused(double a, double b, double c, bool is_rounded_again) {
  if (!is_rounded_again) return std::fma(a, b, c);
  const double product = a * b;  // exact
  const double sum = product + c;
  const double part = sum - product;
  const double error = (product - (sum - part)) + (c - part);
  if (!std::isfinite(sum) || error == 0 || (same_bits<uint64_t>(sum) & 1) != 0) return sum;
  return std::nextafter(sum, error > 0 ? HUGE_VAL : -HUGE_VAL);
}

/// -0 is less than +0, as on the hardware.
inline double extreme(bool greatest, double a, double b) {
  if (std::isnan(a)) return b;
  if (std::isnan(b)) return a;
  if (a == b) return std::signbit(a) == greatest ? b : a;
  return (a < b) == greatest ? b : a;
}

inline int bits_needed(uint64_t value) { return value == 0 ? 0 : 64 - __builtin_clzll(value); }

inline uint64_t magic(uint64_t divisor, uint32_t width) {
  if (divisor == 0) return 0;
  const UnsignedWide power = UnsignedWide{1} << bits_needed(divisor - 1);
  return static_cast<uint64_t>(((power - divisor) << width) / divisor) + 1;
}

inline uint64_t ceiling(Wide a, Wide b) {
  if (b == 0) return 0;
  return static_cast<uint64_t>(a / b + (a % b != 0 && (a < 0) == (b < 0) ? 1 : 0));
}

}  // namespace heddle::numbers
