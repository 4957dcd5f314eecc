#include <fmt/format.h>

#include <bit>

#include "amdgpu/isa/encoding.hpp"
#include "amdgpu/isa/fields.hpp"

namespace heddle::amdgpu::isa {
namespace {

std::string constant_text(Operand operand, Type type, uint32_t literal) {
  if (operand.is_literal()) {
    return has_inline_equal(literal, type) ? fmt::format("lit({:#x})", literal)
                                           : fmt::format("{:#x}", literal);
  }
  if (operand.code <= 208) return fmt::to_string(static_cast<int64_t>(constant_bits(operand, Type::I64, 0)));
  if (operand.code == 248 && registers(type) == 2 && type != Type::PkF32) return "0.15915494309189532";
  constexpr std::array<const char*, 9> kFloats = {"0.5",  "-0.5", "1.0",  "-1.0",      "2.0",
                                                  "-2.0", "4.0",  "-4.0", "0.15915494"};
  return kFloats[operand.code - 240];
}

std::string dpp_control_text(unsigned control, Generation generation) {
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
  const char* name = kind == Dpp::kRowShl     ? "shl"
                     : kind == Dpp::kRowShr   ? "shr"
                     : kind == Dpp::kRowRor   ? "ror"
                     : kind == Dpp::kRowXmask ? "xmask"
                     : is_rdna(generation)    ? "share"
                                              : "newbcast";
  return fmt::format("row_{}:{}", name, control & 15);
}

const char* select_text(Sdwa::Select select) {
  constexpr std::array<const char*, 8> kNames = {"BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3",
                                                 "WORD_0", "WORD_1", "DWORD",  "?"};
  return kNames[static_cast<size_t>(select) & 7];
}

/// gfx12's name for a temporal hint other than 0.
std::string hint_text(unsigned hint, unsigned scope, const OpcodeInfo& row) {
  constexpr std::array<const char*, 8> kAtomic = {"",           "RETURN", "NT",         "NT_RETURN",
                                                  "CASCADE_RT", "?",      "CASCADE_NT", "?"};
  constexpr std::array<const char*, 8> kOthers = {"",      "NT",    "HT",    "BYPASS",
                                                  "NT_RT", "RT_NT", "NT_HT", "NT_WB"};
  if (row.is_atomic()) return fmt::format("TH_ATOMIC_{}", kAtomic[hint & 7]);
  const bool loads = row.access == Access::Load;
  return fmt::format("TH_{}_{}", loads ? "LOAD" : "STORE",
                     hint != 3 || scope == 3 ? kOthers[hint & 7]
                     : loads                 ? "LU"
                                             : "WB");
}

class Printer {
 public:
  Printer(const Instruction& instruction, Generation generation)
      : in_(instruction),
        row_(info(in_.opcode)),
        generation_(generation),
        text_(mnemonic(in_.opcode, generation)) {}

  /// One operation of a Dual instruction.
  std::string print_paired() && {
    text_ = in_.opcode == Opcode::v_dot2c_f32_f16    ? "v_dual_dot2acc_f32_f16"
            : in_.opcode == Opcode::v_dot2c_f32_bf16 ? "v_dual_dot2acc_f32_bf16"
                                                     : "v_dual" + text_.substr(1);
    result();
    for (unsigned i = 0; i < 3 && row_.src[i] != Type::Mask; ++i) source(i);
    return std::move(text_);
  }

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

  std::string registers_text(Operand first, unsigned count) const {
    return to_text({first, static_cast<uint16_t>(count)}, generation_);
  }
  /// gfx11 names the half of a vector register. `which` counts as the bits of op_sel do.
  const char* half_text(Operand operand, unsigned which) const {
    if (generation_ != Generation::Gfx11 || !operand.is_vgpr() ||
        (half_operands(in_.opcode) >> which & 1) == 0)
      return "";
    return (in_.op_sel >> which & 1) != 0 ? ".h" : ".l";
  }
  void result() {
    if (in_.dst.is_none()) return;
    operand(registers_text(in_.dst, registers(row_.dst, generation_)) + half_text(in_.dst, 3));
  }
  Type constant_type(unsigned i) const {
    if (!row_.is_matrix()) return row_.src[i];
    return row_.matrix.input == Element::F64 ? Type::F64 : Type::F32;
  }
  std::string source_text(unsigned i) const {
    const Operand source = in_.src[i];
    if (!source.is_inline() && !source.is_literal()) {
      return registers_text(source, source_registers(in_, i, generation_)) + half_text(source, i);
    }
    const bool is_fixed = row_.format == Format::Sopk || row_.has(i == 1   ? kMiddleLiteral
                                                                  : i == 2 ? kLastLiteral
                                                                           : 0);
    if (is_fixed && source.is_literal()) return fmt::format("{:#x}", stored_literal(in_));
    return constant_text(source, constant_type(i), stored_literal(in_));
  }
  void source(unsigned i) {
    if (!in_.src[i].is_none()) operand(source_text(i));
  }

