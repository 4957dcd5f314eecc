// The web page of `heddle explain --html`. These files gather its facts as JSON, and those in page/ draw
// them.
#pragma once

#include <string>

#include "cli/json.hpp"
#include "cli/source.hpp"
#include "heddle/shuffles.hpp"
#include "runtime/inputs.hpp"
#include "runtime/occupancy.hpp"

namespace heddle::cli {

struct Explained {
  const Options& options;
  const Source& source;
  const CompileOptions& how;
  const Kernel& kernel;
  const runtime::Occupancy& occupancy;
  const ShuffleReport& shuffles;
};

/// One HTML file that needs no other.
std::string page_of(const Explained& explained);

/// The control graph as lines of text, and the coordinate graph as the views that its nodes touch.
Json graphs_of(Graph graph);
/// The layouts of a lowered graph's tiles. `tiled` is that graph before they were lowered.
Json layouts_of(const Graph& lowered, Graph tiled, const Target& target);
/// The elements that one workgroup touches in a sample launch, which takes the scalars that are `given`.
Json footprints_of(Graph graph, const runtime::Inputs& given, uint32_t threads);

}  // namespace heddle::cli
