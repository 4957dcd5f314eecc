#include "sim/workgroup.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

namespace heddle::sim {
namespace {

constexpr uint64_t kStepsBetweenChecks = 4096;

/// memcpy, without the call for the sizes that nearly every access has.
inline void copy(void* to, const void* from, uint32_t size) {
  switch (size) {
    case 2: std::memcpy(to, from, 2); break;
    case 4: std::memcpy(to, from, 4); break;
    case 8: std::memcpy(to, from, 8); break;
    case 16: std::memcpy(to, from, 16); break;
    default: std::memcpy(to, from, size);
  }
}

inline bool all_defined(const ByteState* states, uint32_t size) {
  uint32_t at = 0;
  for (; at + 4 <= size; at += 4) {
    uint32_t four = 0;
    std::memcpy(&four, states + at, 4);
    if (four != 0x01010101U * static_cast<uint32_t>(ByteState::Defined)) return false;
  }
  return std::all_of(states + at, states + size, [](ByteState s) { return s == ByteState::Defined; });
}

}  // namespace

Site site_at(const Code& code, uint32_t position) {
  auto after = std::ranges::upper_bound(code.origins, position, {}, &Origin::position);
  if (after == code.origins.begin()) return {};
  return {after[-1].line, after[-1].column, after[-1].statement};
}

Workgroup::Workgroup(LaunchState& state)
    : state_(state),
      thread_count_(state.launch.threads[0] * state.launch.threads[1] * state.launch.threads[2]),
      order_(state.program.sites, thread_count_, state.program.wave_size, state.program.waves_in_step),
      shared_data_(state.program.shared_bytes),
      shared_states_(state.program.shared_bytes) {}

void Workgroup::start(uint32_t index) {
  index_ = index;
  counters = {.workgroups = 1};
  steps_ = next_check_ = 0;
  stop_ = state_.launch.stop_after.value_or(UINT64_MAX) - state_.finished_steps;
  order_.reset();
  handovers_.start(index);
  global_.clear();
  shared_.clear();
  std::ranges::fill(shared_data_, std::byte{0});
  std::ranges::fill(shared_states_, ByteState::Undefined);
  warnings_.clear();
}

inline Workgroup::Bytes Workgroup::reach(Space space, uint64_t address, uint32_t size, Actor actor,
                                         bool write) {
  Bytes bytes{};
  if (space == Space::Shared) {
    if (address > shared_data_.size() || size > shared_data_.size() - address) {
      out_of_bounds(space, address, size, actor, write);
    }
    bytes = {shared_data_.data() + address, shared_states_.data() + address};
  } else {
    if (recent_ == nullptr || !recent_->holds(address, size)) recent_ = state_.memory.find(address, size);
    if (recent_ == nullptr) out_of_bounds(space, address, size, actor, write);
    if (state_.launch.on_global_access) state_.launch.on_global_access(address, size, write);
    const uint64_t offset = address - recent_->address;
    bytes = {recent_->data.get() + offset, recent_->states ? recent_->states.get() + offset : nullptr};
  }
  if (actor.atomic) {
    order_.note_atomic(actor.thread, write);
    if (space == Space::Global) handovers_.note_atomic(state_.board, address, size, write);
  }
  const Record access{order_.now(), actor.site, actor.thread, write, actor.atomic};
  if (auto race = (space == Space::Shared ? shared_ : global_).add(order_, address, size, access)) {
    if (space == Space::Shared && shared_states_[race->address] == ByteState::InFlight) {
      in_flight(race->address, actor, write);
    }
    throw race_fault(space, *race, index_);
  }
  return bytes;
}

ByteMask Workgroup::read_bytes(Space space, uint64_t address, void* to, uint32_t size, Actor actor) {
  const Bytes bytes = reach(space, address, size, actor, false);
  copy(to, bytes.data, size);
  if (bytes.states == nullptr || all_defined(bytes.states, size)) return 0;
  ByteMask undefined = 0;
  for (uint32_t i = 0; i < size; ++i) {
    if (bytes.states[i] == ByteState::InFlight) in_flight(address + i, actor, false);
    if (bytes.states[i] == ByteState::Undefined) undefined |= ByteMask{1} << i % 64;
  }
  return undefined;
}

void Workgroup::write_bytes(Space space, uint64_t address, const void* from, uint32_t size, Actor actor,
                            ByteMask undefined) {
  const Bytes bytes = reach(space, address, size, actor, true);
  copy(bytes.data, from, size);
  if (bytes.states == nullptr || (undefined == 0 && all_defined(bytes.states, size))) return;
  for (uint32_t i = 0; i < size; ++i) {
    if (bytes.states[i] == ByteState::InFlight) in_flight(address + i, actor, true);
    bytes.states[i] = (undefined >> i % 64 & 1) != 0 ? ByteState::Undefined : ByteState::Defined;
  }
}

ByteMask Workgroup::load(Space space, uint64_t address, void* to, uint32_t size, Actor actor) {
  std::unique_lock lock(state_.atomics, std::defer_lock);
  if (actor.atomic && space == Space::Global) lock.lock();
  return read_bytes(space, address, to, size, actor);
}

void Workgroup::store(Space space, uint64_t address, const void* from, uint32_t size, Actor actor,
                      ByteMask undefined) {
  std::unique_lock lock(state_.atomics, std::defer_lock);
  if (actor.atomic && space == Space::Global) lock.lock();
  write_bytes(space, address, from, size, actor, undefined);
}

void Workgroup::begin_async_store(uint64_t offset, uint32_t size, Actor actor) {
  std::fill_n(reach(Space::Shared, offset, size, actor, true).states, size, ByteState::InFlight);
}

void Workgroup::finish_async_store(uint64_t offset, const void* from, uint32_t size, Actor actor,
                                   ByteMask undefined) {
  std::fill_n(&shared_states_[offset], size, ByteState::Defined);
  write_bytes(Space::Shared, offset, from, size, actor, undefined);
}

void Workgroup::forget_shared(uint64_t offset, uint32_t size) {
  if (offset + size > shared_states_.size())
    throw InternalError("a shared buffer lies outside shared memory");
  std::fill_n(shared_states_.data() + offset, size, ByteState::Undefined);
  shared_.forget(offset, size);
}

void Workgroup::barrier() {
  ++counters.barriers;
  order_.barrier();
}

void Workgroup::barrier(uint64_t waves) {
  ++counters.barriers;
  order_.sync_waves(waves);
}

void Workgroup::fence(uint32_t thread, Crossing crossing) {
  order_.fence(thread);
  if (crossing.releases) handovers_.release(order_.now());
  if (!crossing.acquires || !handovers_.has_news()) return;
  global_.keep_first_accesses();
  const std::scoped_lock lock(state_.atomics);
  handovers_.acquire(state_.board, order_.now());
}

void Workgroup::check_progress(Actor actor) {
  if (state_.first_failed < index_) throw Abandoned{};
  const uint64_t limit = state_.launch.step_limit;
  if (steps_ > limit) {
    fault(actor,
          fmt::format("is still running at the step limit of {}; raise the limit if the kernel does end",
                      limit));
  }
  if (steps_ > stop_) fault(actor, "was stopped, as the simulator's options ask");
  next_check_ = std::min({limit, stop_, steps_ + kStepsBetweenChecks});
}

}  // namespace heddle::sim
