// Evaluates expressions for all the active threads of a workgroup at a time.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <vector>

#include "sim/reference/plan.hpp"
#include "sim/reference/values.hpp"

namespace heddle::sim::reference {

/// Expressions form a DAG, so each is remembered: until a Value below it is defined again, or until threads
/// that it was not evaluated for become active.
class Expressions {
 public:
  explicit Expressions(const Plan& plan);
  /// Begins a workgroup, with every thread active.
  void start(const Dim3& group);

  /// The reference lasts, and so do the active threads' values while the Values below `e` are in scope.
  const Values& operator[](Expr e) {
    const Entry& entry = entries_[e.index];
    const bool usable = entry.fresh && entry.depth <= depth_ && levels_[entry.depth].serial == entry.serial;
    return usable ? entry.values : compute(e);
  }
  /// Where the node that defines a Value puts it.
  Values& define(Expr value);

  /// Never empty, except after keep_active() says so.
  const Threads& active() const { return levels_[depth_].threads; }
  /// Saves the active threads, for pop_active() to bring back.
  void push_active();
  void pop_active() { --depth_; }
  /// Follows push_active(). Gives whether any thread stays.
  template <class Predicate>
  bool keep_active(Predicate stays) {
    std::erase_if(levels_[depth_].threads, [&](uint32_t thread) { return !stays(thread); });
    return !active().empty();
  }

  /// Gives the count of values worked out since the last call.
  uint64_t take_work() { return std::exchange(work_, 0); }

 private:
  struct Entry {
    Values values;
    bool fresh = false;  // if so, then so are its operands
    uint32_t depth = 0;  // with `serial`, the level whose threads it is known for
    uint64_t serial = 0;
  };
  struct Level {
    Threads threads;
    uint64_t serial = 0;
  };
  using Operands = std::array<const Values*, 3>;

  const Values& compute(Expr e);
  void compute_leaf(Expr id, Values& out) const;
  void compute_scalar(const Expression& e, const Operands& in, Values& out) const;
  void compute_tile(Expr e, Operands in, Values& out);
  void fit_to(const Shape& shape, Expr operand, const Values& values, Values& out) const;
  void invalidate_users(Expr e);

  const Plan& plan_;
  const ExprPool& pool_;
  Dim3 group_{};
  std::vector<Entry> entries_;
  std::vector<Expr> group_leaves_;
  std::deque<Level> levels_;
  uint32_t depth_ = 0;
  uint64_t serials_ = 0;
  uint64_t work_ = 0;
  std::array<Values, 3> fitted_;
  std::vector<Expr> pending_;
};

}  // namespace heddle::sim::reference
