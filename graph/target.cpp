#include "heddle/target.hpp"

#include <fmt/format.h>

#include "heddle/error.hpp"

namespace heddle {
namespace {

constexpr int kRow = 0;
constexpr int kColumn = 1;

// v_mfma_*_16x16xK: sixteen lanes lie along m or n, and each of the four such rows holds a run of k.
MatrixInstruction mfma(MatrixOp op, std::string_view name, Type operand, Type accumulator, uint32_t k) {
  const uint32_t run = k / 4;
  return {op,
          name,
          operand,
          accumulator,
          16,
          16,
          k,
          {{{16, kRow, 1}, {4, kColumn, run}}, {{run, kColumn, 1}}},
          {{{16, kColumn, 1}, {4, kRow, run}}, {{run, kRow, 1}}},
          {{{16, kColumn, 1}, {4, kRow, 4}}, {{4, kRow, 1}}}};
}

// mma.sync.m16n8kK: four lanes hold a word of k each, and eight such groups lie along m or n.
MatrixInstruction mma(MatrixOp op, std::string_view name, Type operand, Type accumulator) {
  const uint32_t word = 4 / size_of(operand);
  return {op,
          name,
          operand,
          accumulator,
          16,
          8,
          8 * word,
          {{{4, kColumn, word}, {8, kRow, 1}}, {{word, kColumn, 1}, {2, kRow, 8}, {2, kColumn, 4 * word}}},
          {{{4, kRow, word}, {8, kColumn, 1}}, {{word, kRow, 1}, {2, kRow, 4 * word}}},
          {{{4, kColumn, 2}, {8, kRow, 1}}, {{2, kColumn, 1}, {2, kRow, 8}}}};
}

// Estimates, from the published widths and latencies of the nearest cache and of the paths between lanes.
// CDNA 3 reads 64 bytes a cycle from the cache and 128 from LDS, and a DPP shift by one lane is free.
constexpr Costs kCdna3Costs{.cached_load = 4,
                            .edge_load = 4,
                            .shuffle = 2,
                            .near_shuffle = 0,
                            .arithmetic = 1,
                            .load_latency = 120,
                            .shuffle_latency = 64,
                            .registers = 512,
                            .most_waves = 8,
                            .chiplets = 8};
constexpr Costs on_one_die(Costs costs) {
  costs.chiplets = 1;
  return costs;
}
// RDNA reads 128 bytes a cycle from either, and its DPP shifts stop at the end of a row of 16 lanes.
constexpr Costs kRdnaCosts{.cached_load = 2,
                           .edge_load = 1,
                           .shuffle = 1,
                           .near_shuffle = 1,
                           .arithmetic = 1,
                           .load_latency = 80,
                           .shuffle_latency = 40,
                           .registers = 1536,
                           .most_waves = 16};
// Ampere and Hopper read one line of 128 bytes a cycle, and a shifted row lies in two. They shuffle 32 lanes
// a cycle.
constexpr Costs kNvidiaCosts{.cached_load = 2,
                             .edge_load = 1,
                             .shuffle = 1,
                             .near_shuffle = 1,
                             .arithmetic = 1,
                             .load_latency = 40,
                             .shuffle_latency = 25,
                             .registers = 512,
                             .most_waves = 16};

}  // namespace

std::span<const MatrixInstruction> matrix_instructions() {
  static const std::vector<MatrixInstruction> instructions = {
      mfma(MatrixOp::MfmaF16, "mfma_16x16x16_f16", f16, f32, 16),
      mfma(MatrixOp::MfmaBF16, "mfma_16x16x16_bf16", bf16, f32, 16),
      mfma(MatrixOp::MfmaI8, "mfma_16x16x32_i8", i8, i32, 32),
      mfma(MatrixOp::MfmaF32, "mfma_16x16x4_f32", f32, f32, 4),
      mma(MatrixOp::MmaF16, "mma_16x8x16_f16", f16, f32),
      mma(MatrixOp::MmaBF16, "mma_16x8x16_bf16", bf16, f32),
      mma(MatrixOp::MmaI8, "mma_16x8x32_i8", i8, i32),
  };
  return instructions;
}

std::span<const Target> Target::all() {
  using enum MatrixOp;
  static const std::vector<Target> targets = {
      {.name = "gfx90a",
       .family = Family::Amdgpu,
       .wave_size = 64,
       .shared_bytes = 64 * 1024,
       .matrix_ops = {MfmaF16, MfmaBF16, MfmaF32},
       .costs = on_one_die(kCdna3Costs)},
      {.name = "gfx942",
       .family = Family::Amdgpu,
       .wave_size = 64,
       .shared_bytes = 64 * 1024,
       .matrix_ops = {MfmaF16, MfmaBF16, MfmaI8, MfmaF32},
       .costs = kCdna3Costs,
       .has_direct_loads = true},
      {.name = "gfx950",
       .family = Family::Amdgpu,
       .wave_size = 64,
       .shared_bytes = 160 * 1024,
       .matrix_ops = {MfmaF16, MfmaBF16, MfmaI8, MfmaF32},
       .costs = kCdna3Costs,
       .has_direct_loads = true},
      {.name = "gfx1100",
       .family = Family::Amdgpu,
       .wave_size = 32,
       .shared_bytes = 64 * 1024,
       .costs = kRdnaCosts},
      {.name = "gfx1201",
       .family = Family::Amdgpu,
       .wave_size = 32,
       .shared_bytes = 64 * 1024,
       .costs = kRdnaCosts},
      {.name = "sm_80",
       .family = Family::Ptx,
       .wave_size = 32,
       .shared_bytes = 163 * 1024,
       .matrix_ops = {MmaF16, MmaBF16, MmaI8},
       .costs = kNvidiaCosts,
       .has_async_copies = true,
       .has_matrix_loads = true},
      {.name = "sm_90",
       .family = Family::Ptx,
       .wave_size = 32,
       .shared_bytes = 227 * 1024,
       .matrix_ops = {MmaF16, MmaBF16, MmaI8},
       .costs = kNvidiaCosts,
       .has_async_copies = true,
       .has_matrix_loads = true,
       .has_warpgroup_products = true,
       .has_bulk_copies = true},
  };
  return targets;
}

const Target& Target::named(std::string_view name) {
  std::string choices;
  for (const Target& target : all()) {
    if (target.name == name) return target;
    choices += fmt::format("{}{}", choices.empty() ? "" : ", ", target.name);
  }
  throw Error(fmt::format("unknown target '{}'; the targets are {}", name, choices));
}

}  // namespace heddle
