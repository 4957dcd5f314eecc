// Register pressure of finished code: backward liveness over the physical registers, to a fixed point. A
// write ends the register's earlier value even where EXEC spares some lanes, so inside divergent code the
// count may be a little low. Nothing but reports depends on it.
#include "amdgpu/pressure.hpp"

#include <bitset>

namespace heddle::amdgpu {
namespace {

using Live = std::bitset<isa::Operand::kEnd>;

void step_back(const isa::Instruction& instruction, isa::Generation generation, Live& live) {
  const auto set = [&](const isa::RegisterList& list, bool is_live) {
    for (const auto& [first, count] : list) {
      for (unsigned i = 0; i < count; ++i) live[first.code + i] = is_live;
    }
  };
  set(isa::writes(instruction, generation), false);
  set(isa::reads(instruction, generation), true);
}

Live live_out(const Program& program, const std::vector<Live>& entries, uint32_t block) {
  if (program.starts[block] == program.starts[block + 1]) return entries[block + 1];
  const Line& last = program.lines[program.starts[block + 1] - 1];
  const isa::Opcode opcode = last.instruction.opcode;
  Live live =
      opcode == isa::Opcode::s_branch || opcode == isa::Opcode::s_endpgm ? Live{} : entries[block + 1];
  if (isa::info(opcode).has(isa::kBranch)) live |= entries[last.target];
  return live;
}

Pressure count(const Live& live) {
  return {static_cast<uint32_t>((live >> isa::Operand::kFirstVgpr).count()),
          static_cast<uint32_t>((live << (live.size() - isa::Operand::kSgprs)).count())};
}

}  // namespace

std::vector<Pressure> pressure_after_lines(const Program& program) {
  std::vector<Pressure> pressures(program.lines.size());
  std::vector<Live> entries(program.blocks() + 1);
  for (bool has_changed = true; has_changed;) {
    has_changed = false;
    for (uint32_t block = program.blocks(); block-- > 0;) {
      Live live = live_out(program, entries, block);
      for (uint32_t index = program.starts[block + 1]; index-- > program.starts[block];) {
        pressures[index] = count(live);
        step_back(program.lines[index].instruction, program.generation(), live);
      }
      has_changed |= live != entries[block];
      entries[block] = live;
    }
  }
  return pressures;
}

}  // namespace heddle::amdgpu
