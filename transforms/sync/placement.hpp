// Deciding where barriers go. Nothing here changes the control graph.
#pragma once

#include <vector>

#include "analysis/dependences.hpp"
#include "sync/agreement.hpp"

namespace heddle::sync {

/// One occasion for a conditional barrier to run.
struct Trigger {
  std::vector<Expr> conditions;  // all of these hold; every thread knows them
  /// And one of these accesses was made since the last barrier that orders it. Empty where that is not asked.
  std::vector<const Access*> sources;
};

struct PlannedBarrier {
  enum class Role : uint8_t {
    Before,  // a new barrier, just before `node`
    Vote,    // `node` is a divergent loop, whose threads must agree on when to leave
    Given,   // `node` is the author's barrier, and must now order global memory too
  };

  Role role = Role::Before;
  NodeId node;
  ops::Barrier barrier;
  Dependence reason;              // for a vote, that of a barrier in its loop
  bool lowers_flags = false;      // the source of some trigger may be among what it orders
  std::vector<Trigger> triggers;  // it runs if any is met; with none, always
};

struct PlanOptions {
  Effort effort = Effort::Quick;  // for the questions outside divergent loops
  bool conditional = false;       // whether barriers may have triggers
};

/// Barriers, in program order, that between them cut every dependence.
std::vector<PlannedBarrier> plan_barriers(AccessTrace& trace, Dependences& dependences, uint32_t wave_size,
                                          Agreement& agreement, PlanOptions options);

}  // namespace heddle::sync
