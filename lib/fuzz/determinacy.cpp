// A kernel may differ from the reference and be right, where the language leaves a choice. To notice that,
// the reference runs a twin in which the choices go the other way: threads, workgroups and the rows of a
// scatter are numbered backwards, products are fused into sums, a division by zero and a NaN's bits give
// other values, and inexact results are off in their last places.
#include "fuzz/determinacy.hpp"

#include <limits>

#include "heddle/effects.hpp"
#include "heddle/rewrite.hpp"

namespace heddle::fuzz {
namespace {

class OtherChoices {
 public:
  explicit OtherChoices(Graph& graph) : graph_(graph), pool_(graph.exprs) {}

  Expr operator()(Expr e) {
    const Expression x = pool_[e];
    const auto [a, b, c] = x.operand;
    switch (x.op) {
      case Op::Thread:
        return graph_.wave_size != 0 ? e : pool_.sub(pool_.integer(i32, graph_.threads[x.payload] - 1), e);
      case Op::Group: return pool_.sub(pool_.with(Op::Sub, pool_.groups(x.payload), 1), e);
      case Op::Div:
      case Op::Rem:
      case Op::CeilDiv: return is_integer(x.type) ? unless(pool_.with(Op::Eq, b, 0), e) : e;
      case Op::Bitcast:
        return is_float(pool_.type(a)) && !is_narrow(pool_.type(a)) && is_integer(x.type)
                   ? unless(pool_.apply(Op::Ne, a, a), e)
                   : e;
      case Op::Add:
      case Op::Sub: return is_float(x.type) ? fused(e, a, x.op == Op::Add ? b : pool_.apply(Op::Neg, b)) : e;
      default: return x.op >= Op::Rsqrt && x.op <= Op::NativeRsqrt ? nudged(e) : e;
    }
  }

  Expr nudged(Expr e) {
    const Type type = pool_.type(e);
    const Expr bits = pool_.with(Op::Xor, pool_.bitcast(e, unsigned_of(type)), 1);
    const Expr is_finite = pool_.apply(Op::Lt, pool_.apply(Op::Abs, e),
                                       pool_.real(type, std::numeric_limits<double>::infinity()));
    return pool_.select(is_finite, pool_.bitcast(bits, type), e);
  }

 private:
  Expr unless(Expr unspecified, Expr e) { return pool_.select(unspecified, pool_.apply(Op::Not, e), e); }

  Expr fused(Expr sum, Expr a, Expr b) {
    for (int side = 0; side < 2; ++side, std::swap(a, b)) {
      const bool is_negated = pool_[a].op == Op::Neg;
      const Expression product = pool_[is_negated ? pool_[a].operand[0] : a];
      if (product.op != Op::Mul) continue;
      return pool_.apply(Op::Fma, is_negated ? pool_.apply(Op::Neg, product.operand[0]) : product.operand[0],
                         product.operand[1], b);
    }
    return sum;
  }

  Graph& graph_;
  ExprPool& pool_;
};

bool is_small_integer(const ExprPool& pool, Expr e) {
  const Expression& x = pool[e];
  if (x.op == Op::Constant) {
    const double value = Scalar{x.type, x.payload}.as_float();
    return value >= -16 && value <= 16 && value == static_cast<int>(value);
  }
  if (x.op >= Op::Broadcast && x.op <= Op::Transpose) return is_small_integer(pool, x.operand[0]);
  return x.op == Op::Convert && pool[x.operand[0]].range.low >= -16 && pool[x.operand[0]].range.high <= 16;
}

// Whether a value turns out to be an integer so small that thousands of its products add up exactly in f32.
Expr is_exact_factor(ExprPool& pool, Expr e) {
  const Expr is_small = pool.apply(Op::Le, pool.apply(Op::Abs, e), pool.real(pool.type(e), 64));
  return pool.both(is_small, pool.apply(Op::Eq, pool.apply(Op::Floor, e), e));
}

// Makes an error in each sum of floats whose order might matter.
void nudge_sums(Graph& graph) {
  ExprPool& pool = graph.exprs;
  for_each_node(graph, graph.control.body, [&](NodeId id) {
    Node& node = graph[id];
    const auto* reduce = node.as<ops::Reduce>();
    const auto* atomic = node.as<ops::Atomic>();
    const auto* atomics = node.as<ops::AtomicTile>();
    if (!node.as<ops::MatMul>() && !node.as<ops::Scan>() && !(reduce && reduce->op == ReduceOp::Sum) &&
        !(atomic && atomic->op == AtomicOp::Add) && !(atomics && atomics->op == AtomicOp::Add))
      return;
    for_each_operand(node, [&](Expr& operand) {
      if (!is_float(pool.type(operand)) || is_narrow(pool.type(operand)) || is_small_integer(pool, operand))
        return;
      const Expr nudged = OtherChoices(graph).nudged(operand);
      operand =
          node.as<ops::MatMul>() ? pool.select(is_exact_factor(pool, operand), operand, nudged) : nudged;
    });
  });
}

// Has scatters and tiles of atomics go through their indices backwards. Where the threads are numbered
// backwards, it turns a tile of their values round again.
class TileReverser {
 public:
  explicit TileReverser(Graph& graph) : graph_(graph), pool_(graph.exprs), out_(graph) {}

  void run(Block& block) {
    block = out_.nested([&] {
      for (const NodeId id : block) {
        for (Block* inner : blocks_of(graph_[id])) run(*inner);
        write(id);
      }
    });
  }

 private:
  void write(NodeId id) {
    Node& node = graph_[id];
    const Selection* selection = selection_of(node);
    uint64_t rows = node.as<ops::Collect>() && graph_.wave_size == 0 ? graph_.thread_count() : 1;
    if (writes_view(node) && selection != nullptr && !selection->indices.empty()) {
      rows = element_count(pool_.shape(selection->indices[0]));
      for_each_operand(node, [&](Expr& tile) { tile = reversed(tile, rows); });
    }
    out_.append(id);
    if (rows == 1 || results_of(node).empty()) return;
    Expr& result = results_of(node)[0];
    const Expr given = std::exchange(result, pool_.fresh(pool_.type(result), pool_.shape(result)));
    out_.emit(ops::Read{given, out_.variable("reversed", reversed(result, rows))});
  }

  Expr reversed(Expr tile, uint64_t rows) {
    const Shape shape = pool_.shape(tile);
    const auto count = static_cast<uint32_t>(element_count(shape));
    const auto length = static_cast<int64_t>(count / rows);
    const Expr place = pool_.iota(count), column = pool_.with(Op::Rem, place, length);
    const Expr row_start = pool_.sub(pool_.integer(i32, count - length), pool_.sub(place, column));
    const Expr result = pool_.fresh(pool_.type(tile), {count});
    out_.emit(ops::Take{result, pool_.reshape(tile, {count}), {pool_.add(row_start, column)}});
    return pool_.reshape(result, shape);
  }

  Graph& graph_;
  ExprPool& pool_;
  BlockWriter out_;
};

}  // namespace

bool is_determinate(const Graph& graph, const Case& example, const runtime::Arrays& result) {
  Graph twin = graph;
  try {
    Rewriter rewriter(twin, OtherChoices(twin));
    for_each_node(twin, twin.control.body, [&](NodeId id) { rewriter.rewrite(id); });
    nudge_sums(twin);
    TileReverser(twin).run(twin.control.body);
    return difference(example, run_reference(twin, example), result).empty();
  } catch (const Error&) {
    return false;
  }
}

}  // namespace heddle::fuzz
