// Indices come in any integer type. The coordinate graph works in i32 and i64.
#pragma once

#include "heddle/graph.hpp"

namespace heddle {

/// The same number as an i32 where it surely fits, and else as an i64. A u64 beyond any extent stays beyond.
Expr as_index(ExprPool& pool, Expr integer);

/// Applies an operation in the wider of two indices' types.
Expr on_indices(ExprPool& pool, Op op, Expr a, Expr b);

/// Whether a view is a slice that takes all of its parent's axis for this one, as that of a gather does.
bool spans_parent(const Graph& graph, ViewId view, size_t axis);

/// Makes a view like `model`, with other extents, parent or map.
ViewId add_view(Graph& graph, View model, std::span<const Expr> extents, decltype(IndexMap::how) how);

}  // namespace heddle
