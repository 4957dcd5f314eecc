#include "sync/outline.hpp"

#include <algorithm>
#include <utility>

namespace heddle::sync {
namespace {

using Role = PlannedBarrier::Role;

class Outliner {
 public:
  Outliner(AccessTrace& trace, const Dependences& dependences, Agreement& agreement)
      : trace_(trace),
        graph_(trace.graph()),
        dependences_(dependences),
        agreement_(agreement),
        matters_(graph_.control.nodes.size()) {
    for (const Access& access : trace.accesses()) {
      if (!dependences.may_depend(access)) continue;
      for (NodeId at = access.node; at && !matters_[at.index]; at = trace.parent_of(at))
        matters_[at.index] = true;
    }
  }

  Sequence outline() {
    Sequence steps;
    add_block(graph_.control.body, steps);
    return steps;
  }

 private:
  void add_block(const Block& block, Sequence& steps) {
    for (const NodeId id : block) {
      const Node& node = graph_[id];
      if (const auto* given = node.as<ops::Barrier>(); given && !agreement_.is_partial(id)) {
        steps.push_back({.kind = Step::Kind::Barrier, .role = Role::Given, .anchor = id, .barrier = *given});
      } else if (!matters_[id.index]) {
        continue;
      } else if (const auto* branch = node.as<ops::If>()) {
        add_branch(id, *branch, steps);
      } else if (node.as<ops::For>() || node.as<ops::Loop>()) {
        add_loop(id, steps);
      } else {
        add_accesses(id, steps);
      }
    }
  }

  /// A barrier before the first step in a divergent branch goes before the branch, which then stays whole.
  NodeId take_anchor(NodeId id) { return open_branch_ ? std::exchange(open_branch_, {}) : id; }

  void add_branch(NodeId id, const ops::If& branch, Sequence& steps) {
    if (!agreement_.all_follow(id)) {
      if (!open_branch_) open_branch_ = id;
      add_block(branch.then, steps);
      add_block(branch.otherwise, steps);
      return;
    }
    Step step{.kind = Step::Kind::Branch, .anchor = take_anchor(id), .bodies = std::vector<Sequence>(2)};
    add_block(branch.then, step.bodies[0]);
    add_block(branch.otherwise, step.bodies[1]);
    steps.push_back(std::move(step));
  }

  void add_loop(NodeId id, Sequence& steps) {
    Step step{.kind = Step::Kind::Loop,
              .anchor = take_anchor(id),
              .bodies = std::vector<Sequence>(1),
              .loop = id,
              .divergent = !agreement_.all_follow(id)};
    Sequence& body = step.bodies[0];
    const Step vote{.kind = Step::Kind::Barrier, .role = Role::Vote, .anchor = id};
    if (const auto* counted = graph_[id].as<ops::For>()) {
      step.runs_once = !step.divergent && surely_runs(graph_, *counted);
      body.push_back(vote);
      add_block(counted->body, body);
    } else {
      const auto& loop = *graph_[id].as<ops::Loop>();
      add_block(loop.head, body);
      step.exit = body.size();
      body.push_back(vote);
      add_block(loop.tail, body);
    }
    steps.push_back(std::move(step));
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
    for (const Block* block : blocks_of(graph_[id])) {
      for (const NodeId inner : *block) gather(inner, summary);
    }
    for (const Access& access : trace_.accesses_of(id)) {
      const auto alike = [&](const Access* other) {
        return other->kind == access.kind && other->kind != AccessKind::Atomic && other->view == access.view;
      };
      if (!dependences_.may_depend(access) ||
          (dependences_.is_whole_tile(access) && std::ranges::any_of(summary.exposed, alike)))
        continue;
      summary.exposed.push_back(&access);
      summary.pending.push_back(&access);
    }
  }

  AccessTrace& trace_;
  const Graph& graph_;
  const Dependences& dependences_;
  Agreement& agreement_;
  std::vector<bool> matters_;  // the node is, or holds, an access that may depend on another
  NodeId open_branch_;
};

}  // namespace

Sequence outline_of(AccessTrace& trace, const Dependences& dependences, Agreement& agreement) {
  return Outliner(trace, dependences, agreement).outline();
}

}  // namespace heddle::sync
