// One walk records each node's place in the control graph and lists the accesses. A footprint comes from
// following the access's view down the coordinate graph.
#include "heddle/accesses.hpp"

#include <algorithm>

#include "coordinates/index.hpp"
#include "heddle/views.hpp"
#include "matrix_instructions.hpp"

namespace heddle {
namespace {

constexpr int kMostTerms = 4;  // in a variable's step
constexpr int kMostPlainParts = 64;

/// Whether it is made only of counters and of loads from tensors that the whole workgroup shares. Most
/// conditions and bounds are, which spares the analysis of all the kernel's variables.
bool is_plainly_uniform(AccessTrace& trace, Expr e, int& budget) {
  const Graph& graph = trace.graph();
  const Expression& x = graph.exprs[e];
  if (!x.has_values) return x.stage <= Stage::Workgroup;
  if (--budget < 0) return false;
  const auto is_plain = [&](Expr part) { return is_plainly_uniform(trace, part, budget); };
  if (x.op != Op::Value) return std::ranges::all_of(x.operands(), is_plain);

  const NodeId definition = trace.definition_of(e);
  if (!definition) return false;
  const Node& node = graph[definition];
  if (const auto* loop = node.as<ops::For>()) return is_plain(loop->begin) && is_plain(loop->step);
  const auto* load = node.as<ops::Load>();
  if (load == nullptr || load->from.order != Order::Plain || graph.sync == Sync::Manual ||
      !graph[graph[load->from.view].buffer].parameter)
    return false;
  bool are_plain = true;
  const auto check = [&](Expr part) { are_plain = are_plain && is_plain(part); };
  for_each_operand(node, check);
  for_each_expr(graph, load->from.view, check);
  return are_plain;
}

uint32_t bytes_of(const ExprPool& pool, std::span<const Expr> values) {
  return size_of(pool.type(values[0])) * static_cast<uint32_t>(values.size());
}

std::optional<Access> describe_access(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const ViewId view = view_of(node);
  if (!view) return std::nullopt;
  Access access{id, graph[view].buffer, AccessKind::Read, size_of(graph[view].element)};
  if (const auto* load = node.as<ops::Load>()) access.size = bytes_of(graph.exprs, load->results);
  if (const auto* store = node.as<ops::Store>()) access.size = bytes_of(graph.exprs, store->values);
  if (const auto* copy = node.as<ops::Copy>()) access.size = copy->bytes;
  if (node.as<ops::LoadMatrices>()) access.size = matrix_row_bytes(graph.wave_size);
  if (writes_view(node)) access.kind = AccessKind::Write;
  access.view = view;
  if (const Element* element = element_of(node)) access.order = element->order;
  if (is_atomic(node)) {
    access.kind = AccessKind::Atomic;
    access.size = size_of(graph.exprs.type(results_of(node)[0]));
    if (access.is_plain()) access.order = Order::Relaxed;
  }
  return access;
}

std::vector<Position> path_from(Graph& graph, Position position) {
  for (Expr& index : position.indices) index = as_index(graph.exprs, index);
  std::vector<Position> path;
  path.push_back(std::move(position));
  for (;;) {
    const View& view = graph[path.back().view];
    if (!view.parent || std::holds_alternative<maps::Reinterpret>(graph[view.map].how)) return path;
    path.push_back({view.parent, follow(graph, view.map, path.back().indices)});
  }
}

Footprint footprint_at(Graph& graph, Position position) {
  const Expr offset = offset_of(graph, position.view, position.indices);
  if (graph[graph[position.view].buffer].extent != Buffer::Extent::Declared)
    return {offset, {{position.view, {offset}}}};
  return {offset, path_from(graph, std::move(position))};
}

}  // namespace

const Element* element_of(const Graph& graph, const Access& access) {
  if (!access.is_source) return element_of(graph[access.node]);
  const auto* copy = graph[access.node].as<ops::Copy>();
  return copy != nullptr ? &copy->from : nullptr;
}

AccessTrace::AccessTrace(Graph& graph) : graph_(graph), nodes_(graph.control.nodes.size()) {
  trace(graph.control.body, {});
}

void AccessTrace::trace(const Block& block, NodeFacts facts) {
  for (const NodeId id : block) {
    const Node& node = graph_[id];
    order_.push_back(id);
    nodes_[id.index] = facts;
    if (const auto access = describe_access(graph_, id)) {
      if (const ViewId source = source_of(node))
        accesses_.push_back(
            {id, graph_[source].buffer, AccessKind::Read, access->size, Order::Plain, source, true});
      nodes_[id.index].access = static_cast<uint32_t>(accesses_.size());
      accesses_.push_back(*access);
      continue;
    }
    if (const auto* opaque = node.as<ops::Opaque>();
        opaque != nullptr && (opaque->effects.reads || may_write(opaque->effects, Space::Generic))) {
      opaque_effects_.push_back(id);
    }
    const bool is_loop = node.as<ops::For>() || node.as<ops::Loop>();
    NodeFacts inner{.parent = id, .loop_depth = facts.loop_depth + is_loop};
    for (const Block* held : blocks_of(node)) {
      trace(*held, inner);
      inner.in_second_block = true;
    }
  }
  for (const NodeId id : block) nodes_[id.index].block_end = static_cast<uint32_t>(order_.size());
}

std::span<const Access> AccessTrace::accesses_of(NodeId node) const {
  const uint32_t last = nodes_[node.index].access;
  if (last == kNone) return {};
  const uint32_t count = last != 0 && accesses_[last - 1].is_source ? 2 : 1;
  return std::span(accesses_).subspan(last + 1 - count, count);
}

const Access* AccessTrace::access_of(NodeId node) const {
  const uint32_t index = nodes_[node.index].access;
  return index == kNone ? nullptr : &accesses_[index];
}

const Footprint& AccessTrace::footprint(const Access& access) {
  uint32_t& slot = nodes_[access.node.index].footprints[access.is_source ? 1 : 0];
  if (slot != kNone) return footprints_[slot];

  const Element* element = element_of(graph_, access);
  Footprint made = element ? footprint_at(graph_, {element->view, element->indices}) : footprint(access.view);
  made.guards = guards_around(access.node);
  if (element && element->guard) made.guards.push_back(element->guard);

  slot = static_cast<uint32_t>(footprints_.size());
  return footprints_.emplace_back(std::move(made));
}

Footprint AccessTrace::footprint(ViewId view) {
  std::vector<Expr> indices = extents_of(graph_, view);
  for (Expr& index : indices) {
    const int64_t last = std::max<int64_t>(graph_.exprs[index].range.high, 2) - 1;
    const Type type = graph_.exprs.type(index);
    const bool is_bounded = graph_[graph_[view].buffer].extent == Buffer::Extent::Declared;
    index = is_bounded ? graph_.exprs.fresh(type, {0, last}, 0) : graph_.exprs.fresh(type);
  }
  return footprint_at(graph_, {view, std::move(indices)});
}

std::vector<NodeId> AccessTrace::loops_around(NodeId node) const {
  std::vector<NodeId> loops;
  for (NodeId at = parent_of(node); at; at = parent_of(at)) {
    if (graph_[at].as<ops::For>() || graph_[at].as<ops::Loop>()) loops.push_back(at);
  }
  std::ranges::reverse(loops);
  return loops;
}

std::vector<Expr> AccessTrace::guards_around(NodeId node) {
  std::vector<Expr> guards;
  for (NodeId at = node; parent_of(at); at = parent_of(at)) {
    const Node& parent = graph_[parent_of(at)];
    const bool second = nodes_[at.index].in_second_block;
    if (const auto* branch = parent.as<ops::If>()) {
      guards.push_back(second ? graph_.exprs.apply(Op::Not, branch->condition) : branch->condition);
    } else if (const auto* counted = parent.as<ops::For>()) {
      guards.push_back(graph_.exprs.apply(Op::Lt, counted->counter, counted->end));
    } else if (const auto* loop = parent.as<ops::Loop>(); loop && second) {
      guards.push_back(loop->condition);
    }
  }
  std::ranges::reverse(guards);
  return guards;
}

NodeId AccessTrace::definition_of(Expr value) {
  if (definitions_.empty()) {
    definitions_.resize(graph_.exprs.size());
    for (const NodeId id : order_) {
      for (const Expr result : results_of(graph_[id])) definitions_[result.index] = id;
    }
  }
  return value.index < definitions_.size() ? definitions_[value.index] : NodeId{};
}

/// How many low bits `value` surely has in common with a value of the variable.
uint32_t AccessTrace::kept_bits(Expr value, VariableId variable, int depth) {
  const Expression& x = graph_.exprs[value];
  if (x.op == Op::Value) {
    const auto* read = graph_[definition_of(value)].as<ops::Read>();
    return read != nullptr && read->variable == variable ? bits_of(x.type) : 0;
  }
  if (depth == 0 || (x.op != Op::Add && x.op != Op::Sub)) return 0;
  const auto through = [&](Expr kept, Expr added) {
    return std::min<uint32_t>(kept_bits(kept, variable, depth - 1), graph_.exprs[added].trailing_zeros);
  };
  return std::max(through(x.operand[0], x.operand[1]),
                  x.op == Op::Add ? through(x.operand[1], x.operand[0]) : 0);
}

/// The first use must be an assignment whose block holds all the others: then they see its values.
void AccessTrace::find_inductions() {
  inductions_.resize(graph_.control.variables.size());
  std::vector<uint32_t> scope_ends(inductions_.size(), kNone);
  for (uint32_t position = 0; position < order_.size(); ++position) {
    const Node& node = graph_[order_[position]];
    const auto* read = node.as<ops::Read>();
    const auto* assign = node.as<ops::Assign>();
    if (read == nullptr && assign == nullptr) continue;
    const VariableId id = read != nullptr ? read->variable : assign->variable;
    Induction& induction = inductions_[id.index];
    if (scope_ends[id.index] == kNone) {
      scope_ends[id.index] = nodes_[order_[position].index].block_end;
      const Variable& variable = graph_[id];
      if (assign != nullptr && is_integer(variable.type) && variable.shape.empty()) {
        induction = {assign->value, bits_of(variable.type)};
      }
    } else if (position >= scope_ends[id.index]) {
      induction = {};
    } else if (assign != nullptr && induction.start) {
      induction.kept_bits = std::min(induction.kept_bits, kept_bits(assign->value, id, kMostTerms));
      if (induction.kept_bits == 0) induction = {};
    }
  }
}

Induction AccessTrace::induction_of(VariableId variable) {
  if (inductions_.empty()) find_inductions();
  return inductions_[variable.index];
}

void AccessTrace::find_uses() {
  used_.resize(graph_.exprs.size());
  const std::function<void(Expr)> mark = [&](Expr e) {
    if (e) used_[e.index] = true;
  };
  for (const NodeId id : order_) {
    const Node& node = graph_[id];
    for_each_operand(node, mark);
    for (const ViewId view : views_of(node)) for_each_expr(graph_, view, mark);
  }
  // Operands come before their users, so one sweep down reaches them all.
  for (uint32_t index = graph_.exprs.size(); index-- > 0;) {
    if (!used_[index]) continue;
    for (const Expr operand : graph_.exprs[Expr{index}].operands()) used_[operand.index] = true;
  }
}

bool AccessTrace::is_used(Expr value) {
  if (used_.empty()) find_uses();
  return value.index < used_.size() && used_[value.index];
}

bool AccessTrace::is_uniform(Expr e) {
  const Expression& expression = graph_.exprs[e];
  if (!expression.has_values) return expression.stage <= Stage::Workgroup;
  if (int budget = kMostPlainParts; !uniformity_ && is_plainly_uniform(*this, e, budget)) return true;
  if (!uniformity_) uniformity_.emplace(graph_);
  return uniformity_->of(e) <= Stage::Workgroup;
}

}  // namespace heddle
