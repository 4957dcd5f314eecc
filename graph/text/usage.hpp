// What the printer must know before it starts: what deserves a name, and where variables are declared.
#pragma once

#include <vector>

#include "heddle/graph.hpp"

namespace heddle::text {

/// It counts uses as the text will show them, so that a kernel that was read back prints as it did.
class Usage {
 public:
  explicit Usage(const Graph& graph);

  uint32_t uses(Expr e) const { return uses_[e.index]; }
  /// Whether the variable's name can stand for the result of this Read: its one use is in the next statement.
  bool is_inline(Expr read) const { return uses(read) == 1 && used_at_once_[read.index]; }
  /// The variables whose home block first uses them in or below this node.
  const std::vector<VariableId>& declared_at(NodeId node) const { return declared_at_[node.index]; }
  /// The buffers that the kernel uses and that have no parameter and no Declare, in the order of the text.
  const std::vector<BufferId>& memories() const { return memories_; }

 private:
  class Counter;
  std::vector<uint32_t> uses_;
  std::vector<bool> used_at_once_;
  std::vector<BufferId> memories_;
  std::vector<std::vector<VariableId>> declared_at_;
};

/// The slice that a tile's load or store can spell out in its subscripts, if its view is one.
const maps::Slice* own_slice(const Graph& graph, const Selection& selection);

}  // namespace heddle::text
