// linearize copies a variable for each Read and copies into it for each Assign. A temporary lives from its
// definition to its last use, or to the end of a loop that uses it but does not define it. One that was read
// from a variable becomes that variable if nothing assigns to it within that life. Then one that is assigned
// to a variable is made in it, if the variable is not mentioned in between and not assigned again within the
// life. Where such a result comes from an Mma, the accumulator that went in gets the same chance, and so on
// up the chain.
#include <algorithm>
#include <numeric>
#include <utility>

#include "linear/passes.hpp"

namespace heddle::linear {
namespace {

class Coalescer {
 public:
  explicit Coalescer(Program& program)
      : program_(program), regions_(program), lives_(program.registers.size()), names_(lives_.size()) {
    std::iota(names_.begin(), names_.end(), 0);
  }

  void run() {
    find_lives();
    forward_reads();
    forward_assignments();
    compact();
  }

 private:
  /// Positions are signed so that -1 can stand for "before the first instruction".
  struct Life {
    int32_t defined = -1;  // for a variable, its latest assignment so far
    int32_t last_use = -1;
    uint32_t uses = 0;
  };

  int32_t count() const { return static_cast<int32_t>(program_.instructions.size()); }
  bool is_variable(const Operand& o) const {
    return !o.is_constant() && program_.registers[names_[o.reg]].variable;
  }
  bool is_temporary(const Operand& o) const { return !o.is_constant() && !is_variable(o); }

  void find_lives() {
    for (int32_t at = 0; at < count(); ++at) {
      const Instruction& instruction = program_.instructions[at];
      for (const Operand& operand : program_.operands_of(instruction)) {
        if (operand.is_constant()) continue;
        lives_[operand.reg].last_use = at;
        ++lives_[operand.reg].uses;
      }
      for (const Operand& result : program_.results_of(instruction)) lives_[result.reg].defined = at;
    }
    for (size_t reg = 0; reg < lives_.size(); ++reg) {
      if (program_.registers[reg].variable) lives_[reg] = {};
    }
  }

  /// The position until which a temporary must last.
  int32_t end_of(uint32_t temporary) const {
    const Life& life = lives_[temporary];
    return life.uses == 0 ? -1 : static_cast<int32_t>(regions_.needed_until(life.defined, life.last_use));
  }

  void forward_reads() {
    std::vector<int32_t> next_assignment(lives_.size(), count());
    reassigned_.resize(count());
    for (int32_t at = count(); at-- > 0;) {
      const Instruction& instruction = program_.instructions[at];
      if (instruction.kind != Kind::Copy) continue;
      const Operand& to = program_.results_of(instruction)[0];
      const Operand& from = program_.operands_of(instruction)[0];
      if (is_variable(to)) {
        reassigned_[at] = std::exchange(next_assignment[to.reg], at);
      } else if (is_variable(from) && end_of(to.reg) <= next_assignment[from.reg]) {
        names_[to.reg] = from.reg;
      }
    }
  }

  void forward_assignments() {
    for (int32_t at = 0; at < count(); ++at) {
      const Instruction& instruction = program_.instructions[at];
      if (instruction.kind == Kind::Copy) {
        const Operand& to = program_.results_of(instruction)[0];
        const Operand& from = program_.operands_of(instruction)[0];
        if (names_[to.reg] != to.reg) continue;  // a forwarded read
        if (is_variable(to) && is_temporary(from)) try_to_make_in(to.reg, from.reg, at);
      }
      for (const Operand& operand : program_.operands_of(instruction)) {
        if (!is_variable(operand)) continue;
        Life& life = lives_[names_[operand.reg]];
        life.last_use = std::max(life.last_use, at);
      }
      for (const Operand& result : program_.results_of(instruction)) {
        if (is_variable(result)) lives_[result.reg].defined = at;
      }
    }
  }

  void try_to_make_in(uint32_t variable, uint32_t value, int32_t assignment) {
    const int32_t last_use = end_of(value);
    if (last_use > reassigned_[assignment] || !may_define(variable, value, assignment)) return;
    names_[value] = variable;
    while (const Operand* accumulator = accumulator_of(value)) {
      value = accumulator->reg;
      if (!is_temporary(*accumulator) || lives_[value].uses != 1) break;
      if (!may_define(variable, value, assignment)) break;
      names_[value] = variable;
    }
    lives_[variable].last_use = std::max(lives_[variable].last_use, last_use);
  }

  /// Whether the instruction that defines `value` may write the variable, ahead of its assignment.
  bool may_define(uint32_t variable, uint32_t value, int32_t assignment) const {
    const int32_t at = lives_[value].defined;
    const Life& earlier = lives_[variable];
    if (regions_.holds[at] != regions_.holds[assignment]) return false;
    if (earlier.defined >= at || earlier.last_use > at) return false;
    const Instruction& definition = program_.instructions[at];
    if (definition.kind == Kind::Compute || definition.kind == Kind::Copy) return true;
    if (definition.kind != Kind::Load && !accumulates(definition)) return false;
    const Operand* accumulator = accumulator_of(value);
    return std::ranges::none_of(program_.operands_of(definition), [&](const Operand& operand) {
      return &operand != accumulator && !operand.is_constant() && names_[operand.reg] == variable;
    });
  }

  bool accumulates(const Instruction& i) const {
    return i.kind == Kind::Mma || (i.kind == Kind::WarpgroupMma && program_.products[i.index].accumulates);
  }

  /// For the result of an Mma, the operand that it adds to.
  const Operand* accumulator_of(uint32_t value) const {
    if (value == Operand::kConstant) return nullptr;
    const Instruction& definition = program_.instructions[lives_[value].defined];
    if (!accumulates(definition)) return nullptr;
    const auto results = program_.results_of(definition);
    const auto index = std::ranges::find(results, value, &Operand::reg) - results.begin();
    return &program_.operands_of(definition).last(results.size())[index];
  }

  bool is_needless(const Instruction& instruction) const {
    if (instruction.kind != Kind::Copy) return false;
    const Operand& from = program_.operands_of(instruction)[0];
    return !from.is_constant() && names_[from.reg] == names_[program_.results_of(instruction)[0].reg];
  }

  /// Numbers the registers that are left as they first appear, and counts their uses.
  void compact() {
    std::erase_if(program_.instructions, [&](const Instruction& i) { return is_needless(i); });
    std::vector<uint32_t> numbers(names_.size(), Operand::kConstant);
    std::vector<Register> registers;
    registers.reserve(names_.size());
    for (const Instruction& instruction : program_.instructions) {
      for (uint32_t i = 0; i < uint32_t{instruction.result_count} + instruction.operand_count; ++i) {
        Operand& operand = program_.operands[instruction.first + i];
        if (operand.is_constant()) continue;
        const uint32_t name = names_[operand.reg];
        if (numbers[name] == Operand::kConstant) {
          numbers[name] = static_cast<uint32_t>(registers.size());
          registers.push_back(program_.registers[name]);
        }
        operand.reg = numbers[name];
        registers[operand.reg].uses += i < instruction.result_count ? 0 : 1;
      }
    }
    program_.registers = std::move(registers);
  }

  Program& program_;
  Regions regions_;
  std::vector<Life> lives_;
  std::vector<uint32_t> names_;      // what each register has become
  std::vector<int32_t> reassigned_;  // for an assignment, the position of its variable's next
};

}  // namespace

void coalesce(Program& program) { Coalescer(program).run(); }

}  // namespace heddle::linear
