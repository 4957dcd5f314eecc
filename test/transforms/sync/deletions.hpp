// Manual versions of the examples, and what happens to them without one of their barriers.
#pragma once

#include <algorithm>
#include <set>

#include "heddle/compile.hpp"
#include "support/kernels.hpp"

namespace heddle::test {

inline std::set<std::string> example_names() {
  std::set<std::string> names;
  for (const ExampleLaunch& launch : example_launches()) names.insert(launch.kernel);
  return names;
}

struct Lowered {
  Graph graph;
  Remarks remarks;
};

/// The pipeline, as far as insert_sync.
inline Lowered with_barriers(Graph graph, const Target& target) {
  const std::vector<std::string> steps{"specialize",  "simplify", "unroll",       "simplify",
                                       "lower_tiles", "simplify", "place_shared", "insert_sync"};
  Remarks remarks = run_transforms(graph, steps, target);
  return {std::move(graph), std::move(remarks)};
}

inline std::vector<NodeId> barriers_in(const Graph& graph) {
  std::vector<NodeId> barriers;
  for_each_node(graph, graph.control.body, [&](NodeId id) {
    if (graph[id].as<ops::Barrier>() != nullptr) barriers.push_back(id);
  });
  return barriers;
}

inline Graph without(Graph graph, NodeId barrier) {
  graph[barrier].operation = ops::Independent{};
  return graph;
}

/// The examples' own, and some that work in place.
inline std::vector<ExampleLaunch> launches_for_races() {
  std::vector<ExampleLaunch> launches = example_launches();
  launches.push_back({"attention", "heads=1 n=64 gain=0.125 out=@q"});
  launches.push_back({"paged_decode", "seqs=6 heads=1 pages=100 width=7 gain=0.25 out=@q"});
  return launches;
}

/// Runs a version of an example in the reference, with those of the launches that are the example's.
inline bool some_launch_races(const std::string& name, const Graph& graph,
                              const std::vector<ExampleLaunch>& launches = example_launches()) {
  return std::ranges::any_of(launches, [&](const ExampleLaunch& launch) {
    if (launch.kernel != name) return false;
    try {
      run_reference(graph, inputs_for(graph, launch.words));
      return false;
    } catch (const Fault& fault) {
      if (fault.message().find("race") == std::string::npos) throw;
      return true;
    }
  });
}

}  // namespace heddle::test
