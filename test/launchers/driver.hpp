// The few calls that the tests make themselves, as an application would, under one name for both drivers.
#pragma once

#include <bit>
#include <cstddef>
#include <stdexcept>

extern "C" size_t stand_in_live_objects();
extern "C" void stand_in_fail_after(int calls);

#ifdef __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>
#else
#include <cuda.h>
#endif

namespace driver {

inline void check(int status) {
  if (status != 0) throw std::logic_error("a call of the test's own has failed");
}

#ifdef __HIP_PLATFORM_AMD__

using Stream = hipStream_t;
inline constexpr const char* kOtherChip = "gfx90a:xnack-";

/// Makes a device the thread's for a scope.
struct On {
  explicit On(int device) { check(hipSetDevice(device)); }
  ~On() { static_cast<void>(hipSetDevice(0)); }
};

inline void* upload(const void* from, size_t bytes) {
  void* pointer = nullptr;
  check(hipMalloc(&pointer, bytes));
  check(hipMemcpy(pointer, from, bytes, hipMemcpyHostToDevice));
  return pointer;
}
inline void download(void* to, void* from, size_t bytes) {
  check(hipMemcpy(to, from, bytes, hipMemcpyDeviceToHost));
}
inline void release(void* pointer) { check(hipFree(pointer)); }

inline Stream create_stream() {
  Stream stream = nullptr;
  check(hipStreamCreate(&stream));
  return stream;
}
inline void destroy(Stream stream) { check(hipStreamDestroy(stream)); }

/// Captures what `queue` puts on the stream, and runs it so many times.
inline void replay(Stream stream, int times, const auto& queue) {
  hipGraph_t graph = nullptr;
  hipGraphExec_t instance = nullptr;
  check(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  queue();
  check(hipStreamEndCapture(stream, &graph));
  check(hipGraphInstantiateWithFlags(&instance, graph, 0));
  while (times-- > 0) check(hipGraphLaunch(instance, stream));
  check(hipStreamSynchronize(stream));
  check(hipGraphExecDestroy(instance));
  check(hipGraphDestroy(graph));
}

#else

using Stream = CUstream;
inline constexpr const char* kOtherChip = "80";

class On {
 public:
  explicit On(int device) : device_(device) {
    CUcontext context = nullptr;
    check(cuInit(0));
    check(cuDevicePrimaryCtxRetain(&context, device));
    check(cuCtxPushCurrent(context));
  }
  ~On() {
    cuCtxPopCurrent(nullptr);
    cuDevicePrimaryCtxRelease(device_);
  }

 private:
  int device_;
};

inline void* upload(const void* from, size_t bytes) {
  CUdeviceptr address = 0;
  check(cuMemAlloc(&address, bytes));
  check(cuMemcpyHtoD(address, from, bytes));
  return std::bit_cast<void*>(address);
}
inline void download(void* to, void* from, size_t bytes) {
  check(cuMemcpyDtoH(to, std::bit_cast<CUdeviceptr>(from), bytes));
}
inline void release(void* pointer) { check(cuMemFree(std::bit_cast<CUdeviceptr>(pointer))); }

inline Stream create_stream() {
  Stream stream = nullptr;
  check(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
  return stream;
}
inline void destroy(Stream stream) { check(cuStreamDestroy(stream)); }

inline void replay(Stream stream, int times, const auto& queue) {
  CUgraph graph = nullptr;
  CUgraphExec instance = nullptr;
  check(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  queue();
  check(cuStreamEndCapture(stream, &graph));
  check(cuGraphInstantiateWithFlags(&instance, graph, 0));
  while (times-- > 0) check(cuGraphLaunch(instance, stream));
  check(cuStreamSynchronize(stream));
  check(cuGraphExecDestroy(instance));
  check(cuGraphDestroy(graph));
}

#endif

}  // namespace driver
