// The visitor, the verifier, YAML and DOT.
#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <random>

#include "heddle/compile.hpp"
#include "heddle/serialize.hpp"
#include "heddle/verify.hpp"
#include "heddle/views.hpp"
#include "heddle/visitor.hpp"
#include "support/catch.hpp"
#include "support/kernels.hpp"

using namespace heddle;
using namespace heddle::test;

namespace {

constexpr std::string_view kNested = R"(kernel nested(n: i32, x: i32[n], y: f16[8, 8]) grid(n) threads(64) {
  shared s: i32[64]
  let first = x[0]
  for i in 0..n {
    let inner = x[i]
    view part = x[inner +: 64]
    if inner > thread.x { s[thread.x] = part[thread.x] } else { assert first > 0 }
  }
  while x[1] > 0 { }
  let tile = y[0 +: 8, 0 +: 8]
  y[0 +: 8, 0 +: 8] = f16(tile @ tile) + reduce_max(tile, 1)
})";

Graph nested() { return parse(kNested, {.file = "nested.hed"}); }

template <class Kind>
NodeId nth(const Graph& graph, size_t number = 0) {
  std::vector<NodeId> found;
  for_each_node(graph, graph.control.body, [&](NodeId id) {
    if (graph[id].as<Kind>()) found.push_back(id);
  });
  return found.at(number);
}
template <class Kind>
Kind& op(Graph& graph, size_t number = 0) {
  return *graph[nth<Kind>(graph, number)].template as<Kind>();
}
void append(Graph& graph, Operation operation) {
  graph.control.body.push_back(graph.add(std::move(operation), {99, 1}));
}
Expr positive(Graph& graph, Expr e) { return graph.exprs.apply(Op::Lt, graph.exprs.integer(i32, 0), e); }

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const InternalError& error) {
    FAIL(error.what());
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  const size_t at = text.find(from);
  REQUIRE(at != std::string::npos);
  return text.replace(at, from.size(), to);
}

}  // namespace

TEST_CASE("a visitor meets a node, then its blocks, then the next node") {
  struct Outline : Visitor {
    void enter(NodeId, uint32_t block) override { text += fmt::format("{}(", block); }
    void leave(NodeId, uint32_t) override { text += ")"; }
    void visit(NodeId, const ops::Load&) override { text += "L"; }
    void visit(NodeId, const ops::Store&) override { text += "S"; }
    void visit_other(NodeId) override { text += "."; }
    std::string text;
  } outline;
  walk(nested(), outline);
  CHECK(outline.text == "0(.L.0(L.0(LS)1(.)).0(L)1()....)");

  struct Forgetful : ExhaustiveVisitor {
    void visit(NodeId, const ops::Load&) override {}
  };
  static_assert(std::is_abstract_v<Forgetful> && !std::is_abstract_v<Visitor>);
}

TEST_CASE("the control order agrees with a search") {
  Graph graph = example("matvec");
  const NodeId stray = graph.add(ops::Barrier{}, {});
  const ControlOrder order(graph);
  std::vector<NodeId> nodes;
  for_each_node(graph, graph.control.body, [&](NodeId id) { nodes.push_back(id); });
  CHECK(std::ranges::equal(order.nodes(), nodes));
  CHECK(!order.reaches(stray));
  for (size_t a = 0; a < nodes.size(); ++a) {
    std::vector<NodeId> held;
    for (const Block* block : blocks_of(graph[nodes[a]])) {
      for_each_node(graph, *block, [&](NodeId id) { held.push_back(id); });
      for (const NodeId id : *block) CHECK(order.parent(id) == nodes[a]);
    }
    for (size_t b = 0; b < nodes.size(); ++b) {
      REQUIRE(order.before(nodes[a], nodes[b]) == (a < b));
      REQUIRE(order.holds(nodes[a], nodes[b]) == (std::ranges::count(held, nodes[b]) != 0));
    }
  }
}

