// PTX does not say for which workgroups a kernel is meant, and nearly every kernel races in some. So an axis
// that it never names is taken to have one thread. And a store to shared memory that all threads make bounds
// the others: the workgroup ends where that store would leave its buffer, or run into the next row's.
//
// A reading puts barriers and accesses, which the analyses know, beside the nodes that they do not.
#include "sync/readings.hpp"

#include <algorithm>

#include "heddle/accesses.hpp"
#include "heddle/rewrite.hpp"
#include "heddle/views.hpp"
#include "recover/recover.hpp"

namespace heddle::sync {
namespace {

constexpr uint32_t kWarpSize = 32;

void drop_unnamed_axes(Graph& graph) {
  std::array<bool, 3> named{true};
  Rewriter(graph, [&](Expr e) {
    const Expression& x = graph.exprs[e];
    if (x.op == Op::Thread || x.op == Op::Threads) named[x.payload] = true;
    return e;
  }).rewrite_kernel();
  for (uint32_t axis = 0; axis < named.size(); ++axis) {
    if (!named[axis]) graph.threads[axis] = 1;
  }
}

/// None where it depends on more than the thread.
std::optional<int64_t> offset_in(const Graph& graph, Expr offset, uint32_t axis, uint32_t index) {
  bool is_known = true;
  const Scalar value = evaluate(graph.exprs, offset, [&](const Expression& leaf) {
    is_known = is_known && leaf.op == Op::Thread;
    return leaf.payload == axis ? index : 0;
  });
  return is_known ? std::optional(value.as_integer()) : std::nullopt;
}

/// The most threads along an axis for which a store stays inside its buffer, and clear of the other axes'
/// steps.
uint32_t room_along(const Graph& graph, BufferId buffer, Expr offset, uint32_t axis) {
  const std::optional<int64_t> origin = offset_in(graph, offset, axis, 0);
  if (!origin) return graph.threads[axis];
  const int64_t end =
      needs_declare(graph[buffer]) ? static_cast<int64_t>(shared_size(graph, buffer)) : INT64_MAX;
  std::vector<int64_t> rows;
  for (uint32_t other = 0; other < graph.threads.size(); ++other) {
    const int64_t step = offset_in(graph, offset, other, 1).value_or(*origin);
    if (other != axis && step != *origin) rows.push_back(step);
  }
  for (uint32_t index = 1; index < graph.threads[axis]; ++index) {
    const int64_t at = offset_in(graph, offset, axis, index).value_or(*origin);
    if (at < 0 || at >= end || std::ranges::count(rows, at) != 0) return index;
  }
  return graph.threads[axis];
}

/// Whether all threads of some workgroup make an access: each condition around it is uniform, or else holds
/// the workgroup's index, as a test of the data's bounds does.
bool is_made_by_all(AccessTrace& trace, const Access& access) {
  const ExprPool& pool = trace.graph().exprs;
  return std::ranges::all_of(trace.footprint(access).guards, [&](Expr guard) {
    if (trace.is_uniform(guard)) return true;
    if (pool[guard].has_values) return false;
    bool has_group = false;
    evaluate(pool, guard, [&](const Expression& leaf) {
      has_group = has_group || leaf.op == Op::Group;
      return 0;
    });
    return has_group;
  });
}

void bound_by_stores(Graph& graph) {
  constexpr uint32_t kMostStores = 32;  // the first few tell as much as all
  AccessTrace trace(graph);
  Dim3 most = graph.threads;
  uint32_t stores = 0;
  for (const Access& access : trace.accesses()) {
    if (access.kind != AccessKind::Write || graph[access.buffer].space != Space::Shared) continue;
    const Expr offset = trace.footprint(access).offset;
    if (graph.exprs[offset].has_values || !is_made_by_all(trace, access) || ++stores > kMostStores) continue;
    for (uint32_t axis = 0; axis < most.size(); ++axis)
      most[axis] = std::min(most[axis], room_along(graph, access.buffer, offset, axis));
  }
  for (uint32_t axis = 0; axis < most.size(); ++axis) {
    if (most[axis] == graph.threads[axis]) continue;
    graph.assumptions.push_back(
        {graph.exprs.with(Op::Le, graph.threads_along(axis), most[axis]), graph.place});
  }
}

/// Gives the reads of a variable the range of its small values, where its other assignments keep to that
/// range, as the halving of a reduction's stride does.
void bound_variables(Graph& graph) {
  constexpr int64_t kSmall = 1 << 20;
  ExprPool& pool = graph.exprs;
  std::vector<std::vector<Expr>> values(graph.control.variables.size());
  std::vector<std::vector<ops::Read*>> reads(values.size());
  for_each_node(graph, graph.control.body, [&](NodeId id) {
    if (const auto* assign = graph[id].as<ops::Assign>())
      values[assign->variable.index].push_back(assign->value);
    if (auto* read = graph[id].as<ops::Read>()) reads[read->variable.index].push_back(read);
  });
  Rewriter trial(graph), proven(graph);
  for (VariableId id{0}; id.index < values.size(); ++id.index) {
    const auto is_below = [&](Expr e, int64_t most) {
      return pool[e].range.low >= 0 && pool[e].range.high <= most;
    };
    int64_t most = 0;
    for (const Expr value : values[id.index])
      most = std::max(most, is_below(value, kSmall) ? pool[value].range.high : 0);
    if (most == 0 || !is_integer(graph[id].type) || !graph[id].shape.empty()) continue;
    trial.reset();
    for (const ops::Read* read : reads[id.index])
      trial.replace(read->result, pool.fresh(graph[id].type, {0, most}, 0));
    if (!std::ranges::all_of(values[id.index], [&](Expr value) { return is_below(trial(value), most); }))
      continue;
    for (ops::Read* read : reads[id.index]) {
      const Expr bounded = trial(read->result);
      proven.replace(std::exchange(read->result, bounded), bounded);
    }
  }
  proven.rewrite_kernel();
}

/// A function's own variable is mangled as `_ZZ`, the function, `E`, and then its name after the name's
/// length.
std::string plain_name(const std::string& symbol) {
  for (size_t length = 1; symbol.starts_with("_ZZ") && length < symbol.size(); ++length) {
    const size_t start = symbol.size() - length;
    if (std::string_view(symbol).substr(0, start).ends_with("E" + std::to_string(length)))
      return symbol.substr(start);
  }
  return symbol;
}

void spell_out_lanes(Graph& graph) {
  ExprPool& pool = graph.exprs;
  const bool is_row = graph.threads[1] * graph.threads[2] == 1;
  const Expr lane =
      pool.with(Op::And, is_row ? pool.thread(0, graph.threads[0]) : graph.flat_thread(), kWarpSize - 1);
  Rewriter rewriter(graph);
  for_each_node(graph, graph.control.body, [&](NodeId id) {
    const auto* opaque = graph[id].as<ops::Opaque>();
    if (opaque == nullptr || !opaque->text.starts_with("mov.") || !opaque->text.ends_with(" $0, %laneid"))
      return;
    for (const Expr result : opaque->results) rewriter.replace(result, pool.convert(lane, pool.type(result)));
  });
  rewriter.rewrite_kernel();
}

class Reader {
 public:
  Reader(Graph& graph, Reading reading)
      : graph_(graph),
        reading_(reading),
        out_(graph),
        shared_(add_bytes(graph, "shared memory", Space::Shared, Buffer::Extent::WholeSpace)),
        global_(add_bytes(graph, "global memory", Space::Global, Buffer::Extent::WholeSpace)) {}

