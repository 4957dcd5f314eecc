// A swizzle is linear over XOR, and lets multiples of its period through. So those terms of an address, such
// as a ring's slot, stay outside it. A constant that shares no bit with the other terms is swizzled on its
// own: what then meets their bits is XORed in, and the rest is the instruction's offset. The accesses of a
// tile thus share a few bases, whose swizzled parts no loop changes.
#include "linear/swizzle.hpp"

#include <algorithm>
#include <bit>

#include "coordinates/swizzled.hpp"
#include "expression/possible_bits.hpp"

namespace heddle::linear {
namespace {

constexpr int kDepth = 8;

/// The bits that may be set after a swizzle.
uint32_t bits_after(const Swizzle& swizzle, uint32_t bits) {
  uint32_t after = bits & ~(swizzle.period() - 1);
  for (bits ^= after; bits != 0; bits &= bits - 1) after |= swizzle(bits & -bits);
  return after;
}

}  // namespace

void Swizzler::add_terms(Expr sum, uint32_t scale, uint32_t period, int depth_left, Parts& parts) {
  const Expression x = pool_[sum];
  const bool passes = std::countr_zero(scale) + x.trailing_zeros >= std::countr_zero(period);
  if (depth_left != 0 && !passes) {
    const uint32_t factor = factor_of(pool_, x);
    if (factor != 0) return add_terms(x.operand[0], scale * factor, period, depth_left - 1, parts);
    if (x.op == Op::Add) {
      for (const Expr term : x.operands()) add_terms(term, scale, period, depth_left - 1, parts);
      return;
    }
  }
  const Expr term = pool_.with(Op::Mul, pool_.convert(sum, u32), scale);
  if (passes) return parts.outer.push_back(term);
  parts.inner = pool_.add(parts.inner, term);
  const bool shifts = std::has_single_bit(scale);
  parts.inner_bits =
      bits_of_sum(parts.inner_bits, shifts ? possible_bits(pool_, sum) * scale : possible_bits(pool_, term));
}

Address Swizzler::operator()(BufferId buffer, const Address& plain, uint32_t start) {
  const Swizzle& swizzle = graph_[buffer].swizzle;
  const uint32_t period = swizzle.period();
  Parts& parts = known_[{buffer, plain.base}];
  if (!parts.inner) {
    parts.inner = pool_.integer(u32, 0);
    add_terms(plain.base, 1, period, kDepth, parts);
    std::ranges::stable_sort(parts.outer, {}, floor_of_);
  }

  const auto constant = static_cast<uint32_t>(plain.offset);
  const uint32_t low = constant % period;
  uint32_t added = low & parts.inner_bits;
  if (((low - added) & bits_of_sum(parts.inner_bits, added)) != 0) added = low;
  const uint32_t bits = bits_of_sum(parts.inner_bits, added);
  const uint32_t moved = swizzle(low - added);
  const uint32_t flipped = moved & bits_after(swizzle, bits);

  Expr& base = parts.bases[{added, flipped}];
  if (!base) {
    base =
        pool_.with(Op::Xor, swizzled(pool_, swizzle, pool_.with(Op::Add, parts.inner, added), bits), flipped);
    for (const Expr term : parts.outer) base = pool_.add(base, term);
  }
  return {base, static_cast<int32_t>(start + (constant - low) + (moved - flipped)), plain.space};
}

}  // namespace heddle::linear
