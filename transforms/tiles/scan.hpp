#pragma once

#include "tiles/elements.hpp"

namespace heddle::tiles {

/// The prefix sums of a tile that is held in `layout`, at the same points.
std::vector<Expr> lower_scan(Graph& graph, BlockWriter& out, TileMemory& memory, Elements& elements,
                             uint32_t wave_size, const ops::Scan& op, const Layout& layout, Fragment tile);

}  // namespace heddle::tiles
