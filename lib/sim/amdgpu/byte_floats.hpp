// The 8-bit floats of gfx942. They have no infinity and no negative zero, whose code is their one NaN.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

namespace heddle::sim::amdgpu {

struct ByteFloat {
  int fraction_bits;
  int bias;
};
constexpr ByteFloat kFp8{3, 8}, kBf8{2, 16};
constexpr uint8_t kByteNan = 0x80;

inline float from_byte_float(uint8_t bits, ByteFloat format) {
  if (bits == kByteNan) return std::numeric_limits<float>::quiet_NaN();
  const int exponent = std::max((bits & 127) >> format.fraction_bits, 1);
  const int significand = (bits & 127) - ((exponent - 1) << format.fraction_bits);
  const float magnitude =
      std::ldexp(static_cast<float>(significand), exponent - format.bias - format.fraction_bits);
  return bits > 127 ? -magnitude : magnitude;
}

/// Rounds to nearest. What is too large becomes NaN, unless it saturates.
inline uint8_t to_byte_float(float value, ByteFloat format, bool saturate) {
  if (!std::isfinite(value)) return kByteNan;
  if (value == 0) return 0;
  const int exponent = std::max(std::ilogb(value) + format.bias, 1);
  const long significand =
      std::lrint(std::ldexp(std::abs(value), format.bias + format.fraction_bits - exponent));
  const long code = std::min(significand + ((exponent - 1) << format.fraction_bits), saturate ? 127L : 128L);
  return code > 127 ? kByteNan : code != 0 && value < 0 ? code | 128 : code;
}

}  // namespace heddle::sim::amdgpu
