#include "cli/build.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include "cli/check.hpp"
#include "cli/steps.hpp"
#include "runtime/driver.hpp"

namespace heddle::cli {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// With nothing to launch, a tensor may be given by its address: only the alignment matters.
std::optional<uint64_t> address_in(const std::string& text) {
  if (text.find_first_not_of("0123456789abcdefABCDEFxX") != std::string::npos || text[0] > '9')
    return std::nullopt;
  return runtime::parse_scalar(text, u64).bits;
}

std::vector<std::string> names_with(const Kernel& kernel, ArgumentUse use) {
  std::vector<std::string> names;
  for (size_t i = 0; i < kernel.uses.size(); ++i) {
    if (kernel.uses[i] == use) names.push_back(kernel.signature.parameters()[i].name);
  }
  return names;
}

Json arguments_of(const Kernel& kernel) {
  std::vector<Json> slots;
  slots.reserve(kernel.layout.slots.size());
  for (const ArgumentLayout::Slot& slot : kernel.layout.slots) {
    slots.push_back(Json().set("name", slot.name).set("type", name_of(slot.type)).set("offset", slot.offset));
  }
  return Json()
      .set("device", names_with(kernel, ArgumentUse::Device))
      .set("launch", names_with(kernel, ArgumentUse::Launch))
      .set("never_referenced", never_referenced(kernel))
      .set("layout", slots)
      .set("bytes", kernel.layout.bytes);
}

Device open(const Options& options, const Target& target, bool takes_any_gpu) {
  if (options.on == "reference") return Device::reference(simulator_options(options));
  try {
    if (options.on != "sim") {
      Device device = options.on == "gpu" ? Device::gpu() : Device::open();
      if (device.is_gpu() && (takes_any_gpu || device.runs(target))) return device;
      if (options.on == "gpu" && !takes_any_gpu)
        throw Error(fmt::format("the GPU is {}, which cannot run code for {}", device.name(), target.name));
    }
  } catch (const runtime::UnknownGpu& error) {
    if (options.on == "gpu") throw;
    // With a target asked for, this is one more GPU that does not fit it.
    if (takes_any_gpu) throw Error(fmt::format("{}\n`--on sim` runs a simulator", error.message()));
  }
  return Device::simulator(target, simulator_options(options));
}

}  // namespace

