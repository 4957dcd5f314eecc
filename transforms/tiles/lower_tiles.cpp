// Tile lowering. A plan gives each tile a layout, which maps a thread and a register to an element. One walk
// then replaces each tile statement by scalar ones on a thread's own elements, and each tile variable by a
// variable for each register. Whatever crosses threads goes through staging buffers, which stay in lockstep:
// their barriers come from insert_sync, as the author's do.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "heddle/uniformity.hpp"
#include "heddle/views.hpp"
#include "matrix_instructions.hpp"
#include "passes.hpp"
#include "tiles/copy.hpp"
#include "tiles/descriptors.hpp"
#include "tiles/indices.hpp"
#include "tiles/plan.hpp"
#include "tiles/product.hpp"
#include "tiles/reduce.hpp"
#include "tiles/scan.hpp"

namespace heddle {
namespace tiles {
namespace {

using Route = ops::CopyTile::Route;

class Lowering {
 public:
  Lowering(Graph& graph, const Target& target)
      : graph_(graph),
        pool_(graph.exprs),
        target_(target),
        out_(graph),
        memory_(graph, out_, spare_shared_bytes(graph, target)),
        plan_(plan_layouts(graph, target, memory_.budget())),
        elements_(graph, memory_),
        is_made_(pool_.size()) {}

  Remarks run() {
    if (plan_.takes_elements) uniformity_.emplace(graph_);
    lower(graph_.control.body);
    order_in_place_stores();
    return std::move(remarks_);
  }

 private:
  struct TensorTile {
    BufferId buffer;
    Shape shape;
    Fragment fragment;
  };

  void lower(Block& block) {
    const Elements::Mark entered = elements_.enter_block();
    block = out_.nested([&] {
      // A wait for direct loads is a wait for all loads, so none starts just before one.
      const bool waits_first =
          !target_.has_async_copies && !block.empty() && graph_[block[0]].as<ops::Await>();
      if (waits_first) lower(block[0]);
      start_copies(block);
      for (const NodeId id : std::span(block).subspan(waits_first ? 1 : 0)) lower(id);
    });
    elements_.leave_block(entered);
  }

  Route route_of(const ops::CopyTile& copy) {
    if (copy.route == Route::Bulk && target_.has_bulk_copies && boxes_of(graph_, copy)) return Route::Bulk;
    const bool can_wait = target_.has_async_copies || target_.direct_load_bytes != 0;
    return copy.route != Route::Registers && can_wait ? Route::Async : Route::Registers;
  }

  // A copy through registers loads at the beginning of its block, if it can.
  void start_copies(const Block& block) {
    std::map<BufferId, bool> steady;
    for (const NodeId id : block) {
      const auto* op = graph_[id].as<ops::CopyTile>();
      if (op == nullptr || route_of(*op) != Route::Registers) continue;
      bool can_start = !op->guard || is_made(op->guard);
      for (const ViewId view : {op->to, op->from})
        for_each_expr(graph_, view, [&](Expr e) { can_start &= is_made(e); });
      const auto [source, is_new] = steady.try_emplace(graph_[op->from].buffer);
      if (is_new) source->second = is_steady_in(graph_, block, source->first);
      if (!can_start || !source->second || block.front() == id) continue;
      out_.place = graph_[id].place;
      copy_of(*op, id).load_early();
    }
  }

  TileCopy& copy_of(const ops::CopyTile& op, NodeId id) {
    return copies_.try_emplace(id, graph_, out_, memory_, op.to, op.from, op.guard, is_in_product_loop_)
        .first->second;
  }

  void lower(NodeId id) {
    Node& node = graph_[id];
    out_.place = node.place;
    const bool was_apart = is_apart_;
    try {
      if ((plan_.has_indices || plan_.takes_elements) && !is_apart_ && !blocks_of(node).empty())
        look_ahead(id);
      if (!std::visit([&](const auto& op) { return replace(op, id); }, node.operation)) out_.append(id);
    } catch (const InternalError&) {
      throw;
    } catch (const Error& error) {
      throw Error(graph_.location(node.place), error.message());
    }
    for (const Expr result : results_of(node)) is_made_[result.index] = true;
    const bool was_in_product_loop = is_in_product_loop_;
    if (const auto* loop = node.as<ops::For>()) is_in_product_loop_ |= multiplies(loop->body);
    for (Block* inner : blocks_of(node)) lower(*inner);
    is_in_product_loop_ = was_in_product_loop;
    is_apart_ = was_apart;
  }

  // Itself, or in a branch.
  bool multiplies(const Block& block) const {
    return std::ranges::any_of(block, [this](NodeId id) {
      const auto* branch = graph_[id].as<ops::If>();
      return branch != nullptr ? multiplies(branch->then) : plan_.products.contains(id);
    });
  }

