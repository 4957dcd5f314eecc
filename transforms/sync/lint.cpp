// The missing barriers are those that placement adds when it is given the author's and asked to cut every
// race. The needless ones are found against a wider set of dependences, so that none is called needless that
// matters when tensors overlap. A text is mended by edits, and the result is checked from scratch.
#include "heddle/lint.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "passes.hpp"
#include "simplify.hpp"
#include "sync/barrier_edits.hpp"
#include "sync/convergence.hpp"
#include "sync/imported.hpp"
#include "sync/needless.hpp"

namespace heddle {
namespace {

using sync::BarrierEdit;
using sync::Copies;
using sync::PlannedBarrier;
using Kind = LintFinding::Kind;
using Role = PlannedBarrier::Role;

// A pair that is left unproven is a false alarm here, so the prover gets far more work than in a compile.
constexpr uint64_t kFreeWork = 20'000'000;
constexpr uint32_t kSolverQuestions = 64;

bool is_barrier(const Node& node) { return node.as<ops::Barrier>() != nullptr; }

/// As the compiler would see it, but a load races even if its value is unused. Each barrier gets a statement
/// number of its own, which its copies keep.
Graph prepared(Graph graph, const Target& target) {
  if (graph.wave_size != 0 && graph.wave_size != target.wave_size) {
    throw Error(graph.location(graph.place),
                fmt::format("{} was written for waves of {} threads, and those of {} have {}", graph.name,
                            graph.wave_size, target.name, target.wave_size));
  }
  for_each_node(graph, graph.control.body, [&](NodeId id) {
    if (is_barrier(graph[id])) graph[id].place.statement = id.index + 1;
  });
  lower_waves(graph, target);
  specialize(graph, {});
  simplify(graph, UnusedLoads::Keep);
  unroll(graph);
  simplify(graph, UnusedLoads::Keep);
  return graph;
}

void remove_nodes(Graph& graph, std::span<const Copies> groups) {
  std::vector<bool> removed(graph.control.nodes.size());
  for (const Copies& copies : groups) {
    for (const NodeId id : copies) removed[id.index] = true;
  }
  std::vector<Block*> blocks{&graph.control.body};
  for_each_node(graph, graph.control.body, [&](NodeId id) {
    for (Block* block : blocks_of(graph[id])) blocks.push_back(block);
  });
  for (Block* block : blocks) std::erase_if(*block, [&](NodeId id) { return removed[id.index]; });
}

/// What can be said of one prepared graph.
class Review {
 public:
  explicit Review(Graph& graph)
      : graph_(graph), trace_(graph), prover_(trace_), agreement_(trace_, &prover_) {
    std::map<uint32_t, Copies> by_statement;
    for_each_node(graph, graph.control.body, [&](NodeId id) {
      if (is_barrier(graph[id])) by_statement[graph[id].place.statement].push_back(id);
    });
    const auto diverges = [&](NodeId id) { return agreement_.is_partial(id); };
    for (auto& [statement, copies] : by_statement)
      (std::ranges::any_of(copies, diverges) ? divergent_ : convergent_).push_back(std::move(copies));
  }

  void write(std::span<const PlannedBarrier> barriers, const Target& target) {
    sync::write_barriers(trace_, agreement_, barriers, target);
  }
  Place place_of(NodeId node) const { return graph_[node].place; }
  const std::vector<Copies>& divergent() const { return divergent_; }

  std::vector<PlannedBarrier> missing(Ordering ordering) {
    Dependences dependences(trace_, options_for(ordering));
    if (!dependences.any()) return {};
    return sync::plan_barriers(trace_, dependences, wave_size(), agreement_, {.effort = Effort::Full});
  }

  std::vector<Copies> needless() {
    Dependences dependences(trace_, options_for(Ordering::Visible));
    return sync::find_needless(trace_, dependences, convergent_);
  }

  /// What a fix must order. A divergent barrier may be right for the launches that its author has in mind,
  /// and may then order atomics or tensors that overlap. Those that replace it must do no less.
  Ordering ordering_to_keep() {
    if (divergent_.empty()) return Ordering::Racing;
    std::vector<Copies> all = convergent_;
    all.insert(all.end(), divergent_.begin(), divergent_.end());
    Dependences dependences(trace_, options_for(Ordering::Visible));
    const std::vector<Copies> idle = sync::find_needless(trace_, dependences, all);
    const auto is_idle = [&](const Copies& copies) { return std::ranges::find(idle, copies) != idle.end(); };
    return std::ranges::all_of(divergent_, is_idle) ? Ordering::Racing : Ordering::Visible;
  }

 private:
  /// A kernel that names no wave size can have no wave barrier, so each thread counts as a wave.
  uint32_t wave_size() const { return std::max(graph_.wave_size, 1U); }
  DependenceOptions options_for(Ordering ordering) const {
    return {wave_size(), ordering, {.solver_questions = kSolverQuestions}, kFreeWork};
  }

