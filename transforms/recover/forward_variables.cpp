// Static single assignment for structured control. One walk knows the value of every variable, and drops all
// reads and assignments. Where paths join with different values it makes a select if it can, and otherwise a
// new variable, which each path assigns at its end and which is read once, at the join. So a register that
// served several ends falls apart, and the removal of dead nodes is exact.
//
// `simplify` forwards too, but leaves the author's variables and branches as they were written.
#include <algorithm>
#include <utility>

#include "dead_nodes.hpp"
#include "heddle/rewrite.hpp"
#include "recover/levels.hpp"
#include "recover/recover.hpp"

namespace heddle {
namespace {

/// A longer chain of updates goes through a variable, which keeps expressions shallow.
constexpr uint32_t kDeepestValue = 128;

// Operations that a select may make every thread do. Integers get more, because analyses see through a select
// and not through a variable.
constexpr int kIndexBudget = 32;
constexpr int kBranchBudget = 12;

int cost_of(const ExprPool& pool, const Expression& e) {
  if (arity_of(e.op) == 0 || e.op == Op::Bitcast) return 0;
  // Compilers branch around such a division, which is a subroutine.
  const bool divides = e.op == Op::Div || e.op == Op::Rem;
  if (divides && size_of(e.type) == 8 && !pool.as_integer(e.operand[1])) return kIndexBudget + 1;
  const bool is_long = divides || e.op == Op::CeilDiv || (e.op >= Op::Sqrt && e.op <= Op::Tanh);
  return is_long ? kBranchBudget + 1 : 1;
}

/// Where each variable is mentioned, by the positions of nodes in the order of the text.
class Mentions {
 public:
  explicit Mentions(const Graph& graph)
      : graph_(graph), nodes_(graph.control.nodes.size()), variables_(graph.control.variables.size()) {
    walk(graph.control.body, {});
  }

  /// Whether what a node assigns to a variable may be read after it, or in its next trip.
  bool escapes(VariableId id, NodeId node, bool is_in_loop) const {
    const Variable& variable = variables_[id.index];
    const Span& span = nodes_[node.index];
    if (!is_in_loop && variable.mentions.last <= span.last) return false;
    const bool is_local = variable.scope && variable.mentions.last <= variable.scope_end;
    return !is_local || variable.mentions.first < span.first;
  }

 private:
  struct Span {
    uint32_t first = 0;
    uint32_t last = 0;
  };
  struct Variable {
    Span mentions;
    bool scope = false;  // whether the first mention assigns it, for all that follows up to `scope_end`
    uint32_t scope_end = 0;
  };

  /// `next` is a block that sees the values of this one.
  void walk(const Block& block, const Block& next) {
    std::vector<VariableId> begun;
    for (const Block* part : {&block, &next}) {
      for (const NodeId id : *part) visit(id, begun);
    }
    for (const VariableId id : begun) {
      variables_[id.index].scope = true;
      variables_[id.index].scope_end = clock_;
    }
  }

  void visit(NodeId id, std::vector<VariableId>& begun) {
    const Node& node = graph_[id];
    nodes_[id.index].first = ++clock_;
    if (const auto* read = node.as<ops::Read>()) {
      mention(read->variable);
    } else if (const auto* assign = node.as<ops::Assign>()) {
      if (mention(assign->variable)) begun.push_back(assign->variable);
    } else if (const auto* loop = node.as<ops::Loop>()) {
      walk(loop->head, loop->tail);
    } else {
      for (const Block* inner : blocks_of(node)) walk(*inner, {});
    }
    nodes_[id.index].last = clock_;
  }

  /// Tells whether it is the first.
  bool mention(VariableId id) {
    Span& span = variables_[id.index].mentions;
    span = {span.first != 0 ? span.first : clock_, clock_};
    return span.first == clock_;
  }

