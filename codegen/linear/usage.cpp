// One walk over the nodes notes the scope of each use and definition, and then the addresses are spelled out.
// Since operands have lower ids than their users, a sweep up the pool carries definitions and costs to the
// users, and a sweep down carries uses to the operands.
#include "linear/usage.hpp"

#include <algorithm>
#include <array>

namespace heddle::linear {
namespace {

/// Enough for the address of an element of a sliced matrix.
constexpr uint32_t kCheapCost = 32;

/// More than an address or a guard is ever made of.
constexpr uint32_t kManyLoads = 8;

/// A value that is combined with more, such as a mask or a base, outlives any one of them.
constexpr uint32_t kFewPartners = 4;

/// A quotient that the whole workgroup shares, such as its place in the grid. It is computed once and takes
/// no vector register, so what is built on it is as cheap as on a leaf.
bool is_shared_quotient(const Expression& e) { return e.op == Op::MulHi && e.stage <= Stage::Workgroup; }

uint32_t cost_of(Op op) {
  if (arity_of(op) == 0) return 0;
  return op == Op::Div || op == Op::Rem || op == Op::Sqrt ? kCheapCost + 1 : 1;
}

}  // namespace

class Usage::Survey {
 public:
  Survey(Graph& graph, Usage& usage) : graph_(graph), usage_(usage) {}

  void run() {
    scopes_.push_back({});
    steps_.push_back({});
    walk(graph_.control.body, 0);
    usage_.exprs_.resize(graph_.exprs.size());
    for (const Definition& d : definitions_) usage_.exprs_[d.value.index].floor = scopes_[d.scope].depth;
    make_addresses();
    sweep_up();
    homes_.resize(graph_.exprs.size());
    for (const Use& use : uses_) add_use(use.e, use.scope);
    sweep_down();
    usage_.gathered_.resize(graph_.control.nodes.size());
    if (!graph_.foreign) {
      find_gathers();
      return find_guarded_uses();
    }
    usage_.leading_.resize(graph_.control.nodes.size());
    std::vector<Life> lives = find_lives();
    keep_common_parts(find_redone(lives));
    find_last_users(lives);
  }

 private:
  struct ScopeLink {
    uint32_t parent = 0;
    uint16_t depth = 0;
    uint32_t step = 0;  // of the node that it belongs to
    uint32_t first_step = 0;
  };
  /// A node. They count from 1, in the order of the text.
  struct Step {
    NodeId node;
    uint32_t scope = 0;
    uint32_t last = 0;  // of the steps inside it
  };
  struct Definition {
    Expr value;
    uint32_t scope;
    NodeId node;  // none for a loop's counter
    uint32_t step = 0;
  };
  struct Use {
    Expr e;
    uint32_t scope;
    uint32_t step;
  };

  uint32_t now() const { return static_cast<uint32_t>(steps_.size() - 1); }

  uint32_t inside(uint32_t parent, uint32_t step) {
    scopes_.push_back({parent, static_cast<uint16_t>(scopes_[parent].depth + 1), step, now() + 1});
    return static_cast<uint32_t>(scopes_.size() - 1);
  }

  void walk(const Block& block, uint32_t scope) {
    usage_.node_count_ += block.size();
    for (const NodeId id : block) {
      steps_.push_back({id, scope, 0});
      const uint32_t step = now();
      visit(id, scope);
      steps_[step].last = now();
    }
  }

  void use(Expr e, uint32_t scope) {
    if (e) uses_.push_back({e, scope, now()});
  }

  void visit(NodeId id, uint32_t scope) {
    const Node& node = graph_[id];
    if (const auto* branch = node.as<ops::If>()) {
      use(branch->condition, scope);
      const uint32_t step = now();
      walk(branch->then, inside(scope, step));
      walk(branch->otherwise, inside(scope, step));
    } else if (const auto* counted = node.as<ops::For>()) {
      for (const Expr e : {counted->begin, counted->end, counted->step}) use(e, scope);
      const uint32_t body = inside(scope, now());
      definitions_.push_back({counted->counter, body, {}, now()});
      walk(counted->body, body);
    } else if (const auto* loop = node.as<ops::Loop>()) {
      const uint32_t body = inside(scope, now());
      walk(loop->head, body);
      use(loop->condition, body);
      walk(loop->tail, body);
    } else if (const auto* independent = node.as<ops::Independent>()) {
      walk(independent->body, scope);
    } else {
      for (const Expr e : results_of(node)) definitions_.push_back({e, scope, id, now()});
      visit_operands(id, scope);
    }
  }

