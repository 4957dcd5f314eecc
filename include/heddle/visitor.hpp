// Walking the control graph in topological order, and asking about that order.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "heddle/graph.hpp"

namespace heddle {

/// The topological order of the nodes that a kernel reaches: a node, then its blocks in turn, then the node
/// after it. It is a snapshot, and each question costs O(1).
class ControlOrder {
 public:
  explicit ControlOrder(const Graph& graph);

  std::span<const NodeId> nodes() const { return nodes_; }
  bool reaches(NodeId node) const { return node.index < spans_.size() && spans_[node.index].end != 0; }

  // These take nodes that the kernel reaches.

  /// Its index in nodes().
  uint32_t position(NodeId node) const { return spans_[node.index].begin; }
  /// In the order of the text: a loop's next trip does not count, and a node comes before those it holds.
  bool before(NodeId a, NodeId b) const { return position(a) < position(b); }
  /// Whether `b` is in a block of `a`, at any depth.
  bool holds(NodeId a, NodeId b) const { return before(a, b) && position(b) < spans_[a.index].end; }
  /// The node that holds it directly; none in the kernel's body.
  NodeId parent(NodeId node) const { return spans_[node.index].parent; }
  /// Which of its parent's blocks it is in, as blocks_of() counts them.
  uint32_t block(NodeId node) const { return spans_[node.index].block; }

 private:
  struct Span {
    uint32_t begin = 0;
    uint32_t end = 0;  // past the last node that it holds
    NodeId parent;
    uint32_t block = 0;
  };
  std::vector<NodeId> nodes_;
  std::vector<Span> spans_;
};

/// A visitor that does not compile unless it handles every kind of operation. A kind that a later release
/// adds will throw an Error unless it is overridden, so that old visitors still compile.
class ExhaustiveVisitor {
 public:
  virtual ~ExhaustiveVisitor() = default;

  /// Around each block, empty ones too. `block` counts as blocks_of() does; the kernel's body has no owner.
  virtual void enter(NodeId /*owner*/, uint32_t /*block*/) {}
  virtual void leave(NodeId /*owner*/, uint32_t /*block*/) {}

  virtual void visit(NodeId node, const ops::Read& op) = 0;
  virtual void visit(NodeId node, const ops::Assign& op) = 0;
  virtual void visit(NodeId node, const ops::Load& op) = 0;
  virtual void visit(NodeId node, const ops::Store& op) = 0;
  virtual void visit(NodeId node, const ops::Atomic& op) = 0;
  virtual void visit(NodeId node, const ops::Declare& op) = 0;
  virtual void visit(NodeId node, const ops::LoadTile& op) = 0;
  virtual void visit(NodeId node, const ops::StoreTile& op) = 0;
  virtual void visit(NodeId node, const ops::Gather& op) = 0;
  virtual void visit(NodeId node, const ops::Scatter& op) = 0;
  virtual void visit(NodeId node, const ops::AtomicTile& op) = 0;
  virtual void visit(NodeId node, const ops::Collect& op) = 0;
  virtual void visit(NodeId node, const ops::Take& op) = 0;
  virtual void visit(NodeId node, const ops::Scan& op) = 0;
  virtual void visit(NodeId node, const ops::Reduce& op) = 0;
  virtual void visit(NodeId node, const ops::MatMul& op) = 0;
  virtual void visit(NodeId node, const ops::If& op) = 0;
  virtual void visit(NodeId node, const ops::For& op) = 0;
  virtual void visit(NodeId node, const ops::Loop& op) = 0;
  virtual void visit(NodeId node, const ops::Independent& op) = 0;
  virtual void visit(NodeId node, const ops::Assert& op) = 0;
  virtual void visit(NodeId node, const ops::Barrier& op) = 0;
  virtual void visit(NodeId node, const ops::Fence& op) = 0;
  virtual void visit(NodeId node, const ops::Wave& op) = 0;
  virtual void visit(NodeId node, const ops::Opaque& op) = 0;
  virtual void visit(NodeId node, const ops::Shuffle& op) = 0;
  virtual void visit(NodeId node, const ops::Ballot& op) = 0;
  virtual void visit(NodeId node, const ops::Mma& op) = 0;
  virtual void visit(NodeId node, const ops::Copy& op) = 0;
  virtual void visit(NodeId node, const ops::CopyTile& op) = 0;
  virtual void visit(NodeId node, const ops::Commit& op) = 0;
  virtual void visit(NodeId node, const ops::Await& op) = 0;
  virtual void visit(NodeId node, const ops::LoadMatrices& op) = 0;
  virtual void visit(NodeId node, const ops::WarpgroupMma& op) = 0;
};

/// A visitor that overrides only the kinds that it cares about.
class Visitor : public ExhaustiveVisitor {
 public:
  /// Gets the nodes whose kind has no override.
  virtual void visit_other(NodeId /*node*/) {}

