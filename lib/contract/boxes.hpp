// Sets of bytes with a few strides, and what they have in common. This file and check.hpp are copied into
// generated headers, so they keep to C++17, allocate nothing and use nothing of Heddle.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>

namespace heddle::contract {

/// No address is above it, so sums of a few distances cannot overflow.
inline constexpr int64_t kEndOfMemory = int64_t{1} << 60;
inline constexpr int kMostAxes = 5;
inline constexpr int kMostBoxes = 64;
inline constexpr int kTensorSearchBudget = 10'000;  // for `may_reach`, when a launch checks `noalias`

struct Axis {
  int64_t pitch;
  int64_t count;
};

/// Runs of `width` bytes, repeated along each axis, as far as they lie from `low` up to `end`.
struct Box {
  int64_t low;
  int64_t end;
  int64_t origin;
  int64_t width;
  int rank;
  Axis axes[kMostAxes];

  /// From the origin to the end of what the first `levels` axes reach.
  int64_t span(int levels) const {
    int64_t bytes = width;
    for (int i = 0; i < levels; ++i) bytes += axes[i].pitch * (axes[i].count - 1);
    return bytes;
  }
};

/// Sorts axes, and lets each take in those that only continue it. The first is the run's own bytes.
inline int merge_axes(Axis* axes, int count) {
  for (int i = 2; i < count; ++i) {
    for (int at = i; at > 1 && axes[at].pitch < axes[at - 1].pitch; --at) std::swap(axes[at], axes[at - 1]);
  }
  int last = 0;
  for (int i = 1; i < count; ++i) {
    Axis& inner = axes[last];
    const Axis outer = axes[i];
    if (outer.pitch == inner.pitch) {
      inner.count += outer.count - 1;
    } else if (outer.pitch <= inner.pitch * inner.count && (last == 0 || outer.pitch % inner.pitch == 0)) {
      inner.count += (last == 0 ? outer.pitch : outer.pitch / inner.pitch) * (outer.count - 1);
    } else {
      axes[++last] = outer;
    }
  }
  return last + 1;
}

/// Leaves rising pitches, counts above 1, and bounds that the runs reach. Where the box is too large for
/// that, it fills the bounds instead and gives false.
inline bool normalize(Box& box) {
  Axis axes[kMostAxes + 1] = {{1, box.width}};
  int count = 1;
  int64_t origin = box.origin;
  int64_t span = box.width;
  bool fits = span > 0 && span <= kEndOfMemory && origin >= -kEndOfMemory && origin <= kEndOfMemory;
  for (int i = 0; i < box.rank && fits; ++i) {
    const Axis axis = box.axes[i];
    if (axis.count == 1 || axis.pitch == 0) continue;
    int64_t reach = 0;
    fits = axis.count > 0 && !__builtin_mul_overflow(axis.pitch, axis.count - 1, &reach) &&
           reach <= kEndOfMemory - span && reach >= span - kEndOfMemory;
    if (!fits) break;
    origin += std::min<int64_t>(reach, 0);
    span += reach < 0 ? -reach : reach;
    axes[count++] = {reach < 0 ? -axis.pitch : axis.pitch, axis.count};
  }
  box.rank = fits ? merge_axes(axes, count) - 1 : 0;
  if (fits) {
    box.low = std::max(box.low, origin);
    box.end = std::min(box.end, origin + span);
  }
  box.origin = box.rank == 0 ? box.low : origin;
  box.width = box.rank == 0 ? box.end - box.low : axes[0].count;
  std::copy_n(axes + 1, box.rank, box.axes);
  return fits;
}

/// The sum of `(step * i + start) / modulus` for i below `count`, modulo 2^64, in as many rounds as Euclid
/// takes.
inline uint64_t floor_sum(uint64_t count, uint64_t modulus, uint64_t step, uint64_t start) {
  uint64_t sum = 0;
  for (;;) {
    const uint64_t pairs = count % 2 == 0 ? count / 2 * (count - 1) : (count - 1) / 2 * count;
    sum += pairs * (step / modulus) + count * (start / modulus);
    step %= modulus;
    const uint64_t top = step * count + start % modulus;
    if (top < modulus) return sum;
    count = top / modulus;
    start = top % modulus;
    std::swap(modulus, step);
  }
}

/// Whether a distance can be made of pitches, each taken fewer times than its count. The search has a choice
/// or two on each axis of a usual layout, and says yes when its budget is spent.
inline bool may_sum_to(int64_t distance, const Axis* axes, const int64_t* reaches, int top, int& budget) {
  if (top == 0) return distance < axes[0].count;
  const int64_t pitch = axes[top].pitch;
  const int64_t reach = reaches[top - 1];
  int64_t times = std::min(axes[top].count - 1, distance / pitch);
  int64_t rest = distance - times * pitch;
  if (top == 1) return rest <= reach;
  if (top == 2 && times > 1 && rest + 2 * pitch <= reach) {
    // Too many choices to try, so count those that end within a run.
    const auto choices = static_cast<uint64_t>(std::min(times, (reach - rest) / pitch) + 1);
    const auto modulus = static_cast<uint64_t>(axes[1].pitch);
    const auto start = static_cast<uint64_t>(rest) + modulus;
    return floor_sum(choices, modulus, static_cast<uint64_t>(pitch), start) !=
           floor_sum(choices, modulus, static_cast<uint64_t>(pitch),
                     start - static_cast<uint64_t>(axes[0].count));
  }
  for (; times >= 0 && rest <= reach; --times, rest += pitch) {
    --budget;
    if (budget < 0 || may_sum_to(rest, axes, reaches, top - 1, budget)) return true;
  }
  return false;
}

/// The same for axes in any order, but for the first, whose pitch is 1. `reaches` has room for `count`.
inline bool may_reach(int64_t distance, Axis* axes, int count, int64_t* reaches, int budget) {
  count = merge_axes(axes, count);
  int64_t reach = 0;
  for (int i = 0; i < count; ++i) reaches[i] = reach += axes[i].pitch * (axes[i].count - 1);
  return may_sum_to(distance, axes, reaches, count - 1, budget);
}

/// Whether two normal boxes may share a byte. Count the bytes of `a` up from its first and those of `b` down
/// from its last: they meet just when the distance between those two is a sum of the pitches of both.
inline bool may_meet(const Box& a, const Box& b, int budget = 24) {
  if (std::max(a.low, b.low) >= std::min(a.end, b.end)) return false;
  Axis axes[2 * kMostAxes + 1] = {{1, a.width + b.width - 1}};
  std::copy_n(b.axes, b.rank, std::copy_n(a.axes, a.rank, axes + 1));
  int64_t reaches[2 * kMostAxes + 1];
  return may_reach(b.origin + b.span(b.rank) - 1 - a.origin, axes, 1 + a.rank + b.rank, reaches, budget);
}

/// Fills gaps until each axis steps over all that those before it reach. Says whether there was no need.
inline bool untangle(Box& box) {
  for (int level = box.rank - 1; level > 0; --level) {
    if (box.axes[level].pitch >= box.span(level)) continue;
    int64_t pitch = 0;
    for (int i = 0; i <= level; ++i) pitch = std::gcd(pitch, box.axes[i].pitch);
    box.axes[0] = {pitch, (box.span(level + 1) - box.width) / pitch + 1};
    std::copy(box.axes + level + 1, box.axes + box.rank, box.axes + 1);
    box.rank -= level;
    normalize(box);
    return false;
  }
  return true;
}

/// Repeats a run, and is itself repeated by `outer`.
struct Repeat {
  Axis axis;
  const Repeat* outer;
};

/// Visits the bytes that are in some box of a first group and in some box of a second, or in none of the
/// second.
///
/// It sweeps upwards, and cuts wherever a box begins or ends. Between two cuts the pattern repeats with the
/// least common multiple of the pitches, so one period serves for all; within it, a box gives way to its row.
template <class Visit>
class Sweep {
 public:
  /// `visit(begin, width, repeat)` says whether to go on.
  Sweep(bool in_second, Visit visit) : in_second_(in_second), visit_(visit) {}

