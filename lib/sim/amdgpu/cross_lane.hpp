#pragma once

#include <cstdint>

#include "sim/amdgpu/program.hpp"

namespace heddle::sim::amdgpu {

/// Moves a DPP source of one or two registers between lanes. Gives the lanes that write their result.
uint64_t move_lanes(const isa::Instruction& in, uint64_t exec, const uint32_t* from, unsigned registers,
                    uint32_t* to);

}  // namespace heddle::sim::amdgpu
