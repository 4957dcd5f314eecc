#pragma once

#include "heddle/transforms.hpp"

namespace heddle {

/// Removes each load of an element that the thread has loaded already, where nothing can have changed it.
Remarks reuse_loads(Graph& graph);

}  // namespace heddle
