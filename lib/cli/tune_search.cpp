// A candidate passes two comparisons. The reference must give the same results with its compile-time integers
// as with the kernel's own, or they changed its meaning. Then its code must give what the reference does, or
// Heddle has a bug. The reference finds every fault, so no candidate that would hang reaches a GPU.
#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "cli/build.hpp"
#include "cli/tune.hpp"
#include "runtime/job.hpp"
#include "waves.hpp"

namespace heddle::cli {
namespace {

using runtime::Arrays;
using runtime::Inputs;

std::string first_line(const Error& error) {
  const std::string text = error.what();
  return text.substr(0, text.find('\n'));
}

Inputs inputs_for(const Signature& signature, const std::vector<std::string>& words, uint64_t seed) {
  Inputs inputs = runtime::parse_inputs(signature, words);
  runtime::complete(signature, inputs, seed);
  return inputs;
}

/// The launch's words, with those of --verify-at in place of the same names.
std::vector<std::string> words_to_verify(const Options& options) {
  std::set<std::string> replaced;
  for (const std::string& word : options.verify_at) replaced.insert(runtime::split_assignment(word).first);
  std::vector<std::string> words = options.verify_at;
  for (const std::string& word : options.arguments) {
    if (!replaced.contains(runtime::split_assignment(word).first)) words.push_back(word);
  }
  return words;
}

/// One for each parameter, and 0 for a tensor.
std::vector<Scalar> scalars_of(const Signature& signature, const Inputs& inputs) {
  std::vector<Scalar> values(signature.parameters().size());
  for (const auto& [name, input] : inputs) {
    if (const auto* scalar = std::get_if<Scalar>(&input)) values[signature.index_of(name)] = *scalar;
  }
  return values;
}

bool has_empty_grid(const Graph& graph, std::span<const Scalar> values) {
  return std::ranges::any_of(graph.grid, [&](Expr extent) {
    Formulas formulas;
    const Formula formula = formulas.add(graph, extent);
    return formulas.evaluate(values)[formula.index].bits == 0;
  });
}

bool has_elements(const Inputs& inputs) {
  return std::ranges::any_of(inputs, [](const auto& entry) {
    const auto* array = std::get_if<runtime::Array>(&entry.second);
    return array != nullptr && array->size() != 0;
  });
}

/// Any candidate would match on an empty launch, and cost nothing.
void refuse_empty(const Graph& graph, const Signature& signature, const Inputs& inputs,
                  std::string_view launch) {
  const bool has_no_groups = has_empty_grid(graph, scalars_of(signature, inputs));
  if (!has_no_groups && has_elements(inputs)) return;
  throw Error(signature.location(),
              fmt::format("{} is empty: {}, so there is nothing to compare", launch,
                          has_no_groups ? "its grid has no workgroups" : "its tensors have no elements"));
}

/// Results can only be compared on the same inputs, so those do not grow with a candidate's integers.
void refuse_larger_tensors(const Signature& signature, const Inputs& inputs) {
  const std::vector<Scalar> values = scalars_of(signature, inputs);
  for (const Signature::Entry& tensor : signature.parameters()) {
    const auto* array = std::get_if<runtime::Array>(&inputs.at(tensor.name));
    if (array == nullptr) continue;
    const int64_t needed = signature.geometry(tensor, values).end;
    if (std::cmp_less_equal(needed, array->size())) continue;
    throw Error(
        fmt::format("it needs {1} elements of {0}, but all candidates share one {0} of {2}; pass a larger "
                    "one as {0}=FILE.npy",
                    tensor.name, needed, array->size()));
  }
}

bool is_same(const Code& a, const Code& b) {
  return a.bytes == b.bytes && a.dynamic_shared_bytes == b.dynamic_shared_bytes;
}

/// Where -D has a list of values, the kernel's own value holds.
Options without_lists(Options options) {
  std::erase_if(options.defines, [](const std::string& word) { return word.find(',') != std::string::npos; });
  return options;
}

const Target& usual_target(const Options& options, const Source& source) {
  try {
    return target_for(options, source.graph(without_lists(options)));
  } catch (const Error&) {
    return target_of(options);  // a value from a list may still make a kernel
  }
}

class Searcher {
 public:
  Searcher(const Options& options, const Source& source)
      : options_(options),
        source_(source),
        device_(open_any_device(options, usual_target(options, source))),
        target_(options.target.empty() ? device_.target() : target_of(options)),
        reference_(Device::reference(simulator_options(options))) {}

