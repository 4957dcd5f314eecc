// What Device needs of a driver or an engine.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "heddle/contract.hpp"
#include "heddle/device.hpp"

namespace heddle::runtime {

/// A kernel that is ready to run. Its backend outlives it.
class Module {
 public:
  virtual ~Module() = default;

  /// The launch has passed its checks, and its grid is not empty. `values` are those of the parameters. On a
  /// GPU this allocates nothing, takes no lock and makes no string.
  virtual LaunchReport launch(const Signature& signature, const LaunchShape& shape,
                              std::span<const Scalar> values, void* stream) const = 0;
};

class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string name() const = 0;
  virtual bool is_gpu() const = 0;
  /// Null for the reference.
  virtual const Target* target() const = 0;
  virtual bool runs(const Target& compiled_for) const = 0;

  /// Gives a multiple of 256. `bytes` is never 0.
  virtual uint64_t allocate(uint64_t bytes) = 0;
  virtual void release(uint64_t address) noexcept = 0;
  virtual void write(uint64_t address, std::span<const std::byte> from) = 0;
  virtual void read(uint64_t address, std::span<std::byte> to) = 0;
  /// Between two ranges of one shape. Gives false where a kernel must do it.
  virtual bool copy(const PitchedRange& /*to*/, const PitchedRange& /*from*/) { return false; }

  virtual std::unique_ptr<Module> load(const Kernel& kernel) = 0;
  /// Null where a graph must be compiled first.
  virtual std::unique_ptr<Module> interpret(const Graph& /*graph*/) { return nullptr; }

  virtual void* create_stream() = 0;
  virtual void destroy_stream(void* stream) noexcept = 0;
  virtual void synchronize(void* stream) = 0;
  virtual double time(void* stream, const std::function<void()>& queue) = 0;
};

/// These throw where the driver is missing or does not start.
int count_hip_devices();
int count_cuda_devices();

std::shared_ptr<Backend> open_hip(int ordinal);
std::shared_ptr<Backend> open_cuda(int ordinal);
std::shared_ptr<Backend> open_simulator(const Target& target, const SimulatorOptions& options);
std::shared_ptr<Backend> open_reference(const SimulatorOptions& options);

}  // namespace heddle::runtime
