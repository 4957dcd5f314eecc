// Races are found from order, so the verdict does not depend on the schedule that an engine picks.
//
// Within a workgroup, each byte keeps its latest read and write and one earlier of each. Order is nested
// (thread, wave, workgroup), so whatever follows both the latest access and the one farthest from it follows
// all the rest, and two records do the work of a set. Workgroups have no order, so each runs against a
// history of its own, with no lock, and is compared with the others when it ends.
//
// Fences are judged by their shape: an access that a fence and an atomic write follow is taken as ordered
// before one that an atomic read and a fence precede, whichever elements the atomics touch.
#include "sim/races.hpp"

#include <algorithm>
#include <bit>

#include "heddle/error.hpp"

namespace heddle::sim {
namespace {

/// Rows of `knows` that are in `members` learn the present of each other, and all that any of them knew.
void share_knowledge(uint32_t* knows, uint32_t size, uint64_t members, uint32_t now) {
  for (uint32_t column = 0; column < size; ++column) {
    uint32_t best = (members >> column & 1) != 0 ? now : 0;
    for (uint64_t rest = members; rest != 0; rest &= rest - 1) {
      best = std::max(best, knows[std::countr_zero(rest) * size + column]);
    }
    for (uint64_t rest = members; rest != 0; rest &= rest - 1) {
      knows[std::countr_zero(rest) * size + column] = best;
    }
  }
}

uint64_t low_bits(uint32_t count) { return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1; }

bool race_between_workgroups(Record a, Record b) {
  return a && b && !(a.atomic && b.atomic) && !(a.released && b.acquired) && !(b.released && a.acquired);
}

int exposure(Record record) {
  return record ? 1 + (record.atomic ? 0 : 4) + (record.released ? 0 : 2) + (record.acquired ? 0 : 1) : 0;
}

}  // namespace

Order::Order(std::span<const Site> sites, uint32_t threads, uint32_t wave_size, bool waves_in_step)
    : sites_(sites),
      threads_(threads),
      wave_shift_(std::countr_zero(wave_size)),
      waves_((threads + wave_size - 1) / wave_size),
      waves_in_step_(waves_in_step),
      wave_knows_(waves_ * waves_) {}

void Order::reset() {
  now_ = barrier_ = 1;
  lockstep_ = last_fence_ = released_ = acquired_ = 0;
  read_atomic_ = false;
  std::ranges::fill(wave_knows_, 0);
  lane_knows_.clear();
  fences_.clear();
}

uint32_t Order::tick() {
  if (now_ == kMaxTime) throw Fault("a workgroup synchronised more often than the race checker can count");
  return ++now_;
}

void Order::sync_waves(uint64_t waves) {
  share_knowledge(wave_knows_.data(), waves_, waves & low_bits(waves_), tick());
}

void Order::sync_lanes(uint32_t wave, uint64_t lanes) {
  const uint32_t size = 1U << wave_shift_;
  const uint64_t present = low_bits(std::min(size, threads_ - wave * size));
  if ((lanes & present) == present) {
    wave_knows_[wave * waves_ + wave] = tick();
    return;
  }
  lane_knows_.resize(size_t{waves_} * size * size);
  share_knowledge(&lane_knows_[size_t{wave} * size * size], size, lanes & present, tick());
}

void Order::fence(uint32_t thread) {
  fences_.resize(threads_);
  Fences& own = fences_[thread];
  own.last = last_fence_ = tick();
  own.acquired = own.read_atomic;
  if (read_atomic_ && acquired_ == 0) acquired_ = now_;
}

void Order::note_atomic(uint32_t thread, bool write) {
  fences_.resize(threads_);
  Fences& own = fences_[thread];
  if (write) {
    own.released = own.last;
    released_ = last_fence_;
  } else {
    own.read_atomic = read_atomic_ = true;
  }
}

bool Order::precedes_otherwise(Record earlier, Record later) const {
  if (earlier.when < lockstep_ && sites_[earlier.site].channel == sites_[later.site].channel) return true;
  const uint32_t from = wave_of(earlier.thread), to = wave_of(later.thread);
  if (earlier.when < wave_knows_[to * waves_ + from]) return true;
  if (from == to) {
    if (waves_in_step_) return true;
    const uint32_t lane = earlier.thread - (from << wave_shift_);
    if (!lane_knows_.empty() && earlier.when < lane_knows_[(later.thread << wave_shift_) + lane]) return true;
  }
  if (acquired_ == 0) return false;
  // One lane may fence for its whole wave, after the wave has synchronised.
  const auto wave_fences = [&](uint32_t wave) {
    const uint32_t first = wave << wave_shift_;
    return std::span(fences_).subspan(first, std::min(1U << wave_shift_, threads_ - first));
  };
  return std::ranges::any_of(wave_fences(from), [&](const Fences& f) { return earlier.when < f.released; }) &&
         std::ranges::any_of(wave_fences(to), &Fences::acquired);
}

bool Order::same_statement(Record a, Record b) const {
  const uint32_t statement = sites_[a.site].statement;
  return a.site == b.site || (statement != 0 && statement == sites_[b.site].statement);
}

int Order::worth_keeping(Record earlier, Record later) const {
  if (!earlier) return 0;
  const int plainer = later.atomic && !earlier.atomic ? 1 : 0;
  if (earlier.when < barrier_) return plainer;
  if (earlier.when < lockstep_) {
    if (sites_[earlier.site].channel != sites_[later.site].channel) return 10;
    return 2 + plainer + (earlier.thread != later.thread ? 1 : 0);
  }
  if (earlier.thread == later.thread) return 2 + plainer;
  if (earlier.when < wave_knows_[wave_of(later.thread) * waves_ + wave_of(earlier.thread)])
    return 2 + plainer;
  return (wave_of(earlier.thread) == wave_of(later.thread) ? 6 : 8) + plainer;
}

std::optional<Race> History::add(const Order& order, uint64_t address, uint32_t size, Record access) {
  std::optional<Race> race;
  shadow_.visit(address, size, [&](Cell& cell, uint64_t at) {
    const auto check = [&](Record earlier) {
      if (order.precedes(earlier, access) || (earlier.atomic && access.atomic)) return;
      if (earlier.write && access.write && order.same_statement(earlier, access)) return;
      if (!race) race = Race{at, earlier, access};
    };
    check(cell.writes[0]);
    check(cell.writes[1]);
    if (access.write) {
      check(cell.reads[0]);
      check(cell.reads[1]);
    }
    auto& [latest, kept] = access.write ? cell.writes : cell.reads;
    if (latest && order.worth_keeping(latest, access) >= order.worth_keeping(kept, access)) kept = latest;
    latest = access;
  });
  return race;
}

bool History::written(uint64_t address, uint32_t size) {
  bool found = false;
  shadow_.visit(address, size, [&](const Cell& cell, uint64_t) { found = found || cell.writes[0]; });
  return found;
}

void History::forget(uint64_t address, uint32_t size) {
  shadow_.visit(address, size, [](Cell& cell, uint64_t) { cell = {}; });
}

std::optional<Race> LaunchHistory::add(uint32_t workgroup, const Order& order, const History& history) {
  const auto summary = [&](std::array<Record, 2> records) {
    for (Record& record : records) {
      if (!record) continue;
      record.released = order.released(record);
      record.acquired = order.acquired(record);
      record.when = workgroup + 1;
    }
    return records[exposure(records[1]) > exposure(records[0]) ? 1 : 0];
  };
  std::optional<Race> race;
  history.shadow_.visit_all([&](const History::Cell& own, uint64_t address, uint32_t size) {
    if (race || (!own.reads[0] && !own.writes[0])) return;
    const Record read = summary(own.reads), write = summary(own.writes);
    shadow_.visit(address, size, [&](Cell& cell, uint64_t at) {
      if (!race && race_between_workgroups(cell.write, read)) race = Race{at, cell.write, read};
      if (!race && race_between_workgroups(cell.read, write)) race = Race{at, cell.read, write};
      if (exposure(read) > exposure(cell.read)) cell.read = read;
      if (exposure(write) > exposure(cell.write)) cell.write = write;
    });
  });
  return race;
}

}  // namespace heddle::sim
