// unroll_small, group_trips and reuse_loads, each alone.
#include <fmt/format.h>

#include "heddle/verify.hpp"
#include "passes.hpp"
#include "support/catch.hpp"
#include "support/kernels.hpp"

using namespace heddle;
using namespace heddle::test;

namespace {

template <class... Kinds>
int count(const Graph& graph) {
  int found = 0;
  for_each_node(graph, graph.control.body,
                [&](NodeId id) { found += (graph[id].as<Kinds>() || ...) ? 1 : 0; });
  return found;
}

Graph transformed(Remarks (*transform)(Graph&), std::string_view body, std::string_view sync = "") {
  const Graph original = parse(
      fmt::format("kernel k(n: i32, x: i32[64], y: i32[64], z: i32[64] noalias) grid(1) threads(64) {} {{\n"
                  "let t = thread.x\n{}\n}}",
                  sync, body));
  INFO(body);
  Graph graph = original;
  simplify(graph);
  transform(graph);
  verify(graph);
  for (const char* words : {"n=0", "n=3", "n=13"})
    check_same_meaning(graph, original, inputs_for(original, words), 0);
  return graph;
}

int loops_left(std::string_view body, std::string_view sync = "sync(manual)") {
  return count<ops::For, ops::Loop>(transformed(unroll_small, body, sync));
}

int loads_left(std::string_view body, std::string_view sync = "") {
  return count<ops::Load>(transformed(reuse_loads, body, sync));
}

}  // namespace

TEST_CASE("a few constant trips become straight code") {
  CHECK(loops_left("for i in 0..3 { for j in 0..i { y[t] += x[(t + j) % 64] } }") == 0);
  CHECK(loops_left("for i in t..256 step 64 { y[t] += i }") == 0);
  CHECK(loops_left("var d = 1\nwhile d < 64 { if t >= d { y[t] += x[t - d] }; barrier; d *= 2 }\ny[t] = d") ==
        0);
  CHECK(loops_left("var d = 32\ndo { y[t] += d; d >>= 1 } while d > 0") == 0);
  CHECK(loops_left("var k = 2\nwhile k < 9 { var j = k\nwhile j > 0 { y[t] += j; j /= 2 }\nk *= 2 }") == 0);
}

TEST_CASE("a loop that needs barriers stays whole until it has them") {
  CHECK(loops_left("for i in 0..3 { x[t] += x[63 - t] }", "") == 1);
  CHECK(loops_left("var s = 0\nfor i in 0..3 { s += x[i] }\nx[t] = s", "") == 0);
  CHECK(loops_left("private a: i32[3]\nfor i in 0..3 { a[i] = x[63 - t]; x[t] = i }\ny[t] = a[0]", "") == 0);
}

TEST_CASE("loops that are long, heavy or of unknown length stay") {
  CHECK(loops_left("for i in 0..33 { y[t] += i }") == 1);
  CHECK(loops_left("for i in 0..2 { for j in 0..2 unroll 0 { y[t] += i } }") == 2);
  CHECK(loops_left("for i in 0..n { y[t] += i }") == 1);
  CHECK(loops_left("for i in t..100 step 64 { y[t] += i }") == 1);
  CHECK(loops_left("for i in 0..30 { for j in 0..30 { y[t] += i * j } }") == 1);
  CHECK(loops_left("for i in 0..2 { y[i * 32 +: 32] = x[0 +: 32] }") == 1);
  CHECK(loops_left("var d = 1\nwhile d < 8 { y[t] += d; if t > 5 { d += 1 }; d += 1 }") == 1);
  CHECK(loops_left("var d = 1\nif n > 0 { d = 3 }\nwhile d < 8 { y[t] += d; d += 1 }") == 1);
}

TEST_CASE("grouped trips are the same trips, up to the limits of the counter's type") {
  const Type type = GENERATE(i32, u32, i64, u64);
  const uint64_t step = GENERATE(1, 3);
  const Graph original = parse(fmt::format(
      R"(kernel k(a: {0}, b: {0}, x: u32[16], y: u32[2]) grid(1) threads(2) sync(manual) {{
        var h: u32 = 1
        for i in a + {0}(thread.x)..b step {1} {{ h = h * 31 + x[i & 15] + u32(i) }}
        y[thread.x] = h
      }})",
      name_of(type), step));
  Graph graph = original;
  group_trips(graph);
  verify(graph);
  CHECK(count<ops::Load>(graph) == 5);
  const uint64_t top = greatest_of(type);
  for (const uint64_t base : {~top, top - 14}) {
    for (const uint64_t begin : {0, 1, 2, 13}) {
      for (const uint64_t end : {0, 1, 3, 4, 10, 12, 13, 14}) {
        const auto spell = [&](uint64_t offset) {
          return to_string({type, (base + offset) & mask_of(type)});
        };
        const std::string words = fmt::format("a={} b={}", spell(begin), spell(end));
        INFO(words << " step " << step);
        check_same_meaning(graph, original, inputs_for(original, words), 0);
      }
    }
  }
}