double median_of(std::vector<double> samples) {
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

std::vector<std::string> never_referenced(const Kernel& kernel) {
  const std::optional<Foreign>& foreign = kernel.signature.foreign();
  if (!foreign) return names_with(kernel, ArgumentUse::Never);
  std::vector<bool> is_read(kernel.layout.bytes);
  for (const ArgumentLayout::Slot& slot : kernel.layout.slots)
    std::fill_n(is_read.begin() + slot.offset, size_of(slot.type), true);
  std::vector<std::string> names;
  for (size_t i = 0; i < foreign->parameters.size(); ++i) {
    const auto first = is_read.begin() + foreign->parameters[i].offset,
               last = first + foreign->parameters[i].bytes;
    for (auto end = first, begin = first; (begin = std::find(end, last, false)) != last;) {
      end = std::find(begin, last, true);
      names.push_back(begin == first && end == last
                          ? fmt::format("arg{}", i)
                          : fmt::format("arg{}[{}:{}]", i, begin - first, end - first));
    }
  }
  return names;
}

const Target& target_of(const Options& options) {
  return Target::named(options.target.empty() ? "gfx942" : options.target);
}

const Target& target_for(const Options& options, const Graph& graph) {
  const Target& usual = target_of(options);
  if (!options.target.empty() || usual.wave_size == graph.wave_size) return usual;
  const auto targets = Target::all();
  const auto fitting = std::ranges::find(targets, graph.wave_size, &Target::wave_size);
  return fitting != targets.end() ? *fitting : usual;
}

SimulatorOptions simulator_options(const Options& options) { return {.step_limit = options.step_limit}; }

Device open_device(const Options& options, const Target& target) { return open(options, target, false); }

Device open_any_device(const Options& options, const Target& target) {
  return open(options, target, options.target.empty());
}

ShufflePolicy shuffle_policy(const Options& options) {
  if (options.shuffle == "auto") return ShufflePolicy::Auto;
  return options.shuffle == "always" ? ShufflePolicy::Always : ShufflePolicy::Never;
}

CompileOptions compile_options(const Options& options, const runtime::Inputs& inputs) {
  return {.known = runtime::specialization_for(inputs, runtime::specialize_named(options.specialize)),
          .shuffles = shuffle_policy(options),
          .tuning = options.tuning,
          .verify_each = options.verify_each};
}

CompileOptions compile_options(const Options& options, const Source& source) {
  return compile_options(options, inputs_given(options, source));
}

runtime::Inputs inputs_given(const Options& options, const Source& source) {
  if (options.arguments.empty()) return {};
  if (source.is_foreign())
    throw UsageError("an imported kernel must serve every launch, so only `run` takes its arguments");
  const Signature signature(source.graph(options));
  std::vector<std::string> words;
  std::map<std::string, uint64_t> addresses;
  for (const std::string& word : options.arguments) {
    const auto [name, text] = runtime::split_assignment(word);
    const bool is_tensor = signature.parameters()[signature.index_of(name)].is_tensor;
    if (const std::optional<uint64_t> address = is_tensor ? address_in(text) : std::nullopt) {
      addresses[name] = *address;
    } else {
      words.push_back(word);
    }
  }
  runtime::Inputs inputs = runtime::parse_inputs(signature, words);
  runtime::imply_scalars(signature, inputs);
  // As an offset from memory that has no name, an address is aligned just when it should be.
  for (const auto& [name, address] : addresses) inputs[name] = runtime::Overlay{{}, address};
  return inputs;
}

Build build(const Options& options, const Source& source, const Target& target, CompileOptions how) {
  StepWatcher watcher(options, how);
  std::vector<double> times;
  for (;;) {
    const Clock::time_point start = Clock::now();
    watcher.start();
    Graph graph = source.graph(options);
    watcher.finish("parse", graph);
    Kernel kernel = compile(std::move(graph), target, how);
    times.push_back(seconds_since(start));
    if (times.size() < options.repeat) continue;
    watcher.report();
    return {std::move(kernel), median_of(std::move(times))};
  }
}

std::string summary_of(const Build& build) {
  const Kernel& kernel = build.kernel;
  const Resources& used = kernel.code.resources;
  const std::string registers =
      kernel.target.family == Target::Family::Amdgpu
          ? fmt::format("{} vector and {} scalar registers", used.vector_registers, used.scalar_registers)
          : fmt::format("{} registers before ptxas", used.vector_registers);
  const std::string spills =
      used.spilled_bytes != 0 ? fmt::format(", {} bytes spilled", used.spilled_bytes) : "";
  return fmt::format("{} for {}: compiled in {:.2f} ms, {}{}, {} bytes of shared memory",
                     kernel.signature.name(), kernel.target.name, build.seconds * 1e3, registers, spills,
                     used.shared_bytes);
}

Json report_of(const Remarks& remarks) {
  std::vector<Json> items;
  items.reserve(remarks.size());
  for (const Remark& remark : remarks) {
    items.push_back(Json()
                        .set("transform", remark.transform)
                        .set("line", remark.place.line)
                        .set("column", remark.place.column)
                        .set("text", remark.text));
  }
  return items;
}

Json report_of(const Counters& counted) {
  return Json()
      .set("workgroups", counted.workgroups)
      .set("barriers", counted.barriers)
      .set("instructions", counted.instructions)
      .set("global_load_bytes", counted.global_load_bytes)
      .set("memory_transactions", counted.memory_transactions)
      .set("bank_conflicts", counted.bank_conflicts);
}

Json report_of(const Build& build) { return report_of(build.kernel).set("compile_seconds", build.seconds); }

Json report_of(const Kernel& kernel) {
  const Resources& used = kernel.code.resources;
  const Dim3& threads = kernel.signature.threads();
  return Json()
      .set("kernel", kernel.signature.name())
      .set("entry", kernel.code.entry)
      .set("target", kernel.target.name)
      .set("code_bytes", kernel.code.bytes.size())
      .set("threads", std::vector(threads.begin(), threads.end()))
      .set("resources", Json()
                            .set("vector_registers", used.vector_registers)
                            .set("scalar_registers", used.scalar_registers)
                            .set("spilled_bytes", used.spilled_bytes)
                            .set("shared_bytes", used.shared_bytes)
                            .set("dynamic_shared_bytes", kernel.code.dynamic_shared_bytes))
      .set("arguments", arguments_of(kernel))
      .set("idempotence", report_of(kernel.contract))
      .set("remarks", report_of(kernel.remarks));
}

}  // namespace heddle::cli