  const Graph& graph_;
  std::vector<Span> nodes_;
  std::vector<Variable> variables_;
  uint32_t clock_ = 0;
};

class Forwarder {
 public:
  explicit Forwarder(Graph& graph)
      : graph_(graph),
        pool_(graph.exprs),
        mentions_(graph),
        levels_(graph.exprs),
        rewriter_(graph, [this](Expr e) { return note(e); }),
        values_(graph.control.variables.size()),
        stamps_(values_.size()) {}

  void run() {
    Block body;
    forward(graph_.control.body, body);
    graph_.control.body = std::move(body);
  }

 private:
  /// A variable at a join, and its values on the two ways there.
  struct Join {
    VariableId variable;
    std::array<Expr, 2> values;
  };

  /// A variable that a loop assigns.
  struct Carried {
    VariableId variable;
    VariableId carrier;  // none where each trip assigns it before anything reads it
    Expr at_start;
    Expr at_exit;
  };

  Expr note(Expr e) {
    if (e.index >= first_seen_.size()) first_seen_.resize(2 * size_t{pool_.size()});
    if (first_seen_[e.index] == 0) first_seen_[e.index] = clock_;
    return e;
  }

  void forward(const Block& block, Block& out) {
    for (const NodeId id : block) {
      ++clock_;
      if (graph_[id].as<ops::Loop>() == nullptr) rewriter_.rewrite(id);
      std::visit([&](auto& op) { visit(op, id, out); }, graph_[id].operation);
    }
  }

  void forward_inside(Block& block) {
    ++depth_;
    forward(std::exchange(block, {}), block);
    --depth_;
  }

  void set(VariableId variable, Expr value) {
    log_.emplace_back(variable, std::exchange(values_[variable.index], value));
  }

  void undo_to(size_t size) {
    for (; log_.size() > size; log_.pop_back()) values_[log_.back().first.index] = log_.back().second;
  }

  Expr or_zero(Expr value, VariableId variable) {
    return value ? value : pool_.constant({graph_[variable].type, 0});
  }

  bool is_visible(Expr value) { return levels_.of(value) <= depth_; }

  VariableId copy_of(VariableId variable) { return graph_.control.variables.add(graph_[variable]); }

  void assign(VariableId variable, Expr value, NodeId near, Block& out) {
    out.push_back(graph_.add(ops::Assign{variable, or_zero(value, variable)}, graph_[near].place));
  }

  Expr read(VariableId variable, NodeId near, Block& out) {
    const Expr value = pool_.fresh(graph_[variable].type);
    levels_.define(value, depth_);
    out.push_back(graph_.add(ops::Read{value, variable}, graph_[near].place));
    return value;
  }

  void set_shallow(VariableId variable, Expr value, NodeId near, Block& out) {
    if (pool_[value].depth <= kDeepestValue) return set(variable, value);
    const VariableId cut = copy_of(variable);
    assign(cut, value, near, out);
    set(variable, read(cut, near, out));
  }

  bool is_scalar(VariableId variable) const { return graph_[variable].shape.empty(); }

  void keep(NodeId id, Block& out) {
    for (const Expr result : results_of(graph_[id])) levels_.define(result, depth_);
    out.push_back(id);
  }

  template <class Other>
  void visit(Other&, NodeId id, Block& out) {
    keep(id, out);
  }

  void visit(ops::Read& op, NodeId id, Block& out) {
    if (!is_scalar(op.variable)) return keep(id, out);
    rewriter_.replace(op.result, or_zero(values_[op.variable.index], op.variable));
  }

  void visit(ops::Assign& op, NodeId id, Block& out) {
    if (!is_scalar(op.variable)) return keep(id, out);
    set_shallow(op.variable, op.value, id, out);
  }

  // Branches.

