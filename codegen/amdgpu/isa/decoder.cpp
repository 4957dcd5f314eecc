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
  Operand vector(unsigned low) const { return vgpr(field(low, 8)); }
};

struct Key {
  Format format;
  uint32_t number;
  bool promoted = false;
};

constexpr size_t kNumbers = 1024;
constexpr uint32_t kScaledNumber =
    128;  // added to the number of a scaled Mfma, which is that of the plain one

std::optional<Opcode> find_opcode(Key key, Generation generation) {
  constexpr size_t kFormats = static_cast<size_t>(Format::Mubuf) + 1;
  const auto index = [](size_t generation, Format format, size_t number) {
    return (generation * kFormats + static_cast<size_t>(format)) * kNumbers + number;
  };
  static const std::vector<Opcode> kByNumber = [&] {
    std::vector<Opcode> table(kGenerationCount * kFormats * kNumbers, Opcode::Count);
    for (size_t i = 0; i < kOpcodeCount; ++i) {
      const OpcodeInfo& row = kOpcodes[i];
      for (size_t g = 0; g < kGenerationCount; ++g) {
        if (row.places[g].number == Place::kMissing) continue;
        const size_t number = row.places[g].number + (row.is_mfma() && row.has(kScaled) ? kScaledNumber : 0);
        table[index(g, row.is_matrix() ? Format::Vop3p : row.places[g].format, number)] =
            static_cast<Opcode>(i);
      }
    }
    return table;
  }();
  const Opcode opcode = kByNumber[index(static_cast<size_t>(generation), key.format, key.number)];
  return opcode == Opcode::Count ? std::nullopt : std::optional(opcode);
}

void to_accumulation(Operand& operand, bool condition) {
  if (condition && operand.is_vgpr()) operand = agpr(operand.index());
}

/// Each format's function fills in all its fields. tidy() then drops the operands that the opcode lacks.
class Decoder {
 public:
  Decoder(std::span<const uint32_t> words, Generation generation) : generation_(generation) {
    for (size_t i = 0; i < std::min(words.size(), words_.size()); ++i) words_[i].bits = words[i];
  }

  /// The instruction may still be illegal, or longer than the words that were given.
  std::optional<Instruction> decode() {
    if (is_rdna(generation_) && words_[0].field(26, 6) == 0x32) return dual();
    const std::optional<Key> key = find_key();
    const std::optional<Opcode> opcode = key ? find_opcode(*key, generation_) : std::nullopt;
    if (!key || !opcode) return std::nullopt;
    in_.opcode = *opcode;
    if (key->promoted) in_.encoding = Encoding::Vop3;
    if (row().is_salu()) {
      scalar_alu();
    } else if (row().format == Format::Smem) {
      scalar_memory();
    } else if (!row().is_valu()) {
      vector_memory();
    } else if (row().is_mfma()) {
      mfma();
    } else if (!is_short(key->format) || key->promoted) {
      long_vector();
    } else {
      short_vector(key->format);
    }
    if (in_.opcode == Opcode::s_waitcnt_vscnt && recoded(in_.dst, generation_) != kNull) return std::nullopt;
    tidy(in_);
    in_.carry = row().has(kCarryOut) ? recoded(in_.carry, generation_) : kNone;
    return with_literal();
  }

 private:
  const OpcodeInfo& row() const { return info(in_.opcode); }
  uint32_t get(Field field) const { return words_[field.low / 32].field(field.low % 32, field.width); }

  void tidy(auto& operation) const {
    const OpcodeInfo& row = info(operation.opcode);
    operation.dst = row.dst == Type::None ? kNone : recoded(operation.dst, generation_);
    for (unsigned i = 0; i < operation.src.size(); ++i) {
      operation.src[i] = row.src[i] == Type::None ? kNone : recoded(operation.src[i], generation_);
    }
  }

  Instruction with_literal() {
    if (has_literal(in_)) in_.literal = words_[size_in_words(in_, generation_) - 1].bits;
    return in_;
  }

