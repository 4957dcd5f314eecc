// Changes that may make a kernel smaller. They keep it well typed, but not its meaning.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "runtime/inputs.hpp"

namespace heddle::fuzz {

/// Applies to a copy of the graph that it was made for. It may throw an Error where it does not fit.
using Edit = std::function<void(Graph&)>;
using EditList = std::vector<Edit> (*)(const Graph&, const runtime::Inputs&);

/// Those that shrink the grid and the workgroup.
std::vector<Edit> dimension_edits(const Graph& graph, const runtime::Inputs& inputs);
/// All the others, by kind, the boldest first.
std::span<const EditList> body_edits();

}  // namespace heddle::fuzz
