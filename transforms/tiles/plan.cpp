// Layouts spread from the tiles that have no choice. Each statement works out its tile expression in one
// layout, and is linked to the held tiles at the expression's leaves. A statement takes the layout of a leaf
// that spans all its axes, and gives its own to the leaves that have none. That begins at the products, whose
// layouts the matrix instructions fix. Whenever it stops, the largest statement left gets a layout that suits
// its memory.
#include "tiles/plan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <set>
#include <tuple>

#include "heddle/views.hpp"
#include "narrow.hpp"
#include "rounding.hpp"
#include "tiles/memory.hpp"
#include "tiles/operands.hpp"
#include "tiles/packing.hpp"

namespace heddle::tiles {
namespace {

using Axes = std::vector<int>;

Axes identity(size_t rank) {
  Axes axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Axes inverse(const Axes& axes, size_t rank) {
  Axes result(rank, Digit::kBroadcast);
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis] != Digit::kBroadcast) result[axes[axis]] = static_cast<int>(axis);
  }
  return result;
}

// Something that needs a layout: a held tile, a statement, or a variable, which is both.
struct Slot {
  Shape shape;
  Type type = f32;
  int contiguous = Digit::kBroadcast;  // in the memory that it comes from or goes to
  int summed = Digit::kBroadcast;      // of a product's operand
  bool goes_as_it_lies = false;        // to shared memory, even if k is then not contiguous
  bool follows_only = false;           // a reduction's result
  bool is_in_shared = false;           // loaded from there
  uint32_t loops = 0;                  // around its load or its product
  std::optional<Layout> layout;
  std::vector<size_t> links;
};

struct Link {
  size_t user;
  size_t leaf;
  Axes axes;  // the leaf's, for each of the user's
  bool is_result = false;
  Stretch stretch;  // of one of the user's axes, where one of the two is the other's bytes
};

class Planner {
 public:
  Planner(Graph& graph, const Target& target, uint32_t shared_bytes)
      : graph_(graph), pool_(graph.exprs), target_(target), shared_bytes_(shared_bytes) {}

  Plan run() {
    add(graph_.control.body);
    reads_transposed_ = std::ranges::any_of(products_, [this](NodeId id) { return reads_transposed_b(id); });
    for (const NodeId id : products_) settle_product(id);
    spread_layouts();

    std::vector<size_t> order(slots_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater{}, [this](size_t slot) {
      return std::pair{element_count(slots_[slot].shape), slots_[slot].summed != Digit::kBroadcast};
    });
    for (const size_t slot : order) {
      if (slots_[slot].layout || slots_[slot].follows_only) continue;
      settle(slot, suited_to_memory(slot));
      spread_layouts();
    }
    return finish();
  }

 private:
  void add(const Block& block) {
    for (size_t at = 0; at < block.size(); ++at) {
      const NodeId id = block[at];
      if (graph_[id].as<ops::LoadTile>() != nullptr) leave_to_product(std::span(block).subspan(at));
      std::visit([&](const auto& op) { add(op, id); }, graph_[id].operation);
      const uint32_t is_loop = graph_[id].as<ops::For>() || graph_[id].as<ops::Loop>() ? 1 : 0;
      loops_ += is_loop;
      for (const Block* inner : blocks_of(graph_[id])) add(*inner);
      loops_ -= is_loop;
    }
  }

  // For the load that begins `nodes`. Only other loads may stand between it and its product.
  void leave_to_product(std::span<const NodeId> nodes) {
    const ViewId view = view_of(graph_[nodes[0]]);
    if (!graph_[graph_[view].buffer].staging) return;
    if (!operand_loads_) operand_loads_ = find_operand_loads(graph_);
    const auto use = operand_loads_->find(nodes[0]);
    const auto next = std::ranges::find_if(nodes, [&](NodeId id) { return !graph_[id].as<ops::LoadTile>(); });
    if (use == operand_loads_->end() || next == nodes.end() || *next != use->second.product) return;
    plan_.staged[*next][use->second.factor] = use->second.is_transposed ? transpose(graph_, view) : view;
    plan_.spared.insert(nodes[0]);
  }

  size_t add_slot(Expr like, ViewId view = {}) {
    slots_.push_back(
        {pool_.shape(like), pool_.type(like), view ? contiguous_axis(graph_, view) : Digit::kBroadcast});
    return slots_.size() - 1;
  }

  size_t slot_of(VariableId variable, Expr like) {
    const auto [entry, is_new] = variables_.try_emplace(variable, slots_.size());
    if (is_new) add_slot(like);
    return entry->second;
  }

  size_t add_statement(NodeId id, Expr e, ViewId view = {}) {
    const size_t slot = nodes_[id].emplace_back(add_slot(e, view));
    link_leaves(slot, e);
    return slot;
  }

