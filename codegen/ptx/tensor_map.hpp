// A tensor as Hopper's copy engine sees it. The driver's encoding is not documented, so a launch packs this
// one. The simulator reads it as it is, and a GPU's launcher has the driver encode it.
#pragma once

#include <array>
#include <cstdint>

namespace heddle::ptx {

/// Its axes begin with the contiguous one. The numbers are those of `tensormap.replace`.
struct TensorMap {
  static constexpr uint32_t kMostRank = 5;
  static constexpr uint32_t kAlignment = 64;

  uint64_t address;
  std::array<uint64_t, kMostRank - 1> strides;  // in bytes, from the second axis on
  std::array<uint32_t, kMostRank> extents, box, steps;
  uint32_t last_axis, type, interleave, swizzle, fill;
  uint64_t spare;
};
static_assert(sizeof(TensorMap) == 128);

}  // namespace heddle::ptx