  // What crosses threads inside a node is staged before it, if only some threads run its blocks, or if they
  // are a loop's and it does not change there.
  void look_ahead(NodeId outer) {
    const Node& node = graph_[outer];
    is_apart_ =
        uniformity_ && (node.as<ops::Independent>() || uniformity_->of_decision(outer) > Stage::Workgroup);
    if (!is_apart_ && node.as<ops::If>()) return;
    for_each_node(graph_, {outer}, [&](NodeId id) {
      const Node& inner = graph_[id];
      if (const auto* read = inner.as<ops::Read>(); read != nullptr && is_apart_ && replace(*read, id))
        is_made_[read->result.index] = true;
      if (const auto* take = inner.as<ops::Take>(); take != nullptr && !pool_[take->result].is_tile())
        prepare_element(*take);
      const Selection* selection = selection_of(inner);
      if (selection != nullptr &&
          std::ranges::all_of(selection->indices, [this](Expr e) { return is_made(e); })) {
        const Fragment all = memory_.spread(plan_.nodes[id][0], shape_of(graph_, *selection).value());
        selected_points(graph_, elements_, *selection, all.points);
      }
    });
  }

  // A tile that is too large to wait in shared memory gives its element at once, if the place is known by
  // now.
  void prepare_element(const ops::Take& op) {
    const Points point = taken_points(pool_, elements_, op);
    const bool can_take_now = is_apart_ && is_made(op.tile) &&
                              std::ranges::all_of(op.indices, [this](Expr e) { return is_made(e); });
    if (can_take_now && !elements_.has_room_for_leaves(op.tile, point)) {
      taken_ahead_[op.result] = elements_.at(op.tile, point)[0];
    } else {
      elements_.keep_leaves(op.tile, point, is_apart_);
    }
  }

  Fragment evaluate(Expr tile, const Layout& layout) {
    Fragment fragment = memory_.spread(layout, pool_.shape(tile));
    fragment.values = elements_.at(tile, fragment.points);
    if (count_of(layout.threads) * fragment.values.size() > element_count(pool_.shape(tile)))
      clear_outside(fragment, pool_.shape(tile));
    return fragment;
  }

  // A register that lies past the extents in every thread is worth no work.
  void clear_outside(Fragment& fragment, const Shape& shape) {
    const auto is_within = [this](Expr coordinate, uint32_t extent) {
      return pool_[coordinate].range.low < extent;
    };
    for (size_t i = 0; i < fragment.values.size(); ++i) {
      if (!std::ranges::equal(fragment.points[i], shape, is_within))
        fragment.values[i] = pool_.constant({pool_.type(fragment.values[i]), 0});
    }
  }

  const std::vector<VariableId>& registers_of(VariableId variable, size_t count) {
    std::vector<VariableId>& registers = registers_[variable];
    while (registers.size() < count)
      registers.push_back(graph_.control.variables.add({graph_[variable].name, graph_[variable].type}));
    return registers;
  }

  bool replace(const ops::Read& op, NodeId) {
    if (!pool_[op.result].is_tile()) return false;
    if (is_apart_ && elements_.holds(op.result)) return true;
    Fragment fragment = memory_.spread(plan_.variables[op.variable], pool_.shape(op.result));
    for (const VariableId each : registers_of(op.variable, fragment.points.size()))
      fragment.values.push_back(out_.read(each));
    elements_.define(op.result, std::move(fragment));
    return true;
  }

  bool replace(const ops::Assign& op, NodeId) {
    if (!pool_[op.value].is_tile()) return false;
    const std::vector<Expr> values = evaluate(op.value, plan_.variables[op.variable]).values;
    const std::vector<VariableId>& registers = registers_of(op.variable, values.size());
    for (size_t i = 0; i < values.size(); ++i) out_.assign(registers[i], values[i]);
    return true;
  }

  bool replace(const ops::CopyTile& op, NodeId id) {
    note_tensor_tile(loaded_, {op.from}, {.is_owner = pool_.truth(false)});
    const Route route = route_of(op);
    if (route == Route::Async && target_.has_async_copies) copy_of(op, id).write_async();
    if (route == Route::Async && !target_.has_async_copies)
      copy_of(op, id).write_direct(target_.direct_load_bytes);
    if (route == Route::Registers) copy_of(op, id).write();
    return route != Route::Bulk;
  }

  bool replace(const ops::LoadTile& op, NodeId id) {
    if (plan_.spared.contains(id)) return true;
    Fragment fragment = memory_.spread(plan_.nodes[id][0], pool_.shape(op.result));
    note_tensor_tile(loaded_, {op.view}, fragment);
    fragment.values = memory_.load(op.view, fragment.points);
    elements_.define(op.result, std::move(fragment));
    return true;
  }

