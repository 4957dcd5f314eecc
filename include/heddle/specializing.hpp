// A kernel that compiles itself for the launches that it meets.
#pragma once

#include <memory>
#include <set>
#include <span>
#include <string>

#include "heddle/device.hpp"

namespace heddle {

struct SpecializingOptions {
  /// The scalars whose values are compiled in. Of the other integers and the tensors' addresses, a variant
  /// knows which are multiples of 16.
  std::set<std::string> values;
  /// The most variants to keep. The one that was launched longest ago makes room.
  size_t capacity = 64;
  CompileOptions compile;
};

/// A handle: its copies share their variants, and any number of threads may launch at once. Threads that need
/// the same new variant wait for one compile, and the others go on.
class SpecializingKernel {
 public:
  /// Compiles nothing yet. Throws an Error for an imported kernel, and for options that do not fit the graph.
  SpecializingKernel(Device device, Graph graph, SpecializingOptions options = {});

  /// As LoadedKernel's. A launch that the kernel as written would refuse compiles nothing.
  template <class... Arguments>
  LaunchReport launch(const Stream& stream, const Arguments&... arguments) const {
    return launch_with(stream, std::array<Argument, sizeof...(Arguments)>{Argument(arguments)...});
  }
  LaunchReport launch_with(const Stream& stream, std::span<const Argument> arguments) const;

  /// The variant that such a launch runs, compiled now if need be. It stays loaded while the caller holds it.
  std::shared_ptr<const LoadedKernel> variant_for(std::span<const Argument> arguments) const;

  /// The variants compiled so far, those that have made room included.
  uint64_t compiles() const;

 private:
  class Variants;
  std::shared_ptr<Variants> variants_;
};

}  // namespace heddle
