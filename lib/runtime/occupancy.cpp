#include "runtime/occupancy.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "heddle/error.hpp"
#include "rounding.hpp"
#include "sim/traffic.hpp"

namespace heddle::runtime {
namespace {

constexpr uint32_t kWorkgroupSlots = 32;

struct FamilyFacts {
  uint32_t reserved_shared_bytes;  // for each workgroup
  uint32_t most_registers;         // of a thread; ptxas spills the rest
  uint32_t transaction_bytes;
};

FamilyFacts facts_of(const Target& target) {
  return target.family == Target::Family::Amdgpu ? FamilyFacts{0, 512, sim::kCacheLineBytes}
                                                 : FamilyFacts{1024, 255, sim::kSectorBytes};
}

/// A target's largest card. It deals out registers and shared memory in whole granules.
struct Card {
  std::string_view target;
  uint32_t compute_units;
  uint32_t register_granule;
  uint32_t shared_granule;
};

const Card& card_of(const Target& target) {
  static constexpr Card kCards[] = {{"gfx90a", 110, 8, 512},    // one die of an MI250X
                                    {"gfx942", 304, 8, 512},    // MI300X
                                    {"gfx950", 256, 8, 1280},   // MI355X
                                    {"gfx1100", 96, 24, 1024},  // RX 7900 XTX
                                    {"gfx1201", 64, 24, 1024},  // RX 9070 XT
                                    {"sm_80", 108, 8, 128},     // A100
                                    {"sm_90", 132, 8, 128}};    // H100 SXM
  const Card* found = std::ranges::find(kCards, target.name, &Card::target);
  if (found == std::end(kCards)) throw InternalError(fmt::format("no card is known for {}", target.name));
  return *found;
}

}  // namespace

Occupancy occupancy_of(const Target& target, const Resources& used, uint32_t threads) {
  const FamilyFacts facts = facts_of(target);
  const Card& card = card_of(target);
  const uint32_t waves = divide_up(threads, target.wave_size);
  const uint32_t registers =
      round_up(std::clamp(used.vector_registers, 1U, facts.most_registers), card.register_granule);
  const uint32_t shared_bytes =
      round_up(used.shared_bytes + facts.reserved_shared_bytes, card.shared_granule);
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
  const uint64_t on_busiest_unit = (counted.workgroups - 1) / card_of(target).compute_units + 1;
  const uint64_t full_rounds = on_busiest_unit / occupancy.workgroups;
  return static_cast<double>(full_rounds) * together(occupancy.workgroups) +
         together(on_busiest_unit % occupancy.workgroups);
}

}  // namespace heddle::runtime
