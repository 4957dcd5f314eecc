// Running kernels: on a GPU through the HIP runtime or the CUDA driver, in a simulator, or in the reference.
// Everything here may be used from any thread. Buffers, streams and kernels keep their device open.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <vector>

#include "heddle/compile.hpp"

struct ihipStream_t;
struct CUstream_st;

namespace heddle {

namespace runtime {
class Backend;
class Module;
}  // namespace runtime

/// A queue of launches. `{}`, `nullptr` and 0 are the device's default stream.
class Stream {
 public:
  Stream() = default;
  Stream(std::nullptr_t) {}
  /// Borrows the caller's own `hipStream_t`, `CUstream` or `cudaStream_t`.
  template <class Own>
    requires std::same_as<Own, ihipStream_t> || std::same_as<Own, CUstream_st>
  Stream(Own* stream) : handle_(std::shared_ptr<void>(), stream) {}

  void* handle() const { return handle_.get(); }

 private:
  friend class Device;
  std::shared_ptr<void> handle_;
};

/// Device memory, freed with the object. Copies from and to the host wait for the launches before them, on
/// the default stream and on those from `Device::create_stream`.
class DeviceBuffer {
 public:
  uint64_t address() const { return memory_.get_deleter().address; }
  uint64_t bytes() const { return bytes_; }

  /// The memory from `offset` bytes on, as an argument.
  DevicePointer at(uint64_t offset) const {
    if (!memory_ || offset > bytes_) refuse(offset, 0);
    return {address() + offset, element_, AddressRange{address(), address() + bytes_}, simulator_};
  }
  operator Argument() const { return at(0); }

  void write(std::span<const std::byte> from, uint64_t offset = 0);
  void read(std::span<std::byte> to, uint64_t offset = 0) const;
  template <class T>
  std::vector<T> download() const {
    std::vector<T> elements(bytes_ / sizeof(T));
    read(std::as_writable_bytes(std::span(elements)));
    return elements;
  }

 private:
  friend class Device;
  struct Release {
    std::shared_ptr<runtime::Backend> owner;
    uint64_t address;
    void operator()(runtime::Backend* backend) const;
  };

  DeviceBuffer(const std::shared_ptr<runtime::Backend>& backend, uint64_t bytes, std::optional<Type> element);
  runtime::Backend& backend_for(uint64_t offset, uint64_t count) const;
  [[noreturn]] void refuse(uint64_t offset, uint64_t count) const;

  std::unique_ptr<runtime::Backend, Release> memory_;
  uint64_t bytes_;
  std::optional<Type> element_;
  const void* simulator_;
};

/// What a launch has to tell. Only the simulators and the reference tell anything.
struct LaunchReport {
  std::optional<Counters> counters;
  std::vector<std::string> warnings;
};

/// A kernel on a device.
class LoadedKernel {
 public:
  const Signature& signature() const { return signature_; }
  const Contract& contract() const { return contract_; }

  /// Checks the arguments against the signature, and queues the kernel. An empty grid does nothing. A
  /// simulator or the reference runs it at once, and throws a Fault for what it does wrong.
  template <class... Arguments>
  LaunchReport launch(const Stream& stream, const Arguments&... arguments) const {
    return launch_with(stream, std::array<Argument, sizeof...(Arguments)>{Argument(arguments)...});
  }
  LaunchReport launch_with(const Stream& stream, std::span<const Argument> arguments) const;

  /// Launches an imported kernel as CUDA would. An argument is a buffer, a DevicePointer, or any value that
  /// has the very bytes of its parameter: a number, a pointer or a struct. Only their sizes can be checked.
  template <class... Arguments>
  LaunchReport launch(const Stream& stream, const LaunchShape& shape, const Arguments&... arguments) const {
    return launch_with(
        stream, shape,
        std::array<std::span<const std::byte>, sizeof...(Arguments)>{bytes_of(value_of(arguments))...});
  }
  LaunchReport launch_with(const Stream& stream, const LaunchShape& shape,
                           std::span<const std::span<const std::byte>> arguments) const;

