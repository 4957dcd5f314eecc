#include <fmt/format.h>

#include "amdgpu/isa/encoding.hpp"
#include "amdgpu/isa/fields.hpp"

namespace heddle::amdgpu::isa {
namespace {

std::string constant_text(Operand operand, Type type, uint32_t literal) {
  if (operand.is_literal()) {
    // The assembler would turn a literal that has an inline equal into that.
    const bool has_equal =
        inline_constant(constant_bits(operand, type, literal), type) || inline_constant(literal, type);
    return has_equal ? fmt::format("lit({:#x})", literal) : fmt::format("{:#x}", literal);
  }
  if (operand.code <= 208) return fmt::to_string(static_cast<int64_t>(constant_bits(operand, Type::I64, 0)));
  if (operand.code == 248 && registers(type) == 2 && type != Type::PkF32) return "0.15915494309189532";
  constexpr std::array<const char*, 9> kFloats = {"0.5",  "-0.5", "1.0",  "-1.0",      "2.0",
                                                  "-2.0", "4.0",  "-4.0", "0.15915494"};
  return kFloats[operand.code - 240];
}

std::string dpp_control_text(unsigned control) {
  if (control < Dpp::kRowShl) {
    return fmt::format("quad_perm:[{},{},{},{}]", control & 3, control >> 2 & 3, control >> 4 & 3,
                       control >> 6);
  }
  switch (control) {
    case Dpp::kWaveShl1: return "wave_shl:1";
    case Dpp::kWaveRol1: return "wave_rol:1";
    case Dpp::kWaveShr1: return "wave_shr:1";
    case Dpp::kWaveRor1: return "wave_ror:1";
    case Dpp::kRowMirror: return "row_mirror";
    case Dpp::kRowHalfMirror: return "row_half_mirror";
    case Dpp::kRowBcast15: return "row_bcast:15";
    case Dpp::kRowBcast31: return "row_bcast:31";
    default: break;
  }
  const unsigned kind = control & ~15U;
  const char* name = kind == Dpp::kRowShl   ? "shl"
                     : kind == Dpp::kRowShr ? "shr"
                     : kind == Dpp::kRowRor ? "ror"
                                            : "newbcast";
  return fmt::format("row_{}:{}", name, control & 15);
}

const char* select_text(Sdwa::Select select) {
  constexpr std::array<const char*, 8> kNames = {"BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3",
                                                 "WORD_0", "WORD_1", "DWORD",  "?"};
  return kNames[static_cast<size_t>(select) & 7];
}

class Printer {
 public:
  explicit Printer(const Instruction& instruction)
      : in_(instruction), row_(info(in_.opcode)), text_(row_.name) {}

  std::string print(std::string_view label) && {
    if (row_.format == Format::Sopp) {
      program_control(label);
    } else if (row_.is_salu()) {
      scalar_alu();
    } else if (row_.is_valu()) {
      vector_alu();
    } else if (row_.format == Format::Smem) {
      scalar_memory();
    } else if (row_.format == Format::Ds) {
      lds();
    } else {
      vector_memory();
    }
    return std::move(text_);
  }

 private:
  void operand(std::string_view text) {
    text_ += operands_++ == 0 ? " " : ", ";
    text_ += text;
  }
  void modifier(bool present, std::string_view text) {
    if (present) text_.append(" ").append(text);
  }
  void number(std::string_view name, int value) {
    if (value != 0) text_ += fmt::format(" {}:{}", name, value);
  }
  void bits(std::string_view name, unsigned mask, unsigned count, unsigned usual) {
    if (((mask ^ usual) & ((1U << count) - 1)) == 0) return;
    text_ += fmt::format(" {}:", name);
    for (unsigned i = 0; i < count; ++i) text_ += fmt::format("{}{}", i == 0 ? '[' : ',', mask >> i & 1);
    text_ += ']';
  }

