// Loads, stores, atomics, fences and asynchronous copies.
#include <fmt/format.h>

#include <cstring>

#include "sim/ptx/access.hpp"
#include "sim/ptx/async_checker.hpp"
#include "sim/ptx/bulk.hpp"
#include "sim/ptx/decoder.hpp"
#include "sim/ptx/numbers.hpp"

namespace heddle::sim::ptx {
namespace {

using enum syntax::Type;
using u64 = uint64_t;

constexpr size_t kMostPendingCopies = 1 << 16;  // for each thread; enough to fill shared memory
constexpr uint32_t kWidestAccess = 32;
using Buffer = std::array<std::byte, kWidestAccess + sizeof(u64)>;  // with room to move whole words

struct Ordering {
  bool atomic = false, acquires = false, releases = false;
  bool is_wide = true;  // its scope holds other workgroups

  void before(Warp& warp, uint32_t lane) const {
    if (releases) warp.group().fence(warp.actor(lane).thread, {.releases = is_wide});
  }
  /// CUDA programs often fence only on the side that writes, and silicon tolerates it.
  void after_read(Warp& warp, uint32_t lane) const {
    if (acquires || (atomic && warp.program().foreign && warp.program().has_fence)) {
      warp.group().fence(warp.actor(lane).thread, {.acquires = is_wide});
    }
  }
};

/// Gives whether it reaches past the workgroup.
bool take_scope(Decoder& d) { return d.take_one_of({"cta", "cluster", "gpu", "sys"}) != 0; }

Ordering take_ordering(Decoder& d) {
  const int choice = d.take_one_of({"weak", "volatile", "relaxed", "acquire", "release", "acq_rel"});
  const Ordering ordering{choice >= 1, choice == 3 || choice == 5, choice >= 4, take_scope(d)};
  d.loader().program().has_fence |= ordering.releases;
  return ordering;
}

/// Gives the number of operands that the hints add.
size_t take_cache_hints(Decoder& d) {
  d.take_one_of({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  const bool has_policy = d.take("L2::cache_hint");
  while (!d.take_prefixed("L1::").empty() || !d.take_prefixed("L2::").empty()) continue;
  return has_policy ? 1 : 0;
}

/// `count` elements of `type`, next to each other.
struct Elements {
  Type type;
  uint32_t count, element_bytes, bytes;
};

Elements take_elements(Decoder& d) {
  const uint32_t count = 1U << (1 + d.take_one_of({"v2", "v4", "v8"}));
  const Type type = d.take_type();
  const uint32_t size = bits_of(type) / 8;
  if (size == 0 || size * count > kWidestAccess) d.refuse();
  return {type, count, size, size * count};
}

void check_read_only(Warp& warp, uint32_t lane, u64 address, uint32_t size) {
  Workgroup& group = warp.group();
  if (group.warned(warp.site) || !group.has_written(address, size)) return;
  warp.object(lane, fmt::format("reads {} through the read-only cache after the launch wrote it",
                                group.describe(Space::Global, address)));
}

/// CUDA's own headers start a compare-and-swap loop with a plain load, whose value is only a first guess.
bool feeds_compare_and_swap(Decoder& d, const Operand& result) {
  return d.loader().program().foreign && result.kind == Operand::Kind::Register &&
         d.frame().guesses[result.index];
}

/// To read more bytes than were just written would stall the host.
u64 element_at(const std::byte* data, uint32_t size) {
  const auto read = [data](auto value) -> u64 {
    std::memcpy(&value, data, sizeof value);
    return value;
  };
  return size == 4   ? read(uint32_t{})
         : size == 8 ? read(u64{})
         : size == 2 ? read(uint16_t{})
                     : read(uint8_t{});
}

void load(Decoder& d) {
  const StateSpace space = d.take_space();
  Ordering ordering = take_ordering(d);
  const bool read_only = d.take("nc") || d.opcode() == "ldu";
  d.expect_operands(2 + take_cache_hints(d));
  const Elements elements = take_elements(d);
  const IntegerType widen(elements.type);
  const Address address = d.address(1, space);
  ordering.atomic |= feeds_compare_and_swap(d, d.operand(0));
  d.effect(
      [=, results = d.destinations(0, elements.type, elements.count)](Warp& warp, LaneMask lanes) {
        warp.need_defined(address.base, lanes, "an address");
        Buffer data{};
        Traffic traffic(elements.bytes);
        for (uint32_t lane : EachLane{lanes}) {
          const Pointer pointer = resolve(warp, lane, space, address.in(warp, lane), elements.bytes);
          const ByteMask undefined =
              read_memory(warp, lane, pointer, data.data(), elements.bytes, ordering.atomic);
          ordering.after_read(warp, lane);
          if (space != StateSpace::Const) traffic.add(lane, pointer);
          if (pointer.space == StateSpace::Global && space != StateSpace::Const) {
            warp.group().counters.global_load_bytes += elements.bytes;
            if (read_only) check_read_only(warp, lane, pointer.address, elements.bytes);
          }
          for (uint32_t i = 0, at = 0; i < elements.count; ++i, at += elements.element_bytes) {
            const u64 bits = element_at(&data[at], elements.element_bytes);
            warp.set(results[i], lane,
                     {widen.extend(bits), undefined == 0 ? 0 : widen.extend(bits_of_bytes(undefined >> at))});
          }
        }
        traffic.count(warp);
      },
      ordering.atomic);
}

void store(Decoder& d) {
  const StateSpace space = d.take_space();
  if (space == StateSpace::Const) d.refuse("constant memory cannot be written");
  const Ordering ordering = take_ordering(d);
  d.expect_operands(2 + take_cache_hints(d));
  const Elements elements = take_elements(d);
  const Address address = d.address(0, space);
  d.effect([=, values = d.sources(1, elements.type, elements.count)](Warp& warp, LaneMask lanes) {
    warp.need_defined(address.base, lanes, "an address");
    Buffer data{};
    Traffic traffic(elements.bytes);
    for (uint32_t lane : EachLane{lanes}) {
      ByteMask undefined = 0;
      for (uint32_t i = 0, at = 0; i < elements.count; ++i, at += elements.element_bytes) {
        const Value value = warp.get(values[i], lane);
        std::memcpy(&data[at], &value.bits, sizeof value.bits);
        // Part of a number is as bad as all of it, but untyped bits may be several values.
        const ByteMask own = low_bits(elements.element_bytes);
        const ByteMask bad = value.undefined == 0 ? 0 : bytes_of_bits(value.undefined) & own;
        undefined |= (bad != 0 && is_float(elements.type) ? own : bad) << at;
      }
      ordering.before(warp, lane);
      const Pointer pointer = resolve(warp, lane, space, address.in(warp, lane), elements.bytes);
      write_memory(warp, lane, pointer, data.data(), elements.bytes, undefined, ordering.atomic);
      traffic.add(lane, pointer);
    }
    traffic.count(warp);
  });
}

/// What an atomic makes of the old value.
struct Update {
  enum class Kind : uint8_t { And, Or, Xor, CompareAndSwap, Exchange, Add, Increment, Decrement, Min, Max };
  Kind kind;
  Type type;

  u64 on_float(u64 old, u64 b, bool global) const {
    const Type element = element_of(type);
    const auto flushed = [&](u64 bits) { return global && type == F32 ? flush(type, bits) : bits; };
    const double x = decode_float(element, flushed(old)), y = decode_float(element, flushed(b));
    return flushed(encode(element, kind == Kind::Add   ? x + y
                                   : kind == Kind::Min ? minimum(x, y)
                                                       : maximum(x, y)));
  }

  u64 operator()(u64 old, u64 b, u64 c, bool global) const {
    if (is_packed(type)) return on_float(old, b, global) | on_float(old >> 16, b >> 16, global) << 16;
    if (is_float(type)) return on_float(old, b, global);
    const IntegerType t(type);
    switch (kind) {
      case Kind::And: return old & b;
      case Kind::Or: return old | b;
      case Kind::Xor: return old ^ b;
      case Kind::CompareAndSwap: return t(old) == t(b) ? c : old;
      case Kind::Exchange: return b;
      case Kind::Add: return old + b;
      case Kind::Increment: return t(old) >= t(b) ? 0 : old + 1;
      case Kind::Decrement: return old == 0 || t(old) > t(b) ? b : old - 1;
      case Kind::Min: return std::min(t(old), t(b));
      case Kind::Max: return std::max(t(old), t(b));
    }
    return old;
  }
};

Update take_update(Decoder& d, Type type) {
  using enum Update::Kind;
  const auto kind = static_cast<Update::Kind>(
      d.need_one_of({"and", "or", "xor", "cas", "exch", "add", "inc", "dec", "min", "max"}));
  const bool half = is_float(type) && bits_of(element_of(type)) == 16;
  if (half) d.need("noftz");
  const bool known = is_float(type)
                         ? (half || type == F32 || type == F64) && (kind == Add || (half && kind >= Min))
                         : !is_packed(type) && bits_of(type) >= (kind == CompareAndSwap ? 16 : 32);
  if (!known) d.refuse(fmt::format("it does not take .{}", name_of(type)));
  return {kind, type};
}

/// atom, and red, which has no result.
void atomic(Decoder& d) {
  const StateSpace space = d.take_space();
  Ordering ordering = take_ordering(d);
  ordering.atomic = true;
  const Elements elements = take_elements(d);
  const Update update = take_update(d, elements.type);
  const bool swaps = update.kind == Update::Kind::CompareAndSwap, returns = d.opcode() == "atom";
  const size_t first = returns ? 1 : 0;
  d.expect_operands(first + (swaps ? 3 : 2) + take_cache_hints(d));
  const Address address = d.address(first, space);
  const std::vector<Slot> values = d.sources(first + 1, elements.type, elements.count);
  const Slot third = swaps ? d.source(first + 2, elements.type) : d.constant(0);
  const auto results = returns ? d.destinations(0, elements.type, elements.count) : std::vector<Slot>();
  d.effect(
      [=](Warp& warp, LaneMask lanes) {
        warp.need_defined(address.base, lanes, "an address");
        for (Slot value : values) warp.need_defined(value, lanes, "the operand of an atomic");
        warp.need_defined(third, lanes, "the operand of an atomic");
        Traffic traffic(elements.bytes);
        for (uint32_t lane : EachLane{lanes}) {
          const Pointer pointer = resolve(warp, lane, space, address.in(warp, lane), elements.bytes);
          const bool global = pointer.space == StateSpace::Global;
          if (!global && pointer.space != StateSpace::Shared)
            warp.fault(lane, "makes an atomic access to private memory");
          ordering.before(warp, lane);
          std::array<Workgroup::Loaded, 8> old;
          for (uint32_t i = 0; i < elements.count; ++i) {
            const u64 b = warp.values(values[i])[lane], c = warp.values(third)[lane];
            const Space where = global ? Space::Global : Space::Shared;
            const u64 at = pointer.address + i * elements.element_bytes;
            old[i] = warp.group().update(where, at, elements.element_bytes, warp.actor(lane),
                                         [&](u64 bits) { return update(bits, b, c, global); });
            if (!old[i].undefined) continue;
            if (update.kind == Update::Kind::Exchange) {
              warp.group().store(where, at, &b, elements.element_bytes, warp.actor(lane, true));
            } else {
              warp.object(lane,
                          fmt::format("updates {}, which is undefined", warp.group().describe(where, at)));
            }
          }
          note_write(warp, warp.actor(lane), pointer, elements.bytes);
          for (size_t i = 0; i < results.size(); ++i) {
            warp.set(results[i], lane, old[i].undefined ? kUndefined : Value{old[i].bits});
          }
          if (returns) ordering.after_read(warp, lane);
          traffic.add(lane, pointer);
        }
        traffic.count(warp, true);
      },
      returns);
}

/// Lets the asynchronous proxy see ordinary writes. It orders nothing between threads.
void proxy_fence(Decoder& d) {
  if (d.take("tensormap::generic")) {  // a copy reads its map afresh
    d.expect_operands(d.need_one_of({"release", "acquire"}) == 0 ? 0 : 2);
    take_scope(d);
    return d.effect([](Warp&, LaneMask) {});
  }
  d.expect_operands(0);
  d.need("async");
  const bool covers_shared = d.take_one_of({"global", "shared::cta", "shared::cluster"}) != 0;
  d.effect([=](Warp& warp, LaneMask lanes) {
    if (covers_shared && warp.async() != nullptr) warp.async()->fence_proxy(warp, lanes);
  });
}

/// membar and fence.
void fence(Decoder& d) {
  if (d.opcode() == "fence" && d.take("proxy")) return proxy_fence(d);
  d.expect_operands(0);
  d.take("mbarrier_init");
  enum Order : uint8_t { Sequential, Both, Acquire, Release };
  const int order = d.take_one_of({"sc", "acq_rel", "acquire", "release"});
  const bool is_wide = d.need_one_of({"cta", "cluster", "gpu", "gl", "sys"}) != 0;
  const Crossing crossing{.releases = is_wide && order != Acquire, .acquires = is_wide && order != Release};
  d.loader().program().has_fence = true;
  d.effect([=](Warp& warp, LaneMask lanes) {
    for (uint32_t lane : EachLane{lanes}) warp.group().fence(warp.actor(lane).thread, crossing);
  });
}

u64 window_of(StateSpace space) {
  return space == StateSpace::Shared ? kSharedWindow : space == StateSpace::Local ? kLocalWindow : 0;
}

void convert_address(Decoder& d) {
  d.expect_operands(2);
  const bool to_space = d.take("to");
  const StateSpace space = d.take_space();
  if (space == StateSpace::Generic) d.refuse("it needs a state space");
  d.take_type({U64});
  const u64 change = to_space ? -window_of(space) : window_of(space);
  d.compute(d.destination(0, U64), {d.source(1, U64)}, [=](u64 address) { return address + change; });
}

void is_in_space(Decoder& d) {
  d.expect_operands(2);
  const int space = d.need_one_of({"global", "shared", "shared::cta", "local"});
  d.compute(d.destination(0, Pred), {d.source(1, U64)}, [=](u64 address) {
    const bool shared = address - kSharedWindow < kWindowBytes, local = address - kLocalWindow < kWindowBytes;
    return space == 0 ? !shared && !local : space == 3 ? local : shared;
  });
}

/// prefetch, and createpolicy, whose result only ever feeds a hint.
void hint(Decoder& d) {
  d.take_space();
  take_cache_hints(d);
  if (d.opcode() != "createpolicy") {
    d.take_one_of({"L1", "L2"});
    return d.effect([](Warp&, LaneMask) {});
  }
  d.take_one_of({"fractional", "range"});
  d.copy(d.destination(0, d.take_type({B64})), d.constant(0));
}

/// The source is read at once. The bytes land at the wait, and until then the destination must be left alone.
void begin_copy(Decoder& d) {
  if (d.take_space() != StateSpace::Shared || d.take_space() != StateSpace::Global) d.refuse();
  const size_t hints = take_cache_hints(d);
  d.expect_operands(3 + hints, 4 + hints);
  const Address to = d.address(0, StateSpace::Shared), from = d.address(1, StateSpace::Global);
  const u64 size = d.literal(2);
  if (size != 4 && size != 8 && size != 16) d.fail("an asynchronous copy moves 4, 8 or 16 bytes");
  Slot wanted = d.constant(size);
  if (d.operand_count() == 4 + hints) {
    const Operand& given = d.operand(3);
    if (given.kind == Operand::Kind::Register && d.frame().function.registers[given.index].type == Pred) {
      wanted = d.temporary();
      d.compute(wanted, {d.source(3, Pred)}, [=](u64 ignore) { return ignore != 0 ? 0 : size; });
    } else {
      wanted = d.source(3, U32);
    }
  }
  d.effect([=](Warp& warp, LaneMask lanes) {
    warp.need_defined(to.base, lanes, "an address");
    warp.need_defined(wanted, lanes, "the size of a copy");
    Traffic traffic(size);
    for (uint32_t lane : EachLane{lanes}) {
      ThreadState& thread = warp.thread(lane);
      PendingCopy copy{resolve(warp, lane, StateSpace::Shared, to.in(warp, lane), size).address,
                       thread.committed_groups, static_cast<uint32_t>(size), warp.site};
      const u64 bytes = warp.values(wanted)[lane];
      if (bytes > size) warp.fault(lane, fmt::format("reads {} bytes for a copy of {}", bytes, size));
      if (bytes != 0) {
        warp.need_defined(from.base, 1U << lane, "an address");
        const Pointer source = resolve(warp, lane, StateSpace::Global, from.in(warp, lane), size);
        copy.undefined = read_memory(warp, lane, source, copy.data.data(), bytes);
        warp.group().counters.global_load_bytes += bytes;
        traffic.add(lane, source);
      }
      if (thread.copies.size() == kMostPendingCopies)
        warp.fault(lane, "starts copy after copy and never waits");
      warp.group().begin_async_store(copy.offset, size, warp.actor(lane));
      note_write(warp, warp.actor(lane), {StateSpace::Shared, copy.offset}, size);
      thread.copies.push_back(copy);
      traffic.add(lane, {StateSpace::Shared, copy.offset});
    }
    traffic.count(warp);
  });
}

void finish_copies(Warp& warp, uint32_t lane, u64 groups_left) {
  ThreadState& thread = warp.thread(lane);
  auto copy = thread.copies.begin();
  for (; copy != thread.copies.end() && thread.committed_groups - copy->group > groups_left; ++copy) {
    const Actor actor{warp.actor(lane).thread, copy->site};
    warp.group().finish_async_store(copy->offset, copy->data.data(), copy->size, actor, copy->undefined);
    // Triton puts no proxy fence between a cp.async and a wgmma.
    note_write(warp, actor, {StateSpace::Shared, copy->offset}, copy->size, !warp.program().foreign);
  }
  thread.copies.erase(thread.copies.begin(), copy);
}

void copy_asynchronously(Decoder& d) {
  d.need("async");
  if (d.take("bulk")) return copy_in_bulk(d);
  const int form = d.take_one_of({"commit_group", "wait_all", "wait_group"});
  if (form < 0) return begin_copy(d);
  const bool commits = form != 2, waits = form != 0;
  d.expect_operands(commits ? 0 : 1);
  const u64 groups_left = commits ? 0 : d.literal(0);
  if (waits) d.set_cost(0);
  d.effect([=](Warp& warp, LaneMask lanes) {
    for (uint32_t lane : EachLane{lanes}) {
      if (commits) ++warp.thread(lane).committed_groups;
      if (waits) finish_copies(warp, lane, groups_left);
    }
  });
}

constexpr Opcode kOpcodes[] = {{"ld", load},
                               {"ldu", load},
                               {"st", store},
                               {"atom", atomic},
                               {"red", atomic},
                               {"membar", fence},
                               {"fence", fence},
                               {"cvta", convert_address},
                               {"isspacep", is_in_space},
                               {"prefetch", hint},
                               {"prefetchu", hint},
                               {"createpolicy", hint},
                               {"cp", copy_asynchronously}};

}  // namespace

std::span<const Opcode> memory_opcodes() { return kOpcodes; }

}  // namespace heddle::sim::ptx
