// The kernel is first cut down to an outline: sequences of steps, each of which is an access, a uniform
// branch or a loop. A divergent branch is no step, since lockstep runs its two blocks one after the other and
// a barrier in either will be reached by all.
//
// The outline is solved from the inside out. A solved step is summed up by the accesses that can be reached
// from its start with no barrier between, those that can so reach its end, and whether some path crosses it
// with none. One sweep along a sequence keeps the accesses that are pending since the last barrier, and
// places a barrier just before the first step that depends on one: as late as can be, so that it serves the
// most. A dependence that enters a loop is thus served outside it, unless the loop's own barrier already
// does. A loop's body is swept a second time with what its last trip left pending.
//
// This is done in rounds: for dependences between waves, then for those inside a wave that are still uncut,
// and then for those through global memory, which add no barrier but mark one that is there.
#include "sync/placement.hpp"

#include <algorithm>
#include <utility>

namespace heddle::sync {
namespace {

using Accesses = std::vector<const Access*>;
using Role = PlannedBarrier::Role;

constexpr int64_t kMostIdleTrips = 256;

struct Summary {
  Accesses exposed;
  Accesses pending;
  bool transparent = true;
};

struct Step;
using Sequence = std::vector<Step>;

struct Step {
  enum class Kind : uint8_t { Accesses, Barrier, Branch, Loop };
  Kind kind = Kind::Accesses;
  Role role = Role::Before;
  NodeId anchor;                        // the node that `barrier` goes with
  std::optional<ops::Barrier> barrier;  // comes before the step
  std::optional<Dependence> reason;
  Summary summary;
  std::vector<Sequence> bodies;

  // Loops only.
  NodeId loop;
  size_t exit = 0;  // the step at which threads leave, which holds the vote if there is one
  bool divergent = false;
  bool runs_once = false;  // a whole trip comes before the first chance to leave
};

void append(Accesses& to, const Accesses& more) { to.insert(to.end(), more.begin(), more.end()); }

template <class Steps, class Visit>
void for_each_step(Steps& steps, const Visit& visit) {
  for (auto& step : steps) {
    visit(step);
    for (auto& body : step.bodies) for_each_step(body, visit);
  }
}

class Outliner {
 public:
  Outliner(AccessTrace& trace, const Dependences& dependences)
      : trace_(trace),
        graph_(trace.graph()),
        dependences_(dependences),
        matters_(graph_.control.nodes.size()),
        unavailable_(graph_.control.nodes.size()) {
    for (const Access& access : trace.accesses()) {
      if (!dependences.may_depend(access)) continue;
      for (NodeId at = access.node; at && !matters_[at.index]; at = trace.parent_of(at))
        matters_[at.index] = true;
    }
  }

  Sequence outline() {
    Sequence steps;
    add_block(graph_.control.body, false, steps);
    return steps;
  }

 private:
  void add_block(const Block& block, bool divergent, Sequence& steps) {
    for (const NodeId id : block) {
      const Node& node = graph_[id];
      unavailable_[id.index] = divergent;
      if (const auto* given = node.as<ops::Barrier>(); given && !divergent) {
        steps.push_back({.kind = Step::Kind::Barrier, .role = Role::Given, .anchor = id, .barrier = *given});
      } else if (!matters_[id.index]) {
        continue;
      } else if (const auto* branch = node.as<ops::If>()) {
        add_branch(id, *branch, divergent, steps);
      } else if (node.as<ops::For>() || node.as<ops::Loop>()) {
        add_loop(id, divergent, steps);
      } else {
        add_accesses(id, steps);
      }
    }
  }

  /// A barrier before the first step in a divergent branch goes before the branch, which then stays whole.
  NodeId take_anchor(NodeId id) { return open_branch_ ? std::exchange(open_branch_, {}) : id; }

  void add_branch(NodeId id, const ops::If& branch, bool divergent, Sequence& steps) {
    if (divergent || !trace_.is_uniform(branch.condition)) {
      if (!open_branch_) open_branch_ = id;
      add_block(branch.then, true, steps);
      add_block(branch.otherwise, true, steps);
      return;
    }
    Step step{.kind = Step::Kind::Branch, .anchor = id, .bodies = std::vector<Sequence>(2)};
    add_block(branch.then, false, step.bodies[0]);
    add_block(branch.otherwise, false, step.bodies[1]);
    steps.push_back(std::move(step));
  }

