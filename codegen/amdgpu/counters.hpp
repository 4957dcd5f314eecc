// The counters of accesses in flight, and the instructions that wait on them.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "amdgpu/isa/instruction.hpp"

namespace heddle::amdgpu {

/// gfx12 has all four. Earlier chips count scalar loads with LDS, and gfx9 stores with loads too.
enum Counter : uint8_t { kLoads, kStores, kLds, kScalarLoads };
inline constexpr size_t kCounters = 4;

/// The one that a generation uses for `wanted`.
constexpr Counter counter_for(Counter wanted, isa::Generation generation) {
  if (wanted == kStores && !isa::is_rdna(generation)) return kLoads;
  return wanted == kScalarLoads && generation != isa::Generation::Gfx12 ? kLds : wanted;
}

/// The one that an instruction raises. A cache operation is left out, which only makes later waits stricter.
inline std::optional<Counter> counter_of(const isa::Instruction& instruction, isa::Generation generation) {
  const isa::OpcodeInfo& info = isa::info(instruction.opcode);
  if (info.format == isa::Format::Ds) return kLds;
  if (info.access == isa::Access::None) return std::nullopt;
  if (info.format == isa::Format::Smem) return counter_for(kScalarLoads, generation);
  const bool loads = info.access == isa::Access::Load || !instruction.dst.is_none();
  return counter_for(loads ? kLoads : kStores, generation);
}

/// The highest count that still waits.
constexpr uint8_t highest_count(Counter counter, isa::Generation generation) {
  return counter == kScalarLoads ? 30 : counter == kLds && !isa::is_rdna(generation) ? 14 : 62;
}

/// How many accesses may stay in flight, by counter.
using Counts = std::array<uint8_t, kCounters>;
inline constexpr uint8_t kAnyCount = UINT8_MAX;
inline constexpr Counts kNoWait = {kAnyCount, kAnyCount, kAnyCount, kAnyCount};

/// An instruction that waits on one counter, or on two.
struct WaitForm {
  isa::Opcode opcode;
  Counter first;
  Counter second = first;

  bool is_needed_for(const Counts& counts) const {
    return counts[first] != kAnyCount || counts[second] != kAnyCount;
  }
  isa::Instruction instruction(const Counts& counts, isa::Generation generation) const;
};
/// Between them, they wait on each counter of the generation.
std::span<const WaitForm> wait_forms(isa::Generation generation);

/// Nothing, of an instruction that is no wait.
std::optional<Counts> counts_awaited_by(const isa::Instruction& instruction, isa::Generation generation);

}  // namespace heddle::amdgpu
