// Transforms that recover what a compiler took out of the code that it wrote. Each can be called alone.
#pragma once

#include <vector>

#include "heddle/transforms.hpp"

namespace heddle {

/// Puts values in place of scalar variables, and selects in place of cheap branches. Each variable that is
/// left joins the arms of one If or the trips of one loop. One that was never assigned reads as some value.
Remarks forward_variables(Graph& graph);

/// Makes a For of each Loop that has one exit and a trip count, wrapping included, and gives the induction
/// variables of every For in terms of its counter. A loop that could never have ended traps instead.
Remarks recover_loops(Graph& graph);

/// The same for an analysis, on a copy of the graph. It also counts loops that could wrap, such as those that
/// stride by the grid, and loops with further exits. The result means what the original does in every launch
/// that meets the conditions, which are bools known at launch.
std::vector<Expr> count_loops(Graph& graph);

/// Moves accesses from the whole-space buffers to the buffers that their addresses came from, where that is
/// certain. A u64 parameter that turns out to be a pointer becomes a tensor of unknown extent.
Remarks recover_pointers(Graph& graph);

}  // namespace heddle