  void add_loop(NodeId id, bool divergent, Sequence& steps) {
    Step step{
        .kind = Step::Kind::Loop, .anchor = take_anchor(id), .bodies = std::vector<Sequence>(1), .loop = id};
    Sequence& body = step.bodies[0];
    const Step vote{.kind = Step::Kind::Barrier, .role = Role::Vote, .anchor = id};
    if (const auto* counted = graph_[id].as<ops::For>()) {
      step.divergent = !all_can_count(*counted, divergent);
      step.runs_once = !step.divergent && surely_runs(graph_, *counted);
      unavailable_[id.index] = step.divergent;
      body.push_back(vote);
      add_block(counted->body, divergent || step.divergent, body);
    } else {
      const auto& loop = *graph_[id].as<ops::Loop>();
      step.divergent = divergent || !trace_.is_uniform(loop.condition);
      add_block(loop.head, step.divergent, body);
      step.exit = body.size();
      body.push_back(vote);
      add_block(loop.tail, step.divergent, body);
    }
    steps.push_back(std::move(step));
  }

  /// Whether every thread can follow a loop's trips, even one that is shut out of its body.
  bool all_can_count(const ops::For& loop, bool guarded) {
    if (guarded && !is_short(loop)) return false;
    return std::ranges::all_of(std::array{loop.begin, loop.end, loop.step}, [&](Expr e) {
      int budget = 64;
      return trace_.is_uniform(e) && (!guarded || is_available(e, budget));
    });
  }

  /// Under a branch that no thread takes, the bounds may be anything, and all would go round for nothing.
  bool is_short(const ops::For& loop) const {
    const int64_t begin = graph_.exprs[loop.begin].range.low;
    const int64_t end = graph_.exprs[loop.end].range.high;
    const int64_t step = graph_.exprs[loop.step].range.low;
    return step > 0 && begin >= INT32_MIN && end <= INT32_MAX && (end - begin) / step <= kMostIdleTrips;
  }

  /// Whether an expression uses no value that only some threads have. Gives up on a large one.
  bool is_available(Expr e, int& budget) {
    const Expression& expression = graph_.exprs[e];
    if (!expression.has_values) return true;
    if (expression.op == Op::Value) return !unavailable_[trace_.definition_of(e).index];
    --budget;
    return budget > 0 && std::ranges::all_of(expression.operands(),
                                             [&](Expr operand) { return is_available(operand, budget); });
  }

  /// One access, or all those of an Independent block.
  void add_accesses(NodeId id, Sequence& steps) {
    const NodeId anchor = take_anchor(id);
    // A tile is read back from staging by a long run of loads, which would all have one fate.
    const Access* access = trace_.access_of(id);
    const bool joins = access && is_staging_read(access) && !steps.empty() &&
                       steps.back().kind == Step::Kind::Accesses &&
                       std::ranges::all_of(steps.back().summary.exposed,
                                           [&](const Access* other) { return is_staging_read(other); });
    if (!joins) steps.push_back({.anchor = anchor});
    gather(id, steps.back().summary);
  }

  bool is_staging_read(const Access* access) const {
    return !access->writes() && graph_[access->buffer].staging;
  }

  void gather(NodeId id, Summary& summary) {
    if (!matters_[id.index]) return;
    const Access* access = trace_.access_of(id);
    if (!access) {
      for (const Block* block : blocks_of(graph_[id])) {
        for (const NodeId inner : *block) gather(inner, summary);
      }
      return;
    }
    const auto alike = [&](const Access* other) {
      return other->kind == access->kind && other->kind != AccessKind::Atomic &&
             view_of(graph_[other->node]) == view_of(graph_[id]);
    };
    if (dependences_.is_whole_tile(*access) && std::ranges::any_of(summary.exposed, alike)) return;
    summary.exposed.push_back(access);
    summary.pending.push_back(access);
  }

  AccessTrace& trace_;
  const Graph& graph_;
  const Dependences& dependences_;
  std::vector<bool> matters_;      // the node is, or holds, an access that may depend on another
  std::vector<bool> unavailable_;  // only some threads have the values that the node defines
  NodeId open_branch_;
};

/// One pass over the outline, for the dependences that one kind of barrier serves.
class Round {
 public:
  Round(const Graph& graph, Dependences& dependences, ops::Barrier kind, Scope vote_scope, Effort effort)
      : graph_(graph), dependences_(dependences), kind_(kind), vote_scope_(vote_scope), effort_(effort) {}

  void solve(Sequence& steps) {
    solve_nested(steps);
    Pending pending;
    sweep(steps, pending, {0, steps.size()});
  }

 private:
  struct Entry {
    const Access* access = nullptr;
    size_t step = 0;
  };
  using Group = std::vector<Entry>;  // of accesses that are alike, in the order of their steps
  struct Pending {
    std::vector<Group> groups;

