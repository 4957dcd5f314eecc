#include "linear/staging.hpp"

#include <bit>
#include <cstddef>
#include <functional>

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

/// `evaluate`, but quick for what a swizzle is made of.
void apply_to_all(Op op, Type result, Type operand, std::array<const uint64_t*, 3> in,
                  std::span<uint64_t> out) {
  const auto apply = [&](auto operation) {
    for (size_t i = 0; i < out.size(); ++i)
      out[i] = operation(static_cast<uint32_t>(in[0][i]), static_cast<uint32_t>(in[1][i]));
  };
  if (is_integer(result) && is_integer(operand) && size_of(result) == 4 && size_of(operand) == 4) {
    if (op == Op::Add) return apply(std::plus{});
    if (op == Op::Mul) return apply(std::multiplies{});
    if (op == Op::And) return apply(std::bit_and{});
    if (op == Op::Or) return apply(std::bit_or{});
    if (op == Op::Xor) return apply(std::bit_xor{});
    if (op == Op::Convert) return apply([](uint32_t a, uint32_t) { return a; });
    if (op == Op::Shl) return apply([](uint32_t a, uint32_t b) { return a << b % 32; });
    if (op == Op::Shr && result == u32) return apply([](uint32_t a, uint32_t b) { return a >> b % 32; });
    if (op == Op::Shr)
      return apply([](uint32_t a, uint32_t b) -> uint32_t { return static_cast<int32_t>(a) >> b % 32; });
  }
  for (size_t i = 0; i < out.size(); ++i)
    out[i] = evaluate(op, result, operand, in[0][i], in[1][i], in[2][i]);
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

/// Of an expression with no values, for every thread. Empty where it hangs on anything else.
const std::vector<uint64_t>& LaneOrder::values_of(Expr e) {
  const auto [known, is_new] = values_.try_emplace(e);
  std::vector<uint64_t>& values = known->second;
  if (!is_new) return values;
  const Expression x = pool_[e];
  const uint32_t count = graph_.thread_count();
  if (x.op == Op::Constant) values.assign(count, x.payload);
  if (x.op == Op::Thread) {
    const auto [along_x, along_y, along_z] = graph_.threads;
    const uint32_t below = Dim3{1, along_x, along_x * along_y}.at(x.payload);
    for (uint32_t thread = 0; thread < count; ++thread)
      values.push_back(thread / below % graph_.threads[x.payload]);
  }
  if (arity_of(x.op) == 0) return values;

  std::array<const uint64_t*, 3> in{};
  for (uint32_t i = 0; i < in.size(); ++i) {
    const std::vector<uint64_t>& operand = values_of(x.operand[i < arity_of(x.op) ? i : 0]);
    if (operand.empty()) return values;
    in[i] = operand.data();
  }
  values.resize(count);
  apply_to_all(x.op, x.type, pool_.type(x.operand[x.op == Op::Select ? 1 : 0]), in, values);
  return values;
}

/// It tries every thread.
std::optional<Expr> LaneOrder::first_lane_of(Expr base, uint32_t bytes) {
  Expr of_thread = pool_.integer(u32, 0), of_wave = of_thread;
  if (!add_terms(base, of_thread, of_wave)) return std::nullopt;
  const std::vector<uint64_t>& addresses = values_of(of_thread);
  if (addresses.empty()) return std::nullopt;
  const auto start = static_cast<uint32_t>(addresses[0]);
  for (uint32_t thread = 0; thread < addresses.size(); ++thread) {
    if (addresses[thread] != start + bytes * thread) return std::nullopt;
  }
  const Expr first_thread = pool_.with(Op::And, pool_.convert(graph_.flat_thread(), u32), ~(kLanes - 1));
  return pool_.add(pool_.with(Op::Mul, first_thread, bytes), pool_.with(Op::Add, of_wave, start));
}

}  // namespace heddle::linear
