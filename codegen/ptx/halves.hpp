// Two f32 that are rounded to f16 only to be packed into a word take one `cvt`, in place of six instructions.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "ptx/text.hpp"

namespace heddle::ptx {

class Halves {
 public:
  explicit Halves(const linear::Program& program);

  /// Tells whether the instruction is done with: the one that packs such a pair, or a step on the way.
  bool write(Text& text, uint32_t position) const;

 private:
  class Finder;

  const linear::Program& program_;
  std::unordered_map<uint32_t, std::array<linear::Operand, 2>> pairs_;  // by position; the high half first
  std::vector<bool> is_taken_;                                          // empty where there is no pair
};

}  // namespace heddle::ptx
