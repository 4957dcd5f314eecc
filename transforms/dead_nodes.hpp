#pragma once

#include "heddle/graph.hpp"

namespace heddle {

/// Removes the nodes that neither have an effect nor lead to one.
void remove_dead_nodes(Graph& graph);

}  // namespace heddle
