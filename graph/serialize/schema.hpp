// The YAML format, stated once for the reader and the writer. `io(key, field)` is a field that is always
// there, and `io(key, field, usual)` is one that is left out where it has its usual value. An optional is
// left out where it is empty.
#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

#include "heddle/graph.hpp"
#include "heddle/visitor.hpp"
#include "matrix_instructions.hpp"

namespace heddle::yaml {

// The names of enumerators, in their order.

using Names = std::vector<std::string_view>;

inline Names names_of(Sync) { return {"lockstep", "manual"}; }
inline Names names_of(Space) { return {"global", "shared", "private", "constant", "generic"}; }
inline Names names_of(Scope) { return {"wave", "workgroup", "device", "system"}; }
inline Names names_of(AtomicOp) {
  return {"add", "min", "max", "and", "or", "xor", "exchange", "compare_swap", "increment", "decrement"};
}
inline Names names_of(Order) {
  return {"plain", "volatile", "relaxed", "acquire", "release", "acquire_release"};
}
inline Names names_of(Buffer::Extent) { return {"declared", "unknown", "whole_space"}; }
inline Names names_of(ReduceOp) { return {"sum", "min", "max"}; }
inline Names names_of(ops::Shuffle::Mode) { return {"xor", "index", "up", "down"}; }
inline Names names_of(ops::Wave::Kind) { return {"size", "ballot", "shuffle", "reduce", "scan"}; }
inline Names names_of(ops::CopyTile::Route) { return {"registers", "async", "bulk"}; }
inline Names names_of(Dimension::Kind) { return {"memory", "axis", "thread", "register"}; }
inline Names names_of(MatrixOp) {
  Names names;
  for (const MatrixInstruction& instruction : matrix_instructions()) names.push_back(instruction.name);
  return names;
}

// The names of a variant's alternatives.

using MapKind = decltype(IndexMap::how);

inline std::string_view kind_of(const Operation& operation) { return name_of(operation); }
inline std::string_view kind_of(const MapKind& how) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"strided", "slice", "transpose", "reshape", "reinterpret", "distribute"});
  static_assert(kNames.size() == std::variant_size_v<MapKind>);
  return kNames[how.index()];
}

/// A constant as to_string() writes it, if that is what the text is.
std::optional<Scalar> parse_scalar(Type type, std::string_view text);

// Operations.

