#include "support/kernels.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <sstream>

#include "support/catch.hpp"
#include "support/tools.hpp"
#include "waves.hpp"

namespace heddle::test {
namespace {

double or_usual(double tolerance, const Graph& graph) {
  return tolerance < 0 ? runtime::tolerance_for(graph) : tolerance;
}

}  // namespace

Inputs inputs_for(const Graph& graph, std::string_view words, Inputs given, uint64_t seed) {
  std::istringstream stream{std::string(words)};
  const std::vector<std::string> list(std::istream_iterator<std::string>(stream), {});
  const Signature signature(graph);
  given.merge(runtime::parse_inputs(signature, list));
  runtime::complete(signature, given, seed);
  return given;
}

// On one host thread, float atomics add up in the same order in every run.

Outcome run_reference(const Graph& graph, const Inputs& inputs) {
  const Device device = Device::reference({.host_threads = 1});
  return runtime::run(device, device.load(graph), inputs);
}

Outcome run_compiled(const Graph& graph, std::string_view target, const Inputs& inputs,
                     const Specialization& known) {
  const Device device = Device::simulator(Target::named(target), {.host_threads = 1});
  return runtime::run(device, device.load(graph, {.known = known, .verify_each = true}), inputs);
}

void check_same(const Outcome& got, const Outcome& want, double tolerance) {
  const std::string mismatch = runtime::compare(got.tensors, want.tensors, tolerance).mismatch;
  INFO(mismatch);
  CHECK(mismatch.empty());
}

void check_same_meaning(const Graph& transformed, const Graph& original, const Inputs& inputs,
                        double tolerance) {
  check_same(run_reference(transformed, inputs), run_reference(original, inputs),
             or_usual(tolerance, original));
}

void check_compiled(const Graph& graph, const Inputs& inputs, double tolerance, const Specialization& known) {
  Outcome want;
  for (const Target& target : Target::all()) {
    Graph tied = graph;
    tie_to_waves(tied, target.wave_size);
    if (!want.report.counters || has_wave_operations(graph)) want = run_reference(tied, inputs);
    INFO(fmt::format("{} on {}", graph.name, target.name));
    Outcome got;
    CHECK_NOTHROW(got = run_compiled(graph, target.name, inputs, known));
    if (got.report.counters) check_same(got, want, or_usual(tolerance, graph));
  }
}

BufferId buffer_named(const Graph& graph, std::string_view name) {
  const auto& buffers = graph.coordinates.buffers;
  const auto found = std::ranges::find(buffers, name, &Buffer::name);
  REQUIRE(found != buffers.end());
  return {static_cast<uint32_t>(std::distance(buffers.begin(), found))};
}

const std::vector<const Target*>& amd_targets() {
  static const std::vector<const Target*> targets = [] {
    std::vector<const Target*> found;
    for (const Target& target : Target::all()) {
      if (target.family == Target::Family::Amdgpu) found.push_back(&target);
    }
    return found;
  }();
  return targets;
}

Graph example(std::string_view name) {
  const std::string file = source_path(fmt::format("examples/kernels/{}.hed", name));
  return parse(read_file(file), {.file = file});
}

std::vector<ExampleLaunch> example_launches() {
  std::vector<ExampleLaunch> launches;
  std::istringstream lines(read_file(source_path("examples/launches.txt")));
  for (std::string line; std::getline(lines, line);) {
    if (line.empty() || line.starts_with('#')) continue;
    const size_t space = std::min(line.find(' '), line.size());
    launches.push_back({line.substr(0, space), line.substr(space)});
  }
  return launches;
}

}  // namespace heddle::test
