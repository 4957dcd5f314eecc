#include <algorithm>
#include <bit>
#include <map>

#include "coordinates/swizzled.hpp"

namespace heddle {

uint32_t Swizzle::period() const { return std::max(block(), kLine << flips.size()); }

uint32_t Swizzle::in_panels(uint32_t offset) const {
  const uint32_t line = offset % block() / kLine;
  const uint32_t panel = line % (1U << panel_bits);
  const uint32_t row = line >> panel_bits;
  return offset - line * kLine + (panel << row_bits | row) * kLine;
}

uint32_t Swizzle::operator()(uint32_t offset) const {
  offset = in_panels(offset);
  for (size_t bit = 0; bit < flips.size(); ++bit) {
    if ((offset & kLine << bit) != 0) offset ^= flips[bit] * kPiece;
  }
  return offset;
}

Expr swizzled(ExprPool& pool, const Swizzle& swizzle, Expr offset, uint32_t bits) {
  constexpr int kLineBit = std::countr_zero(Swizzle::kLine);
  const auto part = [&](uint32_t mask, int down) {
    const Expr moved = down >= 0 ? pool.with(Op::Shr, offset, down) : pool.with(Op::Shl, offset, -down);
    return pool.with(Op::And, moved, down >= 0 ? (mask & bits) >> down : (mask & bits) << -down);
  };
  if (swizzle.panel_bits != 0) {
    const uint32_t panel = ((1U << swizzle.panel_bits) - 1) * Swizzle::kLine;
    const uint32_t row = swizzle.block() - Swizzle::kLine - panel;
    const Expr moved = pool.apply(Op::Or, part(panel, -swizzle.row_bits), part(row, swizzle.panel_bits));
    offset = pool.apply(Op::Or, part(~(panel | row), 0), moved);
    bits = swizzle.in_panels(bits);
  }
  std::map<int, uint32_t> sources;  // the bits that move down by each distance
  for (int bit = 0; bit < std::ssize(swizzle.flips); ++bit) {
    for (uint32_t onto = swizzle.flips[bit] * Swizzle::kPiece; onto != 0; onto &= onto - 1)
      sources[kLineBit + bit - std::countr_zero(onto)] |= Swizzle::kLine << bit;
  }
  Expr flipped = offset;
  for (const auto& [down, mask] : sources) flipped = pool.apply(Op::Xor, flipped, part(mask, down));
  return flipped;
}

}  // namespace heddle
