#include "heddle/target.hpp"

#include <fmt/format.h>

#include "heddle/error.hpp"
#include "matrix_instructions.hpp"

namespace heddle {
namespace {

std::vector<MatrixOp> matrix_ops_of(std::string_view target) {
  std::vector<MatrixOp> ops;
  for (const MatrixInstruction& instruction : matrix_instructions()) {
    if (instruction.is_on(target)) ops.push_back(instruction.op);
  }
  return ops;
}

std::vector<Target> with_matrix_ops(std::vector<Target> targets) {
  for (Target& target : targets) target.matrix_ops = matrix_ops_of(target.name);
  return targets;
}

constexpr ComputeUnit cdna_unit(uint32_t shared_granule, uint32_t banks) {
  return {.simds = 4,
          .most_waves = 8,
          .registers = 512,
          .register_granule = 8,
          .thread_registers = 256,
          .accumulation_registers = 256,
          .shared_granule = shared_granule,
          .banks = banks};
}
// Workgroups run in CU mode: on two SIMDs, behind one cache.
constexpr ComputeUnit kRdnaUnit{.simds = 2,
                                .most_waves = 16,
                                .registers = 1536,
                                .register_granule = 24,
                                .thread_registers = 256,
                                .shared_granule = 1024};
constexpr ComputeUnit kNvidiaUnit{.simds = 4,
                                  .most_waves = 16,
                                  .registers = 512,
                                  .register_granule = 8,
                                  .thread_registers = 255,
                                  .shared_granule = 128,
                                  .reserved_shared_bytes = 1024};

// Estimates, from the published widths and latencies of the nearest cache and of the paths between lanes.
// CDNA 3 reads 64 bytes a cycle from the cache and 128 from LDS, and a DPP shift by one lane is free.
constexpr Costs kCdnaCosts{.cached_load = 4,
                           .edge_load = 4,
                           .shuffle = 2,
                           .near_shuffle = 0,
                           .arithmetic = 1,
                           .load_latency = 120,
                           .shuffle_latency = 64};
// RDNA reads 128 bytes a cycle from either, and its DPP shifts stop at the end of a row of 16 lanes.
constexpr Costs kRdnaCosts{.cached_load = 2,
                           .edge_load = 1,
                           .shuffle = 1,
                           .near_shuffle = 1,
                           .arithmetic = 1,
                           .load_latency = 80,
                           .shuffle_latency = 40};
// Ampere and Hopper read one line of 128 bytes a cycle, and a shifted row lies in two. They shuffle 32 lanes
// a cycle.
constexpr Costs kNvidiaCosts{.cached_load = 2,
                             .edge_load = 1,
                             .shuffle = 1,
                             .near_shuffle = 1,
                             .arithmetic = 1,
                             .load_latency = 40,
                             .shuffle_latency = 25};

}  // namespace

std::span<const Target> Target::all() {
  static const std::vector<Target> targets = with_matrix_ops({
      {.name = "gfx90a",
       .cards = "MI210, MI250, MI250X",
       .family = Family::Amdgpu,
       .wave_size = 64,
       .shared_bytes = 64 * 1024,
       .unit = cdna_unit(512, 32),
       .unit_count = 110,  // on each of its two dies
       .costs = kCdnaCosts},
      {.name = "gfx942",
       .cards = "MI300A, MI300X, MI325X",
       .family = Family::Amdgpu,
       .wave_size = 64,
       .shared_bytes = 64 * 1024,
       .converts = {f8e4m3fnuz, f8e5m2fnuz},
       .unit = cdna_unit(512, 32),
       .unit_count = 304,
       .chiplets = 8,
       .costs = kCdnaCosts,
       .direct_load_bytes = 4},
      {.name = "gfx950",
       .cards = "MI350X, MI355X",
       .family = Family::Amdgpu,
       .wave_size = 64,
       .shared_bytes = 160 * 1024,
       .converts = {bf16, f8e4m3, f8e5m2, f4e2m1},
       .unit = cdna_unit(1280, 64),
       .unit_count = 256,
       .chiplets = 8,
       .costs = kCdnaCosts,
       .direct_load_bytes = 16,
       .has_matrix_loads = true},
      {.name = "gfx1100",
       .cards = "RX 7900 XT, RX 7900 XTX, W7900",
       .family = Family::Amdgpu,
       .wave_size = 32,
       .shared_bytes = 64 * 1024,
       .unit = kRdnaUnit,
       .unit_count = 96,
       .costs = kRdnaCosts},
      {.name = "gfx1201",
       .cards = "RX 9070, RX 9070 XT, R9700",
       .family = Family::Amdgpu,
       .wave_size = 32,
       .shared_bytes = 64 * 1024,
       .most_groups_along_y_and_z = 65536,
       .converts = {f8e4m3, f8e5m2},
       .unit = kRdnaUnit,
       .unit_count = 64,
       .costs = kRdnaCosts},
      {.name = "sm_80",
       .cards = "A100, and later GPUs but Hopper",
       .family = Family::Ptx,
       .wave_size = 32,
       .shared_bytes = 163 * 1024,
       .most_groups_along_y_and_z = 65535,
       .converts = {bf16},
       .unit = kNvidiaUnit,
       .unit_count = 108,
       .costs = kNvidiaCosts,
       .has_async_copies = true,
       .has_matrix_loads = true},
      {.name = "sm_90",
       .cards = "H100, H200",
       .family = Family::Ptx,
       .wave_size = 32,
       .shared_bytes = 227 * 1024,
       .most_groups_along_y_and_z = 65535,
       .converts = {bf16, f8e4m3, f8e5m2},
       .unit = kNvidiaUnit,
       .unit_count = 132,
       .costs = kNvidiaCosts,
       .has_async_copies = true,
       .has_matrix_loads = true,
       .has_warpgroup_products = true,
       .has_bulk_copies = true},
  });
  return targets;
}

const Target& Target::named(std::string_view name) {
  std::string choices;
  for (const Target& target : all()) {
    if (target.name == name) return target;
    choices += fmt::format("{}{}", choices.empty() ? "" : ", ", target.name);
  }
  throw Error(fmt::format(
      "unknown target '{}'; the targets are {}{}", name, choices,
      name.starts_with("sm_") ? ". sm_90 is for Hopper, and sm_80 for every other GPU from Ampere on" : ""));
}

}  // namespace heddle
