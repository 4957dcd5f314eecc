#pragma once

#include "fuzz/trial.hpp"

namespace heddle::fuzz {

struct ReduceOptions {
  bool dimensions = true;  // the grid and the workgroup
  bool body = true;
  Isolation isolation;
};

/// Shrinks a case for as long as `verdict_of` gives a verdict with the cause of `original`. A candidate that
/// faults in the reference is rejected, unless the case that is given does too.
Case reduce(Case example, const std::function<Verdict(const Case&)>& verdict_of, const Verdict& original,
            const ReduceOptions& options);

}  // namespace heddle::fuzz
