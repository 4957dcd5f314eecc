#pragma once

#include "analysis/dependences.hpp"
#include "passes.hpp"

namespace heddle {

/// insert_sync, with other options than the usual. The wave size is always the target's.
Remarks insert_sync(Graph& graph, const Target& target, DependenceOptions options);

}  // namespace heddle
