// Tools for transforms: replacing expressions, and writing new blocks.
#pragma once

#include <functional>
#include <vector>

#include "heddle/graph.hpp"

namespace heddle {

/// Rebuilds expressions from the leaves up, folding again, and remembers each answer.
class Rewriter {
 public:
  /// Gets an expression whose operands are already rewritten, and gives it back or gives its replacement.
  using Rule = std::function<Expr(Expr)>;

  explicit Rewriter(Graph& graph, Rule rule = {}) : graph_(graph), rule_(std::move(rule)) {}

  /// Call it before anything that holds `from` is rewritten. `to` is taken as it is.
  void replace(Expr from, Expr to);
  void replace(ViewId from, ViewId to);

  /// Finds, in one sweep of the pool, the expressions in which no part `may_change`, so that no walk need
  /// look inside them. Call it before anything is replaced. A reset does not forget them.
  template <class Predicate>
  void pass_over_all_but(Predicate may_change) {
    const ExprPool& pool = graph_.exprs;
    exprs_.resize(pool.size());
    for (uint32_t i = 0; i < pool.size(); ++i) {
      const Expression& x = pool[{i}];
      const auto stays = [this](Expr operand) { return !operand || exprs_[operand.index]; };
      if (stays(x.operand[0]) && stays(x.operand[1]) && stays(x.operand[2]) && !may_change(x))
        exprs_[i] = {i};
    }
  }

  /// Forgets all replacements and answers, in time that does not grow with the pool.
  void reset();

  Expr operator()(Expr e) {
    return e.index < exprs_.size() && exprs_[e.index] ? exprs_[e.index] : rebuild(e);
  }
  /// A view with its starts and extents rewritten. A buffer's own view stays; see `rewrite_kernel`.
  ViewId operator()(ViewId view);
  /// Rewrites a node's operands and its view in place, but not its blocks.
  void rewrite(NodeId node);
  /// Rewrites every node, and the extents and strides of every tensor.
  void rewrite_kernel();

 private:
  Expr rebuild(Expr e);

  Graph& graph_;
  Rule rule_;
  std::vector<Expr> exprs_;
  std::vector<ViewId> views_;
  std::vector<Expr> known_exprs_;
  std::vector<ViewId> known_views_;
};

/// Copies a block, with fresh values and shared buffers in place of those that it defines. `rewriter`
/// holds what else is to change, and needs a reset before the next copy.
Block clone(Graph& graph, const Block& block, Rewriter& rewriter);

/// Appends nodes to a block.
class BlockWriter {
 public:
  explicit BlockWriter(Graph& graph) : graph_(graph) {}

  Place place;  // of the nodes that follow

  void append(NodeId node) { block_.push_back(node); }
  void emit(Operation operation) { append(graph_.add(std::move(operation), place)); }
  /// The nodes that `write` appends, as a block of their own.
  Block nested(const std::function<void()>& write);

  /// A new scalar variable that holds `value`.
  VariableId variable(std::string name, Expr value);
  Expr read(VariableId variable);
  void assign(VariableId variable, Expr value) { emit(ops::Assign{variable, value}); }

 private:
  Graph& graph_;
  Block block_;
};

}  // namespace heddle
