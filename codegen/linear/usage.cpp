// One walk over the nodes spells out each address and notes the scope of each use and definition. Since
// operands have lower ids than their users, a sweep down the pool then carries uses to the operands, and a
// sweep up carries definitions and costs to the users.
#include "linear/usage.hpp"

#include <algorithm>

#include "heddle/views.hpp"

namespace heddle::linear {
namespace {

/// Enough for the address of an element of a sliced matrix.
constexpr uint32_t kCheapCost = 32;

/// More than an address or a guard is ever made of.
constexpr uint32_t kManyLoads = 8;

uint32_t cost_of(Op op) {
  if (arity_of(op) == 0) return 0;
  return op == Op::Div || op == Op::Rem || op == Op::Sqrt ? kCheapCost + 1 : 1;
}

/// Takes a trailing constant that fits in an instruction off `bytes`.
int32_t peel_constant(ExprPool& pool, Expr& bytes) {
  const bool is_sum = pool[bytes].op == Op::Add;
  const auto constant = pool.as_integer(is_sum ? pool[bytes].operand[1] : bytes);
  if (!constant || *constant != static_cast<int32_t>(*constant)) return 0;
  bytes = is_sum ? pool[bytes].operand[0] : pool.integer(pool.type(bytes), 0);
  return static_cast<int32_t>(*constant);
}

Address spell_address(Graph& graph, const Element& element, Place place) {
  ExprPool& pool = graph.exprs;
  const Buffer& buffer = graph[graph[element.view].buffer];
  Expr bytes = offset_of(graph, element.view, element.indices);
  const int32_t offset = peel_constant(pool, bytes);
  if (buffer.space == Space::Global) {
    return {pool.add(graph.value_of(buffer.parameter), pool.convert(bytes, u64)), offset, Space::Global};
  }
  if (!buffer.offset)
    throw Error(graph.location(place), "a shared buffer has no place yet; run place_shared");
  return {pool.convert(bytes, u32), static_cast<int32_t>(*buffer.offset + offset), Space::Shared};
}

}  // namespace

class Usage::Survey {
 public:
  Survey(Graph& graph, Usage& usage) : graph_(graph), usage_(usage) {}

  void run() {
    usage_.addresses_.resize(graph_.control.nodes.size());
    scopes_.push_back({});
    walk(graph_.control.body, 0);
    usage_.exprs_.resize(graph_.exprs.size());
    homes_.resize(graph_.exprs.size());
    for (const Definition& d : definitions_) usage_.exprs_[d.value.index].floor = scopes_[d.scope].depth;
    for (const auto& [e, scope] : uses_) add_use(e, scope);
    sweep_down();
    sweep_up();
    find_gathers();
  }

 private:
  struct ScopeLink {
    uint32_t parent = 0;
    uint16_t depth = 0;
  };
  struct Definition {
    Expr value;
    uint32_t scope;
    NodeId node;  // none for a loop's counter
  };
  struct Use {
    Expr e;
    uint32_t scope;
  };

  uint32_t inside(uint32_t parent) {
    scopes_.push_back({parent, static_cast<uint16_t>(scopes_[parent].depth + 1)});
    return static_cast<uint32_t>(scopes_.size() - 1);
  }

  void walk(const Block& block, uint32_t scope) {
    usage_.node_count_ += block.size();
    for (const NodeId id : block) visit(id, scope);
  }

  void use(Expr e, uint32_t scope) {
    if (e) uses_.push_back({e, scope});
  }

  void visit(NodeId id, uint32_t scope) {
    const Node& node = graph_[id];
    if (const auto* branch = node.as<ops::If>()) {
      use(branch->condition, scope);
      walk(branch->then, inside(scope));
      walk(branch->otherwise, inside(scope));
    } else if (const auto* counted = node.as<ops::For>()) {
      for (const Expr e : {counted->begin, counted->end, counted->step}) use(e, scope);
      const uint32_t body = inside(scope);
      definitions_.push_back({counted->counter, body, {}});
      walk(counted->body, body);
    } else if (const auto* loop = node.as<ops::Loop>()) {
      const uint32_t body = inside(scope);
      walk(loop->head, body);
      use(loop->condition, body);
      walk(loop->tail, body);
    } else if (const auto* independent = node.as<ops::Independent>()) {
      walk(independent->body, scope);
    } else {
      for (const Expr e : results_of(node)) definitions_.push_back({e, scope, id});
      visit_operands(id, scope);
    }
  }

