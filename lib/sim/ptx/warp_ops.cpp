// Instructions that exchange values between the lanes of a warp. None of them orders memory.
#include "sim/ptx/decoder.hpp"
#include "sim/ptx/numbers.hpp"

namespace heddle::sim::ptx {
namespace {

using enum syntax::Type;
using u64 = uint64_t;

LaneMask peers(const Warp& warp, Slot members, uint32_t lane, LaneMask lanes) {
  return warp.values(members)[lane] & lanes;
}

/// Emits a collective whose `rule(warp, lane, peers)` gives a lane's result and predicate. All are worked out
/// before any is written, because a destination may be a source.
template <typename Rule>
void exchange(Decoder& d, Type type, Rule rule) {
  d.need("sync");
  const auto [result, flag] = d.destination_pair(type);
  const Slot members = d.source(d.operand_count() - 1, B32);
  d.collective(members, [=, result = result, flag = flag](Warp& warp, LaneMask lanes) {
    std::array<std::pair<Value, Value>, kLanes> outcomes;
    for (uint32_t lane : EachLane{lanes})
      outcomes[lane] = rule(warp, lane, peers(warp, members, lane, lanes));
    for (uint32_t lane : EachLane{lanes}) {
      warp.set(result, lane, outcomes[lane].first);
      warp.set(flag, lane, outcomes[lane].second);
    }
  });
}

using Outcome = std::pair<Value, Value>;
constexpr Outcome kNoOutcome{kUndefined, kUndefined};

void shuffle(Decoder& d) {
  d.expect_operands(5);
  const int mode = d.need_one_of({"up", "down", "bfly", "idx"});
  d.take_type({B32});
  const Slot value = d.source(1, B32), distance = d.source(2, B32), limits = d.source(3, B32);
  exchange(d, B32, [=](const Warp& warp, int lane, LaneMask others) -> Outcome {
    if (((warp.undefined_lanes(distance) | warp.undefined_lanes(limits)) >> lane & 1) != 0) return kNoOutcome;
    const int b = static_cast<int>(warp.values(distance)[lane] & 31);
    const int c = static_cast<int>(warp.values(limits)[lane] & 0x1F1F), segment = c >> 8;
    const int first = lane & segment, bound = first | (c & 31 & ~segment);
    const int wanted = mode == 0   ? lane - b
                       : mode == 1 ? lane + b
                       : mode == 2 ? lane ^ b
                                   : first | (b & ~segment);
    const bool inside = mode == 0 ? wanted >= bound : wanted <= bound;
    const int from = inside ? wanted : lane;
    return {(others >> from & 1) != 0 ? warp.get(value, from) : kUndefined, {inside}};
  });
}

void vote(Decoder& d) {
  d.expect_operands(3);
  const int mode = d.need_one_of({"all", "any", "uni", "ballot"});
  const Type type = d.take_type({mode == 3 ? B32 : Pred});
  const Slot predicate = d.source(1, Pred);
  exchange(d, type, [=](const Warp& warp, uint32_t, LaneMask others) -> Outcome {
    const LaneMask unknown = warp.undefined_lanes(predicate) & others;
    const LaneMask ayes = warp.true_lanes(predicate) & others & ~unknown, noes = others & ~ayes & ~unknown;
    if (mode == 3) return {{ayes, unknown}, {}};
    const bool settled = mode == 0 ? noes != 0 : mode == 1 ? ayes != 0 : ayes != 0 && noes != 0;
    if (!settled && unknown != 0) return kNoOutcome;
    return {{mode == 1 ? settled : !settled}, {}};
  });
}

void reduce(Decoder& d) {
  d.expect_operands(3);
  const int mode = d.need_one_of({"add", "min", "max", "and", "or", "xor"});
  const IntegerType t(d.take_type({U32, S32, B32}));
  const Slot value = d.source(1, B32);
  exchange(d, B32, [=](const Warp& warp, uint32_t lane, LaneMask others) -> Outcome {
    if ((warp.undefined_lanes(value) & others) != 0) return kNoOutcome;
    u64 total = warp.values(value)[lane];
    for (uint32_t other : EachLane{others & ~(1U << lane)}) {
      const u64 next = warp.values(value)[other];
      const bool lower = t(next) < t(total);
      const u64 results[] = {total + next, lower ? next : total, lower ? total : next,
                             total & next, total | next,         total ^ next};
      total = results[mode];
    }
    return {{total}, {}};
  });
}

void match(Decoder& d) {
  d.expect_operands(3);
  const bool any = d.need_one_of({"any", "all"}) == 0;
  const Slot value = d.source(1, d.take_type({B32, B64}));
  exchange(d, B32, [=](const Warp& warp, uint32_t lane, LaneMask others) -> Outcome {
    if ((warp.undefined_lanes(value) & others) != 0) return kNoOutcome;
    LaneMask same = 0;
    for (uint32_t other : EachLane{others}) {
      if (warp.values(value)[other] == warp.values(value)[lane]) same |= 1U << other;
    }
    return {{any || same == others ? same : 0}, {same == others}};
  });
}

void elect(Decoder& d) {
  d.expect_operands(2);
  exchange(d, B32, [](const Warp&, uint32_t lane, LaneMask others) -> Outcome {
    const uint32_t leader = std::countr_zero(others);
    return {{leader}, {leader == lane}};
  });
}

void active_mask(Decoder& d) {
  d.expect_operands(1);
  const Slot result = d.destination(0, d.take_type({B32}));
  d.effect([=](Warp& warp, LaneMask lanes) {
    for (uint32_t lane : EachLane{lanes}) warp.set(result, lane, {lanes});
  });
}

constexpr Opcode kOpcodes[] = {{"shfl", shuffle}, {"vote", vote},   {"redux", reduce},
                               {"match", match},  {"elect", elect}, {"activemask", active_mask}};

}  // namespace

std::span<const Opcode> warp_opcodes() { return kOpcodes; }

}  // namespace heddle::sim::ptx
