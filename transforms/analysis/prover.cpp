// Each question becomes a search for a counterexample: constraints on two executions for an overlap, on one
// for the rest. An overlap is first tried on the addresses alone, which settles most; then with the guards,
// the extents and the kernel's assumptions; then by Z3; and last by trying every thread.
#include "heddle/prover.hpp"

#include <algorithm>
#include <bit>

#include "analysis/enumeration.hpp"
#include "analysis/trips.hpp"
#include "analysis/z3_solver.hpp"
#include "heddle/rewrite.hpp"
#include "heddle/views.hpp"

namespace heddle {

using namespace prover;

namespace {

constexpr uint32_t kSameTrip = UINT32_MAX;
// Trying every thread has an allowance of its own, so that it never takes work from the other tests.
constexpr uint64_t kMostTrialWork = 200'000;
constexpr uint64_t kMostConditionWork = 50'000;

/// Numbers too large to reason about leave a question open.
template <class Result, class Ask>
Result or_else(Result open, const Ask& ask) {
  try {
    return ask();
  } catch (const TooLarge&) {
    return open;
  }
}

/// What one side touches.
struct Touch {
  const Footprint& footprint;
  BufferId buffer;
  uint32_t size = 0;
  bool writes = false;
};

Answer opposite(Answer answer) {
  return answer == Answer::Unknown ? answer : answer == Answer::Yes ? Answer::No : Answer::Yes;
}

}  // namespace

class Prover::Implementation {
 public:
  Implementation(AccessTrace& trace, ProverOptions options)
      : trace_(trace),
        graph_(trace.graph()),
        model_(trace),
        z3_(options),
        strict_(options.strict_witnesses) {}

  Overlap can_overlap(const Access& first, const Access& second, const Pairing& pairing, Effort effort) {
    std::array<Footprint, 2> views;
    const auto touch = [&](const Access& access, size_t side) -> Touch {
      if (!pairing.whole_view[side])
        return {trace_.footprint(access), access.buffer, access.size, access.writes()};
      views[side] = trace_.footprint(access.view);
      return {views[side], access.buffer, element_size(views[side]), access.writes()};
    };
    const Touch earlier = touch(first, 0);
    return can_overlap(earlier, touch(second, 1), pairing, effort);
  }

  Overlap can_overlap(const Touch& first, const Touch& second, const Pairing& pairing, Effort effort) {
    if (const auto answer = overlap_of_buffers(first.buffer, second.buffer)) return {*answer};
    const bool is_private =
        graph_[first.buffer].space == Space::Private || graph_[second.buffer].space == Space::Private;
    if (is_private && pairing.between != Between::AnyThreads) return {Answer::No};
    Question question(model_, pairing.loop ? trace_.loop_depth(pairing.loop) + 1 : kSameTrip, work_);
    require_overlap(question, first, second);
    // Products that may wrap nearly always can collide, and Z3 takes long to find out how.
    if (effort == Effort::Full && question.has_wrapping_product()) effort = Effort::Quick;
    const std::array<Affine, 2> threads = require_threads(question, pairing);
    if (pairing.loop) require_trips(question, trace_, pairing);
    if (effort != Effort::SolverOnly && question.is_refuted()) return {Answer::No};

    assume_reached(question, Side::First, first.footprint);
    assume_reached(question, Side::Second, second.footprint);
    Solution solution = solve(question, effort);
    if (solution.answer == Answer::Yes && !is_witness(question, solution, first, pairing)) solution = {};
    if (solution.answer == Answer::Unknown && effort != Effort::SolverOnly &&
        is_apart_by_trial(question, first, second, pairing))
      return {Answer::No};
    if (solution.answer != Answer::Yes) return {solution.answer};
    return {Answer::Yes,
            {static_cast<uint32_t>(threads[0].value(solution.values)),
             static_cast<uint32_t>(threads[1].value(solution.values))}};
  }