  void program_control(std::string_view label) {
    if (in_.opcode == Opcode::s_waitcnt) {
      const WaitCounts counts = WaitCounts::from(in_.immediate, generation_);
      if (counts.immediate(generation_) != in_.immediate ||
          in_.immediate == WaitCounts{}.immediate(generation_)) {
        return operand(fmt::format("{:#x}", in_.immediate & 0xffff));
      }
      modifier(counts.vm != WaitCounts::kMaxVm, fmt::format("vmcnt({})", counts.vm));
      modifier(counts.exp != WaitCounts::kMaxExp, fmt::format("expcnt({})", counts.exp));
      modifier(counts.lgkm != WaitCounts::kMaxLgkm, fmt::format("lgkmcnt({})", counts.lgkm));
    } else if (row_.has(kBranch) && !label.empty()) {
      operand(label);
    } else if (in_.opcode == Opcode::s_wait_alu || in_.opcode == Opcode::s_barrier_wait) {
      operand(fmt::format("{:#x}", in_.immediate & 0xffff));
    } else if (in_.immediate != 0 || row_.has(kBranch | kImmediate)) {
      operand(fmt::to_string(in_.immediate));
    }
  }

  void scalar_alu() {
    const bool immediate_first =
        in_.opcode == Opcode::s_setreg_b32 || in_.opcode == Opcode::s_setreg_imm32_b32;
    const bool has_immediate =
        row_.format == Format::Sopk || row_.has(kImmediate) || in_.opcode == Opcode::s_set_gpr_idx_on;
    if (immediate_first) operand(fmt::format("{:#x}", in_.immediate & 0xffff));
    if (in_.opcode == Opcode::s_waitcnt_vscnt) operand("null");
    result();
    for (unsigned i = 0; i < 3; ++i) source(i);
    if (has_immediate && !immediate_first) operand(fmt::format("{:#x}", in_.immediate & 0xffff));
  }

  void modified_source(unsigned i) {
    std::string text = source_text(i);
    if (in_.src[i].is_literal() && row_.src[i] == Type::F64 && ((in_.abs | in_.neg) >> i & 1) != 0) {
      // The assembler takes no modifier on the bits of a double.
      text = fmt::format("{:.17e}", std::bit_cast<double>(constant_bits(kLiteral, Type::F64, in_.literal)));
    }
    if ((in_.abs >> i & 1) != 0) text = fmt::format("|{}|", text);
    if ((in_.neg >> i & 1) != 0 && (row_.format < Format::Vop3p || row_.has(kMix))) {
      text = in_.src[i].is_register() ? "-" + text : fmt::format("neg({})", text);
    }
    if (in_.encoding == Encoding::Sdwa && (in_.sdwa.sign_extend >> i & 1) != 0)
      text = fmt::format("sext({})", text);
    operand(text);
  }

  const char* suffix() const {
    const bool brief = is_short(row_.on(generation_).format), promoted = is_promoted(in_, generation_);
    if (in_.encoding == Encoding::Dpp) return brief && !promoted ? "_dpp" : "_e64_dpp";
    if (in_.encoding == Encoding::Sdwa) return "_sdwa";
    return !brief || row_.has(kOneEncoding) ? "" : promoted ? "_e64" : "_e32";
  }

  void vector_alu() {
    text_ += suffix();
    if (!is_rdna(generation_) || !row_.has(kWritesExec)) result();
    if (!in_.carry.is_none()) operand(registers_text(in_.carry, registers(Type::Mask, generation_)));
    unsigned count = 0;
    for (; count < in_.src.size() && !in_.src[count].is_none(); ++count) modified_source(count);
    if (row_.has(kImmediate)) text_ += fmt::format(" bitop3:{:#x}", in_.immediate);
    if (row_.is_mfma()) return mfma_modifiers();
    selections(count);
    if (row_.format >= Format::Vop3p && !row_.has(kMix)) {
      bits("neg_lo", in_.neg, count, 0);
      bits("neg_hi", in_.neg_hi, count, 0);
    }
    modifier(in_.clamp, "clamp");
    modifier(in_.omod != 0, in_.omod == 1 ? "mul:2" : in_.omod == 2 ? "mul:4" : "div:2");
    if (in_.encoding == Encoding::Dpp) dpp_modifiers();
    if (in_.encoding == Encoding::Sdwa) sdwa_modifiers();
  }

