// `break`, `continue` and `return`, which the graph does not have.
#pragma once

#include <map>

#include "heddle/graph.hpp"

namespace heddle::builder {

enum class Jump : uint8_t {
  Continue,
  Break,
  Return,
  Landing,  // an `if true` around the body of a `do`, after which a `continue` goes on
};
/// The nodes that stand in for jumps while a kernel is built.
using Jumps = std::map<NodeId, Jump>;

/// Leaves branches, loops and flags that mean the same. Throws an Error if they nest too deep.
void remove_jumps(Graph& graph, const Jumps& jumps);

}  // namespace heddle::builder
