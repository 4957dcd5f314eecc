// Pack and Unpack, point by point. Each element of either is made from one or two of its operand.
#pragma once

#include "tiles/points.hpp"

namespace heddle::tiles {

constexpr bool changes_packing(Op op) { return op == Op::Pack || op == Op::Unpack; }

/// Along one axis, each `from` elements of a tile stand for `to` of another.
struct Stretch {
  int axis = Digit::kBroadcast;
  uint32_t from = 1, to = 1;

  auto operator<=>(const Stretch&) const = default;
  Stretch inverse() const { return {axis, to, from}; }
  /// The layout of the other that keeps them in their threads, if no thread has only a part of such a group.
  std::optional<Layout> of(Layout layout) const;
};
Stretch stretch_to_operand(const ExprPool& pool, Expr e, int axis);

/// The points of its operand that `e` needs: the same number of them, in a row, for each of its own.
Points packing_points(ExprPool& pool, Expr e, const Points& points);
/// The elements of `e`, from those of its operand at the points above.
std::vector<Expr> change_packing(ExprPool& pool, Expr e, const Points& points, std::span<const Expr> parts);

}  // namespace heddle::tiles
