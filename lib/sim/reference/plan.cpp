#include "sim/reference/plan.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "heddle/effects.hpp"
#include "heddle/views.hpp"
#include "heddle/visitor.hpp"

namespace heddle::sim::reference {
namespace {

constexpr uint64_t kSharedAlignment = 16;
constexpr uint64_t kMaxSharedBytes = uint64_t{1} << 28;  // of all buffers together, placed or not

Scalar at_launch(const Plan& plan, Expr e) {
  return evaluate(plan.graph.exprs, e, [&](const Expression& leaf) -> uint64_t {
    if (leaf.op == Op::Threads) return plan.graph.threads[leaf.payload];
    return leaf.op == Op::Groups ? plan.launch.grid[leaf.payload] : plan.arguments[leaf.payload];
  });
}

void bind_arguments(Plan& plan, std::span<const uint64_t> given) {
  const Graph& graph = plan.graph;
  const auto needed = static_cast<size_t>(
      std::ranges::count_if(graph.parameters, [](const Parameter& p) { return !p.definition; }));
  if (given.size() < needed || given.size() > graph.parameters.size()) {
    throw Error(graph.location(graph.place),
                fmt::format("{} takes {} arguments, not {}", graph.name, needed, given.size()));
  }
  plan.arguments.resize(graph.parameters.size());
  for (uint32_t i = 0; i < needed; ++i) plan.arguments[i] = given[i] & mask_of(graph.parameters[{i}].type);

  for (size_t axis = 0; axis < graph.grid.size(); ++axis) {
    const Scalar size = graph.grid[axis] ? at_launch(plan, graph.grid[axis]) : Scalar{i32, 1};
    const bool negative = is_signed(size.type) && size.as_integer() < 0;
    plan.launch.grid[axis] = negative ? 0 : std::min<uint64_t>(size.bits, UINT32_MAX);
  }
  plan.launch.threads = graph.threads;
  for (uint32_t i = needed; i < graph.parameters.size(); ++i) {
    plan.arguments[i] = at_launch(plan, graph.parameters[{i}].definition).bits;
  }
}

Placement measure(const Plan& plan, const Buffer& buffer) {
  const Graph& graph = plan.graph;
  const View& view = graph[buffer.view];
  Placement placement;
  for (const Expr extent : extents_of(graph, buffer.view)) {
    placement.extents.push_back(at_launch(plan, extent).as_integer());
  }
  for (const Expr stride : std::get<maps::Strided>(graph[view.map].how).strides) {
    placement.strides.push_back(at_launch(plan, stride).as_integer());
  }
  if (buffer.extent != Buffer::Extent::Declared ||
      std::ranges::any_of(placement.extents, [](int64_t extent) { return extent <= 0; }))
    return placement;

  const int64_t size = size_of(view.element);
  placement.end = size;
  for (size_t axis = 0; axis < placement.extents.size(); ++axis) {
    int64_t reach = 0;
    int64_t& bound = placement.strides[axis] < 0 ? placement.begin : placement.end;
    if (__builtin_mul_overflow(placement.extents[axis] - 1, placement.strides[axis], &reach) ||
        __builtin_mul_overflow(reach, size, &reach) || __builtin_add_overflow(bound, reach, &bound)) {
      throw Error(graph.location(buffer.place), fmt::format("{} is larger than any memory", buffer.name));
    }
  }
  return placement;
}

bool is_dense(const Placement& placement) {
  uint64_t stride = 1;
  for (size_t axis = placement.extents.size(); axis-- > 0;) {
    if (placement.extents[axis] <= 0 || static_cast<uint64_t>(placement.strides[axis]) != stride)
      return false;
    stride *= placement.extents[axis];
  }
  return true;
}

void place_tensors(Plan& plan) {
  const Graph& graph = plan.graph;
  for (BufferId id{0}; graph.coordinates.buffers.contains(id); ++id.index) {
    const Buffer& buffer = graph[id];
    if (needs_declare(buffer)) continue;
    Placement& placement = plan.placements[id.index] = measure(plan, buffer);
    placement.lockstep = graph.sync == Sync::Lockstep;
    if (!buffer.parameter) continue;
    placement.address = plan.arguments[buffer.parameter.index];
    if (buffer.extent != Buffer::Extent::Declared) continue;
    Region region{buffer.name, placement.address, static_cast<uint64_t>(placement.end),
                  size_of(graph[buffer.view].element)};
    if (is_dense(placement)) region.shape.assign(placement.extents.begin(), placement.extents.end());
    plan.launch.tensors.push_back(std::move(region));
  }
}

uint64_t aligned(uint64_t bytes, const Buffer& buffer) {
  const uint64_t alignment = std::max<uint64_t>(kSharedAlignment, buffer.alignment);
  return (bytes + alignment - 1) / alignment * alignment;
}

void check_room(const Plan& plan, const Buffer& buffer) {
  if (plan.shared_bytes + plan.private_bytes * plan.graph.thread_count() <= kMaxSharedBytes) return;
  throw Error(
      plan.graph.location(buffer.place),
      fmt::format("the reference has room for {} bytes of shared buffers and private ones", kMaxSharedBytes));
}

/// Placed buffers lie where they are told to, and the others after them all.
void place_declared_buffers(Plan& plan) {
  const Graph& graph = plan.graph;
  for (const bool placed : {true, false}) {
    for (const NodeId node : plan.nodes) {
      const auto* declare = graph[node].as<ops::Declare>();
      if (declare == nullptr || graph[declare->buffer].offset.has_value() != placed) continue;
      const Buffer& buffer = graph[declare->buffer];
      Placement& placement = plan.placements[declare->buffer.index] = measure(plan, buffer);
      const bool is_private = buffer.space == heddle::Space::Private;
      uint64_t& total = is_private ? plan.private_bytes : plan.shared_bytes;
      placement.address = buffer.offset ? *buffer.offset : aligned(total, buffer);
      placement.lockstep = graph.sync == Sync::Lockstep || buffer.staging;
      placement.exposed = !placement.lockstep && !is_private;
      total = std::max(total, placement.address + placement.end);
      plan.residents.push_back(declare->buffer);
      check_room(plan, buffer);
    }
  }
}

/// All its names begin at one address, after the declared buffers. The first of them holds the bytes.
void place_dynamic_memory(Plan& plan, uint32_t bytes) {
  std::vector<BufferId> names;
  for (BufferId id{0}; plan.graph.coordinates.buffers.contains(id); ++id.index) {
    const Buffer& buffer = plan.graph[id];
    if (buffer.space != heddle::Space::Shared || buffer.extent != Buffer::Extent::Unknown) continue;
    plan.shared_bytes = aligned(plan.shared_bytes, buffer);
    names.push_back(id);
  }
  if (names.empty()) return;
  for (const BufferId id : names) plan.placements[id.index].address = plan.shared_bytes;
  plan.placements[names[0].index].end = bytes;
  plan.residents.push_back(names[0]);
  plan.shared_bytes += bytes;
  check_room(plan, plan.graph[names[0]]);
}

/// Gives each buffer's channel. Tensors that keep lockstep order with each other share one.
std::vector<uint32_t> join_channels(Plan& plan) {
  const auto& buffers = plan.graph.coordinates.buffers;
  std::vector<uint32_t> channels(buffers.size());
  std::iota(channels.begin(), channels.end(), 0);
  if (plan.graph.sync == Sync::Manual) return channels;
  for (uint32_t i = 0; i < buffers.size(); ++i) {
    for (const BufferId other : buffers[{i}].ordered_with) {
      const uint32_t from = channels[other.index], to = channels[i];
      std::ranges::replace(channels, from, to);
      plan.placements[i].lockstep = plan.placements[other.index].lockstep = true;
    }
  }
  return channels;
}

/// Gives whether any two tensors overlap with no order between them.
bool expose_tensors(Plan& plan, const std::vector<uint32_t>& channels) {
  bool any_overlap = false;
  for (const Parameter& first : plan.graph.parameters) {
    if (!first.tensor) continue;
    Placement& a = plan.placements[first.tensor.index];
    a.exposed = !a.lockstep;
    for (const Parameter& second : plan.graph.parameters) {
      if (!second.tensor || channels[first.tensor.index] == channels[second.tensor.index]) continue;
      const Placement& b = plan[second.tensor];
      if (a.address + a.begin < b.address + b.end && b.address + b.begin < a.address + a.end) {
        a.exposed = any_overlap = true;
      }
    }
  }
  return any_overlap;
}

void describe_sites(Plan& plan) {
  const Graph& graph = plan.graph;
  const std::vector<uint32_t> channels = join_channels(plan);
  plan.facts.file = graph.file;
  if (graph.wave_size != 0) plan.facts.wave_size = graph.wave_size;
  plan.facts.sites.resize(graph.control.nodes.size());
  for (const NodeId id : plan.nodes) {
    const Node& node = graph[id];
    // A site with a channel of its own is ordered with no other by lockstep.
    uint32_t channel = channels.size() + id.index;
    // A copy goes by its source, because shared memory that is in lockstep is not checked.
    if (const ViewId view = writes_view(node) && source_of(node) ? source_of(node) : view_of(node)) {
      if (plan[graph[view].buffer].lockstep) channel = channels[graph[view].buffer.index];
      if (element_of(node) == nullptr && graph.thread_count() > 1) plan.spreads_tiles = true;
    }
    plan.facts.sites[id.index] = {node.place.line, node.place.column, node.place.statement, channel};
  }
  if (!expose_tensors(plan, channels)) return;
  // An address no longer tells which parameter was used.
  plan.facts.describe_site = [&graph](uint32_t site) {
    const Node& node = graph[NodeId{site}];
    const ViewId view = view_of(node);
    return view ? "through " + graph[graph[view].buffer].name : std::string(name_of(node.operation));
  };
}

void find_users(Plan& plan) {
  const ExprPool& pool = plan.graph.exprs;
  plan.users.resize(pool.size());
  for (uint32_t i = 0; i < pool.size(); ++i) {
    for (const Expr operand : pool[{i}].operands()) {
      if (pool[operand].stage > Stage::Launch) plan.users[operand.index].push_back({i});
    }
  }
}

/// Finds, for each variable, the innermost block that has all its uses.
class LocalFinder : public Visitor {
 public:
  explicit LocalFinder(const Graph& graph) : graph_(graph), homes_(graph.control.variables.size()) {}

