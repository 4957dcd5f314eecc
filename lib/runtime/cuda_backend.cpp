// Building needs no CUDA toolkit, so the few types and numbers of the driver's stable ABI are declared here.
// The tests hold them against cuda.h.
#include <fmt/format.h>

#include <array>
#include <atomic>
#include <charconv>
#include <cstring>
#include <list>
#include <mutex>

#include "ptx/tensor_map.hpp"
#include "runtime/backend.hpp"
#include "runtime/driver.hpp"
#include "runtime/scratch.hpp"

namespace heddle::runtime {
namespace {

using Status = int;
using Handle = void*;

constexpr Status kSuccess = 0;
constexpr Status kCaptureUnsupported = 900;
constexpr int kRelaxedCapture = 2;
constexpr int kComputeCapabilityMajor = 75;
constexpr int kComputeCapabilityMinor = 76;
constexpr int kSharedBytesOnRequest = 97;
constexpr int kMaxDynamicSharedBytes = 8;
constexpr int kErrorLog = 5;
constexpr int kErrorLogBytes = 6;
constexpr int kPromoteTo128Bytes = 2;

struct CudaApi {
  DriverLibrary library = cuda_library();

  template <class... Parameters>
  struct Call {
    Call(const DriverLibrary& library, const char* name)
        : function(library.find<Status(Parameters...)>(name)) {}
    Status operator()(Parameters... parameters) const { return function(parameters...); }
    Status (*function)(Parameters...);
  };

  Call<Status, const char**> error_string{library, "cuGetErrorString"};
  Call<unsigned> initialize{library, "cuInit"};
  Call<int*> count_devices{library, "cuDeviceGetCount"};
  Call<int*, int> get_device{library, "cuDeviceGet"};
  Call<char*, int, int> get_name{library, "cuDeviceGetName"};
  Call<int*, int, int> get_attribute{library, "cuDeviceGetAttribute"};
  Call<Handle*, int> retain_context{library, "cuDevicePrimaryCtxRetain"};
  Call<int> release_context{library, "cuDevicePrimaryCtxRelease_v2"};
  Call<Handle*> current_context{library, "cuCtxGetCurrent"};
  Call<Handle> push_context{library, "cuCtxPushCurrent_v2"};
  Call<Handle*> pop_context{library, "cuCtxPopCurrent_v2"};
  Call<> synchronize_context{library, "cuCtxSynchronize"};
  Call<unsigned long long*, size_t> allocate{library, "cuMemAlloc_v2"};
  Call<unsigned long long> release{library, "cuMemFree_v2"};
  Call<unsigned long long, const void*, size_t> write{library, "cuMemcpyHtoD_v2"};
  Call<void*, unsigned long long, size_t> read{library, "cuMemcpyDtoH_v2"};
  Call<Handle*, const void*, unsigned, int*, void**> load_module{library, "cuModuleLoadDataEx"};
  Call<Handle> unload_module{library, "cuModuleUnload"};
  Call<Handle*, Handle, const char*> get_function{library, "cuModuleGetFunction"};
  Call<Handle, int, int> set_attribute{library, "cuFuncSetAttribute"};
  Call<Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle, void**, void**>
      launch{library, "cuLaunchKernel"};
  Call<Handle*, unsigned> create_stream{library, "cuStreamCreate"};
  Call<Handle> destroy_stream{library, "cuStreamDestroy_v2"};
  Call<Handle> synchronize_stream{library, "cuStreamSynchronize"};
  Call<int*> exchange_capture_mode{library, "cuThreadExchangeStreamCaptureMode"};
  Call<Handle*, unsigned> create_event{library, "cuEventCreate"};
  Call<Handle> destroy_event{library, "cuEventDestroy_v2"};
  Call<Handle, Handle> record_event{library, "cuEventRecord"};
  Call<float*, Handle, Handle> elapsed_time{library, "cuEventElapsedTime"};

  /// Only drivers for Hopper have it, so it is found when a kernel needs it.
  using EncodeTensorMap = Call<void*, int, uint32_t, void*, const uint64_t*, const uint64_t*, const uint32_t*,
                               const uint32_t*, int, int, int, int>;

