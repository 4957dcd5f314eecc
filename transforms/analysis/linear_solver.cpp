// Elimination in the manner of Pugh's Omega test. Each constraint is divided by the common divisor of its
// factors, which tests congruences and rounds its ends inwards, and is held against the intervals of its
// unknowns. Equations are solved exactly, by Euclid's steps where no factor is 1. The other unknowns are
// projected out by Fourier and Motzkin's method. A contradiction proves that there is no solution; otherwise
// the steps are undone to build one. Projection may miss a gap between integers, and building then fails, so
// the narrowest unknown is halved and each half tried.
#include "analysis/linear_solver.hpp"

#include <algorithm>

namespace heddle::prover {
namespace {

constexpr size_t kMostConstraints = 96;

class Elimination {
 public:
  explicit Elimination(const LinearSystem& system) : bounds_(system.unknowns), rows_(system.constraints) {}

  Solution run(int64_t& budget) {
    if (std::ranges::any_of(bounds_, &Range::is_empty)) return {Answer::No};
    while (budget > 0) {
      budget -= static_cast<int64_t>(rows_.size()) + 1;
      if (!normalize()) return {Answer::No};
      if (rows_.empty()) return build_solution();
      if (rows_.size() > kMostConstraints) break;
      if (!eliminate_equation()) project(cheapest_unknown());
    }
    return {};
  }

 private:
  /// An unknown that is gone, and the constraints that decide its value once the later ones have theirs.
  struct Removed {
    Unknown unknown = 0;
    std::vector<Constraint> rows;
  };

  enum class Fate : uint8_t { Keep, Drop, Narrowed, Contradiction };

  Range range_of(const Affine& form) const {
    Range range = exactly(form.constant);
    for (const auto& [unknown, factor] : form.terms) {
      const Range& bound = bounds_[unknown];
      range.low = plus(range.low, times(factor, factor > 0 ? bound.low : bound.high));
      range.high = plus(range.high, times(factor, factor > 0 ? bound.high : bound.low));
    }
    return range;
  }

  /// Leaves a row with no constant, no common divisor and a positive first factor.
  Fate normalize(Constraint& row) {
    Affine& form = row.form;
    std::erase_if(form.terms, [&](const Term& term) {
      if (!bounds_[term.unknown].is_point()) return false;
      form.constant = plus(form.constant, times(term.factor, bounds_[term.unknown].low));
      return true;
    });
    if (form.is_constant()) return row.allowed.holds(form.constant) ? Fate::Drop : Fate::Contradiction;
    if (form.constant != 0) row.allowed = row.allowed + exactly(-form.constant);
    form.constant = 0;

    Wide divisor = 0;
    for (size_t i = 0; i < form.terms.size() && divisor != 1; ++i)
      divisor = gcd(divisor, form.terms[i].factor);
    const bool negate = form.terms[0].factor < 0;
    if (divisor != 1 || negate) {
      for (Term& term : form.terms) term.factor = floor_div(negate ? -term.factor : term.factor, divisor);
      row.allowed = divided(row.allowed, negate ? -divisor : divisor);
    }

    const Range implied = range_of(form);
    const Range left = meet(row.allowed, implied);
    if (left.is_empty()) return Fate::Contradiction;
    if (row.allowed.holds(implied)) return Fate::Drop;
    if (form.terms.size() == 1) {
      bounds_[form.terms[0].unknown] = left;
      return Fate::Narrowed;
    }
    row.allowed = left;
    if (left.is_point()) return Fate::Keep;
    if (left.low == implied.low) row.allowed.low = -kInfinity;
    if (left.high == implied.high) row.allowed.high = kInfinity;
    return Fate::Keep;
  }

  /// False for a contradiction.
  bool normalize() {
    for (bool again = true; again;) {
      again = false;
      size_t kept = 0;
      for (size_t next = 0; next < rows_.size(); ++next) {
        Constraint& row = rows_[next];
        const Fate fate = normalize(row);
        if (fate == Fate::Contradiction) return false;
        again |= fate == Fate::Narrowed;
        if (fate != Fate::Keep) continue;
        const auto twin = std::find_if(rows_.begin(), rows_.begin() + kept, [&](const Constraint& other) {
          return other.form.terms == row.form.terms;
        });
        if (twin != rows_.begin() + kept) {
          twin->allowed = meet(twin->allowed, row.allowed);
          if (twin->allowed.is_empty()) return false;
        } else if (kept++ != next) {
          rows_[kept - 1] = std::move(row);
        }
      }
      rows_.resize(kept);
    }
    return true;
  }

  bool eliminate_equation() {
    const Constraint* equation = nullptr;
    Term pivot;
    for (const Constraint& row : rows_) {
      if (!row.allowed.is_point()) continue;
      for (const Term& term : row.form.terms) {
        if (equation && magnitude(term.factor) >= magnitude(pivot.factor)) continue;
        equation = &row;
        pivot = term;
      }
    }
    if (!equation) return false;

    // With a pivot of 1, `rest` is exactly what the equation makes the unknown. With a larger one it takes
    // the pivot's multiples out of the other factors, and a new unknown stands for what is left.
    const Wide size = magnitude(pivot.factor);
    const Wide sign = pivot.factor < 0 ? -1 : 1;
    Affine rest{size == 1 ? sign * equation->allowed.low : 0};
    for (const Term& term : equation->form.terms) {
      const Wide multiple = floor_div(sign * term.factor + size / 2, size);
      if (term.unknown != pivot.unknown && multiple != 0) rest.terms.push_back({term.unknown, -multiple});
    }
    if (size != 1) {
      bounds_.push_back(bounds_[pivot.unknown] + range_of(rest) * -1);
      rest.terms.push_back({static_cast<Unknown>(bounds_.size() - 1), 1});
    }
    substitute(pivot.unknown, std::move(rest));
    return true;
  }

