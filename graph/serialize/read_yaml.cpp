// An item's id is its position in its table, so labels may be used before they are defined. Expressions are
// the exception: the pool checks and folds each as it is built, and needs its operands first.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_map>

#include "builder/names.hpp"
#include "heddle/serialize.hpp"
#include "heddle/verify.hpp"
#include "heddle/views.hpp"
#include "serialize/codec.hpp"
#include "serialize/document.hpp"
#include "verify/violation.hpp"

namespace heddle {
namespace yaml {
namespace {

template <class Key>
struct Labels {
  std::string_view table = "expressions";
  std::unordered_map<std::string_view, Key> ids;
  std::span<const Tree> entries;
};

class Reader : public Decoder<Reader> {
 public:
  explicit Reader(const std::string& file) : Decoder(file) {}

  Graph read(const Tree& tree) {
    Fields root(*this, tree);
    for_each_table(graph_, [&]<class Key, class Item>(const char* key, auto, Table<Key, Item>& table) {
      labels<Key>() = {.table = key, .entries = entries_of(root.find(key))};
      for (const Tree& entry : labels<Key>().entries) define(entry, table.add({}));
    });
    root("threads", graph_.threads);  // the range of a thread's index depends on it
    for (uint32_t i = 0; i < graph_.coordinates.buffers.size(); ++i)  // and an address on its buffer
      decode(labels<BufferId>().entries[i], graph_[BufferId{i}]);
    for (const Tree& entry : entries_of(root.find("expressions"))) define(entry, read_expression(entry));
    for_each_table(graph_, [&]<class Key, class Item>(auto, auto, Table<Key, Item>& table) {
      for (uint32_t i = 0; i < table.size(); ++i) decode(labels<Key>().entries[i], table[Key{i}]);
    });
    kernel_fields(root, graph_);
    root.finish();
    check(tree);
    check_name(root.need("name"), graph_.name);
    for (uint32_t i = 0; !graph_.foreign && i < graph_.parameters.size(); ++i) {
      check_name(labels<ParameterId>().entries[i], graph_.parameters[{i}].name);
    }
    return std::move(graph_);
  }

 private:
  friend Decoder;
  using Decoder::decode;

  std::span<const Tree> entries_of(const Tree* table) const {
    if (table == nullptr) return {};
    expect(*table, Tree::Kind::Map, "a map");
    return table->items;
  }

  template <class Key>
  Labels<Key>& labels() {
    return std::get<Labels<Key>>(labels_);
  }
  template <class Key>
  void define(const Tree& entry, Key id) {
    if (!labels<Key>().ids.emplace(entry.key, id).second) fail(entry, "'{}' is defined twice", entry.key);
  }

  template <class Tag>
  void decode(const Tree& tree, Id<Tag>& id) {
    const Labels<Id<Tag>>& own = labels<Id<Tag>>();
    const auto found = own.ids.find(text_of(tree));
    if (found == own.ids.end()) {
      fail(tree, "'{}' is not among the {}{}", tree.text, own.table,
           std::is_same_v<Id<Tag>, Expr> ? ", or comes after an expression that uses it" : "");
    }
    id = found->second;
  }
  Expr read_leaf(Fields& io, Op op, Type type, const Shape& shape) {
    ExprPool& pool = graph_.exprs;
    switch (op) {
      case Op::Constant: return pool.constant(read_constant(io, type));
      case Op::Parameter: return pool.parameter(as<ParameterId>(io.need("parameter")), type);
      case Op::Value: return pool.fresh(type, shape);
      case Op::Address: {
        const auto buffer = as<BufferId>(io.need("buffer"));
        return pool.address(buffer, address_type(graph_[buffer].space),
                            std::max(graph_[buffer].alignment, 1U));
      }
      case Op::Iota: return pool.iota(shape.empty() ? 0 : shape[0]);
      default: break;
    }
    const auto axis = static_cast<uint32_t>(choose(io.need("axis"), {"0", "1", "2"}));
    const uint32_t most = std::clamp(graph_.threads[axis], 1U, kMaxThreads);
    if (op == Op::Thread) return pool.thread(axis, most);
    if (op == Op::Threads) return pool.threads(axis, most);
    return op == Op::Group ? pool.group(axis) : pool.groups(axis);
  }

