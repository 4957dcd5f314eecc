// A backward walk keeps the set of live slots, and the structure of the control flow says which sets to join.
// A loop's end takes the set that was last found at its head, and the loop is walked again until that set
// stands still. Vector instructions write only active lanes, so vector slots follow the path of one lane,
// which takes one side of a divergent If. Scalar slots follow the wave, which runs through both.
// Sets are lists of their members, so a branch costs what is live there, however long the program is.
#include "amdgpu/registers/liveness.hpp"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

namespace heddle::amdgpu {
namespace {

/// A matrix instruction still reads its factors while it writes, and a scalar load that spared its address
/// can be followed by another with no nop.
Time end_of_read(const Step& step, unsigned source, Time now, const Chip& chip) {
  const isa::OpcodeInfo& info = isa::info(step.opcode);
  const bool is_wide_mad =
      step.opcode == isa::Opcode::v_mad_u64_u32 || step.opcode == isa::Opcode::v_mad_i64_i32;
  if (is_wide_mad && chip.errata.wide_mad_clobbers_sources) return now + 2;
  return now + ((info.is_matrix() || info.format == isa::Format::Smem) && source < 2 ? 2 : 1);
}

}  // namespace

class Liveness::Walker {
 public:
  Walker(const VirtualProgram& program, Liveness& out)
      : program_(program), out_(out), slots_(program.slots()) {
    find_first_writes();
  }

  void run() {
    for (auto index = static_cast<uint32_t>(program_.steps.size()); index-- > 0;) {
      const Step& step = program_.steps[index];
      if (step.kind == Step::Kind::EndLoop) {
        enter_loop(index);
      } else if (step.kind == Step::Kind::Loop) {
        index = leave_loop(index);
      } else if (step.is_control()) {
        cross(step, 2 * index);
      } else {
        pass(step, 2 * index);
      }
    }
    // What is left is read on some path before anything is written to it.
    keep_only({}, 0);
  }

 private:
  using Set = std::vector<Slot>;
  struct Open {
    Set after;  // the If or the Loop
    std::optional<Set> otherwise;
    uint32_t loop = 0;
    uint32_t end = 0;     // a loop's last step
    size_t segments = 0;  // that had been recorded there
  };
  struct State {
    uint32_t index = kNone;     // in live_
    Time end = 0;               // of its segment, while it is live
    Time written_from = kNone;  // before this it has no value on any path
    uint32_t kept = 0;          // the last call of keep_only() that named it
  };

  /// A write in a loop may reach the whole of the outermost loop around it.
  void find_first_writes() {
    uint32_t depth = 0;
    Time now = 0;
    for (uint32_t index = 0; index < program_.steps.size(); ++index) {
      const Step& step = program_.steps[index];
      if (depth == 0) now = 2 * index + 1;
      if (step.kind == Step::Kind::Loop) ++depth;
      if (step.kind == Step::Kind::EndLoop) --depth;
      for (unsigned i = 0; step.dst.is_virtual() && i < step.dst.size; ++i) {
        Time& first = slots_[step.dst.slot() + i].written_from;
        first = std::min(first, now);
      }
    }
  }

  /// A variable that only some paths write would else be live from the start of the program.
  void drop_unwritten(Time now) {
    for (size_t index = live_.size(); index-- > 0;) {
      if (slots_[live_[index]].written_from > now) begin_segment(live_[index], now);
    }
  }

  bool is_live(Slot slot) const { return slots_[slot].index != kNone; }
  bool follows_wave(Slot slot) const {
    const Storage bank = program_.temporary_of(slot).bank;
    return bank == Storage::Scalar || bank == Storage::Lane;
  }

  /// While the walk lasts, a segment's `next` holds its slot.
  void record(Slot slot, Time begin, Time end, Slot copied_from) {
    const Segment segment = {begin, end, copied_from, slot};
    out_.segments_.push_back(segment);
  }

