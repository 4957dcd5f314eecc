// Exponentials, logarithms, tanh, erf, rsqrt and fmod. Each takes the exponent apart exactly and leaves a
// small argument to a polynomial, or in f32 to the hardware, which is never shown a subnormal.
#include "math/expansions.hpp"
#include "math/format.hpp"

namespace heddle::math {
namespace {

constexpr double kInfinity = INFINITY;
constexpr double kNan = NAN;

/// 2^n, for an integer n that a normal float can have as its exponent.
Term power_of_two(Term n, Term like) {
  const Format& format = format_of(like);
  return ((n + format.bias).to(format.signed_bits) << format.fraction_bits).as(like.type());
}

/// Unlike min and max, these keep a NaN.
Term at_most(Term x, double limit) { return select(x > limit, x.real(limit), x); }
Term at_least(Term x, double limit) { return select(x < limit, x.real(limit), x); }

/// An exponential as 2^power * (1 + excess).
struct Exponential {
  Term power;  // i32
  Term excess;
};

Exponential split_exponential(Op op, Term x) {
  const Format& format = format_of(x);
  const Term shifted = op == Op::Exp ? fma(x, format.log2e[0], format.rounder()) : x + format.rounder();
  const Term n = shifted - format.rounder();
  const Term r = op == Op::Exp ? fma(n, -format.ln2[1], fma(n, -format.ln2[0], x))
                               : fma(x - n, format.ln2[0], (x - n) * format.ln2[1]);
  const Term power = (shifted.bits() - x.real(format.rounder()).bits()).to(i32);
  return {power, fma(r * r, polynomial(r, format.exp), r)};
}

// Nine instructions. The power is held to the normal range, and whatever is beyond stays in the hardware's
// argument, so that overflow, underflow, infinities and NaN need no case of their own.
Term exp_f32(Term x) {
  const Format& format = format_of(x);
  const double rounder = format.rounder() + format.bias;
  const Term shifted = fma(min(max(x, -87.0), 88.0), format.log2e[0], rounder);
  const Term rest = fma(x, format.log2e[1], fma(x, format.log2e[0], x.real(rounder) - shifted));
  return apply(Op::NativeExp2, rest) * (shifted.bits() << format.fraction_bits).as(f32);
}

Term exp2_f32(Term x) {
  const Term subnormal = x < -126.0;
  return apply(Op::NativeExp2, select(subnormal, x + 64.0, x)) * select(subnormal, x.real(0x1p-64), 1.0);
}

/// The e for which x / 2^e lies between sqrt(1/2) and sqrt(2), as an integer of x's width. x is normal.
Term nearest_power(Term x) {
  const Format& format = format_of(x);
  return (x.as(format.signed_bits) - x.real(std::sqrt(0.5)).as(format.signed_bits)) >> format.fraction_bits;
}

/// x / 2^power, where that is normal or the power is 0.
Term scaled_down(Term x, Term power) {
  const Format& format = format_of(x);
  return (x.as(format.signed_bits) - (power << format.fraction_bits)).as(x.type());
}

/// The logarithm of 2^e * (1 + f), for 1 + f between sqrt(1/2) and sqrt(2).
Term logarithm_of_parts(Op op, Term e, Term f) {
  const Format& format = format_of(f);
  const Term tail = f * f * polynomial(f, format.log);
  if (op == Op::Log) return fma(e, format.ln2[0], f + fma(e, format.ln2[1], tail));
  return e + fma(f, format.log2e[0], fma(f, format.log2e[1], tail * format.log2e[0]));
}

}  // namespace

Term exponential(Op op, Term x) {
  if (x.type() == f32) return op == Op::Exp ? exp_f32(x) : exp2_f32(x);
  const auto [power, excess] = split_exponential(op, at_least(at_most(x, 1100), -1100));
  // Scaling in two halves reaches the subnormals, and infinity, with one rounding.
  const Term half = power >> 1;
  const Term scale = power_of_two(half, x);
  return fma(excess, scale, scale) * power_of_two(power - half, x);
}

// tanh(x) = t / (t + 2) for t = exp(2x) - 1, which is worked out without cancellation.
Term tanh(Term x) {
  const Term size = at_most(abs(x), 20);
  const auto [power, excess] = split_exponential(Op::Exp, size + size);
  const Term scale = power_of_two(power, x);
  const Term t = fma(scale, excess, scale - 1.0);
  return flip_sign(t / (t + 2.0), x);
}

// Below 1 it is an odd polynomial. Above, it is 1 - 2^p(|x|), in which the error of p counts for ever less.
Term erf(Term x) {
  const Format& format = format_of(x);
  const bool is_single = x.type() == f32;
  const Term power = polynomial(min(abs(x), is_single ? 4.0 : 6.0), format.erfc);
  const Term far = x.real(1) - apply(is_single ? Op::NativeExp2 : Op::Exp2, power);
  return select(abs(x) >= 1.0, flip_sign(far, x), fma(polynomial(x * x, format.erf), x, x));
}

Term logarithm(Op op, Term x) {
  const Term subnormal = x < format_of(x).least_normal();
  const Term normal = select(subnormal, x * 0x1p64, x);
  const Term power = nearest_power(normal);
  const Term f = scaled_down(normal, power) - 1.0;
  const Term e = select(subnormal, power.to(i32) - 64, power.to(i32)).to(x.type());
  const Term value = logarithm_of_parts(op, e, f);
  const Term special = select(equal(x, 0), x.real(-kInfinity), select(x > 0, x, kNan));
  return select((x > 0) & (x < kInfinity), value, special);
}

// The rounded 1 + x gives only the power. The rest, (1 + x) / 2^e - 1, is made from x itself.
Term log1p(Term x) {
  const Term power = nearest_power(x + 1.0);
  const Term scaled_one = scaled_down(x.real(1), min(power, 64));
  const Term f = scaled_down(x, power) + (scaled_one - 1.0);
  const Term value = logarithm_of_parts(Op::Log, power.to(i32).to(x.type()), f);
  const Term special = select(equal(x, -1), x.real(-kInfinity), select(x > -1, x, kNan));
  return select((x > -1) & (x < kInfinity) & differ(x, 0), value, special);
}

Term rsqrt(Term x) {
  if (x.type() == f64) return x.real(1) / apply(Op::Sqrt, x);
  const Term subnormal = x < format_of(x).least_normal();
  const Term root = apply(Op::NativeRsqrt, select(subnormal, x * 0x1p24, x));
  return select(subnormal, root * 0x1p12, root);
}

// Each trip takes away a multiple of the divisor, scaled by a power of two so that the quotient just fits in
// a float's digits. That quotient is right or one too large, and the fma that applies it is exact.
Term fmod(Term a, Term b) {
  Expander& out = a.expander();
  const Format& format = format_of(a);
  const Term divisor = abs(b);
  const Term normal = select(divisor < format.least_normal(), divisor * 0x1p64, divisor);
  const Term last_place = a.real(std::ldexp(1.0, -format.fraction_bits));
  const Term digits = ((normal.bits() & format.fraction_mask()) | last_place.bits()).as(a.type());

  const VariableId rest = out.variable("rest", select((abs(a) < kInfinity) & (divisor > 0), abs(a), kNan));
  out.repeat_while([&] { return out.read(rest) >= divisor; },
                   [&] {
                     const Term old = out.read(rest);
                     const Term leading =
                         max((old.bits() & ~format.fraction_mask()).as(a.type()), format.least_normal());
                     const Term step = max(leading * digits, divisor);
                     const Term next = fma(-apply(Op::Floor, old / step), step, old);
                     out.assign(rest, select(next < 0, next + step, next));
                   });
  return flip_sign(out.read(rest), a);
}

}  // namespace heddle::math
