// Ways to try a kernel, and what they find.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "fuzz/case.hpp"
#include "fuzz/isolate.hpp"

namespace heddle::fuzz {

struct Verdict {
  enum class Kind : uint8_t {
    Passed,
    Invalid,      // it does not parse, faults in the reference, or has no one right result
    Refused,      // the compiler gave an ordinary error, as it does past a target's limits
    Miscompiled,  // the result is not the reference's
    Reported,     // a simulator, a GPU, or after a transform the reference, found a fault
    Crashed,      // an internal error, a stray exception or a signal
    Hung,
    Accepted,  // by the user's command
  };
  Kind kind = Kind::Passed;
  std::string message;

  /// What verdicts with one cause have in common: the kind, and the message without its names and numbers.
  std::string cause() const;
  Reply encode() const;
  static Verdict decode(const Reply& reply);
};
std::string_view name_of(Verdict::Kind kind);

/// A valid kernel and its right result.
struct Subject {
  const Case& example;
  Graph graph;
  runtime::Arrays want;
};

/// One way to try a kernel.
struct Trial {
  std::string options;  // of `heddle fuzz`, that choose it
  std::function<Verdict(const Subject&)> run;
  /// Trials of ever longer beginnings of this one, each named by its last step. May be empty.
  std::vector<std::pair<std::string, std::function<Verdict(const Subject&)>>> steps;
};

struct Setup {
  const Target* target = nullptr;  // null for the GPU
  runtime::Specialize specialize = runtime::Specialize::None;
  bool verify_each = false;
  ShufflePolicy shuffles = ShufflePolicy::Auto;
  Tuning tuning;
};
CompileOptions options_for(const Setup& setup, const Case& example);
/// Compiles, runs, and compares with the reference.
Trial compiling(const Setup& setup);
/// The same by way of PTX, which is imported and compiled again, and launched as the first would have been.
Trial round_tripping(const Setup& setup);
/// Runs the reference after a transform.
Trial transforming(std::function<void(Graph&)> transform);

/// Runs a trial, and makes a verdict of whatever it throws.
Verdict attempt(const Trial& trial, const Subject& subject);
/// Runs the reference, and then the trials until one does not pass. Gives its verdict.
Verdict judge(const Case& example, std::span<const Trial> trials);
/// The same in a process of its own.
Verdict judge_isolated(const Case& example, std::span<const Trial> trials, const Isolation& isolation);

/// The name of the first of a trial's steps that does not pass, or "" where it has none.
std::string blame(const Case& example, const Trial& trial, const Isolation& isolation);

}  // namespace heddle::fuzz
