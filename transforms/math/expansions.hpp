// The expansions, each for the types that it names. docs/math.md has their errors.
#pragma once

#include "math/term.hpp"

namespace heddle::math {

/// Any conversion that is not native.
Term convert(Term x, Type to);

// The narrow floats, from and to f32.
Term narrow_to_f32(Term x);
Term f32_to_narrow(Term x, Type to);

// Integers. An operation with one operand ignores `b`.
Term narrow_integer(Op op, Term a, Term b);
Term divide(Op op, Term a, Term b);  // Div, Rem or CeilDiv, of 32 or 64 bits
Term magic(Term divisor);

// f16 and bf16.
Term narrow_float(Op op, Term a, Term b);
Term fma_bf16(Term a, Term b, Term c);

// f32 and f64.
Term rsqrt(Term x);
Term exponential(Op op, Term x);  // Exp or Exp2
Term logarithm(Op op, Term x);    // Log or Log2
Term log1p(Term x);
Term tanh(Term x);
Term erf(Term x);
Term sinusoid(Op op, Term x);  // Sin or Cos
Term fmod(Term a, Term b);

}  // namespace heddle::math