  Search run() {
    const std::vector<Candidate> candidates = candidates_of(options_, device_.is_gpu());
    Search search{choose_standard(candidates), device_.name(), std::string(target_.name), device_.is_gpu()};
    for (const Candidate& candidate : candidates) {
      Trial& trial = search.trials.emplace_back(candidate.flags);
      try {
        attempt(candidate, trial);
      } catch (const InternalError& error) {
        trial.why_skipped = first_line(error);
        trial.shows_bug = true;
      } catch (const Error& error) {
        trial.why_skipped = first_line(error);
        trial.is_repeat = !family_.refusals.insert(trial.why_skipped).second;
      }
    }
    return search;
  }

 private:
  /// What the candidates with the same compile-time integers share.
  struct Family {
    std::vector<std::string> defines;
    std::optional<Error> failure;
    std::optional<Arrays> results;  // the reference's
    std::vector<std::pair<Code, std::vector<std::string>>> tried;
    std::set<std::string> refusals;
  };

  Arrays interpret(Graph graph) const {
    tie_to_waves(graph, target_.wave_size);
    return runtime::run(reference_, reference_.load(graph), checked_).tensors;
  }

  void check_launches(const Graph& graph) const {
    const Signature signature(graph);
    const auto check = [&](const Inputs& inputs, std::string_view launch) {
      refuse_empty(graph, signature, inputs, launch);
      refuse_larger_tensors(signature, inputs);
    };
    if (measured_) check(*measured_, "the launch");
    check(checked_, measured_ ? "the launch of --verify-at" : "the launch");
  }

  /// Finds the inputs and the right results, and gives the kernel's name. The integers that have several
  /// values keep the kernel's own, unless the launch does not run with those.
  std::string choose_standard(const std::vector<Candidate>& candidates) {
    std::vector<Options> choices{without_lists(options_)};
    for (const Candidate& candidate : candidates) {
      if (candidate.options.defines != choices.back().defines) choices.push_back(candidate.options);
    }
    std::exception_ptr first_failure;
    for (const Options& choice : choices) {
      try {
        const Graph graph = source_.graph(choice);
        const Signature signature(graph);
        checked_ = inputs_for(signature, words_to_verify(options_), options_.seed);
        if (!options_.verify_at.empty()) measured_ = inputs_for(signature, options_.arguments, options_.seed);
        check_launches(graph);
        standard_ = interpret(graph);
        tolerance_ = options_.tolerance.value_or(runtime::tolerance_for(graph));
        family_ = {choice.defines, std::nullopt, standard_};
        return graph.name;
      } catch (const Error&) {
        if (!first_failure) first_failure = std::current_exception();
      }
    }
    std::rethrow_exception(first_failure);
  }

  const Arrays& right_results(const Graph& graph) {
    if (!family_.results && !family_.failure) {
      try {
        family_.results = interpret(graph);
        const std::string mismatch = runtime::compare(*family_.results, standard_, tolerance_).mismatch;
        if (!mismatch.empty()) throw Error(fmt::format("it computes something else: {}", mismatch));
      } catch (const Error& error) {
        family_.failure = error;
      }
    }
    if (family_.failure) throw Error(*family_.failure);
    return family_.results.value();
  }

  /// Says so in the trial if an earlier candidate gave this code.
  bool is_repeat(const Code& code, Trial& trial) {
    for (const auto& [other, flags] : family_.tried) {
      if (!is_same(code, other)) continue;
      trial.why_skipped = fmt::format("the same code as {}", spell(flags));
      trial.is_repeat = true;
      return true;
    }
    family_.tried.emplace_back(code, trial.flags);
    return false;
  }

