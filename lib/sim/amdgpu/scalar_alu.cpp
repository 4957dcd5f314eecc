#include <algorithm>

#include "sim/amdgpu/bits.hpp"
#include "sim/amdgpu/handlers.hpp"

namespace heddle::sim::amdgpu {
namespace {

/// A 32-bit operand is zero-extended, and a 32-bit result is cut short afterwards.
struct Inputs {
  uint64_t a, b;
  uint64_t old;  // the destination
  uint64_t exec;
  bool scc;
  unsigned width;  // of the result
};

struct Outputs {
  uint64_t value = 0;
  bool scc = false;  // stored only if the table says so
};

Outputs with_overflow(int64_t exact) {
  return {static_cast<uint64_t>(exact), exact != static_cast<int32_t>(exact)};
}
Outputs with_carry(uint64_t exact) { return {exact, exact >> 32 != 0}; }
Outputs condition(bool holds) { return {0, holds}; }

/// The comparisons stand in this order in the table, signed and then unsigned.
bool compare(unsigned index, uint32_t a, uint32_t b) {
  const int64_t x = index < 6 ? sign_extend(a, 32) : a, y = index < 6 ? sign_extend(b, 32) : b;
  return std::array{x == y, x != y, x > y, x >= y, x < y, x <= y}[index % 6];
}

Outputs compute(const isa::Instruction& in, const Inputs& inputs) {
  using enum isa::Opcode;
  const auto [a, b, old, exec, scc, width] = inputs;
  const auto ua = static_cast<uint32_t>(a), ub = static_cast<uint32_t>(b);
  const int64_t sa = sign_extend(a, 32), sb = sign_extend(b, 32), k = sign_extend(in.immediate, 16);
  const unsigned shift = ub & (width - 1), field_width = ub >> 16 & 127;
  const uint64_t mask = low_bits(width), carry = scc ? 1 : 0;
  const auto tested = [mask](uint64_t value) { return Outputs{value, (value & mask) != 0}; };
  const auto index_from = [&](isa::Opcode first) {
    return static_cast<unsigned>(in.opcode) - static_cast<unsigned>(first);
  };

  if (index_from(s_cmp_eq_i32) < 12) return condition(compare(index_from(s_cmp_eq_i32), ua, ub));
  if (const unsigned index = index_from(s_cmpk_eq_i32); index < 12)
    return condition(compare(index, ua, index < 6 ? k : k & 0xffff));
  // clang-format off
  switch (in.opcode) {
    case s_add_u32: return with_carry(a + b);
    case s_sub_u32: return with_carry(a - b);
    case s_addc_u32: return with_carry(a + b + carry);
    case s_subb_u32: return with_carry(a - b - carry);
    case s_add_i32: return with_overflow(sa + sb);
    case s_sub_i32: return with_overflow(sa - sb);
    case s_addk_i32: return with_overflow(sign_extend(old, 32) + k);
    case s_lshl1_add_u32: case s_lshl2_add_u32: case s_lshl3_add_u32: case s_lshl4_add_u32:
      return with_carry((a << (1 + index_from(s_lshl1_add_u32))) + b);
    case s_min_i32: return {sa < sb ? a : b, sa < sb};
    case s_min_u32: return {std::min(a, b), a < b};
    case s_max_i32: return {sa > sb ? a : b, sa > sb};
    case s_max_u32: return {std::max(a, b), a > b};
    case s_abs_i32: return tested(std::abs(sa));
    case s_absdiff_i32: return tested(std::abs(sign_extend(a - b, 32)));
    case s_add_nc_u64: return {a + b};
    case s_sub_nc_u64: return {a - b};
    case s_mul_i32: case s_mul_u64: return {a * b};
    case s_mulk_i32: return {old * k};
    case s_mul_hi_u32: return {a * b >> 32};
    case s_mul_hi_i32: return {static_cast<uint64_t>(sa * sb) >> 32};

    case s_mov_b32: case s_mov_b64: case s_movrels_b32: case s_movrels_b64: case s_movreld_b32: case s_movreld_b64:
      return {a};
    case s_movk_i32: return {static_cast<uint64_t>(k)};
    case s_cmovk_i32: return {scc ? k : old};
    case s_cmov_b32: case s_cmov_b64: return {scc ? a : old};
    case s_cselect_b32: case s_cselect_b64: return {scc ? a : b};
    case s_sext_i32_i8: return {static_cast<uint64_t>(sign_extend(a, 8))};
    case s_sext_i32_i16: return {static_cast<uint64_t>(sign_extend(a, 16))};
    case s_pack_ll_b32_b16: return {(a & 0xffff) | b << 16};
    case s_pack_lh_b32_b16: return {(a & 0xffff) | (b & 0xffff0000)};
    case s_pack_hl_b32_b16: return {a >> 16 | b << 16};
    case s_pack_hh_b32_b16: return {a >> 16 | (b & 0xffff0000)};

    case s_not_b32: case s_not_b64: return tested(~a);
    case s_and_b32: case s_and_b64: return tested(a & b);
    case s_or_b32: case s_or_b64: return tested(a | b);
    case s_xor_b32: case s_xor_b64: return tested(a ^ b);
    case s_andn2_b32: case s_andn2_b64: return tested(a & ~b);
    case s_orn2_b32: case s_orn2_b64: return tested(a | ~b);
    case s_nand_b32: case s_nand_b64: return tested(~(a & b));
    case s_nor_b32: case s_nor_b64: return tested(~(a | b));
    case s_xnor_b32: case s_xnor_b64: return tested(~(a ^ b));
    case s_and_saveexec_b64: case s_and_saveexec_b32: return tested(a & exec);
    case s_or_saveexec_b64: case s_or_saveexec_b32: return tested(a | exec);
    case s_xor_saveexec_b64: case s_xor_saveexec_b32: return tested(a ^ exec);
    case s_andn1_saveexec_b64: case s_and_not0_saveexec_b32: return tested(~a & exec);
    case s_andn2_saveexec_b64: case s_and_not1_saveexec_b32: return tested(a & ~exec);
    case s_orn1_saveexec_b64: case s_or_not0_saveexec_b32: return tested(~a | exec);
    case s_orn2_saveexec_b64: case s_or_not1_saveexec_b32: return tested(a | ~exec);
    case s_nand_saveexec_b64: case s_nand_saveexec_b32: return tested(~(a & exec));
    case s_nor_saveexec_b64: case s_nor_saveexec_b32: return tested(~(a | exec));
    case s_xnor_saveexec_b64: case s_xnor_saveexec_b32: return tested(~(a ^ exec));

    case s_lshl_b32: case s_lshl_b64: return tested(a << shift);
    case s_lshr_b32: case s_lshr_b64: return tested(a >> shift);
    case s_ashr_i32: case s_ashr_i64: return tested(sign_extend(a, width) >> shift);
    case s_bfm_b32: case s_bfm_b64: return {low_bits(ua & (width - 1)) << shift};
    case s_bfe_u32: case s_bfe_u64: return tested(bit_field(a, shift, field_width));
    case s_bfe_i32: case s_bfe_i64: return tested(bit_field(sign_extend(a, width), shift, field_width));
    case s_bitset0_b32: case s_bitset0_b64: return {old & ~(uint64_t{1} << (ua & (width - 1)))};
    case s_bitset1_b32: case s_bitset1_b64: return {old | uint64_t{1} << (ua & (width - 1))};
    case s_brev_b32: return {reverse_bits(ua)};
    case s_brev_b64: return {uint64_t{reverse_bits(ua)} << 32 | reverse_bits(a >> 32)};
    case s_bcnt0_i32_b32: return tested(std::popcount(~ua));
    case s_bcnt0_i32_b64: return tested(std::popcount(~a));
    case s_bcnt1_i32_b32: case s_bcnt1_i32_b64: return tested(std::popcount(a));
    case s_ff0_i32_b32: return {first_from_bottom(~ua)};
    case s_ff0_i32_b64: return {first_from_bottom(~a)};
    case s_ff1_i32_b32: case s_ff1_i32_b64: return {first_from_bottom(a)};
    case s_flbit_i32_b32: return {first_from_top(ua)};
    case s_flbit_i32_b64: return {first_from_top(a)};
    case s_flbit_i32: return {first_from_top(sa < 0 ? ~ua : ua)};
    case s_flbit_i32_i64: return {first_from_top(a >> 63 != 0 ? ~a : a)};

    case s_cmp_eq_u64: return condition(a == b);
    case s_cmp_lg_u64: return condition(a != b);
    case s_bitcmp0_b32: return condition((a >> (b & 31) & 1) == 0);
    case s_bitcmp1_b32: return condition((a >> (b & 31) & 1) != 0);
    case s_bitcmp0_b64: return condition((a >> (b & 63) & 1) == 0);
    case s_bitcmp1_b64: return condition((a >> (b & 63) & 1) != 0);
    default: throw InternalError("the simulator lacks " + std::string(isa::info(in.opcode).name));
  }
  // clang-format on
}

}  // namespace

void run_scalar_alu(Wave& wave, const Step& step) {
  const isa::OpcodeInfo& row = *step.row;
  const isa::Operand dst = step.in.dst;
  const bool wide = isa::registers(row.dst) == 2;
  const uint64_t exec = wave.pair(isa::kExec);
  const Outputs result = compute(step.in, {wave.uniform(step, 0), wave.uniform(step, 1),
                                           row.has(isa::kReadsDst) && dst != isa::kNull ? wave.pair(dst) : 0,
                                           exec, *wave.values[isa::kScc] != 0, wide ? 64U : 32U});
  if (row.has(isa::kWritesScc)) *wave.values[isa::kScc] = result.scc ? 1 : 0;
  const unsigned registers = wide ? 2 : 1;
  if (row.has(isa::kWritesExec)) {
    wave.set_scalar(dst, exec, registers);
    wave.set_scalar(isa::kExec, result.value, registers);
  } else if (!dst.is_none()) {
    wave.set_scalar(dst, result.value, registers);
  }
}

}  // namespace heddle::sim::amdgpu
