// Deciding where barriers go. Nothing here changes the control graph.
#pragma once

#include <vector>

#include "sync/dependences.hpp"

namespace heddle::sync {

struct PlannedBarrier {
  enum class Role : uint8_t {
    Before,  // a new barrier, just before `node`
    Vote,    // `node` is a divergent loop, whose threads must agree on when to leave
    Given,   // `node` is the author's barrier, and must now order global memory too
  };

  Role role = Role::Before;
  NodeId node;
  ops::Barrier barrier;
  Dependence reason;  // for a vote, that of a barrier in its loop
};

/// Barriers, in program order, that between them cut every dependence.
std::vector<PlannedBarrier> plan_barriers(AccessTrace& trace, Dependences& dependences, uint32_t wave_size);

}  // namespace heddle::sync
