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

/// Both take from `budget` about one for each constraint that they handle, and give Unknown once it is spent.
/// They may throw TooLarge. `solve` goes on where one elimination is not conclusive.
Solution eliminate(const LinearSystem& system, int64_t& budget);
Solution solve(const LinearSystem& system, int64_t& budget);

}  // namespace heddle::prover
