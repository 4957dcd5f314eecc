// Short loops, four trips at a time. A first loop runs while a whole group of trips is left, and hands its
// counter to the original loop, which makes the rest. That takes no trip count, and so no division. It
// changes which trips of two threads run together, so it waits until only barriers order them; by then no
// analysis needs the loop's counter to be affine either.
#include "group_trips.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "loop_copies.hpp"

namespace heddle {
namespace {

constexpr int64_t kGroup = 4;
constexpr uint64_t kMostWeight = 32;
constexpr int64_t kLongestStep = int64_t{1} << 24;

class Grouper {
 public:
  explicit Grouper(Graph& graph) : graph_(graph), pool_(graph.exprs), scales_(graph), rewriter_(graph) {}

  Remarks run() {
    search(graph_.control.body);
    if (!remarks_.empty()) simplify(graph_);  // so that a sum waits for all the loads of a group
    return std::move(remarks_);
  }

 private:
  void search(Block& block) {
    for (size_t at = 0; at < block.size(); ++at) {
      Node& node = graph_[block[at]];
      if (auto* loop = node.as<ops::For>(); loop != nullptr && is_short(*loop)) {
        const Block groups = split_off_groups(*loop, node.place);
        block.insert(block.begin() + static_cast<ptrdiff_t>(at), groups.begin(), groups.end());
        at += groups.size();
        remarks_.push_back({"group_trips", node.place, fmt::format("makes {} trips at a time", kGroup)});
      } else {
        for (Block* inner : blocks_of(node)) search(*inner);
      }
    }
  }

  /// Whether it is work of one thread alone, with no branch.
  bool is_straight(NodeId id) const {
    const Node& node = graph_[id];
    const Element* element = element_of(node);
    return element != nullptr ? element->order == Order::Plain
                              : node.as<ops::Read>() || node.as<ops::Assign>();
  }

  bool loads_global(NodeId id) const {
    const auto* load = graph_[id].as<ops::Load>();
    return load != nullptr && graph_[graph_[load->from.view].buffer].space == Space::Global;
  }

  bool is_short(const ops::For& loop) {
    const int64_t step = pool_.as_integer(loop.step).value_or(0);
    return step > 0 && step <= kLongestStep && size_of(pool_.type(loop.counter)) >= 4 &&
           most_trips(pool_, loop).value_or(UINT64_MAX) >= 2 * kGroup &&
           std::ranges::all_of(loop.body, [this](NodeId id) { return is_straight(id); }) &&
           std::ranges::any_of(loop.body, [this](NodeId id) { return loads_global(id); }) &&
           scales_.weigh(loop.body, kMostWeight);
  }

  /// From a counter below this, a group's last trip is before the end, and the step after it does not wrap.
  Expr group_limit(const ops::For& loop, int64_t step) {
    const Type type = pool_.type(loop.counter);
    const uint64_t greatest = greatest_of(type);
    const auto reach = static_cast<uint64_t>((kGroup - 1) * step);
    Expr end = pool_.apply(Op::Max, loop.end, pool_.constant({type, ~greatest + reach}));
    if (step > 1) end = pool_.apply(Op::Min, end, pool_.constant({type, greatest - step + 1}));
    return pool_.sub(end, pool_.constant({type, reach}));
  }

  /// It never wraps, so it keeps its first value's lower bound.
  Expr read_counter(BlockWriter& out, VariableId next, const ops::For& loop) {
    const Expression begin = pool_[loop.begin];
    const Interval range = {begin.range.low, static_cast<int64_t>(greatest_of(begin.type))};
    if (begin.type == u64 || range.low == range.high) return out.read(next);
    const Expr counter =
        pool_.fresh(begin.type, range, std::min(begin.trailing_zeros, pool_[loop.step].trailing_zeros));
    out.emit(ops::Read{counter, next});
    return counter;
  }

  /// Gives what goes before the loop, and leaves it the last trips.
  Block split_off_groups(ops::For& loop, Place place) {
    const int64_t step = *pool_.as_integer(loop.step);
    BlockWriter out(graph_);
    out.place = place;
    return out.nested([&] {
      const VariableId next = out.variable("next", loop.begin);
      Expr first;
      ops::Loop groups;
      groups.head = out.nested([&] { first = read_counter(out, next, loop); });
      groups.condition = pool_.apply(Op::Lt, first, group_limit(loop, step));
      groups.tail = out.nested([&] {
        for (const NodeId copy : copy_trips(graph_, rewriter_, loop, first, kGroup)) out.append(copy);
        out.assign(next, pool_.with(Op::Add, first, kGroup * step));
      });
      out.emit(std::move(groups));
      loop.begin = read_counter(out, next, loop);
    });
  }

  Graph& graph_;
  ExprPool& pool_;
  Scales scales_;
  Rewriter rewriter_;
  Remarks remarks_;
};

}  // namespace

Remarks group_trips(Graph& graph) { return graph.sync == Sync::Manual ? Grouper(graph).run() : Remarks{}; }

}  // namespace heddle
