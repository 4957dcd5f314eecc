// Tries many kernels, and keeps those that are interesting.
#pragma once

#include <map>
#include <set>

#include "fuzz/criterion.hpp"
#include "fuzz/reduce.hpp"

namespace heddle::fuzz {

struct KernelFile {
  std::string path;
  std::string kernel;  // which one, where the file holds several

  std::string name() const { return kernel.empty() ? path : path + ":" + kernel; }
};

struct Campaign {
  uint64_t generate = 0;  // so many random kernels, or else `files`
  uint64_t seed = 0;
  std::optional<Modes> modes;
  std::vector<KernelFile> files;
  std::function<Case(const KernelFile&)> load;
  std::set<std::string> excluded;  // by a kernel's name, or a file's path or name

  CriterionOptions criterion;
  Isolation isolation;
  bool reduce = false;
  bool reduce_dimensions = false;
  std::string output;  // a folder, made when the first finding is
  std::string log;     // a file, or none
};

struct Tally {
  uint64_t total = 0;    // that are to be tried
  uint64_t kernels = 0;  // tried, those in the log included
  uint64_t resumed = 0;  // from the log
  uint64_t interesting = 0;
  std::vector<std::string> invalid;                        // "NAME: why", of those that were passed over
  std::map<std::string, std::vector<std::string>> groups;  // the kernels' names, by the folder of their cause
  std::map<uint32_t, uint64_t> sizes;  // how many generated kernels had each number of statements
  bool seeks_faults = false;

  uint32_t median_statements() const;
};

/// `progress` is called after each kernel.
Tally run_campaign(const Campaign& campaign, const std::function<void(const Tally&)>& progress = {});

/// Shrinks a case for which a trial, which may be empty, gave a wanted verdict.
Case reduce_finding(Case example, const Criterion& criterion, const Trial& trial, const Verdict& verdict,
                    const ReduceOptions& options);

}  // namespace heddle::fuzz
