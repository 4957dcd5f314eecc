#include "fuzz/trial.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <set>

#include "fuzz/determinacy.hpp"
#include "heddle/import.hpp"
#include "heddle/lint.hpp"
#include "heddle/text.hpp"
#include "heddle/verify.hpp"
#include "waves.hpp"

namespace heddle::fuzz {
namespace {

using enum Verdict::Kind;

constexpr auto kKindNames = std::to_array<std::string_view>(
    {"passed", "invalid", "refused", "miscompiled", "reported", "crashed", "hung", "accepted"});

Verdict guarded(const std::function<Verdict()>& attempt) {
  try {
    return attempt();
  } catch (const InternalError& error) {
    return {Crashed, error.message()};
  } catch (const Fault& error) {
    return {Reported, error.message()};
  } catch (const Error& error) {
    return {Refused, error.message()};
  } catch (const std::exception& error) {
    return {Crashed, error.what()};
  }
}

Verdict compared(const Subject& subject, const runtime::Arrays& got) {
  std::string mismatch = difference(subject.example, got, subject.want);
  if (mismatch.empty()) return {};
  if (is_determinate(subject.graph, subject.example, subject.want)) return {Miscompiled, std::move(mismatch)};
  return {Invalid, "its result depends on something that the language leaves open: " + mismatch};
}

// A transformed kernel may take many more steps, as when tiles have become scalars.
Verdict compared(const Subject& subject, const Graph& transformed) {
  try {
    verify(transformed);
  } catch (const Error& error) {
    return {Crashed, "the graph is broken: " + error.message()};
  }
  Case patient = subject.example;
  patient.reference_step_limit = patient.step_limit;
  return compared(subject, run_reference(transformed, patient));
}

// Assembly must print, and lint's fix must keep the meaning of a kernel that is right.
Verdict try_other_outputs(const Subject& subject, const Target& target) {
  compile_to_assembly(subject.graph, target);
  if (subject.graph.sync != Sync::Manual) return {};
  lint(subject.graph, target);
  return compared(subject, fix_barriers(subject.graph, target));
}

Device device_for(const Setup& setup, const Case& example) {
  return setup.target != nullptr ? Device::simulator(*setup.target, {example.step_limit, 1}) : Device::gpu();
}

std::string_view shuffle_option(ShufflePolicy policy) {
  if (policy == ShufflePolicy::Auto) return "";
  return policy == ShufflePolicy::Always ? " --shuffle always" : " --shuffle never";
}

std::string tuning_options(const Tuning& tuning) {
  std::string words;
  if (tuning.stages != Tuning::kAuto) words += fmt::format(" --stages {}", tuning.stages);
  if (tuning.band != Tuning::kAuto) words += fmt::format(" --band {}", tuning.band);
  if (tuning.direct) words += " --direct";
  return tuning.tma ? words + " --tma" : words;
}

Verdict run_and_compare(const Subject& subject, const Device& device, const LoadedKernel& kernel) {
  const runtime::Outcome outcome = runtime::run(device, kernel, subject.example.inputs);
  if (!outcome.report.warnings.empty()) return {Reported, outcome.report.warnings[0]};
  return compared(subject, outcome.tensors);
}

/// Where a round trip that ends on `target` begins.
const Target& ptx_target_for(const Target* target) {
  return target != nullptr && target->family == Target::Family::Ptx ? *target : Target::named("sm_80");
}

// A scatter's stores may meet, since they are one statement. Its PTX no longer says so.
void restore_statements(Graph& imported, std::span<const Origin> origins) {
  for (Node& node : imported.control.nodes) {
    const auto next = std::ranges::upper_bound(origins, node.place.line, {}, &Origin::position);
    if (node.as<ops::Store>() && next != origins.begin()) node.place.statement = std::prev(next)->statement;
  }
}

Verdict try_round_trip(const Subject& subject, const Setup& setup) {
  const Device device = device_for(setup, subject.example);
  const Target& target = device.target();
  CompileOptions first = options_for(setup, subject.example);
  first.shuffles = ShufflePolicy::Never;  // so that they are left to find in the imported kernel
  Kernel kernel = compile(subject.graph, ptx_target_for(&target), first);
  if (kernel.code.bytes.find("wgmma") != std::string::npos || !kernel.layout.tensor_maps.empty())
    kernel = compile(subject.graph, Target::named("sm_80"), first);  // the importer refuses those
  std::string& text = kernel.code.bytes;
  const bool has_matrices = text.find("mma.sync") != std::string::npos;
  if (target.family != Target::Family::Ptx &&
      (has_matrices || kernel.code.resources.shared_bytes > target.shared_bytes)) {
    return {};
  }
  // Most kernels that are imported leave the workgroup's size to the launch.
  if (setup.specialize == runtime::Specialize::None) text.replace(text.find(".reqntid"), 4, ".max");

  Graph imported = import_ptx(text, "kernel.ptx");
  restore_statements(imported, kernel.code.origins);
  const uint32_t dynamic_shared_bytes = kernel.code.dynamic_shared_bytes;
  kernel.target = target;
  kernel.code =
      compile(imported, target, {.shuffles = setup.shuffles, .verify_each = setup.verify_each}).code;
  kernel.code.dynamic_shared_bytes = dynamic_shared_bytes;
  return run_and_compare(subject, device, device.load(kernel));
}

using Attempt = std::function<Verdict(const Subject&)>;

/// A kernel with wave operations may have another right result for each wave size. Null stands for the GPU.
Attempt for_waves_of(const Target* target, Attempt attempt) {
  return [target, attempt = std::move(attempt)](const Subject& subject) {
    if (subject.graph.wave_size != 0 || !has_wave_operations(subject.graph)) return attempt(subject);
    Subject tied{subject.example, subject.graph};
    tie_to_waves(tied.graph, target != nullptr ? target->wave_size : Device::gpu().target().wave_size);
    try {
      tied.want = run_reference(tied.graph, tied.example);
    } catch (const Fault& fault) {
      return Verdict{Invalid, fault.message()};
    }
    return attempt(tied);
  };
}

/// A graph that names no wave size must be right for all.
Verdict compared_for_each_wave_size(const Subject& subject, const Graph& graph) {
  std::set<uint32_t> tried;
  for (const Target& target : Target::all()) {
    const uint32_t size = target.wave_size;
    if ((graph.wave_size != 0 && graph.wave_size != size) || !tried.insert(size).second) continue;
    Graph tied = graph;
    tie_to_waves(tied, size);
    Verdict verdict = for_waves_of(&target, [&](const Subject& of) { return compared(of, tied); })(subject);
    if (verdict.kind == Passed) continue;
    verdict.message = fmt::format("with waves of {}, {}", size, verdict.message);
    return verdict;
  }
  return {};
}

std::vector<std::string> steps_for(Sync sync, const Target& target) {
  std::vector<std::string> names;
  Graph empty = parse("kernel k() grid(1) threads(1) {}");
  empty.sync = sync;
  lower(empty, target,
        {.after_each = [&](std::string_view name, const Graph&) { names.emplace_back(name); }});
  return names;
}

/// Any kernel takes these steps, or some of them.
const std::vector<std::string>& pipeline_steps() {
  static const std::vector<std::string> steps = steps_for(Sync::Manual, Target::named("gfx942"));
  return steps;
}

/// The place of one of the pipeline's steps among a kernel's own, if it is there.
std::optional<size_t> place_among(const std::vector<std::string>& own, size_t step) {
  size_t place = 0;
  const auto comes_next = [&](size_t i) { return place < own.size() && own[place] == pipeline_steps()[i]; };
  for (size_t i = 0; i < step; ++i) place += comes_next(i) ? 1 : 0;
  return comes_next(step) ? std::optional(place) : std::nullopt;
}

Verdict lower_partly(const Subject& subject, const Setup& setup, size_t last_step) {
  const Device device = device_for(setup, subject.example);
  const std::optional<size_t> place = place_among(steps_for(subject.graph.sync, device.target()), last_step);
  if (!place) return {};
  struct Enough {};
  CompileOptions options = options_for(setup, subject.example);
  options.after_each = [left = *place](std::string_view, const Graph&) mutable {
    if (left-- == 0) throw Enough{};
  };
  Graph graph = subject.graph;
  try {
    lower(graph, device.target(), options);
  } catch (const Enough&) {
    return compared(subject, graph);
  }
  throw InternalError("the pipeline has fewer steps for this kernel than for an empty one");
}

}  // namespace

std::string_view name_of(Verdict::Kind kind) { return kKindNames[static_cast<size_t>(kind)]; }

std::string Verdict::cause() const {
  constexpr size_t kTellingWords = 6;
  std::string text(name_of(kind));
  if (kind == Miscompiled) return text;
  size_t words = 0;
  bool is_quoted = false;  // as an instruction is, whose operands may look like words
  for (size_t begin = 0, end = 0; begin < message.size() && words < kTellingWords; begin = end + 1) {
    end = std::min(message.find(' ', begin), message.size());
    std::string word = message.substr(begin, end - begin);
    if (std::ranges::count(word, '`') % 2 != 0) is_quoted = !is_quoted;
    if (is_quoted) continue;
    if (word.ends_with(',') || word.ends_with(':')) word.pop_back();
    if (word.size() < 3 || !std::ranges::all_of(word, [](unsigned char c) { return std::isalpha(c); }))
      continue;
    text += " " + word;
    ++words;
  }
  return text;
}

Reply Verdict::encode() const {
  return {static_cast<char>('0' + static_cast<int>(kind)) + message, Reply::End::Returned, kind == Reported};
}

Verdict Verdict::decode(const Reply& reply) {
  if (reply.end != Reply::End::Returned)
    return {reply.end == Reply::End::Crashed ? Crashed : Hung, reply.text};
  return {static_cast<Kind>(reply.text.at(0) - '0'), reply.text.substr(1)};
}

CompileOptions options_for(const Setup& setup, const Case& example) {
  return {.known = runtime::specialization_for(example.inputs, setup.specialize),
          .shuffles = setup.shuffles,
          .tuning = setup.tuning,
          .verify_each = setup.verify_each};
}

Trial compiling(const Setup& setup) {
  Trial trial;
  trial.options =
      fmt::format("{} --specialize {}{}{}{}",
                  setup.target != nullptr ? fmt::format("--target {}", setup.target->name) : "--on gpu",
                  name_of(setup.specialize), shuffle_option(setup.shuffles), tuning_options(setup.tuning),
                  setup.verify_each ? " --verify-each" : "");
  trial.run = for_waves_of(setup.target, [setup](const Subject& subject) {
    const Device device = device_for(setup, subject.example);
    if (setup.verify_each) {
      Verdict verdict = try_other_outputs(subject, device.target());
      if (verdict.kind != Passed) return verdict;
    }
    return run_and_compare(subject, device, device.load(subject.graph, options_for(setup, subject.example)));
  });
  for (size_t step = 0; step < pipeline_steps().size(); ++step) {
    trial.steps.emplace_back(pipeline_steps()[step],
                             for_waves_of(setup.target, [setup, step](const Subject& subject) {
                               return lower_partly(subject, setup, step);
                             }));
  }
  trial.steps.emplace_back(setup.target == nullptr                          ? "gpu"
                           : setup.target->family == Target::Family::Amdgpu ? "amdgpu"
                                                                            : "ptx",
                           trial.run);
  return trial;
}

Trial round_tripping(const Setup& setup) {
  const auto trip = [](const Setup& how) {
    return for_waves_of(&ptx_target_for(how.target),
                        [how](const Subject& subject) { return try_round_trip(subject, how); });
  };
  Setup first = setup;
  first.target = &ptx_target_for(setup.target);
  Trial trial = {compiling(setup).options + " --round-trip", trip(setup), compiling(first).steps};
  trial.steps.emplace_back("import", trip(first));
  if (setup.target != first.target)
    trial.steps.emplace_back(setup.target == nullptr ? "gpu" : "carry_over", trial.run);
  return trial;
}

Trial transforming(std::function<void(Graph&)> transform) {
  return {"", [transform = std::move(transform)](const Subject& subject) {
            Graph graph = subject.graph;
            transform(graph);
            const bool has_waves = has_wave_operations(subject.graph) || has_wave_operations(graph);
            return has_waves ? compared_for_each_wave_size(subject, graph) : compared(subject, graph);
          }};
}

Verdict attempt(const Trial& trial, const Subject& subject) {
  return guarded([&] { return trial.run(subject); });
}

Verdict judge(const Case& example, std::span<const Trial> trials) {
  Subject subject{example};
  Verdict verdict = guarded([&] {
    subject.graph = parse(example.text);
    subject.want = run_reference(subject.graph, example);
    return Verdict{};
  });
  if (verdict.kind == Refused || verdict.kind == Reported) verdict.kind = Invalid;
  for (const Trial& trial : trials) {
    if (verdict.kind == Passed) verdict = attempt(trial, subject);
  }
  return verdict;
}

Verdict judge_isolated(const Case& example, std::span<const Trial> trials, const Isolation& isolation) {
  Verdict verdict;
  run_isolated(
      1, isolation, [&](uint64_t) { return judge(example, trials).encode(); },
      [&](uint64_t, const Reply& reply) {
        verdict = Verdict::decode(reply);
        return false;
      });
  return verdict;
}

std::string blame(const Case& example, const Trial& trial, const Isolation& isolation) {
  std::string name;
  run_isolated(
      trial.steps.size(), isolation,
      [&](uint64_t step) { return judge(example, std::array{Trial{"", trial.steps[step].second}}).encode(); },
      [&](uint64_t step, const Reply& reply) {
        name = trial.steps[step].first;
        return Verdict::decode(reply).kind == Passed;
      });
  return name;
}

}  // namespace heddle::fuzz
