// Which instructions the hardware has. The encoder refuses the rest rather than cut a field short.
#include <algorithm>

#include "amdgpu/isa/encoding.hpp"
#include "amdgpu/isa/fields.hpp"

namespace heddle::amdgpu::isa {
namespace {

using Reason = std::string_view;

// What may stand in an operand's place.
constexpr unsigned kAbsent = 1;
constexpr unsigned kScalar = 2;
constexpr unsigned kVgpr = 4;
constexpr unsigned kAgpr = 8;
constexpr unsigned kInline = 16;
constexpr unsigned kLiteralValue = 32;
constexpr unsigned kStatus = 64;
constexpr unsigned kVector = kVgpr | kAgpr;
constexpr unsigned kUniform = kScalar | kInline | kStatus;

unsigned kind_of(Operand operand) {
  if (operand.is_vector()) return operand.is_vgpr() ? kVgpr : kAgpr;
  if (operand.is_none()) return kAbsent;
  if (operand.is_scalar()) return kScalar;
  if (operand.is_inline()) return kInline;
  if (operand.is_literal()) return kLiteralValue;
  const bool aperture = operand.code >= kSharedBase.code && operand.code <= kPrivateLimit.code;
  return aperture || (operand.code >= kVccz.code && operand.code <= kScc.code) ? unsigned{kStatus} : 0;
}

bool exists(Operand first, unsigned count) {
  if (first.is_vector()) return first.index() + count <= 256 && (count == 1 || first.index() % 2 == 0);
  if (first.code % std::min(count, 4U) != 0) return false;
  const auto within = [&](Operand pair) {
    return first.code >= pair.code && first.code + count <= pair.code + 2U;
  };
  return first.code + count <= Operand::kSgprs || within(kVcc) || within(kExec) ||
         (first == kM0 && count == 1);
}

/// What each operand of an instruction may be, where the table gives it a type.
struct Slots {
  unsigned dst = kAbsent;
  std::array<unsigned, 4> src = {kAbsent, kAbsent, kAbsent, kAbsent};
};

Slots vector_alu_slots(const Instruction& in, const OpcodeInfo& row) {
  const unsigned dst = row.has(kScalarDst) ? kScalar : kVgpr;
  constexpr unsigned kAny = kVgpr | kUniform;
  switch (in.opcode) {
    case Opcode::v_readfirstlane_b32: return {dst, {kVgpr}};
    case Opcode::v_swap_b32: return {dst, {kVgpr}};
    case Opcode::v_readlane_b32: return {dst, {kVgpr, kScalar | kInline}};
    case Opcode::v_writelane_b32: return {dst, {kUniform, kScalar | kInline}};
    case Opcode::v_accvgpr_mov_b32: return {kAgpr, {kAgpr}};
    case Opcode::v_accvgpr_read_b32: return {kVgpr, {kAgpr}};
    case Opcode::v_accvgpr_write_b32: return {kAgpr, {kAny}};
    case Opcode::v_fmamk_f32:
    case Opcode::v_madmk_f16: return {dst, {kVgpr | kInline | kLiteralValue, kLiteralValue, kVgpr}};
    case Opcode::v_fmaak_f32:
    case Opcode::v_madak_f16: return {dst, {kVgpr | kInline | kLiteralValue, kVgpr, kLiteralValue}};
    default: break;
  }
  if (row.is_mfma()) return {kVector, {kVector, kVector, (kind_of(in.dst) & kVector) | kInline}};
  const unsigned third = row.src[2] == Type::Mask ? kScalar : kAny;
  if (in.encoding == Encoding::Dpp) return {dst, {kVgpr, kVgpr, third}};
  const bool is_short = row.format <= Format::Vopc && in.encoding == Encoding::Shortest && !is_promoted(in);
  return {dst, {is_short ? kAny | kLiteralValue : kAny, kAny, third}};
}

Slots slots_of(const Instruction& in, const OpcodeInfo& row) {
  // One bit says whether a memory instruction's data and result are accumulation registers.
  const unsigned data = in.dst.is_agpr() || in.src[1].is_agpr() ? kAgpr : kVgpr;
  const unsigned result = in.lds ? kAbsent : row.is_atomic() ? data | kAbsent : data;
  constexpr unsigned kAnyScalar = kUniform | kLiteralValue;
  switch (row.format) {
    case Format::Sopk: return {kScalar, {in.opcode == Opcode::s_setreg_imm32_b32 ? kLiteralValue : kScalar}};
    case Format::Sop1:
      if (row.has(kBranch) || in.opcode == Opcode::s_movrels_b32 || in.opcode == Opcode::s_movrels_b64) {
        return {kScalar, {kScalar}};
      }
      [[fallthrough]];
    case Format::Sop2:
    case Format::Sopc:
    case Format::Sopp: return {kScalar, {kAnyScalar, kAnyScalar}};
    case Format::Smem: return {kScalar, {kScalar, kScalar | kAbsent}};
    case Format::Ds: return {data, {kVgpr, data, data}};
    case Format::Flat:
    case Format::Global: return {result, {kVgpr, data, kScalar | kAbsent}};
    case Format::Scratch: return {result, {kVgpr | kAbsent, data, kScalar | kAbsent}};
    case Format::Mubuf:
      return {result, {in.offen || in.idxen ? kVgpr : kAbsent, data, kScalar, kScalar | kInline}};
    default: return vector_alu_slots(in, row);
  }
}

Reason check_operand(Operand operand, Type type, unsigned count, unsigned allowed) {
  if ((kind_of(operand) & (type == Type::None ? kAbsent : allowed)) == 0) {
    return operand.is_literal() ? "this form takes no literal there"
                                : "an operand is missing, extra or of the wrong kind";
  }
  if (operand.is_register() && !exists(operand, count)) return "a register is misaligned or does not exist";
  return {};
}

Reason check_operands(const Instruction& in, const OpcodeInfo& row) {
  const Slots slots = slots_of(in, row);
  Reason why = check_operand(in.dst, row.dst, registers(row.dst), slots.dst);
  if (why.empty() && (row.has(kCarryOut) || !in.carry.is_none()))
    why = check_operand(in.carry, row.has(kCarryOut) ? Type::Mask : Type::None, 2, kScalar);
  for (unsigned i = 0; i < in.src.size() && why.empty(); ++i) {
    if (in.src[i].is_none() && row.src[i] == Type::None) continue;
    why = check_operand(in.src[i], row.src[i], source_registers(in, i), slots.src[i]);
  }
  return why;
}

Reason check_constant_bus(const Instruction& in, const OpcodeInfo& row) {
  RegisterRange used{row.has(kReadsVcc) ? kVcc : kNone, 2};
  for (unsigned i = 0; i < 3; ++i) {
    const Operand source = in.src[i];
    if ((kind_of(source) & (kScalar | kStatus | kLiteralValue)) == 0) continue;
    if (in.opcode == Opcode::v_writelane_b32 && i == 1 && source == kM0) continue;
    const auto count = static_cast<uint16_t>(registers(row.src[i]));
    const bool implied = row.has(kReadsVcc) || (row.src[i] == Type::Mask && source == kVcc);
    if (!used.first.is_none() && (used.first != source || used.count != count || implied)) {
      return "it has two scalar sources";
    }
    used = {source, count};
  }
  return {};
}

bool is_dpp_control(unsigned control) {
  if (control < Dpp::kRowShl) return true;
  if (control < Dpp::kWaveShl1) return control % 16 != 0;
  if (control < Dpp::kRowMirror) return control % 4 == 0;
  return control <= Dpp::kRowBcast31 || control / 16 == Dpp::kRowNewBcast / 16;
}

Reason check_form(const Instruction& in, const OpcodeInfo& row) {
  if (in.encoding == Encoding::Shortest && !row.has(kOneEncoding)) return {};
  if (row.format > Format::Vopc) return in.encoding == Encoding::Vop3 ? "" : "it has no DPP or SDWA form";
  if (row.has(kOneEncoding))
    return in.encoding == Encoding::Shortest && !is_promoted(in) ? "" : "it has one form";
  if (in.encoding == Encoding::Vop3) return {};
  if (row.dst == Type::None) return "it has no DPP or SDWA form";
  if ((row.has(kCarryOut) && in.carry != kVcc) || (row.src[2] == Type::Mask && in.src[2] != kVcc)) {
    return "DPP and SDWA keep masks in VCC";
  }
  const bool wide = registers(row.src[0]) == 2 || (registers(row.dst) == 2 && row.dst != Type::Mask);
  if (in.encoding == Encoding::Dpp) {
    const bool only_wide = in.opcode == Opcode::v_mov_b64 || in.opcode == Opcode::v_fmac_f64;
    const bool broadcasts = in.dpp.control / 16 == Dpp::kRowNewBcast / 16;
    if (row.format == Format::Vopc || (wide && !(only_wide && broadcasts))) return "it has no such DPP form";
    const bool fits = is_dpp_control(in.dpp.control) && in.dpp.row_mask < 16 && in.dpp.bank_mask < 16;
    return fits && !in.clamp && in.omod == 0 ? "" : "DPP has no such control or modifier";
  }
  if (row.has(kWholeResult) && (in.sdwa.dst != Sdwa::Select::Dword || in.sdwa.unused != Sdwa::Unused::Pad))
    return "SDWA cannot select within its result";
  for (unsigned i = 0; i < 2; ++i) {
    if (row.src[i] == Type::B16 && in.src[i].is_inline() && in.src[i].code > small_integer(-16).code)
      return "a 16-bit integer in SDWA takes no float constant";
  }
  if ((wide && !row.has(kWholeResult)) || row.has(kReadsDst)) return "it has no SDWA form";
  const bool fits = std::max({in.sdwa.dst, in.sdwa.src[0], in.sdwa.src[1]}) <= Sdwa::Select::Dword &&
                    in.sdwa.unused <= Sdwa::Unused::Preserve;
  return fits ? "" : "SDWA has no such selection or modifier";
}

Reason check_modifiers(const Instruction& in, const OpcodeInfo& row) {
  if ((in.neg | in.abs | in.neg_hi | in.op_sel | in.omod | in.sdwa.sign_extend) == 0 && !in.clamp) return {};
  unsigned floats = 0;
  unsigned sources = 0;
  for (unsigned i = 0; i < 3; ++i) {
    floats |= static_cast<unsigned>(is_float(row.src[i])) << i;
    sources |= static_cast<unsigned>(row.src[i] != Type::None) << i;
  }
  const bool packed = selects_high_halves(row);
  const bool takes_abs =
      row.format == Format::Vop3p ? row.has(kMix) : !(row.format == Format::Vop3 && row.has(kCarryOut));
  const bool takes_neg_hi = row.format == Format::Vop3p && !row.has(kMix);
  const bool takes_omod = is_float(row.dst) && row.format != Format::Vop3p && !row.has(kOpSel);
  const bool takes_clamp = is_float(row.dst) || row.has(kSaturates);
  const bool never_extends =
      row.has(kWholeResult) || (in.opcode == Opcode::v_ldexp_f16 && in.src[1].is_inline());
  const unsigned cannot_extend = in.encoding != Encoding::Sdwa ? 0 : never_extends ? sources : floats;
  const unsigned halves = packed ? sources : row.has(kOpSel) ? sources | 8 : 0;
  const bool fits = (in.neg & ~floats) == 0 && (in.abs & ~(takes_abs ? floats : 0)) == 0 &&
                    (in.neg_hi & ~(takes_neg_hi ? floats : 0)) == 0 && (in.op_sel & ~halves) == 0 &&
                    in.omod < (takes_omod ? 4 : 1) && (takes_clamp || !in.clamp) &&
                    (in.sdwa.sign_extend & cannot_extend) == 0;
  return fits ? "" : "it takes no such modifier";
}

Reason check_matrix(const Instruction& in, const OpcodeInfo& row) {
  if (in.cbsz > 4 || in.abid > 15 || in.blgp > 7) return "it takes no such modifier";
  const auto count = static_cast<uint16_t>(registers(row.dst));
  const bool partly = in.src[2].is_vector() && in.dst != in.src[2] &&
                      RegisterRange{in.dst, count}.overlaps({in.src[2], count});
  return count > 4 && partly ? "the result partly overlaps the accumulator" : "";
}

Reason check_memory(const Instruction& in, const OpcodeInfo& row) {
  int32_t low = 0;
  int32_t end = 1 << 12;
  if (row.format == Format::Smem) low = -(end = 1 << 20);
  if (row.format == Format::Global || row.format == Format::Scratch) low = -end;
  if (row.format == Format::Ds) end = 1 << 16;
  if (in.immediate < low || in.immediate >= end) return "the offset is out of range";
  if (row.format == Format::Smem && (in.dst == kM0 || (in.dst.is_scalar() && in.dst.code >= kExec.code))) {
    return "scalar loads cannot write M0 or EXEC";
  }
  if (row.is_vmem() && in.src[2].is_scalar() && in.src[2].code >= kExec.code) return "EXEC is no address";
  const bool adds_floats =
      row.access == Access::Add && (row.element == Element::F32 || row.element == Element::F16);
  if (adds_floats && row.format == Format::Global && in.dst.is_agpr())
    return "the assembler takes no accumulation register here";
  if (row.format != Format::Mubuf) return in.lds ? "it takes no such modifier" : "";
  if (in.lds && (row.access != Access::Load || row.bytes() > 4)) return "it cannot load into LDS";
  return row.is_atomic() && !in.dst.is_none() && in.dst != in.src[1] ? "a buffer atomic returns over its data"
                                                                     : "";
}

}  // namespace

bool is_promoted(const Instruction& in) {
  const OpcodeInfo& row = info(in.opcode);
  if (row.format < Format::Vop1 || row.format > Format::Vopc) return false;
  if (in.encoding != Encoding::Shortest) return in.encoding == Encoding::Vop3;
  if (in.neg != 0 || in.abs != 0 || in.omod != 0 || in.clamp) return true;
  if (row.format == Format::Vop1 || row.has(kOneEncoding)) return false;
  return !in.src[1].is_vgpr() || (row.format == Format::Vopc && in.dst != kVcc) ||
         (row.has(kCarryOut) && in.carry != kVcc) || (row.src[2] == Type::Mask && in.src[2] != kVcc);
}

[[gnu::flatten]] std::string_view why_illegal(const Instruction& instruction) {
  const OpcodeInfo& row = info(instruction.opcode);
  if (const Reason why = check_operands(instruction, row); !why.empty()) return why;
  if (row.is_salu()) {
    return instruction.immediate >= -0x8000 && instruction.immediate <= 0xffff &&
                   (!row.has(kBranch) || instruction.immediate <= 0x7fff)
               ? ""
               : "the immediate is out of range";
  }
  if (!row.is_valu()) return check_memory(instruction, row);
  if (row.is_mfma()) return check_matrix(instruction, row);
  if (instruction.dst == kM0) return "vector instructions cannot write M0";
  if (const Reason why = check_form(instruction, row); !why.empty()) return why;
  if (const Reason why = check_modifiers(instruction, row); !why.empty()) return why;
  return check_constant_bus(instruction, row);
}

}  // namespace heddle::amdgpu::isa