  void enliven(Slot slot, Time until) {
    if (is_live(slot)) return;
    slots_[slot].index = live_.size();
    slots_[slot].end = until;
    live_.push_back(slot);
  }

  void begin_segment(Slot slot, Time begin, Slot copied_from = kNone) {
    if (!is_live(slot)) return record(slot, begin, begin + 1, copied_from);
    record(slot, begin, slots_[slot].end, copied_from);
    const uint32_t index = slots_[slot].index;
    live_[index] = live_.back();
    slots_[live_.back()].index = index;
    slots_[slot].index = kNone;
    live_.pop_back();
  }

  void read(const Value& value, Time until) {
    for (Slot slot = value.slot(); slot < value.slot() + value.size; ++slot) enliven(slot, until);
  }

  void pass(const Step& step, Time now) {
    if (step.dst.is_virtual()) {
      const bool copies = step.kind == Step::Kind::Copy && step.src[0].is_virtual();
      for (unsigned i = 0; i < step.dst.size; ++i)
        begin_segment(step.dst.slot() + i, now + 1, copies ? step.src[0].slot() + i : kNone);
      if (step.reads_dst) read(step.dst, now + 1);
    }
    for (unsigned i = 0; i < step.src.size(); ++i) {
      if (step.src[i].is_virtual()) read(step.src[i], end_of_read(step, i, now, *program_.chip));
    }
  }

  void add(const Set& set, Time now) {
    for (const Slot slot : set) {
      if (slots_[slot].written_from <= now) enliven(slot, now);
    }
  }

  /// Changes the live set to `set`; the old one holds from `now` on.
  void keep_only(const Set& set, Time now, bool and_scalars = false) {
    ++calls_;
    for (const Slot slot : set) slots_[slot].kept = calls_;
    for (size_t index = live_.size(); index-- > 0;) {
      const Slot slot = live_[index];
      if (slots_[slot].kept != calls_ && !(and_scalars && follows_wave(slot))) begin_segment(slot, now);
    }
    add(set, now);
  }

  void cross(const Step& step, Time now) {
    switch (step.kind) {
      case Step::Kind::EndIf: open_.push_back({.after = live_}); break;
      case Step::Kind::Skip:
        for (const Slot slot : open_.back().after) {
          if (follows_wave(slot)) enliven(slot, now);
        }
        break;
      case Step::Kind::Else:
        open_.back().otherwise = live_;
        keep_only(open_.back().after, now, step.diverges());
        break;
      case Step::Kind::If: {
        const Open& branch = open_.back();
        add(branch.otherwise ? *branch.otherwise : branch.after, now);
        open_.pop_back();
        break;
      }
      default: add(open_.back().after, now);  // a Leave
    }
  }

  void enter_loop(uint32_t end) {
    Open loop = {.after = live_, .loop = loops_seen_++, .end = end};
    if (heads_.size() < loops_seen_) heads_.emplace_back();
    keep_only({}, 2 * end);
    loop.segments = out_.segments_.size();
    add(heads_[loop.loop], 2 * end);
    open_.push_back(std::move(loop));
  }

  /// Gives the step from which the walk goes on: the loop's end again, if more is live at its head than was
  /// thought.
  uint32_t leave_loop(uint32_t begin) {
    const Open& loop = open_.back();
    if (heads_[loop.loop].size() == live_.size()) {  // sets only grow
      drop_unwritten(2 * begin);
      open_.pop_back();
      return begin;
    }
    heads_[loop.loop] = live_;
    for (const Slot slot : live_) slots_[slot].end = 2 * loop.end;
    out_.segments_.resize(loop.segments);
    loops_seen_ = loop.loop + 1;
    return loop.end;
  }

