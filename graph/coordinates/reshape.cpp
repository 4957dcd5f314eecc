// Strides for a reshaped view. The parent's axes are merged, from the last, into runs in which each axis
// steps over all of those after it. The new axes must then divide the runs up, none lying across two. Extents
// and strides are compared as products of factors. The outermost run need not come out even, since an element
// past its end is outside the parent.
#include "coordinates/reshape.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "heddle/rewrite.hpp"

namespace heddle {
namespace {

struct Product {
  uint64_t constant = 1;
  std::vector<Expr> factors;  // sorted
  bool operator==(const Product&) const = default;
};

constexpr size_t kMostFactors = 64;

// Folding turns (n + 1) * 4 into n * 4 + 4. Gives the two factors back, if `sum` is of that form.
std::optional<std::pair<Expr, Expr>> common_factor(ExprPool& pool, const Expression& sum) {
  if (sum.op != Op::Add || pool[sum.operand[0]].op != Op::Mul) return std::nullopt;
  const auto [term, factor, none] = pool[sum.operand[0]].operand;
  const int64_t scale = pool.as_integer(factor).value_or(0);
  const std::optional<int64_t> added = pool.as_integer(sum.operand[1]);
  if (scale <= 1 || !added || *added % scale != 0) return std::nullopt;
  return std::pair{pool.with(Op::Add, term, *added / scale), factor};
}

Product times(Graph& graph, Product product, Expr e) {
  const Expression x = graph.exprs[e];
  if (const auto value = graph.exprs.as_integer(e)) {
    product.constant *= static_cast<uint64_t>(*value);
  } else if (x.op == Op::Mul && product.factors.size() < kMostFactors) {
    return times(graph, times(graph, std::move(product), x.operand[0]), x.operand[1]);
  } else if (const auto factors = common_factor(graph.exprs, x)) {
    return times(graph, times(graph, std::move(product), factors->first), factors->second);
  } else if (x.op == Op::Convert && x.type == i64) {
    return times(graph, std::move(product), x.operand[0]);
  } else {
    product.factors.insert(std::ranges::upper_bound(product.factors, e), e);
  }
  return product;
}

// The same number with no derived argument in it, so that equal factors look equal.
Expr spelled_out(Graph& graph, Expr e) {
  return Rewriter(graph, [&](Expr part) {
    const Expression& x = graph.exprs[part];
    const Expr definition =
        x.op == Op::Parameter ? graph[ParameterId{static_cast<uint32_t>(x.payload)}].definition : Expr{};
    return definition ? spelled_out(graph, definition) : part;
  })(e);
}

Product scaled(Graph& graph, Product product, Expr e) {
  return times(graph, std::move(product), graph.exprs[e].stage == Stage::Compile ? e : spelled_out(graph, e));
}

struct Run {
  Expr step;
  Product count;
  Product span;  // step * count
};

std::vector<Run> runs_of(Graph& graph, std::span<const Expr> extents, std::span<const Expr> steps) {
  std::vector<Run> runs;
  for (size_t axis = extents.size(); axis-- > 0;) {
    if (graph.exprs.is(extents[axis], 1)) continue;
    Product step = scaled(graph, {}, steps[axis]);
    if (runs.empty() || step != runs.back().span) runs.push_back({steps[axis], {}, std::move(step)});
    runs.back().count = scaled(graph, runs.back().count, extents[axis]);
    runs.back().span = scaled(graph, runs.back().span, extents[axis]);
  }
  return runs;
}

}  // namespace

std::vector<Expr> reshaped_steps(Graph& graph, ViewId parent, const Strides& parent_strides,
                                 std::span<const Expr> extents) {
  ExprPool& pool = graph.exprs;
  const Type type = pool.type(parent_strides.base);
  const std::vector<Expr> old_extents = extents_of(graph, parent);
  std::vector<Run> runs = runs_of(graph, old_extents, parent_strides.steps);
  const auto is_empty = [&](Expr extent) { return pool.is(extent, 0); };
  if (runs.empty() || std::ranges::any_of(old_extents, is_empty) || std::ranges::any_of(extents, is_empty)) {
    runs = {{pool.integer(type, size_of(graph[parent].element))}};
  }

  std::vector<Expr> steps(extents.size());
  auto run = runs.begin();
  Expr step = run->step;
  Product covered;
  for (size_t axis = extents.size(); axis-- > 0;) {
    steps[axis] = step;
    step = pool.mul(step, pool.convert(extents[axis], type));
    covered = scaled(graph, std::move(covered), extents[axis]);
    if (covered == run->count && run + 1 != runs.end()) {
      step = (++run)->step;
      covered = {};
    }
  }
  if (run + 1 != runs.end()) {
    throw Error(fmt::format(
        "cannot reshape this view of '{}': the compiler cannot show that strides express the new extents",
        graph[graph[parent].buffer].name));
  }
  return steps;
}

}  // namespace heddle