  std::vector<Expr> conditions_of_overlap(const Access& first, const Access& second, const Pairing& pairing) {
    if (pairing.whole_view[0] || pairing.whole_view[1] || condition_work_ > kMostConditionWork) return {};
    const std::array touches{Touch{trace_.footprint(first), first.buffer, first.size, first.writes()},
                             Touch{trace_.footprint(second), second.buffer, second.size, second.writes()}};
    const Question question(model_, pairing.loop ? trace_.loop_depth(pairing.loop) + 1 : kSameTrip, work_);
    const std::array positions = in_common_view(question, touches[0], touches[1]);
    if (positions[0] == nullptr) return {};

    const auto is_shared = [&](Expr e) { return question.is_common(model_.variation_of(e)); };
    std::array<std::vector<Expr>, 2> guards{touches[0].footprint.guards, touches[1].footprint.guards};
    // A guard that is the same in all threads says nothing of which ones meet.
    for (std::vector<Expr>& side : guards) std::erase_if(side, is_shared);
    const std::array sides{Subscripts{positions[0]->indices, guards[0]},
                           Subscripts{positions[1]->indices, guards[1]}};
    return conditions_for_meeting(graph_, sides, pairing, is_shared, condition_work_, kMostConditionWork);
  }

  bool is_thread_private(std::span<const Access* const> accesses) {
    const Buffer& buffer = graph_[accesses[0]->buffer];
    const bool has_indices = std::ranges::all_of(accesses, [&](const Access* access) {
      const Footprint& footprint = trace_.footprint(*access);
      return access->size == element_size(footprint) && footprint.path.back().view == buffer.view;
    });
    return has_indices && keep_threads_apart(accesses,
                                             [&](const Access* access) -> const Position& {
                                               return trace_.footprint(*access).path.back();
                                             },
                                             {});
  }

  bool is_thread_private_in_view(std::span<const Access* const> accesses) {
    const auto position_of = [&](const Access* access) -> const Position& {
      return trace_.footprint(*access).path[0];
    };
    const ViewId view = position_of(accesses[0]).view;
    const uint32_t size = size_of(graph_[view].element);
    Run run;
    for (const Access* access : accesses) {
      if (access->size % size != 0) return false;
      run.length = std::max(run.length, access->size / size);
    }
    if (run.length == 1) return keep_threads_apart(accesses, position_of, run);

    // A wide access must keep to one row, so it is aligned in a row of whole runs.
    const std::vector<Expr> steps = strides_of(graph_, view).steps;
    const std::vector<Expr> extents = extents_of(graph_, view);
    while (run.axis < steps.size() &&
           (!graph_.exprs.is(steps[run.axis], size) || graph_.exprs.is(extents[run.axis], 1)))
      ++run.axis;
    const auto is_multiple = [&](Expr e, uint32_t of) {
      return graph_.exprs[e].trailing_zeros >= std::countr_zero(of);
    };
    return run.axis < steps.size() && is_multiple(extents[run.axis], run.length) &&
           std::ranges::all_of(
               accesses,
               [&](const Access* access) {
                 return is_multiple(position_of(access).indices[run.axis], access->size / size);
               }) &&
           keep_threads_apart(accesses, position_of, run);
  }

  Answer can_diverge(NodeId node) {
    Question question(model_, kSameTrip, work_);
    if (!require_parting(question, trace_, node)) return Answer::Unknown;
    const Answer answer = answer_to(question, Effort::Quick);
    return answer == Answer::Yes && strict_ && question.fidelity() == Fidelity::Data ? Answer::Unknown
                                                                                     : answer;
  }

  Answer can_hold(std::span<const Expr> conditions, Effort effort) {
    Question question = question_given(conditions);
    return answer_to(question, effort);
  }

