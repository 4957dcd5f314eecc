// The verifier. graph/verify/verify.cpp opens with the list of what it checks.
#pragma once

#include <cstdint>

#include "heddle/graph.hpp"

namespace heddle {

/// Passes recurse over blocks, and along the path from a view to memory.
inline constexpr uint32_t kMaxBlockDepth = 1000;
inline constexpr uint32_t kMaxViewDepth = 1000;

/// Throws an Error, with the place of the node at fault, for the first invariant that the graph breaks.
void verify(const Graph& graph);

}  // namespace heddle
