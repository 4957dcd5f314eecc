// What the three engines share: an engine executes one workgroup, and does all that touches memory, order
// or faults through a Workgroup. run_workgroups() spreads the grid over the host's cores.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "heddle/code.hpp"
#include "heddle/error.hpp"
#include "sim/launch.hpp"
#include "sim/memory.hpp"
#include "sim/races.hpp"

namespace heddle::sim {

/// What the shared core needs to know about the program that an engine runs.
struct ProgramFacts {
  std::string file;
  std::vector<Site> sites;  // an Actor's site indexes this
  /// Optional: the site in the engine's own terms, such as "ds_read_b32 at +0x1c".
  std::function<std::string(uint32_t site)> describe_site;
  uint32_t wave_size = 32;     // a power of two, from 16 to 64
  bool waves_in_step = false;  // the accesses of one wave are ordered, whichever lanes make them
  uint32_t shared_bytes = 0;   // static and dynamic together
  std::vector<Region> shared_regions;
};

/// The site for a position in Heddle's own code (see Origin); all 0 where the origin is unknown.
Site site_at(const Code& code, uint32_t position);

enum class Space : uint8_t { Global, Shared };

/// Who makes an access.
struct Actor {
  uint32_t thread = 0;  // flat, with x fastest
  uint32_t site = 0;
  bool atomic = false;  // also for volatile loads and stores
};

/// What a fence does towards other workgroups.
struct Crossing {
  bool releases = false;
  bool acquires = false;
};

/// Bit i stands for byte i of an access, so one access is at most 64 bytes.
using ByteMask = uint64_t;

/// Lets an engine prefer a race to the faults that follow from it.
struct RaceFault : Fault {
  explicit RaceFault(const Fault& fault) : Fault(fault) {}
};

/// What the workgroups of a launch have in common.
struct LaunchState {
  const Memory& memory;
  const Launch& launch;
  const ProgramFacts& program;
  std::mutex atomics;
  Noticeboard board;
  std::atomic<uint32_t> first_failed{~0U};
  std::atomic<uint64_t> finished_steps{0};  // of the workgroups that have ended
};

class Workgroup {
 public:
  explicit Workgroup(LaunchState& state);

  uint32_t index() const { return index_; }
  Dim3 id() const;
  Dim3 thread_id(uint32_t thread) const;
  uint32_t thread_count() const { return thread_count_; }

  /// Engines add their instructions and loaded bytes. Workgroups and barriers are counted here.
  Counters counters;

  // Memory. Each of these throws a Fault for a race or an access out of bounds. Alignment is the engine's.

  /// Gives the bytes that are undefined, because nothing wrote them.
  ByteMask load(Space space, uint64_t address, void* to, uint32_t size, Actor actor);
  /// `undefined` lets undefined bytes travel through memory, where an engine does not report them at once.
  void store(Space space, uint64_t address, const void* from, uint32_t size, Actor actor,
             ByteMask undefined = 0);

  struct Loaded {
    uint64_t bits = 0;
    bool undefined = false;
  };
  /// Replaces up to 8 bytes by `change(old)` in one step, and gives the old value.
  template <typename Change>
  Loaded update(Space space, uint64_t address, uint32_t size, Actor actor, Change&& change) {
    std::unique_lock lock(state_.atomics, std::defer_lock);
    if (space == Space::Global) lock.lock();
    actor.atomic = true;
    Loaded old;
    const ByteMask undefined = read_bytes(space, address, &old.bits, size, actor);
    old.undefined = undefined != 0;
    const uint64_t bits = change(old.bits);
    write_bytes(space, address, &bits, size, actor, undefined);
    return old;
  }

  /// An asynchronous copy to shared memory. To touch its bytes between the two calls is a fault.
  void begin_async_store(uint64_t offset, uint32_t size, Actor actor);
  void finish_async_store(uint64_t offset, const void* from, uint32_t size, Actor actor,
                          ByteMask undefined = 0);

  /// Makes shared memory never written, and drops its history.
  void forget_shared(uint64_t offset, uint32_t size);
  /// Whether this workgroup has written any of these bytes of global memory.
  bool has_written(uint64_t address, uint32_t size) { return global_.written(address, size); }

  // Order. Call each once, when all who take part have arrived.

  /// Orders every earlier access of the workgroup before every later one, and counts a barrier.
  void barrier();
  /// A barrier among some waves, one bit for each.
  void barrier(uint64_t waves);
  void sync_lanes(uint32_t wave, uint64_t lanes) { order_.sync_lanes(wave, lanes); }
  /// Orders earlier accesses before later ones of the same Site::channel, and counts nothing.
  void lockstep() { order_.lockstep(); }
  /// Together with atomics it orders accesses. Within the workgroup it both releases and acquires.
  void fence(uint32_t thread, Crossing crossing = {});

  // Reports.

  /// Counts work towards the step limit. Also leaves the workgroup once an earlier one has failed.
  void step(Actor actor, uint64_t steps = 1) {
    steps_ += steps;
    if (steps_ > next_check_) check_progress(actor);
  }
  /// An engine that counts its steps in batches must end one here.
  uint64_t steps_until_stop() const { return stop_ - steps_; }
  /// Throws "FILE:LINE:COLUMN: thread (1, 0, 0) of workgroup (2, 0, 0) <what>".
  [[noreturn]] void fault(Actor actor, std::string_view what) const;
  Fault make_fault(Actor actor, std::string_view what) const;
  /// As fault(), but goes on. Only the first warning of a site is kept; ask warned() to skip the formatting.
  void warn(Actor actor, std::string_view what);
  bool warned(uint32_t site) const;
  /// "x[3, 7]", or the address where no region is near.
  std::string describe(Space space, uint64_t address) const;

 private:
  friend class Scheduler;
  struct Bytes {
    std::byte* data;
    ByteState* states;  // may be null
  };
  struct Warning {
    uint32_t site;
    std::string text;
  };
  struct Abandoned {};

  void start(uint32_t index);
  Bytes reach(Space space, uint64_t address, uint32_t size, Actor actor, bool write);
  ByteMask read_bytes(Space space, uint64_t address, void* to, uint32_t size, Actor actor);
  void write_bytes(Space space, uint64_t address, const void* from, uint32_t size, Actor actor,
                   ByteMask undefined);
  void check_progress(Actor actor);

  std::string describe_thread(uint32_t thread, uint32_t workgroup) const;
  std::string describe_site(uint32_t site) const;
  RaceFault race_fault(Space space, const Race& race, uint32_t other_workgroup) const;
  [[noreturn]] void out_of_bounds(Space space, uint64_t address, uint32_t size, Actor actor,
                                  bool write) const;
  [[noreturn]] void in_flight(uint64_t offset, Actor actor, bool write) const;

  LaunchState& state_;
  uint32_t thread_count_;
  uint32_t index_ = 0;
  uint64_t steps_ = 0, next_check_ = 0, stop_ = 0;
  Order order_;
  Handovers handovers_;
  History global_, shared_;
  const Memory::Allocation* recent_ = nullptr;
  std::vector<std::byte> shared_data_;
  std::vector<ByteState> shared_states_;
  std::vector<Warning> warnings_;
};

/// Runs one workgroup to its end. It is called for one workgroup after another, on one host thread.
using Executor = std::function<void(Workgroup&)>;

/// Starts the workgroups in order, with one executor for each host thread. Where several fail, throws the
/// exception of the lowest.
Result run_workgroups(const Memory& memory, const Launch& launch, const ProgramFacts& program,
                      const std::function<Executor()>& make_executor);

}  // namespace heddle::sim
