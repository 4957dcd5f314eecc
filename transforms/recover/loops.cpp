// Inner loops go first. A Loop whose trips can be counted becomes a For. Each induction variable of a For is
// then assigned its formula as a trip begins, and its last value after the loop, and forward_variables puts
// those in place of the variable. That may show an outer loop's inductions, so the two take turns.
#include <algorithm>
#include <utility>

#include "heddle/rewrite.hpp"
#include "recover/recover.hpp"
#include "recover/trips.hpp"

namespace heddle {
namespace {

using recover::Inductions;
using recover::Sum;
using recover::Trips;

constexpr int kMostRounds = 4;
/// Of the innermost conditions around a loop, and of the parts of its own.
constexpr size_t kMostFacts = 16;

/// Adds the parts of a condition that all hold.
void add_facts(ExprPool& pool, Expr condition, std::vector<Expr>& facts) {
  std::vector<Expr> work{condition};
  for (size_t steps = 0; !work.empty() && steps < 2 * kMostFacts; ++steps) {
    const Expr fact = work.back();
    work.pop_back();
    facts.push_back(fact);
    const Expression x = pool[fact];
    if (x.op == Op::And) work.insert(work.end(), {x.operand[0], x.operand[1]});
    if (x.op != Op::Not || pool[x.operand[0]].op != Op::Or) continue;
    const Expression either = pool[x.operand[0]];
    for (const Expr part : either.operands()) work.push_back(pool.apply(Op::Not, part));
  }
}

/// Whether no Select is in it, to a small depth.
bool is_plain(const ExprPool& pool, Expr e, int depth = 6) {
  const Expression& x = pool[e];
  return !x.has_values ||
         (x.op != Op::Select && depth > 0 && std::ranges::all_of(x.operands(), [&](Expr operand) {
            return is_plain(pool, operand, depth - 1);
          }));
}

class LoopRecovery {
 public:
  /// With `conditions`, it may rely on what it adds to them, and make a loop slower.
  LoopRecovery(Graph& graph, Remarks& remarks, std::vector<Expr>* conditions)
      : graph_(graph), pool_(graph.exprs), remarks_(remarks), conditions_(conditions), levels_(pool_) {}

  /// Tells whether anything changed.
  bool run() {
    visit(graph_.control.body);
    return changed_;
  }

 private:
  void visit(Block& block) {
    for (const NodeId id : std::exchange(block, {})) {
      Node& node = graph_[id];
      for (const Expr result : results_of(node))
        levels_.define(result, node.as<ops::For>() ? depth_ + 1 : depth_);
      visit_blocks(node);
      place_ = node.place;
      if (node.as<ops::Loop>() != nullptr) {
        recover_loop(id, block);
      } else if (node.as<ops::For>() != nullptr) {
        recover_for(id, block);
      } else {
        block.push_back(id);
      }
    }
  }

  void visit_blocks(Node& node) {
    const auto* branch = node.as<ops::If>();
    const size_t known = guards_.size();
    ++depth_;
    for (Block* inner : blocks_of(node)) {
      if (branch != nullptr)
        add_facts(pool_, inner == &branch->then ? branch->condition : pool_.apply(Op::Not, branch->condition),
                  guards_);
      visit(*inner);
      guards_.resize(known);
    }
    --depth_;
  }

  NodeId make(Operation operation) { return graph_.add(std::move(operation), place_); }

  void recover_for(NodeId id, Block& out) {
    auto& loop = *graph_[id].as<ops::For>();
    const Inductions inductions(graph_, levels_, depth_, out, loop.body, {}, {});
    out.push_back(id);
    if (inductions.all().empty()) return;
    changed_ = true;
    const Block formulas = formulas_of(inductions, loop);
    loop.body.insert(loop.body.begin(), formulas.begin(), formulas.end());
    const Expr trips = recover::trip_count(pool_, loop.begin, loop.end, loop.step);
    for (const auto& induction : inductions.all()) assign_after(induction, trips, out);
  }

