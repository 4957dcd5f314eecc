// Gathers, scatters, tiles of atomics, scans, and the elements and parts of tiles: what the reference
// computes against plain C++, then each form in text, in YAML, lowered and compiled.
#include <fmt/format.h>

#include <numeric>

#include "heddle/compile.hpp"
#include "heddle/serialize.hpp"
#include "heddle/verify.hpp"
#include "passes.hpp"
#include "support/catch.hpp"
#include "support/kernels.hpp"

using namespace heddle;
using namespace heddle::test;

namespace {

constexpr int kLength = 256;

/// `m` is `x` as 16 rows, and the body is on line 3.
Graph kernel(std::string_view body, std::string_view launch = "threads(128)") {
  return parse(fmt::format("kernel k(n: i32, x: i32[256], y: i32[256]) grid(1) {} {{\n"
                           "let t = thread.x; view m = reshape(x, 16, 16)\n{}\n}}",
                           launch, body),
               {.file = "k.hed"});
}

/// x = 0, 1, ..., y = 0 and n = 1.
Inputs inputs_of(const Graph& graph, bool in_place = false) {
  std::vector<int> numbers(kLength);
  std::iota(numbers.begin(), numbers.end(), 0);
  Inputs given = {{"x", Array::of(numbers)}};
  if (!in_place) given["y"] = Array::of(std::vector<int>(kLength));
  return inputs_for(graph, in_place ? "n=1 y=@x" : "n=1", given);
}

template <class Kind>
std::vector<Kind> all(const Graph& graph) {
  std::vector<Kind> found;
  for_each_node(graph, graph.control.body, [&](NodeId id) {
    if (const Kind* op = graph[id].as<Kind>()) found.push_back(*op);
  });
  return found;
}

Graph lowered(Graph graph, std::string_view target) {
  simplify(graph);
  lower_tiles(graph, Target::named(target));
  simplify(graph);
  verify(graph);
  return graph;
}

void check_y(std::string_view body, int count, int (*want)(int), std::string_view launch = "threads(128)") {
  INFO(body << " with " << launch);
  const Graph graph = kernel(body, launch);
  const Inputs inputs = inputs_of(graph);
  std::vector<int> wanted(kLength);
  for (int i = 0; i < count; ++i) wanted[i] = want(i);
  CHECK(run_reference(graph, inputs).tensors.at("y").as<int>() == wanted);

  const std::string text = to_text(graph);
  CHECK(to_text(parse(text)) == text);
  check_same_meaning(parse(text), graph, inputs, 0);
  CHECK(to_text(from_yaml(to_yaml(graph))) == text);
  for (const char* target : {"gfx942", "sm_90"}) check_same_meaning(lowered(graph, target), graph, inputs, 0);
  check_compiled(graph, inputs, 0);
}

std::string fault_of(std::string_view body, std::string_view launch = "threads(128)", bool in_place = false) {
  const Graph graph = kernel(body, launch);
  try {
    run_reference(graph, inputs_of(graph, in_place));
  } catch (const Fault& fault) {
    return fault.what();
  }
  return "";
}

}  // namespace

TEST_CASE("what lies outside reads as the value after 'else'") {
  check_y("y[t] = x[t * 3 - 4] else -n", 128, [](int i) { return i < 2 || i > 86 ? -1 : i * 3 - 4; });
  check_y("view v = x[8 +: 4]; y[t] = v[t] else m[t, 0]\n else 7", 128, [](int i) {
    return i < 4 ? i + 8 : i < 16 ? i * 16 : 7;
  });
  check_y("private p: i32[2]; p[0] = 5; p[1] = 6; y[t] = (p[t] else 3) + (p[2] else 10)", 128,
          [](int i) { return i < 2 ? 15 + i : 13; });
  check_y("y[0 +: 256] = x[n * 200 +: 256] else -n", 256, [](int i) { return i < 56 ? i + 200 : -1; });
  check_y(
      "view b = reinterpret(x, u8); y[0 +: 256] = i32(reshape(b[n * 1000 +: 1024] else 9, 256, 4)[0 +: 256, "
      "0])",
      256, [](int i) { return i < 6 ? i + 250 : 9; });
  check_y("y[0 +: 64] = x[iota(64) * 5] else 1", 64, [](int i) { return i < 52 ? i * 5 : 1; });
  check_y("y[0 +: 32] = reshape(m[iota(4) * 6, 12 +: 8] else -iota(8), 32)", 32,
          [](int i) { return i < 24 && i % 8 < 4 ? i / 8 * 96 + 12 + i % 8 : -(i % 8); });
}