  Answer is_monotonic(Expr e, Expr variable, Direction direction, std::span<const Expr> given,
                      Effort effort) {
    ExprPool& pool = graph_.exprs;
    const Expr later = pool.fresh(pool.type(variable));
    Rewriter moved(graph_);
    moved.replace(variable, later);
    std::vector<Expr> conditions(given.begin(), given.end());
    for (const Expr condition : given) conditions.push_back(moved(condition));
    const Expr after = moved(e);

    Question question = question_given(conditions);
    const auto seen = [&](Expr value) { return question.seen_by(Side::First, value); };
    question.require(seen(later), model_.exact(variable).range);
    question.require(sum(seen(later), seen(variable), -1), at_least(1));
    question.require(sum(seen(after), seen(e), -1),
                     direction == Direction::Rising ? at_most(-1) : at_least(1));
    return opposite(answer_to(question, effort));
  }

  /// Takes the difference from one solution, and then looks for a solution with another.
  std::optional<int64_t> constant_difference(Expr a, Expr b, std::span<const Expr> given, Effort effort) {
    Question question = question_given(given);
    Affine apart = sum(question.seen_by(Side::First, a), question.seen_by(Side::First, b), -1);
    Wide value = apart.constant;
    if (!apart.is_constant()) {
      const Solution example = solve(question, effort);
      if (example.answer != Answer::Yes) return std::nullopt;
      value = apart.value(example.values);
      apart.constant -= value;
      question.require_nonzero(std::move(apart));
      if (solve(question, effort).answer != Answer::No) return std::nullopt;
    }
    return is_narrow(value) ? std::optional(static_cast<int64_t>(value)) : std::nullopt;
  }

  uint32_t solver_questions() const { return z3_.questions(); }
  uint64_t work() const { return work_; }

 private:
  /// The most elements that one access covers, and the axis along which they lie.
  struct Run {
    size_t axis = 0;
    uint32_t length = 1;
  };

  /// Accesses whose indices differ only by constants are all cases of one, in which unknowns stand for the
  /// constant. It is enough that no two threads collide in that one, whatever trips they are in.
  template <class PositionOf>
  bool keep_threads_apart(std::span<const Access* const> accesses, const PositionOf& position_of, Run run) {
    if (std::ranges::none_of(accesses, &Access::writes)) return false;
    Question question(model_, 1, work_);
    const std::vector<Expr>& indices = position_of(accesses[0]).indices;
    for (size_t axis = 0; axis < indices.size(); ++axis) {
      const Type type = graph_.exprs.type(indices[axis]);
      const Affine& pattern = model_.unwrapped(indices[axis]).form;
      const Wide length = axis == run.axis ? run.length : 1;
      const auto run_of = [&](const Affine& form) { return floor_div(form.constant, length) * length; };
      Wide unit = 0;
      Range shifts = exactly(0);
      const bool alike = std::ranges::all_of(accesses, [&](const Access* access) {
        const Expr index = position_of(access).indices[axis];
        const Affine& form = model_.unwrapped(index).form;
        const Wide shift = run_of(form) - run_of(pattern);
        const Wide covered = length == 1 ? 1 : access->size / element_size(trace_.footprint(*access));
        unit = gcd(unit, shift);
        shifts = {std::min(shifts.low, shift), std::max(shifts.high, shift)};
        return graph_.exprs.type(index) == type && form.terms == pattern.terms &&
               form.constant - run_of(form) + covered <= length;
      });
      if (!alike) continue;
      Affine apart = question.difference(pattern, pattern);
      if (unit != 0) apart.add(question.add_unknown(divided(shifts + shifts * -1, unit)), unit);
      if (length > 1) apart.add(question.add_unknown({1 - length, length - 1}));
      question.require_multiple(std::move(apart), type);
    }
    require_threads(question, {Between::DifferentThreads});
    return question.is_refuted();
  }

  Solution solve(Question& question, Effort effort) {
    for (const Assumption& assumption : graph_.assumptions)
      question.assume(Side::First, assumption.condition);
    if (effort == Effort::SolverOnly) return z3_.solve(question);
    Solution solution = question.solve_quickly();
    return solution.answer == Answer::Unknown && effort == Effort::Full ? z3_.solve(question) : solution;
  }

  Answer answer_to(Question& question, Effort effort) {
    const Answer answer = solve(question, effort).answer;
    return answer == Answer::Yes && question.fidelity() == Fidelity::Unknown ? Answer::Unknown : answer;
  }