  const VirtualProgram& program_;
  Liveness& out_;
  Set live_;
  std::vector<State> slots_;
  std::vector<Open> open_;
  std::vector<Set> heads_;  // what is live at each loop's head
  uint32_t loops_seen_ = 0;
  uint32_t calls_ = 0;
};

Liveness::Liveness(const VirtualProgram& program) : classes_(program.slots()) {
  segments_.reserve(2 * program.slots());
  Walker(program, *this).run();
  for (Slot slot = 0; slot < classes_.size(); ++slot) classes_[slot].leader = slot;
  for (uint32_t index = 0; index < segments_.size(); ++index) {
    Segment& segment = segments_[index];
    Class& owner = classes_[segment.next];
    segment.next = std::exchange(owner.first_segment, index);
    if (segment.next != kNone) segments_[segment.next].previous = index;
    owner.finger = index;
    ++owner.segments;
    owner.begin = std::min(owner.begin, segment.begin);
    owner.end = std::max(owner.end, segment.end);
  }
}

uint32_t Liveness::seek(Class& in, Time time) const {
  uint32_t at = in.finger;
  while (segments_[at].next != kNone && segments_[segments_[at].next].begin <= time) at = segments_[at].next;
  while (segments_[at].previous != kNone && segments_[at].begin > time) at = segments_[at].previous;
  in.finger = at;
  return segments_[at].begin <= time ? at : kNone;
}

bool Liveness::interfere(Slot a, Slot b) {
  if (begin(a) >= end(b) || begin(b) >= end(a)) return false;
  if (classes_[a].segments > classes_[b].segments) std::swap(a, b);
  Class &shorter = classes_[a], &longer = classes_[b];
  if (shorter.rival == b) return true;
  const auto changes = [&](const Segment& segment) {
    if (!segment.is_written()) return false;
    return segment.copied_from == kNone ||
           (leader(segment.copied_from) != a && leader(segment.copied_from) != b);
  };
  for (uint32_t index = shorter.first_segment; index != kNone; index = segments_[index].next) {
    const Segment& own = segments_[index];
    uint32_t other = seek(longer, own.begin);
    bool clashes = other != kNone && own.begin < segments_[other].end && changes(own);
    if (other == kNone) other = longer.first_segment;
    for (; !clashes && other != kNone && segments_[other].begin < own.end; other = segments_[other].next)
      clashes = segments_[other].begin >= own.begin && changes(segments_[other]);
    if (clashes) {
      shorter.rival = b;
      return true;
    }
  }
  return false;
}

/// Where segments overlap, each ends as the next begins, and hands it the rest of its time.
void Liveness::insert(Class& into, uint32_t index) {
  Segment& segment = segments_[index];
  segment.previous = seek(into, segment.begin);
  segment.next =
      std::exchange(segment.previous == kNone ? into.first_segment : segments_[segment.previous].next, index);
  if (segment.next != kNone) segments_[segment.next].previous = index;
  const auto hand_over = [&](uint32_t at) {
    Segment& early = segments_[at];
    if (early.next == kNone || early.end <= segments_[early.next].begin) return false;
    Segment& late = segments_[early.next];
    late.end = std::max(late.end, std::exchange(early.end, late.begin));
    return true;
  };
  if (segment.previous != kNone) hand_over(segment.previous);
  while (hand_over(index)) index = segments_[index].next;
}

void Liveness::join(Slot into, Slot from) {
  Class& kept = classes_[into];
  Class& gone = classes_[from];
  if (gone.segments > kept.segments) std::swap(kept, gone);
  kept.leader = gone.leader = into;
  for (uint32_t index = gone.first_segment; index != kNone;)
    insert(kept, std::exchange(index, segments_[index].next));
  kept.segments += gone.segments;
  kept.begin = std::min(kept.begin, gone.begin);
  kept.end = std::max(kept.end, gone.end);
}

std::vector<Life> Liveness::lives() {
  std::vector<Life> lives(classes_.size());
  for (Slot slot = 0; slot < lives.size(); ++slot) lives[slot] = {leader(slot), begin(slot), end(slot)};
  return lives;
}

/// A life spans its slot's reads and writes, and every boundary that it spanned before.
std::vector<Life> lives_in_order(const VirtualProgram& program, std::span<const Life> old,
                                 std::span<const uint32_t> order) {
  std::vector<Life> lives(old.size());
  std::vector<Time> boundaries;                                       // their new times
  std::vector<uint32_t> boundaries_before(program.steps.size() + 2);  // by old step
  for (uint32_t index = 0; index < order.size(); ++index) {
    const Step& step = program.steps[order[index]];
    const auto touch = [&](const Value& value, Time begin, Time end) {
      for (Slot slot = value.slot(); slot < value.slot() + value.size; ++slot) {
        lives[slot].begin = std::min(lives[slot].begin, begin);
        lives[slot].end = std::max(lives[slot].end, end);
      }
    };
    const Time now = 2 * index;
    if (step.dst.is_virtual()) touch(step.dst, step.reads_dst ? now : now + 1, now + 2);
    for (unsigned i = 0; i < step.src.size(); ++i) {
      if (step.src[i].is_virtual()) touch(step.src[i], now, end_of_read(step, i, now, *program.chip));
    }
    if (!step.is_boundary()) continue;
    boundaries.push_back(now);
    ++boundaries_before[order[index] + 1];
  }
  std::partial_sum(boundaries_before.begin(), boundaries_before.end(), boundaries_before.begin());
  for (Slot slot = 0; slot < lives.size(); ++slot) {
    lives[slot].leader = old[slot].leader;
    if (old[slot].leader != slot || old[slot].begin > old[slot].end) continue;
    const uint32_t first = boundaries_before[(old[slot].begin + 1) / 2],
                   end = boundaries_before[old[slot].end / 2 + 1];
    if (first == end) continue;
    lives[slot].begin = std::min(lives[slot].begin, boundaries[first]);
    lives[slot].end = std::max(lives[slot].end, boundaries[end - 1]);
  }
  return lives;
}

std::vector<uint8_t> loop_depths(const VirtualProgram& program) {
  std::vector<uint8_t> depths;
  depths.reserve(program.steps.size());
  uint32_t depth = 0;
  for (const Step& step : program.steps) {
    if (step.kind == Step::Kind::Loop) ++depth;
    if (step.kind == Step::Kind::EndLoop) --depth;
    depths.push_back(std::min(depth, 7U));
  }
  return depths;
}

namespace {

void try_to_join(const VirtualProgram& program, Liveness& liveness, Slot a, Slot b) {
  a = liveness.leader(a);
  b = liveness.leader(b);
  const Temporary* host = &program.temporary_of(a);
  const Temporary* guest = &program.temporary_of(b);
  if (host == guest) return;
  if (guest->size > host->size || guest->preset != Temporary::kAnywhere) {
    std::swap(host, guest);
    std::swap(a, b);
  }
  const int offset = static_cast<int>(a - host->first) - static_cast<int>(b - guest->first);
  if (guest->preset != Temporary::kAnywhere || offset < 0 || offset + guest->size > host->size ||
      offset % alignment_of(*guest) != 0) {
    return;
  }
  for (unsigned i = 0; i < guest->size; ++i) {
    if (liveness.interfere(host->first + offset + i, guest->first + i)) return;
  }
  for (unsigned i = 0; i < guest->size; ++i) liveness.join(host->first + offset + i, guest->first + i);
}

}  // namespace

void coalesce(const VirtualProgram& program, Liveness& liveness) {
  const std::vector<uint8_t> depths = loop_depths(program);
  std::array<std::vector<std::pair<Slot, Slot>>, 8> by_depth;
  for (size_t index = 0; index < program.steps.size(); ++index) {
    const Step& step = program.steps[index];
    if (step.kind == Step::Kind::Copy && step.dst.storage == step.src[0].storage) {
      by_depth[depths[index]].emplace_back(step.dst.slot(), step.src[0].slot());
    }
  }
  for (auto copies = by_depth.rbegin(); copies != by_depth.rend(); ++copies) {
    for (const auto& [to, from] : *copies) try_to_join(program, liveness, to, from);
  }
}

}  // namespace heddle::amdgpu
