#include "fuzz/criterion.hpp"

#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>

#include "fuzz/contracts.hpp"
#include "fuzz/random.hpp"

namespace heddle::fuzz {

using enum Verdict::Kind;

std::string shell_word(const std::string& word) {
  const bool is_plain =
      word.find_first_not_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./=") ==
      std::string::npos;
  if (is_plain && !word.empty()) return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

Criterion::Criterion(CriterionOptions options) : options_(std::move(options)) {
  const std::string& test = options_.test;
  if (test.empty()) test_ = Test::AnyFailure;
  if (test == "miscompiled") test_ = Test::Miscompiled;
  if (test == "crashes") test_ = Test::Crashes;
  if (test == "contracts") test_ = Test::Contracts;
  if (test == "valid") test_ = Test::Valid;
  if (test_ == Test::Contracts && options_.on_gpu)
    throw Error("only a simulator can say which bytes a launch touches");
  if (options_.on_gpu) options_.targets = {nullptr};
  if (options_.targets.empty()) {
    for (const Target& target : Target::all()) options_.targets.push_back(&target);
  }
  if (test_ != Test::Command) return;

  if (test.find("{}") == std::string::npos) {
    throw Error(fmt::format(
        "'{}' is not miscompiled, crashes, contracts or valid, nor a command with {{}} for the kernel's file",
        test));
  }
  scratch_.emplace();
}

std::vector<Trial> Criterion::trials(std::optional<uint64_t> seed) const {
  using enum runtime::Specialize;
  if (!seeks_faults()) return {};
  Random random(~seed.value_or(0));
  std::vector<Trial> list;
  for (const Target* target : options_.targets) {
    std::vector<runtime::Specialize> levels{None, Alignment, Values};
    if (seed) levels = {random.one_of({None, None, None, Alignment, Values})};
    if (options_.specialize) levels = {*options_.specialize};
    const bool verify_each = options_.verify_each || (seed && random.percent(10));
    for (const runtime::Specialize level : levels) {
      const Setup setup = {target, level, verify_each, options_.shuffles, options_.tuning};
      const auto make_trial = test_ == Test::Contracts ? auditing
                              : options_.round_trip    ? round_tripping
                                                       : compiling;
      list.push_back(make_trial(setup));
    }
  }
  return list;
}

bool Criterion::wants(const Verdict& verdict, bool is_generated) const {
  switch (verdict.kind) {
    case Passed: return false;
    case Invalid:
    case Refused: return test_ == Test::AnyFailure && is_generated;
    case Miscompiled:
    case Reported: return test_ != Test::Crashes && seeks_faults();
    case Crashed:
    case Hung: return test_ != Test::Miscompiled && seeks_faults();
    case Accepted: return true;
  }
  return false;
}

Verdict Criterion::run_command(const Case& example) const {
  constexpr int kNotExecutable = 126;
  constexpr int kNotFound = 127;
  if (!scratch_) throw InternalError("a command has no folder for its files");
  const std::string file = *scratch_ / fmt::format("{}/kernel.hed", getpid());
  save(example, file);
  std::string command = options_.test;
  const std::string word = shell_word(file);
  for (size_t at = 0; (at = command.find("{}", at)) != std::string::npos; at += word.size())
    command.replace(at, 2, word);
  // NOLINTNEXTLINE(bugprone-command-processor): the test is the user's own shell command
  const int status = std::system(fmt::format("({}\n) >/dev/null 2>&1", command).c_str());
  if (WEXITSTATUS(status) == kNotFound) return {Invalid, "the shell cannot find the test's program"};
  if (WEXITSTATUS(status) == kNotExecutable) return {Invalid, "the shell cannot execute the test's program"};
  return {status == 0 ? Accepted : Passed};
}

Verdict Criterion::verdict(const Case& example, std::span<const Trial> trials) const {
  if (test_ == Test::Command) return run_command(example);
  // A refusal, or a failure that is not wanted, must not hide one that is, on a later target.
  Verdict refusal;
  std::vector<Trial> filtered;
  for (const Trial& trial : trials) {
    filtered.push_back({trial.options, [&](const Subject& subject) {
                          const Verdict found = attempt(trial, subject);
                          if (found.kind == Refused && refusal.kind == Passed) refusal = found;
                          return found.kind == Invalid || wants(found, false) ? found : Verdict{};
                        }});
  }
  Verdict found = judge(example, filtered);
  if (found.kind != Passed) return found;
  return test_ == Test::Valid ? Verdict{Accepted} : refusal;
}

std::pair<Trial, Verdict> Criterion::single_out(const Case& example, std::span<const Trial> trials,
                                                bool is_generated, const Isolation& isolation) const {
  // The first task has no trial: the reference itself may be what fails.
  std::pair<Trial, Verdict> found;
  run_isolated(
      trials.size() + 1, isolation,
      [&](uint64_t i) {
        return verdict(example, i == 0 ? trials.first(0) : trials.subspan(i - 1, 1)).encode();
      },
      [&](uint64_t i, const Reply& reply) {
        const Verdict each = Verdict::decode(reply);
        const bool is_wanted = wants(each, is_generated);
        if (is_wanted || found.second.kind == Passed) found = {i == 0 ? Trial{} : trials[i - 1], each};
        return !is_wanted && (i > 0 || each.kind == Passed);
      });
  return found;
}

}  // namespace heddle::fuzz
