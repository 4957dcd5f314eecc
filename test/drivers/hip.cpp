// Stands in for libamdhip64. The real header checks each function's type. The rules are those that it
// documents, and where it says nothing, those of the runtime's sources.
#include <elf.h>
#include <hip/hip_runtime_api.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "drivers/machine.hpp"
#include "sim/amdgpu/simulator.hpp"

using heddle::test::CaptureMode;
using heddle::test::Machine;
using heddle::test::require;
using heddle::test::Status;
using heddle::test::Work;

namespace {

constexpr const char* kUsualChip = "gfx942:sramecc+:xnack-";
constexpr uint32_t kSharedBytes = 64 << 10;
constexpr uint32_t kGroupsAlongYAndZ = 65536;

/// A module, and also its one function.
struct Module {
  heddle::Code code;
  int device = 0;
  heddle::sim::AmdgpuKernel kernel;
};

Machine machine;
thread_local int current_device = 0;
thread_local hipError_t last_error = hipSuccess;  // it stays until it is asked for, as from ROCm 7

hipError_t noted(Status status) {
  const auto error = static_cast<hipError_t>(status);
  if (error != hipSuccess) last_error = error;
  return error;
}
hipError_t call(const Work& body) { return noted(machine.call(body)); }
hipError_t fallible_call(const Work& body) { return noted(machine.fallible_call(body)); }

auto stream_of(hipStream_t stream) { return machine.stream(stream, current_device); }

/// The call gives no size, so the loader reads it from the image.
std::string image_at(const char* image) {
  Elf64_Ehdr header;
  std::memcpy(&header, image, sizeof header);
  require(std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0, Status::InvalidImage,
          "the image is no ELF file");
  size_t size = header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr);
  for (size_t i = 0; i < header.e_shnum; ++i) {
    Elf64_Shdr section;
    std::memcpy(&section, image + header.e_shoff + i * sizeof section, sizeof section);
    if (section.sh_type != SHT_NOBITS) size = std::max(size, section.sh_offset + section.sh_size);
  }
  return {image, size};
}

Work copy(void* to, const void* from, size_t bytes, hipMemcpyKind kind) {
  const auto address = [](const void* pointer) { return std::bit_cast<uint64_t>(pointer); };
  if (kind == hipMemcpyHostToDevice) return [=] { machine.memory.write(address(to), from, bytes); };
  if (kind == hipMemcpyDeviceToHost) return [=] { machine.memory.read(address(from), to, bytes); };
  require(kind == hipMemcpyDeviceToDevice, Status::InvalidValue, "unknown kind of copy");
  return [=] { machine.memory.copy(address(to), address(from), bytes); };
}

void check_shape(const heddle::sim::Launch& launch, const heddle::sim::AmdgpuKernel& kernel) {
  const auto& [grid, threads] = std::pair(launch.grid, launch.threads);
  for (size_t axis = 0; axis < grid.size(); ++axis) {
    const uint64_t all = uint64_t{grid[axis]} * threads[axis];
    require(all != 0 && all <= UINT32_MAX && grid[axis] <= (axis == 0 ? INT32_MAX : kGroupsAlongYAndZ),
            Status::InvalidValue, "invalid argument");
  }
  require(uint64_t{threads[0]} * threads[1] * threads[2] <= kernel.max_threads, Status::LaunchFailure,
          "the workgroup is larger than the kernel's bound");
  require(launch.dynamic_shared_bytes <= kSharedBytes - kernel.shared_bytes, Status::InvalidValue,
          "too much shared memory");
}

