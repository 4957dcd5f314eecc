// A product of narrow operands for which the target has no instruction becomes one of bf16 or of i8. Nothing
// is lost on the way: a narrow float has at most four digits, a scale changes only its exponent, and bf16 has
// the range of f32.
#include <fmt/format.h>

#include "narrow.hpp"
#include "passes.hpp"
#include "tiles/layouts.hpp"

namespace heddle {
namespace {

Expr widened(ExprPool& pool, Expr tile, std::optional<Type> packed, Expr scales, size_t k_axis) {
  if (packed) tile = unpack_along(pool, tile, *packed, k_axis == 0);
  if (!is_float(pool.type(tile))) return pool.convert(tile, i8);
  if (!scales) return pool.convert(tile, bf16);
  const Expr bits = pool.bitcast(scaled_along(pool, tile, scales, k_axis), u32);
  return pool.bitcast(pool.convert(pool.with(Op::Shr, bits, 16), u16), bf16);
}

bool stays(const Graph& graph, const Target& target, const ops::MatMul& op) {
  return !is_narrow(graph.exprs, op) ||
         tiles::instruction_for(target, tiles::shape_of_product(graph, op)) != nullptr;
}

}  // namespace

Remarks widen_products(Graph& graph, const Target& target) {
  ExprPool& pool = graph.exprs;
  Remarks remarks;
  for_each_node(graph, graph.control.body, [&](NodeId id) {
    auto* op = graph[id].as<ops::MatMul>();
    if (op == nullptr || stays(graph, target, *op)) return;
    const auto [a, b] = operand_types(pool, *op);
    *op = {op->result, widened(pool, op->a, op->a_packed, op->a_scale, 1),
           widened(pool, op->b, op->b_packed, op->b_scale, 0)};
    remarks.push_back({"widen_products", graph[id].place,
                       fmt::format("{} has no instruction for this product of {} and {}, so it multiplies {}",
                                   target.name, name_of(a), name_of(b), name_of(pool.type(op->a)))});
  });
  return remarks;
}

}  // namespace heddle
