// Conversions, and the 16-bit floats. Where a value must pass through a wider float on its way to a narrower,
// the first step rounds to odd: it truncates, and sets the last bit if anything was lost. The second step
// then rounds as if it were the only one.
#include "math/expansions.hpp"
#include "math/native.hpp"

namespace heddle::math {
namespace {

Term bf16_to_f32(Term x) { return (x.bits().to(u32) << 16).as(f32); }

Term f32_to_bf16(Term x) {
  const Term bits = x.bits();
  const Term nearest_even = (bits + (bits >> 16 & 1) + 0x7FFF) >> 16;
  return select(equal(x, x), nearest_even, 0x7FC0).to(u16).as(bf16);
}

/// `nearest` is the f32 nearest to the f64 `x`, and `error` is what the true value has beyond `nearest`.
Term round_to_odd(Term x, Term nearest, Term error) {
  const Term overshot = (error < 0) ^ (x < 0);
  return select(abs(error) > 0, ((nearest.bits() - overshot.to(u32)) | 1).as(f32), nearest);
}

Term f64_to_odd_f32(Term x) {
  const Term nearest = x.to(f32);
  return round_to_odd(x, nearest, x - nearest.to(f64));
}

Term high_word(Term x) { return (x >> 32).to(is_signed(x.type()) ? i32 : u32); }
Term join_as_f64(Term high, Term low) { return fma(high.to(f64), 0x1p32, low.to(f64)); }

/// Exact below 2^53; above, rounded to odd at a multiple of 2^11.
Term integer_to_odd_f64(Term x) {
  if (word_type_of(*x)) return x.to(f64);
  const Term high = high_word(x);
  const Term low = x.to(u32);
  const Term odd = (((low & 0x7FF) + 0x7FF) | low) & ~0x7FF;
  return join_as_f64(high, select(abs(high).bits() < 1 << 21, low, odd));
}

Term integer_to_float(Term x, Type to) {
  if (to == f64) return join_as_f64(high_word(x), x.to(u32));
  if (to == f32) return integer_to_odd_f64(x).to(f32);
  // An integer that f32 must round is infinite in f16.
  const bool exact = (*x).range.low >= -(1 << 24) && (*x).range.high <= 1 << 24;
  return to == f16 || exact ? x.to(f32).to(to) : integer_to_odd_f64(x).to(to);
}

/// Each half saturates by itself, and together they make the whole saturate.
Term f64_to_u64(Term x) {
  const Term high = (x * 0x1p-32).to(u32);
  const Term low = fma(high.to(f64), -0x1p32, x).to(u32);
  return high.to(u64) << 32 | low.to(u64);
}

Term float_to_integer(Term x, Type to) {
  if (to == u64) return f64_to_u64(x.to(f64));
  if (to == i64) {
    const Term size = f64_to_u64(abs(x).to(f64));
    return select(x < 0, -min(size, INT64_MIN), min(size, INT64_MAX)).to(i64);
  }
  const auto top = static_cast<int64_t>(mask_of(to));
  if (!is_signed(to)) return min(x.to(u32), top).to(to);
  return max(min(x.to(i32), top >> 1), ~(top >> 1)).to(to);
}

}  // namespace

Term convert(Term x, Type to) {
  const Type from = x.type();
  if (from == boolean) {
    ExprPool& pool = x.expander().pool();
    const Term one(x.expander(), pool.integer(to, 1));
    return select(x, one, 0);
  }
  if (is_integer(from)) return integer_to_float(x, to);
  if (from == bf16) return bf16_to_f32(x).to(to);
  if (is_narrow(from) && to == f32) return narrow_to_f32(x);
  if (is_narrow(from) && to == bf16)
    return (x.to(f32).bits() >> 16).to(u16).as(bf16);  // which holds them all
  if (from == f16 || is_narrow(from)) return x.to(f32).to(to);
  if (is_integer(to)) return float_to_integer(x, to);
  if (from == f64) return f64_to_odd_f32(x).to(to);
  return to == bf16 ? f32_to_bf16(x) : f32_to_narrow(x, to);
}

// f32 has more than twice the digits, so rounding its sum, product, quotient or root again changes nothing.
Term narrow_float(Op op, Term a, Term b) {
  const Type type = a.type();
  if (op == Op::Neg) return (a.bits() ^ 0x8000).as(type);
  if (op == Op::Abs) return (a.bits() & 0x7FFF).as(type);
  const Term wide = arity_of(op) == 1 ? apply(op, a.to(f32)) : apply(op, a.to(f32), b.to(f32));
  return is_comparison(op) ? wide : wide.to(type);
}

// The product is exact in f64, and Knuth's two-sum recovers what the addition loses.
Term fma_bf16(Term a, Term b, Term c) {
  const Term product = a.to(f64) * b.to(f64);
  const Term addend = c.to(f64);
  const Term sum = product + addend;
  const Term part = sum - product;
  const Term lost = (product - (sum - part)) + (addend - part);
  const Term nearest = sum.to(f32);
  return round_to_odd(sum, nearest, (sum - nearest.to(f64)) + lost).to(bf16);
}

}  // namespace heddle::math
