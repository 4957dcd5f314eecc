// The pipeline: transforms, then a back end.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <iterator>

#include "amdgpu/generate.hpp"
#include "contract/plan.hpp"
#include "heddle/compile.hpp"
#include "heddle/text.hpp"
#include "heddle/verify.hpp"
#include "linear.hpp"
#include "math/native.hpp"
#include "passes.hpp"
#include "ptx/generate.hpp"
#include "recover/recover.hpp"

namespace heddle {
namespace {

#ifdef NDEBUG
constexpr bool kAlwaysVerify = false;
#else
constexpr bool kAlwaysVerify = true;
#endif

struct Transform {
  std::string_view name;
  Remarks (*run)(Graph&, const Target&, const CompileOptions&);
};

template <auto transform>
Remarks call(Graph& graph, const Target& target, const CompileOptions& options) {
  if constexpr (std::invocable<decltype(transform), Graph&>) {
    return transform(graph);
  } else if constexpr (std::invocable<decltype(transform), Graph&, const Target&>) {
    return transform(graph, target);
  } else if constexpr (std::invocable<decltype(transform), Graph&, const Target&, ShufflePolicy>) {
    return transform(graph, target, options.shuffles);
  } else if constexpr (std::invocable<decltype(transform), Graph&, const Target&, const Tuning&>) {
    return transform(graph, target, options.tuning);
  } else {
    return transform(graph, options.known);
  }
}

constexpr Transform kForwardVariables{"forward_variables", call<forward_variables>};
constexpr Transform kRecoverLoops{"recover_loops", call<recover_loops>};
constexpr Transform kRecoverPointers{"recover_pointers", call<recover_pointers>};
constexpr Transform kLowerWaves{"lower_waves", call<lower_waves>};
constexpr Transform kSpecialize{"specialize", call<specialize>};
constexpr Transform kSimplify{"simplify", call<simplify>};
constexpr Transform kCarryOver{"carry_over", call<carry_over>};
constexpr Transform kOrderWorkgroups{"order_workgroups", call<order_workgroups>};
constexpr Transform kUnroll{"unroll", call<unroll>};
constexpr Transform kUnrollSmall{"unroll_small", call<unroll_small>};
constexpr Transform kPromotePrivate{"promote_private", call<promote_private>};
constexpr Transform kStopLoops{"stop_loops", call<stop_loops>};
constexpr Transform kReuseLoads{"reuse_loads", call<reuse_loads>};
constexpr Transform kWidenProducts{"widen_products", call<widen_products>};
constexpr Transform kPipelineLoops{"pipeline_loops", call<pipeline_loops>};
constexpr Transform kLowerTiles{"lower_tiles", call<lower_tiles>};
constexpr Transform kSubstituteShuffles{"substitute_shuffles", call<substitute_shuffles>};
constexpr Transform kPlaceShared{"place_shared", call<place_shared>};
constexpr Transform kInsertSync{"insert_sync", call<insert_sync>};
constexpr Transform kGroupTrips{"group_trips", call<group_trips>};
constexpr Transform kDeriveArguments{"derive_arguments", call<derive_arguments>};
constexpr Transform kExpandMath{"expand_math", call<expand_math_for>};
/// In the order in which they first run. The first three run when PTX is imported.
constexpr std::array kTransforms{
    kForwardVariables, kRecoverLoops,    kRecoverPointers, kLowerWaves,  kSpecialize,         kSimplify,
    kCarryOver,        kOrderWorkgroups, kUnroll,          kUnrollSmall, kPromotePrivate,     kReuseLoads,
    kStopLoops,        kWidenProducts,   kPipelineLoops,   kLowerTiles,  kSubstituteShuffles, kPlaceShared,
    kInsertSync,       kGroupTrips,      kDeriveArguments, kExpandMath};

void check_fits(const Graph& graph, const Target& target) {
  if (graph.foreign && graph.wave_size < target.wave_size) return;  // carry_over makes warps of waves
  if (graph.wave_size != 0 && graph.wave_size != target.wave_size) {
    throw Error(graph.location(graph.place),
                fmt::format("{} was written for waves of {} threads, and those of {} have {}", graph.name,
                            graph.wave_size, target.name, target.wave_size));
  }
}

void announce(std::string_view step, const Graph& graph, const CompileOptions& options) {
  if (options.after_each) options.after_each(step, graph);
}

/// All that a launch is checked against. Text does not depend on the ids, which a pass may renumber.
std::string interface_of(Graph graph) {
  graph.control.body.clear();
  graph.wave_size = 0;
  return to_text(graph);
}

/// Runs transforms on one graph, and gathers their remarks.
class Runner {
 public:
  Runner(Graph& graph, const Target& target, const CompileOptions& options)
      : graph_(graph), target_(target), options_(options) {
    check_fits(graph, target);
    if (verifies() || !options.passes.empty()) verify(graph);  // lest a pass be blamed for its input
  }