  template <class Failure = Error>
  void check(Status status, std::string_view doing, std::string_view log = {}) const {
    if (status == kSuccess) return;
    const char* text = nullptr;
    if (error_string(status, &text) != kSuccess || text == nullptr) text = "unknown error";
    throw Failure(fmt::format("the CUDA driver cannot {}: {} ({}){}{}", doing, text, status,
                              log.empty() ? "" : "\n", log));
  }

  /// For a scope, lets this thread allocate, free and wait with no harm to another stream's capture.
  auto beside_captures() const noexcept {
    int mode = kRelaxedCapture;
    exchange_capture_mode(&mode);
    return Finally([this, mode]() mutable { exchange_capture_mode(&mode); });
  }
};

/// 90 for sm_90. For a target that is not NVIDIA's, more than any GPU has.
int capability_of(const Target& target) {
  constexpr std::string_view kPrefix = "sm_";
  int capability = INT32_MAX;
  if (target.name.starts_with(kPrefix)) {
    std::from_chars(target.name.data() + kPrefix.size(), target.name.data() + target.name.size(), capability);
  }
  return capability;
}

/// PTX runs on any later GPU, so the newest target that is not newer than this one serves. But only Hopper
/// has Hopper's warpgroup products.
const Target* target_for(int capability) {
  const Target* best = nullptr;
  for (const Target& target : Target::all()) {
    const int needed = capability_of(target);
    if (target.has_warpgroup_products && needed != capability) continue;
    if (needed <= capability && (best == nullptr || needed > capability_of(*best))) best = &target;
  }
  return best;
}

/// Works in the device's primary context, which is where the CUDA runtime keeps the caller's memory.
class Cuda final : public Backend {
 public:
  explicit Cuda(int ordinal) {
    api.check(api.initialize(0), "start");
    api.check(api.get_device(&device_, ordinal), fmt::format("find device {}", ordinal));
    std::array<char, 256> name{};
    int major = 0;
    int minor = 0;
    api.check(api.get_name(name.data(), name.size() - 1, device_), "name the device");
    api.check(api.get_attribute(&major, kComputeCapabilityMajor, device_), "describe the device");
    api.check(api.get_attribute(&minor, kComputeCapabilityMinor, device_), "describe the device");
    name_ = name.data();
    capability_ = major * 10 + minor;
    const Target* target = target_for(capability_);
    if (target == nullptr) {
      throw UnknownGpu(
          fmt::format("{} is an sm_{}{}, which is older than all of Heddle's targets", name_, major, minor));
    }
    // Many GPUs have less shared memory than their target's first, and pipelining takes what there is.
    int shared_bytes = 0;
    api.check(api.get_attribute(&shared_bytes, kSharedBytesOnRequest, device_), "describe the device");
    target_ = *target;
    target_.shared_bytes = std::min<uint32_t>(target_.shared_bytes, shared_bytes);
    api.check(api.retain_context(&context_, device_), "open the device");
  }
  Cuda(const Cuda&) = delete;
  Cuda& operator=(const Cuda&) = delete;
  ~Cuda() override {
    if (!retired_.empty()) unload({});
    api.release_context(device_);
  }

  /// Makes the context current for a scope. If that fails, so will the call that it is for, which can say
  /// more.
  auto enter() const noexcept {
    Handle current = nullptr;
    api.current_context(&current);
    const bool pushed = current != context_ && api.push_context(context_) == kSuccess;
    return Finally([this, pushed] {
      Handle popped = nullptr;
      if (pushed) api.pop_context(&popped);
    });
  }

  /// Waits first, since a launch may still be running the code. Where a capture forbids the wait, the modules
  /// are left for the next call. They come as a list so that keeping them allocates nothing.
  void unload(std::list<Handle> modules) const noexcept {
    const auto scope = enter();
    const auto relaxed = api.beside_captures();
    std::unique_lock lock(retired_mutex_);
    modules.splice(modules.end(), retired_);
    lock.unlock();
    if (api.synchronize_context() == kCaptureUnsupported) {
      lock.lock();
      retired_.splice(retired_.end(), modules);
    }
    for (Handle module : modules) api.unload_module(module);
  }

