// Affine forms over unbounded integers: nothing here wraps.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace heddle::prover {

__extension__ using Wide = __int128;

/// Numbers stay strictly between -kInfinity and kInfinity, which only a Range may hold.
inline constexpr Wide kInfinity = Wide{1} << 125;

/// Thrown by arithmetic that would leave those limits, and for a question of too many parts. It stays open.
struct TooLarge {};

inline Wide checked(Wide value) {
  if (value <= -kInfinity || value >= kInfinity) throw TooLarge{};
  return value;
}
inline bool is_narrow(Wide value) { return value == static_cast<int64_t>(value); }
inline Wide magnitude(Wide value) { return value < 0 ? -value : value; }
inline Wide plus(Wide a, Wide b) { return checked(a + b); }
inline Wide times(Wide a, Wide b) {
  if (a == static_cast<int32_t>(a) && is_narrow(b))
    return Wide{static_cast<int32_t>(a)} * static_cast<int64_t>(b);
  Wide product = 0;
  if (__builtin_mul_overflow(a, b, &product)) throw TooLarge{};
  return checked(product);
}
/// The divisor is positive.
Wide floor_div(Wide a, Wide divisor);
inline Wide ceil_div(Wide a, Wide divisor) { return -floor_div(-a, divisor); }
Wide gcd(Wide a, Wide b);

/// Both ends are included.
struct Range {
  Wide low = -kInfinity;
  Wide high = kInfinity;

  bool is_empty() const { return low > high; }
  bool is_point() const { return low == high; }
  bool has_low() const { return low != -kInfinity; }
  bool has_high() const { return high != kInfinity; }
  bool holds(Wide value) const { return low <= value && value <= high; }
  bool holds(Range other) const { return low <= other.low && other.high <= high; }
  Wide nearest_zero() const { return low > 0 ? low : high < 0 ? high : 0; }
};
inline Range at_least(Wide low) { return {low, kInfinity}; }
inline Range at_most(Wide high) { return {-kInfinity, high}; }
inline Range exactly(Wide value) { return {value, value}; }
inline Range meet(Range a, Range b) {
  return {a.low > b.low ? a.low : b.low, a.high < b.high ? a.high : b.high};
}
Range operator+(Range a, Range b);
Range operator*(Range a, Wide factor);
/// The integers that give a member of `range` when multiplied by a factor that is not 0.
Range divided(Range range, Wide factor);

using Unknown = uint32_t;

struct Term {
  Unknown unknown = 0;
  Wide factor = 0;
  bool operator==(const Term&) const = default;
};

struct Affine {
  Wide constant = 0;
  std::vector<Term> terms;  // in order of their unknowns, and none with a factor of 0

  static Affine of(Unknown unknown, Wide factor = 1) { return {0, {{unknown, factor}}}; }
  bool is_constant() const { return terms.empty(); }
  Wide factor_of(Unknown unknown) const;
  Wide value(std::span<const Wide> unknowns) const;
  /// Adds `other * factor`.
  void add(const Affine& other, Wide factor = 1);
  /// Puts the terms in order and adds up those of one unknown.
  void tidy();
};
/// `a * a_factor + b * b_factor`
Affine combination(const Affine& a, Wide a_factor, const Affine& b, Wide b_factor);
inline Affine sum(const Affine& a, const Affine& b, Wide factor = 1) { return combination(a, 1, b, factor); }

struct Constraint {
  Affine form;
  Range allowed;
};

}  // namespace heddle::prover