  std::optional<Key> find_key() const {
    const Word word = words_[0];
    const bool rdna = is_rdna(generation_);
    if (!word.flag(31)) {
      if (word.field(25, 6) == 0x3f) return Key{Format::Vop1, word.field(9, 8)};
      if (word.field(25, 6) == 0x3e) return Key{Format::Vopc, word.field(17, 8)};
      return Key{Format::Vop2, word.field(25, 6)};
    }
    switch (word.field(23, 9)) {
      case 0x17d: return Key{Format::Sop1, word.field(8, 8)};
      case 0x17e: return Key{Format::Sopc, word.field(16, 7)};
      case 0x17f: return Key{Format::Sopp, word.field(16, 7)};
      default: break;
    }
    if (word.field(28, 4) == 0xb) return Key{Format::Sopk, word.field(23, 5)};
    if (!word.flag(30)) return Key{Format::Sop2, word.field(23, 7)};
    if (word.field(23, 9) == (rdna ? 0x198 : 0x1a7)) {
      const bool scaled = !rdna && word.field(16, 7) == kLoadScales && words_[2].field(23, 9) == 0x1a7;
      return Key{Format::Vop3p, scaled ? kScaledNumber + words_[2].field(16, 7) : word.field(16, 7)};
    }
    if (word.field(26, 6) == (rdna ? 0x35 : 0x34)) return vop3_key(word.field(16, 10));
    if (word.field(26, 6) == (rdna ? 0x3d : 0x30)) {
      return Key{Format::Smem, word.field(generation_ == Generation::Gfx12 ? 13 : 18, 8)};
    }
    for (const MemoryLayout& layout : memory_layouts(generation_)) {
      if (matches(layout)) return Key{layout.format, get(layout.number)};
    }
    return std::nullopt;
  }

  Key vop3_key(uint32_t number) const {
    const uint32_t first_vop1 = promotion_offset(Format::Vop1, generation_);
    if (number >= first_vop1 + 128) return {Format::Vop3, number};
    const Format format = number >= first_vop1 ? Format::Vop1 : number >= 0x100 ? Format::Vop2 : Format::Vopc;
    return {format, number - promotion_offset(format, generation_), true};
  }

  /// A bit outside the fields asks for something that the table lacks, such as the global data share.
  bool matches(const MemoryLayout& l) const {
    std::array<uint32_t, 3> rest = {words_[0].bits, words_[1].bits, l.words > 2 ? words_[2].bits : 0};
    for (const Field field :
         {l.number, l.offset, l.dst, l.src[0], l.src[1], l.src[2], l.src[3], l.accumulation, l.has_address,
          l.sc0, l.sc1, l.nt, l.scope, l.th, l.offen, l.idxen, l.lds}) {
      rest[field.low / 32] &= ~(field.mask() << field.low % 32);
    }
    return rest == l.tag;
  }

  void scalar_alu() {
    const Word first = words_[0];
    in_.dst = first.source(16, 7);
    in_.src = {first.source(0, 8), first.source(8, 8), kLiteral};
    if (row().has(kMiddleLiteral)) std::swap(in_.src[1], in_.src[2]);
    if (row().format == Format::Sopk)
      in_.src[0] = in_.opcode == Opcode::s_setreg_imm32_b32 ? kLiteral : in_.dst;
    if (row().format == Format::Sopk || row().format == Format::Sopp) {
      in_.immediate = row().has(kBranch) ? first.signed_field(16) : static_cast<int32_t>(first.field(0, 16));
    }
    if (row().format == Format::Sop1 && row().has(kImmediate)) in_.immediate = first.byte(0, 8);
    if (in_.opcode == Opcode::s_set_gpr_idx_on) in_.immediate = first.byte(8, 4);
  }

  /// Whether the first source is a marker of DPP. If so, this reads all of `word` but its modifiers.
  bool dpp(Word word) {
    const uint32_t marker = in_.src[0].code;
    if (marker == kDppMarker) {
      in_.dpp = {.control = static_cast<uint16_t>(word.field(8, 9)),
                 .row_mask = word.byte(28, 4),
                 .bank_mask = word.byte(24, 4),
                 .bound_ctrl = word.flag(19),
                 .fetch_inactive = word.flag(18)};
    } else if (marker == kDpp8Marker || marker == kDpp8InactiveMarker) {
      in_.dpp = {.control = Dpp::kEightLanes, .fetch_inactive = marker == kDpp8InactiveMarker};
      in_.immediate = static_cast<int32_t>(word.field(8, 24));
    } else {
      return false;
    }
    in_.dpp.vop3 = std::exchange(in_.encoding, Encoding::Dpp) == Encoding::Vop3;
    in_.src[0] = word.vector(0);
    return true;
  }

