// What the back end needs to know of each AMD chip, as plain data.
#pragma once

#include <cstdint>
#include <string_view>

#include "amdgpu/isa/opcode.hpp"

namespace heddle::amdgpu {

/// The wait states that must lie between two instructions. hazards.cpp says when each applies.
struct WaitStates {
  uint8_t scalar_result_to_memory;
  uint8_t scalar_result_to_valu;
  uint8_t scalar_result_to_lane_select;
  uint8_t vcc_to_div_fmas;
  uint8_t vector_result_to_readlane;
  uint8_t vector_result_to_dpp;
  uint8_t vector_result_to_matrix;
  uint8_t transcendental_to_valu;
  uint8_t packed_to_valu;
  uint8_t wide_store_to_overwrite;
  uint8_t m0_to_lds_load;
  // These are added to the passes of a matrix instruction. Those with f32 inputs run on other hardware.
  int8_t matrix_to_use, f32_matrix_to_use;
  int8_t matrix_to_accumulator, f32_matrix_to_accumulator;
  int8_t matrix_to_accumulator_overwrite;
};

/// Estimates of the time until a load's result can be used, in slots of four cycles. They steer the
/// scheduler.
struct Latencies {
  uint8_t global;
  uint8_t shared;
  uint8_t scalar;
};

struct Chip {
  std::string_view name;
  isa::Generation generation;
  uint32_t elf_flags;
  uint32_t wave_size;
  uint32_t scalar_registers;         // that a kernel may name
  uint32_t hidden_scalar_registers;  // VCC, the XNACK mask and the scratch base
  uint32_t vector_registers;         // that an ordinary instruction may name
  uint32_t vector_registers_in_simd;
  uint32_t scalar_registers_in_simd;
  uint32_t waves_in_simd;
  uint32_t shared_bytes;       // in a compute unit
  uint32_t simds;              // over which a workgroup's waves are spread
  uint32_t max_scratch_bytes;  // for each thread
  Latencies latencies;
  WaitStates wait_states;
};

inline constexpr Chip kGfx942 = {
    .name = "gfx942",
    .generation = isa::Generation::Gfx942,
    .elf_flags = 0x54c,
    .wave_size = 64,
    .scalar_registers = 102,
    .hidden_scalar_registers = 6,
    .vector_registers = 256,
    .vector_registers_in_simd = 512,
    .scalar_registers_in_simd = 800,
    .waves_in_simd = 8,
    .shared_bytes = 65536,
    .simds = 4,
    .max_scratch_bytes = 131056,
    .latencies = {.global = 128, .shared = 32, .scalar = 32},
    .wait_states = {.scalar_result_to_memory = 5,
                    .scalar_result_to_valu = 2,
                    .scalar_result_to_lane_select = 4,
                    .vcc_to_div_fmas = 4,
                    .vector_result_to_readlane = 1,
                    .vector_result_to_dpp = 2,
                    .vector_result_to_matrix = 2,
                    .transcendental_to_valu = 1,
                    .packed_to_valu = 1,
                    .wide_store_to_overwrite = 2,
                    .m0_to_lds_load = 1,
                    .matrix_to_use = 3,
                    .f32_matrix_to_use = 2,
                    .matrix_to_accumulator = 1,
                    .f32_matrix_to_accumulator = 0,
                    .matrix_to_accumulator_overwrite = -1},
};

}  // namespace heddle::amdgpu