  Graph& graph_;
  AccessTrace trace_;
  Prover prover_;
  sync::Agreement agreement_;
  std::vector<Copies> convergent_;
  std::vector<Copies> divergent_;
};

LintFinding finding_for(const Graph& graph, const PlannedBarrier& planned) {
  const std::string why = describe(graph, planned.reason);
  if (planned.role == Role::Given)
    return {Kind::Missing, graph[planned.node].place, "this barrier must order global memory too: " + why};
  return {Kind::Missing, graph[planned.reason.sink->node].place,
          fmt::format("missing {}barrier: {}", planned.barrier.scope == Scope::Wave ? "wave " : "", why)};
}

std::vector<BarrierEdit> removals(const Review& review, std::span<const Copies> groups) {
  std::vector<BarrierEdit> edits;
  for (const Copies& copies : groups)
    edits.push_back({BarrierEdit::Kind::Remove, review.place_of(copies[0])});
  return edits;
}

std::vector<BarrierEdit> edits_for_harm(Review& review, Ordering ordering) {
  std::vector<BarrierEdit> edits = removals(review, review.divergent());
  for (const PlannedBarrier& planned : review.missing(ordering)) {
    const auto kind = planned.role == Role::Given ? BarrierEdit::Kind::Replace : BarrierEdit::Kind::Insert;
    edits.push_back({kind, review.place_of(planned.node), planned.barrier.scope});
  }
  return edits;
}

std::optional<Graph> try_parse(const std::optional<std::string>& text, const ParseOptions& options,
                               const Target& target) {
  try {
    return text ? std::optional(prepared(parse(*text, options), target)) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void refuse_imported(const Graph& graph) {
  if (!sync::has_imported_forms(graph)) return;
  throw Error(graph.location(graph.place),
              "too little is known of the order in imported code to mend its barriers");
}

std::vector<LintFinding> findings_in(Graph seen) {
  Review review(seen);
  std::vector<LintFinding> findings;
  for (const Copies& copies : review.divergent()) {
    findings.push_back({Kind::Divergent, review.place_of(copies[0]),
                        "barrier in divergent control: some threads may not reach it"});
  }
  std::set<uint32_t> too_weak;
  std::set<std::array<uint32_t, 4>> told;  // unrolling repeats a pair of accesses
  for (const PlannedBarrier& planned : review.missing(Ordering::Racing)) {
    LintFinding finding = finding_for(seen, planned);
    if (planned.role == Role::Given) too_weak.insert(finding.place.statement);
    const Place source = review.place_of(planned.reason.source->node);
    if (told.insert({finding.place.line, finding.place.column, source.line, source.column}).second)
      findings.push_back(std::move(finding));
  }
  for (const Copies& copies : review.needless()) {
    if (too_weak.contains(review.place_of(copies[0]).statement)) continue;
    findings.push_back({Kind::Needless, review.place_of(copies[0]),
                        "needless barrier: no dependence between threads needs it"});
  }
  return findings;
}

}  // namespace

std::vector<LintFinding> lint(const Graph& graph, const Target& target) {
  if (graph.sync != Sync::Manual) return {};
  const auto find = sync::has_imported_forms(graph) ? sync::lint_imported : findings_in;
  std::vector<LintFinding> findings = find(prepared(graph, target));
  std::ranges::stable_sort(findings, {}, [](const LintFinding& finding) {
    return std::pair(finding.place.line, finding.place.column);
  });
  return findings;
}

Graph fix_barriers(Graph graph, const Target& target) {
  if (graph.sync != Sync::Manual) return graph;
  refuse_imported(graph);
  graph = prepared(std::move(graph), target);
  const Ordering ordering = Review(graph).ordering_to_keep();
  remove_nodes(graph, Review(graph).divergent());
  Review review(graph);
  if (const std::vector<PlannedBarrier> missing = review.missing(ordering); !missing.empty()) {
    review.write(missing, target);
    graph = prepared(std::move(graph), target);
  }
  remove_nodes(graph, Review(graph).needless());
  return graph;
}

std::optional<std::string> fix_barriers(std::string_view text, const ParseOptions& options,
                                        const Target& target) {
  Graph graph = parse(text, options);
  if (graph.sync != Sync::Manual) return std::string(text);
  refuse_imported(graph);
  graph = prepared(std::move(graph), target);
  Review first(graph);
  // What is proven holds for one set of values, so a text that serves others too may only gain barriers.
  const bool only_adds = sync::has_compile_time_integers(text, graph.name);
  if (only_adds && !first.divergent().empty()) return std::nullopt;
  const Ordering ordering = first.ordering_to_keep();
  std::optional<std::string> safe = sync::edit_barriers(text, edits_for_harm(first, ordering));
  std::optional<Graph> mended = try_parse(safe, options, target);
  if (!safe || !mended) return std::nullopt;

  Review second(*mended);
  if (!edits_for_harm(second, ordering).empty()) return std::nullopt;
  if (only_adds) return safe;
  std::optional<std::string> lean = sync::edit_barriers(*safe, removals(second, second.needless()));
  return try_parse(lean, options, target) ? lean : std::nullopt;
}

}  // namespace heddle
