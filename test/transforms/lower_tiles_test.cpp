// Tile lowering, alone in the reference and then through each back end. All values are small integers, so
// every order of summation gives the same result.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdlib>
#include <random>

#include "heddle/verify.hpp"
#include "passes.hpp"
#include "support/catch.hpp"
#include "support/kernels.hpp"

using namespace heddle;
using namespace heddle::test;

namespace {

template <class Kind>
int count(const Graph& graph) {
  int found = 0;
  for_each_node(graph, graph.control.body, [&](NodeId id) { found += graph[id].as<Kind>() ? 1 : 0; });
  return found;
}

Graph lowered(Graph graph, std::string_view target) {
  simplify(graph);
  lower_tiles(graph, Target::named(target));
  verify(graph);
  return graph;
}

Array small_integers(Type type, const std::vector<uint64_t>& shape, std::mt19937& random) {
  Array array = Array::zeros(type, shape);
  for (size_t i = 0; i < array.size(); ++i)
    array.set(i, Scalar::of_integer(type, static_cast<int>(random() % 9) - 4));
  return array;
}

void check_lowering(const Graph& graph, const Inputs& inputs) {
  for (const char* target : {"gfx942", "sm_90"}) {
    INFO(target);
    const Graph scalar = lowered(graph, target);
    CHECK(count<ops::LoadTile>(scalar) + count<ops::StoreTile>(scalar) + count<ops::Reduce>(scalar) +
              count<ops::MatMul>(scalar) ==
          0);
    CHECK(count<ops::Barrier>(scalar) == 0);
    check_same_meaning(scalar, graph, inputs, 0);
  }
  check_compiled(graph, inputs, 0);
}

// Writes a kernel of random tile statements on matrices.
class TileProgram {
 public:
  explicit TileProgram(uint32_t seed) : random_(seed) {
    type_ = one_of({i8, i16, i32, i64, f16, bf16, f32, f64});
    threads_ = one_of({1U, 24U, 48U, 64U, 64U, 100U, 128U, 192U, 256U, 256U});
  }

  Graph graph() {
    std::string body;
    for (int i = 0; i < 2; ++i) {
      const Extents shape{extent(), extent()};
      body += fmt::format("  var v{} = {}\n", i, tile(shape, 3));
      if (random_() % 3 == 0)
        body += fmt::format("  for i in 0..2 {{ v{0} = max(v{0}, {1}) }}\n", i, tile(shape, 2));
      const char* target = one_of(
          {"y[{}, {}, {}] = v{}", "view t{3} = transpose(y[{0}, 0 +: m, 0 +: n])\n  t{3}[{1}, {2}] = v{3}"});
      body += "  " + fmt::format(fmt::runtime(target), i, range(shape[0]), range(shape[1]), i) + "\n";
      variables_.push_back(shape);
    }
    text = fmt::format(
        "kernel k(m: i32, n: i32, x: {0}[m, n], y: {0}[2, m, n]) grid(1) threads({1}) {{\n{2}}}\n",
        name_of(type_), threads_, body);
    return parse(text);
  }

  Inputs inputs(const Graph& graph) {
    const auto m = one_of<uint64_t>({7, 32, 48});
    const auto n = one_of<uint64_t>({16, 33, 36, 64});
    return inputs_for(
        graph, "",
        {{"x", small_integers(type_, {m, n}, random_)}, {"y", small_integers(type_, {2, m, n}, random_)}});
  }

  std::string text;

 private:
  using Extents = std::array<uint32_t, 2>;

  template <class Item>
  Item one_of(std::initializer_list<Item> items) {
    return items.begin()[random_() % items.size()];
  }

  uint32_t extent() {
    return threads_ == 1 ? one_of({1U, 2U, 3U, 8U}) : one_of({1U, 3U, 4U, 8U, 16U, 17U, 24U, 32U, 40U});
  }
  std::string range(uint32_t length) {
    return fmt::format("{} +: {}", one_of({0, 0, 0, 8, 1, -4, 30}), length);
  }
  std::string clamped(const std::string& wide) {
    return fmt::format("{}(max(min({}, 4), -4))", name_of(type_), wide);
  }

  std::string leaf(Extents shape) {
    for (size_t i = 0; i < variables_.size(); ++i) {
      if (variables_[i] == shape) return fmt::format("v{}", i);
    }
    if (random_() % 6 == 0)
      return fmt::format("{}(reshape(iota({}) % 5, {}))", name_of(type_), shape[0] * shape[1],
                         fmt::join(shape, ", "));
    const std::string rows = range(shape[0]);
    return fmt::format("x[{}, {}]", rows, range(shape[1]));
  }

