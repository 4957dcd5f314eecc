// The one door to Z3.
#pragma once

#include <memory>

#include "analysis/question.hpp"

namespace z3 {
class context;
}

namespace heddle::prover {

class Z3Solver {
 public:
  explicit Z3Solver(ProverOptions options);
  ~Z3Solver();

  /// Unknown, without starting Z3, once the options allow no more questions.
  Solution solve(Question& question);
  uint32_t questions() const { return questions_; }

 private:
  ProverOptions options_;
  uint32_t questions_ = 0;
  std::unique_ptr<z3::context> context_;
};

}  // namespace heddle::prover
