// Literals, and exact arithmetic on them.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "heddle/expression.hpp"

namespace heddle::builder {

/// The most bits in a literal's numerator or denominator.
inline constexpr uint32_t kMaxLiteralBits = 8192;

/// A truth value, an integer or a fraction of any size, an infinity or NaN. Mistakes throw an Error that has
/// no location.
class Literal {
 public:
  enum class Kind : uint8_t { Truth, Integer, Real };

  static Literal truth(bool value);
  static Literal integer(int64_t value);
  static Literal unsigned_integer(uint64_t value);
  static Literal real(long double value);
  static Literal parse(std::string_view text);

  /// Nothing where the result depends on a type, or the operation does not take such operands.
  static std::optional<Literal> apply(Op op, const Literal& a);
  static std::optional<Literal> apply(Op op, const Literal& a, const Literal& b);

  Kind kind() const { return kind_; }
  bool is_true() const { return kind_ == Kind::Truth && small_ != 0; }
  /// The type that it takes where nothing else decides.
  Type default_type() const { return kind_ == Kind::Truth ? boolean : kind_ == Kind::Integer ? i32 : f32; }
  Literal as_real() const;
  /// Rounds once. Nothing where the type cannot hold it; `why_not` then says why.
  std::optional<Scalar> as(Type type) const;
  std::string why_not(Type type) const;

 private:
  struct Fraction;
  static Literal of(Kind kind, Fraction fraction);
  static std::optional<Literal> on_integers(Op op, const Literal& a, const Literal& b);
  static std::optional<Literal> on_reals(Op op, const Literal& a, const Literal& b);
  static std::optional<Literal> function_of(Op op, const Literal& a);
  Fraction fraction() const;
  bool is_finite() const;
  double sign() const;
  long double approximate() const;

  Kind kind_ = Kind::Integer;
  bool bit_pattern_ = false;
  int64_t small_ = 0;   // without a fraction, a truth value or an integer
  double special_ = 0;  // without a fraction, a real: a zero, an infinity or NaN
  std::shared_ptr<const Fraction> fraction_;
};

}  // namespace heddle::builder
