// Integer products. Those of 32-bit values that were widened first become `mul.wide`, which ptxas folds into
// an address but does not find by itself. One whose only use is in a sum becomes a `mad` there.
#pragma once

#include <optional>
#include <vector>

#include "ptx/text.hpp"

namespace heddle::ptx {

class Products {
 public:
  explicit Products(const linear::Program& program);

  /// Tells whether the instruction is done with: such a product or sum, or what only they used.
  bool write(Text& text, uint32_t position) const;

 private:
  struct Product {
    uint32_t position = 0;
    linear::Operand a;
    linear::Operand b;
    std::optional<linear::Operand> addend;
  };
  class Finder;

  void find_needless();

  const linear::Program& program_;
  std::vector<Product> products_;  // in order
  std::vector<bool> is_taken_;     // of each instruction
};

}  // namespace heddle::ptx