  /// The boxes are normal and untangled, and the first `first_count` make the first group.
  bool run(const Box* boxes, int count, int first_count) {
    Part parts[kMostBoxes];
    for (int i = 0; i < count; ++i) {
      const Box& box = boxes[i];
      parts[i] = {&box, box.origin, box.low, box.end, box.rank, i >= first_count};
    }
    return sweep(parts, count, 0, kEndOfMemory, nullptr);
  }

 private:
  /// A box, or one of its rows.
  struct Part {
    const Box* box;
    int64_t origin, low, end;
    int rank;
    bool is_second;

    int64_t pitch() const { return box->axes[rank - 1].pitch; }
  };

  bool sweep(const Part* parts, int count, int64_t at, int64_t end, const Repeat* repeat) {
    Part open[kMostBoxes];
    for (int64_t cut = at; at < end; at = cut) {
      cut = end;
      bool any[2] = {};
      bool full[2] = {};
      for (const Part* part = parts; part != parts + count; ++part) {
        if (at >= part->end) continue;
        cut = std::min(cut, at < part->low ? part->low : part->end);
        any[part->is_second] |= at >= part->low;
        full[part->is_second] |= at >= part->low && part->rank == 0;
      }
      if (!any[0] || (in_second_ ? !any[1] : full[1])) continue;
      if (full[0] && (in_second_ ? full[1] : !any[1])) {
        if (!visit_(at, cut - at, repeat)) return false;
        continue;
      }
      const Part* last = std::copy_if(parts, parts + count, open, [&](const Part& part) {
        return part.low <= at && at < part.end && (part.rank == 0 || !full[part.is_second]);
      });
      if (!sweep_pattern(open, static_cast<int>(last - open), at, cut, repeat)) return false;
    }
    return true;
  }

  bool sweep_pattern(const Part* parts, int count, int64_t at, int64_t end, const Repeat* repeat) {
    int64_t period = 1;
    int64_t widest = 0;
    for (const Part* part = parts; part != parts + count; ++part) {
      if (part->rank == 0) continue;
      widest = std::max(widest, part->pitch());
      if (__builtin_mul_overflow(period / std::gcd(period, part->pitch()), part->pitch(), &period))
        period = kEndOfMemory;
    }
    if (const int64_t periods = (end - at) / period; periods > 1) {
      const Repeat each{{period, periods}, repeat};
      if (!sweep_pattern(parts, count, at, at + period, &each)) return false;
      at += periods * period;
    }
    Part rows[kMostBoxes];
    for (int64_t cut = at; at < end; at = cut) {
      cut = end;
      for (int i = 0; i < count; ++i) {
        Part& row = rows[i] = parts[i];
        if (row.rank == 0 || row.pitch() != widest) continue;
        row.low = row.origin = at - (at - row.origin) % widest;
        row.end = row.origin + row.box->span(--row.rank);
        cut = std::min(cut, row.origin + widest);
      }
      if (!sweep(rows, count, at, cut, repeat)) return false;
    }
    return true;
  }

  bool in_second_;
  Visit visit_;
};

}  // namespace heddle::contract