TEST_CASE("a constant number of trips leaves no loop for the rest") {
  for (const char* range : {"0..64", "3..80", "t..1024 step 64", "2147483600..2147483647 step 3"}) {
    const std::string body = fmt::format("var h = n\nfor i in {} {{ h = h * 3 + i }}\ny[t] = h", range);
    CHECK(count<ops::For, ops::Loop>(transformed(group_trips, body, "sync(manual)")) == 1);
  }
}

TEST_CASE("trips that lockstep or a barrier orders are not grouped") {
  const auto loops = [](std::string_view body, std::string_view sync) {
    return count<ops::For, ops::Loop>(transformed(group_trips, body, sync));
  };
  CHECK(loops("for i in 0..t { x[t] += x[63 - t] }", "") == 1);
  CHECK(loops("for i in 0..n { y[t] += x[i]; barrier }", "sync(manual)") == 1);
  CHECK(loops("for i in 0..n { y[t] += x[i] }", "sync(manual)") == 2);
}

TEST_CASE("an element is loaded once while nothing may write it") {
  CHECK(loads_left("y[t] = x[t] * x[t]") == 1);
  CHECK(loads_left("z[t] = x[t]; if t < n { y[t] = x[t] }") == 1);
  CHECK(loads_left("let a = x[t]; for i in 0..n { z[t] = a + x[t] }") == 1);
  CHECK(loads_left("var i = 0\ndo { i += (x[t] & 1) + 1 } while i < (x[t] & 7)\ny[t] = i") == 1);
}

TEST_CASE("an element is loaded again where it may have changed") {
  CHECK(loads_left("y[t] = x[t] + 1; z[t] = x[t]") == 2);  // y may lie over x
  CHECK(loads_left("let a = x[t]; if t < 32 { x[63 - t] = a } else { z[t] = x[t] }") == 2);
  CHECK(loads_left("let a = x[t]; for i in 0..n { z[t] = x[t]; x[63 - t] = a + i }") == 2);
  CHECK(loads_left("if t < n { z[t] = x[t] }; y[t] = x[t]") == 2);
  CHECK(loads_left("let a = x[t]; barrier; z[t] = a + x[t]", "sync(manual)") == 2);
}

TEST_CASE("a loop is straight code only if its loads fit in registers") {
  CHECK(loops_left("var s = 0\nfor i in 0..16 { s += x[t ^ i] + z[t ^ i] }\ny[t] = s") == 0);
  CHECK(loops_left("var s = 0\nfor i in 0..17 { s += x[t ^ i] + z[t ^ i] }\ny[t] = s") == 1);
  CHECK(loops_left("var s = 0\nfor i in 0..17 { s += x[t ^ i] + z[i] }\ny[t] = s") == 0);
  CHECK(loops_left("var s = 0\nfor i in 0..32 { s += x[t / 2 + i] + z[t / 2 + i] }\ny[t] = s") == 0);
  CHECK(loops_left("var s = 0\nfor i in 0..20 { s += x[t / 4 + 2 * i] + x[t / 4 + 2 * i + 1] }\ny[t] = s") ==
        0);
}

TEST_CASE("loads are remembered by their words, the workgroup's size and the loops between") {
  const auto loaded_again = [](Type type, int threads, int loads, std::string_view between = "") {
    Graph graph = parse(fmt::format(
        R"(kernel k(n: i32, x: {0}[64], y: {0}[1024]) grid(1) threads({1}) {{
          var s = x[0]
          for i in 1..{2} unroll 64 {{ s += x[i] }}
          {3}
          y[thread.x] = s * x[0]
        }})",
        name_of(type), threads, loads, between));
    unroll(graph);
    return reuse_loads(graph).empty();
  };
  CHECK(!loaded_again(f32, 256, 32));
  CHECK(loaded_again(f64, 256, 17));
  CHECK(!loaded_again(f64, 1024, 8));
  CHECK(loaded_again(f64, 1024, 9));
  CHECK(loaded_again(f32, 256, 9, "for r in 0..n { s *= s }"));
}

TEST_CASE("one test of a shared end skips the groups of a short loop") {
  for (const char* range : {"t..n step 2", "0..n", "u32(t)..u32(n) step 3", "u64(t)..u64(n)"}) {
    const std::string body = fmt::format("for i in {} {{ y[t] = y[t] * 3 + i32(i) }}", range);
    CHECK(count<ops::If>(transformed(group_trips, body, "sync(manual)")) == 1);
  }
  CHECK(count<ops::If>(transformed(group_trips, "for i in 0..n + t { y[t] += i }", "sync(manual)")) == 0);
}