  std::string name() const override { return fmt::format("{} ({})", name_, target_.name); }
  bool is_gpu() const override { return true; }
  const Target* target() const override { return &target_; }
  bool runs(const Target& compiled_for) const override { return capability_of(compiled_for) <= capability_; }

  uint64_t allocate(uint64_t bytes) override {
    const auto scope = enter();
    const auto relaxed = api.beside_captures();
    const std::string doing = fmt::format("allocate {} bytes", bytes);  // first, since this too may throw
    unsigned long long address = 0;
    api.check(api.allocate(&address, bytes), doing);
    return address;
  }
  void release(uint64_t address) noexcept override {
    const auto scope = enter();
    const auto relaxed = api.beside_captures();
    api.release(address);
  }
  void write(uint64_t address, std::span<const std::byte> from) override {
    const auto scope = enter();
    const auto relaxed = api.beside_captures();
    api.check(api.write(address, from.data(), from.size()), "copy to the device");
    // The copy may still be on its way, and a non-blocking stream of the caller's would not wait for it.
    synchronize(nullptr);
  }
  void read(uint64_t address, std::span<std::byte> to) override {
    const auto scope = enter();
    const auto relaxed = api.beside_captures();
    api.check(api.read(to.data(), address, to.size()), "copy from the device");
  }

  std::unique_ptr<Module> load(const Kernel& kernel) override;

  void* create_stream() override {
    const auto scope = enter();
    Handle stream = nullptr;
    api.check(api.create_stream(&stream, 0), "create a stream");
    return stream;
  }
  void destroy_stream(void* stream) noexcept override {
    const auto scope = enter();
    api.destroy_stream(stream);
  }
  void synchronize(void* stream) override {
    const auto scope = enter();
    const auto relaxed = api.beside_captures();
    api.check<Fault>(api.synchronize_stream(stream), "finish the stream's work");
  }

  double time(void* stream, const std::function<void()>& queue) override {
    const auto scope = enter();
    std::array<Handle, 2> events{};
    const Finally destroy([&] {
      for (Handle event : events) {
        if (event != nullptr) api.destroy_event(event);
      }
    });
    for (Handle& event : events) api.check(api.create_event(&event, 0), "create an event");
    api.check(api.record_event(events[0], stream), "record an event");
    queue();
    api.check(api.record_event(events[1], stream), "record an event");
    synchronize(stream);
    float milliseconds = 0;
    api.check(api.elapsed_time(&milliseconds, events[0], events[1]), "time the stream");
    return milliseconds * 1e-3;
  }

  const CudaApi api;

 private:
  int device_ = 0;
  Handle context_ = nullptr;
  std::string name_;
  int capability_ = 0;
  Target target_;
  mutable std::mutex retired_mutex_;
  mutable std::list<Handle> retired_;
};

class CudaModule final : public Module {
 public:
  CudaModule(const Cuda& cuda, const Kernel& kernel)
      : cuda_(cuda), layout_(kernel.layout), dynamic_shared_bytes_(kernel.code.dynamic_shared_bytes) {
    const auto scope = cuda.enter();
    const auto relaxed = cuda.api.beside_captures();
    if (!layout_.tensor_maps.empty()) encode_.emplace(cuda.api.library, "cuTensorMapEncodeTiled");
    load(kernel.code);
    try {
      find_function(kernel.code.entry);
    } catch (...) {
      cuda.api.unload_module(module_.front());
      throw;
    }
  }
  CudaModule(const CudaModule&) = delete;
  CudaModule& operator=(const CudaModule&) = delete;

  ~CudaModule() override { cuda_.unload(std::move(module_)); }

