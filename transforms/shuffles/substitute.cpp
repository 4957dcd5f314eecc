// Shuffle substitution has five parts: guards.cpp takes lone loads out of their branches, survey.cpp finds
// the loads and their addresses, sources.cpp chooses which stands in for which, costs.cpp says whether that
// pays, and rewrite.cpp carries it out.
#include <fmt/format.h>

#include <algorithm>

#include "heddle/shuffles.hpp"
#include "shuffles/costs.hpp"
#include "shuffles/guards.hpp"
#include "shuffles/rewrite.hpp"

namespace heddle {
namespace {

using shuffles::From;

bool loads_a_buffer_twice(const Graph& graph) {
  std::vector<bool> is_loaded(graph.coordinates.buffers.size());
  bool twice = false;
  for_each_node(graph, graph.control.body, [&](NodeId id) {
    const ops::Load* load = shuffles::as_replaceable_load(graph, id);
    if (load == nullptr) return;
    const BufferId buffer = graph[load->from.view].buffer;
    twice |= is_loaded[buffer.index];
    is_loaded[buffer.index] = true;
  });
  return twice;
}

/// Whether a load is written like one that comes before it on every path. `seen` holds hashes of those.
bool repeats_a_load(const Graph& graph, const Block& block, std::vector<uint64_t>& seen) {
  constexpr size_t kInReach = 256;
  const size_t outside = seen.size();
  for (const NodeId id : block) {
    if (const ops::Load* load = shuffles::as_replaceable_load(graph, id)) {
      uint64_t hash = uint64_t{load->from.view.index} << 8 | load->results.size();
      for (const Expr index : load->from.indices) hash = hash * 0x9E3779B97F4A7C15 + index.index;
      if (std::ranges::count(std::span(seen).last(std::min(seen.size(), kInReach)), hash) != 0) return true;
      seen.push_back(hash);
    }
    for (const Block* inner : blocks_of(graph[id])) {
      if (repeats_a_load(graph, *inner, seen)) return true;
    }
  }
  seen.resize(outside);
  return false;
}

/// All that could be substituted in a graph, and what a policy makes of it.
class Analysis {
 public:
  Analysis(Graph& graph, const Target& target, ShufflePolicy policy)
      : graph_(graph), target_(target), policy_(policy), addresses_(graph) {
    shuffles::turn_branches_into_guards(graph);
    survey_ = shuffles::survey_loads(graph, addresses_);
    plan_ = shuffles::choose_sources(graph, survey_, addresses_, target.wave_size);
    if (policy == ShufflePolicy::Auto) estimates_ = shuffles::estimate(graph, survey_, plan_, target);
  }

  std::vector<ShuffleDecision> decisions() const {
    std::vector<ShuffleDecision> all;
    all.reserve(plan_.size());
    for (size_t i = 0; i < plan_.size(); ++i) {
      const Node& load = graph_[survey_.sites[plan_[i].load].node];
      all.push_back({.place = load.place,
                     .source = graph_[survey_.sites[plan_[i].source].node].place,
                     .buffer = graph_[graph_[view_of(load)].buffer].name,
                     .from = plan_[i].from,
                     .distance = plan_[i].distance,
                     .replaced = is_taken(i),
                     .reason = reason_for(i)});
    }
    return all;
  }

  void apply() {
    shuffles::Plan taken;
    for (size_t i = 0; i < plan_.size(); ++i) {
      if (is_taken(i)) taken.push_back(plan_[i]);
    }
    shuffles::rewrite_loads(graph_, survey_, taken, addresses_, target_.wave_size);
  }

 private:
  bool is_taken(size_t i) const {
    return policy_ == ShufflePolicy::Auto ? estimates_[i].pays : policy_ == ShufflePolicy::Always;
  }

  std::string reason_for(size_t i) const {
    if (policy_ != ShufflePolicy::Auto) return "as asked";
    const shuffles::Estimate& cycles = estimates_[i];
    return fmt::format("{} {:.1f} cycles against the load's {:.1f}{}",
                       target_.costs.measured ? "measured at" : "an estimated", cycles.substitute,
                       cycles.load, cycles.pays ? "" : ", which is no clear gain");
  }

  Graph& graph_;
  const Target& target_;
  ShufflePolicy policy_;
  shuffles::Addresses addresses_;
  shuffles::Survey survey_;
  shuffles::Plan plan_;
  std::vector<shuffles::Estimate> estimates_;
};

/// Most kernels end here.
bool is_worth_a_look(const Graph& graph, const Target& target, ShufflePolicy policy) {
  if (policy == ShufflePolicy::Never) return false;
  if (policy == ShufflePolicy::Always || shuffles::has_gains_beyond_repeats(target))
    return loads_a_buffer_twice(graph);
  std::vector<uint64_t> seen;
  return repeats_a_load(graph, graph.control.body, seen);
}

}  // namespace

Remarks substitute_shuffles(Graph& graph, const Target& target, ShufflePolicy policy) {
  if (!is_worth_a_look(graph, target, policy)) return {};
  ControlGraph before = graph.control;
  Analysis analysis(graph, target, policy);
  Remarks remarks;
  for (const ShuffleDecision& decision : analysis.decisions()) {
    if (decision.replaced) remarks.push_back({"substitute_shuffles", decision.place, describe(decision)});
  }
  if (remarks.empty()) {
    graph.control = std::move(before);
  } else {
    analysis.apply();
  }
  return remarks;
}

ShuffleReport report_shuffles(Graph graph, const Target& target, ShufflePolicy policy) {
  const bool looks = is_worth_a_look(graph, target, policy);
  ShuffleReport report{.decisions = Analysis(graph, target, policy).decisions()};
  for_each_node(graph, graph.control.body,
                [&](NodeId id) { report.loads += shuffles::as_replaceable_load(graph, id) ? 1 : 0; });
  for (ShuffleDecision& decision : report.decisions) {
    if (decision.replaced && !looks) {
      decision.replaced = false;
      decision.reason = "auto looks only for repeats that are written alike";
    }
    if (!decision.replaced) continue;
    ++(decision.from == From::OtherLane ? report.shuffles : report.reused);
    report.mean_distance += std::abs(decision.distance);
  }
  report.mean_distance /= std::max(report.shuffles, 1U);
  return report;
}

std::string describe(const ShuffleDecision& decision) {
  const std::string where = decision.from == From::OtherLane ? fmt::format("in lane {:+}", decision.distance)
                            : decision.from == From::OwnLane ? "in its own lane"
                                                             : "on the last trip";
  return fmt::format("a load of {} {} the value that line {} has {}: {}", decision.buffer,
                     decision.replaced ? "takes" : "stays, and does not take", decision.source.line, where,
                     decision.reason);
}

}  // namespace heddle
