// Turns tiles of indices into the points that they name.
#pragma once

#include "tiles/elements.hpp"

namespace heddle::tiles {

/// The indices in its view of these elements of a Selection. A point outside the tile is outside the view.
Points selected_points(Graph& graph, Elements& elements, const Selection& selection, const Points& points);

/// The points of its operand that these of a Take's result come from. A scalar result needs none.
Points taken_points(ExprPool& pool, Elements& elements, const ops::Take& op, const Points& points = {});

}  // namespace heddle::tiles
