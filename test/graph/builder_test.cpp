#include "heddle/builder.hpp"

#include "heddle/text.hpp"
#include "heddle/verify.hpp"
#include "support/catch.hpp"
#include "support/kernels.hpp"

namespace heddle {
namespace {

void check_same_graph(Builder& k, const Graph& parsed) {
  const Graph built = k.finish();
  verify(built);
  CHECK(to_text(built) == to_text(parsed));
}

/// The call must fail, and blame the line of this file that it is on.
void check_refused(std::string_view word, const std::function<void()>& call, Site at = {}) {
  CAPTURE(word, at.line);
  try {
    call();
    FAIL_CHECK("no error");
  } catch (const Error& error) {
    CHECK_THAT(error.message(), HEDDLE_CONTAINS(std::string(word)));
    CHECK(error.location().file == at.file);
    CHECK(error.location().line == at.line);
  }
}

TEST_CASE("the builder and the text give the same saxpy") {
  Builder k("saxpy");
  auto n = k.scalar("n", i32);
  auto a = k.scalar("a", f32);
  auto x = k.tensor("x", f32, {n});
  auto y = k.tensor("y", f32, {n});
  k.grid(cdiv(n, 256)).threads(256);
  auto i = k.group().x * 256 + k.thread().x;
  k.when(i < n, [&] {
    auto scaled = a * x[i];  // C++ may evaluate the two sides of a sum in either order
    y[i] = scaled + y[i];
  });
  check_same_graph(k, test::example("saxpy"));
}

TEST_CASE("a value tells its type and its shape") {
  Builder k("k");
  auto x = k.tensor("x", f16, {8, 16});
  k.grid(1).threads(64);
  const Value tile = x[{window(0, 4), window(0, 16)}];
  CHECK(k.type_of(tile) == f16);
  CHECK(k.shape_of(transpose(tile)) == Shape{16, 4});
  CHECK(k.shape_of(select(tile > 0, 1, 2)) == Shape{4, 16});
  CHECK(k.type_of(1.5) == f32);
  CHECK(k.shape_of(k.thread().x).empty());
}

TEST_CASE("the builder and the text give the same GEMM") {
  constexpr int kM = 128, kN = 128, kK = 64;
  Builder k("gemm");
  auto m = k.scalar("m", i32), n = k.scalar("n", i32), depth = k.scalar("k", i32);
  auto a = k.tensor("a", f16, {m, depth});
  auto b = k.tensor("b", f16, {depth, n});
  auto c = k.tensor("c", f16, {m, n});
  k.grid(cdiv(m, kM), cdiv(n, kN)).threads(256);
  const Index rows = window(k.group().x * kM, kM), columns = window(k.group().y * kN, kN);
  Var acc = k.var("acc", k.zeros(f32, {kM, kN}));
  k.for_range(0, depth, kK, [&](Value j) {
    const Value before = acc;
    auto left = a[{rows, window(j, kK)}];
    auto right = b[{window(j, kK), columns}];
    acc = before + matmul(left, right);
  });
  c[{rows, columns}] = convert(acc, f16);
  check_same_graph(k, test::example("gemm"));
}

TEST_CASE("the builder and the text give the same gathers, parts and scans") {
  Builder k("sparse");
  auto rows = k.tensor("rows", i32, {8});
  auto x = k.tensor("x", f32, {100, 16});
  k.grid(1).threads(64);
  const Value first = x[{k.thread().x, 20}].otherwise(1.5);
  const Value picked = rows[window(0, 8)].otherwise(-1);
  Var t = k.var("t", x[{picked, window(0, 16)}]);
  const Value left = t[{window(0, 8), window(0, 4)}];
  x[{picked, window(0, 16)}] = concat(left, k.full(2.0, {8, 12}), 1);
  const Value sums = scan_sum(k.tile(first), 0);
  const Value place = reduce_argmax(sums);
  atomic_add(x[{picked, 3}], sums[place]);
  check_same_graph(k, parse(R"(kernel sparse(rows: i32[8], x: f32[100, 16]) grid(1) threads(64) {
    let first = x[thread.x, 20] else 1.5
    let picked = rows[0 +: 8] else -1
    var t = x[picked, 0 +: 16]
    x[picked, 0 +: 16] = concat(t[0 +: 8, 0 +: 4], full(2.0, 8, 12), 1)
    let sums = scan_sum(tile(first), 0)
    atomic_add(x[picked, 3], sums[reduce_argmax(sums)])
  })"));
}

TEST_CASE("the builder and the text give the same loops, views and atomics") {
  Builder k("mixed");
  auto x =
      k.tensor("x", u32, {k.later_scalar(1, i64), 4}, {.strides = {8, 1}, .alignment = 16, .noalias = true});
  auto n = k.scalar("n", i64);
  k.grid(1).threads(8, 2);
  k.assume(n > 7 && n % 2 == 0, "n is small or odd");
  auto t = k.thread().x;
  auto bytes = k.shared("bytes", u8, {128});
  auto words = bytes.reinterpret(u32).reshape({4, 8}).transpose();
  auto row = k.view("row", x.slice({t, window(0, 4)}));
  words[{t, 0}] = row[0];
  Var v = k.var("v", u32, 0xFFFFFFFFU);
  Var w = k.var("w", u32, 1);
  k.loop([&] { return v != 0 && [&] { return row[1] < 9; }; }, [&] { v >>= 3; });
  w = v;
  row[2] += w;
  atomic_add(x[{0, 3}], 2);
  k.assert_that(!(w == 5));
  check_same_graph(k, parse(R"(
    kernel mixed(x: u32[n, 4] strides(8, 1) align(16) noalias, n: i64) grid(1) threads(8, 2) {
      assume n > 7 && n % 2 == 0, "n is small or odd"
      shared bytes: u8[128]
      view row = x[thread.x, 0 +: 4]
      transpose(reshape(reinterpret(bytes, u32), 4, 8))[thread.x, 0] = row[0]
      var v: u32 = 0xFFFFFFFF
      var w: u32 = 1
      while v != 0 && row[1] < 9 { v >>= 3 }
      w = v
      row[2] += w
      atomic_add(x[0, 3], 2)
      assert w != 5
    })"));
}

TEST_CASE("a load happens where its C++ expression is evaluated") {
  Builder k("swap");
  auto x = k.tensor("x", i32, {3});
  k.grid(1).threads(1);
  auto first = x[0];
  x[0] = x[1];
  x[1] = first;
  x[x[2]] *= 10;
  const Graph graph = k.finish();
  verify(graph);
  const auto inputs = test::inputs_for(graph, "", {{"x", test::Array::of<int32_t>({4, 7, 1})}});
  CHECK(test::run_reference(graph, inputs).tensors.at("x").as<int32_t>() == std::vector{7, 40, 1});
  CHECK(graph.control.body.size() == 7);  // an element that is only assigned is not loaded
}

TEST_CASE("a call that the standard library makes is blamed on the caller's last line") {
  Builder k("wrong");
  const Value n = k.scalar("n", i32);
  const Value a = k.scalar("a", f32);
  const uint32_t line = __LINE__ - 1;
  try {
    std::plus<>()(n, a);
    FAIL("it was built");
  } catch (const Error& error) {
    CHECK(error.location().file == __FILE__);
    CHECK(error.location().line == line);
  }
}

TEST_CASE("the builder's errors point at the caller") {
  Builder k("wrong");
  auto n = k.scalar("n", i32);
  auto x = k.tensor("x", f32, {n});
  check_refused("threads(...)", [&] { k.thread(); });
  check_refused("1024", [&] { k.threads(2048); });
  check_refused("already", [&] { k.scalar("n", f32); });
  check_refused("letters", [&] { k.scalar("a b", f32); });
  check_refused("grid", [&] { k.finish(); });
  k.grid(1).threads(64);
  check_refused("one type", [&] { x[0] + n; });
  check_refused("i32", [&] { x[0] = n; });
  check_refused("'x'", [&] { x[{0, 1}] = 1.0; });
  check_refused("range", [&] { n + 3'000'000'000; });
  check_refused("float", [&] { sqrt(n); });
  check_refused("two axes", [&] { x.transpose(); });
  check_refused("bool", [&] { k.when(n, {}); });
  check_refused("bool", [&] { k.loop([&] { return n; }); });
  check_refused("step", [&] { k.for_range(0, n, 0, {}); });
  check_refused("builder", [&] { Value() + 1; });

  Builder other("other");
  check_refused("not made by", [&] { n + other.scalar("m", i32); });

  Value loaded, pure;
  std::optional<Var> variable;
  std::optional<Array> buffer;
  k.when(n > 0, [&] {
    loaded = x[0] * 2;
    pure = n * 2;
    variable.emplace(k.var("v", 0));
    buffer = k.shared("s", f32, {4});
  });
  check_refused("scope", [&] { x[1] = loaded; });
  check_refused("scope", [&] { *variable = 1; });
  check_refused("scope", [&] { (*buffer)[0]; });
  x[pure] = 0;

  verify(k.finish());
  check_refused("finished", [&] { n + 1; });
}

TEST_CASE("a deep expression goes through variables") {
  Builder k("deep");
  auto x = k.tensor("x", u32, {1});
  k.grid(1).threads(1);
  Value hash = x[0];
  uint32_t expected = 3;
  for (int round = 0; round < 3000; ++round) {
    hash = (hash ^ (hash >> 7)) * 31;
    expected = (expected ^ (expected >> 7)) * 31;
  }
  x[0] = hash;
  const Graph graph = k.finish();
  verify(graph);
  for (Expr e{0}; e.index < graph.exprs.size(); ++e.index) REQUIRE(graph.exprs[e].depth <= 200);
  const auto inputs = test::inputs_for(graph, "", {{"x", test::Array::of<uint32_t>({3})}});
  CHECK(test::run_reference(graph, inputs).tensors.at("x").as<uint32_t>()[0] == expected);
  CHECK(to_text(parse(to_text(graph))) == to_text(graph));
}

}  // namespace
}  // namespace heddle
