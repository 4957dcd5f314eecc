#include "heddle/graph.hpp"

namespace heddle {
namespace {

// The accessors change nothing, so each serves constant nodes too.
Node& writable(const Node& node) { return const_cast<Node&>(node); }

template <class Visit>
struct OperandVisitor {
  const Visit& visit;

  void all(std::vector<Expr>& operands) const {
    for (Expr& operand : operands) visit(operand);
  }
  void element(Element& element) const {
    all(element.indices);
    if (element.guard) visit(element.guard);
  }

  void operator()(ops::Read&) const {}
  void operator()(ops::Assign& op) const { visit(op.value); }
  void operator()(ops::Load& op) const { element(op.from); }
  void operator()(ops::Store& op) const {
    all(op.values);
    element(op.to);
  }
  void operator()(ops::Atomic& op) const {
    element(op.at);
    if (op.expected) visit(op.expected);
    visit(op.operand);
  }
  void operator()(ops::Declare&) const {}
  void operator()(ops::LoadTile&) const {}
  void operator()(ops::StoreTile& op) const { visit(op.value); }
  void operator()(ops::Gather& op) const {
    all(op.from.indices);
    visit(op.otherwise);
  }
  void operator()(ops::Scatter& op) const {
    visit(op.value);
    all(op.to.indices);
  }
  void operator()(ops::AtomicTile& op) const {
    all(op.at.indices);
    visit(op.operand);
  }
  void operator()(ops::Collect& op) const { visit(op.value); }
  void operator()(ops::Take& op) const {
    visit(op.tile);
    all(op.indices);
  }
  void operator()(ops::Scan& op) const { visit(op.tile); }
  void operator()(ops::Reduce& op) const { visit(op.tile); }
  void operator()(ops::MatMul& op) const {
    visit(op.a);
    visit(op.b);
    if (op.a_scale) visit(op.a_scale);
    if (op.b_scale) visit(op.b_scale);
  }
  void operator()(ops::If& op) const { visit(op.condition); }
  void operator()(ops::For& op) const {
    visit(op.begin);
    visit(op.end);
    visit(op.step);
  }
  void operator()(ops::Loop& op) const { visit(op.condition); }
  void operator()(ops::Independent&) const {}
  void operator()(ops::Assert& op) const { visit(op.condition); }
  void operator()(ops::Barrier&) const {}
  void operator()(ops::Fence&) const {}
  void operator()(ops::Wave& op) const {
    if (op.value) visit(op.value);
    if (op.lane) visit(op.lane);
  }
  void operator()(ops::Opaque& op) const { all(op.operands); }
  void operator()(ops::Shuffle& op) const {
    visit(op.value);
    visit(op.lane);
  }
  void operator()(ops::Ballot& op) const { visit(op.condition); }
  void operator()(ops::Mma& op) const {
    all(op.a);
    all(op.b);
    all(op.c);
  }
  void operator()(ops::Copy& op) const {
    element(op.to);
    element(op.from);
  }
  void operator()(ops::CopyTile& op) const {
    if (op.guard) visit(op.guard);
  }
  void operator()(ops::Commit&) const {}
  void operator()(ops::Await&) const {}
  void operator()(ops::LoadMatrices& op) const { element(op.row); }
  void operator()(ops::WarpgroupMma& op) const {
    all(op.a_words);
    all(op.c);
  }
};

}  // namespace

Expr Graph::threads_along(uint32_t axis) {
  return has_fixed_threads() ? exprs.integer(i32, threads[axis]) : exprs.threads(axis, threads[axis]);
}

Expr Graph::address_of(BufferId buffer) {
  const Buffer& of = (*this)[buffer];
  if (of.parameter) return value_of(of.parameter);
  if (of.extent == Buffer::Extent::WholeSpace) return exprs.integer(address_type(of.space), 0);
  return exprs.address(buffer, address_type(of.space), of.alignment);
}

Expr Graph::flat_thread() {
  Expr flat = exprs.thread(2, threads[2]);
  for (const uint32_t axis : {1, 0}) {
    const Expr rows = exprs.mul(flat, threads_along(axis));
    flat = exprs.add(rows, exprs.thread(axis, threads[axis]));
  }
  return flat;
}

std::span<Expr> results_of(Node& node) {
  return std::visit(
      [](auto& op) -> std::span<Expr> {
        if constexpr (requires { op.results; }) {
          return op.results;
        } else if constexpr (requires { op.result; }) {
          return {&op.result, 1};
        } else if constexpr (requires { op.counter; }) {
          return {&op.counter, 1};
        } else {
          return {};
        }
      },
      node.operation);
}

std::span<const Expr> results_of(const Node& node) { return results_of(writable(node)); }

Element* element_of(Node& node) {
  if (auto* op = node.as<ops::Load>()) return &op->from;
  if (auto* op = node.as<ops::Store>()) return &op->to;
  if (auto* op = node.as<ops::Atomic>()) return &op->at;
  if (auto* op = node.as<ops::Copy>()) return &op->to;
  if (auto* op = node.as<ops::LoadMatrices>()) return &op->row;
  return nullptr;
}

const Element* element_of(const Node& node) { return element_of(writable(node)); }

Selection* selection_of(Node& node) {
  if (auto* op = node.as<ops::Gather>()) return &op->from;
  if (auto* op = node.as<ops::Scatter>()) return &op->to;
  if (auto* op = node.as<ops::AtomicTile>()) return &op->at;
  return nullptr;
}

const Selection* selection_of(const Node& node) { return selection_of(writable(node)); }

ViewId view_of(const Node& node) {
  if (const Element* element = element_of(node)) return element->view;
  if (const auto* op = node.as<ops::LoadTile>()) return op->view;
  if (const auto* op = node.as<ops::StoreTile>()) return op->view;
  if (const Selection* selection = selection_of(node)) return selection->view;
  if (const auto* op = node.as<ops::CopyTile>()) return op->to;
  if (const auto* op = node.as<ops::WarpgroupMma>()) return op->b;
  return {};
}

ViewId source_of(const Node& node) {
  if (const auto* op = node.as<ops::Copy>()) return op->from.view;
  if (const auto* op = node.as<ops::CopyTile>()) return op->from;
  if (const auto* op = node.as<ops::WarpgroupMma>()) return op->a;
  return {};
}

NodeViews views_of(const Node& node) { return {{source_of(node), view_of(node)}}; }

void for_each_operand(Node& node, const std::function<void(Expr&)>& visit) {
  std::visit(OperandVisitor<std::function<void(Expr&)>>{visit}, node.operation);
}

void for_each_operand(const Node& node, const std::function<void(Expr)>& visit) {
  std::visit(OperandVisitor<std::function<void(Expr)>>{visit}, writable(node).operation);
}

void for_each_node(const Graph& graph, const Block& block, const std::function<void(NodeId)>& visit) {
  for (const NodeId id : block) {
    visit(id);
    for (const Block* inner : blocks_of(graph[id])) for_each_node(graph, *inner, visit);
  }
}

}  // namespace heddle
