// Where each variable lives.
#pragma once

#include <vector>

#include "heddle/graph.hpp"

namespace heddle::builder {

/// The innermost block that has all of a variable's uses.
struct Home {
  NodeId first;        // the first node of that block that uses it or holds a use; none if it has no uses
  uint32_t loops = 0;  // around that block
};

/// By the index of the variable.
std::vector<Home> homes_of_variables(const Graph& graph);

}  // namespace heddle::builder
