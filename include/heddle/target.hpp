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

/// What a target's transforms weigh against each other. Times are cycles that a compute unit spends on one
/// wave.
struct Costs {
  uint32_t cached_load = 0;   // of 4 bytes a lane, from the nearest cache
  uint32_t edge_load = 0;     // the same for a few lanes
  uint32_t shuffle = 0;       // by any distance
  uint32_t near_shuffle = 0;  // by a distance that the target has a cheaper form for
  uint32_t arithmetic = 0;
  uint32_t load_latency = 0;  // cycles until the result can be used
  uint32_t shuffle_latency = 0;
  uint32_t registers = 0;   // of 32 bits, for each lane, that the waves of one SIMD share
  uint32_t most_waves = 0;  // on one SIMD
  uint32_t chiplets = 1;    // that take consecutive workgroups in turn; each has its own L2 cache
  bool measured = false;    // on hardware; else they are estimates
};

struct Target {
  enum class Family : uint8_t { Amdgpu, Ptx };

  std::string_view name;
  Family family = Family::Amdgpu;
  uint32_t wave_size = 0;
  uint32_t shared_bytes = 0;  // the most that one workgroup may have
  std::vector<MatrixOp> matrix_ops;
  Costs costs;
  bool has_async_copies = false;        // a Copy of any width, to any place
  bool has_direct_loads = false;        // one only of a word from each lane to consecutive words
  bool has_matrix_loads = false;        // LoadMatrices
  bool has_warpgroup_products = false;  // WarpgroupMma
  bool has_bulk_copies = false;         // a CopyTile that stays whole

  static std::span<const Target> all();
  /// Throws an Error that lists the choices.
  static const Target& named(std::string_view name);
};

}  // namespace heddle
