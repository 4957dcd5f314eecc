#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "generators/draft.hpp"
#include "heddle/error.hpp"

namespace heddle::generators {
namespace {

const Signature::Entry* workspace_of(const Signature& signature) {
  const auto found = std::ranges::find(signature.parameters(), kWorkspace, &Signature::Entry::name);
  return found != signature.parameters().end() ? &*found : nullptr;
}

/// The arguments of one call, by the place of their parameters.
class Matched {
 public:
  Matched(const Signature& signature, const NamedArguments& arguments)
      : signature_(signature), found_(signature.parameters().size()) {
    for (const auto& [name, value] : arguments) {
      if (name == kWorkspace && workspace_of(signature) == nullptr) continue;
      if (std::exchange(found_[signature.index_of(name)], &value) != nullptr)
        throw Error(fmt::format("{} was given '{}' twice", signature.name(), name));
    }
  }

  /// It needs only the scalars that the workspace's extents use.
  uint64_t workspace_bytes() const {
    const Signature::Entry* workspace = workspace_of(signature_);
    if (workspace == nullptr) return 0;
    std::vector<Scalar> values;
    values.reserve(found_.size());
    for (const Signature::Entry& parameter : signature_.parameters()) values.push_back({parameter.type});
    for (const auto& formulas : {workspace->extents, workspace->strides}) {
      for (const Formula formula : formulas) {
        for (const uint32_t i : signature_.formulas().inputs_of(formula))
          values[i] = signature_.value_for(signature_.parameters()[i], given(i));
      }
    }
    return signature_.geometry(*workspace, values).end * size_of(workspace->type);
  }

  std::vector<Argument> in_order() const {
    std::vector<Argument> ordered;
    ordered.reserve(found_.size());
    for (size_t i = 0; i < found_.size(); ++i) {
      const bool is_spared =
          found_[i] == nullptr && signature_.parameters()[i].name == kWorkspace && workspace_bytes() == 0;
      ordered.push_back(is_spared ? nullptr : given(i));
    }
    return ordered;
  }

 private:
  const Argument& given(size_t i) const {
    if (found_[i] == nullptr)
      throw Error(fmt::format("{} was not given '{}'", signature_.name(), signature_.parameters()[i].name));
    return *found_[i];
  }

  const Signature& signature_;
  std::vector<const Argument*> found_;
};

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
  return Matched(kernels_[0].signature(), scalars).workspace_bytes();
}

std::vector<LaunchReport> Routine::launch(const Stream& stream, const NamedArguments& arguments) const {
  const std::vector<Argument> ordered = Matched(kernels_[0].signature(), arguments).in_order();
  // A later kernel must not refuse its arguments once an earlier one is queued.
  for (size_t i = 1; i < kernels_.size(); ++i) kernels_[i].signature().bind(ordered);
  std::vector<LaunchReport> reports;
  reports.reserve(kernels_.size());
  for (const LoadedKernel& kernel : kernels_) reports.push_back(kernel.launch_with(stream, ordered));
  return reports;
}

}  // namespace heddle::generators
