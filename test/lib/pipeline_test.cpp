#include <fmt/format.h>

#include <filesystem>
#include <future>
#include <set>

#include "heddle/compile.hpp"
#include "support/catch.hpp"
#include "support/kernels.hpp"
#include "support/tools.hpp"

namespace heddle::test {

TEST_CASE("every example kernel has a launch") {
  std::set<std::string> launched;
  std::set<std::string> kernels;
  for (const ExampleLaunch& launch : example_launches()) launched.insert(launch.kernel);
  for (const auto& file : std::filesystem::directory_iterator(source_path("examples/kernels")))
    kernels.insert(file.path().stem());
  CHECK(launched == kernels);
}

TEST_CASE("the examples compute on every target what the reference does") {
  const auto level =
      GENERATE(runtime::Specialize::None, runtime::Specialize::Alignment, runtime::Specialize::Values);
  for (const auto& [name, words] : example_launches()) {
    INFO(fmt::format("{}{}, at specialisation level {}", name, words, static_cast<int>(level)));
    const Graph graph = example(name);
    const Inputs inputs = inputs_for(graph, words);
    check_compiled(graph, inputs, kUsualTolerance, runtime::specialization_for(inputs, level));
  }
}

TEST_CASE("a lowered kernel, printed and read back, compiles and keeps its meaning") {
  const std::string target = GENERATE("gfx942", "sm_90");
  for (const auto& [name, words] : example_launches()) {
    INFO(fmt::format("{}{} on {}", name, words, target));
    const Graph graph = example(name);
    Graph lowered = graph;
    lower(lowered, Target::named(target));
    const Inputs inputs = inputs_for(graph, words);
    check_same(run_compiled(parse(to_text(lowered)), target, inputs), run_reference(graph, inputs),
               runtime::tolerance_for(graph));
  }
}

TEST_CASE("a kernel lowered for one wave size is refused on another") {
  Graph graph = example("softmax");
  lower(graph, Target::named("gfx942"));
  CHECK_THROWS_WITH(compile(graph, Target::named("sm_90")), HEDDLE_CONTAINS("waves of 64"));
}

TEST_CASE("compiles on several threads give the same bytes") {
  const Target& target = Target::named(GENERATE("gfx942", "sm_90"));
  const auto build = [&] { return compile(example("attention"), target).code.bytes; };
  std::vector<std::future<std::string>> builds(4);
  for (auto& other : builds) other = std::async(std::launch::async, build);
  const std::string bytes = build();
  for (auto& other : builds) CHECK((other.get() == bytes));
}

TEST_CASE("a kernel says which parameters it has no use for, and gives them no slot") {
  const Kernel kernel = compile(example("unflatten"), Target::named(GENERATE("gfx942", "sm_90")));
  std::set<std::string> unused;
  for (size_t i = 0; i < kernel.uses.size(); ++i) {
    if (kernel.uses[i] == ArgumentUse::Never) unused.insert(kernel.signature.parameters()[i].name);
  }
  CHECK(unused == std::set<std::string>{"level", "spare"});
  for (const ArgumentLayout::Slot& slot : kernel.layout.slots) CHECK(!unused.contains(slot.name));
}

TEST_CASE("named transforms run in the order given") {
  Graph graph = example("saxpy");
  std::vector<std::string> steps;
  const CompileOptions options{
      .after_each = [&](std::string_view step, const Graph&) { steps.emplace_back(step); }};
  const std::vector<std::string> names{"unroll", "simplify", "unroll"};
  run_transforms(graph, names, Target::named("gfx942"), options);
  CHECK(steps == names);
  CHECK_THROWS_WITH(run_transforms(graph, std::vector<std::string>{"fold"}, Target::named("gfx942")),
                    HEDDLE_CONTAINS("'fold'") && HEDDLE_CONTAINS("insert_sync"));
}

TEST_CASE("the verifier blames a broken graph on the caller") {
  Graph graph = example("saxpy");
  graph.control.body.push_back(graph.add(ops::Assert{graph.exprs.integer(i32, 1)}, {}));
  try {
    compile(graph, Target::named("gfx942"), {.verify_each = true});
    FAIL("it compiled");
  } catch (const Error& error) {
    CHECK(dynamic_cast<const InternalError*>(&error) == nullptr);
  }
}

}  // namespace heddle::test