  /// Whether a solution stands for a collision. It may put a better one in its place.
  bool is_witness(Question& question, Solution& solution, const Touch& first, Pairing pairing) {
    const Fidelity fidelity = question.fidelity();
    if (fidelity == Fidelity::Unknown || (pairing.between == Between::DifferentWaves && !numbers_waves()))
      return false;
    if (!strict_) return true;
    // In a whole space, two pointers that the launch keeps apart are just two numbers.
    if (fidelity == Fidelity::Data || graph_[first.buffer].extent == Buffer::Extent::WholeSpace) return false;
    // A variable that indexes a tensor mostly walks along it, and does not take just any value.
    if (fidelity == Fidelity::Held && graph_[first.buffer].space != Space::Shared) return false;
    question.keep_to_first_steps();
    pairing.within_trips = 1;
    if (pairing.loop) require_trips(question, trace_, pairing);
    solution = question.solve_quickly();
    return solution.answer == Answer::Yes;
  }

  /// Whether a thread's number tells its wave. It does not where the launch chooses the length of a row.
  bool numbers_waves() const {
    return graph_.has_fixed_threads() || graph_.threads[1] * graph_.threads[2] == 1;
  }

  Expr thread_number() {
    ExprPool& pool = graph_.exprs;
    Expr number = pool.integer(i32, 0);
    for (uint32_t axis = graph_.threads.size(); axis-- > 0;) {
      const uint32_t count = graph_.threads[axis];
      if (count > 1) number = pool.add(pool.with(Op::Mul, number, count), pool.thread(axis, count));
    }
    return number;
  }

  Question question_given(std::span<const Expr> conditions) {
    Question question(model_, kSameTrip, work_);
    for (const Expr condition : conditions) question.assume(Side::First, condition);
    return question;
  }

  /// None where the answer depends on the addresses.
  std::optional<Answer> overlap_of_buffers(BufferId a, BufferId b) const {
    const Buffer& first = graph_[a];
    const Buffer& second = graph_[b];
    if (a == b) return std::nullopt;
    if (first.space == second.space && first.offset && second.offset) return std::nullopt;
    if (!may_alias(graph_, a, b)) return Answer::No;
    // Those are a whole space and one of its buffers, or two names for one.
    const bool has_addresses = first.space == second.space && address_type(first.space) == u32;
    return has_addresses ? std::nullopt : std::optional(Answer::Unknown);
  }

  uint32_t element_size(const Footprint& footprint) const {
    return size_of(graph_[footprint.path[0].view].element);
  }

  /// Distinct elements of one view are distinct bytes if its buffer is written. Comparing indices there
  /// avoids the products with strides that offsets hold. Gives nulls where there is no such view.
  std::array<const Position*, 2> in_common_view(const Question& question, const Touch& first,
                                                const Touch& second) {
    const bool by_index = first.size == element_size(first.footprint) &&
                          second.size == element_size(second.footprint) && (first.writes || second.writes);
    for (const Position& here : first.footprint.path) {
      const auto there = std::ranges::find(second.footprint.path, here.view, &Position::view);
      if (!by_index || there == second.footprint.path.end() || !is_common(question, here.view)) continue;
      return {&here, &*there};
    }
    return {};
  }

  bool is_apart_by_trial(const Question& question, const Touch& first, const Touch& second,
                         const Pairing& pairing) {
    if (trial_work_ > kMostTrialWork) return false;
    std::array<Expr, 2> units;
    std::array sides{Subscripts{{}, first.footprint.guards}, Subscripts{{}, second.footprint.guards}};
    if (const auto [here, there] = in_common_view(question, first, second); here != nullptr) {
      sides[0].indices = here->indices;
      sides[1].indices = there->indices;
    } else {
      // An access is aligned to its size, so it lies in one aligned unit of the wider one's.
      const Buffer& buffer = graph_[first.buffer];
      const uint32_t unit = std::max(first.size, second.size);
      const bool in_bytes = first.buffer == second.buffer && graph_[buffer.view].element == u8;
      if (!in_bytes || (first.size != second.size && buffer.alignment < unit)) return false;
      units = {graph_.exprs.with(Op::Shr, first.footprint.offset, std::countr_zero(unit)),
               graph_.exprs.with(Op::Shr, second.footprint.offset, std::countr_zero(unit))};
      sides[0].indices = std::span(units).first(1);
      sides[1].indices = std::span(units).last(1);
    }
    return are_apart_for_all_threads(
        graph_, sides, pairing, [&](Expr e) { return question.is_common(model_.variation_of(e)); },
        trial_work_);
  }

