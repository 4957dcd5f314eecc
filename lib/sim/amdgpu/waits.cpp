#include "sim/amdgpu/waits.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "amdgpu/isa/encoding.hpp"
#include "sim/amdgpu/wave.hpp"

namespace heddle::sim::amdgpu {
namespace {

// Far more than the hardware's counters hold, so an older access has finished.
constexpr size_t kLongestQueue = 1024;

}  // namespace

void Waits::reset() {
  for (auto& queue : queues_) queue.clear();
  pending_.fill(0);
  results_ = 0;
}

Waits::Queue Waits::queue_of(const isa::OpcodeInfo& row) {
  if (row.is_vmem()) return kVector;
  return row.format == isa::Format::Ds ? kLds : row.format == isa::Format::Smem ? kScalar : kQueues;
}

void Waits::report(const Wave& wave, const Step& step) const {
  for (const Queue queue : {kVector, kLds, kScalar}) {
    // Loads of one ordered queue land in order, so the later one may reuse a register.
    const bool may_overwrite = queue != kScalar && queue == queue_of(*step.row);
    for (const Entry& entry : queues_[queue]) {
      const auto overlaps = [&](isa::RegisterRange range) { return range.overlaps(entry.result); };
      const bool used = std::ranges::any_of(step.inputs, overlaps);
      if (!used && (may_overwrite || std::ranges::none_of(step.outputs, overlaps))) continue;
      wave.fault(fmt::format("{} {} before the wait on {} for its load, {}", used ? "uses" : "overwrites",
                             isa::to_text(entry.result), queue == kVector ? "vmcnt" : "lgkmcnt",
                             wave.machine.program.describe(entry.site)));
    }
  }
}

void Waits::check_transfers(Wave& wave, const Footprint& footprint) const {
  for (const Entry& entry : queues_[kLds]) {
    for (const LdsTransfer& transfer : footprint.transfers) {
      if (transfer.offset >= entry.footprint.lds_end || transfer.offset + 4 <= entry.footprint.lds_start)
        continue;
      return wave.complain(fmt::format("loads into LDS before the wait on lgkmcnt for {}",
                                       wave.machine.program.describe(entry.site)));
    }
  }
}

void Waits::issue(Wave& wave, const Step& step, Footprint footprint) {
  if (!footprint.transfers.empty()) check_transfers(wave, footprint);
  Entry entry{wave.site, {}, step.row->access, std::move(footprint)};
  if (!step.in.dst.is_none())
    entry.result = {step.in.dst, static_cast<uint16_t>(isa::registers(step.row->dst))};
  // A flat access proves something only on the counters of the memories that it reached.
  if (step.row->format == isa::Format::Flat && entry.footprint.in_lds()) {
    push(wave, kLds, entry);
    if (!entry.footprint.outside_lds) return;
  }
  push(wave, queue_of(*step.row), std::move(entry));
}

void Waits::push(Wave& wave, Queue queue, Entry entry) {
  for (unsigned i = 0; i < entry.result.count; ++i) ++pending_[entry.result.first.code + i];
  results_ += entry.result.count;
  queues_[queue].push_back(std::move(entry));
  retire(wave, queue, kLongestQueue);
}

void Waits::retire(Wave& wave, Queue queue, size_t remaining) {
  for (std::deque<Entry>& entries = queues_[queue]; entries.size() > remaining; entries.pop_front()) {
    const Entry& entry = entries.front();
    for (unsigned i = 0; i < entry.result.count; ++i) --pending_[entry.result.first.code + i];
    results_ -= entry.result.count;
    for (const LdsTransfer& transfer : entry.footprint.transfers) {
      wave.group->finish_async_store(transfer.offset, &transfer.word, 4, transfer.actor, transfer.undefined);
    }
  }
}

void Waits::wait(Wave& wave, isa::WaitCounts counts) {
  if (counts.vm != isa::WaitCounts::kMaxVm) retire(wave, kVector, counts.vm);
  if (counts.lgkm == 0) retire(wave, kScalar, 0);
  // Scalar loads return in any order, so while one is pending only zero proves anything.
  if (counts.lgkm != isa::WaitCounts::kMaxLgkm && queues_[kScalar].empty()) retire(wave, kLds, counts.lgkm);
}

void Waits::check_barrier(Wave& wave) const {
  for (const Entry& entry : queues_[kLds]) {
    if (!entry.footprint.in_lds()) continue;
    const std::string what = fmt::format("reaches a barrier before the wait on lgkmcnt for {}",
                                         wave.machine.program.describe(entry.site));
    if (entry.access != isa::Access::Load) wave.fault(what);
    wave.complain(what);
  }
}

}  // namespace heddle::sim::amdgpu
