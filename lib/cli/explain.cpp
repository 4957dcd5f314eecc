#include "cli/explain.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "cli/build.hpp"
#include "cli/check.hpp"
#include "cli/page.hpp"
#include "heddle/views.hpp"
#include "heddle/visitor.hpp"
#include "runtime/occupancy.hpp"

namespace heddle::cli {
namespace {

void print_arguments(const Kernel& kernel) {
  const auto& slots = kernel.layout.slots;
  const auto& parameters = kernel.signature.parameters();
  fmt::print("\narguments ({} bytes reach the device)\n", kernel.layout.bytes);
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Signature::Entry& parameter = parameters[i];
    const auto slot = std::ranges::find(slots, parameter.name, &ArgumentLayout::Slot::name);
    const std::string use = slot != slots.end() ? fmt::format("read on the device, at byte {}", slot->offset)
                            : kernel.uses[i] == ArgumentUse::Launch
                                ? "needed only at launch, to derive another"
                                : "never referenced";
    fmt::print("  {:<12} {:<6} {}\n", parameter.name,
               fmt::format("{}{}", name_of(parameter.packed.value_or(parameter.type)),
                           parameter.is_tensor ? "[]" : ""),
               use);
  }
  for (const std::string& name : never_referenced(kernel)) {
    if (std::ranges::count(parameters, name, &Signature::Entry::name) == 0)
      fmt::print("  {:<12} {:<6} never referenced\n", name, "bytes");
  }
  for (const ArgumentLayout::Slot& slot : slots) {
    if (std::ranges::count(parameters, slot.name, &Signature::Entry::name) != 0) continue;
    std::string sources;
    for (const uint32_t input : kernel.layout.formulas.inputs_of(slot.value)) {
      sources += (sources.empty() ? " from " : ", ") + parameters[input].name;
    }
    fmt::print("  {:<12} {:<6} derived{}, at byte {}\n", slot.name, name_of(slot.type), sources, slot.offset);
  }
}

void print_accesses(const Source& source, Graph graph) {
  simplify(graph);
  AccessTrace trace(graph);
  fmt::print("\naccesses\n");
  std::set<std::string> printed;
  for (const Access& access : trace.accesses()) {
    const std::string line = fmt::format(
        "{}: {} {}, {} byte{} at {}", source.spell_line(graph[access.node].place.line), verb_for(access.kind),
        graph[access.buffer].name, access.size, access.size == 1 ? "" : "s", describe_offset(trace, access));
    if (printed.insert(line).second) fmt::print("  {}\n", line);
  }
}

Json json_of(const ShuffleReport& report) {
  constexpr std::string_view kFrom[] = {"other_lane", "own_lane", "last_trip"};
  std::vector<Json> decisions;
  decisions.reserve(report.decisions.size());
  for (const ShuffleDecision& decision : report.decisions) {
    decisions.push_back(Json()
                            .set("line", decision.place.line)
                            .set("source_line", decision.source.line)
                            .set("buffer", decision.buffer)
                            .set("from", kFrom[static_cast<size_t>(decision.from)])
                            .set("distance", decision.distance)
                            .set("replaced", decision.replaced)
                            .set("reason", decision.reason));
  }
  return Json()
      .set("loads", report.loads)
      .set("shuffles", report.shuffles)
      .set("reused", report.reused)
      .set("mean_distance", report.mean_distance)
      .set("decisions", decisions);
}

void print_shuffles(const Source& source, const ShuffleReport& report) {
  fmt::print("\nshuffles\n  loads {}, shuffles {}, mean distance {:.2f}, reused in their own lane {}\n",
             report.loads, report.shuffles, report.mean_distance, report.reused);
  for (const ShuffleDecision& decision : report.decisions)
    fmt::print("  {}: {}\n", source.spell_line(decision.place.line), describe(decision));
}

void print_remarks(const Source& source, const Remarks& remarks) {
  std::string_view heading;
  for (const Remark& remark : remarks) {
    if (remark.transform == kShuffleStep) continue;  // print_shuffles has these, and the loads that stay
    if (remark.transform != heading) fmt::print("\n{}\n", heading = remark.transform);
    fmt::print("  {}{}\n", remark.place.line != 0 ? source.spell_line(remark.place.line) + ": " : "",
               remark.text);
  }
}

}  // namespace

uint32_t threads_of(const Kernel& kernel) {
  constexpr uint32_t kUsualThreads = 256;
  const std::optional<Foreign>& foreign = kernel.signature.foreign();
  if (foreign && foreign->most_threads)
    return *foreign->most_threads < kMaxThreads ? *foreign->most_threads : kUsualThreads;
  const Dim3& threads = kernel.signature.threads();
  return threads[0] * threads[1] * threads[2];
}

