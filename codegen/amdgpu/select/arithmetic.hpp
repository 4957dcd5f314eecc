// Operations on values. Integer ones use the scalar unit unless an operand is a vector, and take their width,
// 32 or 64 bits, from their first operand. Masks count as integers, with a bit for each lane.
#pragma once

#include <bit>
#include <optional>

#include "amdgpu/select/emitter.hpp"
#include "heddle/expression.hpp"

namespace heddle::amdgpu {

/// Constants of f32 and f64.
constexpr Value single(float value) { return constant32(std::bit_cast<uint32_t>(value)); }
constexpr Value twin(double value) { return constant64(std::bit_cast<uint64_t>(value)); }

/// A float, through the modifier of the instruction that takes it.
constexpr Value negated(Value value) {
  value.negated = !value.negated;
  return value;
}

Value add(Emitter& e, const Value& a, const Value& b);
Value subtract(Emitter& e, const Value& a, const Value& b);
Value multiply(Emitter& e, const Value& a, const Value& b);
Value shift_left(Emitter& e, const Value& a, const Value& count);
Value shift_right(Emitter& e, const Value& a, const Value& count, bool is_signed);
/// And, Or or Xor.
Value bitwise(Emitter& e, Op op, const Value& a, const Value& b);
/// Eq, Ne, Lt or Le.
Value compare(Emitter& e, Op op, bool is_signed, const Value& a, const Value& b);
Value select(Emitter& e, const Value& mask, const Value& a, const Value& b);
Value convert_integer(Emitter& e, const Value& a, Type from, Type to);

/// The commutative `outer(a, b)`. Where one instruction can also do what made `a` or `b`, it is that.
Value fused_or_plain(Emitter& e, isa::Opcode outer, const Value& a, const Value& b);

/// The operations of linear::Kind::Compute on operands of this type, but for Select and conversions.
Value integer_operation(Emitter& e, Op op, Type type, const Value& a, const Value& b);
Value float_operation(Emitter& e, Op op, Type type, const Value& a, const Value& b, const Value& c);
Value convert_float(Emitter& e, const Value& a, Type from, Type to);
/// Between f32 and a type of Target::converts.
Value convert_narrow(Emitter& e, const Value& a, Type from, Type to);
/// `low | high` as one conversion, if they are two that it can make at once.
std::optional<Value> convert_pair(Emitter& e, const Value& low, const Value& high);

[[noreturn]] void not_selectable(Op op, Type type);

}  // namespace heddle::amdgpu
