// Linear scan over groups of coalesced temporaries. In the order in which they come to life, each group takes
// the lowest aligned run of free registers, and gives each register back when that part of it dies. Where a
// group does not fit, the live ones that are used least for the time that they have left are chosen for
// spilling, and allocation starts again on the changed program. Lanes and stack words are two more banks, so
// the same scan packs what was spilled.
#include "amdgpu/registers/allocate.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "amdgpu/registers/spill.hpp"
#include "heddle/error.hpp"
#include "rounding.hpp"

namespace heddle::amdgpu {
namespace {

constexpr uint32_t kNone = UINT32_MAX;

class Bank {
 public:
  void set_limit(uint32_t limit) { limit_ = limit; }
  uint32_t used() const { return owners_.size(); }
  uint32_t owner(uint32_t place) const { return owners_[place]; }

  /// A run never crosses a multiple of 64.
  std::optional<uint32_t> find(unsigned size, int alignment) const {
    const uint64_t aligned = alignment == 1   ? ~uint64_t{0}
                             : alignment == 2 ? 0x5555555555555555
                                              : 0x1111111111111111;
    uint32_t place = 64 * busy_.size();
    for (size_t word = 0; word < busy_.size(); ++word) {
      uint64_t starts = ~busy_[word] & aligned;
      for (unsigned i = 1; i < size; ++i) starts &= ~busy_[word] >> i;
      if (starts == 0) continue;
      place = 64 * word + std::countr_zero(starts);
      break;
    }
    return place + size <= limit_ ? std::optional(place) : std::nullopt;
  }

  void take(uint32_t place, uint32_t group) {
    if (place >= owners_.size()) {
      owners_.resize(place + 1, kNone);
      busy_.resize(place / 64 + 1);
    }
    owners_[place] = group;
    busy_[place / 64] |= uint64_t{1} << place % 64;
  }

  void release(uint32_t place, uint32_t group) {
    if (owners_[place] != group) return;
    owners_[place] = kNone;
    busy_[place / 64] &= ~(uint64_t{1} << place % 64);
  }

 private:
  uint32_t limit_ = UINT32_MAX;
  std::vector<uint64_t> busy_;
  std::vector<uint32_t> owners_;
};

/// Lists of items by the time at which something happens to them.
class Calendar {
 public:
  Calendar(Time times, uint32_t items) : first_(times, kNone), next_(items) {}
  void add(Time time, uint32_t item) { next_[item] = std::exchange(first_[time], item); }

  template <class Visit>
  void for_each(Time time, Visit visit) const {
    for (uint32_t item = first_[time]; item != kNone; item = next_[item]) visit(item);
  }

 private:
  std::vector<uint32_t> first_;
  std::vector<uint32_t> next_;
};

/// A group is named by the index of its leading temporary.
class Scan {
 public:
  Scan(const VirtualProgram& program, std::vector<Life> lives, uint32_t scalars, uint32_t vectors)
      : program_(program),
        lives_(std::move(lives)),
        times_(2 * program.steps.size() + 1),
        deaths_(times_, program.slots()),
        places_(program.slots()) {
    bank(Storage::Scalar).set_limit(scalars);
    bank(Storage::Vector).set_limit(vectors);
  }

  /// Gives the groups that must be spilled.
  std::vector<uint32_t> run() {
    Calendar births(times_, program_.temporaries.size());
    for (auto group = static_cast<uint32_t>(program_.temporaries.size()); group-- > 0;) {
      const Temporary& temporary = program_.temporaries[group];
      if (lives_[temporary.first].leader != temporary.first) continue;
      Time birth = kNone;
      for (unsigned i = 0; i < temporary.size; ++i)
        birth = std::min(birth, lives_[temporary.first + i].begin);
      if (birth == kNone) continue;
      if (temporary.preset == Temporary::kAnywhere) {
        births.add(birth, group);
      } else {
        put(group, temporary.preset, 0);
      }
    }
    for (Time now = 0; now < times_; ++now) {
      deaths_.for_each(now, [&](Slot slot) {
        bank(program_.temporary_of(slot).bank).release(places_[slot], program_.temporary_index[slot]);
      });
      births.for_each(now, [&](uint32_t group) { place(group, now); });
    }
    return std::move(victims_);
  }

