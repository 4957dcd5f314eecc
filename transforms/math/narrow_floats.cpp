// Between f32 and the narrow floats, in integer and f32 arithmetic.
#include "expression/narrow_floats.hpp"

#include <bit>
#include <cmath>

#include "math/expansions.hpp"

namespace heddle::math {
namespace {

constexpr uint32_t kFractionBits = 23;
constexpr int kBias = 127;
constexpr uint32_t kExponentMask = 0x7F800000;

/// A scale has the bias of f32, so only its least and its NaN are not plain exponents.
Term scale_to_f32(Term code) {
  return select(differ(code, kScaleNan), max(code << kFractionBits, 1 << (kFractionBits - 1)).as(f32), NAN);
}

Term f32_to_scale(Term x) {
  return select(equal(x, x), min(abs(x).bits() >> kFractionBits, kScaleNan - 1), kScaleNan);
}

// With its fields in the places of an f32's, a code differs from its value only by the bias, subnormal or
// not.
Term code_to_f32(Term code, const NarrowFloat& format) {
  const uint32_t magnitude = format.sign - 1, lowest = kFractionBits - format.fraction_bits;
  const int to_top = 31 - std::countr_zero(format.sign);
  const Term spread = (code << to_top).to(i32) >> (to_top - lowest);
  const Term value =
      (spread & (1U << 31 | magnitude << lowest)).as(f32) * std::ldexp(1.0, kBias - format.bias);
  if (!format.nan) return value;
  return select(differ(format.has_negative_zero() ? code & magnitude : code, *format.nan), value, NAN);
}

// Adding a number whose last digit is worth one step of the format rounds to whole steps, and counts them.
Term f32_to_code(Term x, const NarrowFloat& format) {
  const uint32_t dropped = kFractionBits - format.fraction_bits;
  const uint32_t least_normal = static_cast<uint32_t>(kBias + 1 - format.bias) << kFractionBits;
  const Term size = min(abs(x), format.greatest);
  const Term exponent = max(size.bits() & kExponentMask, least_normal);
  const Term rounder = exponent + (dropped << kFractionBits);
  const Term steps = (size + rounder.as(f32)).bits() & 0xFF;
  const Term magnitude = ((exponent - least_normal) >> dropped) + steps;
  Term code = magnitude | (x.bits() >> (31 - std::countr_zero(format.sign)) & format.sign);
  if (!format.has_negative_zero()) code = select(differ(magnitude, 0), code, 0);
  return select(equal(x, x), code, format.nan.value_or(0));
}

}  // namespace

Term narrow_to_f32(Term x) {
  const Term code = x.bits().to(u32);
  if (x.type() == e8m0) return scale_to_f32(code);
  if (x.type() == f8e5m2) return (code << 8).to(u16).as(f16).to(f32);  // the high half of an f16
  return code_to_f32(code, narrow_float_of(x.type()));
}

Term f32_to_narrow(Term x, Type to) {
  return (to == e8m0 ? f32_to_scale(x) : f32_to_code(x, narrow_float_of(to))).to(u8).as(to);
}

}  // namespace heddle::math
