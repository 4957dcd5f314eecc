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

ExactRange exact_range(Type type);
ExactRange exact_range(const Expression& integer);

/// Sets `range` and `trailing_zeros` from those of the operands.
void derive_bounds(const ExprPool& pool, Expression& expression);

}  // namespace heddle
