// The instructions of the matrix cores.
#pragma once

#include <span>

#include "amdgpu/select/emitter.hpp"
#include "heddle/target.hpp"

namespace heddle::amdgpu {

inline constexpr size_t kMostMatrixOperands = 24;

/// Of the words of a and b, and the values of c; gives the results side by side. `in_place` says that those
/// replace the variables of c.
Value multiply_matrices(Emitter& e, MatrixOp op, std::span<const Value> operands, bool in_place);

}  // namespace heddle::amdgpu
