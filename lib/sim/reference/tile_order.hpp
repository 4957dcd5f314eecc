// Finds the races that tile accesses take part in. The compiler chooses which thread holds an element, so a
// tile access has an order with no other unless lockstep or a barrier gives it one. The one exception is a
// tile that is stored, element on element, over one of its shape that it was computed from.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "sim/reference/plan.hpp"
#include "sim/shadow.hpp"

namespace heddle::sim::reference {

/// The accesses to one address space since the last barrier.
class TileOrder {
 public:
  TileOrder(const Plan& plan, heddle::Space space) : plan_(plan), space_(space) {}

  /// Whether a node that touches this space writes there.
  bool is_written_by(const Node& node) const;

  struct Conflict {
    NodeId earlier;
    uint64_t address = 0;
  };
  /// `element` is the access's place in its tile, and 0 for a scalar access.
  std::optional<Conflict> add(NodeId node, uint32_t element, uint64_t address, uint32_t size);
  void clear();

 private:
  static constexpr uint32_t kSeveral = UINT32_MAX;  // as an element: the node touched a byte as several
  struct Access {
    NodeId node;
    uint32_t element = 0;
    uint32_t previous = 0;
  };
  bool conflict(const Access& earlier, NodeId later, uint32_t element) const;

  const Plan& plan_;
  heddle::Space space_;
  Shadow<uint32_t> latest_;                                // for each byte, the head of a list in accesses_
  std::vector<Access> accesses_ = std::vector<Access>(1);  // 0 ends a list
};

}  // namespace heddle::sim::reference
