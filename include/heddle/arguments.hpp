// The argument tracer: which parameters each control node references.
#pragma once

#include <vector>

#include "heddle/graph.hpp"

namespace heddle {

enum class ArgumentUse : uint8_t {
  Never,   // the grid, the assumptions and an extent that only bounds an index do not count
  Launch,  // needed only to derive another
  Device,
};

/// All lists are in the order of the parameters.
class ArgumentTrace {
 public:
  /// Adds expressions to the pool, and changes nothing else.
  explicit ArgumentTrace(Graph& graph);

  /// What a node reads on the device: in its operands, and along its coordinate path. Its blocks do not
  /// count.
  const std::vector<ParameterId>& read_by(NodeId node) const { return read_by_[node.index]; }
  /// Those, and all that they are derived from.
  std::vector<ParameterId> referenced_by(NodeId node) const;

  ArgumentUse use_of(ParameterId parameter) const { return uses_[parameter.index]; }
  std::vector<ParameterId> with_use(ArgumentUse use) const;

 private:
  std::vector<std::vector<ParameterId>> read_by_;
  std::vector<std::vector<ParameterId>> derived_from_;
  std::vector<ArgumentUse> uses_;
};

}  // namespace heddle
