#include "ptx/pressure.hpp"

#include <algorithm>
#include <numeric>

#include "linear/passes.hpp"

namespace heddle::ptx {

std::vector<int32_t> pressure_after_instructions(const linear::Program& program) {
  struct Life {
    uint32_t first = UINT32_MAX;
    uint32_t last = 0;
  };
  const linear::Regions regions(program);
  std::vector<Life> lives(program.registers.size());
  for (uint32_t at = 0; at < program.instructions.size(); ++at) {
    for (const linear::Operand& operand : program.mentions_of(program.instructions[at])) {
      if (operand.is_constant()) continue;
      Life& life = lives[operand.reg];
      life = {std::min(life.first, at), at};
    }
  }

  std::vector<int32_t> changes(program.instructions.size());
  for (size_t reg = 0; reg < lives.size(); ++reg) {
    const Type type = program.registers[reg].type;
    if (type == boolean || lives[reg].first == UINT32_MAX) continue;
    const int32_t words = size_of(type) == 8 ? 2 : 1;
    changes[lives[reg].first] += words;
    changes[regions.needed_until(lives[reg].first, lives[reg].last)] -= words;
  }
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  return changes;
}

uint32_t peak_pressure(const linear::Program& program) {
  const std::vector<int32_t> pressures = pressure_after_instructions(program);
  return pressures.empty() ? 0 : std::ranges::max(pressures);
}

}  // namespace heddle::ptx