  Allocation result() && {
    for (Slot slot = 0; slot < places_.size(); ++slot) places_[slot] = places_[lives_[slot].leader];
    return {.lives = std::move(lives_),
            .places = std::move(places_),
            .scalars = bank(Storage::Scalar).used(),
            .vectors = bank(Storage::Vector).used(),
            .lanes = bank(Storage::Lane).used(),
            .stack_words = bank(Storage::Stack).used()};
  }

 private:
  Bank& bank(Storage storage) {
    return banks_[static_cast<size_t>(storage) - static_cast<size_t>(Storage::Scalar)];
  }

  void put(uint32_t group, uint32_t place, Time now) {
    const Temporary& temporary = program_.temporaries[group];
    for (unsigned i = 0; i < temporary.size; ++i) {
      const Slot slot = temporary.first + i;
      places_[slot] = place + i;
      bank(temporary.bank).take(place + i, group);
      deaths_.add(std::max(lives_[slot].end, now + 1), slot);
    }
  }

  void place(uint32_t group, Time now) {
    const Temporary& temporary = program_.temporaries[group];
    Bank& registers = bank(temporary.bank);
    while (true) {
      if (const auto place = registers.find(temporary.size, alignment_of(temporary)))
        return put(group, *place, now);
      const uint32_t victim = cheapest_to_spill(registers, group, now);
      victims_.push_back(victim);
      if (victim == group) return;
      const Temporary& evicted = program_.temporaries[victim];
      for (unsigned i = 0; i < evicted.size; ++i) registers.release(places_[evicted.first + i], victim);
    }
  }

  uint32_t cheapest_to_spill(const Bank& registers, uint32_t newcomer, Time now) {
    if (costs_.empty()) prepare_to_spill();
    uint32_t cheapest = kNone;
    float lowest = 0;
    for (uint32_t place = 0; place <= registers.used(); ++place) {
      const uint32_t group = place < registers.used() ? registers.owner(place) : newcomer;
      if (group == kNone || !spillable_[group]) continue;
      const Temporary& temporary = program_.temporaries[group];
      float freed = 1;
      for (unsigned i = 0; i < temporary.size; ++i) {
        freed += static_cast<float>(std::max(lives_[temporary.first + i].end, now) - now);
      }
      if (cheapest != kNone && costs_[group] / freed >= lowest) continue;
      cheapest = group;
      lowest = costs_[group] / freed;
    }
    if (cheapest == kNone) throw InternalError("one instruction needs more registers than there are");
    return cheapest;
  }

  void prepare_to_spill() {
    costs_ = spill_costs(program_, lives_);
    spillable_.resize(costs_.size());
    for (const Temporary& temporary : program_.temporaries) {
      if (temporary.spillable) spillable_[program_.temporary_index[lives_[temporary.first].leader]] = true;
    }
  }

