// The matrix instructions of all targets, as data.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "heddle/target.hpp"
#include "narrow.hpp"

namespace heddle {

struct MatrixOperand {
  Type type = f16;
  Layout layout;  // of its tile, which for a packed type is of bytes
  Layout scales;  // of a scaled instruction: which block of 32 along k each lane's one scale serves

  /// Of the values that an Mma takes for it.
  Type word() const { return type == f64 ? f64 : u32; }
  /// How many it takes, with the scale's.
  uint32_t words() const;
  bool is_scaled() const { return !scales.threads.empty(); }
};

/// `c[m, n] += a[m, k] @ b[k, n]` across one wave.
struct MatrixInstruction {
  MatrixOp op{};
  std::string name;      // in the kernel language
  std::string mnemonic;  // PTX's, or the name of AMD's opcode in the back end
  std::span<const std::string_view> targets;
  uint32_t m = 0, n = 0, k = 0;
  MatrixOperand a, b;
  Type accumulator = f32;
  Layout c;

  bool is_on(std::string_view target) const;
};

/// The bytes that each lane of a LoadMatrices names.
constexpr uint32_t matrix_row_bytes(uint32_t wave_size) { return wave_size == 64 ? 8 : 16; }

/// In the order of MatrixOp.
std::span<const MatrixInstruction> matrix_instructions();
inline const MatrixInstruction& describe(MatrixOp op) {
  return matrix_instructions()[static_cast<size_t>(op)];
}

}  // namespace heddle
