#pragma once

#include "heddle/transforms.hpp"
#include "heddle/tuning.hpp"

namespace heddle {

/// Has the workgroups sweep the grid in bands of `tuning.band` rows, so that those which run together share
/// tiles in the L2 cache. Needs a graph whose tiles are whole, to choose by itself.
Remarks order_workgroups(Graph& graph, const Target& target, const Tuning& tuning);

}  // namespace heddle
