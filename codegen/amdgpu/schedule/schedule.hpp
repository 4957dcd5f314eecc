// Instruction scheduling.
#pragma once

#include "amdgpu/chip.hpp"
#include "amdgpu/registers/allocate.hpp"

namespace heddle::amdgpu {

/// Reorders a program to hide latency, and allocates it anew. Both stay as they are if that would cost a wave
/// of occupancy, or if the program spills to scratch memory.
void schedule(VirtualProgram& program, Allocation& allocation, const Chip& chip,
              const RegisterBudget& budget);

}  // namespace heddle::amdgpu
