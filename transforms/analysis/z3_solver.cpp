// Questions go to Z3 over the integers, where it is far quicker with products than over bit vectors. Wrapping
// is spelled out. An operation that integers express badly is a function of which Z3 knows only that it is
// one, so a solution counts only once the kernel's own evaluator has confirmed it.
#include "analysis/z3_solver.hpp"

#include <fmt/format.h>
#include <z3++.h>

#include <algorithm>

namespace heddle::prover {
namespace {

constexpr unsigned kSimplexSolver = 2;
constexpr size_t kFewUnknowns = 16;

bool is_small_with_product(const Question& question) {
  const auto is_exact_product = [](const Relation& relation) {
    return relation.op == Op::Mul && !relation.may_wrap;
  };
  return question.system().unknowns.size() <= kFewUnknowns &&
         std::ranges::any_of(question.relations(), is_exact_product);
}

Wide parse(std::string_view digits) {
  if (digits.starts_with('-')) return -parse(digits.substr(1));
  Wide value = 0;
  for (const char digit : digits) value = plus(times(value, 10), digit - '0');
  return value;
}

class Encoder {
 public:
  Encoder(z3::context& context, z3::solver& solver)
      : context_(context), solver_(solver), unknowns_(context) {}

  void encode(const Question& question) {
    for (const Range range : question.system().unknowns) {
      unknowns_.push_back(fresh());
      confine(unknowns_.back(), range);
    }
    for (const Constraint& row : question.system().constraints) confine(encode(row.form), row.allowed);
    if (const auto& form = question.nonzero()) solver_.add(encode(*form) != 0);
    for (const Relation& relation : question.relations())
      solver_.add(encode(relation.result) == encode(relation));
  }

  std::vector<Wide> values_in(const z3::model& model) const {
    std::vector<Wide> values;
    for (const z3::expr& unknown : unknowns_)
      values.push_back(parse(model.eval(unknown, true).get_decimal_string(0)));
    return values;
  }

 private:
  z3::expr fresh() { return context_.constant(context_.int_symbol(names_++), context_.int_sort()); }
  z3::expr number(Wide value) { return context_.int_val(fmt::format("{}", value).c_str()); }
  z3::expr flag(const z3::expr& truth) { return z3::ite(truth, number(1), number(0)); }

  void confine(const z3::expr& e, Range range) {
    if (range.is_point()) return solver_.add(e == number(range.low));
    if (range.has_low()) solver_.add(e >= number(range.low));
    if (range.has_high()) solver_.add(e <= number(range.high));
  }

  z3::expr encode(const Affine& form) {
    z3::expr total = number(form.constant);
    for (const Term& term : form.terms)
      total = total + number(term.factor) * unknowns_[static_cast<int>(term.unknown)];
    return total;
  }

  /// The result's own range then settles how often it wraps.
  z3::expr wrapped(const z3::expr& e, const Relation& relation) {
    return relation.may_wrap ? e - number(Wide{1} << bits_of(relation.type)) * fresh() : e;
  }

  z3::expr uninterpreted(const Relation& relation, const z3::expr_vector& in) {
    z3::sort_vector domain(context_);
    for (unsigned i = 0; i < in.size(); ++i) domain.push_back(context_.int_sort());
    const std::string name =
        fmt::format("{}_{}_{}", name_of(relation.op), name_of(relation.type), name_of(relation.operand_type));
    return context_.function(name.c_str(), domain, context_.int_sort())(in);
  }

  z3::expr divide(const Relation& relation, const z3::expr& a, const z3::expr& b) {
    const z3::expr quotient = z3::ite(a >= 0, a / b, -(-a / b));
    const z3::expr remainder = z3::ite(a >= 0, z3::mod(a, b), -z3::mod(-a, b));
    const z3::expr lowest = number(range_of(relation.type).low);
    const z3::expr result =
        relation.op == Op::Rem ? remainder : z3::ite(a == lowest && b == -1, lowest, quotient);
    return z3::ite(b == 0, fresh(), result);
  }

  z3::expr encode(const Relation& relation) {
    z3::expr_vector in(context_);
    for (const Affine& operand : relation.operands) in.push_back(encode(operand));
    const z3::expr a = in[0];
    const z3::expr b = in[in.size() > 1 ? 1 : 0];
    const bool logical = relation.type == boolean;
    switch (relation.op) {
      case Op::Mul: return wrapped(a * b, relation);
      case Op::Abs: return wrapped(z3::ite(a >= 0, a, -a), relation);
      case Op::Div:
      case Op::Rem: return divide(relation, a, b);
      case Op::Min: return z3::ite(a <= b, a, b);
      case Op::Max: return z3::ite(a >= b, a, b);
      case Op::Eq: return flag(a == b);
      case Op::Ne: return flag(a != b);
      case Op::Lt: return flag(a < b);
      case Op::Le: return flag(a <= b);
      case Op::Select: return z3::ite(a == 1, b, in[2]);
      case Op::Not: return logical ? 1 - a : uninterpreted(relation, in);
      case Op::And: return logical ? flag(a + b == 2) : uninterpreted(relation, in);
      case Op::Or: return logical ? flag(a + b >= 1) : uninterpreted(relation, in);
      case Op::Xor: return logical ? flag(a != b) : uninterpreted(relation, in);
      default: return uninterpreted(relation, in);
    }
  }

  z3::context& context_;
  z3::solver& solver_;
  z3::expr_vector unknowns_;
  int names_ = 0;
};

}  // namespace

Z3Solver::Z3Solver(ProverOptions options) : options_(options) {}
Z3Solver::~Z3Solver() = default;

Solution Z3Solver::solve(Question& question) {
  // To Z3, a limit of 0 means none.
  if (questions_ >= options_.solver_questions || options_.solver_steps == 0) return {};
  ++questions_;
  const bool is_whole = question.complete();
  try {
    if (!context_) context_ = std::make_unique<z3::context>();
    z3::solver solver(*context_, z3::solver::simple());
    solver.set("rlimit", options_.solver_steps);
    // The default arithmetic solver can work for seconds on wrapping sums without counting a step.
    // But only it can reason about products, so it gets the small questions that have one.
    if (!is_small_with_product(question)) solver.set("arith.solver", kSimplexSolver);
    Encoder encoder(*context_, solver);
    encoder.encode(question);
    const z3::check_result result = solver.check();
    if (result == z3::unsat) return {Answer::No};
    if (result != z3::sat || !is_whole) return {};
    std::vector<Wide> values = encoder.values_in(solver.get_model());
    if (question.broken_relation(values) == nullptr) return {Answer::Yes, std::move(values)};
  } catch (const z3::exception&) {
    return {};  // Z3 may report a spent limit so
  }
  return {};
}

}  // namespace heddle::prover
