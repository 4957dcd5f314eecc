// Integer products. Those of 32-bit values that were widened first become `mul.wide`, which ptxas folds into
// an address but does not find by itself. Such a product, or any other with one use, joins the sums that use
// it as a `mad`.
#pragma once

#include <optional>
#include <vector>

#include "ptx/text.hpp"

namespace heddle::ptx {

class Products {
 public:
  explicit Products(const linear::Program& program);

  /// Tells whether the instruction is done with: such a product or sum, or what only they used.
  bool write(Text& text, uint32_t position) const {
    const uint32_t role = roles_[position];
    if (role < kNeedless) write(text, products_[role]);
    return role != kPlain;
  }

 private:
  struct Product {
    uint32_t position = 0;
    linear::Operand a;
    linear::Operand b;
    std::optional<linear::Operand> addend;
  };
  class Finder;
  static constexpr uint32_t kPlain = UINT32_MAX, kNeedless = UINT32_MAX - 1;

  void find_needless();
  void write(Text& text, const Product& product) const;

  const linear::Program& program_;
  std::vector<Product> products_;  // in order
  std::vector<uint32_t> roles_;    // of each instruction: one of the above, or the index of its product
};

}  // namespace heddle::ptx
