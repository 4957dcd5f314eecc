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

/// A word on its way from global memory to LDS.
struct LdsTransfer {
  uint32_t offset = 0;
  uint32_t word = 0;
  ByteMask undefined = 0;
  Actor actor;
};

/// Where the lanes of a memory instruction went.
struct Footprint {
  bool outside_lds = false;
  uint32_t lds_start = UINT32_MAX, lds_end = 0;
  std::vector<LdsTransfer> transfers;

  bool in_lds() const { return lds_start < lds_end; }
};

class Waits {
 public:
  void reset();
  /// Throws Fault if the step uses or overwrites a result that may not have arrived.
  void check(const Wave& wave, const Step& step) const {
    if (results_ != 0 && (is_pending(step.inputs) || is_pending(step.outputs))) report(wave, step);
  }
  void issue(Wave& wave, const Step& step, Footprint footprint);
  void wait(Wave& wave, isa::WaitCounts counts);
  void check_barrier(Wave& wave) const;

 private:
  enum Queue : uint8_t { kVector, kLds, kScalar, kQueues };
  struct Entry {
    uint32_t site = 0;
    isa::RegisterRange result;
    isa::Access access = isa::Access::None;
    Footprint footprint;
  };

  bool is_pending(const isa::RegisterList& list) const {
    unsigned any = 0;
    for (const isa::RegisterRange range : list) {
      for (unsigned i = 0; i < range.count; ++i) any |= pending_[range.first.code + i];
    }
    return any != 0;
  }
  static Queue queue_of(const isa::OpcodeInfo& row);
  void report(const Wave& wave, const Step& step) const;
  void check_transfers(Wave& wave, const Footprint& footprint) const;
  void push(Wave& wave, Queue queue, Entry entry);
  void retire(Wave& wave, Queue queue, size_t remaining);

  std::array<std::deque<Entry>, kQueues> queues_;
  std::array<uint16_t, isa::Operand::kEnd> pending_{};  // how many loads each register awaits
  uint32_t results_ = 0;                                // their sum
};

}  // namespace heddle::sim::amdgpu
