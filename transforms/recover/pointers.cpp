// An access whose address has a root moves to the root's buffer, and its index becomes the address less the
// root. That is exact in wrapping arithmetic whatever the root is. The root is taken out of sums and selects
// rather than subtracted, and a variable that holds such an address gets a twin that holds the index. What
// only computed the addresses is then dead.
#include <fmt/format.h>

#include <map>
#include <utility>

#include "dead_nodes.hpp"
#include "heddle/views.hpp"
#include "recover/origins.hpp"
#include "recover/recover.hpp"

namespace heddle {
namespace {

using recover::Origin;

class PointerRecovery {
 public:
  explicit PointerRecovery(Graph& graph)
      : graph_(graph),
        pool_(graph.exprs),
        origins_(graph),
        indices_(graph.exprs.size()),
        twins_(graph.control.variables.size()) {}

  Remarks run() {
    visit(graph_.control.body);
    return std::move(remarks_);
  }

 private:
  static Type index_type(const Origin& root) { return address_type(root.space) == u32 ? i32 : i64; }

  void visit(Block& block) {
    for (const NodeId id : std::exchange(block, {})) {
      block.push_back(id);
      Node& node = graph_[id];
      for (Block* inner : blocks_of(node)) visit(*inner);
      if (const auto* assign = node.as<ops::Assign>()) {
        const Origin root = origins_.of(assign->variable);
        if (!root.is_rooted()) continue;
        block.push_back(
            graph_.add(ops::Assign{twin_of(assign->variable), index_from(root, assign->value)}, node.place));
      } else if (const auto* read = node.as<ops::Read>()) {
        const Origin root = origins_.of(read->variable);
        if (!root.is_rooted()) continue;
        const Expr index = indices_[read->result.index] = pool_.fresh(index_type(root));
        block.push_back(graph_.add(ops::Read{index, twin_of(read->variable)}, node.place));
      } else if (recover::conversion_of(node)) {
        convert(*node.as<ops::Opaque>());
      } else if (const auto root = origins_.root_of(node)) {
        Element& element = *element_of(node);
        element.indices[0] = index_from(*root, element.indices[0]);
        element.view = graph_[buffer_of(*root)].view;
        if (root->space != Space::Global) element.hints.clear();
      }
    }
  }

  void convert(const ops::Opaque& cvta) {
    Origin root = origins_.of(cvta.results[0]);
    if (!root.is_rooted()) return;
    const Expr from = cvta.operands[0];
    indices_[cvta.results[0].index] = root.buffer ? index_of(from) : pool_.convert(from, index_type(root));
  }

  VariableId twin_of(VariableId variable) {
    VariableId& twin = twins_[variable.index];
    if (!twin)
      twin = graph_.control.variables.add({graph_[variable].name, index_type(origins_.of(variable))});
    return twin;
  }

  BufferId buffer_of(const Origin& root) {
    if (root.buffer) return root.buffer;
    if (!root.parameter) return whole_space(root.space);
    Parameter& parameter = graph_[root.parameter];
    if (!parameter.tensor) {
      parameter.tensor =
          add_bytes(graph_, parameter.name, Space::Global, Buffer::Extent::Unknown, 0, parameter.place);
      graph_[parameter.tensor].parameter = root.parameter;
      remarks_.push_back(
          {"recover_pointers", parameter.place, fmt::format("'{}' is a pointer", parameter.name)});
    }
    return parameter.tensor;
  }

  BufferId whole_space(Space space) {
    BufferId& whole = whole_spaces_[space];
    for (uint32_t i = 0; !whole && i < graph_.coordinates.buffers.size(); ++i) {
      const Buffer& buffer = graph_[BufferId{i}];
      if (buffer.space == space && buffer.extent == Buffer::Extent::WholeSpace) whole = {i};
    }
    const char* name = space == Space::Shared    ? "all_shared"
                       : space == Space::Private ? "all_private"
                                                 : "all_constant";
    if (!whole) whole = add_bytes(graph_, name, space, Buffer::Extent::WholeSpace);
    return whole;
  }

  Expr base_of(const Origin& root) {
    if (!root.parameter && !root.buffer) return pool_.integer(index_type(root), 0);
    return pool_.convert(root.buffer ? graph_.address_of(root.buffer) : graph_.value_of(root.parameter),
                         index_type(root));
  }

  /// For an address that is null, or has this root or one within it.
  Expr index_from(const Origin& root, Expr address) {
    const Origin own = origins_.of(address);
    if (own == root) return index_of(address);
    if (!own.is_rooted()) return pool_.sub(pool_.convert(address, index_type(root)), base_of(root));
    return pool_.add(base_of(own), index_of(address));
  }

  /// From the address's own root.
  Expr index_of(Expr address) {
    if (!indices_[address.index]) indices_[address.index] = without_root(address);
    return indices_[address.index];
  }

  Expr without_root(Expr address) {
    const Origin root = origins_.of(address);
    const Expression x = pool_[address];
    const auto [a, b, c] = x.operand;
    const auto as_index = [&](Expr e) { return pool_.convert(e, index_type(root)); };
    switch (x.op) {
      case Op::Convert: return index_of(a);
      case Op::Add:
        return origins_.of(a) == root ? pool_.add(index_of(a), as_index(b))
                                      : pool_.add(as_index(a), index_of(b));
      case Op::Sub: return pool_.sub(index_of(a), as_index(b));
      case Op::Select: {
        const Expr chosen = index_from(root, b);
        return pool_.select(a, chosen, index_from(root, c));
      }
      default: return pool_.sub(as_index(address), base_of(root));
    }
  }

  Graph& graph_;
  ExprPool& pool_;
  recover::Origins origins_;
  std::vector<Expr> indices_;
  std::vector<VariableId> twins_;
  std::map<Space, BufferId> whole_spaces_;
  Remarks remarks_;
};

}  // namespace

Remarks recover_pointers(Graph& graph) {
  forward_variables(graph);
  Remarks remarks = PointerRecovery(graph).run();
  remove_dead_nodes(graph);
  return remarks;
}

}  // namespace heddle