  /// An element's indices count only through its address.
  void visit_operands(NodeId id, uint32_t scope) {
    const Node& node = graph_[id];
    const Element* element = element_of(node);
    if (element == nullptr) return for_each_operand(node, [&](Expr e) { use(e, scope); });
    usage_.addresses_[id.index] = spell_address(graph_, *element, node.place);
    use(usage_.addresses_[id.index].base, scope);
    use(element->guard, scope);
    if (const auto* atomic = node.as<ops::Atomic>()) use(atomic->operand, scope);
    if (const auto* store = node.as<ops::Store>()) {
      for (const Expr e : store->values) use(e, scope);
    }
  }

  /// Scopes are numbered as they are entered, so the later of two is never around the other.
  uint32_t around_both(uint32_t a, uint32_t b) const {
    while (a != b) {
      uint32_t& later = a > b ? a : b;
      later = scopes_[later].parent;
    }
    return a;
  }

  void add_use(Expr e, uint32_t scope) {
    uint8_t& uses = usage_.exprs_[e.index].uses;
    homes_[e.index] = uses == 0 ? scope : around_both(homes_[e.index], scope);
    uses = uses == 0 ? 1 : 2;
  }

  void sweep_down() {
    for (uint32_t i = graph_.exprs.size(); i-- > 0;) {
      if (usage_.exprs_[i].uses == 0) continue;
      usage_.exprs_[i].home = scopes_[homes_[i]].depth;
      for (const Expr operand : graph_.exprs[{i}].operands()) add_use(operand, homes_[i]);
    }
  }

  void sweep_up() {
    std::vector<uint8_t> costs(graph_.exprs.size());
    for (uint32_t i = 0; i < costs.size(); ++i) {
      ExprUsage& usage = usage_.exprs_[i];
      if (usage.uses == 0) continue;
      const Expression& expression = graph_.exprs[{i}];
      uint32_t cost = cost_of(expression.op);
      for (const Expr operand : expression.operands()) {
        cost += costs[operand.index];
        usage.floor = std::max(usage.floor, usage_[operand].floor);
      }
      costs[i] = std::min(cost, kCheapCost + 1);
      usage.cheap = cost <= kCheapCost;
    }
  }

  /// Counts loads roughly: two operands that end with the same value are taken to be made of the same ones.
  void find_gathers() {
    struct Sources {
      uint32_t latest = 0;  // the number of a definition, from 1
      uint32_t loads = 0;
    };
    std::vector<Sources> sources(graph_.exprs.size());
    for (uint32_t number = 0; const Definition& d : definitions_) {
      sources[d.value.index] = {++number, d.node && graph_[d.node].as<ops::Load>() != nullptr ? 1U : 0U};
    }
    usage_.gathered_.resize(graph_.control.nodes.size());
    for (uint32_t i = 0; i < sources.size(); ++i) {
      if (usage_.exprs_[i].uses == 0) continue;
      Sources& own = sources[i];
      for (const Expr operand : graph_.exprs[{i}].operands()) {
        const Sources& other = sources[operand.index];
        own.loads = own.latest == other.latest ? std::max(own.loads, other.loads) : own.loads + other.loads;
        own = {std::max(own.latest, other.latest), std::min(own.loads, kManyLoads)};
      }
      if (own.loads < kManyLoads) continue;
      if (const NodeId node = definitions_[own.latest - 1].node) usage_.gathered_[node.index].push_back({i});
    }
  }

  Graph& graph_;
  Usage& usage_;
  std::vector<ScopeLink> scopes_;
  std::vector<Definition> definitions_;
  std::vector<Use> uses_;
  std::vector<uint32_t> homes_;
};

Usage::Usage(Graph& graph) { Survey(graph, *this).run(); }

}  // namespace heddle::linear
