#include <fmt/format.h>

#include "amdgpu/isa/encoding.hpp"
#include "amdgpu/isa/fields.hpp"
#include "heddle/error.hpp"

namespace heddle::amdgpu::isa {
namespace {

uint32_t bit(unsigned mask, unsigned which) { return mask >> which & 1; }
template <class T>
uint32_t at(T value, unsigned shift) {
  return static_cast<uint32_t>(value) << shift;
}

/// Appends the words of one legal instruction.
class Encoder {
 public:
  Encoder(const Instruction& instruction, Generation generation, std::vector<uint32_t>& words)
      : in_(instruction),
        row_(info(in_.opcode)),
        place_(row_.on(generation)),
        generation_(generation),
        words_(words) {}

  void encode() {
    if (row_.format == Format::Smem) return scalar_memory();
    if (row_.format > Format::Smem) return vector_memory();
    if (row_.is_mfma()) return mfma();
    if (row_.is_salu()) {
      add(scalar_alu_word());
    } else if (in_.encoding == Encoding::Dual) {
      dual();
    } else if (!is_short(place_.format) || is_promoted(in_, generation_)) {
      long_vector();
    } else {
      short_vector();
    }
    if (has_literal(in_)) add(stored_literal(in_));
  }

 private:
  void add(uint32_t word) { words_.push_back(word); }

  uint32_t index8(Operand operand) const {
    return operand.is_none() ? 0 : recoded(operand, generation_).index();
  }
  uint32_t source9(Operand operand) const {
    return operand.is_vector() ? 256 + operand.index() : index8(operand);
  }

  uint32_t scalar_alu_word() const {
    const uint32_t sources = index8(in_.src[0]) | index8(in_.src[row_.has(kMiddleLiteral) ? 2 : 1]) << 8;
    const uint32_t immediate = in_.immediate & 0xffff;
    switch (place_.format) {
      case Format::Sop1:
        return 0xbe800000 | index8(in_.dst) << 16 | at(place_.number, 8) |
               (row_.has(kImmediate) ? immediate : sources);
      case Format::Sop2: return 0x80000000 | at(place_.number, 23) | index8(in_.dst) << 16 | sources;
      case Format::Sopk: {
        const Operand named = in_.opcode == Opcode::s_waitcnt_vscnt ? kNull
                              : in_.src[0].is_scalar()              ? in_.src[0]
                                                                    : in_.dst;
        return 0xb0000000 | at(place_.number, 23) | index8(named) << 16 | immediate;
      }
      case Format::Sopc:
        return 0xbf000000 | at(place_.number, 16) | sources |
               (in_.opcode == Opcode::s_set_gpr_idx_on ? (immediate & 15) << 8 : 0);
      default: return 0xbf800000 | at(place_.number, 16) | immediate;
    }
  }

  uint32_t dpp_marker() const {
    if (in_.dpp.control != Dpp::kEightLanes) return kDppMarker;
    return in_.dpp.fetch_inactive ? kDpp8InactiveMarker : kDpp8Marker;
  }

  uint32_t dpp_word(uint32_t source, unsigned neg, unsigned abs) const {
    const Dpp& dpp = in_.dpp;
    if (dpp.control == Dpp::kEightLanes) return source | at(in_.immediate, 8);
    return source | at(dpp.control, 8) | at(dpp.fetch_inactive, 18) | at(dpp.bound_ctrl, 19) |
           bit(neg, 0) << 20 | bit(abs, 0) << 21 | bit(neg, 1) << 22 | bit(abs, 1) << 23 |
           at(dpp.bank_mask, 24) | at(dpp.row_mask, 28);
  }

  uint32_t sdwa_word() const {
    uint32_t word = index8(in_.src[0]);
    if (place_.format != Format::Vopc) {
      word |= at(in_.sdwa.dst, 8) | at(in_.sdwa.unused, 11) | at(in_.clamp, 13) | at(in_.omod, 14);
    } else if (in_.dst != kVcc) {
      word |= index8(in_.dst) << 8 | 1U << 15;
    }
    for (unsigned i = 0; i < 2 && !in_.src[i].is_none(); ++i) {
      const uint32_t field = at(in_.sdwa.src[i], 0) | bit(in_.sdwa.sign_extend, i) << 3 |
                             bit(in_.neg, i) << 4 | bit(in_.abs, i) << 5 | at(!in_.src[i].is_vgpr(), 7);
      word |= field << (16 + 8 * i);
    }
    return word;
  }

