// Races are found from order, so the verdict does not depend on the schedule that an engine picks.
//
// Within a workgroup, each byte keeps its latest read and write and one earlier of each. Order is nested
// (thread, wave, workgroup), so whatever follows both the latest access and the one farthest from it follows
// all the rest, and two records do the work of a set. Workgroups have no order, so each runs against a
// history of its own, with no lock, and is compared with the others when it ends.
//
// Within a workgroup, fences are judged by their shape: an access that a fence and an atomic write follow is
// taken as ordered before one that an atomic read and a fence precede, whichever elements the atomics touch.
// Between workgroups, handovers.cpp follows the elements.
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

/// The latest, unless that alone is atomic.
Record last_of(const std::array<Record, 2>& records) {
  return records[records[1] && records[0].atomic && !records[1].atomic ? 1 : 0];
}

/// Keeps whichever is likelier to race with a later workgroup. Of two that were released, the later may have
/// acquired the earlier.
void keep_exposed(Record& kept, Record record) {
  const auto exposure = [](Record r) { return r ? 1 + (r.atomic ? 0 : 2) + (r.released ? 0 : 1) : 0; };
  if (exposure(record) + record.released > exposure(kept)) kept = record;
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
  lockstep_ = 0;
  any_acquired_ = false;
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
  own.last = tick();
  own.acquired = own.read_atomic;
  any_acquired_ |= own.acquired;
}

void Order::note_atomic(uint32_t thread, bool write) {
  fences_.resize(threads_);
  Fences& own = fences_[thread];
  if (write) {
    own.released = own.last;
  } else {
    own.read_atomic = true;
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
  if (!any_acquired_) return false;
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
  if (firsts_) firsts_->visit(address, size, [&](Pair& first, uint64_t) { first.keep_first(access); });
  return race;
}

void History::clear() {
  shadow_.clear();
  firsts_.reset();
}

/// A plain access is worth more than an earlier atomic.
void History::Pair::keep_first(Record access) {
  Record& first = access.write ? write : read;
  if (access && (!first || (first.atomic && !access.atomic))) first = access;
}

void History::keep_first_accesses() {
  if (firsts_) return;
  Shadow<Pair>& firsts = firsts_.emplace();
  shadow_.visit_all([&](const Cell& cell, uint64_t address, uint32_t size) {
    if (!cell.reads[0] && !cell.writes[0]) return;
    firsts.visit(address, size, [&](Pair& first, uint64_t) {
      for (const Record access : {cell.reads[0], cell.reads[1], cell.writes[0], cell.writes[1]})
        first.keep_first(access);
    });
  });
}

bool History::written(uint64_t address, uint32_t size) {
  bool found = false;
  shadow_.visit(address, size, [&](const Cell& cell, uint64_t) { found = found || cell.writes[0]; });
  return found;
}

void History::forget(uint64_t address, uint32_t size) {
  shadow_.visit(address, size, [](Cell& cell, uint64_t) { cell = {}; });
}

bool LaunchHistory::precedes(Record earlier, Record later) {
  if (!earlier.released || !later.acquired) return false;
  const Handovers::Stretch& source = stretches_[earlier.when - 1];
  Inquiry& inquiry = inquiries_.try_emplace(later.when, stretches_[later.when - 1].known).first->second;
  return inquiry.is_past(source.workgroup, source.begin);
}

inline bool LaunchHistory::races(Record a, Record b) {
  return a && b && !(a.atomic && b.atomic) && !precedes(a, b) && !precedes(b, a);
}

std::optional<Race> LaunchHistory::add(const Handovers& handovers, const History& history) {
  const size_t first_stretch = stretches_.size();
  stretches_.insert(stretches_.end(), handovers.stretches().begin(), handovers.stretches().end());
  if (stretches_.size() > kMaxTime)
    throw Fault("the launch fenced more often than the race checker can count");
  inquiries_.clear();
  const bool has_fenced = handovers.stretches().size() > 1;
  const auto placed = [&](Record record) {
    if (!record) return record;
    const size_t stretch = first_stretch + (has_fenced ? handovers.stretch_of(record.when) : 0);
    record.released = handovers.is_released(record.when);
    record.acquired = stretches_[stretch].known != nullptr;
    record.when = stretch + 1;
    return record;
  };
  std::optional<Race> race;
  const auto check = [&](const History::Pair& others, Record read, Record write, uint64_t at) {
    if (!race && races(others.write, read)) race = Race{at, others.write, read};
    if (!race && races(others.read, write)) race = Race{at, others.read, write};
  };
  if (history.firsts_) {
    history.firsts_->visit_all([&](const History::Pair& own, uint64_t address, uint32_t size) {
      if (race || (!own.read && !own.write)) return;
      shadow_.visit(address, size, [&](const History::Pair& others, uint64_t at) {
        check(others, placed(own.read), placed(own.write), at);
      });
    });
  }
  history.shadow_.visit_all([&](const History::Cell& own, uint64_t address, uint32_t size) {
    if (race || (!own.reads[0] && !own.writes[0])) return;
    const Record read = placed(last_of(own.reads)), write = placed(last_of(own.writes));
    shadow_.visit(address, size, [&](History::Pair& others, uint64_t at) {
      check(others, read, write, at);
      keep_exposed(others.read, read);
      keep_exposed(others.write, write);
    });
  });
  if (race) race->earlier.when = stretches_[race->earlier.when - 1].workgroup + 1;
  return race;
}

}  // namespace heddle::sim
