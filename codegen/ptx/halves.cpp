#include "ptx/halves.hpp"

#include <algorithm>

namespace heddle::ptx {

using linear::Instruction;
using linear::Kind;
using linear::Operand;

class Halves::Finder {
 public:
  explicit Finder(Halves& halves)
      : halves_(halves), program_(halves.program_), written_at_(program_.registers.size()) {}

  void run() {
    halves_.is_taken_.resize(program_.instructions.size());
    for (uint32_t at = 0; at < program_.instructions.size(); ++at) {
      const Instruction& i = program_.instructions[at];
      if (i.kind == Kind::Loop) last_loop_ = at;
      if (i.kind == Kind::Compute && i.op == Op::Or) try_pair(program_.operands_of(i), at);
      for (const Operand& result : program_.results_of(i)) written_at_[result.reg] = at;
    }
  }

 private:
  /// The first operand of the `op` that gives `value`, if that has the type and no other use.
  std::optional<Operand> source_of(std::optional<Operand> value, Op op, Type type) {
    if (!value || value->is_constant() || value->type != type || program_.registers[value->reg].variable)
      return std::nullopt;
    const uint32_t at = written_at_[value->reg];
    const Instruction& i = program_.instructions[at];
    if (program_.registers[value->reg].uses != 1 || i.kind != Kind::Compute || i.op != op || at < last_loop_)
      return std::nullopt;
    const auto in = program_.operands_of(i);
    if (op == Op::Shl && (!in[1].is_constant() || in[1].bits != 16)) return std::nullopt;
    steps_.push_back(at);
    return in[0];
  }

  std::optional<Operand> rounded_into(std::optional<Operand> word) {
    const auto from =
        source_of(source_of(source_of(word, Op::Convert, u32), Op::Bitcast, u16), Op::Convert, f16);
    const bool is_there =
        from && from->type == f32 && !from->is_constant() && written_at_[from->reg] < steps_.back();
    return is_there ? from : std::nullopt;
  }

  void try_pair(std::span<const Operand> in, uint32_t at) {
    for (const size_t side : {0, 1}) {
      steps_.clear();
      const auto low = rounded_into(in[side]);
      const auto high = low ? rounded_into(source_of(in[1 - side], Op::Shl, u32)) : std::nullopt;
      if (!low || !high) continue;
      halves_.pairs_[at] = {*high, *low};
      halves_.is_taken_[at] = true;
      for (const uint32_t step : steps_) halves_.is_taken_[step] = true;
    }
  }

  Halves& halves_;
  const linear::Program& program_;
  std::vector<uint32_t> written_at_;  // by register
  std::vector<uint32_t> steps_;       // of the pair that is being tried
  uint32_t last_loop_ = 0;
};

Halves::Halves(const linear::Program& program) : program_(program) {
  if (std::ranges::find(program.registers, f16, &linear::Register::type) != program.registers.end())
    Finder(*this).run();
}

bool Halves::write(Text& text, uint32_t position) const {
  if (is_taken_.empty() || !is_taken_[position]) return false;
  if (const auto pair = pairs_.find(position); pair != pairs_.end()) {
    text.line({"cvt.rn.f16x2.f32"}, {text(program_.results_of(program_.instructions[position])[0]),
                                     text(pair->second[0]), text(pair->second[1])});
  }
  return true;
}

}  // namespace heddle::ptx
