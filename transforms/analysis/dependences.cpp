#include "analysis/dependences.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "analysis/slots.hpp"
#include "coordinates/index.hpp"
#include "heddle/views.hpp"

namespace heddle {
namespace {

// Pairs are quadratic in accesses. So each sink earns some of the prover's work, and when none is left a pair
// stays unproven. That costs a barrier, after which few pairs remain, and keeps compile time linear.
constexpr uint64_t kWorkPerSink = 200;
constexpr uint64_t kWorkToAsk = 10;
// Below this many accesses to a buffer, the pairs are as cheap as one question about them all.
constexpr size_t kManyAccesses = 4;
constexpr uint32_t kMostTrips = 1U << 30;

bool lists(const Buffer& buffer, BufferId other) {
  return std::ranges::find(buffer.ordered_with, other) != buffer.ordered_with.end();
}

/// Whether `part` is `whole` or among its operands, however deep. Gives up on a large expression.
bool holds(const ExprPool& pool, Expr whole, Expr part, int& budget) {
  if (whole == part) return true;
  --budget;
  return pool[whole].is_tile() && budget > 0 &&
         std::ranges::any_of(pool[whole].operands(), [&](Expr e) { return holds(pool, e, part, budget); });
}

AtomicOp atomic_op_of(const Node& node) {
  const auto* one = node.as<ops::Atomic>();
  return one != nullptr ? one->op : std::get<ops::AtomicTile>(node.operation).op;
}

/// Whether it may be the view of a gather or a scatter.
bool has_whole_axis(const Graph& graph, ViewId view) {
  for (size_t axis = 0; axis < graph[graph[view].map].from.size(); ++axis) {
    if (spans_parent(graph, view, axis)) return true;
  }
  return false;
}

std::string_view name_of(AccessKind kind) {
  if (kind == AccessKind::Atomic) return "atomic";
  return kind == AccessKind::Read ? "read" : "write";
}

std::string name_of_thread(const Graph& graph, uint32_t number) {
  const auto [x, y, z] = graph.threads;
  if (graph.has_fixed_threads() || y * z == 1) return std::to_string(number);
  return fmt::format("({}, {}, {})", number % x, number / x % y, number / x / y);
}

std::string evidence_of(const Graph& graph, const Verdict& verdict) {
  switch (verdict.evidence) {
    case Evidence::Threads:
      return fmt::format("threads {} and {} can collide", name_of_thread(graph, verdict.threads[0]),
                         name_of_thread(graph, verdict.threads[1]));
    case Evidence::Tile: return "a tile changes hands";
    case Evidence::InPlace: return "the tile may be stored in place";
    case Evidence::Unproven: break;
  }
  return "unproven";
}

}  // namespace

std::string describe(const Graph& graph, const Dependence& dependence) {
  const Access& source = *dependence.source;
  const Access& sink = *dependence.sink;
  std::string buffers = fmt::format("'{}'", graph[sink.buffer].name);
  if (source.buffer != sink.buffer)
    buffers += fmt::format(", which shares storage with '{}'", graph[source.buffer].name);
  return fmt::format("{} after {} on {} (line {} after line {}{}); {}", name_of(sink.kind),
                     name_of(source.kind), buffers, graph[sink.node].place.line,
                     graph[source.node].place.line, dependence.loop ? " of an earlier trip" : "",
                     evidence_of(graph, dependence.verdict));
}

Dependences::Dependences(AccessTrace& trace, const DependenceOptions& options)
    : trace_(trace),
      graph_(trace.graph()),
      options_(options),
      prover_(trace, options.prover),
      buffers_(graph_.coordinates.buffers.size()),
      whole_tiles_(trace.accesses().size()),
      kind_of_(trace.accesses().size()),
      work_limit_(options.free_work) {
  if (options.wave_size == 0) throw Error("a question about waves needs their size");
  find_contended_buffers();
}

void Dependences::find_contended_buffers() {
  std::vector<BufferId> used;
  for (const Access& access : trace_.accesses()) {
    BufferFacts& facts = buffers_[access.buffer.index];
    if (facts.accesses.empty()) used.push_back(access.buffer);
    facts.accesses.push_back(&access);
    facts.written |= access.writes();
    bool whole = graph_[access.buffer].staging || element_of(graph_, access) == nullptr;
    // An independent block that goes through a view is taken for a lowered tile.
    const bool by_block = options_.ordering == Ordering::Promised && graph_[access.view].parent;
    for (NodeId at = access.node; by_block && at && !whole; at = trace_.parent_of(at))
      whole = graph_[at].as<ops::Independent>() != nullptr;
    whole_tiles_[index_of(access)] = whole;
    facts.stores_tile |=
        whole && access.kind == AccessKind::Write && graph_[access.buffer].space != Space::Private;
  }
  for (const BufferId id : used) {
    if (const auto offset = graph_[id].offset) {
      buffers_[id.index].begin = *offset;
      buffers_[id.index].end = *offset + shared_size(graph_, id);
    }
  }
  if (graph_.thread_count() == 1) return;
  for (const BufferId id : used) {
    BufferFacts& facts = buffers_[id.index];
    const auto meets = [&](BufferId other) {
      return other != id && (facts.written || buffers_[other.index].written) && are_ordered(id, other);
    };
    const bool meets_itself = facts.written && are_ordered(id, id);
    const bool is_worth_proving =
        !options_.by_range && facts.accesses.size() >= kManyAccesses &&
        std::ranges::none_of(facts.accesses, [&](const Access* access) { return is_whole_tile(*access); });
    // The first test settles staging buffers, of which a long kernel has too many to try each pair.
    facts.contended = (meets_itself && !is_worth_proving) || std::ranges::any_of(used, meets) ||
                      (meets_itself && !prover_.is_thread_private(facts.accesses));
  }
}

bool Dependences::any() const { return std::ranges::any_of(buffers_, &BufferFacts::contended); }

/// Whether the compiler owes these no order, but for a tile that is stored over one it was computed from.
bool Dependences::is_authors(BufferId a, BufferId b) const {
  return options_.ordering == Ordering::Promised && graph_.sync == Sync::Manual && !graph_[a].staging &&
         !graph_[b].staging;
}

/// Whether a read may be part of a tile that a lowered store then replaces, element on element.
bool Dependences::may_replace(const Access& source, const Access& sink, Distance distance) {
  const ViewId stored = sink.view;
  const auto is_constant = [&](Expr extent) { return graph_.exprs.as_constant(extent).has_value(); };
  if (distance.loop) return false;
  if (has_whole_axis(graph_, source.view) || has_whole_axis(graph_, stored)) return true;
  return std::ranges::all_of(extents_of(graph_, stored), is_constant) &&
         (source.buffer != sink.buffer || have_one_layout(source.view, stored));
}

/// Whether the two may have a byte in common, on which the kernel's meaning orders threads.
bool Dependences::are_ordered(BufferId a, BufferId b) const {
  const Buffer& first = graph_[a];
  const Buffer& second = graph_[b];
  if (is_authors(a, b)) return a == b ? buffers_[a.index].stores_tile : lists(first, b) || lists(second, a);
  if (first.space == Space::Private || second.space == Space::Private) return false;
  if (a == b) return true;
  if (needs_declare(first) && needs_declare(second))
    return buffers_[a.index].begin < buffers_[b.index].end && buffers_[b.index].begin < buffers_[a.index].end;
  if (options_.ordering == Ordering::Visible || first.space == Space::Shared || second.space == Space::Shared)
    return may_alias(graph_, a, b);
  return lists(first, b) || lists(second, a);
}

bool Dependences::commute(const Access& a, const Access& b) {
  if (options_.ordering == Ordering::Racing) return !a.is_plain() && !b.is_plain();
  if (a.kind != AccessKind::Atomic || b.kind != AccessKind::Atomic || a.buffer != b.buffer) return false;
  const AtomicOp op = atomic_op_of(graph_[a.node]);
  const Expr first = results_of(graph_[a.node])[0], second = results_of(graph_[b.node])[0];
  return op == atomic_op_of(graph_[b.node]) && op < AtomicOp::Exchange &&
         graph_.exprs.type(first) == graph_.exprs.type(second) && !trace_.is_used(first) &&
         !trace_.is_used(second);
}

bool Dependences::may_conflict(const Access& a, const Access& b) {
  if (is_authors(a.buffer, b.buffer) && (a.writes() || b.kind != AccessKind::Write || !is_whole_tile(b)))
    return false;
  return (a.writes() || b.writes()) && are_ordered(a.buffer, b.buffer) && !commute(a, b);
}

bool Dependences::are_alike(const Access& a, const Access& b) {
  return a.buffer == b.buffer && a.kind == b.kind && (commute(a, b) || (!commute(a, a) && !commute(b, b)));
}

std::optional<Dependence> Dependences::between(const Access& source, const Access& sink, Distance distance,
                                               Scope scope, Effort effort) {
  std::optional<Verdict> verdict;
  if (!distance.loop && is_stored_in_place(source, sink)) return std::nullopt;
  if (is_authors(source.buffer, sink.buffer) && !may_replace(source, sink, distance)) return std::nullopt;
  if (graph_[source.buffer].staging || graph_[sink.buffer].staging) {
    if (!is_ring(source, sink) || !are_other_slots(trace_, source.view, sink.view, distance.loop))
      verdict = {Evidence::Tile};
  } else if (source.buffer != sink.buffer && graph_[source.buffer].parameter &&
             graph_[sink.buffer].parameter) {
    verdict = {Evidence::InPlace};
  } else if (options_.by_range) {
    if (ranges_meet(source, sink)) verdict = Verdict{};
  } else {
    verdict = prove(source, sink, distance, scope, effort);
  }
  if (!verdict || (options_.witnessed_only && verdict->evidence != Evidence::Threads)) return std::nullopt;
  return Dependence{&source, &sink, distance.loop, *verdict};
}

std::span<const Expr> Dependences::conditions_of(const Dependence& dependence) {
  const Access& source = *dependence.source;
  const Access& sink = *dependence.sink;
  if (options_.by_range || source.buffer != sink.buffer || is_whole_tile(source) || is_whole_tile(sink))
    return {};
  const auto [known, is_new] =
      conditions_.try_emplace({address_kind(source), address_kind(sink), dependence.loop});
  if (is_new)
    known->second = prover_.conditions_of_overlap(
        source, sink, {Between::DifferentWaves, options_.wave_size, dependence.loop});
  return known->second;
}

/// Whether both go to a staging buffer of several slots, so that they may well be apart.
bool Dependences::is_ring(const Access& source, const Access& sink) const {
  const Buffer& buffer = graph_[source.buffer];
  const std::vector<DimensionId>& axes = graph_[graph_[buffer.view].map].from;
  return source.buffer == sink.buffer && axes.size() == 3 && !graph_.exprs.is(graph_[axes[0]].size, 1);
}

/// A tile may be stored, element on element, over one that it was computed from.
bool Dependences::is_stored_in_place(const Access& source, const Access& sink) {
  const Node &load = graph_[source.node], &store = graph_[sink.node];
  const Expr loaded = loaded_tile(load), stored = stored_tile(store);
  if (!loaded || !stored || options_.ordering != Ordering::Racing) return false;
  const auto picks_of = [](const Node& node) {
    const Selection* selection = selection_of(node);
    return selection != nullptr ? std::pair(selection->axes, selection->indices)
                                : std::pair<std::vector<uint32_t>, std::vector<Expr>>();
  };
  int budget = 1000;
  const bool lies_over = source.buffer == sink.buffer
                             ? have_one_layout(source.view, sink.view) && picks_of(load) == picks_of(store)
                             : graph_[sink.buffer].space == Space::Global &&
                                   graph_.exprs[loaded].shape == graph_.exprs[stored].shape;
  return lies_over && holds(graph_.exprs, stored, loaded, budget);
}

/// Whether two views of one buffer give every index the same bytes.
bool Dependences::have_one_layout(ViewId a, ViewId b) {
  if (a == b) return true;
  if (size_of(graph_[a].element) != size_of(graph_[b].element)) return false;
  const Strides first = strides_of(trace_.graph(), a);
  const Strides second = strides_of(trace_.graph(), b);
  return first.base == second.base && first.steps == second.steps &&
         extents_of(trace_.graph(), a) == extents_of(trace_.graph(), b);
}

/// Whether two lowered tiles are one piece of memory, each element of which only one thread touches.
bool Dependences::is_updated_by_owners(const Access& source, const Access& sink, Distance distance) {
  const std::array views{source.view, sink.view};
  if (source.buffer != sink.buffer || !have_one_layout(views[0], views[1])) return false;
  const Strides strides = strides_of(trace_.graph(), views[0]);
  const auto is_common = [&](Expr e) {
    return trace_.is_uniform(e) && !(distance.loop && graph_.exprs[e].has_values);
  };
  if (!is_common(strides.base) || !std::ranges::all_of(strides.steps, is_common)) return false;

  std::vector<const Access*> through;
  for (const Access* access : buffers_[sink.buffer.index].accesses) {
    if (access->view != views[0] && access->view != views[1]) continue;
    if (element_of(graph_, *access) == nullptr) return false;
    through.push_back(access);
  }
  return prover_.is_thread_private_in_view(through);
}

bool Dependences::ranges_meet(const Access& a, const Access& b) {
  if (a.buffer != b.buffer && !(graph_[a.buffer].offset && graph_[b.buffer].offset)) return true;
  const auto bytes_of = [&](const Access& access) {
    constexpr int64_t kFar = int64_t{1} << 60;
    const Expr offset = trace_.footprint(access).offset;
    const Interval range = graph_.exprs[offset].range;
    const int64_t base = graph_[access.buffer].offset.value_or(0);
    return std::pair(base + std::clamp<int64_t>(range.low, -kFar, kFar),
                     base + std::clamp<int64_t>(range.high, -kFar, kFar) + access.size);
  };
  const auto first = bytes_of(a);
  const auto second = bytes_of(b);
  return first.first < second.second && second.first < first.second;
}

/// Whether threads at least as far apart as `reach` may touch one byte.
std::optional<Verdict> Dependences::meet(const Access& source, const Access& sink, Distance distance,
                                         Reach reach) {
  if (reach != Reach::Thread) {
    if (graph_.thread_count() <= (reach == Reach::Wave ? 1 : options_.wave_size)) return std::nullopt;
    // Rationing is for sweeps over a whole kernel. One pair gets the work that it needs.
    renew_work();
    const Scope scope = reach == Reach::Wave ? Scope::Wave : Scope::Workgroup;
    const std::optional<Dependence> found = between(source, sink, distance, scope, Effort::Full);
    return found ? std::optional(found->verdict) : std::nullopt;
  }
  const Overlap overlap =
      prover_.can_overlap(source, sink, {.loop = distance.loop, .within_trips = distance.within_trips});
  if (overlap.answer == Answer::No) return std::nullopt;
  return overlap.answer == Answer::Yes ? Verdict{Evidence::Threads, overlap.threads} : Verdict{};
}

Relation Dependences::relate(const Access& source, const Access& sink, NodeId loop) {
  Relation relation{.dependence = {&source, &sink, loop}};
  if (!may_conflict(source, sink)) return relation;
  for (const Reach reach : {Reach::Workgroup, Reach::Wave, Reach::Thread}) {
    const std::optional<Verdict> verdict = meet(source, sink, {loop}, reach);
    if (!verdict) continue;
    relation.reach = reach;
    relation.dependence.verdict = *verdict;
    break;
  }
  if (!loop || relation.reach == Reach::None) return relation;

  // The bound doubles until they meet within it, and then the gap is halved.
  const auto meet_within = [&](uint32_t trips) {
    return meet(source, sink, {loop, trips}, relation.reach).has_value();
  };
  uint32_t apart = 0;
  uint32_t met = 1;
  while (met < kMostTrips && !meet_within(met)) apart = std::exchange(met, 2 * met);
  while (met - apart > 1) {
    const uint32_t middle = apart + ((met - apart) / 2);
    (meet_within(middle) ? met : apart) = middle;
  }
  relation.trips = met;
  return relation;
}

void Dependences::renew_work() { work_limit_ = std::max(work_limit_, work_done() + options_.free_work); }

uint64_t Dependences::work_done() const { return prover_.work() + (kWorkToAsk * known_.size()) + lookups_; }

/// Accesses to the same bytes under the same guards get one number, and so share the prover's answers.
uint32_t Dependences::address_kind(const Access& access) {
  std::optional<uint32_t>& kind = kind_of_[index_of(access)];
  if (kind) return *kind;
  const Footprint& footprint = trace_.footprint(access);
  std::vector<Expr> parts = footprint.path[0].indices;
  parts.insert(parts.end(), footprint.guards.begin(), footprint.guards.end());
  kind = kinds_.try_emplace({footprint.path[0].view, access.size, std::move(parts)}, index_of(access))
             .first->second;
  return *kind;
}

std::optional<Verdict> Dependences::prove(const Access& source, const Access& sink, Distance distance,
                                          Scope scope, Effort effort) {
  const bool by_view = is_whole_tile(source) || is_whole_tile(sink);
  // The many loads of one tile share a slice, and so one question.
  const auto widens = [&](const Access& access) {
    return by_view && (is_whole_tile(access) || graph_[access.view].parent);
  };
  const auto name = [&](const Access& access) {
    return widens(access) ? access.view.index : address_kind(access);
  };
  const Key key{name(source),
                name(sink),
                distance.loop,
                distance.within_trips,
                {widens(source), widens(sink)},
                by_view ? Scope::Wave : scope};
  if (std::exchange(last_sink_, &sink) != &sink) work_limit_ += kWorkPerSink;
  if (work_done() >= work_limit_) return Verdict{};
  ++lookups_;
  if (const auto known = known_.find(key); known != known_.end()) return known->second;

  if (!by_view && scope == Scope::Workgroup) {
    // The question about any two threads is the easier one, and mostly answers this one too.
    const std::optional<Verdict> any = prove(source, sink, distance, Scope::Wave, effort);
    if (!any || any->threads[0] / options_.wave_size != any->threads[1] / options_.wave_size) return any;
    effort = Effort::Quick;
  }

  const Between threads = by_view                ? Between::AnyThreads
                          : scope == Scope::Wave ? Between::DifferentThreads
                                                 : Between::DifferentWaves;
  const Pairing pairing{threads, options_.wave_size, distance.loop, distance.within_trips, key.whole_view};
  const Overlap overlap = prover_.can_overlap(source, sink, pairing, by_view ? Effort::Quick : effort);
  std::optional<Verdict>& verdict = known_[key];
  if (by_view && overlap.answer != Answer::No && is_updated_by_owners(source, sink, distance)) return verdict;
  if (overlap.answer == Answer::Unknown) verdict = Verdict{};
  if (overlap.answer == Answer::Yes)
    verdict = {by_view ? Evidence::Tile : Evidence::Threads, overlap.threads};
  return verdict;
}

}  // namespace heddle
