#include "verify/rules.hpp"

#include <fmt/format.h>

#include <charconv>

#include "heddle/effects.hpp"

namespace heddle::rules {
namespace {

std::string for_writing(const Graph& graph, const Element& element) {
  const Buffer& buffer = graph[graph[element.view].buffer];
  return buffer.space == Space::Constant ? fmt::format("'{}' is constant", buffer.name) : "";
}

}  // namespace

bool holds_raw_bytes(const Graph& graph, ViewId view) {
  const Buffer& buffer = graph[graph[view].buffer];
  const bool is_authors =
      buffer.extent == Buffer::Extent::Declared && (buffer.parameter || needs_declare(buffer));
  return graph[view].element == u8 && (graph.foreign || !is_authors);
}

bool is_tile_statement(const Graph& graph, const Node& node) {
  if (const auto* assign = node.as<ops::Assign>()) return graph.exprs[assign->value].is_tile();
  if (const auto* take = node.as<ops::Take>()) return graph.exprs[take->result].is_tile();
  return node.as<ops::LoadTile>() || node.as<ops::StoreTile>() || selection_of(node) != nullptr ||
         node.as<ops::Collect>() || node.as<ops::Scan>() || node.as<ops::Reduce>() ||
         node.as<ops::MatMul>() || node.as<ops::CopyTile>();
}

bool has_uniform_scalars(const Graph& graph, const Uniformity& uniformity, const Node& node) {
  if (const auto* take = node.as<ops::Take>(); take != nullptr && !graph.exprs[take->result].is_tile())
    return uniformity.of(take->tile) <= Stage::Workgroup;
  if (node.as<ops::Collect>()) return true;
  bool uniform = true;
  for (const ViewId view : views_of(node)) uniform &= uniformity.of(view) <= Stage::Workgroup;
  for_each_operand(node, [&](Expr e) { uniform &= uniformity.of(e) <= Stage::Workgroup; });
  return uniform;
}

std::string for_load(const Element& from) {
  return from.order >= Order::Release ? "a load cannot release" : "";
}

std::string for_store(const Graph& graph, const Element& to) {
  if (to.order == Order::Acquire || to.order == Order::AcquireRelease) return "a store cannot acquire";
  return for_writing(graph, to);
}

std::string for_atomic(const Graph& graph, const Element& at, AtomicOp op, Type type) {
  const auto cannot = [&](std::string_view rule) {
    return fmt::format("{}, so this one cannot update {}", rule, name_of(type));
  };
  const bool on_floats = op == AtomicOp::Add || op == AtomicOp::Min || op == AtomicOp::Max ||
                         op == AtomicOp::Exchange || op == AtomicOp::CompareSwap;
  if (size_of(type) < 4) return cannot("atomics take elements of 32 or 64 bits");
  if (is_float(type) && !on_floats)
    return cannot("the atomics on floats are add, min, max, exchange and cas");
  if ((op == AtomicOp::Increment || op == AtomicOp::Decrement) && type != u32)
    return cannot("an increment or a decrement takes u32");
  if (graph[graph[at.view].buffer].space == Space::Private) return "private memory has no atomics";
  return for_writing(graph, at);
}

std::string for_atomic(const Graph& graph, const Selection& at, AtomicOp op) {
  if (op == AtomicOp::CompareSwap) return "a compare and swap takes one element, not a tile";
  return for_atomic(graph, Element{at.view}, op, graph[at.view].element);
}

std::string for_opaque(const Graph& graph, const ops::Opaque& op) {
  if (graph.sync != Sync::Manual) return "an opaque instruction needs sync(manual)";
  if (op.text.empty()) return "an opaque instruction needs a text";
  for (const std::vector<Expr>* side : {&op.results, &op.operands}) {
    for (const Expr e : *side) {
      if (graph.exprs[e].is_tile() || bits_of(graph.exprs.type(e)) == 8)
        return "an opaque instruction takes and gives no tile, and no value of 8 bits";
    }
  }
  const std::string_view text = op.text;
  const size_t count = op.results.size() + op.operands.size();
  for (size_t at = text.find('$'); at != text.npos; at = text.find('$', at + 1)) {
    size_t number = 0;
    const auto [end, error] = std::from_chars(text.data() + at + 1, text.data() + text.size(), number);
    if (error == std::errc::invalid_argument || (error == std::errc() && number < count)) continue;
    return fmt::format("its text names {:.20}, and it has {} results and operands",
                       std::string_view(&text[at], end), count);
  }
  return "";
}

}  // namespace heddle::rules
