// One lane's access to memory in any state space.
#pragma once

#include "ptx/syntax.hpp"
#include "sim/ptx/warp.hpp"
#include "sim/traffic.hpp"

namespace heddle::sim::ptx {

/// An address in a known space: Global, Shared, Local, or Param for the kernel's arguments.
struct Pointer {
  ptx_syntax::StateSpace space;
  uint64_t address;
};

/// Finds the space of a generic address, and faults unless the address is a multiple of `size`.
Pointer resolve(const Warp& warp, uint32_t lane, ptx_syntax::StateSpace space, uint64_t address,
                uint32_t size);

/// Gathers where the lanes of one instruction go, for the counters.
class Traffic {
 public:
  explicit Traffic(uint32_t bytes) : bytes_(bytes) {}

  void add(uint32_t lane, Pointer pointer) {
    if (pointer.space == ptx_syntax::StateSpace::Shared) shared_.add(lane, pointer.address, bytes_);
    if (pointer.space == ptx_syntax::StateSpace::Global) global_.add(lane, pointer.address, bytes_);
  }
  void count(const Warp& warp, bool atomic = false) const {
    Counters& counters = warp.group().counters;
    if (!shared_.empty()) counters.bank_conflicts += shared_.bank_conflicts(banking_in_runs(bytes_), atomic);
    if (!global_.empty()) counters.memory_transactions += global_.transactions(kSectorBytes);
  }

 private:
  uint32_t bytes_;  // of each lane
  LaneAccesses shared_, global_;
};

ByteMask read_memory(Warp& warp, uint32_t lane, Pointer pointer, void* to, uint32_t size,
                     bool atomic = false);
/// Undefined bytes are reported, except on their way to local memory or, in foreign code, to shared memory.
void write_memory(Warp& warp, uint32_t lane, Pointer pointer, const void* from, uint32_t size,
                  ByteMask undefined, bool atomic = false);

/// Tells the AsyncChecker of a write that has been made. `needs_fence`: before the asynchronous proxy may
/// read it.
void note_write(const Warp& warp, Actor actor, Pointer pointer, uint32_t size, bool needs_fence = true);

/// A mask of bytes as a mask of bits, and back, for up to 8 bytes.
uint64_t bits_of_bytes(ByteMask bytes);
ByteMask bytes_of_bits(uint64_t bits);

}  // namespace heddle::sim::ptx
