// The back end's stages in order, with their result before it is written out.
#pragma once

#include "amdgpu/generate.hpp"
#include "amdgpu/machine.hpp"
#include "amdgpu/registers/allocate.hpp"
#include "linear.hpp"

namespace heddle::amdgpu {

struct MachineKernel {
  Program program;
  KernelInfo info;
};

MachineKernel compile_to_machine(const linear::Program& program, const Chip& chip,
                                 const RegisterBudget& budget, Validation validation);

Code to_code(const MachineKernel& kernel);

}  // namespace heddle::amdgpu
