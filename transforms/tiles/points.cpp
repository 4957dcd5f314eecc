#include "tiles/points.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <tuple>
#include <utility>

#include "expression/displaced.hpp"
#include "heddle/views.hpp"
#include "tiles/layouts.hpp"
#include "tiles/packing.hpp"

namespace heddle::tiles {
namespace {

Expr owner_test(Graph& graph, Expr thread, const Layout& layout) {
  ExprPool& pool = graph.exprs;
  Expr is_owner = pool.with(Op::Lt, thread, static_cast<int64_t>(count_of(layout.threads)));
  int64_t below = 1;
  for (auto digit = layout.threads.begin(); digit != layout.threads.end();) {
    int64_t repeats = 1;  // neighbouring digits that repeat take one test
    for (; digit != layout.threads.end() && digit->axis == Digit::kBroadcast; ++digit) repeats *= digit->size;
    if (repeats > 1) {
      const Expr value = pool.with(Op::Rem, pool.with(Op::Div, thread, below), repeats);
      is_owner = pool.both(is_owner, pool.with(Op::Eq, value, 0));
    }
    below *= repeats;
    if (digit != layout.threads.end()) below *= digit++->size;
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

// The quotient and the remainder. The elements of an aligned run share one division, and stay a run.
std::pair<Expr, Expr> divided(ExprPool& pool, Expr number, uint32_t divisor) {
  const auto [stem, distance] = displaced(pool, number);
  if (!stem || distance <= 0 || pool[stem].range.low < 0)
    return {pool.with(Op::Div, number, divisor), pool.with(Op::Rem, number, divisor)};
  const int64_t run = int64_t{1} << std::min<int>(pool[stem].trailing_zeros, std::countr_zero(divisor));
  const Expr start = pool.with(Op::Add, stem, distance % divisor / run * run);
  return {pool.with(Op::Add, pool.with(Op::Div, start, divisor), distance / divisor),
          pool.with(Op::Add, pool.with(Op::Rem, start, divisor), distance % run)};
}

void write_reshaped(ExprPool& pool, std::span<const Expr> point, const Shape& from, const Shape& to,
                    std::span<Expr> out) {
  Expr flat = point[0];
  for (size_t axis = 1; axis < from.size(); ++axis)
    flat = pool.add(pool.with(Op::Mul, flat, from[axis]), point[axis]);
  for (size_t axis = to.size(); axis-- > 1;) {
    std::tie(flat, out[axis]) = divided(pool, flat, to[axis]);
  }
  out[0] = flat;
}

// A thread's points have few different coordinates on any one axis, so the latest sums are remembered.
void shift(ExprPool& pool, std::span<Expr> coordinates, size_t rank, size_t axis, int64_t by) {
  if (by == 0) return;
  const Expr distance = pool.integer(i32, by);
  std::array<std::pair<Expr, Expr>, 32> sums;
  for (size_t i = axis; i < coordinates.size(); i += rank) {
    auto& [from, to] = sums[coordinates[i].index % sums.size()];
    if (std::exchange(from, coordinates[i]) != coordinates[i]) to = pool.add(coordinates[i], distance);
    coordinates[i] = to;
  }
}

// Finds points by their coordinates, in an open-addressed table of their numbers.
class PointTable {
 public:
  static constexpr uint32_t kAbsent = UINT32_MAX;

  explicit PointTable(const Points& points)
      : points_(points), slots_(std::bit_ceil(4 * points.size()), kAbsent) {}

  // Whether no equal point was added before.
  bool add(uint32_t number) {
    uint32_t& slot = (*this)[points_[number]];
    if (slot == kAbsent) slot = number;
    return slot == number;
  }

  uint32_t& operator[](std::span<const Expr> point) {
    uint64_t hash = 0;
    for (const Expr coordinate : point) hash = (hash + coordinate.index) * 0x9E3779B97F4A7C15;
    const size_t mask = slots_.size() - 1;
    size_t at = hash >> 32 & mask;
    while (slots_[at] != kAbsent && !std::ranges::equal(points_[slots_[at]], point)) at = (at + 1) & mask;
    return slots_[at];
  }

 private:
  const Points& points_;
  std::vector<uint32_t> slots_;
};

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
  coordinates.reserve(registers * shape.size());
  for (const Digit& digit : layout.registers) {
    const size_t count = coordinates.size();
    for (int64_t value = 1; value < digit.size; ++value) {
      const size_t start = coordinates.size();
      coordinates.resize(start + count);
      std::copy_n(coordinates.data(), count, coordinates.data() + start);
      shift(pool, std::span(coordinates).subspan(start), shape.size(), digit.axis, value * digit.stride);
    }
  }
  return fragment;
}

}  // namespace

Fragment Spreader::operator()(const Layout& layout, const Shape& shape) {
  constexpr size_t kMostKept = 32;
  for (const Known& known : known_) {
    if (known.shape == shape && known.layout == layout) return known.fragment;
  }
  if (known_.size() == kMostKept) known_.clear();
  known_.push_back({layout, shape, spread(graph_, layout, shape)});
  return known_.back().fragment;
}

Points shifted(ExprPool& pool, Points points, size_t axis, int64_t by) {
  shift(pool, points.coordinates, points.rank, axis, by);
  return points;
}

std::optional<std::vector<int>> operand_axes(const ExprPool& pool, Expr e, Expr operand) {
  const Shape& shape = pool.shape(e);
  const Shape& inner = pool.shape(operand);
  if (pool[e].op == Op::Reshape) return reshaped_axes(shape, inner);

  std::vector<int> axes(shape.size(), Digit::kBroadcast);
  const size_t added = shape.size() - inner.size();
  for (size_t axis = 0; axis < inner.size(); ++axis) {
    if (pool[e].op == Op::Transpose || changes_packing(pool[e].op) || inner[axis] == shape[added + axis])
      axes[added + axis] = static_cast<int>(axis);
  }
  if (pool[e].op == Op::Transpose) std::swap(axes.back(), axes[axes.size() - 2]);
  return axes;
}

Points operand_points(ExprPool& pool, Expr e, Expr operand, const Points& points) {
  if (changes_packing(pool[e].op)) return packing_points(pool, e, points);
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
  PointTable table(held);
  for (uint32_t i = 0, count = held.size(); i < count; ++i) table.add(i);
  std::vector<Expr> picked(wanted.size());
  for (size_t i = 0; i < picked.size(); ++i) {
    const uint32_t found = table[wanted[i]];
    if (found == PointTable::kAbsent) return std::nullopt;
    picked[i] = values[found];
  }
  return picked;
}

Points distinct(const Points& points) {
  PointTable table(points);
  Points result{points.rank};
  result.coordinates.reserve(points.coordinates.size());
  for (uint32_t i = 0, count = points.size(); i < count; ++i) {
    if (!table.add(i)) continue;
    for (const Expr coordinate : points[i]) result.coordinates.push_back(coordinate);
  }
  return result;
}

}  // namespace heddle::tiles