  void short_vector() {
    // The top bit of a 16-bit operand's register number picks the half.
    const auto half = [&](unsigned operand) { return bit(in_.op_sel, operand) << 7; };
    const unsigned second = row_.has(kMiddleLiteral) ? 2 : 1;
    const uint32_t dst = (index8(in_.dst) | half(3)) << 17;
    uint32_t word = in_.encoding == Encoding::Dpp    ? dpp_marker()
                    : in_.encoding == Encoding::Sdwa ? kSdwaMarker
                                                     : source9(in_.src[0]) | half(0);
    word |= (index8(in_.src[second]) | half(second)) << 9;
    switch (place_.format) {
      case Format::Vop1: add(word | 0x7e000000 | dst | at(place_.number, 9)); break;
      case Format::Vop2: add(word | at(place_.number, 25) | dst); break;
      default: add(word | 0x7c000000 | at(place_.number, 17)); break;
    }
    if (in_.encoding == Encoding::Dpp) add(dpp_word(index8(in_.src[0]) | half(0), in_.neg, in_.abs));
    if (in_.encoding == Encoding::Sdwa) add(sdwa_word());
  }

  void long_vector() {
    const bool has_dpp = in_.encoding == Encoding::Dpp;
    const unsigned op_sel = selects_byte(in_.opcode) ? reversed_pair(in_.op_sel) : in_.op_sel;
    uint32_t first = index8(in_.dst) | at(in_.clamp, 15) | at(op_sel, 11) | at(in_.abs | in_.neg_hi, 8);
    uint32_t second = (has_dpp ? dpp_marker() : source9(in_.src[0])) | source9(in_.src[1]) << 9 |
                      source9(in_.src[2]) << 18 | at(in_.neg, 29);
    if (place_.format >= Format::Vop3p) {
      const unsigned high = selects_high_halves(row_) ? in_.op_sel_hi | (in_.src[2].is_none() ? 4U : 0U) : 7;
      first |= (is_rdna(generation_) ? 0xcc000000 : 0xd3800000) | at(place_.number, 16) | bit(high, 2) << 14;
      second |= (high & 3) << 27;
    } else {
      first |= (is_rdna(generation_) ? 0xd4000000 : 0xd0000000) |
               (place_.number + promotion_offset(place_.format, generation_)) << 16 | index8(in_.carry) << 8;
      second |= at(in_.omod, 27);
    }
    if (row_.has(kImmediate)) {  // v_bitop3 keeps its table in neg, abs and omod
      first |= at(in_.immediate >> 3 & 7, 8);
      second |= at(in_.immediate & 7, 29) | at(in_.immediate >> 6, 27);
    }
    add(first);
    add(second);
    if (has_dpp) add(dpp_word(index8(in_.src[0]), 0, 0));
  }

  void mfma() {
    if (row_.has(kScaled)) {
      add(0xd3800000 | kLoadScales << 16 | bit(in_.op_sel, 0) << 11 | bit(in_.op_sel, 2) << 12);
      add(source9(in_.src[3]) | source9(in_.src[4]) << 9 | bit(in_.op_sel, 1) << 27 |
          bit(in_.op_sel, 3) << 28);
    }
    add(0xd3800000 | at(place_.number, 16) | at(in_.dst.is_agpr(), 15) |
        at(row_.has(kScaled) ? 1 : in_.abid, 11) | at(in_.cbsz, 8) | in_.dst.index());
    add(source9(in_.src[0]) | source9(in_.src[1]) << 9 | source9(in_.src[2]) << 18 |
        at(in_.src[0].is_agpr(), 27) | at(in_.src[1].is_agpr(), 28) | at(in_.blgp, 29));
  }

  void dual() {
    const auto sources = [&](const auto& operation) {
      return source9(operation.src[0]) |
             index8(operation.src[info(operation.opcode).has(kMiddleLiteral) ? 2 : 1]) << 9;
    };
    add(0xc8000000 | at(dual_number(in_.opcode), 22) | at(dual_number(in_.partner.opcode), 17) |
        sources(in_));
    add(in_.dst.index() << 24 | in_.partner.dst.index() / 2 << 17 | sources(in_.partner));
  }

