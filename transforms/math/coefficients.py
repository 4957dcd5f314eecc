#!/usr/bin/env python3
"""Derives the constants in coefficients.hpp, and prints that file (before clang-format).

Each polynomial is a long Taylor series, shortened by Chebyshev economisation for as long as its error stays
below an eighth of the last place. All that arithmetic is exact. The one for erfc has no such series, and is fitted
by weighted least squares in 120 decimal digits.
"""

from collections.abc import Callable
from decimal import Decimal, getcontext
from fractions import Fraction
from math import cos, factorial, isqrt, pi

BITS = 1400
TERMS = 70
getcontext().prec = 120


def inverse_tangent(n: int, sign: int) -> Fraction:
    """atan(1 / n) for a sign of -1, and atanh(1 / n) for +1."""
    one = 1 << BITS
    return Fraction(sum(sign**k * (one // n ** (2 * k + 1) // (2 * k + 1)) for k in range(BITS // 2)), one)


PI = 16 * inverse_tangent(5, -1) - 4 * inverse_tangent(239, -1)
LN2 = 2 * inverse_tangent(3, 1)
TWO_OVER_ROOT_PI = Fraction(2 << 400, isqrt(int(PI * 2**800)))


def rounded(x: Fraction, digits: int) -> Fraction:
    scale = Fraction(1)
    while abs(x) * scale < 2 ** (digits - 1):
        scale *= 2
    return round(x * scale) / scale


def parts(x: Fraction, digits: int, count: int) -> list[Fraction]:
    """Floats that add up to x, the largest first."""
    first = rounded(x, digits)
    return [first] if count == 1 else [first, *parts(x - first, digits, count - 1)]


def chebyshev(low: Fraction, high: Fraction) -> list[list[Fraction]]:
    """The coefficients of the polynomials that swing between -1 and 1 on an interval."""
    offset, slope = (low + high) / (low - high), 2 / (high - low)
    zero = Fraction(0)
    table = [[Fraction(1)], [offset, slope]]
    while len(table) < TERMS:
        terms = zip([*table[-1], zero], [zero, *table[-1]], [*table[-2], zero, zero], strict=True)
        table.append([2 * (offset * a + slope * b) - c for a, b, c in terms])
    return table


def fit(term: Callable[[int], Fraction], low: str, high: str, weight: str, digits: int) -> list[Fraction]:
    """`weight` is the most that an error in the polynomial counts, relative to the function's value."""
    series = [term(k) for k in range(TERMS)]
    error = Fraction(0)
    for swing in reversed(chebyshev(Fraction(low), Fraction(high))):
        size = series[-1] / swing[-1]
        error += abs(size)
        if error * Fraction(weight) > Fraction(1, 2 ** (digits + 2)):
            break
        series = [a - size * b for a, b in zip(series, swing, strict=True)][:-1]
    return [rounded(c, digits) for c in series]


def erf_term(k: int) -> Fraction:
    return TWO_OVER_ROOT_PI * Fraction((-1) ** k, factorial(k) * (2 * k + 1))


def erfc(x: Decimal) -> Decimal:
    terms = (erf_term(k) for k in range(300))
    erf = sum(Decimal(term.numerator) / term.denominator * x ** (2 * k + 1) for k, term in enumerate(terms))
    return Decimal(1) - erf


def least_squares(rows: list[list[Decimal]]) -> list[Decimal]:
    """The factors of the other columns whose sum comes nearest to the last."""
    count = len(rows[0]) - 1
    system = [[sum((row[i] * row[j] for row in rows), Decimal(0)) for j in range(count + 1)] for i in range(count)]
    for i in range(count):
        pivot = [value / system[i][i] for value in system[i]]
        system = [[a - line[i] * b for a, b in zip(line, pivot, strict=True)] for line in system]
        system[i] = pivot
    return [line[-1] for line in system]


def fit_erfc(end: int, digits: int) -> list[Fraction]:
    """The shortest polynomial for log2(erfc(x)), from 1 to `end`, that gives erf within half of its last place.

    Each coefficient is rounded before the lower ones are fitted, so that they make up for it.
    """
    ln2 = Decimal(2).ln()
    places = [1 + (end - 1) * Decimal(f"{(1 - cos(pi * i / 100)) / 2:.6f}") for i in range(101)]
    samples = [(x, erfc(x)) for x in places]
    for count in range(2, TERMS):
        rows = [[y * ln2 * x**k for k in range(count)] + [y * y.ln()] for x, y in samples]
        found: list[Fraction] = []
        while len(found) < count:
            found.insert(0, rounded(Fraction(least_squares(rows)[-1]), digits))
            rows = [[*row[:-2], row[-1] - row[-2] * Decimal(float(found[0]))] for row in rows]
        if max(abs(row[0]) for row in rows) < Decimal(2) ** -(digits + 1):
            break
    return found


def floats(values: list[Fraction]) -> str:
    halves = (float(v).hex().split("p") for v in values)
    return ", ".join(f"{digits.rstrip('0').rstrip('.')}p{power}" for digits, power in halves)


def tables(name: str, digits: int, width: int, word_count: int, erf_end: int) -> None:
    lists = {
        "Ln2": parts(LN2, digits, 2),
        "Log2E": parts(1 / LN2, digits, 2),
        "HalfPi": parts(PI / 2, digits, 3),
        "Exp": fit(lambda k: Fraction(1, factorial(k + 2)), "-0.35", "0.35", "0.42", digits),
        "Log": fit(lambda k: Fraction(-((-1) ** k), k + 2), "-0.293", "0.415", "0.5", digits),
        "Sin": fit(lambda k: Fraction(-((-1) ** k), factorial(2 * k + 3)), "0", "0.64", "0.72", digits),
        "Cos": fit(lambda k: Fraction(-((-1) ** k), factorial(2 * k + 2)), "0", "0.64", "0.92", digits),
        "Erf": fit(lambda k: erf_term(k) - (k == 0), "0", "1", "0.6", digits),
        "Erfc": fit_erfc(erf_end, digits),
    }
    for key, values in lists.items():
        print(f"inline constexpr std::array k{key}{name} = {{{floats(values)}}};")
    words = (int(2 / PI * 2 ** (width * i)) % 2**width for i in range(word_count))
    digits_of_words = ", ".join(f"0x{word:0{width // 4}X}" for word in words)
    print(f"inline constexpr std::array<uint64_t, {word_count}> kTwoOverPi{name} = {{{digits_of_words}}};\n")


print("""// Written by coefficients.py. Polynomials begin with their constant term.
//   Ln2, Log2E, HalfPi   floats that add up to the constant
//   Exp                  (exp(r) - 1 - r) / r^2, for |r| <= 0.35
//   Log                  (log(1 + f) - f) / f^2, for 1 + f between sqrt(1/2) and sqrt(2)
//   Sin, Cos             (sin(r) - r) / r^3 and (cos(r) - 1) / r^2 as functions of r^2, for |r| <= 0.8
//   Erf                  (erf(x) - x) / x as a function of x^2, for |x| <= 1
//   Erfc                 log2(1 - erf(x)), from 1 to 4 (F32) or 6 (F64)
//   TwoOverPi            words as wide as the float: the integer part, and then the fraction
#pragma once

#include <array>
#include <cstdint>

namespace heddle::math {
""")
tables("F32", 24, 32, 8, 4)
tables("F64", 53, 64, 20, 6)
print("}  // namespace heddle::math")
