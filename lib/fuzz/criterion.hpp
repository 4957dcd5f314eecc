// What makes a kernel interesting: the meaning of `--test`.
#pragma once

#include <memory>
#include <optional>

#include "fuzz/trial.hpp"
#include "runtime/files.hpp"

namespace heddle::fuzz {

struct CriterionOptions {
  std::string test;  // miscompiled, crashes, contracts, valid, a command with {} in it, or "" for any failure
  std::vector<const Target*> targets;  // none for all
  bool on_gpu = false;
  std::optional<runtime::Specialize> specialize;
  bool verify_each = false;
  ShufflePolicy shuffles = ShufflePolicy::Auto;
  Tuning tuning;
  bool round_trip = false;
};

class Criterion {
 public:
  /// Throws an Error for a test that is neither a known word nor a command.
  explicit Criterion(CriterionOptions options);

  /// One for each target, with the compile options that are not fixed drawn from `seed`. With no seed, one
  /// for each target and each choice.
  std::vector<Trial> trials(std::optional<uint64_t> seed) const;

  /// Passed, unless a trial's verdict is wanted or the kernel is invalid.
  Verdict verdict(const Case& example, std::span<const Trial> trials) const;
  /// A generated kernel is meant to be valid and within the limits, so more is wrong with one of those.
  bool wants(const Verdict& verdict, bool is_generated) const;
  /// Whether what it wants are faults in Heddle.
  bool seeks_faults() const { return test_ != Test::Valid && test_ != Test::Command; }

  /// The first trial that gives a wanted verdict alone, each in a process of its own. Failing that, the first
  /// that does not pass, if any. The trial is empty where the verdict needs none.
  std::pair<Trial, Verdict> single_out(const Case& example, std::span<const Trial> trials, bool is_generated,
                                       const Isolation& isolation) const;

 private:
  enum class Test : uint8_t { AnyFailure, Miscompiled, Crashes, Contracts, Valid, Command };

  Verdict run_command(const Case& example) const;

  CriterionOptions options_;
  Test test_ = Test::Command;
  std::optional<runtime::ScratchFolder> scratch_;  // for a command's files
};

/// The word as a shell reads it back.
std::string shell_word(const std::string& word);

}  // namespace heddle::fuzz
