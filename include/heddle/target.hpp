// What transforms may know about a machine.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "heddle/coordinates.hpp"

namespace heddle {

/// A matrix instruction of some target. docs/products.md lists them.
enum class MatrixOp : uint8_t {};

/// As the kernel language spells it.
std::string_view name_of(MatrixOp op);
std::optional<MatrixOp> matrix_op_named(std::string_view name);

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
  bool measured = false;  // on hardware; else they are estimates
};

/// What the workgroups on one compute unit, or multiprocessor, share. It deals out registers and shared
/// memory in whole granules.
struct ComputeUnit {
  uint32_t simds = 0;       // over which a workgroup's waves are spread
  uint32_t most_waves = 0;  // on one SIMD
  uint32_t registers = 0;   // of 32 bits, for each lane, that the waves of one SIMD share
  uint32_t register_granule = 0;
  uint32_t thread_registers = 0;        // the most that a thread's ordinary instructions can name
  uint32_t accumulation_registers = 0;  // more for a thread, which only matrix instructions compute with
  uint32_t shared_granule = 0;
  uint32_t reserved_shared_bytes = 0;  // for each workgroup, beside what it asks for
  uint32_t banks = 32;                 // of 4 bytes, from which shared memory serves wide reads
};

struct Target {
  enum class Family : uint8_t { Amdgpu, Ptx };

  std::string_view name;
  std::string_view cards;  // such as "MI300X, MI300A"
  Family family = Family::Amdgpu;
  uint32_t wave_size = 0;
  uint32_t shared_bytes = 0;  // the most that one workgroup may have
  uint32_t most_groups_along_y_and_z = UINT32_MAX;
  std::vector<MatrixOp> matrix_ops;  // for each type, the shallowest first
  std::vector<Type> converts;        // the narrow floats, bf16 too, that the hardware converts
  ComputeUnit unit;
  uint32_t unit_count = 0;  // on the largest of the cards
  uint32_t chiplets = 1;    // that take consecutive workgroups in turn; each has its own L2 cache
  Costs costs;
  /// The widest Copy to consecutive places, lane after lane, that needs no registers. Words need none either.
  uint32_t direct_load_bytes = 0;
  bool has_async_copies = false;        // a Copy of any width, to any place
  bool has_matrix_loads = false;        // LoadMatrices, as it is for the wave size
  bool has_warpgroup_products = false;  // WarpgroupMma
  bool has_bulk_copies = false;         // a CopyTile that stays whole
  bool has_run_on_hardware = false;

  static std::span<const Target> all();
  /// Throws an Error that lists the choices.
  static const Target& named(std::string_view name);
};

}  // namespace heddle
