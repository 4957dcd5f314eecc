// Every register starts as uniform, and passes over the instructions take that away until none does. A result
// diverges with any of its operands. A variable also diverges if it is assigned where only some lanes go and
// is mentioned outside that place. This works on the instructions and not on the graph because the back ends
// act on these very flags: a branch whose condition is not flagged is one in which they mask lanes off.
#include <algorithm>
#include <numeric>

#include "linear/passes.hpp"

namespace heddle::linear {
namespace {

class UniformMarker {
 public:
  explicit UniformMarker(Program& program) : program_(program), regions_(program) {}

  void run() {
    for (Register& reg : program_.registers) reg.uniform = true;
    open_.resize(program_.instructions.size());
    std::iota(open_.begin(), open_.end(), 0);
    while (demote()) {
    }
  }

 private:
  /// The positions between which a variable holds something.
  struct Span {
    uint32_t first = UINT32_MAX;
    uint32_t last = 0;
  };

  void find_spans() {
    spans_.resize(program_.registers.size());
    for (uint32_t at = 0; at < program_.instructions.size(); ++at) {
      const Instruction& instruction = program_.instructions[at];
      // A loop's counter gets its first value in all the lanes that enter the loop, as if inside it.
      const bool starts_loop = instruction.kind == Kind::Copy && at + 1 < program_.instructions.size() &&
                               program_.instructions[at + 1].kind == Kind::Loop;
      for (const Operand& operand : program_.operands_of(instruction)) mention(operand, at);
      for (const Operand& result : program_.results_of(instruction))
        mention(result, starts_loop ? at + 1 : at);
    }
  }

  void mention(const Operand& operand, uint32_t at) {
    if (operand.is_constant()) return;
    Span& span = spans_[operand.reg];
    span = {std::min(span.first, at), at};
  }

  bool is_uniform(const Operand& o) const { return o.is_constant() || program_.registers[o.reg].uniform; }

  bool has_uniform_results(const Instruction& instruction) const {
    const auto uniform = [&](const Operand& operand) { return is_uniform(operand); };
    switch (instruction.kind) {
      case Kind::Argument:
      case Kind::GroupId:
      case Kind::ThreadCount:
      case Kind::GroupCount:
      case Kind::Address:
      case Kind::Ballot: return true;
      case Kind::Shuffle:
        return instruction.shuffle == ops::Shuffle::Mode::Index &&
               is_uniform(program_.operands_of(instruction)[1]);
      case Kind::Load:
        // One address is another place for each thread in private memory, where a generic one may lead.
        if (instruction.space == Space::Private || instruction.space == Space::Generic) return false;
        if (instruction.order != Order::Plain) return false;
        if (!std::ranges::all_of(program_.results_of(instruction), uniform)) return false;
        [[fallthrough]];
      case Kind::Compute:
      case Kind::Copy: return std::ranges::all_of(program_.operands_of(instruction), uniform);
      default: return false;
    }
  }

  /// Whether a variable that is assigned at `at` outlives a region that only some lanes run.
  bool escapes_divergence(uint32_t variable, uint32_t at) {
    for (uint32_t r = regions_.holds[at]; r != 0; r = regions_.all[r].parent) {
      const Region& region = regions_.all[r];
      if (is_uniform(program_.operands_of(program_.instructions[region.decision])[0])) continue;
      if (spans_.empty()) find_spans();
      return spans_[variable].first < region.begin || region.end < spans_[variable].last;
    }
    return false;
  }

  /// Whether any register has changed.
  bool demote() {
    bool changed = false;
    size_t kept = 0;
    for (const uint32_t at : open_) {
      const Instruction& instruction = program_.instructions[at];
      const bool uniform = has_uniform_results(instruction);
      if (uniform) open_[kept++] = at;
      for (const Operand& result : program_.results_of(instruction)) {
        Register& reg = program_.registers[result.reg];
        if (!reg.uniform || (uniform && !(reg.variable && escapes_divergence(result.reg, at)))) continue;
        reg.uniform = false;
        changed = true;
      }
    }
    open_.resize(kept);
    return changed;
  }

  Program& program_;
  Regions regions_;
  std::vector<Span> spans_;     // found when first needed
  std::vector<uint32_t> open_;  // the instructions whose results may yet be uniform
};

}  // namespace

void mark_uniform(Program& program) { UniformMarker(program).run(); }

}  // namespace heddle::linear
