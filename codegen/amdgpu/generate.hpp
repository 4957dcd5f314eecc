// The AMDGPU back end.
#pragma once

#include <string>

#include "heddle/code.hpp"
#include "heddle/target.hpp"
#include "linear.hpp"
#include "listing.hpp"

namespace heddle::amdgpu {

/// Whether a separate pass checks the register allocation.
enum class Validation : uint8_t { Off, On };

/// A code object that holds the kernel.
Code generate(const linear::Program& program, const Target& target, Validation validation = Validation::Off);

/// The same kernel as assembly, with the reason for each wait.
std::string assembly(const linear::Program& program, const Target& target);

/// The instructions of that assembly, each with its source line and the registers in use.
Listing listing(const linear::Program& program, const Target& target);

}  // namespace heddle::amdgpu