  void require_overlap(Question& question, const Touch& first, const Touch& second) {
    if (const auto [here, there] = in_common_view(question, first, second); here != nullptr) {
      require_same_element(question, *here, *there);
      return;
    }
    const bool by_address = graph_[first.buffer].extent == Buffer::Extent::WholeSpace ||
                            graph_[second.buffer].extent == Buffer::Extent::WholeSpace;
    const auto start_of = [&](const Touch& touch) {
      const Affine base = by_address ? model_.exact(graph_.address_of(touch.buffer)).form
                                     : Affine{graph_[touch.buffer].offset.value_or(0)};
      return sum(base, model_.exact(touch.footprint.offset).form);
    };
    const Affine start = start_of(first);
    Affine apart = question.difference(start, start_of(second));
    question.require(std::move(apart), {1 - Wide{first.size}, Wide{second.size} - 1});
  }

  /// Whether a view names the same memory for both sides.
  bool is_common(const Question& question, ViewId view) {
    bool common = true;
    for_each_expr(graph_, view,
                  [&](Expr e) { common = common && question.is_common(model_.variation_of(e)); });
    return common;
  }

  void require_same_element(Question& question, const Position& first, const Position& second) {
    const auto require_equal = [&](Expr a, Expr b) {
      question.require(question.difference(model_.exact(a).form, model_.exact(b).form), exactly(0));
    };
    std::vector<Expr> agreed;  // expressions that have one value on both sides
    for (size_t axis = 0; axis < first.indices.size(); ++axis) {
      require_equal(first.indices[axis], second.indices[axis]);
      if (first.indices[axis] == second.indices[axis]) agreed.push_back(first.indices[axis]);
    }
    for (size_t next = 0; next < agreed.size(); ++next) {
      const Expr operand = invert(question, std::span(agreed).first(next + 1), first.view);
      if (!operand || std::ranges::find(agreed, operand) != agreed.end()) continue;
      require_equal(operand, operand);
      agreed.push_back(operand);
    }
  }

  /// Two opaque operations can be undone: an exclusive or with a common value, and a quotient together with
  /// its remainder. Gives the operand on which the sides agree too, given that they agree on the last of
  /// `agreed`.
  Expr invert(const Question& question, std::span<const Expr> agreed, ViewId view) {
    const Expression& x = graph_.exprs[agreed.back()];
    const auto is_fixed = [&](Expr e) { return question.is_common(model_.variation_of(e)); };
    if (x.op == Op::Xor)
      return is_fixed(x.operand[1]) ? x.operand[0] : is_fixed(x.operand[0]) ? x.operand[1] : Expr{};
    if ((x.op != Op::Div && x.op != Op::Rem) || !is_fixed(x.operand[1])) return {};

    // A view with an extent of 0 has no element to touch.
    const std::vector<Expr> extents = extents_of(graph_, view);
    if (model_.exact(x.operand[1]).range.holds(0) &&
        std::ranges::find(extents, x.operand[1]) == extents.end())
      return {};
    const bool has_partner = std::ranges::any_of(agreed, [&](Expr other) {
      return graph_.exprs[other].op == (x.op == Op::Div ? Op::Rem : Op::Div) &&
             graph_.exprs[other].operand == x.operand;
    });
    return has_partner ? x.operand[0] : Expr{};
  }

