#pragma once

#include "fuzz/case.hpp"

namespace heddle::fuzz {

/// False where another reading that the language allows would give a result other than `result`. It tries one
/// such reading, so true is no proof.
bool is_determinate(const Graph& graph, const Case& example, const runtime::Arrays& result);

}  // namespace heddle::fuzz
