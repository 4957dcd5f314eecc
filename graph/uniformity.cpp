// Uniformity is a fixed point that starts from "everything is uniform" and walks the kernel until nothing
// that a loop carries gets any later. A load is as uniform as its address. A variable's read is no more
// uniform than the values whose assignments reach it, nor than the decisions that lie between such an
// assignment and the innermost block that holds all the variable's uses: threads that part there come
// together again with different values.
//
// Under sync(manual) that holds for a load only while barriers alone order the threads: with no race, all
// then see one write. After a fence they may take turns at a lock, so memory is in flux until the next
// barrier.
#include "heddle/uniformity.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "heddle/effects.hpp"
#include "heddle/views.hpp"

namespace heddle {
namespace {

constexpr auto kUnknown = static_cast<Stage>(0xFF);

}  // namespace

class Uniformity::Solver {
 public:
  explicit Solver(Uniformity& result)
      : result_(result), graph_(result.graph_), homes_(graph_.control.variables.size()) {}

  void solve() {
    find_homes(graph_.control.body);
    decisions_.assign(graph_.control.nodes.size(), Stage::Compile);
    do {
      changed_ = false;
      in_flux_ = false;
      held_.assign(homes_.size(), Stage::Workgroup);
      log_.clear();
      result_.exprs_.assign(graph_.exprs.size(), kUnknown);
      walk(graph_.control.body, Stage::Compile);
    } while (changed_);
  }

 private:
  using Stages = std::map<VariableId, Stage>;

  // What a loop's trip hands to the next.
  struct Carried {
    Stages stages;
    bool in_flux = false;
  };

  // The innermost block with all of a variable's uses so far: how many nodes lie around it, and when it
  // began.
  struct Home {
    size_t depth = SIZE_MAX;
    uint32_t first_use = 0;
  };

  void find_homes(const Block& block) {
    for (const NodeId id : block) {
      const Node& node = graph_[id];
      ++clock_;
      if (const auto* read = node.as<ops::Read>()) note_use(read->variable);
      if (const auto* assign = node.as<ops::Assign>()) note_use(assign->variable);
      for (const Block* inner : blocks_of(node)) {
        entered_.push_back(++clock_);
        find_homes(*inner);
        entered_.pop_back();
      }
    }
  }

  void note_use(VariableId variable) {
    Home& home = homes_[variable.index];
    if (home.depth == SIZE_MAX) home.first_use = clock_;
    home.depth =
        std::min<size_t>(home.depth, std::ranges::upper_bound(entered_, home.first_use) - entered_.begin());
  }

  void raise(Stage& stage, Stage to) {
    if (to <= stage) return;
    stage = to;
    changed_ = true;
  }

  /// Whether threads that load from one address get one value.
  bool is_steady(const Element& from) const {
    const Buffer& buffer = graph_[graph_[from.view].buffer];
    const bool may_be_private =
        buffer.space == Space::Private || (buffer.space == Space::Generic && !buffer.parameter);
    return !may_be_private && from.order == Order::Plain && (!in_flux_ || buffer.space == Space::Constant);
  }

  Stage whole_wave() const {
    return graph_.thread_count() <= graph_.wave_size ? Stage::Workgroup : Stage::Wave;
  }

  /// With no `lane`, each lane has a source of its own.
  Stage shuffled(Expr value, Expr lane) const {
    const Stage stage = std::max(Stage::Workgroup, result_.of(value));
    return lane ? std::min(stage, std::max(whole_wave(), result_.of(lane))) : stage;
  }

  Stage defined_by(const ops::Wave& op) const {
    switch (op.kind) {
      case ops::Wave::Kind::Size: return Stage::Workgroup;
      case ops::Wave::Kind::Shuffle: return shuffled(op.value, op.lane);
      case ops::Wave::Kind::Scan: return Stage::Thread;
      default: return whole_wave();
    }
  }

  // Even what is the same in every launch is only known once the kernel runs.
  Stage defined_by(NodeId id) const {
    const Node& node = graph_[id];
    if (const auto* read = node.as<ops::Read>()) return held_[read->variable.index];
    if (node.as<ops::Atomic>() || node.as<ops::Mma>() || node.as<ops::Opaque>() ||
        node.as<ops::LoadMatrices>() || node.as<ops::WarpgroupMma>())
      return Stage::Thread;
    if (const auto* load = node.as<ops::Load>(); load != nullptr && !is_steady(load->from))
      return Stage::Thread;
    if (node.as<ops::Collect>()) return Stage::Workgroup;
    if (const auto* loop = node.as<ops::For>())
      return std::max({Stage::Workgroup, result_.of(loop->begin), result_.of(loop->step)});

    if (node.as<ops::Ballot>()) return whole_wave();
    if (const auto* shuffle = node.as<ops::Shuffle>())
      return shuffled(shuffle->value, shuffle->mode == ops::Shuffle::Mode::Index ? shuffle->lane : Expr{});
    if (const auto* wave = node.as<ops::Wave>()) return defined_by(*wave);
    Stage stage = std::max(Stage::Workgroup, result_.of(view_of(node)));
    for_each_operand(node, [&](Expr operand) { stage = std::max(stage, result_.of(operand)); });
    return stage;
  }

  void follow_flux(const Node& node) {
    if (const auto* barrier = node.as<ops::Barrier>()) {
      if (barrier->scope == Scope::Workgroup && barrier->orders_global) in_flux_ = false;
    } else if (graph_.sync == Sync::Manual && synchronises(node) && !is_collective_fence(node)) {
      in_flux_ = true;
    }
  }

  void assign(const ops::Assign& op) {
    Stage stage = result_.of(op.value);
    for (size_t i = homes_[op.variable.index].depth; i < path_.size(); ++i)
      stage = std::max(stage, decisions_[path_[i].index]);
    hold(op.variable, stage);
    Stage& latest = result_.variables_[op.variable.index];
    latest = std::max(latest, stage);
  }

