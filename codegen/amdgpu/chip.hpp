// What the back end needs to know of each AMD chip, as plain data. Which instructions it has, and their
// encodings, are in the instruction table. What transforms may know too is in its Target.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "amdgpu/isa/opcode.hpp"
#include "heddle/target.hpp"

namespace heddle::amdgpu {

/// Wait states after a matrix instruction, beyond its passes.
struct MatrixWaitStates {
  int8_t to_use = 0;
  int8_t to_accumulator = 0;
  std::optional<int8_t> to_accumulator_overwrite;
};

/// The wait states that must lie between two instructions. hazards.cpp says when each applies.
struct WaitStates {
  uint8_t scalar_result_to_memory = 0;
  uint8_t scalar_result_to_valu = 0;
  uint8_t scalar_result_to_lane_select = 0;
  uint8_t vcc_to_div_fmas = 0;
  uint8_t vector_result_to_readlane = 0;
  uint8_t vector_result_to_dpp = 0;
  uint8_t vector_result_to_matrix = 0;
  uint8_t transcendental_to_valu = 0;
  uint8_t partial_result_to_valu = 0;
  uint8_t wide_store_to_overwrite = 0;
  uint8_t m0_to_lds_load = 0;
  uint8_t f64_matrix_to_fma_or_memory = 0;
  // By the inputs, since f32 and f64 run on other hardware.
  MatrixWaitStates narrow_matrix, f32_matrix, f64_matrix;

  constexpr const MatrixWaitStates& after(const isa::MatrixShape& shape) const {
    return shape.input == isa::Element::F32   ? f32_matrix
           : shape.input == isa::Element::F64 ? f64_matrix
                                              : narrow_matrix;
  }
};

/// Faults of one chip that its code must step round.
struct Errata {
  bool transcendental_result_is_late = false;  // an ordinary instruction must wait for it
  bool scalar_rewrite_is_late = false;         // of a register that a vector instruction has read
  bool wide_shift_misreads_count = false;      // in the last register of a block of eight
  bool wide_mad_clobbers_sources = false;      // if its result overlaps them
  bool lone_byte_float_is_unreliable = false;  // widening one, by the plain form of v_cvt_f32_fp8 or _bf8
  bool packed_f32_loses_high_source = false;   // at times, where the low result takes a source's high half
  bool trap_may_do_nothing = false;
  bool pc_lacks_sign = false;  // s_getpc_b64 does not extend its 48 bits
};

/// The cache controls of a memory instruction. Each generation names and uses the two bits in its own way,
/// and gfx12 has a scope in their place.
struct CachePolicy {
  bool sc0 : 1 = false;
  bool sc1 : 1 = false;
  uint8_t scope : 2 = 0;
};

struct CacheOperation {
  isa::Opcode opcode = isa::Opcode::s_nop;  // for none
  CachePolicy policy;
};

/// What makes accesses agree among the threads of one scope.
struct Coherence {
  CachePolicy load, store, atomic;
  CacheOperation write_back;                 // before a release
  std::array<CacheOperation, 2> invalidate;  // after an acquire
};

/// As LLVM has it for the chip.
struct MemoryModel {
  Coherence workgroup, device, system;
  CachePolicy volatile_load, volatile_store;
  bool orders_workgroup_accesses = false;  // those to global memory, with no wait
  bool loads_overwrite_in_order = false;   // of two global loads into one register, the later wins
};

/// Where the hardware hands over the workgroup's ids.
enum class GroupIds : uint8_t {
  AfterUserRegisters,
  BelowRegister16,  // the same, but the user registers are padded so that the last id is in s15
  InTrapRegisters,  // x in ttmp9, y and z in the halves of ttmp7
};

/// The instruction cache reads ahead, so the code is rounded up to a line and followed by more filler.
struct CodePadding {
  uint32_t filler = 0;
  uint32_t line_bytes = 0;
  uint32_t words = 0;
};

/// The scalar instructions on a mask, which has a bit for each lane.
struct MaskOpcodes {
  isa::Opcode mov, and_, or_, andn2, cselect, and_saveexec;
};

/// Estimates of the time until a load's result can be used, in the time that an instruction takes to issue.
/// They steer the scheduler.
struct Latencies {
  uint8_t global = 0;
  uint8_t shared = 0;
  uint8_t scalar = 0;
};

struct Chip {
  std::string_view name;
  isa::Generation generation = isa::Generation::Gfx942;
  uint32_t elf_flags = 0;
  MaskOpcodes masks = {};

  uint32_t scalar_registers = 102;       // that a kernel may name
  uint32_t hidden_scalar_registers = 0;  // VCC, the XNACK mask and the scratch base
  uint32_t scalar_registers_in_simd = 0;
  uint32_t max_scratch_bytes = 131056;  // for each thread

  bool has_long_literals = false;  // in VOP3
  bool keeps_high_halves = false;  // a 16-bit result leaves the rest of its register as it was
  bool has_wave_shifts = false;    // DPP can shift a whole wave by one lane; else it can xor within a row
  bool sets_up_scratch = false;  // the hardware does; else the kernel must, and each access needs a register
  GroupIds group_ids = GroupIds::AfterUserRegisters;
  CodePadding padding;
  Latencies latencies;
  MemoryModel memory;
  WaitStates wait_states;
  Errata errata;

  bool has(isa::Opcode opcode) const { return isa::has(generation, opcode); }
  bool is_rdna() const { return isa::is_rdna(generation); }
  uint32_t wave_size() const { return isa::wave_size(generation); }
  uint8_t mask_words() const { return isa::registers(isa::Type::Mask, generation); }
  const Target& target() const { return Target::named(name); }
};

/// Throws InternalError for a name that no AMD target has.
const Chip& chip_named(std::string_view name);

}  // namespace heddle::amdgpu
