#pragma once

#include "heddle/views.hpp"

namespace heddle {

/// The steps of a view that has `parent`'s elements under other extents. Throws where it cannot find any.
std::vector<Expr> reshaped_steps(Graph& graph, ViewId parent, const Strides& parent_strides,
                                 std::span<const Expr> extents);

}  // namespace heddle
