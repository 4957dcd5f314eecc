// A graph as YAML, which can be read back, and as DOT, which can be drawn. See docs/formats.md.
#pragma once

#include <string>
#include <string_view>

#include "heddle/graph.hpp"

namespace heddle {

/// Writes what the kernel reaches, with its places. Writing what was read back gives the same text.
std::string to_yaml(const Graph& graph);

/// Reads and verifies a graph. Bad input throws an Error with its line; `file` names the text there.
Graph from_yaml(std::string_view text, const std::string& file = {});

/// The control graph and the coordinate graph, for Graphviz.
std::string to_dot(const Graph& graph);

}  // namespace heddle