  std::string tile(Extents shape, int depth) {
    if (depth == 0) return leaf(shape);
    const auto [rows, columns] = shape;
    const auto pair = [&](const char* form, Extents a, Extents b) {
      const std::string first = tile(a, depth - 1);
      return clamped(fmt::format(fmt::runtime(form), first, tile(b, depth - 1)));
    };
    const uint32_t k = extent();
    switch (random_() % 10) {
      case 0: return fmt::format("transpose({})", tile({columns, rows}, depth - 1));
      case 1: return fmt::format("reshape({}, {}, {})", tile({columns, rows}, depth - 1), rows, columns);
      case 2: return pair("{} - {}", shape, {1, columns});
      case 3: return pair("{} * {}", {rows, 1}, {1, columns});
      case 4: return pair(one_of({"{} + reduce_sum({}, 1)", "{} - reduce_max({}, 1)"}), shape, {rows, k});
      case 5: return pair(one_of({"{} + reduce_sum({}, 0)", "{} - reduce_min({}, 0)"}), shape, {k, columns});
      case 6: return pair(one_of({"{} + reduce_sum({}) % 3", "{} - reduce_max({})"}), shape, {k, columns});
      case 7: return pair("{} + {}", shape, shape);
      default: return threads_ % 64 == 0 ? pair("({}) @ ({}) % 5", {rows, k}, {k, columns}) : leaf(shape);
    }
  }

  std::mt19937 random_;
  Type type_;
  uint32_t threads_;
  std::vector<Extents> variables_;
};

uint32_t from_environment(const char* name, uint32_t otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::stoul(value) : otherwise;
}

}  // namespace

TEST_CASE("random tile programs keep their meaning") {
  const uint32_t first = from_environment("HEDDLE_SEED", 0);
  for (uint32_t seed = first; seed < first + from_environment("HEDDLE_KERNELS", 60); ++seed) {
    TileProgram program(seed);
    const Graph graph = program.graph();
    INFO("seed " << seed << "\n" << program.text);
    CHECK_NOTHROW(check_lowering(graph, program.inputs(graph)));
  }
}

TEST_CASE("products of any extents and types") {
  std::mt19937 random(1);
  struct Case {
    Type type;
    uint64_t m, n, k, threads;
  };
  // The last two are too large for shared memory in one piece on one target or both.
  for (const auto [type, m, n, k, threads] : {Case{f16, 1, 1, 1, 64},
                                              {f16, 17, 33, 19, 192},
                                              {bf16, 64, 48, 32, 256},
                                              {i8, 32, 24, 70, 128},
                                              {f32, 20, 20, 9, 64},
                                              {u32, 8, 8, 8, 64},
                                              {f32, 64, 64, 200, 256},
                                              {f64, 32, 32, 500, 256}}) {
    const Graph graph = parse(
        fmt::format(R"(kernel k(a: {0}[{2}, {4}], b: {0}[{4}, {3}], c: {1}[{2}, {3}]) grid(1) threads({5}) {{
      c[0 +: {2}, 0 +: {3}] += a[0 +: {2}, 0 +: {4}] @ b[0 +: {4}, 0 +: {3}] }})",
                    name_of(type), name_of(product_type(type)), m, n, k, threads));
    INFO(name_of(type) << " " << m << " x " << n << " x " << k);
    check_lowering(graph, inputs_for(graph, "",
                                     {{"a", small_integers(type, {m, k}, random)},
                                      {"b", small_integers(type, {k, n}, random)},
                                      {"c", small_integers(product_type(type), {m, n}, random)}}));
  }
}

TEST_CASE("a tile changes its layout in slabs where shared memory is short") {
  std::mt19937 random(2);
  for (const char* value : {"t + transpose(t)", "reshape(transpose(reshape(t, 25, 81)), 45, 45)"}) {
    // On gfx942 the author's buffer leaves room for less than half of the tile.
    const Graph graph = parse(fmt::format(R"(kernel k(x: i64[45, 45], y: i64[45, 45]) grid(1) threads(128) {{
      shared s: i64[7500]
      s[thread.x] = x[0, thread.x % 45]
      let t = x[0 +: 45, 0 +: 45]
      y[0 +: 45, 0 +: 45] = {}
      y[0, 0] = s[77] }})",
                                          value));
    INFO(value);
    CHECK(count<ops::Declare>(lowered(graph, "gfx942")) > count<ops::Declare>(lowered(graph, "sm_90")));
    check_lowering(graph, inputs_for(graph, "", {{"x", small_integers(i64, {45, 45}, random)}}));
  }
}