  void sdwa(Format format) {
    const Word second = words_[1];
    in_.encoding = Encoding::Sdwa;
    in_.src[0] = second.flag(23) ? second.source(0, 8) : second.vector(0);
    if (second.flag(31)) in_.src[1] = words_[0].source(9, 8);
    if (format != Format::Vopc) {
      in_.sdwa.dst = static_cast<Sdwa::Select>(second.field(8, 3));
      in_.sdwa.unused = static_cast<Sdwa::Unused>(second.field(11, 2));
      in_.clamp = second.flag(13);
      in_.omod = second.byte(14, 2);
    } else if (second.flag(15)) {
      in_.dst = second.source(8, 7);
    }
    for (unsigned i = 0; i < 2 && row().src[i] != Type::None; ++i) {
      const unsigned low = 16 + 8 * i;
      in_.sdwa.src[i] = static_cast<Sdwa::Select>(second.field(low, 3));
      in_.sdwa.sign_extend |= second.field(low + 3, 1) << i;
      in_.neg |= second.field(low + 4, 1) << i;
      in_.abs |= second.field(low + 5, 1) << i;
    }
  }

  static void short_sources(auto& operation, Word word) {
    const OpcodeInfo& row = info(operation.opcode);
    operation.src = {word.source(0, 9), word.vector(9), row.src[2] == Type::Mask ? kVcc : kLiteral};
    if (row.has(kMiddleLiteral)) std::swap(operation.src[1], operation.src[2]);
  }

  void short_vector(Format format) {
    const Word first = words_[0], second = words_[1];
    const Operand mask = is_rdna(generation_) && row().has(kWritesExec) ? kExec : kVcc;
    in_.dst = format == Format::Vopc ? mask : row().has(kScalarDst) ? first.source(17, 8) : first.vector(17);
    in_.carry = kVcc;
    short_sources(in_, first);
    to_accumulation(in_.dst, in_.opcode == Opcode::v_accvgpr_mov_b32);
    to_accumulation(in_.src[0], in_.opcode == Opcode::v_accvgpr_mov_b32);
    if (in_.src[0].code == kSdwaMarker) sdwa(format);
    if (dpp(second) && in_.dpp.control != Dpp::kEightLanes) {
      in_.neg = second.field(20, 1) | second.field(22, 1) << 1;
      in_.abs = second.field(21, 1) | second.field(23, 1) << 1;
    }
    const unsigned halves = is_rdna(generation_) ? half_operands(in_.opcode) : 0;
    for (unsigned i = 0; i < 4; ++i) {
      Operand& operand = i == 3 ? in_.dst : in_.src[i];
      if ((halves >> i & 1) == 0 || !operand.is_vgpr() || operand.index() < 128) continue;
      operand = vgpr(operand.index() - 128);
      in_.op_sel |= 1U << i;
    }
  }

  void long_vector() {
    const Word first = words_[0], second = words_[1];
    in_.dst = row().has(kScalarDst) ? first.source(0, 8) : first.vector(0);
    in_.src = {second.source(0, 9), second.source(9, 9), second.source(18, 9)};
    if (is_rdna(generation_)) dpp(words_[2]);
    in_.clamp = first.flag(15);
    in_.neg = second.byte(29, 3);
    if (row().format >= Format::Vop3p) {
      to_accumulation(in_.dst, in_.opcode == Opcode::v_accvgpr_write_b32);
      to_accumulation(in_.src[0], in_.opcode == Opcode::v_accvgpr_read_b32);
      (row().has(kMix) ? in_.abs : in_.neg_hi) = first.byte(8, 3);
      in_.op_sel = first.byte(11, 3);
      if (selects_high_halves(row())) in_.op_sel_hi = second.field(27, 2) | first.field(14, 1) << 2;
      return;
    }
    in_.omod = second.byte(27, 2);
    if (row().has(kCarryOut)) {
      in_.carry = first.source(8, 7);
    } else {
      in_.abs = first.byte(8, 3);
      in_.op_sel = first.byte(11, 4);
    }
    if (selects_byte(in_.opcode)) in_.op_sel = (in_.op_sel & 12) | reversed_pair(in_.op_sel);
    if (row().has(kImmediate)) {
      in_.immediate =
          std::exchange(in_.neg, 0) | std::exchange(in_.abs, 0) << 3 | std::exchange(in_.omod, 0) << 6;
    }
  }

  void mfma() {
    const bool scaled = row().has(kScaled);
    const Word first = words_[scaled ? 2 : 0], second = words_[scaled ? 3 : 1];
    in_.dst = first.vector(0);
    in_.src = {second.source(0, 9), second.source(9, 9), second.source(18, 9), words_[1].source(0, 9),
               words_[1].source(9, 9)};
    to_accumulation(in_.dst, first.flag(15));
    to_accumulation(in_.src[0], second.flag(27));
    to_accumulation(in_.src[1], second.flag(28));
    to_accumulation(in_.src[2], first.flag(15));
    in_.cbsz = first.byte(8, 3);
    in_.abid = first.byte(11, 4) ^ static_cast<unsigned>(scaled);  // its low bit turns the scales on
    in_.blgp = second.byte(29, 3);
    if (!scaled) return;
    in_.op_sel = words_[0].field(11, 1) | words_[1].field(27, 1) << 1 | words_[0].field(12, 1) << 2 |
                 words_[1].field(28, 1) << 3;
  }