  void enter(NodeId owner, uint32_t block) override {
    open_.push_back(owner ? blocks_of(graph_[owner])[block] : &graph_.control.body);
  }
  void leave(NodeId, uint32_t) override { open_.pop_back(); }
  void visit(NodeId, const ops::Read& op) override { note(op.variable); }
  void visit(NodeId, const ops::Assign& op) override { note(op.variable); }

  std::vector<std::vector<VariableId>> by_first_node() const {
    std::vector<std::vector<VariableId>> locals(graph_.control.nodes.size());
    for (uint32_t i = 0; i < homes_.size(); ++i) {
      if (!homes_[i].empty()) locals[homes_[i].back()->front().index].push_back({i});
    }
    return locals;
  }

 private:
  void note(VariableId variable) {
    std::vector<const Block*>& home = homes_[variable.index];
    if (home.empty()) home = open_;
    home.erase(std::ranges::mismatch(home, open_).in1, home.end());
  }

  const Graph& graph_;
  std::vector<const Block*> open_;
  std::vector<std::vector<const Block*>> homes_;  // each from the kernel's body inwards
};

/// Follows data backwards, through expressions, variables and memory, whatever the order of the nodes.
class SourceFinder {
 public:
  explicit SourceFinder(const Plan& plan)
      : graph_(plan.graph),
        definers_(graph_.exprs.size()),
        assigners_(graph_.control.variables.size()),
        writers_(graph_.coordinates.buffers.size()) {
    for (const NodeId id : plan.nodes) {
      const Node& node = graph_[id];
      for (const Expr result : results_of(node)) definers_[result.index] = id;
      if (const auto* assign = node.as<ops::Assign>()) assigners_[assign->variable.index].push_back(id);
      if (writes_view(node)) {
        writers_[graph_[view_of(node)].buffer.index].push_back(id);
      }
    }
  }

