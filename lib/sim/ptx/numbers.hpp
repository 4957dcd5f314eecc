// The bits of a register, read as a number of some PTX type.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>

#include "ptx/syntax.hpp"
#include "sim/arithmetic.hpp"

namespace heddle::sim::ptx {

using Wide = __int128;  // holds every signed and unsigned 64-bit value

struct IntegerType {
  uint32_t bits;
  bool is_signed;

  explicit IntegerType(ptx_syntax::Type type) : bits(bits_of(type)), is_signed(ptx_syntax::is_signed(type)) {}
  /// To 64 bits, by the sign or with zeros.
  uint64_t extend(uint64_t value) const {
    const uint32_t spare = 64 - bits;
    return is_signed ? static_cast<int64_t>(value << spare) >> spare : value << spare >> spare;
  }
  Wide operator()(uint64_t value) const {
    return is_signed ? Wide{static_cast<int64_t>(extend(value))} : Wide{extend(value)};
  }
  Wide least() const { return is_signed ? -(Wide{1} << (bits - 1)) : 0; }
  Wide most() const { return (Wide{1} << (is_signed ? bits - 1 : bits)) - 1; }
  uint64_t saturate(Wide value) const { return std::clamp(value, least(), most()); }
};

/// Exact. `type` is a float type that is not packed.
double decode_float(ptx_syntax::Type type, uint64_t bits);
/// Rounds once. Below 64 bits, a NaN becomes the canonical one.
uint64_t encode(ptx_syntax::Type type, double value, Rounding rounding = Rounding::NearestEven);
/// A subnormal becomes a zero of its sign.
uint64_t flush(ptx_syntax::Type type, uint64_t bits);
/// To [0, 1]; NaN gives 0.
inline double clamp_to_unit(double value) { return value > 0 ? std::min(value, 1.0) : 0.0; }
/// These pass over a NaN, and put -0 below +0.
double minimum(double a, double b);
inline double maximum(double a, double b) { return -minimum(-a, -b); }

class Decoder;
/// .rn, .rz, .rm or .rp
std::optional<Rounding> take_rounding(Decoder& decoder);

}  // namespace heddle::sim::ptx
