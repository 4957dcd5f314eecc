#pragma once

#include "dead_nodes.hpp"

namespace heddle {

/// simplify, with a say in what becomes of the loads whose values nothing uses.
void simplify(Graph& graph, UnusedLoads unused);

}  // namespace heddle