 private:
  friend class Device;
  friend class Replay;
  LoadedKernel(std::shared_ptr<const runtime::Backend> backend, std::unique_ptr<runtime::Module> module,
               Signature signature, Contract contract);

  static uint64_t value_of(const DeviceBuffer& buffer) { return buffer.address(); }
  static uint64_t value_of(const DevicePointer& pointer) { return pointer.address; }
  template <class T>
  static T value_of(const T& value) {
    static_assert(std::is_trivially_copyable_v<T>);
    return value;
  }
  template <class T>
  static std::span<const std::byte> bytes_of(const T& value) {
    return std::as_bytes(std::span(&value, 1));
  }
  void check_devices(std::span<const Argument> arguments) const;
  LaunchReport queue(const Stream& stream, const LaunchShape& shape, std::span<const Scalar> values) const;

  const runtime::Backend* backend_;
  const Target* target_;                           // null in the reference
  std::shared_ptr<const runtime::Module> module_;  // keeps the backend open
  Signature signature_;
  Contract contract_;
};

struct SimulatorOptions {
  uint64_t step_limit = 0;    // for each workgroup; 0 for the default
  unsigned host_threads = 0;  // 0 for every core

  // The reference has neither of these. With either, one workgroup runs at a time.

  /// Asked before each launch: the instructions, counted once a wave, after which it is stopped with a Fault.
  /// Memory keeps what was written by then, as after a preemption.
  std::function<std::optional<uint64_t>()> stop_after;
  /// Told of each access to global memory, in order. An atomic is a read and then a write.
  std::function<void(AddressRange bytes, bool is_write)> on_access;
};

/// A handle: its copies are the same device.
class Device {
 public:
  /// HIP, else CUDA, else the gfx942 simulator. Throws an Error if the only GPUs are ones with no target.
  static Device open();
  /// HIP, else CUDA. These three throw an Error that says why there is no device that Heddle can use.
  static Device gpu();
  static Device hip(int ordinal = 0);
  static Device cuda(int ordinal = 0);
  static Device simulator(const Target& target, const SimulatorOptions& options = {});
  /// The graph interpreter. It loads graphs, and no compiled code.
  static Device reference(const SimulatorOptions& options = {});

  std::string name() const;
  bool is_gpu() const;
  /// What to compile for. The reference has no target, and throws.
  const Target& target() const;
  /// Whether it can load code that was compiled for a target.
  bool runs(const Target& compiled_for) const;

  /// Memory that holds nothing yet. With an element type, launches check it. A packed type gives u8.
  DeviceBuffer allocate(Type element, uint64_t count) const;
  DeviceBuffer allocate_bytes(uint64_t bytes) const;
  template <std::ranges::contiguous_range Range>
  DeviceBuffer upload(const Range& elements) const {
    const auto bytes = std::as_bytes(std::span(elements));
    DeviceBuffer buffer(backend_, bytes.size(), element_type_for<std::ranges::range_value_t<Range>>());
    buffer.write(bytes);
    return buffer;
  }

  LoadedKernel load(const Kernel& kernel) const;
  /// Compiles for this device first. The reference takes the graph as it is.
  LoadedKernel load(Graph graph, const CompileOptions& options = {}) const;

  Stream create_stream() const;
  /// Waits for all that is queued on a stream. Throws a Fault if a kernel failed.
  void synchronize(const Stream& stream = {}) const;
  /// The seconds that the device spends on what `queue` puts on the stream. Waits for it.
  double time(const Stream& stream, const std::function<void()>& queue) const;

 private:
  friend class Replay;
  explicit Device(std::shared_ptr<runtime::Backend> backend) : backend_(std::move(backend)) {}

  std::shared_ptr<runtime::Backend> backend_;
};

}  // namespace heddle
