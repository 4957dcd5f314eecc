// As much of MessagePack as a code object's metadata needs.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace heddle::sim::amdgpu {

struct Packed {
  enum class Kind : uint8_t { Other, Number, Text, List, Map };
  Kind kind = Kind::Other;
  uint64_t number = 0;        // not negative; a boolean is 0 or 1
  std::string_view text;      // points into the bytes that were read
  std::vector<Packed> items;  // of a map, keys and values in turn

  /// The value under a key of this map, or null.
  const Packed* find(std::string_view key) const;
};

/// Nothing if the bytes are cut short, malformed or nested too deeply.
std::optional<Packed> unpack(std::string_view bytes);

}  // namespace heddle::sim::amdgpu
