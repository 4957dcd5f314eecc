// Folding. Constants are evaluated. Integer arithmetic wraps, so the laws of a ring hold and are used to move
// constants outwards and to the right: `(x + 1) * 4 + y` becomes `(x * 4 + y) + 4`, whose constant a load can
// take as its offset. The other rules lean on ranges and trailing zeros. Floats are never rearranged.
#include "expression/fold.hpp"

#include <bit>

#include "expression/bounds.hpp"

namespace heddle {
namespace {

class Rules {
 public:
  Rules(ExprPool& pool, Op op, Type type, Expr a, Expr b, Expr c)
      : pool_(pool), op_(op), type_(type), a_(a), b_(b), c_(c) {}

  Expr apply() {
    if (const Expr value = of_constants()) return value;
    switch (op_) {
      case Op::Select: return select();
      case Op::Convert: return convert();
      case Op::Bitcast: return bitcast();
      case Op::Transpose: return is(a_, Op::Transpose) ? left(a_) : Expr{};
      default: break;
    }
    if (is_float(pool_.type(a_))) return {};
    if (is(a_, Op::Constant) && commutes()) return pool_.apply(op_, b_, a_);
    switch (op_) {
      case Op::Neg: return is(a_, Op::Neg) ? left(a_) : Expr{};
      case Op::Not: return invert();
      case Op::Abs: return range(a_).low >= 0 ? a_ : Expr{};
      case Op::Add: return add();
      case Op::Sub: return subtract();
      case Op::Mul: return multiply();
      case Op::Fma: return pool_.add(pool_.mul(a_, b_), c_);
      case Op::Div:
      case Op::Rem:
      case Op::CeilDiv: return divide();
      case Op::Min:
      case Op::Max: return extreme();
      case Op::And: return bitwise_and();
      case Op::Or:
      case Op::Xor: return bitwise_or();
      case Op::Shl:
      case Op::Shr: return shift();
      case Op::Eq:
      case Op::Ne: return equal();
      case Op::Lt:
      case Op::Le: return less();
      default: return {};
    }
  }

 private:
  bool is(Expr e, Op op) const { return pool_[e].op == op; }
  Expr left(Expr e) const { return pool_[e].operand[0]; }
  Expr right(Expr e) const { return pool_[e].operand[1]; }
  bool has_constant(Expr e, Op op) const { return is(e, op) && is(right(e), Op::Constant); }
  uint64_t bits(Expr constant) const { return pool_[constant].payload; }
  ExactRange range(Expr e) const { return exact_range(pool_[e]); }
  Expr zero() { return pool_.integer(type_, 0); }

  bool commutes() const {
    return op_ == Op::Add || op_ == Op::Mul || op_ == Op::MulHi || (op_ >= Op::Min && op_ <= Op::Xor) ||
           op_ == Op::Eq || op_ == Op::Ne;
  }

  Expr of_constants() {
    if (!is(a_, Op::Constant) || (b_ && !is(b_, Op::Constant)) || (c_ && !is(c_, Op::Constant))) return {};
    if (op_ >= Op::Broadcast && op_ <= Op::Transpose) return {};
    return pool_.constant(
        {type_, evaluate(op_, type_, pool_.type(a_), bits(a_), b_ ? bits(b_) : 0, c_ ? bits(c_) : 0)});
  }

  // (x op c) op d = x op (c op d)
  Expr regroup() {
    if (!is(b_, Op::Constant) || !has_constant(a_, op_)) return {};
    const Expr both = pool_.constant({type_, evaluate(op_, type_, type_, bits(right(a_)), bits(b_))});
    return pool_.apply(op_, left(a_), both);
  }

  Expr select() {
    if (is(a_, Op::Constant)) return bits(a_) != 0 ? b_ : c_;
    if (b_ == c_) return b_;
    if (is(a_, Op::Not)) return pool_.select(left(a_), c_, b_);
    if (type_ != boolean) return {};
    if (pool_.is(c_, 0)) return pool_.both(a_, b_);
    return pool_.is(b_, 1) ? pool_.apply(Op::Or, a_, c_) : Expr{};
  }

