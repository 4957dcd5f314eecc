#include "builder/literal.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/multiprecision/cpp_int.hpp>
#include <charconv>
#include <cmath>
#include <limits>

#include "expression/narrow_floats.hpp"
#include "heddle/error.hpp"

namespace heddle::builder {
namespace {

using Big =
    boost::multiprecision::number<boost::multiprecision::cpp_int_backend<>, boost::multiprecision::et_off>;

int64_t bit_length(const Big& value) { return value == 0 ? 0 : int64_t{1} + msb(abs(value)); }

[[noreturn]] void refuse_size() {
  throw Error(fmt::format("this literal needs more than {} bits to be exact", kMaxLiteralBits));
}

struct FloatFormat {
  int precision;
  int least_exponent;  // of the least subnormal
  int limit_exponent;  // of the first power of two that is too large
};

FloatFormat format_of(Type type) {
  if (type == e8m0) return {53, -kScaleBias - 53, kScaleBias + 1};
  if (is_narrow(type)) {
    const NarrowFloat& format = narrow_float_of(type);
    const auto fraction = static_cast<int>(format.fraction_bits);
    return {fraction + 1, 1 - format.bias - fraction, std::ilogb(format.greatest) + 1};
  }
  if (type == f16) return {11, -24, 16};
  if (type == bf16) return {8, -133, 128};
  return type == f32 ? FloatFormat{24, -149, 128} : FloatFormat{53, -1074, 1024};
}

/// A conversion to a narrow float gives some number for any other, but a literal must be one of the type's
/// own.
std::optional<Scalar> held_by(Type type, double value) {
  // It has infinities, though no conversion gives one.
  if (type == f8e5m2 && std::isinf(value)) return Scalar{type, value > 0 ? 0x7CU : 0xFCU};
  const Scalar held = Scalar::of_float(type, value);
  const bool is_same = !is_narrow(type) || held.as_float() == value || std::isnan(held.as_float());
  return is_same ? std::optional(held) : std::nullopt;
}

/// The integer nearest to `top / bottom`, both positive. A tie goes to the even one.
Big nearest_to(const Big& top, const Big& bottom) {
  const Big below = top / bottom;
  const Big twice_rest = (top - below * bottom) * 2;
  return twice_rest > bottom || (twice_rest == bottom && bit_test(below, 0)) ? below + 1 : below;
}

/// `top / bottom`, both positive, rounded to nearest even. Too large a value gives infinity.
long double round_to(const FloatFormat& format, Big top, Big bottom) {
  int64_t exponent = bit_length(top) - bit_length(bottom);
  if (exponent >= 0 ? top >= (bottom << exponent) : (top << -exponent) >= bottom) ++exponent;
  const int64_t unit = std::max<int64_t>(exponent - format.precision, format.least_exponent);
  if (unit >= 0) {
    bottom <<= unit;
  } else {
    top <<= -unit;
  }
  const Big units = nearest_to(top, bottom);
  if (units != 0 && bit_length(units) + unit > format.limit_exponent) return INFINITY;
  return std::ldexp(static_cast<long double>(units.convert_to<uint64_t>()), static_cast<int>(unit));
}

Big floor_of(const Big& top, const Big& bottom) {
  const Big quotient = top / bottom;
  return (top < 0) != (bottom < 0) && quotient * bottom != top ? quotient - 1 : quotient;
}

template <class Number>
bool compare(Op op, const Number& a, const Number& b) {
  return op == Op::Eq ? a == b : op == Op::Ne ? a != b : op == Op::Lt ? a < b : a <= b;
}

/// Nothing for another operation, or where the result may not fit.
std::optional<int64_t> small_arithmetic(Op op, int64_t a, int64_t b) {
  int64_t result = 0;
  if (op == Op::Add && !__builtin_add_overflow(a, b, &result)) return result;
  if (op == Op::Sub && !__builtin_sub_overflow(a, b, &result)) return result;
  if (op == Op::Mul && !__builtin_mul_overflow(a, b, &result)) return result;
  return std::nullopt;
}

std::optional<Big> integer_arithmetic(Op op, const Big& a, const Big& b) {
  if ((op == Op::Div || op == Op::Rem || op == Op::CeilDiv) && b == 0) {
    throw Error("these literals divide by zero");
  }
  if (op == Op::Shl || op == Op::Shr) {
    if (b < 0) throw Error("a literal cannot be shifted by a negative count");
    if (b > kMaxLiteralBits) refuse_size();
    const Big power = Big(1) << b.convert_to<unsigned>();
    return op == Op::Shl ? a * power : floor_of(a, power);
  }
  switch (op) {
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return a / b;
    case Op::Rem: return a % b;
    case Op::CeilDiv: return -floor_of(-a, b);
    case Op::Min: return a < b ? a : b;
    case Op::Max: return a < b ? b : a;
    case Op::And: return a & b;
    case Op::Or: return a | b;
    case Op::Xor: return a ^ b;
    default: return std::nullopt;
  }
}

std::optional<long double> inexact_function(Op op, long double x) {
  switch (op) {
    case Op::Sqrt: return std::sqrt(x);
    case Op::Rsqrt: return 1 / std::sqrt(x);
    case Op::Exp: return std::exp(x);
    case Op::Exp2: return std::exp2(x);
    case Op::Log: return std::log(x);
    case Op::Log2: return std::log2(x);
    case Op::Sin: return std::sin(x);
    case Op::Cos: return std::cos(x);
    case Op::Log1p: return std::log1p(x);
    case Op::Erf: return std::erf(x);
    case Op::Tanh: return std::tanh(x);
    default: return std::nullopt;
  }
}

/// Nothing unless there are digits, and only digits.
std::optional<Big> parse_digits(std::string_view digits, int base) {
  if (digits.size() > kMaxLiteralBits) refuse_size();
  if (digits.empty()) return std::nullopt;
  Big value;
  for (const char& c : digits) {
    int digit = 0;
    if (std::from_chars(&c, &c + 1, digit, base).ec != std::errc()) return std::nullopt;
    value = value * base + digit;
  }
  return value;
}

}  // namespace

struct Literal::Fraction {
  Big top;
  Big bottom = 1;  // positive
};

Literal Literal::truth(bool value) {
  Literal result = integer(value);
  result.kind_ = Kind::Truth;
  return result;
}

Literal Literal::integer(int64_t value) {
  Literal result;
  result.small_ = value;
  return result;
}

Literal Literal::unsigned_integer(uint64_t value) { return of(Kind::Integer, {value}); }

Literal Literal::real(long double value) {
  if (value == 0 || !std::isfinite(value)) {
    Literal result;
    result.kind_ = Kind::Real;
    result.special_ =
        std::isnan(value) ? std::numeric_limits<double>::quiet_NaN() : static_cast<double>(value);
    return result;
  }
  int exponent = 0;
  Big top = static_cast<uint64_t>(std::ldexp(std::frexp(std::abs(value), &exponent), 64));
  exponent -= 64;
  top <<= std::max(exponent, 0);
  return of(Kind::Real, {value < 0 ? -top : top, Big(1) << std::max(-exponent, 0)});
}

Literal Literal::of(Kind kind, Fraction fraction) {
  Literal result;
  result.kind_ = kind;
  if (fraction.top == 0) return result;
  if (kind == Kind::Integer && bit_length(fraction.top) < 64)
    return integer(fraction.top.convert_to<int64_t>());
  const auto size = [&] { return std::max(bit_length(fraction.top), bit_length(fraction.bottom)); };
  // Lowest terms cost far more than the arithmetic does, so they wait until they are needed.
  if (size() > kMaxLiteralBits) {
    const Big common = gcd(abs(fraction.top), fraction.bottom);
    fraction = {fraction.top / common, fraction.bottom / common};
  }
  if (size() > kMaxLiteralBits) refuse_size();
  result.fraction_ = std::make_shared<Fraction>(std::move(fraction));
  return result;
}

Literal Literal::parse(std::string_view text) {
  int64_t small = 0;
  const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), small);
  if (problem == std::errc() && end == text.data() + text.size()) return integer(small);
  if (text == "true" || text == "false") return truth(text == "true");
  if (text == "inf" || text == "nan") return real(text == "inf" ? INFINITY : NAN);

  const auto digits = [&](std::string_view part, int base = 10) {
    if (std::optional<Big> value = parse_digits(part, base)) return *value;
    throw Error(fmt::format("'{:.40}' is not a number; numbers look like 12, 0xFF, 1.5 and 1e-6", text));
  };
  if (text.starts_with("0x") || text.starts_with("0X")) {
    Literal result = of(Kind::Integer, {digits(text.substr(2), 16)});
    result.bit_pattern_ = true;
    return result;
  }
  const size_t e = text.find_first_of("eE");
  const std::string_view mantissa = text.substr(0, e);
  const size_t point = mantissa.find('.');
  Big top = digits(mantissa.substr(0, point));
  if (e == text.npos && point == text.npos) return of(Kind::Integer, {top});

  Big exponent;
  if (point != text.npos) {
    const std::string_view decimals = mantissa.substr(point + 1);
    const Big low = digits(decimals);
    top = top * pow(Big(10), static_cast<unsigned>(decimals.size())) + low;
    exponent -= decimals.size();
  }
  if (e != text.npos) {
    const std::string_view power = text.substr(e + 1);
    const Big size = digits(power.substr(power.starts_with('-') || power.starts_with('+')));
    exponent += power.starts_with('-') ? -size : size;
  }
  if (abs(exponent) > kMaxLiteralBits) refuse_size();
  const Big scale = pow(Big(10), abs(exponent).convert_to<unsigned>());
  return of(Kind::Real, exponent < 0 ? Fraction{top, scale} : Fraction{top * scale});
}

