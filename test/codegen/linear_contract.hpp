// Holds a linear program to what linear.hpp promises the back ends.
#pragma once

#include <algorithm>
#include <string>

#include "heddle/compile.hpp"
#include "linear/passes.hpp"
#include "math/native.hpp"
#include "support/catch.hpp"

namespace heddle::test {

/// The first promise that an instruction breaks, or nothing. `defined` has the region of each temporary so
/// far.
inline std::string broken_promise(const Target& target, const linear::Program& program,
                                  const linear::Regions& regions, uint32_t at,
                                  std::vector<uint32_t>& defined) {
  using linear::Kind;
  const linear::Instruction& instruction = program.instructions[at];
  const auto operands = program.operands_of(instruction);
  const bool converts = instruction.kind == Kind::Compute && instruction.op == Op::Convert;
  const auto held_as = [&](Type type) { return converts && is_narrow(type) ? u8 : type; };
  bool uniform = true;
  for (const linear::Operand& operand : operands) {
    if (operand.is_constant()) continue;
    const linear::Register& reg = program.registers[operand.reg];
    uniform = uniform && reg.uniform;
    if (reg.type != held_as(operand.type)) return "an operand has another type than its register";
    if (reg.variable) continue;
    if (defined[operand.reg] == UINT32_MAX) return "a use comes before its definition";
    if (regions.all[defined[operand.reg]].end < at) return "a use is outside its definition's region";
  }
  for (const linear::Operand& result : program.results_of(instruction)) {
    const linear::Register& reg = program.registers[result.reg];
    if (reg.type != held_as(result.type)) return "a result has another type than its register";
    if (reg.uniform && !uniform && instruction.kind != Kind::Shuffle && instruction.kind != Kind::Ballot)
      return "a uniform result has a divergent operand";
    if (!reg.variable && defined[result.reg] != UINT32_MAX) return "a temporary has two definitions";
    defined[result.reg] = regions.holds[at];
  }
  if (instruction.kind != Kind::Compute) return {};
  if (std::ranges::all_of(operands, &linear::Operand::is_constant)) return "all the operands are constants";
  const Type from = operands[0].type, to = program.results_of(instruction)[0].type;
  if (converts && std::ranges::count(target.converts, from == f32 ? to : from) != 0) return {};
  return is_native(instruction.op, from, to) ? "" : "an operation is not native";
}

/// Runs the pipeline and linearize, and checks the result.
inline linear::Program linearized(Graph graph, std::string_view target = "sm_90") {
  lower(graph, Target::named(target));
  linear::Program program = linear::linearize(graph);
  const linear::Regions regions(program);
  std::vector<uint32_t> defined(program.registers.size(), UINT32_MAX);
  std::string broken;
  for (uint32_t at = 0; at < program.instructions.size() && broken.empty(); ++at) {
    broken = broken_promise(Target::named(target), program, regions, at, defined);
  }
  CHECK(broken == std::string());
  return program;
}

}  // namespace heddle::test
