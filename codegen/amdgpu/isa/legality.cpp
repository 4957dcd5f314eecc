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

bool exists(Operand first, unsigned count, Generation generation) {
  const bool rdna = is_rdna(generation);
  if (first.is_vector()) {
    return first.index() + count <= 256 && (rdna ? first.is_vgpr() : count == 1 || first.index() % 2 == 0);
  }
  if (count == 1 && first.code < Operand::kSgprs) return true;
  if (first == kNull) return rdna && count <= 2;
  if (first.code % (count > 2 ? 4 : count) != 0) return false;
  const auto within = [&](Operand start, unsigned size) {
    return first.code >= start.code && first.code + count <= start.code + size;
  };
  return within(sgpr(0), sgpr_count(generation)) || within(kVcc, 2) || within(kExec, 2) || within(kM0, 1) ||
         within(ttmp(0), 16) || (generation == Generation::Gfx90a && within(kFlatScratch, 2));
}

bool is_dpp_control(unsigned control, Generation generation) {
  if (control < Dpp::kRowShl) return true;
  if (control < Dpp::kWaveShl1) return control % 16 != 0;
  if (control == Dpp::kRowMirror || control == Dpp::kRowHalfMirror || control / 16 == Dpp::kRowNewBcast / 16)
    return true;
  if (is_rdna(generation)) return control / 16 == Dpp::kRowXmask / 16 || control == Dpp::kEightLanes;
  return control < Dpp::kRowMirror ? control % 4 == 0 : control <= Dpp::kRowBcast31;
}

/// What each operand of an instruction may be, where the table gives it a type.
struct Slots {
  unsigned dst = kAbsent;
  std::array<unsigned, kMaxSources> src = {kAbsent, kAbsent, kAbsent, kAbsent, kAbsent};
};

Reason unless(bool fits, Reason why) { return fits ? Reason() : why; }

class Checker {
 public:
  Checker(const Instruction& instruction, Generation generation)
      : in_(instruction),
        row_(info(in_.opcode)),
        format_(row_.on(generation).format),
        generation_(generation),
        rdna_(is_rdna(generation)) {}

  Reason check() const {
    if (in_.encoding == Encoding::Dual) return check_dual();
    if (!has(generation_, in_.opcode)) return "this generation has no such instruction";
    if (const Reason why = check_operands(); !why.empty()) return why;
    if (!row_.is_valu() && in_.encoding != Encoding::Shortest) return "it has one form";
    if (row_.is_salu()) return check_immediate();
    if (!row_.is_valu()) return check_memory();
    if (row_.is_matrix()) return check_matrix();
    if (in_.dst == kM0 || in_.carry == kM0) return "vector instructions cannot write M0";
    if (rdna_ && row_.has(kWritesExec) && in_.dst != kExec) return "v_cmpx writes only EXEC";
    if (row_.has(kImmediate) && (in_.immediate < 0 || in_.immediate > 255))
      return "the immediate is out of range";
    if (const Reason why = check_form(); !why.empty()) return why;
    if (const Reason why = check_modifiers(); !why.empty()) return why;
    if (has_literal(in_) && !can_spell_literal()) return "the assembler takes no such literal there";
    return check_constant_bus();
  }

 private:
  Slots matrix_slots() const {
    if (row_.is_wmma()) return {kVgpr, {kVgpr, kVgpr, kVgpr | kInline}};

    return {kVector, {kVector, kVector, (kind_of(in_.dst) & kVector) | kInline, kVgpr, kVgpr}};
  }