  Expr convert() {
    const Type middle = pool_.type(a_);
    if (middle == type_) return a_;
    if (type_ == boolean) return pool_.with(Op::Ne, a_, 0);
    if (!is(a_, Op::Convert) || !is_integer(middle) || is_float(pool_.type(left(a_)))) return {};
    const bool keeps_value = exact_range(middle).holds(range(left(a_)));
    const bool keeps_low_bits = is_integer(type_) && size_of(type_) <= size_of(middle);
    return keeps_value || keeps_low_bits ? pool_.convert(left(a_), type_) : Expr{};
  }

  Expr bitcast() {
    if (pool_.type(a_) == type_) return a_;
    if (is_integer(type_) && is_integer(pool_.type(a_))) return pool_.convert(a_, type_);
    return is(a_, Op::Bitcast) ? pool_.bitcast(left(a_), type_) : Expr{};
  }

  Expr invert() {
    const Op inner = pool_[a_].op;
    if (inner == Op::Not) return left(a_);
    if (inner == Op::Eq || inner == Op::Ne)
      return pool_.apply(inner == Op::Eq ? Op::Ne : Op::Eq, left(a_), right(a_));
    if (!is_comparison(inner) || is_float(pool_.type(left(a_)))) return {};
    return pool_.apply(inner == Op::Lt ? Op::Le : Op::Lt, right(a_), left(a_));
  }

  Expr add() {
    if (is(b_, Op::Constant)) return bits(b_) == 0 ? a_ : regroup();
    if (has_constant(a_, Op::Add)) return pool_.add(pool_.add(left(a_), b_), right(a_));
    if (has_constant(b_, Op::Add)) return pool_.add(pool_.add(a_, left(b_)), right(b_));
    return {};
  }

  Expr subtract() {
    if (a_ == b_) return zero();
    if (is(b_, Op::Constant)) return pool_.add(a_, pool_.apply(Op::Neg, b_));
    if (has_constant(a_, Op::Add)) return pool_.add(pool_.sub(left(a_), b_), right(a_));
    if (has_constant(b_, Op::Add)) return pool_.sub(pool_.sub(a_, left(b_)), right(b_));
    if (is(a_, Op::Add) && left(a_) == b_) return right(a_);
    if (is(a_, Op::Add) && right(a_) == b_) return left(a_);
    return {};
  }

  Expr multiply() {
    if (!is(b_, Op::Constant)) return {};
    if (bits(b_) <= 1) return bits(b_) == 0 ? b_ : a_;
    if (!has_constant(a_, Op::Add)) return regroup();
    const Expr scaled = pool_.mul(left(a_), b_);
    return pool_.add(scaled, pool_.mul(right(a_), b_));
  }

  Expr divide() {
    if (!is(b_, Op::Constant) || range(b_).low <= 0) return {};
    const uint64_t divisor = bits(b_);
    if (divisor == 1) return op_ == Op::Rem ? zero() : a_;
    const bool natural = range(a_).low >= 0;
    if (op_ == Op::Rem && natural && range(a_).high < divisor) return a_;
    if (!std::has_single_bit(divisor)) return {};
    const int power = std::countr_zero(divisor);
    const bool exact = pool_[a_].trailing_zeros >= power;
    if (!exact && (!natural || op_ == Op::CeilDiv)) return {};
    if (const Expr split = exact ? Expr{} : divide_sum(power)) return split;
    return op_ == Op::Rem ? pool_.with(Op::And, a_, static_cast<int64_t>(divisor - 1))
                          : pool_.with(Op::Shr, a_, power);
  }

