#pragma once

#include "heddle/signature.hpp"

namespace heddle::runtime {

struct PlacedTensor {
  uint64_t address = 0;
  uint32_t element_bytes = 1;
  const Geometry& geometry;
};

/// Whether two tensors have a byte in common. Interleaved ones, such as the halves of a matrix, do not. Where
/// the strides are so tangled that the search gives up, the answer is yes.
bool may_overlap(const PlacedTensor& a, const PlacedTensor& b);

}  // namespace heddle::runtime
