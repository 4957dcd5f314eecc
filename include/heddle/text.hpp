// The text form of a kernel graph. docs/language.md describes it.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "heddle/graph.hpp"

namespace heddle {

/// The latest version of the text format that `parse` reads.
inline constexpr int kTextVersion = 1;
inline constexpr size_t kMaxSourceBytes = size_t{32} << 20;

struct ParseOptions {
  std::string file;                        // the name that messages give
  std::string kernel;                      // which kernel to build; needed where the text holds several
  std::map<std::string, int64_t> defines;  // values for its compile-time integers
};

/// Builds one kernel of a `.hed` text. A mistake throws an Error that has its line and column.
Graph parse(std::string_view text, const ParseOptions& options = {});

/// The kernels that a text holds, in order.
std::vector<std::string> kernel_names(std::string_view text, const std::string& file = {});

/// Any graph, lowered or not, as text that parses to the same meaning.
std::string to_text(const Graph& graph);

}  // namespace heddle
