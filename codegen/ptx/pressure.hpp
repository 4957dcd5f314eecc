// An estimate of the registers that a kernel needs.
#pragma once

#include "linear.hpp"

namespace heddle::ptx {

/// The 32-bit values that are alive after each instruction, in their order. Predicates do not count.
std::vector<int32_t> pressure_after_instructions(const linear::Program& program);
/// The most of those.
uint32_t peak_pressure(const linear::Program& program);

}  // namespace heddle::ptx