  Slots vector_alu_slots() const {
    const unsigned dst = row_.has(kScalarDst) ? kScalar : kVgpr;
    const unsigned uniform = rdna_ ? kUniform | kLiteralValue : kUniform;
    const unsigned any = kVgpr | uniform;
    switch (in_.opcode) {
      case Opcode::v_readfirstlane_b32:
      case Opcode::v_movrels_b32: return {dst, {kVgpr}};
      case Opcode::v_readlane_b32: return {dst, {kVgpr, kScalar | kInline}};
      case Opcode::v_writelane_b32: return {dst, {uniform, kScalar | kInline}};
      case Opcode::v_permlane16_b32:
      case Opcode::v_permlanex16_b32: return {dst, {kVgpr, uniform, uniform}};
      case Opcode::v_accvgpr_mov_b32: return {kAgpr, {kAgpr}};
      case Opcode::v_accvgpr_read_b32: return {kVgpr, {kAgpr}};
      case Opcode::v_accvgpr_write_b32: return {kAgpr, {any}};
      default: break;
    }
    const unsigned beside_literal = rdna_ ? any : kVgpr | kInline | kLiteralValue;
    if (row_.has(kMiddleLiteral)) return {dst, {beside_literal, kLiteralValue, kVgpr}};
    if (row_.has(kLastLiteral)) return {dst, {beside_literal, kVgpr, kLiteralValue}};
    if (row_.has(kWritesSource)) return {dst, {kVgpr}};
    if (row_.has(kScalarDst) && row_.has(kTranscendental))
      return {in_.dst.code < kExec.code ? dst : 0, {uniform}};
    if (row_.src[0] >= Type::B192) return {dst, {kVgpr, row_.src[1] >= Type::B192 ? kVgpr : any, any}};
    const bool takes_mask = row_.src[2] == Type::Mask;
    if (in_.encoding == Encoding::Dpp) return {dst, {kVgpr, kVgpr, takes_mask ? kScalar : kVgpr | kUniform}};
    const bool is_brief =
        is_short(format_) && in_.encoding != Encoding::Sdwa && !is_promoted(in_, generation_);
    return {dst, {is_brief ? any | kLiteralValue : any, any, takes_mask ? kScalar : any}};
  }

  Slots slots() const {
    // One bit says whether a memory instruction's data and result are accumulation registers.
    const unsigned data = in_.dst.is_agpr() || in_.src[1].is_agpr() ? kAgpr : kVgpr;
    const unsigned result = in_.lds ? kAbsent : row_.is_atomic() ? data | kAbsent : data;
    constexpr unsigned kAnyScalar = kUniform | kLiteralValue;
    switch (format_) {
      case Format::Sopk:
        return {kScalar, {in_.opcode == Opcode::s_setreg_imm32_b32 ? kLiteralValue : kScalar}};
      case Format::Sop1:
        if (in_.opcode == Opcode::s_barrier_signal)
          return {kAbsent, {in_.src[0].code <= small_integer(-16).code ? kInline : 0}};
        if (row_.has(kBranch) || in_.opcode == Opcode::s_movrels_b32 || in_.opcode == Opcode::s_movrels_b64) {
          return {kScalar, {kScalar}};
        }
        [[fallthrough]];
      case Format::Sop2:
      case Format::Sopc:
      case Format::Sopp:
        if (row_.has(kMiddleLiteral)) return {kScalar, {kAnyScalar, kLiteralValue, kAnyScalar}};
        return {kScalar, {kAnyScalar, kAnyScalar, kLiteralValue}};
      case Format::Smem: return {kScalar, {kScalar, kScalar | kAbsent}};
      case Format::Ds: return {data, {kVgpr, data, data}};
      case Format::Flat:
      case Format::Global: return {result, {kVgpr, data, kScalar | kAbsent}};
      case Format::Scratch: return {result, {kVgpr | kAbsent, data, kScalar | kAbsent}};
      case Format::Mubuf:
        return {result,
                {in_.offen || in_.idxen ? kVgpr : kAbsent, data, kScalar,
                 generation_ == Generation::Gfx12 ? kScalar : kScalar | kInline}};
      case Format::Mfma:
      case Format::Wmma: return matrix_slots();
      default: return vector_alu_slots();
    }
  }

  Reason check_operand(Operand operand, Type type, unsigned count, unsigned allowed) const {
    const unsigned kind = kind_of(operand);
    if ((kind & (type == Type::None ? kAbsent : allowed)) == 0) {
      return operand.is_literal() ? "this form takes no literal there"
                                  : "an operand is missing, extra or of the wrong kind";
    }
    if (kind == kStatus)
      return unless(!rdna_ || (operand != kVccz && operand != kExecz), "RDNA has no VCCZ or EXECZ");
    return unless(!operand.is_register() || exists(operand, count, generation_),
                  "a register is misaligned or does not exist");
  }

  Reason check_operands() const {
    const Slots allowed = slots();
    Reason why = check_operand(in_.dst, row_.dst, registers(row_.dst, generation_), allowed.dst);
    if (why.empty() && (row_.has(kCarryOut) || !in_.carry.is_none())) {
      why = check_operand(in_.carry, row_.has(kCarryOut) ? Type::Mask : Type::None,
                          registers(Type::Mask, generation_), kScalar);
    }
    for (unsigned i = 0; i < in_.src.size() && why.empty(); ++i) {
      if (in_.src[i].is_none() && row_.src[i] == Type::None) continue;
      why = check_operand(in_.src[i], row_.src[i], source_registers(in_, i, generation_), allowed.src[i]);
    }
    return why;
  }

