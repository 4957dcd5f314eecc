// What the encoder, the decoder and the printer share about the layout of instruction words.
#pragma once

#include <span>

#include "amdgpu/isa/instruction.hpp"

namespace heddle::amdgpu::isa {

// First source codes that announce another word.
inline constexpr uint32_t kSdwaMarker = 0xf9, kDppMarker = 0xfa, kDpp8Marker = 0xe9,
                          kDpp8InactiveMarker = 0xea;
/// The Vop3p instruction that comes before a scaled Mfma and carries its scales.
inline constexpr uint32_t kLoadScales = 0x2c;

/// RDNA swaps the codes of M0 and null. This maps either way.
constexpr Operand recoded(Operand operand, Generation generation) {
  const bool swaps = is_rdna(generation) && (operand.code | 1) == kNull.code;
  return {static_cast<uint16_t>(operand.code ^ static_cast<unsigned>(swaps))};
}

/// In place of the scalar address of a global or scratch access.
constexpr uint32_t no_scalar_address(Generation generation) { return is_rdna(generation) ? 0x7c : 0x7f; }

/// What a short format's opcode number gains in the VOP3 form.
constexpr uint32_t promotion_offset(Format format, Generation generation) {
  if (format == Format::Vop1) return is_rdna(generation) ? 0x180 : 0x140;
  return format == Format::Vop2 ? 0x100 : 0;
}

constexpr bool is_short(Format format) { return format >= Format::Vop1 && format <= Format::Vopc; }

/// Whether any source is kLiteral, which a Dual instruction's operations share.
constexpr bool has_literal(const Instruction& instruction) {
  const auto any = [](const auto& src) {
    return src[0].is_literal() || src[1].is_literal() || src[2].is_literal();
  };
  return any(instruction.src) || (instruction.encoding == Encoding::Dual && any(instruction.partner.src));
}

/// The sc0 bit, which in an atomic asks for the old value.
inline bool stored_sc0(const Instruction& instruction) {
  return info(instruction.opcode).is_atomic() ? !instruction.dst.is_none() : instruction.sc0;
}

/// The same for bit 0 of gfx12's th.
inline unsigned stored_th(const Instruction& instruction) {
  if (!info(instruction.opcode).is_atomic()) return instruction.th;
  return (instruction.th & ~1U) | static_cast<unsigned>(!instruction.dst.is_none());
}

/// Whether op_sel_hi means anything. Elsewhere its bits are stored as ones.
inline bool selects_high_halves(const OpcodeInfo& row) {
  return row.format == Format::Vop3p && row.src[0] != Type::B32 && !row.has(kDot);
}

/// The operands that are half a register on RDNA, as bits of op_sel.
inline unsigned half_operands(Opcode opcode) {
  const OpcodeInfo& row = info(opcode);
  if (row.format < Format::Vop1 || row.format > Format::Vop3 ||
      (row.has(kScalarDst) && row.dst != Type::Mask))
    return 0;
  if (opcode == Opcode::v_cvt_pk_f32_fp8 || opcode == Opcode::v_cvt_pk_f32_bf8) return 1;
  if (opcode == Opcode::v_cmp_class_f16 || opcode == Opcode::v_cmpx_class_f16) return 3;
  unsigned halves = is_half(row.dst) || opcode == Opcode::v_sat_pk_u8_i16 ? 8 : 0;
  for (unsigned i = 0; i < 3; ++i) halves |= static_cast<unsigned>(is_half(row.src[i])) << i;
  return halves;
}

/// The literal as it is stored: a 16-bit operand has only the low half.
inline uint32_t stored_literal(const Instruction& instruction) {
  const unsigned halves = half_operands(instruction.opcode);
  for (unsigned i = 0; i < 3; ++i) {
    const bool is_narrow = is_half(info(instruction.opcode).src[i]) || (halves >> i & 1) != 0;
    if (instruction.src[i].is_literal() && is_narrow) return instruction.literal & 0xffff;
  }
  return instruction.literal;
}

/// The assembler would turn such a literal into the inline constant, unless it is told not to.
inline bool has_inline_equal(uint32_t literal, Type type) {
  return inline_constant(constant_bits(kLiteral, type, literal), type) || inline_constant(literal, type);
}

/// Whether gfx12 stores the two bits of op_sel that number the source's byte in the opposite order.
constexpr bool selects_byte(Opcode opcode) {
  return opcode == Opcode::v_cvt_f32_fp8 || opcode == Opcode::v_cvt_f32_bf8;
}
constexpr unsigned reversed_pair(unsigned bits) { return (bits & 1) << 1 | (bits >> 1 & 1); }

/// The bits of op_sel in a conversion with a scale. The low two number the part of a narrow source. Bit 3 is
/// the half of the result that is written, or bits 2 and 3 are its byte.
inline unsigned scaled_selections(Opcode opcode) {
  const OpcodeInfo& row = info(opcode);
  if (row.src[0] >= Type::B192) return 0;
  const bool has_fp4 = row.name.find("fp4") != std::string_view::npos;
  if (row.src[0] != Type::B32) return has_fp4 ? 12 : 8;
  return row.dst == Type::F16 ? 11 : has_fp4 || row.dst == Type::F32 ? 3 : 1;
}

constexpr bool permutes_rows(Opcode opcode) {
  return opcode == Opcode::v_permlane16_b32 || opcode == Opcode::v_permlanex16_b32;
}

/// The operations of VOPD, by number. The first of a pair is one of the first kFirstOfDual.
inline constexpr size_t kFirstOfDual = 14;
inline constexpr std::array kDualOpcodes = {
    Opcode::v_fmac_f32,      Opcode::v_fmaak_f32,      Opcode::v_fmamk_f32,  Opcode::v_mul_f32,
    Opcode::v_add_f32,       Opcode::v_sub_f32,        Opcode::v_subrev_f32, Opcode::v_mul_legacy_f32,
    Opcode::v_mov_b32,       Opcode::v_cndmask_b32,    Opcode::v_max_f32,    Opcode::v_min_f32,
    Opcode::v_dot2c_f32_f16, Opcode::v_dot2c_f32_bf16, Opcode::Count,        Opcode::Count,
    Opcode::v_add_u32,       Opcode::v_lshlrev_b32,    Opcode::v_and_b32};

inline size_t dual_number(Opcode opcode) {
  return std::ranges::find(kDualOpcodes, opcode) - kDualOpcodes.begin();
}

/// Some bits of an instruction, counted from the start of its first word. One of no width is absent.
struct Field {
  uint8_t low = 0, width = 0;
  constexpr uint32_t mask() const { return (1U << width) - 1; }
};

/// Where a format of LDS or vector memory instructions keeps each part.
struct MemoryLayout {
  Format format = Format::Ds;
  uint8_t words = 2;
  std::array<uint32_t, 3> tag{};  // the bits that lie in no field
  Field number, offset, dst;
  std::array<Field, 4> src;
  uint8_t resource_shift = 0;  // the low bits of src[2] that are not stored
  Field accumulation, has_address, sc0, sc1, nt, scope, th, offen, idxen, lds;
};

/// For Ds and the formats after it, in order.
std::span<const MemoryLayout> memory_layouts(Generation generation);

inline const MemoryLayout& memory_layout(Format format, Generation generation) {
  return memory_layouts(generation)[static_cast<size_t>(format) - static_cast<size_t>(Format::Ds)];
}

/// RDNA's ds_cmpstore takes the new value before the expected one.
inline bool swaps_data(const OpcodeInfo& row, Generation generation) {
  return is_rdna(generation) && row.format == Format::Ds && row.access == Access::CompareSwap;
}

}  // namespace heddle::amdgpu::isa