  /// Forwards one arm, notes what it leaves in the variables, and takes that back.
  void forward_arm(Block& arm, int side, NodeId owner, std::vector<Join>& joins) {
    const size_t before = log_.size();
    forward_inside(arm);
    const uint32_t stamp = ++clock_;
    for (Join& join : joins) {
      join.values[side] = values_[join.variable.index];
      stamps_[join.variable.index] = stamp;
    }
    for (size_t i = before; i < log_.size(); ++i) {
      const auto [variable, old] = log_[i];
      if (std::exchange(stamps_[variable.index], stamp) == stamp) continue;
      if (!mentions_.escapes(variable, owner, loops_ != 0)) continue;
      joins.push_back({variable, {old, old}});
      joins.back().values[side] = values_[variable.index];
    }
    undo_to(before);
  }

  void visit(ops::If& op, NodeId id, Block& out) {
    if (const auto known = pool_.as_integer(op.condition))
      return forward(*known != 0 ? op.then : op.otherwise, out);
    const uint32_t start = ++clock_;
    std::vector<Join> joins;
    forward_arm(op.then, 0, id, joins);
    forward_arm(op.otherwise, 1, id, joins);

    const bool vanishes = op.then.empty() && op.otherwise.empty() && are_cheap(joins, start, kBranchBudget);
    const bool is_short =
        op.otherwise.empty() && op.then.size() <= 2 &&
        std::ranges::all_of(op.then, [&](NodeId n) { return blocks_of(graph_[n]).empty(); });
    Block after;
    for (const Join& join : joins) {
      const auto [a, b] = join.values;
      const bool may_move = (!a || is_visible(a)) && (!b || is_visible(b));
      if (may_move && (!a || !b || a == b)) {
        set(join.variable, a ? a : b);
      } else if (may_move &&
                 (vanishes || (!is_float(pool_.type(a)) && are_cheap({&join, 1}, start, kIndexBudget)))) {
        set_shallow(join.variable, choose(op.condition, a, b), id, after);
      } else {
        const VariableId joined = copy_of(join.variable);
        assign(joined, a, id, op.then);
        // A predicated instruction keeps its one arm.
        const bool goes_ahead = is_short && b == values_[join.variable.index];
        assign(joined, b, id, goes_ahead ? out : op.otherwise);
        set(join.variable, read(joined, id, after));
      }
    }
    if (!op.then.empty() || !op.otherwise.empty()) out.push_back(id);
    out.insert(out.end(), after.begin(), after.end());
  }

  /// Counts the operations that nothing had needed before the time `start`.
  bool are_cheap(std::span<const Join> joins, uint32_t start, int budget) {
    for (const Join& join : joins) {
      for (const Expr value : join.values) {
        if (value) spend(value, start, budget);
      }
    }
    return budget >= 0;
  }

  void spend(Expr e, uint32_t start, int& budget) {
    if (budget < 0 || first_seen_[note(e).index] < start) return;
    budget -= cost_of(pool_, pool_[e]);
    for (const Expr operand : pool_[e].operands()) spend(operand, start, budget);
  }

  Expr choose(Expr condition, Expr a, Expr b) {
    const bool flips = pool_.type(a) == boolean && (pool_.is(a, 0) || pool_.is(b, 1));
    if (!flips) return note(pool_.select(condition, a, b));
    const Expr fails = pool_.apply(Op::Not, condition);
    return note(pool_.is(a, 0) ? pool_.both(fails, b) : pool_.apply(Op::Or, fails, a));
  }

  void visit(ops::Independent& op, NodeId id, Block& out) {
    std::vector<Join> joins;
    forward_arm(op.body, 0, id, joins);
    out.push_back(id);
    for (const Join& join : joins)
      set(join.variable, bring_out(join.variable, join.values[0], id, op.body, out));
  }

  /// A value as it is seen after the node whose block `inside` ends with it.
  Expr bring_out(VariableId variable, Expr value, NodeId id, Block& inside, Block& after) {
    if (!value || is_visible(value)) return value;
    const VariableId result = copy_of(variable);
    assign(result, value, id, inside);
    return read(result, id, after);
  }

  // Loops.

