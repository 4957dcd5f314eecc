// What a copy to shared memory, or a warpgroup's product from there, needs beside its own address.
#pragma once

#include "linear.hpp"
#include "linear/addresses.hpp"

namespace heddle::linear {

struct Staging {
  Address source;  // of a Copy, or of a product's `a` if that is a view
  WarpgroupProduct product;

  // Of a bulk copy.
  TensorMapArgument map;
  std::vector<Expr> corner;  // of its first box, the last axis first
  uint32_t boxes = 0;
  uint32_t box_width = 0;  // in elements
};

/// Throws for views that the hardware cannot take. Adds expressions to the pool.
Staging describe_staging(Graph& graph, const Node& node, AddressMaker& make);

}  // namespace heddle::linear
