// Floating-point operations, all on the vector unit. The hardware only approximates reciprocals and square
// roots, so division and sqrt refine those with fused multiply-adds until they round correctly.
#include <utility>

#include "amdgpu/select/arithmetic.hpp"

namespace heddle::amdgpu {
namespace {

using isa::Opcode;
using enum isa::Opcode;

constexpr uint32_t kSignBit = 0x80000000;
constexpr uint32_t kZeroOrPlusInfinity = 0x260;  // for v_cmp_class

/// An f32 operand, with the negation or the absolute value that made it turned into a modifier.
Value with_modifiers(const Emitter& e, const Value& value) {
  const Step* step = value.size == 1 ? e.recent_definition(value) : nullptr;
  if (step == nullptr) return value;
  if (step->opcode == v_xor_b32 && step->src[0].is(kSignBit)) return negated(with_modifiers(e, step->src[1]));
  if (step->opcode != v_and_b32 || !step->src[0].is(~kSignBit)) return value;
  Value magnitude = step->src[1];
  magnitude.absolute = true;
  return magnitude;
}

Value change_sign(Emitter& e, Op op, const Value& a, uint32_t mask) {
  if (a.size == 1) return bitwise(e, op, a, constant32(mask));
  return e.pair(e.low(a), bitwise(e, op, e.high(a), constant32(mask)));
}

Value fused_multiply_add(Emitter& e, const Value& a, const Value& b, const Value& c) {
  if (a.size == 2) return e.alu(v_fma_f64, a, b, c);
  // Two short forms take a literal, which saves a move.
  const auto plain = [](const Value& v) { return v.is_vector() && !v.negated && !v.absolute; };
  const auto literal = [](const Value& v) {
    return v.is_constant() && !isa::inline_constant(v.payload, isa::Type::F32);
  };
  if (literal(a) && !literal(b)) return fused_multiply_add(e, b, a, c);
  const bool adds_literal = plain(b) && literal(c);
  if (!e.has(v_fmaak_f32) || !plain(a) || (!adds_literal && !(literal(b) && plain(c))))
    return e.alu(v_fma_f32, a, b, c);
  const Value result = e.fresh(Storage::Vector, 1);
  e.emit({.opcode = adds_literal ? v_fmaak_f32 : v_fmamk_f32, .dst = result, .src = {a, b, c}});
  return result;
}

/// Newton's method closes in from below, and so stops one step short of the reciprocal of a significand of
/// all ones, which lies just above a tie. The quotient would then round the wrong way.
Value round_up_for_all_ones(Emitter& e, const Value& reciprocal, const Value& divisor) {
  constexpr uint32_t kSignAndExponent = 0xfff00000;
  const Value top = bitwise(e, Op::Or, e.high(divisor), constant32(kSignAndExponent));
  const Value all_ones =
      compare(e, Op::Eq, false, bitwise(e, Op::And, top, e.low(divisor)), constant32(UINT32_MAX));
  const Value last_bit = select(e, all_ones, constant32(1), constant32(0));
  return e.pair(bitwise(e, Op::Or, e.low(reciprocal), last_bit), e.high(reciprocal));
}

/// v_div_scale moves both operands away from the ends of the range, Newton's method refines the reciprocal
/// and the quotient, v_div_fmas undoes the scaling, and v_div_fixup settles zeros, infinities and NaN.
Value divide(Emitter& e, const Value& dividend, const Value& divisor) {
  const bool wide = dividend.size == 2;
  const Opcode scale = wide ? v_div_scale_f64 : v_div_scale_f32;
  const Opcode fma = wide ? v_fma_f64 : v_fma_f32;
  // The first source of v_div_scale must be the very register of another, so nothing may be moved later.
  const bool stays = dividend.is_vector() || is_inline(dividend, isa::info(scale).src[0]);
  const Value a = stays ? dividend : e.in_scalar(dividend);
  const Value b = e.in_vector(divisor);
  const Value d = e.alu(scale, b, b, a);
  Value reciprocal = e.alu(wide ? v_rcp_f64 : v_rcp_f32, d);
  const Value n = e.alu(scale, a, b, a);
  for (int round = 0; round < (wide ? 2 : 1); ++round) {
    const Value error = e.alu(fma, negated(d), reciprocal, wide ? twin(1) : single(1));
    reciprocal = e.alu(fma, error, reciprocal, reciprocal);
  }
  if (wide) reciprocal = round_up_for_all_ones(e, reciprocal, d);
  Value quotient = e.alu(wide ? v_mul_f64 : v_mul_f32, n, reciprocal);
  if (!wide) quotient = e.alu(fma, e.alu(fma, negated(d), quotient, n), reciprocal, quotient);
  const Value remainder = e.alu(fma, negated(d), quotient, n);
  quotient = e.alu(wide ? v_div_fmas_f64 : v_div_fmas_f32, remainder, reciprocal, quotient);
  return e.alu(wide ? v_div_fixup_f64 : v_div_fixup_f32, quotient, b, a);
}

/// The hardware's root is at most one step off; the signs of two exact residuals say which way.
Value square_root_f32(Emitter& e, const Value& operand) {
  const Value tiny = e.alu(v_cmp_lt_f32, operand, single(0x1p-96F));
  const Value x = select(e, tiny, e.alu(v_mul_f32, operand, single(0x1p32F)), operand);
  const Value estimate = e.alu(v_sqrt_f32, x);
  const Value below = e.alu(v_add_u32, estimate, constant32(UINT32_MAX));
  const Value above = e.alu(v_add_u32, estimate, constant32(1));
  const Value too_high = e.alu(v_cmp_le_f32, e.alu(v_fma_f32, negated(below), estimate, x), single(0));
  const Value too_low = e.alu(v_cmp_gt_f32, e.alu(v_fma_f32, negated(above), estimate, x), single(0));
  const Value exact = e.alu(v_cmp_class_f32, x, constant32(kZeroOrPlusInfinity));
  Value root = select(e, too_low, above, select(e, too_high, below, estimate));
  root = select(e, tiny, e.alu(v_mul_f32, root, single(0x1p-16F)), root);
  return select(e, exact, x, root);
}

/// One step of Goldschmidt's method on the root and half its reciprocal, then two of Newton's.
Value square_root_f64(Emitter& e, const Value& operand) {
  const Value tiny = e.alu(v_cmp_lt_f64, operand, twin(0x1p-767));
  const Value x = e.alu(v_ldexp_f64, operand, select(e, tiny, constant32(256), constant32(0)));
  const Value inverse = e.alu(v_rsq_f64, x);
  const Value exact = e.alu(v_cmp_class_f64, x, constant32(kZeroOrPlusInfinity));
  Value root = e.alu(v_mul_f64, x, inverse);
  Value half_inverse = e.alu(v_mul_f64, inverse, twin(0.5));
  const Value error = e.alu(v_fma_f64, negated(half_inverse), root, twin(0.5));
  root = e.alu(v_fma_f64, root, error, root);
  half_inverse = e.alu(v_fma_f64, half_inverse, error, half_inverse);
  for (int round = 0; round < 2; ++round) {
    root = e.alu(v_fma_f64, e.alu(v_fma_f64, negated(root), root, x), half_inverse, root);
  }
  root = e.alu(v_ldexp_f64, root, select(e, tiny, constant32(-128), constant32(0)));
  return select(e, exact, x, root);
}

/// The f16 that an f32 operand was widened from.
std::optional<Value> as_half(const Emitter& e, const Value& value) {
  Value half;
  if (value.is_constant()) {
    const uint32_t bits = value.payload, exponent = (bits >> 23 & 255) - (127 - 15);
    if ((bits & ~kSignBit) == 0) {
      half = constant32(bits >> 16);
    } else if ((bits & 0x1fff) == 0 && exponent >= 1 && exponent <= 30) {
      half = constant32((bits & kSignBit) >> 16 | exponent << 10 | (bits >> 13 & 0x3ff));
    }
  } else if (const Step* step = e.definition(value); step != nullptr && step->opcode == v_cvt_f32_f16) {
    half = step->src[0];
  }
  half.negated = value.negated;
  half.absolute = value.absolute;
  return half.is_none() ? std::nullopt : std::optional(half);
}

/// An f32 that is made from two f16, rounded to f16. An f32 is so wide that the rounding between changes
/// nothing.
std::optional<Value> in_half_precision(Emitter& e, const Value& value) {
  constexpr std::pair<Opcode, Opcode> kHalves[] = {{v_add_f32, v_add_f16},       {v_sub_f32, v_sub_f16},
                                                   {v_subrev_f32, v_subrev_f16}, {v_mul_f32, v_mul_f16},
                                                   {v_min_f32, v_min_f16},       {v_max_f32, v_max_f16}};
  const Step* step = e.definition(value);
  for (const auto& [wide, narrow] : kHalves) {
    if (step == nullptr || step->opcode != wide) continue;
    const std::optional<Value> a = as_half(e, step->src[0]), b = as_half(e, step->src[1]);
    return a && b ? std::optional(e.alu(narrow, *a, *b)) : std::nullopt;
  }
  return std::nullopt;
}

struct Direct {
  Op op;
  Opcode on_f32, on_f64;
};
constexpr Direct kDirect[] = {
    {Op::Add, v_add_f32, v_add_f64},
    {Op::Mul, v_mul_f32, v_mul_f64},
    {Op::Sub, v_sub_f32, s_nop},
    {Op::Min, v_min_f32, v_min_f64},
    {Op::Max, v_max_f32, v_max_f64},
    {Op::Eq, v_cmp_eq_f32, v_cmp_eq_f64},
    {Op::Ne, v_cmp_neq_f32, v_cmp_neq_f64},
    {Op::Lt, v_cmp_lt_f32, v_cmp_lt_f64},
    {Op::Le, v_cmp_le_f32, v_cmp_le_f64},
    {Op::Floor, v_floor_f32, v_floor_f64},
    {Op::Ceil, v_ceil_f32, v_ceil_f64},
    {Op::Round, v_rndne_f32, v_rndne_f64},
    {Op::NativeExp2, v_exp_f32, s_nop},
    {Op::NativeLog2, v_log_f32, s_nop},
    {Op::NativeRsqrt, v_rsq_f32, s_nop},
};

struct Conversion {
  Type from, to;
  Opcode opcode;
};
constexpr Conversion kConversions[] = {
    {f16, f32, v_cvt_f32_f16}, {f32, f16, v_cvt_f16_f32}, {f32, f64, v_cvt_f64_f32},
    {f64, f32, v_cvt_f32_f64}, {i32, f32, v_cvt_f32_i32}, {u32, f32, v_cvt_f32_u32},
    {i32, f64, v_cvt_f64_i32}, {u32, f64, v_cvt_f64_u32}, {f32, i32, v_cvt_i32_f32},
    {f32, u32, v_cvt_u32_f32}, {f64, i32, v_cvt_i32_f64}, {f64, u32, v_cvt_u32_f64},
};

}  // namespace

Value float_operation(Emitter& e, Op op, Type type, const Value& a, const Value& b, const Value& c) {
  // On gfx9 only the legacy form clears the high half of its result, as the other f16 instructions do.
  if (type == f16 && op == Op::Fma)
    return e.half_result(e.alu(e.chip().keeps_high_halves ? v_fma_f16 : v_fma_legacy_f16, a, b, c));
  if (type != f32 && type != f64) not_selectable(op, type);
  if (type == f64 && op == Op::Sub) return e.alu(v_add_f64, a, negated(b));
  switch (op) {
    case Op::Neg: return change_sign(e, Op::Xor, a, kSignBit);
    case Op::Abs: return change_sign(e, Op::And, a, ~kSignBit);
    case Op::Div: return divide(e, a, b);
    case Op::Sqrt: return type == f32 ? square_root_f32(e, a) : square_root_f64(e, a);
    case Op::Fma:
      return fused_multiply_add(e, with_modifiers(e, a), with_modifiers(e, b), with_modifiers(e, c));
    default: break;
  }
  for (const Direct& direct : kDirect) {
    const Opcode opcode = type == f32 ? direct.on_f32 : direct.on_f64;
    if (direct.op != op || opcode == s_nop) continue;
    const Value x = with_modifiers(e, a), y = with_modifiers(e, b);
    return op == Op::Min || op == Op::Max ? fused_or_plain(e, opcode, x, y) : e.alu(opcode, x, y);
  }
  not_selectable(op, type);
}

Value convert_float(Emitter& e, const Value& a, Type from, Type to) {
  if (to == bf16 || is_narrow(from) || is_narrow(to)) return convert_narrow(e, a, from, to);
  if (const auto half = to == f16 ? in_half_precision(e, a) : std::nullopt) return e.half_result(*half);
  for (const Conversion& conversion : kConversions) {
    if (conversion.from != from || conversion.to != to) continue;
    const Value result = e.alu(conversion.opcode, a);
    return to == f16 ? e.half_result(result) : result;
  }
  not_selectable(Op::Convert, from);
}

}  // namespace heddle::amdgpu
