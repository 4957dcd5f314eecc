// A generated launcher's kernel on one device of the CUDA driver. It takes the care that
// runtime/cuda_backend.cpp does, but calls the driver that the program is linked with.
#pragma once

#include <cuda.h>

#include <atomic>
#include <memory>
#include <mutex>

#include "launcher/launch.hpp"
#include "ptx/tensor_map.hpp"

namespace heddle::launcher::cuda {

using Stream = CUstream;
using ModuleHandle = CUmodule;

inline void check(CUresult status, const char* doing, const char* object = "", const char* log = "") {
  if (status == CUDA_SUCCESS) return;
  const char* text = nullptr;
  if (cuGetErrorString(status, &text) != CUDA_SUCCESS || text == nullptr) text = "unknown error";
  throw std::runtime_error(std::string("the CUDA driver cannot ") + doing + object + ": " + text + " (" +
                           text_of(static_cast<int>(status)) + (*log != 0 ? ")\n" : ")") + log);
}

/// A device's primary context, which is where the CUDA runtime keeps the caller's memory.
struct Context {
  explicit Context(int ordinal) {
    check(cuInit(0), "start");
    check(cuDeviceGet(&device, ordinal), "find device ", text_of(ordinal).c_str());
    check(cuDevicePrimaryCtxRetain(&handle, device), "open the device");
  }
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context() { cuDevicePrimaryCtxRelease(device); }

  int attribute(CUdevice_attribute which) const {
    int value = 0;
    check(cuDeviceGetAttribute(&value, which, device), "describe the device");
    return value;
  }

  CUdevice device = 0;
  CUcontext handle = nullptr;
};

/// Makes a context current for a scope. If that fails, so will the call that it is for.
class InContext {
 public:
  explicit InContext(const Context& context) {
    CUcontext current = nullptr;
    cuCtxGetCurrent(&current);
    pushed_ = current != context.handle && cuCtxPushCurrent(context.handle) == CUDA_SUCCESS;
  }
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;
  ~InContext() {
    CUcontext popped = nullptr;
    if (pushed_) cuCtxPopCurrent(&popped);
  }

 private:
  bool pushed_ = false;
};

/// For a scope, lets the thread load and unload with no harm to a stream capture that is under way.
class BesideCaptures {
 public:
  BesideCaptures() { cuThreadExchangeStreamCaptureMode(&mode_); }
  BesideCaptures(const BesideCaptures&) = delete;
  BesideCaptures& operator=(const BesideCaptures&) = delete;
  ~BesideCaptures() { cuThreadExchangeStreamCaptureMode(&mode_); }

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

/// Only CUDA 12 and later have it, and only a kernel with tensor maps calls it.
#if CUDA_VERSION >= 12000
inline void encode_tensor_map(unsigned char* parameter) {
  ptx::TensorMap map{};
  std::memcpy(&map, parameter, sizeof map);
  cuuint64_t extents[ptx::TensorMap::kMostRank] = {};
  std::copy(map.extents.begin(), map.extents.end(), extents);
  alignas(2 * ptx::TensorMap::kAlignment) CUtensorMap encoded{};
  check(cuTensorMapEncodeTiled(
            &encoded, static_cast<CUtensorMapDataType>(map.type), map.last_axis + 1,
            same_bits<void*>(map.address), extents, map.strides.data(), map.box.data(), map.steps.data(),
            static_cast<CUtensorMapInterleave>(map.interleave), static_cast<CUtensorMapSwizzle>(map.swizzle),
            CU_TENSOR_MAP_L2_PROMOTION_L2_128B, static_cast<CUtensorMapFloatOOBfill>(map.fill)),
        "encode a tensor map");
  std::memcpy(parameter, &encoded, sizeof encoded);
}
#endif

class Module {
 public:
  Module(int device, const Image& image) : context_(device), image_(image) {
    check_capability();
    const InContext scope(context_);
    const BesideCaptures relaxed;
    char log[4096] = {};
    CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void* values[] = {log, same_bits<void*>(sizeof log - 1)};
    check(cuModuleLoadDataEx(&module_, image.code, 2, options, values), "load ", image.entry, log);
    std::unique_ptr<CUmod_st, CUresult (*)(CUmodule)> unless_all_goes_well(module_, cuModuleUnload);
    check(cuModuleGetFunction(&function_, module_, image.entry), "find ", image.entry);
    allow_shared(image.dynamic_shared_bytes);
    module_ = unless_all_goes_well.release();
  }
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  ~Module() {
    const InContext scope(context_);
    const BesideCaptures relaxed;
    // A launch may still be running this code. Where a capture forbids the wait, the code stays loaded.
    if (cuCtxSynchronize() != CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED) cuModuleUnload(module_);
  }

  ModuleHandle handle() const { return module_; }

  template <class Layout>
  void launch(Stream stream, const Shape& shape, Layout& arguments) const {
    std::array<void*, Layout::kStarts.size() + 1> parameters{};
    std::transform(Layout::kStarts.begin(), Layout::kStarts.end(), parameters.begin(),
                   [&](uint32_t start) { return arguments.bytes + start; });
    const std::array<uint32_t, 3>&grid = shape.grid.along, &threads = shape.threads.along;
    const InContext scope(context_);
    if constexpr (!Layout::kTensorMaps.empty()) {
      for (const uint32_t start : Layout::kTensorMaps) encode_tensor_map(arguments.bytes + start);
    }
    const uint32_t shared_bytes = image_.dynamic_shared_bytes + shape.shared_bytes;
    if (shared_bytes > allowed_shared_bytes_) allow_shared(shared_bytes);
    check(cuLaunchKernel(function_, grid[0], grid[1], grid[2], threads[0], threads[1], threads[2],
                         shared_bytes, stream, parameters.data(), nullptr),
          "launch the kernel");
  }

 private:
  /// PTX runs on any later GPU, unless its target ends in `a`.
  void check_capability() const {
    const int capability = 10 * context_.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                           context_.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    const std::string target = image_.target;
    const int needed = std::stoi(target.substr(std::strlen("sm_")));
    if (target.back() == 'a' ? capability == needed : capability >= needed) return;
    throw std::runtime_error(image_.name + (" was compiled for " + target) + ", and cannot run on sm_" +
                             text_of(capability));
  }

  /// Above 48 KiB in all, a kernel has to opt in. The allowance never shrinks, since other threads may
  /// launch.
  void allow_shared(uint32_t bytes) const {
    const std::scoped_lock lock(allowance_mutex_);
    if (bytes <= allowed_shared_bytes_) return;
    check(cuFuncSetAttribute(function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                             static_cast<int>(bytes)),
          "give ", (image_.name + (" its " + text_of(bytes)) + " bytes of shared memory").c_str());
    allowed_shared_bytes_ = bytes;
  }

  Context context_;
  Image image_;
  mutable std::mutex allowance_mutex_;
  mutable std::atomic<uint32_t> allowed_shared_bytes_ = 0;
  CUmodule module_ = nullptr;
  CUfunction function_ = nullptr;
};

}  // namespace heddle::launcher::cuda
