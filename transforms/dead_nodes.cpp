// Mark and sweep. Stores, atomics, ordered loads, barriers, fences, impure Opaques, and whatever may trap or
// never end are alive. So is each node that holds a live one or defines a value that a live one uses, each
// assignment to a variable with a live read, and the declaration of each buffer with a live access or a live
// address.
#include "dead_nodes.hpp"

#include "heddle/effects.hpp"
#include "heddle/views.hpp"

namespace heddle {
namespace {

class Liveness {
 public:
  Liveness(Graph& graph, UnusedLoads unused)
      : graph_(graph),
        unused_(unused),
        parent_(graph.control.nodes.size()),
        previous_assign_(graph.control.nodes.size()),
        last_assign_(graph.control.variables.size()),
        declare_(graph.coordinates.buffers.size()),
        definer_(graph.exprs.size()),
        seen_(graph.exprs.size()),
        seen_views_(graph.coordinates.views.size()),
        alive_(graph.control.nodes.size()) {
    index(graph.control.body, {});
    while (!work_.empty()) {
      const NodeId id = work_.back();
      work_.pop_back();
      mark_needs_of(id);
    }
  }

  void sweep(Block& block) {
    std::erase_if(block, [this](NodeId id) { return !alive_[id.index]; });
    for (const NodeId id : block) {
      for (Block* inner : blocks_of(graph_[id])) sweep(*inner);
    }
  }

 private:
  bool has_effect(const Node& node) const {
    if (unused_ == UnusedLoads::Keep && view_of(node)) return true;
    if (const auto* loop = node.as<ops::For>()) return graph_.exprs[loop->step].range.low <= 0;
    if (const auto* load = node.as<ops::Load>()) return load->from.order != Order::Plain;
    if (const auto* opaque = node.as<ops::Opaque>()) return !opaque->effects.is_pure();
    return writes_view(node) || node.as<ops::Commit>() || node.as<ops::Await>() || node.as<ops::Barrier>() ||
           node.as<ops::Fence>() || node.as<ops::Assert>() || node.as<ops::Loop>();
  }

  void index(const Block& block, NodeId parent) {
    for (const NodeId id : block) {
      Node& node = graph_[id];
      parent_[id.index] = parent;
      for (const Expr result : results_of(node)) definer_[result.index] = id;
      if (const auto* op = node.as<ops::Assign>())
        previous_assign_[id.index] = std::exchange(last_assign_[op->variable.index], id);
      if (const auto* op = node.as<ops::Declare>()) declare_[op->buffer.index] = id;
      if (has_effect(node)) mark(id);
      for (const Block* inner : blocks_of(node)) index(*inner, id);
    }
  }

  void mark(NodeId id) {
    if (!id || alive_[id.index]) return;
    alive_[id.index] = true;
    work_.push_back(id);
  }

  void mark(Expr e) {
    const Expression& x = graph_.exprs[e];
    if (x.stage < Stage::Workgroup || seen_[e.index]) return;
    seen_[e.index] = true;
    mark(x.op == Op::Address ? declare_[x.payload] : definer_[e.index]);
    for (const Expr operand : x.operands()) mark(operand);
  }

  void mark_needs_of(NodeId id) {
    Node& node = graph_[id];
    mark(parent_[id.index]);
    mark(previous_assign_[id.index]);
    for_each_operand(node, [this](Expr& e) { mark(e); });
    if (const auto* read = node.as<ops::Read>()) mark(last_assign_[read->variable.index]);
    for (const ViewId view : views_of(node)) {
      if (seen_views_[view.index]) continue;
      seen_views_[view.index] = true;
      for_each_expr(graph_, view, [this](Expr e) { mark(e); });
      mark(declare_[graph_[view].buffer.index]);
    }
  }

  Graph& graph_;
  UnusedLoads unused_;
  std::vector<NodeId> parent_;
  std::vector<NodeId> previous_assign_;  // to the same variable
  std::vector<NodeId> last_assign_;
  std::vector<NodeId> declare_;
  std::vector<NodeId> definer_;
  std::vector<bool> seen_;
  std::vector<bool> seen_views_;
  std::vector<bool> alive_;
  std::vector<NodeId> work_;
};

}  // namespace

void remove_dead_nodes(Graph& graph) { remove_dead_nodes_with(graph, UnusedLoads::Remove); }

void remove_dead_nodes_with(Graph& graph, UnusedLoads unused) {
  Liveness(graph, unused).sweep(graph.control.body);
}

}  // namespace heddle
