// Specialisation, simplification, unrolling, derived arguments and the argument tracer, each alone.
#include <fmt/format.h>

#include "heddle/arguments.hpp"
#include "heddle/verify.hpp"
#include "passes.hpp"
#include "support/catch.hpp"
#include "support/kernels.hpp"

using namespace heddle;
using namespace heddle::test;

namespace {

template <class Kind>
std::vector<NodeId> nodes_of(const Graph& graph) {
  std::vector<NodeId> found;
  for_each_node(graph, graph.control.body, [&](NodeId id) {
    if (graph[id].as<Kind>()) found.push_back(id);
  });
  return found;
}

Graph checked(const Graph& original, Remarks (*transform)(Graph&), const Inputs& inputs) {
  Graph graph = original;
  transform(graph);
  verify(graph);
  check_same_meaning(graph, original, inputs, 0);
  return graph;
}

std::vector<std::string> names(const Graph& graph, const std::vector<ParameterId>& parameters) {
  std::vector<std::string> found;
  for (const ParameterId id : parameters) {
    if (!graph[id].definition) found.push_back(graph[id].name);
  }
  return found;
}

bool divides(const Graph& graph, Expr e) {
  const Expression& x = graph.exprs[e];
  bool found = x.op == Op::Div || x.op == Op::Rem || x.op == Op::CeilDiv;
  for (const Expr operand : x.operands()) found |= divides(graph, operand);
  return found;
}

using Names = std::vector<std::string>;

}  // namespace

TEST_CASE("simplify forwards variables, decides branches and drops dead work") {
  const Graph original = parse(R"(kernel k(x: i32[64], y: i32[64]) grid(1) threads(64) {
    var a = 3
    var unused = x[0]
    a += 4
    if a == 7 { a = x[thread.x] } else { y[0] = 1 }
    for i in 5..5 { y[i] = 0 }
    y[thread.x] = a + 1
  })");
  const Graph graph = checked(original, simplify, inputs_for(original));
  CHECK(graph.control.body.size() == 2);
  CHECK(nodes_of<ops::Load>(graph).size() == 1);
}

TEST_CASE("simplify keeps what loops and branches change") {
  const Graph original = parse(R"(kernel k(n: i32, x: i32[64], y: i32[64]) grid(1) threads(64) {
    var a = 1
    var b = x[thread.x]
    for i in 0..n {
      let old = a
      a = b
      b = old + i
      if b % 3 == 0 { a = 5 }
    }
    do { a -= 7; b += a } while a > 0
    y[thread.x] = a * 1000 + b
  })");
  for (const char* words : {"n=0", "n=1", "n=6"}) checked(original, simplify, inputs_for(original, words));
}

TEST_CASE("a long chain of updates stays shallow") {
  Graph graph = parse(R"(kernel k(x: u32[64]) grid(1) threads(64) {
    var a = x[thread.x]
    for i in 0..3000 unroll 3000 { a = a * a + u32(i) }
    x[thread.x] = a
  })");
  unroll(graph);
  checked(graph, simplify, inputs_for(graph));
}

TEST_CASE("unroll copies whole loops, with their shared buffers") {
  const Graph original = parse(R"(kernel k(x: i32[64]) grid(1) threads(64) {
    for i in 0..3 unroll 4 {
      shared s: i32[64]
      view part = s[i +: 60]
      s[thread.x] = x[thread.x]
      for j in 0..i unroll 2 { x[thread.x] += part[(thread.x + j) % 60] }
    }
  })");
  const Graph graph = checked(original, unroll, inputs_for(original));
  CHECK(nodes_of<ops::For>(graph).empty());
  CHECK(nodes_of<ops::Declare>(graph).size() == 3);
}

TEST_CASE("a partly unrolled loop makes the same trips, up to the limits of its type") {
  const Graph original = parse(R"(kernel k(a: i8, b: i8, s: i8, y: u32[4]) grid(1) threads(4) {
    var h: u32 = 1
    for i in a..b - i8(thread.x) step s unroll 3 { h = h * 31 + u32(i) }
    y[thread.x] = h
  })");
  Graph graph = original;
  unroll(graph);
  CHECK(nodes_of<ops::For>(graph).size() == 2);
  for (const int a : {-128, -1, 0, 120, 127}) {
    for (const int b : {-128, -120, 5, 127}) {
      for (const int s : {1, 7, 42, 43, 127}) {
        check_same_meaning(graph, original, inputs_for(original, fmt::format("a={} b={} s={}", a, b, s)), 0);
      }
    }
  }
}

TEST_CASE("unroll keeps lockstep between threads with different trip counts") {
  const Graph original = parse(R"(kernel k(x: i32[9]) grid(1) threads(8) {
    for i in 0..thread.x unroll 4 { x[thread.x] += x[thread.x + 1] }
  })");
  checked(original, unroll, inputs_for(original));
}

TEST_CASE("unroll refuses past its limit") {
  Graph graph = parse(
      "kernel k(x: i32[1]) grid(1) threads(1) {\n for i in 0..1000 unroll 1000 { for j in 0..1000 unroll "
      "1000 { x[0] += j } } }");
  CHECK_THROWS_WITH(unroll(graph), HEDDLE_CONTAINS("limit"));
}