  void selections(unsigned sources) {
    if (row_.format >= Format::Vop3p) {
      bits("op_sel", in_.op_sel, sources, 0);
      if (selects_high_halves(row_)) bits("op_sel_hi", in_.op_sel_hi, sources, row_.has(kMix) ? 0 : 7);
    } else if (selects_byte(in_.opcode)) {
      number("byte_sel", in_.op_sel);
    } else if (permutes_rows(in_.opcode) || row_.has(kWholeResult)) {
      bits("op_sel", in_.op_sel, 2, 0);
    } else if (row_.has(kScaled) && scaled_selections(in_.opcode) == 12) {
      bits("op_sel", in_.op_sel, 4, 0);
    } else if (!is_short(row_.on(generation_).format) || is_promoted(in_, generation_)) {
      // v_cndmask_b16 takes its halves only from the names of its registers.
      unsigned op_sel = row_.src[2] == Type::Mask ? 0 : in_.op_sel;
      if (in_.opcode == Opcode::v_fmac_f16) sources = 3, op_sel |= op_sel >> 1 & 4;
      bits("op_sel", (op_sel & 7) | (op_sel >> 3) << sources, row_.dst == Type::Mask ? sources : sources + 1,
           0);
    }
  }

  void dpp_modifiers() {
    if (in_.dpp.control == Dpp::kEightLanes) {
      text_ += " dpp8:";
      for (unsigned i = 0; i < 8; ++i)
        text_ += fmt::format("{}{}", i == 0 ? '[' : ',', in_.immediate >> 3 * i & 7);
      text_ += ']';
    } else {
      text_ +=
          fmt::format(" {} row_mask:{:#x} bank_mask:{:#x}", dpp_control_text(in_.dpp.control, generation_),
                      in_.dpp.row_mask, in_.dpp.bank_mask);
      modifier(in_.dpp.bound_ctrl, "bound_ctrl:1");
    }
    modifier(in_.dpp.fetch_inactive, "fi:1");
  }

  void mfma_modifiers() {
    if (row_.has(kScaled)) {
      bits("op_sel", (in_.op_sel & 1) | (in_.op_sel >> 1 & 2), 3, 0);
      bits("op_sel_hi", (in_.op_sel >> 1 & 1) | (in_.op_sel >> 2 & 2), 3, 7);
    }
    number("cbsz", in_.cbsz);
    number("abid", in_.abid);
    if (row_.matrix.input == Element::F64 && generation_ != Generation::Gfx90a) {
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
    cache_policy();
  }

  void cache_policy() {
    if (generation_ == Generation::Gfx12) {
      constexpr std::array<const char*, 4> kScopes = {"", "scope:SCOPE_SE", "scope:SCOPE_DEV",
                                                      "scope:SCOPE_SYS"};
      if (stored_th(in_) != 0) text_ += " th:" + hint_text(stored_th(in_), in_.scope, row_);
      return modifier(in_.scope != 0, kScopes[in_.scope & 3]);
    }
    const bool has_scopes =
        row_.is_vmem() && generation_ != Generation::Gfx90a && generation_ != Generation::Gfx11;
    modifier(stored_sc0(in_), has_scopes ? "sc0" : "glc");
    modifier(in_.nt, has_scopes ? "nt" : "slc");
    modifier(in_.sc1, has_scopes ? "sc1" : "dlc");
  }

  void lds() {
    result();
    const bool swaps = swaps_data(row_, generation_);
    for (const unsigned i : {0, swaps ? 2 : 1, swaps ? 1 : 2}) source(i);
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
    cache_policy();
    modifier(in_.lds, "lds");
  }

  const Instruction& in_;
  const OpcodeInfo& row_;
  Generation generation_;
  std::string text_;
  unsigned operands_ = 0;
};

}  // namespace

std::string to_text(RegisterRange range, Generation generation) {
  const Operand first = range.first;
  const auto tuple = [&](std::string_view file, unsigned index) {
    if (range.count <= 1) return fmt::format("{}{}", file, index);
    return fmt::format("{}[{}:{}]", file, index, index + range.count - 1);
  };
  if (first.is_vector()) return tuple(first.is_vgpr() ? "v" : "a", first.index());
  if (first.code < sgpr_count(generation)) return tuple("s", first.code);
  if (is_ttmp(first)) return tuple("ttmp", first.code - ttmp(0).code);
  switch (first.code) {
    case kFlatScratch.code: return range.count == 2 ? "flat_scratch" : "flat_scratch_lo";
    case kFlatScratch.code + 1: return "flat_scratch_hi";
    case kNull.code: return "null";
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

std::string to_text(const Instruction& instruction, Generation generation, std::string_view label) {
  if (instruction.encoding != Encoding::Dual) return Printer(instruction, generation).print(label);
  const auto [first, second] = operations_of(instruction);
  return Printer(first, generation).print_paired() + " :: " + Printer(second, generation).print_paired();
}

}  // namespace heddle::amdgpu::isa