Literal::Fraction Literal::fraction() const { return fraction_ ? *fraction_ : Fraction{small_}; }

bool Literal::is_finite() const { return std::isfinite(special_); }

/// 1 or -1, or else the zero, infinity or NaN itself. IEEE arithmetic on these decides the special cases.
double Literal::sign() const {
  if (fraction_) return fraction_->top.sign();
  return kind_ == Kind::Real ? special_ : (small_ > 0) - (small_ < 0);
}

long double Literal::approximate() const {
  if (!fraction_) return kind_ == Kind::Real ? special_ : static_cast<long double>(small_);
  constexpr FloatFormat kWidest = {63, -16000, 16000};
  return sign() * round_to(kWidest, abs(fraction_->top), fraction_->bottom);
}

Literal Literal::as_real() const { return kind_ == Kind::Integer ? of(Kind::Real, fraction()) : *this; }

std::optional<Literal> Literal::apply(Op op, const Literal& a) {
  if (a.kind_ == Kind::Truth) return op == Op::Not ? std::optional(truth(!a.is_true())) : std::nullopt;
  switch (op) {
    case Op::Neg: return apply(Op::Mul, a, integer(-1));
    case Op::Abs: return std::signbit(a.sign()) ? apply(Op::Neg, a) : a;
    case Op::Not: {
      if (a.kind_ != Kind::Integer) return std::nullopt;
      Literal result = of(Kind::Integer, {-1 - a.fraction().top});
      result.bit_pattern_ = true;
      return result;
    }
    case Op::Popcount: {
      if (a.kind_ != Kind::Integer || a.sign() < 0) return std::nullopt;
      int64_t count = 0;
      for (Big rest = a.fraction().top; rest != 0; rest &= rest - 1) ++count;
      return integer(count);
    }
    default: return function_of(op, a.as_real());
  }
}