TEST_CASE("a gather has the shape of its indices, and then of its slices") {
  const char* launch = GENERATE("threads(128)", "threads(24)");
  check_y(
      "y[0 +: 80] = reshape(m[x[0 +: 5] * 5 - 1, 0 +: 16], 80)", 80,
      [](int i) { return i < 16 || i >= 64 ? 0 : (i / 16 * 5 - 1) * 16 + i % 16; }, launch);
  check_y(
      "y[0 +: 12] = reshape(m[2 +: 4, u8(iota(3))], 12)", 12, [](int i) { return (2 + i % 4) * 16 + i / 4; },
      launch);
  check_y(
      "y[0 +: 15] = reshape(m[reshape(iota(3), 3, 1), i64(iota(5)) * 4], 15)", 15,
      [](int i) { return i % 5 < 4 ? i / 5 * 16 + i % 5 * 4 : 0; }, launch);
  check_y("y[0 +: 2] = x[(u64(iota(2)) << 32) + 3] + x[-u64(iota(2))]", 1, [](int) { return 3; }, launch);
}

TEST_CASE("a scatter drops what is outside, and is ordered as a store is") {
  const char* launch = GENERATE("threads(128)", "threads(24)");
  check_y(
      "view w = reshape(y, 16, 16); w[20 - iota(21), 0 +: 16] = m[0 +: 21, 0 +: 16]", 256,
      [](int i) { return i < 80 ? 0 : (20 - i / 16) * 16 + i % 16; }, launch);
  check_y("y[iota(200) / 4] = iota(200) / 4 + 1", 50, [](int i) { return i + 1; }, launch);
  check_y(
      "x[255 - iota(256)] = x[0 +: 256]; y[iota(256)] += x[iota(256) ^ 1]", 256,
      [](int i) { return 255 - (i ^ 1); }, launch);
}

TEST_CASE("a tile of atomics applies every element once") {
  const char* launch = GENERATE("threads(128)", "threads(24)");
  check_y("atomic_add(y[iota(100) % 7 - 1], 1)", 6, [](int i) { return i == 0 ? 15 : 14; }, launch);
  check_y(
      "atomic_max(y[-2 +: 5], x[10 +: 5]); atomic_add(y[0 +: 3], n)", 3, [](int i) { return 13 + i; },
      launch);
  check_y(
      "let old = atomic_add(x[iota(5) * 70], 1); y[t % 5] = old[t % 5] + (x[t % 5 * 70] else 0)", 4,
      [](int i) { return i * 140 + 1; }, launch);
}

TEST_CASE("a tile's elements may be read anywhere") {
  check_y("y[t] = tile(t * 2)[127 - t]", 128, [](int i) { return 254 - 2 * i; });
  check_y(
      "y[0 +: 30] = tile(thread.y * 100 + t)", 30, [](int i) { return i / 6 * 100 + i % 6; },
      "threads(6, 5)");
  check_y(
      "var a = m[0 +: 16, 0 +: 16]; for i in 0..n + 1 { a += 1 }\n"
      "if t % 2 == 1 { for i in 0..t % 3 { y[t] += transpose(a + 1)[i, t % 16] } }",
      128, [](int i) { return i % 2 == 0 ? 0 : i % 3 * (i % 16 * 16 + 3) + i % 3 / 2; });
  check_y("let a = x[0 +: 64]; independent { y[t] = t < 64 && a[t] > 9 ? a[63 - t] : 0 }", 64,
          [](int i) { return i > 9 ? 63 - i : 0; });
  check_y("let a = reduce_max(x[0 +: 32], 0); if a[0] == 31 { y[0 +: 4] = reshape(iota(4), 2, 2)[1, 1] }", 4,
          [](int) { return 3; });
}

