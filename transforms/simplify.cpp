// Simplification is one walk forwards, and then the removal of dead nodes. The walk knows the expression that
// each variable holds, where it holds the same one on every path, and puts it in place of the variable's
// reads. Folding does the rest: branches and loops whose conditions have become constant are spliced in or
// dropped. A loop's counter learns its range and its alignment from the loop's bounds.
#include "simplify.hpp"

#include <algorithm>

#include "heddle/rewrite.hpp"
#include "heddle/transforms.hpp"

namespace heddle {
namespace {

// A long chain of updates goes through its variable now and then, which keeps expressions shallow.
constexpr uint32_t kDeepestForwarded = 128;

class Simplifier {
 public:
  explicit Simplifier(Graph& graph)
      : graph_(graph),
        pool_(graph.exprs),
        rewriter_(graph),
        held_(graph.control.variables.size()),
        unread_(graph.control.variables.size()) {
    if (!graph.foreign) learn_grid();
  }

  void simplify(Block& block) {
    const size_t learnt = log_.size();
    Block kept;
    kept.reserve(block.size());
    Block* outer = std::exchange(out_, &kept);
    const uint32_t outer_serial = std::exchange(serial_, ++blocks_);
    splice(block);
    std::erase(kept, NodeId{});
    block = std::move(kept);
    out_ = outer;
    serial_ = outer_serial;
    for (; log_.size() > learnt; log_.pop_back()) held_[log_.back().first.index] = log_.back().second;
  }

 private:
  // An assignment that nothing has read yet.
  struct Unread {
    uint32_t block = 0;
    size_t position = 0;
  };

  /// A constant grid is known, and every workgroup lies inside any grid.
  void learn_grid() {
    for (uint32_t axis = 0; axis < graph_.grid.size(); ++axis) {
      const Expr size = graph_.grid[axis];
      if (!size || pool_.type(size) != i32) continue;
      if (pool_[size].op == Op::Constant) {
        rewriter_.replace(pool_.groups(axis), size);
      } else if (const Expr inside = pool_.apply(Op::Lt, pool_.group(axis), size);
                 pool_[inside].op == Op::Lt) {
        rewriter_.replace(inside, pool_.truth(true));
      }
    }
  }

  void splice(const Block& block) {
    for (const NodeId id : block) {
      // A loop's condition has to wait for its head.
      if (graph_[id].as<ops::Loop>() == nullptr) rewriter_.rewrite(id);
      if (std::visit([&](auto& op) { return keeps(op, id); }, graph_[id].operation)) out_->push_back(id);
    }
  }

  void hold(VariableId variable, Expr value) {
    log_.emplace_back(variable, std::exchange(held_[variable.index], value));
  }

  void forget_assigned(NodeId id) {
    for_each_node(graph_, {id}, [this](NodeId inner) {
      const auto* assign = graph_[inner].as<ops::Assign>();
      if (assign != nullptr && held_[assign->variable.index]) hold(assign->variable, {});
    });
  }

  bool keeps(ops::Read& op, NodeId) {
    if (const Expr value = held_[op.variable.index]) {
      rewriter_.replace(op.result, value);
      return false;
    }
    hold(op.variable, op.result);
    unread_[op.variable.index] = {};
    return true;
  }

  bool keeps(ops::Assign& op, NodeId) {
    Unread& last = unread_[op.variable.index];
    if (last.block == serial_) (*out_)[last.position] = {};
    last = {serial_, out_->size()};
    hold(op.variable, pool_[op.value].depth <= kDeepestForwarded ? op.value : Expr{});
    return true;
  }

  bool keeps(ops::If& op, NodeId id) {
    if (const auto condition = pool_.as_integer(op.condition)) {
      splice(*condition != 0 ? op.then : op.otherwise);
      return false;
    }
    simplify(op.then);
    simplify(op.otherwise);
    forget_assigned(id);
    return true;
  }

