// An estimate of the registers that a kernel needs.
#pragma once

#include "linear.hpp"

namespace heddle::ptx {

/// The most 32-bit values that are alive at once, in the order of the instructions. Predicates do not count.
uint32_t peak_pressure(const linear::Program& program);

}  // namespace heddle::ptx
