#include "runtime/job.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace heddle::runtime {
namespace {

double tolerance_for(Type type) {
  if (type == bf16) return 2e-2;
  if (type == f16) return 4e-3;
  if (type == f32) return 1e-4;
  return type == f64 ? 1e-11 : 0;
}

}  // namespace

Job::Job(const Device& device, const Signature& signature, const Inputs& inputs) {
  for (const auto& [name, input] : inputs) {
    const auto* array = std::get_if<Array>(&input);
    if (array == nullptr) continue;
    Tensor tensor{array->element, array->shape, device.allocate_bytes(array->bytes.size()),
                  signature.parameters()[signature.index_of(name)].packed};
    tensor.buffer.write(array->bytes);
    tensors_.emplace(name, std::move(tensor));
  }
  for (const Signature::Entry& parameter : signature.parameters()) {
    if (!parameter.is_tensor) {
      arguments_.emplace_back(std::get<Scalar>(inputs.at(parameter.name)));
      continue;
    }
    const Overlay root = root_of(inputs, parameter.name);
    const DeviceBuffer& buffer = tensors_.at(root.base).buffer;
    if (root.offset > buffer.bytes()) {
      throw Error(signature.location(parameter.place),
                  fmt::format("{} begins {} bytes into {}, which has only {}", parameter.name, root.offset,
                              root.base, buffer.bytes()));
    }
    arguments_.emplace_back(buffer.at(root.offset));
  }
}

std::vector<AddressRange> Job::allocations() const {
  std::vector<AddressRange> ranges;
  ranges.reserve(tensors_.size());
  for (const auto& [name, tensor] : tensors_)
    ranges.push_back({tensor.buffer.address(), tensor.buffer.address() + tensor.buffer.bytes()});
  return ranges;
}

Arrays Job::download() const {
  Arrays arrays;
  for (const auto& [name, tensor] : tensors_) {
    arrays.emplace(name,
                   Array{tensor.element, tensor.shape, tensor.buffer.download<std::byte>(), tensor.packed});
  }
  return arrays;
}

Outcome run(const Device& device, const LoadedKernel& kernel, const Inputs& inputs) {
  const Job job(device, kernel.signature(), inputs);
  LaunchReport report = kernel.launch_with({}, job.arguments());
  device.synchronize();
  return {job.download(), std::move(report)};
}

double seconds_of(const Device& device, const std::function<void()>& queue) {
  constexpr double kBatchSeconds = 1e-3;
  constexpr uint32_t kLargestBatch = 1024;
  uint32_t batch = 1;
  const auto time_batch = [&] {
    return device.time({}, [&] {
      for (uint32_t i = 0; i < batch; ++i) queue();
    });
  };
  time_batch();
  while (batch < kLargestBatch && time_batch() < kBatchSeconds) batch *= 2;
  std::array<double, 9> times{};
  std::ranges::generate(times, time_batch);
  std::ranges::sort(times);
  return times[times.size() / 2] / batch;
}

Comparison compare(const Arrays& got, const Arrays& want, double tolerance) {
  Comparison worst;
  for (const auto& [name, array] : want) {
    const Comparison comparison = compare(got.at(name), array, tolerance);
    worst.error = std::max(worst.error, comparison.error);
    worst.neighbours += comparison.neighbours;
    if (worst.mismatch.empty() && !comparison.mismatch.empty()) worst.mismatch = name + comparison.mismatch;
  }
  return worst;
}

double tolerance_for(const Arrays& tensors) {
  double tolerance = 0;
  for (const auto& [name, array] : tensors) tolerance = std::max(tolerance, tolerance_for(array.element));
  return tolerance;
}

double tolerance_for(const Graph& graph) {
  double tolerance = 0;
  for (uint32_t i = 0; i < graph.exprs.size(); ++i) {
    // A narrow float that is only read is exact. One that is rounded may pass its step on to a result.
    const Expression& e = graph.exprs[Expr{i}];
    const bool rounds_to_narrow = e.op == Op::Convert && is_narrow(e.type);
    tolerance = std::max(tolerance, tolerance_for(rounds_to_narrow ? bf16 : e.type));
  }
  return tolerance;
}

}  // namespace heddle::runtime