  std::optional<Instruction> dual() {
    const Word first = words_[0], second = words_[1];
    if (first.field(17, 5) >= kDualOpcodes.size()) return std::nullopt;
    in_.encoding = Encoding::Dual;
    in_.opcode = kDualOpcodes[first.field(22, 4)];
    in_.partner.opcode = kDualOpcodes[first.field(17, 5)];
    if (in_.opcode == Opcode::Count || in_.partner.opcode == Opcode::Count) return std::nullopt;
    in_.dst = second.vector(24);
    in_.partner.dst = vgpr(2 * second.field(17, 7) + 1 - second.field(24, 1));
    short_sources(in_, first);
    short_sources(in_.partner, second);
    tidy(in_);
    tidy(in_.partner);
    return with_literal();
  }

  void scalar_memory() {
    const Word first = words_[0], second = words_[1];
    in_.dst = first.source(6, 7);
    if (row().access == Access::None) return;
    in_.src = {sgpr(first.field(0, 6) * 2), second.source(25, 7)};
    in_.immediate = second.signed_field(generation_ == Generation::Gfx12 ? 24 : 21);
    if (generation_ == Generation::Gfx12) {
      in_.scope = first.byte(21, 2);
      in_.th = first.byte(23, 2);
    } else if (generation_ == Generation::Gfx11) {
      in_.sc0 = first.flag(14);
      in_.sc1 = first.flag(13);
    } else {
      in_.sc0 = first.flag(16);
      if (!first.flag(17)) in_.immediate = 0;
      if (!first.flag(14)) in_.src[1] = first.flag(17) ? kNone : second.source(0, 7);
    }
    if (is_rdna(generation_) && recoded(in_.src[1], generation_) == kNull) in_.src[1] = kNone;
  }

  void vector_memory() {
    const Format format = row().format;
    const MemoryLayout& layout = memory_layout(format, generation_);
    const auto data = [&](Field field) {
      return get(layout.accumulation) != 0 ? agpr(get(field)) : vgpr(get(field));
    };
    const Word offset{get(layout.offset)};
    in_.immediate = offset_range(format, generation_).min < 0 ? offset.signed_field(layout.offset.width)
                                                              : static_cast<int32_t>(offset.bits);
    in_.dst = data(layout.dst);
    in_.src = {vgpr(get(layout.src[0])), data(layout.src[1]), data(layout.src[2]), sgpr(get(layout.src[3]))};
    if (swaps_data(row(), generation_)) std::swap(in_.src[1], in_.src[2]);
    if (format == Format::Ds) return;

    in_.sc0 = get(layout.sc0) != 0;
    in_.sc1 = get(layout.sc1) != 0;
    in_.nt = get(layout.nt) != 0;
    in_.scope = get(layout.scope);
    in_.th = get(layout.th);
    in_.offen = get(layout.offen) != 0;
    in_.idxen = get(layout.idxen) != 0;
    in_.lds = get(layout.lds) != 0;
    const uint32_t scalar = get(layout.src[2]) << layout.resource_shift;
    in_.src[2] = format != Format::Mubuf && scalar == no_scalar_address(generation_) ? kNone : sgpr(scalar);
    if (format == Format::Mubuf && !in_.offen && !in_.idxen) in_.src[0] = kNone;
    if (format == Format::Scratch) {
      const bool has_address =
          layout.has_address.width != 0 ? get(layout.has_address) != 0 : in_.src[2].is_none();
      if (!has_address) in_.src[0] = kNone;
    }
    if (in_.lds) in_.dst = kNone;
    if (!row().is_atomic()) return;
    if (!std::exchange(in_.sc0, false) && in_.th % 2 == 0) in_.dst = kNone;
    in_.th &= ~1U;
  }

  std::array<Word, kMaxWords> words_;
  Generation generation_;
  Instruction in_;
};

}  // namespace

std::optional<Instruction> decode(std::span<const uint32_t> words, Generation generation) {
  const std::optional<Instruction> in = Decoder(words, generation).decode();
  if (!in || !why_illegal(*in, generation).empty() || size_in_words(*in, generation) > words.size())
    return std::nullopt;
  return in;
}

}  // namespace heddle::amdgpu::isa
