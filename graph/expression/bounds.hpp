// What every value of an integer expression has in common.
#pragma once

#include "heddle/expression.hpp"

namespace heddle {

/// An interval that holds any value of any integer type.
struct ExactRange {
  __int128 low = 0;
  __int128 high = 0;

  bool holds(const ExactRange& other) const { return low <= other.low && other.high <= high; }
};

constexpr ExactRange exact_range(Type type) {
  const uint64_t mask = mask_of(type);
  return is_signed(type) ? ExactRange{-__int128{mask >> 1} - 1, mask >> 1} : ExactRange{0, mask};
}

constexpr ExactRange exact_range(const Expression& integer) {
  if (integer.type == u64 && integer.range.low < 0) return exact_range(u64);
  return {integer.range.low, integer.range.high};
}

/// Whether the ranges of its operands allow a result that its type cannot hold.
bool may_wrap(const ExprPool& pool, const Expression& integer);

/// Sets `range` and `trailing_zeros` from those of the operands.
void derive_bounds(const ExprPool& pool, Expression& expression);

}  // namespace heddle