    void drop_before(size_t step) {
      for (Group& group : groups)
        group.erase(group.begin(), std::ranges::lower_bound(group, step, {}, &Entry::step));
      std::erase_if(groups, [](const Group& group) { return group.empty(); });
    }
  };
  /// Steps are numbered on through a loop's next trip.
  struct Stretch {
    size_t begin = 0;
    size_t end = 0;
    Distance carried;     // from an access of the first trip to one of the next
    bool gathers = true;  // otherwise it only follows what is already pending
  };
  struct Conflict {
    Dependence dependence;
    size_t source_step = 0;
  };

  bool concerns(const Access* access) const {
    return !kind_.orders_global || graph_[access->buffer].space == Space::Global;
  }
  bool is_wide_enough(const Step& step) const { return step.barrier && step.barrier->scope >= kind_.scope; }
  bool has_barrier(const Step& step) const {
    return step.barrier && is_wide_enough(step) && step.barrier->orders_global >= kind_.orders_global;
  }
  bool is_transparent(const Step& step) const { return !has_barrier(step) && step.summary.transparent; }
  bool is_transparent(std::span<const Step> steps) const {
    return std::ranges::all_of(steps, [&](const Step& step) { return is_transparent(step); });
  }

  void solve_nested(Sequence& steps) {
    for (Step& step : steps) {
      if (step.kind == Step::Kind::Branch) solve_branch(step);
      if (step.kind == Step::Kind::Loop) solve_loop(step);
    }
  }

  void solve_branch(Step& branch) {
    branch.summary = {.transparent = false};
    for (Sequence& body : branch.bodies) {
      solve(body);
      add_exposed(body, branch.summary.exposed);
      add_pending(body, branch.summary.pending);
      branch.summary.transparent |= is_transparent(body);
    }
  }

  void solve_loop(Step& loop) {
    Sequence& body = loop.bodies[0];
    // A vote on every trip is the one cost that is worth starting Z3 to avoid.
    const Effort outer_effort = effort_;
    if (loop.divergent && !kind_.orders_global) effort_ = Effort::Full;
    solve_nested(body);
    sweep_around(loop);
    if (loop.divergent && !body[loop.exit].barrier) add_vote_if_needed(loop);
    effort_ = outer_effort;

    const std::span<const Step> head = std::span(body).first(loop.exit + 1);
    loop.summary = {.transparent = loop.runs_once ? is_transparent(body) : is_transparent(head)};
    add_exposed(body, loop.summary.exposed);
    add_pending(head, loop.summary.pending);
    if (is_transparent(head)) add_pending(std::span(body).subspan(head.size()), loop.summary.pending);
  }

  /// A divergent loop that holds a barrier needs a vote. That is a barrier too, and may spare others.
  void add_vote_if_needed(Step& loop) {
    Sequence& body = loop.bodies[0];
    std::optional<Dependence> reason;
    for_each_step(body, [&](const Step& step) {
      if (step.barrier && !reason) reason = step.reason;
    });
    if (!reason) return;
    for (Step& step : body) step.barrier.reset();
    body[loop.exit].barrier = {vote_scope_, false};
    body[loop.exit].reason = reason;
    sweep_around(loop);
  }

  void sweep_around(Step& loop) {
    Sequence& body = loop.bodies[0];
    const size_t count = body.size();
    Pending pending;
    const bool cut_within = sweep(body, pending, {0, count}).has_value();
    const auto cut =
        sweep(body, pending, {count, 2 * count, {loop.loop, is_transparent(body) ? 0U : 1U}, false});
    if (!cut || !cut_within || kind_.orders_global) return;

    // Going once round from the new barrier finds the fewest others.
    const size_t start = *cut - count;
    for (Step& step : body) {
      const bool is_ours = step.role == Role::Before && step.barrier && step.barrier->scope == kind_.scope;
      if (is_ours && &step != &body[start]) step.barrier.reset();
    }
    pending = {};
    sweep(body, pending, {start, start + count, {loop.loop, 1}});
  }

  /// Gives the last step at which it cut a conflict.
  std::optional<size_t> sweep(Sequence& steps, Pending& pending, const Stretch& stretch) {
    std::optional<size_t> cut;
    for (size_t now = stretch.begin; now < stretch.end; ++now) {
      const Step& step = steps[now % steps.size()];
      if (has_barrier(step)) pending.drop_before(now);
      const size_t trip_begin = now - now % steps.size();
      if (const auto conflict = find_conflict(pending, step.summary.exposed, trip_begin, stretch.carried)) {
        cut = serve(steps, now, *conflict);
        pending.drop_before(*cut);
      }
      if (!step.summary.transparent) pending.drop_before(now);
      if (!stretch.gathers) continue;
      for (const Access* access : step.summary.pending) {
        if (concerns(access)) group_for(pending, *access).push_back({access, now});
      }
    }
    return cut;
  }

