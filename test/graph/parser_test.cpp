// The language's rules, as the parser and the builder keep them together.
#include <fmt/format.h>

#include <bit>
#include <cstdlib>
#include <random>
#include <set>

#include "heddle/text.hpp"
#include "heddle/verify.hpp"
#include "support/catch.hpp"
#include "support/kernels.hpp"
#include "support/tools.hpp"

namespace heddle {
namespace {

std::string repeat(std::string_view text, int count) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

/// The bits that `out[0] = expression` stores, where it is a constant.
uint64_t stored(Type type, std::string_view expression) {
  const Graph graph = parse(fmt::format("kernel k<M = 0>(out: {}[1]) grid(1) threads(1) {{ out[0] = {} }}",
                                        name_of(type), expression));
  const auto* store = graph[graph.control.body.back()].as<ops::Store>();
  return graph.exprs.as_constant(store->values[0]).value().bits;
}

/// What `x` holds after one thread has run the body. It begins as 0, 1, 2, 3.
template <class T = int32_t>
std::vector<T> after(std::string_view body) {
  const test::Array start = test::Array::of<T>({0, 1, 2, 3});
  const Graph graph =
      parse(fmt::format("kernel k(x: {}[4]) grid(1) threads(1) {{\n{}\n}}", name_of(start.element), body));
  verify(graph);
  return test::run_reference(graph, test::inputs_for(graph, "", {{"x", start}}))
      .tensors.at("x")
      .template as<T>();
}

void check_refused(const std::string& text, uint32_t line, const std::string& word,
                   ParseOptions options = {}) {
  INFO(text.substr(0, 300));
  options.file = "wrong.hed";
  try {
    parse(text, options);
    FAIL_CHECK("no error");
  } catch (const Error& error) {
    CHECK_THAT(error.message(), HEDDLE_CONTAINS(word));
    CHECK(error.message().size() < 500);
    CHECK(error.location().file == "wrong.hed");
    CHECK(error.location().line == line);
    CHECK(error.location().column > 0);
  }
}

TEST_CASE("literals are worked out exactly and rounded once") {
  struct Case {
    Type type;
    const char* expression;
    uint64_t bits;
  };
  const auto of = [](double value) { return std::bit_cast<uint64_t>(value); };
  const std::vector<Case> cases = {
      {f64, "0.1 + 0.2", of(0.3)},
      {f64, "1e400 / 1e399", of(10)},
      {f64, "7 / 2", of(3)},
      {f64, "7 / 2.0", of(3.5)},
      {f64, "-7.5 % 2", of(-1.5)},
      {f64, "(true ? 7 : 2.0) / 2", of(3.5)},
      {f64, "sqrt(2)", of(1.4142135623730951)},
      {f64, "rsqrt(64.0)", of(0.125)},
      {f64, "exp(1.0)", of(2.718281828459045)},
      {f64, "floor(-2.5) * ceil(2.5)", of(-9)},
      {f64, "round(-2.5) * round(3.5)", of(-8)},
      {f64, "fma(0.1, 10, -1)", of(0)},
      {f64, "f64(0.1)", of(0.1)},
      {f64, "f64(f32(0.1))", of(0.1F)},
      {f64, "4.9e-324", 1},
      {f64, "1e-400", 0},
      {f32, "-0.0", 0x80000000},
      {f32, "-0", 0},
      {f32, "0.0 * -3", 0x80000000},
      {f32, "1.5 - 1.5", 0},
      {f32, "-1 / 0.0", 0xFF800000},
      {f32, "inf - inf", 0x7FC00000},
      {f32, "min(nan, 1)", 0x3F800000},
      {f32, "max(-inf, -2)", 0xC0000000},
      // Just above a tie. By way of a double, each would land on the tie and go down to even.
      {f32, "1.00000005960464477539062500001", 0x3F800001},
      {f32, "(1 << 60) + (1 << 36) + 1", 0x5D800001},
      {f16, "1.00048828125000000000000001", 0x3C01},
      {bf16, "1.00390625000000000000000001", 0x3F81},
      {f16, "1.00048828125", 0x3C00},
      {f16, "65519.99", 0x7BFF},
      {f16, "3e-8", 1},
      {u64, "18446744073709551615", UINT64_MAX},
      {i64, "-9223372036854775808", uint64_t{1} << 63},
      {i64, "9223372036854775807 * 4 / 8", INT64_MAX / 2},
      {i32, "(1 << 100) >> 98", 4},
      {i32, "-7 / 2", uint32_t(-3)},
      {i32, "-7 % 2", uint32_t(-1)},
      {i32, "-7 >> 1", uint32_t(-4)},
      {i32, "cdiv(-7, 2) * 10 + cdiv(7, 2)", uint32_t(-26)},
      {i32, "-6 & 13 | 1 ^ 3", 10},
      {i32, "2 + 3 * 4 << 1", 28},
      {i32, "010", 10},
      {i32, "popcount(0xFF00) + popcount(-1)", 40},
      {i32, "M > 0 ? 64 / M : 5", 5},
      {i32, "i32(-2.9)", uint32_t(-2)},
      {i32, "0xFFFFFFFF", UINT32_MAX},
      {i32, "0xFF << 24", 0xFF000000},
      {i64, "0xFFFFFFFF", UINT32_MAX},
      {i8, "0x80", 0x80},
      {u8, "~0xFF", 0},
      {u8, "u8(300)", 44},
      {u16, "~0", 0xFFFF},
      {u32, "~0x80000000", 0x7FFFFFFF},
      {u32, "u32(-1)", UINT32_MAX},
      {u64, "~7", ~uint64_t{7}},
      {u32, "reinterpret(1.0, u32)", 0x3F800000},
      {f16, "reinterpret(0xFE01, f16)", 0xFE01},
      {f64, "reinterpret(-1, f64)", UINT64_MAX},
      {boolean, "0.1 + 0.2 == 0.3 && !(nan == nan) && 3000000000 > 1", 1},
  };
  for (const auto& [type, expression, bits] : cases) {
    CAPTURE(name_of(type), expression);
    CHECK(stored(type, expression) == bits);
  }
}

TEST_CASE("decimal literals round as the C library's do") {
  std::mt19937_64 random(1);
  for (int round = 0; round < 400; ++round) {
    const std::string digits = fmt::format("{}.{}", random() % 10, random() >> (random() % 64));
    const std::string narrow = fmt::format("{}e{}", digits, static_cast<int>(random() % 85) - 48);
    const std::string wide = fmt::format("{}E{:+}", digits, static_cast<int>(random() % 635) - 328);
    CAPTURE(narrow, wide);
    REQUIRE(stored(f32, narrow) == std::bit_cast<uint32_t>(std::strtof(narrow.c_str(), nullptr)));
    REQUIRE(stored(f64, wide) == std::bit_cast<uint64_t>(std::strtod(wide.c_str(), nullptr)));
  }
}

TEST_CASE("context types a let of literals and a choice between literals") {
  CHECK(after<double>("let tenth = 0.1; let sum = tenth + 0.2; x[0] = sum")[0] == 0.3);
  CHECK(after<double>("x[0] = x[1] > 0 ? 0.1 : 2")[0] == 0.1);
  CHECK(after<double>("x[0] = x[1] * -(x[1] < 0 ? 1 : x[2] < 0 ? 2 : x[3] > 0 ? 0.1 : 3)")[0] == -0.1);
  CHECK(after<double>("x[0] = x[1] > 0 ? 0.1 : x[9] > 0 ? 2 : 3")[0] == 0.1);
  CHECK(after<double>("x[0] = x[0] > 0 ? x[9] : x[0] > 0 ? 2 : x[1] > 0 ? 0.1 : 3")[0] == 0.1);
  CHECK(after<double>("x[0 +: 2] = x[0] > 0 ? 5 : x[0 +: 2] > 0 ? 0.1 : 3") ==
        std::vector{3.0, 0.1, 2.0, 3.0});
  CHECK(after<double>("x[0] = f64(x[1] > 0 ? 0.1 : 2)")[0] == 0.1);
  CHECK(after<double>("let v = x[1] > 0 ? 0.1 : 2; x[0] = f64(v)")[0] == double{0.1F});
  CHECK(after<double>("x[0 +: 4] = iota(4) < 2 ? 0.1 : 1") == std::vector{0.1, 0.1, 1.0, 1.0});
  CHECK(after<int64_t>("let k = i32(x[3]) + 37; x[0] = (1 << k) - 1")[0] == (int64_t{1} << 40) - 1);
  CHECK(after<int64_t>("let k = i32(x[3]) + 37; x[0] = i64(1 << k)")[0] == 256);
  CHECK(after("let v = 1024 >> u8(x[3]); x[0] = v")[0] == 128);
  CHECK(after("let v = -64 >> u32(x[3]); x[0] = v")[0] == -8);
  CHECK(after<int64_t>("for i in 4000000000..x[2] + 4000000000 { x[0] += i }")[0] == 8'000'000'001);
}

TEST_CASE("scalar conditions evaluate only what they need") {
  CHECK(after("if x[0] > 0 && x[9] > 0 { x[1] = 7 }")[1] == 1);
  CHECK(after("if x[0] == 0 || x[9] > 0 { x[1] = 7 }")[1] == 7);
  CHECK(after("x[1] = x[0] == 0 ? atomic_add(x[2], 5) : atomic_add(x[3], 5)") == std::vector{0, 2, 7, 3});
  CHECK(after("x[0 +: 4] = x[1] > 0 ? x[1 +: 4] : x[9]") == std::vector{1, 2, 3, 0});
  CHECK(after("x[0 +: 4] = i32(x[1] > 0 && x[0 +: 4] > 1)") == std::vector{0, 0, 1, 1});

  const Graph graph =
      parse("kernel k(n: i32, x: i32[n]) grid(1) threads(1) { var v = n; x[0] = n > 0 && v < 4 ? v : n }");
  for_each_node(graph, graph.control.body, [&](NodeId id) { CHECK_FALSE(graph[id].as<ops::If>()); });
}

TEST_CASE("operands are evaluated once, from left to right, and a value before its target") {
  CHECK(after("x[3] = atomic_add(x[0], 1) * 10 + atomic_add(x[0], 1)") == std::vector{2, 1, 2, 1});
  CHECK(after("x[3] = i32(atomic_add(x[0], 1) > atomic_add(x[0], 1))")[3] == 0);
  CHECK(after("x[atomic_add(x[1], 1)] = atomic_add(x[1], 1) + 40") == std::vector{0, 3, 41, 3});
  CHECK(after("x[atomic_add(x[2], 1) + 1] += 10") == std::vector{0, 1, 3, 13});
  CHECK(after("x[0] += atomic_add(x[0], 5) + 1")[0] == 6);
  CHECK(after("x[x[2] +: 2] *= 5") == std::vector{0, 1, 10, 15});
  CHECK(after("for i in 0..x[2] { x[2] += 1 }")[2] == 4);
}

TEST_CASE("tiles broadcast on assignment") {
  CHECK(after("x[1 +: 2] = 9") == std::vector{0, 9, 9, 3});
  CHECK(after("x[0 +: 4] = reshape(iota(4) * 2, 1, 1, -1)") == std::vector{0, 2, 4, 6});
  CHECK(after("view m = reshape(x, 2, 2); m[0 +: 2, 0 +: 2] += iota(2)") == std::vector{0, 2, 2, 4});
  CHECK(after("var t: i32[2, 2] = 3; t += iota(2); x[0 +: 2] = reduce_sum(t, -2)") ==
        std::vector{6, 8, 2, 3});
}

TEST_CASE("names are scoped, and few are reserved") {
  CHECK(after("let v = 1; if true { let v = v + 4; x[0] = v }; x[1] = v + 10") == std::vector{5, 11, 2, 3});
  CHECK(after("let min = 2; let step = 2; var view = 0\nfor in in 0..4 step step { view += min(min, in) "
              "}\nx[0] = view")[0] == 2);
  CHECK(after("let groups = 5; let inf = 2; x[0] = groups * inf + groups.x")[0] == 11);
  CHECK(after("var d = 3; do { let d = 0; x[0] += 1 } while x[0] < d")[0] == 3);
  CHECK(after("var last: i32; for i in 0..3 { if i > 0 { x[i] = last }; last = i + 5 }") ==
        std::vector{0, 5, 6, 3});
}

TEST_CASE("statements run on over lines only where the language says so") {
  CHECK(after("x[0] =\n 1 +\n # why\n\n (2\n * 3)\nx[\n1] = x[0] > 0 ?\n 4 :\n 5") ==
        std::vector{7, 4, 2, 3});
  CHECK(after("if x[0] > 0 { x[1] = 5 }\nelse if x[0] < 0 { x[1] = 6 }\n\nelse { x[1] = 7 }")[1] == 7);
}

TEST_CASE("each source statement has its own number") {
  const Graph graph = parse(
      "kernel k(x: i32[4]) grid(1) threads(1) { x[0] = x[1]; let v = x[2]; atomic_add(x[0], v); if x[0] > 0 "
      "{ x[3] += 1 }; x[1] = 0 }");
  std::map<uint32_t, int> nodes;
  for_each_node(graph, graph.control.body, [&](NodeId id) { ++nodes[graph[id].place.statement]; });
  std::vector<int> counts;
  counts.reserve(nodes.size());
  for (const auto& [statement, count] : nodes) counts.push_back(count);
  CHECK(counts == std::vector{2, 1, 1, 2, 2, 1});
  CHECK(nodes.count(0) == 0);
}

TEST_CASE("a text may hold several kernels, with compile-time integers") {
  const std::string text =
      "kernel a<M = 4, N = M * 2>() grid(cdiv(100, threads.x)) threads(N) {}\n"
      "kernel b() threads(3) grid(1) { only the chosen kernel is read }\n";
  CHECK(kernel_names(text) == std::vector<std::string>{"a", "b"});
  const Graph graph = parse(text, {.kernel = "a", .defines = {{"M", 16}}});
  CHECK(graph.threads[0] == 32);
  CHECK(graph.exprs.is(graph.grid[0], 4));
  check_refused(text, 1, "a, b");
  check_refused(text, 1, "a, b", {.kernel = "c"});
  check_refused(text, 1, "M, N", {.kernel = "a", .defines = {{"K", 1}}});
  check_refused(text + text, 3, "already", {.kernel = "a"});
}

TEST_CASE("files are read as editors save them") {
  const std::string plain = test::read_file(test::source_path("examples/kernels/jacobi.hed"));
  const auto replaced = [&](char from, std::string_view to) {
    std::string text;
    for (const char c : plain) text += c == from ? std::string(to) : std::string(1, c);
    return text;
  };
  for (const std::string& text :
       {replaced('\n', "\r\n"), replaced('\n', "\r"), replaced(' ', "\t"), replaced('\n', "  \n\n"),
        "\xEF\xBB\xBF" + plain, "# \xCE\xB1 \xE9\n" + plain + "# end", "heddle 1\r\n" + plain}) {
    CHECK(to_text(parse(text)) == to_text(parse(plain)));
  }
  check_refused("\xEF\xBB\xBF# one\r\n\r\n\tkernel k() grid(q) threads(1) {}", 3, "'q'");
  check_refused(std::string("\xFF\xFEk\0e\0", 6), 1, "UTF-16");
}

struct Mistake {
  std::string text;
  std::string word;
  uint32_t line = 1;
};

TEST_CASE("a mistake in the header is reported with its line and cause") {
  std::string many;
  for (int i = 0; i < 600; ++i) many += fmt::format("p{}: i32, ", i);
  const std::vector<Mistake> mistakes = {
      {"", "no kernel"},
      {"# c\nheddle 2\nkernel $", "version 2", 2},
      {"void k() {}", "'kernel'"},
      {"kernel k() grid(1) threads(1)", "body"},
      {"kernel k() grid(1) {}", "threads"},
      {"kernel k() threads(1) {}", "grid"},
      {"kernel k() grid(1) threads(4096) {}", "1024"},
      {"kernel k() grid(1) threads(64, 32) {}", "1024"},
      {"kernel k() grid(1) threads(0) {}", "from 1"},
      {"kernel k() grid(1) threads(1) threads(2) {}", "already"},
      {"kernel k() grid(1, 1, 1, 1) threads(1) {}", "1 to 3"},
      {"kernel k() grid(1.5) threads(1) {}", "integer"},
      {"kernel k() grid(groups.y) threads(1) {}", "scalar parameters"},
      {"kernel k() grid(1) threads(1) sync(free) {}", "manual"},
      {"kernel k() grid(1) blocks(1) threads(1) {}", "grid, threads, sync"},
      {"kernel k(n: i32)\n grid(1) threads(n) {}", "constant", 2},
      {"kernel k(n: int) grid(1) threads(1) {}", "i32"},
      {"kernel k(n: i32 m: i32) grid(1) threads(1) {}", "','"},
      {"kernel k(n: i32, n: f32[4]) grid(1) threads(1) {}", "already"},
      {"kernel k(x: f32[-1]) grid(1) threads(1) {}", "negative"},
      {"kernel k(x: f32[a], a: f32) grid(1) threads(1) {}", "integer"},
      {"kernel k(x: i32[1], y: f32[x[0]]) grid(1) threads(1) {}", "scalar parameters"},
      {"kernel k(x: f32[4] align(12)) grid(1) threads(1) {}", "power of two"},
      {"kernel k(x: f32[4, 4] strides(4)) grid(1) threads(1) {}", "2 arguments"},
      {"kernel k(x: f32[4] restrict) grid(1) threads(1) {}", "noalias"},
      {"kernel k(n: i32) grid(d) threads(1) { derive d: i32 = n }", "'d'"},
      {"kernel k(n: i32) grid(1) threads(1) { derive d: i32 = e; derive e: i32 = n }", "'e'"},
      {"kernel k<M = 1.5>() grid(1) threads(1) {}", "integer"},
      {"kernel k(" + many + ") grid(1) threads(1) {}", "512"},
      {repeat(std::string(1 << 20, ' '), 33), "MiB"},
  };
  for (const auto& [text, word, line] : mistakes) check_refused(text, line, word);
}

TEST_CASE("a mistake in the body is reported with its line and cause") {
  const std::vector<Mistake> mistakes = {
      // Names.
      {"data[thread.x] = velocity", "velocity"},
      {"data[cuont] = 1", "did you mean 'count'"},
      {"if true { let v = 1 }\ndata[v] = 1", "scope", 2},
      {"let v = 1\nvar v = 2", "already", 2},
      {"let total = 1\ntotal = 2", "total", 2},
      {"count += 1", "parameter"},
      {"for i in 0..4 { i = 0 }", "counter"},
      {"data = 1.0", "element"},
      {"let v = data", "not a value"},
      {"let if = 1", "reserved"},
      {"let v = thread.w", "x, y, z"},
      {"let v = threadIdx.x", "thread, group"},
      {"let v = pow(2, 3)", "exp2"},
      {"let v = min(1)", "2 arguments"},
      // Syntax.
      {"let v = 1 let w = 2", "end of the statement"},
      {"let v = 1\n + 2", "cannot begin", 2},
      {"let v = 1 +", "expression"},
      {"let v = (1", "never closed"},
      {"let v = 1)", "closes nothing"},
      {"let v = 1.", "digit"},
      {"let v = .5", "digit"},
      {"let v = 1.0f", "not a number"},
      {"let v = 0x", "not a number"},
      {"let v = $", "'$'"},
      {"// note", "'#'"},
      {"let v = data[0:4]", "+:"},
      {"if count = 1 { }", "'=='"},
      {"else { }", "no 'if'"},
      {"count", "statement"},
      {"loop { }", "exit unless"},
      {"loop { if true { exit unless true } }", "directly"},
      // Types.
      {"data[thread.x] = count", "i32"},
      {"data[0, 1] = 1.0", "data"},
      {"data[1.0] = 1.0", "integer"},
      {"let v = data[0] + count", "f32 and i32"},
      {"let v = count > 0 ? data[0] : count", "f32 and i32"},
      {"let v = count * 0.5", "float"},
      {"let v = data[0] & 1", "integer"},
      {"let v = count && true", "bool"},
      {"let v = count > 0 || count", "bool"},
      {"let v = !count", "bool"},
      {"let v = ~(count > 0)", "'!'"},
      {"let v = count > 0 ? true : 1", "bool"},
      {"let v: i64 = count", "i64("},
      {"let v = reinterpret(count, f64)", "width"},
      {"while count { }", "bool"},
      {"for i in 0..data[0] { }", "integers"},
      {"for i in i64(0)..count { }", "one type"},
      {"for i in 0..count step 0 { }", "positive"},
      {"for i in 0..count step -1 { }", "positive"},
      {"for i in 0..4 unroll count { }", "constant"},
      // Literals.
      {"var v = 2147483648", "range"},
      {"var v: u8 = -1", "range"},
      {"var v: u8 = 0x100", "range"},
      {"var v: u64 = 18446744073709551616", "range"},
      {"var v: f16 = 65520", "range"},
      {"data[0] = 1e39", "range"},
      {"data[0] = 0x3F800000", "bit pattern"},
      {"let v = 1 / 0", "zero"},
      {"let v = 1 << -1", "negative"},
      // Memory.
      {"shared s: f32[count]", "constant"},
      {"shared s: f32[100000, 100000]", "shared"},
      {"shared s: u16[4]\natomic_add(s[0], 1)", "32 or 64", 2},
      {"atomic_xor(data[0], 1)", "min, max"},
      {"view v = transpose(data)", "two axes"},
      {"shared s: f32[4, 4]\nview v = reshape(transpose(s), 16)", "reshape", 2},
      {"assume data[0] > 0", "scalar parameters"},
      {"assume thread.x < 3", "scalar parameters"},
      {"if count > 0 { assume count > 4 }", "top level"},
      {"barrier", "sync(manual)"},
      {"let v = shuffle_xor(count, 1)", "wave("},
      {"let a, b, c = load(data[0], f32)", "1, 2 or 4"},
      // Tiles.
      {"data[thread.x +: 64] = zeros(f32, 64)", "tile"},
      {"let t = iota(4) + thread.x\ndata[0 +: 4] = f32(t)", "tile"},
      {"if thread.x < 3 {\ndata[0 +: 4] = 0 }", "control flow", 2},
      {"var v = 0\nfor i in 0..2 {\ndata[v +: 4] = 0\nv = thread.x }", "tile", 3},
      {"let old = atomic_add(data[0], 1)\ndata[0 +: 4] = old", "tile", 2},
      {"independent {\ndata[0 +: 4] = 0 }", "independent", 2},
      {"let t = data[0 +: count]", "constant"},
      {"data[0] = data[0 +: 4]", "scalar"},
      {"data[0 +: 4] = data[0 +: 8]", "broadcast"},
      {"let t = iota(3) + iota(4)", "broadcast"},
      {"if iota(4) > 0 { }", "tile"},
      {"let v = data[0] else count", "f32("},
      {"let v = data[0] else data[0 +: 4]", "one element"},
      {"let t = data[0 +: 4] else f32(thread.x)", "uniform"},
      {"let t = data[0 +: 4] else data[0 +: 3]", "broadcast"},
      {"let v = iota(4)[5] else 1", "no load"},
      {"let t = data[data[0 +: 4]]", "integer"},
      {"let t = data[iota(4) +: 2]", "scalar"},
      {"view v = data[iota(4)]", "scalar"},
      {"shared s: f32[4, 4]\nlet t = s[iota(3), iota(4)]", "broadcast", 2},
      {"private p: f32[4]\nlet t = p[iota(4)]", "global or shared", 2},
      {"data[iota(4)] = data[0 +: 8]", "broadcast"},
      {"if thread.x < 3 {\natomic_add(data[iota(4)], 1) }", "control flow", 2},
      {"atomic_or(data[0 +: 4], 1)", "min, max"},
      {"atomic_add(data[0 +: 4], 1) when count > 0", "no guard"},
      {"shared s: i32[4]\natomic_cas(s[iota(4)], 0, 1)", "one element", 2},
      {"var t = iota(4)\nt[0] = 1", "only be read", 2},
      {"let v = count[0]", "scalar"},
      {"let v = iota(4)[0, 0]", "1 index"},
      {"let t = iota(4)[2 +: 3]", "outside"},
      {"let t = iota(4)[thread.x +: 2]", "uniform"},
      {"let t = tile(iota(4))", "scalar"},
      {"if thread.x < 3 {\nlet t = tile(1) }", "control flow", 2},
      {"let t = full(iota(4), 4)", "scalar"},
      {"let t = concat(iota(4), f32(iota(4)), 0)", "one type"},
      {"let t = concat(zeros(f32, 2, 3), zeros(f32, 3, 2), 0)", "only along"},
      {"let t = scan_sum(count, 0)", "tile("},
      {"let t = scan_sum(iota(4), 1)", "axis"},
      {"let v = reduce_argmax(iota(4) > 1)", "numbers"},
      {"let t = reshape(iota(6), 4, -1)", "reshape"},
      {"let t = reduce_sum(iota(4), 1)", "axis"},
      {"let t = reduce_sum(count)", "tile"},
      {"let t = zeros(f32, 4, 8) @ zeros(f32, 4, 8)", "[k, n]"},
      {"let t = zeros(f32, 4, 4) @ zeros(f16, 4, 4)", "one type"},
      // Limits.
      {"let t = zeros(f32, 1024, 1024)", "at most"},
      {"let t = reshape(iota(1024), 1024, 1) + iota(1024)", "elements"},
      {"let v = 1e999999999999999999999", "bits"},
      {"let v = " + repeat("9", 100000), "bits"},
      {"let v = 3" + repeat(" * 3", 100000), "bits"},
      {"data[0] = " + repeat("(", 100000) + "1.0" + repeat(")", 100000), "nest"},
      {"data[0] = " + repeat("-", 100000) + "1.0", "nest"},
      {"data[0] = " + repeat("abs(", 100000) + "1.0" + repeat(")", 100000), "nest"},
      {"data[0] = " + repeat("count > 0 ? 1 : ", 100000) + "0", "nest"},
      {"view v = " + repeat("transpose(", 100000) + "data" + repeat(")", 100000), "nest"},
      {"data[0] = " + repeat("data[0] else ", 100000) + "0", "nest"},
      {"view v = data" + repeat("[0 +: 4]", 100000), "nest"},
      {repeat("if true {", 100000) + repeat("}", 100000), "nest"},
      {repeat("do {", 100000) + repeat("} while true", 100000), "nest"},
      {repeat("if count > 0 { } else ", 100000) + "{ }", "nest"},
  };
  for (const auto& [body, word, line] : mistakes) {
    check_refused("kernel k(count: i32, data: f32[count]) grid(1) threads(64) {\n" + body + "\n}\n", line + 1,
                  word);
  }
}

TEST_CASE("a chain of operators may be of any length") {
  CHECK(after("let v = x[1]; x[0] = v" + repeat(" + v", 9999))[0] == 10000);
  CHECK(after("let v = x[1]; x[0] = (v > 0 ? 1 : 0)" + repeat(" + (v > 0 ? 1 : 0)", 4999))[0] == 5000);
  CHECK(after("x[0] = i32(true" + repeat(" && x[1] > 0", 3000) + ")")[0] == 1);
  CHECK(after(repeat("if x[0] > 0 { } else ", 250) + "{ x[0] = " + repeat("(", 250) + "7" + repeat(")", 250) +
              " }")[0] == 7);
}

TEST_CASE("a chain of choices between literals takes one variable for each") {
  const Graph graph =
      parse("kernel k(x: f64[4]) grid(1) threads(1) { x[0] = " + repeat("x[1] > 0 ? 0.1 : ", 200) + "2 }");
  verify(graph);
  CHECK(graph.control.variables.size() == 199);
}

TEST_CASE("a damaged kernel is refused with a place, or gives a valid graph") {
  std::mt19937 random(7);
  std::set<std::string> kernels;
  for (const test::ExampleLaunch& launch : test::example_launches()) kernels.insert(launch.kernel);
  for (const std::string& kernel : kernels) {
    const std::string text = test::read_file(test::source_path("examples/kernels/" + kernel + ".hed"));
    for (int round = 0; round < 150; ++round) {
      std::string damaged = text;
      const std::string patch = text.substr(random() % text.size(), random() % 5);
      const size_t at = random() % text.size();
      damaged.replace(at, random() % 5, patch);
      INFO(damaged);
      std::optional<Graph> graph;
      try {
        graph = parse(damaged);
      } catch (const Error& error) {
        REQUIRE(error.location().line > 0);
        continue;
      }
      verify(*graph);
      REQUIRE(to_text(parse(to_text(*graph))) == to_text(*graph));
    }
  }
}

}  // namespace
}  // namespace heddle
