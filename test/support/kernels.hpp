// Running a kernel from a test, in the reference or in a simulator.
//
//   const Graph graph = parse(text);
//   const Inputs inputs = inputs_for(graph, "n=100 a=2.5 y=@x", {{"x", Array::of<float>({...})}});
//   CHECK(run_reference(graph, inputs).tensors.at("x").as<float>() == ...);
//   check_compiled(graph, inputs);
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "heddle/text.hpp"
#include "runtime/job.hpp"

namespace heddle::test {

using runtime::Array;
using runtime::Inputs;
using runtime::Outcome;

/// Asks for the tolerance that `heddle run --verify` would use. 0 asks for equal values.
inline constexpr double kUsualTolerance = -1;

/// `words` are as `heddle run` takes them. Tensors that are in neither get seeded random values, and scalars
/// follow from the arrays' shapes where they can.
Inputs inputs_for(const Graph& graph, std::string_view words = {}, Inputs given = {}, uint64_t seed = 0);

Outcome run_reference(const Graph& graph, const Inputs& inputs);
/// Compiles, with the verifier on, and runs in the target's simulator.
Outcome run_compiled(const Graph& graph, std::string_view target, const Inputs& inputs,
                     const Specialization& known = {});

/// Fails the test, and says where, unless all tensors agree.
void check_same(const Outcome& got, const Outcome& want, double tolerance = 0);
/// Checks that a transformed graph computes, in the reference, what the original does.
void check_same_meaning(const Graph& transformed, const Graph& original, const Inputs& inputs,
                        double tolerance = kUsualTolerance);
/// Checks that the code for every target computes what the reference does.
void check_compiled(const Graph& graph, const Inputs& inputs, double tolerance = kUsualTolerance,
                    const Specialization& known = {});

/// The kernel in examples/kernels/NAME.hed.
Graph example(std::string_view name);

const std::vector<const Target*>& amd_targets();

/// Fails the test if there is none.
BufferId buffer_named(const Graph& graph, std::string_view name);

struct ExampleLaunch {
  std::string kernel;
  std::string words;
};
/// Those of examples/launches.txt: one or two for every kernel.
std::vector<ExampleLaunch> example_launches();

}  // namespace heddle::test