  void recover_loop(NodeId id, Block& out) {
    const ops::Loop loop = *graph_[id].as<ops::Loop>();
    std::vector<Expr> tests;
    if (conditions_ != nullptr) add_facts(pool_, loop.condition, tests);
    const bool has_one_exit = tests.size() <= 1;
    const std::span<const Expr> facts = has_one_exit ? std::span<const Expr>() : tests;
    if (tests.empty()) tests.push_back(loop.condition);

    const Inductions inductions(graph_, levels_, depth_, out, loop.head, loop.tail, facts);
    const bool is_tested_first = has_one_exit && std::ranges::all_of(loop.head, [this](NodeId inner) {
                                   return graph_[inner].as<ops::Read>() != nullptr;
                                 });
    const auto guards = std::span(guards_).last(std::min(guards_.size(), kMostFacts));
    for (const Expr test : tests) {
      std::optional<Trips> trips = count_trips(pool_, inductions, {test, !is_tested_first, guards});
      if (!trips || !accept(*trips, has_one_exit, out)) continue;

      ops::For counted{pool_.fresh(pool_.type(trips->begin)), trips->begin, trips->end, trips->step};
      levels_.define(counted.counter, depth_ + 1);
      counted.body = formulas_of(inductions, counted);
      counted.body.insert(counted.body.end(), loop.head.begin(), loop.head.end());
      if (is_tested_first) {
        counted.body.insert(counted.body.end(), loop.tail.begin(), loop.tail.end());
      } else if (!loop.tail.empty()) {
        counted.body.push_back(make(ops::If{loop.condition, loop.tail}));
      }
      if (!has_one_exit) idle_after_exit(counted.body, loop.condition, out);
      graph_[id].operation = std::move(counted);
      out.push_back(id);
      if (has_one_exit) assign_last_values(inductions, loop, *trips, is_tested_first, out);
      if (!has_one_exit) assign_values_at_first_exit(inductions, loop, guards, out);
      remarks_.push_back({"recover_loops", place_, "the loop's trips are counted"});
      changed_ = true;
      return;
    }
    out.push_back(id);
  }

  /// Sees to what the count rests on.
  bool accept(Trips& trips, bool has_one_exit, Block& out) {
    if (!has_one_exit) {
      // The other exits may end the loop all the same.
      if (std::ranges::any_of(trips.to_end, [this](Expr e) { return pool_[e].stage != Stage::Launch; }))
        return false;
      conditions_->insert(conditions_->end(), trips.to_end.begin(), trips.to_end.end());
      trips.to_end.clear();
    }
    if (!trips.not_wrap.empty()) {
      if (conditions_ == nullptr) return false;
      conditions_->insert(conditions_->end(), trips.not_wrap.begin(), trips.not_wrap.end());
    }
    for (const Expr condition : trips.to_end) out.push_back(make(ops::Assert{condition}));
    return true;
  }

  /// Makes the trips do nothing once the condition has failed.
  void idle_after_exit(Block& body, Expr condition, Block& before) {
    const VariableId running = graph_.control.variables.add({"running", boolean});
    const Expr is_running = pool_.fresh(boolean);
    before.push_back(make(ops::Assign{running, pool_.truth(true)}));
    body.push_back(make(ops::Assign{running, condition}));
    const NodeId trip = make(ops::If{is_running, std::move(body)});
    body = {make(ops::Read{is_running, running}), trip};
  }

  Block formulas_of(const Inductions& inductions, const ops::For& loop) {
    Block formulas;
    std::vector<Expr> values;
    for (const auto& induction : inductions.all()) {
      values.push_back(formula_of(induction, loop));
      formulas.push_back(make(ops::Assign{induction.variable, values.back()}));
    }
    for (const auto& copy : inductions.copies())
      formulas.push_back(
          make(ops::Assign{copy.variable, pool_.convert(values[copy.of], graph_[copy.variable].type)}));
    return formulas;
  }

  /// The counter never wraps, so it may be widened.
  Expr formula_of(const Inductions::Induction& induction, const ops::For& loop) {
    const Type type = graph_[induction.variable].type;
    const Type natural = unsigned_of(pool_.type(loop.counter));
    for (const Expr step : {loop.step, pool_.convert(loop.step, natural)}) {
      const auto ratio = induction.step.ratio_to(Sum(pool_, pool_.convert(step, type)));
      if (!ratio) continue;
      const Sum begin(pool_, pool_.convert(loop.begin, type));
      const Expr base =
          begin.is_zero()
              ? induction.first
              : Sum(pool_, induction.first).plus(begin, 0 - static_cast<uint64_t>(*ratio)).build(pool_, type);
      const Expr counter = pool_.convert(loop.counter, type);
      return *ratio < 0 ? pool_.sub(base, pool_.with(Op::Mul, counter, -*ratio))
                        : pool_.add(base, pool_.with(Op::Mul, counter, *ratio));
    }
    const Expr distance = pool_.convert(pool_.sub(loop.counter, loop.begin), natural);
    return advanced(induction.first, induction.step,
                    pool_.apply(Op::Div, distance, pool_.convert(loop.step, natural)));
  }

