#include "linear/staging.hpp"

#include <bit>
#include <cstddef>

#include "heddle/views.hpp"
#include "ptx/tensor_map.hpp"

namespace heddle::linear {
namespace {

using ptx::TensorMap;

constexpr uint32_t kLanes = 64;

Staging describe_product(Graph& graph, const ops::WarpgroupMma& op, Place place, AddressMaker& make) {
  const auto describe = [&](ViewId view, int k_axis) {
    if (auto descriptor = tiles::describe_operand(graph, view, k_axis)) return *std::move(descriptor);
    throw Error(graph.location(place),
                "a warpgroup cannot read this view of '" + graph[graph[view].buffer].name +
                    "': its rows must have the swizzle that suits their width, and it must be known to start "
                    "on a multiple of eight rows and of its own width");
  };
  Staging staging{.product = {graph[op.b].element, {}, describe(op.b, 0), !op.c.empty()}};
  if (!op.a) return staging;
  staging.product.a = describe(op.a, 1);
  staging.source = make(op.a, place);
  return staging;
}

/// A map cannot say that a tensor is empty. It then says one element, and the copy starts far outside that.
Staging describe_bulk_copy(Graph& graph, const ops::CopyTile& op, Place place, AddressMaker& make) {
  if (op.route != ops::CopyTile::Route::Bulk)
    throw Error(graph.location(place), "a tile is left; run lower_tiles");
  const std::optional<tiles::Boxes> boxes = tiles::boxes_of(graph, op);
  if (!boxes) {
    throw Error(graph.location(place),
                "a bulk copy goes from a slice of a tensor's last two axes to whole, swizzled rows of shared "
                "memory");
  }
  ExprPool& pool = graph.exprs;
  const Buffer& tensor = graph[graph[op.from].buffer];
  const std::vector<Expr> extents = extents_of(graph, tensor.view);
  const std::vector<Expr> strides = strides_of(graph, tensor.view).steps;
  Expr is_filled = pool.truth(true);
  for (const Expr extent : extents)
    is_filled = pool.both(is_filled, pool.apply(Op::Lt, pool.integer(pool.type(extent), 0), extent));

  Staging staging{
      .map = {tensor.name, boxes->bytes}, .boxes = boxes->count, .box_width = boxes->extents.back()};
  const auto add = [&](size_t offset, Expr value) {
    staging.map.fields.push_back({static_cast<uint32_t>(offset), value});
  };
  const auto unless_empty = [&](Expr e, Type type, int64_t otherwise) {
    return pool.select(is_filled, pool.convert(e, type), pool.integer(type, otherwise));
  };
  const size_t last = extents.size() - 1;
  const uint32_t size = size_of(graph[op.from].element);
  add(offsetof(TensorMap, address), graph.value_of(tensor.parameter));
  for (size_t i = 0; i <= last; ++i) {
    if (i > 0) add(offsetof(TensorMap, strides) + 8 * (i - 1), unless_empty(strides[last - i], u64, 16));
    add(offsetof(TensorMap, extents) + 4 * i, unless_empty(extents[last - i], u32, 1));
    add(offsetof(TensorMap, box) + 4 * i, pool.integer(u32, boxes->extents[last - i]));
    add(offsetof(TensorMap, steps) + 4 * i, pool.integer(u32, 1));
    const Expr start = boxes->corner[last - i];
    staging.corner.push_back(make.native(i == 1 ? unless_empty(start, i32, -1024) : start));
  }
  add(offsetof(TensorMap, last_axis), pool.integer(u32, static_cast<int64_t>(last)));
  add(offsetof(TensorMap, type), pool.integer(u32, std::countr_zero(size)));
  add(offsetof(TensorMap, swizzle), pool.integer(u32, std::countr_zero(staging.box_width * size / 16)));
  return staging;
}

}  // namespace

Staging describe_staging(Graph& graph, const Node& node, AddressMaker& make) {
  if (const auto* copy = node.as<ops::Copy>()) return {.source = make(copy->from, node.place)};
  if (const auto* copy = node.as<ops::CopyTile>()) return describe_bulk_copy(graph, *copy, node.place, make);
  return describe_product(graph, std::get<ops::WarpgroupMma>(node.operation), node.place, make);
}

bool LaneOrder::take_first_lane(const ops::Copy& copy, Address& address) {
  if (graph_.wave_size != kLanes || copy.bytes == 8 || (copy.from.guard && copy.from.guard != copy.to.guard))
    return false;
  const auto [known, is_new] = known_.try_emplace({address.base, copy.bytes});
  if (is_new) known->second = first_lane_of(address.base, copy.bytes);
  const std::optional<Expr> first = known->second;
  if (first) address.base = *first;
  return first.has_value();
}

/// Sorts a sum's terms into those on which a wave agrees, and those that hang on the thread's index alone.
bool LaneOrder::add_terms(Expr sum, Expr& of_thread, Expr& of_wave) {
  if (!uniformity_) uniformity_.emplace(graph_);
  const Expression x = pool_[sum];
  if (uniformity_->of(sum) <= Stage::Workgroup) {
    of_wave = pool_.add(of_wave, sum);
  } else if (x.op == Op::Add) {
    return add_terms(x.operand[0], of_thread, of_wave) && add_terms(x.operand[1], of_thread, of_wave);
  } else {
    of_thread = pool_.add(of_thread, sum);
    return !x.has_values;
  }
  return true;
}

/// It tries every thread.
std::optional<Expr> LaneOrder::first_lane_of(Expr base, uint32_t bytes) {
  Expr of_thread = pool_.integer(u32, 0), of_wave = of_thread;
  if (!add_terms(base, of_thread, of_wave)) return std::nullopt;
  uint32_t start = 0;
  for (uint32_t thread = 0; thread < graph_.thread_count(); ++thread) {
    const auto [x, y, z] = graph_.threads;
    const Dim3 index{thread % x, thread / x % y, thread / x / y};
    bool is_known = true;
    const Scalar address = evaluate(pool_, of_thread, [&](const Expression& leaf) -> uint64_t {
      is_known &= leaf.op == Op::Thread;
      return is_known ? index.at(leaf.payload) : 0;
    });
    if (thread == 0) start = address.bits;
    if (!is_known || address.bits != start + bytes * thread) return std::nullopt;
  }
  const Expr first_thread = pool_.with(Op::And, pool_.convert(graph_.flat_thread(), u32), ~(kLanes - 1));
  return pool_.add(pool_.with(Op::Mul, first_thread, bytes), pool_.with(Op::Add, of_wave, start));
}

}  // namespace heddle::linear
