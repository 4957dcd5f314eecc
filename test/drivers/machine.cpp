#include "drivers/machine.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <set>
#include <sstream>
#include <utility>

#include "heddle/error.hpp"

namespace heddle::test {
namespace {

constexpr uint64_t kMostBytes = uint64_t{1} << 32;

struct Refusal : std::runtime_error {
  Refusal(Status status, const char* rule) : std::runtime_error(rule), status(status) {}
  Status status;
};

thread_local std::string broken_rule;
thread_local CaptureMode thread_mode = CaptureMode::Global;

/// hipStreamPerThread, and CU_STREAM_PER_THREAD.
constexpr uintptr_t kStreamPerThread = 2;

/// Work on a default stream waits for the earlier work of its device's blocking streams, and theirs for its.
bool are_ordered(const Machine::Stream& a, const Machine::Stream& b) {
  using enum Machine::Stream::Kind;
  if (&a == &b) return true;
  return a.device == b.device && a.kind != b.kind && a.kind != NonBlocking && b.kind != NonBlocking;
}

}  // namespace

void require(bool condition, Status status, const char* rule) {
  if (!condition) throw Refusal(status, rule);
}

std::string setting(const char* variable, const char* usual) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : usual;
}

std::string chip_of(int device, const char* usual) {
  std::istringstream chips(setting("STAND_IN_CHIP", usual));
  std::string chip;
  for (std::string next; device >= 0 && std::getline(chips, next, ','); --device) chip = next;
  return chip;
}

Machine::~Machine() {
  if (std::getenv("STAND_IN_NO_LEAKS") == nullptr || live_objects() == 0) return;
  std::fprintf(stderr, "the program has leaked %zu handles and allocations\n", live_objects());
  std::_Exit(EXIT_FAILURE);
}

Status Machine::call(const Work& body) {
  const std::scoped_lock lock(mutex_);
  const auto failed = [](const std::exception& error, Status status) {
    broken_rule = error.what();
    return status;
  };
  try {
    body();
    return Status::Success;
  } catch (const Refusal& refusal) {
    return failed(refusal, refusal.status);
  } catch (const Fault& fault) {
    return failed(fault, Status::LaunchFailure);
  } catch (const Error& error) {
    return failed(error, Status::InvalidValue);
  }
}

Status Machine::fallible_call(const Work& body) {
  return call([&] {
    const bool fails = calls_until_failure_ == 0;
    if (calls_until_failure_ >= 0) --calls_until_failure_;
    require(!fails, Status::OutOfMemory, "the planted failure");
    body();
  });
}

const char* Machine::last_error() { return broken_rule.c_str(); }

void Machine::fail_after(int calls) {
  const std::scoped_lock lock(mutex_);
  calls_until_failure_ = calls;
}

size_t Machine::live_objects() {
  const std::scoped_lock lock(mutex_);
  return live_.size() + owners_.size() + (thread_mode != CaptureMode::Global);
}

int Machine::device_count() {
  const int count = std::stoi(setting("STAND_IN_DEVICES", "2"));
  require(count > 0, Status::NoDevice, "no device is detected");
  return count;
}

void Machine::check_device(int device) {
  require(device < device_count() && device >= 0, Status::InvalidDevice, "invalid device ordinal");
}

void Machine::destroy(const void* handle) {
  require(live_.erase(handle) == 1, Status::InvalidHandle, "the handle is not alive");
}

uint64_t Machine::allocate(int device, uint64_t bytes) {
  check_safe_during_capture();
  require(bytes > 0, Status::InvalidValue, "an allocation is empty");
  require(bytes < kMostBytes, Status::OutOfMemory, "out of memory");
  const uint64_t address = memory.allocate(bytes);
  owners_[address] = device;
  return address;
}

void Machine::release(uint64_t address) {
  check_safe_during_capture();
  require(owners_.contains(address), Status::InvalidValue, "the memory is not allocated");
  const int device = owners_.extract(address).mapped();
  const std::shared_ptr<void> afterwards(nullptr, [&](void*) { memory.release(address); });
  drain([&](const Stream& stream) { return stream.device == device; });
}

std::shared_ptr<Machine::Stream> Machine::stream(const void* handle, int device) {
  if (handle == nullptr) {
    std::shared_ptr<Stream>& usual = default_streams_[device];
    if (!usual) usual = std::make_shared<Stream>(Stream{device});
    return usual;
  }
  if (reinterpret_cast<uintptr_t>(handle) == kStreamPerThread) {
    std::shared_ptr<Stream>& own = thread_streams_[{std::this_thread::get_id(), device}];
    if (!own) own = std::make_shared<Stream>(Stream{device, Stream::Kind::Blocking});
    return own;
  }
  auto found = find<Stream>(handle);
  require(found->device == device, Status::InvalidHandle, "the stream is another device's");
  return found;
}