  // Where a tile of indices picks along the contiguous axis, its own layout is the best guess.
  void add_selection(size_t slot, const Selection& selection) {
    const size_t rank = slots_[slot].shape.size(), view_rank = graph_[graph_[selection.view].map].from.size();
    const auto axis = static_cast<uint32_t>(contiguous_axis(graph_, selection.view));
    const auto later = std::ranges::lower_bound(selection.axes, axis);
    if (later == selection.axes.end() || *later != axis)
      slots_[slot].contiguous = static_cast<int>(rank - (view_rank - axis) + (selection.axes.end() - later));
    for (const Expr index : selection.indices) {
      Axes axes = identity(pool_.shape(index).size());
      axes.resize(rank, Digit::kBroadcast);
      link_leaves(slot, index, std::move(axes));
      plan_.has_indices = true;
    }
  }

  void add(const ops::Read& op, NodeId) {
    if (pool_[op.result].is_tile()) values_[op.result] = slot_of(op.variable, op.result);
  }
  void add(const ops::Assign& op, NodeId) {
    if (pool_[op.value].is_tile()) link_leaves(slot_of(op.variable, op.value), op.value);
  }
  void add(const ops::LoadTile& op, NodeId id) {
    values_[op.result] = nodes_[id].emplace_back(add_slot(op.result, op.view));
    slots_.back().is_in_shared =
        graph_[graph_[op.view].buffer].space == Space::Shared && !plan_.spared.contains(id);
    slots_.back().loops = loops_;
  }
  void add(const ops::StoreTile& op, NodeId id) { add_statement(id, op.value, op.view); }
  void add(const ops::Gather& op, NodeId id) {
    values_[op.result] = nodes_[id].emplace_back(add_slot(op.result));
    slots_.back().loops = loops_;
    add_selection(values_[op.result], op.from);
  }
  void add(const ops::Scatter& op, NodeId id) { add_selection(add_statement(id, op.value), op.to); }
  void add(const ops::AtomicTile& op, NodeId id) {
    add_selection(values_[op.result] = add_statement(id, op.operand), op.at);
    atomics_.push_back(id);
  }
  // Other layouts have only powers of two for lanes, and reductions count on that.
  void add(const ops::Collect& op, NodeId) {
    const size_t slot = values_[op.result] = add_slot(op.result);
    const uint32_t threads = graph_.thread_count();
    if (threads > 1 && std::has_single_bit(threads)) settle(slot, {{{threads, 0, 1}}});
  }
  void add(const ops::Take& op, NodeId id) {
    if (!pool_[op.result].is_tile()) {
      plan_.takes_elements = true;
      return link_leaves({}, op.tile, {});
    }
    add_statement(id, op.tile);
    const size_t result = values_[op.result] = nodes_[id].emplace_back(add_slot(op.result));
    for (const Expr index : op.indices) link_leaves(result, index);
  }
  void add(const ops::Scan& op, NodeId id) {
    has_reduction_ = true;
    const size_t slot = add_statement(id, op.tile);
    values_[op.result] = slot;
  }
  void add(const ops::Reduce& op, NodeId id) {
    has_reduction_ = true;
    const size_t operand = add_statement(id, op.tile);
    if (op.axis == ops::Reduce::kAllAxes) return;
    const size_t result = values_[op.result] = add_slot(op.result);
    slots_[result].follows_only = true;
    Axes axes = identity(pool_.shape(op.tile).size());
    axes[op.axis] = Digit::kBroadcast;
    link({operand, result, std::move(axes), true});
  }
  void add(const ops::MatMul& op, NodeId id) {
    const std::array factors = factors_of(op);
    for (size_t i = 0; i < factors.size(); ++i) {
      if (!factors[i]) continue;
      Slot& slot = slots_[add_statement(id, factors[i])];
      slot.summed = k_axis_of(i);
      slot.loops = loops_;
    }
    values_[op.result] = nodes_[id].emplace_back(add_slot(op.result));
    products_.push_back(id);
  }
  template <class Scalar>
  void add(const Scalar&, NodeId) {}

  void link(Link link) {
    slots_[link.user].links.push_back(links_.size());
    slots_[link.leaf].links.push_back(links_.size());
    links_.push_back(std::move(link));
  }

  void link_leaves(size_t user, Expr root) { link_leaves(user, root, identity(pool_.shape(root).size())); }

