// The evaluator and the pool's folding, against plain C++.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <random>

#include "heddle/error.hpp"
#include "heddle/expression.hpp"
#include "sim/arithmetic.hpp"
#include "support/catch.hpp"

using namespace heddle;

namespace {

using Wide = __int128;
using Random = std::mt19937_64;

constexpr std::array kIntegers = {i8, u8, i16, u16, i32, u32, i64, u64};
constexpr std::array kUnary = {Op::Neg, Op::Not, Op::Abs, Op::Popcount, Op::Clz};
constexpr std::array kBinary = {Op::Add,     Op::Add, Op::Sub, Op::Mul, Op::Mul, Op::MulHi, Op::Div, Op::Rem,
                                Op::CeilDiv, Op::Min, Op::Max, Op::And, Op::Or,  Op::Xor,   Op::Shl, Op::Shr};
constexpr std::array kComparisons = {Op::Eq, Op::Ne, Op::Lt, Op::Le};

auto one_of(const auto& choices, Random& random) { return choices[random() % choices.size()]; }

/// Mostly small, or next to a power of two or its negative.
uint64_t edge_bits(Type type, Random& random) {
  const uint64_t kind = random() % 8;
  uint64_t bits = kind == 0 ? random() : kind < 4 ? random() % 9 : uint64_t{1} << random() % bits_of(type);
  if (kind == 5) bits = mask_of(type) / 2 + 1;
  if (kind >= 5) bits += random() % 3 - 1;
  return (random() % 4 == 0 ? -bits : bits) & mask_of(type);
}

template <class T>
uint64_t plain_integer(Op op, T a, T b) {
  using U = std::make_unsigned_t<T>;
  constexpr int kWidth = 8 * sizeof(T);
  const Wide x = a, y = b;  // NOLINT(bugprone-signed-char-misuse): it is a number
  const auto product = static_cast<unsigned __int128>(x) * static_cast<unsigned __int128>(y);
  switch (op) {
    case Op::Neg: return U(-x);
    case Op::Not: return U(~a);
    case Op::Abs: return U(x < 0 ? -x : x);
    case Op::Popcount: return std::popcount(U(a));
    case Op::Clz: return std::countl_zero(U(a));
    case Op::Add: return U(x + y);
    case Op::Sub: return U(x - y);
    case Op::Mul: return U(product);
    case Op::MulHi: return U(product >> kWidth);
    case Op::Div: return U(y == 0 ? 0 : x / y);
    case Op::Rem: return U(y == 0 ? x : x % y);
    case Op::CeilDiv: {
      if (y == 0) return 0;
      const Wide top = y < 0 ? -x : x, bottom = y < 0 ? -y : y;
      return U(top > 0 ? (top + bottom - 1) / bottom : top / bottom);
    }
    case Op::Min: return U(std::min(a, b));
    case Op::Max: return U(std::max(a, b));
    case Op::And: return U(a & b);
    case Op::Or: return U(a | b);
    case Op::Xor: return U(a ^ b);
    case Op::Shl: return U(uint64_t{U(a)} << U(b) % kWidth);
    case Op::Shr: return U(a >> U(b) % kWidth);
    case Op::Eq: return a == b;
    case Op::Ne: return a != b;
    case Op::Lt: return a < b;
    default: return a <= b;
  }
}

/// Calls `action` with the bits as the C++ type.
auto as_native(Type type, uint64_t bits, auto action) {
  switch (type) {
    case Type::I8: return action(static_cast<int8_t>(bits));
    case Type::Bool:
    case Type::U8: return action(static_cast<uint8_t>(bits));
    case Type::I16: return action(static_cast<int16_t>(bits));
    case Type::U16: return action(static_cast<uint16_t>(bits));
    case Type::I32: return action(static_cast<int32_t>(bits));
    case Type::U32: return action(static_cast<uint32_t>(bits));
    case Type::I64: return action(static_cast<int64_t>(bits));
    default: return action(bits);
  }
}
Wide exact(Type type, uint64_t bits) {
  return as_native(type, bits, [](auto x) { return Wide{x}; });
}
uint64_t plain(Op op, Type type, uint64_t a, uint64_t b) {
  return as_native(type, a, [&]<class T>(T x) { return plain_integer(op, x, static_cast<T>(b)); });
}

/// Builds random expressions in a pool, and works each out in plain C++ at several points as it goes.
class Grower {
 public:
  static constexpr size_t kPoints = 6;
  struct Term {
    Expr expr;
    std::array<uint64_t, kPoints> bits{};
    std::string text;
  };

