// Integer operations: narrow ones by way of 32 bits, and every division by way of an unsigned one.
#include "math/expansions.hpp"
#include "math/native.hpp"

namespace heddle::math {
namespace {

bool needs_only_low_bits(Op op) {
  return op == Op::Neg || op == Op::Not || (op >= Op::Add && op <= Op::Mul) ||
         (op >= Op::And && op <= Op::Shl);
}

/// Where the upper bits do not matter, a value that was narrowed from a word is that word.
Term widen(Op op, Term x, Type word) {
  if (needs_only_low_bits(op) && (*x).op == Op::Convert) {
    const Term source(x.expander(), (*x).operand[0]);
    if (source.type() == i32 || source.type() == u32) return source.to(word);
  }
  return x.to(word);
}

bool may_be_negative(Term x) { return is_signed(x.type()) && (*x).range.low < 0; }
Term magnitude(Term x) { return abs(x).bits(); }

struct Division {
  Term quotient;
  Term remainder;
};

// The reciprocal is a little too small, by more than all the roundings together, so no estimate exceeds the
// quotient. The first is within 2^15 of it, and the second within 1.
Division divide_u64(Term a, Term b) {
  const Term divisor = b.to(f64);
  const Term reciprocal = divisor.real(1 - 0x1p-50) / divisor;
  const Term first = (a.to(f64) * reciprocal).to(u64);
  const Term first_rest = a - first * b;
  const Term second = (first_rest.to(f64) * reciprocal).to(u32).to(u64);
  const Term rest = first_rest - second * b;
  const Term one_short = rest >= b;
  return {first + second + one_short.to(u64), select(one_short, rest - b, rest)};
}

Division divide_unsigned(Term a, Term b) {
  const auto fits_word = [](Term x) { return x.type() == u32 || ((*x).range.low >= 0 && word_type_of(*x)); };
  if (!fits_word(a) || !fits_word(b)) return divide_u64(a, b);
  const Term quotient = (a.to(u32) / b.to(u32)).to(a.type());
  return {quotient, apply(Op::Rem, a.to(u32), b.to(u32)).to(a.type())};
}

}  // namespace

Term narrow_integer(Op op, Term a, Term b) {
  const Type type = a.type();
  const Type word = is_signed(type) ? i32 : u32;
  const uint32_t width = bits_of(type);
  if (op == Op::Popcount) return apply(op, a.bits().to(u32)).to(type);
  if (op == Op::Clz) return (apply(op, a.bits().to(u32)) - (32 - width)).to(type);
  const Term x = widen(op, a, word);
  if (arity_of(op) == 1) return apply(op, x).to(type);
  const Term y = widen(op, b, word);
  if (op == Op::MulHi) return (x * y >> width).to(type);
  if (op == Op::Shl || op == Op::Shr) return apply(op, x, y & (width - 1)).to(type);
  return is_comparison(op) ? apply(op, x, y) : apply(op, x, y).to(type);
}

Term divide(Op op, Term a, Term b) {
  const Type type = a.type();
  const Division division = divide_unsigned(magnitude(a), magnitude(b));
  if (op == Op::Rem) {
    const Term remainder = division.remainder.to(type);
    return may_be_negative(a) ? select(a < 0, -remainder, remainder) : remainder;
  }
  const Term quotient = division.quotient.to(type);
  Term positive = quotient;
  if (op == Op::CeilDiv)
    positive = quotient + differ(division.quotient * magnitude(b), magnitude(a)).to(type);
  if (!may_be_negative(a) && !may_be_negative(b)) return positive;
  return select((a ^ b) < 0, -quotient, positive);
}

// Long division of (2^l - d) * 2^N by d, a bit at a time.
Term magic(Term divisor) {
  Expander& out = divisor.expander();
  const uint32_t width = bits_of(divisor.type());
  const Term zeros = apply(Op::Clz, divisor - 1);
  const Term power = select(equal(zeros, 0), divisor.integer(0), divisor.integer(1) << -zeros);
  const VariableId rest = out.variable("rest", power - divisor);
  const VariableId quotient = out.variable("quotient", divisor.integer(0));
  const VariableId left = out.variable("left", zeros.to(i32).integer(width));
  out.repeat_while([&] { return out.read(left) > 0; },
                   [&] {
                     const Term old = out.read(rest);
                     const Term goes = old >= divisor - old;
                     out.assign(rest, select(goes, old + old - divisor, old + old));
                     out.assign(quotient, out.read(quotient) << 1 | goes.to(divisor.type()));
                     out.assign(left, out.read(left) - 1);
                   });
  return select(equal(divisor, 0), divisor, out.read(quotient) + 1);
}

}  // namespace heddle::math
