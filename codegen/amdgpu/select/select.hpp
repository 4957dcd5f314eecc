// Instruction selection.
#pragma once

#include "amdgpu/virtual.hpp"
#include "linear.hpp"

namespace heddle::amdgpu {

/// In one workgroup.
uint32_t most_threads(const linear::Program& program);

VirtualProgram select_instructions(const linear::Program& program, const Chip& chip);

/// Removes the steps whose results nothing reads.
void remove_dead_code(VirtualProgram& program);

/// Makes wide accesses of neighbouring narrow ones, and removes the wave barriers.
void merge_accesses(VirtualProgram& program);

/// Does pairs of float operations by one instruction each.
void pack_pairs(VirtualProgram& program);

/// Clears the registers of each guarded load whose other lanes may be looked at, and fills in Step::lanes.
void clear_guarded_results(VirtualProgram& program);

/// Puts each DPP move into the instruction that uses it, where it can. It needs the dead steps gone.
void fold_dpp_moves(VirtualProgram& program);

}  // namespace heddle::amdgpu
