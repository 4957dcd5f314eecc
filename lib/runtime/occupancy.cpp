#include "runtime/occupancy.hpp"

#include <algorithm>

#include "sim/traffic.hpp"

namespace heddle::runtime {
namespace {

constexpr uint32_t kWorkgroupSlots = 32, kRegisterGranule = 8;

struct FamilyFacts {
  uint32_t shared_granule;
  uint32_t reserved_shared_bytes;  // for each workgroup
  uint32_t most_registers;         // of a thread; ptxas spills the rest
  uint32_t transaction_bytes;
};

FamilyFacts facts_of(const Target& target) {
  return target.family == Target::Family::Amdgpu ? FamilyFacts{512, 0, 512, sim::kCacheLineBytes}
                                                 : FamilyFacts{128, 1024, 255, sim::kSectorBytes};
}

/// Of an MI250X's die, an MI300X, an MI355X, an RX 7900 XTX, an RX 9070 XT, an A100 and an H100 SXM.
uint32_t compute_units_of(const Target& target) {
  constexpr std::pair<std::string_view, uint32_t> kUnits[] = {
      {"gfx90a", 110}, {"gfx942", 304}, {"gfx950", 256}, {"gfx1100", 96}, {"gfx1201", 64}, {"sm_80", 108}};
  const auto* found = std::ranges::find(kUnits, target.name, &std::pair<std::string_view, uint32_t>::first);
  return found != std::end(kUnits) ? found->second : 132;
}

uint32_t round_up(uint32_t a, uint32_t b) { return (a + b - 1) / b * b; }

}  // namespace

Occupancy occupancy_of(const Target& target, const Resources& used, uint32_t threads) {
  const FamilyFacts facts = facts_of(target);
  const uint32_t waves = round_up(threads, target.wave_size) / target.wave_size;
  const uint32_t registers =
      round_up(std::clamp(used.vector_registers, 1U, facts.most_registers), kRegisterGranule);
  const uint32_t shared_bytes =
      round_up(used.shared_bytes + facts.reserved_shared_bytes, facts.shared_granule);
  const uint32_t most_waves = target.costs.simds * target.costs.most_waves;
  Occupancy occupancy = std::min<Occupancy>(
      {{most_waves / waves, "wave slots"},
       {kWorkgroupSlots, "workgroup slots"},
       {target.costs.simds * (target.costs.registers / registers) / waves, "registers"},
       {(target.shared_bytes + facts.reserved_shared_bytes) / std::max(shared_bytes, 1U), "shared memory"}},
      [](const Occupancy& a, const Occupancy& b) { return a.workgroups < b.workgroups; });
  // Every kernel that compiles fits once, if need be by spilling.
  occupancy.workgroups = std::max(occupancy.workgroups, 1U);
  occupancy.waves = occupancy.workgroups * waves;
  occupancy.most_waves = most_waves;
  return occupancy;
}

double estimate_cycles(const Target& target, const Counters& counted, const Occupancy& occupancy,
                       uint32_t stages) {
  constexpr double kBytesInACycle = 64;  // between a compute unit and the L2 cache
  if (counted.workgroups == 0) return 0;
  const auto each = [&](uint64_t total) {
    return static_cast<double>(total) / static_cast<double>(counted.workgroups);
  };
  const double issue = each(counted.instructions) * target.costs.arithmetic;
  const double memory =
      each(counted.memory_transactions) * facts_of(target).transaction_bytes / kBytesInACycle;
  const double busy = std::max(issue, memory) + each(counted.bank_conflicts);
  const double waiting = (each(counted.barriers) + 1) * target.costs.load_latency;
  const double alone = busy + std::max(0.0, waiting - (stages - 1) * busy);

  const auto together = [&](uint64_t groups) {
    return groups == 0 ? 0 : std::max(alone, static_cast<double>(groups) * busy);
  };
  const uint64_t on_busiest_unit = (counted.workgroups - 1) / compute_units_of(target) + 1;
  const uint64_t full_rounds = on_busiest_unit / occupancy.workgroups;
  return static_cast<double>(full_rounds) * together(occupancy.workgroups) +
         together(on_busiest_unit % occupancy.workgroups);
}

}  // namespace heddle::runtime
