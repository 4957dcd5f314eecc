// Imported code is judged in three readings (readings.hpp). A barrier is missing if two threads are shown to
// collide even in the generous one. What else cannot be ruled out in the wary one is unproven. A barrier is
// needless only if it orders nothing in the jealous one.
//
// CUDA requires that all threads which have not ended reach a barrier, so the control around one is trusted
// while races are looked for, and is checked apart.
#include "sync/imported.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "heddle/effects.hpp"
#include "sync/needless.hpp"
#include "sync/placement.hpp"
#include "sync/readings.hpp"

namespace heddle::sync {
namespace {

using Kind = LintFinding::Kind;

// Z3 is left out: real kernels have too many pairs for its few questions to matter.
constexpr uint64_t kFreeWork = 1'000'000;

DependenceOptions options_for(const Graph& graph, Ordering ordering) {
  return {
      std::max(graph.wave_size, 1U), ordering, {.solver_questions = 0, .strict_witnesses = true}, kFreeWork};
}

std::vector<NodeId> barriers_of(const Graph& graph) {
  std::vector<NodeId> barriers;
  for_each_node(graph, graph.control.body, [&](NodeId id) {
    if (graph[id].as<ops::Barrier>()) barriers.push_back(id);
  });
  return barriers;
}

/// Calls `report(planned)` for each barrier that a reading lacks.
template <class Report>
void find_lacking(Graph& graph, bool witnessed_only, const Report& report) {
  AccessTrace trace(graph);
  Agreement agreement(trace);
  for (const NodeId barrier : barriers_of(graph)) {
    for (NodeId at = trace.parent_of(barrier); at; at = trace.parent_of(at)) agreement.trust(at);
  }
  DependenceOptions options = options_for(graph, Ordering::Racing);
  options.witnessed_only = witnessed_only;
  Dependences dependences(trace, options);
  if (dependences.any())
    std::ranges::for_each(plan_barriers(trace, dependences, options.wave_size, agreement, {}), report);
}

class Linter {
 public:
  explicit Linter(Graph graph) : graph_(std::move(graph)) { assume_intended_launch(graph_); }

  std::vector<LintFinding> run() {
    find_missing();
    find_unproven();
    find_divergent();
    find_needless_barriers();
    return std::move(findings_);
  }

 private:
  void find_missing() {
    Graph graph = read_as(Reading::Generous, graph_);
    std::set<std::pair<uint32_t, uint32_t>> told;
    find_lacking(graph, true, [&](const PlannedBarrier& planned) {
      const Place sink = graph[planned.reason.sink->node].place;
      racing_.insert(planned.reason.sink->buffer);
      if (!told.emplace(graph[planned.reason.source->node].place.line, sink.line).second) return;
      findings_.push_back(
          {Kind::Missing, sink,
           fmt::format("missing {}barrier: {}", planned.barrier.scope == Scope::Wave ? "wave " : "",
                       describe(graph, planned.reason))});
    });
  }

  /// One finding for each buffer that is not known to race.
  void find_unproven() {
    Graph graph = read_as(Reading::Wary, graph_);
    std::map<BufferId, std::pair<size_t, uint32_t>>
        told;  // the finding, and how many more places it stands for
    find_lacking(graph, false, [&](const PlannedBarrier& planned) {
      Dependence reason = planned.reason;
      reason.verdict = {};
      // Whether a kernel's results keep apart is a matter of its strides, and no barrier would settle it.
      const bool is_result =
          graph[reason.sink->buffer].space == Space::Global && reason.hazard() != Hazard::ReadAfterWrite;
      if (is_result || racing_.contains(reason.sink->buffer)) return;
      const auto [entry, is_first] = told.try_emplace(reason.sink->buffer, findings_.size(), 0);
      entry->second.second += is_first ? 0 : 1;
      if (is_first)
        findings_.push_back({Kind::Unproven, graph[reason.sink->node].place,
                             "may need a barrier: " + describe(graph, reason)});
    });
    for (const auto& [buffer, entry] : told) {
      if (entry.second != 0)
        findings_[entry.first].text += fmt::format(", here and in {} more places", entry.second);
    }
  }

