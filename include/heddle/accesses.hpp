// The access tracer: which bytes each control node reads and writes, and under what conditions.
#pragma once

#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "heddle/effects.hpp"
#include "heddle/uniformity.hpp"

namespace heddle {

enum class AccessKind : uint8_t { Read, Write, Atomic };

struct Access {
  NodeId node;
  BufferId buffer;  // the root of the node's view
  AccessKind kind = AccessKind::Read;
  uint32_t size = 0;           // consecutive bytes; for a tile, those of one element
  Order order = Order::Plain;  // never Plain for an atomic
  ViewId view;
  bool is_source = false;  // the first of its node's two

  bool is_plain() const { return order == Order::Plain; }
  bool writes() const { return kind != AccessKind::Read; }
};

/// Null for an access to the whole of a view. A Selection counts as that, since it may touch any of it.
const Element* element_of(const Graph& graph, const Access& access);

/// An element of a view. Each index lies inside its extent, if its buffer has one, or the element would not
/// be touched.
struct Position {
  ViewId view;
  std::vector<Expr> indices;
};

/// The bytes of one access, as expressions of the arguments, the thread, loop counters and loaded values.
struct Footprint {
  Expr offset;  // from the start of the buffer
  /// The first element in the node's view, then in each parent, up to the buffer or to a reinterpretation.
  /// For a tile, the first indices are Values of no node, which stand for any of its elements.
  std::vector<Position> path;
  /// What else is true when the bytes are touched: the branches and loops around, and the element's guard.
  std::vector<Expr> guards;
};

/// A variable that starts as `start`, and whose lowest `kept_bits` bits no later assignment changes.
struct Induction {
  Expr start;
  uint32_t kept_bits = 0;
};

/// Describes the graph as it was when traced. Adds expressions to the pool, and changes nothing else.
class AccessTrace {
 public:
  explicit AccessTrace(Graph& graph);

  Graph& graph() const { return graph_; }
  /// In program order.
  std::span<const Access> accesses() const { return accesses_; }
  /// The Opaque nodes that read or write memory, in program order. They are no accesses, having no address.
  std::span<const NodeId> opaque_effects() const { return opaque_effects_; }
  /// None, one, or for a node that has a source, two.
  std::span<const Access> accesses_of(NodeId node) const;
  /// The last of those, which is to `view_of` the node. Null for a node that is no access.
  const Access* access_of(NodeId node) const;
  /// Worked out when first asked for. The reference lasts as long as the trace.
  const Footprint& footprint(const Access& access);
  /// Of any one element of a view, under no guard.
  Footprint footprint(ViewId view);

  /// The node whose block holds this one; none at the top level.
  NodeId parent_of(NodeId node) const { return nodes_[node.index].parent; }
  /// Whether that block is the `else` of a branch or the tail of a Loop.
  bool is_in_second_block(NodeId node) const { return nodes_[node.index].in_second_block; }
  /// Whether a node is `outer`, or lies in it however deep.
  bool is_inside(NodeId node, NodeId outer) const {
    while (node && node != outer) node = parent_of(node);
    return node == outer;
  }
  /// The loops around a node, outermost first.
  std::vector<NodeId> loops_around(NodeId node) const;
  uint32_t loop_depth(NodeId node) const { return nodes_[node.index].loop_depth; }
  /// The conditions of the branches and loops around a node, each of which is true when it runs.
  std::vector<Expr> guards_around(NodeId node);

  /// The node that defines a Value; none for one that is no part of the kernel.
  NodeId definition_of(Expr value);
  /// What a variable keeps of its first value, as `i += 256` does. With no start, nothing is known.
  Induction induction_of(VariableId variable);
  /// Whether any node uses a Value.
  bool is_used(Expr value);
  /// Whether all the threads that evaluate an expression together agree on it.
  bool is_uniform(Expr e);

 private:
  static constexpr uint32_t kNone = UINT32_MAX;
  struct NodeFacts {
    NodeId parent;
    bool in_second_block = false;
    uint32_t block_end = 0;  // in `order_`, past the last node in or below its block
    uint32_t loop_depth = 0;
    uint32_t access = kNone;                              // its last
    std::array<uint32_t, 2> footprints = {kNone, kNone};  // by `is_source`
  };

  void trace(const Block& block, NodeFacts facts);
  void find_uses();
  void find_inductions();
  uint32_t kept_bits(Expr value, VariableId variable, int depth);

  Graph& graph_;
  std::vector<NodeId> order_;
  std::vector<NodeFacts> nodes_;
  std::vector<Access> accesses_;
  std::vector<NodeId> opaque_effects_;
  // Most kernels need few of the rest, so each waits for its first question.
  std::deque<Footprint> footprints_;
  std::vector<NodeId> definitions_;
  std::vector<bool> used_;
  std::vector<Induction> inductions_;
  std::optional<Uniformity> uniformity_;
};

}  // namespace heddle
