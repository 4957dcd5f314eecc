// Which threads agree on a value.
#pragma once

#include <vector>

#include "heddle/graph.hpp"

namespace heddle {

/// Answers with a Stage: Workgroup or earlier where all the workgroup's threads that evaluate something
/// together get one value, Wave where those of a wave do, and else Thread. A tile is uniform when its scalars
/// are. It also answers for expressions that are made later, from the values that it has seen.
class Uniformity {
 public:
  explicit Uniformity(const Graph& graph);

  Stage of(Expr e) const;
  Stage of(VariableId variable) const { return variables_[variable.index]; }
  /// Of the starts and extents along a view's path.
  Stage of(ViewId view) const;
  /// Of the decision whether a node runs: the latest among the branches and loops around it.
  Stage around(NodeId node) const { return around_[node.index]; }
  /// Of the condition of an If or a Loop, or the trip count of a For, taken alone.
  Stage of_decision(NodeId node) const;

 private:
  class Solver;
  const Graph& graph_;
  std::vector<Stage> variables_;
  std::vector<Stage> around_;
  mutable std::vector<Stage> exprs_;
};

}  // namespace heddle