  explicit Grower(uint64_t seed) : random_(seed) {
    types_ = {one_of(kIntegers, random_), one_of(kIntegers, random_), i32};
    for (const Type type : types_) {
      const ParameterId id{static_cast<uint32_t>(terms_.size())};
      add(pool_.parameter(id, type), fmt::format("{}:p{}", name_of(type), id.index),
          [&](size_t) { return edge_bits(type, random_); });
    }
    add(pool_.thread(0, 100), "thread", [&](size_t i) { return i == 0 ? 0 : i == 1 ? 99 : random_() % 100; });
  }

  /// Gives what is wrong with one more expression, if anything.
  std::string grow() {
    const Term term = make();
    terms_.push_back(term);
    const Expression e = pool_[term.expr];
    for (size_t i = 0; i < kPoints; ++i) {
      const auto leaf = [&](const Expression& x) {
        return terms_[x.op == Op::Thread ? 3 : x.payload].bits[i];
      };
      const uint64_t got = evaluate(pool_, term.expr, leaf).bits, want = term.bits[i];
      const Wide value = exact(e.type, want);
      const bool unbounded = e.range.low == INT64_MIN && e.range.high == INT64_MAX;
      if (got != want) return fmt::format("{} is {:#x}, not {:#x}", term.text, got, want);
      if (!unbounded && (value < e.range.low || value > e.range.high)) {
        return fmt::format("{} is {:#x}, outside {} to {}", term.text, want, e.range.low, e.range.high);
      }
      if (std::countr_zero(want) < e.trailing_zeros) {
        return fmt::format("{} is {:#x}, with fewer than {} zeros", term.text, want, e.trailing_zeros);
      }
    }
    return "";
  }

 private:
  static Term term_of(Expr e, std::string text, auto at) {
    Term term{e, {}, text.size() > 300 ? "..." : std::move(text)};
    for (size_t i = 0; i < kPoints; ++i) term.bits[i] = at(i);
    return term;
  }
  void add(Expr e, std::string text, auto at) { terms_.push_back(term_of(e, std::move(text), at)); }

  Term constant(Type type) {
    const Scalar value{type, edge_bits(type, random_)};
    return term_of(pool_.constant(value), to_string(value), [&](size_t) { return value.bits; });
  }
  /// Prefers recent terms, so that rules meet what other rules made.
  Term pick(Type type) {
    for (size_t tries = 0; tries < 12; ++tries) {
      const Term& term = terms_[terms_.size() - 1 - random_() % std::min(terms_.size(), 2 + 4 * tries)];
      if (pool_.type(term.expr) == type && !pool_.as_constant(term.expr)) return term;
    }
    return constant(type);
  }
  Term operand(Type type, uint64_t constant_in) {
    return random_() % constant_in == 0 ? constant(type) : pick(type);
  }

  Term apply(Op op, Type type, const Term& a, const Term& b) {
    const Expr e = pool_.apply(op, a.expr, arity_of(op) == 2 ? b.expr : Expr{});
    const uint64_t mask = mask_of(pool_.type(e));
    return term_of(
        e, fmt::format("{}.{}({}, {})", name_of(op), name_of(type), a.text, arity_of(op) == 2 ? b.text : ""),
        [&](size_t i) { return plain(op, type, a.bits[i], b.bits[i]) & mask; });
  }

  Term make() {
    const Type type = one_of(types_, random_);
    const Term a = operand(type, 8), b = operand(type, 2);
    switch (random_() % 12) {
      case 0: return apply(one_of(kUnary, random_), type, a, a);
      case 1: return apply(one_of(kComparisons, random_), type, a, b);
      case 2: {
        const Op op = one_of(std::array{Op::Not, Op::And, Op::Or, Op::Xor, Op::Eq, Op::Ne}, random_);
        const Term left = operand(boolean, 8);
        return apply(op, boolean, left, operand(boolean, 8));
      }
      case 3: {
        const Type of = random_() % 4 == 0 ? boolean : type;
        const Term c = pick(boolean), x = operand(of, 3), y = operand(of, 3);
        return term_of(pool_.select(c.expr, x.expr, y.expr),
                       fmt::format("({} ? {} : {})", c.text, x.text, y.text),
                       [&](size_t i) { return c.bits[i] != 0 ? x.bits[i] : y.bits[i]; });
      }
      case 4:
      case 5: {
        const Type from = random_() % 6 == 0 ? boolean : type;
        const Type to = random_() % 6 == 0 ? boolean : one_of(types_, random_);
        const Term x = pick(from);
        return term_of(pool_.convert(x.expr, to), fmt::format("{}({})", name_of(to), x.text), [&](size_t i) {
          return to == boolean ? x.bits[i] != 0 : static_cast<uint64_t>(exact(from, x.bits[i])) & mask_of(to);
        });
      }
      default: return apply(one_of(kBinary, random_), type, a, b);
    }
  }

