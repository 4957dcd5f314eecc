// Interval arithmetic over the exact integers. A result that does not fit its type may have wrapped, and then
// only the type bounds it.
#include "expression/bounds.hpp"

#include <algorithm>
#include <bit>

namespace heddle {
namespace {

using Wide = __int128;
constexpr ExactRange kAnything{-(Wide{1} << 100), Wide{1} << 100};

ExactRange product(ExactRange a, ExactRange b) {
  if (a.high > INT64_MAX || b.high > INT64_MAX) return kAnything;
  const auto [low, high] = std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
  return {low, high};
}

ExactRange quotient(ExactRange a, ExactRange b) {
  if (b.low <= 0) return kAnything;
  return {std::min(a.low / b.low, a.low / b.high), std::max(a.high / b.low, a.high / b.high)};
}

ExactRange ceiling_quotient(ExactRange a, ExactRange b) {
  if (b.low <= 0) return kAnything;
  const auto up = [](Wide x, Wide y) { return x > 0 ? (x + y - 1) / y : x / y; };
  return {std::min(up(a.low, b.low), up(a.low, b.high)), std::max(up(a.high, b.low), up(a.high, b.high))};
}

ExactRange remainder(ExactRange a, ExactRange b) {
  if (b.low <= 0) return kAnything;
  return {std::clamp<Wide>(a.low, 1 - b.high, 0), std::clamp<Wide>(a.high, 0, b.high - 1)};
}

ExactRange bitwise(Op op, ExactRange a, ExactRange b) {
  if (op == Op::And && (a.low >= 0 || b.low >= 0)) {
    return {0, std::min(a.low >= 0 ? a.high : b.high, b.low >= 0 ? b.high : a.high)};
  }
  if (a.low < 0 || b.low < 0) return kAnything;
  return {0, (Wide{1} << std::bit_width(static_cast<uint64_t>(std::max(a.high, b.high)))) - 1};
}

ExactRange shifted(Op op, ExactRange a, ExactRange count, uint32_t width) {
  if (count.low < 0 || count.high >= width) count = {0, width - 1};
  const auto least = static_cast<int>(count.low);
  const auto most = static_cast<int>(count.high);
  if (op == Op::Shl) return product(a, {Wide{1} << least, Wide{1} << most});
  return {std::min(a.low >> least, a.low >> most), std::max(a.high >> least, a.high >> most)};
}

ExactRange range_of(const ExprPool& pool, const Expression& e) {
  const auto of = [&](int i) { return exact_range(pool[e.operand[i]]); };
  switch (e.op) {
    case Op::Constant: {
      const Wide value = is_signed(e.type) ? Wide{Scalar{e.type, e.payload}.as_integer()} : Wide{e.payload};
      return {value, value};
    }
    case Op::Thread: return {0, e.range.high};
    case Op::Group: return {0, INT32_MAX - 1};
    case Op::Groups: return {0, INT32_MAX};
    case Op::Threads: return {1, e.range.high};
    case Op::Iota: return {0, e.payload - 1};
    case Op::Neg: return {-of(0).high, -of(0).low};
    case Op::Abs: return {0, std::max(-of(0).low, of(0).high)};
    case Op::Popcount:
    case Op::Clz: return {0, bits_of(e.type)};
    case Op::Convert: return is_float(pool.type(e.operand[0])) ? kAnything : of(0);
    case Op::Broadcast:
    case Op::Reshape:
    case Op::Transpose: return of(0);
    case Op::Add: return {of(0).low + of(1).low, of(0).high + of(1).high};
    case Op::Sub: return {of(0).low - of(1).high, of(0).high - of(1).low};
    case Op::Mul: return product(of(0), of(1));
    case Op::Div: return quotient(of(0), of(1));
    case Op::CeilDiv: return ceiling_quotient(of(0), of(1));
    case Op::Rem: return remainder(of(0), of(1));
    case Op::Min: return {std::min(of(0).low, of(1).low), std::min(of(0).high, of(1).high)};
    case Op::Max: return {std::max(of(0).low, of(1).low), std::max(of(0).high, of(1).high)};
    case Op::And:
    case Op::Or:
    case Op::Xor: return bitwise(e.op, of(0), of(1));
    case Op::Shl:
    case Op::Shr: return shifted(e.op, of(0), of(1), bits_of(e.type));
    case Op::Select: return {std::min(of(1).low, of(2).low), std::max(of(1).high, of(2).high)};
    default: return kAnything;
  }
}

uint32_t trailing_zeros_of(const ExprPool& pool, const Expression& e) {
  const auto of = [&](int i) -> uint32_t { return pool[e.operand[i]].trailing_zeros; };
  const auto count = [&] {
    return static_cast<uint32_t>(pool.as_integer(e.operand[1]).value_or(0) & (bits_of(e.type) - 1));
  };
  switch (e.op) {
    case Op::Constant: return std::countr_zero(e.payload);
    case Op::Address: return e.trailing_zeros;
    case Op::Neg:
    case Op::Abs:
    case Op::Convert:
    case Op::Broadcast:
    case Op::Reshape:
    case Op::Transpose: return of(0);
    case Op::Add:
    case Op::Sub:
    case Op::Min:
    case Op::Max:
    case Op::Or:
    case Op::Xor: return std::min(of(0), of(1));
    case Op::Mul: return of(0) + of(1);
    case Op::And: return std::max(of(0), of(1));
    case Op::Shl: return of(0) + count();
    case Op::Shr: return pool.as_integer(e.operand[1]) && of(0) > count() ? of(0) - count() : 0;
    case Op::Select: return std::min(of(1), of(2));
    default: return 0;
  }
}

}  // namespace

bool may_wrap(const ExprPool& pool, const Expression& integer) {
  return !exact_range(integer.type).holds(range_of(pool, integer));
}

void derive_bounds(const ExprPool& pool, Expression& expression) {
  if (is_float(expression.type)) return;
  if (expression.type == boolean && expression.op != Op::Constant) {
    expression.range = {0, 1};
    return;
  }
  const ExactRange whole = exact_range(expression.type);
  ExactRange range = range_of(pool, expression);
  if (!whole.holds(range)) range = whole;
  expression.range = range.high > INT64_MAX
                         ? Interval{}
                         : Interval{static_cast<int64_t>(range.low), static_cast<int64_t>(range.high)};
  if (expression.type != boolean) {
    expression.trailing_zeros = std::min(trailing_zeros_of(pool, expression), bits_of(expression.type));
  }
}

}  // namespace heddle
