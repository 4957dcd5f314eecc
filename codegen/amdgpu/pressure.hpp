// The registers in use at each line of finished code.
#pragma once

#include "amdgpu/machine.hpp"
#include "listing.hpp"

namespace heddle::amdgpu {

struct Pressure {
  uint32_t vectors = 0;  // with the accumulation registers
  uint32_t scalars = 0;
};
std::vector<Pressure> pressure_after_lines(const Program& program);

/// The labels and instructions of `print_assembly`.
Listing list_body(const Program& program, const KernelInfo& kernel);

}  // namespace heddle::amdgpu
