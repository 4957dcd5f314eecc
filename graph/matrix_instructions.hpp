// The matrix instructions of all targets, as data.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "heddle/target.hpp"

namespace heddle {

/// `c[m, n] += a[m, k] @ b[k, n]` across one wave. The layouts' registers count elements, not words.
struct MatrixInstruction {
  MatrixOp op{};
  std::string name;      // in the kernel language
  std::string mnemonic;  // in the target's assembly
  std::vector<std::string_view> targets;
  Type operand = f16;
  Type accumulator = f32;
  uint32_t m = 0, n = 0, k = 0;
  Layout a, b, c;
};

/// In the order of MatrixOp.
std::span<const MatrixInstruction> matrix_instructions();
inline const MatrixInstruction& describe(MatrixOp op) {
  return matrix_instructions()[static_cast<size_t>(op)];
}

}  // namespace heddle
