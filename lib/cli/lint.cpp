// The lint command.
#include "heddle/lint.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "cli/build.hpp"
#include "heddle/serialize.hpp"
#include "runtime/files.hpp"
#include "sync/barrier_edits.hpp"

namespace heddle::cli {
namespace {

std::string_view name_of(LintFinding::Kind kind) {
  if (kind == LintFinding::Kind::Missing) return "missing";
  if (kind == LintFinding::Kind::Unproven) return "unproven";
  return kind == LintFinding::Kind::Needless ? "needless" : "divergent";
}

Json report_of(const Source& source, const std::vector<LintFinding>& findings) {
  std::vector<Json> items;
  items.reserve(findings.size());
  for (const LintFinding& finding : findings) {
    items.push_back(Json()
                        .set("kind", name_of(finding.kind))
                        .set("harmful", finding.is_harmful())
                        .set("line", finding.place.line)
                        .set("column", finding.place.column)
                        .set("source", source.origin_of(finding.place.line))
                        .set("text", finding.text));
  }
  return items;
}

/// A kernel that is printed anew keeps only its meaning, so it never takes the place of the author's file.
void require_other_output(const Options& options, const Graph& graph, std::string_view why) {
  std::error_code absent;
  if (!options.output.empty() && !std::filesystem::equivalent(options.file, options.output, absent)) return;
  throw Error(
      graph.location(graph.place),
      fmt::format("{}, so this kernel must be printed anew, which would lose the file's comments, names, "
                  "compile-time integers and other kernels; give -o and another file",
                  why));
}

std::string fixed_file(const Options& options, const Source& source, const Graph& graph,
                       const Target& target) {
  if (source.kind() == Source::Kind::Yaml) {
    require_other_output(options, graph, "YAML is not edited");
    return to_yaml(fix_barriers(graph, target));
  }
  if (std::optional<std::string> edited =
          fix_barriers(source.bytes(), source.parse_options(options), target)) {
    if (sync::has_compile_time_integers(source.bytes(), graph.name))
      fmt::print(stderr, "{}: no barrier is removed, since other -D values may need it\n", source.path());
    return *edited;
  }
  constexpr std::string_view kWhy = "a barrier belongs inside a statement or divergent control";
  require_other_output(options, graph, kWhy);
  std::string text = to_text(fix_barriers(graph, target));
  fmt::print(stderr, "{}: {}, so {} is printed anew\n", source.path(), kWhy, graph.name);
  return text;
}

void print_at(const Source& source, const Location& at, std::string_view text) {
  const std::string origin = source.origin_of(at.line);
  fmt::print(stderr, "{}\n",
             Error(at, origin.empty() ? std::string(text) : fmt::format("{} ({})", text, origin)).what());
}

/// Checks every kernel unless one is picked. One that cannot be imported is named, and is no finding.
bool lint_module(const Options& options, const Source& source) {
  if (options.fix)
    throw UsageError("--fix cannot edit PTX: the barriers belong in the source that it came from");
  const PtxModule& module = source.module();
  const Target& target = Target::named(options.target.empty() ? "sm_90" : options.target);
  const bool is_one = !options.kernel.empty() || module.kernels().size() <= 1;
  std::vector<Json> reports;
  bool harmful = false;
  for (const PtxModule::Entry& kernel :
       is_one ? std::vector{module.kernel(options.kernel)} : module.kernels()) {
    Json& report = reports.emplace_back().set("kernel", kernel.name);
    try {
      const Graph graph = module.import(kernel, import_options(options));
      const std::vector<LintFinding> findings = lint(graph, target);
      harmful |= std::ranges::any_of(findings, &LintFinding::is_harmful);
      report.set("findings", report_of(source, findings));
      if (options.json) continue;
      for (const LintFinding& finding : findings)
        print_at(source, graph.location(finding.place), finding.text);
    } catch (const InternalError&) {
      throw;
    } catch (const Error& error) {
      if (is_one) throw;
      report.set("not_checked", error.message());
      print_at(source, error.location(), fmt::format("{} is not checked: {}", kernel.name, error.message()));
    }
  }
  if (options.json) fmt::print("{}\n", (is_one ? reports[0] : Json().set("kernels", reports)).text());
  return harmful;
}

}  // namespace

bool lint_command(const Options& options, const Source& source) {
  if (source.kind() == Source::Kind::Ptx) return lint_module(options, source);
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
    fmt::print("{}\n", Json().set("kernel", graph.name).set("findings", report_of(source, findings)).text());
  } else {
    for (const LintFinding& finding : findings) print_at(source, graph.location(finding.place), finding.text);
  }
  return !options.fix && std::ranges::any_of(findings, &LintFinding::is_harmful);
}

}  // namespace heddle::cli
