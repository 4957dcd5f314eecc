// Whether a substitution pays.
#pragma once

#include "shuffles/sources.hpp"

namespace heddle::shuffles {

/// Cycles of a compute unit, for one wave.
struct Estimate {
  double load = 0;
  double substitute = 0;
  bool pays = false;  // by the margin that the target's costs call for
};

/// One for each substitution of the plan.
std::vector<Estimate> estimate(const Graph& graph, const Survey& survey, const Plan& plan,
                               const Target& target);

/// Whether anything could pay but a repeat that needs no test.
bool has_gains_beyond_repeats(const Target& target);

}  // namespace heddle::shuffles