TEST_CASE("the verifier names each broken invariant") {
  using Damage = void (*)(Graph&);
  const std::vector<std::pair<std::string, Damage>> cases = {
      {"1 to 1024 threads", [](Graph& g) { g.threads = {65536, 65536, 1}; }},
      {"smaller workgroup", [](Graph& g) { g.threads[0] = 128; }},
      {"wave size must be", [](Graph& g) { g.wave_size = 48; }},
      {"three integers", [](Graph& g) { g.grid[2] = {}; }},
      {"the grid must be known at launch", [](Graph& g) { g.grid[0] = g.exprs.group(0); }},
      {"what the caller gives", [](Graph& g) { g.grid[0] = g.exprs.groups(0); }},
      {"an assumption must be known",
       [](Graph& g) { g.assumptions.push_back({positive(g, g.flat_thread())}); }},
      {"same name", [](Graph& g) { g.parameters[{0}].name = "x"; }},
      {"parameters before it",
       [](Graph& g) { g.parameters.add({.name = "d", .definition = g.exprs.parameter({3}, i32)}); }},
      {"has another type", [](Graph& g) { g.grid[0] = g.exprs.parameter({0}, u8); }},
      {"extents and strides must be known",
       [](Graph& g) {
         g.coordinates.dimensions[g[g[g[BufferId{0}].view].map].from[0]].size = g.exprs.group(0);
       }},
      {"does not exist", [](Graph& g) { g.control.body.push_back({9999}); }},
      {"more than one place", [](Graph& g) { op<ops::For>(g).body.push_back(nth<ops::For>(g)); }},
      {"nest more than",
       [](Graph& g) {
         for (uint32_t i = 0; i <= kMaxBlockDepth; ++i)
           g.control.body = {g.add(ops::If{g.exprs.truth(true), g.control.body}, {})};
       }},
      {"defined twice", [](Graph& g) { append(g, op<ops::Load>(g)); }},
      {"must be a value", [](Graph& g) { op<ops::Load>(g).results[0] = g.exprs.group(0); }},
      {"no node defines", [](Graph& g) { append(g, ops::Assert{g.exprs.fresh(boolean)}); }},
      {"nested.hed:99:1: invalid assert node: it uses a value outside its scope",
       [](Graph& g) { append(g, ops::Assert{positive(g, op<ops::Load>(g, 1).results[0])}); }},
      {"outside its scope", [](Graph& g) { append(g, ops::Assert{positive(g, op<ops::For>(g).counter)}); }},
      {"outside its scope", [](Graph& g) { op<ops::For>(g).end = op<ops::For>(g).counter; }},
      {"outside its scope",
       [](Graph& g) { op<ops::Assert>(g).condition = positive(g, op<ops::Load>(g, 2).results[0]); }},
      {"outside its scope", [](Graph& g) { std::swap(op<ops::Loop>(g).head, op<ops::Loop>(g).tail); }},
      {"its view uses a value outside",
       [](Graph& g) { append(g, ops::Load{{g.exprs.fresh(i32)}, op<ops::Load>(g, 2).from}); }},
      {"not declared",
       [](Graph& g) {
         std::swap(g.control.body.front(), g.control.body[2]),
             std::swap(g.control.body[0], g.control.body[1]);
       }},
      {"declared twice", [](Graph& g) { append(g, op<ops::Declare>(g)); }},
      {"needs a shared buffer", [](Graph& g) { op<ops::Declare>(g).buffer = {0}; }},
      {"multiple of its element", [](Graph& g) { g[op<ops::Declare>(g).buffer].offset = 2; }},
      {"2 indices for 1 axes", [](Graph& g) { op<ops::Load>(g).from.indices.push_back(g.grid[0]); }},
      {"must be bool, not i32", [](Graph& g) { op<ops::If>(g).condition = g.grid[0]; }},
      {"1, 2 or 4 values", [](Graph& g) { op<ops::Store>(g).values.resize(3, g.grid[0]); }},
      {"wrong shape", [](Graph& g) { op<ops::StoreTile>(g).value = op<ops::Reduce>(g).result; }},
      {"no axis 2", [](Graph& g) { op<ops::Reduce>(g).axis = 2; }},
      {"[m, k] and [k, n]", [](Graph& g) { op<ops::MatMul>(g).a = op<ops::Reduce>(g).result; }},
      {"must be uniform",
       [](Graph& g) {
         const NodeId store = nth<ops::StoreTile>(g);
         g.control.body.back() = g.add(ops::If{positive(g, g.flat_thread()), {store}}, {});
       }},
      {"independent block", [](Graph& g) { append(g, ops::Independent{{g.add(ops::Barrier{}, {})}}); }},
      {"to have a wave size",
       [](Graph& g) {
         append(g, ops::Shuffle{
                       .result = g.exprs.fresh(i32), .value = g.grid[0], .lane = g.exprs.integer(u32, 0)});
       }},
      {"whole waves of 64", [](Graph& g) { append(g, ops::Mma{}); }},
      {"only a launch",
       [](Graph& g) {
         op<ops::For>(g).end =
             g.exprs.convert(g.exprs.apply(Op::Magic, g.exprs.convert(g.grid[0], u32)), i32);
       }},
      {"on a cycle",
       [](Graph& g) {
         IndexMap& map = g.coordinates.maps[g[op<ops::Load>(g, 2).from.view].map];
         map.to = map.from;
       }},
      {"another type", [](Graph& g) { g.coordinates.views[op<ops::Load>(g, 2).from.view].element = u32; }},
      {"views nest more than",
       [](Graph& g) {
         ViewId view = op<ops::LoadTile>(g).view;
         for (uint32_t i = 0; i < kMaxViewDepth; ++i) view = transpose(g, view);
       }},
  };
  CHECK_NOTHROW(verify(nested()));
  for (const auto& [words, damage] : cases) {
    Graph graph = nested();
    damage(graph);
    CHECK_THAT(error_of([&] { verify(graph); }), HEDDLE_CONTAINS(words));
  }
}

