#include "loop_copies.hpp"

#include <algorithm>
#include <utility>

#include "node_kinds.hpp"

namespace heddle {
namespace {

constexpr uint64_t kTooHeavy = uint64_t{1} << 24;

uint64_t cost_of(const ExprPool& pool, const Expression& e) {
  if (e.op == Op::Sin || e.op == Op::Cos || (e.op == Op::Rem && is_float(e.type))) return 100;
  if (e.op >= Op::Sqrt && e.op <= Op::Tanh) return 15;
  if (e.op == Op::Div || e.op == Op::Rem || e.op == Op::CeilDiv)
    return pool.as_constant(e.operand[1]) ? 4 : 15;
  return arity_of(e.op) == 0 ? 0 : 1;
}

}  // namespace

Expr trip_count(ExprPool& pool, const ops::For& loop) {
  const Type type = unsigned_of(pool.type(loop.counter));
  const Expr span = pool.convert(pool.sub(loop.end, loop.begin), type);
  const Expr trips = pool.apply(Op::CeilDiv, span, pool.convert(loop.step, type));
  const Expr runs = pool.apply(Op::Lt, loop.begin, loop.end);
  return pool.select(runs, trips, pool.integer(type, 0));
}

std::optional<uint64_t> most_trips(const ExprPool& pool, const ops::For& loop) {
  const int64_t step = pool.as_integer(loop.step).value_or(0);
  const int64_t first = pool[loop.begin].range.low;
  const int64_t end = pool[loop.end].range.high;
  if (step <= 0 || end == INT64_MAX) return std::nullopt;
  if (end <= first) return 0;
  const uint64_t span = static_cast<uint64_t>(end) - static_cast<uint64_t>(first);
  return (span - 1) / static_cast<uint64_t>(step) + 1;
}

Block copy_trips(Graph& graph, Rewriter& rewriter, const ops::For& loop, Expr first, uint64_t count) {
  ExprPool& pool = graph.exprs;
  Block all;
  for (uint64_t trip = 0; trip < count; ++trip) {
    rewriter.reset();
    rewriter.replace(loop.counter,
                     pool.add(first, pool.with(Op::Mul, loop.step, static_cast<int64_t>(trip))));
    const Block copy = clone(graph, loop.body, rewriter);
    all.insert(all.end(), copy.begin(), copy.end());
  }
  return all;
}

std::optional<uint64_t> Scales::weigh(const Block& block, uint64_t limit) {
  seen_in_.resize(graph_.exprs.size());
  ++weighings_;
  const uint64_t weight = of(block, limit);
  return weight <= limit ? std::optional(weight) : std::nullopt;
}

uint64_t Scales::of(const Block& block, uint64_t limit) {
  uint64_t weight = 0;
  for (const NodeId id : block) {
    const Node& node = graph_[id];
    uint64_t trips = 1;
    if (const auto* loop = node.as<ops::For>()) {
      trips = std::max<uint64_t>(most_trips(graph_.exprs, *loop).value_or(kTooHeavy), 1);
      if (trips > limit || loop->unroll == kStaysRolled) return kTooHeavy;
    } else if (!is_any_of<ops::Read, ops::Assign, ops::Load, ops::Store, ops::Atomic, ops::If, ops::Loop,
                          ops::Independent, ops::Assert, ops::Barrier, ops::Shuffle, ops::Ballot>(node)) {
      return kTooHeavy;
    }
    weight += is_any_of<ops::Read, ops::Assign>(node) ? 1 : 2;
    for_each_operand(node, [&](Expr e) { weight += of(e); });
    for (const Block* inner : blocks_of(node)) {
      if (weight <= limit) weight += trips * of(*inner, limit - weight);
    }
    if (weight > limit) return kTooHeavy;
  }
  return weight;
}

/// What no node's result enters is the same in every copy, and is made once.
uint64_t Scales::of(Expr e) {
  const Expression& x = graph_.exprs[e];
  if (x.is_tile()) return kTooHeavy;
  if (!x.has_values || std::exchange(seen_in_[e.index], weighings_) == weighings_) return 0;
  uint64_t weight = cost_of(graph_.exprs, x);
  for (const Expr operand : x.operands()) weight += of(operand);
  return weight;
}

}  // namespace heddle
