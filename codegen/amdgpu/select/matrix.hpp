// The instructions of the matrix cores.
#pragma once

#include <span>
#include <vector>

#include "amdgpu/select/emitter.hpp"
#include "heddle/target.hpp"

namespace heddle::amdgpu {

/// A Step has too few sources for a scaled product, so each scale is the last slot of its factor. The step's
/// immediate holds the factors' formats.
class MatrixSelector {
 public:
  static constexpr size_t kMostOperands = 24;

  explicit MatrixSelector(Emitter& e) : e_(e) {}

  bool has(MatrixOp op) const;
  /// Of the words of a and b, and the values of c; gives the results side by side. `in_place` says that those
  /// replace the variables of c.
  Value multiply(MatrixOp op, std::span<const Value> operands, bool in_place);
  /// At control flow.
  void forget() { gathered_.clear(); }

 private:
  static constexpr size_t kMostWords = 9;
  struct Gathered {
    std::array<Value, kMostWords> words;
    Value tuple;
  };

  Value gather(std::span<const Value> words);

  Emitter& e_;
  std::vector<Gathered> gathered_;  // the latest factors that had to be put side by side
};

/// Fills in the formats and the scales of an instruction whose first sources are those of such a step.
void complete_product(isa::Instruction& instruction, const Step& step);

}  // namespace heddle::amdgpu
