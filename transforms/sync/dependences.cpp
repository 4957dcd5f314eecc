#include "sync/dependences.hpp"

#include <algorithm>

#include "heddle/views.hpp"

namespace heddle::sync {
namespace {

// Pairs are quadratic in accesses. Once the prover has done this much they are left unproven, which costs
// barriers and keeps compile time linear.
constexpr uint64_t kFreeWork = 50'000;
constexpr uint64_t kWorkPerAccess = 200;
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
      widest_(graph_.thread_count() > wave_size ? Scope::Workgroup : Scope::Wave),
      prover_(trace, options),
      buffers_(graph_.coordinates.buffers.size()),
      work_limit_(kFreeWork + kWorkPerAccess * trace.accesses().size()) {
  if (graph_.thread_count() > 1) find_contended_buffers();
}

void Dependences::find_contended_buffers() {
  std::vector<BufferId> used;
  for (const Access& access : trace_.accesses()) {
    BufferFacts& facts = buffers_[access.buffer.index];
    if (facts.accesses.empty()) used.push_back(access.buffer);
    facts.accesses.push_back(&access);
    facts.written |= access.writes();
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
    facts.contended = graph_[id].staging || facts.accesses.size() < kManyAccesses ||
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

std::optional<Dependence> Dependences::between(const Access& source, const Access& sink, Distance distance,
                                               Effort effort) {
  if (!(source.writes() || sink.writes()) || !are_ordered(source.buffer, sink.buffer)) return std::nullopt;
  if (commute(source, sink)) return std::nullopt;

  std::optional<Dependence> found = Dependence{&source, &sink, distance.loop, widest_};
  if (graph_[source.buffer].staging || graph_[sink.buffer].staging) {
    found->evidence = Dependence::Evidence::Staging;
  } else if (source.buffer != sink.buffer && graph_[sink.buffer].space == Space::Global) {
    found->evidence = Dependence::Evidence::InPlace;
  } else {
    const uint64_t count = trace_.accesses().size();
    const uint64_t pair = (&source - trace_.accesses().data()) * count + (&sink - trace_.accesses().data());
    const uint64_t depth = distance.loop ? trace_.loop_depth(distance.loop) + 1 : 0;
    const uint64_t key = (depth * 2 + distance.next_trip) * count * count + pair;
    if (const auto known = known_.find(key); known != known_.end()) {
      found = known->second;
    } else if (prover_.work() + kWorkToAsk * known_.size() < work_limit_) {
      found = known_[key] = prove(*found, distance, effort);
    }
  }
  found_wave_scope_ |= found && found->scope == Scope::Wave;
  return found;
}

std::optional<Dependence> Dependences::prove(Dependence dependence, Distance distance, Effort effort) {
  const auto ask = [&](Between between, Effort how) {
    const Pairing pairing{between, wave_size_, distance.loop, distance.next_trip};
    return prover_.can_overlap(*dependence.source, *dependence.sink, pairing, how);
  };
  Overlap overlap = ask(Between::DifferentThreads, effort);
  if (overlap.answer == Answer::No) return std::nullopt;

  const bool crosses_waves =
      overlap.answer == Answer::Yes && overlap.threads[0] / wave_size_ != overlap.threads[1] / wave_size_;
  if (widest_ == Scope::Workgroup && !crosses_waves) {
    const Overlap across = ask(Between::DifferentWaves, Effort::Quick);
    if (across.answer == Answer::No) {
      dependence.scope = Scope::Wave;
    } else {
      overlap = across;
    }
  }
  if (overlap.answer == Answer::Yes) dependence.evidence = Dependence::Evidence::Threads;
  dependence.threads = overlap.threads;
  return dependence;
}

}  // namespace heddle::sync
