// A pretend GPU behind the stand-ins for the HIP runtime and the CUDA driver. It runs code in a simulator,
// and as late as a real one might: work stays queued until something waits for it. For one thread only.
#pragma once

#include <cstdlib>
#include <functional>
#include <set>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "sim/launch.hpp"
#include "sim/memory.hpp"

namespace heddle::test {

inline void require(bool condition, const char* rule) {
  if (!condition) throw std::logic_error(rule);
}

inline std::string setting(const char* variable, const char* usual) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : usual;
}

class Machine {
 public:
  sim::Memory memory;
  std::string last_error;

  /// Runs a call of the driver, and says whether it went well.
  bool attempt(const std::function<void()>& call) {
    try {
      call();
      return true;
    } catch (const std::exception& error) {
      last_error = error.what();
      return false;
    }
  }

  void queue(std::function<void()> work) { queued_.push_back(std::move(work)); }
  void finish() {
    for (const auto& work : std::exchange(queued_, {})) work();
  }
  bool is_idle() const { return queued_.empty(); }

  // Handles are counted, so that a test can see a leak or a second release.
  template <class Object>
  Object* make(Object object) {
    auto* made = new Object(std::move(object));
    live_.insert(made);
    return made;
  }
  template <class Object>
  void destroy(Object* object) {
    require(live_.erase(object) == 1, "the handle is not alive");
    delete object;
  }
  template <class Object>
  Object& use(Object* object) const {
    require(live_.contains(object), "the handle is not alive");
    return *object;
  }
  uint64_t allocate(uint64_t bytes) {
    require(bytes > 0 && bytes < uint64_t{1} << 32, "out of memory");
    ++allocations_;
    return memory.allocate(bytes);
  }
  void release(uint64_t address) {
    attempt([&] { finish(); });
    memory.release(address);
    --allocations_;
  }
  size_t live_objects() const { return live_.size() + allocations_; }

 private:
  std::vector<std::function<void()>> queued_;
  std::set<const void*> live_;
  size_t allocations_ = 0;
};

}  // namespace heddle::test
