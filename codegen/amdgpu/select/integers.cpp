// Integer operations. Each value carries a bound on its significant bits, which picks 24-bit multiplies and
// keeps 64-bit arithmetic on small numbers in 32 bits.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

#include "amdgpu/select/arithmetic.hpp"
#include "amdgpu/select/bytes.hpp"
#include "heddle/error.hpp"

namespace heddle::amdgpu {
namespace {

using isa::Opcode;
using enum isa::Opcode;

bool any_vector(const Value& a, const Value& b) { return a.is_vector() || b.is_vector(); }
bool is_wide(const Value& value) { return value.size == 2; }
Value zero_like(const Value& value) { return is_wide(value) ? constant64(0) : constant32(0); }
Value zero_extended(Emitter& e, const Value& value) { return e.pair(value, constant32(0)); }

/// outer(inner(x, y), z) in one instruction.
struct Fusion {
  Opcode outer, inner, fused;
  bool swaps = false;
};
constexpr Fusion kFusions[] = {
    {v_add_u32, v_lshlrev_b32, v_lshl_add_u32, true},
    {v_add_u32, s_lshl_b32, v_lshl_add_u32},
    {v_add_u32, v_mul_u32_u24, v_mad_u32_u24},
    {v_add_u32, v_add_u32, v_add3_u32},
    {v_or_b32, v_lshlrev_b32, v_lshl_or_b32, true},
    {v_or_b32, s_lshl_b32, v_lshl_or_b32},
    {v_or_b32, v_and_b32, v_and_or_b32},
    {v_or_b32, v_or_b32, v_or3_b32},
    {v_lshlrev_b32, v_add_u32, v_add_lshl_u32},
    {v_add_u32, v_xor_b32, v_xad_u32},
    {v_min_i32, v_min_i32, v_min3_i32},
    {v_max_i32, v_max_i32, v_max3_i32},
    {v_min_u32, v_min_u32, v_min3_u32},
    {v_max_u32, v_max_u32, v_max3_u32},
    {v_min_f32, v_min_f32, v_min3_f32},
    {v_max_f32, v_max_f32, v_max3_f32},
};

std::optional<Value> fuse(Emitter& e, Opcode outer, const Value& inner, const Value& other) {
  const Step* step = e.recent_definition(inner);
  if (step == nullptr || inner.negated || inner.absolute) return std::nullopt;
  // Only the short form can take a DPP move in.
  if (const Step* move = e.definition(other); move != nullptr && move->dpp) return std::nullopt;
  for (const Fusion& fusion : kFusions) {
    if (fusion.outer != outer || fusion.inner != step->opcode) continue;
    const Emitter::Sources sources = {step->src[fusion.swaps ? 1 : 0], step->src[fusion.swaps ? 0 : 1],
                                      other};
    if (e.fit_together(fusion.fused, sources)) return e.alu(fusion.fused, sources[0], sources[1], sources[2]);
  }
  return std::nullopt;
}

Value commutative(Emitter& e, Opcode scalar, Opcode vector, const Value& a, const Value& b) {
  return any_vector(a, b) ? fused_or_plain(e, vector, a, b) : e.alu(scalar, a, b);
}

/// A 64-bit operation in two halves, with a carry between them.
Value with_carry(Emitter& e, Opcode first, Opcode second, const Value& a, const Value& b) {
  const bool scalar = isa::info(first).is_salu();
  const Value result = e.fresh(scalar ? Storage::Scalar : Storage::Vector, 2);
  e.alu_to(result.slice(0, 1), first, {e.low(a), e.low(b)});
  e.alu_to(result.slice(1, 1), second, {e.high(a), e.high(b), scalar ? Value{} : kVcc});
  return result;
}

Value add_wide_vectors(Emitter& e, const Value& a, const Value& b) {
  const Value sum = e.has(v_lshl_add_u64) ? e.alu(v_lshl_add_u64, a, constant32(0), b)
                                          : with_carry(e, v_add_co_u32, v_addc_co_u32, a, b);
  const BaseAndOffset parts = a.is_vector() ? BaseAndOffset{b, a} : BaseAndOffset{a, b};
  if (parts.base.storage == Storage::Scalar && parts.offset.bits <= 32) e.note_parts(sum, parts);
  return sum;
}

/// A vector that is given as a pair lies in an even register.
Value wide_shift_count(Emitter& e, const Value& count) {
  return count.is_vector() && e.chip().errata.wide_shift_misreads_count ? e.pair(count, constant32(0))
                                                                        : count;
}

bool fits_word(const Value& value) { return value.bits <= 32 || value.signed_bits <= 32; }

/// A 64-bit value as `value << by`, where v_lshl_add_u64 could do that shift.
struct Scaled {
  Value value;
  uint32_t by = 0;
};

Scaled as_scaled(const Step* step, const Value& whole) {
  constexpr uint64_t kMostFusedShift = 4;
  if (step == nullptr || (step->opcode != v_lshlrev_b64 && step->opcode != s_lshl_b64)) return {whole};
  const unsigned count = step->opcode == v_lshlrev_b64 ? 0 : 1;
  if (!step->src[count].is_constant() || step->src[count].payload > kMostFusedShift) return {whole};
  return {step->src[1 - count], static_cast<uint32_t>(step->src[count].payload)};
}

/// `inner + other` in one instruction, where a multiplication or a small shift made `inner`.
std::optional<Value> fuse_wide_add(Emitter& e, const Value& inner, const Value& other) {
  const Step* found = e.recent_definition(inner);
  if (found == nullptr) return std::nullopt;
  const Step step = *found;
  if ((step.opcode == v_mad_u64_u32 || step.opcode == v_mad_i64_i32) && step.src[2].is(0) &&
      e.fit_together(step.opcode, {step.src[0], step.src[1], other})) {
    return e.alu(step.opcode, step.src[0], step.src[1], other);
  }
  const auto [shifted, by] = as_scaled(&step, inner);
  if (by == 0 || !shifted.is_vector()) return std::nullopt;
  if (!fits_word(shifted)) {
    if (!e.has(v_lshl_add_u64)) return std::nullopt;
    return e.alu(v_lshl_add_u64, shifted, constant32(by), other);
  }
  return e.alu(shifted.bits <= 32 ? v_mad_u64_u32 : v_mad_i64_i32, e.low(shifted), constant32(1U << by),
               other);
}

/// `word + other` with no instruction to widen `word`. An unsigned one stays apart from a scalar, since a
/// memory instruction may add the two.
std::optional<Value> add_word(Emitter& e, const Value& word, const Value& other) {
  if (!word.is_vector() || !fits_word(word) || (word.bits <= 32 && !other.is_vector())) return std::nullopt;
  return e.alu(word.bits <= 32 ? v_mad_u64_u32 : v_mad_i64_i32, e.low(word), constant32(1), other);
}

/// Regroups `scalar + (scalar + offset)`, so that a memory instruction can add the offset itself.
std::optional<Value> add_to_base(Emitter& e, const Value& sum, const Value& scalar) {
  const auto parts = scalar.storage == Storage::Scalar ? e.parts_of(sum) : std::nullopt;
  if (!parts) return std::nullopt;
  return add_wide_vectors(e, add(e, parts->base, scalar), parts->offset);
}

Value add_wide(Emitter& e, const Value& a, const Value& b) {
  if (std::max(a.bits, b.bits) < 32) return zero_extended(e, add(e, e.low(a), e.low(b)));
  if (!any_vector(a, b)) return with_carry(e, s_add_u32, s_addc_u32, a, b);
  if (const auto regrouped = a.is_vector() ? add_to_base(e, a, b) : add_to_base(e, b, a)) return *regrouped;
  const Scaled x = as_scaled(e.recent_definition(a), a), y = as_scaled(e.recent_definition(b), b);
  if (x.by != 0 && x.by == y.by) return shift_left(e, add(e, x.value, y.value), constant32(x.by));
  if (const auto fused = fuse_wide_add(e, b, a)) return *fused;
  if (const auto fused = fuse_wide_add(e, a, b)) return *fused;
  if (const auto fused = add_word(e, b, a)) return *fused;
  if (const auto fused = add_word(e, a, b)) return *fused;
  return add_wide_vectors(e, a, b);
}

/// The whole product of two 32-bit values.
Value widening_multiply(Emitter& e, const Value& a, const Value& b, bool is_signed) {
  if (a.is(0) || b.is(0)) return constant64(0);
  if (any_vector(a, b)) return e.alu(is_signed ? v_mad_i64_i32 : v_mad_u64_u32, a, b, constant64(0));
  const Value product = e.fresh(Storage::Scalar, 2);
  e.alu_to(product.slice(0, 1), s_mul_i32, {a, b});
  e.alu_to(product.slice(1, 1), is_signed ? s_mul_hi_i32 : s_mul_hi_u32, {a, b});
  return product;
}

Value multiply_wide(Emitter& e, const Value& a, const Value& b) {
  const Value a0 = e.low(a), b0 = e.low(b);
  if (a.bits + b.bits <= 32) return zero_extended(e, multiply(e, a0, b0));
  if (a.bits <= 32 && b.bits <= 32) return widening_multiply(e, a0, b0, false);
  if (a.signed_bits <= 32 && b.signed_bits <= 32) return widening_multiply(e, a0, b0, true);
  // A stride in bytes is often a word that has been scaled.
  const Scaled x = as_scaled(e.definition(a), a), y = as_scaled(e.definition(b), b);
  if (x.by + y.by != 0 && fits_word(x.value) && fits_word(y.value))
    return shift_left(e, multiply(e, x.value, y.value), constant32(x.by + y.by));
  const Value product = widening_multiply(e, a0, b0, false);
  const Value first = multiply(e, e.high(a), b0);
  const Value cross = add(e, first, multiply(e, a0, e.high(b)));
  return e.pair(e.low(product), add(e, cross, e.high(product)));
}

Value multiply_high(Emitter& e, const Value& a, const Value& b, bool is_signed) {
  if (!is_wide(a)) {
    if (is_signed) return commutative(e, s_mul_hi_i32, v_mul_hi_i32, a, b);
    return with_bits(commutative(e, s_mul_hi_u32, v_mul_hi_u32, a, b), std::max(a.bits + b.bits, 32) - 32);
  }
  const Value a0 = e.low(a), a1 = e.high(a), b0 = e.low(b), b1 = e.high(b);
  const auto multiply_add = [&](const Value& x, const Value& y, const Value& z) {
    const Value addend = zero_extended(e, z);
    return add(e, widening_multiply(e, x, y, false), addend);
  };
  const Value first = multiply_add(a1, b0, multiply_high(e, a0, b0, false));
  const Value second = multiply_add(a0, b1, e.low(first));
  Value result = multiply_add(a1, b1, e.high(first));
  result = add(e, result, zero_extended(e, e.high(second)));
  if (!is_signed) return result;
  // As unsigned, a negative factor counts 2^64 too much.
  result = subtract(e, result, bitwise(e, Op::And, shift_right(e, a, constant32(63), true), b));
  return subtract(e, result, bitwise(e, Op::And, shift_right(e, b, constant32(63), true), a));
}

/// Estimates 2^32 / b from below in floats and refines that once, which leaves the quotient at most 2 short.
Value divide(Emitter& e, const Value& a, const Value& b, bool wants_remainder) {
  constexpr uint32_t kJustBelowTwoTo32 = 0x4f7ffffe;
  const Value reciprocal = e.alu(v_rcp_iflag_f32, e.alu(v_cvt_f32_u32, b));
  Value inverse = e.alu(v_cvt_u32_f32, e.alu(v_mul_f32, constant32(kJustBelowTwoTo32), reciprocal));
  if (!any_vector(a, b)) inverse = e.alu(v_readfirstlane_b32, inverse);
  const Value error = multiply(e, subtract(e, constant32(0), b), inverse);
  inverse = add(e, inverse, multiply_high(e, inverse, error, false));
  Value quotient = multiply_high(e, a, inverse, false);
  Value remainder = subtract(e, a, multiply(e, quotient, b));
  for (int correction = 0; correction < 2; ++correction) {
    const Value too_low = compare(e, Op::Le, false, b, remainder);
    quotient = select(e, too_low, add(e, quotient, constant32(1)), quotient);
    remainder = select(e, too_low, subtract(e, remainder, b), remainder);
  }
  return wants_remainder ? remainder : quotient;
}

Value extremum(Emitter& e, Op op, bool is_signed, const Value& a, const Value& b) {
  const bool least = op == Op::Min;
  Value result;
  if (is_wide(a)) {
    result = select(e, compare(e, Op::Lt, is_signed, a, b), least ? a : b, least ? b : a);
  } else if (is_signed) {
    result = commutative(e, least ? s_min_i32 : s_max_i32, least ? v_min_i32 : v_max_i32, a, b);
  } else {
    result = commutative(e, least ? s_min_u32 : s_max_u32, least ? v_min_u32 : v_max_u32, a, b);
  }
  return with_bits(result, least && !is_signed ? std::min(a.bits, b.bits) : std::max(a.bits, b.bits));
}

/// The scalar unit can complement the second operand on the way.
Value combine_scalars(Emitter& e, Op op, const Value& a, const Value& b) {
  // By operation, then width: the plain instruction and the one that complements.
  constexpr std::pair<Opcode, Opcode> kOpcodes[3][2] = {{{s_and_b32, s_andn2_b32}, {s_and_b64, s_andn2_b64}},
                                                        {{s_or_b32, s_orn2_b32}, {s_or_b64, s_orn2_b64}},
                                                        {{s_xor_b32, s_xnor_b32}, {s_xor_b64, s_xnor_b64}}};
  const auto [opcode, fused] = kOpcodes[op == Op::And ? 0 : op == Op::Or ? 1 : 2][is_wide(a)];
  for (const auto& [plain, other] : {std::pair(a, b), std::pair(b, a)}) {
    const Step* step = e.recent_definition(other);
    if (step != nullptr && is_complement(step->opcode)) return e.alu(fused, plain, Value(step->src[0]));
  }
  return e.alu(opcode, a, b);
}

Value complement(Emitter& e, const Value& a) {
  const Step* step = e.recent_definition(a);
  if (step != nullptr && (step->opcode == s_xor_b32 || step->opcode == s_xor_b64))
    return e.alu(is_wide(a) ? s_xnor_b64 : s_xnor_b32, Value(step->src[0]), Value(step->src[1]));
  if (!a.is_vector()) return e.alu(is_wide(a) ? s_not_b64 : s_not_b32, a);
  return bitwise(e, Op::Xor, a, is_wide(a) ? constant64(UINT64_MAX) : constant32(UINT32_MAX));
}

Value count_ones(Emitter& e, const Value& a) {
  if (!a.is_vector()) return e.alu(is_wide(a) ? s_bcnt1_i32_b64 : s_bcnt1_i32_b32, a);
  const Value in_low = e.alu(v_bcnt_u32_b32, e.low(a), constant32(0));
  return is_wide(a) ? e.alu(v_bcnt_u32_b32, e.high(a), in_low) : in_low;
}

Value count_leading_zeros(Emitter& e, const Value& a) {
  // The hardware gives -1 for 0.
  const auto at_most = [&](const Value& word, const Value& limit) {
    return extremum(e, Op::Min, false, e.alu(word.is_vector() ? v_ffbh_u32 : s_flbit_i32_b32, word), limit);
  };
  const Value in_low = at_most(e.low(a), constant32(32));
  return is_wide(a) ? at_most(e.high(a), add(e, in_low, constant32(32))) : in_low;
}

/// A shift count as the hardware takes it; a constant one is reduced modulo the width.
Value shift_count(Emitter& e, const Value& a, const Value& count) {
  const Value low = e.low(count);  // may be a constant though the whole count is not
  return low.is_constant() ? constant32(low.payload % (32 * a.size)) : low;
}

/// Extends the low `width` bits over a whole word.
Value extend(Emitter& e, const Value& a, unsigned width, bool is_signed) {
  if ((is_signed ? a.signed_bits : a.bits) <= width) return a;
  if (!is_signed) return bitwise(e, Op::And, a, constant32((1U << width) - 1));
  Value result = a.is_vector() ? e.alu(v_bfe_i32, a, constant32(0), constant32(width))
                               : e.alu(width == 8 ? s_sext_i32_i8 : s_sext_i32_i16, a);
  result.signed_bits = width;
  return result;
}

}  // namespace

void not_selectable(Op op, Type type) {
  throw InternalError(fmt::format("the AMDGPU back end has no {} of {}", name_of(op), name_of(type)));
}

Value fused_or_plain(Emitter& e, Opcode outer, const Value& a, const Value& b) {
  if (const auto fused = fuse(e, outer, a, b)) return *fused;
  if (const auto fused = fuse(e, outer, b, a)) return *fused;
  return e.alu(outer, a, b);
}

Value add(Emitter& e, const Value& a, const Value& b) {
  if (a.is(0) || b.is(0)) return a.is(0) ? b : a;
  const Value sum = is_wide(a) ? add_wide(e, a, b) : commutative(e, s_add_u32, v_add_u32, a, b);
  return with_zeros(with_bits(sum, std::max(a.bits, b.bits) + 1), std::min(a.zeros, b.zeros));
}

Value subtract(Emitter& e, const Value& a, const Value& b) {
  if (b.is(0)) return a;
  if (!is_wide(a)) return e.alu(any_vector(a, b) ? v_sub_u32 : s_sub_u32, a, b);
  if (b.is_constant()) return add(e, a, constant64(-b.payload));
  if (any_vector(a, b)) return with_carry(e, v_sub_co_u32, v_subb_co_u32, a, b);
  return with_carry(e, s_sub_u32, s_subb_u32, a, b);
}

Value multiply(Emitter& e, const Value& a, const Value& b) {
  if (a.is_constant() && !b.is_constant()) return multiply(e, b, a);
  if (b.is(0)) return b;
  if (b.is_constant() && std::has_single_bit(b.payload)) return shift_left(e, a, constant32(b.bits - 1));
  const Opcode vector = a.bits <= 24 && b.bits <= 24 ? v_mul_u32_u24 : v_mul_lo_u32;
  const Value product = is_wide(a) ? multiply_wide(e, a, b) : commutative(e, s_mul_i32, vector, a, b);
  return with_zeros(with_bits(product, a.bits + b.bits), a.zeros + b.zeros);
}

Value shift_left(Emitter& e, const Value& a, const Value& count) {
  const Value by = shift_count(e, a, count);
  if (by.is(0) || a.is(0)) return a;
  const unsigned bits = by.is_constant() ? a.bits + by.payload : 64;
  if (is_wide(a) && bits <= 32) return zero_extended(e, shift_left(e, e.low(a), by));
  if (is_wide(a) && by.is_constant() && by.payload >= 32) {
    return e.pair(constant32(0), shift_left(e, e.low(a), constant32(by.payload - 32)));
  }
  const auto described = [&](const Value& result) {
    return with_zeros(with_bits(result, bits), a.zeros + (by.is_constant() ? by.payload : 0));
  };
  if (!any_vector(a, by)) return described(e.alu(is_wide(a) ? s_lshl_b64 : s_lshl_b32, a, by));
  if (is_wide(a)) return described(e.alu(v_lshlrev_b64, wide_shift_count(e, by), a));
  const auto fused = fuse(e, v_lshlrev_b32, a, by);
  return described(fused ? *fused : e.alu(v_lshlrev_b32, by, a));
}

Value shift_right(Emitter& e, const Value& a, const Value& count, bool is_signed) {
  const Value by = shift_count(e, a, count);
  if (by.is(0)) return a;
  is_signed = is_signed && a.bits >= 32 * a.size;
  if (!is_signed && by.is_constant() && a.bits <= by.payload) return zero_like(a);
  if (is_wide(a) && by.is_constant() && by.payload >= 32) {
    const Value word = shift_right(e, e.high(a), constant32(by.payload - 32), is_signed);
    return convert_integer(e, word, is_signed ? i32 : u32, u64);
  }
  if (is_wide(a) && by.is_constant() && a.bits <= 32)
    return zero_extended(e, shift_right(e, e.low(a), by, false));
  constexpr Opcode kScalar[2][2] = {{s_lshr_b32, s_ashr_i32}, {s_lshr_b64, s_ashr_i64}};
  constexpr Opcode kVector[2][2] = {{v_lshrrev_b32, v_ashrrev_i32}, {v_lshrrev_b64, v_ashrrev_i64}};
  const Value result =
      any_vector(a, by) ? e.alu(kVector[is_wide(a)][is_signed], is_wide(a) ? wide_shift_count(e, by) : by, a)
                        : e.alu(kScalar[is_wide(a)][is_signed], a, by);
  if (is_signed) return result;
  return with_bits(result, std::min(32 * a.size, +a.bits) - (by.is_constant() ? by.payload : 0));
}

Value bitwise(Emitter& e, Op op, const Value& a, const Value& b) {
  if (a.is_constant() && !b.is_constant()) return bitwise(e, op, b, a);
  if (b.is(0)) return op == Op::And ? b : a;
  if (b.is_all_ones() && op != Op::Xor) return op == Op::And ? a : b;
  const unsigned bits = op == Op::And ? std::min(a.bits, b.bits) : std::max(a.bits, b.bits);
  if (is_wide(a)) {
    if (!any_vector(a, b)) return with_bits(combine_scalars(e, op, a, b), bits);
    const Value low = bitwise(e, op, e.low(a), e.low(b));
    return e.pair(low, bitwise(e, op, e.high(a), e.high(b)));
  }
  if (const auto pair = op == Op::Or && e.has(v_cvt_pk_bf16_f32) ? convert_pair(e, a, b) : std::nullopt)
    return *pair;
  if (const auto permuted = op == Op::Or ? permute_bytes(e, a, b) : std::nullopt)
    return with_bits(*permuted, bits);
  if (op == Op::And && b.is_constant() && (b.payload & (b.payload + 1)) == 0) {
    if (a.bits <= b.bits) return a;
    const Step* step = e.recent_definition(a);
    if (step != nullptr && step->opcode == v_lshrrev_b32 && step->src[0].is_constant()) {
      return with_bits(e.alu(v_bfe_u32, Value(step->src[1]), Value(step->src[0]), constant32(b.bits)), bits);
    }
  }
  const Opcode vector = op == Op::And ? v_and_b32 : op == Op::Or ? v_or_b32 : v_xor_b32;
  const Value result = any_vector(a, b) ? fused_or_plain(e, vector, a, b) : combine_scalars(e, op, a, b);
  return with_zeros(with_bits(result, bits),
                    op == Op::And ? std::max(a.zeros, b.zeros) : std::min(a.zeros, b.zeros));
}

Value compare(Emitter& e, Op op, bool is_signed, const Value& a, const Value& b) {
  if (is_wide(a) && std::max(a.bits, b.bits) <= 32) return compare(e, op, false, e.low(a), e.low(b));
  // Extending by the sign keeps both orders.
  if (is_wide(a) && std::max(a.signed_bits, b.signed_bits) <= 32)
    return compare(e, op, is_signed, e.low(a), e.low(b));
  // By width, then signedness, then operation. The scalar unit cannot order 64-bit values.
  constexpr Opcode kScalar[2][2][4] = {
      {{s_cmp_eq_u32, s_cmp_lg_u32, s_cmp_lt_u32, s_cmp_le_u32},
       {s_cmp_eq_u32, s_cmp_lg_u32, s_cmp_lt_i32, s_cmp_le_i32}},
      {{s_cmp_eq_u64, s_cmp_lg_u64, s_nop, s_nop}, {s_cmp_eq_u64, s_cmp_lg_u64, s_nop, s_nop}}};
  constexpr Opcode kVector[2][2][4] = {{{v_cmp_eq_u32, v_cmp_ne_u32, v_cmp_lt_u32, v_cmp_le_u32},
                                        {v_cmp_eq_u32, v_cmp_ne_u32, v_cmp_lt_i32, v_cmp_le_i32}},
                                       {{v_cmp_eq_u64, v_cmp_ne_u64, v_cmp_lt_u64, v_cmp_le_u64},
                                        {v_cmp_eq_u64, v_cmp_ne_u64, v_cmp_lt_i64, v_cmp_le_i64}}};
  const unsigned column = static_cast<unsigned>(op) - static_cast<unsigned>(Op::Eq);
  const Opcode scalar = kScalar[is_wide(a)][is_signed][column];
  Value mask;
  if (any_vector(a, b) || scalar == s_nop) {
    mask = e.alu(kVector[is_wide(a)][is_signed][column], a, b);
  } else {
    e.alu_to({}, scalar, {a, b});
    mask = e.alu(e.masks().cselect, e.mask(true), e.mask(false));
  }
  mask.uniform = !any_vector(a, b);
  return mask;
}

Value select(Emitter& e, const Value& mask, const Value& a, const Value& b) {
  if (mask.is_constant() || a.same(b)) return mask.is(0) ? b : a;
  const unsigned bits = std::max(a.bits, b.bits);
  if (mask.uniform && !any_vector(a, b)) {
    const bool as_is = e.set_scc(mask);
    return with_bits(e.alu(is_wide(a) ? s_cselect_b64 : s_cselect_b32, as_is ? a : b, as_is ? b : a), bits);
  }
  if (const Step* step = e.definition(mask); step != nullptr && is_complement(step->opcode)) {
    return select(e, Value(step->src[0]), b, a);
  }
  if (!is_wide(a)) return with_bits(e.alu(v_cndmask_b32, b, a, mask), bits);
  const Value low = select(e, mask, e.low(a), e.low(b));
  return e.pair(low, select(e, mask, e.high(a), e.high(b)));
}

Value convert_integer(Emitter& e, const Value& a, Type from, Type to) {
  if (size_of(to) <= size_of(from)) return size_of(to) == 8 ? a : e.low(a);
  const Value word = size_of(from) == 4 ? a : extend(e, a, bits_of(from), is_signed(from));
  if (size_of(to) < 8) return word;
  if (!is_signed(from) || word.bits < 32) return zero_extended(e, word);
  Value result = e.pair(word, shift_right(e, word, constant32(31), true));
  result.signed_bits = std::min<unsigned>(word.signed_bits, 32);
  return result;
}

Value integer_operation(Emitter& e, Op op, Type type, const Value& a, const Value& b) {
  const bool sign = is_signed(type);
  const auto as_count = [&](const Value& count) {
    return is_wide(a) ? zero_extended(e, with_bits(count, 7)) : with_bits(count, 6);
  };
  if (size_of(type) < 4 && type != boolean) not_selectable(op, type);
  switch (op) {
    case Op::Neg: return subtract(e, zero_like(a), a);
    case Op::Not: return complement(e, a);
    case Op::Abs: return sign ? extremum(e, Op::Max, true, a, subtract(e, zero_like(a), a)) : a;
    case Op::Popcount: return as_count(count_ones(e, a));
    case Op::Clz: return as_count(count_leading_zeros(e, a));
    case Op::Add: return add(e, a, b);
    case Op::Sub: return subtract(e, a, b);
    case Op::Mul: return multiply(e, a, b);
    case Op::MulHi: return multiply_high(e, a, b, sign);
    case Op::Div:
    case Op::Rem:
      if (type != u32) break;
      return divide(e, a, b, op == Op::Rem);
    case Op::Min:
    case Op::Max: return extremum(e, op, sign, a, b);
    case Op::And:
    case Op::Or:
    case Op::Xor: return bitwise(e, op, a, b);
    case Op::Shl: return shift_left(e, a, b);
    case Op::Shr: return shift_right(e, a, b, sign);
    case Op::Eq:
    case Op::Ne:
    case Op::Lt:
    case Op::Le:
      if (type == boolean) break;
      return compare(e, op, sign, a, b);
    default: break;
  }
  not_selectable(op, type);
}

}  // namespace heddle::amdgpu