  void scalar_memory() {
    const uint32_t registers = index8(in_.dst) << 6 | index8(in_.src[0]) >> 1;
    const bool loads = row_.access != Access::None, has_register = !in_.src[1].is_none();
    if (is_rdna(generation_)) {
      const bool gfx12 = generation_ == Generation::Gfx12;
      add(0xf4000000 | registers | at(place_.number, gfx12 ? 13 : 18) | at(in_.sc0, 14) | at(in_.sc1, 13) |
          at(in_.scope, 21) | at(in_.th, 23));
      add((in_.immediate & (gfx12 ? 0xffffff : 0x1fffff)) |
          index8(has_register || !loads ? in_.src[1] : kNull) << 25);
      return;
    }
    const bool has_offset = loads && (!has_register || in_.immediate != 0);
    add(0xc0000000 | registers | at(place_.number, 18) | at(has_offset, 17) | at(in_.sc0, 16) |
        at(has_offset && has_register, 14));
    add((in_.immediate & 0x1fffff) | index8(in_.src[1]) << (has_offset ? 25 : 0));
  }

  void vector_memory() {
    const MemoryLayout& layout = memory_layout(row_.format, generation_);
    std::array<uint32_t, 3> words = layout.tag;
    const auto put = [&](Field field, auto value) {
      words[field.low / 32] |= (at(value, 0) & field.mask()) << field.low % 32;
    };
    const bool swaps = swaps_data(row_, generation_);
    const bool lacks_scalar =
        in_.src[2].is_none() && (row_.format == Format::Global || row_.format == Format::Scratch ||
                                 (row_.format == Format::Flat && is_rdna(generation_)));
    put(layout.number, place_.number);
    put(layout.offset, in_.immediate);
    put(layout.dst, index8(in_.dst));
    put(layout.src[0], index8(in_.src[0]));
    put(layout.src[1], index8(in_.src[swaps ? 2 : 1]));
    put(layout.src[2], lacks_scalar ? no_scalar_address(generation_)
                                    : index8(in_.src[swaps ? 1 : 2]) >> layout.resource_shift);
    put(layout.accumulation, in_.dst.is_agpr() || in_.src[1].is_agpr());
    if (row_.is_vmem()) {
      put(layout.src[3], index8(in_.src[3]));
      put(layout.has_address, !in_.src[0].is_none());
      put(layout.sc0, stored_sc0(in_));
      put(layout.sc1, in_.sc1);
      put(layout.nt, in_.nt);
      put(layout.scope, in_.scope);
      put(layout.th, stored_th(in_));
      put(layout.offen, in_.offen);
      put(layout.idxen, in_.idxen);
      put(layout.lds, in_.lds);
    }
    for (unsigned i = 0; i < layout.words; ++i) add(words[i]);
  }

  const Instruction& in_;
  const OpcodeInfo& row_;
  Place place_;
  Generation generation_;
  std::vector<uint32_t>& words_;
};

}  // namespace

unsigned size_in_words(const Instruction& instruction, Generation generation) {
  const OpcodeInfo& row = info(instruction.opcode);
  if (row.format >= Format::Smem) return row.is_vmem() && generation == Generation::Gfx12 ? 3 : 2;
  if (row.is_mfma()) return row.has(kScaled) ? 4 : 2;
  const Encoding encoding = instruction.encoding;
  const bool is_long = row.is_valu() && (encoding == Encoding::Dual || !is_short(row.on(generation).format) ||
                                         is_promoted(instruction, generation));
  const bool has_suffix = encoding == Encoding::Dpp || encoding == Encoding::Sdwa || has_literal(instruction);
  return (is_long ? 2 : 1) + (has_suffix ? 1 : 0);
}

void encode(const Instruction& instruction, std::vector<uint32_t>& words, Generation generation) {
  if (const std::string_view why = why_illegal(instruction, generation); !why.empty()) {
    throw InternalError(fmt::format("cannot encode `{}`: {}", to_text(instruction, generation), why));
  }
  Encoder(instruction, generation, words).encode();
}

}  // namespace heddle::amdgpu::isa
