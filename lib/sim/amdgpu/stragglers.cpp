#include "sim/amdgpu/stragglers.hpp"

#include <fmt/format.h>

#include "sim/amdgpu/wave.hpp"

namespace heddle::sim::amdgpu {
namespace {

bool writes(const Step& step) { return step.row->access != isa::Access::Load; }
bool is_atomic(const Step& step) { return step.coherent || step.row->is_atomic(); }

/// As in the race checker, two atomics do not conflict, nor do the stores of one statement.
bool conflict(const Step& a, const Step& b) {
  const bool same_statement = &a == &b || (a.statement != 0 && a.statement == b.statement);
  return !(is_atomic(a) && is_atomic(b)) && !(writes(a) && writes(b) && same_statement);
}

}  // namespace

void Stragglers::reset(size_t waves) {
  for (Shadow<Cell>& cells : cells_) cells.clear();
  any_ = {};
  published_.assign(waves, {});
}

void Stragglers::add(const Wave& wave, Waits::Queue queue, uint32_t number, uint32_t site,
                     std::span<const Touch> touches) {
  const Straggler straggler{number, site, static_cast<uint8_t>(wave.index), queue};
  const bool is_write = writes(wave.machine.program.steps()[site]);
  for (const Touch& touch : touches) {
    const auto space = static_cast<size_t>(touch.space);
    any_[space] = true;
    cells_[space].visit(touch.address, touch.size, [&](Cell& cell, uint64_t) {
      if (!is_write && cell.reads[0].wave != straggler.wave) cell.reads[1] = cell.reads[0];
      (is_write ? cell.write : cell.reads[0]) = straggler;
    });
  }
}

void Stragglers::publish(const Wave& wave, const Waits::Progress& finished) {
  published_[wave.index] = finished;
}

void Stragglers::check(const Wave& wave, const Touch& touch) {
  const Program& program = wave.machine.program;
  const Step& step = program.steps()[wave.site];
  const auto check_against = [&](const Straggler& other, uint64_t address) {
    if (other.wave == wave.index || other.number <= published_[other.wave][other.queue] ||
        !conflict(step, program.steps()[other.site]))
      return;
    throw RaceFault(wave.group->make_fault(
        wave.actor(touch.lane),
        fmt::format("{} {} in a race: wave {} reached the barrier before the wait on {} for {}",
                    writes(step) ? "writes" : "reads", wave.group->describe(touch.space, address), other.wave,
                    Waits::counter_of(wave.machine.chip, other.queue), program.describe(other.site))));
  };
  cells_[static_cast<size_t>(touch.space)].visit(touch.address, touch.size, [&](Cell& cell, uint64_t at) {
    check_against(cell.write, at);
    if (!writes(step)) return;
    for (const Straggler& read : cell.reads) check_against(read, at);
  });
}

}  // namespace heddle::sim::amdgpu
