// The caller's own passes in the pipeline.
#include <algorithm>

#include "heddle/rewrite.hpp"
#include "heddle/specializing.hpp"
#include "support/catch.hpp"
#include "support/kernels.hpp"

namespace heddle::test {
namespace {

const Target& gfx942() { return Target::named("gfx942"); }

CompileOptions with_pass(const std::function<void(Graph&)>& edit) {
  return {.passes = {{"mine", [edit](Graph& graph, const Target&) {
                        edit(graph);
                        return Remarks{{.text = "has run"}};
                      }}}};
}

std::string refusal_of(const std::function<void(Graph&)>& edit) {
  try {
    compile(example("saxpy"), gfx942(), with_pass(edit));
    return "it compiled";
  } catch (const InternalError&) {
    return "Heddle took the blame";
  } catch (const Error& error) {
    return error.message();
  }
}

}  // namespace

TEST_CASE("a pass sees the specialised kernel, and shows in the steps and the remarks") {
  std::string seen;
  std::vector<std::string> steps;
  CompileOptions options = with_pass([&](Graph& graph) { seen = to_text(graph); });
  options.known.values["n"] = Scalar::of_integer(i32, 1234);
  options.after_each = [&](std::string_view step, const Graph&) { steps.emplace_back(step); };
  const Kernel kernel = compile(example("saxpy"), gfx942(), options);
  CHECK_THAT(seen, HEDDLE_CONTAINS("f32[1234]"));
  steps.resize(6);
  CHECK(steps == std::vector<std::string>{"lower_waves", "specialize", "simplify", "mine", "simplify",
                                          "derive_contract"});
  CHECK(std::ranges::count(kernel.remarks, "mine", &Remark::transform) == 1);
}

TEST_CASE("the contract and the barriers follow from what a pass leaves") {
  const std::string header = "kernel k(x: i32[256]) grid(1) threads(256) ";
  const Graph written = parse(header + "{ x[thread.x] = 0 }");
  const CompileOptions options =
      with_pass([&](Graph& graph) { graph = parse(header + "{ x[thread.x] = x[255 - thread.x] }"); });
  for (const Target& target : Target::all()) {
    const Device device = Device::simulator(target);
    std::vector<int> numbers(256);
    numbers[0] = 7;
    const DeviceBuffer x = device.upload(numbers);
    CHECK(device.load(written).contract().check(x).idempotent);
    const LoadedKernel reverse = device.load(written, options);
    CHECK(!reverse.contract().check(x).idempotent);
    CHECK(reverse.launch({}, x).counters.value().barriers == 1);
    CHECK(x.download<int>()[255] == 7);
  }
}

TEST_CASE("a pass that breaks the graph gets the blame, and only then") {
  const auto add_nonsense = [](Graph& graph) {
    graph.control.body.push_back(graph.add(ops::Assert{graph.exprs.integer(i32, 1)}, {}));
  };
  CHECK_THAT(refusal_of(add_nonsense), HEDDLE_CONTAINS("mine left a broken graph"));
  Graph broken = example("saxpy");
  add_nonsense(broken);
  CHECK_THROWS_WITH(compile(broken, gfx942(), with_pass([](Graph&) {})), !HEDDLE_CONTAINS("mine"));
  CHECK_THROWS_WITH(compile(example("saxpy"), gfx942(), {.passes = {{"mine"}}}),
                    HEDDLE_CONTAINS("a function"));
}

TEST_CASE("a pass cannot change what a launch is checked against") {
  const std::vector<std::function<void(Graph&)>> edits{
      [](Graph& graph) { graph.grid[0] = graph.exprs.integer(i32, 1); },
      [](Graph& graph) { graph.threads[1] = 2; },
      [](Graph& graph) { graph.sync = Sync::Manual; },
      [](Graph& graph) { graph.parameters.add({"extra", i32}); },
      [](Graph& graph) { graph[BufferId{0}].noalias = true; },
      [](Graph& graph) { graph[BufferId{0}].alignment = 16; },
      [](Graph& graph) { graph.assumptions.push_back({graph.exprs.with(Op::Lt, graph.value_of({0}), 9)}); },
  };
  for (const auto& edit : edits) CHECK_THAT(refusal_of(edit), HEDDLE_CONTAINS("mine changed what a launch"));
  CHECK_THAT(refusal_of([](Graph& graph) { graph.wave_size = 32; }), HEDDLE_CONTAINS("waves of 32"));
  CHECK(refusal_of([](Graph& graph) { graph.wave_size = 64; }) == "it compiled");
}

TEST_CASE("a pass may rebuild the expressions of any example") {
  const CompileOptions plain = with_pass([](Graph& graph) { Rewriter(graph).rewrite_kernel(); });
  for (const auto& [name, words] : example_launches()) {
    INFO(name << words);
    Graph graph = example(name);
    CompileOptions options = plain;
    options.known = runtime::specialization_for(inputs_for(graph, words), runtime::Specialize::Alignment);
    CHECK_NOTHROW(lower(graph, gfx942(), options));
  }
}

TEST_CASE("a pass can be run by name, and runs for each variant") {
  int runs = 0;
  const CompileOptions options = with_pass([&](Graph&) { ++runs; });
  Graph graph = example("saxpy");
  run_transforms(graph, std::vector<std::string>{"mine", "simplify", "mine"}, gfx942(), options);
  CHECK(runs == 2);
  CHECK_THROWS_WITH(run_transforms(graph, std::vector<std::string>{"yours"}, gfx942(), options),
                    HEDDLE_CONTAINS(", mine"));

  const Device device = Device::simulator(gfx942());
  const SpecializingKernel saxpy(device, graph, {.values = {"n"}, .compile = options});
  const DeviceBuffer x = device.upload(std::vector(4, 1.0F));
  for (const int n : {3, 4, 3}) saxpy.launch({}, n, 2.0F, x, x);
  CHECK(runs == 4);
}

}  // namespace heddle::test
