// Walks of the coordinate graph. Indices travel from a view towards memory, to be checked against each extent
// on the way. Addresses travel the other way, as a base and a step for each axis, so that a reshape costs no
// division.
#include <algorithm>

#include "coordinates/index.hpp"
#include "coordinates/reshape.hpp"
#include "heddle/views.hpp"

namespace heddle {
namespace {

Expr count_of(Graph& graph, const std::vector<DimensionId>& axes) {
  ExprPool& pool = graph.exprs;
  Expr count = pool.integer(i64, 1);
  for (const DimensionId axis : axes)
    count = pool.mul(count, pool.convert(pool.with(Op::Max, graph[axis].size, 0), i64));
  return as_index(pool, count);
}

Expr flatten(Graph& graph, const std::vector<DimensionId>& axes, std::span<const Expr> indices) {
  ExprPool& pool = graph.exprs;
  const Type type = pool.type(count_of(graph, axes));
  Expr flat = pool.integer(type, 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    flat = pool.mul(flat, pool.convert(graph[axes[i]].size, type));
    flat = pool.add(flat, pool.convert(indices[i], type));
  }
  return flat;
}

std::vector<Expr> split(Graph& graph, const std::vector<DimensionId>& axes, Expr flat) {
  std::vector<Expr> indices(axes.size());
  for (size_t i = axes.size(); i-- > 1;) {
    indices[i] = as_index(graph.exprs, on_indices(graph.exprs, Op::Rem, flat, graph[axes[i]].size));
    flat = on_indices(graph.exprs, Op::Div, flat, graph[axes[i]].size);
  }
  if (!axes.empty()) indices[0] = flat;
  return indices;
}

// From a slice's indices to its parent's, in place.
void add_starts(Graph& graph, const IndexMap& map, const maps::Slice& slice, std::vector<Expr>& indices) {
  ExprPool& pool = graph.exprs;
  for (size_t axis = 0; axis < slice.starts.size(); ++axis) {
    Expr start = slice.starts[axis];
    if (!slice.kept[axis]) {
      indices.insert(indices.begin() + static_cast<ptrdiff_t>(axis), start);
      continue;
    }
    // A sum that wraps in the extent's own type is negative, and so outside, as the exact sum is.
    if (pool.type(graph[map.to[axis]].size) == i64) start = pool.convert(start, i64);
    const bool adds_nothing = pool.type(start) == pool.type(indices[axis]) && pool.is(start, 0);
    if (!adds_nothing) indices[axis] = on_indices(pool, Op::Add, start, indices[axis]);
  }
}

void add_digits(ExprPool& pool, const std::vector<Digit>& digits, Expr number,
                std::vector<Expr>& coordinates) {
  int64_t below = 1;
  for (const Digit& digit : digits) {
    if (digit.axis != Digit::kBroadcast) {
      const Expr value = pool.with(Op::Rem, pool.with(Op::Div, number, below), digit.size);
      coordinates[digit.axis] = pool.add(coordinates[digit.axis], pool.with(Op::Mul, value, digit.stride));
    }
    below *= digit.size;
  }
}

bool has_extents(const Graph& graph, ViewId view) {
  return graph[graph[view].buffer].extent == Buffer::Extent::Declared;
}

Type offset_type(const Graph& graph, ViewId view) {
  return address_type(graph[graph[view].buffer].space) == u32 ? i32 : i64;
}

// The conditions below are none where they always hold, as most of a tile's do.
Expr both(ExprPool& pool, Expr a, Expr b) { return !a ? b : !b ? a : pool.both(a, b); }

Expr is_within(ExprPool& pool, Expr index, Expr extent) {
  if (pool[index].range.low >= 0 && pool[index].range.high < pool[extent].range.low) return {};
  const Type type = std::max(pool.type(index), pool.type(extent));
  index = pool.convert(index, type);
  extent = pool.convert(extent, type);
  if (pool[index].range.low >= 0) return pool.apply(Op::Lt, index, extent);
  // A negative index is a large unsigned one.
  const Expr limit = pool.convert(pool.with(Op::Max, extent, 0), unsigned_of(type));
  return pool.apply(Op::Lt, pool.convert(index, unsigned_of(type)), limit);
}

// An index of the parent's last axis, for the first and for the last byte of a reinterpreted element.
std::pair<Expr, Expr> covered(ExprPool& pool, Expr index, uint32_t size, uint32_t parent_size) {
  if (size <= parent_size) {
    const Expr holder = pool.with(Op::Div, index, parent_size / size);
    return {holder, holder};
  }
  const Expr first = pool.with(Op::Mul, index, size / parent_size);
  return {first, pool.with(Op::Add, first, size / parent_size - 1)};
}

Expr is_inside_view(Graph& graph, ViewId id, std::vector<Expr>& indices);

// Whether an element of a view, which is inside the view's own extents, is inside those of its ancestors. It
// uses the indices up.
Expr is_inside_ancestors(Graph& graph, ViewId id, std::vector<Expr>& indices) {
  ExprPool& pool = graph.exprs;
  const View& view = graph[id];
  if (!view.parent) return {};
  const IndexMap& map = graph[view.map];

  if (const auto* slice = std::get_if<maps::Slice>(&map.how)) {
    add_starts(graph, map, *slice, indices);
    return is_inside_view(graph, view.parent, indices);
  }

  if (std::holds_alternative<maps::Reinterpret>(map.how)) {
    if (pool.type(graph[map.to.back()].size) == i64) indices.back() = pool.convert(indices.back(), i64);
    const auto [first, last] =
        covered(pool, indices.back(), size_of(view.element), size_of(graph[view.parent].element));
    std::vector<Expr> of_last = indices;
    indices.back() = first;
    of_last.back() = last;
    const Expr starts_inside = is_inside_ancestors(graph, view.parent, indices);
    return first == last ? starts_inside
                         : both(pool, starts_inside, is_inside_ancestors(graph, view.parent, of_last));
  }

  Expr inside;
  if (std::holds_alternative<maps::Reshape>(map.how) &&
      count_of(graph, map.from) != count_of(graph, map.to)) {
    const Expr flat = flatten(graph, map.from, indices);
    inside = is_within(pool, flat, count_of(graph, map.to));
  }
  indices = follow(graph, view.map, indices);
  return both(pool, inside, is_inside_ancestors(graph, view.parent, indices));
}

Expr is_inside_view(Graph& graph, ViewId id, std::vector<Expr>& indices) {
  ExprPool& pool = graph.exprs;
  const std::vector<DimensionId>& axes = graph[graph[id].map].from;
  Expr inside;
  for (size_t i = 0; i < indices.size(); ++i) {
    indices[i] = as_index(pool, indices[i]);
    const Expr within = is_within(pool, indices[i], graph[axes[i]].size);
    if (within && !spans_parent(graph, id, i)) inside = both(pool, inside, within);
  }
  return both(pool, inside, is_inside_ancestors(graph, id, indices));
}

// An index that is inside its extent did not wrap when a positive constant was added to it, so the constant
// can be added after the widening, where it may become a load's offset.
Expr widen_index(ExprPool& pool, Expr index, Type type) {
  const Expression x = pool[index];
  if (x.op != Op::Add || x.type != i32 || pool.as_integer(x.operand[1]).value_or(0) <= 0)
    return pool.convert(index, type);
  const Expr rest = pool.convert(x.operand[0], type);
  return pool.add(rest, pool.convert(x.operand[1], type));
}

}  // namespace

std::vector<Expr> follow(Graph& graph, MapId id, std::span<const Expr> indices) {
  const IndexMap& map = graph[id];
  using Indices = std::vector<Expr>;
  return std::visit(
      Overloaded{
          [&](const maps::Slice& slice) {
            Indices moved(indices.begin(), indices.end());
            add_starts(graph, map, slice, moved);
            return moved;
          },
          [&](const maps::Transpose&) {
            Indices swapped(indices.begin(), indices.end());
            std::swap(swapped.back(), swapped[swapped.size() - 2]);
            return swapped;
          },
          [&](const maps::Reshape&) { return split(graph, map.to, flatten(graph, map.from, indices)); },
          [&](const maps::Distribute& how) {
            Indices coordinates(map.to.size(), graph.exprs.integer(i32, 0));
            add_digits(graph.exprs, how.layout.threads, indices[0], coordinates);
            add_digits(graph.exprs, how.layout.registers, indices[1], coordinates);
            return coordinates;
          },
          [](const auto&) -> Indices { throw InternalError("this map leads to bytes, not to indices"); }},
      map.how);
}

Expr is_inside(Graph& graph, ViewId view, std::span<const Expr> indices) {
  std::vector<Expr> moving(indices.begin(), indices.end());
  const Expr inside = has_extents(graph, view) ? is_inside_view(graph, view, moving) : Expr{};
  return inside ? inside : graph.exprs.truth(true);
}

Strides strides_of(Graph& graph, ViewId id) {
  ExprPool& pool = graph.exprs;
  const View& view = graph[id];
  const Type type = offset_type(graph, id);
  Strides strides = view.parent ? strides_of(graph, view.parent) : Strides{pool.integer(type, 0)};
  std::vector<Expr>& steps = strides.steps;
  std::visit(
      Overloaded{[&](const maps::Strided& how) {
                   steps.reserve(how.strides.size());
                   for (const Expr stride : how.strides) {
                     steps.push_back(pool.with(Op::Mul, pool.convert(stride, type), size_of(view.element)));
                   }
                 },
                 [&](const maps::Slice& how) {
                   size_t kept = 0;
                   for (size_t axis = 0; axis < how.starts.size(); ++axis) {
                     const Expr start = how.kept[axis] ? pool.convert(how.starts[axis], type)
                                                       : widen_index(pool, how.starts[axis], type);
                     strides.base = pool.add(strides.base, pool.mul(start, steps[axis]));
                     if (how.kept[axis]) steps[kept++] = steps[axis];
                   }
                   steps.resize(kept);
                 },
                 [&](const maps::Transpose&) { std::swap(steps.back(), steps[steps.size() - 2]); },
                 [&](const maps::Reshape&) {
                   steps = reshaped_steps(graph, view.parent, strides, extents_of(graph, id));
                 },
                 [&](const maps::Reinterpret&) { steps.back() = pool.integer(type, size_of(view.element)); },
                 [](const maps::Distribute&) { throw InternalError("a view cannot be a distribution"); }},
      graph[view.map].how);
  return strides;
}

Expr offset_of(Graph& graph, ViewId view, std::span<const Expr> indices) {
  ExprPool& pool = graph.exprs;
  if (!has_extents(graph, view)) return pool.convert(indices[0], offset_type(graph, view));
  const Strides strides = strides_of(graph, view);
  Expr offset = strides.base;
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    offset =
        pool.add(offset, pool.mul(widen_index(pool, indices[axis], pool.type(offset)), strides.steps[axis]));
  }
  return offset;
}

}  // namespace heddle