TEST_CASE("elements that were never written may be staged, and are a fault only if they are kept") {
  std::mt19937 random(3);
  for (const Type type : {i8, f16, f32}) {
    for (const char* value :
         {"t + t", "t + transpose(t)", "reduce_max(transpose(iota(32) < n ? transpose(t) : 0), 0)",
          "(iota(32) < n ? t : 0) @ transpose(iota(32) < n ? t : 0)"}) {
      const Graph graph =
          parse(fmt::format(R"(kernel k(n: i32, m: i32, x: {0}[n, n], y: {0}[m, m]) grid(1) threads(32, 8) {{
        shared s: {0}[32, 32]
        for r in thread.y..n step 8 {{ if thread.x < n {{ s[r, thread.x] = x[r, thread.x] }} }}
        let t = s[0 +: 32, 0 +: 32]
        y[0 +: 32, 0 +: 32] = {0}({1}) }})",
                            name_of(type), value));
      INFO(name_of(type) << " " << value);
      const Inputs given{{"x", small_integers(type, {21, 21}, random)}};
      check_lowering(graph, inputs_for(graph, "m=21", given));
      for (const char* target : {"gfx942", "sm_90"})
        CHECK_THROWS_WITH(run_compiled(graph, target, inputs_for(graph, "m=22", given)),
                          HEDDLE_CONTAINS("undefined"));
    }
  }
}

TEST_CASE("a product needs whole waves") {
  Graph graph = parse(
      "kernel k(a: f16[16, 16], c: f32[16, 16]) grid(1) threads(32) {\nlet t = a[0 +: 16, 0 +: 16]\nc[0 +: "
      "16, 0 +: 16] = t @ t }");
  CHECK(count<ops::Mma>(lowered(graph, "sm_90")) == 2);
  CHECK_THROWS_WITH(lowered(graph, "gfx942"), HEDDLE_CONTAINS("3:") && HEDDLE_CONTAINS("whole waves"));
}

TEST_CASE("aligned operands are loaded sixteen bytes at a time, with no narrow path") {
  const Graph graph = lowered(
      [] {
        Graph linear = example("linear");
        specialize(linear, {});
        return linear;
      }(),
      "gfx942");
  int loads = 0;
  for_each_node(graph, graph.control.body, [&](NodeId id) {
    const auto* load = graph[id].as<ops::Load>();
    if (load == nullptr || graph[graph[load->from.view].buffer].name != "x") return;
    CHECK(load->results.size() == 4);
    ++loads;
  });
  CHECK(loads == 1);
}

TEST_CASE("a product feeds the next without leaving registers") {
  const Graph graph = parse(R"(kernel k(a: f16[64, 32], c: f32[64, 32]) grid(1) threads(128) {
    let b = a[0 +: 32, 0 +: 32]
    c[0 +: 64, 0 +: 32] = f16(a[0 +: 64, 0 +: 32] @ b) @ b
  })");
  for (const char* target : {"gfx942", "sm_90"}) CHECK(count<ops::Declare>(lowered(graph, target)) == 3);
}

TEST_CASE("a product reads the author's shared buffers where they are") {
  std::mt19937 random(2);
  const Graph graph = parse(R"(kernel k(a: f16[128, 64], c: f32[128, 128]) grid(1) threads(256) {
    shared s: f16[4, 128, 64]
    s[1, 0 +: 128, 0 +: 64] = a[0 +: 128, 0 +: 64]
    s[3, 0 +: 128, 0 +: 64] = a[1 +: 128, 0 +: 64]
    c[0 +: 128, 0 +: 128] = s[1, 0 +: 128, 0 +: 40] @ transpose(s[3, 0 +: 128, 8 +: 40])
  })");
  for (const char* target : {"gfx942", "sm_90"}) CHECK(count<ops::Declare>(lowered(graph, target)) == 1);
  check_lowering(graph, inputs_for(graph, "", {{"a", small_integers(f16, {128, 64}, random)}}));
}

TEST_CASE("a tile may be stored over the one that it came from") {
  for (const char* value : {"t + 1.0", "transpose(t)", "t + transpose(t)"}) {
    for (const int size : {4, 32}) {
      const Graph graph =
          parse(fmt::format(R"(kernel k(x: f32[{0}, {0}], y: f32[{0}, {0}]) grid(1) threads(256) {{
        let t = x[0 +: {0}, 0 +: {0}]
        y[0 +: {0}, 0 +: {0}] = {1} }})",
                            size, value));
      INFO(value << " " << size);
      check_lowering(graph, inputs_for(graph, "y=@x"));
    }
  }
}

TEST_CASE("tiles of views stay inside every view that they came from") {
  const Graph graph = parse(R"(kernel k(n: i32, at: i32, x: u16[n], y: u32[4, 64]) grid(1) threads(64) {
    view part = x[at +: 200]
    view words = reinterpret(part, u32)
    view rows = reshape(words, 5, 20)
    view bytes = reinterpret(part, u8)
    y[0 +: 2, 0 +: 64] = reshape(rows[-1 +: 4, 0 +: 32], 2, 64)
    y[2, 0 +: 64] = reshape(reduce_sum(reshape(u32(bytes[-16 +: 512]), 64, 8), 1), 64)
    y[3, 0 +: 64] = reshape(reduce_max(reshape(words[0 +: 256], 4, 64), 0), 64)
  })");
  for (const char* words : {"n=256 at=8", "n=256 at=2", "n=101 at=0", "n=96 at=-8"})
    check_lowering(graph, inputs_for(graph, words));
}
