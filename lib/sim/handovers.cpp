// These are vector clocks, kept as a graph of shared facts, so that an atomic or a fence costs the same in a
// grid of any size. An atomic write adds to its word the workgroup's latest release, and all that the
// workgroup has acquired. An atomic read picks up the word's fact, which counts from the next acquiring fence
// on. The workgroup is the unit: a fence in any of its threads serves them all.
#include "sim/handovers.hpp"

#include <algorithm>

namespace heddle::sim {
namespace {

constexpr uint64_t kWordBytes = 4;

}  // namespace

void Handovers::start(uint32_t workgroup) {
  stretches_.assign(1, {workgroup});
  last_release_ = published_ = 0;
  seen_.clear();
}

void Handovers::acquire(Noticeboard& board, uint32_t now) {
  Stretch next = stretches_.back();
  next.begin = now;
  for (const Fact* fact : seen_) next.known = &board.facts.emplace_back(Fact{0, 0, fact, next.known});
  stretches_.push_back(next);
  seen_.clear();
}

void Handovers::note_atomic(Noticeboard& board, uint64_t address, uint32_t size, bool write) {
  if (write ? last_release_ == 0 : board.by_word.empty()) return;
  for (uint64_t word = address / kWordBytes; word * kWordBytes < address + size; ++word) {
    if (write) {
      publish(board, word);
    } else if (const auto found = board.by_word.find(word); found != board.by_word.end()) {
      seen_.insert(found->second);
    }
  }
}

void Handovers::publish(Noticeboard& board, uint64_t word) {
  if (published_ != last_release_) {
    published_ = last_release_;
    const uint32_t around = stretch_of(published_);
    Stretch after = stretches_[around];
    after.begin = published_;
    stretches_.insert(stretches_.begin() + around + 1, after);
  }
  const Stretch& now = stretches_.back();
  const Fact*& latest = board.by_word[word];
  if (latest != nullptr && latest->workgroup == now.workgroup && latest->time == published_ &&
      latest->second == now.known)
    return;
  latest = &board.facts.emplace_back(Fact{now.workgroup, published_, latest, now.known});
}

uint32_t Handovers::stretch_of(uint32_t time) const {
  return std::ranges::upper_bound(stretches_, time, {}, &Stretch::begin) - stretches_.begin() - 1;
}

bool Inquiry::is_past(uint32_t workgroup, uint32_t time) {
  const uint32_t& known = times_[workgroup];
  for (; known <= time && !waiting_.empty(); waiting_.pop_front()) {
    const Fact* fact = waiting_.front();
    if (fact == nullptr || !visited_.insert(fact).second) continue;
    times_[fact->workgroup] = std::max(times_[fact->workgroup], fact->time);
    waiting_.insert(waiting_.end(), {fact->first, fact->second});
  }
  return time < known;
}

}  // namespace heddle::sim
