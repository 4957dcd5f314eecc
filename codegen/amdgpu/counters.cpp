#include "amdgpu/counters.hpp"

namespace heddle::amdgpu {

using enum isa::Opcode;

isa::Instruction WaitForm::instruction(const Counts& counts, isa::Generation generation) const {
  if (opcode == s_waitcnt) {
    const isa::WaitCounts both = {.vm = counts[first], .lgkm = counts[second]};
    return {.opcode = opcode, .immediate = both.immediate(generation)};
  }
  return {.opcode = opcode, .immediate = counts[first]};
}

std::span<const WaitForm> wait_forms(isa::Generation generation) {
  static constexpr WaitForm kGfx11[] = {{s_waitcnt, kLoads, kLds}, {s_waitcnt_vscnt, kStores}};
  static constexpr WaitForm kGfx12[] = {{s_wait_loadcnt, kLoads},
                                        {s_wait_storecnt, kStores},
                                        {s_wait_dscnt, kLds},
                                        {s_wait_kmcnt, kScalarLoads}};
  if (generation == isa::Generation::Gfx12) return kGfx12;
  return std::span(kGfx11).first(isa::is_rdna(generation) ? 2 : 1);
}

std::optional<Counts> counts_awaited_by(const isa::Instruction& instruction, isa::Generation generation) {
  for (const WaitForm& form : wait_forms(generation)) {
    if (form.opcode != instruction.opcode) continue;
    Counts counts = kNoWait;
    if (form.opcode == s_waitcnt) {
      const isa::WaitCounts both = isa::WaitCounts::from(instruction.immediate, generation);
      counts[form.first] = both.vm;
      counts[form.second] = both.lgkm;
    } else {
      counts[form.first] = instruction.immediate;
    }
    return counts;
  }
  return std::nullopt;
}

}  // namespace heddle::amdgpu
