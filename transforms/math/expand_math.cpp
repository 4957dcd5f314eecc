// Rewrites each node's expressions from the leaves up, and expands every operation that is not native. Most
// expansions are expressions. Those of fmod, sin, cos and Magic need statements, which go just before the
// node that first uses them; their results serve until the end of that block, and are made again after it.
#include <fmt/core.h>

#include <unordered_map>

#include "heddle/transforms.hpp"
#include "math/native.hpp"
#include "math/term.hpp"

namespace heddle {
namespace {

/// Expansions deepen an expression, so one that is this deep continues from a variable.
constexpr uint32_t kDepthToCut = kMaxExpressionDepth / 2;

bool needs_statements(const Expression& e) {
  return e.op == Op::Sin || e.op == Op::Cos || e.op == Op::Magic || (e.op == Op::Rem && is_float(e.type));
}

class MathExpansion {
 public:
  explicit MathExpansion(Graph& graph)
      : graph_(graph), expander_(graph), rewriter_(graph, [this](Expr e) { return replacement(e); }) {}

  Remarks run() {
    expand_tensors();
    in_body_ = true;
    graph_.control.body = expand(graph_.control.body);
    if (expanded_ == 0) return {};
    return {
        {"expand_math", graph_.place, fmt::format("expanded {} operations that no back end has", expanded_)}};
  }

 private:
  /// Strides are part of addresses. Extents change with them, since a reshape compares the two.
  void expand_tensors() {
    CoordinateGraph& coordinates = graph_.coordinates;
    for (const Buffer& buffer : coordinates.buffers) {
      if (buffer.space != Space::Global) continue;
      IndexMap& map = coordinates.maps[graph_[buffer.view].map];
      for (const DimensionId axis : map.from)
        coordinates.dimensions[axis].size = rewriter_(graph_[axis].size);
      for (Expr& stride : std::get<maps::Strided>(map.how).strides) stride = rewriter_(stride);
    }
    rewriter_.reset();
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
      rewriter_.rewrite(id);
      for (Block* block : blocks_of(node)) *block = expand(*block);
    }
    expander_.writer.append(id);
  }

  void forget_since(size_t count) {
    if (written_order_.size() == count) return;
    for (; written_order_.size() > count; written_order_.pop_back()) written_.erase(written_order_.back());
    rewriter_.reset();
  }

  Expr replacement(Expr e) {
    const Expression& x = graph_.exprs[e];
    const bool too_deep = x.depth >= kDepthToCut && in_body_;
    if (x.is_tile() || (!too_deep && is_native(graph_.exprs, x))) return e;
    if (!too_deep && !needs_statements(x)) return expand_one(e);
    if (!in_body_) return e;

    if (const auto found = written_.find(e.index); found != written_.end()) return found->second;
    Expr result = expand_one(e);
    if (too_deep) result = expander_.writer.read(expander_.writer.variable("deep", result));
    written_order_.push_back(e.index);
    return written_[e.index] = result;
  }

  Expr expand_one(Expr e) {
    ++expanded_;
    return expander_.expand(e).expr();
  }

  Graph& graph_;
  math::Expander expander_;
  Rewriter rewriter_;
  bool in_body_ = false;
  uint32_t expanded_ = 0;
  /// The expansions that needed statements, and whose results are in scope.
  std::unordered_map<uint32_t, Expr> written_;
  std::vector<uint32_t> written_order_;
};

}  // namespace

Remarks expand_math(Graph& graph) { return MathExpansion(graph).run(); }

}  // namespace heddle
