// What transforms may know about a machine.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "heddle/coordinates.hpp"

namespace heddle {

enum class MatrixOp : uint8_t { MfmaF16, MfmaBF16, MfmaI8, MfmaF32, MmaF16, MmaBF16, MmaI8 };

/// `c[m, n] += a[m, k] @ b[k, n]` across one wave. The layouts' registers count elements, not words.
struct MatrixInstruction {
  MatrixOp op;
  std::string_view name;  // in the kernel language
  Type operand;
  Type accumulator;
  uint32_t m, n, k;
  Layout a, b, c;
};

/// Every matrix instruction of every target, in the order of MatrixOp.
std::span<const MatrixInstruction> matrix_instructions();
inline const MatrixInstruction& describe(MatrixOp op) {
  return matrix_instructions()[static_cast<size_t>(op)];
}

struct Target {
  enum class Family : uint8_t { Amdgpu, Ptx };

  std::string_view name;
  Family family = Family::Amdgpu;
  uint32_t wave_size = 0;
  uint32_t shared_bytes = 0;  // the most that one workgroup may have
  std::vector<MatrixOp> matrix_ops;

  static std::span<const Target> all();
  /// Throws an Error that lists the choices.
  static const Target& named(std::string_view name);
};

}  // namespace heddle
