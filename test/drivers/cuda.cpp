// Stands in for libcuda. The real header supplies each function's type, its versioned name and the constants,
// so this checks what the library declares for itself. Without the CUDA toolkit it is empty.
#if __has_include(<cuda.h>)
#include <cuda.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "drivers/machine.hpp"
#include "sim/ptx/simulator.hpp"

// Newer headers name a second version, which older drivers lack. Every driver has the first.
#undef cuEventElapsedTime

using heddle::test::require;

struct CUctx_st {};
struct CUstream_st {};
struct CUevent_st {
  bool reached = false;
};
struct CUfunc_st {
  heddle::Code code;
  heddle::sim::PtxKernel kernel;
  unsigned most_dynamic_shared = 48 << 10;
};
struct CUmod_st {
  CUfunc_st function;
};

namespace {

heddle::test::Machine machine;
CUctx_st primary;
bool started = false;
size_t retained = 0;
size_t pushed = 0;

CUresult call(const std::function<void()>& body) {
  const auto checked = [&] {
    require(started, "the driver has not been started");
    body();
  };
  return machine.attempt(checked) ? CUDA_SUCCESS : CUDA_ERROR_UNKNOWN;
}

CUresult in_context(const std::function<void()>& body) {
  return call([&] {
    require(retained > 0 && pushed > 0, "no context is current");
    body();
  });
}

}  // namespace

extern "C" {

size_t stand_in_live_objects() { return machine.live_objects() + retained + pushed; }

CUresult cuGetErrorString(CUresult, const char** text) {
  *text = machine.last_error.c_str();
  return CUDA_SUCCESS;
}
CUresult cuInit(unsigned flags) {
  started = flags == 0;
  return CUDA_SUCCESS;
}
CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return call([&] {
    require(ordinal == 0 || ordinal == 1, "invalid device ordinal");
    *device = ordinal;
  });
}
CUresult cuDeviceGetName(char* name, int size, CUdevice) {
  return call([&] { std::strncpy(name, "Stand-in", size); });
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  return call([&] {
    const bool is_major = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR;
    require(is_major || attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, "unknown attribute");
    const int capability = std::stoi(heddle::test::setting("STAND_IN_CHIP", "90"));
    *value = is_major ? capability / 10 : capability % 10;
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) {
  return call([&] {
    *context = &primary;
    ++retained;
  });
}
CUresult cuDevicePrimaryCtxRelease(CUdevice) {
  return call([] { --retained; });
}
CUresult cuCtxPushCurrent(CUcontext context) {
  return call([&] { pushed += context == &primary; });
}
CUresult cuCtxPopCurrent(CUcontext*) {
  return call([] { --pushed; });
}
CUresult cuCtxSynchronize() {
  return in_context([] { machine.finish(); });
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return in_context([&] { *address = machine.allocate(bytes); });
}
CUresult cuMemFree(CUdeviceptr address) {
  return in_context([&] { machine.release(address); });
}
CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
  return in_context([&] {
    machine.finish();
    machine.memory.write(to, from, bytes);
  });
}
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  return in_context([&] {
    machine.finish();
    machine.memory.read(from, to, bytes);
  });
}

CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned count, CUjit_option* options,
                            void** values) {
  const CUresult result = in_context([&] {
    const std::string text = static_cast<const char*>(image);
    heddle::sim::list_ptx_kernels(text, "image");
    *module = machine.make(CUmod_st{{{text}}});
  });
  const bool wants_log =
      count == 2 && options[0] == CU_JIT_ERROR_LOG_BUFFER && options[1] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES;
  if (result != CUDA_SUCCESS && wants_log)
    std::strncpy(static_cast<char*>(values[0]), "the assembler's log", std::bit_cast<size_t>(values[1]));
  return result;
}
CUresult cuModuleUnload(CUmodule module) {
  return in_context([&] {
    require(machine.is_idle(), "a kernel may still be running");
    machine.destroy(module);
  });
}
CUresult cuModuleGetFunction(CUfunction* result, CUmodule module, const char* name) {
  return in_context([&] {
    CUfunc_st& function = machine.use(module).function;
    const auto kernels = heddle::sim::list_ptx_kernels(function.code.bytes, "image");
    const auto found = std::ranges::find(kernels, name, &heddle::sim::PtxKernel::name);
    require(found != kernels.end(), "named symbol not found");
    function.code.entry = name;
    function.kernel = *found;
    *result = &function;
  });
}
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  return in_context([&] {
    require(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, "unknown attribute");
    function->most_dynamic_shared = value;
  });
}
CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned threads_x, unsigned threads_y, unsigned threads_z, unsigned shared,
                        CUstream stream, void** parameters, void** extra) {
  return in_context([&] {
    if (stream != nullptr) machine.use(stream);
    require(grid_x != 0 && grid_y != 0 && grid_z != 0, "the grid is empty");
    require(shared <= function->most_dynamic_shared, "the kernel has not opted in to so much shared memory");
    require(extra == nullptr, "the arguments are given twice");
    heddle::sim::Launch launch{{grid_x, grid_y, grid_z}, {threads_x, threads_y, threads_z}, shared};
    launch.arguments.resize(function->kernel.argument_bytes);
    for (const heddle::sim::PtxParameter& parameter : function->kernel.parameters) {
      std::memcpy(launch.arguments.data() + parameter.offset, *parameters++, parameter.size);
    }
    machine.queue([=] { heddle::sim::run_ptx(function->code, machine.memory, launch); });
  });
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return in_context([&] {
    require(flags == CU_STREAM_DEFAULT, "copies would not wait for this stream");
    *stream = machine.make(CUstream_st{});
  });
}
CUresult cuStreamDestroy(CUstream stream) {
  return in_context([&] { machine.destroy(stream); });
}
CUresult cuStreamSynchronize(CUstream) {
  return in_context([] { machine.finish(); });
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return in_context([&] {
    require(flags == CU_EVENT_DEFAULT, "the event keeps no time");
    *event = machine.make(CUevent_st{});
  });
}
CUresult cuEventDestroy(CUevent event) {
  return in_context([&] { machine.destroy(event); });
}
CUresult cuEventRecord(CUevent event, CUstream) {
  return in_context([&] { machine.queue([=] { machine.use(event).reached = true; }); });
}
CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent stop) {
  return in_context([&] {
    require(machine.use(start).reached && machine.use(stop).reached, "not ready");
    *milliseconds = 2;
  });
}
}
#endif
