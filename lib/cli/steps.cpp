#include "cli/steps.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "cli/build.hpp"
#include "heddle/serialize.hpp"
#include "heddle/text.hpp"

namespace heddle::cli {
namespace {

constexpr std::string_view kEveryStep = "all";

bool is_among(const std::vector<std::string>& chosen, std::string_view step) {
  return std::ranges::any_of(chosen,
                             [&](const std::string& name) { return name == step || name == kEveryStep; });
}

}  // namespace

StepWatcher::StepWatcher(const Options& options, CompileOptions& how) : options_(options) {
  if (options.time_passes || !options.print_after.empty() || !options.dot_after.empty())
    how.after_each = [this](std::string_view step, const Graph& graph) { finish(step, graph); };
}

void StepWatcher::start() {
  next_ = 0;
  last_ = Clock::now();
}

void StepWatcher::finish(std::string_view step, const Graph& graph) {
  const double seconds = std::chrono::duration<double>(Clock::now() - last_).count();
  if (next_ == steps_.size()) {
    steps_.push_back({std::string(step)});
    if (is_among(options_.print_after, step)) fmt::print(stderr, "# after {}\n{}", step, to_text(graph));
    if (is_among(options_.dot_after, step)) fmt::print(stderr, "// after {}\n{}", step, to_dot(graph));
  }
  steps_[next_++].seconds.push_back(seconds);
  last_ = Clock::now();
}

void StepWatcher::report() const {
  const auto name_missing = [&](const std::vector<std::string>& chosen, std::string_view comment) {
    for (const std::string& name : chosen) {
      if (name != kEveryStep && std::ranges::count(steps_, name, &Step::name) == 0)
        fmt::print(stderr, "{} {} did not run\n", comment, name);
    }
  };
  name_missing(options_.print_after, "#");
  name_missing(options_.dot_after, "//");
  if (!options_.time_passes) return;
  for (const Step& step : steps_)
    fmt::print(stderr, "{:>9.3f} ms  {}\n", median_of(step.seconds) * 1e3, step.name);
}

}  // namespace heddle::cli
