// A substitute costs its shuffles, the load that the edge lanes still make, a test, and a select for each
// word. The resident waves share out a shuffle's latency. Where the extra registers leave room for fewer
// waves, every load's latency is shared among fewer, and the substitutes of that block bear the difference.
#include "shuffles/costs.hpp"

#include <algorithm>

namespace heddle::shuffles {
namespace {

constexpr double kMeasuredMargin = 1.05, kEstimatedMargin = 2;
constexpr uint32_t kOtherRegisters = 16;  // for addresses and sums
constexpr uint32_t kWordsInFlight = 32;   // beyond which the back ends use loaded values up
constexpr uint32_t kWidestLoad = 4;       // words

double resident_waves(const ComputeUnit& unit, uint32_t registers) {
  return unit.simds * std::clamp(unit.registers / registers, 1U, std::max(unit.most_waves, 1U));
}

Estimate estimate(const Substitution& pair, uint32_t words, const Costs& costs, double waves,
                  double crowding) {
  Estimate result{.load = static_cast<double>(words * costs.cached_load)};
  if (!pair.is_certain)
    result.substitute = costs.arithmetic * (words + (pair.needs_window ? 2 : 1)) + crowding;
  if (pair.from == From::OtherLane) {
    const bool is_near = std::abs(pair.distance) == 1;
    result.substitute += words * (is_near ? costs.near_shuffle : costs.shuffle) +
                         std::max<double>(costs.edge_load, (1 - pair.served) * result.load) +
                         costs.shuffle_latency / waves;
  } else if (!pair.is_certain) {
    result.substitute += costs.arithmetic * (1 + words);  // the idle load, and the copies
  }
  result.pays = result.substitute * (costs.measured ? kMeasuredMargin : kEstimatedMargin) < result.load;
  return result;
}

}  // namespace

std::vector<Estimate> estimate(const Graph& graph, const Survey& survey, const Plan& plan,
                               const Target& target) {
  const Costs& costs = target.costs;
  const auto words_of = [&](const Site& site) {
    const std::vector<Expr>& results = graph[site.node].as<ops::Load>()->results;
    return static_cast<uint32_t>(results.size()) * ((size_of(graph.exprs.type(results[0])) + 3) / 4);
  };
  struct Pressure {
    uint32_t loads = 0, loaded_words = 0, substitutes = 0, extra_words = 0;
  };
  std::vector<Pressure> blocks(survey.blocks.size());
  for (const Site& site : survey.sites) {
    ++blocks[site.block].loads;
    blocks[site.block].loaded_words += words_of(site);
  }
  for (const Substitution& pair : plan) {
    const Site& site = survey.sites[pair.load];
    ++blocks[site.block].substitutes;
    blocks[site.block].extra_words += pair.is_certain ? 0 : words_of(site);
  }

  std::vector<Estimate> estimates;
  estimates.reserve(plan.size());
  for (const Substitution& pair : plan) {
    const Site& site = survey.sites[pair.load];
    const Pressure& block = blocks[site.block];
    const uint32_t registers = kOtherRegisters + std::min(block.loaded_words, kWordsInFlight);
    const double before = resident_waves(target.unit, registers);
    const double after = resident_waves(target.unit, registers + std::min(block.extra_words, kWordsInFlight));
    const double crowding = costs.load_latency * (1 / after - 1 / before) * block.loads / block.substitutes;
    estimates.push_back(estimate(pair, words_of(site), costs, after, crowding));
  }
  return estimates;
}

bool has_gains_beyond_repeats(const Target& target) {
  const Costs& costs = target.costs;
  const double waves = resident_waves(target.unit, 1);
  return estimate({.from = From::OtherLane, .distance = 1}, kWidestLoad, costs, waves, 0).pays ||
         estimate({.from = From::LastTrip}, kWidestLoad, costs, waves, 0).pays;
}

}  // namespace heddle::shuffles