  void substitute(Unknown unknown, Affine value) {
    Affine change = sum(value, Affine::of(unknown), -1);
    for (Constraint& row : rows_) {
      if (const Wide factor = row.form.factor_of(unknown)) row.form.add(change, factor);
    }
    rows_.push_back({std::move(value), bounds_[unknown]});
    removed_.push_back({unknown});
    removed_.back().rows.push_back({std::move(change), exactly(0)});
  }

  /// Prefers an unknown whose projection is exact, and then one that makes few rows.
  Unknown cheapest_unknown() const {
    struct Tally {
      int64_t lows = 0, highs = 0;
      bool scaled_low = false, scaled_high = false;
    };
    std::vector<Tally> tallies(bounds_.size());
    for (const Constraint& row : rows_) {
      for (const Term& term : row.form.terms) {
        Tally& tally = tallies[term.unknown];
        const bool low = term.factor > 0 ? row.allowed.has_low() : row.allowed.has_high();
        const bool high = term.factor > 0 ? row.allowed.has_high() : row.allowed.has_low();
        tally.lows += low;
        tally.highs += high;
        tally.scaled_low |= low && magnitude(term.factor) != 1;
        tally.scaled_high |= high && magnitude(term.factor) != 1;
      }
    }
    const auto cost = [](const Tally& tally) -> int64_t {
      if (tally.lows + tally.highs == 0) return INT64_MAX;
      return tally.lows * tally.highs + (tally.scaled_low && tally.scaled_high ? INT32_MAX : 0);
    };
    return static_cast<Unknown>(std::ranges::min_element(tallies, {}, cost) - tallies.begin());
  }

  void project(Unknown unknown) {
    Removed removed{unknown};
    std::vector<Constraint> others;
    others.reserve(rows_.size() + 4);
    removed.rows.reserve(4);
    for (Constraint& row : rows_)
      (row.form.factor_of(unknown) != 0 ? removed.rows : others).push_back(std::move(row));
    rows_ = std::move(others);
    removed.rows.push_back({Affine::of(unknown), bounds_[unknown]});

    for (auto first = removed.rows.begin(); first != removed.rows.end(); ++first) {
      const Wide a = first->form.factor_of(unknown);
      for (auto second = first + 1; second != removed.rows.end(); ++second) {
        const Wide b = second->form.factor_of(unknown);
        const Range allowed = first->allowed * b + second->allowed * -a;
        if (!allowed.has_low() && !allowed.has_high()) continue;
        rows_.push_back({combination(first->form, b, second->form, -a), allowed});
      }
    }
    removed_.push_back(std::move(removed));
  }

  Solution build_solution() const {
    std::vector<Wide> values(bounds_.size());
    std::ranges::transform(bounds_, values.begin(), &Range::nearest_zero);
    for (auto step = removed_.rbegin(); step != removed_.rend(); ++step) {
      Range choices = bounds_[step->unknown];
      values[step->unknown] = 0;
      for (const Constraint& row : step->rows) {
        choices = meet(choices, divided(row.allowed + exactly(-row.form.value(values)),
                                        row.form.factor_of(step->unknown)));
      }
      if (choices.is_empty()) return {};
      values[step->unknown] = choices.nearest_zero();
    }
    return {Answer::Yes, std::move(values)};
  }

  std::vector<Range> bounds_;
  std::vector<Constraint> rows_;
  std::vector<Removed> removed_;
};

}  // namespace

Solution eliminate(const LinearSystem& system, int64_t& budget) { return Elimination(system).run(budget); }

Solution solve(const LinearSystem& system, int64_t& budget) {
  Solution solution = eliminate(system, budget);
  if (solution.answer != Answer::Unknown || budget <= 0) return solution;

  const auto width = [&](Unknown unknown) {
    return system.unknowns[unknown].high - system.unknowns[unknown].low;
  };
  std::optional<Unknown> narrowest;
  for (const Constraint& row : system.constraints) {
    for (const Term& term : row.form.terms) {
      if (width(term.unknown) > 0 && (!narrowest || width(term.unknown) < width(*narrowest)))
        narrowest = term.unknown;
    }
  }
  if (!narrowest) return {};

  const Range whole = system.unknowns[*narrowest];
  const Wide middle = whole.low + width(*narrowest) / 2;
  LinearSystem half = system;
  half.unknowns[*narrowest] = {whole.low, middle};
  solution = solve(half, budget);
  if (solution.answer == Answer::Yes) return solution;
  half.unknowns[*narrowest] = {middle + 1, whole.high};
  const Solution upper = solve(half, budget);
  return upper.answer == Answer::No ? solution : upper;
}

}  // namespace heddle::prover