  Expr read_application(Fields& io, Op op, Type type, const Shape& shape) {
    ExprPool& pool = graph_.exprs;
    const Tree& list = io.need("operands");
    auto operands = as<std::vector<Expr>>(list);
    if (operands.size() != arity_of(op)) {
      fail(list, "{} takes {} operands, not {}", name_of(op), arity_of(op), operands.size());
    }
    operands.resize(3);
    switch (op) {
      case Op::Convert: return pool.convert(operands[0], type);
      case Op::Bitcast: return pool.bitcast(operands[0], type);
      case Op::Pack: return pool.pack(operands[0]);
      case Op::Unpack: return pool.unpack(operands[0], type);
      case Op::Broadcast: return pool.broadcast(operands[0], shape);
      case Op::Reshape: return pool.reshape(operands[0], shape);
      default: return pool.apply(op, operands[0], operands[1], operands[2]);
    }
  }

  Expr read_expression(const Tree& entry) {
    Fields io(*this, entry);
    const auto op = as<Op>(io.need("op"));
    const auto type = as<Type>(io.need("type"));
    Shape shape;
    io("shape", shape, Shape{});
    const Expr e = blaming(entry, [&] {
      return arity_of(op) == 0 ? read_leaf(io, op, type, shape) : read_application(io, op, type, shape);
    });
    io.finish();
    if (graph_.exprs.type(e) != type || graph_.exprs.shape(e) != shape) {
      fail(entry, "'{}' has the type {} and the shape [{}], which is not what it says", entry.key,
           name_of(graph_.exprs.type(e)), fmt::join(graph_.exprs.shape(e), ", "));
    }
    return e;
  }

  void check(const Tree& root) {
    try {
      verify(graph_);
    } catch (const Violation& violation) {
      const auto entry_of =
          Overloaded{[&](std::monostate) { return &root; },
                     [&]<class Tag>(Id<Tag> id) { return &labels<Id<Tag>>().entries[id.index]; }};
      fail(*std::visit(entry_of, violation.subject()), "{}", violation.message());
    }
    for (uint32_t i = 0; i < graph_.coordinates.views.size(); ++i) {
      blaming(labels<ViewId>().entries[i], [&] { check_strides({i}); });
    }
  }

  /// These names become symbols and the names of files.
  void check_name(const Tree& at, std::string_view name) const {
    if (!(graph_.foreign ? builder::is_symbol(name) : builder::is_identifier(name))) {
      fail(at, "'{}' is not a name: a letter or '_', then letters, digits and '_'", name);
    }
  }

  /// The verifier cannot, because a walk adds expressions.
  void check_strides(ViewId id) {
    const View& view = graph_[id];
    const MapKind& how = graph_[view.map].how;
    if (std::holds_alternative<maps::Reshape>(how)) strides_of(graph_, id);
    if (std::holds_alternative<maps::Reinterpret>(how) &&
        !graph_.exprs.is(strides_of(graph_, view.parent).steps.back(),
                         size_of(graph_[view.parent].element))) {
      throw Error("a reinterpreted axis must have a stride of 1");
    }
  }

  Graph graph_;
  PerId<Labels> labels_;
};

}  // namespace

std::optional<Scalar> parse_scalar(Type type, std::string_view text) {
  if (type == boolean) {
    if (text == "true" || text == "false") return Scalar{type, text == "true"};
  } else if (is_float(type)) {
    if (const auto number = parse_number<double>(text)) return Scalar::of_float(type, *number);
  } else if (is_signed(type)) {
    const auto number = parse_number<int64_t>(text);
    if (number && Scalar::of_integer(type, *number).as_integer() == *number) {
      return Scalar::of_integer(type, *number);
    }
  } else if (const auto number = parse_number<uint64_t>(text); number && *number <= mask_of(type)) {
    return Scalar{type, *number};
  }
  return std::nullopt;
}

}  // namespace yaml

Graph from_yaml(std::string_view text, const std::string& file) {
  const yaml::Document document(yaml::kGraph, text, file);
  Graph graph = yaml::Reader(file).read(document.body());
  document.check_sum();  // last, so that one who edits a graph learns of the slips first
  return graph;
}

}  // namespace heddle