  // Where x is a multiple of 16, `(x + y) / 16` is `x / 16 + y / 16`, and the remainder is that of y.
  Expr divide_sum(int power) {
    if (!is(a_, Op::Add) || is(right(a_), Op::Constant)) return {};
    Expr x = left(a_), y = right(a_);
    if (pool_[x].trailing_zeros < power) std::swap(x, y);
    const bool adds_up =
        range(y).low >= 0 && range(x).low >= 0 && range(x).high + range(y).high <= range(a_).high;
    if (pool_[x].trailing_zeros < power || !adds_up) return {};
    const Expr part = pool_.apply(op_, y, b_);
    return op_ == Op::Rem ? part : pool_.add(part, pool_.apply(op_, x, b_));
  }

  Expr extreme() {
    if (a_ == b_ || range(a_).high <= range(b_).low) return op_ == Op::Min ? a_ : b_;
    if (range(b_).high <= range(a_).low) return op_ == Op::Min ? b_ : a_;
    return regroup();
  }

  Expr bitwise_and() {
    if (a_ == b_) return a_;
    if (!is(b_, Op::Constant)) return {};
    const ExactRange values = range(a_);
    const int top = std::bit_width(values.low < 0 ? mask_of(type_) : static_cast<uint64_t>(values.high));
    const int bottom = pool_[a_].trailing_zeros;
    const uint64_t possible = bottom >= top ? 0 : (~uint64_t{0} >> (64 - top)) >> bottom << bottom;
    if ((possible & bits(b_)) == 0) return zero();
    return (possible & ~bits(b_)) == 0 ? a_ : regroup();
  }

  Expr bitwise_or() {
    if (a_ == b_) return op_ == Op::Or ? a_ : zero();
    if (!is(b_, Op::Constant)) return {};
    if (bits(b_) == 0) return a_;
    if (bits(b_) == mask_of(type_)) return op_ == Op::Or ? b_ : pool_.apply(Op::Not, a_);
    return regroup();
  }

  Expr shift() {
    if (!is(b_, Op::Constant)) return {};
    const uint64_t count = bits(b_) & (bits_of(type_) - 1);
    if (count == 0) return a_;
    if (count != bits(b_)) return pool_.with(op_, a_, static_cast<int64_t>(count));
    if (!has_constant(a_, op_) || count + bits(right(a_)) >= bits_of(type_)) return {};
    return pool_.with(op_, left(a_), static_cast<int64_t>(count + bits(right(a_))));
  }

  Expr equal() {
    if (a_ == b_) return pool_.truth(op_ == Op::Eq);
    if (pool_.type(a_) == boolean) {
      const Expr differ = pool_.apply(Op::Xor, a_, b_);
      return op_ == Op::Ne ? differ : pool_.apply(Op::Not, differ);
    }
    if (range(a_).high < range(b_).low || range(b_).high < range(a_).low) return pool_.truth(op_ == Op::Ne);
    return {};
  }

  Expr less() {
    if (a_ == b_) return pool_.truth(op_ == Op::Le);
    const int slack = op_ == Op::Le ? 1 : 0;
    if (range(a_).high < range(b_).low + slack) return pool_.truth(true);
    if (range(a_).low >= range(b_).high + slack) return pool_.truth(false);
    return op_ == Op::Lt && has_constant(a_, Op::Add) ? less_in_whole_steps() : Expr{};
  }

  // Where x and b are multiples of 4, `x + 5 < b` is `x + 4 < b`. So the elements of a run share one test.
  Expr less_in_whole_steps() {
    const Expr x = left(a_);
    const uint32_t zeros =
        std::min<uint32_t>({pool_[x].trailing_zeros, pool_[b_].trailing_zeros, bits_of(pool_.type(x)) - 1});
    const uint64_t rounded = bits(right(a_)) >> zeros << zeros;
    if (rounded == bits(right(a_))) return {};
    return pool_.apply(Op::Lt, pool_.add(x, pool_.constant({pool_.type(x), rounded})), b_);
  }

  ExprPool& pool_;
  Op op_;
  Type type_;
  Expr a_, b_, c_;
};

}  // namespace

[[gnu::flatten]] Expr fold(ExprPool& pool, Op op, Type type, Expr a, Expr b, Expr c) {
  return Rules(pool, op, type, a, b, c).apply();
}

}  // namespace heddle
