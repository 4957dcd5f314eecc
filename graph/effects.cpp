#include "heddle/effects.hpp"

#include "heddle/views.hpp"

namespace heddle {
namespace {

bool is_whole(const Buffer& buffer) { return buffer.extent == Buffer::Extent::WholeSpace; }

bool storage_meets(const Graph& graph, BufferId a, BufferId b) {
  const std::optional<uint32_t> first = graph[a].offset, second = graph[b].offset;
  return first && second && *first < *second + shared_size(graph, b) &&
         *second < *first + shared_size(graph, a);
}

}  // namespace

bool may_alias(const Graph& graph, BufferId a, BufferId b) {
  if (a == b) return true;
  const Buffer &first = graph[a], &second = graph[b];
  const auto covers = [](const Buffer& whole, const Buffer& other) {
    return is_whole(whole) && (whole.space == other.space || whole.space == Space::Generic);
  };
  if (covers(first, second) || covers(second, first)) return true;
  // A launch can only give addresses of global memory, however the kernel uses them.
  const auto home = [](const Buffer& buffer) {
    return buffer.space == Space::Generic ? Space::Global : buffer.space;
  };
  if (home(first) != home(second)) return false;
  if (is_whole(first) || is_whole(second)) return true;
  if (first.parameter || second.parameter) return !first.noalias && !second.noalias;
  if (needs_declare(first) || needs_declare(second)) return storage_meets(graph, a, b);
  // All names for the shared memory that a launch sizes are one. A module's variables are apart.
  return first.space == Space::Shared;
}

bool may_write(const Effects& effects, Space space) {
  switch (space) {
    case Space::Global: return effects.writes_global;
    case Space::Shared:
    case Space::Private: return effects.writes_shared;
    case Space::Generic: return effects.writes_global || effects.writes_shared;
    case Space::Constant: break;
  }
  return false;
}

bool writes_view(const Node& node) {
  return node.as<ops::Store>() || node.as<ops::StoreTile>() || node.as<ops::Scatter>() || is_atomic(node) ||
         node.as<ops::Copy>() || node.as<ops::CopyTile>();
}

Expr loaded_tile(const Node& node) {
  return node.as<ops::LoadTile>() || node.as<ops::Gather>() ? results_of(node)[0] : Expr{};
}

Expr stored_tile(const Node& node) {
  if (const auto* store = node.as<ops::StoreTile>()) return store->value;
  const auto* scatter = node.as<ops::Scatter>();
  return scatter != nullptr ? scatter->value : Expr{};
}

bool may_read(const Graph& graph, const Node& node, BufferId buffer) {
  if (const auto* opaque = node.as<ops::Opaque>()) return opaque->effects.reads;
  const auto meets = [&](ViewId view) { return view && may_alias(graph, graph[view].buffer, buffer); };
  return meets(source_of(node)) || ((!writes_view(node) || is_atomic(node)) && meets(view_of(node)));
}

bool may_write(const Graph& graph, const Node& node, BufferId buffer) {
  const Space space = graph[buffer].space;
  if (const auto* opaque = node.as<ops::Opaque>()) return may_write(opaque->effects, space);
  return writes_view(node) && space != Space::Constant &&
         may_alias(graph, graph[view_of(node)].buffer, buffer);
}

bool synchronises(const Node& node) {
  if (const auto* load = node.as<ops::Load>()) return load->from.order != Order::Plain;
  if (const auto* atomic = node.as<ops::Atomic>())
    return atomic->at.order == Order::Acquire || atomic->at.order == Order::AcquireRelease;
  if (const auto* opaque = node.as<ops::Opaque>()) {
    const Effects& effects = opaque->effects;
    return effects.pinned && (effects.reads || may_write(effects, Space::Generic));
  }
  return node.as<ops::Fence>() != nullptr;
}

}  // namespace heddle
