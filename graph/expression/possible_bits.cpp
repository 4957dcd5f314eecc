#include "expression/possible_bits.hpp"

#include <bit>

namespace heddle {
namespace {

uint32_t possible_bits(const ExprPool& pool, Expr e, int depth_left) {
  const Expression& x = pool[e];
  if (x.op == Op::Constant) return static_cast<uint32_t>(x.payload);
  uint32_t bits = x.trailing_zeros < 32 ? UINT32_MAX << x.trailing_zeros : 0;
  if (x.range.low >= 0 && x.range.high <= UINT32_MAX)
    bits &= std::bit_ceil(static_cast<uint64_t>(x.range.high) + 1) - 1;
  if (depth_left == 0) return bits;
  const auto of = [&](size_t i) { return possible_bits(pool, x.operand[i], depth_left - 1); };
  if (const uint32_t factor = factor_of(pool, x); std::has_single_bit(factor)) return bits & of(0) * factor;
  switch (x.op) {
    case Op::Add: return bits & bits_of_sum(of(0), of(1));
    case Op::And: return bits & of(0) & of(1);
    case Op::Or:
    case Op::Xor: return bits & (of(0) | of(1));
    default: return bits;
  }
}

}  // namespace

uint32_t possible_bits(const ExprPool& pool, Expr e) { return possible_bits(pool, e, 8); }

uint32_t bits_of_sum(uint32_t a, uint32_t b) {
  if ((a & b) == 0) return a | b;
  const uint64_t carries = std::bit_ceil(uint64_t{a} + b + 1) - (uint64_t{1} << std::countr_zero(a & b));
  return a | b | static_cast<uint32_t>(carries);
}

uint32_t factor_of(const ExprPool& pool, const Expression& x) {
  if (x.op == Op::Convert) {
    const Type from = pool.type(x.operand[0]);
    return size_of(x.type) == 4 && is_integer(from) && size_of(from) == 4 ? 1 : 0;
  }
  if (x.op != Op::Mul && x.op != Op::Shl) return 0;
  const auto constant = pool.as_integer(x.operand[1]);
  if (!constant) return 0;
  return x.op == Op::Mul ? static_cast<uint32_t>(*constant) : 1U << (*constant & 31);
}

}  // namespace heddle
