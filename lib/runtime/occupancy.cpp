#include "runtime/occupancy.hpp"

#include <algorithm>

#include "rounding.hpp"
#include "sim/traffic.hpp"

namespace heddle::runtime {
namespace {

constexpr uint32_t kWorkgroupSlots = 32;

uint32_t transaction_bytes(const Target& target) {
  return target.family == Target::Family::Amdgpu ? sim::kCacheLineBytes : sim::kSectorBytes;
}

}  // namespace

Occupancy occupancy_of(const Target& target, const Resources& used, uint32_t threads) {
  const ComputeUnit& unit = target.unit;
  const uint32_t waves = divide_up(threads, target.wave_size);
  // PTX may name more, and ptxas spills the rest.
  const uint32_t most_registers = unit.thread_registers + unit.accumulation_registers;
  const uint32_t registers =
      round_up(std::clamp(used.vector_registers, 1U, most_registers), unit.register_granule);
  const uint32_t shared_bytes = round_up(used.shared_bytes + unit.reserved_shared_bytes, unit.shared_granule);
  const uint32_t most_waves = unit.simds * unit.most_waves;
  Occupancy occupancy = std::min<Occupancy>(
      {{most_waves / waves, "wave slots"},
       {kWorkgroupSlots, "workgroup slots"},
       {unit.simds * (unit.registers / registers) / waves, "registers"},
       {(target.shared_bytes + unit.reserved_shared_bytes) / std::max(shared_bytes, 1U), "shared memory"}},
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
  const double memory = each(counted.memory_transactions) * transaction_bytes(target) / kBytesInACycle;
  const double busy = std::max(issue, memory) + each(counted.bank_conflicts);
  const double waiting = (each(counted.barriers) + 1) * target.costs.load_latency;
  const double alone = busy + std::max(0.0, waiting - (stages - 1) * busy);

  const auto together = [&](uint64_t groups) {
    return groups == 0 ? 0 : std::max(alone, static_cast<double>(groups) * busy);
  };
  const uint64_t on_busiest_unit = (counted.workgroups - 1) / target.unit_count + 1;
  const uint64_t full_rounds = on_busiest_unit / occupancy.workgroups;
  return static_cast<double>(full_rounds) * together(occupancy.workgroups) +
         together(on_busiest_unit % occupancy.workgroups);
}

}  // namespace heddle::runtime
