// A workgroup's view of memory, by buffer and offset, with every check on the order of its accesses.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "sim/reference/plan.hpp"
#include "sim/reference/tile_order.hpp"

namespace heddle::sim::reference {

/// Tensors go through the Workgroup. Shared memory is kept here, with a race checker of its own, because a
/// graph's barrier may order it alone, and because a buffer begins anew while its storage keeps its history.
class Storage {
 public:
  explicit Storage(const Plan& plan);
  void start(Workgroup& workgroup);

  struct Access {
    BufferId buffer;
    int64_t offset = 0;
    uint32_t size = 0;
    Actor actor;
  };
  /// Gives the bytes that were never written.
  ByteMask load(const Access& access, void* to);
  void store(const Access& access, const void* from, ByteMask unwritten = 0);
  Workgroup::Loaded update(const Access& access, AtomicOp op, Type type, uint64_t operand, uint64_t expected);
  /// Call it for each element that a node touches, before the access. Scalar accesses are element 0.
  void check_tile_order(const Access& access, uint32_t element) {
    if (plan_.spreads_tiles && plan_[access.buffer].exposed) add_to_tile_order(access, element);
  }
  /// Call it when all threads are through a node that touches the buffer.
  void finish(BufferId buffer);

  void declare(BufferId buffer);
  void barrier(bool orders_global);
  void sync_wave(uint32_t wave, bool orders_global);
  void fence(uint32_t thread, Crossing crossing);
  void enter_independent();
  void leave_independent() { --independent_depth_; }

 private:
  bool is_shared(BufferId buffer) const { return plan_.graph[buffer].space == heddle::Space::Shared; }
  bool is_global(BufferId buffer) const { return address_type(plan_.graph[buffer].space) == u64; }
  bool is_private(BufferId buffer) const { return plan_.graph[buffer].space == heddle::Space::Private; }
  /// Each thread's private memory follows the shared memory.
  uint64_t address_of(const Access& access) const {
    const uint64_t base =
        is_private(access.buffer) ? plan_.shared_bytes + access.actor.thread * plan_.private_bytes : 0;
    return base + plan_[access.buffer].address + access.offset;
  }
  void check_order(const Access& access, bool write);
  void add_to_tile_order(const Access& access, uint32_t element);
  std::string describe(const Access& access, uint64_t address, bool write) const;
  [[noreturn]] void report(const Access& access, const Race& race, std::string_view relation) const;

  const Plan& plan_;
  Workgroup* workgroup_ = nullptr;

  std::vector<std::byte> bytes_;   // shared, then private
  std::vector<BufferId> writers_;  // for each of them, the buffer that it was last written through
  Order shared_order_;
  History shared_history_;

  uint32_t independent_depth_ = 0;
  Order no_order_;
  History independent_global_, independent_shared_;

  TileOrder global_tiles_, shared_tiles_;
};

}  // namespace heddle::sim::reference
