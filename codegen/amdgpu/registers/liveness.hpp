// Where each slot is live, and which slots may share a register.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "amdgpu/virtual.hpp"

namespace heddle::amdgpu {

/// Step i reads at time 2i and writes at time 2i + 1.
using Time = uint32_t;

/// Of a slot: the one that stands for all that share its register, and if that is itself, when they are live.
struct Life {
  Slot leader = 0;
  Time begin = UINT32_MAX;
  Time end = 0;
};

/// Slots that will share one register form a class, with the lifetimes of them all.
class Liveness {
 public:
  explicit Liveness(const VirtualProgram& program);

  /// The slot that stands for the class.
  Slot leader(Slot slot) {
    while (classes_[slot].leader != slot)
      slot = classes_[slot].leader = classes_[classes_[slot].leader].leader;
    return slot;
  }

  // These take leaders. A class is live only from begin() up to end(); if never, begin() is the greater.
  Time begin(Slot slot) const { return classes_[slot].begin; }
  Time end(Slot slot) const { return classes_[slot].end; }
  /// Whether one is written while the other is live, other than by a copy between them.
  bool interfere(Slot a, Slot b);
  /// By slot.
  std::vector<Life> lives();
  void join(Slot into, Slot from);

 private:
  class Walker;
  static constexpr uint32_t kNone = UINT32_MAX;

  /// A stretch of time in which a slot is live. It starts with a write, or where control flow enters.
  struct Segment {
    Time begin;
    Time end;
    Slot copied_from;
    uint32_t next;
    uint32_t previous = kNone;

    bool is_written() const { return begin % 2 == 1; }
  };
  /// Its segments are in order and do not overlap. Copies are joined from first to last, so each search ends
  /// near the one before it, and a short class meets a long one at the cost of the short one.
  struct Class {
    Slot leader = 0;
    uint32_t first_segment = kNone;
    uint32_t finger = kNone;  // where the last search ended
    Slot rival = kNone;       // the last class found to interfere
    uint32_t segments = 0;
    Time begin = UINT32_MAX;
    Time end = 0;
  };

  /// The last segment that begins no later than `time`.
  uint32_t seek(Class& in, Time time) const;
  void insert(Class& into, uint32_t index);

  std::vector<Class> classes_;
  std::vector<Segment> segments_;
};

/// Joins the two sides of every copy that it can, those in inner loops first. A temporary only ever joins
/// one that has room for all of it, so afterwards the leaders' temporaries are the groups to allocate.
void coalesce(const VirtualProgram& program, Liveness& liveness);

/// The lives that a program has with its steps in a new order, which moves none across a boundary. Its
/// operands must be leaders.
std::vector<Life> lives_in_order(const VirtualProgram& program, std::span<const Life> old,
                                 std::span<const uint32_t> order);

/// How many loops surround each step.
std::vector<uint8_t> loop_depths(const VirtualProgram& program);

}  // namespace heddle::amdgpu