  Reason check_immediate() const {
    const bool is_byte = format_ == Format::Sop1;
    const int32_t max = is_byte ? 0xff : row_.has(kBranch) ? 0x7fff : 0xffff;
    return unless(in_.immediate >= (is_byte ? 0 : -0x8000) && in_.immediate <= max,
                  "the immediate is out of range");
  }

  Reason check_constant_bus() const {
    const auto width = [&](unsigned i) { return registers(row_.src[i], generation_); };
    unsigned used = row_.has(kReadsVcc | kReadsM0) ? 1 : 0;
    for (unsigned i = 0; i < 3; ++i) {
      const Operand source = in_.src[i];
      if ((kind_of(source) & (kScalar | kStatus | kLiteralValue)) == 0 || source == kNull) continue;
      if (in_.opcode == Opcode::v_writelane_b32 && i == 1 && source == kM0) continue;
      bool repeats = false;
      for (unsigned j = 0; j < i; ++j) repeats = repeats || (in_.src[j] == source && width(j) == width(i));
      if (!repeats || (row_.src[i] == Type::Mask && source == kVcc)) ++used;
    }
    return unless(used <= constant_bus_width(in_.opcode, generation_), "it has too many scalar sources");
  }

  bool can_spell_literal() const {
    if (row_.has(kMix) && in_.literal > 0xffff) return false;
    for (unsigned i = 0; i < 3; ++i) {
      if (!in_.src[i].is_literal() || ((in_.neg | in_.abs) >> i & 1) == 0) continue;
      const bool is_finite = row_.src[i] != Type::F64 || (in_.literal >> 20 & 0x7ff) != 0x7ff;
      if (!is_finite || has_inline_equal(stored_literal(in_), row_.src[i])) return false;
    }
    return true;
  }

  bool is_wide() const {
    const auto wide = [](Type type) { return registers(type) > 1 && type != Type::Mask; };
    return wide(row_.dst) || wide(row_.src[0]) || wide(row_.src[1]);
  }

  Reason check_form() const {
    if (row_.has(kOneEncoding))
      return unless(in_.encoding == Encoding::Shortest && !is_promoted(in_, generation_), "it has one form");
    if (in_.encoding == Encoding::Shortest || in_.encoding == Encoding::Vop3) {
      return unless(!rdna_ || in_.opcode != Opcode::v_dot2c_f32_f16 || !is_promoted(in_, generation_),
                    "it has no VOP3 form");
    }
    if (row_.dst == Type::None || row_.has(kWritesSource)) return "it has no DPP or SDWA form";
    if (!rdna_) {
      if (!is_short(format_)) return "it has no DPP or SDWA form";
      if ((row_.has(kCarryOut) && in_.carry != kVcc) || (row_.src[2] == Type::Mask && in_.src[2] != kVcc)) {
        return "DPP and SDWA keep masks in VCC";
      }
    }
    return in_.encoding == Encoding::Dpp ? check_dpp() : check_sdwa();
  }

  bool has_rdna_dpp() const {
    switch (in_.opcode) {
      case Opcode::v_mul_lo_u32:
      case Opcode::v_mul_hi_u32:
      case Opcode::v_mul_hi_i32:
      case Opcode::v_div_scale_f32:
      case Opcode::v_div_fmas_f32:
      case Opcode::v_div_fixup_f32:
      case Opcode::v_readlane_b32:
      case Opcode::v_writelane_b32: return false;
      case Opcode::v_dot2c_f32_f16: return !is_promoted(in_, generation_);
      case Opcode::v_dot2_f32_f16: return true;
      default: break;
    }
    if (format_ == Format::Vop3p) return row_.has(kMix);
    return !is_wide() && !permutes_rows(in_.opcode) && !(row_.has(kScalarDst) && row_.has(kTranscendental));
  }

