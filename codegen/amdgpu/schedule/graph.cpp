// Each kind of memory counts as one register: loads may pass each other, and nothing passes a store. That
// keeps the order that the lanes of a wave rely on, and needs no knowledge of addresses.
#include "amdgpu/schedule/graph.hpp"

#include <algorithm>
#include <utility>

namespace heddle::amdgpu {

DependenceGraph::DependenceGraph(const VirtualProgram& program, const Chip& chip)
    : steps_(program.steps), chip_(chip), slots_(program.slots()) {}

void DependenceGraph::build(std::span<const Unit> units) {
  ++build_;
  nodes_.clear();
  edges_.clear();
  readers_.clear();
  for (const Unit& unit : units) {
    nodes_.push_back({.unit = unit});
    for (uint32_t at = unit.first; at < unit.end; ++at) add(steps_[at]);
  }
}

void DependenceGraph::add(const Step& step) {
  const auto read_all = [&](const Value& value) {
    for (unsigned i = 0; value.is_virtual() && i < value.size; ++i) read(slots_[value.slot() + i], &step);
  };
  for (const Value& source : step.src) read_all(source);
  if (step.reads_dst) read_all(step.dst);
  for (unsigned i = 0; step.dst.is_virtual() && i < step.dst.size; ++i) write(slots_[step.dst.slot() + i]);
  nodes_.back().latency = std::max(nodes_.back().latency, latency_of(step));

  const isa::OpcodeInfo& info = isa::info(step.opcode);
  if (info.access == isa::Access::None) return;
  Resource& memory = memories_[info.format == isa::Format::Ds        ? 1
                               : info.format == isa::Format::Scratch ? 2
                                                                     : 0];
  if (info.access == isa::Access::Load) {
    read(memory, nullptr);
  } else {
    write(memory);
  }
}

DependenceGraph::Resource& DependenceGraph::current(Resource& resource) const {
  if (resource.build != build_) resource = {.build = build_};
  return resource;
}

void DependenceGraph::read(Resource& resource, const Step* user) {
  const uint32_t writer = current(resource).writer;
  if (writer != kNone) link(writer, user != nullptr ? delay_between(writer, *user) : 0);
  readers_.push_back({static_cast<uint32_t>(nodes_.size() - 1), resource.readers});
  resource.readers = readers_.size() - 1;
}

void DependenceGraph::write(Resource& resource) {
  if (current(resource).writer != kNone) link(resource.writer, 0);
  for (uint32_t reader = std::exchange(resource.readers, kNone); reader != kNone;
       reader = readers_[reader].next)
    link(readers_[reader].node, 0);
  resource.writer = nodes_.size() - 1;
}

void DependenceGraph::link(uint32_t from, int32_t delay) {
  const auto to = static_cast<uint32_t>(nodes_.size() - 1);
  if (from == to) return;
  uint32_t& first = nodes_[from].first_edge;
  if (first != kNone && edges_[first].to == to) {
    edges_[first].delay = std::max(edges_[first].delay, delay);
    return;
  }
  edges_.push_back({to, first, delay});
  first = edges_.size() - 1;
  ++nodes_[to].predecessors;
}

int32_t DependenceGraph::latency_of(const Step& step) const {
  const isa::OpcodeInfo& info = isa::info(step.opcode);
  if (step.dst.is_none()) return 1;
  if (info.is_vmem()) return chip_.latencies.global;
  if (info.format == isa::Format::Ds) return chip_.latencies.shared;
  if (info.format == isa::Format::Smem) return chip_.latencies.scalar;
  if (info.is_matrix()) return 1 + info.matrix.passes + chip_.wait_states.after(info.matrix).to_use;
  if (info.format == isa::Format::Vop3p) return 1 + chip_.wait_states.partial_result_to_valu;
  return info.has(isa::kTranscendental) ? 1 + chip_.wait_states.transcendental_to_valu : 1;
}

/// Counts the commonest hazards too, so that other work takes the place of their padding.
int32_t DependenceGraph::delay_between(uint32_t node, const Step& user) const {
  const Step& maker = steps_[nodes_[node].unit.end - 1];
  const isa::OpcodeInfo &made = isa::info(maker.opcode), &used = isa::info(user.opcode);
  const WaitStates& states = chip_.wait_states;
  if (made.is_matrix() && used.is_matrix() && maker.dst.same(user.src[2])) return made.matrix.passes;
  if (!made.is_valu() || !used.is_valu()) return nodes_[node].latency;
  const int32_t padding = !maker.dst.is_vector() ? states.scalar_result_to_valu
                          : user.dpp             ? states.vector_result_to_dpp
                          : used.is_matrix()     ? states.vector_result_to_matrix
                                                 : 0;
  return std::max(nodes_[node].latency, 1 + padding);
}

}  // namespace heddle::amdgpu
