// What must come before what, in a stretch of steps that has no boundary.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "amdgpu/chip.hpp"
#include "amdgpu/virtual.hpp"

namespace heddle::amdgpu {

/// Steps that move as one, because SCC or VCC carries a value between them.
struct Unit {
  uint32_t first = 0;
  uint32_t end = 0;
};

/// Times count the slots in which a wave can issue an instruction, each of four cycles.
class DependenceGraph {
 public:
  static constexpr uint32_t kNone = UINT32_MAX;

  struct Node {
    Unit unit;
    uint32_t first_edge = kNone;
    uint32_t predecessors = 0;
    int32_t latency = 1;  // until the last of its results has arrived
  };
  struct Edge {
    uint32_t to;
    uint32_t next;
    int32_t delay;
  };

  DependenceGraph(const VirtualProgram& program, const Chip& chip);

  /// Starts again, with a node for each of these.
  void build(std::span<const Unit> units);

  std::span<const Node> nodes() const { return nodes_; }
  template <class Visit>
  void for_each_edge(uint32_t from, Visit visit) const {
    for (uint32_t edge = nodes_[from].first_edge; edge != kNone; edge = edges_[edge].next)
      visit(edges_[edge]);
  }

 private:
  /// A slot, or a kind of memory.
  struct Resource {
    uint32_t build = 0;        // in which the rest was written
    uint32_t writer = kNone;   // a node
    uint32_t readers = kNone;  // a list of those since then
  };
  struct Reader {
    uint32_t node;
    uint32_t next;
  };

  void add(const Step& step);
  Resource& current(Resource& resource) const;
  void read(Resource& resource, const Step* user);
  void write(Resource& resource);
  void link(uint32_t from, int32_t delay);
  int32_t latency_of(const Step& step) const;
  int32_t delay_between(uint32_t node, const Step& user) const;

  const std::vector<Step>& steps_;
  const Chip& chip_;
  std::vector<Node> nodes_;
  std::vector<Edge> edges_;
  std::vector<Reader> readers_;
  std::vector<Resource> slots_;
  std::array<Resource, 3> memories_;  // global, shared and scratch
  uint32_t build_ = 0;
};

}  // namespace heddle::amdgpu