  /// Whether each node feeds any of these.
  std::vector<bool> feeding(std::vector<NodeId> nodes) const {
    std::vector<bool> found(graph_.control.nodes.size()), seen(graph_.exprs.size());
    std::vector<Expr> exprs;
    while (!nodes.empty() || !exprs.empty()) {
      if (exprs.empty()) {
        const NodeId id = nodes.back();
        nodes.pop_back();
        if (!found[id.index]) add_inputs(graph_[id], nodes, exprs);
        found[id.index] = true;
      } else {
        const Expr e = exprs.back();
        exprs.pop_back();
        if (seen[e.index]) continue;
        seen[e.index] = true;
        if (definers_[e.index]) nodes.push_back(definers_[e.index]);
        for (const Expr operand : graph_.exprs[e].operands()) exprs.push_back(operand);
      }
    }
    return found;
  }

 private:
  void add_inputs(const Node& node, std::vector<NodeId>& nodes, std::vector<Expr>& exprs) const {
    const auto add_all = [&](const std::vector<NodeId>& more) {
      nodes.insert(nodes.end(), more.begin(), more.end());
    };
    for_each_operand(node, [&](Expr e) { exprs.push_back(e); });
    if (const auto* read = node.as<ops::Read>()) add_all(assigners_[read->variable.index]);
    if (const ViewId source = source_of(node)) add_all(writers_[graph_[source].buffer.index]);
    if (view_of(node) && !results_of(node).empty()) add_all(writers_[graph_[view_of(node)].buffer.index]);
  }

