#pragma once

#include "tiles/elements.hpp"
#include "tiles/layouts.hpp"

namespace heddle::tiles {

/// Adds `a @ b` to `sum`, with matrix instructions where there is a `product` layout, which is then the
/// sum's. `operands` are the layouts in which a and b are worked out if they must go through shared memory.
void lower_product(Graph& graph, BlockWriter& out, TileMemory& memory, Elements& elements,
                   const ops::MatMul& op, std::span<const Layout> operands, const ProductLayout* product,
                   Fragment& sum);

}  // namespace heddle::tiles
