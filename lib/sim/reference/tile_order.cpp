#include "sim/reference/tile_order.hpp"

#include <algorithm>

#include "heddle/effects.hpp"

namespace heddle::sim::reference {

bool TileOrder::is_written_by(const Node& node) const {
  return writes_view(node) && (space_ == heddle::Space::Shared || !source_of(node));
}

bool TileOrder::conflict(const Access& earlier, NodeId later, uint32_t element) const {
  const Graph& graph = plan_.graph;
  const Node &first = graph[earlier.node], &second = graph[later];
  const auto only_reads = [this](const Node& node) { return !is_written_by(node); };
  const Site &a = plan_.facts.sites[earlier.node.index], &b = plan_.facts.sites[later.index];
  if (a.channel == b.channel || (only_reads(first) && only_reads(second))) return false;
  if (element_of(first) != nullptr && element_of(second) != nullptr) return false;  // the race checker's
  const auto is_ordered = [](const Node& node) {
    const Element* one = element_of(node);
    return is_atomic(node) || (one != nullptr && one->order != heddle::Order::Plain);
  };
  if (is_ordered(first) && is_ordered(second)) return false;
  if (!only_reads(first) && !only_reads(second)) return a.statement == 0 || a.statement != b.statement;

  const Expr loaded = loaded_tile(first), stored = stored_tile(second);
  return !loaded || !stored || earlier.element != element ||
         graph.exprs.shape(loaded) != graph.exprs.shape(stored) ||
         !std::ranges::binary_search(plan_.sources[later.index], earlier.node);
}

std::optional<TileOrder::Conflict> TileOrder::add(NodeId node, uint32_t element, uint64_t address,
                                                  uint32_t size) {
  std::optional<Conflict> found;
  latest_.visit(address, size, [&](uint32_t& head, uint64_t at) {
    bool known = false, repeated = false;
    for (uint32_t i = head; i != 0; i = accesses_[i].previous) {
      const Access& earlier = accesses_[i];
      if (earlier.node == node) {
        repeated = true;
        known = known || earlier.element == element || earlier.element == kSeveral;
      } else if (!found && conflict(earlier, node, element)) {
        found = {earlier.node, at};
      }
    }
    if (known) return;
    accesses_.push_back({node, repeated ? kSeveral : element, head});
    head = accesses_.size() - 1;
  });
  return found;
}

void TileOrder::clear() {
  latest_.clear();
  accesses_.resize(1);
}

}  // namespace heddle::sim::reference
