// The PTX back end.
#pragma once

#include "heddle/code.hpp"
#include "heddle/target.hpp"
#include "linear.hpp"

namespace heddle::ptx {

/// One module of PTX text with one entry, whose parameters are `program.arguments`, in order.
Code generate(const linear::Program& program, const Target& target);

}  // namespace heddle::ptx
