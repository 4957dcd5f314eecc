// What the functions need to know of f32 and f64, so that each is written once for both.
#pragma once

#include <cmath>
#include <span>

#include "math/coefficients.hpp"
#include "math/term.hpp"

namespace heddle::math {

struct Format {
  Type signed_bits;
  int fraction_bits;
  int bias;
  std::span<const double> ln2, log2e, half_pi, exp, log, sin, cos, erf, erfc;
  std::span<const uint64_t> two_over_pi;

  double least_normal() const { return std::ldexp(1.0, 1 - bias); }
  /// Adding it rounds a small number to an integer, which is then in the low bits of the sum.
  double rounder() const { return std::ldexp(1.5, fraction_bits); }
  uint64_t fraction_mask() const { return (uint64_t{1} << fraction_bits) - 1; }
  uint64_t sign_mask() const { return uint64_t{1} << (bits_of(signed_bits) - 1); }
};

inline const Format& format_of(Term x) {
  static constexpr Format kF32 = {i32,     23,      127,     kLn2F32, kLog2EF32, kHalfPiF32,   kExpF32,
                                  kLogF32, kSinF32, kCosF32, kErfF32, kErfcF32,  kTwoOverPiF32};
  static constexpr Format kF64 = {i64,     52,      1023,    kLn2F64, kLog2EF64, kHalfPiF64,   kExpF64,
                                  kLogF64, kSinF64, kCosF64, kErfF64, kErfcF64,  kTwoOverPiF64};
  return x.type() == f32 ? kF32 : kF64;
}

inline Term polynomial(Term x, std::span<const double> coefficients) {
  Term sum = x.real(coefficients.back());
  for (size_t i = coefficients.size() - 1; i-- > 0;) sum = fma(sum, x, coefficients[i]);
  return sum;
}

/// `x`, negated if the sign bit of `sign` is set.
inline Term flip_sign(Term x, Term sign) {
  return (x.bits() ^ (sign.bits() & format_of(x).sign_mask())).as(x.type());
}

}  // namespace heddle::math
