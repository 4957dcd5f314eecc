#pragma once

#include "heddle/prover.hpp"
#include "heddle/transforms.hpp"

namespace heddle {

/// insert_sync, with other limits on Z3 than the usual.
Remarks insert_sync(Graph& graph, const Target& target, const ProverOptions& options);

}  // namespace heddle
