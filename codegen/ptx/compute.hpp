// Arithmetic in PTX.
#pragma once

#include "ptx/text.hpp"

namespace heddle::ptx {

/// Writes an instruction of Kind::Compute.
void write_compute(Text& text, const linear::Program& program, const linear::Instruction& instruction);

}  // namespace heddle::ptx
