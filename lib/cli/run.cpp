#include <fmt/format.h>

#include <chrono>
#include <filesystem>

#include "cli/build.hpp"
#include "cli/check.hpp"
#include "cli/foreign.hpp"
#include "fuzz/case.hpp"
#include "heddle/saved.hpp"
#include "runtime/audit.hpp"
#include "runtime/files.hpp"
#include "runtime/job.hpp"
#include "runtime/npy.hpp"
#include "serialize/document.hpp"
#include "waves.hpp"

namespace heddle::cli {
namespace {

/// What a run found, for a person and for a program. Nothing is printed until all has gone well.
struct Report {
  std::string text;
  Json json;
};

void report_launch(const Device& device, const LaunchReport& launch, Report& report) {
  for (const std::string& warning : launch.warnings) fmt::print(stderr, "{} [warning]\n", warning);
  report.text += fmt::format("ran on {}", device.name());
  report.json.set("device", device.name()).set("warnings", launch.warnings);
  if (const std::optional<Counters>& counted = launch.counters) {
    report.text +=
        fmt::format(": {} workgroups, {} barriers, {} instructions, {} bytes loaded", counted->workgroups,
                    counted->barriers, counted->instructions, counted->global_load_bytes);
    if (counted->instructions != 0) {  // the reference has no waves
      report.text += fmt::format(", {} memory transactions, {} bank conflicts", counted->memory_transactions,
                                 counted->bank_conflicts);
    }
    report.json.set("counters", report_of(*counted));
  }
  report.text += '\n';
}

/// Has memory of its own, so that the tensors that are written out have seen one launch only.
void time_launches(const Options& options, const Device& device, const LoadedKernel& kernel,
                   const runtime::Inputs& inputs, Report& report) {
  const runtime::Job job(device, kernel.signature(), inputs);
  const Stream stream = device.create_stream();
  const double total = device.time(stream, [&] {
    for (unsigned i = 0; i < options.timed_launches; ++i) kernel.launch_with(stream, job.arguments());
  });
  const double seconds = total / options.timed_launches;
  report.text += fmt::format("{:.1f} us a launch, over {}\n", seconds * 1e6, options.timed_launches);
  report.json.set("launch_seconds", seconds);
}

runtime::Arrays execute(const Options& options, const Device& device, const LoadedKernel& kernel,
                        const runtime::Inputs& inputs, Report& report) {
  runtime::Outcome outcome = runtime::run(device, kernel, inputs);
  report_launch(device, outcome.report, report);
  if (options.timed_launches != 0) time_launches(options, device, kernel, inputs, report);
  return std::move(outcome.tensors);
}

void check_results(const Options& options, const Location& kernel, double usual_tolerance,
                   const runtime::Arrays& got, const runtime::Arrays& want, Report& report) {
  const double tolerance = options.tolerance.value_or(usual_tolerance);
  const runtime::Comparison comparison = runtime::compare(got, want, tolerance);
  if (!comparison.mismatch.empty()) {
    throw Fault(kernel, fmt::format("the result is not the reference's: {}", comparison.mismatch));
  }
  report.text +=
      comparison.error == 0
          ? "matches the reference exactly"
          : fmt::format("matches the reference, to {:.1e} of the largest value ({:.0e} is allowed)",
                        comparison.error, tolerance);
  if (comparison.neighbours != 0)
    report.text += fmt::format(", but for {} narrow floats that are one step off", comparison.neighbours);
  report.text += '\n';
  report.json.set("verified", true).set("largest_error", comparison.error).set("tolerance", tolerance);
}

void audit_contract(const Options& options, const Kernel& kernel, const runtime::Inputs& inputs,
                    Report& report) {
  const auto [verdict, saved, least, breach] = runtime::audit_launch(kernel, inputs, options.step_limit);
  if (!breach.empty()) throw InternalError(kernel.signature.location(), breach);
  const Wording wording = wording_of(verdict.cause);
  report.text += fmt::format("the contract holds: {}; it saves {} bytes, and {} would do\n", wording.sentence,
                             saved ? fmt::to_string(*saved) : "all", least);
  report.json.set("audit", Json()
                               .set("idempotent", verdict.idempotent)
                               .set("cause", wording.cause)
                               .set("checkpoint_bytes", saved ? Json(*saved) : Json::null())
                               .set("least_checkpoint_bytes", least));
}

LoadedKernel load(const Options& options, const Source& source, const Device& device,
                  const runtime::Inputs& inputs, Report& report) {
  const CompileOptions how = compile_options(options, inputs);
  if (options.on == "reference") {
    Graph graph = source.graph(options);
    if (!options.target.empty()) tie_to_waves(graph, target_of(options).wave_size);
    report.json.set("kernel", graph.name);
    return device.load(graph, how);
  }
  const Build built =
      build(options, source, options.target.empty() ? device.target() : target_of(options), how);
  report = {summary_of(built) + '\n', report_of(built)};
  if (options.audit) audit_contract(options, built.kernel, inputs, report);
  const auto start = std::chrono::steady_clock::now();
  LoadedKernel loaded = device.load(built.kernel);
  if (device.is_gpu())
    report.json.set("load_seconds",
                    std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  return loaded;
}

runtime::Arrays run_graph(const Options& options, const Source& source, Report& report) {
  if (!options.grid.empty() || !options.threads.empty() || options.shared != 0) {
    throw UsageError("--grid, --threads and --shared are for PTX and code objects; a graph states its own");
  }
  Graph graph = source.graph(options);
  const Signature signature(graph);
  runtime::Inputs inputs = runtime::parse_inputs(
      signature,
      options.arguments.empty() ? fuzz::arguments_in(source.path(), source.bytes()) : options.arguments);
  runtime::complete(signature, inputs, options.seed);

  const Device device = open_any_device(options, target_for(options, graph));
  const LoadedKernel kernel = load(options, source, device, inputs, report);
  if (!options.verify) return execute(options, device, kernel, inputs, report);

  // The reference goes first: it finds every fault, and a GPU might hang on one.
  const Device reference = Device::reference(simulator_options(options));
  if (!options.target.empty() || options.on != "reference")
    tie_to_waves(graph, (options.target.empty() ? device.target() : target_of(options)).wave_size);
  const runtime::Arrays want = runtime::run(reference, reference.load(graph), inputs).tensors;
  runtime::Arrays got = execute(options, device, kernel, inputs, report);
  check_results(options, graph.location(graph.place), runtime::tolerance_for(graph), got, want, report);
  return got;
}

runtime::Arrays run_saved(const Options& options, const Source& source, Report& report) {
  const Kernel kernel = kernel_from_yaml(source.bytes(), source.path());
  if (options.verify || options.on == "reference")
    throw UsageError("the reference runs graphs and PTX, but no compiled kernel");
  if (!options.defines.empty() || !options.specialize.empty() || options.tuning != Tuning() ||
      options.shuffle != "auto" || (!options.target.empty() && options.target != kernel.target.name))
    throw UsageError(fmt::format("this kernel is compiled already, for {}", kernel.target.name));
  if (kernel.signature.foreign())
    throw Error({source.path()}, "this is an imported kernel, which `heddle run` takes only as PTX");
  if (!options.grid.empty() || !options.threads.empty() || options.shared != 0)
    throw UsageError("--grid, --threads and --shared are for PTX and code objects; a kernel states its own");
  runtime::Inputs inputs = runtime::parse_inputs(kernel.signature, options.arguments);
  runtime::complete(kernel.signature, inputs, options.seed);
  report.json = report_of(kernel);
  if (options.audit) audit_contract(options, kernel, inputs, report);
  const Device device = open_device(options, kernel.target);
  return execute(options, device, device.load(kernel), inputs, report);
}

/// The same launch, of the imported and compiled kernel. That reads the same argument bytes.
Kernel recompiled(const Options& options, const Source& source, Kernel launch, Report& report) {
  const Build built = build(options, source, target_of(options), compile_options(options, runtime::Inputs{}));
  report = {summary_of(built) + '\n', report_of(built)};
  built.kernel.signature.check_threads(launch.signature.threads());
  launch.target = built.kernel.target;
  launch.contract = built.kernel.contract;
  launch.code =
      launch.target.family == Target::Family::Ptx ? loadable(source, built.kernel.code) : built.kernel.code;
  launch.code.dynamic_shared_bytes += options.shared;
  return launch;
}

/// The reference for PTX is its own text in the simulator.
runtime::Arrays run_foreign(const Options& options, const Source& source, Report& report) {
  const auto [original, inputs] = foreign_launch(options, source);
  const Device reference = Device::simulator(original.target, simulator_options(options));
  const bool on_reference = options.on == "reference";
  const bool imports = source.kind() == Source::Kind::Ptx && !options.target.empty() && !on_reference;
  report.json.set("kernel", original.code.entry);
  Kernel kernel = imports ? recompiled(options, source, original, report) : original;
  if (options.audit) {
    if (!imports) kernel.contract = Contract(source.graph(options));
    audit_contract(options, kernel, inputs, report);
  }
  const Device device = on_reference ? reference : open_device(options, kernel.target);
  if (!options.verify) return execute(options, device, device.load(kernel), inputs, report);

  const runtime::Arrays want = runtime::run(reference, reference.load(original), inputs).tensors;
  runtime::Arrays got = execute(options, device, device.load(kernel), inputs, report);
  check_results(options, kernel.signature.location(), runtime::tolerance_for(want), got, want, report);
  return got;
}

void write_tensors(const std::filesystem::path& folder, const runtime::Arrays& tensors) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) throw Error({folder}, fmt::format("cannot make this folder: {}", error.message()));
  runtime::OutputFiles files;
  for (const auto& [name, array] : tensors) {
    if (name.find('/') != std::string::npos)
      throw Error({folder}, fmt::format("the tensor '{}' cannot name a file here", name));
    files.add(folder / (name + ".npy"), runtime::to_npy(array));
  }
  files.commit();
}

}  // namespace

void run_command(const Options& options, const Source& source) {
  if (options.audit && options.on == "reference")
    throw UsageError("--audit follows compiled code, which the reference does not run");
  Report report;
  const bool is_saved = yaml::claims_to_be(yaml::kKernel, without_mark(source.bytes()));
  const runtime::Arrays tensors = (source.is_foreign() ? run_foreign
                                   : is_saved          ? run_saved
                                                       : run_graph)(options, source, report);
  if (!options.out_folder.empty()) write_tensors(options.out_folder, tensors);
  fmt::print("{}", options.json ? report.json.text() + '\n' : report.text);
}

}  // namespace heddle::cli
