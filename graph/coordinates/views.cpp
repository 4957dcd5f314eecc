// Grows the coordinate graph.
#include "heddle/views.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "coordinates/index.hpp"
#include "expression/bounds.hpp"
#include "narrow.hpp"

namespace heddle {
namespace {

std::vector<DimensionId> add_axes(Graph& graph, std::span<const Expr> extents) {
  std::vector<DimensionId> axes;
  axes.reserve(extents.size());
  for (const Expr extent : extents)
    axes.push_back(graph.coordinates.dimensions.add({Dimension::Kind::Axis, extent}));
  return axes;
}

std::vector<Expr> constants(ExprPool& pool, const Shape& shape) {
  std::vector<Expr> extents;
  extents.reserve(shape.size());
  for (const uint32_t extent : shape) extents.push_back(as_index(pool, pool.integer(u32, extent)));
  return extents;
}

Expr as_scalar_index(ExprPool& pool, Expr integer) {
  if (pool[integer].is_tile()) throw Error("an index or an extent cannot be a tile");
  return as_index(pool, integer);
}

std::vector<Expr> as_extents(ExprPool& pool, std::span<const Expr> integers) {
  std::vector<Expr> extents;
  extents.reserve(integers.size());
  for (const Expr integer : integers) {
    extents.push_back(as_scalar_index(pool, integer));
    if (pool[extents.back()].range.high < 0) throw Error("an extent cannot be negative");
  }
  return extents;
}

std::vector<Expr> row_major(ExprPool& pool, std::span<const Expr> extents) {
  std::vector<Expr> strides(extents.size(), pool.integer(i64, 1));
  for (size_t axis = extents.size(); axis-- > 1;) {
    strides[axis - 1] = pool.mul(strides[axis], pool.convert(extents[axis], i64));
  }
  return strides;
}

BufferId add_buffer(Graph& graph, Buffer buffer, Type element, std::span<const Expr> extents,
                    std::vector<Expr> strides) {
  buffer.alignment = size_of(element);
  const BufferId id = graph.coordinates.buffers.add(std::move(buffer));
  graph[id].view =
      add_view(graph, {id, element, {}, {}, graph[id].name}, extents, maps::Strided{std::move(strides)});
  return id;
}

View child_of(const Graph& graph, ViewId parent) {
  if (const Buffer& buffer = graph[graph[parent].buffer]; buffer.extent != Buffer::Extent::Declared)
    throw Error(fmt::format("'{}' has no extent, so it has no views and no tiles", buffer.name));
  return {graph[parent].buffer, graph[parent].element, parent};
}

std::string_view label(const Graph& graph, ViewId view) {
  return graph[view].name.empty() ? graph[graph[view].buffer].name : graph[view].name;
}

}  // namespace

Expr as_index(ExprPool& pool, Expr integer) {
  const Expression& x = pool[integer];
  if (!is_integer(x.type)) throw Error(not_an_integer("an index or an extent", x.type));
  if (x.type == i32) return integer;
  if (exact_range(i32).holds(exact_range(x))) return pool.convert(integer, i32);
  return pool.convert(x.type == u64 ? pool.with(Op::Min, integer, int64_t{1} << 62) : integer, i64);
}

Expr on_indices(ExprPool& pool, Op op, Expr a, Expr b) {
  const Type type = std::max(pool.type(a), pool.type(b));
  a = pool.convert(a, type);
  return pool.apply(op, a, pool.convert(b, type));
}

ViewId add_view(Graph& graph, View model, std::span<const Expr> extents, decltype(IndexMap::how) how) {
  CoordinateGraph& coordinates = graph.coordinates;
  std::vector<DimensionId> to = model.parent
                                    ? graph[graph[model.parent].map].from
                                    : std::vector{coordinates.dimensions.add({Dimension::Kind::Memory})};
  model.map = coordinates.maps.add({add_axes(graph, extents), std::move(to), std::move(how)});
  return coordinates.views.add(std::move(model));
}

BufferId add_tensor(Graph& graph, std::string name, Type element, std::span<const Expr> extents,
                    std::span<const Expr> strides, Place place) {
  if (!strides.empty() && strides.size() != extents.size()) {
    throw Error(fmt::format("'{}' has {} axes but {} strides", name, extents.size(), strides.size()));
  }
  const std::vector<Expr> sizes = as_extents(graph.exprs, extents);
  std::vector<Expr> steps;
  for (const Expr stride : strides) {
    if (!is_integer(graph.exprs.type(stride))) throw Error("a stride must be an integer");
    steps.push_back(graph.exprs.convert(stride, i64));
  }
  const BufferId id = add_buffer(graph, {.name = name, .place = place}, element, sizes,
                                 strides.empty() ? row_major(graph.exprs, sizes) : steps);
  graph[id].parameter = graph.parameters.add({std::move(name), u64, place, id});
  return id;
}

BufferId add_shared(Graph& graph, std::string name, Type element, const Shape& shape, Place place) {
  const uint64_t count = element_count(shape);
  if (count == 0 || count > INT32_MAX / size_of(element)) {
    throw Error(fmt::format("shared buffer '{}' is {}", name,
                            count == 0 ? "empty" : "far larger than any shared memory"));
  }
  const std::vector<Expr> extents = constants(graph.exprs, shape);
  return add_buffer(graph, {.name = std::move(name), .space = Space::Shared, .place = place}, element,
                    extents, row_major(graph.exprs, extents));
}

BufferId add_bytes(Graph& graph, std::string name, Space space, Buffer::Extent extent, uint64_t bytes,
                   Place place) {
  const Type index = address_type(space) == u32 ? i32 : i64;
  if (bytes > greatest_of(index)) throw Error(fmt::format("'{}' is far larger than any memory", name));
  const uint64_t size = extent == Buffer::Extent::Declared ? bytes : greatest_of(index);
  const std::array extents{graph.exprs.constant({index, size})};
  return add_buffer(graph, {.name = std::move(name), .space = space, .place = place, .extent = extent}, u8,
                    extents, row_major(graph.exprs, extents));
}

ViewId slice(Graph& graph, ViewId parent, std::span<const Subscript> subscripts) {
  const size_t rank = graph[graph[parent].map].from.size();
  if (subscripts.size() != rank) {
    throw Error(fmt::format("'{}' has {} {}, but is given {}", label(graph, parent), rank,
                            rank == 1 ? "axis" : "axes", subscripts.size()));
  }
  maps::Slice how;
  std::vector<Expr> lengths;
  for (const Subscript& subscript : subscripts) {
    how.starts.push_back(as_scalar_index(graph.exprs, subscript.start));
    how.kept.push_back(bool{subscript.length});
    if (subscript.length) lengths.push_back(subscript.length);
  }
  return add_view(graph, child_of(graph, parent), as_extents(graph.exprs, lengths), std::move(how));
}

ViewId transpose(Graph& graph, ViewId parent) {
  std::vector<Expr> extents = extents_of(graph, parent);
  if (extents.size() < 2)
    throw Error(fmt::format("transpose needs two axes or more, and '{}' has fewer", label(graph, parent)));
  std::swap(extents.back(), extents[extents.size() - 2]);
  return add_view(graph, child_of(graph, parent), extents, maps::Transpose{});
}

ViewId reshape(Graph& graph, ViewId parent, std::span<const Expr> extents) {
  const std::vector<Expr> sizes = as_extents(graph.exprs, extents);
  if (sizes.empty()) throw Error("reshape needs at least one extent");
  const ViewId view = add_view(graph, child_of(graph, parent), sizes, maps::Reshape{});
  const std::optional<Shape> before = shape_of(graph, parent);
  const std::optional<Shape> after = shape_of(graph, view);
  if (before && after && element_count(*before) != element_count(*after)) {
    throw Error(fmt::format("cannot reshape the {} elements of '{}' to {}", element_count(*before),
                            label(graph, parent), element_count(*after)));
  }
  strides_of(graph, view);  // throws where there are none
  return view;
}

ViewId reinterpret(Graph& graph, ViewId parent, Type element) {
  ExprPool& pool = graph.exprs;
  std::vector<Expr> extents = extents_of(graph, parent);
  const uint32_t from = size_of(graph[parent].element);
  const uint32_t to = size_of(element);
  if (extents.empty() || !pool.is(strides_of(graph, parent).steps.back(), from)) {
    throw Error(
        fmt::format("cannot reinterpret '{}': its last axis must have a stride of 1", label(graph, parent)));
  }
  Expr& last = extents.back();
  if (to > from) {
    if (pool.as_integer(last).value_or(0) % (to / from) != 0) {
      throw Error(fmt::format("cannot reinterpret '{}': its last axis is not a whole number of {}",
                              label(graph, parent), name_of(element)));
    }
    last = pool.with(Op::Div, last, to / from);
  } else {
    last = as_index(pool, pool.with(Op::Mul, pool.convert(last, i64), from / to));
  }
  View model = child_of(graph, parent);
  model.element = element;
  return add_view(graph, std::move(model), extents, maps::Reinterpret{});
}

MapId distribute(Graph& graph, const Layout& layout, const Shape& shape) {
  const auto add = [&](Dimension::Kind kind, const std::vector<Digit>& digits) {
    const auto size = static_cast<int64_t>(count_of(digits));
    return graph.coordinates.dimensions.add({kind, graph.exprs.integer(i32, size)});
  };
  return graph.coordinates.maps.add(
      {{add(Dimension::Kind::Thread, layout.threads), add(Dimension::Kind::Register, layout.registers)},
       add_axes(graph, constants(graph.exprs, shape)),
       maps::Distribute{layout}});
}

std::vector<Expr> extents_of(const Graph& graph, ViewId view) {
  const std::vector<DimensionId>& axes = graph[graph[view].map].from;
  std::vector<Expr> extents;
  extents.reserve(axes.size());
  for (const DimensionId axis : axes) extents.push_back(graph[axis].size);
  return extents;
}

std::optional<Shape> shape_of(const Graph& graph, ViewId view) {
  Shape shape;
  for (const DimensionId axis : graph[graph[view].map].from) {
    const int64_t extent = graph.exprs.as_integer(graph[axis].size).value_or(-1);
    if (extent < 0 || extent > UINT32_MAX) return std::nullopt;
    shape.push_back(static_cast<uint32_t>(extent));
  }
  return shape;
}

std::optional<Shape> shape_of(const Graph& graph, const Selection& selection) {
  Shape shape = selection.indices.empty() ? Shape{} : graph.exprs.shape(selection.indices[0]);
  const std::vector<Expr> extents = extents_of(graph, selection.view);
  for (uint32_t axis = 0; axis < extents.size(); ++axis) {
    if (std::ranges::binary_search(selection.axes, axis)) continue;
    const int64_t extent = graph.exprs.as_integer(extents[axis]).value_or(-1);
    if (extent < 0 || extent > UINT32_MAX) return std::nullopt;
    shape.push_back(static_cast<uint32_t>(extent));
  }
  return shape;
}

bool spans_parent(const Graph& graph, ViewId view, size_t axis) {
  const IndexMap& map = graph[graph[view].map];
  const auto* slice = std::get_if<maps::Slice>(&map.how);
  if (slice == nullptr) return false;
  size_t outer = 0;
  for (size_t kept = 0; !slice->kept[outer] || kept++ < axis;) ++outer;
  return graph[map.from[axis]].size == graph[map.to[outer]].size && graph.exprs.is(slice->starts[outer], 0);
}

uint64_t shared_size(const Graph& graph, BufferId buffer) {
  const ViewId view = graph[buffer].view;
  // A module's variable may be longer than a Shape can say.
  const std::vector<DimensionId>& axes = graph[graph[view].map].from;
  if (axes.size() == 1 && graph[buffer].extent == Buffer::Extent::Declared) {
    const int64_t extent = graph.exprs.as_integer(graph[axes[0]].size).value_or(0);
    return static_cast<uint64_t>(std::max<int64_t>(extent, 0)) * size_of(graph[view].element);
  }
  return element_count(shape_of(graph, view).value_or(Shape{0})) * size_of(graph[view].element);
}

void for_each_expr(const Graph& graph, ViewId view, const std::function<void(Expr)>& visit) {
  for (; view; view = graph[view].parent) {
    const IndexMap& map = graph[graph[view].map];
    for (const DimensionId axis : map.from) visit(graph[axis].size);
    if (const auto* how = std::get_if<maps::Slice>(&map.how))
      std::ranges::for_each(how->starts, std::cref(visit));
    if (const auto* how = std::get_if<maps::Strided>(&map.how))
      std::ranges::for_each(how->strides, std::cref(visit));
  }
}

}  // namespace heddle
