// Stands in for both drivers, and does nothing. What a launch through it costs is Heddle's alone.
#include <hip/hip_runtime_api.h>

#include <cstring>

// A function that succeeds, whatever its parameters.
#define HEDDLE_IDLE(name)           \
  int idle_##name() __asm__(#name); \
  int idle_##name() { return 0; }

namespace {

int context = 0;

}  // namespace

extern "C" {

hipError_t hipGetDeviceCount(int* count) {
  *count = 1;
  return hipSuccess;
}
hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int) {
  std::strcpy(properties->name, "Idle");
  std::strcpy(properties->gcnArchName, "gfx942");
  return hipSuccess;
}
HEDDLE_IDLE(hipGetErrorString)
HEDDLE_IDLE(hipGetLastError)
HEDDLE_IDLE(hipGetDevice)
HEDDLE_IDLE(hipSetDevice)
HEDDLE_IDLE(hipMalloc)
HEDDLE_IDLE(hipFree)
HEDDLE_IDLE(hipMemcpy)
HEDDLE_IDLE(hipModuleLoadData)
HEDDLE_IDLE(hipModuleUnload)
HEDDLE_IDLE(hipModuleGetFunction)
HEDDLE_IDLE(hipModuleLaunchKernel)
HEDDLE_IDLE(hipDeviceSynchronize)
HEDDLE_IDLE(hipStreamCreate)
HEDDLE_IDLE(hipStreamDestroy)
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
int cuCtxGetCurrent(void** current) { return cuDevicePrimaryCtxRetain(current, 0); }
HEDDLE_IDLE(cuGetErrorString)
HEDDLE_IDLE(cuInit)
HEDDLE_IDLE(cuDeviceGet)
HEDDLE_IDLE(cuDeviceGetName)
HEDDLE_IDLE(cuDevicePrimaryCtxRelease_v2)
HEDDLE_IDLE(cuCtxPushCurrent_v2)
HEDDLE_IDLE(cuCtxPopCurrent_v2)
HEDDLE_IDLE(cuCtxSynchronize)
HEDDLE_IDLE(cuMemAlloc_v2)
HEDDLE_IDLE(cuMemFree_v2)
HEDDLE_IDLE(cuMemcpyHtoD_v2)
HEDDLE_IDLE(cuMemcpyDtoH_v2)
HEDDLE_IDLE(cuModuleLoadDataEx)
HEDDLE_IDLE(cuModuleUnload)
HEDDLE_IDLE(cuModuleGetFunction)
HEDDLE_IDLE(cuFuncSetAttribute)
HEDDLE_IDLE(cuTensorMapEncodeTiled)
HEDDLE_IDLE(cuLaunchKernel)
HEDDLE_IDLE(cuStreamCreate)
HEDDLE_IDLE(cuStreamDestroy_v2)
HEDDLE_IDLE(cuStreamSynchronize)
HEDDLE_IDLE(cuThreadExchangeStreamCaptureMode)
HEDDLE_IDLE(cuEventCreate)
HEDDLE_IDLE(cuEventDestroy_v2)
HEDDLE_IDLE(cuEventRecord)
HEDDLE_IDLE(cuEventElapsedTime)
}
