#pragma once

#include "heddle/graph.hpp"

namespace heddle {

enum class UnusedLoads : uint8_t { Remove, Keep };

/// Removes the nodes that neither have an effect nor lead to one.
void remove_dead_nodes(Graph& graph);
void remove_dead_nodes_with(Graph& graph, UnusedLoads unused);

}  // namespace heddle
