// From a kernel graph to machine code. Independent compiles may run on any number of threads.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "heddle/arguments.hpp"
#include "heddle/code.hpp"
#include "heddle/contract.hpp"
#include "heddle/graph.hpp"
#include "heddle/shuffles.hpp"
#include "heddle/signature.hpp"
#include "heddle/target.hpp"
#include "heddle/transforms.hpp"
#include "heddle/tuning.hpp"

namespace heddle {

/// A transform of the caller's own. It may change the kernel's body, but not what a launch is checked
/// against: the parameters, the grid, the workgroup, `sync` and the assumptions. The verifier always runs
/// after it.
struct Pass {
  std::string name;  // for `after_each`, errors, and the remarks that name no transform
  std::function<Remarks(Graph& graph, const Target& target)> run;
};

struct CompileOptions {
  /// The kernel then refuses any launch that does not fit.
  Specialization known;
  ShufflePolicy shuffles = ShufflePolicy::Auto;
  Tuning tuning;
  /// These run in order, on the specialised and simplified kernel, while its loops and tiles are whole. The
  /// contract and the barriers are derived from what they leave.
  std::vector<Pass> passes;
  /// Runs the verifier on the graph that is given, and after each transform. Debug builds always do.
  bool verify_each = false;
  /// Called after each step with its name, for timers and dumps.
  std::function<void(std::string_view step, const Graph& graph)> after_each;
};

/// A compiled kernel, with all that a launch of it needs. It is a plain value.
struct Kernel {
  Target target;
  Code code;
  Signature signature;
  ArgumentLayout layout;
  std::vector<ArgumentUse> uses;  // of each parameter of the signature
  Remarks remarks;
  Contract contract;
};

Kernel compile(Graph graph, const Target& target, const CompileOptions& options = {});

/// The same code as text: AMDGPU assembly that says why each wait is there, or PTX.
std::string compile_to_assembly(Graph graph, const Target& target, const CompileOptions& options = {});

/// Runs all the transforms of the pipeline, and stops before the back end.
Remarks lower(Graph& graph, const Target& target, const CompileOptions& options = {});

/// The names of the transforms, in the order of the pipeline.
std::vector<std::string> transform_names();

/// Runs the named transforms in the order given. A name is looked for in `options.passes` first. An unknown
/// one throws an Error that lists the choices.
Remarks run_transforms(Graph& graph, std::span<const std::string> names, const Target& target,
                       const CompileOptions& options = {});

}  // namespace heddle
