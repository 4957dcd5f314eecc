#pragma once

#include "tiles/elements.hpp"
#include "tiles/layouts.hpp"

namespace heddle::tiles {

struct ProductPlan {
  const ProductLayout* layout = nullptr;  // the sum's, where there is a matrix instruction
  std::span<const Layout> operands;       // in which its factors are worked out if they must be staged
  std::array<ViewId, kFactors> staged;    // where they are staged already
};

/// Adds `a @ b` to `sum`.
void lower_product(Graph& graph, const Target& target, BlockWriter& out, TileMemory& memory,
                   Elements& elements, const ops::MatMul& op, const ProductPlan& plan, Fragment& sum);

}  // namespace heddle::tiles