  /// Gives the variables their first values in `before`, and reads them in `start`. `surely` is the block
  /// that runs at least once.
  std::vector<Carried> enter_loop(NodeId id, const Block& surely, Block& before, Block& start) {
    const uint32_t mentioned = ++clock_;
    const uint32_t listed = ++clock_;
    std::vector<Carried> carried;
    const auto survey = [&](NodeId inner, bool is_sure) {
      if (const auto* read = graph_[inner].as<ops::Read>()) {
        stamps_[read->variable.index] = std::max(stamps_[read->variable.index], mentioned);
      } else if (const auto* op = graph_[inner].as<ops::Assign>()) {
        const uint32_t stamp = std::exchange(stamps_[op->variable.index], listed);
        if (stamp == listed || !is_scalar(op->variable) || !mentions_.escapes(op->variable, id, true)) return;
        carried.push_back(
            {op->variable, is_sure && stamp != mentioned ? VariableId{} : copy_of(op->variable)});
      }
    };
    size_t next_sure = 0;
    for_each_node(graph_, {id}, [&](NodeId inner) {
      const bool is_sure = next_sure < surely.size() && surely[next_sure] == inner;
      next_sure += is_sure ? 1 : 0;
      survey(inner, is_sure);
    });
    ++depth_;
    ++loops_;
    for (Carried& c : carried) {
      if (!c.carrier) continue;
      assign(c.carrier, values_[c.variable.index], id, before);
      set(c.variable, c.at_start = read(c.carrier, id, start));
    }
    return carried;
  }

  void leave_loop(const std::vector<Carried>& carried, NodeId id, Block& end) {
    for (const Carried& c : carried) {
      if (c.carrier) assign(c.carrier, values_[c.variable.index], id, end);
    }
    --depth_;
    --loops_;
  }

  void visit(ops::For& op, NodeId id, Block& out) {
    Block body;
    const std::vector<Carried> carried = enter_loop(id, {}, out, body);
    levels_.define(op.counter, depth_);
    forward(op.body, body);
    leave_loop(carried, id, body);
    op.body = std::move(body);
    out.push_back(id);
    for (const Carried& c : carried) set(c.variable, read(c.carrier, id, out));
  }

  void visit(ops::Loop& op, NodeId id, Block& out) {
    Block head;
    Block tail;
    std::vector<Carried> carried = enter_loop(id, op.head, out, head);
    const size_t reads = head.size();
    forward(op.head, head);
    op.condition = rewriter_(op.condition);
    for (Carried& c : carried) c.at_exit = values_[c.variable.index];
    const size_t changes = log_.size();
    forward(op.tail, tail);

    // A loop that is tested at its end stays so, though the jump back may have copied some registers.
    const bool ends_in_head = tail.empty() && (head.size() > reads || log_.size() == changes);
    leave_loop(carried, id, ends_in_head ? head : tail);
    out.push_back(id);
    for (const Carried& c : carried) {
      const bool is_in_carrier = c.carrier && !is_visible(c.at_exit) &&
                                 c.at_exit == (ends_in_head ? values_[c.variable.index] : c.at_start);
      set(c.variable,
          is_in_carrier ? read(c.carrier, id, out) : bring_out(c.variable, c.at_exit, id, head, out));
    }
    op.head = std::move(head);
    op.tail = std::move(tail);
  }

  Graph& graph_;
  ExprPool& pool_;
  const Mentions mentions_;
  recover::Levels levels_;
  Rewriter rewriter_;
  std::vector<Expr> values_;                      // none before the first assignment
  std::vector<std::pair<VariableId, Expr>> log_;  // what each change of values_ replaced
  std::vector<uint32_t> stamps_;                  // for telling which variables a scan has met
  std::vector<uint32_t> first_seen_;              // the time, for each expression
  uint32_t clock_ = 0;
  uint32_t depth_ = 0;
  uint32_t loops_ = 0;
};

}  // namespace

Remarks forward_variables(Graph& graph) {
  Forwarder(graph).run();
  remove_dead_nodes(graph);
  return {};
}

}  // namespace heddle
