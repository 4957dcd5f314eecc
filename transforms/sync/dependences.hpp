// Which pairs of accesses lockstep orders, and how far apart their threads may be.
#pragma once

#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "heddle/prover.hpp"

namespace heddle::sync {

/// When a sink runs, as seen from its source.
struct Distance {
  NodeId loop;  // in a later trip of this loop; none for the same trip
  bool next_trip = false;
};

enum class Evidence : uint8_t {
  Threads,   // two that collide are known
  Tile,      // a tile changes hands
  InPlace,   // one tensor may lie over the other
  Unproven,  // the prover could not tell
};

struct Verdict {
  Evidence evidence = Evidence::Unproven;
  std::array<uint32_t, 2> threads = {};
};

struct Dependence {
  const Access* source = nullptr;
  const Access* sink = nullptr;
  NodeId loop;  // that carries it
  Verdict verdict;
};

class Dependences {
 public:
  Dependences(AccessTrace& trace, uint32_t wave_size, ProverOptions options);

  /// False for an access that takes part in no dependence between threads.
  bool may_depend(const Access& access) const { return buffers_[access.buffer.index].contended; }
  bool any() const;
  /// Whether an access is part of a lowered tile that is ordered as a whole, by its view.
  bool is_whole_tile(const Access& access) const { return whole_tiles_[index_of(access)]; }

  /// Whether two accesses would need order if they met in a byte.
  bool may_conflict(const Access& a, const Access& b);
  /// Whether `may_conflict` says the same of these two, whatever the other access.
  bool are_alike(const Access& a, const Access& b);

  /// For two accesses that may conflict: the dependence between different waves, or with Scope::Wave between
  /// any two threads, if there may be one.
  std::optional<Dependence> between(const Access& source, const Access& sink, Distance distance, Scope scope,
                                    Effort effort);

 private:
  struct Key {
    uint32_t source = 0;  // kinds of address, or whole views
    uint32_t sink = 0;
    NodeId loop;
    bool next_trip = false;
    std::array<bool, 2> whole_view = {};
    Scope scope = Scope::Workgroup;
    auto operator<=>(const Key&) const = default;
  };
  struct BufferFacts {
    std::vector<const Access*> accesses;
    bool written = false;
    bool contended = false;
    uint64_t begin = 0;  // the storage of a placed shared buffer
    uint64_t end = 0;
  };

  uint32_t index_of(const Access& access) const {
    return static_cast<uint32_t>(&access - trace_.accesses().data());
  }
  void find_contended_buffers();
  uint32_t address_kind(const Access& access);
  bool are_ordered(BufferId a, BufferId b) const;
  bool commute(const Access& a, const Access& b);
  std::optional<Verdict> prove(const Access& source, const Access& sink, Distance distance, Scope scope,
                               Effort effort);

  AccessTrace& trace_;
  const Graph& graph_;
  uint32_t wave_size_;
  Prover prover_;
  std::vector<BufferFacts> buffers_;
  std::vector<bool> whole_tiles_;
  std::map<std::tuple<ViewId, uint32_t, std::vector<Expr>>, uint32_t> kinds_;
  std::vector<std::optional<uint32_t>> kind_of_;
  std::map<Key, std::optional<Verdict>> known_;
  uint64_t work_limit_;
  uint64_t lookups_ = 0;
  const Access* last_sink_ = nullptr;
};

}  // namespace heddle::sync
