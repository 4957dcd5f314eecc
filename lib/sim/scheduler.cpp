// Host threads take workgroups in order and may finish them in any. Finished workgroups retire in order:
// that is when their faults are thrown, their accesses compared with those of the earlier ones, and their
// counters added. So what a launch reports does not depend on the number of cores.
#include <fmt/format.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <exception>
#include <memory>
#include <system_error>
#include <thread>

#include "sim/workgroup.hpp"

namespace heddle::sim {

class Scheduler {
 public:
  Scheduler(LaunchState& state, uint32_t count, unsigned host_threads)
      : state_(state), count_(count), window_(8 * host_threads) {}

  void work(const Executor& execute) {
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [&] { return done() || running_.size() < window_; });
      if (done()) return;
      const uint32_t index = next_++;
      Entry& entry = running_.emplace_back();
      if (!idle_.empty()) {
        entry.workgroup = std::move(idle_.back());
        idle_.pop_back();
      }
      lock.unlock();
      run(entry, index, execute);
      lock.lock();
      entry.finished = true;
      if (entry.failure) state_.first_failed = std::min<uint32_t>(state_.first_failed, index);
      retire_finished(lock);
      changed_.notify_all();
    }
  }

  Result finish() {
    if (failure_) std::rethrow_exception(failure_);
    return std::move(result_);
  }

 private:
  struct Entry {
    std::unique_ptr<Workgroup> workgroup;
    std::exception_ptr failure;
    bool finished = false;
  };

  bool done() const { return next_ == count_ || next_ > state_.first_failed; }

  void run(Entry& entry, uint32_t index, const Executor& execute) {
    try {
      if (!entry.workgroup) entry.workgroup = std::make_unique<Workgroup>(state_);
      entry.workgroup->start(index);
      execute(*entry.workgroup);
      state_.finished_steps += entry.workgroup->steps_;
    } catch (...) {
      entry.failure = std::current_exception();
    }
  }

  /// One host thread retires at a time, and lets the others take work meanwhile.
  void retire_finished(std::unique_lock<std::mutex>& lock) {
    if (retiring_) return;
    retiring_ = true;
    while (!failure_ && !running_.empty() && running_.front().finished) {
      Entry& entry = running_.front();
      lock.unlock();
      const std::exception_ptr failure = retire(entry);
      lock.lock();
      if (failure) {
        failure_ = failure;
        state_.first_failed = 0;
      }
      idle_.push_back(std::move(entry.workgroup));
      running_.pop_front();
      changed_.notify_all();
    }
    retiring_ = false;
  }

  std::exception_ptr retire(const Entry& entry) {
    if (!entry.workgroup) return entry.failure;
    try {
      const Workgroup& group = *entry.workgroup;
      // A race comes before the workgroup's own fault, which it may have caused.
      if (auto race = history_.add(group.handovers_, group.global_)) {
        throw group.race_fault(Space::Global, *race, race->earlier.when - 1);
      }
      result_.counters.workgroups += group.counters.workgroups;
      result_.counters.barriers += group.counters.barriers;
      result_.counters.instructions += group.counters.instructions;
      result_.counters.global_load_bytes += group.counters.global_load_bytes;
      result_.counters.memory_transactions += group.counters.memory_transactions;
      result_.counters.bank_conflicts += group.counters.bank_conflicts;
      for (const auto& [site, text] : group.warnings_) {
        if (std::ranges::find(warned_sites_, site) != warned_sites_.end()) continue;
        warned_sites_.push_back(site);
        result_.warnings.push_back(text);
      }
    } catch (...) {
      return std::current_exception();
    }
    return entry.failure;
  }

  LaunchState& state_;
  const uint32_t count_;
  const size_t window_;  // bounds the memory that waits behind a slow workgroup

  std::mutex mutex_;
  std::condition_variable changed_;
  uint32_t next_ = 0;
  std::deque<Entry> running_;
  std::vector<std::unique_ptr<Workgroup>> idle_;
  bool retiring_ = false;
  std::exception_ptr failure_;

  // These belong to the host thread that is retiring.
  LaunchHistory history_;
  std::vector<uint32_t> warned_sites_;
  Result result_;
};

namespace {

/// The product, or something above `limit`.
uint64_t volume(const Dim3& sizes, uint64_t limit) {
  return std::min(uint64_t{sizes[0]} * sizes[1], limit + 1) * sizes[2];
}

}  // namespace

Result run_workgroups(const Memory& memory, const Launch& launch, const ProgramFacts& program,
                      const std::function<Executor()>& make_executor) {
  const uint64_t threads = volume(launch.threads, kMaxThreads), count = volume(launch.grid, kMaxTime);
  if (threads == 0 || threads > kMaxThreads) {
    throw Error(fmt::format("a workgroup has 1 to {} threads, not {} x {} x {}", kMaxThreads,
                            launch.threads[0], launch.threads[1], launch.threads[2]));
  }
  if (count > kMaxTime) throw Error(fmt::format("a simulated grid has at most {} workgroups", kMaxTime));
  if (program.sites.size() > kMaxSites) {
    throw Error(fmt::format("a simulated kernel has at most {} instructions", kMaxSites));
  }
  if (count == 0) return {};

  unsigned cores = launch.host_threads != 0 ? launch.host_threads : std::thread::hardware_concurrency();
  if (launch.stop_after || launch.on_global_access) cores = 1;
  std::vector<Executor> executors(std::clamp<uint64_t>(cores, 1, count));
  for (Executor& executor : executors) executor = make_executor();
  LaunchState state{memory, launch, program};
  Scheduler scheduler(state, count, executors.size());
  {
    std::vector<std::jthread> helpers;
    for (size_t i = 1; i < executors.size(); ++i) {
      try {
        helpers.emplace_back([&, i] { scheduler.work(executors[i]); });
      } catch (const std::system_error&) {
        break;  // the threads that did start do all the work
      }
    }
    scheduler.work(executors[0]);
  }
  return scheduler.finish();
}

}  // namespace heddle::sim
