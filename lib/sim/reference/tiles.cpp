// The interpreter's operations on the elements of tiles.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "sim/reference/interpreter.hpp"

namespace heddle::sim::reference {

void Interpreter::execute(const ops::Collect& op) {
  const Values& own = expressions_[op.value];
  expressions_.define(op.result) = own;
}

void Interpreter::execute(const ops::Take& op) {
  const ExprPool& pool = graph_.exprs;
  const Shape& shape = pool.shape(op.tile);
  const bool gives_tile = pool[op.result].is_tile();
  const Values& tile = expressions_[op.tile];
  std::vector<const Values*> indices;
  indices.reserve(op.indices.size());
  for (const Expr index : op.indices) indices.push_back(&expressions_[index]);
  Values& result = expressions_.define(op.result);

  std::vector<int64_t> point(shape.size());
  const auto take = [&](size_t place, uint32_t thread) {
    uint64_t flat = 0;
    bool inside = true;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (const Unwritten unwritten = indices[axis]->unwritten(place))
        fault(thread, "reads a tile at an index made from", unwritten);
      point[axis] = Scalar{pool.type(op.indices[axis]), (*indices[axis])[place]}.as_integer();
      inside = inside && point[axis] >= 0 && point[axis] < shape[axis];
      flat = flat * shape[axis] + static_cast<uint64_t>(point[axis]);
    }
    if (inside) return result.copy(place, tile, flat);
    if (gives_tile) return result.set(place, 0, {Unwritten::all_of(pool.type(op.tile)), node_.index});
    fault(thread, fmt::format("reads element [{}] of a tile out of bounds: it is outside the extent{} [{}]",
                              fmt::join(point, ", "), shape.size() == 1 ? "" : "s", fmt::join(shape, ", ")));
  };
  if (gives_tile || std::ranges::all_of(indices, &Values::is_single)) {
    result.reset(element_count(pool.shape(op.result)));
    for (size_t place = 0; place < result.size(); ++place) take(place, active()[0]);
  } else {
    result.reset(graph_.thread_count());
    for (const uint32_t thread : active()) take(thread, thread);
  }
  count_steps(result.size());
}

void Interpreter::execute(const ops::Scan& op) {
  const Shape& shape = graph_.exprs.shape(op.tile);
  const Values& tile = expressions_[op.tile];
  scan(graph_.exprs.type(op.tile), shape, op.axis, tile, expressions_.define(op.result));
  count_steps(element_count(shape));
}

}  // namespace heddle::sim::reference
