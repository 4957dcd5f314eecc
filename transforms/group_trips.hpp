#pragma once

#include "heddle/transforms.hpp"

namespace heddle {

/// Makes four trips at a time of each short loop that loads from global memory, so that the loads overlap and
/// share their addresses. It changes only a sync(manual) kernel.
Remarks group_trips(Graph& graph);

}  // namespace heddle