  /// Gives whether it had anything to remark.
  bool operator()(const Transform& transform) {
    const size_t before = remarks.size();
    std::ranges::move(transform.run(graph_, target_, options_), std::back_inserter(remarks));
    if (verifies()) verify_after<InternalError>(transform.name);
    announce(transform.name, graph_, options_);
    return remarks.size() != before;
  }

  void operator()(const Pass& pass) {
    if (pass.name.empty() || !pass.run) throw Error("a pass needs both a name and a function");
    const std::string before = interface_of(graph_);
    for (Remark& remark : pass.run(graph_, target_)) {
      if (remark.transform.empty()) remark.transform = pass.name;
      remarks.push_back(std::move(remark));
    }
    verify_after<Error>(pass.name);
    if (const std::string after = interface_of(graph_); after != before) {
      throw Error(graph_.location(graph_.place),
                  fmt::format("{} changed what a launch is checked against, so it must run before `compile`, "
                              "and not in it. It was given\n{}and left\n{}",
                              pass.name, before, after));
    }
    check_fits(graph_, target_);
    announce(pass.name, graph_, options_);
  }

  Remarks remarks;

 private:
  bool verifies() const { return kAlwaysVerify || options_.verify_each; }

  template <class Failure>
  void verify_after(std::string_view name) const {
    try {
      verify(graph_);
    } catch (const Error& error) {
      throw Failure(error.location(), fmt::format("{} left a broken graph: {}", name, error.message()));
    }
  }

