// Sync insertion has three parts: Dependences says which accesses need order, placement.cpp chooses
// barriers that give it, and convergence.cpp rewrites the control flow so that all threads reach them.
#include "sync/insert_sync.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "heddle/effects.hpp"
#include "heddle/uniformity.hpp"
#include "passes.hpp"
#include "sync/convergence.hpp"

namespace heddle {
namespace {

using sync::PlannedBarrier;

/// ", only if line 9 has run since the last barrier"
std::string occasion_of(const Graph& graph, const PlannedBarrier& planned) {
  if (planned.triggers.empty()) return "";
  std::set<uint32_t> lines;
  bool always_asks_sources = true;
  bool asks_conditions = false;
  for (const sync::Trigger& trigger : planned.triggers) {
    for (const Access* source : trigger.sources) lines.insert(graph[source->node].place.line);
    always_asks_sources &= !trigger.sources.empty();
    asks_conditions |= !trigger.conditions.empty();
  }
  const std::string_view ahead = "a uniform test allows the collision";
  if (!always_asks_sources) return fmt::format(", only if {}", ahead);
  return fmt::format(", only if line {} has run since the last barrier{}{}", fmt::join(lines, " or "),
                     asks_conditions ? " and " : "", asks_conditions ? ahead : "");
}

Remark explain(const Graph& graph, const PlannedBarrier& planned) {
  const std::string_view role = planned.role == PlannedBarrier::Role::Vote    ? " that votes on a loop's end"
                                : planned.role == PlannedBarrier::Role::Given ? " of the author's"
                                                                              : "";
  return {"insert_sync", graph[planned.node].place,
          fmt::format("{} barrier{}{}{}: {}", planned.barrier.scope == Scope::Wave ? "wave" : "workgroup",
                      role, planned.barrier.orders_global ? ", with global memory" : "",
                      occasion_of(graph, planned), describe(graph, planned.reason))};
}

void require_no_tiles(const AccessTrace& trace) {
  for (const Access& access : trace.accesses()) {
    const Node& node = trace.graph()[access.node];
    const auto* copy = node.as<ops::CopyTile>();
    const bool is_bulk = copy != nullptr && copy->route == ops::CopyTile::Route::Bulk;
    if (element_of(node) || is_bulk || node.as<ops::WarpgroupMma>()) continue;
    throw Error(trace.graph().location(node.place), "insert_sync cannot order a tile; run lower_tiles first");
  }
}

/// The memory models ask for a fence in the very thread that makes the atomic, which may be any. So one
/// barrier hands each thread the others' accesses to release, and another hands on what it has acquired.
void spell_out_fences(Graph& graph, Block& block, Remarks& remarks) {
  Block written;
  for (const NodeId id : block) {
    for (Block* inner : blocks_of(graph[id])) spell_out_fences(graph, *inner, remarks);
    if (!is_collective_fence(graph[id])) {
      written.push_back(id);
      continue;
    }
    const Place place = graph[id].place;
    graph[id].operation = ops::Fence{};
    written.insert(written.end(), {graph.add(ops::Barrier{}, place), id, graph.add(ops::Barrier{}, place)});
    for (const std::string_view side : {"before", "after"})
      remarks.push_back(
          {"insert_sync", place, fmt::format("workgroup barrier, with global memory: {} a fence", side)});
  }
  block = std::move(written);
}

bool copies_to_staging(const Graph& graph, const Block& block) {
  bool found = false;
  for_each_node(graph, block, [&](NodeId id) {
    const Node& node = graph[id];
    found |= (node.as<ops::Copy>() || node.as<ops::CopyTile>()) && graph[graph[view_of(node)].buffer].staging;
  });
  return found;
}

/// An asynchronous copy counts as made where it stands, but lands at an Await. So each of those gets a
/// barrier, which then serves other dependences too. One that only some threads reach, in a block with no
/// copy to a staging buffer, is for the author's own copies.
class Publisher {
 public:
  explicit Publisher(Graph& graph) : graph_(graph) {}

  /// Gives the barriers.
  std::vector<NodeId> run() && {
    if (std::ranges::any_of(graph_.coordinates.buffers, &Buffer::staging) &&
        copies_to_staging(graph_, graph_.control.body))
      visit(graph_.control.body);
    return std::move(barriers_);
  }

 private:
  void visit(Block& block) {
    for (size_t at = 0; at < block.size(); ++at) {
      const NodeId id = block[at];
      for (Block* inner : blocks_of(graph_[id])) visit(*inner);
      if (graph_[id].as<ops::Await>() == nullptr || (!copies_to_staging(graph_, block) && is_partial(id)))
        continue;
      barriers_.push_back(graph_.add(ops::Barrier{Scope::Workgroup, false}, graph_[id].place));
      block.insert(block.begin() + static_cast<ptrdiff_t>(++at), barriers_.back());
    }
  }

  bool is_partial(NodeId id) {
    if (!uniformity_) uniformity_.emplace(graph_);
    return uniformity_->around(id) > Stage::Workgroup;
  }

  Graph& graph_;
  std::optional<Uniformity> uniformity_;
  std::vector<NodeId> barriers_;
};

}  // namespace

Remarks insert_sync(Graph& graph, const Target& target, DependenceOptions options) {
  Remarks remarks =
      lower_waves(graph, target);  // only a ballot can say who is active in control that is taken apart
  if (std::ranges::any_of(graph.control.nodes, is_collective_fence))
    spell_out_fences(graph, graph.control.body, remarks);
  const std::vector<NodeId> landings = Publisher(graph).run();
  AccessTrace trace(graph);
  require_no_tiles(trace);
  options.wave_size = target.wave_size;
  Dependences dependences(trace, options);
  std::vector<PlannedBarrier> barriers;
  sync::Agreement agreement(trace);
  for (const NodeId id : landings) {
    if (agreement.is_partial(id))
      throw Error(graph.location(graph[id].place), "all threads must reach an await for staging buffers");
    remarks.push_back({"insert_sync", graph[id].place, "workgroup barrier: asynchronous copies land"});
  }
  if (dependences.any())
    barriers = sync::plan_barriers(trace, dependences, target.wave_size, agreement, {.conditional = true});

  for (const PlannedBarrier& planned : barriers) {
    if (std::ranges::find(landings, planned.node) == landings.end())
      remarks.push_back(explain(graph, planned));
    if (planned.barrier.scope == Scope::Wave) graph.wave_size = target.wave_size;
  }
  if (!barriers.empty()) sync::write_barriers(trace, agreement, barriers, target);

  graph.sync = Sync::Manual;
  for (Buffer& buffer : graph.coordinates.buffers) buffer.staging = false;
  return remarks;
}

Remarks insert_sync(Graph& graph, const Target& target) { return insert_sync(graph, target, {}); }

}  // namespace heddle
