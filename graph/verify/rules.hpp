// Rules that the builder and the verifier both enforce. Each gives what is wrong, or an empty string.
#pragma once

#include <string>

#include "heddle/uniformity.hpp"

namespace heddle::rules {

/// Whether an atomic on a view takes its type from its operand. The bytes that an author counts are elements.
bool holds_raw_bytes(const Graph& graph, ViewId view);

/// Whether the whole workgroup runs a node together, on tiles. To read a tile variable or one element is not
/// that.
bool is_tile_statement(const Graph& graph, const Node& node);
/// Whether the scalars in a node that has tiles are uniform, as far as they must be.
bool has_uniform_scalars(const Graph& graph, const Uniformity& uniformity, const Node& node);

std::string for_load(const Element& from);
std::string for_store(const Graph& graph, const Element& to);
std::string for_atomic(const Graph& graph, const Element& at, AtomicOp op, Type type);
std::string for_atomic(const Graph& graph, const Selection& at, AtomicOp op);
std::string for_opaque(const Graph& graph, const ops::Opaque& op);

// staging_rules.cpp
std::string for_swizzle(const Graph& graph, BufferId buffer);
std::string for_copy(const Graph& graph, const ops::Copy& op);
std::string for_copy(const Graph& graph, const ops::CopyTile& op);
std::string for_matrix_load(const Graph& graph, const ops::LoadMatrices& op);
/// All but its results.
std::string for_warpgroup_product(const Graph& graph, const ops::WarpgroupMma& op);

}  // namespace heddle::rules