  bool replace(const ops::StoreTile& op, NodeId id) {
    const Fragment fragment = evaluate(op.value, plan_.nodes[id][0]);
    if (!needs_widening(op.view, fragment)) {
      note_tensor_tile(stored_, {op.view}, fragment);
      memory_.store(op.view, fragment);
      return true;
    }
    note_tensor_tile(stored_, {op.view}, {});
    const ViewId staged = memory_.stage(target_, stored_shape(op.view));
    memory_.store(staged, fragment);
    TileCopy(graph_, out_, memory_, op.view, staged).write();
    return true;
  }

  OperandShape stored_shape(ViewId view) {
    return {shape_of(graph_, view).value(), graph_[view].element, memory_.contiguous_axis_of(view)};
  }

  // A product may leave each lane one word of a row. A trip through shared memory then makes the stores wide.
  bool needs_widening(ViewId view, const Fragment& fragment) {
    constexpr uint32_t kWord = 4;
    if (plan_.products.empty() || fragment.points.rank != 2 ||
        graph_[graph_[view].buffer].space != Space::Global)
      return false;
    const OperandShape stored = stored_shape(view);
    const TileMemory::Runs runs = memory_.find_runs(view, fragment.points);
    if (runs.width * size_of(stored.type) > kWord || stored.bytes() + 8 * Swizzle::kLine > memory_.budget())
      return false;
    const Layout wide = blocked(stored.shape, stored.type, graph_.thread_count(), stored.axis);
    return memory_.find_runs(view, memory_.spread(wide, stored.shape).points).width * size_of(stored.type) ==
           kWidestAccess;
  }

  bool replace(const ops::Gather& op, NodeId id) {
    Fragment fragment = memory_.spread(plan_.nodes[id][0], pool_.shape(op.result));
    note_tensor_tile(loaded_, op.from, fragment);
    const bool is_zero = pool_.as_constant(op.otherwise) == Scalar{pool_.type(op.result), 0};
    fragment.values = memory_.load(op.from.view, selected_points(graph_, elements_, op.from, fragment.points),
                                   is_zero ? Expr{} : op.otherwise);
    elements_.define(op.result, std::move(fragment));
    return true;
  }

  bool replace(const ops::Scatter& op, NodeId id) {
    Fragment fragment = evaluate(op.value, plan_.nodes[id][0]);
    note_tensor_tile(stored_, op.to, fragment);
    fragment.points = selected_points(graph_, elements_, op.to, fragment.points);
    memory_.store(op.to.view, fragment);
    return true;
  }

  bool replace(const ops::AtomicTile& op, NodeId id) {
    Fragment fragment = evaluate(op.operand, plan_.nodes[id][0]);
    const bool is_used = plan_.used_atomics.contains(id);
    const Points places = selected_points(graph_, elements_, op.at, fragment.points);
    fragment.values =
        memory_.update(op.op, op.at.view, {places, fragment.is_owner, fragment.values}, is_used);
    if (!is_used) return true;
    if (!pool_.is(fragment.is_owner, 1))
      fragment.values = elements_.from_owners(op.result, fragment, fragment.points);
    elements_.define(op.result, std::move(fragment));
    return true;
  }

  bool replace(const ops::Collect& op, NodeId) {
    elements_.define(op.result, {{1, {graph_.flat_thread()}}, pool_.truth(true), {op.value}});
    return true;
  }

  bool replace(const ops::Take& op, NodeId id) {
    if (!pool_[op.result].is_tile()) {
      out_.emit(ops::Read{op.result, out_.variable("taken", take_element(op))});
      return true;
    }
    const std::vector<Layout>& layouts = plan_.nodes[id];
    Fragment fragment = memory_.spread(layouts[1], pool_.shape(op.result));
    fragment.values =
        elements_.from_whole(op.tile, layouts[0], taken_points(pool_, elements_, op, fragment.points));
    elements_.define(op.result, std::move(fragment));
    return true;
  }

  Expr take_element(const ops::Take& op) {
    if (const auto ahead = taken_ahead_.find(op.result); ahead != taken_ahead_.end()) return ahead->second;
    const Points point = taken_points(pool_, elements_, op);
    const bool is_own = !is_apart_ && elements_.keep_leaves(op.tile, point, false);
    const Expr value = elements_.at(op.tile, point)[0];
    if (!is_own || graph_.thread_count() == 1 || uniformity_.value().of(op.result) > Stage::Workgroup)
      return value;
    // Every thread holds the same already; this lets the analyses see it.
    Fragment one = memory_.spread({}, {1});
    one.values = {value};
    return elements_.from_owners(pool_.broadcast(value, {1}), one, one.points)[0];
  }