  /// An element's indices count only through its address.
  void visit_operands(NodeId id, uint32_t scope) {
    const Node& node = graph_[id];
    const Element* element = element_of(node);
    if (element != nullptr || node.as<ops::WarpgroupMma>() || node.as<ops::CopyTile>())
      accesses_.push_back(now());
    if (element == nullptr) return for_each_operand(node, [&](Expr e) { use(e, scope); });
    use(element->guard, scope);
    if (const auto* copy = node.as<ops::Copy>()) use(copy->from.guard, scope);
    if (const auto* atomic = node.as<ops::Atomic>()) {
      use(atomic->operand, scope);
      use(atomic->expected, scope);
    }
    if (const auto* store = node.as<ops::Store>()) {
      for (const Expr e : store->values) use(e, scope);
    }
  }

  void make_addresses() {
    AddressMaker make(graph_, [this](Expr e) {
      sweep_up();
      return usage_[e].floor;
    });
    LaneOrder lane_order(graph_);
    usage_.addresses_.resize(graph_.control.nodes.size());
    for (const uint32_t step : accesses_) {
      const NodeId id = steps_[step].node;
      const Node& node = graph_[id];
      const Element* element = element_of(node);
      usage_.addresses_[id.index] = element ? make(*element, node.place) : make(view_of(node), node.place);
      if (!source_of(node) && element != nullptr) continue;
      Staging& staging = usage_.stagings_[id.index] = describe_staging(graph_, node, make);
      if (const auto* copy = node.as<ops::Copy>())
        staging.in_lanes = lane_order.take_first_lane(*copy, usage_.addresses_[id.index]);
      if (staging.source.base) uses_.push_back({staging.source.base, steps_[step].scope, step});
      for (const Expr e : staging.corner) uses_.push_back({e, steps_[step].scope, step});
    }
    if (!graph_.foreign) avoid_negative_offsets(graph_.exprs, usage_.addresses_);
    for (const uint32_t step : accesses_)
      uses_.push_back({usage_.address_of(steps_[step].node).base, steps_[step].scope, step});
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

  /// Goes on from where it last stopped.
  void sweep_up() {
    usage_.exprs_.resize(graph_.exprs.size());
    for (auto i = static_cast<uint32_t>(costs_.size()); i < graph_.exprs.size(); ++i) {
      ExprUsage& usage = usage_.exprs_[i];
      const Expression& expression = graph_.exprs[{i}];
      uint32_t cost = cost_of(expression.op);
      for (const Expr operand : expression.operands()) {
        cost += costs_[operand.index];
        usage.floor = std::max(usage.floor, usage_[operand].floor);
      }
      const bool is_kept = is_shared_quotient(expression) && !graph_.foreign;
      costs_.push_back(is_kept ? 0 : std::min(cost, kCheapCost + 1));
      usage.cheap = !is_kept && cost <= kCheapCost;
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

  /// Whether a value that is defined in `scope` is used only in the first arm of a branch there on `guard`.
  bool is_used_under(Expr value, Expr guard, uint32_t scope) const {
    uint32_t arm = homes_[value.index];
    if (usage_[value].uses == 0 || arm == scope) return false;
    while (scopes_[arm].parent != scope) arm = scopes_[arm].parent;
    const auto* branch = graph_[steps_[scopes_[arm].step].node].as<ops::If>();
    return branch != nullptr && branch->condition == guard && branch->otherwise.empty();
  }

  void find_guarded_uses() {
    for (const uint32_t step : accesses_) {
      const NodeId id = steps_[step].node;
      const uint32_t scope = steps_[step].scope;
      const auto* load = graph_[id].as<ops::Load>();
      if (load == nullptr || !load->from.guard || !usage_.gathered_after(id).empty()) continue;
      const Expr guard = load->from.guard;
      if (!std::ranges::all_of(load->results, [&](Expr e) { return is_used_under(e, guard, scope); }))
        continue;
      usage_.guards_.resize(graph_.control.nodes.size());
      usage_.guards_[id.index] = guard;
    }
  }

  // Foreign kernels. The graph forgets where their compiler had put each expression, so it is guessed again.

  /// In steps.
  struct Life {
    uint32_t ready = 0;           // where the last value that it needs is defined; 0 if it needs none
    uint32_t first = UINT32_MAX;  // where it is first needed
    uint32_t last = 0;            // how long it lives, however early its users are computed
    uint32_t partners = 0;        // the users that combine it with something other than a constant

    /// Whether it is no use to end its life for one user's sake.
    bool is_background() const { return ready == 0 || partners > kFewPartners; }
  };

  bool combines(uint32_t i) const {
    const auto varies = [&](Expr e) { return graph_.exprs[e].op != Op::Constant; };
    return std::ranges::count_if(graph_.exprs[{i}].operands(), varies) > 1;
  }

  std::vector<Life> find_lives() const {
    std::vector<Life> lives(graph_.exprs.size());
    for (const Definition& d : definitions_) lives[d.value.index].ready = d.step;
    for (const Use& use : uses_) {
      Life& life = lives[use.e.index];
      life.first = std::min(life.first, use.step);
      life.last = std::max(life.last, use.step);
    }
    for (uint32_t i = 0; i < lives.size(); ++i) {
      for (const Expr operand : graph_.exprs[{i}].operands())
        lives[i].ready = std::max(lives[i].ready, lives[operand.index].ready);
    }
    for (auto i = static_cast<uint32_t>(lives.size()); i-- > 0;) {
      if (usage_.exprs_[i].uses == 0) continue;
      for (const Expr operand : graph_.exprs[{i}].operands()) {
        Life& life = lives[operand.index];
        life.first = std::min(life.first, lives[i].first);
        life.last = std::max(life.last, lives[i].ready);
        life.partners += combines(i) ? 1 : 0;
      }
    }
    return lives;
  }

  /// The expressions that are better computed again than kept, because one value at most must live for that.
  std::vector<bool> find_redone(const std::vector<Life>& lives) const {
    constexpr uint32_t kSeveral = UINT32_MAX;
    std::vector<uint32_t> sources(lives.size());  // that value's index plus 1
    std::vector<bool> redone(lives.size());
    for (uint32_t i = 0; i < lives.size(); ++i) {
      const Expression& expression = graph_.exprs[{i}];
      uint32_t& source = sources[i];
      if (expression.op == Op::Value) source = i + 1;
      if (arity_of(expression.op) == 0) continue;
      for (const Expr operand : expression.operands()) {
        const uint32_t other = lives[operand.index].is_background() ? 0 : sources[operand.index];
        if (other != 0) source = source == 0 || source == other ? other : kSeveral;
      }
      redone[i] = usage_.exprs_[i].cheap &&
                  (!combines(i) || (source != kSeveral && lives[i].partners <= kFewPartners));
    }
    return redone;
  }

  /// Whatever else several expressions are built on is computed once.
  void keep_common_parts(const std::vector<bool>& redone) {
    std::vector<uint32_t> users(redone.size());
    for (auto i = static_cast<uint32_t>(users.size()); i-- > 0;) {
      if (usage_.exprs_[i].uses == 0) continue;
      const bool is_common = users[i] > 1;
      if (is_common && !redone[i]) usage_.exprs_[i].cheap = false;
      for (const Expr operand : graph_.exprs[{i}].operands())
        users[operand.index] += is_common && redone[i] ? 2 : 1;
    }
  }

  /// An expression is computed before its use as soon as that ends the lives of two of its operands, but
  /// not outside its branch. Those of one place go level by level, so that a sorting network's keys do not
  /// run ahead of its values.
  void find_last_users(std::vector<Life>& lives) {
    for (uint32_t i = 0; i < lives.size(); ++i) {
      const auto operands = graph_.exprs[{i}].operands();
      if (usage_.exprs_[i].uses == 0 || operands.empty()) continue;
      std::array<uint32_t, 3> ends = {UINT32_MAX, UINT32_MAX, UINT32_MAX};
      for (size_t n = 0; n < operands.size(); ++n) {
        const Life& operand = lives[operands[n].index];
        if (!operand.is_background() && std::ranges::count(operands.first(n), operands[n]) == 0)
          ends[n] = operand.last;
      }
      std::ranges::sort(ends);
      // Until one of them ends, computing it would take a register, and so its own end gives none back.
      lives[i].last = std::max(lives[i].last, std::min(ends[0], lives[i].first));
      if (ends[1] == UINT32_MAX) continue;
      if (const ScopeLink& home = scopes_[homes_[i]]; home.depth != 0 && ends[1] < home.first_step) {
        if (graph_[steps_[home.step].node].as<ops::If>() != nullptr)
          usage_.leading_[steps_[home.first_step].node.index].push_back({i});
        continue;
      }
      const Step* step = &steps_[ends[1]];
      while (scopes_[step->scope].depth > usage_.exprs_[i].home) step = &steps_[scopes_[step->scope].step];
      if (step->scope == homes_[i] && step->last < lives[i].first)
        usage_.gathered_[step->node.index].push_back({i});
    }
    for (auto* lists : {&usage_.leading_, &usage_.gathered_}) {
      for (std::vector<Expr>& list : *lists)
        std::ranges::sort(list, {}, [&](Expr e) { return std::pair(graph_.exprs[e].depth, e.index); });
    }
  }

  Graph& graph_;
  Usage& usage_;
  std::vector<ScopeLink> scopes_;
  std::vector<Definition> definitions_;
  std::vector<Use> uses_;
  std::vector<Step> steps_;
  std::vector<uint32_t> accesses_;  // their steps
  std::vector<uint32_t> homes_;
  std::vector<uint8_t> costs_;
};

Usage::Usage(Graph& graph) { Survey(graph, *this).run(); }

}  // namespace heddle::linear
