// Specialisation. What is known of a launch first becomes assumptions, which the launcher checks. Then each
// assumption that has a use is worked into the expressions, where folding sees it: a parameter with a known
// value becomes that constant, and a multiple of 2^k has its low k bits masked off.
#include <fmt/format.h>

#include <bit>

#include "heddle/rewrite.hpp"
#include "passes.hpp"

namespace heddle {
namespace {

constexpr uint32_t kAlignment = 16;

ParameterId parameter_named(const Graph& graph, const std::string& name) {
  for (uint32_t i = 0; i < graph.parameters.size(); ++i) {
    if (graph[ParameterId{i}].name == name) return {i};
  }
  throw Error(graph.location(graph.place),
              fmt::format("kernel '{}' has no parameter '{}'", graph.name, name));
}

void assume_value(Graph& graph, ParameterId id, Scalar value) {
  const Parameter& parameter = graph[id];
  if (parameter.tensor || parameter.type != value.type) {
    throw Error(graph.location(parameter.place),
                fmt::format("'{}' cannot take a value of type {}", parameter.name, name_of(value.type)));
  }
  // Floats are compared by their bits, which tells -0 from 0 and lets a NaN equal itself.
  const Type type = is_float(value.type) ? unsigned_of(value.type) : value.type;
  const Expr bits = graph.exprs.bitcast(graph.value_of(id), type);
  graph.assumptions.push_back(
      {graph.exprs.apply(Op::Eq, bits, graph.exprs.constant({type, value.bits})), parameter.place});
}

void assume_aligned(Graph& graph, ParameterId id) {
  const Parameter& parameter = graph[id];
  if (parameter.tensor) {
    graph[parameter.tensor].alignment = std::max(graph[parameter.tensor].alignment, kAlignment);
  } else if (is_integer(parameter.type)) {
    const Expr rest = graph.exprs.with(Op::Rem, graph.value_of(id), kAlignment);
    graph.assumptions.push_back({graph.exprs.with(Op::Eq, rest, 0), parameter.place});
  }
}

class Facts {
 public:
  explicit Facts(Graph& graph) : graph_(graph), pool_(graph.exprs), facts_(graph.parameters.size()) {}

  void learn(Expr condition) {
    const Expression x = pool_[condition];
    if (x.op == Op::Parameter) learn_value(condition, 1);
    if (x.op == Op::Not) learn_value(x.operand[0], 0);
    if (x.op == Op::Eq && pool_.as_integer(x.operand[1]))
      learn_value(x.operand[0], pool_[x.operand[1]].payload);
    if (x.op == Op::And) {
      learn(x.operand[0]);
      if (x.operand[1] != x.operand[0]) learn(x.operand[1]);
    }
  }

  Remarks use() {
    Remarks remarks;
    Rewriter rewriter(graph_);
    for (uint32_t i = 0; i < facts_.size(); ++i) {
      const Parameter& parameter = graph_[ParameterId{i}];
      const Fact& fact = facts_[i];
      if (!fact.value && fact.zeros == 0) continue;
      const Expr value = graph_.value_of({i});
      const uint64_t multiple = uint64_t{1} << fact.zeros;
      rewriter.replace(value, fact.value ? pool_.constant(*fact.value)
                                         : pool_.with(Op::And, value, static_cast<int64_t>(-multiple)));
      remarks.push_back({"specialize", parameter.place,
                         fact.value ? fmt::format("{} is {}", parameter.name, to_string(*fact.value))
                                    : fmt::format("{} is a multiple of {}", parameter.name, multiple)});
    }
    if (!remarks.empty()) rewriter.rewrite_kernel();
    return remarks;
  }

 private:
  struct Fact {
    std::optional<Scalar> value;
    int zeros = 0;
  };

  void learn_value(Expr e, uint64_t bits) {
    const Expression& x = pool_[e];
    if (x.op == Op::Parameter) facts_[x.payload].value = Scalar{x.type, bits};
    if (x.op == Op::Bitcast) learn_value(x.operand[0], bits);
    if (bits != 0 || (x.op != Op::Rem && x.op != Op::And)) return;

    const Expression& subject = pool_[x.operand[0]];
    const auto constant = static_cast<uint64_t>(pool_.as_integer(x.operand[1]).value_or(0));
    if (subject.op != Op::Parameter || constant == 0) return;
    const int zeros = x.op == Op::Rem ? std::countr_zero(constant) : std::countr_one(constant);
    facts_[subject.payload].zeros = std::max(facts_[subject.payload].zeros, std::min(zeros, 62));
  }

  Graph& graph_;
  ExprPool& pool_;
  std::vector<Fact> facts_;
};

}  // namespace

Remarks specialize(Graph& graph, const Specialization& known) {
  if (graph.foreign && (!known.values.empty() || !known.multiples_of_16.empty())) {
    throw Error(graph.location(graph.place),
                fmt::format("'{}' cannot be specialised, because anyone may launch it", graph.name));
  }
  for (const auto& [name, value] : known.values) assume_value(graph, parameter_named(graph, name), value);
  for (const std::string& name : known.multiples_of_16) assume_aligned(graph, parameter_named(graph, name));
  Facts facts(graph);
  for (const Assumption& assumption : graph.assumptions) facts.learn(assumption.condition);
  return facts.use();
}

}  // namespace heddle