TEST_CASE("parts of tiles, and tiles put together") {
  check_y("let a = m[0 +: 16, 0 +: 16]; y[0 +: 7] = a[3 +: 7, 5]", 7, [](int i) { return (i + 3) * 16 + 5; });
  check_y("y[0 +: 200] = x[0 +: 256][iota(200) ^ 5]", 200, [](int i) { return i ^ 5; });
  check_y("y[0 +: 40] = reshape(concat(m[0 +: 4, 0 +: 3] * 2, full(n, 4, 7), -1), 40)", 40,
          [](int i) { return i % 10 < 3 ? 2 * (i / 10 * 16 + i % 10) : 1; });
  check_y(
      "var a = x[0 +: 64]\nfor i in 0..20 unroll 20 { a = concat(a[63 +: 1], a[0 +: 63], 0) }; y[0 +: 64] = "
      "a",
      64, [](int i) { return (i + 44) % 64; });
}

TEST_CASE("a load inside reshape, transpose or reinterpret is a tile, and a bare name is memory") {
  check_y("y[t] = reshape(m[iota(4) * 2, 0 +: 4], 16)[t % 16]", 128,
          [](int i) { return i % 16 / 4 * 32 + i % 4; });
  check_y("y[t] = reshape(m[0 +: 4, 0 +: 4], 16)[t % 16]", 128,
          [](int i) { return i % 16 / 4 * 16 + i % 4; });
  check_y("y[t] = transpose(m[15 +: 2, 0 +: 4])[3, t % 2]", 128, [](int i) { return i % 2 == 0 ? 243 : 0; });
  check_y("y[0 +: 2] = i32(reinterpret(x[iota(4) * 3], u32)[1 +: 2])", 2, [](int i) { return 3 * i + 3; });
  check_y("if t < 16 { y[t] = transpose(reshape(x, 16, 16))[1, t] }", 16, [](int i) { return 16 * i + 1; });
}

TEST_CASE("large tiles that are indexed take turns in shared memory") {
  check_y(
      "var sum = 0\nfor i in 0..8 unroll 8 { let a = x[iota(3000) % 256] + x[iota(3000) + i]; sum += a[t] + "
      "a[t + 256] }\n"
      "y[t] = sum + (x[iota(20000) % 256])[19000 + t]",
      128, [](int i) { return 24 * i + 28 + 56 + i; });
}

TEST_CASE("a tile larger than shared memory gives its elements under a branch") {
  check_y("var a = x[iota(20000) % 256]; if n > 0 { a += 1 }\nif t < 100 { y[t] = a[t * 200] + a[n] }", 100,
          [](int i) { return i * 200 % 256 + 3; });
}

