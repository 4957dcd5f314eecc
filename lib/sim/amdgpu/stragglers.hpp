// On RDNA a barrier orders only the accesses that a wave has waited for when it arrives. The race checker
// takes a barrier to order them all, so the rest, the stragglers, are kept here and held against later
// accesses.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "sim/amdgpu/waits.hpp"
#include "sim/shadow.hpp"

namespace heddle::sim::amdgpu {

class Stragglers {
 public:
  void reset(size_t waves);
  /// Keeps the access that has this place in one of the wave's queues.
  void add(const Wave& wave, Waits::Queue queue, uint32_t number, uint32_t site,
           std::span<const Touch> touches);
  /// The other waves may now rely on the accesses of this one up to `finished`.
  void publish(const Wave& wave, const Waits::Progress& finished);
  /// Throws Fault if the wave's step in progress conflicts with another wave's straggler.
  void check(const Wave& wave, const Touch& touch);
  bool any_in(Space space) const { return any_[static_cast<size_t>(space)]; }

 private:
  struct Straggler {
    uint32_t number = 0;  // from 1; 0 for none
    uint32_t site = 0;
    uint8_t wave = 0;
    Waits::Queue queue = Waits::kLoads;
  };
  struct Cell {
    Straggler write;
    std::array<Straggler, 2> reads;  // of different waves
  };

  std::array<Shadow<Cell>, 2> cells_;  // by Space
  std::array<bool, 2> any_{};
  std::vector<Waits::Progress> published_;  // by wave
};

}  // namespace heddle::sim::amdgpu