std::vector<std::byte> arguments_of(const heddle::sim::AmdgpuKernel& kernel, void** parameters,
                                    void** extra) {
  std::vector<std::byte> bytes(kernel.argument_bytes);
  if (extra == nullptr) {
    require(parameters != nullptr || bytes.empty(), Status::InvalidValue, "the arguments are missing");
    for (const heddle::sim::AmdgpuArgument& argument : kernel.arguments)
      std::memcpy(bytes.data() + argument.offset, *parameters++, argument.size);
    return bytes;
  }
  require(parameters == nullptr && extra[0] == HIP_LAUNCH_PARAM_BUFFER_POINTER &&
              extra[2] == HIP_LAUNCH_PARAM_BUFFER_SIZE && extra[4] == HIP_LAUNCH_PARAM_END,
          Status::InvalidValue, "the list of extras is malformed");
  require(*static_cast<size_t*>(extra[3]) >= bytes.size(), Status::InvalidValue,
          "the arguments are too short");
  require(!kernel.arguments.empty() || *static_cast<size_t*>(extra[3]) == 0, Status::OutOfResources,
          "the kernel takes no arguments");
  std::copy_n(static_cast<const std::byte*>(extra[1]), bytes.size(), bytes.data());
  return bytes;
}

}  // namespace

extern "C" {

/// Also counts what a library must not leave behind in its caller's thread.
size_t stand_in_live_objects() {
  return machine.live_objects() + current_device + (last_error != hipSuccess);
}
void stand_in_fail_after(int calls) { machine.fail_after(calls); }

const char* hipGetErrorString(hipError_t) { return Machine::last_error(); }
hipError_t hipGetLastError() { return std::exchange(last_error, hipSuccess); }

hipError_t hipGetDeviceCount(int* count) {
  *count = 0;
  return fallible_call([&] { *count = Machine::device_count(); });
}
hipError_t hipGetDevice(int* device) {
  return call([&] { *device = current_device; });
}
hipError_t hipSetDevice(int device) {
  return call([&] {
    Machine::check_device(device);
    current_device = device;
  });
}
hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int device) {
  return fallible_call([&] {
    Machine::check_device(device);
    *properties = {};
    std::string("Stand-in").copy(properties->name, sizeof properties->name - 1);
    heddle::test::chip_of(device, kUsualChip)
        .copy(properties->gcnArchName, sizeof properties->gcnArchName - 1);
  });
}
hipError_t hipDeviceSynchronize() {
  return call([] {
    machine.check_no_capture(Status::CaptureUnsupported);
    machine.synchronize_device(current_device);
  });
}

hipError_t hipMalloc(void** pointer, size_t bytes) {
  *pointer = nullptr;
  return fallible_call([&] {
    if (bytes != 0) *pointer = std::bit_cast<void*>(machine.allocate(current_device, bytes));
  });
}
hipError_t hipFree(void* pointer) {
  return call([&] {
    if (pointer != nullptr) machine.release(std::bit_cast<uint64_t>(pointer));
  });
}
hipError_t hipMemcpy(void* to, const void* from, size_t bytes, hipMemcpyKind kind) {
  return fallible_call([&] {
    machine.check_no_capture(Status::CaptureImplicit);
    machine.run_now(current_device, copy(to, from, bytes, kind));
  });
}
hipError_t hipMemcpyWithStream(void* to, const void* from, size_t bytes, hipMemcpyKind kind,
                               hipStream_t stream) {
  return fallible_call([&] {
    machine.synchronize(stream_of(stream));
    copy(to, from, bytes, kind)();
  });
}
hipError_t hipMemcpyAsync(void* to, const void* from, size_t bytes, hipMemcpyKind kind, hipStream_t stream) {
  return fallible_call([&] { machine.queue(stream_of(stream), copy(to, from, bytes, kind)); });
}

