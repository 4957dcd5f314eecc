// The argument tracer. A node reads the parameters in its operands and, if it touches memory, the tensor's
// address and the parameters in the byte offset that walking its coordinate path gives. A tile access also
// reads what its bounds test does. Each derived argument then stands for those in its definition; they come
// before it, so one pass from the last parameter to the first reaches the fixed point.
#include <algorithm>
#include <bit>

#include "expression/displaced.hpp"
#include "heddle/arguments.hpp"
#include "heddle/views.hpp"

namespace heddle {
namespace {

using Parameters = std::vector<ParameterId>;

// The parameters under each expression, as a row of bits. Operands have lower ids than their users.
class ParameterSets {
 public:
  explicit ParameterSets(const Graph& graph)
      : pool_(graph.exprs), words_(graph.parameters.size() / 64 + 1), gathered_(words_) {}

  void add(ParameterId id) { gathered_[id.index / 64] |= uint64_t{1} << (id.index % 64); }
  void add(Expr e) {
    if (e.index * words_ >= rows_.size()) catch_up();
    for (size_t w = 0; w < words_; ++w) gathered_[w] |= rows_[e.index * words_ + w];
  }

  Parameters take() {
    found_.clear();
    for (uint32_t w = 0; w < words_; ++w) {
      for (uint64_t& bits = gathered_[w]; bits != 0; bits &= bits - 1)
        found_.push_back({64 * w + std::countr_zero(bits)});
    }
    return found_;
  }

 private:
  void catch_up() {
    auto i = static_cast<uint32_t>(rows_.size() / words_);
    rows_.resize(pool_.size() * words_);
    for (; i < pool_.size(); ++i) {
      const Expression& x = pool_[Expr{i}];
      uint64_t* row = &rows_[i * words_];
      if (x.op == Op::Parameter) row[x.payload / 64] |= uint64_t{1} << (x.payload % 64);
      for (const Expr operand : x.operands()) {
        for (size_t w = 0; w < words_; ++w) row[w] |= rows_[operand.index * words_ + w];
      }
    }
  }

  const ExprPool& pool_;
  size_t words_;
  std::vector<uint64_t> rows_;
  std::vector<uint64_t> gathered_;
  Parameters found_;
};

// An element a constant further along than another reads the same parameters, so one walk serves a whole
// tile.
class Offsets {
 public:
  explicit Offsets(Graph& graph) : graph_(graph), walks_(graph.coordinates.views.size()) {}

  // An offset that holds the same parameters as the element's.
  Expr like(const Element& element) {
    Walk& walk = walks_[element.view.index];
    const auto follows = [this](Expr index, Expr earlier) { return lies_further(index, earlier); };
    if (!walk.offset || !std::ranges::equal(element.indices, walk.element->indices, follows))
      walk = {&element, offset_of(graph_, element.view, element.indices)};
    return walk.offset;
  }

 private:
  struct Walk {
    const Element* element = nullptr;
    Expr offset;
  };

  bool lies_further(Expr index, Expr earlier) const {
    if (index == earlier) return true;
    const Displaced a = displaced(graph_.exprs, earlier);
    const Displaced b = displaced(graph_.exprs, index);
    return a.stem && a.stem == b.stem && a.distance >= 0 && b.distance > 0;
  }

  Graph& graph_;
  std::vector<Walk> walks_;  // the latest of each view
};

void add_tile_path(Graph& graph, ViewId view, ParameterSets& sets) {
  ExprPool& pool = graph.exprs;
  std::vector<Expr> indices;
  for (const Expr extent : extents_of(graph, view))
    indices.push_back(pool.apply(Op::Rem, pool.convert(pool.group(0), pool.type(extent)), extent));
  sets.add(offset_of(graph, view, indices));
  sets.add(is_inside(graph, view, indices));
}

Parameters trace(Graph& graph, const Node& node, ParameterSets& sets, Offsets& offsets) {
  for_each_operand(node, [&](Expr operand) { sets.add(operand); });
  for (const ViewId view : views_of(node)) {
    if (const ParameterId address = graph[graph[view].buffer].parameter) sets.add(address);
    if (const Element* element = element_of(node)) {
      sets.add(offsets.like(view == element->view ? *element : node.as<ops::Copy>()->from));
    } else {
      add_tile_path(graph, view, sets);
    }
  }
  return sets.take();
}

}  // namespace

ArgumentTrace::ArgumentTrace(Graph& graph)
    : read_by_(graph.control.nodes.size()),
      derived_from_(graph.parameters.size()),
      uses_(graph.parameters.size(), ArgumentUse::Never) {
  ParameterSets sets(graph);
  Offsets offsets(graph);
  for_each_node(graph, graph.control.body, [&](NodeId id) {
    read_by_[id.index] = trace(graph, graph[id], sets, offsets);
    for (const ParameterId parameter : read_by_[id.index]) uses_[parameter.index] = ArgumentUse::Device;
  });
  for (uint32_t i = graph.parameters.size(); i-- > 0;) {
    const Expr definition = graph[ParameterId{i}].definition;
    if (!definition) continue;
    sets.add(definition);
    derived_from_[i] = sets.take();
    if (uses_[i] == ArgumentUse::Never) continue;
    for (const ParameterId source : derived_from_[i])
      uses_[source.index] = std::max(uses_[source.index], ArgumentUse::Launch);
  }
}

std::vector<ParameterId> ArgumentTrace::referenced_by(NodeId node) const {
  std::vector<bool> reached(uses_.size());
  for (const ParameterId parameter : read_by(node)) reached[parameter.index] = true;
  Parameters found;
  for (auto i = static_cast<uint32_t>(reached.size()); i-- > 0;) {
    if (!reached[i]) continue;
    found.push_back({i});
    for (const ParameterId source : derived_from_[i]) reached[source.index] = true;
  }
  std::ranges::reverse(found);
  return found;
}

std::vector<ParameterId> ArgumentTrace::with_use(ArgumentUse use) const {
  Parameters found;
  for (uint32_t i = 0; i < uses_.size(); ++i) {
    if (uses_[i] == use) found.push_back({i});
  }
  return found;
}

}  // namespace heddle
