// Pack and Unpack, point by point. Each element of either is made from one or two of its operand.
#pragma once

#include "tiles/points.hpp"

namespace heddle::tiles {

constexpr bool changes_packing(Op op) { return op == Op::Pack || op == Op::Unpack; }

/// The points of its operand that `e` needs: the same number of them, in a row, for each of its own.
Points packing_points(ExprPool& pool, Expr e, const Points& points);
/// The elements of `e`, from those of its operand at the points above.
std::vector<Expr> change_packing(ExprPool& pool, Expr e, const Points& points, std::span<const Expr> parts);

}  // namespace heddle::tiles
