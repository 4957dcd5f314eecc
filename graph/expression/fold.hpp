#pragma once

#include "heddle/expression.hpp"

namespace heddle {

/// A simpler expression with the value of `wanted`, or none. Its shape may still need broadcasting.
Expr fold(ExprPool& pool, const Expression& wanted);

}  // namespace heddle
