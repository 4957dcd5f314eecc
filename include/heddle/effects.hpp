// Which buffers may share bytes, and what one node may do to memory. Each answer errs on the safe side.
#pragma once

#include "heddle/graph.hpp"

namespace heddle {

/// Whether a buffer's life begins at a Declare node: a shared or private one of declared extent.
inline bool needs_declare(const Buffer& buffer) {
  return buffer.extent == Buffer::Extent::Declared &&
         (buffer.space == Space::Shared || buffer.space == Space::Private);
}

/// Whether two buffers may have a byte in common. Placed buffers have where their offsets say so.
bool may_alias(const Graph& graph, BufferId a, BufferId b);

/// Whether an Opaque with these effects may write in a space.
bool may_write(const Effects& effects, Space space);

/// Whether a node writes the view that `view_of` gives.
bool writes_view(const Node& node);

/// Whether it is an Atomic, or a tile of them.
inline bool is_atomic(const Node& node) { return node.as<ops::Atomic>() || node.as<ops::AtomicTile>(); }

/// The tile that a LoadTile or a Gather gives, and the one that a StoreTile or a Scatter takes; else none.
Expr loaded_tile(const Node& node);
Expr stored_tile(const Node& node);

// These three ask about a node itself, and not about its blocks.

/// Through any buffer, or as an Opaque.
bool may_read(const Graph& graph, const Node& node, BufferId buffer);
bool may_write(const Graph& graph, const Node& node, BufferId buffer);
/// Whether the writes of other threads may show after it, though it is no Barrier: a Fence, an ordered load,
/// an atomic that acquires, or a pinned Opaque that touches memory.
bool synchronises(const Node& node);

inline bool is_collective_fence(const Node& node) {
  const auto* fence = node.as<ops::Fence>();
  return fence != nullptr && fence->collective;
}

}  // namespace heddle
