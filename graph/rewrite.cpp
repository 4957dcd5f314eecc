#include "heddle/rewrite.hpp"

#include "coordinates/index.hpp"
#include "heddle/views.hpp"

namespace heddle {
namespace {

template <class Key>
Key look_up(const std::vector<Key>& table, Key key) {
  return key.index < table.size() ? table[key.index] : Key{};
}

template <class Key>
Key& slot(std::vector<Key>& table, Key key) {
  if (key.index >= table.size()) [[unlikely]]
    table.resize(2 * size_t{key.index} + 16);
  return table[key.index];
}

BufferId clone_buffer(Graph& graph, BufferId original, Rewriter& rewriter) {
  const BufferId copy = graph.coordinates.buffers.add(graph[original]);
  View view = graph[graph[original].view];
  view.buffer = copy;
  graph[copy].view = graph.coordinates.views.add(std::move(view));
  rewriter.replace(graph[original].view, graph[copy].view);
  return copy;
}

ViewId rebuilt_view(Graph& graph, ViewId original, ViewId parent, Rewriter& rewriter) {
  View view = graph[original];
  view.parent = parent;
  view.buffer = graph[parent].buffer;
  std::vector<Expr> extents = extents_of(graph, original);
  for (Expr& extent : extents) extent = rewriter(extent);
  auto how = graph[view.map].how;
  if (auto* slice = std::get_if<maps::Slice>(&how)) {
    for (Expr& start : slice->starts) start = rewriter(start);
  }
  return add_view(graph, std::move(view), extents, std::move(how));
}

}  // namespace

void Rewriter::replace(Expr from, Expr to) {
  if (exprs_.empty()) {
    exprs_.resize(graph_.exprs.size());
    known_exprs_.reserve(exprs_.size());
  }
  slot(exprs_, from) = to;
  known_exprs_.push_back(from);
}

void Rewriter::replace(ViewId from, ViewId to) {
  slot(views_, from) = to;
  known_views_.push_back(from);
}

void Rewriter::reset() {
  for (const Expr e : known_exprs_) exprs_[e.index] = {};
  for (const ViewId view : known_views_) views_[view.index] = {};
  known_exprs_.clear();
  known_views_.clear();
}

Expr Rewriter::rebuild(Expr e) {
  const auto rewritten = [this](Expr operand) { return operand ? (*this)(operand) : operand; };
  const auto [a, b, c] = graph_.exprs[e].operand;
  const Expr first = rewritten(a), second = rewritten(b), third = rewritten(c);
  Expr result = first == a && second == b && third == c ? e : graph_.exprs.rebuild(e, first, second, third);
  if (const Expression& x = graph_.exprs[e]; x.op == Op::Address) {
    // An address follows its buffer's view.
    const ViewId whole = graph_[BufferId{static_cast<uint32_t>(x.payload)}].view;
    if (const ViewId copy = look_up(views_, whole); copy && !graph_[copy].parent)
      result = graph_.address_of(graph_[copy].buffer);
  }
  if (rule_) result = rule_(result);
  replace(e, result);
  return result;
}

ViewId Rewriter::operator()(ViewId id) {
  if (const ViewId known = look_up(views_, id)) return known;
  if (!graph_[id].parent) return id;

  const ViewId parent = (*this)(graph_[id].parent);
  const IndexMap& map = graph_[graph_[id].map];
  bool changes = parent != graph_[id].parent;
  for (const DimensionId axis : map.from) changes |= (*this)(graph_[axis].size) != graph_[axis].size;
  if (const auto* slice = std::get_if<maps::Slice>(&map.how)) {
    for (const Expr start : slice->starts) changes |= (*this)(start) != start;
  }
  const ViewId result = changes ? rebuilt_view(graph_, id, parent, *this) : id;
  replace(id, result);
  return result;
}

void Rewriter::rewrite(NodeId id) {
  Node& node = graph_[id];
  for_each_operand(node, [this](Expr& operand) { operand = (*this)(operand); });
  if (Element* element = element_of(node)) element->view = (*this)(element->view);
  if (auto* load = node.as<ops::LoadTile>()) load->view = (*this)(load->view);
  if (auto* store = node.as<ops::StoreTile>()) store->view = (*this)(store->view);
  if (Selection* selection = selection_of(node)) selection->view = (*this)(selection->view);
  if (auto* copy = node.as<ops::Copy>()) copy->from.view = (*this)(copy->from.view);
  if (auto* copy = node.as<ops::CopyTile>()) {
    copy->to = (*this)(copy->to);
    copy->from = (*this)(copy->from);
  }
  if (auto* product = node.as<ops::WarpgroupMma>()) {
    if (product->a) product->a = (*this)(product->a);
    product->b = (*this)(product->b);
  }
}

void Rewriter::rewrite_kernel() {
  CoordinateGraph& coordinates = graph_.coordinates;
  for (const Buffer& buffer : coordinates.buffers) {
    if (!buffer.parameter) continue;
    IndexMap& map = coordinates.maps[graph_[buffer.view].map];
    for (const DimensionId axis : map.from) coordinates.dimensions[axis].size = (*this)(graph_[axis].size);
    for (Expr& stride : std::get<maps::Strided>(map.how).strides) stride = (*this)(stride);
  }
  for_each_node(graph_, graph_.control.body, [this](NodeId id) { rewrite(id); });
}

Block clone(Graph& graph, const Block& block, Rewriter& rewriter) {
  Block copies;
  copies.reserve(block.size());
  for (const NodeId original : block) {
    const NodeId id = graph.control.nodes.add(graph[original]);
    Node& copy = graph[id];
    for (Expr& result : results_of(copy)) {
      const Expr fresh = graph.exprs.fresh(graph.exprs.type(result), graph.exprs.shape(result));
      rewriter.replace(std::exchange(result, fresh), fresh);
    }
    if (auto* declare = copy.as<ops::Declare>())
      declare->buffer = clone_buffer(graph, declare->buffer, rewriter);
    // The blocks come first, because a loop's condition uses the values of its head.
    for (Block* inner : blocks_of(copy)) *inner = clone(graph, *inner, rewriter);
    rewriter.rewrite(id);
    copies.push_back(id);
  }
  return copies;
}

Block BlockWriter::nested(const std::function<void()>& write) {
  Block outer = std::exchange(block_, {});
  write();
  return std::exchange(block_, std::move(outer));
}

VariableId BlockWriter::variable(std::string name, Expr value) {
  const VariableId id =
      graph_.control.variables.add({std::move(name), graph_.exprs.type(value), graph_.exprs.shape(value)});
  assign(id, value);
  return id;
}

Expr BlockWriter::read(VariableId variable) {
  const Expr result = graph_.exprs.fresh(graph_[variable].type, graph_[variable].shape);
  emit(ops::Read{result, variable});
  return result;
}

}  // namespace heddle