  void read(Block& block) {
    block = out_.nested([&] {
      for (const NodeId id : block) {
        for (Block* inner : blocks_of(graph_[id])) read(*inner);
        out_.place = {graph_[id].place.line, graph_[id].place.column};
        stand_in_for(graph_[id]);
        out_.append(id);
      }
    });
  }

 private:
  void stand_in_for(const Node& node) {
    const std::optional<Scope> scope = reading_ == Reading::Generous ? may_order(node) : surely_orders(node);
    if (scope && reading_ != Reading::Jealous) return out_.emit(ops::Barrier{*scope});
    if (reading_ == Reading::Generous) return;
    const Element* element = element_of(node);
    const auto* opaque = node.as<ops::Opaque>();
    Effects effects = opaque != nullptr ? opaque->effects : Effects{};
    if (element != nullptr && graph_[graph_[element->view].buffer].space == Space::Generic) {
      effects.reads = true;
      effects.writes_shared = effects.writes_global = node.as<ops::Load>() == nullptr;
    }
    // A barrier beside a fence or a flag may be there for other workgroups.
    if (reading_ == Reading::Jealous &&
        (node.as<ops::Fence>() || (element != nullptr && element->order != Order::Plain)))
      effects.writes_global = true;
    touch(shared_, effects.reads, effects.writes_shared);
    if (reading_ == Reading::Jealous) touch(global_, effects.reads, effects.writes_global);
  }