std::optional<Literal> Literal::function_of(Op op, const Literal& a) {
  if (op == Op::Floor || op == Op::Ceil || op == Op::Round) {
    if (!a.fraction_) return a;
    const auto& [top, bottom] = *a.fraction_;
    const Big whole = op == Op::Floor  ? floor_of(top, bottom)
                      : op == Op::Ceil ? -floor_of(-top, bottom)
                                       : top.sign() * nearest_to(abs(top), bottom);
    return whole == 0 ? real(a.sign() * 0) : of(Kind::Real, {whole});
  }
  if ((op == Op::Sqrt || op == Op::Rsqrt) && a.fraction_ && a.sign() > 0) {
    // Far more bits than any type has, and a last one that is set where the root goes on.
    constexpr unsigned kBits = 192;
    const auto& [top, bottom] = *a.fraction_;
    const Big square = (top * bottom) << (2 * kBits);
    const Big root = sqrt(square);
    return of(Kind::Real,
              {2 * root + (root * root != square), (op == Op::Sqrt ? bottom : top) << (kBits + 1)});
  }
  const std::optional<long double> value = inexact_function(op, a.approximate());
  if (!value) return std::nullopt;
  constexpr long double kNegligible = 0x1p-4000L;
  return real(std::abs(*value) < kNegligible ? *value * 0 : *value);
}

std::optional<Literal> Literal::apply(Op op, const Literal& a, const Literal& b) {
  if (a.kind_ == Kind::Truth || b.kind_ == Kind::Truth) {
    const bool logical = op == Op::And || op == Op::Or || op == Op::Xor || op == Op::Eq || op == Op::Ne;
    if (a.kind_ != b.kind_ || !logical) return std::nullopt;
    return truth(evaluate(op, boolean, boolean, a.small_, b.small_) != 0);
  }
  if (is_comparison(op)) {
    if (!a.is_finite() || !b.is_finite()) return truth(compare(op, a.sign(), b.sign()));
    const Fraction x = a.fraction(), y = b.fraction();
    return truth(compare<Big>(op, x.top * y.bottom, y.top * x.bottom));
  }
  return a.kind_ == Kind::Integer && b.kind_ == Kind::Integer ? on_integers(op, a, b) : on_reals(op, a, b);
}

