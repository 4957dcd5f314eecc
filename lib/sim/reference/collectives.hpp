// The operations that combine the elements of a tile, or the lanes of a wave.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "heddle/control.hpp"
#include "sim/reference/values.hpp"

namespace heddle {
struct MatrixInstruction;
}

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

/// Runs one matrix instruction for a wave, by its layouts.
class MatrixUnit {
 public:
  explicit MatrixUnit(const MatrixInstruction& instruction);

  using Registers = std::span<const Values* const>;
  void run(uint32_t first_thread, Registers a, Registers b, Registers c, std::span<Values* const> results);

 private:
  struct Fragment {
    Fragment(const Layout& layout, Type type, uint32_t rows, uint32_t columns);
    void collect(uint32_t first_thread, Registers words);

    Type type;
    uint32_t lanes = 1, registers = 1;
    std::vector<uint32_t> places;  // in the matrix, by lane and then by register
    Values matrix;
  };
  const MatrixInstruction& instruction_;
  Fragment a_, b_, c_;
};

}  // namespace heddle::sim::reference