  bool replace(const ops::Scan& op, NodeId id) {
    const Layout& layout = plan_.nodes[id][0];
    Fragment fragment = evaluate(op.tile, layout);
    fragment.values = lower_scan(graph_, out_, memory_, elements_, target_.wave_size, op, layout, fragment);
    elements_.define(op.result, std::move(fragment));
    return true;
  }

  bool replace(const ops::Reduce& op, NodeId id) {
    const Layout& layout = plan_.nodes[id][0];
    Fragment result =
        lower_reduce(graph_, out_, memory_, target_.wave_size, op, layout, evaluate(op.tile, layout));
    if (pool_[op.result].is_tile()) {
      elements_.define(op.result, std::move(result));
    } else {
      out_.emit(ops::Read{op.result, out_.variable("reduced", result.values[0])});
    }
    return true;
  }

  bool replace(const ops::MatMul& op, NodeId id) {
    const auto planned = plan_.products.find(id);
    const ProductLayout* product = planned != plan_.products.end() ? &planned->second : nullptr;
    if (product != nullptr) graph_.wave_size = target_.wave_size;

    const auto [result, start] = accumulation_of(op.result);
    Fragment sum = evaluate(start, plan_.nodes[id].back());
    lower_product(graph_, target_, out_, memory_, elements_, op, {product, plan_.nodes[id], plan_.staged[id]},
                  sum);
    std::string_view means = "FMAs";
    if (product != nullptr) means = product->warpgroups ? "warpgroup_mma" : name_of(product->instruction->op);
    remarks_.push_back({"lower_tiles", out_.place,
                        fmt::format("a {} product uses {}, with {} accumulators a thread",
                                    fmt::join(pool_.shape(op.result), " x "), means, sum.values.size())});
    elements_.define(result, std::move(sum));
    return true;
  }

  template <class Scalar>
  bool replace(const Scalar&, NodeId) {
    return false;
  }

  // What a product's accumulators end as, and start from: `x + a @ b` starts from x, if x is there already.
  std::pair<Expr, Expr> accumulation_of(Expr product) {
    const Shape& shape = pool_.shape(product);
    if (const auto sum = plan_.sums.find(product); sum != plan_.sums.end()) {
      const Expression x = pool_[sum->second];
      const Expr other = x.operand[x.operand[0] == product ? 1 : 0];
      if (is_made(other)) return {sum->second, pool_.broadcast(other, shape)};
    }
    return {product, pool_.broadcast(pool_.integer(pool_.type(product), 0), shape)};
  }

  bool is_made(Expr e) {
    const Expression& x = pool_[e];
    if (!x.has_values || is_made_[e.index]) return true;
    is_made_[e.index] = x.op != Op::Value &&
                        std::ranges::all_of(x.operands(), [this](Expr operand) { return is_made(operand); });
    return is_made_[e.index];
  }

  void note_tensor_tile(std::vector<TensorTile>& list, const Selection& tile, const Fragment& fragment) {
    const BufferId buffer = graph_[tile.view].buffer;
    if (graph_[buffer].space == Space::Global && !graph_[buffer].noalias) {
      list.push_back({buffer, shape_of(graph_, tile).value(), {fragment.points, fragment.is_owner}});
    }
  }

  // A tile may be stored over one that it was computed from, through another parameter. That needs no order
  // between threads only if each element is loaded by just the thread that stores it.
  void order_in_place_stores() {
    for (const TensorTile& store : stored_) {
      std::vector<BufferId>& ordered = graph_[store.buffer].ordered_with;
      for (const TensorTile& load : loaded_) {
        if (load.buffer == store.buffer || element_count(load.shape) != element_count(store.shape)) continue;
        const bool is_own =
            load.fragment.points == store.fragment.points && pool_.is(load.fragment.is_owner, 1);
        if (!is_own && std::ranges::find(ordered, load.buffer) == ordered.end())
          ordered.push_back(load.buffer);
      }
    }
  }

  Graph& graph_;
  ExprPool& pool_;
  const Target& target_;
  BlockWriter out_;
  TileMemory memory_;
  Plan plan_;
  Elements elements_;
  std::vector<bool> is_made_;
  std::map<VariableId, std::vector<VariableId>> registers_;
  std::map<NodeId, TileCopy> copies_;
  std::map<Expr, Expr> taken_ahead_;
  bool is_in_product_loop_ = false;
  std::optional<Uniformity> uniformity_;  // of a kernel that takes elements of tiles
  bool is_apart_ = false;                 // in a block that no barrier can enter
  std::vector<TensorTile> loaded_;
  std::vector<TensorTile> stored_;
  Remarks remarks_;
};

}  // namespace
}  // namespace tiles

Remarks lower_tiles(Graph& graph, const Target& target) {
  widen_products(graph, target);  // for a caller that runs this alone
  return tiles::Lowering(graph, target).run();
}

}  // namespace heddle
