// What the encoder, the decoder and the printer share about the layout of instruction words.
#pragma once

#include "amdgpu/isa/instruction.hpp"

namespace heddle::amdgpu::isa {

// First source codes that announce a second word.
inline constexpr uint32_t kSdwaMarker = 0xf9, kDppMarker = 0xfa;
/// In place of the scalar address of a global or scratch access.
inline constexpr uint32_t kNoScalarAddress = 0x7f;

/// What a short format's opcode number gains in the VOP3 form.
constexpr uint32_t promotion_offset(Format format) {
  return format == Format::Vop1 ? 0x140 : format == Format::Vop2 ? 0x100 : 0;
}

constexpr bool has_middle_literal(Opcode opcode) {
  return opcode == Opcode::v_fmamk_f32 || opcode == Opcode::v_madmk_f16;
}

constexpr bool has_literal(const Instruction& instruction) {
  return instruction.src[0].is_literal() || instruction.src[1].is_literal() ||
         instruction.src[2].is_literal();
}

/// The literal as it is stored: a 16-bit operand has only the low half.
inline uint32_t stored_literal(const Instruction& instruction) {
  const Type type = info(instruction.opcode).src[0];
  return type == Type::B16 || type == Type::F16 ? instruction.literal & 0xffff : instruction.literal;
}

/// The sc0 bit, which in an atomic asks for the old value.
inline bool stored_sc0(const Instruction& instruction) {
  return info(instruction.opcode).is_atomic() ? !instruction.dst.is_none() : instruction.sc0;
}

/// Whether op_sel_hi means anything. Elsewhere its bits are stored as ones.
inline bool selects_high_halves(const OpcodeInfo& row) {
  return row.format == Format::Vop3p && row.src[0] != Type::B32 && !row.has(kDot);
}

}  // namespace heddle::amdgpu::isa
