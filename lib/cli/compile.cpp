// The commands that write a kernel out: compile and opt.
#include <fmt/format.h>

#include <chrono>
#include <filesystem>

#include "cli/build.hpp"
#include "cli/foreign.hpp"
#include "cli/steps.hpp"
#include "heddle/saved.hpp"
#include "heddle/text.hpp"
#include "passes.hpp"
#include "runtime/files.hpp"

namespace heddle::cli {

bool to_standard_output(const Options& options) {
  return options.output.empty() || options.output == "-" || options.output == "/dev/stdout";
}

void write_output(const Options& options, std::string_view bytes) {
  if (to_standard_output(options)) return fmt::print("{}", bytes);
  if (std::error_code absent; std::filesystem::equivalent(options.file, options.output, absent)) {
    throw UsageError("-o names the kernel's own file");
  }
  runtime::OutputFiles files;
  files.add(options.output, bytes);
  files.commit();
}

namespace {

std::string spelled(const Graph& graph, std::string_view form) {
  return form == "yaml" ? to_yaml(graph) : form == "dot" ? to_dot(graph) : to_text(graph);
}

bool wants_code(const Options& options) {
  return options.emit.empty() || options.emit == "object" || options.emit == "asm";
}

std::string product_of(const Options& options, const Source& source, Kernel kernel,
                       const CompileOptions& how) {
  const bool is_imported_ptx = kernel.target.family == Target::Family::Ptx && source.is_foreign();
  if (is_imported_ptx && (wants_code(options) || options.emit == "header" || options.emit == "kernel"))
    kernel.code = loadable(source, std::move(kernel.code));
  if (wants_code(options) && (is_imported_ptx || options.emit != "asm")) return kernel.code.bytes;
  if (options.emit == "header") return to_header(kernel, options.header_name);
  if (options.emit == "kernel") return to_yaml(kernel);
  if (options.emit == "contract") return to_yaml(kernel.contract);
  Graph graph = source.graph(options);
  if (options.emit == "asm") return compile_to_assembly(std::move(graph), kernel.target, how);
  if (runtime::specialize_named(options.specialize) != runtime::Specialize::None)
    specialize(graph, how.known);
  return spelled(graph, options.emit);
}

Json module_report(const Source& source, const CompiledModule& compiled, double seconds) {
  std::vector<Json> kernels, unchanged;
  kernels.reserve(compiled.kernels.size());
  for (const Kernel& kernel : compiled.kernels) kernels.push_back(report_of(kernel));
  for (const auto& [name, reason] : compiled.unchanged) {
    const uint32_t line = reason.location().line;
    unchanged.push_back(Json()
                            .set("kernel", name)
                            .set("reason", reason.message())
                            .set("line", line)
                            .set("source", source.origin_of(line)));
  }
  // A module's only kernel is reported as it would be with --kernel.
  Json report = kernels.size() == 1 && unchanged.empty() ? kernels[0] : Json();
  return report.set("compile_seconds", seconds).set("kernels", kernels).set("unchanged", unchanged);
}

void compile_module(const Options& options, const Source& source) {
  CompileOptions how = compile_options(options, source);
  StepWatcher watcher(options, how);
  CompiledModule compiled;
  std::vector<double> times;
  while (times.size() < options.repeat) {
    const auto start = std::chrono::steady_clock::now();
    watcher.start();
    compiled =
        compile(PtxModule(source.bytes(), source.path()), target_of(options), how, import_options(options));
    times.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  watcher.report();
  write_output(options, compiled.text);
  for (const auto& [name, reason] : compiled.unchanged) {
    const Error warning(reason.location(),
                        fmt::format("{} passes through unchanged: {}", name, reason.message()));
    fmt::print(stderr, "{}\n{}", warning.what(), source.excerpt(reason.location()));
  }
  const double seconds = median_of(std::move(times));
  if (options.json) return fmt::print("{}\n", module_report(source, compiled, seconds).text());
  if (to_standard_output(options)) return;
  fmt::print("{} of {} kernels for {}: compiled in {:.2f} ms\n", compiled.kernels.size(),
             compiled.kernels.size() + compiled.unchanged.size(), options.target, seconds * 1e3);
}

}  // namespace

void compile_command(const Options& options, const Source& source) {
  if (options.json && to_standard_output(options))
    throw UsageError("--json needs standard output to itself, so -o must name a file");
  if (!options.header_name.empty() && options.emit != "header")
    throw UsageError("--name is for --emit header");
  if (source.kind() == Source::Kind::Ptx && options.kernel.empty() && wants_code(options) &&
      target_of(options).family == Target::Family::Ptx) {
    return compile_module(options, source);
  }
  const CompileOptions how = compile_options(options, source);
  const Build built = build(options, source, target_of(options), how);
  write_output(options, product_of(options, source, built.kernel, how));
  if (!to_standard_output(options))
    fmt::print("{}\n", options.json ? report_of(built).text() : summary_of(built));
}

void opt_command(const Options& options, const Source& source) {
  CompileOptions how = compile_options(options, source);
  StepWatcher watcher(options, how);
  watcher.start();
  Graph graph = source.graph(options);
  watcher.finish("parse", graph);
  const Target& target = target_for(options, graph);
  const Remarks remarks =
      options.passes.empty() ? lower(graph, target, how) : run_transforms(graph, options.passes, target, how);
  watcher.report();
  const std::string text = spelled(graph, options.emit);
  if (!options.json || !to_standard_output(options)) write_output(options, text);
  if (options.json)
    fmt::print("{}\n",
               Json().set("kernel", graph.name).set("text", text).set("remarks", report_of(remarks)).text());
}

}  // namespace heddle::cli
