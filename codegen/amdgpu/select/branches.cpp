#include "amdgpu/select/branches.hpp"

#include <algorithm>
#include <utility>

namespace heddle::amdgpu {

using isa::Opcode;
using linear::Kind;

Branches::Branches(const linear::Program& program, Emitter& emitter) : program_(program), e_(emitter) {
  for (const linear::Instruction& instruction : program.instructions) {
    const Kind kind = instruction.kind;
    if (kind == Kind::Barrier && instruction.barrier.scope == Scope::Workgroup) {
      for (const uint32_t region : open_) regions_[region].has_barrier = true;
    }
    if (kind < Kind::If) continue;
    const auto position = static_cast<uint32_t>(&instruction - program.instructions.data());
    if (kind == Kind::If || kind == Kind::Loop) {
      open_.push_back(regions_.size());
      regions_.push_back({.begin = position});
    }
    Region& region = innermost();
    if (kind == Kind::If || kind == Kind::LeaveUnless) {
      const linear::Operand& condition = program.operands_of(instruction)[0];
      region.diverges = !condition.is_constant() && !program.registers[condition.reg].uniform;
    } else if (kind == Kind::Else) {
      region.otherwise = position;
    } else if (kind == Kind::EndIf || kind == Kind::EndLoop) {
      region.end = position;
      region.has_preset = region.diverges && may_preset(region);
      open_.pop_back();
    }
  }
}

bool Branches::may_split_barrier() const {
  return std::ranges::any_of(regions_,
                             [](const Region& region) { return region.diverges && region.has_barrier; });
}

uint32_t Branches::start_of_loops_around(uint32_t position) const {
  for (const Region& region : regions_) {
    if (region.begin < position && position < region.end &&
        program_.instructions[region.begin].kind == Kind::Loop)
      return region.begin;
  }
  return position;
}

bool Branches::diverge_within(uint32_t first, uint32_t last) const {
  return std::ranges::any_of(open_, [&](uint32_t index) {
    const Region& region = regions_[index];
    return region.diverges && (first <= region.begin || last >= region.end);
  });
}

Branches::Region& Branches::open_next() {
  open_.push_back(next_++);
  return innermost();
}

Opcode Branches::branch_unless(const Value& uniform_condition) {
  return e_.set_scc(uniform_condition) ? Opcode::s_cbranch_scc0 : Opcode::s_cbranch_scc1;
}

/// Whether the Else only gives constants to variables that the first arm does not read. All lanes may then
/// take those before the branch, which spares an EXEC and a wait for whatever the first arm loads.
bool Branches::may_preset(const Region& region) const {
  constexpr uint32_t kLongest = 64;
  if (region.otherwise == 0 || region.end - region.begin > kLongest) return false;
  for (uint32_t at = region.otherwise + 1; at < region.end; ++at) {
    const linear::Instruction& copy = program_.instructions[at];
    if (copy.kind != Kind::Copy || !program_.operands_of(copy)[0].is_constant()) return false;
    const linear::Operand& variable = program_.results_of(copy)[0];
    if (variable.type == boolean || !program_.registers[variable.reg].variable ||
        program_.registers[variable.reg].uniform || !is_replaced_in_first_arm(region, variable.reg)) {
      return false;
    }
  }
  return true;
}

bool Branches::is_replaced_in_first_arm(const Region& region, uint32_t variable) const {
  const auto is_it = [&](const linear::Operand& operand) { return operand.reg == variable; };
  for (uint32_t at = region.begin + 1; at < region.otherwise; ++at) {
    const linear::Instruction& instruction = program_.instructions[at];
    if (instruction.kind >= Kind::If || std::ranges::any_of(program_.operands_of(instruction), is_it)) break;
    if (std::ranges::any_of(program_.results_of(instruction), is_it)) return true;
  }
  return false;
}

/// Where all lanes are active there is nothing to save, and the `and` that makes a condition can set EXEC.
Value Branches::narrow_exec(const Value& condition) {
  if (!e_.whole_wave()) return e_.alu(e_.masks().and_saveexec, condition);
  const Step* step = e_.recent_definition(condition);
  if (step != nullptr && (step->opcode == e_.masks().and_ || step->opcode == e_.masks().or_)) {
    e_.alu_to(kExec, step->opcode, {step->src[0], step->src[1]});
  } else {
    e_.emit({.opcode = e_.masks().mov, .lanes = e_.lanes_in(condition), .dst = kExec, .src = {condition}});
  }
  e_.set_whole_wave(false);
  return e_.mask(true);
}

std::span<const linear::Instruction> Branches::presets() const {
  const Region& region = regions_[next_];
  if (!region.has_preset) return {};
  return std::span(program_.instructions).first(region.end).subspan(region.otherwise + 1);
}

void Branches::begin_if(const Value& condition) {
  Region& region = open_next();
  if (!region.diverges) return e_.control(Step::Kind::If, branch_unless(condition));
  region.lanes = e_.lanes_in(condition);
  region.saved_exec = narrow_exec(condition);
  e_.control(Step::Kind::If, Opcode::s_cbranch_execz);
}

uint32_t Branches::begin_else() {
  Region& region = innermost();
  if (region.has_preset) return region.end - region.otherwise - 1;
  e_.control(Step::Kind::Else, region.diverges ? Opcode::s_cbranch_execz : Opcode::s_branch,
             std::exchange(region.lanes, kAllLanes));
  if (region.diverges) {
    e_.alu_to(kExec, e_.masks().andn2, {region.saved_exec, kExec});
    e_.control(Step::Kind::Skip, Opcode::s_cbranch_execz);
  }
  return 0;
}

void Branches::begin_loop() {
  Region& region = open_next();
  if (region.diverges) {
    region.saved_exec = e_.whole_wave() ? e_.mask(true) : e_.alu(e_.masks().mov, kExec);
    e_.set_whole_wave(false);
  }
  e_.control(Step::Kind::Loop);
}

void Branches::leave_unless(const Value& condition) {
  if (!innermost().diverges) return e_.control(Step::Kind::Leave, branch_unless(condition));
  e_.alu_to(kExec, e_.masks().and_, {kExec, condition});
  e_.control(Step::Kind::Leave, Opcode::s_cbranch_execz);
}

void Branches::end(Step::Kind kind) {
  const Region& region = innermost();
  open_.pop_back();
  e_.control(kind, Opcode::s_nop, region.lanes);
  if (!region.diverges) return;
  e_.alu_to(kExec, e_.masks().mov, {region.saved_exec});
  e_.set_whole_wave(region.saved_exec.is_constant());
}

}  // namespace heddle::amdgpu
