// The lint command.
#include "heddle/lint.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "cli/build.hpp"
#include "heddle/serialize.hpp"
#include "runtime/files.hpp"
#include "sync/barrier_edits.hpp"

namespace heddle::cli {
namespace {

std::string_view name_of(LintFinding::Kind kind) {
  if (kind == LintFinding::Kind::Missing) return "missing";
  return kind == LintFinding::Kind::Needless ? "needless" : "divergent";
}

/// With no --target, one that has the kernel's wave size.
const Target& target_for(const Options& options, const Graph& graph) {
  const auto targets = Target::all();
  const auto fitting = std::ranges::find(targets, graph.wave_size, &Target::wave_size);
  return options.target.empty() && fitting != targets.end() ? *fitting : target_of(options);
}

Json report_of(const std::vector<LintFinding>& findings) {
  std::vector<Json> items;
  items.reserve(findings.size());
  for (const LintFinding& finding : findings) {
    items.push_back(Json()
                        .set("kind", name_of(finding.kind))
                        .set("harmful", finding.is_harmful())
                        .set("line", finding.place.line)
                        .set("column", finding.place.column)
                        .set("text", finding.text));
  }
  return items;
}

std::string fixed_file(const Options& options, const Source& source, const Graph& graph,
                       const Target& target) {
  if (source.kind() == Source::Kind::Yaml) return to_yaml(fix_barriers(graph, target));
  const ParseOptions how = source.parse_options(options);
  const bool has_integers = sync::has_compile_time_integers(source.bytes(), graph.name);
  if (std::optional<std::string> edited = fix_barriers(source.bytes(), how, target)) {
    if (has_integers)
      fmt::print(stderr, "{}: no barrier is removed, since other -D values may need it\n", source.path());
    return *edited;
  }
  if (options.output.empty() && has_integers) {
    throw Error(graph.location(graph.place),
                "this kernel must be printed anew, which would lose its compile-time integers; give -o");
  }
  if (options.output.empty() && kernel_names(source.bytes(), source.path()).size() > 1) {
    throw Error(graph.location(graph.place),
                "this kernel must be printed anew, which would lose the file's other kernels; give -o");
  }
  std::string text = to_text(fix_barriers(graph, target));
  fmt::print(stderr, "{}: a barrier belongs inside a statement or divergent control, so {} is printed anew\n",
             source.path(), graph.name);
  return text;
}

}  // namespace

bool lint_command(const Options& options, const Source& source) {
  const bool prints_kernel = options.output == "-" || options.output == "/dev/stdout";
  if (options.json && prints_kernel)
    throw UsageError("--json needs standard output to itself, so -o must name a file");
  const Graph graph = source.graph(options);
  const Target& target = target_for(options, graph);
  const std::vector<LintFinding> findings = lint(graph, target);

  if (options.fix && (!findings.empty() || !options.output.empty())) {
    const std::string text = findings.empty() ? source.bytes() : fixed_file(options, source, graph, target);
    if (prints_kernel) {
      fmt::print("{}", text);
    } else {
      runtime::OutputFiles files;
      files.add(options.output.empty() ? source.path() : options.output, text);
      files.commit();
    }
  }
  if (options.json) {
    fmt::print("{}\n", Json().set("kernel", graph.name).set("findings", report_of(findings)).text());
  } else {
    for (const LintFinding& finding : findings)
      fmt::print(stderr, "{}\n", Error(graph.location(finding.place), finding.text).what());
  }
  return !options.fix && std::ranges::any_of(findings, &LintFinding::is_harmful);
}

}  // namespace heddle::cli