  void link_leaves(size_t user, Expr root, Axes root_axes) {
    note_use(root, {});
    if (!pool_[root].is_tile()) return;
    using Path = std::tuple<Expr, Axes, Stretch>;
    std::set<Path> seen;
    std::vector<Path> work;
    work.emplace_back(root, std::move(root_axes), Stretch{});
    while (!work.empty()) {
      auto [e, axes, stretch] = std::move(work.back());
      work.pop_back();
      if (!seen.emplace(e, axes, stretch).second) continue;
      if (pool_[e].op == Op::Value && !axes.empty()) link({user, values_.at(e), axes, false, stretch});
      if (changes_packing(pool_[e].op)) {
        const auto packed = std::ranges::find(axes, std::ssize(pool_.shape(e)) - 1);
        if (packed == axes.end() || stretch != Stretch{}) axes.clear();
        if (!axes.empty()) stretch = stretch_to_operand(pool_, e, static_cast<int>(packed - axes.begin()));
      }
      for (const Expr operand : pool_[e].operands()) {
        note_use(operand, e);
        if (pool_[operand].is_tile())
          work.emplace_back(operand, through(axes, operand_axes(pool_, e, operand)), stretch);
      }
    }
  }

  // No axes at all stand for a leaf whose layout has nothing to do with its user's.
  static Axes through(Axes axes, const std::optional<Axes>& step) {
    if (!step) return {};
    for (int& axis : axes) {
      if (axis != Digit::kBroadcast) axis = (*step)[axis];
    }
    return axes;
  }

  void note_use(Expr operand, Expr user) {
    if (pool_[operand].op == Op::Value) users_[operand].insert(user);
  }

  uint32_t shared_bytes_for(NodeId product) {
    const auto staged = plan_.staged.find(product);
    return staged != plan_.staged.end() && staged->second[0] && staged->second[1] ? UINT32_MAX
                                                                                  : shared_bytes_;
  }

  // Transposed reads of paired columns meet bank conflicts. Pairs are worth that only if they spare the next
  // product a trip through shared memory.
  bool reads_transposed_b(NodeId product) {
    const size_t b = nodes_[product][1];
    return reads_transposed(target_, slots_[b].type) &&
           std::ranges::any_of(slots_[b].links, [&](size_t index) {
             const Link& link = links_[index];
             const int contiguous = slots_[link.leaf].contiguous;
             return contiguous != Digit::kBroadcast && contiguous == link.axes[1];
           });
  }

  bool may_feed_product(NodeId product) {
    const Shape& shape = slots_[nodes_[product].back()].shape;
    const auto is_loaded = [this](const Link& link) {
      return slots_[link.leaf].contiguous != Digit::kBroadcast;
    };
    return std::any_of(std::ranges::find(products_, product) + 1, products_.end(), [&](NodeId later) {
      const size_t a = nodes_[later][0];
      return slots_[a].shape == shape && !has_only_leaves_that(a, is_loaded);
    });
  }

  void settle_product(NodeId id) {
    const auto& op = *graph_[id].as<ops::MatMul>();
    const uint32_t threads = graph_.thread_count();
    if (threads % target_.wave_size != 0) {
      throw Error(
          graph_.location(graph_[id].place),
          fmt::format("@ needs a workgroup of whole waves, but has {} threads, and a wave of {} has {}",
                      threads, target_.name, target_.wave_size));
    }
    const Shape& shape = pool_.shape(op.result);
    const std::array operands{nodes_[id][0], nodes_[id][1]};
    ProductShape wanted = shape_of_product(graph_, op);
    wanted.shared_bytes = shared_bytes_for(id);
    wanted.whole_rows = has_reduction_ || products_.size() > 1;
    wanted.by_warpgroups = std::ranges::none_of(operands, [this](size_t i) { return is_in_shared(i); });
    wanted.pairs_columns = !reads_transposed_ || may_feed_product(id);
    const auto product = product_layout(target_, wanted);
    if (!product && is_narrow(pool_, op)) {
      throw Error(graph_.location(graph_[id].place),
                  fmt::format("{} has no instruction for this product; run widen_products", target_.name));
    }
    settle(values_[op.result], product ? product->c : blocked(shape, pool_.type(op.result), threads, 1, 0));
    if (product) {
      plan_.products[id] = *product;
      for (size_t i = 0; i < (product->warpgroups ? 1 : 2); ++i)
        load_as_fragments(operands[i], product->factors[i], wanted.along(i, product->step()));
      for (const size_t operand : operands) {
        Slot& slot = slots_[operand];
        slot.goes_as_it_lies = lies_either_way(target_, *product, slot.type, slot.shape[1 - slot.summed]);
      }
    }

    const std::set<Expr>& users = users_[op.result];
    const Expr sum = users.size() == 1 ? *users.begin() : Expr{};
    if (sum && pool_[sum].op == Op::Add && pool_.shape(sum) == shape) plan_.sums[op.result] = sum;
  }

  template <class Test>
  bool has_only_leaves_that(size_t index, const Test& test) const {
    const std::vector<size_t>& links = slots_[index].links;
    return !links.empty() && std::ranges::all_of(links, [&](size_t link) { return test(links_[link]); });
  }

