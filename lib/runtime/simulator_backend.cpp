#include <fmt/format.h>

#include "runtime/host_backend.hpp"
#include "sim/amdgpu/simulator.hpp"
#include "sim/ptx/simulator.hpp"

namespace heddle::runtime {
namespace {

std::vector<sim::Region> regions_of(const Signature& signature, std::span<const Scalar> values) {
  std::vector<sim::Region> regions;
  for (size_t i = 0; i < values.size() && !signature.foreign(); ++i) {
    const Signature::Entry& tensor = signature.parameters()[i];
    const Geometry geometry = tensor.is_tensor ? signature.geometry(tensor, values) : Geometry{};
    if (geometry.empty()) continue;
    const uint32_t size = size_of(tensor.type);
    sim::Region region{tensor.name, values[i].bits, static_cast<uint64_t>(geometry.end) * size, size};
    if (geometry.is_row_major()) region.shape.assign(geometry.extents.begin(), geometry.extents.end());
    regions.push_back(std::move(region));
  }
  return regions;
}

void add_probes(const SimulatorOptions& options, sim::Launch& launch) {
  if (options.stop_after) launch.stop_after = options.stop_after();
  if (!options.on_access) return;
  launch.on_global_access = [&options](uint64_t address, uint32_t size, bool write) {
    options.on_access({address, address + size}, write);
  };
}

class SimulatedModule final : public Module {
 public:
  SimulatedModule(HostBackend& backend, const Kernel& kernel)
      : backend_(backend), code_(kernel.code), layout_(kernel.layout) {}

  LaunchReport launch(const Signature& signature, const LaunchShape& shape, std::span<const Scalar> values,
                      void* /*stream*/) const override {
    sim::Launch launch{.grid = shape.grid,
                       .threads = shape.threads,
                       .dynamic_shared_bytes = code_.dynamic_shared_bytes + shape.shared_bytes,
                       .arguments = std::vector<std::byte>(layout_.bytes),
                       .tensors = regions_of(signature, values),
                       .step_limit = backend_.options().step_limit,
                       .host_threads = backend_.options().host_threads};
    layout_.pack(values, launch.arguments);
    add_probes(backend_.options(), launch);
    const bool is_ptx = backend_.target()->family == Target::Family::Ptx;
    return backend_.run([&](sim::Memory& memory) {
      return is_ptx ? sim::run_ptx(code_, memory, launch) : sim::run_amdgpu(code_, memory, launch);
    });
  }

 private:
  HostBackend& backend_;
  Code code_;
  ArgumentLayout layout_;
};

class Simulator final : public HostBackend {
 public:
  Simulator(Target target, const SimulatorOptions& options)
      : HostBackend(options), target_(std::move(target)) {}

  std::string name() const override { return fmt::format("the {} simulator", target_.name); }
  const Target* target() const override { return &target_; }
  std::unique_ptr<Module> load(const Kernel& kernel) override {
    return std::make_unique<SimulatedModule>(*this, kernel);
  }

 private:
  Target target_;
};

}  // namespace

std::shared_ptr<Backend> open_simulator(const Target& target, const SimulatorOptions& options) {
  return std::make_shared<Simulator>(target, options);
}

}  // namespace heddle::runtime
