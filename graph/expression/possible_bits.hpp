// Which bits of a 32-bit integer may be set. Parts of an address that share none add up without a carry.
#pragma once

#include "heddle/expression.hpp"

namespace heddle {

uint32_t possible_bits(const ExprPool& pool, Expr e);
/// Those of a sum, from those of its terms.
uint32_t bits_of_sum(uint32_t a, uint32_t b);
/// What an expression multiplies its first operand by, modulo 2^32: a constant product, a shift or a change
/// of sign. 0 for anything else.
uint32_t factor_of(const ExprPool& pool, const Expression& x);

}  // namespace heddle
