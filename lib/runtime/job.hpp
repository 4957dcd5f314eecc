// Running a kernel on arrays from the host, and comparing what comes back.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "heddle/device.hpp"
#include "runtime/inputs.hpp"

namespace heddle::runtime {

using Arrays = std::map<std::string, Array>;

/// Complete inputs, copied to a device.
class Job {
 public:
  Job(const Device& device, const Signature& signature, const Inputs& inputs);

  /// In the order of the parameters.
  const std::vector<Argument>& arguments() const { return arguments_; }
  std::vector<AddressRange> allocations() const;
  /// Every tensor that has memory of its own, shaped as it came.
  Arrays download() const;

 private:
  struct Tensor {
    Type element;
    std::vector<uint64_t> shape;
    DeviceBuffer buffer;
    std::optional<Type> packed;
  };

  std::map<std::string, Tensor> tensors_;
  std::vector<Argument> arguments_;
};

struct Outcome {
  Arrays tensors;
  LaunchReport report;
};

/// Copies complete inputs in, launches once, and copies the tensors out.
Outcome run(const Device& device, const LoadedKernel& kernel, const Inputs& inputs);

/// The seconds of one call of `queue`, which puts work on the default stream. After a warm-up, it is the
/// median of nine batches that each take a millisecond or more.
double seconds_of(const Device& device, const std::function<void()>& queue);

/// The worst of the comparisons of each array. A mismatch begins with the array's name.
Comparison compare(const Arrays& got, const Arrays& want, double tolerance);

/// How far two right runs of a kernel may differ, through fused multiplies, the order of sums and inexact
/// functions. It follows from the narrowest float type that the kernel holds.
double tolerance_for(const Graph& graph);
/// Likewise, where only the tensors are known.
double tolerance_for(const Arrays& tensors);

}  // namespace heddle::runtime