  /// Gives the two threads' numbers.
  std::array<Affine, 2> require_threads(Question& question, const Pairing& pairing) {
    const Affine& flat = model_.exact(thread_number()).form;
    std::array threads{question.seen_by(Side::First, flat), question.seen_by(Side::Second, flat)};
    const bool by_waves = pairing.between == Between::DifferentWaves && numbers_waves();
    if (pairing.between != Between::AnyThreads && !by_waves)
      question.require_nonzero(sum(threads[0], threads[1], -1));
    if (by_waves) {
      if (pairing.wave_size == 0) throw Error("a question about waves needs their size");
      const auto wave_of = [&](const Affine& thread) {
        Affine wave = question.add_unknown({0, (graph_.thread_count() - 1) / pairing.wave_size});
        question.require(sum(thread, wave, -Wide{pairing.wave_size}), {0, pairing.wave_size - 1});
        return wave;
      };
      const Affine first = wave_of(threads[0]);
      question.require_nonzero(sum(first, wave_of(threads[1]), -1));
    }
    return threads;
  }

  void assume_reached(Question& question, Side side, const Footprint& footprint) {
    for (const Expr guard : footprint.guards) question.assume(side, guard);
    if (graph_[graph_[footprint.path[0].view].buffer].extent != Buffer::Extent::Declared) return;
    for (const Position& position : footprint.path) {
      const std::vector<DimensionId>& axes = graph_[graph_[position.view].map].from;
      for (size_t axis = 0; axis < axes.size(); ++axis) {
        const Affine index = question.seen_by(side, position.indices[axis]);
        question.require(index, at_least(0));
        question.require(sum(index, question.seen_by(side, graph_[axes[axis]].size), -1), at_most(-1));
      }
    }
  }

  AccessTrace& trace_;
  Graph& graph_;
  IntegerModel model_;
  Z3Solver z3_;
  bool strict_;
  uint64_t work_ = 0;
  uint64_t trial_work_ = 0;
  uint64_t condition_work_ = 0;
};

Prover::Prover(AccessTrace& trace, ProverOptions options)
    : implementation_(std::make_unique<Implementation>(trace, options)) {}
Prover::~Prover() = default;

Overlap Prover::can_overlap(const Access& first, const Access& second, const Pairing& pairing,
                            Effort effort) {
  return or_else(Overlap{}, [&] { return implementation_->can_overlap(first, second, pairing, effort); });
}

std::vector<Expr> Prover::conditions_of_overlap(const Access& first, const Access& second,
                                                const Pairing& pairing) {
  return or_else(std::vector<Expr>{},
                 [&] { return implementation_->conditions_of_overlap(first, second, pairing); });
}

bool Prover::is_thread_private(std::span<const Access* const> accesses) {
  return accesses.empty() || or_else(false, [&] { return implementation_->is_thread_private(accesses); });
}

bool Prover::is_thread_private_in_view(std::span<const Access* const> accesses) {
  return accesses.empty() ||
         or_else(false, [&] { return implementation_->is_thread_private_in_view(accesses); });
}

Answer Prover::can_diverge(NodeId node) {
  return or_else(Answer::Unknown, [&] { return implementation_->can_diverge(node); });
}

Answer Prover::can_hold(std::span<const Expr> conditions, Effort effort) {
  return or_else(Answer::Unknown, [&] { return implementation_->can_hold(conditions, effort); });
}

Answer Prover::is_monotonic(Expr e, Expr variable, Direction direction, std::span<const Expr> given,
                            Effort effort) {
  return or_else(Answer::Unknown,
                 [&] { return implementation_->is_monotonic(e, variable, direction, given, effort); });
}

std::optional<int64_t> Prover::constant_difference(Expr a, Expr b, std::span<const Expr> given,
                                                   Effort effort) {
  return or_else(std::optional<int64_t>{},
                 [&] { return implementation_->constant_difference(a, b, given, effort); });
}

uint32_t Prover::solver_questions() const { return implementation_->solver_questions(); }
uint64_t Prover::work() const { return implementation_->work(); }

}  // namespace heddle
