// sin and cos. The argument becomes a number of quarter turns and an angle of at most pi/4, which goes to a
// polynomial. A moderate argument is reduced by subtracting three parts of pi/2 (Cody and Waite). A large one
// takes a branch that multiplies its digits, as an integer, by the stretch of 2/pi that decides the last two
// bits of the product's integer part and its fraction (Payne and Hanek).
#include <numbers>

#include "math/expansions.hpp"
#include "math/format.hpp"

namespace heddle::math {
namespace {

struct Reduced {
  Term quadrant;  // u32, of which the last two bits count
  Term angle;
};

Reduced reduce_moderate(Term x) {
  const Format& format = format_of(x);
  const Term shifted = fma(x, 2 / std::numbers::pi, format.rounder());
  const Term turns = shifted - format.rounder();
  Term angle = x;
  for (const double part : format.half_pi) angle = fma(turns, -part, angle);
  return {shifted.bits().to(u32), angle};
}

/// Three words of the table, from a bit that is counted from the top of its first word.
std::array<Term, 3> window(std::span<const uint64_t> table, Term first_bit, Type word) {
  const uint32_t width = bits_of(word);
  const Term index = first_bit / width;
  const Term shift = (first_bit & (width - 1)).to(word);
  const auto word_at = [&](size_t ahead) {
    Term chosen = shift.integer(static_cast<int64_t>(table[ahead]));
    for (size_t i = 1; i + 3 < table.size(); ++i) chosen = select(differ(index, i), chosen, table[i + ahead]);
    return chosen;
  };
  const auto joined = [&](size_t i) {
    return word_at(i) << shift | word_at(i + 1) >> 1 >> (shift ^ (width - 1));
  };
  return {joined(0), joined(1), joined(2)};
}

Reduced reduce_large(Term x) {
  const Format& format = format_of(x);
  const int width = static_cast<int>(bits_of(x.type()));
  const Term digits = (x.bits() & format.fraction_mask()) | (format.fraction_mask() + 1);
  const Term last_place = (x.bits() >> format.fraction_bits).to(u32) - (format.bias + format.fraction_bits);
  const auto [top, middle, bottom] = window(format.two_over_pi, last_place + (width - 2), digits.type());

  const Term carried = apply(Op::MulHi, digits, bottom);
  const Term low = digits * middle + carried;
  const Term high = digits * top + apply(Op::MulHi, digits, middle) + (low < carried).to(digits.type());
  // Read as signed, the fraction is the distance from the nearest quarter turn.
  const Term upper = (high << 2 | low >> (width - 2)).as(format.signed_bits);
  const Term quadrant = (high + (uint64_t{1} << (width - 3))) >> (width - 2);

  const double scale = std::ldexp(1.0, -width);
  const Term fraction = fma((low << 2).to(f64), scale, upper.to(f64));
  const Term angle = fma(fraction, kHalfPiF64[0] * scale, fraction * (kHalfPiF64[1] * scale));
  return {quadrant.to(u32), angle.to(x.type())};
}

/// For an argument that is not negative.
Reduced reduce(Term x) {
  Expander& out = x.expander();
  const Reduced moderate = reduce_moderate(x);
  const VariableId quadrant = out.variable("quadrant", moderate.quadrant);
  const VariableId angle = out.variable("angle", moderate.angle);
  out.when((x >= (x.type() == f32 ? 0x1p16 : 0x1p32)) & (x < double{INFINITY}), [&] {
    const Reduced large = reduce_large(x);
    out.assign(quadrant, large.quadrant);
    out.assign(angle, large.angle);
  });
  return {out.read(quadrant), out.read(angle)};
}

}  // namespace

Term sinusoid(Op op, Term x) {
  const Format& format = format_of(x);
  const auto [turns, angle] = reduce(abs(x));
  const Term quadrant = op == Op::Cos ? turns + 1 : turns;
  const Term square = angle * angle;
  const Term sine = fma(square * angle, polynomial(square, format.sin), angle);
  const Term cosine = fma(square, polynomial(square, format.cos), 1.0);
  const Term size = select(equal(quadrant & 1, 0), sine, cosine);
  const Term value = select(equal(quadrant & 2, 0), size, -size);
  return op == Op::Sin ? flip_sign(value, x) : value;
}

}  // namespace heddle::math
