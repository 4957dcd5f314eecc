#include "runtime/array.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

namespace heddle::runtime {
namespace {

// Of so many narrow floats, one may be a step off. Rounding in the wrong way would move about half.
constexpr uint64_t kElementsForNeighbour = 16;

/// SplitMix64. The standard library's distributions differ between its versions, and a seed must not.
uint64_t next_random(uint64_t& state) {
  uint64_t z = state += 0x9E3779B97F4A7C15;
  z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
  z = (z ^ (z >> 27)) * 0x94D049BB133111EB;
  return z ^ (z >> 31);
}

/// The sum of three uniform numbers, scaled to a mean of 0 and a variance of 1.
double near_normal(uint64_t& state) {
  double sum = 0;
  for (int i = 0; i < 3; ++i) sum += static_cast<double>(next_random(state) >> 11) * 0x1p-53;
  return 2 * sum - 3;
}

Scalar random_scalar(Type type, uint64_t& state) {
  if (type == e8m0) return Scalar::of_float(type, std::exp2(near_normal(state)));
  if (is_float(type)) return Scalar::of_float(type, near_normal(state));
  return {type, type == boolean ? next_random(state) % 2 : 1 + next_random(state) % 99};
}

std::string subscript(const Array& array, uint64_t index) {
  std::vector<uint64_t> indices(array.shape.size());
  for (size_t axis = indices.size(); axis-- > 0; index /= array.shape[axis])
    indices[axis] = index % array.shape[axis];
  return fmt::format("[{}]", fmt::join(indices, ", "));
}

double largest_finite(const Array& array) {
  double largest = 0;
  for (uint64_t i = 0; i < array.size(); ++i) {
    const double magnitude = std::abs(array[i].as_float());
    if (std::isfinite(magnitude)) largest = std::max(largest, magnitude);
  }
  return largest;
}

double error_between(Scalar got, Scalar want, double scale) {
  if (got == want) return 0;
  if (!is_float(want.type)) return INFINITY;
  const double a = got.as_float();
  const double b = want.as_float();
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isfinite(a) && std::isfinite(b) && scale > 0 ? std::abs(a - b) / scale : INFINITY;
}

/// Of narrow floats, whose codes of one sign are in the order of their sizes.
bool are_neighbours(Scalar a, Scalar b) {
  if (a.bits > b.bits) std::swap(a, b);
  const double x = a.as_float(), y = b.as_float();
  return b.bits == a.bits + 1 && std::isfinite(x) && std::isfinite(y) && std::signbit(x) == std::signbit(y);
}

/// With a byte for each element, if its rows are whole elements.
std::optional<Array> unpacked(const Array& array, Type type) {
  const uint32_t bits = stored_bits_of(type);
  std::vector<uint64_t> shape = array.shape;
  if (shape.empty() || shape.back() * 8 % bits != 0) return std::nullopt;
  shape.back() = shape.back() * 8 / bits;
  Array elements = Array::zeros(type, std::move(shape));
  for (uint64_t i = 0, bit = 0, size = elements.size(); i < size; ++i, bit += bits) {
    const uint64_t pair = array[bit / 8].bits | array[(bit + bits - 1) / 8].bits << 8;
    elements.set(i, {type, pair >> bit % 8 & ((1U << bits) - 1)});
  }
  return elements;
}

}  // namespace

uint64_t max_array_bytes() {
  return static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE) / 4;
}

std::optional<uint64_t> bytes_for(Type element, std::span<const uint64_t> shape) {
  if (std::ranges::count(shape, 0U) != 0) return 0;
  uint64_t bytes = size_of(element);
  for (const uint64_t extent : shape) {
    if (__builtin_mul_overflow(bytes, extent, &bytes)) return std::nullopt;
  }
  return bytes;
}

Array Array::zeros(Type element, std::vector<uint64_t> shape) {
  const std::optional<uint64_t> bytes = bytes_for(element, shape);
  if (!bytes || *bytes > max_array_bytes()) {
    throw Error(fmt::format("an array of {}[{}] would take more than a quarter of this machine's memory",
                            name_of(element), fmt::join(shape, ", ")));
  }
  return {element, std::move(shape), std::vector<std::byte>(*bytes)};
}

Array Array::random(Type element, std::vector<uint64_t> shape, uint64_t seed) {
  Array array = zeros(element, std::move(shape));
  uint64_t state = next_random(seed);
  for (uint64_t i = 0, size = array.size(); i < size; ++i) array.set(i, random_scalar(element, state));
  return array;
}

Array Array::random_bytes(std::vector<uint64_t> shape, uint64_t seed) {
  Array array = zeros(u8, std::move(shape));
  uint64_t state = next_random(seed);
  for (std::byte& byte : array.bytes) byte = static_cast<std::byte>(next_random(state));
  return array;
}

Scalar Array::operator[](uint64_t index) const {
  Scalar value{element};
  std::memcpy(&value.bits, bytes.data() + index * size_of(element), size_of(element));
  return value;
}

void Array::set(uint64_t index, Scalar value) {
  std::memcpy(bytes.data() + index * size_of(element), &value.bits, size_of(element));
}

Comparison compare(const Array& got, const Array& want, double tolerance) {
  if (got.element != want.element || got.size() != want.size()) {
    return {INFINITY, fmt::format(" is {}[{}], not {}[{}]", name_of(got.element), fmt::join(got.shape, ", "),
                                  name_of(want.element), fmt::join(want.shape, ", "))};
  }
  if (got.bytes == want.bytes) return {};
  if (want.packed && tolerance != 0 && got.shape == want.shape) {
    if (const std::optional<Array> elements = unpacked(want, *want.packed))
      return compare(unpacked(got, *want.packed).value(), *elements, tolerance);
  }
  const double scale = is_float(want.element) ? largest_finite(want) : 0;
  const bool may_step = tolerance != 0 && is_narrow(want.element) && is_float(want.element);
  const uint64_t size = want.size(), most_neighbours = may_step ? 1 + size / kElementsForNeighbour : 0;
  Comparison comparison;
  uint64_t wrong = 0;
  uint64_t first = 0;
  for (uint64_t i = 0; i < size; ++i) {
    const double error = error_between(got[i], want[i], scale);
    if (error > tolerance && comparison.neighbours < most_neighbours && are_neighbours(got[i], want[i])) {
      ++comparison.neighbours;
      continue;
    }
    comparison.error = std::max(comparison.error, error);
    if (error > tolerance && wrong++ == 0) first = i;
  }
  if (wrong != 0) {
    comparison.mismatch =
        fmt::format("{} is {}, not {} ({} of {} differ)", subscript(want, first), to_string(got[first]),
                    to_string(want[first]), wrong + comparison.neighbours, size);
  }
  return comparison;
}

}  // namespace heddle::runtime