  Group& group_for(Pending& pending, const Access& access) {
    const auto found = std::ranges::find_if(
        pending.groups, [&](const Group& group) { return dependences_.are_alike(*group[0].access, access); });
    return found != pending.groups.end() ? *found : pending.groups.emplace_back();
  }

  /// The conflict with the latest source.
  std::optional<Conflict> find_conflict(const Pending& pending, const Accesses& sinks, size_t trip_begin,
                                        Distance carried) {
    std::optional<Conflict> latest;
    const auto search = [&](const Group& sources, const Access& sink) {
      if (!dependences_.may_conflict(*sources[0].access, sink)) return;
      for (auto source = sources.rbegin(); source != sources.rend(); ++source) {
        if (latest && source->step <= latest->source_step) return;
        const Distance distance = source->step < trip_begin ? carried : Distance{};
        const auto found = dependences_.between(*source->access, sink, distance, kind_.scope, effort_);
        if (found) latest = {*found, source->step};
      }
    };
    for (const Access* sink : sinks) {
      if (!concerns(sink)) continue;
      for (const Group& group : pending.groups) search(group, *sink);
      if (latest && !kind_.orders_global) break;  // a new barrier serves all, wherever their sources are
    }
    return latest;
  }

  /// Cuts a conflict whose sink is in step `now`. Gives the step before which nothing is pending any more.
  size_t serve(Sequence& steps, size_t now, const Conflict& conflict) {
    if (!kind_.orders_global) {
      steps[now % steps.size()].barrier = kind_;
      steps[now % steps.size()].reason = conflict.dependence;
      return now;
    }
    const auto mark = [&](Step& step) {
      if (!is_wide_enough(step) || step.barrier->orders_global) return;
      step.barrier->orders_global = true;
      if (!step.reason) step.reason = conflict.dependence;
    };
    for (size_t at = now; at > conflict.source_step; --at) {
      if (!is_wide_enough(steps[at % steps.size()])) continue;
      mark(steps[at % steps.size()]);
      return at;
    }
    // Earlier rounds left a barrier on every path, so here they are inside branches and loops.
    for_each_step(steps, mark);
    return now;
  }

  void add_exposed(std::span<const Step> steps, Accesses& to) const {
    for (const Step& step : steps) {
      if (has_barrier(step)) return;
      append(to, step.summary.exposed);
      if (!step.summary.transparent) return;
    }
  }

  void add_pending(std::span<const Step> steps, Accesses& to) const {
    size_t first = steps.size();
    while (first > 0 && is_transparent(steps[first - 1])) --first;
    for (const Step& step : steps.subspan(first > 0 ? first - 1 : 0)) append(to, step.summary.pending);
  }

  const Graph& graph_;
  Dependences& dependences_;
  ops::Barrier kind_;
  Scope vote_scope_;
  Effort effort_;
};

std::vector<PlannedBarrier> barriers_of(const Sequence& steps) {
  std::vector<PlannedBarrier> barriers;
  for_each_step(steps, [&](const Step& step) {
    if (step.barrier && step.reason)
      barriers.push_back({step.role, step.anchor, *step.barrier, *step.reason});
  });
  return barriers;
}

}  // namespace

bool surely_runs(const Graph& graph, const ops::For& loop) {
  const Interval begin = graph.exprs[loop.begin].range;
  const Interval end = graph.exprs[loop.end].range;
  return begin.high < end.low && (begin.low >= 0 || is_signed(graph.exprs.type(loop.begin)));
}

std::vector<PlannedBarrier> plan_barriers(AccessTrace& trace, Dependences& dependences, uint32_t wave_size,
                                          Effort effort) {
  const Graph& graph = trace.graph();
  const Scope widest = graph.thread_count() > wave_size ? Scope::Workgroup : Scope::Wave;
  Sequence steps = Outliner(trace, dependences).outline();
  const auto run_rounds = [&](bool global) {
    if (widest == Scope::Workgroup)
      Round(graph, dependences, {Scope::Workgroup, global}, widest, effort).solve(steps);
    Round(graph, dependences, {Scope::Wave, global}, widest, effort).solve(steps);
  };
  run_rounds(false);

  bool can_mark = false;
  for_each_step(steps, [&](const Step& step) { can_mark |= step.barrier && !step.barrier->orders_global; });
  if (can_mark && std::ranges::any_of(trace.accesses(), [&](const Access& access) {
        return dependences.may_depend(access) && graph[access.buffer].space == Space::Global;
      })) {
    run_rounds(true);
  }
  return barriers_of(steps);
}

}  // namespace heddle::sync
