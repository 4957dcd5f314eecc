#include "sim/amdgpu/waits.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "amdgpu/isa/encoding.hpp"
#include "sim/amdgpu/stragglers.hpp"
#include "sim/amdgpu/wave.hpp"

namespace heddle::sim::amdgpu {
namespace {

// Far more than the hardware's counters hold, so an older access has finished.
constexpr size_t kLongestQueue = 1024;

/// Whether two loads fill different halves of a register.
bool fill_other_halves(const Step& a, const Step& b) {
  return a.row->has(isa::kLoadsHalf) && b.row->has(isa::kLoadsHalf) &&
         a.row->has(isa::kHighHalf) != b.row->has(isa::kHighHalf);
}

}  // namespace

void Waits::reset() {
  for (auto& queue : queues_) queue.clear();
  finished_ = {};
  pending_.fill(0);
  results_ = 0;
}

std::string_view Waits::counter_of(const Chip& chip, Queue queue) {
  return std::array{chip.counters.loads, chip.counters.stores, chip.counters.lds,
                    chip.counters.scalar}[queue];
}

Waits::Queue Waits::queue_of(const Chip& chip, const Step& step) {
  const isa::OpcodeInfo& row = *step.row;
  if (!row.is_vmem())
    return row.format == isa::Format::Ds ? kLds : row.format == isa::Format::Smem ? kScalar : kQueues;
  if (!chip.is_rdna()) return kLoads;
  if (step.in.opcode == isa::Opcode::global_inv) return kLoads;
  if (step.in.opcode == isa::Opcode::global_wb) return kStores;
  if (row.access == isa::Access::None) return kQueues;
  return row.access == isa::Access::Load || !step.in.dst.is_none() ? kLoads : kStores;
}

void Waits::report(const Wave& wave, const Step& step) const {
  const Chip& chip = wave.machine.chip;
  for (const Queue queue : {kLoads, kLds, kScalar}) {
    // Where loads land in order, the later one may reuse a register.
    const bool in_order = queue == kLds || (queue == kLoads && chip.loads_land_in_order);
    const bool may_overwrite = in_order && queue == queue_of(chip, step);
    for (const Entry& entry : queues_[queue]) {
      const auto overlaps = [&](isa::RegisterRange range) { return range.overlaps(entry.result); };
      // A load into half a register lists it among its inputs only because it keeps the other half.
      const bool keeps_half = step.row->has(isa::kLoadsHalf) && overlaps({step.in.dst, 1});
      const bool used = std::ranges::count_if(step.inputs, overlaps) > (keeps_half ? 1 : 0);
      if (!used && (may_overwrite || std::ranges::none_of(step.outputs, overlaps) ||
                    fill_other_halves(step, wave.machine.program.steps()[entry.site])))
        continue;
      wave.fault(fmt::format("{} {} before the wait on {} for its load, {}", used ? "uses" : "overwrites",
                             isa::to_text(entry.result), counter_of(chip, queue),
                             wave.machine.program.describe(entry.site)));
    }
  }
}

void Waits::check_transfers(Wave& wave, const Footprint& footprint) const {
  for (const Entry& entry : queues_[kLds]) {
    for (const LdsTransfer& transfer : footprint.transfers) {
      if (transfer.offset >= entry.footprint.lds_end ||
          transfer.offset + transfer.size <= entry.footprint.lds_start)
        continue;
      return wave.complain(fmt::format("loads into LDS before the wait on lgkmcnt for {}",
                                       wave.machine.program.describe(entry.site)));
    }
  }
}

void Waits::issue(Wave& wave, const Step& step, Footprint footprint) {
  const Queue queue = queue_of(wave.machine.chip, step);
  if (queue == kQueues) return;
  if (!footprint.transfers.empty()) check_transfers(wave, footprint);
  Entry entry{wave.site, {}, std::move(footprint)};
  if (!step.in.dst.is_none() && step.in.dst != isa::kNull)
    entry.result = {step.in.dst, static_cast<uint16_t>(isa::registers(step.row->dst))};
  // A flat access proves something only on the counters of the memories that it reached.
  if (step.row->format == isa::Format::Flat && entry.footprint.in_lds()) {
    push(wave, kLds, entry);
    if (!entry.footprint.outside_lds) return;
  }
  push(wave, queue, std::move(entry));
}

void Waits::push(Wave& wave, Queue queue, Entry entry) {
  for (unsigned i = 0; i < entry.result.count; ++i) ++pending_[entry.result.first.code + i];
  results_ += entry.result.count;
  queues_[queue].push_back(std::move(entry));
  // Whatever comes between the halves of a split barrier is too late for it.
  if (wave.has_signalled) make_straggler(wave, queue, queues_[queue].size() - 1);
  retire(wave, queue, kLongestQueue);
}

void Waits::make_straggler(Wave& wave, Queue queue, size_t position) {
  Entry& entry = queues_[queue][position];
  wave.stragglers->add(wave, queue, finished_[queue] + position + 1, entry.site, entry.footprint.touches);
  entry.footprint.touches.clear();
}

void Waits::retire(Wave& wave, Queue queue, size_t remaining) {
  for (std::deque<Entry>& entries = queues_[queue]; entries.size() > remaining; entries.pop_front()) {
    const Entry& entry = entries.front();
    for (unsigned i = 0; i < entry.result.count; ++i) --pending_[entry.result.first.code + i];
    results_ -= entry.result.count;
    ++finished_[queue];
    for (const LdsTransfer& transfer : entry.footprint.transfers) {
      wave.group->finish_async_store(transfer.offset, transfer.words.data(), transfer.size, transfer.actor,
                                     transfer.undefined);
    }
  }
}

void Waits::wait(Wave& wave, Queue queue, unsigned remaining) {
  // Scalar loads return in any order, so while one is pending only zero proves anything on its counter.
  const CounterNames& counters = wave.machine.chip.counters;
  const bool counts_scalar = queue == kScalar || (queue == kLds && counters.lds == counters.scalar);
  if (counts_scalar && !queues_[kScalar].empty()) {
    if (remaining != 0) return;
    retire(wave, kScalar, 0);
  }
  retire(wave, queue, remaining);
}

void Waits::wait_for_all(Wave& wave) {
  for (const Queue queue : {kLoads, kStores, kLds, kScalar}) retire(wave, queue, 0);
}

bool Waits::has_global_access_pending() const {
  const auto is_global = [](const Entry& entry) { return entry.footprint.in_global; };
  return std::ranges::any_of(queues_[kLoads], is_global) || std::ranges::any_of(queues_[kStores], is_global);
}

void Waits::arrive_at_barrier(Wave& wave) {
  const Program& program = wave.machine.program;
  for (const Entry& entry : queues_[kLds]) {
    if (!entry.footprint.in_lds()) continue;
    const std::string what = fmt::format("reaches a barrier before the wait on {} for {}",
                                         wave.machine.chip.counters.lds, program.describe(entry.site));
    if (program.steps()[entry.site].row->access != isa::Access::Load) wave.fault(what);
    wave.complain(what);
  }
  wave.finished_at_barrier = finished_;
  if (!wave.machine.chip.is_rdna()) return;
  for (const Queue queue : {kLoads, kStores}) {
    for (size_t i = 0; i < queues_[queue].size(); ++i) {
      if (!queues_[queue][i].footprint.touches.empty()) make_straggler(wave, queue, i);
    }
  }
}

}  // namespace heddle::sim::amdgpu