TEST_CASE("every example goes through YAML unchanged, as written and lowered") {
  std::string done;
  for (const auto& [kernel, words] : example_launches()) {
    if (std::exchange(done, kernel) == kernel) continue;
    const Graph written = example(kernel);
    const Inputs inputs = inputs_for(written, words);
    // Lowered products are long, and one of them has all that the others have.
    const bool is_long = kernel == "attention" || kernel == "gemm";
    for (const std::string target : {"", kernel.size() % 2 == 0 ? "gfx942" : "sm_90"}) {
      if (is_long && !target.empty()) continue;
      INFO(kernel << " " << target);
      Graph graph = written;
      if (!target.empty()) lower(graph, Target::named(target));
      const std::string text = to_yaml(graph);
      const Graph back = from_yaml(text);
      CHECK((to_yaml(back) == text));
      CHECK(back.file == graph.file);
      CHECK(back[back.control.body.back()].place.line == graph[graph.control.body.back()].place.line);
      check_same(run_reference(back, inputs), run_reference(graph, inputs));
    }
  }
}

TEST_CASE("YAML keeps every bit of a constant, and any name") {
  Graph graph = nested();
  graph.file = "a: \"b\"\n#c";
  const std::vector<Scalar> values = {{f32, 0x7FC12345}, {f32, 0x80000000}, {f32, 0x15AE43FD}, {f16, 0xFC00},
                                      {bf16, 1},         {f64, 1},          {u64, ~0ULL},      {i8, 0x80}};
  for (const Scalar value : values) {
    append(graph,
           ops::Assign{graph.control.variables.add({"null", value.type}), graph.exprs.constant(value)});
  }
  Graph back = from_yaml(to_yaml(graph));
  CHECK(back.file == graph.file);
  for (size_t i = 0; i < values.size(); ++i) {
    CHECK((back.exprs.as_constant(op<ops::Assign>(back, i).value) == values[i]));
    CHECK(back[op<ops::Assign>(back, i).variable].name == "null");
  }
}