  void touch(BufferId space, bool reads, bool writes) {
    if (!reads && !writes) return;
    const Expr address = graph_.exprs.fresh(i32);
    out_.emit(ops::Opaque{{address}, "anywhere"});
    const Element element{graph_[space].view, {address}};
    if (writes) return out_.emit(ops::Store{element, {graph_.exprs.integer(u8, 0)}});
    out_.emit(ops::Load{{graph_.exprs.fresh(u8)}, element});
  }

  static bool is_barrier(std::string_view text) {
    return text.starts_with("bar.") || text.starts_with("barrier.");
  }

  /// A warp's barrier for all its lanes, or the workgroup's for all its threads.
  std::optional<Scope> surely_orders(const Node& node) const {
    const auto* opaque = node.as<ops::Opaque>();
    if (opaque == nullptr || !is_barrier(opaque->text)) return std::nullopt;
    const std::string_view text = opaque->text;
    const auto has = [&](std::string_view part) { return text.find(part) != text.npos; };
    if (has(".warp.")) {
      const auto mask =
          opaque->operands.empty() ? std::nullopt : graph_.exprs.as_constant(opaque->operands[0]);
      const bool is_full =
          mask ? mask->bits == UINT32_MAX : text.ends_with(" -1") || text.ends_with(" 4294967295");
      return is_full ? std::optional(Scope::Wave) : std::nullopt;
    }
    // One operand more would count the threads that take part.
    const bool is_for_all =
        (has(".sync") && !has(",")) || (has(".red.") && std::ranges::count(text, ',') == 2);
    return is_for_all ? std::optional(Scope::Workgroup) : std::nullopt;
  }

  static std::optional<Scope> may_order(const Node& node) {
    if (const auto* opaque = node.as<ops::Opaque>()) {
      const std::string_view text = opaque->text;
      if (text.starts_with("bar.warp.")) return Scope::Wave;
      const bool orders = is_barrier(text) || text.starts_with("mbarrier.") || text.starts_with("fence.") ||
                          text.starts_with('{');
      return orders ? std::optional(Scope::Workgroup) : std::nullopt;
    }
    const Element* element = element_of(node);
    const bool orders = node.as<ops::Fence>() || (element != nullptr && element->order >= Order::Acquire);
    return orders ? std::optional(Scope::Workgroup) : std::nullopt;
  }

  Graph& graph_;
  Reading reading_;
  BlockWriter out_;
  BufferId shared_, global_;
};

}  // namespace

void assume_intended_launch(Graph& graph) {
  if (graph.foreign && graph.wave_size == 0) graph.wave_size = kWarpSize;
  for (Buffer& buffer : graph.coordinates.buffers) {
    buffer.name = plain_name(buffer.name);
    if (buffer.parameter && buffer.space == Space::Generic) buffer.space = Space::Global;
  }
  // Its conditions are not assumed: they may fail in a launch that never reaches their loop.
  if (graph.foreign) count_loops(graph);
  bound_variables(graph);
  if (!graph.has_fixed_threads()) {
    drop_unnamed_axes(graph);
    bound_by_stores(graph);
  }
  if (graph.wave_size == kWarpSize) spell_out_lanes(graph);
}

Graph read_as(Reading reading, Graph graph) {
  Reader(graph, reading).read(graph.control.body);
  return graph;
}

}  // namespace heddle::sync
