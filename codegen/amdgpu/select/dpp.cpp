// A short vector instruction can take its first source from another lane by itself. So a DPP move that has
// one reader goes into that reader, where both run under one EXEC and the moved register is still intact. A
// select in this form takes its mask from VCC, which a scalar move fills.
#include <algorithm>

#include "amdgpu/select/emitter.hpp"
#include "amdgpu/select/select.hpp"

namespace heddle::amdgpu {
namespace {

using isa::Opcode;

constexpr uint32_t kNever = UINT32_MAX;

bool is_dpp_move(const Step& step) { return step.dpp && step.opcode == Opcode::v_mov_b32; }

bool is_plain_word(const Value& value) {
  return value.is_vector() && value.size == 1 && !value.negated && !value.absolute;
}

/// Whatever the manual says, the chip moves the second source of the integer instructions that reverse
/// theirs, such as v_subrev_u32 and v_lshlrev_b32. LLVM and Mesa avoid them too.
bool reverses_sources(Opcode opcode) { return isa::info(opcode).name.find("rev_") != std::string_view::npos; }

/// On RDNA, the short form of such an instruction reaches only half of the registers.
bool names_halves(const isa::OpcodeInfo& info, const Chip& chip) {
  return chip.keeps_high_halves && (isa::is_half(info.dst) || isa::is_half(info.src[0]));
}

bool has_dpp_form(const Step& step, const Chip& chip) {
  if (step.kind != Step::Kind::Machine || step.dpp) return false;
  const isa::OpcodeInfo& info = isa::info(step.opcode);
  if (info.format != isa::Format::Vop1 && info.format != isa::Format::Vop2) return false;
  if (info.has(isa::kOneEncoding) || info.has(isa::kCarryOut) || info.has(isa::kReadsDst) ||
      names_halves(info, chip))
    return false;
  return is_plain_word(step.dst) && is_plain_word(step.src[0]) &&
         (step.src[1].is_none() || is_plain_word(step.src[1])) &&
         (step.src[2].is_none() || (step.opcode == Opcode::v_cndmask_b32 && step.src[2].is_virtual()));
}

class Folder {
 public:
  explicit Folder(VirtualProgram& program)
      : program_(program),
        steps_(program.steps),
        readers_(program.slots()),
        written_at_(program.slots(), kNever),
        needs_vcc_(steps_.size()),
        is_folded_(steps_.size()) {}

  void run() {
    survey();
    for (uint32_t at = 0; at < steps_.size(); ++at) {
      Step& step = steps_[at];
      if (has_dpp_form(step, *program_.chip) && (step.src[2].is_none() || !needs_vcc_[at])) fold_into(step);
      if (step.dst.is_virtual()) std::fill_n(&written_at_[step.dst.slot()], step.dst.size, at);
      if (step.is_control() || step.dst.same(kExec) || isa::info(step.opcode).has(isa::kWritesExec))
        same_lanes_from_ = at;
    }
    write_out();
  }

 private:
  void survey() {
    bool vcc_is_live = false;
    for (size_t at = steps_.size(); at-- > 0;) {
      const Step& step = steps_[at];
      needs_vcc_[at] = vcc_is_live;
      vcc_is_live = (vcc_is_live && !step.writes_vcc()) || step.reads_vcc();
      for (const Value& source : step.src) {
        for (unsigned i = 0; source.is_virtual() && i < source.size; ++i) ++readers_[source.slot() + i];
      }
    }
  }

  /// The place of the DPP move that an operand can stand for.
  uint32_t move_behind(const Value& operand) const {
    if (!operand.is_vector() || readers_[operand.slot()] != 1) return kNever;
    const uint32_t at = written_at_[operand.slot()];
    if (at == kNever || at < same_lanes_from_ || !is_dpp_move(steps_[at])) return kNever;
    const Value& moved = steps_[at].src[0];
    const bool is_intact = is_plain_word(moved) && written_at_[moved.slot()] < at;
    return is_intact && !program_.temporary_of(operand.slot()).variable ? at : kNever;
  }

  void fold_into(Step& step) {
    const bool swaps = move_behind(step.src[0]) == kNever;
    const Opcode opcode = swaps ? swapped(step.opcode) : step.opcode;
    const uint32_t move = move_behind(step.src[swaps ? 1 : 0]);
    if (move == kNever || opcode == Opcode::s_nop || reverses_sources(opcode)) return;
    step.opcode = opcode;
    if (swaps) step.src[1] = step.src[0];
    step.src[0] = steps_[move].src[0];
    step.dpp = true;
    step.immediate = steps_[move].immediate;
    is_folded_[move] = true;
  }

  void write_out() {
    std::vector<NewStep> moves;
    uint32_t count = 0;
    Value in_vcc;  // as the last step left it
    for (size_t at = 0; at < steps_.size(); ++at) {
      if (is_folded_[at]) continue;
      Step& step = steps_[count++] = steps_[at];
      const Value mask = step.dpp ? step.src[2] : Value{};
      if (!mask.is_none()) {
        if (!mask.same(in_vcc))
          moves.push_back(
              {count - 1,
               {.opcode = program_.chip->masks.mov, .origin = step.origin, .dst = kVcc, .src = {mask}}});
        step.src[2] = kVcc;
      }
      in_vcc = mask;
    }
    steps_.resize(count);
    insert_steps(program_, moves);
  }

  VirtualProgram& program_;
  std::vector<Step>& steps_;
  std::vector<uint32_t> readers_;     // by slot
  std::vector<uint32_t> written_at_;  // by slot
  std::vector<bool> needs_vcc_;       // by step: a later one reads what VCC holds now
  std::vector<bool> is_folded_;       // by step
  uint32_t same_lanes_from_ = 0;
};

}  // namespace

void fold_dpp_moves(VirtualProgram& program) {
  if (std::ranges::any_of(program.steps, is_dpp_move)) Folder(program).run();
}

}  // namespace heddle::amdgpu