  LaunchReport launch(const Signature& signature, const LaunchShape& shape, std::span<const Scalar> values,
                      void* stream) const override {
    const Scratch<std::byte, kUsualArgumentBytes> arguments(layout_.bytes);
    layout_.pack(values, *arguments);
    const Scratch<void*, 2 * kUsualParameters> parameters(layout_.starts.size());
    for (size_t i = 0; i < parameters->size(); ++i) (*parameters)[i] = arguments->data() + layout_.starts[i];
    const Dim3 &grid = shape.grid, &threads = shape.threads;
    const auto scope = cuda_.enter();
    for (const uint32_t start : layout_.tensor_maps) encode_tensor_map(arguments->data() + start);
    const uint32_t shared_bytes = dynamic_shared_bytes_ + shape.shared_bytes;
    if (shared_bytes > allowed_shared_bytes_) allow_shared(signature.name(), shared_bytes);
    cuda_.api.check(cuda_.api.launch(function_, grid[0], grid[1], grid[2], threads[0], threads[1], threads[2],
                                     shared_bytes, stream, parameters->data(), nullptr),
                    "launch the kernel");
    return {};
  }

 private:
  void encode_tensor_map(std::byte* parameter) const {
    ptx::TensorMap map{};
    std::memcpy(&map, parameter, sizeof map);
    std::array<uint64_t, ptx::TensorMap::kMostRank> extents{};
    std::ranges::copy(map.extents, extents.begin());
    alignas(2 * ptx::TensorMap::kAlignment) std::array<std::byte, sizeof map> encoded{};
    cuda_.api.check(
        encode_.value()(encoded.data(), static_cast<int>(map.type), map.last_axis + 1,
                        std::bit_cast<void*>(map.address), extents.data(), map.strides.data(), map.box.data(),
                        map.steps.data(), static_cast<int>(map.interleave), static_cast<int>(map.swizzle),
                        kPromoteTo128Bytes, static_cast<int>(map.fill)),
        "encode a tensor map");
    std::ranges::copy(encoded, parameter);
  }

  void load(const Code& code) {
    std::array<char, 4096> log{};
    std::array options{kErrorLog, kErrorLogBytes};
    std::array<void*, 2> values{log.data(), std::bit_cast<void*>(log.size() - 1)};
    const std::string doing = fmt::format("load {}", code.entry);
    const Status status = cuda_.api.load_module(&module_.front(), code.bytes.c_str(), options.size(),
                                                options.data(), values.data());
    cuda_.api.check(status, doing, log.data());
  }

  void find_function(const std::string& entry) {
    const CudaApi& api = cuda_.api;
    api.check(api.get_function(&function_, module_.front(), entry.c_str()), fmt::format("find {}", entry));
    allow_shared(entry, dynamic_shared_bytes_);
  }

  /// Above 48 KiB in all, a kernel has to opt in. The allowance never shrinks, since other threads may
  /// launch.
  void allow_shared(const std::string& entry, uint32_t bytes) const {
    const std::scoped_lock lock(allowance_mutex_);
    if (bytes <= allowed_shared_bytes_) return;
    cuda_.api.check(cuda_.api.set_attribute(function_, kMaxDynamicSharedBytes, static_cast<int>(bytes)),
                    fmt::format("give {} its {} bytes of shared memory", entry, bytes));
    allowed_shared_bytes_ = bytes;
  }

  const Cuda& cuda_;
  ArgumentLayout layout_;
  uint32_t dynamic_shared_bytes_;
  std::optional<CudaApi::EncodeTensorMap> encode_;
  mutable std::mutex allowance_mutex_;
  mutable std::atomic<uint32_t> allowed_shared_bytes_ = 0;
  std::list<Handle> module_{nullptr};  // of one, as Cuda::unload takes it
  Handle function_ = nullptr;
};

std::unique_ptr<Module> Cuda::load(const Kernel& kernel) {
  if (!target_.has_warpgroup_products && kernel.code.bytes.find(".target sm_90a") != std::string::npos) {
    throw Error(fmt::format("{} uses instructions that only Hopper has; compile it for {} to run it on {}",
                            kernel.code.entry, target_.name, name_));
  }
  return std::make_unique<CudaModule>(*this, kernel);
}

}  // namespace

int count_cuda_devices() {
  const CudaApi api;
  int count = 0;
  api.check(api.initialize(0), "start");
  api.check(api.count_devices(&count), "find a device");
  return count;
}

std::shared_ptr<Backend> open_cuda(int ordinal) { return std::make_shared<Cuda>(ordinal); }

}  // namespace heddle::runtime
