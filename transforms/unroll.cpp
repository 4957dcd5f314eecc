// Unrolling. First, from the outside in, each loop with a constant number of trips, and no more than it asks
// to unroll, becomes copies of its body. Then, from the inside out, each other loop that asks becomes a loop
// of several copies and a loop for the trips that are left. That changes which trips of two threads run
// together if their counts differ, so in lockstep such a loop is left alone when it writes memory. So is any
// such loop whose lanes exchange values.
#include <fmt/format.h>

#include "heddle/rewrite.hpp"
#include "heddle/uniformity.hpp"
#include "loop_copies.hpp"
#include "node_kinds.hpp"
#include "passes.hpp"

namespace heddle {
namespace {

class Unroller {
 public:
  explicit Unroller(Graph& graph) : graph_(graph), pool_(graph.exprs), rewriter_(graph) {}

  Remarks run() {
    unroll_whole(graph_.control.body);
    if (any_left_) unroll_partly(graph_.control.body, Uniformity(graph_));
    return std::move(remarks_);
  }

 private:
  Block copies(const Node& node, Expr first, uint64_t count) {
    const auto& loop = *node.as<ops::For>();
    uint64_t size = 1;
    for_each_node(graph_, loop.body, [&](NodeId) { ++size; });
    made_ += size * count;
    if (made_ > kMaxUnrolledNodes) {
      throw Error(
          graph_.location(node.place),
          fmt::format("unrolling this loop would pass the limit of {} operations", kMaxUnrolledNodes));
    }
    return copy_trips(graph_, rewriter_, loop, first, count);
  }

  void unroll_whole(Block& block) {
    Block result;
    for (const NodeId id : block) {
      Node& node = graph_[id];
      if (const auto* loop = node.as<ops::For>(); loop != nullptr && loop->unroll > 1) {
        const std::optional<Scalar> trips = pool_.as_constant(trip_count(pool_, *loop));
        if (trips && trips->bits <= loop->unroll && pool_[loop->step].range.low > 0) {
          Block body = copies(node, loop->begin, trips->bits);
          remark(node, fmt::format("unrolled all {} trips", trips->bits));
          unroll_whole(body);
          result.insert(result.end(), body.begin(), body.end());
          continue;
        }
        any_left_ = true;
      }
      for (Block* inner : blocks_of(node)) unroll_whole(*inner);
      result.push_back(id);
    }
    block = std::move(result);
  }

  bool writes_memory(const Block& block) const {
    bool writes = false;
    for_each_node(graph_, block, [&](NodeId id) {
      writes |= graph_[id].as<ops::Store>() || graph_[id].as<ops::Atomic>() || graph_[id].as<ops::Copy>();
    });
    return writes;
  }

  bool joins_lanes(const Block& block) const {
    bool joins = false;
    for_each_node(graph_, block, [&](NodeId id) {
      const auto* opaque = graph_[id].as<ops::Opaque>();
      joins |=
          is_any_of<ops::Shuffle, ops::Ballot, ops::Wave>(graph_[id]) || (opaque && opaque->effects.pinned);
    });
    return joins;
  }

  void unroll_partly(Block& block, const Uniformity& uniformity) {
    Block result;
    for (const NodeId id : block) {
      Node& node = graph_[id];
      for (Block* inner : blocks_of(node)) unroll_partly(*inner, uniformity);
      if (auto* loop = node.as<ops::For>(); loop != nullptr && loop->unroll > 1) {
        if (graph_.sync == Sync::Lockstep && uniformity.of_decision(id) > Stage::Workgroup &&
            writes_memory(loop->body)) {
          remark(node, "not unrolled: its threads make different trips, and it writes memory");
        } else if (uniformity.of_decision(id) > Stage::Wave && joins_lanes(loop->body)) {
          remark(node, "not unrolled: its lanes make different trips, and they exchange values");
        } else if (loop->unroll <= greatest_of(pool_.type(loop->counter))) {
          result.push_back(split_off_groups(node));
          remark(node, fmt::format("unrolled by {}", loop->unroll));
        }
        loop->unroll = kStaysRolled;
      }
      result.push_back(id);
    }
    block = std::move(result);
  }

  // Gives the loop over whole groups of trips, and leaves the rest to the original. No bound may wrap.
  NodeId split_off_groups(Node& node) {
    auto& loop = *node.as<ops::For>();
    const Type type = pool_.type(loop.counter);
    const int64_t factor = loop.unroll;
    const Expr trips = trip_count(pool_, loop);
    const Expr zero = pool_.integer(pool_.type(trips), 0);
    const Expr is_positive = pool_.apply(Op::Lt, pool_.integer(type, 0), loop.step);
    const Expr step_fits = pool_.both(
        is_positive, pool_.with(Op::Le, loop.step, static_cast<int64_t>(greatest_of(type) / factor)));
    const Expr done = pool_.select(step_fits, pool_.sub(trips, pool_.with(Op::Rem, trips, factor)), zero);
    const Expr last_start = pool_.sub(loop.end, pool_.with(Op::Mul, loop.step, factor - 1));

    ops::For groups{pool_.fresh(type), loop.begin};
    groups.end = pool_.select(pool_.apply(Op::Ne, done, zero), last_start, loop.begin);
    const Expr wide_step = pool_.with(Op::Mul, loop.step, factor);
    groups.unroll = kStaysRolled;
    groups.step = pool_.select(step_fits, wide_step, pool_.integer(type, 1));
    groups.body = copies(node, groups.counter, factor);

    const Expr resume = pool_.add(loop.begin, pool_.mul(pool_.convert(done, type), loop.step));
    loop.begin = pool_.select(pool_.apply(Op::Lt, done, trips), resume, loop.end);
    return graph_.add(std::move(groups), node.place);
  }

  void remark(const Node& node, std::string text) {
    const bool repeats = !remarks_.empty() && remarks_.back().place.statement == node.place.statement &&
                         remarks_.back().text == text;
    if (!repeats) remarks_.push_back({"unroll", node.place, std::move(text)});
  }

  Graph& graph_;
  ExprPool& pool_;
  Rewriter rewriter_;
  Remarks remarks_;
  uint64_t made_ = 0;
  bool any_left_ = false;
};

}  // namespace

Remarks unroll(Graph& graph) { return Unroller(graph).run(); }

}  // namespace heddle
