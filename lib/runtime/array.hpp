// Tensors on the host.
#pragma once

#include <cstddef>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "heddle/signature.hpp"

namespace heddle::runtime {

/// Elements in row-major order.
struct Array {
  Type element = f32;
  std::vector<uint64_t> shape;
  std::vector<std::byte> bytes;
  std::optional<Type> packed = {};  // what a result of u8 holds
  bool is_unpacked = false;         // its file says that each byte is one narrow number

  /// Throws an Error for an array that this machine could not hold.
  static Array zeros(Type element, std::vector<uint64_t> shape);
  /// Floats are near to normal; integers are 1 to 99, so that they make harmless indices, divisors and
  /// counts.
  static Array random(Type element, std::vector<uint64_t> shape, uint64_t seed);
  /// Of any bits, as a packed type has a number for each.
  static Array random_bytes(std::vector<uint64_t> shape, uint64_t seed);
  template <class T>
  static Array of(const std::vector<T>& elements) {
    const auto bytes = std::as_bytes(std::span(elements));
    return {type_for<T>(), {elements.size()}, {bytes.begin(), bytes.end()}};
  }

  uint64_t size() const { return bytes.size() / size_of(element); }
  Scalar operator[](uint64_t index) const;
  void set(uint64_t index, Scalar value);
  template <class T>
  std::vector<T> as() const {
    std::vector<T> elements(bytes.size() / sizeof(T));
    if (!elements.empty()) std::memcpy(elements.data(), bytes.data(), elements.size() * sizeof(T));
    return elements;
  }

  bool operator==(const Array&) const = default;
};

/// The type in which elements travel where theirs is lacking, as in a .npy file.
constexpr Type carrier_of(Type element) {
  return element == bf16 || is_narrow(element) ? unsigned_of(element) : element;
}

/// A quarter of this machine's memory. A run holds an array about three times over, and the system kills a
/// program that outgrows memory.
uint64_t max_array_bytes();

/// The bytes of such an array, unless they are too many to count.
std::optional<uint64_t> bytes_for(Type element, std::span<const uint64_t> shape);

struct Comparison {
  double error = 0;  // the largest among floats, as a share of the largest finite value that was wanted
  /// Empty where the arrays agree, and else like "[3, 7] is 1.5, not 2 (4 of 100 differ)".
  std::string mismatch;
  uint64_t neighbours = 0;  // the narrow floats that were allowed to be one step off
};

/// Integers must be equal. Floats may have an error of `tolerance`, and any NaN matches any other. Unless
/// that is 0, a few narrow floats may also be one step off, since the least error can carry a number over a
/// tie.
Comparison compare(const Array& got, const Array& want, double tolerance);

}  // namespace heddle::runtime
