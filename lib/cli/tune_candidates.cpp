#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <ranges>
#include <set>

#include "cli/tune.hpp"
#include "runtime/inputs.hpp"

namespace heddle::cli {
namespace {

constexpr size_t kMostCandidates = 4096;

struct Choice {
  std::vector<std::string> flags;
  std::function<void(Options&)> apply;
};
using Axis = std::vector<Choice>;

std::vector<Axis> define_axes(const Options& options) {
  std::vector<Axis> axes;
  std::set<std::string> names;
  for (const std::string& word : options.defines) {
    const auto [name, list] = runtime::split_assignment(word);
    if (!names.insert(name).second)
      throw UsageError(fmt::format("-D: {} is given twice; list its values with commas", name));
    if (list.empty()) throw UsageError(fmt::format("-D {}: no value is listed", name));
    Axis& axis = axes.emplace_back();
    for (const auto value : std::views::split(list, ',')) {
      const std::string text(value.begin(), value.end());
      try {
        runtime::parse_scalar(text, i64);
      } catch (const Error& error) {
        throw UsageError(fmt::format("-D {}: {}", name, error.message()));
      }
      const std::string define = fmt::format("{}={}", name, text);
      axis.push_back({{"-D", define}, [define](Options& chosen) { chosen.defines.push_back(define); }});
    }
  }
  return axes;
}

Axis tuning_axis(const char* flag, uint32_t Tuning::* member, const std::vector<uint32_t>& values) {
  Axis axis;
  for (const uint32_t value : values) {
    Choice& choice = axis.emplace_back();
    if (value != Tuning::kAuto) choice.flags = {flag, fmt::to_string(value)};
    choice.apply = [=](Options& chosen) { chosen.tuning.*member = value; };
  }
  return axis;
}

/// The default comes first in each, so that it wins a tie. Only a GPU shows what the order of workgroups
/// does.
std::vector<Axis> pipeline_axes(const Options& options, bool on_gpu) {
  using Numbers = std::vector<uint32_t>;
  const Numbers usual_stages{Tuning::kAuto, 1, 2, 3, 4};
  const Numbers usual_bands = on_gpu ? Numbers{Tuning::kAuto, 1, 4, 16} : Numbers{Tuning::kAuto};
  std::vector<Axis> axes{tuning_axis("--stages", &Tuning::stages,
                                     options.stage_choices.empty() ? usual_stages : options.stage_choices),
                         tuning_axis("--band", &Tuning::band,
                                     options.band_choices.empty() ? usual_bands : options.band_choices)};
  for (const auto& [flag, member] :
       {std::pair{"--tma", &Tuning::tma}, std::pair{"--direct", &Tuning::direct}}) {
    if (!(options.tuning.*member)) continue;
    const auto set_to = [field = member](bool on) {
      return [=](Options& chosen) { chosen.tuning.*field = on; };
    };
    axes.push_back({{{}, set_to(false)}, {{flag}, set_to(true)}});
  }
  Axis& shuffles = axes.emplace_back();
  for (const std::string& policy : options.shuffle_choices) {
    Choice& choice = shuffles.emplace_back();
    if (policy != "auto") choice.flags = {"--shuffle", policy};
    choice.apply = [policy](Options& chosen) { chosen.shuffle = policy; };
  }
  return axes;
}

}  // namespace

std::string spell(const std::vector<std::string>& flags) {
  return flags.empty() ? "the defaults" : fmt::to_string(fmt::join(flags, " "));
}

std::vector<Candidate> candidates_of(const Options& options, bool on_gpu) {
  std::vector<Axis> axes = define_axes(options);
  std::ranges::move(pipeline_axes(options, on_gpu), std::back_inserter(axes));

  std::vector<Candidate> candidates{{options}};
  candidates[0].options.defines.clear();
  if (!options.specialize.empty()) candidates[0].flags = {"--specialize", options.specialize};
  for (const Axis& axis : axes) {
    if (candidates.size() * axis.size() > kMostCandidates)
      throw UsageError(fmt::format("the lists make more than {} candidates", kMostCandidates));
    std::vector<Candidate> longer;
    for (const Candidate& start : candidates) {
      for (const Choice& choice : axis) {
        Candidate& candidate = longer.emplace_back(start);
        choice.apply(candidate.options);
        candidate.flags.insert(candidate.flags.end(), choice.flags.begin(), choice.flags.end());
      }
    }
    candidates = std::move(longer);
  }
  return candidates;
}

}  // namespace heddle::cli
