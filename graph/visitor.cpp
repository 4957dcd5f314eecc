#include "heddle/visitor.hpp"

#include <array>

#include "topology.hpp"

namespace heddle {
namespace {

constexpr auto kOperationNames = std::to_array<std::string_view>(
    {"read",       "assign", "load",    "store",         "atomic",        "declare",     "load_tile",
     "store_tile", "gather", "scatter", "atomic_tile",   "collect",       "take",        "scan",
     "reduce",     "matmul", "if",      "for",           "loop",          "independent", "assert",
     "barrier",    "fence",  "opaque",  "shuffle",       "ballot",        "mma",         "copy",
     "copy_tile",  "commit", "await",   "load_matrices", "warpgroup_mma", "wave"});
static_assert(kOperationNames.size() == std::variant_size_v<Operation>);

/// Visits the nodes from `next` on for as long as they are in one block.
void walk_block(const Graph& graph, const ControlOrder& order, NodeId owner, uint32_t block, size_t& next,
                ExhaustiveVisitor& visitor) {
  visitor.enter(owner, block);
  while (next < order.nodes().size()) {
    const NodeId id = order.nodes()[next];
    if (order.parent(id) != owner || order.block(id) != block) break;
    ++next;
    std::visit([&](const auto& op) { visitor.visit(id, op); }, graph[id].operation);
    const size_t blocks = blocks_of(graph[id]).size();
    for (uint32_t i = 0; i < blocks; ++i) walk_block(graph, order, id, i, next, visitor);
  }
  visitor.leave(owner, block);
}

}  // namespace

ControlOrder::ControlOrder(const Graph& graph)
    : nodes_(topological_order(graph)), spans_(graph.control.nodes.size()) {
  for (uint32_t position = nodes_.size(); position-- > 0;) {
    const NodeId id = nodes_[position];
    Span& span = spans_[id.index];
    span.begin = position;
    span.end = position + 1;
    const NodeBlocks blocks = blocks_of(graph[id]);
    for (uint32_t block = 0; block < blocks.size(); ++block) {
      for (const NodeId inner : *blocks[block]) {
        spans_[inner.index].parent = id;
        spans_[inner.index].block = block;
        span.end = spans_[inner.index].end;
      }
    }
  }
}

void walk(const Graph& graph, ExhaustiveVisitor& visitor) {
  size_t next = 0;
  walk_block(graph, ControlOrder(graph), {}, 0, next, visitor);
}

std::string_view name_of(const Operation& operation) { return kOperationNames[operation.index()]; }

}  // namespace heddle
