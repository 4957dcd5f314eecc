#include "analysis/affine.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace heddle::prover {

Wide floor_div(Wide a, Wide divisor) {
  if (divisor == 1) return a;
  // Dividing 128 bits is several times slower.
  const Wide quotient = is_narrow(a) && is_narrow(divisor)
                            ? static_cast<int64_t>(a) / static_cast<int64_t>(divisor)
                            : a / divisor;
  return quotient * divisor > a ? quotient - 1 : quotient;
}

Wide gcd(Wide a, Wide b) {
  a = magnitude(a);
  b = magnitude(b);
  while (b != 0 && !(is_narrow(a) && is_narrow(b))) a = std::exchange(b, a % b);
  return b == 0 ? a : std::gcd(static_cast<uint64_t>(a), static_cast<uint64_t>(b));
}

Range operator+(Range a, Range b) {
  return {a.has_low() && b.has_low() ? plus(a.low, b.low) : -kInfinity,
          a.has_high() && b.has_high() ? plus(a.high, b.high) : kInfinity};
}

Range operator*(Range a, Wide factor) {
  if (factor == 0) return exactly(0);
  const Wide size = magnitude(factor);
  const Range scaled{a.has_low() ? times(a.low, size) : a.low, a.has_high() ? times(a.high, size) : a.high};
  return factor > 0 ? scaled : Range{-scaled.high, -scaled.low};
}

Range divided(Range range, Wide factor) {
  const Wide size = magnitude(factor);
  const Range scaled{range.has_low() ? ceil_div(range.low, size) : range.low,
                     range.has_high() ? floor_div(range.high, size) : range.high};
  return factor > 0 ? scaled : Range{-scaled.high, -scaled.low};
}

Wide Affine::factor_of(Unknown unknown) const {
  const auto found = std::ranges::find(terms, unknown, &Term::unknown);
  return found == terms.end() ? 0 : found->factor;
}

Wide Affine::value(std::span<const Wide> unknowns) const {
  Wide total = constant;
  for (const Term& term : terms) total = plus(total, times(term.factor, unknowns[term.unknown]));
  return total;
}

Affine combination(const Affine& a, Wide a_factor, const Affine& b, Wide b_factor) {
  Affine result{plus(times(a_factor, a.constant), times(b_factor, b.constant))};
  result.terms.reserve(a.terms.size() + b.terms.size());
  auto left = a.terms.begin();
  auto right = b.terms.begin();
  while (left != a.terms.end() || right != b.terms.end()) {
    Term term{std::min(left != a.terms.end() ? left->unknown : UINT32_MAX,
                       right != b.terms.end() ? right->unknown : UINT32_MAX)};
    if (left != a.terms.end() && left->unknown == term.unknown) term.factor = times(a_factor, left++->factor);
    if (right != b.terms.end() && right->unknown == term.unknown)
      term.factor = plus(term.factor, times(b_factor, right++->factor));
    if (term.factor != 0) result.terms.push_back(term);
  }
  return result;
}

void Affine::add(const Affine& other, Wide factor) { *this = combination(*this, 1, other, factor); }

void Affine::tidy() {
  std::ranges::sort(terms, {}, &Term::unknown);
  size_t kept = 0;
  for (size_t next = 0; next < terms.size();) {
    Term term = terms[next++];
    while (next < terms.size() && terms[next].unknown == term.unknown) {
      term.factor = plus(term.factor, terms[next++].factor);
    }
    if (term.factor != 0) terms[kept++] = term;
  }
  terms.resize(kept);
}

}  // namespace heddle::prover