  Expr advanced(Expr first, const Sum& step, Expr trips) {
    const Type type = pool_.type(first);
    return pool_.add(first, pool_.mul(pool_.convert(trips, type), step.build(pool_, type)));
  }

  void assign_after(const Inductions::Induction& induction, Expr moves, Block& out) {
    out.push_back(make(ops::Assign{induction.variable, advanced(induction.first, induction.step, moves)}));
  }

  void assign_last_values(const Inductions& inductions, const ops::Loop& loop, const Trips& trips,
                          bool is_tested_first, Block& out) {
    const Expr count = recover::trip_count(pool_, trips.begin, trips.end, trips.step);
    const Expr passes = is_tested_first ? count : pool_.with(Op::Add, count, -1);
    for (const auto& induction : inductions.all()) {
      if (induction.moves_in_tail) assign_after(induction, passes, out);
    }
    for (const NodeId id : loop.head) {
      const auto* assign = graph_[id].as<ops::Assign>();
      if (assign == nullptr || !is_integer(pool_.type(assign->value)) || pool_[assign->value].is_tile())
        continue;
      const auto progression = inductions.progression_of(assign->value);
      if (!progression) continue;
      const Expr start = progression->first.minus(progression->step).build(pool_, pool_.type(assign->value));
      out.push_back(make(ops::Assign{assign->variable, advanced(start, progression->step, count)}));
    }
  }

  /// Of a loop that goes on while two comparisons hold. A variable that moves only where one of them holds
  /// stands still in the trip in which that one fails.
  void assign_values_at_first_exit(const Inductions& inductions, const ops::Loop& loop,
                                   std::span<const Expr> guards, Block& out) {
    const Expression both = pool_[loop.condition];
    if (both.op != Op::And || !loop.tail.empty()) return;
    std::vector<Trips> exits;
    for (const Expr test : both.operands()) {
      if (pool_[test].op == Op::Ne || !is_plain(pool_, test)) return;
      std::optional<Trips> trips = count_trips(pool_, inductions, {test, true, guards});
      if (!trips) return;
      exits.push_back(*std::move(trips));
    }
    std::vector<Expr> counts;
    for (Trips& trips : exits) {
      if (!accept(trips, false, out)) return;
      counts.push_back(pool_.convert(recover::trip_count(pool_, trips.begin, trips.end, trips.step), u64));
    }
    std::map<VariableId, Expr> before;
    std::map<VariableId, Expr> after;
    for (const NodeId id : loop.head) {
      if (const auto* read = graph_[id].as<ops::Read>()) before.emplace(read->variable, read->result);
      if (const auto* assign = graph_[id].as<ops::Assign>()) after[assign->variable] = assign->value;
    }
    for (const auto& induction : inductions.all()) {
      Expr next = after.at(induction.variable);
      const Expr value = before.at(induction.variable);
      std::vector<Expr> moves = counts;
      for (size_t exit = 0; exit < moves.size(); ++exit) {
        const Expression x = pool_[next];
        if (x.op != Op::Select || x.operand[0] != both.operand[exit] || x.operand[2] != value) continue;
        next = x.operand[1];
        moves[exit] = pool_.with(Op::Add, moves[exit], -1);
      }
      if (Sum(pool_, next) == induction.step.plus(Sum(pool_, value)))
        assign_after(induction, pool_.apply(Op::Min, moves[0], moves[1]), out);
    }
  }

  Graph& graph_;
  ExprPool& pool_;
  Remarks& remarks_;
  std::vector<Expr>* conditions_;
  recover::Levels levels_;
  std::vector<Expr> guards_;
  uint32_t depth_ = 0;
  Place place_;
  bool changed_ = false;
};

Remarks recover_all(Graph& graph, std::vector<Expr>* conditions) {
  Remarks remarks;
  forward_variables(graph);
  for (int round = 0; round < kMostRounds && LoopRecovery(graph, remarks, conditions).run(); ++round)
    forward_variables(graph);
  simplify(graph);
  return remarks;
}

}  // namespace

Remarks recover_loops(Graph& graph) { return recover_all(graph, nullptr); }

std::vector<Expr> count_loops(Graph& graph) {
  std::vector<Expr> conditions;
  recover_all(graph, &conditions);
  std::ranges::sort(conditions);
  conditions.erase(std::ranges::unique(conditions).begin(), conditions.end());
  return conditions;
}

}  // namespace heddle
