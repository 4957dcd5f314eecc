// Rules that the builder and the verifier both enforce. Each gives what is wrong, or an empty string.
#pragma once

#include <string>

#include "heddle/graph.hpp"

namespace heddle::rules {

/// Whether an atomic on a view takes its type from its operand. The bytes that an author counts are elements.
bool holds_raw_bytes(const Graph& graph, ViewId view);

std::string for_load(const Element& from);
std::string for_store(const Graph& graph, const Element& to);
std::string for_atomic(const Graph& graph, const Element& at, AtomicOp op, Type type);
std::string for_opaque(const Graph& graph, const ops::Opaque& op);

// staging_rules.cpp
std::string for_swizzle(const Graph& graph, BufferId buffer);
std::string for_copy(const Graph& graph, const ops::Copy& op);
std::string for_copy(const Graph& graph, const ops::CopyTile& op);
std::string for_matrix_load(const Graph& graph, const ops::LoadMatrices& op);
/// All but its results.
std::string for_warpgroup_product(const Graph& graph, const ops::WarpgroupMma& op);

}  // namespace heddle::rules
