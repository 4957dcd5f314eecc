// Chooses a layout for each tile.
#pragma once

#include <array>
#include <map>
#include <set>

#include "tiles/layouts.hpp"

namespace heddle::tiles {

struct Plan {
  std::map<VariableId, Layout> variables;
  /// For a node that moves a tile, of that; for a Reduce or a Scan, of its operand; for a MatMul, of the
  /// factors that it has, on their way to shared memory, and last of its result; for a Take of a tile, of its
  /// operand and its result.
  std::map<NodeId, std::vector<Layout>> nodes;
  std::map<NodeId, ProductLayout> products;  // of those that use matrix instructions
  /// The sum that is the only use of a product, by the product's value.
  std::map<Expr, Expr> sums;
  /// The operands that a product reads from the staging buffers where they are, and the loads that this
  /// spares.
  std::map<NodeId, std::array<ViewId, kFactors>> staged;
  std::set<NodeId> spared;
  std::set<NodeId> used_atomics;  // the tiles of atomics whose old values are used
  bool has_indices = false;       // whether any Selection has
  bool takes_elements = false;    // whether any Take gives a scalar
};

/// Staging may take so many bytes of shared memory.
Plan plan_layouts(Graph& graph, const Target& target, uint32_t shared_bytes);

}  // namespace heddle::tiles
