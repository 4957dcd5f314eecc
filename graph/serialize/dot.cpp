// The labels of the drawing. topology.cpp has its shape.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "heddle/serialize.hpp"
#include "serialize/schema.hpp"
#include "topology.hpp"

namespace heddle {
namespace {

/// A label shows the top of an expression. The whole may be exponentially long as text.
constexpr int kShownDepth = 3;

class Labeller {
 public:
  explicit Labeller(const Graph& graph) : graph_(graph), map_names_(graph.coordinates.maps.size()) {
    for (const View& view : graph.coordinates.views) map_names_[view.map.index] = view.name;
  }

  std::string node(NodeId id) const {
    const Node& node = graph_[id];
    std::string label = results_of(node).empty() ? "" : list(results_of(node)) + " = ";
    label += name_of(node.operation);
    const std::string detail = std::visit([&](const auto& op) { return detail_of(op); }, node.operation);
    if (!detail.empty()) label += " " + detail;
    for (const ViewId view : views_of(node)) label += " " + graph_[graph_[view].buffer].name;
    if (const Element* element = element_of(node); element != nullptr && element->order != Order::Plain)
      label += fmt::format(" {}({})", enumerator(element->order), enumerator(element->scope));
    if (const Selection* selection = selection_of(node); selection != nullptr && !selection->axes.empty())
      label += fmt::format(" along {}", fmt::join(selection->axes, ", "));
    for_each_operand(node, [&](Expr operand) { label += "\n" + spell(operand); });
    return node.place.line == 0 ? label : fmt::format("{}\nline {}", label, node.place.line);
  }

  std::string block(NodeId owner, uint32_t number) const {
    if (owner && graph_[owner].as<ops::If>()) return number == 0 ? "then" : "else";
    if (owner && graph_[owner].as<ops::Loop>()) return number == 0 ? "head" : "tail";
    return "body";
  }

  std::string dimension(DimensionId id) const {
    const Dimension& dimension = graph_[id];
    return enumerator(dimension.kind) + (dimension.size ? "\n" + spell(dimension.size) : "");
  }

  std::string map(MapId id) const {
    const auto& how = graph_[id].how;
    const std::string& name = map_names_[id.index];
    std::string label = fmt::format("{}{}{}", name, name.empty() ? "" : ": ", yaml::kind_of(how));
    if (const auto* strided = std::get_if<maps::Strided>(&how)) label += "\n" + list(strided->strides);
    if (const auto* slice = std::get_if<maps::Slice>(&how)) label += "\n" + list(slice->starts);
    return label;
  }

 private:
  static std::string enumerator(auto value) {
    return std::string(yaml::names_of(value)[static_cast<size_t>(value)]);
  }

  static std::string detail_of(const ops::Wave& op) {
    const bool combines = op.kind == ops::Wave::Kind::Reduce || op.kind == ops::Wave::Kind::Scan;
    return enumerator(op.kind) + (combines ? " " + enumerator(op.op) : "");
  }
  static std::string detail_of(const ops::Reduce& op) {
    return enumerator(op.op) + (op.axis == ops::Reduce::kAllAxes ? "" : fmt::format(" along {}", op.axis));
  }
  static std::string detail_of(const ops::Scan& op) { return fmt::format("along {}", op.axis); }
  static std::string detail_of(const ops::Fence& op) {
    return enumerator(op.scope) + (op.sequential ? " sequential" : "") + (op.collective ? " collective" : "");
  }

  template <class Kind>
  std::string detail_of(const Kind& op) const {
    if constexpr (requires { op.variable; }) return graph_[op.variable].name;
    if constexpr (requires { op.buffer; }) return graph_[op.buffer].name;
    if constexpr (requires { op.op; }) return enumerator(op.op);
    if constexpr (requires { op.text; }) return op.text;
    if constexpr (requires { op.scope; }) return enumerator(op.scope);
    if constexpr (requires { op.pending; }) return std::to_string(op.pending);
    if constexpr (requires { op.route; }) return enumerator(op.route);
    if constexpr (requires { op.mode; }) return std::string(enumerator(op.mode));
    return "";
  }

  std::string list(std::span<const Expr> exprs, int depth = 0) const {
    std::string text;
    for (const Expr e : exprs) text += (text.empty() ? "" : ", ") + spell(e, depth);
    return text;
  }

  std::string spell(Expr id, int depth = 0) const {
    const Expression& e = graph_.exprs[id];
    switch (e.op) {
      case Op::Constant: return to_string({e.type, e.payload});
      case Op::Parameter: return graph_[ParameterId{static_cast<uint32_t>(e.payload)}].name;
      case Op::Thread:
      case Op::Group:
      case Op::Groups:
      case Op::Threads: return fmt::format("{}.{}", name_of(e.op), "xyz"[e.payload]);
      case Op::Address:
        return fmt::format("address({})", graph_[BufferId{static_cast<uint32_t>(e.payload)}].name);
      case Op::Value: return fmt::format("%{}", e.payload);
      case Op::Iota: return fmt::format("iota({})", e.payload);
      default: break;
    }
    return fmt::format("{}({})", e.op == Op::Convert ? name_of(e.type) : name_of(e.op),
                       depth == kShownDepth ? "..." : list(e.operands(), depth + 1));
  }

  const Graph& graph_;
  std::vector<std::string> map_names_;
};

}  // namespace

std::string to_dot(const Graph& graph) {
  const Labeller labeller(graph);
  return write_dot(
      graph, {std::bind_front(&Labeller::node, &labeller), std::bind_front(&Labeller::block, &labeller),
              std::bind_front(&Labeller::dimension, &labeller), std::bind_front(&Labeller::map, &labeller)});
}

}  // namespace heddle