  void result() {
    if (!in_.dst.is_none()) operand(to_text({in_.dst, static_cast<uint16_t>(registers(row_.dst))}));
  }
  std::string source_text(unsigned i) const {
    const Operand source = in_.src[i];
    if (!source.is_inline() && !source.is_literal())
      return to_text({source, static_cast<uint16_t>(source_registers(in_, i))});
    const Type matrix_type = row_.matrix.input == Element::F64 ? Type::F64 : Type::F32;
    const bool is_fixed = row_.format == Format::Sopk || (row_.has(kOneEncoding) && i > 0);
    if (is_fixed && source.is_literal()) return fmt::format("{:#x}", stored_literal(in_));
    return constant_text(source, row_.is_mfma() ? matrix_type : row_.src[i], stored_literal(in_));
  }
  void source(unsigned i) {
    if (!in_.src[i].is_none()) operand(source_text(i));
  }

  void program_control(std::string_view label) {
    if (in_.opcode == Opcode::s_waitcnt) {
      const WaitCounts counts = WaitCounts::from(in_.immediate);
      if (counts.immediate() != in_.immediate || in_.immediate == WaitCounts{}.immediate()) {
        return operand(fmt::format("{:#x}", in_.immediate & 0xffff));
      }
      modifier(counts.vm != WaitCounts::kMaxVm, fmt::format("vmcnt({})", counts.vm));
      modifier(counts.exp != WaitCounts::kMaxExp, fmt::format("expcnt({})", counts.exp));
      modifier(counts.lgkm != WaitCounts::kMaxLgkm, fmt::format("lgkmcnt({})", counts.lgkm));
    } else if (row_.has(kBranch) && !label.empty()) {
      operand(label);
    } else if (in_.immediate != 0 || row_.has(kBranch) || in_.opcode == Opcode::s_nop ||
               in_.opcode == Opcode::s_sleep || in_.opcode == Opcode::s_setprio ||
               in_.opcode == Opcode::s_trap) {
      operand(fmt::to_string(in_.immediate));
    }
  }

  void scalar_alu() {
    const bool immediate_first =
        in_.opcode == Opcode::s_setreg_b32 || in_.opcode == Opcode::s_setreg_imm32_b32;
    const bool has_immediate = row_.format == Format::Sopk || in_.opcode == Opcode::s_set_gpr_idx_on;
    if (immediate_first) operand(fmt::format("{:#x}", in_.immediate & 0xffff));
    result();
    source(0);
    source(1);
    if (has_immediate && !immediate_first) operand(fmt::format("{:#x}", in_.immediate & 0xffff));
  }

  void modified_source(unsigned i) {
    std::string text = source_text(i);
    if ((in_.abs >> i & 1) != 0) text = fmt::format("|{}|", text);
    if ((in_.neg >> i & 1) != 0 && (row_.format != Format::Vop3p || row_.has(kMix))) {
      text = in_.src[i].is_register() ? "-" + text : fmt::format("neg({})", text);
    }
    if (in_.encoding == Encoding::Sdwa && (in_.sdwa.sign_extend >> i & 1) != 0)
      text = fmt::format("sext({})", text);
    operand(text);
  }

  void vector_alu() {
    if (row_.format <= Format::Vopc && !row_.has(kOneEncoding)) {
      text_ += in_.encoding == Encoding::Dpp    ? "_dpp"
               : in_.encoding == Encoding::Sdwa ? "_sdwa"
               : is_promoted(in_)               ? "_e64"
                                                : "_e32";
    }
    result();
    if (!in_.carry.is_none()) operand(to_text({in_.carry, 2}));
    unsigned count = 0;
    for (; count < 3 && !in_.src[count].is_none(); ++count) modified_source(count);
    if (row_.has(kOpSel)) bits("op_sel", (in_.op_sel & 7) | (in_.op_sel >> 3) << count, count + 1, 0);
    if (selects_high_halves(row_)) {
      bits("op_sel", in_.op_sel, count, 0);
      bits("op_sel_hi", in_.op_sel_hi, count, row_.has(kMix) ? 0 : 7);
    }
    if (row_.format == Format::Vop3p && !row_.has(kMix)) {
      bits("neg_lo", in_.neg, count, 0);
      bits("neg_hi", in_.neg_hi, count, 0);
    }
    if (row_.is_mfma()) matrix_modifiers();
    modifier(in_.clamp, "clamp");
    modifier(in_.omod != 0, in_.omod == 1 ? "mul:2" : in_.omod == 2 ? "mul:4" : "div:2");
    if (in_.encoding == Encoding::Dpp) {
      text_ += fmt::format(" {} row_mask:{:#x} bank_mask:{:#x}", dpp_control_text(in_.dpp.control),
                           in_.dpp.row_mask, in_.dpp.bank_mask);
      modifier(in_.dpp.bound_ctrl, "bound_ctrl:1");
    }
    if (in_.encoding == Encoding::Sdwa) sdwa_modifiers();
  }

