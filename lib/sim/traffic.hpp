// What one instruction of a wave asks of memory: passes through the banks of shared memory, and transactions
// with global memory.
//
// Shared memory has banks of 4 bytes. An access runs in phases, each for a fixed group of lanes, and in one
// pass a bank serves one word, to any number of lanes. Every pass of a phase after its first is a conflict.
// Global memory moves whole lines, and each line that an instruction touches is a transaction.
#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace heddle::sim {

constexpr uint32_t kSectorBytes = 32;      // NVIDIA's
constexpr uint32_t kCacheLineBytes = 128;  // AMD's

/// How shared memory serves one kind of access.
struct Banking {
  std::span<const uint64_t> phases;  // masks of lanes
  uint32_t banks = 32;               // or 64
};

/// Where the lanes of one instruction go in one memory. No lane takes more than 32 bytes.
class LaneAccesses {
 public:
  void add(uint32_t lane, uint64_t address, uint32_t bytes) {
    lanes_ |= uint64_t{1} << lane;
    first_[lane] = address;
    last_[lane] = address + bytes - 1;
  }
  bool empty() const { return lanes_ == 0; }

  /// Atomics cannot share a word, so theirs is a conflict too.
  uint32_t bank_conflicts(Banking banking, bool atomic = false) const;
  /// `line_bytes` is a power of two, and at least 32.
  uint32_t transactions(uint32_t line_bytes) const;

 private:
  uint32_t passes(uint64_t lanes, uint32_t banks, bool atomic) const;
  bool takes_one_pass(uint64_t lanes, uint32_t banks) const;

  uint64_t lanes_ = 0;
  std::array<uint64_t, 64> first_, last_;  // set only for `lanes_`
};

// For an access in which each lane moves `bytes`.
/// Runs of lanes that fill the banks once, in a wave of 32: NVIDIA's, and gfx1201's.
Banking banking_in_runs(uint32_t bytes);
/// Also gfx90a's, and gfx1100's for its 32 lanes.
Banking gfx942_banking(uint32_t bytes, bool is_read);
Banking gfx950_banking(uint32_t bytes, bool is_read);

/// Reorders the numbers.
uint32_t count_distinct(std::span<uint64_t> numbers);

}  // namespace heddle::sim
