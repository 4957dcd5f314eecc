// A `for` whose whole body stands under a flag does nothing more once that flag is false. `break` is written
// so. Every analysis may take it for the loop that it seems to be; the reference and stop_loops end it early.
#pragma once

#include "heddle/graph.hpp"

namespace heddle {

/// That flag, or none. The body may be several such branches, as unrolling leaves it.
inline VariableId flag_of_busy_trips(const Graph& graph, const ops::For& loop) {
  const ops::Read* latest = nullptr;
  for (const NodeId id : loop.body) {
    const auto* read = graph[id].as<ops::Read>();
    const auto* branch = graph[id].as<ops::If>();
    if (read != nullptr && (latest == nullptr || latest->variable == read->variable)) {
      latest = read;
    } else if (branch == nullptr || latest == nullptr || branch->condition != latest->result ||
               !branch->otherwise.empty()) {
      return {};
    }
  }
  return latest != nullptr && graph[loop.body.back()].as<ops::If>() != nullptr ? latest->variable
                                                                               : VariableId{};
}

}  // namespace heddle
