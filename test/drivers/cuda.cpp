// Stands in for libcuda. The real header supplies each function's type, its versioned name and the constants,
// so this checks what the library declares for itself. Without the CUDA toolkit it is empty.
#if __has_include(<cuda.h>)
#include <cuda.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "drivers/machine.hpp"
#include "ptx/tensor_map.hpp"
#include "sim/ptx/simulator.hpp"

// Newer headers name a second version, which older drivers lack. Every driver has the first.
#undef cuEventElapsedTime

using heddle::test::CaptureMode;
using heddle::test::Machine;
using heddle::test::require;
using heddle::test::Status;
using heddle::test::Work;

struct CUctx_st {
  int device = 0;
  size_t retained = 0;
};

namespace {

constexpr int kSharedBytesOnRequest = 227 << 10;
constexpr uint64_t kEncoded = 0xE4C0DED;  // marks the tensor maps that came from here

/// A module, and also its one function.
struct Module {
  heddle::Code code;
  int device = 0;
  heddle::sim::PtxKernel kernel;
  unsigned most_dynamic_shared = 48 << 10;
};

Machine machine;
bool started = false;
std::map<int, CUctx_st> primary_contexts;
thread_local std::vector<CUcontext> context_stack;

Work once_started(const Work& body) {
  return [&] {
    require(started, Status::NotInitialized, "the driver has not been started");
    body();
  };
}
CUresult call(const Work& body) { return static_cast<CUresult>(machine.call(once_started(body))); }
CUresult fallible_call(const Work& body) {
  return static_cast<CUresult>(machine.fallible_call(once_started(body)));
}

int current_device() {
  require(!context_stack.empty() && context_stack.back()->retained > 0, Status::InvalidContext,
          "no context is current");
  return context_stack.back()->device;
}

auto stream_of(CUstream stream) { return machine.stream(stream, current_device()); }

std::shared_ptr<Module> module_of(const void* handle) {
  auto module = machine.find<Module>(handle);
  require(module->device == current_device(), Status::InvalidHandle, "the module is another context's");
  return module;
}

CUresult destroy(const void* handle) {
  return call([&] { machine.destroy(handle); });
}

void check_shape(const heddle::sim::Launch& launch) {
  constexpr heddle::Dim3 kGrid{INT32_MAX, 65535, 65535};
  constexpr heddle::Dim3 kThreads{1024, 1024, 64};
  const auto& [grid, threads] = std::pair(launch.grid, launch.threads);
  for (size_t axis = 0; axis < grid.size(); ++axis) {
    require(
        grid[axis] != 0 && grid[axis] <= kGrid[axis] && threads[axis] != 0 && threads[axis] <= kThreads[axis],
        Status::InvalidValue, "invalid argument");
  }
  require(threads[0] * threads[1] * threads[2] <= 1024, Status::InvalidValue, "too many threads");
}

}  // namespace

