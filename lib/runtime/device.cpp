#include "heddle/device.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "runtime/backend.hpp"
#include "runtime/driver.hpp"
#include "runtime/scratch.hpp"

namespace heddle {
namespace {

/// Refuses a launch that the target's driver would.
void check_launch_limits(const Target& target, const Signature& signature, const Dim3& grid,
                         const Dim3& threads) {
  constexpr uint32_t kPtxThreadsAlongZ = 64;
  const bool is_ptx = target.family == Target::Family::Ptx;
  for (size_t axis = 0; axis < grid.size(); ++axis) {
    const uint32_t most = std::min<uint32_t>(is_ptx ? INT32_MAX : UINT32_MAX / threads[axis],
                                             axis == 0 ? UINT32_MAX : target.most_groups_along_y_and_z);
    if (grid[axis] <= most) continue;
    throw Error(signature.location(), fmt::format("the grid has {} workgroups along {}, and {} allows {}",
                                                  grid[axis], "xyz"[axis], target.name, most));
  }
  if (is_ptx && threads[2] > kPtxThreadsAlongZ) {
    throw Error(signature.location(), fmt::format("a workgroup has {} threads along z, and {} allows {}",
                                                  threads[2], target.name, kPtxThreadsAlongZ));
  }
}

}  // namespace

void DeviceBuffer::Release::operator()(runtime::Backend* backend) const { backend->release(address); }

DeviceBuffer::DeviceBuffer(const std::shared_ptr<runtime::Backend>& backend, uint64_t bytes,
                           std::optional<Type> element)
    : memory_(backend.get(), Release{backend, backend->allocate(std::max<uint64_t>(bytes, 1))}),
      bytes_(bytes),
      element_(element),
      simulator_(backend->is_gpu() ? nullptr : backend.get()) {}

void DeviceBuffer::refuse(uint64_t offset, uint64_t count) const {
  if (!memory_) throw Error("the buffer has been moved from");
  throw Error(fmt::format("{} bytes at offset {} do not fit in a buffer of {}", count, offset, bytes_));
}

runtime::Backend& DeviceBuffer::backend_for(uint64_t offset, uint64_t count) const {
  if (!memory_ || offset > bytes_ || count > bytes_ - offset) refuse(offset, count);
  return *memory_;
}

void DeviceBuffer::write(std::span<const std::byte> from, uint64_t offset) {
  runtime::Backend& backend = backend_for(offset, from.size());
  if (!from.empty()) backend.write(address() + offset, from);
}

void DeviceBuffer::read(std::span<std::byte> to, uint64_t offset) const {
  runtime::Backend& backend = backend_for(offset, to.size());
  if (!to.empty()) backend.read(address() + offset, to);
}

LoadedKernel::LoadedKernel(std::shared_ptr<const runtime::Backend> backend,
                           std::unique_ptr<runtime::Module> module, Signature signature, Contract contract)
    : backend_(backend.get()),
      target_(backend->target()),
      module_(module.release(),
              [keep_open = std::move(backend)](const runtime::Module* loaded) { delete loaded; }),
      signature_(std::move(signature)),
      contract_(std::move(contract)) {}

void LoadedKernel::check_devices(std::span<const Argument> arguments) const {
  for (size_t i = 0; i < arguments.size(); ++i) {
    const auto* pointer = std::get_if<DevicePointer>(&arguments[i].value);
    if (pointer == nullptr || pointer->simulator == nullptr || pointer->simulator == backend_) continue;
    const Signature::Entry& tensor = signature_.parameters()[i];
    throw Error(signature_.location(tensor.place),
                fmt::format("the buffer for {} is another device's", tensor.name));
  }
}

LaunchReport LoadedKernel::launch_with(const Stream& stream, std::span<const Argument> arguments) const {
  const runtime::Scratch<Scalar, runtime::kUsualParameters> values(arguments.size());
  const LaunchShape shape = signature_.check(arguments, *values);
  check_devices(arguments);
  return queue(stream, shape, *values);
}

LaunchReport LoadedKernel::launch_with(const Stream& stream, const LaunchShape& shape,
                                       std::span<const std::span<const std::byte>> arguments) const {
  const runtime::Scratch<Scalar, runtime::kUsualParameters> values(signature_.parameters().size());
  return queue(stream, signature_.check(shape, arguments, *values), *values);
}

LaunchReport LoadedKernel::queue(const Stream& stream, const LaunchShape& shape,
                                 std::span<const Scalar> values) const {
  if (shape.grid[0] == 0) return backend_->is_gpu() ? LaunchReport{} : LaunchReport{Counters{}};
  if (target_ != nullptr) check_launch_limits(*target_, signature_, shape.grid, shape.threads);
  return module_->launch(signature_, shape, values, stream.handle());
}

Device Device::open() {
  try {
    return gpu();
  } catch (const runtime::UnknownGpu&) {
    throw;  // its owner would not expect a simulator
  } catch (const Error&) {
    return simulator(Target::named("gfx942"));
  }
}

Device Device::gpu() {
  std::string reasons;
  bool has_unknown_gpu = false;
  const auto note = [&](const Error& error) {
    const std::string reason = fmt::format("\n  {}", error.message());
    if (!reasons.ends_with(reason)) reasons += reason;
  };
  for (const auto& [count_devices, open_device] :
       {std::pair(&runtime::count_hip_devices, &hip), std::pair(&runtime::count_cuda_devices, &cuda)}) {
    int count = 0;
    try {
      count = std::max(count_devices(), 1);  // with none, opening the first says so
    } catch (const Error& error) {
      note(error);
    }
    for (int ordinal = 0; ordinal < count; ++ordinal) {
      try {
        return open_device(ordinal);
      } catch (const runtime::UnknownGpu& error) {
        has_unknown_gpu = true;
        note(error);
      } catch (const Error& error) {
        note(error);
      }
    }
  }
  const std::string message = fmt::format("there is no GPU that Heddle can use:{}", reasons);
  if (has_unknown_gpu) throw runtime::UnknownGpu(message);
  throw Error(message);
}

Device Device::hip(int ordinal) { return Device(runtime::open_hip(ordinal)); }
Device Device::cuda(int ordinal) { return Device(runtime::open_cuda(ordinal)); }
Device Device::simulator(const Target& target, const SimulatorOptions& options) {
  return Device(runtime::open_simulator(target, options));
}
Device Device::reference(const SimulatorOptions& options) { return Device(runtime::open_reference(options)); }

std::string Device::name() const { return backend_->name(); }
bool Device::is_gpu() const { return backend_->is_gpu(); }
bool Device::runs(const Target& compiled_for) const { return backend_->runs(compiled_for); }

const Target& Device::target() const {
  if (backend_->target() == nullptr)
    throw Error("the reference has no target: load a graph into it as it is");
  return *backend_->target();
}

DeviceBuffer Device::allocate(Type element, uint64_t count) const {
  if (is_packed(element)) {
    const uint64_t bits = stored_bits_of(element);
    return allocate(u8, count / 8 * bits + (count % 8 * bits + 7) / 8);
  }
  if (count > UINT64_MAX / size_of(element)) {
    throw Error(fmt::format("{} elements of {} are more than any device holds", count, name_of(element)));
  }
  return {backend_, count * size_of(element), element};
}

DeviceBuffer Device::allocate_bytes(uint64_t bytes) const { return {backend_, bytes, std::nullopt}; }

LoadedKernel Device::load(const Kernel& kernel) const {
  if (!runs(kernel.target)) {
    throw Error(fmt::format("{} was compiled for {}, and cannot run on {}", kernel.signature.name(),
                            kernel.target.name, name()));
  }
  return {backend_, backend_->load(kernel), kernel.signature, kernel.contract};
}

LoadedKernel Device::load(Graph graph, const CompileOptions& options) const {
  if (auto module = backend_->interpret(graph))
    return {backend_, std::move(module), Signature(graph, options.known), Contract(graph)};
  return load(compile(std::move(graph), target(), options));
}

Stream Device::create_stream() const {
  Stream stream;
  stream.handle_.reset(backend_->create_stream(),
                       [backend = backend_](void* handle) { backend->destroy_stream(handle); });
  return stream;
}

void Device::synchronize(const Stream& stream) const { backend_->synchronize(stream.handle()); }

double Device::time(const Stream& stream, const std::function<void()>& queue) const {
  return backend_->time(stream.handle(), queue);
}

}  // namespace heddle
