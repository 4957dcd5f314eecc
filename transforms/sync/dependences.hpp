// Which pairs of accesses lockstep orders, and how far apart their threads may be.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "heddle/prover.hpp"

namespace heddle::sync {

/// When a sink runs, as seen from its source.
struct Distance {
  NodeId loop;  // in a later trip of this loop; none for the same trip
  bool next_trip = false;
};

struct Dependence {
  enum class Evidence : uint8_t {
    Threads,   // `threads` collide
    Staging,   // a tile changes hands
    InPlace,   // one tensor may lie over the other
    Unproven,  // the prover could not tell
  };

  const Access* source = nullptr;
  const Access* sink = nullptr;
  NodeId loop;                     // that carries it
  Scope scope = Scope::Workgroup;  // the narrowest barrier that serves
  Evidence evidence = Evidence::Unproven;
  std::array<uint32_t, 2> threads = {};
};

class Dependences {
 public:
  Dependences(AccessTrace& trace, uint32_t wave_size, ProverOptions options);

  /// False for an access that takes part in no dependence between threads.
  bool may_depend(const Access& access) const { return buffers_[access.buffer.index].contended; }
  bool any() const;
  /// Whether `between` has yet given a dependence that stays inside a wave.
  bool found_wave_scope() const { return found_wave_scope_; }

  /// The dependence between different threads, if there may be one.
  std::optional<Dependence> between(const Access& source, const Access& sink, Distance distance,
                                    Effort effort);

 private:
  struct BufferFacts {
    std::vector<const Access*> accesses;
    bool written = false;
    bool contended = false;
    uint64_t begin = 0;  // the storage of a placed shared buffer
    uint64_t end = 0;
  };

  void find_contended_buffers();
  bool are_ordered(BufferId a, BufferId b) const;
  bool commute(const Access& a, const Access& b);
  std::optional<Dependence> prove(Dependence dependence, Distance distance, Effort effort);

  AccessTrace& trace_;
  const Graph& graph_;
  uint32_t wave_size_;
  Scope widest_;
  Prover prover_;
  std::vector<BufferFacts> buffers_;
  std::unordered_map<uint64_t, std::optional<Dependence>> known_;
  uint64_t work_limit_;
  bool found_wave_scope_ = false;
};

}  // namespace heddle::sync
