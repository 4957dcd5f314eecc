// What Hopper's engines need to know of a view: the tensor cores of one in shared memory, and the copy engine
// of a copy. Tile lowering asks whether they can take it, and the back end asks how.
#pragma once

#include <optional>
#include <vector>

#include "heddle/graph.hpp"

namespace heddle::tiles {

/// Where an operand of a warpgroup's product lies in shared memory, as seen from its first element.
struct MatrixDescriptor {
  uint32_t panel_bytes = 0;     // 32, 64 or 128: the width that its swizzle mixes
  uint32_t next_panel = 0;      // bytes from one panel to the next
  uint32_t next_rows = 0;       // bytes from eight rows to the next eight
  bool is_transposed = false;   // its rows run along m or n, and not along k
  std::vector<uint32_t> steps;  // the bytes to each 16 of k
};

/// Whether a matrix surely lies inside all that it came from. Neither engine minds the bounds of shared
/// memory.
bool is_wholly_inside(Graph& graph, ViewId view);

/// None where the tensor cores cannot read the view, or that cannot be shown.
std::optional<MatrixDescriptor> describe_operand(Graph& graph, ViewId view, int k_axis);

/// A tile's copy as boxes of a tensor, one for each panel in shared memory.
struct Boxes {
  std::vector<Expr> corner;  // of the first, on each axis of the tensor; i32
  Shape extents;             // of each, likewise
  uint32_t count = 1;        // along the last axis
  uint32_t bytes = 0;        // of each; they follow one another in shared memory
};

/// None where the copy engine cannot fill the one view from the other. It takes on trust the alignments that
/// are not constant.
std::optional<Boxes> boxes_of(Graph& graph, const ops::CopyTile& copy);

}  // namespace heddle::tiles