TEST_CASE("a variable is as uniform as the assignments that reach its read") {
  check_y("var s = t; s = reduce_sum(tile(s)); y[0 +: 8] = s", 8, [](int) { return 127 * 64; });
  check_y("var i = 0; while i < n { y[i +: 64] = 1; i += 64 }; i += t; y[i] = 1", 192, [](int) { return 1; });
  check_y("var i = t; if n > 0 { i = 2 } else { i = n }; if i == 2 { y[0 +: 4] = x[i +: 4]; fence }", 4,
          [](int i) { return i + 2; });
  check_y("var i = t; for j in 0..n + 2 { i = j; y[i +: 1] = i; if t == 9 { i = 0 } }", 3,
          [](int i) { return i; });
  check_y("var i = t; do { i = reduce_max(tile(i)) - 1 } while i > 125; y[0 +: 2] = i", 2,
          [](int) { return 125; });
  check_y("var i = 3; if n == 0 { i = t } else { y[0 +: 2] = i }", 2, [](int) { return 3; });
  for (const char* body : {
           "var i = t; if n > 0 { i = 0 }; y[i +: 4] = 1",
           "var i = t; if n > 0 { } else { i = 0 }; y[i +: 4] = 1",
           "var i = t; if t > 0 { i = 0 } else { i = 1 }; y[i +: 4] = 1",
           "var i = t; for j in 0..n { i = 0 }; y[i +: 4] = 1",
           "var i = t; while x[0] > 0 { i = 0 }; y[i +: 4] = 1",
           "var i = 0; for j in 0..n { y[i +: 4] = 1; i = t }",
           "var i = 0; var k = 0; while n > 0 { y[k +: 4] = 1; k = i; i = t }",
           "var i = 0; for j in 0..n { y[i +: 4] = 1; i = t; if j == 1 { continue }; i = 0 }",
           "var i = 0; do { i = t; if n == 1 { break }; i = 0 } while n > 5; y[i +: 4] = 1",
           "var i = 0; loop { i = t; exit unless n > 5; i = 0 }; y[i +: 4] = 1",
           "var i = 0; do { i += 1 } while i < t; y[i +: 4] = 1",
       }) {
    INFO(body);
    CHECK_THROWS_WITH(kernel(body), HEDDLE_CONTAINS("must be uniform"));
  }
}

TEST_CASE("a scan sums along its axis, whatever the layout") {
  const char* launch = GENERATE("threads(1)", "threads(24)", "threads(100)", "threads(256)");
  check_y("y[0 +: 250] = scan_sum(x[0 +: 250], 0)", 250, [](int i) { return i * (i + 1) / 2; }, launch);
  check_y(
      "y[0 +: 240] = reshape(i32(scan_sum(f64(m[0 +: 15, 0 +: 16]), 0)), 240)", 240,
      [](int i) { return (i / 16 + 1) * (i / 16 * 8 + i % 16); }, launch);
}

TEST_CASE("a scan of 16-bit floats adds up in f32, and one of a product follows its layout") {
  check_y("y[0 +: 8] = i32(scan_sum(f16(iota(8) == 0 ? 2048 : 1), 0))", 8,
          [](int i) { return 2048 + (i + 1) / 4 * 4 + (i % 4 == 2 ? 2 : 0); });
  check_y(
      "let p = f16(full(1, 48, 16)) @ f16(full(1, 16, 32))\n"
      "y[0 +: 256] = reshape(i32(scan_sum(scan_sum(p, 0), 1))[40 +: 8, 0 +: 32], 256)",
      256, [](int i) { return 16 * (41 + i / 32) * (i % 32 + 1); }, "threads(192)");
}

TEST_CASE("argmax gives the first greatest element, and passes over NaN") {
  check_y("y[0] = reduce_argmax(m[0 +: 16, 0 +: 15] % 100)", 1, [](int) { return 6 * 15 + 3; });
  check_y("y[0 +: 16] = reshape(reduce_argmax(m[0 +: 16, 0 +: 16] % 5, 1), 16)", 16,
          [](int i) { return 4 - i % 5; });
  check_y(
      "y[0] = reduce_argmax(iota(200) < 150 * n ? nan : -inf); y[1] = reduce_argmax(full(f32(n) * nan, 9))",
      1, [](int) { return 150; });
}

