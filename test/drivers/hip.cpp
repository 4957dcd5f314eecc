// Stands in for libamdhip64, with two devices. The real header checks each function's type.
#include <elf.h>
#include <hip/hip_runtime_api.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "drivers/machine.hpp"
#include "sim/amdgpu/simulator.hpp"

using heddle::test::require;

struct ihipStream_t {
  int device;
};
struct ihipEvent_t {
  bool reached = false;
};
struct ihipModuleSymbol_t {
  heddle::Code code;
  uint32_t argument_bytes = 0;
  int device = 0;
};
struct ihipModule_t {
  ihipModuleSymbol_t function;
};

namespace {

heddle::test::Machine machine;
int current_device = 0;

hipError_t call(const std::function<void()>& body) {
  return machine.attempt(body) ? hipSuccess : hipErrorUnknown;
}

void check_stream(hipStream_t stream) {
  require(stream == nullptr || machine.use(stream).device == current_device,
          "the stream is another device's");
}

/// The call gives no size, so the loader reads it from the image.
std::string image_at(const char* image) {
  Elf64_Ehdr header;
  std::memcpy(&header, image, sizeof header);
  size_t size = header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr);
  for (size_t i = 0; i < header.e_shnum; ++i) {
    Elf64_Shdr section;
    std::memcpy(&section, image + header.e_shoff + i * sizeof section, sizeof section);
    if (section.sh_type != SHT_NOBITS) size = std::max(size, section.sh_offset + section.sh_size);
  }
  return {image, size};
}

void copy(void* to, const void* from, size_t bytes, hipMemcpyKind kind) {
  if (kind == hipMemcpyHostToDevice) return machine.memory.write(std::bit_cast<uint64_t>(to), from, bytes);
  require(kind == hipMemcpyDeviceToHost, "unknown kind of copy");
  machine.memory.read(std::bit_cast<uint64_t>(from), to, bytes);
}

}  // namespace

extern "C" {

size_t stand_in_live_objects() { return machine.live_objects() + current_device; }

const char* hipGetErrorString(hipError_t) { return machine.last_error.c_str(); }
hipError_t hipGetDeviceCount(int* count) {
  return call([&] { *count = 2; });
}
hipError_t hipGetDevice(int* device) {
  return call([&] { *device = current_device; });
}
hipError_t hipSetDevice(int device) {
  return call([&] { current_device = device; });
}
hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int) {
  return call([&] {
    *properties = {};
    std::string("Stand-in").copy(properties->name, sizeof properties->name - 1);
    heddle::test::setting("STAND_IN_CHIP", "gfx942:sramecc+:xnack-")
        .copy(properties->gcnArchName, sizeof properties->gcnArchName - 1);
  });
}

hipError_t hipMalloc(void** pointer, size_t bytes) {
  return call([&] { *pointer = std::bit_cast<void*>(machine.allocate(bytes)); });
}
hipError_t hipFree(void* pointer) {
  return call([&] { machine.release(std::bit_cast<uint64_t>(pointer)); });
}
hipError_t hipMemcpy(void* to, const void* from, size_t bytes, hipMemcpyKind kind) {
  return call([&] {
    machine.finish();
    copy(to, from, bytes, kind);
  });
}
hipError_t hipMemcpyAsync(void* to, const void* from, size_t bytes, hipMemcpyKind kind, hipStream_t) {
  return call([&] { machine.queue([=] { copy(to, from, bytes, kind); }); });
}

hipError_t hipModuleLoadData(hipModule_t* module, const void* image) {
  return call([&] {
    *module = machine.make(ihipModule_t{{{image_at(static_cast<const char*>(image))}, 0, current_device}});
  });
}
hipError_t hipModuleUnload(hipModule_t module) {
  return call([&] {
    require(machine.is_idle(), "a kernel may still be running");
    machine.destroy(module);
  });
}
hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* name) {
  return call([&] {
    ihipModuleSymbol_t& symbol = machine.use(module).function;
    const auto kernels = heddle::sim::list_amdgpu_kernels(symbol.code.bytes, "image");
    const auto found = std::ranges::find(kernels, name, &heddle::sim::AmdgpuKernel::name);
    require(found != kernels.end(), "named symbol not found");
    symbol.code.entry = name;
    symbol.argument_bytes = found->argument_bytes;
    *function = &symbol;
  });
}
hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                 unsigned threads_x, unsigned threads_y, unsigned threads_z, unsigned shared,
                                 hipStream_t stream, void** parameters, void** extra) {
  return call([&] {
    check_stream(stream);
    require(function->device == current_device, "the function is another device's");
    require(grid_x != 0 && grid_y != 0 && grid_z != 0, "the grid is empty");
    require(parameters == nullptr && extra[0] == HIP_LAUNCH_PARAM_BUFFER_POINTER &&
                extra[2] == HIP_LAUNCH_PARAM_BUFFER_SIZE && extra[4] == HIP_LAUNCH_PARAM_END,
            "the list of extras is malformed");
    const size_t size = *static_cast<size_t*>(extra[3]);
    require(size >= function->argument_bytes, "the arguments are too short");
    const auto* bytes = static_cast<const std::byte*>(extra[1]);
    const heddle::sim::Launch launch{
        {grid_x, grid_y, grid_z}, {threads_x, threads_y, threads_z}, shared, {bytes, bytes + size}};
    machine.queue([=] { heddle::sim::run_amdgpu(function->code, machine.memory, launch); });
  });
}

hipError_t hipDeviceSynchronize() {
  return call([] { machine.finish(); });
}
hipError_t hipStreamCreate(hipStream_t* stream) {
  return call([&] { *stream = machine.make(ihipStream_t{current_device}); });
}
hipError_t hipStreamDestroy(hipStream_t stream) {
  return call([&] { machine.destroy(stream); });
}
hipError_t hipStreamSynchronize(hipStream_t stream) {
  return call([&] {
    check_stream(stream);
    machine.finish();
  });
}

hipError_t hipEventCreate(hipEvent_t* event) {
  return call([&] { *event = machine.make(ihipEvent_t{}); });
}
hipError_t hipEventDestroy(hipEvent_t event) {
  return call([&] { machine.destroy(event); });
}
hipError_t hipEventRecord(hipEvent_t event, hipStream_t) {
  return call([&] { machine.queue([=] { machine.use(event).reached = true; }); });
}
hipError_t hipEventElapsedTime(float* milliseconds, hipEvent_t start, hipEvent_t stop) {
  return call([&] {
    require(machine.use(start).reached && machine.use(stop).reached, "not ready");
    *milliseconds = 2;
  });
}
}
