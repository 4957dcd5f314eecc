// Plain C++ that nvcc compiles for the simulator and the host compiler for comparison.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#ifdef __CUDACC__
#define ANYWHERE __device__ __noinline__
#else
#define ANYWHERE
#endif

constexpr int kIntegerResults = 16;
constexpr int kFloatResults = 20;

template <typename T>
ANYWHERE void integer_formulas(T a, T b, uint64_t* out) {
  using U = std::make_unsigned_t<T>;
  constexpr unsigned kBits = 8 * sizeof(T);
  const unsigned count = U(b) % kBits;
  const T divisor = b == 0 || b == T(-1) ? 3 : b;
  const T results[kIntegerResults] = {
      T(a / divisor),
      T(a % divisor),
      T(a / 7),
      T(a % 10),
      T(uint64_t(a) * uint64_t(b) + 5),
      T(static_cast<unsigned __int128>(a) * static_cast<unsigned __int128>(b) >> kBits),
      T(a >> count),
      T(uint64_t(a) << count),
      T(U(a) >> count | uint64_t(a) << (kBits - count) % kBits),
      a < b ? a : b,
      T((a & b) ^ (~a | 0x55)),
      T(U(a) >> 3 & 0x1F),
      T(int8_t(a)),
      T(float(a >> 2)),
      T(double(b >> 2) * 0.75),
      T((static_cast<__int128>(a) * 77777777777 + b) / 1000003)};
  for (int i = 0; i < kIntegerResults; ++i)
    out[i] = results[(i + count) % kIntegerResults];  // in local memory
}

/// CUDA's maths library is built from the approximate instructions, fma, conversions and bit tricks.
template <typename T>
ANYWHERE void float_formulas(T a, T b, T* out) {
  const T size = std::abs(a);
  const T results[kFloatResults] = {
      a / b,        std::sqrt(size),  std::fma(a, b, T(1)), std::fmod(a, b),     std::floor(a),
      std::rint(a), std::round(a),    std::fmin(a, b),      std::copysign(a, b), std::sin(a),
      std::cos(a),  std::exp(b),      std::log(size),       std::tanh(b),        std::pow(size, b / 8),
      std::erf(b),  std::atan2(a, b), std::cbrt(a),         std::log1p(size),    std::hypot(a, b)};
  for (int i = 0; i < kFloatResults; ++i) out[i] = results[i];
}
