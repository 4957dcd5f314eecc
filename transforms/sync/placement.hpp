// Deciding where barriers go. Nothing here changes the control graph.
#pragma once

#include <vector>

#include "heddle/dependences.hpp"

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

/// Whether a loop is known to make at least one trip.
bool surely_runs(const Graph& graph, const ops::For& loop);

/// Barriers, in program order, that between them cut every dependence. `effort` is for the questions
/// outside divergent loops.
std::vector<PlannedBarrier> plan_barriers(AccessTrace& trace, Dependences& dependences, uint32_t wave_size,
                                          Effort effort = Effort::Quick);

}  // namespace heddle::sync
