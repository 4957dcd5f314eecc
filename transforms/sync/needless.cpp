// Each barrier is taken away in turn, last first. Two walks from where it stood, one backwards and one
// forwards, gather the accesses that they reach before another barrier. It comes back if one of the later
// may depend on one of the earlier. A walk that goes round a loop notes it, and that gives the pair's
// distance.
#include "sync/needless.hpp"

#include <algorithm>
#include <ranges>

#include "sync/agreement.hpp"

namespace heddle::sync {
namespace {

struct Reached {
  const Access* access = nullptr;
  Distance distance;  // from the barrier
};

/// One of the things that a barrier does: ordering a space among the threads of a scope.
struct Duty {
  Scope scope = Scope::Workgroup;
  Space space = Space::Shared;

  bool is_done_by(const ops::Barrier& barrier) const {
    return barrier.scope >= scope && (space == Space::Shared || barrier.orders_global);
  }
};

enum class Way : uint8_t { Backwards, Forwards };

class Walk {
 public:
  Walk(const AccessTrace& trace, const std::vector<bool>& standing, Duty duty, Way way)
      : trace_(trace), graph_(trace.graph()), standing_(standing), duty_(duty), way_(way) {}

  std::vector<Reached> from(NodeId node) && {
    while (node) node = leave_block(node);
    return std::move(reached_);
  }

 private:
  /// Walks on from a node. Gives the node around it, if there is a way out of that.
  NodeId leave_block(NodeId node) {
    const NodeId parent = trace_.parent_of(node);
    if (!parent) {
      cross(beyond(graph_.control.body, node));
      return {};
    }
    const Node& owner = graph_[parent];
    Block trip;
    bool leaves = false;
    for (const Block* block : blocks_of(owner)) {
      trip.insert(trip.end(), block->begin(), block->end());
      if (std::ranges::find(*block, node) != block->end()) leaves = cross(beyond(*block, node));
    }
    if (!leaves) return {};
    if (owner.as<ops::For>() != nullptr) go_round(parent, trip);
    if (owner.as<ops::Loop>() != nullptr && cross(beyond(trip, node))) go_round(parent, trip);
    return parent;
  }

  void go_round(NodeId loop, const Block& trip) {
    const size_t first = reached_.size();
    const Distance distance{loop, cross(trip) ? 0U : 1U};
    for (Reached& reached : std::span(reached_).subspan(first)) reached.distance = distance;
  }

  std::span<const NodeId> beyond(const Block& block, NodeId node) const {
    const auto at = std::ranges::find(block, node);
    return way_ == Way::Forwards ? std::span(at + 1, block.end()) : std::span(block.begin(), at);
  }

  /// Gives whether some path has no barrier.
  bool cross(std::span<const NodeId> nodes) {
    const auto crosses = [&](NodeId id) { return cross(id); };
    return way_ == Way::Forwards ? std::ranges::all_of(nodes, crosses)
                                 : std::ranges::all_of(std::views::reverse(nodes), crosses);
  }

  bool cross(NodeId id) {
    const Node& node = graph_[id];
    if (const auto* barrier = node.as<ops::Barrier>())
      return !standing_[id.index] || !duty_.is_done_by(*barrier);
    if (const auto* loop = node.as<ops::For>()) return cross(loop->body) || !surely_runs(graph_, *loop);
    if (const auto* block = node.as<ops::Independent>()) return cross(block->body);
    if (const auto* branch = node.as<ops::If>()) {
      const bool first = cross(branch->then);
      return cross(branch->otherwise) || first;
    }
    if (const auto* loop = node.as<ops::Loop>()) {
      if (!cross(loop->head)) return false;
      cross(loop->tail);
    }
    for (const Access& access : trace_.accesses_of(id)) {
      if (graph_[access.buffer].space == duty_.space) reached_.push_back({&access});
    }
    return true;
  }

  const AccessTrace& trace_;
  const Graph& graph_;
  const std::vector<bool>& standing_;
  Duty duty_;
  Way way_;
  std::vector<Reached> reached_;
};

/// The outer of the loops that the two walks went round decides.
Distance distance_between(const AccessTrace& trace, const Reached& source, const Reached& sink) {
  const Distance before = source.distance;
  const Distance after = sink.distance;
  Distance distance = after;
  if (before.loop == after.loop) {
    distance.within_trips = before.within_trips == 0 || after.within_trips == 0 ? 0 : 2;
  } else if (before.loop && (!after.loop || trace.is_inside(after.loop, before.loop))) {
    distance = before;
  }
  const bool is_carried = distance.loop && trace.is_inside(source.access->node, distance.loop) &&
                          trace.is_inside(sink.access->node, distance.loop);
  return is_carried ? distance : Distance{};
}

bool has_work(AccessTrace& trace, Dependences& dependences, const std::vector<bool>& standing, NodeId barrier,
              Duty duty) {
  const std::vector<Reached> sources = Walk(trace, standing, duty, Way::Backwards).from(barrier);
  for (const Reached& sink : Walk(trace, standing, duty, Way::Forwards).from(barrier)) {
    if (!dependences.may_depend(*sink.access)) continue;
    for (const Reached& source : sources) {
      if (dependences.may_conflict(*source.access, *sink.access) &&
          dependences.between(*source.access, *sink.access, distance_between(trace, source, sink), duty.scope,
                              Effort::Full)) {
        return true;
      }
    }
  }
  return false;
}

}  // namespace

std::vector<Copies> find_needless(AccessTrace& trace, Dependences& dependences,
                                  std::span<const Copies> barriers) {
  std::vector<bool> standing(trace.graph().control.nodes.size());
  const auto stand = [&](const Copies& copies, bool stands) {
    for (const NodeId id : copies) standing[id.index] = stands;
  };
  const auto is_needed = [&](NodeId id) {
    const ops::Barrier barrier = *trace.graph()[id].as<ops::Barrier>();
    constexpr std::array kDuties{Duty{Scope::Wave, Space::Shared}, Duty{Scope::Workgroup, Space::Shared},
                                 Duty{Scope::Wave, Space::Global}, Duty{Scope::Workgroup, Space::Global}};
    return std::ranges::any_of(kDuties, [&](Duty duty) {
      return duty.is_done_by(barrier) && has_work(trace, dependences, standing, id, duty);
    });
  };

  for (const Copies& copies : barriers) stand(copies, true);
  std::vector<Copies> needless;
  for (const Copies& copies : std::views::reverse(barriers)) {
    stand(copies, false);
    if (std::ranges::any_of(copies, is_needed)) {
      stand(copies, true);
    } else {
      needless.push_back(copies);
    }
  }
  return needless;
}

}  // namespace heddle::sync
