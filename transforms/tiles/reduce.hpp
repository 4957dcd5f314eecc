#pragma once

#include "tiles/memory.hpp"

namespace heddle::tiles {

/// Reduces a tile that is held in `layout`. Every thread gets the results that belong to its elements; a
/// whole tile's is the fragment's one value.
Fragment lower_reduce(Graph& graph, BlockWriter& out, TileMemory& memory, uint32_t wave_size,
                      const ops::Reduce& op, const Layout& layout, const Fragment& tile);

}  // namespace heddle::tiles
