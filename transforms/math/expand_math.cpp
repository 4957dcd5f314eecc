// Rewrites each node's expressions from the leaves up, and expands every operation that is not native. Most
// expansions are expressions. Those of fmod, sin, cos and Magic need statements, which go just before the
// node that first uses them; their results serve until the end of that block, and are made again after it.
//
// Extents and strides stay as they are, because each walk of a reshape compares them factor by factor.
// linearize expands what an address takes from them.
#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "coordinates/index.hpp"
#include "heddle/views.hpp"
#include "math/native.hpp"
#include "math/term.hpp"
#include "passes.hpp"

namespace heddle {
namespace {

/// Expansions deepen an expression, so one that is this deep continues from a variable.
constexpr uint32_t kDepthToCut = kMaxExpressionDepth / 2;

bool needs_statements(const Expression& e) {
  return e.op == Op::Sin || e.op == Op::Cos || e.op == Op::Magic || (e.op == Op::Rem && is_float(e.type));
}

class MathExpansion {
 public:
  MathExpansion(Graph& graph, bool keeps_ptx, std::span<const Type> converts)
      : graph_(graph),
        keeps_ptx_(keeps_ptx),
        expander_(graph, converts),
        rewriter_(graph, [this](Expr e) { return replacement(e); }) {}

  Remarks run() {
    rewriter_.pass_over_all_but([this](const Expression& x) { return x.depth >= kDepthToCut || !stays(x); });
    graph_.control.body = expand(graph_.control.body);
    if (expanded_ == 0) return {};
    return {
        {"expand_math", graph_.place, fmt::format("expanded {} operations that no back end has", expanded_)}};
  }

 private:
  /// Whether no start on a view's path needs expanding.
  bool is_settled(ViewId id) {
    for (; graph_[id].parent; id = graph_[id].parent) {
      const auto* slice = std::get_if<maps::Slice>(&graph_[graph_[id].map].how);
      if (slice != nullptr &&
          std::ranges::any_of(slice->starts, [this](Expr e) { return rewriter_(e) != e; }))
        return false;
    }
    return true;
  }

  ViewId expand(ViewId id) {
    if (!graph_[id].parent) return id;
    if (const auto found = views_.find(id.index); found != views_.end()) return found->second;
    if (is_settled(id)) return id;
    View view = graph_[id];
    view.parent = expand(view.parent);
    bool changed = view.parent != graph_[id].parent;
    auto how = graph_[view.map].how;
    if (auto* slice = std::get_if<maps::Slice>(&how)) {
      for (Expr& start : slice->starts) {
        const Expr expanded = rewriter_(start);
        changed |= std::exchange(start, expanded) != expanded;
      }
    }
    return views_[id.index] =
               changed ? add_view(graph_, std::move(view), extents_of(graph_, id), std::move(how)) : id;
  }

  Block expand(const Block& block) {
    const size_t outer = written_order_.size();
    Block expanded = append_all(block, nullptr);
    forget_since(outer);
    return expanded;
  }

  /// A loop's head ends with what its condition needs.
  Block append_all(const Block& block, Expr* condition) {
    const Place place = expander_.writer.place;
    return expander_.writer.nested([&] {
      for (const NodeId id : block) append(id);
      expander_.writer.place = place;
      if (condition != nullptr) *condition = rewriter_(*condition);
    });
  }

  void append(NodeId id) {
    Node& node = graph_[id];
    expander_.writer.place = node.place;
    if (auto* loop = node.as<ops::Loop>()) {
      const size_t outer = written_order_.size();
      loop->head = append_all(loop->head, &loop->condition);
      loop->tail = expand(loop->tail);
      forget_since(outer);
    } else {
      for (const ViewId view : views_of(node)) rewriter_.replace(view, expand(view));
      rewriter_.rewrite(id);
      for (Block* block : blocks_of(node)) *block = expand(*block);
    }
    expander_.writer.append(id);
  }

  void forget_since(size_t count) {
    if (written_order_.size() == count) return;
    for (; written_order_.size() > count; written_order_.pop_back()) written_.erase(written_order_.back());
    rewriter_.reset();
    views_.clear();
  }

  bool stays(const Expression& x) const {
    return expander_.keeps(x) || (keeps_ptx_ && ptx_has(x.op, graph_.exprs.type(x.operand[0]), x.type));
  }

  Expr replacement(Expr e) {
    const Expression& x = graph_.exprs[e];
    const bool too_deep = x.depth >= kDepthToCut;
    if (x.is_tile() || (!too_deep && stays(x))) return e;
    if (!too_deep && !needs_statements(x)) return expand_one(e);

    if (const auto found = written_.find(e.index); found != written_.end()) return found->second;
    Expr result = stays(x) ? e : expand_one(e);
    if (too_deep) result = expander_.writer.read(expander_.writer.variable("deep", result));
    written_order_.push_back(e.index);
    return written_[e.index] = result;
  }

  Expr expand_one(Expr e) {
    ++expanded_;
    return expander_.expand(e).expr();
  }

  Graph& graph_;
  bool keeps_ptx_;
  math::Expander expander_;
  Rewriter rewriter_;
  std::unordered_map<uint32_t, ViewId> views_;
  uint32_t expanded_ = 0;
  /// The expansions that needed statements, and whose results are in scope.
  std::unordered_map<uint32_t, Expr> written_;
  std::vector<uint32_t> written_order_;
};

}  // namespace

Expr expand_without_statements(Graph& graph, Expr e) {
  const Expression& x = graph.exprs[e];
  return is_native(graph.exprs, x) || needs_statements(x) ? e : math::Expander(graph).expand(e).expr();
}

Remarks expand_math(Graph& graph) { return MathExpansion(graph, false, {}).run(); }

Remarks expand_math_for(Graph& graph, const Target& target) {
  return MathExpansion(graph, graph.foreign && target.family == Target::Family::Ptx, target.converts).run();
}

}  // namespace heddle