void Machine::queue(const std::shared_ptr<Stream>& stream, Work work) {
  refuse_implicit_wait(*stream);
  if (!stream->capture) return queued_.push_back({stream, std::move(work)});
  require(!stream->capture->invalidated, Status::CaptureInvalidated, "the capture has been invalidated");
  stream->capture->work.push_back(std::move(work));
}

void Machine::synchronize(const std::shared_ptr<Stream>& stream) {
  refuse_if_capturing([&](const Stream& other) { return &other == stream.get(); }, Status::CaptureUnsupported,
                      "a stream that is capturing cannot be waited for");
  refuse_implicit_wait(*stream);
  check_safe_during_capture();
  std::set<const Stream*> awaited{stream.get()};
  drain([&](const Stream& earlier) {
    if (std::ranges::none_of(awaited, [&](const Stream* later) { return are_ordered(earlier, *later); }))
      return false;
    awaited.insert(&earlier);
    return true;
  });
}

void Machine::synchronize_device(int device) {
  const auto is_its = [&](const Stream& stream) { return stream.device == device; };
  refuse_if_capturing(is_its, Status::CaptureUnsupported, "a device cannot be waited for during a capture");
  drain(is_its);
}

void Machine::run_now(int device, const Work& work) {
  synchronize(stream(nullptr, device));
  work();
}

void Machine::record(const void* event, const std::shared_ptr<Stream>& stream) {
  const std::shared_ptr<Event> recorded = find<Event>(event);
  recorded->reached = false;
  queue(stream, [recorded] { recorded->reached = true; });
}

float Machine::milliseconds_between(const void* start, const void* stop) const {
  require(find<Event>(start)->reached && find<Event>(stop)->reached, Status::NotReady, "not ready");
  return 2;
}

void Machine::begin_capture(const std::shared_ptr<Stream>& stream, CaptureMode mode) {
  require(stream->kind != Stream::Kind::Default, Status::CaptureUnsupported,
          "the default stream cannot capture");
  require(!stream->capture, Status::IllegalState, "the stream is capturing already");
  stream->capture = Capture{mode, std::this_thread::get_id()};
  capturing_.push_back(stream);
}

Machine::Graph Machine::end_capture(const std::shared_ptr<Stream>& stream) {
  if (!stream->capture) throw Refusal(Status::IllegalState, "the stream is not capturing");
  require(
      stream->capture->mode == CaptureMode::Relaxed || stream->capture->owner == std::this_thread::get_id(),
      Status::CaptureWrongThread, "another thread began the capture");
  Capture capture = std::exchange(stream->capture, {}).value();
  std::erase(capturing_, stream);
  require(!capture.invalidated, Status::CaptureInvalidated, "the capture has been invalidated");
  return {std::move(capture.work)};
}

void Machine::launch(const void* graph, const std::shared_ptr<Stream>& stream) {
  for (const Work& work : find<Graph>(graph)->work) queue(stream, work);
}

CaptureMode Machine::exchange_mode(CaptureMode mode) { return std::exchange(thread_mode, mode); }

void Machine::check_safe_during_capture() {
  const auto forbids = [](const Stream& stream) {
    const Capture& capture = *stream.capture;
    if (thread_mode == CaptureMode::Relaxed || capture.mode == CaptureMode::Relaxed) return false;
    return capture.owner == std::this_thread::get_id() ||
           (thread_mode == CaptureMode::Global && capture.mode == CaptureMode::Global);
  };
  refuse_if_capturing(forbids, Status::CaptureUnsupported, "the call is not permitted during a capture");
}

void Machine::check_no_capture(Status status) {
  refuse_if_capturing([](const Stream&) { return true; }, status,
                      "the call is not permitted during any capture");
}

void Machine::refuse_if_capturing(const std::function<bool(const Stream&)>& conflicts, Status status,
                                  const char* rule) {
  bool any = false;
  for (const std::shared_ptr<Stream>& stream : capturing_) {
    if (conflicts(*stream)) any = stream->capture.value().invalidated = true;
  }
  require(!any, status, rule);
}

void Machine::refuse_implicit_wait(const Stream& stream) {
  if (stream.kind != Stream::Kind::Default) return;
  refuse_if_capturing([&](const Stream& other) { return are_ordered(other, stream); },
                      Status::CaptureImplicit,
                      "the default stream would wait for a stream that is capturing");
}

void Machine::drain(const std::function<bool(const Stream&)>& wanted) {
  std::deque<Queued> due;
  std::deque<Queued> left;
  for (; !queued_.empty(); queued_.pop_back())
    (wanted(*queued_.back().stream) ? due : left).push_front(std::move(queued_.back()));
  queued_ = std::move(left);
  for (const Queued& next : due) next.work();
}

}  // namespace heddle::test
