#include "sim/reference/storage.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "heddle/effects.hpp"

namespace heddle::sim::reference {
namespace {

uint64_t combine(AtomicOp op, Type type, uint64_t old, uint64_t operand, uint64_t expected) {
  const auto by = [&](Op how) { return evaluate(how, type, type, old, operand); };
  switch (op) {
    case AtomicOp::Add: return by(Op::Add);
    case AtomicOp::Min: return by(Op::Min);
    case AtomicOp::Max: return by(Op::Max);
    case AtomicOp::And: return old & operand;
    case AtomicOp::Or: return old | operand;
    case AtomicOp::Xor: return old ^ operand;
    case AtomicOp::CompareSwap: return old == expected ? operand : old;
    case AtomicOp::Increment: return old >= operand ? 0 : old + 1;
    case AtomicOp::Decrement: return old == 0 || old > operand ? operand : old - 1;
    case AtomicOp::Exchange: break;
  }
  return operand;
}

const char* verb(bool write) { return write ? "writes" : "reads"; }

std::string at_line(const Node& node) {
  return node.place.line != 0 ? fmt::format(" at line {}", node.place.line) : "";
}

}  // namespace

Storage::Storage(const Plan& plan)
    : plan_(plan),
      bytes_(plan.shared_bytes + plan.private_bytes * plan.graph.thread_count()),
      writers_(bytes_.size()),
      shared_order_(plan.facts.sites, plan.graph.thread_count(), plan.facts.wave_size, false),
      no_order_(shared_order_),
      global_tiles_(plan, heddle::Space::Global),
      shared_tiles_(plan, heddle::Space::Shared) {}

void Storage::start(Workgroup& workgroup) {
  workgroup_ = &workgroup;
  if (plan_.observer != nullptr) plan_.observer->begin_workgroup();
  independent_depth_ = 0;
  for (const BufferId buffer : plan_.residents) {
    if (plan_.graph[buffer].extent != Buffer::Extent::Declared) declare(buffer);
  }
  shared_order_.reset();
  shared_history_.clear();
  global_tiles_.clear();
  shared_tiles_.clear();
}

std::string Storage::describe(const Access& access, uint64_t address, bool write) const {
  const auto offset = static_cast<int64_t>(address - plan_[access.buffer].address);
  return fmt::format("{} {}", verb(write), plan_.name_element(access.buffer, offset));
}

void Storage::report(const Access& access, const Race& race, std::string_view relation) const {
  const Dim3 other = workgroup_->thread_id(race.earlier.thread);
  const Node& node = plan_.graph[NodeId{static_cast<uint32_t>(race.earlier.site)}];
  workgroup_->fault(access.actor,
                    fmt::format("{} {} thread ({}, {}, {}), which {} it{}",
                                describe(access, race.address, race.later.write), relation, other[0],
                                other[1], other[2], verb(race.earlier.write), at_line(node)));
}

void Storage::check_order(const Access& access, bool write) {
  const Actor actor = access.actor;
  if (is_private(access.buffer)) return;
  if (actor.atomic && plan_.graph.sync == Sync::Manual) {
    // An update of global memory is told of once.
    if (is_atomic(plan_.graph[NodeId{actor.site}])) shared_order_.note_atomic(actor.thread, false);
    shared_order_.note_atomic(actor.thread, write);
  }
  if (plan_.observer != nullptr)
    plan_.observer->access({actor.site}, actor.thread, access.offset, access.size);
  const auto add = [&](History& history, const Order& order) {
    return history.add(order, address_of(access), access.size,
                       {order.now(), actor.site, actor.thread, write, actor.atomic});
  };
  if (independent_depth_ != 0) {
    if (auto race = add(is_shared(access.buffer) ? independent_shared_ : independent_global_, no_order_)) {
      report(access, *race, "in an independent block together with");
    }
  }
  if (!plan_[access.buffer].lockstep && is_shared(access.buffer)) {
    if (auto race = add(shared_history_, shared_order_)) report(access, *race, "in a race with");
  }
}

void Storage::add_to_tile_order(const Access& access, uint32_t element) {
  const Graph& graph = plan_.graph;
  const NodeId node{access.actor.site};
  TileOrder& order = is_shared(access.buffer) ? shared_tiles_ : global_tiles_;
  const auto conflict = order.add(node, element, address_of(access), access.size);
  if (!conflict) return;
  const Node& earlier = graph[conflict->earlier];
  workgroup_->fault(
      access.actor,
      fmt::format("{} in a race with the {} that {} it{} through {}; any thread may hold an "
                  "element of a tile",
                  describe(access, conflict->address, order.is_written_by(graph[node])),
                  element_of(earlier) != nullptr ? "statement" : "tile", verb(order.is_written_by(earlier)),
                  at_line(earlier), graph[graph[view_of(earlier)].buffer].name));
}

ByteMask Storage::load(const Access& access, void* to) {
  check_order(access, false);
  const uint64_t address = address_of(access);
  if (is_global(access.buffer))
    return workgroup_->load(Space::Global, address, to, access.size, access.actor);
  std::memcpy(to, &bytes_[address], access.size);
  ByteMask unwritten = 0;
  for (uint32_t i = 0; i < access.size; ++i) {
    if (writers_[address + i] != access.buffer) unwritten |= ByteMask{1} << i;
  }
  return unwritten;
}

void Storage::store(const Access& access, const void* from, ByteMask unwritten) {
  check_order(access, true);
  const uint64_t address = address_of(access);
  if (is_global(access.buffer)) {
    workgroup_->store(Space::Global, address, from, access.size, access.actor, unwritten);
    return;
  }
  std::memcpy(&bytes_[address], from, access.size);
  for (uint32_t i = 0; i < access.size; ++i) {
    writers_[address + i] = (unwritten >> i & 1) != 0 ? BufferId{} : access.buffer;
  }
}

Workgroup::Loaded Storage::update(const Access& access, AtomicOp op, Type type, uint64_t operand,
                                  uint64_t expected) {
  const auto change = [&](uint64_t old) { return combine(op, type, old, operand, expected); };
  Workgroup::Loaded old;
  if (is_shared(access.buffer)) {
    old.undefined = load(access, &old.bits) != 0;
    const uint64_t bits = change(old.bits);
    store(access, &bits);
    return old;
  }
  check_order(access, true);
  old = workgroup_->update(Space::Global, address_of(access), access.size, access.actor, change);
  // An update leaves bytes undefined that were so, which is wrong for an exchange.
  if (old.undefined && op == AtomicOp::Exchange) store(access, &operand);
  return old;
}

void Storage::finish(BufferId buffer) {
  if (plan_.observer != nullptr) plan_.observer->end_step();
  if (plan_[buffer].lockstep && is_global(buffer)) workgroup_->lockstep();
}

void Storage::declare(BufferId buffer) {
  for (uint32_t thread = 0; thread < (is_private(buffer) ? plan_.graph.thread_count() : 1); ++thread) {
    const auto first =
        writers_.begin() + static_cast<ptrdiff_t>(address_of({.buffer = buffer, .actor = {thread}}));
    std::replace(first, first + plan_[buffer].end, buffer, BufferId{});
  }
}

void Storage::fence(uint32_t thread, Crossing crossing) {
  shared_order_.fence(thread);
  workgroup_->fence(thread, crossing);
}

void Storage::barrier(bool orders_global) {
  shared_order_.barrier();
  shared_tiles_.clear();
  if (!orders_global) {
    ++workgroup_->counters.barriers;
    return;
  }
  workgroup_->barrier();
  global_tiles_.clear();
}

void Storage::sync_wave(uint32_t wave, bool orders_global) {
  shared_order_.sync_lanes(wave, ~uint64_t{0});
  if (orders_global) workgroup_->sync_lanes(wave, ~uint64_t{0});
  if (plan_.graph.thread_count() > plan_.facts.wave_size) return;
  shared_tiles_.clear();
  if (orders_global) global_tiles_.clear();
}

void Storage::enter_independent() {
  if (independent_depth_++ != 0) return;
  independent_global_.clear();
  independent_shared_.clear();
}

}  // namespace heddle::sim::reference
