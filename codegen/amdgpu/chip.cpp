// Each chip is given by what sets it apart from its family.
#include "amdgpu/chip.hpp"

#include <fmt/format.h>

#include "heddle/error.hpp"

namespace heddle::amdgpu {
namespace {

using enum isa::Opcode;
using isa::Generation;

constexpr CachePolicy kSc0 = {.sc0 = true}, kSc1 = {.sc1 = true}, kBoth = {.sc0 = true, .sc1 = true};
constexpr CachePolicy kDeviceScope = {.scope = 2}, kSystemScope = {.scope = 3};

constexpr Chip cdna(std::string_view name, Generation generation, uint32_t elf_flags) {
  return {.name = name,
          .generation = generation,
          .elf_flags = elf_flags,
          .masks = {s_mov_b64, s_and_b64, s_or_b64, s_andn2_b64, s_cselect_b64, s_and_saveexec_b64},
          .hidden_scalar_registers = 6,
          .scalar_registers_in_simd = 800,
          .has_wave_shifts = true,
          .sets_up_scratch = true,
          .padding = {.filler = 0xbf800000, .line_bytes = 64, .words = 256},  // s_nop
          .latencies = {.global = 128, .shared = 32, .scalar = 32},
          .memory = {.workgroup = {.load = kSc0, .store = kSc0},
                     .device = {kSc1, kSc1, {}, {buffer_wbl2, kSc1}, {{{buffer_inv, kSc1}}}},
                     .system = {kBoth, kBoth, kSc1, {buffer_wbl2, kBoth}, {{{buffer_inv, kBoth}}}},
                     .volatile_load = kBoth,
                     .volatile_store = kBoth,
                     .orders_workgroup_accesses = true,
                     .loads_overwrite_in_order = true},
          .wait_states = {.scalar_result_to_memory = 5,
                          .scalar_result_to_valu = 2,
                          .scalar_result_to_lane_select = 4,
                          .vcc_to_div_fmas = 4,
                          .vector_result_to_readlane = 1,
                          .vector_result_to_dpp = 2,
                          .vector_result_to_matrix = 2,
                          .transcendental_to_valu = 1,
                          .partial_result_to_valu = 1,
                          .wide_store_to_overwrite = 2,
                          .m0_to_lds_load = 1,
                          .f64_matrix_to_fma_or_memory = 2,
                          .narrow_matrix = {3, 1, -1},
                          .f32_matrix = {2, 0},
                          .f64_matrix = {10, 1}},
          .errata = {.wide_shift_misreads_count = true}};
}

constexpr Chip rdna(std::string_view name, Generation generation, uint32_t elf_flags) {
  return {.name = name,
          .generation = generation,
          .elf_flags = elf_flags,
          .masks = {s_mov_b32, s_and_b32, s_or_b32, s_andn2_b32, s_cselect_b32, s_and_saveexec_b32},
          .hidden_scalar_registers = 2,
          .scalar_registers_in_simd = 16 * 128,  // each wave has its own
          .has_long_literals = true,
          .keeps_high_halves = true,
          .sets_up_scratch = true,
          .padding = {.filler = 0xbf9f0000, .line_bytes = 128, .words = 96},  // s_code_end
          .latencies = {.global = 255, .shared = 40, .scalar = 40}};
}

constexpr Chip gfx90a() {
  Chip chip = cdna("gfx90a", Generation::Gfx90a, 0x53f);
  chip.sets_up_scratch = false;
  chip.memory.workgroup = {};
  chip.memory.device = {.load = kSc0, .invalidate = {{{buffer_wbinvl1_vol}}}};
  chip.memory.system = {
      .load = kSc0, .write_back = {buffer_wbl2}, .invalidate = {{{buffer_invl2}, {buffer_wbinvl1_vol}}}};
  chip.memory.volatile_load = kSc0;
  chip.memory.volatile_store = {};
  WaitStates& states = chip.wait_states;
  states.scalar_result_to_valu = states.vector_result_to_readlane = 0;
  states.transcendental_to_valu = states.partial_result_to_valu = 0;
  states.wide_store_to_overwrite = 1;
  states.f32_matrix = states.narrow_matrix;
  return chip;
}

constexpr Chip gfx942() {
  Chip chip = cdna("gfx942", Generation::Gfx942, 0x54c);
  chip.errata.lone_byte_float_is_unreliable = true;
  return chip;
}

constexpr Chip gfx950() {
  Chip chip = cdna("gfx950", Generation::Gfx950, 0x54f);
  chip.wait_states.narrow_matrix = {4, 2, -1};
  chip.wait_states.f64_matrix = {3, 1};
  chip.errata.packed_f32_loses_high_source = true;
  return chip;
}

constexpr Chip gfx1100() {
  Chip chip = rdna("gfx1100", Generation::Gfx11, 0x41);
  chip.group_ids = GroupIds::BelowRegister16;
  constexpr Coherence kBeyondWorkgroup = {.load = kSc0, .invalidate = {{{buffer_gl1_inv}, {buffer_gl0_inv}}}};
  chip.memory = {.device = kBeyondWorkgroup,
                 .system = kBeyondWorkgroup,
                 .volatile_load = kBoth,
                 .volatile_store = kSc1,
                 .loads_overwrite_in_order = true};
  chip.errata = {
      .transcendental_result_is_late = true, .wide_mad_clobbers_sources = true, .trap_may_do_nothing = true};
  return chip;
}

constexpr Chip gfx1201() {
  Chip chip = rdna("gfx1201", Generation::Gfx12, 0x4e);
  chip.group_ids = GroupIds::InTrapRegisters;
  chip.memory = {.device = {kDeviceScope, kDeviceScope, kDeviceScope, {}, {{{global_inv, kDeviceScope}}}},
                 .system = {kSystemScope,
                            kSystemScope,
                            kSystemScope,
                            {global_wb, kSystemScope},
                            {{{global_inv, kSystemScope}}}},
                 .volatile_load = kSystemScope,
                 .volatile_store = kSystemScope};
  chip.errata = {.scalar_rewrite_is_late = true, .pc_lacks_sign = true};
  return chip;
}

constexpr Chip kChips[] = {gfx90a(), gfx942(), gfx950(), gfx1100(), gfx1201()};

}  // namespace

const Chip& chip_named(std::string_view name) {
  for (const Chip& chip : kChips) {
    if (chip.name == name) return chip;
  }
  throw InternalError(fmt::format("the AMDGPU back end does not know {}", name));
}

}  // namespace heddle::amdgpu
