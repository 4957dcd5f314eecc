// What the compiler and the reference must agree on about wave operations.
#pragma once

#include <algorithm>

#include "heddle/graph.hpp"

namespace heddle {

inline bool has_wave_operations(const Graph& graph) {
  return std::ranges::any_of(graph.control.nodes,
                             [](const Node& node) { return node.as<ops::Wave>() != nullptr; });
}

/// Gives a size to a kernel that has wave operations and names none.
inline void tie_to_waves(Graph& graph, uint32_t size) {
  if (graph.wave_size == 0 && has_wave_operations(graph)) graph.wave_size = size;
}

/// The type in which a reduction or a scan is worked out.
constexpr Type wave_working_type(Type type) { return size_of(type) >= 4 ? type : is_float(type) ? f32 : i32; }

constexpr Op combining(ReduceOp op) {
  return op == ReduceOp::Sum ? Op::Add : op == ReduceOp::Min ? Op::Min : Op::Max;
}

}  // namespace heddle
