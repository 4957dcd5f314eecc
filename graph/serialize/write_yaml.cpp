// Items get their labels in the order in which they are first named, starting from the parameters and the
// kernel's body. So the text leaves out what transforms left behind, and does not depend on any id.
#include <fmt/format.h>

#include "heddle/serialize.hpp"
#include "serialize/codec.hpp"
#include "serialize/document.hpp"

namespace heddle {
namespace yaml {
namespace {

template <class Key>
struct Labels {
  std::string_view prefix = "e";
  std::vector<uint32_t> numbers;  // by id, from 1; 0 until it is named
  std::vector<Key> named;
  Tree entries{Tree::Kind::Map};

  bool has(Key key) const { return numbers[key.index] != 0; }
  std::string of(Key key) {
    if (!has(key)) {
      named.push_back(key);
      numbers[key.index] = named.size();
    }
    return fmt::format("{}{}", prefix, numbers[key.index] - 1);
  }
};

class Writer : public Encoder<Writer> {
 public:
  explicit Writer(const Graph& graph) : graph_(graph) {
    labels<Expr>().numbers.resize(graph.exprs.size());
    for_each_table(graph,
                   [&]<class Key, class Item>(auto, std::string_view prefix, const Table<Key, Item>& table) {
                     labels<Key>().prefix = prefix;
                     labels<Key>().numbers.resize(table.size());
                   });
  }

  Tree write() {
    for (uint32_t i = 0; i < graph_.parameters.size(); ++i) labels<ParameterId>().of({i});
    for_each_node(graph_, graph_.control.body, [&](NodeId id) { labels<NodeId>().of(id); });
    Fields root{*this};
    kernel_fields(root, graph_);
    write_named();
    for (uint32_t i = 0; i < graph_.coordinates.maps.size(); ++i) {
      if (std::holds_alternative<maps::Distribute>(graph_[MapId{i}].how)) labels<MapId>().of({i});
    }
    write_named();
    for_each_table(graph_, [&]<class Key, class Item>(const char* key, auto, const Table<Key, Item>&) {
      root.tree.add(key, std::move(labels<Key>().entries));
    });
    root.tree.add("expressions", std::move(labels<Expr>().entries));
    return std::move(root.tree);
  }

 private:
  friend Encoder;
  using Encoder::encode;

  template <class Key>
  Labels<Key>& labels() {
    return std::get<Labels<Key>>(labels_);
  }

  /// Writes the items that have labels, and those that they name in turn.
  void write_named() {
    for (bool more = true; std::exchange(more, false);) {
      for_each_table(graph_, [&]<class Key, class Item>(auto, auto, const Table<Key, Item>& table) {
        Labels<Key>& own = labels<Key>();
        while (own.entries.items.size() < own.named.size()) {
          const Key key = own.named[own.entries.items.size()];
          own.entries.add(own.of(key), encode(table[key]));
          more = true;
        }
      });
    }
  }

  template <class Tag>
  Tree encode(const Id<Tag>& id) {
    return scalar(labels<Id<Tag>>().of(id));
  }

  Tree encode(const Expr& e) {
    write_expression(e);
    return scalar(labels<Expr>().of(e));
  }

  /// After its operands.
  void write_expression(Expr e) {
    if (labels<Expr>().has(e)) return;
    for (const Expr operand : graph_.exprs[e].operands()) write_expression(operand);
    add_expression(e);
  }

  // Out of line, to keep the recursion's frames small.
  [[gnu::noinline]] void add_expression(Expr id) {
    const Expression& e = graph_.exprs[id];
    Fields io{*this};
    io("op", e.op);
    io("type", e.type);
    io("shape", graph_.exprs.shape(id), Shape{});
    if (e.op == Op::Constant) io.constant({e.type, e.payload});
    if (e.op == Op::Parameter) io("parameter", ParameterId{static_cast<uint32_t>(e.payload)});
    if (e.op == Op::Address) io("buffer", BufferId{static_cast<uint32_t>(e.payload)});
    if (e.op >= Op::Thread && e.op <= Op::Threads) io("axis", e.payload);
    if (arity_of(e.op) != 0) io("operands", e.operands());
    labels<Expr>().entries.add(labels<Expr>().of(id), std::move(io.tree));
  }

  const Graph& graph_;
  PerId<Labels> labels_;
};

}  // namespace
}  // namespace yaml

std::string to_yaml(const Graph& graph) {
  return yaml::write_document(yaml::kGraph, yaml::Writer(graph).write());
}

}  // namespace heddle
