#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "generators/draft.hpp"
#include "heddle/error.hpp"

namespace heddle::generators {
namespace {

using Parameters = std::vector<Signature::Entry>;

Parameters::const_iterator workspace_in(const Parameters& parameters) {
  return std::ranges::find(parameters, kWorkspace, &Signature::Entry::name);
}

/// In the order of the parameters. Tensors may be missing unless they are needed, and are then null.
std::vector<Argument> in_order(const Signature& signature, const NamedArguments& arguments,
                               bool needs_tensors) {
  const Parameters& parameters = signature.parameters();
  std::vector<const Argument*> found(parameters.size());
  for (const auto& [name, value] : arguments) {
    if (name == kWorkspace && workspace_in(parameters) == parameters.end()) continue;
    if (std::exchange(found[signature.index_of(name)], &value) != nullptr)
      throw Error(fmt::format("{} was given '{}' twice", signature.name(), name));
  }
  std::vector<Argument> ordered;
  ordered.reserve(parameters.size());
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (found[i] == nullptr && (needs_tensors || !parameters[i].is_tensor))
      throw Error(fmt::format("{} was not given '{}'", signature.name(), parameters[i].name));
    ordered.push_back(found[i] != nullptr ? *found[i] : nullptr);
  }
  return ordered;
}

std::vector<LoadedKernel> load_all(const Device& device, Kernels kernels, const CompileOptions& options) {
  std::vector<LoadedKernel> loaded;
  loaded.reserve(kernels.size());
  for (Graph& graph : kernels) loaded.push_back(device.load(std::move(graph), options));
  return loaded;
}

}  // namespace

Routine::Routine(const Device& device, Kernels kernels, const CompileOptions& options)
    : Routine(load_all(device, std::move(kernels), options)) {}

Routine::Routine(std::vector<LoadedKernel> kernels) : kernels_(std::move(kernels)) {
  if (kernels_.empty()) throw Error("a routine needs a kernel");
  for (const LoadedKernel& kernel : kernels_) {
    const Signature &first = kernels_[0].signature(), &own = kernel.signature();
    if (!std::ranges::equal(own.parameters(), first.parameters(), {}, &Signature::Entry::name,
                            &Signature::Entry::name))
      throw Error(fmt::format("{} and {} take different parameters", first.name(), own.name()));
  }
}

uint64_t Routine::workspace_bytes(const NamedArguments& scalars) const {
  const Signature& signature = kernels_[0].signature();
  const Parameters& parameters = signature.parameters();
  const auto workspace = workspace_in(parameters);
  if (workspace == parameters.end()) return 0;
  const std::vector<Argument> arguments = in_order(signature, scalars, false);
  std::vector<Scalar> values;
  values.reserve(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i)
    values.push_back(signature.value_for(parameters[i], arguments[i]));
  return signature.geometry(*workspace, values).end * size_of(workspace->type);
}

void Routine::launch(const Stream& stream, const NamedArguments& arguments) const {
  const std::vector<Argument> ordered = in_order(kernels_[0].signature(), arguments, true);
  for (const LoadedKernel& kernel : kernels_) kernel.launch_with(stream, ordered);
}

}  // namespace heddle::generators
