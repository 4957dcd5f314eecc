// The evaluator. Floats are worked out in double, which is wide enough that rounding the result of +, -, *, /
// or sqrt once more, to a narrower type, is the same as rounding once. Where it is not (fma, and integers of
// 64 bits), the double is rounded to odd, which keeps what the second rounding needs.
#include <algorithm>
#include <bit>
#include <cmath>
#include <unordered_map>

#include "expression/numbers.hpp"
#include "heddle/error.hpp"
#include "heddle/expression.hpp"

namespace heddle {
namespace {

using namespace numbers;

[[noreturn]] void unknown(Op op, Type type) {
  throw InternalError(std::string(name_of(op)) + " has no meaning for " + std::string(name_of(type)));
}

Scalar float_of_integer(Type type, Wide value) {
  return Scalar::of_float(type, double_of(value, type != f64));
}

uint64_t convert(Type to, Scalar from) {
  if (is_float(from.type)) return Scalar::of_float(to, from.as_float()).bits;
  if (is_narrow(from.type)) return Scalar::of_integer(to, static_cast<int64_t>(from.as_float())).bits;
  if (from.type == u64 && is_float(to)) return float_of_integer(to, from.bits).bits;
  return Scalar::of_integer(to, from.as_integer()).bits;
}

double float_result(Op op, Type type, double a, double b, double c) {
  switch (op) {
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return a / b;
    case Op::Rem: return std::fmod(a, b);
    case Op::Min: return extreme(false, a, b);
    case Op::Max: return extreme(true, a, b);
    case Op::Fma: return fused(a, b, c, type != f64);
    case Op::Floor: return std::floor(a);
    case Op::Ceil: return std::ceil(a);
    case Op::Round: return std::nearbyint(a);
    case Op::Sqrt: return std::sqrt(a);
    case Op::Rsqrt:
    case Op::NativeRsqrt: return 1 / std::sqrt(a);
    case Op::Exp: return std::exp(a);
    case Op::Exp2:
    case Op::NativeExp2: return std::exp2(a);
    case Op::Log: return std::log(a);
    case Op::Log2:
    case Op::NativeLog2: return std::log2(a);
    case Op::Sin: return std::sin(a);
    case Op::Cos: return std::cos(a);
    case Op::Log1p: return std::log1p(a);
    case Op::Erf: return std::erf(a);
    case Op::Tanh: return std::tanh(a);
    default: unknown(op, type);
  }
}

uint64_t on_floats(Op op, Type type, uint64_t a_bits, uint64_t b_bits, uint64_t c_bits) {
  const uint64_t magnitude = mask_of(type) >> 1;
  if (op == Op::Neg) return a_bits ^ (magnitude + 1);
  if (op == Op::Abs) return a_bits & magnitude;
  const double a = Scalar{type, a_bits}.as_float();
  const double b = Scalar{type, b_bits}.as_float();
  switch (op) {
    case Op::Eq: return a == b;
    case Op::Ne: return a != b;
    case Op::Lt: return a < b;
    case Op::Le: return a <= b;
    default:
      return Scalar::of_float(
                 type, float_result(op, type, a, b, op == Op::Fma ? Scalar{type, c_bits}.as_float() : 0))
          .bits;
  }
}

// The result's bits above the type's width are left as they fall.
uint64_t on_integers(Op op, Type type, uint64_t a, uint64_t b, uint64_t c) {
  const uint32_t width = bits_of(type);
  const Wide x = is_signed(type) ? Wide{Scalar{type, a}.as_integer()} : Wide{a};
  const Wide y = is_signed(type) ? Wide{Scalar{type, b}.as_integer()} : Wide{b};
  switch (op) {
    case Op::Neg: return -a;
    case Op::Not: return ~a;
    case Op::Abs: return x < 0 ? -a : a;
    case Op::Popcount: return std::popcount(a);
    case Op::Clz: return width - std::bit_width(a);
    case Op::Magic: return magic(a, width);
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Fma: return a * b + c;
    case Op::MulHi:
      return static_cast<uint64_t>((static_cast<UnsignedWide>(x) * static_cast<UnsignedWide>(y)) >> width);
    case Op::Div: return b == 0 ? 0 : static_cast<uint64_t>(x / y);
    case Op::Rem: return b == 0 ? a : static_cast<uint64_t>(x % y);
    case Op::CeilDiv: return ceiling(x, y);
    case Op::Min: return x < y ? a : b;
    case Op::Max: return x < y ? b : a;
    case Op::And: return a & b;
    case Op::Or: return a | b;
    case Op::Xor: return a ^ b;
    case Op::Shl: return a << (b & (width - 1));
    case Op::Shr: return static_cast<uint64_t>(x >> (b & (width - 1)));
    case Op::Eq: return a == b;
    case Op::Ne: return a != b;
    case Op::Lt: return x < y;
    case Op::Le: return x <= y;
    default: unknown(op, type);
  }
}

class TreeEvaluator {
 public:
  TreeEvaluator(const ExprPool& pool, const std::function<uint64_t(const Expression&)>& leaf)
      : pool_(pool), leaf_(leaf) {}

  uint64_t bits_of(Expr e) {
    const Expression& x = pool_[e];
    if (x.op == Op::Constant) return x.payload;
    if (arity_of(x.op) == 0) return leaf_(x);
    // Shared operands would make a deep expression cost 2^depth; shallow ones are not worth an allocation.
    if (x.depth <= 4) return compute(x);
    if (const auto found = known_.find(e.index); found != known_.end()) return found->second;
    return known_[e.index] = compute(x);
  }

 private:
  uint64_t compute(const Expression& x) {
    std::array<uint64_t, 3> in{};
    for (uint32_t i = 0; i < arity_of(x.op); ++i) in[i] = bits_of(x.operand[i]);
    return evaluate(x.op, x.type, pool_.type(x.operand[x.op == Op::Select ? 1 : 0]), in[0], in[1], in[2]);
  }

  const ExprPool& pool_;
  const std::function<uint64_t(const Expression&)>& leaf_;
  std::unordered_map<uint32_t, uint64_t> known_;
};

}  // namespace

Scalar Scalar::of_integer(Type type, int64_t value) {
  const auto bits = static_cast<uint64_t>(value);
  if (is_float(type)) return float_of_integer(type, value);
  if (is_narrow(type)) return {type, bits & 0xF};
  return {type, type == boolean ? uint64_t{value != 0} : bits & mask_of(type)};
}

uint64_t evaluate(Op op, Type result, Type operand, uint64_t a, uint64_t b, uint64_t c) {
  switch (op) {
    case Op::Select: return a != 0 ? b : c;
    case Op::Convert: return convert(result, {operand, a});
    case Op::Bitcast:
    case Op::Broadcast:
    case Op::Reshape:
    case Op::Transpose: return a;
    default:
      return is_float(operand) ? on_floats(op, operand, a, b, c)
                               : on_integers(op, operand, a, b, c) & mask_of(result);
  }
}

Scalar evaluate(const ExprPool& pool, Expr e, const std::function<uint64_t(const Expression&)>& leaf) {
  return {pool.type(e), TreeEvaluator(pool, leaf).bits_of(e)};
}

}  // namespace heddle