Graph graph_before(std::string_view step, Graph graph, const Target& target, CompileOptions how) {
  Graph before;
  bool is_reached = false;
  how.after_each = [&](std::string_view done, const Graph& now) {
    is_reached |= done == step;
    if (!is_reached) before = now;
  };
  lower(graph, target, how);
  return before;
}

std::string_view verb_for(AccessKind kind) {
  return kind == AccessKind::Read ? "reads" : kind == AccessKind::Write ? "writes" : "updates";
}

std::vector<Expr> parts_of(const ExprPool& pool, Expr e) {
  std::vector<Expr> parts;
  // Operands have lower ids than their users, so taking the highest visits each once.
  for (std::set<Expr> pending{e}; !pending.empty();) {
    parts.push_back(pending.extract(std::prev(pending.end())).value());
    const std::span<const Expr> operands = pool[parts.back()].operands();
    pending.insert(operands.begin(), operands.end());
  }
  return parts;
}

std::string leaf_name(AccessTrace& trace, Expr leaf) {
  const Graph& graph = trace.graph();
  const Expression e = graph.exprs[leaf];
  if (e.op == Op::Parameter) return graph[ParameterId{static_cast<uint32_t>(e.payload)}].name;
  if (e.op == Op::Address) return "the address of " + graph[BufferId{static_cast<uint32_t>(e.payload)}].name;
  if (e.op != Op::Value && e.op != Op::Iota) return fmt::format("{}.{}", name_of(e.op), "xyz"[e.payload]);
  const NodeId source = trace.definition_of(leaf);
  if (!source) return "the place in the tile";
  if (const auto* read = graph[source].as<ops::Read>()) return graph[read->variable].name;
  const Node& node = graph[source];
  return fmt::format("the {} on line {}", node.as<ops::For>() ? "loop" : name_of(node.operation),
                     node.place.line);
}

std::string describe_offset(AccessTrace& trace, const Access& access) {
  const Expr offset = trace.footprint(access).offset;
  const ExprPool& pool = trace.graph().exprs;
  if (const std::optional<int64_t> byte = pool.as_integer(offset)) return fmt::format("byte {}", *byte);
  std::set<std::string> names;
  const auto add_leaves = [&](Expr e) {
    for (const Expr part : parts_of(pool, e)) {
      if (pool[part].operands().empty() && pool[part].op != Op::Constant)
        names.insert(leaf_name(trace, part));
    }
  };
  add_leaves(offset);
  if (const Selection* selection = selection_of(trace.graph()[access.node]))
    std::ranges::for_each(selection->indices, add_leaves);
  Interval range = pool[offset].range;
  const Buffer& buffer = trace.graph()[access.buffer];
  if (buffer.space == Space::Shared && buffer.extent == Buffer::Extent::Declared) {
    const auto last = static_cast<int64_t>(shared_size(trace.graph(), access.buffer) - access.size);
    range = {std::max<int64_t>(range.low, 0), std::min(range.high, last)};
  }
  const bool is_narrow = range.low >= 0 && range.high < 1 << 30;
  return fmt::format("an offset{} that depends on {}",
                     is_narrow ? fmt::format(" in {}..{}", range.low, range.high) : "",
                     fmt::join(names, ", "));
}

void explain_command(const Options& options, const Source& source) {
  const CompileOptions how = compile_options(options, source);
  const Target& target = target_of(options);
  const Build built = build(options, source, target, how);
  const runtime::Occupancy occupancy =
      runtime::occupancy_of(target, built.kernel.code.resources, threads_of(built.kernel));
  const ShuffleReport shuffles =
      report_shuffles(graph_before(kShuffleStep, source.graph(options), target, how), target, how.shuffles);
  if (options.html)
    return write_output(options, page_of({options, source, how, built.kernel, occupancy, shuffles}));
  if (options.json) {
    const Json fit = Json()
                         .set("workgroups", occupancy.workgroups)
                         .set("waves", occupancy.waves)
                         .set("limited_by", occupancy.limit);
    return fmt::print("{}\n",
                      report_of(built).set("occupancy", fit).set("shuffles", json_of(shuffles)).text());
  }
  fmt::print("{}\n", summary_of(built));
  if (built.kernel.signature.foreign())
    fmt::print("with {} threads in a workgroup, ", threads_of(built.kernel));
  fmt::print("occupancy: {} workgroups on a compute unit, {} of its {} waves, limited by {}\n",
             occupancy.workgroups, occupancy.waves, occupancy.most_waves, occupancy.limit);
  print_arguments(built.kernel);
  print_accesses(source, source.graph(options));
  print_contract(built.kernel.contract);
  print_remarks(source, built.kernel.remarks);
  print_shuffles(source, shuffles);
}

}  // namespace heddle::cli
