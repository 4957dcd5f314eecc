// The registers that are free at each step of a program's old order, as steps move up.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "amdgpu/registers/allocate.hpp"
#include "amdgpu/schedule/graph.hpp"

namespace heddle::amdgpu {

/// Steps are named by their old places, and slots by their leaders.
class Room {
 public:
  Room(const VirtualProgram& program, const Allocation& allocation, const RegisterBudget& limits);

  /// For each step of a stretch, before any of them goes.
  void expect(const Step& step);
  /// Says which is the first step that has not gone.
  void advance_to(uint32_t oldest);
  /// Whether a unit's results fit, if it goes now.
  bool admits(Unit unit) const;
  void issue(uint32_t at);

 private:
  static constexpr size_t kBanks = 4;  // from Storage::Scalar on
  using Counts = std::array<int32_t, kBanks>;
  struct Place {
    Counts free = {};   // after this step, in the old order
    Counts freed = {};  // at all earlier places, because this step has gone early
  };

  void count(const Temporary& temporary);
  bool is_unborn(const Value& value) const;

  const VirtualProgram& program_;
  const std::vector<Life>& lives_;
  std::vector<Place> places_;
  std::vector<uint32_t> unread_;  // by slot: the operands in this stretch that begin there and have yet to go
  std::vector<Time> births_;      // by temporary
  uint32_t oldest_ = 0;
  Counts freed_ = {};   // the sum over the places after the oldest
  Counts surely_ = {};  // so many are free everywhere, which spares most searches
};

}  // namespace heddle::amdgpu
