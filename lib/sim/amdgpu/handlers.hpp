// What executes each family of instructions. A `choose` function sets a step's handler and flow; one that
// returns false has left a step of another family alone.
#pragma once

#include "sim/amdgpu/program.hpp"
#include "sim/amdgpu/wave.hpp"

namespace heddle::sim::amdgpu {

bool choose_control(Step& step);
bool choose_cross_lane(Step& step);
void choose_vector_alu(Step& step);
void choose_memory(Step& step);

void leave_code(Wave& wave, const Step& step);
void run_scalar_alu(Wave& wave, const Step& step);
void run_matrix(Wave& wave, const Step& step);
/// Ends a transposed LDS read, once each lane has loaded from its own address.
void transpose_lanes(Wave& wave, const Step& step);

/// What an atomic leaves in memory. Only a compare-and-swap looks at `expected`.
uint64_t combine_atomically(const isa::OpcodeInfo& row, uint64_t old, uint64_t data, uint64_t expected);

/// Whether a 16-bit result leaves the other half of its register alone, rather than clearing it.
bool keeps_other_half(const Step& step);
/// Whether a scalar instruction works on floats, and so borrows the vector unit's arithmetic.
bool is_scalar_float(const isa::OpcodeInfo& row);

/// Runs a step and works out which bits of its outputs are undefined.
void run_with_undefined(Wave& wave, const Step& step);

}  // namespace heddle::sim::amdgpu