  Reason check_dpp() const {
    const Dpp& dpp = in_.dpp;
    if (!is_dpp_control(dpp.control, generation_) || dpp.row_mask > 15 || dpp.bank_mask > 15)
      return "DPP has no such control";
    if (dpp.control == Dpp::kEightLanes &&
        (in_.immediate >> 24 != 0 || dpp.row_mask != 15 || dpp.bank_mask != 15 || dpp.bound_ctrl)) {
      return "DPP8 has no such control";
    }
    if (rdna_) return unless(has_rdna_dpp(), "it has no DPP form");
    const bool only_wide = in_.opcode == Opcode::v_mov_b64 || in_.opcode == Opcode::v_fmac_f64;
    const bool broadcasts = dpp.control / 16 == Dpp::kRowNewBcast / 16;
    if (format_ == Format::Vopc || (is_wide() && !(only_wide && broadcasts)))
      return "it has no such DPP form";
    return unless(!in_.clamp && in_.omod == 0 && !dpp.fetch_inactive && !dpp.vop3,
                  "DPP has no such modifier");
  }

  Reason check_sdwa() const {
    const Sdwa& sdwa = in_.sdwa;
    if (rdna_ || (is_wide() && !row_.has(kWholeResult)) || row_.has(kReadsDst)) return "it has no SDWA form";
    if (row_.has(kWholeResult) && (sdwa.dst != Sdwa::Select::Dword || sdwa.unused != Sdwa::Unused::Pad))
      return "SDWA cannot select within its result";
    for (unsigned i = 0; i < 2; ++i) {
      if (row_.src[i] == Type::B16 && in_.src[i].is_inline() && in_.src[i].code > small_integer(-16).code)
        return "a 16-bit integer in SDWA takes no float constant";
    }
    return unless(std::max({sdwa.dst, sdwa.src[0], sdwa.src[1]}) <= Sdwa::Select::Dword &&
                      sdwa.unused <= Sdwa::Unused::Preserve,
                  "SDWA has no such selection or modifier");
  }

  /// The bits of op_sel that mean something.
  unsigned selectable(unsigned sources) const {
    if (selects_high_halves(row_)) return sources;
    if (row_.has(kScaled)) return scaled_selections(in_.opcode);
    if (!rdna_) return row_.has(kOpSel) ? sources | 8 : 0;
    if (permutes_rows(in_.opcode) || selects_byte(in_.opcode)) return 3;
    if (row_.has(kWholeResult)) return 1;
    if (in_.opcode == Opcode::v_cndmask_b16 && generation_ == Generation::Gfx11)
      return 8 | (in_.src[0].is_vgpr() ? 1 : 0) | (in_.src[1].is_vgpr() ? 2 : 0);
    // gfx12 can name the halves of any instruction, but its assembler cannot.
    return generation_ == Generation::Gfx11 || row_.has(kOpSel) ? half_operands(in_.opcode) : 0;
  }

  Reason check_modifiers() const {
    if ((in_.neg | in_.abs | in_.neg_hi | in_.op_sel | in_.omod | in_.sdwa.sign_extend) == 0 && !in_.clamp)
      return {};
    unsigned floats = 0;
    unsigned sources = 0;
    for (unsigned i = 0; i < 3; ++i) {
      floats |= static_cast<unsigned>(is_float(row_.src[i])) << i;
      sources |= static_cast<unsigned>(row_.src[i] != Type::None) << i;
    }
    if (row_.src[0] >= Type::B192) floats = 0;
    const bool is_packed = format_ == Format::Vop3p;
    const bool takes_abs = is_packed ? row_.has(kMix) : !row_.has(kCarryOut);
    const bool takes_neg_hi = is_packed && !row_.has(kMix);
    const bool rounds = is_float(row_.dst) && !row_.has(kScaled) && !(rdna_ && row_.has(kWholeResult)) &&
                        !(format_ == Format::Vop3 && row_.has(kDot));
    const bool takes_omod = rounds && !is_packed && !row_.has(kOpSel);
    const bool takes_clamp = rounds || row_.has(kSaturates);
    const bool never_extends =
        row_.has(kWholeResult) || (in_.opcode == Opcode::v_ldexp_f16 && in_.src[1].is_inline());
    const unsigned cannot_extend = in_.encoding != Encoding::Sdwa ? 0 : never_extends ? sources : floats;
    const bool fits = (in_.neg & ~(row_.has(kChoosesSigns) ? 3 : floats)) == 0 &&
                      (in_.abs & ~(takes_abs ? floats : 0)) == 0 &&
                      (in_.neg_hi & ~(takes_neg_hi ? floats : 0)) == 0 &&
                      (in_.op_sel & ~selectable(sources)) == 0 && in_.omod < (takes_omod ? 4 : 1) &&
                      (takes_clamp || !in_.clamp) && (in_.sdwa.sign_extend & cannot_extend) == 0;
    return unless(fits, "it takes no such modifier");
  }

