#pragma once

#include "heddle/transforms.hpp"

namespace heddle {

/// Turns each loop with a few, small trips into straight code, though it does not ask. In lockstep, it
/// leaves those that write shared or global memory, unless they use a private array.
Remarks unroll_small(Graph& graph);

}  // namespace heddle