  Graph& graph_;
  const Target& target_;
  const CompileOptions& options_;
};

std::vector<ArgumentUse> uses_in(const ArgumentTrace& trace, size_t declared) {
  std::vector<ArgumentUse> uses;
  uses.reserve(declared);
  for (uint32_t i = 0; i < declared; ++i) uses.push_back(trace.use_of({i}));
  return uses;
}

ArgumentLayout layout_of(Graph& graph, const linear::Program& program) {
  ArgumentLayout layout{.bytes = program.argument_bytes};
  for (const linear::Argument& argument : program.arguments) {
    const Formula value = layout.formulas.add(graph, graph.value_of(argument.parameter));
    layout.slots.push_back({argument.name, argument.type, argument.offset, value});
    if (!graph.foreign) layout.starts.push_back(argument.offset);
  }
  for (const linear::TensorMapArgument& map : program.tensor_maps) {
    for (const auto& [offset, value] : map.fields) {
      layout.slots.push_back({"map of " + map.tensor, graph.exprs.type(value), map.offset + offset,
                              layout.formulas.add(graph, value)});
    }
    layout.starts.push_back(map.offset);
    layout.tensor_maps.push_back(map.offset);
  }
  if (!graph.foreign) return layout;
  for (const Foreign::Declared& declared : graph.foreign->parameters)
    layout.starts.push_back(declared.offset);
  return layout;
}

/// Derives the contract too, if it is given a place for one.
Remarks lower(Graph& graph, const Target& target, const CompileOptions& options, Contract* contract) {
  Runner run(graph, target, options);
  run(kLowerWaves);  // first, so that all the rest know the wave size as a constant
  run(kSpecialize);
  run(kSimplify);                            // before unrolling, which needs to see constant bounds
  for (const Pass& pass : options.passes) {  // before the contract, since they may touch other bytes
    run(pass);
    run(kSimplify);
  }
  if (contract != nullptr) {  // while loops and tiles are whole; no later transform touches a byte more
    *contract = contract::derive(graph);
    announce("derive_contract", graph, options);
  }
  if (graph.sync == Sync::Manual && target.family != Target::Family::Ptx) {  // only these hold opaque nodes
    run(kCarryOver);
    run(kSimplify);
  }
  if (!graph.foreign) {  // whose compiler has done these, and whose author has placed its barriers
    run(kOrderWorkgroups);
    if (run(kUnroll)) {
      run(kSimplify);
    } else {  // the fuzzer counts steps, so the body must not change their number
      announce(kSimplify.name, graph, options);
    }
    run(kUnrollSmall);
    run(kPromotePrivate);
    run(kReuseLoads);
  }
  run(kStopLoops);  // before staging or a barrier comes between such a loop and its flag
  if (!graph.foreign) {
    run(kWidenProducts);
    run(kPipelineLoops);
    run(kLowerTiles);
    run(kSimplify);
  }
  run(kSubstituteShuffles);
  run(kPlaceShared);  // before the barriers, because buffers that share storage must be ordered too
  if (!graph.foreign) {
    run(kInsertSync);
    run(kUnrollSmall);  // the loops that write memory
    run(kGroupTrips);   // now that only barriers order the trips of different threads
  }
  run(kDeriveArguments);  // after the prover, which understands a division better than its magic multiplier
  run(kExpandMath);
  return std::move(run.remarks);
}

}  // namespace

Remarks lower(Graph& graph, const Target& target, const CompileOptions& options) {
  return lower(graph, target, options, nullptr);
}

Kernel compile(Graph graph, const Target& target, const CompileOptions& options) {
  // Launches are held to the kernel as its author wrote it, before any transform leans on its conditions.
  Kernel kernel{.target = target, .signature = Signature(graph, options.known)};
  kernel.remarks = lower(graph, target, options, &kernel.contract);
  const ArgumentTrace trace(graph);
  kernel.uses = uses_in(trace, kernel.signature.parameters().size());
  announce("trace_arguments", graph, options);

  const linear::Program program = linear::linearize(graph, trace);
  kernel.layout = layout_of(graph, program);
  announce("linearize", graph, options);

  const auto validation =
      kAlwaysVerify || options.verify_each ? amdgpu::Validation::On : amdgpu::Validation::Off;
  kernel.code = target.family == Target::Family::Amdgpu ? amdgpu::generate(program, target, validation)
                                                        : ptx::generate(program, target);
  announce("generate", graph, options);
  return kernel;
}

std::string compile_to_assembly(Graph graph, const Target& target, const CompileOptions& options) {
  lower(graph, target, options);
  const linear::Program program = linear::linearize(graph);
  return target.family == Target::Family::Amdgpu ? amdgpu::assembly(program, target)
                                                 : ptx::generate(program, target).bytes;
}

std::vector<std::string> transform_names() {
  std::vector<std::string> names;
  names.reserve(kTransforms.size());
  for (const Transform& transform : kTransforms) names.emplace_back(transform.name);
  return names;
}

Remarks run_transforms(Graph& graph, std::span<const std::string> names, const Target& target,
                       const CompileOptions& options) {
  Runner run(graph, target, options);
  for (const std::string& name : names) {
    const auto pass = std::ranges::find(options.passes, name, &Pass::name);
    const auto* transform = std::ranges::find(kTransforms, name, &Transform::name);
    if (pass != options.passes.end()) {
      run(*pass);
    } else if (transform != kTransforms.end()) {
      run(*transform);
    } else {
      std::vector<std::string> choices = transform_names();
      for (const Pass& own : options.passes) choices.push_back(own.name);
      throw Error(
          fmt::format("there is no transform '{}'; the choices are {}", name, fmt::join(choices, ", ")));
    }
  }
  return std::move(run.remarks);
}

}  // namespace heddle
