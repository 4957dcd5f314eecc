// Two cases cover what pipelining makes. In one trip, one index is a function of the other, which has few
// values, so each is tried. Across trips, the index is the loop's counter.
#include "analysis/slots.hpp"

#include <optional>

namespace heddle {
namespace {

constexpr int64_t kMostSlots = 16;
constexpr int kMostDepth = 6;

/// The index at which a view fixes its buffer's first axis, if it does.
Expr slot_of(const Graph& graph, ViewId view) {
  const ViewId whole = graph[graph[view].buffer].view;
  while (view && graph[view].parent != whole) view = graph[view].parent;
  const auto* slice = view ? std::get_if<maps::Slice>(&graph[graph[view].map].how) : nullptr;
  return slice != nullptr && !slice->kept[0] ? slice->starts[0] : Expr{};
}

/// The bits of `e` where `known` has `value`, if it hangs on nothing else.
std::optional<uint64_t> value_given(const ExprPool& pool, Expr e, Expr known, uint64_t value,
                                    int depth_left) {
  const Expression& x = pool[e];
  if (e == known) return value;
  if (x.op == Op::Constant) return x.payload;
  if (arity_of(x.op) == 0 || depth_left == 0) return std::nullopt;
  std::array<uint64_t, 3> operands{};
  for (uint32_t i = 0; i < arity_of(x.op); ++i) {
    const auto operand = value_given(pool, x.operand[i], known, value, depth_left - 1);
    if (!operand) return std::nullopt;
    operands[i] = *operand;
  }
  const Type operand = pool.type(x.operand[x.op == Op::Select ? 1 : 0]);
  return evaluate(x.op, x.type, operand, operands[0], operands[1], operands[2]);
}

bool never_equals(AccessTrace& trace, Expr slot, Expr other) {
  const ExprPool& pool = trace.graph().exprs;
  const Expr known = pool[slot].op == Op::Convert ? pool[slot].operand[0] : slot;
  const Interval range = pool[known].range;
  if (!is_integer(pool.type(known)) || range.low < 0 || range.high >= kMostSlots || !trace.is_uniform(known))
    return false;
  for (int64_t value = range.low; value <= range.high; ++value) {
    if (value_given(pool, other, known, value, kMostDepth).value_or(value) == static_cast<uint64_t>(value))
      return false;
  }
  return true;
}

}  // namespace

bool are_other_slots(AccessTrace& trace, ViewId first, ViewId second, NodeId loop) {
  const Graph& graph = trace.graph();
  const Expr a = slot_of(graph, first), b = slot_of(graph, second);
  if (!a || !b) return false;
  if (!loop) return never_equals(trace, a, b) || never_equals(trace, b, a);
  const auto* counted = graph[loop].as<ops::For>();
  return counted != nullptr && a == counted->counter && b == a && trace.is_uniform(a);
}

}  // namespace heddle