std::optional<Literal> Literal::on_integers(Op op, const Literal& a, const Literal& b) {
  Literal result;
  if (const auto small = small_arithmetic(op, a.small_, b.small_); small && !a.fraction_ && !b.fraction_) {
    result = integer(*small);
  } else if (const auto big = integer_arithmetic(op, a.fraction().top, b.fraction().top)) {
    result = of(Kind::Integer, {*big});
  } else {
    return std::nullopt;
  }
  result.bit_pattern_ = a.bit_pattern_ || (b.bit_pattern_ && op != Op::Shl && op != Op::Shr);
  return result;
}

std::optional<Literal> Literal::on_reals(Op op, const Literal& a, const Literal& b) {
  const Fraction x = a.fraction(), y = b.fraction();
  const Big left = x.top * y.bottom, right = y.top * x.bottom, bottom = x.bottom * y.bottom;
  const bool finite = a.is_finite() && b.is_finite();
  Fraction exact;
  double special = 0;
  switch (op) {
    case Op::Add: exact = {left + right, bottom}, special = a.sign() + b.sign(); break;
    case Op::Sub: exact = {left - right, bottom}, special = a.sign() - b.sign(); break;
    case Op::Mul: exact = {x.top * y.top, bottom}, special = a.sign() * b.sign(); break;
    case Op::Div:
      if (right != 0) exact = {left * right.sign(), abs(right)};
      special = a.sign() / b.sign();
      break;
    case Op::Rem:
      if (a.is_finite() && std::isinf(b.sign())) return a.as_real();
      if (right != 0) exact = {left % right, bottom};
      special = std::fmod(a.sign(), b.sign());
      break;
    case Op::Min:
    case Op::Max: {
      if (std::isnan(a.sign()) || std::isnan(b.sign())) return (std::isnan(a.sign()) ? b : a).as_real();
      const bool less = !finite ? a.sign() < b.sign() : left == right ? std::signbit(a.sign()) : left < right;
      return (less == (op == Op::Min) ? a : b).as_real();
    }
    default: return std::nullopt;
  }
  return finite && exact.top != 0 ? of(Kind::Real, std::move(exact)) : real(special);
}

std::optional<Scalar> Literal::as(Type type) const {
  if ((kind_ == Kind::Truth) != (type == boolean)) return std::nullopt;
  if (type == boolean) return Scalar{boolean, is_true()};
  if (is_float(type)) {
    if (bit_pattern_) return std::nullopt;
    if (!fraction_) return kind_ == Kind::Real ? held_by(type, special_) : as_real().as(type);
    const long double size = round_to(format_of(type), abs(fraction_->top), fraction_->bottom);
    if (std::isinf(size)) return std::nullopt;
    return held_by(type, static_cast<double>(sign() * size));
  }
  if (kind_ == Kind::Real) return std::nullopt;

  __extension__ using Wide = __int128;
  Wide value = small_;
  if (fraction_) {
    if (bit_length(fraction_->top) > 65) return std::nullopt;
    const Big size = abs(fraction_->top);
    value = Wide{bit_test(size, 64)} << 64 | (size & UINT64_MAX).convert_to<uint64_t>();
    value *= fraction_->top.sign();
  }
  // Above the type's width, the bits of a pattern must be all zeros or all ones.
  const Wide count = Wide{1} << stored_bits_of(type);
  const bool has_sign = is_signed(type) || type == i4;
  const Wide low = bit_pattern_ ? -count : has_sign ? -count / 2 : 0;
  const Wide limit = bit_pattern_ || !has_sign ? count : count / 2;
  if (value < low || value >= limit) return std::nullopt;
  return Scalar{type, static_cast<uint64_t>(value & (count - 1))};
}

std::string Literal::why_not(Type type) const {
  const std::string_view name = name_of(type);
  if (kind_ == Kind::Truth)
    return fmt::format("{0} is a bool, not {1}; convert it with {1}(...)", is_true(), name);
  const std::string text = kind_ == Kind::Integer && bit_length(fraction().top) < 100
                               ? fraction().top.str()
                               : fmt::format("{:#.9}", approximate());
  if (type == boolean) return fmt::format("the number {} is not a bool; write true or false", text);
  if (is_float(type) && bit_pattern_) {
    return fmt::format(
        "a hexadecimal or inverted literal is a bit pattern of an integer type, not of {0}; "
        "write it in decimal, or use reinterpret(..., {0})",
        name);
  }
  if (!is_float(type) && kind_ == Kind::Real) {
    return fmt::format("the literal {:g} is a float, and {} is an integer type", approximate(), name);
  }
  if (type == e8m0) return fmt::format("the literal {} is none of the powers of two that e8m0 holds", text);
  return fmt::format("the literal {} is out of range for {}", text, name);
}

}  // namespace heddle::builder
