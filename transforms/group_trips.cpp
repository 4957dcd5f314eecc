// Short loops, several trips at a time. A first loop runs while a whole group of trips is left, and hands its
// counter to the original loop, which makes the rest. That takes no trip count, and so no division. Where the
// count is a constant, the groups are larger and the rest is straight code. Grouping changes which trips of
// two threads run together, so it waits until only barriers order them; by then no analysis needs the loop's
// counter to be affine either.
#include "passes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "loop_copies.hpp"
#include "node_kinds.hpp"
#include "register_room.hpp"

namespace heddle {
namespace {

constexpr uint64_t kMostWeight = 40;  // of one trip
constexpr int64_t kLongestStep = int64_t{1} << 24;
constexpr uint64_t kLeastGroup = 4;

/// How large a group may grow, in trips and in weight.
struct Allowance {
  uint64_t trips;
  uint64_t weight;
};
constexpr Allowance kConstantTrips = {32, 256};
// Loops with a first value of their own, as over a sparse row, tend to be short and leave much to the rest.
constexpr Allowance kConstantBegin = {8, 96};
constexpr Allowance kOther = {kLeastGroup, 0};

class Grouper {
 public:
  explicit Grouper(Graph& graph)
      : graph_(graph), pool_(graph.exprs), scales_(graph), room_(graph), rewriter_(graph) {}

  Remarks run() {
    search(graph_.control.body);
    if (!remarks_.empty()) simplify(graph_);  // so that a sum waits for all the loads of a group
    return std::move(remarks_);
  }

 private:
  void search(Block& block) {
    for (size_t at = 0; at < block.size(); ++at) {
      Node& node = graph_[block[at]];
      auto* loop = node.as<ops::For>();
      const uint64_t group =
          loop != nullptr && loop->unroll != kStaysRolled ? group_for(*loop, block[at]) : 1;
      if (group == 1) {
        for (Block* inner : blocks_of(node)) search(*inner);
        continue;
      }
      const std::optional<Scalar> trips = pool_.as_constant(trip_count(pool_, *loop));
      const Block before = trips ? split_evenly(*loop, group, trips->bits, node.place)
                                 : split_off_groups(*loop, group, node.place);
      loop->unroll = kStaysRolled;
      block.insert(block.begin() + static_cast<ptrdiff_t>(at), before.begin(), before.end());
      at += before.size();
      remarks_.push_back({"group_trips", node.place, fmt::format("makes {} trips at a time", group)});
    }
  }

  /// Whether it is work of one thread alone, with no loop.
  bool is_plain(const Block& block) const {
    return std::ranges::all_of(block, [this](NodeId id) {
      const Node& node = graph_[id];
      if (const auto* branch = node.as<ops::If>())
        return is_plain(branch->then) && is_plain(branch->otherwise);
      if (is_any_of<ops::Load, ops::Store, ops::Atomic>(node)) return element_of(node)->order == Order::Plain;
      return is_any_of<ops::Read, ops::Assign>(node);
    });
  }

  /// The trips in a group; 1 leaves the loop alone.
  uint64_t group_for(const ops::For& loop, NodeId id) {
    const int64_t step = pool_.as_integer(loop.step).value_or(0);
    if (step <= 0 || step > kLongestStep || size_of(pool_.type(loop.counter)) < 4 || !is_plain(loop.body))
      return 1;
    const uint64_t weight = scales_.weigh(loop.body, kMostWeight).value_or(0);
    const uint64_t most = most_trips(pool_, loop).value_or(UINT64_MAX);
    if (weight == 0 || most < 2 * kLeastGroup) return 1;
    const Allowance allowed = pool_.as_constant(trip_count(pool_, loop)) ? kConstantTrips
                              : pool_.as_constant(loop.begin)            ? kConstantBegin
                                                                         : kOther;
    const uint64_t wanted =
        std::max(kLeastGroup, std::min({allowed.trips, allowed.weight / weight, most / 2}));
    return std::bit_floor(room_.trips_of(id, wanted));
  }

  /// Gives the groups and then the other trips, and leaves the loop none.
  Block split_evenly(ops::For& loop, uint64_t group, uint64_t trips, Place place) {
    const auto steps = [&](uint64_t count) {
      return pool_.with(Op::Mul, loop.step, static_cast<int64_t>(count));
    };
    // The last trip stays out of the groups if the step after it could wrap.
    const bool may_wrap = pool_[loop.end].range.high > INT32_MAX - kLongestStep;
    const uint64_t grouped = (trips - (may_wrap && trips != 0 ? 1 : 0)) / group * group;
    const Expr end = pool_.add(loop.begin, steps(grouped));
    ops::For groups{pool_.fresh(pool_.type(loop.counter)), loop.begin, end, steps(group), kStaysRolled};
    groups.body = copy_trips(graph_, rewriter_, loop, groups.counter, group);
    Block all = copy_trips(graph_, rewriter_, loop, end, trips - grouped);
    all.insert(all.begin(), graph_.add(std::move(groups), place));
    loop.begin = loop.end;
    return all;
  }

  /// A test that the whole workgroup shares, and that fails only if no thread has a group to make. It spares
  /// a short loop the limit and the test of each lane. There is none unless the end is shared too.
  Expr may_have_group(const ops::For& loop, uint64_t group) {
    const int64_t least = pool_[loop.begin].range.low;
    const auto reach = static_cast<int64_t>((group - 1) * pool_[loop.step].payload);
    if (pool_[loop.end].stage > Stage::Workgroup || least < 0 || least > INT32_MAX - reach) return {};
    return pool_.apply(Op::Lt, pool_.integer(pool_.type(loop.counter), least + reach), loop.end);
  }

  /// From a counter below this, a group's last trip is before the end, and the step after it does not wrap.
  Expr group_limit(const ops::For& loop, uint64_t group, bool is_guarded) {
    const Type type = pool_.type(loop.counter);
    const uint64_t greatest = greatest_of(type);
    const uint64_t step = pool_[loop.step].payload;
    const uint64_t reach = (group - 1) * step;
    Expr end =
        is_guarded ? loop.end : pool_.apply(Op::Max, loop.end, pool_.constant({type, ~greatest + reach}));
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
  Block split_off_groups(ops::For& loop, uint64_t group, Place place) {
    const auto span = static_cast<int64_t>(group * pool_[loop.step].payload);
    BlockWriter out(graph_);
    out.place = place;
    return out.nested([&] {
      const VariableId next = out.variable("next", loop.begin);
      const Expr guard = may_have_group(loop, group);
      Expr first;
      ops::Loop groups;
      groups.head = out.nested([&] { first = read_counter(out, next, loop); });
      groups.condition = pool_.apply(Op::Lt, first, group_limit(loop, group, static_cast<bool>(guard)));
      groups.tail = out.nested([&] {
        for (const NodeId copy : copy_trips(graph_, rewriter_, loop, first, group)) out.append(copy);
        out.assign(next, pool_.with(Op::Add, first, span));
      });
      const Block all = {graph_.add(std::move(groups), place)};
      out.append(guard ? graph_.add(ops::If{guard, all}, place) : all.front());
      loop.begin = read_counter(out, next, loop);
    });
  }

  Graph& graph_;
  ExprPool& pool_;
  Scales scales_;
  RegisterRoom room_;
  Rewriter rewriter_;
  Remarks remarks_;
};

}  // namespace

Remarks group_trips(Graph& graph) { return graph.sync == Sync::Manual ? Grouper(graph).run() : Remarks{}; }

}  // namespace heddle
