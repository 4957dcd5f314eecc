// From the outside in, each loop of scalar code whose number of trips is constant becomes copies of its body,
// if those are light enough and their loads fit in registers. All threads make the same trips, so lockstep
// keeps its meaning. The trips of a `while` loop are counted by running its assignments of constants, which
// finds counters that double or halve.
//
// The pipeline runs it before and after barriers are placed. A loop that writes what threads share waits for
// the second time, since the prover would be asked about each pair of its copies.
#include "passes.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "loop_copies.hpp"
#include "node_kinds.hpp"
#include "register_room.hpp"

namespace heddle {
namespace {

constexpr uint64_t kMostTrips = 32;
constexpr uint64_t kMostWeight = 512;          // of all the copies of one nest
constexpr uint64_t kMostWeightInAll = 20'000;  // in one kernel
constexpr size_t kLookBack = 32;               // nodes before a `while` loop that may set its counter
constexpr int kMostRounds = 3;

class SmallUnroller {
 public:
  explicit SmallUnroller(Graph& graph)
      : graph_(graph), pool_(graph.exprs), rewriter_(graph), scales_(graph), room_(graph) {}

  Remarks run() {
    // An inner loop's bounds may come from an outer `while` loop's variable, which only simplify forwards.
    for (int round = 0; round < kMostRounds; ++round) {
      any_unrolled_ = any_left_ = false;
      room_.forget_lives();
      unroll_in(graph_.control.body);
      if (any_unrolled_) simplify(graph_);
      if (!any_unrolled_ || !any_left_) break;
    }
    return std::move(remarks_);
  }

 private:
  using Constants = std::map<VariableId, Expr>;

  void unroll_in(Block& block) {
    const auto is_loop = [this](NodeId id) { return is_any_of<ops::For, ops::Loop>(graph_[id]); };
    if (std::ranges::none_of(block, is_loop)) {
      for (const NodeId id : block) unroll_below(graph_[id]);
      return;
    }
    Block result;
    result.reserve(block.size());
    append(block, result);
    block = std::move(result);
  }

  void unroll_below(Node& node) {
    for (Block* inner : blocks_of(node)) unroll_in(*inner);
  }

  void append(const Block& block, Block& result) {
    for (const NodeId id : block) {
      Node& node = graph_[id];
      std::optional<Block> trips;
      if (const auto* counted = node.as<ops::For>()) trips = all_trips(*counted, id);
      if (const auto* loop = node.as<ops::Loop>()) trips = all_trips(*loop, result);
      if (trips) {
        any_unrolled_ = true;
        if (remarked_.insert(node.place.statement).second)
          remarks_.push_back({"unroll_small", node.place, "unrolled all its trips, which are few and small"});
        append(*trips, result);
      } else {
        any_left_ |= is_any_of<ops::For, ops::Loop>(node);
        unroll_below(node);
        result.push_back(id);
      }
    }
  }

  /// One that indexes a private array is never held back, or the array would stay in memory.
  bool is_held_back(const Block& trip, uint64_t trips, NodeId counted) {
    bool writes = false;
    bool is_private = false;
    for_each_node(graph_, trip, [&](NodeId id) {
      writes |= is_any_of<ops::Store, ops::Atomic>(graph_[id]);
      if (const ViewId view = view_of(graph_[id]))
        is_private |= graph_[graph_[view].buffer].space == Space::Private;
    });
    if (is_private) return false;
    if (writes && graph_.sync != Sync::Manual) return true;
    return counted && room_.trips_of(counted, trips) < trips;
  }

  /// Takes the copies out of the kernel's allowance, if they are light. `counted` is a `for` loop's node.
  bool affords(const Block& trip, uint64_t trips, NodeId counted = {}) {
    if (trips > kMostTrips) return false;
    const std::optional<uint64_t> weight = scales_.weigh(trip, kMostWeight / std::max<uint64_t>(trips, 1));
    if (!weight || spent_ + trips * *weight > kMostWeightInAll || is_held_back(trip, trips, counted))
      return false;
    spent_ += trips * *weight;
    return true;
  }

  std::optional<Block> all_trips(const ops::For& loop, NodeId id) {
    if (loop.unroll == kStaysRolled || most_trips(pool_, loop).value_or(UINT64_MAX) > kMostTrips) return {};
    const std::optional<Scalar> trips = pool_.as_constant(trip_count(pool_, loop));
    if (!trips || !affords(loop.body, trips->bits, id)) return {};
    return copy_trips(graph_, rewriter_, loop, loop.begin, trips->bits);
  }

  std::optional<Block> all_trips(const ops::Loop& loop, std::span<const NodeId> before) {
    Block trip = loop.head;
    trip.insert(trip.end(), loop.tail.begin(), loop.tail.end());
    if (!scales_.weigh(trip, kMostWeight)) return {};
    const std::optional<uint64_t> tails = count_tails(loop, before);
    if (!tails || !affords(trip, *tails + 1)) return {};
    Block all;
    for (uint64_t i = 0; i <= *tails; ++i) {
      rewriter_.reset();
      const Block copy = clone(graph_, i < *tails ? trip : loop.head, rewriter_);
      all.insert(all.end(), copy.begin(), copy.end());
    }
    return all;
  }

  /// How often the tail runs, if that follows from the constants that were assigned just before the loop.
  std::optional<uint64_t> count_tails(const ops::Loop& loop, std::span<const NodeId> before) {
    Constants constants;
    rewriter_.reset();
    for (const NodeId id : before.last(std::min(before.size(), kLookBack))) follow(id, constants);
    for (uint64_t tails = 0; tails <= kMostTrips; ++tails) {
      rewriter_.reset();
      for (const NodeId id : loop.head) follow(id, constants);
      const std::optional<int64_t> goes_on = pool_.as_integer(rewriter_(loop.condition));
      if (!goes_on) break;
      if (*goes_on == 0) return tails;
      for (const NodeId id : loop.tail) follow(id, constants);
    }
    return {};
  }

  /// Follows the variables that hold constants through one node.
  void follow(NodeId id, Constants& constants) {
    const Node& node = graph_[id];
    if (const auto* read = node.as<ops::Read>()) {
      const auto known = constants.find(read->variable);
      if (known != constants.end()) rewriter_.replace(read->result, known->second);
    } else if (const auto* assign = node.as<ops::Assign>()) {
      const Expr value = rewriter_(assign->value);
      constants.erase(assign->variable);
      if (pool_.as_constant(value)) constants[assign->variable] = value;
    } else if (!constants.empty()) {
      for_each_node(graph_, {id}, [&](NodeId inner) {
        if (const auto* nested = graph_[inner].as<ops::Assign>()) constants.erase(nested->variable);
      });
    }
  }

  Graph& graph_;
  ExprPool& pool_;
  Rewriter rewriter_;
  Scales scales_;
  RegisterRoom room_;
  Remarks remarks_;
  std::set<uint32_t> remarked_;  // statements
  uint64_t spent_ = 0;
  bool any_unrolled_ = false;
  bool any_left_ = false;
};

}  // namespace

Remarks unroll_small(Graph& graph) { return SmallUnroller(graph).run(); }

}  // namespace heddle
