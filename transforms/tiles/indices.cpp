// The elements of a gathered row get the same index expressions, and differ only by constants along the
// sliced axes. So they form runs, and move in wide accesses, just as those of a slice do.
#include "tiles/indices.hpp"

#include <algorithm>

#include "coordinates/index.hpp"

namespace heddle::tiles {
namespace {

Points first_axes(const Points& points, size_t rank) {
  Points result{rank};
  result.coordinates.reserve(rank * points.size());
  for (size_t i = 0; i < points.size(); ++i)
    std::ranges::copy(points[i].first(rank), std::back_inserter(result.coordinates));
  return result;
}

// A layout may reach past the extents, where an index tile holds anything.
Expr or_outside(ExprPool& pool, Expr index, std::span<const Expr> point, const Shape& shape) {
  Expr inside = pool.truth(true);
  for (size_t axis = 0; axis < shape.size(); ++axis)
    inside = pool.both(inside, pool.with(Op::Lt, point[axis], shape[axis]));
  return pool.select(inside, index, pool.integer(pool.type(index), -1));
}

}  // namespace

Points selected_points(Graph& graph, Elements& elements, const Selection& selection, const Points& points) {
  if (selection.axes.empty()) return points;
  ExprPool& pool = graph.exprs;
  const Shape& shape = pool.shape(selection.indices[0]);
  const Points rows = first_axes(points, shape.size()), once = distinct(rows);
  const size_t rank = graph[graph[selection.view].map].from.size();
  Points result{rank, std::vector<Expr>(rank * points.size())};
  size_t picked = 0, sliced = shape.size();
  for (uint32_t axis = 0; axis < rank; ++axis) {
    if (!std::ranges::binary_search(selection.axes, axis)) {
      for (size_t i = 0; i < points.size(); ++i) result.coordinates[i * rank + axis] = points[i][sliced];
      ++sliced;
      continue;
    }
    std::vector<Expr> indices = elements.at(selection.indices[picked], once);
    for (size_t i = 0; i < indices.size(); ++i) {
      indices[i] = as_index(pool, indices[i]);
      if (picked == 0) indices[i] = or_outside(pool, indices[i], once[i], shape);
    }
    indices = pick(rows, once, indices).value();
    for (size_t i = 0; i < points.size(); ++i) result.coordinates[i * rank + axis] = indices[i];
    ++picked;
  }
  return result;
}

Points taken_points(ExprPool& pool, Elements& elements, const ops::Take& op, const Points& points) {
  const size_t rank = op.indices.size(), count = std::max<size_t>(points.size(), 1);
  Points result{rank, std::vector<Expr>(rank * count)};
  for (size_t axis = 0; axis < rank; ++axis) {
    const Expr index = op.indices[axis];
    const std::vector<Expr> values = pool[index].is_tile() ? elements.at(index, points) : std::vector{index};
    for (size_t i = 0; i < count; ++i) result.coordinates[i * rank + axis] = pool.convert(values[i], i32);
  }
  return result;
}

}  // namespace heddle::tiles
