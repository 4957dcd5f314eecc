// Runs tasks in forked processes, so that one that crashes or hangs takes nothing else with it.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace heddle::fuzz {

struct Isolation {
  unsigned jobs = 0;    // 0 for every core
  double timeout = 60;  // seconds for each task; 0 runs them one by one in this process, as a debugger likes
};

struct Reply {
  enum class End : uint8_t { Returned, Crashed, TimedOut };
  std::string text;  // what the task gave, or else how it ended
  End end = End::Returned;
  bool spoils_process = false;  // as a fault on a GPU does; the next task gets a new one
};

/// Runs task(0) to task(count - 1). `receive` gets the replies in that order, and stops the rest by giving
/// false.
void run_isolated(uint64_t count, const Isolation& isolation, const std::function<Reply(uint64_t)>& task,
                  const std::function<bool(uint64_t, Reply)>& receive);

}  // namespace heddle::fuzz
