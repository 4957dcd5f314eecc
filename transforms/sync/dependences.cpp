#include "sync/dependences.hpp"

#include <algorithm>
#include <utility>

#include "heddle/views.hpp"

namespace heddle::sync {
namespace {

// Pairs are quadratic in accesses. So each sink earns some of the prover's work, and when none is left a pair
// stays unproven. That costs a barrier, after which few pairs remain, and keeps compile time linear.
constexpr uint64_t kFreeWork = 50'000;
constexpr uint64_t kWorkPerSink = 200;
constexpr uint64_t kWorkToAsk = 10;
// Below this many accesses to a buffer, the pairs are as cheap as one question about them all.
constexpr size_t kManyAccesses = 4;

bool lists(const Buffer& buffer, BufferId other) {
  return std::ranges::find(buffer.ordered_with, other) != buffer.ordered_with.end();
}

}  // namespace

Dependences::Dependences(AccessTrace& trace, uint32_t wave_size, ProverOptions options)
    : trace_(trace),
      graph_(trace.graph()),
      wave_size_(wave_size),
      prover_(trace, options),
      buffers_(graph_.coordinates.buffers.size()),
      whole_tiles_(trace.accesses().size()),
      kind_of_(trace.accesses().size()),
      work_limit_(kFreeWork) {
  if (graph_.thread_count() > 1) find_contended_buffers();
}

void Dependences::find_contended_buffers() {
  std::vector<BufferId> used;
  for (const Access& access : trace_.accesses()) {
    BufferFacts& facts = buffers_[access.buffer.index];
    if (facts.accesses.empty()) used.push_back(access.buffer);
    facts.accesses.push_back(&access);
    facts.written |= access.writes();
    bool whole = graph_[access.buffer].staging;
    for (NodeId at = access.node; at && !whole; at = trace_.parent_of(at))
      whole = graph_[at].as<ops::Independent>() != nullptr;
    whole_tiles_[index_of(access)] = whole;
  }
  for (const BufferId id : used) {
    if (const auto offset = graph_[id].offset) {
      buffers_[id.index].begin = *offset;
      buffers_[id.index].end = *offset + shared_size(graph_, id);
    }
  }
  for (const BufferId id : used) {
    BufferFacts& facts = buffers_[id.index];
    facts.contended = std::ranges::any_of(used, [&](BufferId other) {
      return other != id && (facts.written || buffers_[other.index].written) && are_ordered(id, other);
    });
    if (facts.contended || !facts.written || !are_ordered(id, id)) continue;
    facts.contended = facts.accesses.size() < kManyAccesses ||
                      std::ranges::any_of(
                          facts.accesses, [&](const Access* access) { return is_whole_tile(*access); }) ||
                      !prover_.is_thread_private(facts.accesses);
  }
}

bool Dependences::any() const { return std::ranges::any_of(buffers_, &BufferFacts::contended); }

/// Whether the two may have a byte in common, on which the kernel's meaning orders threads.
bool Dependences::are_ordered(BufferId a, BufferId b) const {
  const Buffer& first = graph_[a];
  const Buffer& second = graph_[b];
  if (graph_.sync == Sync::Manual && !first.staging && !second.staging) return false;
  if (a == b) return true;
  if (first.space == Space::Global) return lists(first, b) || lists(second, a);
  return buffers_[a.index].begin < buffers_[b.index].end && buffers_[b.index].begin < buffers_[a.index].end;
}

bool Dependences::commute(const Access& a, const Access& b) {
  if (a.kind != AccessKind::Atomic || b.kind != AccessKind::Atomic || a.buffer != b.buffer) return false;
  const auto& first = *graph_[a.node].as<ops::Atomic>();
  const auto& second = *graph_[b.node].as<ops::Atomic>();
  return first.op == second.op && first.op != AtomicOp::Exchange &&
         graph_[first.at.view].element == graph_[second.at.view].element && !trace_.is_used(first.result) &&
         !trace_.is_used(second.result);
}

bool Dependences::may_conflict(const Access& a, const Access& b) {
  return (a.writes() || b.writes()) && are_ordered(a.buffer, b.buffer) && !commute(a, b);
}

bool Dependences::are_alike(const Access& a, const Access& b) {
  return a.buffer == b.buffer && a.kind == b.kind && (commute(a, b) || (!commute(a, a) && !commute(b, b)));
}

std::optional<Dependence> Dependences::between(const Access& source, const Access& sink, Distance distance,
                                               Scope scope, Effort effort) {
  std::optional<Verdict> verdict;
  if (graph_[source.buffer].staging || graph_[sink.buffer].staging) {
    verdict = {Evidence::Tile};
  } else if (source.buffer != sink.buffer && graph_[sink.buffer].space == Space::Global) {
    verdict = {Evidence::InPlace};
  } else {
    verdict = prove(source, sink, distance, scope, effort);
  }
  if (!verdict) return std::nullopt;
  return Dependence{&source, &sink, distance.loop, *verdict};
}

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
    return by_view && (is_whole_tile(access) || graph_[view_of(graph_[access.node])].parent);
  };
  const auto name = [&](const Access& access) {
    return widens(access) ? view_of(graph_[access.node]).index : address_kind(access);
  };
  const Key key{name(source),
                name(sink),
                distance.loop,
                distance.next_trip,
                {widens(source), widens(sink)},
                by_view ? Scope::Wave : scope};
  if (std::exchange(last_sink_, &sink) != &sink) work_limit_ += kWorkPerSink;
  if (prover_.work() + kWorkToAsk * known_.size() + lookups_ >= work_limit_) return Verdict{};
  ++lookups_;
  if (const auto known = known_.find(key); known != known_.end()) return known->second;

  if (!by_view && scope == Scope::Workgroup) {
    // The question about any two threads is the easier one, and mostly answers this one too.
    const std::optional<Verdict> any = prove(source, sink, distance, Scope::Wave, effort);
    if (!any || any->threads[0] / wave_size_ != any->threads[1] / wave_size_) return any;
    effort = Effort::Quick;
  }

  const Between threads = by_view                ? Between::AnyThreads
                          : scope == Scope::Wave ? Between::DifferentThreads
                                                 : Between::DifferentWaves;
  const Pairing pairing{threads, wave_size_, distance.loop, distance.next_trip, key.whole_view};
  const Overlap overlap = prover_.can_overlap(source, sink, pairing, by_view ? Effort::Quick : effort);
  std::optional<Verdict>& verdict = known_[key];
  if (overlap.answer == Answer::Unknown) verdict = Verdict{};
  if (overlap.answer == Answer::Yes)
    verdict = {by_view ? Evidence::Tile : Evidence::Threads, overlap.threads};
  return verdict;
}

}  // namespace heddle::sync