  bool keeps(ops::For& op, NodeId id) {
    const bool steps_forward = pool_[op.step].range.low > 0;
    if (steps_forward && pool_.is(pool_.apply(Op::Lt, op.begin, op.end), 0)) return false;
    describe_counter(op);
    forget_assigned(id);
    simplify(op.body);
    return true;
  }

  void describe_counter(ops::For& op) {
    const Expression& begin = pool_[op.begin];
    const Interval end = pool_[op.end].range;
    const bool is_bounded = begin.type != u64 || (begin.range.low >= 0 && end.low >= 0);
    if (!is_bounded || end.high <= begin.range.low || end.high - 1 == begin.range.low) return;
    // As a multiple of 64 it stops 64 short of its type's end, so adding a place in a tile cannot wrap.
    const uint32_t zeros = std::min(begin.trailing_zeros, pool_[op.step].trailing_zeros);
    const int64_t last = (end.high - 1) >> std::min(zeros, 62U) << std::min(zeros, 62U);
    const Expr counter =
        pool_.fresh(begin.type, {begin.range.low, last > begin.range.low ? last : end.high - 1}, zeros);
    rewriter_.replace(std::exchange(op.counter, counter), counter);
  }

  bool keeps(ops::Loop& op, NodeId id) {
    forget_assigned(id);
    simplify(op.head);
    op.condition = rewriter_(op.condition);
    simplify(op.tail);
    return !pool_.is(op.condition, 0) || !op.head.empty();
  }

  bool keeps(ops::Independent& op, NodeId id) {
    simplify(op.body);
    forget_assigned(id);
    return true;
  }

  bool keeps(ops::Assert& op, NodeId) { return !pool_.is(op.condition, 1); }

  /// A lane that is `own ^ constant` needs no address.
  bool keeps(ops::Shuffle& op, NodeId) {
    if (op.mode != ops::Shuffle::Mode::Index || pool_[op.lane].op != Op::Convert) return true;
    const Expression lane = pool_[pool_[op.lane].operand[0]];
    const int64_t flips = lane.op == Op::Xor ? pool_.as_integer(lane.operand[1]).value_or(0) : 0;
    if (flips > 0 && flips < graph_.wave_size &&
        lane.operand[0] == pool_.with(Op::And, graph_.flat_thread(), graph_.wave_size - 1)) {
      op.mode = ops::Shuffle::Mode::Xor;
      op.lane = pool_.integer(u32, flips);
    }
    return true;
  }

  bool keeps(ops::Copy& op, NodeId) {
    for (Expr* guard : {&op.to.guard, &op.from.guard}) {
      if (*guard && pool_.is(*guard, 1)) *guard = {};
    }
    return !op.to.guard || !pool_.is(op.to.guard, 0);
  }

  template <class Other>
  bool keeps(Other&, NodeId id) {
    Element* element = element_of(graph_[id]);
    if (element == nullptr || !element->guard || !pool_.as_integer(element->guard)) return true;
    if (pool_.is(std::exchange(element->guard, {}), 1)) return true;
    for (const Expr result : results_of(graph_[id]))
      rewriter_.replace(result, pool_.integer(pool_.type(result), 0));
    return false;
  }

  Graph& graph_;
  ExprPool& pool_;
  Rewriter rewriter_;
  std::vector<Expr> held_;
  std::vector<std::pair<VariableId, Expr>> log_;  // what each change of held_ replaced
  std::vector<Unread> unread_;
  Block* out_ = nullptr;
  uint32_t serial_ = 0;
  uint32_t blocks_ = 0;
};

}  // namespace

void simplify(Graph& graph, UnusedLoads unused) {
  Simplifier(graph).simplify(graph.control.body);
  remove_dead_nodes_with(graph, unused);
}

Remarks simplify(Graph& graph) {
  simplify(graph, UnusedLoads::Remove);
  return {};
}

}  // namespace heddle