  bool is_in_shared(size_t operand) const {
    return has_only_leaves_that(operand, [this](const Link& link) { return slots_[link.leaf].is_in_shared; });
  }

  // An operand that the author has put in shared memory is read from there, and not staged a second time. A
  // small one that is loaded before its product's loop stays in registers throughout.
  void load_as_fragments(size_t index, Layout layout, uint32_t step) {
    constexpr uint64_t kMostHeld = 256;
    const uint64_t most_words_kept = spare_registers(target_, graph_.thread_count()) / 6;
    const Slot& operand = slots_[index];
    layout.registers.push_back({divide_up(operand.shape[operand.summed], step), operand.summed, step});
    const uint64_t held = count_of(layout.registers);
    const auto comes_before_loop = [&](const Link& link) {
      const Slot& leaf = slots_[link.leaf];
      return leaf.loops < operand.loops && leaf.contiguous != Digit::kBroadcast &&
             leaf.contiguous == link.axes[operand.summed];
    };
    if ((held <= kMostHeld && is_in_shared(index)) || (held * size_of(operand.type) / 4 <= most_words_kept &&
                                                       has_only_leaves_that(index, comes_before_loop)))
      settle(index, std::move(layout));
  }

  void settle(size_t slot, Layout layout) {
    slots_[slot].layout = std::move(layout);
    settled_.push_back(slot);
  }

  bool spans(const Link& link) const {
    for (size_t axis = 0; axis < link.axes.size(); ++axis) {
      if (link.axes[axis] == Digit::kBroadcast && slots_[link.user].shape[axis] > 1) return false;
    }
    return true;
  }

  void spread_layouts() {
    for (; spread_ < settled_.size(); ++spread_) {
      for (const size_t index : slots_[settled_[spread_]].links) {
        const Link& link = links_[index];
        const Slot& user = slots_[link.user];
        const Slot& leaf = slots_[link.leaf];
        if (user.layout && !leaf.layout && (link.is_result || !leaf.follows_only)) {
          if (const auto layout = link.stretch.of(*user.layout)) settle(link.leaf, moved(*layout, link.axes));
        } else if (!user.layout && leaf.layout && !link.is_result && spans(link)) {
          if (auto layout =
                  link.stretch.inverse().of(moved(*leaf.layout, inverse(link.axes, leaf.shape.size()))))
            settle(link.user, *std::move(layout));
        }
      }
    }
  }

  Layout suited_to_memory(size_t index) const {
    const Slot& slot = slots_[index];
    int axis = slot.contiguous;
    Type type = slot.type;
    for (const size_t each : slot.links) {
      const Link& link = links_[each];
      const Slot& leaf = slots_[link.leaf];
      if (axis != Digit::kBroadcast || link.user != index || leaf.contiguous == Digit::kBroadcast ||
          !spans(link))
        continue;
      axis = inverse(link.axes, leaf.shape.size())[leaf.contiguous];
      type = leaf.type;
    }
    if (axis == Digit::kBroadcast) axis = static_cast<int>(slot.shape.size()) - 1;
    return blocked(slot.shape, type, graph_.thread_count(), axis,
                   slot.goes_as_it_lies ? Digit::kBroadcast : slot.summed);
  }

  Plan finish() {
    const auto layout_of = [this](size_t slot) { return slots_[slot].layout.value_or(Layout{}); };
    for (const auto& [variable, slot] : variables_) plan_.variables[variable] = layout_of(slot);
    for (const auto& [id, slots] : nodes_) {
      for (const size_t slot : slots) plan_.nodes[id].push_back(layout_of(slot));
    }
    for (const NodeId id : atomics_) {
      if (users_.contains(results_of(graph_[id])[0])) plan_.used_atomics.insert(id);
    }
    return std::move(plan_);
  }

  Graph& graph_;
  ExprPool& pool_;
  const Target& target_;
  uint32_t shared_bytes_;
  std::vector<Slot> slots_;
  std::vector<Link> links_;
  std::map<Expr, size_t> values_;
  std::map<VariableId, size_t> variables_;
  std::map<NodeId, std::vector<size_t>> nodes_;
  std::map<Expr, std::set<Expr>> users_;  // none stands for a node
  std::vector<NodeId> products_;
  std::vector<NodeId> atomics_;
  std::vector<size_t> settled_;
  std::optional<std::map<NodeId, OperandUse>> operand_loads_;
  size_t spread_ = 0;
  uint32_t loops_ = 0;  // that are open
  bool has_reduction_ = false;
  bool reads_transposed_ = false;  // some product's b
  Plan plan_;
};

}  // namespace

Plan plan_layouts(Graph& graph, const Target& target, uint32_t shared_bytes) {
  return Planner(graph, target, shared_bytes).run();
}

}  // namespace heddle::tiles
