// The narrow floats that have a sign, as data, and the numbers that any narrow format's bytes stand for.
#pragma once

#include <optional>

#include "heddle/type.hpp"

namespace heddle {

struct NarrowFloat {
  uint32_t fraction_bits;
  int bias;
  uint32_t sign;  // its bit
  double greatest;
  std::optional<uint32_t> nan;  // that conversions give

  /// The FNUZ kinds have their one NaN in its place.
  bool has_negative_zero() const { return nan != sign; }
};

/// Of any narrow float but e8m0.
const NarrowFloat& narrow_float_of(Type type);

inline constexpr int kScaleBias = 127;
inline constexpr uint32_t kScaleNan = 0xFF;

double decode_narrow(Type type, uint64_t byte);
/// As the language converts: see docs/narrow-formats.md.
uint64_t encode_narrow(Type type, double value);

}  // namespace heddle