TEST_CASE("the reference reports the faults of tiles of indices") {
  CHECK_THAT(fault_of("y[t] = iota(100)[t]"),
             HEDDLE_CONTAINS("thread (100, 0, 0)") && HEDDLE_CONTAINS("[100] of a tile"));
  CHECK_THAT(fault_of("y[0 +: 4] = iota(4)[iota(4) + n]"), HEDDLE_CONTAINS("outside its tile"));
  CHECK_THAT(fault_of("var i: i32[4]; y[0 +: 4] = x[i]"), HEDDLE_CONTAINS("reads x at an index made from"));
  CHECK_THAT(fault_of("var v: i32; y[0 +: 4] = x[253 +: 4] else v"), HEDDLE_CONTAINS("stores to y[3]"));
  CHECK(fault_of("var v: i32; y[0 +: 4] = x[252 +: 4] else v").empty());
  CHECK_THAT(fault_of("shared s: i32[4]; atomic_add(s[iota(4)], 1)"), HEDDLE_CONTAINS("never written"));
  CHECK_THAT(fault_of("var v: i32; if t != 9 { v = 1 }; y[0 +: 128] = scan_sum(tile(v), 0)"),
             HEDDLE_CONTAINS("stores to y[9]"));

  constexpr std::string_view kManual = "threads(128) sync(manual)";
  CHECK_THAT(fault_of("y[iota(128)] = 1; x[t] = y[t]", kManual), HEDDLE_CONTAINS("race"));
  CHECK_THAT(fault_of("atomic_add(y[iota(8)], 1); x[t] = y[0]", kManual), HEDDLE_CONTAINS("race"));
  CHECK(
      fault_of("atomic_add(y[iota(8)], 1); atomic_add(y[0 +: 8], 1); atomic_add(y[0], 1)", kManual).empty());
  CHECK_THAT(fault_of("y[iota(128) ^ 1] = x[iota(128)]", "threads(128)", true), HEDDLE_CONTAINS("race"));
}

TEST_CASE("a gather may be scattered over itself") {
  const Graph graph = kernel(
      "view v = x[0 +: n * 256]; view w = y[0 +: n * 256]\n"
      "let places = reshape(255 - iota(256), 16, 16); w[places] = transpose(v[places])",
      GENERATE("threads(128)", "threads(128) sync(manual)"));
  check_compiled(graph, inputs_of(graph, true), 0);
}

TEST_CASE("gathered rows come in wide loads, and feed the matrix cores") {
  const Graph graph =
      parse(R"(kernel k(n: i32, rows: i32[64], x: f16[n, 256] align(16), w: f16[256, 32] align(16),
                                        y: f32[64, 32]) grid(1) threads(128) {
    let picked = rows[0 +: 64]
    var sum = zeros(f32, 64, 32)
    for j in 0..256 step 64 { sum += x[picked, j +: 64] @ w[j +: 64, 0 +: 32] }
    atomic_add(y[picked, 0 +: 32], sum)
  })");
  const Graph scalar = lowered(graph, GENERATE("gfx942", "sm_80"));
  int loads = 0;
  for (const ops::Load& load : all<ops::Load>(scalar)) {
    if (scalar[scalar[load.from.view].buffer].name != "x") continue;
    CHECK(load.results.size() * size_of(scalar.exprs.type(load.results[0])) == 16);
    ++loads;
  }
  CHECK(loads == 4);
  CHECK(!all<ops::Mma>(scalar).empty());
}

TEST_CASE("a thread reads its own element of a scan without shared memory") {
  CHECK(all<ops::Declare>(lowered(kernel("y[t] = scan_sum(tile(x[t]), 0)[t]", "threads(64)"), "gfx942"))
            .empty());
}

TEST_CASE("a scatter is not known to write any element, and a gather may read them all") {
  const auto class_of = [](std::string_view body) { return Contract(kernel(body)).idempotence(); };
  CHECK(class_of("x[iota(128) * n] = 1") == Idempotence::Idempotent);
  CHECK(class_of("x[0 +: 256] = 1; y[0 +: 8] = x[200 +: 8] else 5") == Idempotence::Idempotent);
  for (const char* body : {"x[iota(128) * n] = 1; x[t + 128] = x[t]", "x[200 +: 8] = x[iota(8) * n * 29]",
                           "x[iota(128) * 2] = 1; x[0 +: 128] += 1", "atomic_add(x[iota(8) * n], 1)",
                           "x[tile(t * n)[5]] = x[5] + 1"}) {
    INFO(body);
    CHECK(class_of(body) != Idempotence::Idempotent);
  }
  CHECK(class_of("atomic_add(x[0 +: 8], 1)") == Idempotence::NonIdempotent);
}
