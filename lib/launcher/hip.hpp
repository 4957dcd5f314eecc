// A generated launcher's kernel on one device of the HIP runtime. It takes the care that
// runtime/hip_backend.cpp does, but calls the runtime that the program is linked with.
#pragma once

#include <hip/hip_runtime_api.h>

#include "launcher/launch.hpp"

namespace heddle::launcher::hip {

using Stream = hipStream_t;
using ModuleHandle = hipModule_t;

/// From ROCm 7 the thread keeps an error until it is asked for, and the caller would take it for its own.
inline bool succeeded(hipError_t status) {
  if (status != hipSuccess) static_cast<void>(hipGetLastError());
  return status == hipSuccess;
}

inline void check(hipError_t status, const char* doing, const char* object = "") {
  if (succeeded(status)) return;
  throw std::runtime_error(std::string("the HIP runtime cannot ") + doing + object + ": " +
                           hipGetErrorString(status));
}

/// Makes a device the thread's for a scope. If that fails, so will the call that it is for.
class OnDevice {
 public:
  explicit OnDevice(int device)
      : switched_(succeeded(hipGetDevice(&previous_)) && previous_ != device &&
                  succeeded(hipSetDevice(device))) {}
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;
  ~OnDevice() {
    if (switched_) succeeded(hipSetDevice(previous_));
  }

 private:
  int previous_ = 0;
  bool switched_;
};

/// For a scope, lets the thread load and unload with no harm to a stream capture that is under way.
class BesideCaptures {
 public:
  BesideCaptures() { succeeded(hipThreadExchangeStreamCaptureMode(&mode_)); }
  BesideCaptures(const BesideCaptures&) = delete;
  BesideCaptures& operator=(const BesideCaptures&) = delete;
  ~BesideCaptures() { succeeded(hipThreadExchangeStreamCaptureMode(&mode_)); }

 private:
  hipStreamCaptureMode mode_ = hipStreamCaptureModeRelaxed;
};

class Module {
 public:
  Module(int device, const Image& image) : device_(device), shared_bytes_(image.dynamic_shared_bytes) {
    hipDeviceProp_t properties{};
    check(hipGetDeviceProperties(&properties, device), "find device ", text_of(device).c_str());
    const std::string chip(properties.gcnArchName, std::strcspn(properties.gcnArchName, ":"));
    if (chip != image.target) {
      throw std::runtime_error(std::string(image.name) + " was compiled for " + image.target +
                               ", and cannot run on " + chip);
    }
    const OnDevice scope(device);
    const BesideCaptures relaxed;
    check(hipModuleLoadData(&module_, image.code), "load ", image.entry);
    const hipError_t status = hipModuleGetFunction(&function_, module_, image.entry);
    if (status != hipSuccess) succeeded(hipModuleUnload(module_));
    check(status, "find ", image.entry);
  }
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  ~Module() {
    const OnDevice scope(device_);
    const BesideCaptures relaxed;
    // A launch may still be running this code. hipFree waits for the device, and does not invalidate every
    // stream capture in the process as hipDeviceSynchronize does.
    void* byte = nullptr;
    succeeded(succeeded(hipMalloc(&byte, 1)) ? hipFree(byte) : hipDeviceSynchronize());
    succeeded(hipModuleUnload(module_));
  }

  ModuleHandle handle() const { return module_; }

  template <class Layout>
  void launch(Stream stream, const Shape& shape, Layout& arguments) const {
    size_t size = arguments.size();
    void* extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, arguments.bytes, HIP_LAUNCH_PARAM_BUFFER_SIZE, &size,
                     HIP_LAUNCH_PARAM_END};
    const std::array<uint32_t, 3>&grid = shape.grid.along, &threads = shape.threads.along;
    const OnDevice scope(device_);
    check(hipModuleLaunchKernel(function_, grid[0], grid[1], grid[2], threads[0], threads[1], threads[2],
                                shared_bytes_ + shape.shared_bytes, stream, nullptr, extra),
          "launch the kernel",
          std::max(grid[1], grid[2]) > 65536 ? ", with more than 65536 workgroups along y or z" : "");
  }

 private:
  int device_;
  uint32_t shared_bytes_;
  hipModule_t module_ = nullptr;
  hipFunction_t function_ = nullptr;
};

}  // namespace heddle::launcher::hip
