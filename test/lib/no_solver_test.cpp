// Starting Z3 takes longer than twenty compiles. This program stands between the library and Z3, to count the
// starts of every pass.
#include <dlfcn.h>
#include <fmt/format.h>

#include <atomic>

#include "support/catch.hpp"
#include "support/kernels.hpp"
#include "support/tools.hpp"

namespace {

std::atomic<int> starts = 0;

}  // namespace

extern "C" void* Z3_mk_context_rc(void* configuration) {  // NOLINT(readability-identifier-naming)
  ++starts;
  return reinterpret_cast<void* (*)(void*)>(dlsym(RTLD_NEXT, "Z3_mk_context_rc"))(configuration);
}

namespace heddle::test {
namespace {

int starts_of_z3(const Graph& graph, const Specialization& known = {}) {
  const int before = starts;
  for (const Target& target : Target::all()) {
    for (const ShufflePolicy shuffles : {ShufflePolicy::Auto, ShufflePolicy::Always})
      compile(graph, target, {.known = known, .shuffles = shuffles});
  }
  return starts - before;
}

}  // namespace

TEST_CASE("no example starts Z3, however it is compiled") {
  REQUIRE(starts_of_z3(parse(R"(kernel hard(n: i32, y: i32[n * 256]) grid(1) threads(256) {
    if n > 0 { for i in 0..thread.x % 3 { y[i64(thread.x) * i64(n)] += i } }
  })")) > 0);

  for (const auto& file : std::filesystem::recursive_directory_iterator(source_path("examples"))) {
    if (file.path().extension() != ".hed") continue;
    INFO(file.path());
    CHECK(starts_of_z3(parse(read_file(file))) == 0);
  }
  for (const auto& [name, words] : example_launches()) {
    INFO(name << words);
    const Graph graph = example(name);
    const Inputs inputs = inputs_for(graph, words);
    for (const auto level : {runtime::Specialize::Alignment, runtime::Specialize::Values})
      CHECK(starts_of_z3(graph, runtime::specialization_for(inputs, level)) == 0);
  }
}

}  // namespace heddle::test