  void hold(VariableId variable, Stage stage) {
    if (held_[variable.index] != stage)
      log_.emplace_back(variable, std::exchange(held_[variable.index], stage));
  }

  /// Takes back the changes since `mark`, and gives what they left in variables that outlast the innermost
  /// node.
  Stages undo(size_t mark) {
    Stages left;
    for (; log_.size() > mark; log_.pop_back()) {
      const auto [variable, before] = log_.back();
      const Stage stage = std::exchange(held_[variable.index], before);
      if (homes_[variable.index].depth < path_.size()) left.emplace(variable, stage);
    }
    return left;
  }

  void walk(const Block& block, Stage around) {
    for (const NodeId id : block) {
      const Node& node = graph_[id];
      result_.around_[id.index] = around;
      if (const auto results = results_of(node); !results.empty()) {
        const Stage stage = defined_by(id);
        for (const Expr value : results) result_.exprs_[value.index] = stage;
      }
      if (const auto* op = node.as<ops::Assign>()) assign(*op);
      follow_flux(node);
      if (!blocks_of(node).empty()) walk_inside(id, around);
    }
  }

  void walk_inside(NodeId id, Stage around) {
    const Node& node = graph_[id];
    // A Loop's condition is known only after its head, which it also governs: that takes another round.
    const auto* loop = node.as<ops::Loop>();
    Stage& decision = decisions_[id.index];
    if (loop == nullptr) decision = result_.of_decision(id);
    around = std::max(around, decision);
    path_.push_back(id);
    if (const auto* branch = node.as<ops::If>()) {
      walk_arms(*branch, around);
    } else if (const auto* counted = node.as<ops::For>()) {
      walk_trip(id, {}, counted->body, around);
    } else if (loop != nullptr) {
      walk_trip(id, loop->head, loop->tail, around);
      raise(decision, result_.of_decision(id));
    } else {
      walk(*blocks_of(node)[0], around);
    }
    path_.pop_back();
  }

  // In these two a block may be skipped, so what it settles stays in flux after it.

  void walk_arms(const ops::If& branch, Stage around) {
    const size_t mark = log_.size();
    const bool was_in_flux = in_flux_;
    walk(branch.then, around);
    Stages first = undo(mark);
    const bool first_ends_in_flux = std::exchange(in_flux_, was_in_flux);
    walk(branch.otherwise, around);
    Stages second = undo(mark);
    in_flux_ = in_flux_ || was_in_flux || first_ends_in_flux;
    for (const auto& [variable, stage] : second) first.emplace(variable, held_[variable.index]);
    for (const auto& [variable, stage] : first)
      hold(variable, std::max(stage, second.emplace(variable, held_[variable.index]).first->second));
  }

  void resume(const Carried& carried) {
    for (const auto& [variable, stage] : carried.stages)
      hold(variable, std::max(stage, held_[variable.index]));
  }

  /// The loop is left between `head` and `tail`.
  void walk_trip(NodeId loop, const Block& head, const Block& tail, Stage around) {
    Carried& carried = carried_[loop];
    resume(carried);
    const bool was_in_flux = in_flux_ = in_flux_ || carried.in_flux;
    const size_t start = log_.size();
    walk(head, around);
    const size_t exit = log_.size();
    const bool leaves_in_flux = in_flux_;
    walk(tail, around);
    Stages at_end = undo(exit);
    const Stages at_exit = undo(start);
    at_end.insert(at_exit.begin(), at_exit.end());
    for (const auto& [variable, stage] : at_end) {
      if (stage > held_[variable.index]) raise(carried.stages[variable], stage);
    }
    resume(carried);
    for (const auto& [variable, stage] : at_exit) hold(variable, stage);
    if (in_flux_ && !was_in_flux) carried.in_flux = changed_ = true;
    in_flux_ = in_flux_ || was_in_flux || leaves_in_flux;
  }

  Uniformity& result_;
  const Graph& graph_;
  std::vector<Home> homes_;
  std::vector<uint32_t> entered_;
  uint32_t clock_ = 0;
  std::vector<Stage> decisions_;
  std::vector<NodeId> path_;
  std::vector<Stage> held_;                        // by each variable, where the walk is
  std::vector<std::pair<VariableId, Stage>> log_;  // what each change of held_ replaced
  std::map<NodeId, Carried> carried_;
  bool in_flux_ = false;
  bool changed_ = false;
};

Uniformity::Uniformity(const Graph& graph)
    : graph_(graph),
      variables_(graph.control.variables.size(), Stage::Workgroup),
      around_(graph.control.nodes.size(), Stage::Compile) {
  Solver(*this).solve();
}

Stage Uniformity::of(Expr e) const {
  const Expression& x = graph_.exprs[e];
  if (!x.has_values) return x.stage;
  if (e.index >= exprs_.size()) exprs_.resize(graph_.exprs.size(), kUnknown);
  if (exprs_[e.index] != kUnknown) return exprs_[e.index];
  if (x.op == Op::Value) return Stage::Thread;
  Stage stage = Stage::Compile;
  for (const Expr operand : x.operands()) stage = std::max(stage, of(operand));
  return exprs_[e.index] = stage;
}

Stage Uniformity::of(ViewId view) const {
  Stage stage = Stage::Compile;
  for_each_expr(graph_, view, [&](Expr e) { stage = std::max(stage, of(e)); });
  return stage;
}

Stage Uniformity::of_decision(NodeId id) const {
  Stage stage = Stage::Compile;
  for_each_operand(graph_[id], [&](Expr operand) { stage = std::max(stage, of(operand)); });
  return stage;
}

}  // namespace heddle