  [[gnu::noinline]] Reason check_dual() const {
    if (!rdna_ || dual_number(in_.opcode) >= kFirstOfDual ||
        dual_number(in_.partner.opcode) == kDualOpcodes.size()) {
      return "there is no such pair of operations";
    }
    const std::array<Instruction, 2> both = operations_of(in_);
    std::array<Operand, 2> scalars;
    size_t count = 0;
    for (const Instruction& operation : both) {
      if (const Reason why = Checker(operation, generation_).check_operands(); !why.empty()) return why;
      if (is_promoted(operation, generation_)) return "an operation of a pair needs the VOP3 form";
      for (const Operand source : operation.src) {
        const bool is_new = source != kNull && source != scalars[0] && source != scalars[1];
        if ((kind_of(source) & (kScalar | kStatus | kLiteralValue)) == 0 || !is_new) continue;
        if (count == scalars.size()) return "it has too many scalar sources";
        scalars[count++] = source;
      }
    }
    // An accumulator counts as the third source, and its parity differs already.
    const auto& [x, y] = both;
    const auto third = [](const Instruction& in) {
      return info(in.opcode).has(kReadsDst) ? in.dst : in.src[2];
    };
    const auto share_bank = [](Operand a, Operand b, unsigned banks) {
      return a.is_vgpr() && b.is_vgpr() && a.index() % banks == b.index() % banks;
    };
    const bool two_moves =
        generation_ == Generation::Gfx12 && x.opcode == Opcode::v_mov_b32 && y.opcode == x.opcode;
    const bool conflicts = share_bank(x.dst, y.dst, 2) || share_bank(third(x), third(y), 2) ||
                           (!two_moves && share_bank(x.src[0], y.src[0], 4)) ||
                           share_bank(x.src[1], y.src[1], 4);
    if (conflicts) return "the operations of a pair share a register bank";
    return unless((in_.neg | in_.abs | in_.neg_hi | in_.op_sel | in_.omod) == 0 && !in_.clamp,
                  "it takes no such modifier");
  }

  Reason check_matrix() const {
    if (in_.encoding != Encoding::Shortest && in_.encoding != Encoding::Vop3) return "it has one form";
    if (row_.is_wmma()) {
      const bool is_16_bit = size_of(row_.matrix.input) == 2;
      const bool takes_half = generation_ == Generation::Gfx11 && row_.has(kNarrowSums);
      const unsigned negated = row_.has(kChoosesSigns) ? 0 : is_16_bit ? 7 : 4;
      return unless((in_.neg & ~(row_.has(kChoosesSigns) ? 3 : negated)) == 0 &&
                        (in_.neg_hi & ~negated) == 0 && (in_.op_sel & ~(takes_half ? 4 : 0)) == 0 &&
                        (!in_.clamp || row_.has(kSaturates)) && (in_.abs | in_.omod) == 0,
                    "it takes no such modifier");
    }
    const bool fits =
        in_.cbsz <= 4 && in_.op_sel < (row_.has(kScaled) ? 16 : 1) &&
        (row_.has(kChoosesFormats) ? in_.abid == 0 && in_.blgp <= 4 : in_.abid <= 15 && in_.blgp <= 7);
    if (!fits) return "it takes no such modifier";
    const auto count = static_cast<uint16_t>(registers(row_.dst));
    const bool partly = in_.src[2].is_vector() && in_.dst != in_.src[2] &&
                        RegisterRange{in_.dst, count}.overlaps({in_.src[2], count});
    return unless(count <= 4 || !partly, "the result partly overlaps the accumulator");
  }

  bool has_cache_policy() const {
    const bool old_bits = in_.sc0 || in_.sc1 || in_.nt;
    if (!old_bits && (in_.scope | in_.th) == 0) return true;
    if (format_ == Format::Ds) return false;
    if (generation_ == Generation::Gfx12) {
      if (old_bits || in_.scope > 3) return false;
      if (row_.access == Access::None) return format_ == Format::Global && in_.th == 0;
      if (row_.is_atomic()) return in_.th < (in_.dst.is_none() ? 8 : in_.scope == 3 ? 2 : 4);
      return in_.th < (format_ == Format::Smem ? 4 : row_.access == Access::Load ? 7 : 8);
    }
    if ((in_.scope | in_.th) != 0) return false;
    if (row_.access == Access::None)
      return format_ == Format::Mubuf && !in_.nt &&
             (generation_ == Generation::Gfx942 || generation_ == Generation::Gfx950);
    if (format_ == Format::Smem) return !in_.nt && (rdna_ || !in_.sc1);
    return generation_ != Generation::Gfx90a || !in_.sc1;
  }

