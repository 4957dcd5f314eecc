#pragma once

#include "heddle/transforms.hpp"

namespace heddle {

/// Turns each loop with a few, small trips into straight code, though it does not ask.
Remarks unroll_small(Graph& graph);

}  // namespace heddle
