// `heddle tune`: the candidates, and what became of each.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/source.hpp"
#include "heddle/compile.hpp"
#include "runtime/occupancy.hpp"

namespace heddle::cli {

struct Candidate {
  /// The command's options, with one choice made of each list.
  Options options;
  /// Those choices and the other options that change the code, as `heddle compile` takes them.
  std::vector<std::string> flags;
};

/// Every combination, those that differ only in the pipeline's options next to each other. Throws a
/// UsageError if a list is wrong, or they are too many.
std::vector<Candidate> candidates_of(const Options& options, bool on_gpu);

/// The flags as one would type them, or "the defaults".
std::string spell(const std::vector<std::string>& flags);

struct Measurement {
  double cost = 0;  // seconds on a GPU, and else estimated cycles
  Resources resources;
  runtime::Occupancy occupancy;
  std::optional<Counters> counters;
};

struct Trial {
  std::vector<std::string> flags;
  std::optional<Measurement> measured;
  std::string why_skipped;
  bool is_repeat = false;  // of an earlier candidate's code, or of its failure
  bool shows_bug = false;  // in Heddle
};

struct Search {
  std::string kernel;
  std::string device;
  std::string target;
  bool is_timed = false;
  std::vector<Trial> trials;  // in the order of the candidates
};

Search search(const Options& options, const Source& source);

}  // namespace heddle::cli