hipError_t hipModuleLoadData(hipModule_t* module, const void* image) {
  return fallible_call([&] {
    machine.check_safe_during_capture();
    const std::string bytes = image_at(static_cast<const char*>(image));
    const std::string chip = heddle::test::chip_of(current_device, kUsualChip);
    for (const heddle::sim::AmdgpuKernel& kernel : heddle::sim::list_amdgpu_kernels(bytes, "image"))
      require(kernel.target == chip.substr(0, chip.find(':')), Status::NoBinaryForGpu,
              "the image is another chip's");
    *module = machine.make<hipModule_t>(Module{{bytes}, current_device});
  });
}
hipError_t hipModuleUnload(hipModule_t module) {
  return call([&] {
    machine.check_safe_during_capture();
    machine.destroy(module);
  });
}
hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t handle, const char* name) {
  return fallible_call([&] {
    Module& module = *machine.find<Module>(handle);
    require(module.device == current_device, Status::InvalidDevice, "the module is another device's");
    const auto kernels = heddle::sim::list_amdgpu_kernels(module.code.bytes, "image");
    const auto found = std::ranges::find(kernels, name, &heddle::sim::AmdgpuKernel::name);
    require(found != kernels.end(), Status::NotFound, "named symbol not found");
    module.code.entry = name;
    module.kernel = *found;
    *function = reinterpret_cast<hipFunction_t>(handle);
  });
}
hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                 unsigned threads_x, unsigned threads_y, unsigned threads_z, unsigned shared,
                                 hipStream_t stream, void** parameters, void** extra) {
  return fallible_call([&] {
    const auto module = machine.find<Module>(function);
    require(module->device == current_device, Status::InvalidDevice, "the function is another device's");
    const heddle::sim::Launch launch{{grid_x, grid_y, grid_z},
                                     {threads_x, threads_y, threads_z},
                                     shared,
                                     arguments_of(module->kernel, parameters, extra)};
    check_shape(launch, module->kernel);
    machine.queue(stream_of(stream), heddle::test::while_loaded(module, [launch](const Module& loaded) {
                    heddle::sim::run_amdgpu(loaded.code, machine.memory, launch);
                  }));
  });
}

hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned flags) {
  using enum Machine::Stream::Kind;
  return fallible_call([&] {
    require(flags == hipStreamDefault || flags == hipStreamNonBlocking, Status::InvalidValue,
            "unknown flags");
    *stream = machine.make<hipStream_t>(
        Machine::Stream{current_device, flags == hipStreamDefault ? Blocking : NonBlocking});
  });
}
hipError_t hipStreamCreate(hipStream_t* stream) { return hipStreamCreateWithFlags(stream, hipStreamDefault); }
hipError_t hipStreamDestroy(hipStream_t stream) {
  return call([&] { machine.destroy(stream); });
}
hipError_t hipStreamSynchronize(hipStream_t stream) {
  return call([&] { machine.synchronize(stream_of(stream)); });
}

hipError_t hipEventCreate(hipEvent_t* event) {
  return fallible_call([&] { *event = machine.make<hipEvent_t>(Machine::Event{}); });
}
hipError_t hipEventDestroy(hipEvent_t event) {
  return call([&] { machine.destroy(event); });
}
hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
  return fallible_call([&] { machine.record(event, stream_of(stream)); });
}
hipError_t hipEventElapsedTime(float* milliseconds, hipEvent_t start, hipEvent_t stop) {
  return fallible_call([&] { *milliseconds = machine.milliseconds_between(start, stop); });
}

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode* mode) {
  *mode = static_cast<hipStreamCaptureMode>(Machine::exchange_mode(static_cast<CaptureMode>(*mode)));
  return hipSuccess;
}
hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode) {
  return call([&] { machine.begin_capture(stream_of(stream), static_cast<CaptureMode>(mode)); });
}
hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t* graph) {
  *graph = nullptr;
  return call([&] { *graph = machine.make<hipGraph_t>(machine.end_capture(stream_of(stream))); });
}
hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t* instance, hipGraph_t graph, unsigned long long) {
  return call([&] { *instance = machine.make<hipGraphExec_t>(*machine.find<Machine::Graph>(graph)); });
}
hipError_t hipGraphLaunch(hipGraphExec_t instance, hipStream_t stream) {
  return call([&] { machine.launch(instance, stream_of(stream)); });
}
hipError_t hipGraphExecDestroy(hipGraphExec_t instance) {
  return call([&] { machine.destroy(instance); });
}
hipError_t hipGraphDestroy(hipGraph_t graph) {
  return call([&] { machine.destroy(graph); });
}
}
