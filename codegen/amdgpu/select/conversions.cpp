// The conversions that Target::converts lists. The same 8-bit instructions mean the FNUZ formats on gfx942
// and OCP's on later chips. What they make of NaN and of numbers out of range depends on the chip and its
// mode, so those never reach a result.
#include "amdgpu/select/arithmetic.hpp"
#include "expression/narrow_floats.hpp"

namespace heddle::amdgpu {
namespace {

using enum isa::Opcode;

bool has_wide_exponent(Type type) { return type == f8e5m2 || type == f8e5m2fnuz; }

Value widen(Emitter& e, const Value& code, Type from) {
  if (from == f4e2m1) return e.low(e.alu(v_cvt_scalef32_pk_f32_fp4, code, single(1)));
  if (e.chip().errata.lone_byte_float_is_unreliable)
    return e.low(e.alu(has_wide_exponent(from) ? v_cvt_pk_f32_bf8 : v_cvt_pk_f32_fp8, code));
  return e.alu(has_wide_exponent(from) ? v_cvt_f32_bf8 : v_cvt_f32_fp8, code);
}

// Each instruction converts two numbers. The second is 0, which leaves the rest of a 4-bit value's byte
// clear.
Value narrow(Emitter& e, const Value& x, Type to) {
  const NarrowFloat& format = narrow_float_of(to);
  const Value limit = e.in_scalar(single(static_cast<float>(format.greatest)));
  const Value held = e.alu(v_med3_f32, x, negated(limit), limit);
  const Value code =
      to == f4e2m1 ? e.alu(v_cvt_scalef32_pk_fp4_f32, held, single(0), single(1))
                   : e.alu(has_wide_exponent(to) ? v_cvt_pk_bf8_f32 : v_cvt_pk_fp8_f32, held, single(0));
  return select(e, e.alu(v_cmp_o_f32, x, x), code, constant32(format.nan.value_or(0)));
}

/// The f32 whose bf16 is all that `value` holds.
std::optional<Value> as_lone_bf16(const Emitter& e, const Value& value) {
  const Step* step = e.recent_definition(value);
  const bool is_lone = step != nullptr && step->opcode == v_cvt_pk_bf16_f32 && step->src[1].is(0);
  return is_lone ? std::optional(step->src[0]) : std::nullopt;
}

}  // namespace

Value convert_narrow(Emitter& e, const Value& a, Type from, Type to) {
  if (to == bf16) return with_bits(e.alu(v_cvt_pk_bf16_f32, a, single(0)), 16);
  return to == f32 ? widen(e, a, from) : narrow(e, a, to);
}

std::optional<Value> convert_pair(Emitter& e, const Value& low, const Value& high) {
  const std::optional<Value> first = as_lone_bf16(e, low);
  const Step* shift = e.recent_definition(high);
  if (!first || shift == nullptr || shift->opcode != v_lshlrev_b32 || !shift->src[0].is(16))
    return std::nullopt;
  const std::optional<Value> second = as_lone_bf16(e, shift->src[1]);
  return second ? std::optional(e.alu(v_cvt_pk_bf16_f32, *first, *second)) : std::nullopt;
}

}  // namespace heddle::amdgpu
