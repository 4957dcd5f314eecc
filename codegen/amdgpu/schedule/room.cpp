#include "amdgpu/schedule/room.hpp"

#include <algorithm>
#include <span>

namespace heddle::amdgpu {
namespace {

constexpr Time kNever = UINT32_MAX;

size_t bank_of(Storage storage) {
  return static_cast<size_t>(storage) - static_cast<size_t>(Storage::Scalar);
}

}  // namespace

Room::Room(const VirtualProgram& program, const Allocation& allocation, const RegisterBudget& limits)
    : program_(program),
      lives_(allocation.lives),
      places_(program.steps.size() + 1),
      unread_(program.slots()),
      births_(program.temporaries.size(), kNever) {
  for (const Temporary& temporary : program.temporaries) {
    if (lives_[temporary.first].leader == temporary.first) count(temporary);
  }
  // The gaps that alignment left will come again, so at the fullest place only the unused registers are free.
  const auto unused = [](uint32_t limit, uint32_t used) { return static_cast<int32_t>(limit - used); };
  surely_ = {unused(limits.scalars, allocation.scalars), unused(limits.vectors, allocation.vectors),
             unused(program.chip->wave_size() * lane_registers(allocation, *program.chip), allocation.lanes),
             unused(limits.accumulators, allocation.stack_words)};
  Counts free = {}, least = {};
  for (Place& place : places_) {
    for (size_t bank = 0; bank < kBanks; ++bank) {
      place.free[bank] = free[bank] += place.free[bank];
      least[bank] = std::min(least[bank], free[bank]);
    }
  }
  for (Place& place : places_) {
    for (size_t bank = 0; bank < kBanks; ++bank) place.free[bank] += surely_[bank] - least[bank];
  }
}

/// As the allocator does, it takes a whole tuple from its first write, and gives back each part by itself.
void Room::count(const Temporary& temporary) {
  Time& birth = births_[program_.temporary_index[temporary.first]];
  const std::span<const Life> lives(&lives_[temporary.first], temporary.size);
  for (const Life& life : lives) birth = std::min(birth, life.begin);
  if (birth == kNever) return;
  const size_t bank = bank_of(temporary.bank);
  places_[birth / 2].free[bank] -= temporary.size;
  for (const Life& life : lives) ++places_[std::max(life.end / 2, birth / 2 + 1)].free[bank];
}

bool Room::is_unborn(const Value& value) const {
  return value.is_virtual() && births_[program_.temporary_index[value.slot()]] > 2 * oldest_;
}

void Room::expect(const Step& step) {
  for (const Value& source : step.src) {
    if (source.is_virtual()) ++unread_[source.slot()];
  }
}

void Room::advance_to(uint32_t oldest) {
  while (oldest_ < oldest) {
    const Counts& freed = places_[++oldest_].freed;
    for (size_t bank = 0; bank < kBanks; ++bank) {
      freed_[bank] -= freed[bank];
      surely_[bank] -= std::min(freed[bank], 0);
    }
  }
}

bool Room::admits(Unit unit) const {
  Counts taken = {};
  for (uint32_t at = unit.first; at < unit.end; ++at) {
    const Value& dst = program_.steps[at].dst;
    if (is_unborn(dst)) taken[bank_of(dst.storage)] += program_.temporary_of(dst.slot()).size;
  }
  for (size_t bank = 0; bank < kBanks; ++bank) {
    if (taken[bank] == 0 || taken[bank] <= surely_[bank]) continue;
    int32_t freed = freed_[bank];
    for (uint32_t at = oldest_; at < unit.first; freed -= places_[++at].freed[bank]) {
      if (places_[at].free[bank] + freed < taken[bank]) return false;
    }
  }
  return true;
}

void Room::issue(uint32_t at) {
  const Step& step = program_.steps[at];
  Counts freed = {};
  if (is_unborn(step.dst)) {
    freed[bank_of(step.dst.storage)] -= program_.temporary_of(step.dst.slot()).size;
    births_[program_.temporary_index[step.dst.slot()]] = 0;
  }
  for (const Value& source : step.src) {
    if (!source.is_virtual() || --unread_[source.slot()] != 0 || at == oldest_) continue;
    for (unsigned i = 0; i < source.size; ++i)
      freed[bank_of(source.storage)] += (lives_[source.slot() + i].end - 1) / 2 == at ? 1 : 0;
  }
  if (at == oldest_) return;
  places_[at].freed = freed;
  for (size_t bank = 0; bank < kBanks; ++bank) {
    freed_[bank] += freed[bank];
    surely_[bank] += std::min(freed[bank], 0);
  }
}

}  // namespace heddle::amdgpu
