// Stands in for both drivers, and does nothing. What a launch through it costs is Heddle's alone.
#include <hip/hip_runtime_api.h>

#include <cstring>

// A function that succeeds, whatever its parameters.
#define HEDDLE_IDLE(name)           \
  int idle_##name() __asm__(#name); \
  int idle_##name() { return 0; }

// The same for one that makes or destroys something, and so counts. A launch calls none of these.
#define HEDDLE_COUNTED(name, change) \
  int idle_##name() __asm__(#name);  \
  int idle_##name() {                \
    live_objects += (change);        \
    return 0;                        \
  }

namespace {

int context = 0;
alignas(256) char memory[1];  // whose address all allocations get
thread_local size_t live_objects = 0;

}  // namespace

extern "C" {

/// Those that this thread has made, less those that it has destroyed.
size_t stand_in_live_objects() { return live_objects; }

hipError_t hipGetDeviceCount(int* count) {
  *count = 1;
  return hipSuccess;
}
/// As ROCm 6 has it, whichever headers these are.
int idle_properties(char* properties, int) __asm__("hipGetDevicePropertiesR0600");
int idle_properties(char* properties, int) {
  constexpr size_t kChipOffset = 1160;
  std::strcpy(properties, "Idle");
  std::strcpy(properties + kChipOffset, "gfx942");
  return 0;
}
hipError_t hipMalloc(void** pointer, size_t) {
  *pointer = memory;
  ++live_objects;
  return hipSuccess;
}
HEDDLE_IDLE(hipGetErrorString)
HEDDLE_IDLE(hipGetLastError)
HEDDLE_IDLE(hipGetDevice)
HEDDLE_IDLE(hipSetDevice)
HEDDLE_COUNTED(hipFree, -1)
HEDDLE_IDLE(hipMemcpyWithStream)
HEDDLE_COUNTED(hipModuleLoadData, 1)
HEDDLE_COUNTED(hipModuleUnload, -1)
HEDDLE_IDLE(hipModuleGetFunction)
HEDDLE_IDLE(hipModuleLaunchKernel)
HEDDLE_IDLE(hipDeviceSynchronize)
HEDDLE_COUNTED(hipStreamCreate, 1)
HEDDLE_COUNTED(hipStreamDestroy, -1)
HEDDLE_IDLE(hipStreamSynchronize)
HEDDLE_IDLE(hipThreadExchangeStreamCaptureMode)
HEDDLE_IDLE(hipEventCreate)
HEDDLE_IDLE(hipEventDestroy)
HEDDLE_IDLE(hipEventRecord)
HEDDLE_IDLE(hipEventElapsedTime)

int cuDeviceGetAttribute(int* value, int attribute, int) {
  constexpr int kComputeCapabilityMajor = 75;
  constexpr int kSharedBytesOnRequest = 97;
  *value = attribute == kComputeCapabilityMajor ? 9 : 0;
  if (attribute == kSharedBytesOnRequest) *value = 227 << 10;
  return 0;
}
int cuDevicePrimaryCtxRetain(void** primary, int) {
  *primary = &context;
  return 0;
}
int cuMemAlloc_v2(void** address, size_t) {
  *address = memory;
  ++live_objects;
  return 0;
}
int cuCtxGetCurrent(void** current) { return cuDevicePrimaryCtxRetain(current, 0); }
HEDDLE_IDLE(cuGetErrorString)
HEDDLE_IDLE(cuInit)
HEDDLE_IDLE(cuDeviceGetCount)
HEDDLE_IDLE(cuDeviceGet)
HEDDLE_IDLE(cuDeviceGetName)
HEDDLE_IDLE(cuDevicePrimaryCtxRelease_v2)
HEDDLE_IDLE(cuCtxPushCurrent_v2)
HEDDLE_IDLE(cuCtxPopCurrent_v2)
HEDDLE_IDLE(cuCtxSynchronize)
HEDDLE_COUNTED(cuMemFree_v2, -1)
HEDDLE_IDLE(cuMemcpyHtoD_v2)
HEDDLE_IDLE(cuMemcpyDtoH_v2)
HEDDLE_COUNTED(cuModuleLoadDataEx, 1)
HEDDLE_COUNTED(cuModuleUnload, -1)
HEDDLE_IDLE(cuModuleGetFunction)
HEDDLE_IDLE(cuFuncSetAttribute)
HEDDLE_IDLE(cuTensorMapEncodeTiled)
HEDDLE_IDLE(cuLaunchKernel)
HEDDLE_COUNTED(cuStreamCreate, 1)
HEDDLE_COUNTED(cuStreamDestroy_v2, -1)
HEDDLE_IDLE(cuStreamSynchronize)
HEDDLE_IDLE(cuThreadExchangeStreamCaptureMode)
HEDDLE_IDLE(cuEventCreate)
HEDDLE_IDLE(cuEventDestroy_v2)
HEDDLE_IDLE(cuEventRecord)
HEDDLE_IDLE(cuEventElapsedTime)
}