  void visit(NodeId node, const ops::Read&) override { visit_other(node); }
  void visit(NodeId node, const ops::Assign&) override { visit_other(node); }
  void visit(NodeId node, const ops::Load&) override { visit_other(node); }
  void visit(NodeId node, const ops::Store&) override { visit_other(node); }
  void visit(NodeId node, const ops::Atomic&) override { visit_other(node); }
  void visit(NodeId node, const ops::Declare&) override { visit_other(node); }
  void visit(NodeId node, const ops::LoadTile&) override { visit_other(node); }
  void visit(NodeId node, const ops::StoreTile&) override { visit_other(node); }
  void visit(NodeId node, const ops::Gather&) override { visit_other(node); }
  void visit(NodeId node, const ops::Scatter&) override { visit_other(node); }
  void visit(NodeId node, const ops::AtomicTile&) override { visit_other(node); }
  void visit(NodeId node, const ops::Collect&) override { visit_other(node); }
  void visit(NodeId node, const ops::Take&) override { visit_other(node); }
  void visit(NodeId node, const ops::Scan&) override { visit_other(node); }
  void visit(NodeId node, const ops::Reduce&) override { visit_other(node); }
  void visit(NodeId node, const ops::MatMul&) override { visit_other(node); }
  void visit(NodeId node, const ops::If&) override { visit_other(node); }
  void visit(NodeId node, const ops::For&) override { visit_other(node); }
  void visit(NodeId node, const ops::Loop&) override { visit_other(node); }
  void visit(NodeId node, const ops::Independent&) override { visit_other(node); }
  void visit(NodeId node, const ops::Assert&) override { visit_other(node); }
  void visit(NodeId node, const ops::Barrier&) override { visit_other(node); }
  void visit(NodeId node, const ops::Fence&) override { visit_other(node); }
  void visit(NodeId node, const ops::Wave&) override { visit_other(node); }
  void visit(NodeId node, const ops::Opaque&) override { visit_other(node); }
  void visit(NodeId node, const ops::Shuffle&) override { visit_other(node); }
  void visit(NodeId node, const ops::Ballot&) override { visit_other(node); }
  void visit(NodeId node, const ops::Mma&) override { visit_other(node); }
  void visit(NodeId node, const ops::Copy&) override { visit_other(node); }
  void visit(NodeId node, const ops::CopyTile&) override { visit_other(node); }
  void visit(NodeId node, const ops::Commit&) override { visit_other(node); }
  void visit(NodeId node, const ops::Await&) override { visit_other(node); }
  void visit(NodeId node, const ops::LoadMatrices&) override { visit_other(node); }
  void visit(NodeId node, const ops::WarpgroupMma&) override { visit_other(node); }
};

/// Visits the nodes in the order of ControlOrder. The visitor must not change any block meanwhile.
void walk(const Graph& graph, ExhaustiveVisitor& visitor);

/// The kind of an operation in snake case, such as "load_tile".
std::string_view name_of(const Operation& operation);

}  // namespace heddle
