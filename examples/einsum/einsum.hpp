// A kernel generator: NumPy's einsum with a fused element-wise tail, through Heddle's builder.
#pragma once

#include <functional>
#include <heddle/heddle.hpp>
#include <string>
#include <vector>

namespace einsum {

/// Such as "bij,bjk->bik". Each letter is an index, and those that the result lacks are summed over.
struct Equation {
  /// Throws std::invalid_argument.
  explicit Equation(const std::string& text);

  std::vector<std::string> operands;
  std::string result;
  std::string summed;

  std::string letters() const { return result + summed; }
};

/// Applied to the f32 sums before they are stored. It may get a scalar or a whole tile.
using Tail = std::function<heddle::Value(const heddle::Value&)>;

/// The kernel takes the extent of each of `letters()`, then the operands, and then the f32 result.
heddle::Graph generate(const Equation& equation, heddle::Type element, const Tail& tail);

}  // namespace einsum