void fields(auto& io, Element& element) {
  io("view", element.view);
  io("indices", element.indices);
  io("guard", element.guard, Expr{});
  io("order", element.order, Order::Plain);
  io("scope", element.scope, Scope::Device);
  io("hints", element.hints, std::string());
}
void fields(auto& io, ops::Read& op) {
  io("result", op.result);
  io("variable", op.variable);
}
void fields(auto& io, ops::Assign& op) {
  io("variable", op.variable);
  io("value", op.value);
}
void fields(auto& io, ops::Load& op) {
  io("results", op.results);
  fields(io, op.from);
}
void fields(auto& io, ops::Store& op) {
  fields(io, op.to);
  io("values", op.values);
}
void fields(auto& io, ops::Atomic& op) {
  io("result", op.result);
  io("op", op.op);
  fields(io, op.at);
  io("operand", op.operand);
  io("expected", op.expected, Expr{});
}
void fields(auto& io, ops::Declare& op) { io("buffer", op.buffer); }
void fields(auto& io, ops::LoadTile& op) {
  io("result", op.result);
  io("view", op.view);
}
void fields(auto& io, ops::StoreTile& op) {
  io("view", op.view);
  io("value", op.value);
}
void fields(auto& io, Selection& selection) {
  io("view", selection.view);
  io("axes", selection.axes, std::vector<uint32_t>());
  io("indices", selection.indices, std::vector<Expr>());
}
void fields(auto& io, ops::Gather& op) {
  io("result", op.result);
  fields(io, op.from);
  io("otherwise", op.otherwise);
}
void fields(auto& io, ops::Scatter& op) {
  fields(io, op.to);
  io("value", op.value);
}
void fields(auto& io, ops::AtomicTile& op) {
  io("result", op.result);
  io("op", op.op);
  fields(io, op.at);
  io("operand", op.operand);
}
void fields(auto& io, ops::Collect& op) {
  io("result", op.result);
  io("value", op.value);
}
void fields(auto& io, ops::Take& op) {
  io("result", op.result);
  io("tile", op.tile);
  io("indices", op.indices);
}
void fields(auto& io, ops::Scan& op) {
  io("result", op.result);
  io("tile", op.tile);
  io("axis", op.axis);
}
void fields(auto& io, ops::Reduce& op) {
  io("result", op.result);
  io("op", op.op);
  io("tile", op.tile);
  io("axis", op.axis, ops::Reduce::kAllAxes);
}
void fields(auto& io, ops::MatMul& op) {
  io("result", op.result);
  io("a", op.a);
  io("b", op.b);
  io("a_packed", op.a_packed);
  io("b_packed", op.b_packed);
  io("a_scale", op.a_scale, Expr{});
  io("b_scale", op.b_scale, Expr{});
}
void fields(auto& io, ops::If& op) {
  io("condition", op.condition);
  io("then", op.then);
  io("else", op.otherwise, Block{});
}
void fields(auto& io, ops::For& op) {
  io("counter", op.counter);
  io("begin", op.begin);
  io("end", op.end);
  io("step", op.step);
  io("unroll", op.unroll, 1U);
  io("body", op.body);
}
void fields(auto& io, ops::Loop& op) {
  io("head", op.head);
  io("condition", op.condition);
  io("tail", op.tail);
}
void fields(auto& io, ops::Independent& op) { io("body", op.body); }
void fields(auto& io, ops::Assert& op) { io("condition", op.condition); }
void fields(auto& io, ops::Barrier& op) {
  io("scope", op.scope);
  io("orders_global", op.orders_global);
}
void fields(auto& io, ops::Fence& op) {
  io("scope", op.scope);
  io("sequential", op.sequential);
  io("collective", op.collective, false);
}
void fields(auto& io, ops::Wave& op) {
  io("result", op.result);
  io("does", op.kind);
  io("value", op.value, Expr{});
  io("lane", op.lane, Expr{});
  io("op", op.op, ReduceOp::Sum);
}
void fields(auto& io, ops::Opaque& op) {
  io("results", op.results);
  io("text", op.text);
  io("operands", op.operands);
  io("pinned", op.effects.pinned, false);
  io("reads", op.effects.reads, false);
  io("writes_shared", op.effects.writes_shared, false);
  io("writes_global", op.effects.writes_global, false);
}
void fields(auto& io, ops::Ballot& op) {
  io("result", op.result);
  io("condition", op.condition);
}
void fields(auto& io, ops::Shuffle& op) {
  io("result", op.result);
  io("mode", op.mode);
  io("value", op.value);
  io("lane", op.lane);
}
void fields(auto& io, ops::Mma& op) {
  io("results", op.results);
  io("op", op.op);
  io("a", op.a);
  io("b", op.b);
  io("c", op.c);
}
void fields(auto& io, ops::Copy& op) {
  io("to", op.to);
  io("from", op.from);
  io("bytes", op.bytes);
}
void fields(auto& io, ops::CopyTile& op) {
  io("to", op.to);
  io("from", op.from);
  io("guard", op.guard, Expr{});
  io("route", op.route);
}
void fields(auto&, ops::Commit&) {}
void fields(auto& io, ops::Await& op) { io("pending", op.pending); }
void fields(auto& io, ops::LoadMatrices& op) {
  io("results", op.results);
  fields(io, op.row);
  io("transposed", op.transposed, false);
}
void fields(auto& io, ops::WarpgroupMma& op) {
  io("results", op.results);
  io("a", op.a, ViewId{});
  io("a_words", op.a_words, std::vector<Expr>{});
  io("b", op.b);
  io("c", op.c, std::vector<Expr>{});
}

// The control graph.

void fields(auto& io, Node& node) {
  io.kind(node.operation);
  std::visit([&](auto& op) { fields(io, op); }, node.operation);
  io.place(node.place);
}
void fields(auto& io, Variable& variable) {
  io("name", variable.name);
  io("type", variable.type);
  io("shape", variable.shape, Shape{});
}

// The coordinate graph.

