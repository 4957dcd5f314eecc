#pragma once

#include "heddle/coordinates.hpp"

namespace heddle {

/// Where a swizzle puts the byte at `offset`, an integer of 32 bits of which only `bits` may be set.
Expr swizzled(ExprPool& pool, const Swizzle& swizzle, Expr offset, uint32_t bits);

}  // namespace heddle
