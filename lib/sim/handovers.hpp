// The order that fences and atomics put between workgroups.
#pragma once

#include <cstdint>
#include <deque>
#include <set>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace heddle::sim {

/// That a workgroup's accesses before `time` are past, and all that two earlier facts say. It never changes.
struct Fact {
  uint32_t workgroup = 0;
  uint32_t time = 0;
  const Fact* first = nullptr;
  const Fact* second = nullptr;
};

/// What the atomics of a launch have left on the words of global memory. It needs the lock on the atomics.
struct Noticeboard {
  std::deque<Fact> facts;
  std::unordered_map<uint64_t, const Fact*> by_word;
};

/// One workgroup's part. Its times are those of its Order.
class Handovers {
 public:
  void start(uint32_t workgroup);

  void release(uint32_t now) { last_release_ = now; }
  /// Whether an acquiring fence would learn anything.
  bool has_news() const { return !seen_.empty(); }
  void acquire(Noticeboard& board, uint32_t now);
  void note_atomic(Noticeboard& board, uint64_t address, uint32_t size, bool write);

  /// The stretches of time between those at which it released or acquired something. They count from 0.
  uint32_t stretch_of(uint32_t time) const;
  struct Stretch {
    uint32_t workgroup = 0;
    uint32_t begin = 0;
    const Fact* known = nullptr;
  };
  const std::vector<Stretch>& stretches() const { return stretches_; }
  bool is_released(uint32_t time) const { return time < published_; }

 private:
  void publish(Noticeboard& board, uint64_t word);

  std::vector<Stretch> stretches_;
  uint32_t last_release_ = 0;
  uint32_t published_ = 0;      // the latest release that an atomic write has followed
  std::set<const Fact*> seen_;  // by atomic reads, since the last acquiring fence
};

/// Answers questions about one fact, and follows it no further than they need.
class Inquiry {
 public:
  explicit Inquiry(const Fact* fact) : waiting_{fact} {}
  bool is_past(uint32_t workgroup, uint32_t time);

 private:
  std::deque<const Fact*> waiting_;
  std::unordered_set<const Fact*> visited_;
  std::unordered_map<uint32_t, uint32_t> times_;  // by workgroup
};

}  // namespace heddle::sim