void fields(auto& io, Dimension& dimension) {
  io("kind", dimension.kind);
  io("size", dimension.size, Expr{});
}
void fields(auto& io, Digit& digit) {
  io("size", digit.size);
  io("axis", digit.axis, Digit::kBroadcast);
  io("stride", digit.stride, 0U);
}
void fields(auto& io, maps::Strided& how) { io("strides", how.strides); }
void fields(auto& io, maps::Slice& how) {
  io("starts", how.starts);
  io("kept", how.kept);
}
void fields(auto&, maps::Transpose&) {}
void fields(auto&, maps::Reshape&) {}
void fields(auto&, maps::Reinterpret&) {}
void fields(auto& io, maps::Distribute& how) {
  io("threads", how.layout.threads);
  io("registers", how.layout.registers);
}
void fields(auto& io, IndexMap& map) {
  io.kind(map.how);
  io("from", map.from);
  io("to", map.to);
  std::visit([&](auto& how) { fields(io, how); }, map.how);
}
void fields(auto& io, View& view) {
  io("name", view.name, std::string());
  io("buffer", view.buffer);
  io("element", view.element);
  io("parent", view.parent, ViewId{});
  io("map", view.map);
}
void fields(auto& io, Swizzle& swizzle) {
  io("flips", swizzle.flips);
  io("panel_bits", swizzle.panel_bits, uint8_t{0});
  io("row_bits", swizzle.row_bits, uint8_t{0});
}
void fields(auto& io, Buffer& buffer) {
  io("name", buffer.name);
  io("space", buffer.space);
  io("view", buffer.view);
  io("alignment", buffer.alignment);
  io("extent", buffer.extent, Buffer::Extent::Declared);
  io("parameter", buffer.parameter, ParameterId{});
  io("noalias", buffer.noalias, false);
  io("packed", buffer.packed);
  io("ordered_with", buffer.ordered_with, std::vector<BufferId>{});
  io.bytes("contents", buffer.contents);
  io("external", buffer.is_external, false);
  io("offset", buffer.offset);
  io("staging", buffer.staging, false);
  io("swizzle", buffer.swizzle, Swizzle{});
  io.place(buffer.place);
}

// The kernel.

void fields(auto& io, Parameter& parameter) {
  io("name", parameter.name);
  io("type", parameter.type);
  io("tensor", parameter.tensor, BufferId{});
  io("definition", parameter.definition, Expr{});
  io("offset", parameter.offset, 0U);
  io.place(parameter.place);
}
void fields(auto& io, Assumption& assumption) {
  io("condition", assumption.condition);
  io("otherwise", assumption.otherwise, std::string());
  io.place(assumption.place);
}
void fields(auto& io, Foreign::Declared& declared) {
  io("name", declared.name);
  io("type", declared.type);
  io("offset", declared.offset);
  io("bytes", declared.bytes);
  io("array", declared.is_array, false);
}
void fields(auto& io, Foreign& foreign) {
  io("parameters", foreign.parameters);
  io("directives", foreign.directives, std::vector<std::string>{});
  io("most_threads", foreign.most_threads);
}
/// Those that are not tables.
void kernel_fields(auto& io, auto& graph) {
  io("name", graph.name);
  io("file", graph.file, std::string());
  io.place(graph.place);
  io("threads", graph.threads);
  io("grid", graph.grid);
  io("sync", graph.sync);
  io("wave_size", graph.wave_size, 0U);
  io("foreign", graph.foreign);
  io("assumptions", graph.assumptions);
  io("body", graph.control.body);
}

/// Calls `action(key, label prefix, table)` for each table but that of the expressions.
void for_each_table(auto& graph, auto&& action) {
  action("parameters", "p", graph.parameters);
  action("nodes", "n", graph.control.nodes);
  action("variables", "x", graph.control.variables);
  action("buffers", "b", graph.coordinates.buffers);
  action("views", "v", graph.coordinates.views);
  action("maps", "m", graph.coordinates.maps);
  action("dimensions", "d", graph.coordinates.dimensions);
}

/// A `Per<Id>` for each kind of id.
template <template <class> class Per>
using PerId = std::tuple<Per<Expr>, Per<ParameterId>, Per<NodeId>, Per<VariableId>, Per<BufferId>,
                         Per<ViewId>, Per<MapId>, Per<DimensionId>>;

}  // namespace heddle::yaml
