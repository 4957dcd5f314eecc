// The wait counters. Memory instructions take effect at once; these queues remember which of them the code
// has not yet proven finished.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <vector>

#include "sim/amdgpu/program.hpp"
#include "sim/workgroup.hpp"

namespace heddle::sim::amdgpu {

/// One lane's data on its way from global memory to LDS.
struct LdsTransfer {
  uint32_t offset = 0;
  uint32_t size = 0;
  std::array<uint32_t, 4> words{};
  ByteMask undefined = 0;
  Actor actor;
};

/// The bytes that one lane reads or writes.
struct Touch {
  uint64_t address = 0;
  uint32_t size = 0;
  uint8_t lane = 0;
  Space space = Space::Global;
};

/// Where the lanes of a memory instruction went.
struct Footprint {
  bool outside_lds = false;
  bool in_global = false;
  uint32_t lds_start = UINT32_MAX, lds_end = 0;
  std::vector<LdsTransfer> transfers;
  std::vector<Touch> touches;  // only where the access may become a straggler

  bool in_lds() const { return lds_start < lds_end; }
};

class Waits {
 public:
  /// Where loads and stores share a counter, kLoads holds both.
  enum Queue : uint8_t { kLoads, kStores, kLds, kScalar, kQueues };
  /// How many accesses of each queue have finished.
  using Progress = std::array<uint32_t, kQueues>;

  void reset();
  /// Throws Fault if the step uses or overwrites a result that may not have arrived.
  void check(const Wave& wave, const Step& step) const {
    if (results_ != 0 && (is_pending(step.inputs) || is_pending(step.outputs))) report(wave, step);
  }
  void issue(Wave& wave, const Step& step, Footprint footprint);
  /// Waits until the counter of this queue is down to `remaining`.
  void wait(Wave& wave, Queue queue, unsigned remaining);
  void wait_for_all(Wave& wave);
  /// Reports the LDS accesses that are still pending, and hands the global ones to the stragglers.
  void arrive_at_barrier(Wave& wave);

  const Progress& finished() const { return finished_; }
  bool has_global_access_pending() const;
  static std::string_view counter_of(const Chip& chip, Queue queue);

 private:
  struct Entry {
    uint32_t site = 0;
    isa::RegisterRange result;
    Footprint footprint;
  };

  bool is_pending(const isa::RegisterList& list) const {
    unsigned any = 0;
    for (const isa::RegisterRange range : list) {
      for (unsigned i = 0; i < range.count; ++i) any |= pending_[range.first.code + i];
    }
    return any != 0;
  }
  /// kQueues for a step that counts nowhere.
  static Queue queue_of(const Chip& chip, const Step& step);
  void report(const Wave& wave, const Step& step) const;
  void check_transfers(Wave& wave, const Footprint& footprint) const;
  void push(Wave& wave, Queue queue, Entry entry);
  void retire(Wave& wave, Queue queue, size_t remaining);
  void make_straggler(Wave& wave, Queue queue, size_t position);

  std::array<std::deque<Entry>, kQueues> queues_;
  Progress finished_{};
  std::array<uint16_t, isa::Operand::kEnd> pending_{};  // how many loads each register awaits
  uint32_t results_ = 0;                                // their sum
};

}  // namespace heddle::sim::amdgpu
