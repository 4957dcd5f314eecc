#include "fuzz/edits.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "dead_nodes.hpp"
#include "heddle/rewrite.hpp"
#include "heddle/transforms.hpp"
#include "heddle/views.hpp"

namespace heddle::fuzz {
namespace {

using Edits = std::vector<Edit>;
using runtime::Inputs;

// A block, in a way that holds for copies of the graph.
struct BlockName {
  NodeId owner;
  size_t index = 0;

  Block& in(Graph& graph) const { return owner ? *blocks_of(graph[owner])[index] : graph.control.body; }
};

void for_each_block(const Graph& graph, const std::function<void(BlockName, const Block&)>& visit) {
  visit({}, graph.control.body);
  for_each_node(graph, graph.control.body, [&](NodeId id) {
    size_t index = 0;
    for (const Block* block : blocks_of(graph[id])) visit({id, index++}, *block);
  });
}

Expr filled(ExprPool& pool, Expr like, int64_t value) {
  return pool.broadcast(pool.integer(pool.type(like), value), pool.shape(like));
}

void replace(Graph& graph, Expr from, Expr to) {
  Rewriter rewriter(graph);
  rewriter.replace(from, to);
  rewriter.rewrite_kernel();
}

std::set<BufferId> touched_buffers(const Graph& graph) {
  std::set<BufferId> touched;
  for_each_node(graph, graph.control.body, [&](NodeId id) {
    for (const ViewId view : views_of(graph[id])) touched.insert(graph[view].buffer);
  });
  return touched;
}

// The values that the nodes defined become 0. A buffer that was in use keeps its declaration.
void remove(Graph& graph, BlockName name, size_t begin, size_t end) {
  Block& block = name.in(graph);
  Rewriter rewriter(graph);
  const std::set<BufferId> touched = touched_buffers(graph);
  const auto goes = [&](NodeId id) {
    for (const Expr result : results_of(graph[id])) rewriter.replace(result, filled(graph.exprs, result, 0));
    const auto* declare = graph[id].as<ops::Declare>();
    return declare == nullptr || !touched.contains(declare->buffer);
  };
  const auto last = block.begin() + static_cast<ptrdiff_t>(end);
  block.erase(std::remove_if(block.begin() + static_cast<ptrdiff_t>(begin), last, goes), last);
  rewriter.rewrite_kernel();
}

// An edit is tried with what it leaves dead swept away, and then as it is, for the bugs that need dead code.
void add_both(Edits& edits, const Edit& edit) {
  edits.emplace_back([edit](Graph& graph) {
    edit(graph);
    remove_dead_nodes(graph);
  });
  edits.push_back(edit);
}

Edits tidyings(const Graph&, const Inputs&) {
  return {remove_dead_nodes, [](Graph& graph) { simplify(graph); },
          [](Graph& graph) { graph.assumptions.clear(); }, [](Graph& graph) { graph.sync = Sync::Lockstep; }};
}

// Runs of statements, from long to short. The last go first, since the earlier ones feed them.
Edits removals(const Graph& graph, const Inputs&) {
  Edits edits;
  for_each_block(graph, [&](BlockName name, const Block& block) {
    for (size_t length = block.size(); length > 0; length /= 2) {
      for (size_t end = block.size(); end > 0; end -= std::min(end, length)) {
        add_both(edits, [=](Graph& copy) { remove(copy, name, end - std::min(end, length), end); });
      }
    }
  });
  return edits;
}

void hoist(Graph& graph, BlockName name, size_t position, size_t inner) {
  Block& block = name.in(graph);
  Node& node = graph[block[position]];
  const Block nodes = *blocks_of(node)[inner];
  block.insert(block.erase(block.begin() + static_cast<ptrdiff_t>(position)), nodes.begin(), nodes.end());
  if (const auto* loop = node.as<ops::For>()) replace(graph, loop->counter, loop->begin);
}

void invert(Graph& graph, ops::If& branch) {
  branch.condition = graph.exprs.apply(Op::Not, branch.condition);
  std::swap(branch.then, branch.otherwise);
}

void count_trips(Graph& graph, Node& node, int64_t trips) {
  ExprPool& pool = graph.exprs;
  ops::Loop loop = *node.as<ops::Loop>();
  loop.head.insert(loop.head.end(), loop.tail.begin(), loop.tail.end());
  node.operation = ops::For{
      pool.fresh(i32), pool.integer(i32, 0), pool.integer(i32, trips), pool.integer(i32, 1), 1, loop.head};
}

// A branch or a loop gives way to one of its blocks, or to a plainer form.
Edits control_edits(const Graph& graph, const Inputs&) {
  Edits edits;
  for_each_block(graph, [&](BlockName name, const Block& block) {
    for (size_t position = 0; position < block.size(); ++position) {
      const NodeId id = block[position];
      for (size_t inner = 0; inner < blocks_of(graph[id]).size(); ++inner) {
        add_both(edits, [=](Graph& copy) { hoist(copy, name, position, inner); });
      }
      if (graph[id].as<ops::If>())
        edits.emplace_back([id](Graph& copy) { invert(copy, *copy[id].as<ops::If>()); });
      if (graph[id].as<ops::Loop>()) {
        for (const int64_t trips : {2, 3})
          add_both(edits, [=](Graph& copy) { count_trips(copy, copy[id], trips); });
      }
      if (graph[id].as<ops::For>())
        edits.emplace_back([id](Graph& copy) { copy[id].as<ops::For>()->unroll = 1; });
    }
  });
  return edits;
}

// A variable's read gives way to a value that was assigned to it.
Edits forwardings(const Graph& graph, const Inputs&) {
  Edits edits;
  std::map<VariableId, std::vector<Expr>> assigned;
  for_each_node(graph, graph.control.body, [&](NodeId id) {
    if (const auto* assign = graph[id].as<ops::Assign>()) assigned[assign->variable].push_back(assign->value);
    const auto* read = graph[id].as<ops::Read>();
    if (read == nullptr || assigned[read->variable].empty()) return;
    for (const Expr value : std::set{assigned[read->variable].back(), assigned[read->variable].front()}) {
      add_both(edits, [result = read->result, value](Graph& copy) { replace(copy, result, value); });
    }
  });
  return edits;
}

// An element of a view gives way to the same element of its parent.
Edits view_removals(const Graph& graph, const Inputs&) {
  Edits edits;
  for_each_node(graph, graph.control.body, [&](NodeId id) {
    const Element* element = element_of(graph[id]);
    if (element == nullptr || !graph[element->view].parent) return;
    if (std::holds_alternative<maps::Reinterpret>(graph[graph[element->view].map].how)) return;
    edits.emplace_back([view = element->view](Graph& copy) {
      for_each_node(copy, copy.control.body, [&](NodeId each) {
        Element* access = element_of(copy[each]);
        if (access == nullptr || access->view != view) return;
        for (Expr& index : access->indices) index = copy.exprs.convert(index, i32);
        *access = {copy[view].parent, follow(copy, copy[view].map, access->indices), access->guard};
      });
    });
  });
  return edits;
}

// A scan, or a part or a permutation of one shape, gives way to its tile, and a tile of atomics to a scatter.
Edits tile_edits(const Graph& graph, const Inputs&) {
  Edits edits;
  const auto pass_on = [&](Expr result, Expr tile) {
    if (graph.exprs[result].shape != graph.exprs[tile].shape) return;
    add_both(edits, [=](Graph& copy) { replace(copy, result, tile); });
  };
  for_each_node(graph, graph.control.body, [&](NodeId id) {
    if (const auto* scan = graph[id].as<ops::Scan>()) pass_on(scan->result, scan->tile);
    if (const auto* take = graph[id].as<ops::Take>()) pass_on(take->result, take->tile);
    const auto* atomic = graph[id].as<ops::AtomicTile>();
    if (atomic == nullptr) return;
    add_both(edits, [id, op = *atomic](Graph& copy) {
      copy[id].operation = ops::Scatter{op.at, op.operand};
      replace(copy, op.result, filled(copy.exprs, op.result, 0));
    });
  });
  return edits;
}

std::vector<Expr> used_expressions(const Graph& graph) {
  std::vector<bool> used(graph.exprs.size());
  const auto use = [&](Expr e) { used[e.index] = true; };
  for_each_node(graph, graph.control.body, [&](NodeId id) {
    for_each_operand(graph[id], use);
    for_each_expr(graph, view_of(graph[id]), use);
  });
  std::vector<Expr> found;
  for (uint32_t i = graph.exprs.size(); i-- > 0;) {
    if (!used[i]) continue;
    found.push_back({i});
    std::ranges::for_each(graph.exprs[found.back()].operands(), use);
  }
  return found;
}

// An expression gives way to a constant, to the thread's number, or to one of its operands. Users come first.
Edits replacements(const Graph& graph, const Inputs& inputs) {
  Edits edits;
  const auto add = [&](Expr e, const std::function<Expr(Graph&)>& make) {
    edits.emplace_back([e, make](Graph& copy) {
      replace(copy, e,
              copy.exprs.broadcast(copy.exprs.convert(make(copy), copy.exprs.type(e)), copy.exprs.shape(e)));
      remove_dead_nodes(copy);
    });
  };
  for (const Expr e : used_expressions(graph)) {
    const Expression& x = graph.exprs[e];
    for (const int64_t value : {0, 1}) add(e, [=](Graph& copy) { return filled(copy.exprs, e, value); });
    for (const Expr operand : x.operands()) add(e, [=](Graph&) { return operand; });
    if (x.stage == Stage::Thread && !x.is_tile()) add(e, [](Graph& copy) { return copy.flat_thread(); });
    if (x.op != Op::Parameter) continue;
    const auto input = inputs.find(graph[ParameterId{static_cast<uint32_t>(x.payload)}].name);
    const Scalar* value = input == inputs.end() ? nullptr : std::get_if<Scalar>(&input->second);
    if (value != nullptr) add(e, [known = *value](Graph& copy) { return copy.exprs.constant(known); });
  }
  return edits;
}

// A scalar gives way to its value. Text that still names a tensor that is gone does not parse.
void remove_parameter(Graph& graph, ParameterId gone, const std::optional<Scalar>& value) {
  Rewriter rewriter(graph);
  Table<ParameterId, Parameter> kept;
  for (uint32_t i = 0; i < graph.parameters.size(); ++i) {
    const Parameter& parameter = graph[ParameterId{i}];
    const ParameterId id = i == gone.index ? ParameterId{} : kept.add(parameter);
    rewriter.replace(graph.value_of({i}),
                     id ? graph.exprs.parameter(id, parameter.type)
                        : graph.exprs.constant(value.value_or(Scalar{parameter.type, 0})));
    if (parameter.tensor) graph[parameter.tensor].parameter = id;
  }
  for (Parameter& parameter : kept) {
    if (parameter.definition) parameter.definition = rewriter(parameter.definition);
  }
  graph.parameters = std::move(kept);
  rewriter.rewrite_kernel();
  for (Expr& size : graph.grid) size = rewriter(size);
  for (Assumption& assumption : graph.assumptions) assumption.condition = rewriter(assumption.condition);
}

Edits parameter_removals(const Graph& graph, const Inputs& inputs) {
  std::set<BufferId> touched = touched_buffers(graph);
  for (const Buffer& buffer : graph.coordinates.buffers)
    touched.insert(buffer.ordered_with.begin(), buffer.ordered_with.end());

  Edits edits;
  for (uint32_t i = graph.parameters.size(); i-- > 0;) {
    const Parameter& parameter = graph[ParameterId{i}];
    if (touched.contains(parameter.tensor) || !inputs.contains(parameter.name)) continue;
    const auto* scalar = std::get_if<Scalar>(&inputs.at(parameter.name));
    const std::optional<Scalar> value = scalar != nullptr ? std::optional(*scalar) : std::nullopt;
    edits.emplace_back([i, value](Graph& copy) { remove_parameter(copy, {i}, value); });
  }
  return edits;
}

}  // namespace

std::vector<Edit> dimension_edits(const Graph& graph, const Inputs&) {
  Edits edits;
  for (uint32_t axis = 0; axis < 3; ++axis) {
    const int64_t groups = graph.exprs.as_integer(graph.grid[axis]).value_or(INT64_MAX);
    for (const int64_t fewer : {1, 2}) {
      if (fewer < groups)
        edits.emplace_back([=](Graph& copy) { copy.grid[axis] = copy.exprs.integer(i32, fewer); });
    }
    const uint32_t count = graph.threads[axis];
    for (const uint32_t fewer : std::set{1U, 2U, 33U, 64U, 65U, count / 2, count - 1}) {
      if (fewer > 0 && fewer < count) edits.emplace_back([=](Graph& copy) { copy.threads[axis] = fewer; });
    }
  }
  return edits;
}

std::span<const EditList> body_edits() {
  static constexpr std::array kLists{tidyings,    removals,      control_edits, parameter_removals,
                                     forwardings, view_removals, tile_edits,    replacements};
  return kLists;
}

}  // namespace heddle::fuzz