TEST_CASE("specialize uses values, multiples and the author's assumptions") {
  const Graph original = parse(R"(kernel k(a: i32, b: i32, c: u32, f: f32, y: f32[4]) grid(1) threads(1) {
    assume c % 8 == 0
    if a != 5 || b % 16 != 0 || (c & 7) != 0 { y[1] = 0.0 }
    y[0] = f
  })");
  Graph graph = original;
  specialize(graph, {{{"a", Scalar::of_integer(i32, 5)}, {"f", Scalar::of_float(f32, -0.0)}}, {"b", "y"}});
  simplify(graph);
  CHECK(graph.control.body.size() == 1);
  CHECK(graph.coordinates.buffers[{0}].alignment == 16);
  check_same_meaning(graph, original, inputs_for(original, "a=5 b=-32 c=24 f=-0.0"), 0);
  CHECK_THROWS_AS(run_reference(graph, inputs_for(original, "a=5 b=8 c=24 f=-0.0")), Error);
  CHECK_THROWS_WITH(specialize(graph, {{}, {"z"}}), HEDDLE_CONTAINS("no parameter 'z'"));
}

TEST_CASE("division by a parameter or a constant becomes a multiplication") {
  for (const Type type : {i8, u8, i16, u16, i32, u32, i64, u64}) {
    const uint64_t top = mask_of(type);
    const std::vector<uint64_t> edges{1,       2,           3,           7,       64,      100, top / 3,
                                      top / 2, top / 2 + 1, top / 2 + 2, top - 6, top - 1, top};
    Array x = Array::zeros(type, {edges.size() + 1});
    for (size_t i = 0; i < edges.size(); ++i) x.set(i, {type, edges[i]});

    for (const uint64_t bits : edges) {
      const std::string d = to_string({type, bits});
      const Graph original =
          parse(fmt::format(R"(kernel k(d: {0}, x: {0}[14], y: {0}[14, 6]) grid(1) threads(14) {{
        let v = x[thread.x]
        view out = y[thread.x, 0 +: 6]
        out[0] = v / d; out[1] = v % d; out[2] = cdiv(v, d)
        out[3] = v / {1}; out[4] = v % {1}; out[5] = cdiv(v, {1})
      }})",
                            name_of(type), d));
      INFO(name_of(type) << " " << d);
      const Graph graph = checked(original, derive_arguments, inputs_for(original, "d=" + d, {{"x", x}}));
      for (const NodeId id : nodes_of<ops::Store>(graph))
        CHECK_FALSE(divides(graph, graph[id].as<ops::Store>()->values[0]));
    }
  }
}

TEST_CASE("a reshaped tensor keeps its strides when they become derived arguments") {
  const Graph original =
      parse(R"(kernel k(a: i32, b: i32, c: i32, x: i32[a, b * c + 1, c], y: i32[64]) grid(1) threads(64) {
    view flat = reshape(x, a * (b * c + 1), c)
    y[thread.x] = flat[thread.x % (a * (b * c + 1)), thread.x % c] + groups.x
  })");
  checked(original, derive_arguments, inputs_for(original, "a=3 b=2 c=5"));
}

TEST_CASE("a reshape sees through an extent that folding has multiplied out") {
  const Graph graph = parse(R"(kernel k(m: i32, n: i64, x: i32[m, m, n + 1], y: i32[1]) grid(1) threads(1) {
    view rows = reshape(x, m * m, n + 1)
    y[0] = rows[3, 1] - x[1, 1, 1]
  })");
  CHECK(run_reference(graph, inputs_for(graph, "m=2 n=2")).tensors.at("y").as<int32_t>() == std::vector{0});
}

TEST_CASE("the argument tracer tells device, launch and unreferenced arguments apart") {
  Graph graph = parse(
      R"(kernel k(rows: i32, h: i32, w: i32, d: i32, spare: f32, x: i32[rows, h, w], y: i32[rows], z: i32[1])
      grid(rows) threads(4) {
    view column = x[group.x, 0 +: 4, 0]
    y[group.x] = column[thread.x] + cdiv(d, 3)
  })");
  derive_arguments(graph);
  const ArgumentTrace trace(graph);
  CHECK(names(graph, trace.with_use(ArgumentUse::Never)) == Names{"rows", "spare", "z"});
  CHECK(names(graph, trace.with_use(ArgumentUse::Launch)) == Names{"h", "d"});
  CHECK(names(graph, trace.with_use(ArgumentUse::Device)) == Names{"w", "x", "y"});
  const NodeId load = nodes_of<ops::Load>(graph).at(0);
  CHECK(names(graph, trace.read_by(load)) == Names{"w", "x"});
  CHECK(names(graph, trace.referenced_by(load)) == Names{"h", "w", "x"});
}

TEST_CASE("neighbouring elements read the strides that their own indices use") {
  Graph graph = parse(R"(kernel k(h: i32, w: i32, x: i32[h, w], y: i32[4]) grid(1) threads(4) {
    y[thread.x] = x[0, thread.x] + x[0, thread.x + 1] + x[1, thread.x + 1] + x[1, thread.x + 2] + x[0, thread.x + 2]
  })");
  const ArgumentTrace trace(graph);
  std::vector<Names> read;
  for (const NodeId load : nodes_of<ops::Load>(graph)) read.push_back(names(graph, trace.read_by(load)));
  CHECK(read == std::vector<Names>{{"x"}, {"x"}, {"w", "x"}, {"w", "x"}, {"x"}});
}

TEST_CASE("a tile access references the extents that clip it") {
  const std::string type = GENERATE("i32", "u32", "i64");
  Graph graph =
      parse("kernel k(n: " + type +
            ", m: i32, x: f32[n], y: f32[m]) grid(1) threads(64) { y[0] = reduce_sum(x[0 +: 64]) }");
  CHECK(names(graph, ArgumentTrace(graph).with_use(ArgumentUse::Never)) == Names{"m"});
}
