#include "text/usage.hpp"

#include <algorithm>

#include "builder/homes.hpp"
#include "coordinates/index.hpp"
#include "heddle/effects.hpp"
#include "heddle/views.hpp"

namespace heddle::text {

const maps::Slice* own_slice(const Graph& graph, const Selection& selection) {
  const auto is_whole = [&](uint32_t axis) { return spans_parent(graph, selection.view, axis); };
  if (!std::ranges::all_of(selection.axes, is_whole)) return nullptr;
  return std::get_if<maps::Slice>(&graph[graph[selection.view].map].how);
}

class Usage::Counter {
 public:
  Counter(const Graph& graph, Usage& usage)
      : graph_(graph),
        usage_(usage),
        homes_(builder::homes_of_variables(graph)),
        read_in_(graph.exprs.size()),
        is_named_(graph.coordinates.views.size()),
        is_seen_(graph.coordinates.buffers.size()) {}

  void run() {
    for (const Parameter& parameter : graph_.parameters) {
      if (parameter.definition) count(parameter.definition);
    }
    for (const Assumption& assumption : graph_.assumptions) count(assumption.condition);
    count(graph_.control.body);
  }

 private:
  void count(BufferId id) {
    if (!is_seen_[id.index] && !graph_[id].parameter && !needs_declare(graph_[id]))
      usage_.memories_.push_back(id);
    is_seen_[id.index] = true;
  }

  void count(Expr e) {
    if (usage_.uses_[e.index]++ > 0) return;
    usage_.used_at_once_[e.index] = read_in_[e.index] == statement_;
    if (graph_.exprs[e].op == Op::Address) count(BufferId{static_cast<uint32_t>(graph_.exprs[e].payload)});
    for (const Expr operand : graph_.exprs[e].operands()) count(operand);
  }

  void count_step(ViewId view) {
    count(graph_[view].parent);
    const IndexMap& map = graph_[graph_[view].map];
    const auto* slice = std::get_if<maps::Slice>(&map.how);
    if (!slice && !std::holds_alternative<maps::Reshape>(map.how)) return;
    for (const Expr extent : extents_of(graph_, view)) count(extent);
    if (!slice) return;
    for (const Expr start : slice->starts) count(start);
  }

  // A view is written again in each block that cannot see its name.
  void count(ViewId view) {
    if (!graph_[view].parent || is_named_[view.index]) return;
    count_step(view);
    is_named_[view.index] = true;
    named_.push_back(view);
  }

  void forget_views(size_t keep) {
    for (; named_.size() > keep; named_.pop_back()) is_named_[named_.back().index] = false;
  }

  void count(const Block& block) {
    const size_t outer = named_.size();
    for (const NodeId node : block) count(node);
    ++statement_;
    forget_views(outer);
  }

  void declare(VariableId variable) {
    NodeId& first = homes_[variable.index].first;
    if (first) usage_.declared_at_[first.index].push_back(variable);
    first = {};
  }

  void count(NodeId id) {
    const Node& node = graph_[id];
    if (const auto* read = node.as<ops::Read>()) {
      declare(read->variable);
      read_in_[read->result.index] = statement_;
      return;
    }
    if (const auto* loop = node.as<ops::Loop>()) return count(*loop);
    if (const auto* assign = node.as<ops::Assign>()) declare(assign->variable);
    for (const ViewId view : views_of(node)) {
      count(graph_[view].buffer);
      const Selection* selection = selection_of(node);
      const bool is_tile = selection != nullptr || node.as<ops::LoadTile>() || node.as<ops::StoreTile>();
      const maps::Slice* slice =
          is_tile ? own_slice(graph_, selection != nullptr ? *selection : Selection{view}) : nullptr;
      if (slice != nullptr) {  // the extents that it spells are constants
        count(graph_[view].parent);
        for (const Expr start : slice->starts) count(start);
      } else {
        count(view);
      }
    }
    for_each_operand(node, [&](Expr e) { count(e); });
    ++statement_;
    for (const Block* block : blocks_of(node)) count(*block);
  }

  void count(const ops::Loop& loop) {
    const size_t outer = named_.size();
    ++statement_;
    for (const NodeId node : loop.head) count(node);
    count(loop.condition);
    ++statement_;
    count(loop.tail);
    forget_views(outer);
  }

  const Graph& graph_;
  Usage& usage_;
  std::vector<builder::Home> homes_;
  uint32_t statement_ = 1;
  std::vector<uint32_t> read_in_;  // the statement that follows each Read
  std::vector<bool> is_named_;
  std::vector<bool> is_seen_;  // by buffer
  std::vector<ViewId> named_;
};

Usage::Usage(const Graph& graph)
    : uses_(graph.exprs.size()), used_at_once_(graph.exprs.size()), declared_at_(graph.control.nodes.size()) {
  Counter(graph, *this).run();
}

}  // namespace heddle::text