extern "C" {

/// Also counts what a library must not leave behind in its caller's thread.
size_t stand_in_live_objects() {
  size_t count = machine.live_objects() + context_stack.size();
  for (const auto& [device, context] : primary_contexts) count += context.retained;
  return count;
}
void stand_in_fail_after(int calls) { machine.fail_after(calls); }

CUresult cuGetErrorString(CUresult, const char** text) {
  *text = Machine::last_error();
  return CUDA_SUCCESS;
}
CUresult cuInit(unsigned flags) {
  return static_cast<CUresult>(machine.fallible_call([&] {
    require(flags == 0, Status::InvalidValue, "unknown flags");
    started = Machine::device_count() > 0;
  }));
}
CUresult cuDeviceGetCount(int* count) {
  return fallible_call([&] { *count = Machine::device_count(); });
}
CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return fallible_call([&] {
    Machine::check_device(ordinal);
    *device = ordinal;
  });
}
CUresult cuDeviceGetName(char* name, int size, CUdevice) {
  return fallible_call([&] { std::strncpy(name, "Stand-in", size); });
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return fallible_call([&] {
    const int capability = std::stoi(heddle::test::chip_of(device, "90"));
    if (attribute == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) {
      *value = capability == 89 ? 99 << 10 : kSharedBytesOnRequest;
      return;
    }
    const bool is_major = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR;
    require(is_major || attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, Status::InvalidValue,
            "unknown attribute");
    *value = is_major ? capability / 10 : capability % 10;
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return fallible_call([&] {
    Machine::check_device(device);
    *context = &primary_contexts.try_emplace(device, CUctx_st{device}).first->second;
    ++(*context)->retained;
  });
}
CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return call([&] {
    require(primary_contexts.at(device).retained > 0, Status::InvalidContext, "the context is not retained");
    --primary_contexts.at(device).retained;
  });
}
CUresult cuCtxPushCurrent(CUcontext context) {
  return call([&] { context_stack.push_back(context); });
}
CUresult cuCtxPopCurrent(CUcontext* context) {
  return call([&] {
    require(!context_stack.empty(), Status::InvalidContext, "no context is current");
    if (context != nullptr) *context = context_stack.back();
    context_stack.pop_back();
  });
}
CUresult cuCtxGetCurrent(CUcontext* context) {
  return call([&] { *context = context_stack.empty() ? nullptr : context_stack.back(); });
}
CUresult cuCtxSynchronize() {
  return call([] { machine.synchronize_device(current_device()); });
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return fallible_call([&] { *address = machine.allocate(current_device(), bytes); });
}
CUresult cuMemFree(CUdeviceptr address) {
  return call([&] {
    current_device();
    machine.release(address);
  });
}
CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
  return fallible_call(
      [&] { machine.run_now(current_device(), [=] { machine.memory.write(to, from, bytes); }); });
}
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  return fallible_call(
      [&] { machine.run_now(current_device(), [=] { machine.memory.read(from, to, bytes); }); });
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return fallible_call(
      [&] { machine.queue(stream_of(stream), [=] { machine.memory.write(to, from, bytes); }); });
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return fallible_call(
      [&] { machine.queue(stream_of(stream), [=] { machine.memory.read(from, to, bytes); }); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return fallible_call([&] {
    machine.queue(stream_of(stream), [=] {
      std::vector<std::byte> carried(bytes);
      machine.memory.read(from, carried.data(), bytes);
      machine.memory.write(to, carried.data(), bytes);
    });
  });
}

CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned count, CUjit_option* options,
                            void** values) {
  const CUresult result = fallible_call([&] {
    machine.check_safe_during_capture();
    const std::string text = static_cast<const char*>(image);
    heddle::sim::list_ptx_kernels(text, "image");
    *module = machine.make<CUmodule>(Module{{text}, current_device()});
  });
  const bool wants_log =
      count == 2 && options[0] == CU_JIT_ERROR_LOG_BUFFER && options[1] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES;
  if (result != CUDA_SUCCESS && wants_log)
    std::strncpy(static_cast<char*>(values[0]), "the assembler's log", std::bit_cast<size_t>(values[1]));
  return result;
}
CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return cuModuleLoadDataEx(module, image, 0, nullptr, nullptr);
}
CUresult cuModuleUnload(CUmodule module) {
  return call([&] {
    machine.check_safe_during_capture();
    module_of(module);
    machine.destroy(module);
  });
}
CUresult cuModuleGetFunction(CUfunction* function, CUmodule handle, const char* name) {
  return fallible_call([&] {
    Module& module = *module_of(handle);
    const auto kernels = heddle::sim::list_ptx_kernels(module.code.bytes, "image");
    const auto found = std::ranges::find(kernels, name, &heddle::sim::PtxKernel::name);
    require(found != kernels.end(), Status::NotFound, "named symbol not found");
    module.code.entry = name;
    module.kernel = *found;
    *function = reinterpret_cast<CUfunction>(handle);
  });
}
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  return fallible_call([&] {
    require(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, Status::InvalidValue,
            "unknown attribute");
    require(value >= 0 && value <= kSharedBytesOnRequest, Status::InvalidValue, "too much shared memory");
    module_of(function)->most_dynamic_shared = value;
  });
}
CUresult cuTensorMapEncodeTiled(CUtensorMap* encoded, CUtensorMapDataType type, cuuint32_t rank,
                                void* address, const cuuint64_t* extents, const cuuint64_t* strides,
                                const cuuint32_t* box, const cuuint32_t* steps,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  static_assert(CU_TENSOR_MAP_SWIZZLE_32B == 1 && CU_TENSOR_MAP_SWIZZLE_64B == 2 &&
                CU_TENSOR_MAP_SWIZZLE_128B == 3);
  return fallible_call([&] {
    require(std::bit_cast<uintptr_t>(encoded) % 64 == 0, Status::InvalidValue, "the map is misaligned");
    require(type == CU_TENSOR_MAP_DATA_TYPE_UINT16 && interleave == CU_TENSOR_MAP_INTERLEAVE_NONE &&
                promotion == CU_TENSOR_MAP_L2_PROMOTION_L2_128B && fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
            Status::InvalidValue, "the stand-in knows no such map");
    heddle::ptx::TensorMap map{
        .address = std::bit_cast<uint64_t>(address), .last_axis = rank - 1, .type = type, .swizzle = swizzle};
    for (uint32_t axis = 0; axis < rank; ++axis) {
      require(extents[axis] != 0, Status::InvalidValue, "an extent is 0");
      if (axis > 0) map.strides.at(axis - 1) = strides[axis - 1];
      map.extents.at(axis) = extents[axis];
      map.box.at(axis) = box[axis];
      map.steps.at(axis) = steps[axis];
    }
    map.spare = kEncoded;
    std::memcpy(encoded, &map, sizeof map);
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned threads_x, unsigned threads_y, unsigned threads_z, unsigned shared,
                        CUstream stream, void** parameters, void** extra) {
  return fallible_call([&] {
    const auto module = module_of(function);
    require(shared <= module->most_dynamic_shared, Status::InvalidValue,
            "the kernel has not opted in to so much shared memory");
    require(extra == nullptr, Status::InvalidValue, "the arguments are given twice");
    heddle::sim::Launch launch{{grid_x, grid_y, grid_z}, {threads_x, threads_y, threads_z}, shared};
    check_shape(launch);
    launch.arguments.resize(module->kernel.argument_bytes);
    for (const heddle::sim::PtxParameter& parameter : module->kernel.parameters) {
      std::memcpy(launch.arguments.data() + parameter.offset, *parameters++, parameter.size);
      heddle::ptx::TensorMap map{};
      if (parameter.size != sizeof map || module->code.bytes.find("a tensor map of") == std::string::npos)
        continue;
      std::memcpy(&map, launch.arguments.data() + parameter.offset, sizeof map);
      require(map.spare == kEncoded, Status::InvalidValue, "the driver has not encoded a tensor map");
    }
    machine.queue(stream_of(stream), heddle::test::while_loaded(module, [launch](const Module& loaded) {
                    heddle::sim::run_ptx(loaded.code, machine.memory, launch);
                  }));
  });
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  using enum Machine::Stream::Kind;
  return fallible_call([&] {
    require(flags == CU_STREAM_DEFAULT || flags == CU_STREAM_NON_BLOCKING, Status::InvalidValue,
            "unknown flags");
    *stream = machine.make<CUstream>(
        Machine::Stream{current_device(), flags == CU_STREAM_DEFAULT ? Blocking : NonBlocking});
  });
}
CUresult cuStreamDestroy(CUstream stream) { return destroy(stream); }
CUresult cuStreamSynchronize(CUstream stream) {
  return call([&] { machine.synchronize(stream_of(stream)); });
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return fallible_call([&] {
    current_device();
    require(flags == CU_EVENT_DEFAULT, Status::InvalidValue, "the event keeps no time");
    *event = machine.make<CUevent>(Machine::Event{});
  });
}
CUresult cuEventDestroy(CUevent event) { return destroy(event); }
CUresult cuEventRecord(CUevent event, CUstream stream) {
  return fallible_call([&] { machine.record(event, stream_of(stream)); });
}
CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent stop) {
  return fallible_call([&] { *milliseconds = machine.milliseconds_between(start, stop); });
}

static_assert(CU_STREAM_CAPTURE_MODE_RELAXED == static_cast<int>(CaptureMode::Relaxed));
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  *mode = static_cast<CUstreamCaptureMode>(Machine::exchange_mode(static_cast<CaptureMode>(*mode)));
  return CUDA_SUCCESS;
}
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  return call([&] { machine.begin_capture(stream_of(stream), static_cast<CaptureMode>(mode)); });
}
CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  *graph = nullptr;
  return call([&] { *graph = machine.make<CUgraph>(machine.end_capture(stream_of(stream))); });
}
CUresult cuGraphInstantiateWithFlags(CUgraphExec* instance, CUgraph graph, unsigned long long) {
  return call([&] { *instance = machine.make<CUgraphExec>(*machine.find<Machine::Graph>(graph)); });
}
CUresult cuGraphLaunch(CUgraphExec instance, CUstream stream) {
  return call([&] { machine.launch(instance, stream_of(stream)); });
}
CUresult cuGraphExecDestroy(CUgraphExec instance) { return destroy(instance); }
CUresult cuGraphDestroy(CUgraph graph) { return destroy(graph); }
}
#endif
