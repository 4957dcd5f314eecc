#include "register_room.hpp"

#include <algorithm>

#include "loop_copies.hpp"

namespace heddle {
namespace {

/// With addresses and temporaries, this stays within the 64 registers at which gfx942 holds all its waves.
constexpr uint64_t kMostLive = 48;
constexpr uint64_t kLeastRoom = 8;
constexpr int64_t kNear = 256;  // elements
constexpr uint16_t kDeepestIndex = 8;
constexpr uint64_t kMostCountedTrips = 512;

uint32_t words_of(Type type) { return size_of(type) == 8 ? 2 : 1; }

bool has_term(const ExprPool& pool, Expr sum, Expr term) {
  const Expression& x = pool[sum];
  if (x.op != Op::Add || x.depth > kDeepestIndex) return sum == term;
  return has_term(pool, x.operand[0], term) || has_term(pool, x.operand[1], term);
}

Expr without_near_offset(const ExprPool& pool, Expr index) {
  const Expression& x = pool[index];
  const std::optional<int64_t> offset = x.op == Op::Add ? pool.as_integer(x.operand[1]) : std::nullopt;
  return offset && *offset > -kNear && *offset < kNear ? x.operand[0] : index;
}

/// From one node to another, which count from 1 in the order of the text.
struct Life {
  uint32_t first = 0;
  uint32_t last = 0;
};

}  // namespace

uint64_t words_of(const ExprPool& pool, std::span<const Expr> values) {
  uint64_t words = 0;
  for (const Expr value : values) words += words_of(pool.type(value));
  return words;
}

uint64_t RegisterRoom::trips_of(NodeId loop, uint64_t wanted) {
  const uint64_t halves = cost_of_trip(*graph_[loop].as<ops::For>());
  if (wanted <= 1 || halves * wanted <= 2 * kLeastRoom) return wanted;
  const uint64_t free = kMostLive - std::min(live_at(loop), kMostLive);
  const uint64_t room = std::clamp(free, kLeastRoom, spare_words(graph_));
  return std::clamp<uint64_t>(2 * room / halves, 1, wanted);
}

uint64_t RegisterRoom::cost_of_trip(const ops::For& loop) {
  const size_t outer = uniform_counters_.size();
  if (is_uniform(loop.begin)) uniform_counters_.push_back(loop.counter);
  const uint64_t halves = cost_of(loop.body, loop);
  uniform_counters_.resize(outer);
  return halves;
}

uint64_t RegisterRoom::cost_of(const Block& block, const ops::For& innermost) {
  uint64_t halves = 0;
  std::vector<Expr> bases;
  for (const NodeId id : block) {
    const Node& node = graph_[id];
    if (const auto* loop = node.as<ops::For>()) {
      const uint64_t trips = std::min(most_trips(graph_.exprs, *loop).value_or(1), kMostCountedTrips);
      halves += trips * cost_of_trip(*loop);
    } else if (const auto* load = node.as<ops::Load>()) {
      halves += cost_of(*load, innermost, bases);
    } else {
      for (const Block* inner : blocks_of(node)) halves += cost_of(*inner, innermost);
    }
  }
  return halves;
}

/// Neighbours in memory share one address, so they count half. `bases` gathers those of the block's loads.
uint64_t RegisterRoom::cost_of(const ops::Load& load, const ops::For& innermost,
                               std::vector<Expr>& bases) const {
  const ExprPool& pool = graph_.exprs;
  const std::vector<Expr>& indices = load.from.indices;
  if (graph_[graph_[load.from.view].buffer].space != Space::Global) return 0;
  if (std::ranges::all_of(indices, [this](Expr e) { return is_uniform(e); })) return 0;
  const Expr base = without_near_offset(pool, indices.back());
  const bool are_neighbours =
      (base != indices.back() && std::ranges::count(bases, base) != 0) ||
      (pool.as_integer(innermost.step) == 1 && has_term(pool, base, innermost.counter));
  bases.push_back(base);
  return words_of(pool, load.results) * (are_neighbours ? 1 : 2);
}

/// What all threads load from one place, such as a filter's weights, can stay in scalar registers.
bool RegisterRoom::is_uniform(Expr e) const {
  const Expression& x = graph_.exprs[e];
  if (x.stage <= Stage::Workgroup) return true;
  if (arity_of(x.op) == 0) return std::ranges::count(uniform_counters_, e) != 0;
  return x.depth <= kDeepestIndex &&
         std::ranges::all_of(x.operands(), [this](Expr operand) { return is_uniform(operand); });
}

uint64_t RegisterRoom::live_at(NodeId node) {
  if (live_.empty()) find_lives();
  return node.index < live_.size() ? live_[node.index] : 0;
}

/// An expression is computed where it is used, so the values in it live until then.
void RegisterRoom::find_lives() {
  const ExprPool& pool = graph_.exprs;
  std::vector<NodeId> order;
  std::vector<Life> values(pool.size());
  std::vector<Life> variables(graph_.control.variables.size());
  for_each_node(graph_, graph_.control.body, [&](NodeId id) {
    order.push_back(id);
    const auto now = static_cast<uint32_t>(order.size());
    const Node& node = graph_[id];
    for_each_operand(node, [&](Expr e) { values[e.index].last = now; });
    for (const Expr e : results_of(node)) values[e.index].first = now;
    if (const auto* read = node.as<ops::Read>()) variables[read->variable.index].last = now;
    if (const auto* assign = node.as<ops::Assign>(); assign && variables[assign->variable.index].first == 0)
      variables[assign->variable.index].first = now;
  });

  std::vector<int64_t> change(order.size() + 1);
  const auto add = [&](Life life, Type type) {
    if (life.first == 0 || life.last <= life.first) return;
    change[life.first] += words_of(type);
    change[life.last] -= words_of(type);
  };
  for (uint32_t i = pool.size(); i-- > 0;) {
    for (const Expr operand : pool[{i}].operands())
      values[operand.index].last = std::max(values[operand.index].last, values[i].last);
    add(values[i], pool.type({i}));
  }
  for (uint32_t i = 0; i < variables.size(); ++i) add(variables[i], graph_[VariableId{i}].type);

  live_.resize(graph_.control.nodes.size());
  int64_t live = 0;
  for (size_t at = 0; at < order.size(); ++at) {
    live += change[at];
    live_[order[at].index] = static_cast<uint32_t>(live);
  }
}

}  // namespace heddle
