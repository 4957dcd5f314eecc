#pragma once

#include "heddle/transforms.hpp"

namespace heddle {

/// Makes several trips at a time of each short innermost loop, so that they share a test and their addresses,
/// and their loads overlap. It changes only a sync(manual) kernel.
Remarks group_trips(Graph& graph);

}  // namespace heddle
