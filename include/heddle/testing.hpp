// Tests for a transform, in any test framework:
//
//   CHECK(keeps_meaning(my_transform, parse(text), {"n=100"}));
//   CHECK(keeps_meaning(my_transform, RandomKernels{.count = 200}));
//
// The reference runs each kernel before and after the transform. That happens in a forked process, so a crash
// or a hang is a failure like any other, and the transform's side effects are not seen by the caller.
#pragma once

#include <functional>
#include <iosfwd>
#include <string>
#include <vector>

#include "heddle/graph.hpp"

namespace heddle::testing {

using Transform = std::function<void(Graph&)>;

/// True where all is well. Test frameworks print the rest.
struct Result {
  std::string problem;    // empty where there is none
  std::string kernel;     // the smallest found that has the problem
  std::string arguments;  // its scalars, and the tensors that lie over others, as NAME=VALUE words

  explicit operator bool() const { return problem.empty(); }
};
std::ostream& operator<<(std::ostream& out, const Result& result);

struct Limits {
  unsigned jobs = 0;    // 0 for every core
  double timeout = 60;  // seconds for each kernel; 0 runs them in this process, for a debugger
};

struct RandomKernels {
  uint64_t count = 100;
  uint64_t seed = 0;
  /// As `heddle fuzz --modes` takes them. With none, each kernel draws its own.
  std::vector<std::string> modes;
};

/// `arguments` are NAME=VALUE words, as `heddle run` takes them. Those that are left out are made up.
Result keeps_meaning(const Transform& transform, const Graph& kernel,
                     const std::vector<std::string>& arguments = {}, const Limits& limits = {});
Result keeps_meaning(const Transform& transform, const RandomKernels& kernels, const Limits& limits = {});

}  // namespace heddle::testing
