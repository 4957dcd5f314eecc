// The inexact functions against <cmath> in long double, and where expand_math puts its statements.
#include <cmath>
#include <numbers>
#include <random>

#include "elementwise.hpp"
#include "heddle/verify.hpp"
#include "passes.hpp"
#include "support/catch.hpp"

namespace heddle::test {
namespace {

/// The bounds of docs/math.md, in units of the last place, where the hardware's part is rounded correctly.
struct Function {
  Op op;
  long double (*exact)(long double);
  double bound_f32;
  double bound_f64;

  double bound(Type type) const { return type == f32 ? bound_f32 : type == f64 ? bound_f64 : 0.51; }
};

constexpr std::array kFunctions = {
    Function{Op::Rsqrt, [](long double x) { return 1 / std::sqrt(x); }, 1, 1.5},
    Function{Op::Exp, [](long double x) { return std::exp(x); }, 1.5, 1.5},
    Function{Op::Exp2, [](long double x) { return std::exp2(x); }, 1, 1.5},
    Function{Op::Log, [](long double x) { return std::log(x); }, 1.5, 1.5},
    Function{Op::Log2, [](long double x) { return std::log2(x); }, 1.5, 1.5},
    Function{Op::Sin, [](long double x) { return std::sin(x); }, 2, 3},
    Function{Op::Cos, [](long double x) { return std::cos(x); }, 2, 3},
    Function{Op::Log1p, [](long double x) { return std::log1p(x); }, 2, 2},
    Function{Op::Erf, [](long double x) { return std::erf(x); }, 1.5, 1.5},
    Function{Op::Tanh, [](long double x) { return std::tanh(x); }, 3, 3}};

/// A wrong NaN, or a zero or an infinity of the wrong sign, is an infinite error.
double error_in_ulps(Scalar got, long double want) {
  const long double value = got.as_float();
  if (std::isnan(want) || std::isnan(value)) return std::isnan(want) && std::isnan(value) ? 0 : INFINITY;
  if (std::signbit(value) != std::signbit(want)) return INFINITY;
  const uint64_t infinity = Scalar::of_float(got.type, INFINITY).bits;
  const int fraction_bits = std::countr_zero(infinity);
  const int bias = static_cast<int>(infinity >> fraction_bits) / 2;
  // Infinity counts as the float after the largest.
  const long double top = std::ldexp(1.0L, bias + 1);
  const long double size = std::min(std::abs(want), top);
  const int exponent = std::clamp(std::ilogb(size), 1 - bias, bias);
  return static_cast<double>(
      std::ldexp(std::abs(std::min(std::abs(value), top) - size), fraction_bits - exponent));
}

Array arguments(Type type, size_t count) {
  std::vector<uint64_t> bits;
  if (size_of(type) == 2) {
    for (uint64_t i = 0; i < 0x10000; i += count >= 0x10000 ? 1 : 31) bits.push_back(i);
    return column_of(type, bits);
  }
  const auto add_around = [&](double value) {
    for (const double side : {value, -value}) {
      for (const int step : {-1, 0, 1}) bits.push_back(Scalar::of_float(type, side).bits + step);
    }
  };
  // The last two are the f32 and the f64 that are closest to a multiple of pi/2.
  for (const double value : {0.0, 1.0, double{INFINITY}, 0x1p-126, 0x1p-1022, 0x1p16, 0x1p32, 88.722839,
                             87.336548, 103.97208, 709.782712893384, 745.13321910194, 126.0, 128.0, 150.0,
                             1024.0, 1075.0, 16367173 * 0x1p72, 6381956970095103 * 0x1p797}) {
    add_around(value);
  }
  std::mt19937_64 random(2);
  const auto uniform = [&](double limit) { return std::uniform_real_distribution(-limit, limit)(random); };
  while (bits.size() < count) {
    for (int i = 0; i < 4; ++i) bits.push_back(random());
    for (const double limit : {1.0, 3.0, 20.0, type == f32 ? 155.0 : 1080.0, 0x1p17, 0x1p33}) {
      bits.push_back(Scalar::of_float(type, uniform(limit)).bits);
    }
    bits.push_back(Scalar::of_float(type, 1 + uniform(std::exp2(uniform(10) - 10))).bits);
    bits.push_back(
        Scalar::of_float(type, std::round(std::exp2(uniform(17) + 17)) * std::numbers::pi / 2).bits);
    bits.push_back(random() >> (type == f32 ? 41 : 12) >> random() % 20);
  }
  return column_of(type, bits);
}

/// Checks each function's bound, and gives the largest errors.
std::vector<double> check_bounds(Type type, std::string_view engine, size_t count) {
  const Array x = arguments(type, count);
  Elementwise kernel({x});
  for (const Function& function : kFunctions)
    kernel.results.push_back(kernel.pool().apply(function.op, kernel.operands[0]));
  const std::vector<Array> outputs = kernel.run(engine);
  std::vector<double> errors;
  for (size_t f = 0; f < kFunctions.size(); ++f) {
    std::pair<double, uint64_t> worst;
    for (uint64_t at = 0; at < x.size(); ++at) {
      worst = std::max(worst, {error_in_ulps(outputs[f][at], kFunctions[f].exact(x[at].as_float())), at});
    }
    INFO(fmt::format("{}: {} of{} is {}", engine, name_of(kFunctions[f].op),
                     kernel.describe_inputs(worst.second), to_string(outputs[f][worst.second])));
    CHECK(worst.first <= kFunctions[f].bound(type));
    errors.push_back(worst.first);
  }
  return errors;
}

TEST_CASE("the functions keep their bounds over their whole range") {
  for (const Type type : {f16, bf16, f32, f64}) {
    for (const std::string_view engine : kEngines) check_bounds(type, engine, 10'000);
  }
}

TEST_CASE("the table of errors in docs/math.md", "[.errors]") {
  for (const Type type : {f16, bf16, f32, f64}) {
    const std::vector<double> errors = check_bounds(type, "expanded", 2'000'000);
    for (size_t f = 0; f < errors.size(); ++f)
      fmt::print("{} {} {:.4f}\n", name_of(type), name_of(kFunctions[f].op), errors[f]);
  }
}

void check_expanded(std::string_view text, std::string_view words, double tolerance = 0) {
  const Graph graph = parse(text);
  const Inputs inputs = inputs_for(graph, words);
  Graph expanded = graph;
  expand_math(expanded);
  verify(expanded);
  check_same_meaning(expanded, graph, inputs, tolerance);
  check_compiled(graph, inputs, tolerance);
  CHECK(expand_math(expanded).empty());
}

TEST_CASE("an expansion with statements serves wherever its expression stood") {
  check_expanded(R"(
kernel k(x: f32[64], t: f32[8, 8], y: f32[64, 5]) grid(1) threads(64) {
  let a = abs(x[thread.x]) * 40.0
  let rest = a % 7.0
  if thread.x < 20 { y[thread.x, 0] = rest } else { y[thread.x, 1] = rest }
  var v = a
  while v % 5.0 > 1.0 { v = floor(v) + rest * 0.0 + 1.0 }
  y[thread.x, 2] = v
  view row = t[i32(a % 8.0), 0 +: 8]
  for i in 0..i32(a % 3.0) { y[thread.x, 3] += row[i] }
  y[thread.x, 4] = row[i32(rest)]
})",
                 "");
}

TEST_CASE("the grid and the assumptions stay as they are") {
  const std::string text = R"(
kernel k(n: i16, x: f32[4, n + 1], y: f32[4]) grid(cdiv(n, 100)) threads(4) {
  assume n % 3 == 0
  y[thread.x] = x[thread.x, 1]
})";
  check_expanded(text, "n=9");
  const Graph graph = parse(text);
  Graph expanded = graph;
  expand_math(expanded);
  CHECK(expanded.grid == graph.grid);
  CHECK(expanded.assumptions[0].condition == graph.assumptions[0].condition);
}

TEST_CASE("extents and strides that need expanding can still be reshaped") {
  for (const std::string_view type : {"i16", "u8", "i32", "u32", "i64"}) {
    for (const std::string_view extent : {"(n / 2)", "(n ^ 1)", "cdiv(n, 3)", "(n % 5)"}) {
      const std::string text = fmt::format(R"(
kernel k(m: i32, n: {0}, x: f32[m, m, {1}], y: f32[3, 3]) grid(1) threads(3) {{
  view rows = reshape(x, m * m, {1})
  view part = x[1, 1, 0 +: {1}]
  view column = reshape(part, {1}, 1)
  y[thread.x, 0] = rows[thread.x + 1, 2]
  y[thread.x, 1] = column[thread.x, 0]
  y[thread.x, 2] = x[thread.x, 2, 1]
}})",
                                           type, extent);
      INFO(text);
      check_expanded(text, "m=4 n=9");
    }
  }
}

TEST_CASE("tiles are left alone, and the scalars among them are expanded") {
  check_expanded(
      "kernel k(a: f32, x: f32[128], y: f32[128]) grid(1) threads(64) { y[0 +: 128] = tanh(x[0 +: 128]) * "
      "sin(a) }",
      "a=1e9", 1e-6);
}

TEST_CASE("a chain of expansions may be deeper than an expression") {
  Elementwise kernel({Array::of<float>({0.5F, -2.0F})});
  Expr e = kernel.operands[0];
  for (int i = 0; i < 300; ++i) e = kernel.pool().apply(Op::Tanh, e);
  kernel.results = {e};
  for (const std::string_view engine : kEngines) {
    CHECK(std::abs(kernel.run(engine)[0][1].as_float() - kernel.evaluate_at(e, 1).as_float()) < 1e-5);
  }
}

}  // namespace
}  // namespace heddle::test
