// Growing the coordinate graph, and walking it. Mistakes throw an Error that has no location.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "heddle/graph.hpp"

namespace heddle {

/// Adds a tensor and its parameter. Extents and strides are integers of any types; no strides means
/// row-major.
BufferId add_tensor(Graph& graph, std::string name, Type element, std::span<const Expr> extents,
                    std::span<const Expr> strides = {}, Place place = {});
/// Adds a row-major shared buffer, which still needs its Declare node.
BufferId add_shared(Graph& graph, std::string name, Type element, const Shape& shape, Place place = {});
/// Adds a buffer of u8 that is no parameter yet. A shared or private one of declared extent needs its
/// Declare.
BufferId add_bytes(Graph& graph, std::string name, Space space, Buffer::Extent extent, uint64_t bytes = 0,
                   Place place = {});

/// `start +: length`, or with no length a plain index, which drops the axis.
struct Subscript {
  Expr start;
  Expr length;
};
ViewId slice(Graph& graph, ViewId parent, std::span<const Subscript> subscripts);
ViewId transpose(Graph& graph, ViewId parent);
ViewId reshape(Graph& graph, ViewId parent, std::span<const Expr> extents);
ViewId reinterpret(Graph& graph, ViewId parent, Type element);

/// Adds the map from (thread, register) to the axes of a tile.
MapId distribute(Graph& graph, const Layout& layout, const Shape& shape);

std::vector<Expr> extents_of(const Graph& graph, ViewId view);
/// The extents, if all are constant.
std::optional<Shape> shape_of(const Graph& graph, ViewId view);
/// Of the tile that it makes, if the axes that it does not index have constant extents.
std::optional<Shape> shape_of(const Graph& graph, const Selection& selection);
uint64_t shared_size(const Graph& graph, BufferId buffer);
/// Visits the starts, extents and strides on the path from a view to memory.
void for_each_expr(const Graph& graph, ViewId view, const std::function<void(Expr)>& visit);

// The walks add expressions to the pool, and change nothing else.

/// Follows a Slice, Transpose, Reshape or Distribute: from indices on `from` to indices on `to`.
std::vector<Expr> follow(Graph& graph, MapId map, std::span<const Expr> indices);

/// Whether an element is inside its view, and inside all that the view came from.
Expr is_inside(Graph& graph, ViewId view, std::span<const Expr> indices);

/// A view as a linear function into its buffer. All count bytes: i64 in a tensor, i32 in shared memory.
struct Strides {
  Expr base;
  std::vector<Expr> steps;
};
Strides strides_of(Graph& graph, ViewId view);

/// The bytes from the start of the buffer to an element. It is only right for an element that is inside.
Expr offset_of(Graph& graph, ViewId view, std::span<const Expr> indices);

}  // namespace heddle
