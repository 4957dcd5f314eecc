// The operands of matrix instructions in shared memory: their buffers, and the loads that only fetch them.
#pragma once

#include <map>

#include "tiles/layouts.hpp"

namespace heddle::tiles {

/// The shared memory that the kernel's buffers leave for staging, if none of them shares its storage.
uint32_t spare_shared_bytes(const Graph& graph, const Target& target);

/// A matrix of which `axis` is contiguous.
struct OperandShape {
  Shape shape;
  Type type = f16;
  int axis = 1;

  /// The bytes of a row, which is padded to a power of two: 16 or more, but for scales.
  uint32_t pitch() const;
  uint32_t rows() const;
  uint64_t bytes() const { return uint64_t{rows()} * pitch(); }
};

/// Whether the target's matrix instructions can get an operand whose k is not contiguous at no extra cost.
inline bool reads_transposed(const Target& target, Type type) {
  return target.has_matrix_loads && size_of(type) == 2;
}

/// The same for one product's operand, whose other axis has this extent.
inline bool lies_either_way(const Target& target, const ProductLayout& product, Type type, uint32_t extent) {
  return reads_transposed(target, type) && product.has_whole_steps && extent % 8 == 0;
}

/// The swizzle that NVIDIA's tensor cores and copy engine know, for rows of so many bytes.
Swizzle hardware_swizzle(uint32_t pitch, uint32_t rows);

/// A staging buffer for so many operands, swizzled to have no bank conflicts. It needs its Declare.
BufferId add_operand_buffer(Graph& graph, const Target& target, const OperandShape& operand, uint32_t slots,
                            Place place);
ViewId view_of_slot(Graph& graph, BufferId buffer, const OperandShape& operand, Expr slot);

/// The one use of a loaded tile, where that is to be multiplied.
struct OperandUse {
  NodeId product;
  size_t factor = 0;
  bool is_transposed = false;

  /// Of the loaded tile.
  int k_axis() const { return is_transposed ? 1 - k_axis_of(factor) : k_axis_of(factor); }
};
/// By the LoadTile.
std::map<NodeId, OperandUse> find_operand_loads(const Graph& graph);

/// Whether a load from the buffer gives the same wherever in the block it stands.
bool is_steady_in(const Graph& graph, const Block& block, BufferId buffer);

}  // namespace heddle::tiles
