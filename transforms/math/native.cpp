#include "math/native.hpp"

namespace heddle {
namespace {

bool is_native_conversion(Type from, Type to) {
  if (is_integer(from) && is_integer(to)) return true;
  if (from == f16 || to == f16) return from == f32 || to == f32;
  const auto is_basic = [](Type type) { return type == i32 || type == u32 || type == f32 || type == f64; };
  return is_basic(from) && is_basic(to);
}

}  // namespace

bool is_native(Op op, Type from, Type to) {
  const bool integer = is_integer(from) && size_of(from) >= 4;
  const bool real = from == f32 || from == f64;
  switch (op) {
    case Op::Select: return true;
    case Op::Bitcast: return from != boolean && to != boolean;
    case Op::Convert: return is_native_conversion(from, to);
    case Op::Not:
    case Op::And:
    case Op::Or:
    case Op::Xor: return integer || from == boolean;
    case Op::Popcount:
    case Op::Clz:
    case Op::MulHi:
    case Op::Shl:
    case Op::Shr: return integer;
    case Op::Neg:
    case Op::Abs:
    case Op::Add:
    case Op::Sub:
    case Op::Mul:
    case Op::Min:
    case Op::Max:
    case Op::Eq:
    case Op::Ne:
    case Op::Lt:
    case Op::Le: return integer || real;
    case Op::Div: return from == u32 || real;
    case Op::Rem: return from == u32;
    case Op::Floor:
    case Op::Ceil:
    case Op::Round:
    case Op::Sqrt: return real;
    case Op::Fma: return real || from == f16;
    case Op::NativeExp2:
    case Op::NativeLog2:
    case Op::NativeRsqrt: return from == f32;
    default: return false;
  }
}

std::optional<Type> converted_format(const ExprPool& pool, const Expression& e) {
  if (e.op != Op::Convert) return std::nullopt;
  const Type from = pool.type(e.operand[0]);
  if (from == f32 && (e.type == bf16 || is_narrow(e.type))) return e.type;
  return is_narrow(from) && e.type == f32 ? std::optional(from) : std::nullopt;
}

bool ptx_has(Op op, Type from, Type to) {
  if (op == Op::Convert) {
    const auto is_wide = [](Type type) { return size_of(type) >= 4; };
    return is_wide(from) && is_wide(to);
  }
  if (from == f16) return op == Op::Add || op == Op::Sub || op == Op::Mul;
  if (!is_integer(from) || size_of(from) == 1) return false;
  if (op == Op::Div || op == Op::Rem) return true;
  return op != Op::Popcount && op != Op::Clz && is_native(op, i32, i32);
}

std::optional<Type> word_type_of(const Expression& e) {
  if (!is_integer(e.type)) return std::nullopt;
  if (e.type == i32 || e.type == u32) return e.type;
  if (e.range.low >= INT32_MIN && e.range.high <= INT32_MAX) return i32;
  if (e.range.low >= 0 && e.range.high <= UINT32_MAX) return u32;
  return std::nullopt;
}

bool is_native(const ExprPool& pool, const Expression& e) {
  if (arity_of(e.op) == 0) return true;
  const Expression& operand = pool[e.operand[0]];
  if (is_native(e.op, operand.type, e.type)) return true;
  return e.op == Op::Convert && (e.type == f32 || e.type == f64) && word_type_of(operand);
}

}  // namespace heddle
