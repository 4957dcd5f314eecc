// A private buffer leaves memory if its address is never taken, and each access to it moves one of its own
// elements, at a constant place, with no guard. Each element that is touched becomes a variable. The Declare
// becomes their first assignments, so that they last as long as the buffer did.
#include "passes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "heddle/effects.hpp"
#include "heddle/views.hpp"

namespace heddle {
namespace {

bool is_private_array(const Buffer& buffer) {
  return buffer.space == Space::Private && needs_declare(buffer);
}

class Promoter {
 public:
  explicit Promoter(Graph& graph)
      : graph_(graph), pool_(graph.exprs), arrays_(graph.coordinates.buffers.size()) {}

  Remarks run() {
    for (Expr e{0}; e.index < pool_.size(); ++e.index) {
      if (pool_[e].op == Op::Address) arrays_[pool_[e].payload].stays = true;
    }
    for_each_node(graph_, graph_.control.body, [&](NodeId id) { note(id); });
    rewrite(graph_.control.body);
    return std::move(remarks_);
  }

 private:
  struct PrivateArray {
    bool stays = false;
    std::map<int64_t, std::vector<NodeId>> accesses;  // by offset
  };

  void note(NodeId id) {
    const Node& node = graph_[id];
    const Element* element = element_of(node);
    if (element == nullptr || !is_private_array(graph_[graph_[element->view].buffer])) return;
    const BufferId buffer = graph_[element->view].buffer;
    const auto* store = node.as<ops::Store>();
    const std::span<const Expr> values =
        store != nullptr ? std::span<const Expr>(store->values) : results_of(node);
    const std::optional<int64_t> offset =
        pool_.as_integer(offset_of(graph_, element->view, element->indices));
    const bool is_own_element =
        values.size() == 1 && pool_.type(values[0]) == graph_[graph_[buffer].view].element;
    if (offset && is_own_element && !element->guard &&
        pool_.is(is_inside(graph_, element->view, element->indices), 1)) {
      arrays_[buffer.index].accesses[*offset].push_back(id);
    } else {
      arrays_[buffer.index].stays = true;
    }
  }

  void rewrite(Block& block) {
    Block result;
    for (const NodeId id : block) {
      const auto* declare = graph_[id].as<ops::Declare>();
      if (declare != nullptr && is_private_array(graph_[declare->buffer]) &&
          !arrays_[declare->buffer.index].stays) {
        promote(declare->buffer, result);
        continue;
      }
      for (Block* inner : blocks_of(graph_[id])) rewrite(*inner);
      result.push_back(id);
    }
    block = std::move(result);
  }

  void promote(BufferId id, Block& to) {
    const Buffer& buffer = graph_[id];
    const Type type = graph_[buffer.view].element;
    for (const auto& [offset, accesses] : arrays_[id.index].accesses) {
      const VariableId variable =
          graph_.control.variables.add({fmt::format("{}_{}", buffer.name, offset / size_of(type)), type});
      to.push_back(graph_.add(ops::Assign{variable, pool_.constant({type, 0})}, buffer.place));
      for (const NodeId access : accesses) {
        Node& node = graph_[access];
        const auto* store = node.as<ops::Store>();
        node.operation = store != nullptr ? Operation(ops::Assign{variable, store->values[0]})
                                          : Operation(ops::Read{results_of(node)[0], variable});
      }
    }
    remarks_.push_back(
        {"promote_private", buffer.place, fmt::format("'{}' lives in registers", buffer.name)});
  }

  Graph& graph_;
  ExprPool& pool_;
  std::vector<PrivateArray> arrays_;  // by buffer
  Remarks remarks_;
};

}  // namespace

Remarks promote_private(Graph& graph) {
  if (std::ranges::none_of(graph.coordinates.buffers, is_private_array)) return {};
  return Promoter(graph).run();
}

}  // namespace heddle