  const Graph& graph_;
  std::vector<NodeId> definers_;
  std::vector<std::vector<NodeId>> assigners_, writers_;
};

void find_sources(Plan& plan) {
  const Graph& graph = plan.graph;
  std::vector<NodeId> loads, stores, effects;
  for (const NodeId id : plan.nodes) {
    const Node& node = graph[id];
    const bool exposed = view_of(node) && plan[graph[view_of(node)].buffer].exposed;
    if (exposed && loaded_tile(node)) loads.push_back(id);
    if (exposed && stored_tile(node)) stores.push_back(id);
    if (!node.as<ops::Assign>() && (results_of(node).empty() || is_atomic(node))) effects.push_back(id);
  }
  plan.sources.resize(graph.control.nodes.size());
  if (loads.empty() || stores.empty()) return;
  std::ranges::sort(loads);
  const SourceFinder finder(plan);
  // Folding may leave a load with no use, as in `t - t`. The author did compute the tile from it.
  const std::vector<bool> used = finder.feeding(effects);
  for (const NodeId store : stores) {
    const std::vector<bool> feeds = finder.feeding({store});
    for (const NodeId load : loads) {
      if (feeds[load.index] || !used[load.index]) plan.sources[store.index].push_back(load);
    }
  }
}

}  // namespace

Plan::Plan(const Graph& graph, std::span<const uint64_t> given, const Dim3& grid,
           uint32_t dynamic_shared_bytes)
    : graph(graph), placements(graph.coordinates.buffers.size()) {
  for_each_node(graph, graph.control.body, [&](NodeId node) { nodes.push_back(node); });
  if (graph.foreign) launch.grid = grid;
  bind_arguments(*this, given);
  place_tensors(*this);
  place_declared_buffers(*this);
  place_dynamic_memory(*this, dynamic_shared_bytes);
  describe_sites(*this);
  find_users(*this);
  find_sources(*this);
  LocalFinder finder(graph);
  walk(graph, finder);
  locals = finder.by_first_node();
}

std::string Plan::name_element(BufferId buffer, int64_t offset) const {
  const Placement& placement = (*this)[buffer];
  const std::vector<int64_t>& strides = placement.strides;
  std::vector<size_t> axes(strides.size());
  std::iota(axes.begin(), axes.end(), 0);
  const auto length = [&](size_t axis) { return placement.extents[axis] <= 1 ? 0 : std::abs(strides[axis]); };
  std::ranges::sort(axes, std::greater(), length);

  int64_t rest = (offset - placement.begin) / size_of(graph[graph[buffer].view].element);
  std::vector<int64_t> indices(strides.size());
  for (const size_t axis : axes) {
    if (length(axis) == 0) break;
    const int64_t steps = rest / length(axis);
    rest %= length(axis);
    indices[axis] = strides[axis] < 0 ? placement.extents[axis] - 1 - steps : steps;
  }
  return fmt::format("{}[{}]", graph[buffer].name, fmt::join(indices, ", "));
}

}  // namespace heddle::sim::reference
