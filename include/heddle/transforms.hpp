// The transforms, in the order of the pipeline. Each keeps the kernel's meaning and can be called alone.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "heddle/graph.hpp"
#include "heddle/tuning.hpp"

namespace heddle {

/// What a transform did, and why.
struct Remark {
  std::string transform;
  Place place;
  std::string text;
};
using Remarks = std::vector<Remark>;

/// What is known of a launch before it is compiled, by the names of the parameters.
struct Specialization {
  std::map<std::string, Scalar> values;
  std::set<std::string> multiples_of_16;  // integers, and tensors whose address is one
};

/// Makes assumptions of what is known, and puts all assumptions to use.
Remarks specialize(Graph& graph, const Specialization& known);

/// Forwards variables, decides constant branches and loops, and removes what has no effect.
Remarks simplify(Graph& graph);

/// Unrolls the loops that ask for it. Throws past kMaxUnrolledNodes.
Remarks unroll(Graph& graph);
inline constexpr uint32_t kMaxUnrolledNodes = 200'000;

/// In each loop of products, copies the tiles that later trips will multiply to rings of staging buffers,
/// while this trip multiplies its own.
Remarks pipeline_loops(Graph& graph, const Target& target, const Tuning& tuning);

/// Spreads each tile over threads and registers, and leaves scalar operations, shuffles, matrix instructions
/// and shared staging buffers. It makes no barrier.
Remarks lower_tiles(Graph& graph, const Target& target);

/// Gives each shared buffer its offset. Buffers that are never alive together may share storage.
Remarks place_shared(Graph& graph, const Target& target);

/// Places the barriers that lockstep needs, and leaves a sync(manual) kernel. Needs a graph with no tiles.
Remarks insert_sync(Graph& graph, const Target& target);

/// Turns costly launch-time expressions into derived arguments, and division by an integer that is known at
/// launch, or sooner, into a multiplication.
Remarks derive_arguments(Graph& graph);

/// Replaces the operations that no back end has by those that all have.
Remarks expand_math(Graph& graph);

}  // namespace heddle
