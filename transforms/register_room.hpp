// How many loaded values the scalar transforms may keep in registers. All sizes are in 32-bit words.
#pragma once

#include <vector>

#include "heddle/graph.hpp"

namespace heddle {

/// For values that are loaded early or kept for later. A thread in a workgroup of 1024 has 64 in all.
inline uint64_t spare_words(const Graph& graph) { return graph.thread_count() > 512 ? 16 : 32; }

uint64_t words_of(const ExprPool& pool, std::span<const Expr> values);

/// Once trips are straight code, a back end starts their loads from global memory together.
class RegisterRoom {
 public:
  explicit RegisterRoom(const Graph& graph) : graph_(graph) {}

  /// How many trips of a `for` loop have room for their loads, up to `wanted`, and at least one.
  uint64_t trips_of(NodeId loop, uint64_t wanted);
  /// Has the next question measure the graph anew.
  void forget_lives() { live_.clear(); }

 private:
  // In half words.
  uint64_t cost_of_trip(const ops::For& loop);
  uint64_t cost_of(const Block& block, const ops::For& innermost);
  uint64_t cost_of(const ops::Load& load, const ops::For& innermost, std::vector<Expr>& bases) const;

  bool is_uniform(Expr e) const;
  uint64_t live_at(NodeId node);
  void find_lives();

  const Graph& graph_;
  std::vector<Expr> uniform_counters_;  // of the loops that are being measured
  std::vector<uint32_t> live_;          // for each node that the graph had when it was first asked
};

}  // namespace heddle
