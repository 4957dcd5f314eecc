// Watching the pipeline: --time-passes, --print-after and --dot-after. All write to standard error.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "cli/options.hpp"
#include "heddle/compile.hpp"

namespace heddle::cli {

/// Over several compiles of one kernel, it times all and prints the graphs of the first.
class StepWatcher {
 public:
  /// Has `how` call it, if the options ask for anything.
  StepWatcher(const Options& options, CompileOptions& how);
  StepWatcher(const StepWatcher&) = delete;
  StepWatcher& operator=(const StepWatcher&) = delete;

  /// Before each compile.
  void start();
  void finish(std::string_view step, const Graph& graph);
  /// Prints the median times, and names the steps that were asked for and did not run.
  void report() const;

 private:
  using Clock = std::chrono::steady_clock;
  struct Step {
    std::string name;
    std::vector<double> seconds;
  };

  const Options& options_;
  std::vector<Step> steps_;
  size_t next_ = 0;
  Clock::time_point last_;
};

}  // namespace heddle::cli
