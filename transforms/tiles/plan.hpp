// Chooses a layout for each tile.
#pragma once

#include <array>
#include <map>
#include <set>

#include "tiles/layouts.hpp"

namespace heddle::tiles {

struct Plan {
  std::map<VariableId, Layout> variables;
  /// For a LoadTile, of its result; for a StoreTile or a Reduce, of its operand; for a MatMul, of both
  /// operands on their way to shared memory, and of its result.
  std::map<NodeId, std::vector<Layout>> nodes;
  std::map<NodeId, ProductLayout> products;  // of those that use matrix instructions
  /// The sum that is the only use of a product, by the product's value.
  std::map<Expr, Expr> sums;
  /// The operands that a product reads from the staging buffers where they are, and the loads that this
  /// spares.
  std::map<NodeId, std::array<ViewId, 2>> staged;
  std::set<NodeId> spared;
};

/// Staging may take so many bytes of shared memory.
Plan plan_layouts(Graph& graph, const Target& target, uint32_t shared_bytes);

}  // namespace heddle::tiles
