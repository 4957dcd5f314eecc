// A scan doubles its reach at each step: a lane adds what the active lane 1, 2, 4, ... places below it has.
// Where all lanes are active that lane is at a constant distance. Elsewhere each lane finds its neighbour in
// a ballot, and then takes over that neighbour's own at each step. A reduction is the scan's last value,
// which a whole wave gets from a butterfly. All three add in one order, so they round alike, and as the
// reference does.
#include "passes.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "heddle/rewrite.hpp"
#include "heddle/uniformity.hpp"
#include "waves.hpp"
#include "words.hpp"

namespace heddle {
namespace {

using Kind = ops::Wave::Kind;
using Mode = ops::Shuffle::Mode;

class WaveLowering {
 public:
  explicit WaveLowering(Graph& graph)
      : graph_(graph),
        pool_(graph.exprs),
        out_(graph),
        uniformity_(graph),
        size_(graph.wave_size),
        reach_(std::min(size_, graph.thread_count())) {}

  void lower(Block& block) {
    block = out_.nested([&] {
      for (const NodeId id : block) {
        Node& node = graph_[id];
        for (Block* inner : blocks_of(node)) lower(*inner);
        if (const auto* op = node.as<ops::Wave>()) {
          out_.place = node.place;
          // A foreign kernel may race on purpose, and its lanes then part where they seem not to.
          const bool all_active = !graph_.foreign && uniformity_.around(id) <= Stage::Wave;
          node.operation = ops::Read{op->result, out_.variable("wave", value_of(*op, all_active))};
        }
        out_.append(id);
      }
    });
  }

 private:
  Expr value_of(const ops::Wave& op, bool all_active) {
    if (op.kind == Kind::Size) return pool_.integer(i32, size_);
    if (op.kind == Kind::Ballot) return pool_.convert(ballot(op.value), u64);
    if (op.kind == Kind::Shuffle) return from_lane(op.value, op.lane);
    const Type type = pool_.type(op.value);
    const Expr value = pool_.convert(op.value, wave_working_type(type));
    return pool_.convert(combined(op, value, all_active), type);
  }

  Expr combined(const ops::Wave& op, Expr value, bool all_active) {
    const Op how = combining(op.op);
    if (op.kind == Kind::Scan)
      return all_active ? scan_all(how, value) : scan_some(how, value, active_lanes());
    if (all_active && graph_.thread_count() % size_ == 0) return butterfly(how, value);
    const Expr active = active_lanes();
    const Expr scanned = all_active ? scan_all(how, value) : scan_some(how, value, active);
    return from_lane(scanned, highest_of(active));
  }

  Expr butterfly(Op how, Expr value) {
    for (uint32_t step = 1; step < size_; step *= 2)
      value = pool_.apply(how, value, shuffle(Mode::Xor, value, pool_.integer(u32, step)));
    // All lanes agree already; this lets the analyses see it.
    return from_lane(value, pool_.integer(u32, 0));
  }

  Expr scan_all(Op how, Expr value) {
    for (uint32_t step = 1; step < reach_; step *= 2) {
      const Expr sum = pool_.apply(how, shuffle(Mode::Up, value, pool_.integer(u32, step)), value);
      value = pool_.select(pool_.with(Op::Lt, lane(), step), value, sum);
    }
    return value;
  }

  /// A lane with none so far below it reads itself, and ignores that.
  Expr scan_some(Op how, Expr value, Expr active) {
    const Expr own_bit = pool_.apply(Op::Shl, pool_.integer(pool_.type(active), 1), lane());
    const Expr below = pool_.apply(Op::And, active, pool_.with(Op::Sub, own_bit, 1));
    const Expr rank = pool_.convert(pool_.apply(Op::Popcount, below), i32);
    Expr source = pool_.select(pool_.with(Op::Eq, rank, 0), pool_.convert(lane(), u32), highest_of(below));
    for (uint32_t step = 1; step < reach_; step *= 2) {
      const Expr sum = pool_.apply(how, from_lane(value, source), value);
      value = pool_.select(pool_.with(Op::Lt, rank, step), value, sum);
      if (2 * step < reach_) source = from_lane(source, source);
    }
    return value;
  }

  Expr lane() { return pool_.with(Op::And, graph_.flat_thread(), size_ - 1); }
  Expr active_lanes() { return ballot(pool_.truth(true)); }
  Expr highest_of(Expr lanes) {
    return pool_.sub(pool_.integer(u32, size_ - 1), pool_.convert(pool_.apply(Op::Clz, lanes), u32));
  }

  Expr ballot(Expr condition) {
    const Expr result = pool_.fresh(size_ == 64 ? u64 : u32);
    out_.emit(ops::Ballot{result, condition});
    return result;
  }

  Expr from_lane(Expr value, Expr source) {
    return shuffle(Mode::Index, value, pool_.with(Op::And, source, size_ - 1));
  }

  Expr shuffle(Mode mode, Expr value, Expr other) {
    return through_words(pool_, value, [&](Expr word) {
      const Expr result = pool_.fresh(pool_.type(word));
      out_.emit(ops::Shuffle{result, mode, word, other});
      return result;
    });
  }

  Graph& graph_;
  ExprPool& pool_;
  BlockWriter out_;
  Uniformity uniformity_;
  uint32_t size_;
  uint32_t reach_;  // the most lanes that a wave has
};

}  // namespace

Remarks lower_waves(Graph& graph, const Target& target) {
  if (!has_wave_operations(graph)) return {};
  tie_to_waves(graph, target.wave_size);
  WaveLowering(graph).lower(graph.control.body);
  return {{"lower_waves", graph.place, fmt::format("its wave operations are for {} lanes", graph.wave_size)}};
}

}  // namespace heddle
