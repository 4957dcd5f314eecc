// How many workgroups share a compute unit, and what follows for a launch's time.
#pragma once

#include <string_view>

#include "heddle/code.hpp"
#include "heddle/target.hpp"

namespace heddle::runtime {

struct Occupancy {
  uint32_t workgroups = 0;
  std::string_view limit;  // what allows no more
  uint32_t waves = 0;
  uint32_t most_waves = 0;
};

/// On one compute unit. For PTX the registers are those before ptxas.
Occupancy occupancy_of(const Target& target, const Resources& used, uint32_t threads);

/// The cycles that a simulated launch would take on the target's usual device, by the model that
/// docs/tuning.md states. `stages` trips of its loop are in flight at once.
double estimate_cycles(const Target& target, const Counters& counted, const Occupancy& occupancy,
                       uint32_t stages);

}  // namespace heddle::runtime
