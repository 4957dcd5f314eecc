// The values of a generated launcher's formulas. This file, launch.hpp, hip.hpp and cuda.hpp are copied into
// generated headers, so they keep to C++17 and use nothing else of Heddle.
#pragma once

#include <cstdio>
#include <string>
#include <type_traits>

#include "expression/numbers.hpp"

namespace heddle::launcher {

using namespace numbers;

template <class T>
inline constexpr bool kIsHalf = std::is_same_v<T, F16> || std::is_same_v<T, BF16>;
template <class T>
inline constexpr bool kIsInteger = std::is_integral_v<T> && !std::is_same_v<T, bool>;

template <class T>
uint64_t bits_of(T value) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  return bits;
}

/// Drops the bits that the type has no room for.
template <class T, class Bits>
T with_bits(Bits bits) {
  if constexpr (std::is_same_v<T, bool>) {
    return (static_cast<uint64_t>(bits) & 1) != 0;
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(bits);
  } else if constexpr (kIsHalf<T>) {
    return half_with_bits<T>(static_cast<uint64_t>(bits));
  } else {
    return same_bits<T>(static_cast<std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>(bits));
  }
}

template <class T>
Wide wide(T integer) {
  return integer;
}
template <class T>
double real(T value) {
  return static_cast<double>(value);
}

template <class T>
T rounded(double value) {
  const volatile double apart = value;  // so that the host's compiler fuses it with nothing
  if constexpr (std::is_same_v<T, bool>) {
    return apart != 0;
  } else if constexpr (std::is_integral_v<T>) {
    return with_bits<T>(saturate(apart, UINT64_MAX >> (64 - 8 * sizeof(T)), std::is_signed_v<T>));
  } else {
    return static_cast<T>(double{apart});
  }
}

template <class T, class From>
T converted(From value) {
  if constexpr (!std::is_integral_v<From>) {
    return rounded<T>(real(value));
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(value);
  } else {
    return rounded<T>(double_of(wide(value), !std::is_same_v<T, double>));
  }
}

inline Wide quotient(Wide a, Wide b) { return b == 0 ? 0 : a / b; }
inline Wide left_over(Wide a, Wide b) { return b == 0 ? a : a % b; }

template <class T>
std::string text_of(T value) {
  if constexpr (std::is_same_v<T, bool>) {
    return value ? "true" : "false";
  } else if constexpr (std::is_integral_v<T>) {
    return std::to_string(value);
  } else {
    char text[32];
    std::snprintf(text, sizeof text, "%.*g", sizeof(T) == 8 ? 17 : 9, real(value));
    return text;
  }
}

inline std::string address_text(uint64_t address) {
  char text[32];
  std::snprintf(text, sizeof text, "0x%llx", static_cast<unsigned long long>(address));
  return text;
}

}  // namespace heddle::launcher
