#include <fmt/format.h>
#include <fmt/ranges.h>
#include <hip/hip_runtime_api.h>
#include <hip/hip_version.h>

#include <array>
#include <cstddef>
#include <tuple>

#include "runtime/backend.hpp"
#include "runtime/driver.hpp"
#include "runtime/scratch.hpp"

// Through a second macro, so that a name which the headers redefine gives the symbol that fits their types.
#define HEDDLE_QUOTE(name) #name
#define HEDDLE_HIP_NAME(name) HEDDLE_QUOTE(name)
#define HEDDLE_HIP_FUNCTION(name) library.find<decltype(::name)>(HEDDLE_QUOTE(name))

namespace heddle::runtime {
namespace {

/// Runtimes after ROCm 6.2 refuse more.
constexpr uint32_t kGroupsAlongYAndZ = 65536;

/// ROCm 6 changed hipDeviceProp_t, and gave the function that fills it a new name. Knowing both lets one
/// build serve ROCm 5 to 7, whichever headers it had.
struct PropertiesVersion {
  const char* function;
  size_t chip_offset;  // the device's name is at 0
  size_t bytes;
};
constexpr PropertiesVersion kSinceRocm6{"hipGetDevicePropertiesR0600", 1160, 1472};
constexpr PropertiesVersion kBeforeRocm6{"hipGetDeviceProperties", 396, 792};
constexpr bool fits_header(const PropertiesVersion& version) {
  return version.function == std::string_view(HEDDLE_HIP_NAME(hipGetDeviceProperties)) &&
         version.chip_offset == offsetof(hipDeviceProp_t, gcnArchName) &&
         version.bytes == sizeof(hipDeviceProp_t) && offsetof(hipDeviceProp_t, name) == 0;
}
static_assert(HIP_VERSION_MAJOR > 6 || fits_header(kSinceRocm6) || fits_header(kBeforeRocm6));

struct HipApi {
  DriverLibrary library = hip_library();

  decltype(&hipGetErrorString) error_string = HEDDLE_HIP_FUNCTION(hipGetErrorString);
  decltype(&hipGetLastError) take_error = HEDDLE_HIP_FUNCTION(hipGetLastError);
  decltype(&hipGetDeviceCount) count_devices = HEDDLE_HIP_FUNCTION(hipGetDeviceCount);
  PropertiesVersion properties = library.has(kSinceRocm6.function) ? kSinceRocm6 : kBeforeRocm6;
  hipError_t (*get_properties)(void*, int) = library.find<hipError_t(void*, int)>(properties.function);
  decltype(&hipGetDevice) get_device = HEDDLE_HIP_FUNCTION(hipGetDevice);
  decltype(&hipSetDevice) set_device = HEDDLE_HIP_FUNCTION(hipSetDevice);
  // The headers overload this one with a template.
  hipError_t (*allocate)(void**, size_t) = library.find<hipError_t(void**, size_t)>("hipMalloc");
  decltype(&hipFree) release = HEDDLE_HIP_FUNCTION(hipFree);
  // hipMemcpy would invalidate every stream capture in the process, whatever its mode and its device.
  decltype(&hipMemcpyWithStream) copy = HEDDLE_HIP_FUNCTION(hipMemcpyWithStream);
  decltype(&hipModuleLoadData) load_module = HEDDLE_HIP_FUNCTION(hipModuleLoadData);
  decltype(&hipModuleUnload) unload_module = HEDDLE_HIP_FUNCTION(hipModuleUnload);
  decltype(&hipModuleGetFunction) get_function = HEDDLE_HIP_FUNCTION(hipModuleGetFunction);
  decltype(&hipModuleLaunchKernel) launch = HEDDLE_HIP_FUNCTION(hipModuleLaunchKernel);
  decltype(&hipDeviceSynchronize) synchronize_device = HEDDLE_HIP_FUNCTION(hipDeviceSynchronize);
  decltype(&hipStreamCreate) create_stream = HEDDLE_HIP_FUNCTION(hipStreamCreate);
  decltype(&hipStreamDestroy) destroy_stream = HEDDLE_HIP_FUNCTION(hipStreamDestroy);
  decltype(&hipStreamSynchronize) synchronize_stream = HEDDLE_HIP_FUNCTION(hipStreamSynchronize);
  decltype(&hipThreadExchangeStreamCaptureMode) exchange_capture_mode =
      HEDDLE_HIP_FUNCTION(hipThreadExchangeStreamCaptureMode);
  decltype(&hipEventCreate) create_event = HEDDLE_HIP_FUNCTION(hipEventCreate);
  decltype(&hipEventDestroy) destroy_event = HEDDLE_HIP_FUNCTION(hipEventDestroy);
  decltype(&hipEventRecord) record_event = HEDDLE_HIP_FUNCTION(hipEventRecord);
  decltype(&hipEventElapsedTime) elapsed_time = HEDDLE_HIP_FUNCTION(hipEventElapsedTime);

