// Bit operations that the scalar and the vector ALU share.
#pragma once

#include <bit>
#include <cstdint>

namespace heddle::sim::amdgpu {

constexpr uint64_t low_bits(unsigned count) {
  return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1;
}

/// `width` is from 1 to 64.
constexpr int64_t sign_extend(uint64_t bits, unsigned width) {
  return static_cast<int64_t>(bits << (64 - width)) >> (64 - width);
}

/// `width` bits from `offset` on. Above a signed value lie copies of its sign.
template <typename T>
constexpr T bit_field(T value, unsigned offset, unsigned width) {
  const T shifted = value >> offset;
  if (width == 0 || width >= 8 * sizeof(T)) return width == 0 ? 0 : shifted;
  return static_cast<T>(T(-1) < 0 ? sign_extend(shifted, width) : shifted & low_bits(width));
}

constexpr uint32_t reverse_bits(uint32_t bits) {
  bits = (bits & 0x55555555) << 1 | (bits >> 1 & 0x55555555);
  bits = (bits & 0x33333333) << 2 | (bits >> 2 & 0x33333333);
  bits = (bits & 0x0f0f0f0f) << 4 | (bits >> 4 & 0x0f0f0f0f);
  return __builtin_bswap32(bits);
}

// The distance to the first set bit from either end, or all ones if there is none.
template <typename T>
constexpr uint32_t first_from_bottom(T bits) {
  return bits == 0 ? UINT32_MAX : std::countr_zero(bits);
}
template <typename T>
constexpr uint32_t first_from_top(T bits) {
  return bits == 0 ? UINT32_MAX : std::countl_zero(bits);
}

}  // namespace heddle::sim::amdgpu
