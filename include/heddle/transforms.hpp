// What transforms take and give. `run_transforms`, in compile.hpp, runs any of Heddle's own by its name.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "heddle/graph.hpp"

namespace heddle {

/// What a transform did, and why.
struct Remark {
  std::string transform;
  Place place;
  std::string text;
};
using Remarks = std::vector<Remark>;

/// What is known of a launch before it is compiled, by the names of the parameters.
struct Specialization {
  std::map<std::string, Scalar> values;
  std::set<std::string> multiples_of_16;  // integers, and tensors whose address is one
};

/// Forwards variables, decides constant branches and loops, and removes what has no effect.
Remarks simplify(Graph& graph);

}  // namespace heddle