  /// Whether the threads that leave a branch or a loop early can meet no other barrier, and so only end.
  bool is_way_out(const AccessTrace& trace, NodeId control, std::span<const NodeId> barriers) const {
    const auto* branch = graph_[control].as<ops::If>();
    const auto has_barrier = [&](const Block& block) {
      bool found = false;
      for_each_node(graph_, block, [&](NodeId id) { found = found || graph_[id].as<ops::Barrier>(); });
      return found;
    };
    if (branch != nullptr && has_barrier(branch->then) && has_barrier(branch->otherwise)) return false;
    return trace.loop_depth(control) == 0 && trace.is_inside(barriers.back(), control);
  }

  void find_divergent() {
    AccessTrace trace(graph_);
    Prover prover(trace, options_for(graph_, Ordering::Racing).prover);
    const std::vector<NodeId> barriers = barriers_of(graph_);
    const Uniformity uniformity(graph_);
    std::set<NodeId> judged;
    bool has_doubt = false;
    for (const NodeId barrier : barriers) {
      const Stage agreed =
          graph_[barrier].as<ops::Barrier>()->scope == Scope::Wave ? Stage::Wave : Stage::Workgroup;
      for (NodeId at = trace.parent_of(barrier); at; at = trace.parent_of(at)) {
        if (uniformity.of_decision(at) <= agreed || !judged.insert(at).second ||
            is_way_out(trace, at, barriers))
          continue;
        const Answer diverges = prover.can_diverge(at);
        const Place place = graph_[barrier].place;
        if (diverges == Answer::Yes && agreed == Stage::Workgroup) {
          findings_.push_back(
              {Kind::Divergent, place, "barrier in divergent control: some threads may not reach it"});
        } else if (diverges != Answer::No && !std::exchange(has_doubt, true)) {
          findings_.push_back(
              {Kind::Unproven, place,
               fmt::format("all threads must go one way at line {} to reach this barrier; unproven",
                           graph_[at].place.line)});
        }
      }
    }
  }

  void find_needless_barriers() {
    Graph graph = read_as(Reading::Jealous, graph_);
    AccessTrace trace(graph);
    Agreement agreement(trace);
    std::map<uint32_t, Copies> by_statement;
    for (const NodeId barrier : barriers_of(graph))
      by_statement[graph[barrier].place.statement].push_back(barrier);
    std::vector<Copies> convergent;
    for (auto& [statement, copies] : by_statement) {
      if (std::ranges::none_of(copies, [&](NodeId id) { return agreement.is_partial(id); }))
        convergent.push_back(std::move(copies));
    }
    Dependences dependences(trace, options_for(graph, Ordering::Visible));
    for (const Copies& copies : find_needless(trace, dependences, convergent))
      findings_.push_back({Kind::Needless, graph[copies[0]].place,
                           "needless barrier: no dependence between threads needs it"});
  }

  Graph graph_;
  std::vector<LintFinding> findings_;
  std::set<BufferId> racing_;
};

}  // namespace

bool has_imported_forms(const Graph& graph) {
  bool found = graph.foreign.has_value();
  for_each_node(graph, graph.control.body, [&](NodeId id) {
    const Node& node = graph[id];
    const Element* element = element_of(node);
    found = found || node.as<ops::Opaque>() || (node.as<ops::Fence>() && !is_collective_fence(node));
    if (element == nullptr) return;
    const Buffer& buffer = graph[graph[element->view].buffer];
    found = found || element->order != Order::Plain || buffer.extent == Buffer::Extent::WholeSpace ||
            buffer.space == Space::Generic;
  });
  return found;
}

std::vector<LintFinding> lint_imported(Graph graph) { return Linter(std::move(graph)).run(); }

}  // namespace heddle::sync