  void matrix_modifiers() {
    number("cbsz", in_.cbsz);
    number("abid", in_.abid);
    if (row_.matrix.input == Element::F64) {
      bits("neg", in_.blgp, 3, 0);
    } else {
      number("blgp", in_.blgp);
    }
  }

  void sdwa_modifiers() {
    constexpr std::array<const char*, 4> kUnused = {"PAD", "SEXT", "PRESERVE", "?"};
    if (row_.format != Format::Vopc && !row_.has(kWholeResult)) {
      text_ += fmt::format(" dst_sel:{} dst_unused:UNUSED_{}", select_text(in_.sdwa.dst),
                           kUnused[static_cast<size_t>(in_.sdwa.unused) & 3]);
    }
    for (unsigned i = 0; i < 2 && !in_.src[i].is_none(); ++i)
      text_ += fmt::format(" src{}_sel:{}", i, select_text(in_.sdwa.src[i]));
  }

  void scalar_memory() {
    result();
    if (row_.access == Access::None) return;
    source(0);
    source(1);
    if (in_.src[1].is_none()) {
      operand(fmt::format("{:#x}", in_.immediate));
    } else {
      number("offset", in_.immediate);
    }
    modifier(in_.sc0, "glc");
  }

  void lds() {
    result();
    for (unsigned i = 0; i < 3; ++i) source(i);
    if (row_.has(kTwoAddresses)) {
      number("offset0", in_.immediate & 255);
      number("offset1", in_.immediate >> 8);
    } else {
      number("offset", in_.immediate);
    }
  }

  void vector_memory() {
    if (row_.access != Access::None && row_.format == Format::Mubuf) {
      in_.src[1].is_none() ? result() : source(1);
      for (const unsigned i : {0, 2, 3}) operand(source_text(i));
      modifier(in_.idxen, "idxen");
      modifier(in_.offen, "offen");
    } else if (row_.access != Access::None) {
      result();
      operand(source_text(0));
      source(1);
      if (row_.format != Format::Flat) operand(source_text(2));
    }
    number("offset", in_.immediate);
    modifier(stored_sc0(in_), "sc0");
    modifier(in_.nt, "nt");
    modifier(in_.sc1, "sc1");
    modifier(in_.lds, "lds");
  }

  const Instruction& in_;
  const OpcodeInfo& row_;
  std::string text_;
  unsigned operands_ = 0;
};

}  // namespace

std::string to_text(RegisterRange range) {
  const Operand first = range.first;
  if (first.code < Operand::kSgprs || first.is_vector()) {
    const char file = first.is_vgpr() ? 'v' : first.is_agpr() ? 'a' : 's';
    if (range.count <= 1) return fmt::format("{}{}", file, first.index());
    return fmt::format("{}[{}:{}]", file, first.index(), first.index() + range.count - 1);
  }
  switch (first.code) {
    case kVcc.code: return range.count == 2 ? "vcc" : "vcc_lo";
    case kVcc.code + 1: return "vcc_hi";
    case kExec.code: return range.count == 2 ? "exec" : "exec_lo";
    case kExec.code + 1: return "exec_hi";
    case kM0.code: return "m0";
    case kSharedBase.code: return "src_shared_base";
    case kSharedLimit.code: return "src_shared_limit";
    case kPrivateBase.code: return "src_private_base";
    case kPrivateLimit.code: return "src_private_limit";
    case kVccz.code: return "src_vccz";
    case kExecz.code: return "src_execz";
    case kScc.code: return "src_scc";
    case kNone.code: return "off";
    default: return fmt::format("operand{}", first.code);
  }
}

std::string to_text(const Instruction& instruction, std::string_view label) {
  return Printer(instruction).print(label);
}

}  // namespace heddle::amdgpu::isa
