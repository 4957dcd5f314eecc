// The graph algorithms. topology.cpp adapts both graphs to Boost.Graph, and no other file includes it.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "heddle/graph.hpp"

namespace heddle {

/// The nodes that the kernel reaches: a node, then its blocks in turn, then the node after it.
std::vector<NodeId> topological_order(const Graph& graph);

/// A map that lies on a cycle of the coordinate graph, if there is one. All ids must be in range.
MapId find_coordinate_cycle(const Graph& graph);

struct DotLabels {
  std::function<std::string(NodeId)> node;
  std::function<std::string(NodeId owner, uint32_t block)> block;
  std::function<std::string(DimensionId)> dimension;
  std::function<std::string(MapId)> map;
};
/// Draws what the kernel reaches of both graphs, and the distributions of its tiles.
std::string write_dot(const Graph& graph, const DotLabels& labels);

}  // namespace heddle
