// Integer solutions of small systems of linear constraints.
#pragma once

#include <vector>

#include "analysis/affine.hpp"
#include "heddle/prover.hpp"

namespace heddle::prover {

struct LinearSystem {
  std::vector<Range> unknowns;  // finite
  std::vector<Constraint> constraints;
};

struct Solution {
  Answer answer = Answer::Unknown;
  std::vector<Wide> values;  // with Yes; it prefers those near 0
};

/// Does a bounded amount of work. May throw TooLarge.
Solution solve(const LinearSystem& system);

}  // namespace heddle::prover
