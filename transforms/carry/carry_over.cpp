// One walk rebuilds each block. An Opaque's text is taken apart, and the rule for its opcode writes ordinary
// nodes in its place. A rule is exact, or within the error that PTX allows an approximation; whatever it does
// not understand, down to a modifier, refuses the kernel. docs/import-amdgpu.md lists the rules and the
// limits.
#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "carry/rules.hpp"
#include "heddle/uniformity.hpp"
#include "passes.hpp"

namespace heddle {
namespace carry {
namespace {

bool names_a_float(std::string_view text) {
  const std::string_view name = text.substr(0, text.find_first_of(" \t"));
  return std::ranges::any_of(std::array{".f16", ".bf16", ".f32", ".f64"},
                             [&](const char* type) { return name.find(type) != std::string_view::npos; });
}

const Rule* find_rule(std::string_view opcode, bool on_floats) {
  for (const std::span<const Rule> rules :
       {on_floats ? float_rules() : integer_rules(), bit_rules(), comparison_rules(), conversion_rules(),
        memory_rules(), warp_rules()}) {
    const auto found = std::ranges::find(rules, opcode, &Rule::opcode);
    if (found != rules.end()) return &*found;
  }
  return nullptr;
}

class Carrier {
 public:
  Carrier(Graph& graph, const Target& target)
      : graph_(graph),
        context_(graph, target),
        splits_waves_(graph.wave_size == kWarpLanes && target.wave_size != kWarpLanes) {}

  Remarks run() {
    find_windows();
    find_partings(graph_.control.body);
    if (!partings_.empty()) {
      context_.prologue = context_.expander.writer.nested(
          [&] { context_.missed = context_.expander.variable("missed", context_.constant(u32, 0)); });
    }
    const Block body = carry(graph_.control.body);
    graph_.control.body = std::move(context_.prologue);
    graph_.control.body.insert(graph_.control.body.end(), body.begin(), body.end());
    if (replaced_ != 0 || splits_waves_) graph_.wave_size = context_.target.wave_size;
    return remarks();
  }

 private:
  Remarks remarks() const {
    Remarks all;
    if (replaced_ != 0)
      all.push_back(
          {"carry_over", graph_.place, fmt::format("replaced {} instructions that only PTX has", replaced_)});
    for (const Buffer& buffer : graph_.coordinates.buffers) {
      if (address_type(buffer.space) != u64 || buffer.parameter || buffer.extent != Buffer::Extent::Declared)
        continue;
      all.push_back(
          {"carry_over", buffer.place,
           fmt::format("the kernel gets its own copy of {}, which no other kernel sees", buffer.name)});
    }
    return all;
  }

  /// Only cvta makes a generic address of shared or private memory, so a parameter never holds one.
  void find_windows() {
    std::vector<Space>& windows = context_.windows;
    for_each_node(graph_, graph_.control.body, [&](NodeId id) {
      const auto* opaque = graph_[id].as<ops::Opaque>();
      if (opaque == nullptr) return;
      for (const auto& [start, space] :
           {std::pair{"cvta.shared", Space::Shared}, {"cvta.local", Space::Private}}) {
        if (opaque->text.find(start) != std::string::npos &&
            std::ranges::find(windows, space) == windows.end())
          windows.push_back(space);
      }
    });
    for (Buffer& buffer : graph_.coordinates.buffers) {
      if (buffer.space == Space::Generic && buffer.parameter) buffer.space = Space::Global;
    }
  }

  /// Finds the outermost branches and loops that may split a warp before a collective.
  void find_partings(const Block& block) {
    for (const NodeId id : block) {
      if (blocks_of(graph_[id]).empty()) continue;
      std::optional<Place> collective;
      for_each_node(graph_, {id}, [&](NodeId inner) {
        const auto* opaque = graph_[inner].as<ops::Opaque>();
        if (opaque != nullptr && is_collective(opaque->text)) collective = graph_[inner].place;
      });
      if (!collective) continue;
      if (!uniformity_) uniformity_.emplace(graph_);
      if (uniformity_->of_decision(id) == Stage::Thread) {
        partings_.emplace(id.index, *collective);
      } else {
        for (const Block* inner : blocks_of(graph_[id])) find_partings(*inner);
      }
    }
  }

  bool holds_barrier(const Block& block) const {
    bool found = false;
    for_each_node(graph_, block, [&](NodeId id) {
      const auto* opaque = graph_[id].as<ops::Opaque>();
      found |=
          graph_[id].as<ops::Barrier>() != nullptr || (opaque != nullptr && opaque->text.starts_with("bar"));
    });
    return found;
  }

  /// A barrier waits for the threads that leave the kernel, so their arm has to run first.
  void put_barriers_last(ops::If& branch) {
    if (branch.otherwise.empty() || !holds_barrier(branch.then) || holds_barrier(branch.otherwise)) return;
    branch.condition = graph_.exprs.apply(Op::Not, branch.condition);
    std::swap(branch.then, branch.otherwise);
  }

  Block carry(const Block& block) {
    context_.checked = {};
    Block carried = context_.expander.writer.nested([&] {
      for (const NodeId id : block) carry(id);
    });
    context_.checked = {};
    return carried;
  }

  void carry(NodeId id) {
    Node& node = graph_[id];
    context_.expander.writer.place = node.place;
    if (const auto* opaque = node.as<ops::Opaque>()) return replace(*opaque, node.place);
    if (const Element* element = element_of(node);
        element != nullptr && graph_[graph_[element->view].buffer].space == Space::Generic)
      return emit_access(context_, node);
    if (splits_waves_) {
      if (const auto* shuffle = node.as<ops::Shuffle>()) return emit_in_warp(context_, *shuffle);
      if (const auto* ballot = node.as<ops::Ballot>()) return emit_in_warp(context_, *ballot);
      if (node.as<ops::Mma>() != nullptr) {
        throw Error(graph_.location(node.place),
                    fmt::format("cannot carry a matrix instruction over to {}", context_.target.name));
      }
    }
    if (auto* branch = node.as<ops::If>()) put_barriers_last(*branch);
    const auto parting = partings_.find(id.index);
    if (parting != partings_.end()) context_.is_parted = true;
    for (Block* block : blocks_of(node)) *block = carry(*block);
    context_.expander.writer.append(id);
    if (parting == partings_.end()) return;
    context_.is_parted = false;
    context_.expander.writer.place = parting->second;
    trap_if_members_missed_each_other(context_);
  }

  void replace(const ops::Opaque& opaque, Place place) {
    Instruction instruction(context_, opaque, place);
    const Rule* rule = find_rule(instruction.opcode(), names_a_float(opaque.text));
    if (rule == nullptr) instruction.refuse("it has no equal there");
    try {
      rule->replace(instruction);
    } catch (const Error& error) {
      if (error.location().line != 0) throw;
      instruction.refuse(error.message());  // the pool found operands that do not fit
    }
    instruction.finish();
    ++replaced_;
  }

  Graph& graph_;
  Context context_;
  std::optional<Uniformity> uniformity_;
  std::unordered_map<uint32_t, Place> partings_;  // by node, the last collective in each
  bool splits_waves_;
  uint32_t replaced_ = 0;
};

}  // namespace
}  // namespace carry

Remarks carry_over(Graph& graph, const Target& target) {
  if (target.family == Target::Family::Ptx) return {};
  return carry::Carrier(graph, target).run();
}

}  // namespace heddle