  template <class Failure = Error>
  void check(hipError_t status, std::string_view doing) const {
    if (succeeded(status)) return;
    throw Failure(fmt::format("the HIP runtime cannot {}: {}", doing, error_string(status)));
  }

  /// From ROCm 7 the thread keeps an error until it is asked for, and the caller would take it for its own.
  bool succeeded(hipError_t status) const {
    if (status != hipSuccess) std::ignore = take_error();
    return status == hipSuccess;
  }

  int device_count() const {
    int count = 0;
    check(count_devices(&count), "find a device");
    return count;
  }

  /// For a scope, lets this thread allocate, free and wait with no harm to another stream's capture.
  auto beside_captures() const noexcept {
    hipStreamCaptureMode mode = hipStreamCaptureModeRelaxed;
    succeeded(exchange_capture_mode(&mode));
    return Finally([this, mode]() mutable { succeeded(exchange_capture_mode(&mode)); });
  }
};

void* as_pointer(uint64_t address) { return std::bit_cast<void*>(address); }

class Hip final : public Backend {
 public:
  explicit Hip(int ordinal) : ordinal_(ordinal) {
    const int count = api.device_count();
    if (ordinal < 0 || ordinal >= count) {
      throw Error(fmt::format("the HIP runtime has {} devices, and none is number {}", count, ordinal));
    }
    alignas(hipDeviceProp_t) std::array<char, kSinceRocm6.bytes> properties{};
    api.check(api.get_properties(properties.data(), ordinal), "describe the device");
    name_ = properties.data();
    const std::string_view features = &properties[api.properties.chip_offset];  // "gfx942:sramecc+:xnack-"
    const std::string_view chip = features.substr(0, features.find(':'));
    std::vector<std::string_view> known;
    for (const Target& target : Target::all()) {
      if (target.name == chip) target_ = &target;
      if (target.family == Target::Family::Amdgpu) known.push_back(target.name);
    }
    if (target_ == nullptr) {
      throw UnknownGpu(fmt::format("{} is a {}, for which Heddle has no target; AMD's are {}", name_, chip,
                                   fmt::join(known, ", ")));
    }
  }

  /// Makes this the thread's device for a scope, and then gives the caller's back. If that fails, so will the
  /// call that it is for, which can say more.
  auto enter() const noexcept {
    int previous = ordinal_;
    const bool switched = api.get_device(&previous) == hipSuccess && previous != ordinal_ &&
                          api.set_device(ordinal_) == hipSuccess;
    return Finally([this, switched, previous] {
      if (switched) std::ignore = api.set_device(previous);
    });
  }

  std::string name() const override { return fmt::format("{} ({})", name_, target_->name); }
  bool is_gpu() const override { return true; }
  const Target* target() const override { return target_; }
  bool runs(const Target& compiled_for) const override { return compiled_for.name == target_->name; }

  uint64_t allocate(uint64_t bytes) override {
    const auto scope = enter();
    const auto relaxed = api.beside_captures();
    const std::string doing = fmt::format("allocate {} bytes", bytes);  // first, since this too may throw
    void* pointer = nullptr;
    api.check(api.allocate(&pointer, bytes), doing);
    return std::bit_cast<uint64_t>(pointer);
  }
  void release(uint64_t address) noexcept override {
    const auto scope = enter();
    const auto relaxed = api.beside_captures();
    api.succeeded(api.release(as_pointer(address)));
  }
  void write(uint64_t address, std::span<const std::byte> from) override {
    const auto scope = enter();
    const auto relaxed = api.beside_captures();
    api.check(api.copy(as_pointer(address), from.data(), from.size(), hipMemcpyHostToDevice, nullptr),
              "copy to the device");
  }
  void read(uint64_t address, std::span<std::byte> to) override {
    const auto scope = enter();
    const auto relaxed = api.beside_captures();
    api.check(api.copy(to.data(), as_pointer(address), to.size(), hipMemcpyDeviceToHost, nullptr),
              "copy from the device");
  }

  std::unique_ptr<Module> load(const Kernel& kernel) override;

