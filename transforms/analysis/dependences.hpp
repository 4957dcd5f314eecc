// The dependence analysis: which pairs of accesses need order, of what kind, between which threads, and how
// many trips apart. insert_sync and lint both ask it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "heddle/prover.hpp"

namespace heddle {

/// When a sink runs, as seen from its source.
struct Distance {
  NodeId loop;                // in a later trip of this loop; none for the same trip
  uint32_t within_trips = 0;  // at most this many trips later; 0 for any number
};

/// How far apart two threads that touch one byte may be.
enum class Reach : uint8_t { None, Thread, Wave, Workgroup };

/// An atomic counts as a write.
enum class Hazard : uint8_t { ReadAfterWrite, WriteAfterRead, WriteAfterWrite };

enum class Evidence : uint8_t {
  Threads,   // two that collide are known
  Tile,      // a tile changes hands
  InPlace,   // one tensor may lie over the other
  Unproven,  // the prover could not tell
};

struct Verdict {
  Evidence evidence = Evidence::Unproven;
  std::array<uint32_t, 2> threads = {};  // the source's and the sink's
};

struct Dependence {
  const Access* source = nullptr;
  const Access* sink = nullptr;
  NodeId loop;  // that carries it
  Verdict verdict;

  Hazard hazard() const {
    if (!source->writes()) return Hazard::WriteAfterRead;
    return sink->writes() ? Hazard::WriteAfterWrite : Hazard::ReadAfterWrite;
  }
};

/// "read after write on 's' (line 8 after line 5); threads 31 and 32 can collide".
std::string describe(const Graph& graph, const Dependence& dependence);

/// All that is known of two accesses. What is not proven takes the safe side: a wider reach, fewer trips.
struct Relation {
  Reach reach = Reach::None;
  Dependence dependence;
  uint32_t trips = 0;  // of the loop that carries it: the fewest after which threads that far apart meet
};

/// Which accesses to one byte count, where one of them writes.
enum class Ordering : uint8_t {
  Promised,  // those that the compiler must order: under sync(manual), only staging and tiles in place
  Racing,    // those that race: not two that are ordered or atomic, nor two tensors without `ordered_with`
  Visible,   // those whose order may show in the result, through tensors that overlap too
};

struct DependenceOptions {
  uint32_t wave_size = 1;
  Ordering ordering = Ordering::Promised;
  ProverOptions prover;
  /// Steps of the prover that `between` may spend before it rations them, and leaves pairs unproven.
  uint64_t free_work = 50'000;
  /// Compares only root buffers and constant ranges of bytes, as a baseline to measure against.
  bool by_range = false;
  /// Leaves out the dependences for which no two threads are known. It is for reports: that is not the safe
  /// side.
  bool witnessed_only = false;
};

/// Accesses must be those of the trace, which must outlive this.
class Dependences {
 public:
  Dependences(AccessTrace& trace, const DependenceOptions& options);

  /// With a loop around both, the sink runs in a later trip of it; with none, after the source in one trip.
  Relation relate(const Access& source, const Access& sink, NodeId loop = {});

  // The rest are the narrower questions that placing barriers takes.

  /// False for an access that takes part in no dependence between threads.
  bool may_depend(const Access& access) const { return buffers_[access.buffer.index].contended; }
  bool any() const;
  /// Whether an access is a tile, or part of a lowered one, and so is ordered as a whole, by its view.
  bool is_whole_tile(const Access& access) const { return whole_tiles_[index_of(access)]; }

  /// Whether an access and a later one would need order if they met in a byte.
  bool may_conflict(const Access& a, const Access& b);
  /// Whether `may_conflict` says the same of these two, whatever the later access.
  bool are_alike(const Access& a, const Access& b);

  /// For two accesses that may conflict: the dependence between different waves, or with Scope::Wave between
  /// any two threads, if there may be one.
  std::optional<Dependence> between(const Access& source, const Access& sink, Distance distance, Scope scope,
                                    Effort effort);
  /// For a dependence between waves: bools of the arguments and the workgroup's index, without all of which
  /// only threads of one wave meet.
  std::span<const Expr> conditions_of(const Dependence& dependence);
  /// Allows `between` its free work again.
  void renew_work();

 private:
  struct Key {
    uint32_t source = 0;  // kinds of address, or whole views
    uint32_t sink = 0;
    NodeId loop;
    uint32_t within_trips = 0;
    std::array<bool, 2> whole_view = {};
    Scope scope = Scope::Workgroup;
    auto operator<=>(const Key&) const = default;
  };
  struct BufferFacts {
    std::vector<const Access*> accesses;
    bool written = false;
    bool contended = false;
    bool stores_tile = false;
    uint64_t begin = 0;  // the storage of a placed shared buffer
    uint64_t end = 0;
  };

  uint32_t index_of(const Access& access) const {
    return static_cast<uint32_t>(&access - trace_.accesses().data());
  }
  uint64_t work_done() const;
  void find_contended_buffers();
  uint32_t address_kind(const Access& access);
  bool are_ordered(BufferId a, BufferId b) const;
  bool is_authors(BufferId a, BufferId b) const;
  bool may_replace(const Access& source, const Access& sink, Distance distance);
  bool commute(const Access& a, const Access& b);
  bool have_one_layout(ViewId a, ViewId b);
  bool is_updated_by_owners(const Access& source, const Access& sink, Distance distance);
  bool is_ring(const Access& source, const Access& sink) const;
  bool is_stored_in_place(const Access& source, const Access& sink);
  bool ranges_meet(const Access& a, const Access& b);
  std::optional<Verdict> meet(const Access& source, const Access& sink, Distance distance, Reach reach);
  std::optional<Verdict> prove(const Access& source, const Access& sink, Distance distance, Scope scope,
                               Effort effort);

  AccessTrace& trace_;
  const Graph& graph_;
  DependenceOptions options_;
  Prover prover_;
  std::vector<BufferFacts> buffers_;
  std::vector<bool> whole_tiles_;
  std::map<std::tuple<ViewId, uint32_t, std::vector<Expr>>, uint32_t> kinds_;
  std::vector<std::optional<uint32_t>> kind_of_;
  std::map<Key, std::optional<Verdict>> known_;
  std::map<Key, std::vector<Expr>> conditions_;
  uint64_t work_limit_;
  uint64_t lookups_ = 0;
  const Access* last_sink_ = nullptr;
};

}  // namespace heddle