TEST_CASE("bad YAML gives its line and its cause") {
  const std::string good = to_yaml(nested());
  const auto error_in = [](const std::string& text) { return error_of([&] { from_yaml(text, "g.yaml"); }); };
  struct Edit {
    const char *from, *to, *cause;
  };
  for (const auto& [from, to, cause] : std::vector<Edit>{
           {"heddle: 1", "heddle: 2", "version 2"},
           {"name: nested", "name: two words", "is not a name"},
           {"name: n,", "name: ../n,", "is not a name"},
           {"sync: lockstep", "sync: free", "not one of lockstep, manual"},
           {"sync: lockstep", "sync: [lockstep]", "must be a name"},
           {"sync: lockstep", "sync: [&a 1, *a]", "alias"},
           {"sync: lockstep", "sync:", "must be a name"},
           {"threads: [64, 1, 1]", "threads: [64, 1]", "must have 3 items"},
           {"threads: [64, 1, 1]", "threads: [-64, 1, 1]", "not an integer"},
           {"kind: declare", "kind: declaim", "not one of read, assign"},
           {"kind: declare", "kind: declare, kind: declare", "given twice"},
           {"kind: declare", "kind: declare, colour: red", "'colour' is not one of"},
           {"kind: declare, buffer: b2", "kind: declare", "'buffer' is missing"},
           {"kind: declare, buffer: b2", "kind: declare, buffer: b77", "not among the buffers"},
           {"kind: declare, buffer: b2", "kind: declare, buffer: b0", "needs a shared buffer"},
           {"n1: {", "n0: {", "defined twice"},
           {"op: constant, type: i32, value: 1}", "op: constant, type: i8, value: 128}", "not a value of i8"},
           {"op: lt, type: bool", "op: lt, type: i32", "not what it says"},
           {"op: lt, type: bool", "op: neg, type: bool", "takes 1 operands"},
           {"op: convert, type: f16", "op: bitcast, type: f16", "widths differ"},
       }) {
    const auto line = 1 + std::count(good.begin(), good.begin() + good.find(from), '\n');
    CHECK_THAT(error_in(replaced(good, from, to)),
               HEDDLE_CONTAINS(fmt::format("g.yaml:{}:", line)) && HEDDLE_CONTAINS(cause));
  }
  for (const std::string& text : {std::string(), std::string(","), std::string("{a: 1"), std::string("\"a"),
                                  std::string(50'000, '['), std::string(100, '\0'), good + "---\na: 1\n"}) {
    CHECK_THAT(error_in(text), HEDDLE_CONTAINS("g.yaml:"));
  }

  std::string windows = "\xEF\xBB\xBF";
  for (const char c : good) windows += c == '\n' ? std::string("\r\n") : std::string(1, c);
  CHECK((to_yaml(from_yaml(windows)) == good));
}

TEST_CASE("damaged YAML is refused with a line, or else compiles or is refused like any graph") {
  std::mt19937 random(1);
  int accepted = 0;
  for (const Graph& graph : {nested(), example("views"), example("histogram")}) {
    const std::string good = replaced(to_yaml(graph), "checksum:", "#");
    for (int i = 0; i < 250; ++i) {
      // Most changes are to a digit, which leaves YAML that reaches the verifier.
      std::string text = good;
      const size_t anywhere = random() % text.size();
      if (i % 5 == 0) {
        text[anywhere] = "[]{},:-&*!|>'\"#\n"[random() % 16];
      } else {
        text[std::min(text.find_first_of("0123456789", anywhere), text.size() - 1)] = '0' + random() % 10;
      }
      INFO(text);
      Graph read;
      const std::string error = error_of([&] { read = from_yaml(text, "g.yaml"); });
      REQUIRE((error.empty() || error.starts_with("g.yaml:")));
      if (error.empty()) accepted += error_of([&] { compile(read, Target::all()[i % 2]); }).empty() ? 1 : 0;
    }
  }
  CHECK(accepted > 50);
}

TEST_CASE("DOT draws both graphs") {
  Graph graph = nested();
  graph.name = "say \"hi\"";
  const std::string dot = to_dot(graph);
  CHECK(dot.starts_with("digraph"));
  for (const char* words : {R"(kernel say \"hi\")", "label=\"then\"", "label=\"else\"", "label=\"head\"",
                            "part: slice", "x: strided", "reduce max", "style=dashed", "line 7"}) {
    CHECK_THAT(dot, HEDDLE_CONTAINS(words));
  }
  size_t boxes = 0;
  for (size_t at = 0; (at = dot.find("shape=box", at + 1)) != std::string::npos;) ++boxes;
  CHECK(boxes == ControlOrder(graph).nodes().size() + 1);
}

TEST_CASE("DOT tells apart the nodes of one kind") {
  const std::string dot = to_dot(parse(R"(
    kernel k(x: f32[8, 8], y: i32[64]) grid(1) threads(64) {
      x[0 +: 8, 7 - iota(8)] = scan_sum(x[0 +: 8, 0 +: 8], 1) + reduce_min(x[0 +: 8, 0 +: 8], 0)
      fence
      y[thread.x] = wave_shuffle(wave_scan_max(thread.x), 3) + lanes()
    })"));
  for (const char* words : {"scatter x along 1", "= scan along 1", "reduce min along 0",
                            "fence device collective", "wave scan max", "wave shuffle\\n", "wave size\\n"}) {
    CHECK_THAT(dot, HEDDLE_CONTAINS(words));
  }
}
