#if __has_include(<catch2/catch_test_macros.hpp>)
#include <catch2/catch_test_macros.hpp>
#else
#include <catch2/catch.hpp>
#endif
#include <algorithm>
#include <heddle/testing.hpp>

#include "hoist_loads.hpp"

using namespace heddle;
using testing::keeps_meaning;

namespace {

const Target& target() { return Target::named("gfx942"); }

/// The pipeline simplifies first too, which turns the variables that never change into expressions.
void hoist(Graph& graph) {
  simplify(graph);
  hoist_loads(graph, target());
}

Graph loop_of(const std::string& statement) {
  return parse(
      "kernel k(n: i32, x: f32[n], y: f32[n], z: f32[n] noalias) grid(1) threads(64) {"
      "  for i in 1 + thread.x..n step 64 { " +
      statement + " } }");
}

long loads_outside_loops(const Graph& graph) {
  return std::ranges::count_if(graph.control.body, [&](NodeId node) { return graph[node].as<ops::Load>(); });
}

long hoisted_from(const std::string& statement) {
  Graph graph = loop_of(statement);
  CHECK(keeps_meaning(hoist, graph, {"n=200"}));
  CHECK(keeps_meaning(hoist, graph, {"n=0"}));
  hoist(graph);
  return loads_outside_loops(graph);
}

}  // namespace

TEST_CASE("a load moves if no store in the loop can touch it") {
  CHECK(hoisted_from("x[i] = x[i] * x[0]") == 1);
  CHECK(hoisted_from("x[i] = z[0] + z[n - 1]") == 2);
}

TEST_CASE("a load stays if one may") {
  CHECK(hoisted_from("x[i] = x[i] * x[1]") == 0);
  CHECK(hoisted_from("x[i] = x[i] * y[0]") == 0);  // y may lie over x
}

TEST_CASE("random kernels keep their meaning") {
  int changed = 0;
  const auto counted = [&](Graph& graph) {
    simplify(graph);
    const std::string before = to_text(graph);
    hoist_loads(graph, target());
    changed += to_text(graph) != before;
  };
  // With no time limit, the kit stays in this process.
  CHECK(keeps_meaning(counted, testing::RandomKernels{.count = 100}, {.timeout = 0}));
  CHECK(changed > 0);
}

TEST_CASE("the kit finds the fault in a pass that forgets the guard") {
  const auto careless = [](Graph& graph) {
    hoist(graph);
    for (const NodeId node : graph.control.body) {
      if (auto* load = graph[node].as<ops::Load>()) load->from.guard = {};
    }
  };
  CHECK(!keeps_meaning(careless, loop_of("x[i] = z[0]"), {"n=0"}));
}

TEST_CASE("the pass runs in the pipeline, and the code is right") {
  CompileOptions options;
  options.passes.push_back({"hoist_loads", hoist_loads});
  const Kernel kernel = compile(loop_of("x[i] = x[i] * x[0]"), target(), options);
  CHECK(std::ranges::count(kernel.remarks, "hoist_loads", &Remark::transform) == 1);

  const Device device = Device::simulator(target());
  const DeviceBuffer x = device.upload(std::vector<float>{2, 3, 4});
  device.load(kernel).launch({}, 3, x, x, device.allocate(f32, 3));
  CHECK(x.download<float>() == std::vector<float>{2, 6, 8});
}
