// Every operation and conversion that has one right answer, on every type: expanded and run in the reference,
// and compiled and run in both simulators, against the evaluator's answer for the operation as written.
#include <cmath>
#include <random>

#include "elementwise.hpp"
#include "support/catch.hpp"

namespace heddle::test {
namespace {

constexpr std::array kIntegers = {i8, u8, i16, u16, i32, u32, i64, u64};
constexpr std::array kFloats = {f16, bf16, f32, f64};
constexpr std::array kTypes = {boolean, i8, u8, i16, u16, i32, u32, i64, u64, f16, bf16, f32, f64};

using Bits = std::vector<uint64_t>;

Bits edges(Type type) {
  if (type == boolean) return {0, 1};
  const uint64_t all = mask_of(type);
  const uint64_t sign = all / 2 + 1;
  if (is_integer(type))
    return {0, 1, 2, 3, 7, 33, 64, sign - 1, sign, sign + 1, all / 3, all - 6, all - 1, all};
  const uint64_t infinity = Scalar::of_float(type, INFINITY).bits;
  const uint64_t least_normal = infinity & -infinity;
  Bits values = {0, 1, 3, least_normal - 1, least_normal, infinity - 1, infinity, infinity + 1};
  for (const double value : {0.5, 1.0, 2.5, 3.0, 0.1}) values.push_back(Scalar::of_float(type, value).bits);
  for (size_t i = values.size(); i-- > 0;) values.push_back(values[i] | sign);
  return values;
}

/// Integers of any magnitude; floats that are by turns of any magnitude and of one near to 1.
uint64_t random_bits(Type type, std::mt19937_64& random) {
  if (is_float(type) && random() % 2 == 0)
    return Scalar::of_float(type, std::normal_distribution(0.0, 8.0)(random)).bits;
  if (is_float(type)) return random();
  const uint64_t size = (random() & mask_of(type)) >> random() % bits_of(type);
  return random() % 4 == 0 ? -size : size;
}

/// Each pair of edges, and then random values.
std::vector<Array> three_columns(Type type, size_t random_count) {
  std::mt19937_64 random(1);
  const Bits values = edges(type);
  std::array<Bits, 3> columns;
  for (const uint64_t a : values) {
    for (const uint64_t b : values) {
      columns[0].push_back(a);
      columns[1].push_back(b);
      columns[2].push_back(values[random() % values.size()]);
    }
  }
  for (Bits& column : columns)
    std::generate_n(std::back_inserter(column), random_count, [&] { return random_bits(type, random); });
  return {column_of(type, columns[0]), column_of(type, columns[1]), column_of(type, columns[2])};
}

bool divides_by_zero(Elementwise& kernel, Expr e, uint64_t at) {
  const Expression x = kernel.pool()[e];
  const bool divides = is_integer(x.type) && (x.op == Op::Div || x.op == Op::Rem || x.op == Op::CeilDiv);
  return divides && kernel.evaluate_at(x.operand[1], at).bits == 0;
}

bool same(Scalar a, Scalar b) {
  return a == b || (is_float(a.type) && std::isnan(a.as_float()) && std::isnan(b.as_float()));
}

void check_exact(Elementwise& kernel) {
  std::vector<std::vector<Array>> outputs;
  outputs.reserve(kEngines.size());
  for (const std::string_view engine : kEngines) outputs.push_back(kernel.run(engine));
  for (size_t r = 0; r < kernel.results.size(); ++r) {
    const Expr e = kernel.results[r];
    std::string wrong;
    for (uint64_t at = 0; at < outputs[0][r].size() && wrong.empty(); ++at) {
      if (divides_by_zero(kernel, e, at)) continue;
      const Scalar want = kernel.evaluate_at(e, at);
      for (size_t engine = 0; engine < kEngines.size(); ++engine) {
        const Scalar got = outputs[engine][r][at];
        if (same(got, want)) continue;
        wrong += fmt::format("{}: result {}, {} to {} of{} is {}, not {}. ", kEngines[engine], r,
                             name_of(kernel.pool()[e].op), name_of(want.type), kernel.describe_inputs(at),
                             to_string(got), to_string(want));
      }
    }
    CHECK(wrong == std::string());
  }
}

/// On registers that differ between lanes, on uniform ones, and with a constant on either side.
void check_operations(Type type, std::initializer_list<Op> ops, std::initializer_list<Scalar> constants) {
  for (const uint32_t threads : {64, 1}) {
    Elementwise kernel(three_columns(type, threads == 1 ? 50 : 1000), threads);
    ExprPool& pool = kernel.pool();
    const Expr a = kernel.operands[0];
    const Expr b = kernel.operands[1];
    const Expr c = kernel.operands[2];
    kernel.results.push_back(pool.select(pool.apply(Op::Ne, a, b), c, b));
    for (const Op op : ops) {
      const uint32_t arity = arity_of(op);
      kernel.results.push_back(pool.apply(op, a, arity > 1 ? b : Expr{}, arity > 2 ? c : Expr{}));
      if (arity == 1) continue;
      for (const Scalar constant : constants) {
        kernel.results.push_back(pool.apply(op, a, pool.constant(constant), arity > 2 ? c : Expr{}));
        kernel.results.push_back(
            pool.apply(op, pool.constant(constant), b, arity > 2 ? pool.constant(constant) : Expr{}));
      }
    }
    check_exact(kernel);
  }
}

TEST_CASE("integer operations are exact on every type") {
  using enum Op;
  for (const Type type : kIntegers) {
    check_operations(
        type, {Neg, Not, Abs, Popcount, Clz, Add, Sub, Mul, MulHi, Div, Rem, CeilDiv,
               Min, Max, And, Or,       Xor, Shl, Shr, Eq,  Ne,    Lt,  Le},
        {Scalar::of_integer(type, 5), Scalar::of_integer(type, -100), {type, mask_of(type) / 2 + 1}});
  }
}

TEST_CASE("a magic number can be worked out on the device") {
  for (const Type type : {u8, u16, u32, u64}) {
    Elementwise kernel(three_columns(type, 200));
    kernel.results = {kernel.pool().apply(Op::Magic, kernel.operands[0])};
    const Array got = kernel.run("expanded")[0];
    Array want = got;
    for (uint64_t at = 0; at < want.size(); ++at) want.set(at, kernel.evaluate_at(kernel.results[0], at));
    CHECK((got == want));
  }
}

TEST_CASE("bool operations are exact") {
  check_operations(boolean, {Op::Not, Op::And, Op::Or, Op::Xor, Op::Eq, Op::Ne, Op::Select},
                   {{boolean, 0}, {boolean, 1}});
}

TEST_CASE("float operations round once on every type") {
  using enum Op;
  for (const Type type : kFloats) {
    check_operations(
        type, {Neg, Abs, Floor, Ceil, Round, Sqrt, Add, Sub, Mul, Div, Rem, Min, Max, Eq, Ne, Lt, Le, Fma},
        {Scalar::of_float(type, 1), Scalar::of_float(type, -0.3)});
  }
}

TEST_CASE("fma of 16-bit floats is decided by an addend far below a tie") {
  for (const Type type : {f16, bf16}) {
    std::array<Bits, 3> columns;
    const uint64_t large = Scalar::of_float(type, 1024).bits;
    for (uint64_t i = 0; i < 256; ++i) {
      columns[0].push_back(large + i / 2);
      columns[1].push_back(Scalar::of_float(type, 1.5).bits);
      columns[2].push_back(i % 2 == 0 ? 1 : 0x8001);
    }
    Elementwise kernel(
        {column_of(type, columns[0]), column_of(type, columns[1]), column_of(type, columns[2])});
    kernel.results = {
        kernel.pool().apply(Op::Fma, kernel.operands[0], kernel.operands[1], kernel.operands[2])};
    check_exact(kernel);
  }
}

/// Values at and beside each power of two, and each point at which some narrower float has a tie.
Bits conversion_edges(Type type) {
  Bits values = edges(type);
  std::vector<int> powers = {-150, -149, -134, -133, -127, -126, -25, -24, -15, -14, 127, 128};
  for (int power = -1; power <= 64; ++power) powers.push_back(power);
  for (const int power : powers) {
    for (const long double scale : {1.0L, 1 + 0x1p-8L, 1 + 0x3p-8L, 1 + 0x1p-11L, 1 + 0x1p-24L, 1 + 0x1p-53L,
                                    2 - 0x1p-11L, 2 - 0x1p-8L}) {
      const long double value = std::ldexp(scale, power);
      if (!is_float(type) && (power < 0 || power >= static_cast<int>(bits_of(type)))) continue;
      const uint64_t bits = is_float(type) ? Scalar::of_float(type, static_cast<double>(value)).bits
                                           : static_cast<uint64_t>(value);
      for (const uint64_t near : {bits - 1, bits, bits + 1}) {
        values.push_back(near);
        values.push_back(is_float(type) ? near ^ (mask_of(type) / 2 + 1) : -near);
      }
    }
  }
  return values;
}

TEST_CASE("conversions round once, saturate and wrap between every two types") {
  for (const Type from : kTypes) {
    for (const uint32_t threads : {64, 1}) {
      Elementwise kernel({column_of(from, threads == 1 ? edges(from) : conversion_edges(from))}, threads);
      for (const Type to : kTypes) {
        kernel.results.push_back(kernel.pool().convert(kernel.operands[0], to));
        if (bits_of(to) == bits_of(from))
          kernel.results.push_back(kernel.pool().bitcast(kernel.operands[0], to));
      }
      check_exact(kernel);
    }
  }
}

TEST_CASE("ranges and chains of narrow operations change no result") {
  for (const Type type : kIntegers) {
    Elementwise kernel(three_columns(type, 200));
    ExprPool& pool = kernel.pool();
    const Expr a = kernel.operands[0];
    const Expr b = kernel.operands[1];
    const Expr half = pool.with(Op::Shr, a, bits_of(type) / 2);
    const Expr odd = pool.with(Op::Or, pool.with(Op::And, b, 63), 1);
    const Expr wrapped = pool.add(pool.mul(a, b), kernel.operands[2]);
    for (const Op op : {Op::Div, Op::Rem, Op::CeilDiv, Op::Shr, Op::Shl, Op::Min, Op::Lt}) {
      kernel.results.push_back(pool.apply(op, half, odd));
      kernel.results.push_back(pool.apply(op, wrapped, half));
    }
    for (const Type to : kTypes) {
      for (const Expr e : {half, odd, wrapped}) kernel.results.push_back(pool.convert(e, to));
    }
    check_exact(kernel);
  }
}

}  // namespace
}  // namespace heddle::test
