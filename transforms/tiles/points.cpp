#include "tiles/points.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "heddle/views.hpp"
#include "tiles/layouts.hpp"

namespace heddle::tiles {
namespace {

Expr owner_test(Graph& graph, Expr thread, const Layout& layout) {
  ExprPool& pool = graph.exprs;
  Expr is_owner = pool.with(Op::Lt, thread, static_cast<int64_t>(count_of(layout.threads)));
  int64_t below = 1;
  for (const Digit& digit : layout.threads) {
    if (digit.axis == Digit::kBroadcast) {
      const Expr value = pool.with(Op::Rem, pool.with(Op::Div, thread, below), digit.size);
      is_owner = pool.both(is_owner, pool.with(Op::Eq, value, 0));
    }
    below *= digit.size;
  }
  return is_owner;
}

std::optional<std::vector<int>> reshaped_axes(const Shape& shape, const Shape& operand) {
  std::vector<int> axes(shape.size(), Digit::kBroadcast);
  int next = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    while (operand[next] == 1) ++next;
    if (operand[next] != shape[axis]) return std::nullopt;
    axes[axis] = next++;
  }
  return axes;
}

void write_reshaped(ExprPool& pool, std::span<const Expr> point, const Shape& from, const Shape& to,
                    std::span<Expr> out) {
  Expr flat = point[0];
  for (size_t axis = 1; axis < from.size(); ++axis)
    flat = pool.add(pool.with(Op::Mul, flat, from[axis]), point[axis]);
  for (size_t axis = to.size(); axis-- > 1;) {
    out[axis] = pool.with(Op::Rem, flat, to[axis]);
    flat = pool.with(Op::Div, flat, to[axis]);
  }
  out[0] = flat;
}

// The points' numbers, sorted by their coordinates; equal ones keep their order.
std::vector<size_t> sorted(const Points& points) {
  std::vector<size_t> order(points.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(
      order, [&](size_t a, size_t b) { return std::ranges::lexicographical_compare(points[a], points[b]); });
  return order;
}

}  // namespace

Fragment spread(Graph& graph, const Layout& layout, const Shape& shape) {
  ExprPool& pool = graph.exprs;
  const uint64_t registers = count_of(layout.registers);
  if (registers > kMostRegisters) {
    throw Error(fmt::format(
        "this tile needs {} elements in each thread, and the limit is {}: use more threads or a smaller tile",
        registers, kMostRegisters));
  }
  const Expr thread = graph.flat_thread();
  Fragment fragment{{shape.size(), follow(graph, distribute(graph, layout, shape),
                                          std::array{thread, pool.integer(i32, 0)})},
                    owner_test(graph, thread, layout)};
  // The map is linear in its digits, so the other registers lie at constant distances from the first.
  std::vector<Expr>& coordinates = fragment.points.coordinates;
  for (const Digit& digit : layout.registers) {
    const Points first = fragment.points;
    for (int64_t value = 1; value < digit.size; ++value) {
      const Points next = shifted(pool, first, digit.axis, value * digit.stride);
      coordinates.insert(coordinates.end(), next.coordinates.begin(), next.coordinates.end());
    }
  }
  return fragment;
}

Points shifted(ExprPool& pool, Points points, size_t axis, int64_t by) {
  if (by == 0) return points;
  const Expr distance = pool.integer(i32, by);
  for (size_t i = axis; i < points.coordinates.size(); i += points.rank)
    points.coordinates[i] = pool.add(points.coordinates[i], distance);
  return points;
}

std::optional<std::vector<int>> operand_axes(const ExprPool& pool, Expr e, Expr operand) {
  const Shape& shape = pool.shape(e);
  const Shape& inner = pool.shape(operand);
  if (pool[e].op == Op::Reshape) return reshaped_axes(shape, inner);

  std::vector<int> axes(shape.size(), Digit::kBroadcast);
  const size_t added = shape.size() - inner.size();
  for (size_t axis = 0; axis < inner.size(); ++axis) {
    if (pool[e].op == Op::Transpose || inner[axis] == shape[added + axis])
      axes[added + axis] = static_cast<int>(axis);
  }
  if (pool[e].op == Op::Transpose) std::swap(axes.back(), axes[axes.size() - 2]);
  return axes;
}

Points operand_points(ExprPool& pool, Expr e, Expr operand, const Points& points) {
  const size_t rank = pool.shape(operand).size();
  Points result{rank, std::vector(rank * points.size(), pool.integer(i32, 0))};
  const std::optional<std::vector<int>> axes = operand_axes(pool, e, operand);
  for (size_t i = 0; i < points.size(); ++i) {
    const std::span<Expr> out(result.coordinates.data() + i * rank, rank);
    if (!axes) {
      write_reshaped(pool, points[i], pool.shape(e), pool.shape(operand), out);
      continue;
    }
    for (size_t axis = 0; axis < points.rank; ++axis) {
      if ((*axes)[axis] != Digit::kBroadcast) out[(*axes)[axis]] = points[i][axis];
    }
  }
  return result;
}

std::optional<std::vector<Expr>> pick(const Points& wanted, const Points& held,
                                      const std::vector<Expr>& values) {
  if (wanted == held) return values;
  std::vector<Expr> picked(wanted.size());
  const std::vector<size_t> order = sorted(held);
  for (size_t i = 0; i < wanted.size(); ++i) {
    const auto found = std::ranges::partition_point(
        order, [&](size_t j) { return std::ranges::lexicographical_compare(held[j], wanted[i]); });
    if (found == order.end() || !std::ranges::equal(held[*found], wanted[i])) return std::nullopt;
    picked[i] = values[*found];
  }
  return picked;
}

Points distinct(const Points& points) {
  std::vector<size_t> order = sorted(points);
  const auto repeats = std::ranges::unique(
      order, [&](size_t a, size_t b) { return std::ranges::equal(points[a], points[b]); });
  order.erase(repeats.begin(), repeats.end());
  std::ranges::sort(order);
  Points result{points.rank};
  for (const size_t i : order)
    result.coordinates.insert(result.coordinates.end(), points[i].begin(), points[i].end());
  return result;
}

}  // namespace heddle::tiles
