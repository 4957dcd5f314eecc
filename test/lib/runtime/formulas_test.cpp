// The launcher's formulas, which have quick paths of their own, against the one evaluator.
#include <fmt/format.h>

#include "support/catch.hpp"
#include "support/kernels.hpp"

namespace heddle::test {
namespace {

constexpr std::array kIntegers{i8, u8, i16, u16, i32, u32, i64, u64};

std::vector<Scalar> edges_of(Type type) {
  const auto most = static_cast<int64_t>(greatest_of(type));
  std::vector<Scalar> edges;
  for (const int64_t value : {int64_t{0}, int64_t{1}, int64_t{16}, int64_t{100}, most - 1, most}) {
    edges.push_back(Scalar::of_integer(type, value));
    edges.push_back(Scalar::of_integer(type, ~value));
  }
  return edges;
}

std::vector<Expr> expressions_of(ExprPool& pool, Expr a, Expr b) {
  std::vector<Expr> all;
  for (const Op op : {Op::Add, Op::Sub, Op::Mul, Op::MulHi, Op::Div, Op::Rem, Op::CeilDiv, Op::Min, Op::Max,
                      Op::And, Op::Or, Op::Xor, Op::Shl, Op::Shr, Op::Eq, Op::Ne, Op::Lt, Op::Le}) {
    all.push_back(pool.apply(op, a, b));
    if (!is_comparison(op)) all.push_back(pool.with(op, a, 16));
  }
  all.push_back(pool.select(pool.apply(Op::Lt, a, b), pool.apply(Op::Neg, a), b));
  for (const Expr e : std::vector(all)) {
    for (const Type type : {boolean, i8, u16, i32, u32, i64, u64, f32}) all.push_back(pool.convert(e, type));
  }
  return all;
}

}  // namespace

TEST_CASE("formulas give what the evaluator does, at the edges of every integer type") {
  for (const Type type : kIntegers) {
    Graph graph = parse(fmt::format("kernel k(a: {0}, b: {0}) grid(1) threads(64) {{}}", name_of(type)));
    Formulas formulas;
    std::vector<std::pair<Expr, Formula>> pairs;
    for (const Expr e : expressions_of(graph.exprs, graph.value_of({0}), graph.value_of({1})))
      pairs.emplace_back(e, formulas.add(graph, e));
    for (const Scalar a : edges_of(type)) {
      for (const Scalar b : edges_of(type)) {
        const std::array values{a, b};
        const std::vector<Scalar> got = formulas.evaluate(values);
        const auto leaf = [&](const Expression& x) { return values[x.payload].bits; };
        const auto wrong = std::ranges::count_if(pairs, [&](const auto& pair) {
          return got[pair.second.index] != evaluate(graph.exprs, pair.first, leaf);
        });
        INFO(fmt::format("the {}s {} and {}", name_of(type), to_string(a), to_string(b)));
        REQUIRE(wrong == 0);
      }
    }
  }
}

}  // namespace heddle::test
