// Finding the author's barriers that order nothing.
#pragma once

#include <span>
#include <vector>

#include "analysis/dependences.hpp"

namespace heddle::sync {

/// The copies that unrolling made of one barrier.
using Copies = std::vector<NodeId>;

/// Those of `barriers`, which all threads are taken to reach, that can go together and leave every dependence
/// as well ordered as it was. No other barrier counts.
std::vector<Copies> find_needless(AccessTrace& trace, Dependences& dependences,
                                  std::span<const Copies> barriers);

}  // namespace heddle::sync
