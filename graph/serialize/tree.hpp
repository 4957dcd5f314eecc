// A YAML document as plain data. Only tree.cpp includes yaml-cpp.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace heddle::yaml {

inline constexpr size_t kMaxBytes = size_t{128} << 20;

struct Tree {
  enum class Kind : uint8_t { Null, Scalar, List, Map };

  Kind kind = Kind::Null;
  std::string text;         // of a scalar
  std::vector<Tree> items;  // of a list or a map
  std::string key;          // in its parent, if that is a map
  uint32_t line = 1;
  uint32_t column = 1;
  bool is_section = false;  // written as the root is
  bool is_string = false;   // written so that it cannot be taken for anything else

  void add(std::string name, Tree item) {
    item.key = std::move(name);
    items.push_back(std::move(item));
  }
};

/// Reads one document. Aliases and deep nesting are errors, so the tree is no larger than the text.
Tree parse_tree(std::string_view text, const std::string& file);

/// Writes the root's entries, and the entries of its maps, a line each.
std::string emit_tree(const Tree& root);

}  // namespace heddle::yaml
