// Sync insertion has three parts: dependences.cpp says which accesses need order, placement.cpp chooses
// barriers that give it, and convergence.cpp rewrites the control flow so that all threads reach them.
#include "sync/insert_sync.hpp"

#include <fmt/format.h>

#include "sync/convergence.hpp"

namespace heddle {
namespace {

using sync::Dependence;
using sync::Evidence;
using sync::PlannedBarrier;

std::string_view name_of(AccessKind kind) {
  return kind == AccessKind::Read ? "read" : kind == AccessKind::Write ? "write" : "atomic";
}

std::string evidence_of(const sync::Verdict& verdict) {
  switch (verdict.evidence) {
    case Evidence::Threads:
      return fmt::format("threads {} and {} can collide", verdict.threads[0], verdict.threads[1]);
    case Evidence::Tile: return "a tile changes hands";
    case Evidence::InPlace: return "the tile may be stored in place";
    case Evidence::Unproven: break;
  }
  return "unproven";
}

Remark explain(const Graph& graph, const PlannedBarrier& planned) {
  const Dependence& why = planned.reason;
  std::string buffers = fmt::format("'{}'", graph[why.sink->buffer].name);
  if (why.source->buffer != why.sink->buffer) {
    buffers += fmt::format(", which shares storage with '{}'", graph[why.source->buffer].name);
  }
  const std::string_view role = planned.role == PlannedBarrier::Role::Vote    ? " that votes on a loop's end"
                                : planned.role == PlannedBarrier::Role::Given ? " of the author's"
                                                                              : "";
  return {"insert_sync", graph[planned.node].place,
          fmt::format("{} barrier{}{}: {} after {} on {} (line {} after line {}{}); {}",
                      planned.barrier.scope == Scope::Wave ? "wave" : "workgroup", role,
                      planned.barrier.orders_global ? ", with global memory" : "", name_of(why.sink->kind),
                      name_of(why.source->kind), buffers, graph[why.sink->node].place.line,
                      graph[why.source->node].place.line, why.loop ? " of an earlier trip" : "",
                      evidence_of(why.verdict))};
}

void require_no_tiles(const AccessTrace& trace) {
  for (const Access& access : trace.accesses()) {
    const Node& node = trace.graph()[access.node];
    if (element_of(node)) continue;
    throw Error(trace.graph().location(node.place), "insert_sync cannot order a tile; run lower_tiles first");
  }
}

}  // namespace

Remarks insert_sync(Graph& graph, const Target& target, const ProverOptions& options) {
  AccessTrace trace(graph);
  require_no_tiles(trace);
  sync::Dependences dependences(trace, target.wave_size, options);
  std::vector<PlannedBarrier> barriers;
  if (dependences.any()) barriers = sync::plan_barriers(trace, dependences, target.wave_size);

  Remarks remarks;
  for (const PlannedBarrier& planned : barriers) {
    remarks.push_back(explain(graph, planned));
    if (planned.barrier.scope == Scope::Wave) graph.wave_size = target.wave_size;
  }
  if (!barriers.empty()) sync::write_barriers(trace, barriers, target);

  graph.sync = Sync::Manual;
  for (Buffer& buffer : graph.coordinates.buffers) {
    buffer.staging = false;
    buffer.ordered_with.clear();
  }
  return remarks;
}

Remarks insert_sync(Graph& graph, const Target& target) { return insert_sync(graph, target, {}); }

}  // namespace heddle
