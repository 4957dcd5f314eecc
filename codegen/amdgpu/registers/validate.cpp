// Runs forward through the program with the set of slots whose places have been overwritten since they were
// last written themselves, and complains where one of those is read. Paths join by union, and loops repeat
// until nothing is added. Scalars and lanes follow the wave through both sides of a divergent If, and vectors
// and the stack follow one lane, so the two kinds are checked in separate runs.
#include <fmt/format.h>

#include <map>

#include "amdgpu/registers/allocate.hpp"
#include "heddle/error.hpp"

namespace heddle::amdgpu {
namespace {

[[noreturn]] void complain(size_t step, Slot slot, std::string_view problem) {
  throw InternalError(fmt::format("register allocation: slot {} at step {} {}", slot, step, problem));
}

bool belongs_to_wave(Storage bank) { return bank == Storage::Scalar || bank == Storage::Lane; }

class Checker {
 public:
  Checker(const VirtualProgram& program, const Allocation& allocation, bool follows_wave)
      : program_(program), places_(allocation.places), follows_wave_(follows_wave) {
    for (Slot slot = 0; slot < program.slots(); ++slot) {
      if (tenants_.size() <= key(slot)) tenants_.resize(key(slot) + 1);
      tenants_[key(slot)].push_back(slot);
    }
  }

  void run() {
    State state(program_.slots());
    walk(0, state);
  }

 private:
  /// By slot, what may have happened to it on the paths to here. What was never written has nothing to lose.
  using State = std::vector<uint8_t>;
  static constexpr uint8_t kWritten = 1, kLost = 2;

  size_t key(Slot slot) const {
    return size_t{places_[slot]} * 4 + static_cast<size_t>(program_.temporary_of(slot).bank) % 4;
  }
  bool is_followed(const Value& value) const {
    return value.is_virtual() && belongs_to_wave(value.storage) == follows_wave_;
  }

  static bool add(State& into, const State& from) {
    uint8_t added = 0;
    for (size_t i = 0; i < into.size(); ++i) {
      added |= from[i] & ~into[i];
      into[i] |= from[i];
    }
    return added != 0;
  }

  /// Runs up to the next control step that is not nested, and gives its index.
  size_t walk(size_t index, State& state) {
    for (; index < program_.steps.size(); ++index) {
      const Step& step = program_.steps[index];
      if (step.kind == Step::Kind::If) {
        index = walk_if(index, state);
      } else if (step.kind == Step::Kind::Loop) {
        index = walk_loop(index, state);
      } else if (step.is_control()) {
        break;
      } else {
        execute(index, state);
      }
    }
    return index;
  }

  size_t walk_if(size_t index, State& state) {
    const bool runs_both = follows_wave_ && program_.steps[index].diverges();
    State other = state;
    index = walk(index + 1, state);
    if (runs_both) add(other, state);
    if (program_.steps[index].kind == Step::Kind::Else) index = walk(index + 1, other);
    if (program_.steps[index].kind == Step::Kind::Skip) {
      if (runs_both) state = other;
      index = walk(index + 1, other);
    }
    add(state, other);
    return index;
  }

  size_t walk_loop(size_t begin, State& state) {
    State& head = heads_.try_emplace(begin, state).first->second;
    add(head, state);
    while (true) {
      state = head;
      const size_t leave = walk(begin + 1, state);
      State tail = state;
      const size_t end = walk(leave + 1, tail);
      if (!add(head, tail)) return end;
    }
  }

  void execute(size_t index, State& lost) const {
    const Step& step = program_.steps[index];
    const auto check = [&](const Value& value) {
      for (unsigned i = 0; is_followed(value) && i < value.size; ++i) {
        if ((lost[value.slot() + i] & kLost) != 0) complain(index, value.slot() + i, "has been overwritten");
      }
    };
    for (const Value& source : step.src) check(source);
    if (step.reads_dst) check(step.dst);
    if (!is_followed(step.dst)) return;
    for (unsigned i = 0; i < step.dst.size; ++i) {
      const Slot slot = step.dst.slot() + i;
      const bool changes_nothing = step.kind == Step::Kind::Copy && step.src[0].is_virtual() &&
                                   key(step.src[0].slot() + i) == key(slot);
      if (!changes_nothing) {
        for (const Slot tenant : tenants_[key(slot)]) lost[tenant] = lost[tenant] != 0 ? kLost : 0;
      }
      lost[slot] = kWritten;
    }
    if (isa::info(step.opcode).is_matrix()) {
      if (!step.src[0].same(step.dst)) check(step.src[0]);
      if (!step.src[1].same(step.dst)) check(step.src[1]);
    }
  }

  const VirtualProgram& program_;
  const std::vector<uint32_t>& places_;
  bool follows_wave_;
  std::vector<std::vector<Slot>> tenants_;  // by bank and place
  std::map<size_t, State> heads_;  // kept between visits, or nested loops would take exponential time
};

void check_shape(const VirtualProgram& program, const Allocation& allocation, size_t step,
                 const Value& value) {
  if (!value.is_virtual()) return;
  const uint32_t counts[] = {allocation.scalars, allocation.vectors, allocation.lanes,
                             allocation.stack_words};
  const uint32_t first = allocation.places[value.slot()];
  const Temporary& temporary = program.temporary_of(value.slot());
  for (unsigned i = 0; i < value.size; ++i) {
    if (allocation.places[value.slot() + i] != first + i)
      complain(step, value.slot(), "is not in consecutive places");
  }
  if (temporary.bank != value.storage) complain(step, value.slot(), "is in another bank");
  if (first % alignment_of({.size = value.size, .bank = value.storage}) != 0)
    complain(step, value.slot(), "is misaligned");
  if (first + value.size >
      counts[static_cast<size_t>(value.storage) - static_cast<size_t>(Storage::Scalar)]) {
    complain(step, value.slot(), "lies past the registers that are counted");
  }
  if (temporary.preset != Temporary::kAnywhere &&
      allocation.places[temporary.first] != static_cast<uint32_t>(temporary.preset)) {
    complain(step, value.slot(), "is not where the hardware puts it");
  }
}

}  // namespace

void validate_allocation(const VirtualProgram& program, const Allocation& allocation,
                         const RegisterBudget& budget) {
  if (allocation.scalars >= budget.scalars ||
      allocation.vectors + lane_registers(allocation, *program.chip) > budget.vectors) {
    throw InternalError("register allocation: over the budget");
  }
  for (size_t index = 0; index < program.steps.size(); ++index) {
    check_shape(program, allocation, index, program.steps[index].dst);
    for (const Value& source : program.steps[index].src) check_shape(program, allocation, index, source);
  }
  Checker(program, allocation, true).run();
  Checker(program, allocation, false).run();
}

}  // namespace heddle::amdgpu
