// The page's two graphs, and its tile layouts.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "cli/explain.hpp"
#include "cli/page.hpp"
#include "heddle/views.hpp"
#include "heddle/visitor.hpp"
#include "serialize/schema.hpp"
#include "text/printer.hpp"
#include "tiles/operands.hpp"
#include "tiles/plan.hpp"

namespace heddle::cli {
namespace {

using Row = std::vector<Json>;

template <class T>
std::vector<T> listed(const std::set<T>& items) {
  return {items.begin(), items.end()};
}

/// Rows of [source line, text, kind]. A node's kind stands on the one line that is its statement, and not on
/// those that name its operands or close its blocks.
Json control_of(const Graph& graph) {
  text::Printer printer(graph);
  const std::string printed = printer.run();
  struct Line {
    std::string_view text;
    NodeId node;
  };
  std::vector<Line> lines;
  std::map<NodeId, size_t> statements;
  auto stretch = printer.stretches().begin();
  for (std::string_view rest = printed; !rest.empty();) {
    const size_t at = printed.size() - rest.size();
    while (std::next(stretch) != printer.stretches().end() && std::next(stretch)->begin <= at) ++stretch;
    lines.push_back({take_line(rest), stretch->node});
    const auto [statement, is_new] = statements.try_emplace(stretch->node, lines.size() - 1);
    if (!lines[statement->second].text.ends_with('{')) statement->second = lines.size() - 1;
  }
  std::vector<Row> rows;
  for (size_t i = 1; i < lines.size(); ++i) {  // the first gives the format's version
    const auto [text, node] = lines[i];
    rows.push_back({node ? graph[node].place.line : graph.place.line, text,
                    node && statements[node] == i ? name_of(graph[node].operation) : ""});
  }
  return rows;
}

std::string_view symbol_of(Op op) {
  switch (op) {
    case Op::Add: return "+";
    case Op::Sub: return "-";
    case Op::Mul: return "*";
    case Op::Div: return "/";
    case Op::Rem: return "%";
    default: return {};
  }
}

/// The top of an expression; the whole may be exponentially long as text.
std::string sketch(AccessTrace& trace, Expr id, int depth = 0, bool is_operand = false) {
  constexpr int kShownDepth = 4;
  const ExprPool& pool = trace.graph().exprs;
  const Expression e = pool[id];
  if (e.op == Op::Constant) return to_string({e.type, e.payload});
  if (e.op == Op::Value) return fmt::format("[{}]", leaf_name(trace, id));
  if (e.operands().empty()) return leaf_name(trace, id);
  if (e.op == Op::Convert) return sketch(trace, e.operand[0], depth, is_operand);
  if (depth == kShownDepth) return "...";
  const std::string_view symbol = symbol_of(e.op);
  std::vector<std::string> operands;
  for (const Expr operand : e.operands())
    operands.push_back(sketch(trace, operand, depth + 1, !symbol.empty() && e.op != Op::Add));
  if (symbol.empty()) return fmt::format("{}({})", name_of(e.op), fmt::join(operands, ", "));
  const std::string text = fmt::format("{} {} {}", operands[0], symbol, operands[1]);
  return is_operand ? "(" + text + ")" : text;
}

std::vector<std::string> sketches(AccessTrace& trace, std::span<const Expr> exprs) {
  std::vector<std::string> texts;
  for (const Expr e : exprs) texts.push_back(sketch(trace, e));
  return texts;
}

/// The views that nodes touch, with their lines, and the parents of those. Each names its parent by position.
Json coordinates_of(Graph& graph) {
  AccessTrace trace(graph);
  std::map<ViewId, std::set<uint32_t>> lines;
  for (const Access& access : trace.accesses()) {
    lines[access.view].insert(graph[access.node].place.line);
    for (ViewId id = graph[access.view].parent; id && !lines.contains(id); id = graph[id].parent) lines[id];
  }
  std::map<ViewId, size_t> positions;
  for (const auto& [id, unused] : lines) positions.emplace(id, positions.size());
  std::vector<Json> views;
  for (const auto& [id, touched_on] : lines) {
    const View& view = graph[id];
    const Buffer& buffer = graph[view.buffer];
    const auto& how = graph[view.map].how;
    std::span<const Expr> numbers;
    if (const auto* strided = std::get_if<maps::Strided>(&how)) numbers = strided->strides;
    if (const auto* slice = std::get_if<maps::Slice>(&how)) numbers = slice->starts;
    const bool has_extents = buffer.extent == Buffer::Extent::Declared;
    views.push_back(
        Json()
            .set("name", view.name)
            .set("buffer", buffer.name)
            .set("space", yaml::names_of(buffer.space)[static_cast<size_t>(buffer.space)])
            .set("element", name_of(view.element))
            .set("parent", view.parent ? Json(positions[view.parent]) : Json::null())
            .set("axes", has_extents ? sketches(trace, extents_of(graph, id)) : std::vector<std::string>{"?"})
            .set("map", yaml::kind_of(how))
            .set("numbers", sketches(trace, numbers))
            .set("lines", listed(touched_on)));
  }
  return views;
}

/// Rows of [size, axis, stride].
Json digits_of(std::span<const Digit> digits) {
  std::vector<Row> rows;
  for (const Digit& digit : digits) rows.push_back({digit.size, digit.axis, digit.stride});
  return rows;
}

struct LayoutUse {
  Layout layout;
  Shape shape;
  std::set<uint32_t> lines;
  std::set<std::string> users;
};

std::vector<LayoutUse> distributions_in(const Graph& lowered) {
  std::vector<LayoutUse> uses;
  for (const IndexMap& map : lowered.coordinates.maps) {
    const auto* distribute = std::get_if<maps::Distribute>(&map.how);
    if (distribute == nullptr) continue;
    Shape shape;
    for (const DimensionId axis : map.to)
      shape.push_back(lowered.exprs.as_integer(lowered[axis].size).value_or(1));
    const auto is_same = [&](const LayoutUse& use) {
      return use.layout == distribute->layout && use.shape == shape;
    };
    if (std::ranges::none_of(uses, is_same)) uses.push_back({distribute->layout, shape});
  }
  return uses;
}

std::string user_name(const Graph& graph, const Node& node) {
  const ViewId view = view_of(node);
  return fmt::format("{}{}", name_of(node.operation), view ? " " + graph[graph[view].buffer].name : "");
}

}  // namespace

Json graphs_of(Graph graph) {
  const Json control = control_of(graph);
  return Json().set("control", control).set("views", coordinates_of(graph));
}

// The lowered graph holds every layout that was used, and the plan says whose they are.
Json layouts_of(const Graph& lowered, Graph tiled, const Target& target) {
  std::vector<LayoutUse> uses = distributions_in(lowered);
  if (uses.empty()) return Row{};
  const auto note = [&](const Layout& layout, const std::string& user, uint32_t line) {
    for (LayoutUse& use : uses) {
      if (use.layout != layout) continue;
      use.users.insert(user);
      use.lines.insert(line);
    }
  };
  const tiles::Plan plan = tiles::plan_layouts(tiled, target, tiles::spare_shared_bytes(tiled, target));
  for_each_node(tiled, tiled.control.body, [&](NodeId id) {
    const Node& node = tiled[id];
    if (const auto planned = plan.nodes.find(id); planned != plan.nodes.end() && !plan.spared.contains(id)) {
      for (const Layout& layout : planned->second) note(layout, user_name(tiled, node), node.place.line);
    }
    if (const auto* assign = node.as<ops::Assign>(); assign && plan.variables.contains(assign->variable))
      note(plan.variables.at(assign->variable), tiled[assign->variable].name, node.place.line);
  });
  std::vector<Json> layouts;
  layouts.reserve(uses.size());
  for (const LayoutUse& use : uses) {
    layouts.push_back(Json()
                          .set("shape", use.shape)
                          .set("threads", digits_of(use.layout.threads))
                          .set("registers", digits_of(use.layout.registers))
                          .set("lines", listed(use.lines))
                          .set("users", listed(use.users)));
  }
  return layouts;
}

}  // namespace heddle::cli
