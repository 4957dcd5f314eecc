// Runs one matrix instruction for a wave, by its layouts.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "heddle/control.hpp"
#include "sim/reference/values.hpp"

namespace heddle {
struct MatrixInstruction;
}

namespace heddle::sim::reference {

class MatrixUnit {
 public:
  explicit MatrixUnit(MatrixOp op);

  using Registers = std::span<const Values* const>;
  /// Lanes that hold the same element of an operand must agree on it. Gives a thread that does not.
  std::optional<uint32_t> run(uint32_t first_thread, Registers a, Registers b, Registers c,
                              std::span<Values* const> results);

 private:
  struct Fragment {
    Fragment(const Layout& layout, Type type, uint32_t rows, uint32_t columns);
    std::optional<uint32_t> collect(uint32_t first_thread, Registers words);

    Type type;
    uint32_t lanes, registers;
    std::vector<uint32_t> places;  // in the matrix, by lane and then by register
    std::vector<bool> repeats;     // by lane: whether an earlier one has its elements
    Values matrix;
  };
  const MatrixInstruction& instruction_;
  Fragment a_, b_, a_scales_, b_scales_, c_;
};

}  // namespace heddle::sim::reference
