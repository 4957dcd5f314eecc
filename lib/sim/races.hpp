// The race checker. Engines reach it through Workgroup.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "sim/handovers.hpp"
#include "sim/shadow.hpp"

namespace heddle::sim {

/// A place in a program that may touch memory: an instruction, or an operation of the graph.
struct Site {
  uint32_t line = 0;  // in the source; 0 for unknown
  uint32_t column = 0;
  uint32_t statement = 0;  // unordered stores of one statement are no race; 0 stands for this site alone
  uint32_t channel = 0;    // lockstep orders only the accesses of one channel (a parameter, in the reference)
};

constexpr uint32_t kMaxThreads = 1024;
constexpr uint32_t kMaxSites = 1U << 21;
constexpr uint32_t kMaxTime = (1U << 29) - 1;  // also the most workgroups

/// One access, as the checker remembers it.
struct Record {
  uint64_t when : 29 = 0;  // from 1: the workgroup's time, or between workgroups a stretch; 0 for none
  uint64_t site : 21 = 0;
  uint64_t thread : 10 = 0;
  uint64_t write : 1 = 0;
  uint64_t atomic : 1 = 0;
  uint64_t released : 1 = 0;  // between workgroups: a fence and then an atomic write came after it
  uint64_t acquired : 1 = 0;  // between workgroups: it comes after some other's release

  explicit operator bool() const { return when != 0; }
};

struct Race {
  uint64_t address = 0;
  Record earlier;
  Record later;
};

/// Which accesses of a workgroup are ordered before a thread's next. Time ticks at each synchronisation.
class Order {
 public:
  Order(std::span<const Site> sites, uint32_t threads, uint32_t wave_size, bool waves_in_step);
  void reset();

  void barrier() { barrier_ = tick(); }
  void lockstep() { lockstep_ = tick(); }
  void sync_waves(uint64_t waves);
  void sync_lanes(uint32_t wave, uint64_t lanes);
  void fence(uint32_t thread);
  void note_atomic(uint32_t thread, bool write);

  uint32_t now() const { return now_; }
  bool precedes(Record earlier, Record later) const {
    return earlier.when < barrier_ || earlier.thread == later.thread || precedes_otherwise(earlier, later);
  }
  bool same_statement(Record a, Record b) const;
  /// How likely `earlier` is to race with some access that `later` does not race with.
  int worth_keeping(Record earlier, Record later) const;

 private:
  struct Fences {
    uint32_t last = 0;
    uint32_t released = 0;  // the last fence that an atomic write followed
    bool read_atomic = false;
    bool acquired = false;
  };

  uint32_t tick();
  bool precedes_otherwise(Record earlier, Record later) const;
  uint32_t wave_of(uint32_t thread) const { return thread >> wave_shift_; }

  std::span<const Site> sites_;
  uint32_t threads_, wave_shift_, waves_;
  bool waves_in_step_;
  uint32_t now_ = 1;
  // Each of these times says that the accesses before it are ordered.
  uint32_t barrier_ = 1;
  uint32_t lockstep_ = 0;
  std::vector<uint32_t> wave_knows_;  // [wave][other wave]
  std::vector<uint32_t> lane_knows_;  // [thread][other lane]; empty until part of a wave synchronises
  std::vector<Fences> fences_;        // by thread; empty until the first fence or atomic
  bool any_acquired_ = false;
};

/// The accesses of one workgroup to one address space.
class History {
 public:
  /// Remembers an access, and gives the race that it takes part in, if any.
  std::optional<Race> add(const Order& order, uint64_t address, uint32_t size, Record access);
  bool written(uint64_t address, uint32_t size);
  void forget(uint64_t address, uint32_t size);
  void clear();
  /// Once a workgroup acquires, a later access to a byte may be in order where an earlier one was not.
  void keep_first_accesses();

 private:
  friend class LaunchHistory;
  struct Cell {
    std::array<Record, 2> reads, writes;  // the latest, and the one before it that is most worth keeping
  };
  struct Pair {
    Record read, write;
    void keep_first(Record access);
  };
  Shadow<Cell> shadow_;
  std::optional<Shadow<Pair>> firsts_;
};

/// The accesses to global memory of the workgroups that have finished.
class LaunchHistory {
 public:
  /// Takes in a finished workgroup, and gives its first race with those taken in before. The `when` of the
  /// earlier record is then its workgroup's index plus 1.
  std::optional<Race> add(const Handovers& handovers, const History& history);

 private:
  bool races(Record a, Record b);
  bool precedes(Record earlier, Record later);

  Shadow<History::Pair> shadow_;
  std::vector<Handovers::Stretch> stretches_;
  std::map<uint32_t, Inquiry> inquiries_;  // by stretch
};

}  // namespace heddle::sim