  Reason check_memory() const {
    if (!offset_range(format_, generation_).contains(in_.immediate)) return "the offset is out of range";
    if (!has_cache_policy()) return "it has no such cache policy";
    const auto is_special = [](Operand operand) { return operand.is_scalar() && operand.code >= kM0.code; };
    if (format_ == Format::Smem) {
      if (in_.src[0] == kNull || in_.src[1] == kNull) return "null is no address";
      return unless(!is_special(in_.dst), "scalar loads cannot write M0 or EXEC");
    }
    if (row_.is_vmem() && is_special(in_.src[2]) && in_.src[2] != kM0) return "EXEC and null are no address";
    if (format_ == Format::Scratch && generation_ == Generation::Gfx90a &&
        in_.src[0].is_none() == in_.src[2].is_none()) {
      return "it takes either a vector or a scalar offset";
    }
    const bool adds_floats =
        row_.access == Access::Add && (row_.element == Element::F32 || row_.element == Element::F16);
    const bool loses_sc1 = row_.element == Element::F64 && in_.sc1;
    if (((adds_floats && format_ == Format::Global) || loses_sc1) && in_.dst.is_agpr())
      return "the assembler takes no accumulation register here";

    const bool is_direct_width =
        row_.bytes() <= 4 || (generation_ == Generation::Gfx950 && row_.bytes() >= 12);
    const bool has_lds_bit = format_ != Format::Smem && memory_layout(format_, generation_).lds.width != 0;
    if (in_.lds && (!has_lds_bit || row_.access != Access::Load || row_.has(kLoadsHalf) || !is_direct_width))
      return "it cannot load into LDS";
    return unless(format_ != Format::Mubuf || !row_.is_atomic() || in_.dst.is_none() || in_.dst == in_.src[1],
                  "a buffer atomic returns over its data");
  }

  const Instruction& in_;
  const OpcodeInfo& row_;
  Format format_;
  Generation generation_;
  bool rdna_;
};

/// A short form has room for the half of a 16-bit operand only in the first 128 vector registers.
bool halves_fit(const Instruction& in) {
  const OpcodeInfo& row = info(in.opcode);
  if (in.op_sel == 0 && row.dst == Type::F32 && row.src[0] == Type::F32) return true;  // the usual case
  const unsigned halves = half_operands(in.opcode);
  if ((halves | in.op_sel) == 0) return true;
  for (unsigned i = 0; i < 4; ++i) {
    const Operand operand = i == 3 ? in.dst : in.src[i];
    const bool is_half = (halves >> i & 1) != 0 && operand.is_vgpr();
    if (is_half ? operand.index() >= 128 : (in.op_sel >> i & 1) != 0) return false;
  }
  return true;
}

}  // namespace

bool is_promoted(const Instruction& in, Generation generation) {
  const OpcodeInfo& row = info(in.opcode);
  const Format format = row.on(generation).format;
  if (!is_short(format)) return false;
  const bool rdna = is_rdna(generation), has_dpp = in.encoding == Encoding::Dpp;
  if (in.encoding != Encoding::Shortest && !(rdna && has_dpp)) return in.encoding == Encoding::Vop3;
  if (has_dpp && in.dpp.vop3) return true;
  const bool keeps_signs = has_dpp && in.dpp.control != Dpp::kEightLanes;
  if (((in.neg | in.abs) != 0 && !keeps_signs) || in.omod != 0 || in.clamp || (rdna && !halves_fit(in)))
    return true;
  if (format == Format::Vop1 || row.has(kMiddleLiteral)) return false;
  const Operand mask = rdna && row.has(kWritesExec) ? kExec : kVcc;
  return !in.src[1].is_vgpr() || (format == Format::Vopc && in.dst != mask) ||
         (row.has(kCarryOut) && in.carry != kVcc) || (row.src[2] == Type::Mask && in.src[2] != kVcc);
}

[[gnu::flatten]] std::string_view why_illegal(const Instruction& instruction, Generation generation) {
  return Checker(instruction, generation).check();
}

}  // namespace heddle::amdgpu::isa
