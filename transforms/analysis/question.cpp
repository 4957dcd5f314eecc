#include "analysis/question.hpp"

#include <algorithm>

namespace heddle::prover {
namespace {

constexpr size_t kMostUnknowns = 160;
constexpr size_t kMostRelations = 32;
constexpr int kMostRepairs = 3;

Wide result_of(const Relation& relation, std::span<const Wide> values) {
  std::array<uint64_t, 3> bits{};
  for (size_t i = 0; i < relation.operands.size(); ++i) {
    bits[i] = static_cast<uint64_t>(relation.operands[i].value(values)) & mask_of(relation.operand_type);
  }
  const Scalar result{relation.type,
                      evaluate(relation.op, relation.type, relation.operand_type, bits[0], bits[1], bits[2])};
  return is_signed(result.type) ? Wide{result.as_integer()} : Wide{result.bits};
}

}  // namespace

Affine Question::add_unknown(Range range) {
  if (system_.unknowns.size() >= kMostUnknowns) throw TooLarge{};
  system_.unknowns.push_back(range);
  return Affine::of(static_cast<Unknown>(system_.unknowns.size() - 1));
}

Unknown Question::unknown_for(Side side, Unknown id) {
  const Atom& atom = model_[id];
  const auto slot = static_cast<size_t>(side);
  const bool common = is_common(atom.variation);
  auto instance = std::ranges::find_if(
      instances_, [&](const Instance& other) { return other.atom == id && (common || other.seen[slot]); });
  const bool is_new = instance == instances_.end();
  if (is_new) instance = instances_.insert(instance, {id, {}, add_unknown(atom.range).terms[0].unknown});
  const Unknown unknown = instance->unknown;
  if (instance->seen[slot]) return unknown;

  // Even a common atom's facts may speak of atoms that are not, as a trip's number does of the loop's start.
  instance->seen[slot] = true;
  for (const Constraint& fact : atom.facts) require(seen_by(side, fact.form), fact.allowed);
  if (atom.operation && is_new) operations_.emplace_back(side, atom.operation);
  return unknown;
}

Affine Question::seen_by(Side side, const Affine& form) {
  Affine seen = form;
  for (Term& term : seen.terms) term.unknown = unknown_for(side, term.unknown);
  seen.tidy();
  return seen;
}

void Question::assume(Side side, Expr condition) {
  std::vector<Constraint> facts;
  model_.assume(condition, true, facts);
  for (const Constraint& fact : facts) require(seen_by(side, fact.form), fact.allowed);
}

bool Question::complete() {
  while (relations_.size() < std::min(operations_.size(), kMostRelations)) {
    const auto [side, e] = operations_[relations_.size()];
    const Expression& x = model_.pool()[e];
    Relation relation{x.op, x.type, model_.pool().type(x.operands().back()), seen_by(side, e)};
    for (const Expr operand : x.operands()) relation.operands.push_back(seen_by(side, operand));
    relation.may_wrap = !model_.product_range(e);
    relations_.push_back(std::move(relation));
  }
  return relations_.size() == operations_.size();
}

bool Question::satisfies_relations(std::span<const Wide> values) const {
  return std::ranges::all_of(relations_, [&](const Relation& relation) {
    return relation.result.value(values) == result_of(relation, values);
  });
}

Solution Question::solve_linear() {
  if (!nonzero_) return solve(system_);
  require(*nonzero_, at_most(-1));
  Solution solution = solve(system_);
  if (solution.answer != Answer::Yes) {
    system_.constraints.back().allowed = at_least(1);
    Solution above = solve(system_);
    if (above.answer != Answer::No) solution = std::move(above);
  }
  system_.constraints.pop_back();
  return solution;
}

Solution Question::solve_quickly() {
  const bool is_whole = complete();
  Solution solution = solve_linear();
  if (solution.answer != Answer::Yes) return solution;
  if (!is_whole) return {};

  // Where a solution gets an operation wrong, hold its operands still, put it right, and solve for the rest.
  const size_t constraints = system_.constraints.size();
  for (int repair = 0; solution.answer == Answer::Yes && !satisfies_relations(solution.values); ++repair) {
    for (const Relation& relation : relations_) {
      const Wide result = result_of(relation, solution.values);
      if (relation.result.value(solution.values) == result) continue;
      for (const Affine& operand : relation.operands)
        require(operand, exactly(operand.value(solution.values)));
      require(relation.result, exactly(result));
    }
    solution = repair < kMostRepairs ? solve_linear() : Solution{};
  }
  system_.constraints.resize(constraints);
  return solution.answer == Answer::Yes ? solution : Solution{};
}

}  // namespace heddle::prover
