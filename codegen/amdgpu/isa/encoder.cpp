#include <fmt/format.h>

#include "amdgpu/isa/encoding.hpp"
#include "amdgpu/isa/fields.hpp"
#include "heddle/error.hpp"

namespace heddle::amdgpu::isa {
namespace {

struct Words {
  uint32_t first = 0;
  uint32_t second = 0;
};

uint32_t index8(Operand operand) { return operand.is_none() ? 0 : operand.index(); }
uint32_t source9(Operand operand) { return operand.is_vector() ? 256 + operand.index() : index8(operand); }
uint32_t bit(unsigned mask, unsigned which) { return mask >> which & 1; }
template <class T>
uint32_t at(T value, unsigned shift) {
  return static_cast<uint32_t>(value) << shift;
}

uint32_t scalar_alu_word(const Instruction& in, const OpcodeInfo& row) {
  const uint32_t sources = index8(in.src[0]) | index8(in.src[1]) << 8;
  const uint32_t immediate = in.immediate & 0xffff;
  switch (row.format) {
    case Format::Sop1: return 0xbe800000 | index8(in.dst) << 16 | at(row.number, 8) | sources;
    case Format::Sop2: return 0x80000000 | at(row.number, 23) | index8(in.dst) << 16 | sources;
    case Format::Sopk:
      return 0xb0000000 | at(row.number, 23) | index8(in.src[0].is_scalar() ? in.src[0] : in.dst) << 16 |
             immediate;
    case Format::Sopc:
      return 0xbf000000 | at(row.number, 16) | sources |
             (in.opcode == Opcode::s_set_gpr_idx_on ? (immediate & 15) << 8 : 0);
    default: return 0xbf800000 | at(row.number, 16) | immediate;
  }
}

uint32_t dpp_word(const Instruction& in) {
  return index8(in.src[0]) | at(in.dpp.control, 8) | at(in.dpp.bound_ctrl, 19) | bit(in.neg, 0) << 20 |
         bit(in.abs, 0) << 21 | bit(in.neg, 1) << 22 | bit(in.abs, 1) << 23 | at(in.dpp.bank_mask, 24) |
         at(in.dpp.row_mask, 28);
}

uint32_t sdwa_word(const Instruction& in, const OpcodeInfo& row) {
  uint32_t word = index8(in.src[0]);
  if (row.format != Format::Vopc) {
    word |= at(in.sdwa.dst, 8) | at(in.sdwa.unused, 11) | at(in.clamp, 13) | at(in.omod, 14);
  } else if (in.dst != kVcc) {
    word |= index8(in.dst) << 8 | 1U << 15;
  }
  for (unsigned i = 0; i < 2 && !in.src[i].is_none(); ++i) {
    const uint32_t field = at(in.sdwa.src[i], 0) | bit(in.sdwa.sign_extend, i) << 3 | bit(in.neg, i) << 4 |
                           bit(in.abs, i) << 5 | at(!in.src[i].is_vgpr(), 7);
    word |= field << (16 + 8 * i);
  }
  return word;
}

Words short_vector_words(const Instruction& in, const OpcodeInfo& row) {
  Words words{source9(in.src[0]), stored_literal(in)};
  if (in.encoding == Encoding::Dpp) words = {kDppMarker, dpp_word(in)};
  if (in.encoding == Encoding::Sdwa) words = {kSdwaMarker, sdwa_word(in, row)};
  const uint32_t second_source = index8(in.src[has_middle_literal(in.opcode) ? 2 : 1]) << 9;
  switch (row.format) {
    case Format::Vop1: words.first |= 0x7e000000 | index8(in.dst) << 17 | at(row.number, 9); break;
    case Format::Vop2: words.first |= at(row.number, 25) | index8(in.dst) << 17 | second_source; break;
    default: words.first |= 0x7c000000 | at(row.number, 17) | second_source; break;
  }
  return words;
}

Words long_vector_words(const Instruction& in, const OpcodeInfo& row) {
  Words words{index8(in.dst), source9(in.src[0]) | source9(in.src[1]) << 9 | source9(in.src[2]) << 18};
  if (row.is_mfma()) {
    words.first |=
        0xd3800000 | at(row.number, 16) | at(in.dst.is_agpr(), 15) | at(in.abid, 11) | at(in.cbsz, 8);
    words.second |= at(in.src[0].is_agpr(), 27) | at(in.src[1].is_agpr(), 28) | at(in.blgp, 29);
    return words;
  }
  words.first |= at(in.clamp, 15) | at(in.op_sel, 11) | at(in.abs | in.neg_hi, 8);
  words.second |= at(in.neg, 29);
  if (row.format == Format::Vop3p) {
    const unsigned high = selects_high_halves(row) ? in.op_sel_hi | (in.src[2].is_none() ? 4U : 0U) : 7;
    words.first |= 0xd3800000 | at(row.number, 16) | bit(high, 2) << 14;
    words.second |= (high & 3) << 27;
  } else {
    words.first |= 0xd0000000 | (row.number + promotion_offset(row.format)) << 16 | index8(in.carry) << 8;
    words.second |= at(in.omod, 27);
  }
  return words;
}

Words scalar_memory_words(const Instruction& in, const OpcodeInfo& row) {
  const uint32_t first = 0xc0000000 | at(row.number, 18) | index8(in.dst) << 6 | index8(in.src[0]) >> 1;
  if (row.access == Access::None) return {first, 0};
  const bool has_register = !in.src[1].is_none();
  if (has_register && in.immediate == 0) return {first | at(in.sc0, 16), index8(in.src[1])};
  return {first | 1U << 17 | at(in.sc0, 16) | at(has_register, 14),
          (in.immediate & 0x1fffff) | index8(in.src[1]) << 25};
}

Words vector_memory_words(const Instruction& in, const OpcodeInfo& row) {
  const bool accumulation = in.dst.is_agpr() || in.src[1].is_agpr();
  const uint32_t address = index8(in.src[0]);
  const uint32_t data = index8(in.src[1]) << 8;
  if (row.format == Format::Ds) {
    return {0xd8000000 | at(accumulation, 25) | at(row.number, 17) | at(in.immediate, 0),
            address | data | index8(in.src[2]) << 16 | index8(in.dst) << 24};
  }
  const uint32_t common = at(row.number, 18) | at(in.nt, 17) | (in.immediate & 0x1fff);
  if (row.format == Format::Mubuf) {
    return {0xe0000000 | common | at(in.lds, 16) | at(in.sc1, 15) | at(stored_sc0(in), 14) |
                at(in.idxen, 13) | at(in.offen, 12),
            address | data | index8(in.dst) << 8 | index8(in.src[2]) / 4 << 16 | at(accumulation, 23) |
                index8(in.src[3]) << 24};
  }
  const bool scratch = row.format == Format::Scratch;
  const uint32_t segment = scratch ? 1 : row.format == Format::Global ? 2 : 0;
  const uint32_t scalar = segment != 0 && in.src[2].is_none() ? kNoScalarAddress : index8(in.src[2]);
  return {0xdc000000 | common | at(in.sc1, 25) | at(stored_sc0(in), 16) | segment << 14 |
              at(scratch && !in.src[0].is_none(), 13),
          address | data | scalar << 16 | at(accumulation, 23) | index8(in.dst) << 24};
}

Words words_of(const Instruction& in, const OpcodeInfo& row) {
  if (row.is_salu()) return {scalar_alu_word(in, row), in.literal};
  if (row.format == Format::Smem) return scalar_memory_words(in, row);
  if (!row.is_valu()) return vector_memory_words(in, row);
  return row.format > Format::Vopc || is_promoted(in) ? long_vector_words(in, row)
                                                      : short_vector_words(in, row);
}

}  // namespace

unsigned size_in_words(const Instruction& instruction) {
  const OpcodeInfo& row = info(instruction.opcode);
  if (row.format > Format::Vopc || has_literal(instruction)) return 2;
  return row.is_valu() && (instruction.encoding != Encoding::Shortest || is_promoted(instruction)) ? 2 : 1;
}

void encode(const Instruction& instruction, std::vector<uint32_t>& words) {
  if (const std::string_view why = why_illegal(instruction); !why.empty()) {
    throw InternalError(fmt::format("cannot encode `{}`: {}", to_text(instruction), why));
  }
  const Words encoded = words_of(instruction, info(instruction.opcode));
  words.push_back(encoded.first);
  if (size_in_words(instruction) == 2) words.push_back(encoded.second);
}

}  // namespace heddle::amdgpu::isa