  Random random_;
  ExprPool pool_;
  std::array<Type, 3> types_{};
  std::vector<Term> terms_;
};

/// Any bits, or a number near the ends of the format or near 1.
uint64_t float_bits(Type type, Random& random) {
  const double infinity = std::numeric_limits<double>::infinity();
  const auto near = [&](double value) { return Scalar::of_float(type, value).bits + random() % 5 - 2; };
  const std::array choices = {random(), random(), near(0),        near(1),
                              near(-1), near(3),  near(infinity), near(-0.0)};
  return one_of(choices, random) & mask_of(type);
}

template <class T>
T plain_float(Op op, T a, T b, T c) {
  switch (op) {
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return a / b;
    case Op::Rem: return std::fmod(a, b);
    case Op::Fma: return std::fma(a, b, c);
    case Op::Sqrt: return std::sqrt(a);
    case Op::Floor: return std::floor(a);
    case Op::Ceil: return std::ceil(a);
    case Op::Round: return std::rint(a);
    case Op::Neg: return -a;
    default: return std::abs(a);
  }
}

/// The simulators' conversions serve for 16 bits. A float's result rounds again as if from the exact one.
uint64_t plain_float(Op op, Type type, uint64_t a, uint64_t b, uint64_t c) {
  if (type == f64) {
    const auto of = [](uint64_t bits) { return std::bit_cast<double>(bits); };
    return std::bit_cast<uint64_t>(plain_float(op, of(a), of(b), of(c)));
  }
  const auto of = [&](uint64_t bits) {
    if (type == f32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
    return type == f16 ? sim::from_f16(bits) : sim::from_bf16(bits);
  };
  if (type == f32) return std::bit_cast<uint32_t>(plain_float(op, of(a), of(b), of(c)));
  const double result =
      op == Op::Fma ? sim::odd_fma(of(a), of(b), of(c)) : plain_float(op, of(a), of(b), of(c));
  return type == f16 ? sim::to_f16(result) : sim::to_bf16(result);
}

bool same_float(Type type, uint64_t a, uint64_t b) {
  return a == b || (std::isnan(Scalar{type, a}.as_float()) && std::isnan(Scalar{type, b}.as_float()));
}

}  // namespace

TEST_CASE("random integer expressions fold, evaluate and are bounded as in plain C++") {
  std::string wrong;
  for (uint64_t seed = 0; seed < 1000 && wrong.empty(); ++seed) {
    Grower grower(seed);
    for (int i = 0; i < 50 && wrong.empty(); ++i) wrong = grower.grow();
  }
  CHECK(wrong == std::string());
}

TEST_CASE("floats round once, in every width") {
  constexpr std::array kOps = {Op::Add,  Op::Sub,   Op::Mul,  Op::Div,   Op::Rem, Op::Fma,
                               Op::Sqrt, Op::Floor, Op::Ceil, Op::Round, Op::Neg, Op::Abs};
  Random random(1);
  std::string wrong;
  for (int i = 0; i < 100'000 && wrong.empty(); ++i) {
    const Type type = one_of(std::array{f16, bf16, f32, f64}, random);
    const Op op = one_of(kOps, random);
    const uint64_t a = float_bits(type, random), b = float_bits(type, random), c = float_bits(type, random);
    const uint64_t got = evaluate(op, type, type, a, b, c), want = plain_float(op, type, a, b, c);
    if (same_float(type, got, want)) continue;
    wrong = fmt::format("{}.{}({:#x}, {:#x}, {:#x}) is {:#x}, not {:#x}", name_of(op), name_of(type), a, b, c,
                        got, want);
  }
  CHECK(wrong == std::string());
}

TEST_CASE("conversions between integers and floats round once, truncate and saturate") {
  Random random(2);
  std::string wrong;
  for (int i = 0; i < 50'000 && wrong.empty(); ++i) {
    const Type integer = one_of(kIntegers, random);
    const uint64_t bits = edge_bits(integer, random);
    const float single = as_native(integer, bits, [](auto x) { return static_cast<float>(x); });
    const double twice = as_native(integer, bits, [](auto x) { return static_cast<double>(x); });
    if (evaluate(Op::Convert, f32, integer, bits) != std::bit_cast<uint32_t>(single) ||
        evaluate(Op::Convert, f64, integer, bits) != std::bit_cast<uint64_t>(twice)) {
      wrong = fmt::format("{} {:#x} to a float", name_of(integer), bits);
    }

    const double real = twice * one_of(std::array{1.0, -1.0, 0.75, 2.0, 300.5, 1e30}, random);
    const uint64_t want = as_native(integer, 0, [&]<class T>(T) -> uint64_t {
      const auto whole = static_cast<Wide>(std::clamp(real, -0x1p100, 0x1p100));
      return std::clamp<Wide>(whole, std::numeric_limits<T>::min(), std::numeric_limits<T>::max());
    });
    if (evaluate(Op::Convert, integer, f64, std::bit_cast<uint64_t>(real)) != (want & mask_of(integer))) {
      wrong = fmt::format("{} to {}", real, name_of(integer));
    }
  }
  CHECK(wrong == std::string());
}

TEST_CASE("a NaN converts to 0, compares unequal, and is passed over by min and max") {
  for (const Type type : {f16, bf16, f32, f64}) {
    const uint64_t nan = Scalar::of_float(type, std::nan("")).bits, two = Scalar::of_float(type, 2).bits;
    CHECK(evaluate(Op::Convert, i32, type, nan) == 0);
    CHECK(evaluate(Op::Convert, boolean, type, nan) == 1);
    CHECK(evaluate(Op::Min, type, type, nan, two) == two);
    CHECK(evaluate(Op::Max, type, type, two, nan) == two);
    CHECK(evaluate(Op::Le, boolean, type, nan, two) == 0);

    ExprPool pool;
    const Expr x = pool.parameter({0}, type);
    const auto at_nan = [&](Expr e) {
      return evaluate(pool, e, [&](const Expression&) { return nan; }).bits;
    };
    CHECK(at_nan(pool.apply(Op::Eq, x, x)) == 0);
    CHECK(at_nan(pool.apply(Op::Not, pool.apply(Op::Lt, x, pool.real(type, 2)))) == 1);
    CHECK(same_float(type, at_nan(pool.mul(x, pool.real(type, 0))), nan));
  }
}

TEST_CASE("the pool keeps one copy of each expression, and refuses operands that do not fit") {
  ExprPool pool;
  const Expr x = pool.parameter({0}, i32), y = pool.parameter({1}, f32);
  CHECK(pool.with(Op::Add, pool.with(Op::Add, x, 1), 2) == pool.with(Op::Add, x, 3));
  CHECK(pool.fresh(i32) != pool.fresh(i32));
  CHECK(pool.shape(pool.add(pool.reshape(pool.iota(3), {3, 1}), pool.iota(5))) == Shape{3, 5});
  CHECK_THROWS_AS(pool.add(x, y), Error);
  CHECK_THROWS_AS(pool.apply(Op::Sqrt, x), Error);
  CHECK_THROWS_AS(pool.add(pool.iota(3), pool.iota(5)), Error);
}

TEST_CASE("a comparison of multiples drops the constant's low bits, and keeps its value") {
  for (const Type type : {i8, u8}) {
    ExprPool pool;
    const Expr x = pool.with(Op::Mul, pool.parameter({0}, type), 4);
    const Expr limit = pool.with(Op::Mul, pool.parameter({1}, type), 8);
    const auto below = [&](int64_t c) { return pool.apply(Op::Lt, pool.with(Op::Add, x, c), limit); };
    CHECK(below(7) == below(4));
    int wrong = 0;
    for (const int64_t c : {-5, -1, 3, 6, 127}) {
      for (uint64_t both = 0; both < uint64_t{64} * 32; ++both) {
        const uint64_t a = both % 64, b = both / 64;
        const auto leaf = [&](const Expression& e) { return e.payload == 0 ? a : b; };
        const uint64_t want = evaluate(Op::Lt, boolean, type, (a * 4 + c) & 0xFF, b * 8);
        wrong += evaluate(pool, below(c), leaf).bits != want ? 1 : 0;
      }
    }
    CHECK(wrong == 0);
  }
}
