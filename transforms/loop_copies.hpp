// What the transforms that unroll share: counting a loop's trips, weighing them and copying them.
#pragma once

#include <optional>
#include <vector>

#include "heddle/rewrite.hpp"

namespace heddle {

/// As a loop's `unroll`: nothing copies its body.
inline constexpr uint32_t kStaysRolled = 0;

/// A loop's trips, as an unsigned number. It is right only for a positive step.
Expr trip_count(ExprPool& pool, const ops::For& loop);
/// The most trips that it can make, if its step is a positive constant and the ranges bound them.
std::optional<uint64_t> most_trips(const ExprPool& pool, const ops::For& loop);

/// Its body, `count` times over, for a counter that goes on from `first`. Resets the rewriter.
Block copy_trips(Graph& graph, Rewriter& rewriter, const ops::For& loop, Expr first, uint64_t count);

class Scales {
 public:
  explicit Scales(Graph& graph) : graph_(graph) {}

  /// About the instructions of a block of scalar code, with its `for` loops unrolled. There is no answer
  /// above `limit`, nor for tiles, matrix instructions, or `for` loops that have no bound or stay rolled.
  std::optional<uint64_t> weigh(const Block& block, uint64_t limit);

 private:
  uint64_t of(const Block& block, uint64_t limit);
  uint64_t of(Expr e);

  Graph& graph_;
  std::vector<uint32_t> seen_in_;  // for each expression, the latest weighing that counted it
  uint32_t weighings_ = 0;
};

}  // namespace heddle
