#include "amdgpu/select/flags.hpp"

#include <algorithm>

namespace heddle::amdgpu {

using linear::Kind;

Flags::Flags(const linear::Program& program, const Branches& branches, Emitter& emitter)
    : program_(program), branches_(branches), e_(emitter) {
  const auto is_flag = [](const linear::Register& reg) { return reg.variable && reg.type == boolean; };
  if (std::ranges::any_of(program.registers, is_flag)) survey();
}

void Flags::survey() {
  uses_.resize(program_.registers.size());
  block_ends_ = {UINT32_MAX};
  std::vector<uint32_t> blocks = {0};
  for (uint32_t position = 0; position < program_.instructions.size(); ++position) {
    const linear::Instruction& instruction = program_.instructions[position];
    for (const linear::Operand& operand : program_.mentions_of(instruction)) {
      if (operand.type != boolean || operand.is_constant() || !program_.registers[operand.reg].variable)
        continue;
      Uses& uses = uses_[operand.reg];
      if (uses.first > position) uses = {.first = position, .block = blocks.back()};
      uses.last = position;
    }
    const Kind kind = instruction.kind;
    if (kind == Kind::Else || kind == Kind::EndIf || kind == Kind::EndLoop) {
      block_ends_[blocks.back()] = position;
      blocks.pop_back();
    }
    if (kind == Kind::If || kind == Kind::Else || kind == Kind::Loop) {
      blocks.push_back(block_ends_.size());
      block_ends_.push_back(0);
    }
  }
}

// A merge reads the old mask, so a flag starts as zeros unless its first write comes before all its other
// uses on every path.
std::vector<uint32_t> Flags::to_clear() const {
  std::vector<uint32_t> flags;
  for (uint32_t flag = 0; flag < uses_.size(); ++flag) {
    const Uses& uses = uses_[flag];
    if (uses.first <= uses.last && uses.last > block_ends_[uses.block]) flags.push_back(flag);
  }
  return flags;
}

/// Whether a flag was cleared a little way back, with only the beginnings of branches since.
bool Flags::is_still_clear(const Uses& uses, uint32_t position) const {
  constexpr uint32_t kFarthest = 64;
  if (uses.cleared_at == 0 || position - uses.cleared_at > kFarthest) return false;
  const auto first = program_.instructions.begin();
  return std::none_of(first + uses.cleared_at, first + position,
                      [](const linear::Instruction& between) { return between.kind > Kind::If; });
}

void Flags::assign(uint32_t flag, const Value& home, const Value& value, uint32_t position) {
  Uses& uses = uses_[flag];
  // Lanes that are inactive here may still need their bits.
  const bool merges = branches_.diverge_within(uses.first, uses.last);
  const bool is_clear = is_still_clear(uses, position);
  uses.cleared_at = value.is(0) && !merges ? position : 0;
  if (!merges) {
    e_.copy(home, value);
  } else if (is_clear) {
    e_.alu_to(home, e_.masks().and_, {value, kExec});
  } else if (value.is_constant()) {
    e_.alu_to(home, value.is(0) ? e_.masks().andn2 : e_.masks().or_, {home, kExec});
  } else {
    const Value active = e_.alu(e_.masks().and_, value, kExec);
    e_.alu_to(home, e_.masks().or_, {e_.alu(e_.masks().andn2, home, kExec), active});
  }
}

}  // namespace heddle::amdgpu
