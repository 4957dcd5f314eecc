// The pretend GPUs behind the stand-ins for the HIP runtime and the CUDA driver. They run code in a
// simulator, and as late as real ones might: work stays queued until something must wait for it. Where the
// two interfaces document one rule, it is kept here.
//
// STAND_IN_DEVICES (2 by default) and STAND_IN_CHIP describe the machine. The second may list a chip for each
// device, with commas between. With STAND_IN_NO_LEAKS, a program that ends with a live handle or allocation
// fails.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "sim/launch.hpp"
#include "sim/memory.hpp"

namespace heddle::test {

/// HIP, the CUDA driver and the CUDA runtime give these the same numbers.
enum class Status : uint16_t {
  Success = 0,
  InvalidValue = 1,
  OutOfMemory = 2,
  NotInitialized = 3,
  NoDevice = 100,
  InvalidDevice = 101,
  InvalidImage = 200,
  InvalidContext = 201,
  NoBinaryForGpu = 209,
  InvalidHandle = 400,
  IllegalState = 401,
  NotFound = 500,
  NotReady = 600,
  OutOfResources = 701,
  LaunchFailure = 719,
  CaptureUnsupported = 900,
  CaptureInvalidated = 901,
  CaptureImplicit = 906,
  CaptureWrongThread = 908,
};

/// Fails the call that is under way, unless the condition holds.
void require(bool condition, Status status, const char* rule);
std::string setting(const char* variable, const char* usual);
std::string chip_of(int device, const char* usual);

/// Numbered as both interfaces number them.
enum class CaptureMode : uint8_t { Global, ThreadLocal, Relaxed };

using Work = std::function<void()>;

class Machine {
 public:
  struct Capture {
    CaptureMode mode;
    std::thread::id owner;
    std::vector<Work> work;
    bool invalidated = false;
  };
  struct Stream {
    enum class Kind : uint8_t { Default, Blocking, NonBlocking };
    int device = 0;
    Kind kind = Kind::Default;
    std::optional<Capture> capture;
  };
  struct Event {
    bool reached = false;
  };
  /// A captured graph, or an instance of one.
  struct Graph {
    std::vector<Work> work;
  };

  sim::Memory memory;

  ~Machine();

  /// Runs one call of the driver. Calls take turns.
  Status call(const Work& body);
  /// The same for a call that needs resources, and so is counted by `fail_after`.
  Status fallible_call(const Work& body);
  /// The rule that this thread's last failed call broke.
  static const char* last_error();

  /// After so many more fallible calls, one fails. A negative count cancels that.
  void fail_after(int calls);
  /// Handles and allocations, so that a test can see a leak.
  size_t live_objects();

  // The rest are for the bodies of calls.

  static int device_count();
  static void check_device(int device);

  template <class Handle, class Object>
  Handle make(Object object) {
    const auto made = std::make_shared<Object>(std::move(object));
    live_[made.get()] = made;
    return reinterpret_cast<Handle>(made.get());
  }
  template <class Object>
  std::shared_ptr<Object> find(const void* handle) const {
    require(live_.contains(handle), Status::InvalidHandle, "the handle is not alive");
    return std::static_pointer_cast<Object>(live_.at(handle));
  }
  void destroy(const void* handle);

  uint64_t allocate(int device, uint64_t bytes);
  /// Waits for the device that owns the memory.
  void release(uint64_t address);

  /// Null is the default stream of `device`, and 2 the thread's own there. Any other must be that device's.
  std::shared_ptr<Stream> stream(const void* handle, int device);
  void queue(const std::shared_ptr<Stream>& stream, Work work);
  void synchronize(const std::shared_ptr<Stream>& stream);
  void synchronize_device(int device);
  /// On the default stream, and waited for.
  void run_now(int device, const Work& work);
  void record(const void* event, const std::shared_ptr<Stream>& stream);
  float milliseconds_between(const void* start, const void* stop) const;

  void begin_capture(const std::shared_ptr<Stream>& stream, CaptureMode mode);
  Graph end_capture(const std::shared_ptr<Stream>& stream);
  void launch(const void* graph, const std::shared_ptr<Stream>& stream);
  /// Of this thread. Gives the one before.
  static CaptureMode exchange_mode(CaptureMode mode);
  /// For a call that a capture would not see, such as an allocation.
  void check_safe_during_capture();
  /// For a call that no capture in the process survives, whatever its mode and its device.
  void check_no_capture(Status status);

 private:
  struct Queued {
    std::shared_ptr<Stream> stream;
    Work work;
  };

  /// Fails the call if any capture is of this sort, and invalidates those that are.
  void refuse_if_capturing(const std::function<bool(const Stream&)>& conflicts, Status status,
                           const char* rule);
  void refuse_implicit_wait(const Stream& stream);
  /// Runs the work that is wanted, in the order of its arrival. It is asked from the latest backwards.
  void drain(const std::function<bool(const Stream&)>& wanted);

  std::mutex mutex_;
  int calls_until_failure_ = -1;
  std::map<const void*, std::shared_ptr<void>> live_;
  std::map<uint64_t, int> owners_;  // of allocations
  std::map<int, std::shared_ptr<Stream>> default_streams_;
  std::map<std::pair<std::thread::id, int>, std::shared_ptr<Stream>> thread_streams_;
  std::vector<std::shared_ptr<Stream>> capturing_;
  std::deque<Queued> queued_;
};

/// Runs a kernel of a module that must still be loaded by then.
template <class Module, class Run>
Work while_loaded(const std::shared_ptr<Module>& module, Run run) {
  return [weak = std::weak_ptr(module), run = std::move(run)] {
    require(!weak.expired(), Status::LaunchFailure, "the kernel was unloaded before it ran");
    run(*weak.lock());
  };
}

}  // namespace heddle::test
