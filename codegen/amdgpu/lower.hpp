// From virtual registers and structured control flow to machine instructions and branches.
#pragma once

#include "amdgpu/machine.hpp"
#include "amdgpu/registers/allocate.hpp"

namespace heddle::amdgpu {

/// Also fills in the counts of registers and scratch in `program.kernel`.
Program lower_to_machine(VirtualProgram& program, const Allocation& allocation, const RegisterBudget& budget);

}  // namespace heddle::amdgpu
