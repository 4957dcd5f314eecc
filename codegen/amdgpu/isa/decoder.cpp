#include <utility>

#include "amdgpu/isa/encoding.hpp"
#include "amdgpu/isa/fields.hpp"

namespace heddle::amdgpu::isa {
namespace {

struct Word {
  uint32_t bits = 0;
  uint32_t field(unsigned low, unsigned width) const { return bits >> low & ((1U << width) - 1); }
  int32_t signed_field(unsigned width) const {
    return static_cast<int32_t>(bits << (32 - width)) >> (32 - width);
  }
  uint8_t byte(unsigned low, unsigned width) const { return static_cast<uint8_t>(field(low, width)); }
  bool flag(unsigned which) const { return field(which, 1) != 0; }
  Operand source(unsigned low, unsigned width) const { return sgpr(field(low, width)); }
  Operand vector(unsigned low, bool accumulation = false) const {
    return accumulation ? agpr(field(low, 8)) : vgpr(field(low, 8));
  }
};

struct Key {
  Format format;
  uint32_t number;
  bool promoted = false;
};

std::optional<Key> key_of(Word word) {
  if (!word.flag(31)) {
    if (word.field(25, 6) == 0x3f) return Key{Format::Vop1, word.field(9, 8)};
    if (word.field(25, 6) == 0x3e) return Key{Format::Vopc, word.field(17, 8)};
    return Key{Format::Vop2, word.field(25, 6)};
  }
  switch (word.field(23, 9)) {
    case 0x17d: return Key{Format::Sop1, word.field(8, 8)};
    case 0x17e: return Key{Format::Sopc, word.field(16, 7)};
    case 0x17f: return Key{Format::Sopp, word.field(16, 7)};
    case 0x1a7: return Key{Format::Vop3p, word.field(16, 7)};
    default: break;
  }
  if (word.field(28, 4) == 0xb) return Key{Format::Sopk, word.field(23, 5)};
  if (!word.flag(30)) return Key{Format::Sop2, word.field(23, 7)};
  switch (word.field(26, 6)) {
    case 0x30: return Key{Format::Smem, word.field(18, 8)};
    case 0x34: {
      const uint32_t number = word.field(16, 10);
      if (number >= 0x1c0) return Key{Format::Vop3, number};
      const Format format = number >= 0x140 ? Format::Vop1 : number >= 0x100 ? Format::Vop2 : Format::Vopc;
      return Key{format, number - promotion_offset(format), true};
    }
    case 0x36:
      if (word.flag(16)) return std::nullopt;  // the global data share
      return Key{Format::Ds, word.field(17, 8)};
    case 0x37:
      if (word.field(14, 2) == 3) return std::nullopt;
      return Key{word.flag(15)   ? Format::Global
                 : word.flag(14) ? Format::Scratch
                                 : Format::Flat,
                 word.field(18, 7)};
    case 0x38: return Key{Format::Mubuf, word.field(18, 7)};
    default: return std::nullopt;
  }
}

std::optional<Opcode> find_opcode(Key key) {
  constexpr size_t kNumbers = 1024;
  constexpr size_t kFormats = static_cast<size_t>(Format::Mubuf) + 1;
  static const std::vector<Opcode> kByNumber = [] {
    std::vector<Opcode> table(kFormats * kNumbers, Opcode::Count);
    for (size_t i = 0; i < kOpcodeCount; ++i) {
      const Format format = kOpcodes[i].is_mfma() ? Format::Vop3p : kOpcodes[i].format;
      table[static_cast<size_t>(format) * kNumbers + kOpcodes[i].number] = static_cast<Opcode>(i);
    }
    return table;
  }();
  const Opcode opcode = kByNumber[static_cast<size_t>(key.format) * kNumbers + key.number];
  return opcode == Opcode::Count ? std::nullopt : std::optional(opcode);
}

// Each of these fills in every field of its format. decode() then drops the operands that the opcode lacks.

void read_scalar_alu(Instruction& in, const OpcodeInfo& row, Word first) {
  in.dst = first.source(16, 7);
  in.src = {first.source(0, 8), first.source(8, 8)};
  if (row.format == Format::Sopk) in.src[0] = in.opcode == Opcode::s_setreg_imm32_b32 ? kLiteral : in.dst;
  if (row.format == Format::Sopk || row.format == Format::Sopp) {
    in.immediate = row.has(kBranch) ? first.signed_field(16) : static_cast<int32_t>(first.field(0, 16));
  }
  if (in.opcode == Opcode::s_set_gpr_idx_on) in.immediate = first.byte(8, 4);
}

void read_dpp(Instruction& in, Word second) {
  in.encoding = Encoding::Dpp;
  in.src[0] = second.vector(0);
  in.dpp = {static_cast<uint16_t>(second.field(8, 9)), second.byte(28, 4), second.byte(24, 4),
            second.flag(19)};
  in.neg = second.field(20, 1) | second.field(22, 1) << 1;
  in.abs = second.field(21, 1) | second.field(23, 1) << 1;
}

void read_sdwa(Instruction& in, const OpcodeInfo& row, Word first, Word second) {
  in.encoding = Encoding::Sdwa;
  in.src[0] = second.flag(23) ? second.source(0, 8) : second.vector(0);
  if (second.flag(31)) in.src[1] = first.source(9, 8);
  if (row.format != Format::Vopc) {
    in.sdwa.dst = static_cast<Sdwa::Select>(second.field(8, 3));
    in.sdwa.unused = static_cast<Sdwa::Unused>(second.field(11, 2));
    in.clamp = second.flag(13);
    in.omod = second.byte(14, 2);
  } else if (second.flag(15)) {
    in.dst = second.source(8, 7);
  }
  for (unsigned i = 0; i < 2 && row.src[i] != Type::None; ++i) {
    const unsigned low = 16 + 8 * i;
    in.sdwa.src[i] = static_cast<Sdwa::Select>(second.field(low, 3));
    in.sdwa.sign_extend |= second.field(low + 3, 1) << i;
    in.neg |= second.field(low + 4, 1) << i;
    in.abs |= second.field(low + 5, 1) << i;
  }
}

void read_short_vector(Instruction& in, const OpcodeInfo& row, Word first, Word second) {
  const bool accumulation = in.opcode == Opcode::v_accvgpr_mov_b32;
  in.dst = row.format == Format::Vopc ? kVcc
           : row.has(kScalarDst)      ? first.source(17, 8)
                                      : first.vector(17, accumulation);
  in.src = {first.source(0, 9), first.vector(9), row.src[2] == Type::Mask ? kVcc : kLiteral};
  in.carry = kVcc;
  if (accumulation && in.src[0].is_vgpr()) in.src[0] = agpr(in.src[0].index());
  if (has_middle_literal(in.opcode)) std::swap(in.src[1], in.src[2]);
  if (first.field(0, 9) == kDppMarker) read_dpp(in, second);
  if (first.field(0, 9) == kSdwaMarker) read_sdwa(in, row, first, second);
}

void read_long_vector(Instruction& in, const OpcodeInfo& row, Word first, Word second) {
  in.dst = row.has(kScalarDst) ? first.source(0, 8) : first.vector(0);
  in.src = {second.source(0, 9), second.source(9, 9), second.source(18, 9)};
  const auto to_accumulation = [](Operand& operand, bool condition) {
    if (condition && operand.is_vgpr()) operand = agpr(operand.index());
  };
  if (row.is_mfma()) {
    to_accumulation(in.dst, first.flag(15));
    to_accumulation(in.src[0], second.flag(27));
    to_accumulation(in.src[1], second.flag(28));
    to_accumulation(in.src[2], first.flag(15));
    in.cbsz = first.byte(8, 3);
    in.abid = first.byte(11, 4);
    in.blgp = second.byte(29, 3);
    return;
  }
  in.clamp = first.flag(15);
  in.neg = second.byte(29, 3);
  if (row.format == Format::Vop3p) {
    to_accumulation(in.dst, in.opcode == Opcode::v_accvgpr_write_b32);
    to_accumulation(in.src[0], in.opcode == Opcode::v_accvgpr_read_b32);
    (row.has(kMix) ? in.abs : in.neg_hi) = first.byte(8, 3);
    in.op_sel = first.byte(11, 3);
    if (selects_high_halves(row)) in.op_sel_hi = second.field(27, 2) | first.field(14, 1) << 2;
    return;
  }
  in.omod = second.byte(27, 2);
  if (row.has(kCarryOut)) {
    in.carry = first.source(8, 7);
  } else {
    in.abs = first.byte(8, 3);
    in.op_sel = first.byte(11, 4);
  }
}

void read_scalar_memory(Instruction& in, Word first, Word second) {
  in.dst = first.source(6, 7);
  in.src[0] = sgpr(first.field(0, 6) * 2);
  in.sc0 = first.flag(16);
  if (first.flag(17)) in.immediate = second.signed_field(21);
  if (first.flag(14)) {
    in.src[1] = second.source(25, 7);
  } else if (!first.flag(17)) {
    in.src[1] = second.source(0, 7);
  }
}

void read_vector_memory(Instruction& in, const OpcodeInfo& row, Word first, Word second) {
  const bool accumulation = row.format == Format::Ds ? first.flag(25) : second.flag(23);
  in.dst = second.vector(24, accumulation);
  in.src = {second.vector(0), second.vector(8, accumulation), second.vector(16, accumulation)};
  if (row.format == Format::Ds) {
    in.immediate = static_cast<int32_t>(first.field(0, 16));
    return;
  }
  in.nt = first.flag(17);
  if (row.format == Format::Mubuf) {
    in.immediate = static_cast<int32_t>(first.field(0, 12));
    in.offen = first.flag(12);
    in.idxen = first.flag(13);
    in.sc0 = first.flag(14);
    in.sc1 = first.flag(15);
    in.lds = first.flag(16);
    in.dst = in.lds ? kNone : in.src[1];
    if (!in.offen && !in.idxen) in.src[0] = kNone;
    in.src[2] = sgpr(second.field(16, 5) * 4);
    in.src[3] = second.source(24, 8);
  } else {
    in.immediate = first.signed_field(13);
    in.sc0 = first.flag(16);
    in.sc1 = first.flag(25);
    if (row.format == Format::Scratch && !first.flag(13)) in.src[0] = kNone;
    in.src[2] = second.field(16, 7) == kNoScalarAddress ? kNone : second.source(16, 7);
  }
  if (row.is_atomic() && !std::exchange(in.sc0, false)) in.dst = kNone;
}

}  // namespace

std::optional<Instruction> decode(std::span<const uint32_t> words) {
  if (words.empty()) return std::nullopt;
  const Word first{words[0]};
  const Word second{words.size() > 1 ? words[1] : 0};
  const std::optional<Key> key = key_of(first);
  const std::optional<Opcode> opcode = key ? find_opcode(*key) : std::nullopt;
  if (!key || !opcode) return std::nullopt;

  const OpcodeInfo& row = info(*opcode);
  Instruction in{.opcode = *opcode, .encoding = key->promoted ? Encoding::Vop3 : Encoding::Shortest};
  if (row.is_salu()) {
    read_scalar_alu(in, row, first);
  } else if (row.format == Format::Smem) {
    read_scalar_memory(in, first, second);
  } else if (!row.is_valu()) {
    read_vector_memory(in, row, first, second);
  } else if (row.format > Format::Vopc || key->promoted) {
    read_long_vector(in, row, first, second);
  } else {
    read_short_vector(in, row, first, second);
  }
  if (row.dst == Type::None) in.dst = kNone;
  if (!row.has(kCarryOut)) in.carry = kNone;
  for (unsigned i = 0; i < in.src.size(); ++i) {
    if (row.src[i] == Type::None) in.src[i] = kNone;
  }
  if (has_literal(in)) in.literal = second.bits;
  if (!why_illegal(in).empty() || size_in_words(in) > words.size()) return std::nullopt;
  return in;
}

}  // namespace heddle::amdgpu::isa