  const VirtualProgram& program_;
  std::vector<Life> lives_;
  Time times_;
  Calendar deaths_;
  std::array<Bank, 4> banks_;
  std::vector<uint32_t> places_;
  std::vector<uint32_t> victims_;
  std::vector<float> costs_;
  std::vector<bool> spillable_;
};

/// The vector registers that each gets, of so many waves on one SIMD.
uint32_t share_of_registers(const ComputeUnit& unit, uint32_t waves) {
  return unit.registers / waves / unit.register_granule * unit.register_granule;
}

}  // namespace

RegisterBudget register_budget(const Chip& chip, uint32_t threads) {
  const ComputeUnit& unit = chip.target().unit;
  const uint32_t share = share_of_registers(unit, divide_up(threads, chip.wave_size() * unit.simds));
  const uint32_t vectors = std::min(share, unit.thread_registers);
  return {.scalars = chip.scalar_registers,
          .vectors = vectors,
          .accumulators = std::min(share - vectors, unit.accumulation_registers)};
}

RegisterBudget budget_at_same_occupancy(const Chip& chip, const KernelInfo& kernel,
                                        const Allocation& allocation, const RegisterBudget& budget) {
  constexpr uint32_t kScalarGranule = 16;
  const auto waves_with = [](uint32_t all, uint32_t each, uint32_t granule) {
    return all / granule / divide_up(std::max(each, 1U), granule);
  };
  const Target& target = chip.target();
  const ComputeUnit& unit = target.unit;
  const uint32_t workgroups = target.shared_bytes / std::max(kernel.shared_bytes, 1U);
  const uint32_t waves = std::min(
      {unit.most_waves,
       divide_up(std::max(workgroups, 1U) * divide_up(kernel.threads, chip.wave_size()), unit.simds),
       waves_with(unit.registers,
                  round_up(allocation.vectors + lane_registers(allocation, chip), 4) + allocation.stack_words,
                  unit.register_granule),
       waves_with(chip.scalar_registers_in_simd, allocation.scalars + chip.hidden_scalar_registers,
                  kScalarGranule)});
  const uint32_t scalars = chip.scalar_registers_in_simd / waves / kScalarGranule * kScalarGranule;
  const uint32_t share = share_of_registers(unit, waves);
  return {.scalars = std::min(budget.scalars, scalars - chip.hidden_scalar_registers + 1),
          .vectors = std::min(budget.vectors, (share - allocation.stack_words) / 4 * 4),
          .accumulators = allocation.stack_words};
}

std::optional<Allocation> allocate_without_spilling(const VirtualProgram& program, std::vector<Life> lives,
                                                    const RegisterBudget& budget) {
  Scan scan(program, std::move(lives), kNone, kNone);
  scan.run();
  Allocation allocation = std::move(scan).result();
  if (allocation.scalars >= budget.scalars ||
      allocation.vectors + lane_registers(allocation, *program.chip) > budget.vectors ||
      allocation.stack_words > budget.accumulators)
    return std::nullopt;
  return allocation;
}

std::optional<Allocation> allocate_registers(VirtualProgram& program, const RegisterBudget& budget) {
  // Spilling a little more than is needed leaves room for the reloads, which saves rounds.
  constexpr uint32_t kHeadroom = 8, kFewestVectors = 24;
  const uint32_t scalars = budget.scalars - 1;
  uint32_t reserved = 0;
  uint32_t words_for_sums = budget.accumulators;  // only while the stack is empty
  while (reserved + kFewestVectors <= budget.vectors) {
    const uint32_t vectors = budget.vectors - reserved;
    Liveness liveness(program);
    coalesce(program, liveness);
    Scan scan(program, liveness.lives(), scalars, vectors);
    std::vector<uint32_t> victims = scan.run();
    if (victims.empty()) {
      Allocation allocation = std::move(scan).result();
      reserved = lane_registers(allocation, *program.chip);
      if (allocation.vectors + reserved <= budget.vectors) return allocation;
      continue;
    }
    const auto headroom = [&](Storage bank) {
      const auto in_bank = [&](uint32_t victim) { return program.temporaries[victim].bank == bank; };
      return std::any_of(victims.begin(), victims.end(), in_bank) ? kHeadroom : 0;
    };
    if (headroom(Storage::Vector) != 0 &&
        move_sums_to_accumulators(program, liveness, std::exchange(words_for_sums, 0)))
      continue;
    const std::vector<uint32_t> more = Scan(program, liveness.lives(), scalars - headroom(Storage::Scalar),
                                            vectors - headroom(Storage::Vector))
                                           .run();
    spill(program, liveness, more.empty() ? victims : more);
  }
  return std::nullopt;
}

}  // namespace heddle::amdgpu
