// Two operands that share a summed index, and each have an index of their own, make a product of tiles, which
// Heddle puts on the matrix cores. For any other equation, each thread works out one element.
#include "einsum.hpp"

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <sstream>
#include <stdexcept>

namespace einsum {
namespace {

using namespace heddle;

constexpr int kThreads = 256;
constexpr int kTile = 64;
constexpr int kDepth = 32;

bool has(const std::string& letters, char letter) { return letters.find(letter) != std::string::npos; }

std::string without(std::string letters, const std::string& dropped) {
  std::erase_if(letters, [&](char letter) { return has(dropped, letter); });
  return letters;
}

/// The indices of `a[m, k] @ b[k, n]`.
struct Product {
  char m, n, k;
};

std::optional<Product> find_product(const Equation& equation) {
  if (equation.operands.size() != 2) return {};
  const auto last_with = [&](const std::string& letters, int in_a, int in_b) {
    const auto found = std::find_if(letters.rbegin(), letters.rend(), [&](char letter) {
      return std::ranges::count(equation.operands[0], letter) == in_a &&
             std::ranges::count(equation.operands[1], letter) == in_b;
    });
    return found != letters.rend() ? *found : '\0';
  };
  const Product product{last_with(equation.result, 1, 0), last_with(equation.result, 0, 1),
                        last_with(equation.summed, 1, 1)};
  return product.m && product.n && product.k ? std::optional(product) : std::nullopt;
}

class Generator {
 public:
  Generator(const Equation& equation, Type element) : equation_(equation) {
    for (const char letter : equation.letters()) extent_[letter] = k_.scalar({letter}, i32);
    for (const std::string& letters : equation.operands)
      operands_.push_back(tensor("in" + std::to_string(operands_.size()), element, letters));
    result_ = tensor("out", f32, equation.result);
  }

  Graph by_tiles(Product product, const Tail& tail) {
    const char m = product.m, n = product.n, k = product.k;
    const std::string batch = without(equation_.result, {m, n});
    k_.grid(count(batch), cdiv(extent_[m], kTile), cdiv(extent_[n], kTile)).threads(kThreads);
    unflatten(k_.group().x, batch);
    index_[m] = k_.group().y * kTile;
    index_[n] = k_.group().z * kTile;
    length_ = {{m, kTile}, {n, kTile}, {k, kDepth}};

    // Tiles read as 0 past the extents, and are cut off when stored, so the edges need no code.
    Var sum = k_.var("sum", k_.zeros(f32, {kTile, kTile}));
    for_each(without(equation_.summed, {k}) + k, [&] { sum += matmul(tile(0, m, k), tile(1, k, n)); });
    const bool is_in_order = equation_.result.find(m) < equation_.result.find(n);
    k_.store(at(result_.value(), equation_.result), is_in_order ? tail(sum) : transpose(tail(sum)));
    return k_.finish();
  }

  Graph by_elements(const Tail& tail) {
    const Value elements = count(equation_.result);
    k_.grid(cdiv(elements, kThreads)).threads(kThreads);
    const Value number = k_.group().x * kThreads + k_.thread().x;
    k_.when(number < elements, [&] {
      unflatten(number, equation_.result);
      Var sum = k_.var("sum", f32, 0);
      for_each(equation_.summed, [&] {
        Value term = convert(load(0), f32);
        for (size_t i = 1; i < operands_.size(); ++i) term = term * convert(load(i), f32);
        sum += term;
      });
      k_.store(at(result_.value(), equation_.result), tail(sum));
    });
    return k_.finish();
  }

 private:
  /// A scalar result is a tensor of one element.
  Array tensor(const std::string& name, Type element, const std::string& letters) {
    Args extents;
    for (const char letter : letters) extents.emplace_back(extent_[letter]);
    return k_.tensor(name, element, letters.empty() ? Args{1} : extents);
  }

  Subscripted at(const Array& array, const std::string& letters) {
    Subscripted place{array};
    for (const char letter : letters) {
      const bool is_tiled = length_.contains(letter);
      place.indices.push_back(is_tiled ? window(index_[letter], length_[letter]) : Index(index_[letter]));
    }
    if (letters.empty()) place.indices.emplace_back(0);
    return place;
  }

  Value load(size_t operand) { return k_.load(at(operands_[operand], equation_.operands[operand])); }

  Value tile(size_t operand, char rows, char columns) {
    const std::string& letters = equation_.operands[operand];
    return letters.find(rows) < letters.find(columns) ? load(operand) : transpose(load(operand));
  }

  /// A launch with more than an i32 can count is refused, at the line of the assumption.
  Value count(const std::string& letters) {
    if (letters.empty()) return k_.literal("1");
    Value product = k_.let(i64, 1);
    for (const char letter : letters) product = product * convert(max(extent_[letter], 0), i64);
    k_.assume(product <= INT32_MAX - kThreads);
    return convert(product, i32);
  }

  /// These divisions cost little: the launcher turns each divisor into a multiplier.
  void unflatten(Value number, const std::string& letters) {
    for (size_t i = letters.size(); i-- > 0;) {
      index_[letters[i]] = i == 0 ? number : number % extent_[letters[i]];
      number = number / extent_[letters[i]];
    }
  }

  /// C++ recursion builds a nest of loops into the kernel.
  void for_each(const std::string& letters, const Builder::Body& body) {
    if (letters.empty()) return body();
    const char letter = letters[0];
    k_.for_range(0, extent_[letter], length_.contains(letter) ? length_[letter] : 1, [&](Value index) {
      index_[letter] = index;
      for_each(letters.substr(1), body);
    });
  }

  const Equation& equation_;
  Builder k_{"einsum"};
  std::map<char, Value> extent_;
  std::map<char, Value> index_;
  std::map<char, int> length_;  // of the tiled indices
  std::vector<Array> operands_;
  std::optional<Array> result_;
};

}  // namespace

Equation::Equation(const std::string& text) {
  const size_t arrow = text.find("->");
  const auto refuse = [&](const std::string& why) { throw std::invalid_argument("'" + text + "' " + why); };
  if (arrow == std::string::npos) refuse("is no equation, such as bij,bjk->bik");
  result = text.substr(arrow + 2);
  std::istringstream left(text.substr(0, arrow) + ",");
  std::string used;
  for (std::string operand; std::getline(left, operand, ','); used += operand) operands.push_back(operand);
  if (!std::ranges::all_of(used, [](char c) { return c >= 'a' && c <= 'z'; }))
    refuse("has an index that is no lower-case letter");
  for (const char letter : result) {
    if (!has(used, letter) || std::ranges::count(result, letter) > 1)
      refuse(std::string("has a result whose index ") + letter + " is repeated, or in no operand");
  }
  for (const char letter : used) {
    if (!has(letters(), letter)) summed += letter;
  }
}

Graph generate(const Equation& equation, Type element, const Tail& tail) {
  Generator generator(equation, element);
  const std::optional<Product> product = find_product(equation);
  return product ? generator.by_tiles(*product, tail) : generator.by_elements(tail);
}

}  // namespace einsum
