#include "expression/narrow_floats.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "expression/numbers.hpp"

namespace heddle {

const NarrowFloat& narrow_float_of(Type type) {
  static constexpr auto kFormats = std::to_array<NarrowFloat>({
      {3, 7, 0x80, 448, 0x7F},     // f8e4m3
      {2, 15, 0x80, 57344, 0x7F},  // f8e5m2
      {3, 8, 0x80, 240, 0x80},     // f8e4m3fnuz
      {2, 16, 0x80, 57344, 0x80},  // f8e5m2fnuz
      {3, 1, 0x20, 7.5, {}},       // f6e2m3
      {2, 3, 0x20, 28, {}},        // f6e3m2
      {1, 1, 0x08, 6, {}},         // f4e2m1
  });
  return kFormats.at(static_cast<size_t>(type) - static_cast<size_t>(f8e4m3));
}

double decode_narrow(Type type, uint64_t byte) {
  const auto code = static_cast<int>(byte & ((1U << stored_bits_of(type)) - 1));
  if (type == u4) return code;
  if (type == i4) return (code ^ 8) - 8;
  if (type == e8m0) return code == kScaleNan ? NAN : std::ldexp(1.0, code - kScaleBias);

  const NarrowFloat& format = narrow_float_of(type);
  if (!format.has_negative_zero() && format.nan == code) return NAN;
  const int one = 1 << format.fraction_bits;
  const int magnitude = code & static_cast<int>(format.sign - 1);
  const int exponent = magnitude / one, fraction = magnitude % one;
  double value = std::ldexp(exponent == 0 ? fraction : one + fraction,
                            std::max(exponent, 1) - format.bias - static_cast<int>(format.fraction_bits));
  if (value > format.greatest) value = fraction == 0 ? INFINITY : NAN;
  return magnitude == code ? value : -value;
}

uint64_t encode_narrow(Type type, double value) {
  if (!is_float(type)) return numbers::saturate(value, 0xF, type == i4);
  if (type == e8m0) {
    if (std::isnan(value)) return kScaleNan;
    return std::clamp(std::ilogb(value), -kScaleBias, kScaleBias) + kScaleBias;
  }

  const NarrowFloat& format = narrow_float_of(type);
  if (std::isnan(value)) return format.nan.value_or(0);
  const double size = std::min(std::abs(value), format.greatest);
  const int least = 1 - format.bias;
  const int exponent = std::max(std::ilogb(size), least);
  const double steps = std::nearbyint(std::ldexp(size, static_cast<int>(format.fraction_bits) - exponent));
  // The leading bit, and any carry out of the fraction, count towards the exponent.
  const uint64_t magnitude =
      (static_cast<uint64_t>(exponent - least) << format.fraction_bits) + static_cast<uint64_t>(steps);
  const bool is_negative = std::signbit(value) && (magnitude != 0 || format.has_negative_zero());
  return is_negative ? magnitude | format.sign : magnitude;
}

}  // namespace heddle
