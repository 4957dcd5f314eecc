// The narrow formats as their specifications state them, with no use of Heddle's own conversions.
#pragma once

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <functional>
#include <random>

#include "support/catch.hpp"
#include "support/kernels.hpp"

namespace heddle::test {

struct Format {
  enum Kind : uint8_t { Ieee, OneNan, NoNegativeZero, Finite, Scale, Signed, Unsigned };
  Type type;
  Kind kind;
  int bits;
  int fraction = 0;
  int bias = 0;

  uint32_t codes() const { return 1U << bits; }

  double value(uint32_t code) const {
    const uint32_t half = codes() / 2;
    if (kind == Unsigned) return code;
    if (kind == Signed) return code < half ? code : static_cast<double>(code) - codes();
    if (kind == Scale) return code == 255 ? NAN : std::pow(2.0, static_cast<int>(code) - bias);
    if ((kind == NoNegativeZero && code == half) || (kind == OneNan && code % half == half - 1)) return NAN;
    const double sign = code < half ? 1 : -1, part = std::fmod(code / std::pow(2.0, fraction), 1);
    const auto exponent = static_cast<int>(code % half >> fraction);
    if (kind == Ieee && exponent == 31) return part == 0 ? sign * INFINITY : NAN;
    return sign *
           (exponent == 0 ? part * std::pow(2.0, 1 - bias) : (1 + part) * std::pow(2.0, exponent - bias));
  }

  /// By a search of all the finite values. A tie goes to the even code.
  uint32_t nearest(long double x) const {
    if (std::isnan(x)) return kind == Scale ? 255 : kind == NoNegativeZero ? 128 : bits == 8 ? 127 : 0;
    if (kind == Signed || kind == Unsigned) {
      const long double whole =
          std::clamp<long double>(std::trunc(x), kind == Signed ? -8 : 0, kind == Signed ? 7 : 15);
      return static_cast<int>(whole) & 15;
    }
    const long double size = std::abs(x);
    const uint32_t end = kind == Scale ? codes() : codes() / 2;
    uint32_t below = 0;
    while (below + 1 < end && std::isfinite(value(below + 1)) && value(below + 1) <= size) ++below;
    if (kind == Scale) return below;
    uint32_t code = below;
    if (below + 1 < end && std::isfinite(value(below + 1))) {
      const double middle = (value(below) + value(below + 1)) / 2;
      if (size > middle || (size == middle && below % 2 == 1)) ++code;
    }
    return std::signbit(x) && (code != 0 || kind != NoNegativeZero) ? code + end : code;
  }
};

inline constexpr auto kFormats = std::to_array<Format>({{f8e4m3, Format::OneNan, 8, 3, 7},
                                                        {f8e5m2, Format::Ieee, 8, 2, 15},
                                                        {f8e4m3fnuz, Format::NoNegativeZero, 8, 3, 8},
                                                        {f8e5m2fnuz, Format::NoNegativeZero, 8, 2, 16},
                                                        {f6e2m3, Format::Finite, 6, 3, 1},
                                                        {f6e3m2, Format::Finite, 6, 2, 3},
                                                        {f4e2m1, Format::Finite, 4, 1, 1},
                                                        {e8m0, Format::Scale, 8, 0, 127},
                                                        {i4, Format::Signed, 4},
                                                        {u4, Format::Unsigned, 4}});

inline const Format& format_of(Type type) { return *std::ranges::find(kFormats, type, &Format::type); }

/// A tensor of these codes, lowest bits first.
inline Array packed(const Format& format, const std::vector<uint32_t>& codes) {
  Array array = Array::zeros(u8, {codes.size() * format.bits / 8});
  for (size_t bit = 0; bit < codes.size() * format.bits; ++bit)
    array.bytes[bit / 8] |=
        static_cast<std::byte>((codes[bit / format.bits] >> bit % format.bits & 1) << bit % 8);
  return array;
}

/// Runs a kernel in the reference and in every target's simulator.
inline void on_every_engine(const Graph& graph, const Inputs& inputs,
                            const std::function<void(const runtime::Arrays&)>& check) {
  {
    INFO("in the reference");
    check(run_reference(graph, inputs).tensors);
  }
  for (const Target& target : Target::all()) {
    INFO("on " << target.name);
    try {
      check(run_compiled(graph, target.name, inputs).tensors);
    } catch (const Error& error) {
      FAIL_CHECK(error.what());
    }
  }
}

}  // namespace heddle::test