  void* create_stream() override {
    const auto scope = enter();
    hipStream_t stream = nullptr;
    api.check(api.create_stream(&stream), "create a stream");
    return stream;
  }
  void destroy_stream(void* stream) noexcept override {
    const auto scope = enter();
    api.succeeded(api.destroy_stream(static_cast<hipStream_t>(stream)));
  }
  void synchronize(void* stream) override {
    const auto scope = enter();
    const auto relaxed = api.beside_captures();
    api.check<Fault>(api.synchronize_stream(static_cast<hipStream_t>(stream)), "finish the stream's work");
  }

  double time(void* stream, const std::function<void()>& queue) override {
    const auto scope = enter();
    std::array<hipEvent_t, 2> events{};
    const Finally destroy([&] {
      for (hipEvent_t event : events) {
        if (event != nullptr) std::ignore = api.destroy_event(event);
      }
    });
    for (hipEvent_t& event : events) api.check(api.create_event(&event), "create an event");
    api.check(api.record_event(events[0], static_cast<hipStream_t>(stream)), "record an event");
    queue();
    api.check(api.record_event(events[1], static_cast<hipStream_t>(stream)), "record an event");
    synchronize(stream);
    float milliseconds = 0;
    api.check(api.elapsed_time(&milliseconds, events[0], events[1]), "time the stream");
    return milliseconds * 1e-3;
  }

  const HipApi api;

 private:
  int ordinal_;
  std::string name_;
  const Target* target_ = nullptr;
};

class HipModule final : public Module {
 public:
  HipModule(const Hip& hip, const Kernel& kernel) : hip_(hip), code_(kernel.code), layout_(kernel.layout) {
    const auto scope = hip.enter();
    const auto relaxed = hip.api.beside_captures();
    const std::string loading = fmt::format("load {}", code_.entry);
    const std::string finding = fmt::format("find {}", code_.entry);
    hip.api.check(hip.api.load_module(&module_, code_.bytes.data()), loading);
    const hipError_t status = hip.api.get_function(&function_, module_, code_.entry.c_str());
    if (status != hipSuccess) std::ignore = hip.api.unload_module(module_);
    hip.api.check(status, finding);
  }
  HipModule(const HipModule&) = delete;
  HipModule& operator=(const HipModule&) = delete;

  ~HipModule() override {
    const auto scope = hip_.enter();
    const HipApi& api = hip_.api;
    const auto relaxed = api.beside_captures();
    // A launch may still be running this code. hipFree waits for the device, and does not invalidate every
    // stream capture in the process as hipDeviceSynchronize does.
    void* byte = nullptr;
    api.succeeded(api.succeeded(api.allocate(&byte, 1)) ? api.release(byte) : api.synchronize_device());
    api.succeeded(api.unload_module(module_));
  }

  LaunchReport launch(const Signature& /*signature*/, const LaunchShape& shape,
                      std::span<const Scalar> values, void* stream) const override {
    size_t size = layout_.bytes;
    const Scratch<std::byte, kUsualArgumentBytes> arguments(size);
    layout_.pack(values, *arguments);
    std::array<void*, 5> extra{HIP_LAUNCH_PARAM_BUFFER_POINTER, arguments->data(),
                               HIP_LAUNCH_PARAM_BUFFER_SIZE, &size, HIP_LAUNCH_PARAM_END};
    const auto& [grid, threads, shared_bytes] = shape;
    const auto scope = hip_.enter();
    hip_.api.check(hip_.api.launch(function_, grid[0], grid[1], grid[2], threads[0], threads[1], threads[2],
                                   code_.dynamic_shared_bytes + shared_bytes,
                                   static_cast<hipStream_t>(stream), nullptr, extra.data()),
                   grid[1] > kGroupsAlongYAndZ || grid[2] > kGroupsAlongYAndZ
                       ? "launch the kernel, with more than 65536 workgroups along y or z"
                       : "launch the kernel");
    return {};
  }

 private:
  const Hip& hip_;
  Code code_;  // the runtime may read the image again for as long as the module lives
  ArgumentLayout layout_;
  hipModule_t module_ = nullptr;
  hipFunction_t function_ = nullptr;
};

std::unique_ptr<Module> Hip::load(const Kernel& kernel) { return std::make_unique<HipModule>(*this, kernel); }

}  // namespace

int count_hip_devices() { return HipApi().device_count(); }
std::shared_ptr<Backend> open_hip(int ordinal) { return std::make_shared<Hip>(ordinal); }

}  // namespace heddle::runtime
