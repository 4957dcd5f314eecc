// The operations that combine the elements of a tile, or the lanes of a wave.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "heddle/control.hpp"
#include "sim/reference/values.hpp"

namespace heddle::sim::reference {

/// Combines pairs, then pairs of those, and so on. `axis` may be Reduce::kAllAxes.
void reduce(ReduceOp op, Type type, const Shape& shape, int axis, const Values& tile, Values& out);

/// Inclusive prefix sums, by doubling distances, so that floats err no more than in `reduce`.
void scan(Type type, const Shape& shape, int axis, const Values& tile, Values& out);

struct ProductShape {
  uint32_t m, n, k;
};
struct NarrowOperand {
  const Values& stored;  // bytes, if the type is packed
  Type type;
  const Values* scales;  // or null
  bool is_left;          // so k is its last axis
};
/// The operand in product_type(type), with its scales applied. It has so many lines of k.
Values widen(const NarrowOperand& operand, uint32_t lines, uint32_t k);

/// `c[m, n] += a[m, k] @ b[k, n]`, where `c` has product_type(operand).
void add_product(Type operand, ProductShape shape, const Values& a, const Values& b, Values& c);

}  // namespace heddle::sim::reference