  LaunchReport verify(const Kernel& kernel, const Arrays& want) const {
    const LoadedKernel loaded = device_.load(kernel);
    runtime::Outcome outcome;
    try {
      outcome = runtime::run(device_, loaded, checked_);
    } catch (const Fault& fault) {
      throw InternalError(fault.location(), fmt::format("only its code faults: {}", fault.message()));
    }
    const std::string mismatch = runtime::compare(outcome.tensors, want, tolerance_).mismatch;
    if (!mismatch.empty())
      throw InternalError(fmt::format("its result is not the reference's: {}", mismatch));
    return outcome.report;
  }

  /// A loop may get fewer than it is offered, and the default is the compiler's choice.
  uint32_t stages_in(const Code& code, const Graph& graph, CompileOptions how) const {
    for (how.tuning.stages = 1; how.tuning.stages <= Tuning::kMaxStages; ++how.tuning.stages) {
      try {
        if (is_same(code, compile(graph, target_, how).code)) return how.tuning.stages;
      } catch (const Error&) {
        continue;  // then it is not this many
      }
    }
    return 1;
  }

  /// The reference has not run this launch, so the first candidate that did stands in for it.
  LaunchReport run_full_size(const Kernel& kernel, const Inputs& inputs, const Trial& trial) {
    runtime::Outcome outcome = runtime::run(device_, device_.load(kernel), inputs);
    if (!full_size_) full_size_.emplace(spell(trial.flags), outcome.tensors);
    const std::string mismatch = runtime::compare(outcome.tensors, full_size_->second, tolerance_).mismatch;
    if (!mismatch.empty())
      throw Error(fmt::format("at full size it differs from {}: {}", full_size_->first, mismatch));
    return outcome.report;
  }

  double time_of(const Kernel& kernel, const Inputs& inputs) {
    const LoadedKernel loaded = device_.load(kernel);
    const runtime::Job& job = job_ ? *job_ : job_.emplace(device_, kernel.signature, inputs);
    return runtime::seconds_of(device_, [&] { loaded.launch_with({}, job.arguments()); });
  }

  void attempt(const Candidate& candidate, Trial& trial) {
    if (candidate.options.defines != family_.defines) family_ = {candidate.options.defines};
    const Graph graph = source_.graph(candidate.options);
    check_launches(graph);
    const Inputs& inputs = measured_ ? *measured_ : checked_;
    const CompileOptions how = compile_options(candidate.options, inputs);
    const Kernel kernel = compile(graph, target_, how);
    if (is_repeat(kernel.code, trial)) return;
    const Arrays& want = right_results(graph);
    LaunchReport report = verify(
        measured_ ? compile(graph, target_, compile_options(candidate.options, checked_)) : kernel, want);
    if (measured_) report = run_full_size(kernel, inputs, trial);

    const Dim3& threads = kernel.signature.threads();
    const runtime::Occupancy occupancy =
        runtime::occupancy_of(target_, kernel.code.resources, threads[0] * threads[1] * threads[2]);
    const double cost = report.counters ? runtime::estimate_cycles(target_, *report.counters, occupancy,
                                                                   stages_in(kernel.code, graph, how))
                                        : time_of(kernel, inputs);
    trial.measured = {cost, kernel.code.resources, occupancy, report.counters};
  }

  const Options& options_;
  const Source& source_;
  const Device device_;
  const Target& target_;
  const Device reference_;
  Inputs checked_;
  std::optional<Inputs> measured_;                           // where they are not those that are checked
  std::optional<runtime::Job> job_;                          // what every candidate is timed on
  std::optional<std::pair<std::string, Arrays>> full_size_;  // whose results, and which
  Arrays standard_;
  double tolerance_ = 0;
  Family family_;
};

}  // namespace

Search search(const Options& options, const Source& source) { return Searcher(options, source).run(); }

}  // namespace heddle::cli
