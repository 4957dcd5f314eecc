#include "sim/arithmetic.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

// The loader picks a clone before the thread sanitizer is ready.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define HEDDLE_VECTOR_CLONES [[gnu::target_clones("avx2", "default")]]
#else
#define HEDDLE_VECTOR_CLONES
#endif

namespace heddle::sim {
namespace {

bool rounds_away(Rounding rounding, bool negative, uint64_t kept, uint64_t rest, uint64_t half) {
  switch (rounding) {
    case Rounding::NearestEven: return rest > half || (rest == half && (kept & 1) != 0);
    case Rounding::NearestAway: return rest >= half;
    case Rounding::Down: return negative && rest != 0;
    case Rounding::Up: return !negative && rest != 0;
    case Rounding::TowardZero: break;
  }
  return false;
}

/// Works on 4 rows of 8 columns at a time, so that the additions do not wait for each other.
template <typename T, int Rows>
[[gnu::always_inline]] inline void multiply_rows(int n, int k, const T* a, const T* b, T* c) {
  using Vector [[gnu::vector_size(8 * sizeof(T))]] = T;
  for (int column = 0; column < n; column += 8) {
    Vector sums[Rows];
    for (int r = 0; r < Rows; ++r) std::memcpy(&sums[r], c + r * n + column, sizeof(Vector));
    for (int i = 0; i < k; ++i) {
      Vector row;
      std::memcpy(&row, b + i * n + column, sizeof row);
#pragma GCC unroll 4
      for (int r = 0; r < Rows; ++r) sums[r] += a[r * k + i] * row;
    }
    for (int r = 0; r < Rows; ++r) std::memcpy(c + r * n + column, &sums[r], sizeof(Vector));
  }
}

template <typename T>
[[gnu::always_inline]] inline void multiply_tiles(int m, int n, int k, const T* a, const T* b, T* c) {
  int row = 0;
  for (; row + 4 <= m; row += 4) multiply_rows<T, 4>(n, k, a + row * k, b, c + row * n);
  for (; row < m; ++row) multiply_rows<T, 1>(n, k, a + row * k, b, c + row * n);
}

/// The inner loop has a fixed count, because only then does -O2 vectorise it.
template <float (*Convert)(uint16_t)>
[[gnu::always_inline]] inline void widen(const uint16_t* from, float* to, int count) {
  int done = 0;
  for (; done + 16 <= count; done += 16) {
    for (int i = 0; i < 16; ++i) to[done + i] = Convert(from[done + i]);
  }
  for (; done < count; ++done) to[done] = Convert(from[done]);
}

}  // namespace

uint32_t encode_float(double value, FloatFormat format, Rounding rounding) {
  const auto bits = std::bit_cast<uint64_t>(value);
  const bool negative = (bits >> 63) != 0;
  const uint32_t sign = negative ? 1U << (format.exponent_bits + format.fraction_bits) : 0;
  const uint32_t infinity = ((1U << format.exponent_bits) - 1) << format.fraction_bits;
  const int field = static_cast<int>(bits >> 52 & 0x7FF);
  const uint64_t fraction = bits & ((uint64_t{1} << 52) - 1);
  if (field == 0x7FF) {
    if (fraction == 0) return sign | infinity;
    return sign | infinity | 1U << (format.fraction_bits - 1) | fraction >> (52 - format.fraction_bits);
  }
  const uint64_t significand = field == 0 ? fraction : fraction | uint64_t{1} << 52;
  const int exponent = field - 1023 + (1 << (format.exponent_bits - 1)) - 1;
  const int dropped = std::min(52 - format.fraction_bits + std::max(1 - exponent, 0), 62);
  const uint64_t half = uint64_t{1} << (dropped - 1);
  uint64_t kept = significand >> dropped;
  if (rounds_away(rounding, negative, kept, significand & (2 * half - 1), half)) ++kept;
  // The leading bit of a normal number, and any carry, add into the exponent.
  const uint64_t magnitude =
      kept + (static_cast<uint64_t>(std::max(exponent - 1, 0)) << format.fraction_bits);
  if (magnitude < infinity) return sign | magnitude;
  return sign | (rounds_away(rounding, negative, 0, 2, 1) ? infinity : infinity - 1);
}

double odd_from_integer(uint64_t magnitude, bool negative) {
  const int extra = std::max(static_cast<int>(std::bit_width(magnitude)) - 53, 0);
  const uint64_t low = (uint64_t{1} << extra) - 1;
  if ((magnitude & low) != 0) magnitude = (magnitude & ~low) | (low + 1);
  const auto value = static_cast<double>(magnitude);
  return negative ? -value : value;
}

double odd_fma(double a, double b, double c) {
  const double product = a * b;  // exact
  const double sum = product + c;
  const double from_c = sum - product;
  const double error = (product - (sum - from_c)) + (c - from_c);  // Knuth's two-sum
  const auto bits = std::bit_cast<uint64_t>(sum);
  if (!std::isfinite(sum) || error == 0 || (bits & 1) != 0) return sum;
  return std::bit_cast<double>((error > 0) == (sum > 0) ? bits + 1 : bits - 1);
}

HEDDLE_VECTOR_CLONES void widen_f16(const uint16_t* from, float* to, int count) {
  widen<from_f16>(from, to, count);
}

HEDDLE_VECTOR_CLONES void widen_bf16(const uint16_t* from, float* to, int count) {
  widen<from_bf16>(from, to, count);
}

HEDDLE_VECTOR_CLONES void multiply_add(int m, int n, int k, const float* a, const float* b, float* c) {
  multiply_tiles(m, n, k, a, b, c);
}

HEDDLE_VECTOR_CLONES void multiply_add(int m, int n, int k, const double* a, const double* b, double* c) {
  multiply_tiles(m, n, k, a, b, c);
}

HEDDLE_VECTOR_CLONES void multiply_add(int m, int n, int k, const int32_t* a, const int32_t* b, int32_t* c) {
  multiply_tiles(m, n, k, reinterpret_cast<const uint32_t*>(a), reinterpret_cast<const uint32_t*>(b),
                 reinterpret_cast<uint32_t*>(c));
}

}  // namespace heddle::sim
