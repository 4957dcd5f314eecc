#include "cli/tune.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "cli/build.hpp"

namespace heddle::cli {
namespace {

struct Ranked {
  std::vector<std::string> flags;
  Measurement measured;
};

std::vector<Ranked> ranking_of(const Search& found) {
  std::vector<Ranked> ranking;
  for (const Trial& trial : found.trials) {
    if (trial.measured) ranking.push_back({trial.flags, *trial.measured});
  }
  std::ranges::stable_sort(ranking, {}, [](const Ranked& entry) { return entry.measured.cost; });
  return ranking;
}

std::string list_skipped(const Search& found) {
  std::string text;
  for (const Trial& trial : found.trials) {
    if (!trial.measured && !trial.is_repeat)
      text += fmt::format("\n  {}: {}", spell(trial.flags), trial.why_skipped);
  }
  return text;
}

Json json_of(const Search& found, const std::vector<Ranked>& ranking) {
  std::vector<Json> ranked, skipped;
  for (const auto& [flags, measured] : ranking) {
    Json& entry = ranked.emplace_back();
    entry.set("flags", flags)
        .set(found.is_timed ? "seconds" : "estimated_cycles", measured.cost)
        .set("vector_registers", measured.resources.vector_registers)
        .set("spilled_bytes", measured.resources.spilled_bytes)
        .set("shared_bytes", measured.resources.shared_bytes)
        .set("resident_workgroups", measured.occupancy.workgroups);
    if (measured.counters) entry.set("counters", report_of(*measured.counters));
  }
  for (const Trial& trial : found.trials) {
    if (trial.measured) continue;
    skipped.push_back(
        Json().set("flags", trial.flags).set("reason", trial.why_skipped).set("bug", trial.shows_bug));
  }
  return Json()
      .set("kernel", found.kernel)
      .set("target", found.target)
      .set("device", found.device)
      .set("ranked_by", found.is_timed ? "time" : "estimate")
      .set("best", ranking.front().flags)
      .set("ranked", ranked)
      .set("skipped", skipped);
}

void print(const Search& found, const std::vector<Ranked>& ranking) {
  const auto repeats = std::ranges::count_if(found.trials, &Trial::is_repeat);
  fmt::print("{} for {}: {} candidates, {} of them distinct; {} match the reference on {}\n", found.kernel,
             found.target, found.trials.size(), std::ssize(found.trials) - repeats, ranking.size(),
             found.device);
  if (!found.is_timed)
    fmt::print("They are ranked by an estimate from counters and occupancy, and not by time on a GPU.\n");
  fmt::print("\n{:>12}{:>11}{:>9}{:>9}{:>10}  flags\n", found.is_timed ? "us" : "est. cycles", "registers",
             "spilled", "shared", "resident");
  for (const auto& [flags, measured] : ranking) {
    const Resources& used = measured.resources;
    fmt::print("{:>12.{}f}{:>11}{:>9}{:>9}{:>10}  {}\n", found.is_timed ? measured.cost * 1e6 : measured.cost,
               found.is_timed ? 2 : 0, used.vector_registers, used.spilled_bytes, used.shared_bytes,
               measured.occupancy.workgroups, spell(flags));
  }
  if (const std::string skipped = list_skipped(found); !skipped.empty()) fmt::print("\nskipped{}\n", skipped);
  fmt::print("\nbest: {}\n", spell(ranking.front().flags));
}

}  // namespace

void tune_command(const Options& options, const Source& source) {
  if (source.is_foreign()) throw UsageError("tune takes a graph; an imported kernel has nothing to choose");
  const Search found = search(options, source);
  for (const Trial& trial : found.trials) {
    if (!trial.shows_bug) continue;
    fmt::print(stderr, "{}: {} [warning: a bug in Heddle, unless the order of atomics or stores decides]\n",
               spell(trial.flags), trial.why_skipped);
  }
  const std::vector<Ranked> ranking = ranking_of(found);
  if (ranking.empty())
    throw Error({source.path()}, fmt::format("no candidate passes:{}", list_skipped(found)));
  if (!options.json) return print(found, ranking);
  fmt::print("{}\n", json_of(found, ranking).text());
}

}  // namespace heddle::cli
