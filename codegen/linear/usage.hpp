// What must be known of a kernel's expressions before the first of them is placed.
#pragma once

#include <unordered_map>
#include <vector>

#include "heddle/graph.hpp"
#include "linear/staging.hpp"

namespace heddle::linear {

/// A scope is the kernel's body, a branch of an If, or a loop. Those around a use are told apart by their
/// depths, and the body's is 0.
struct ExprUsage {
  uint16_t floor = 0;  // the outermost scope in which all its values exist
  uint16_t home = 0;   // the innermost scope around all its uses
  uint8_t uses = 0;    // by nodes and other expressions; stops counting at 2
  bool cheap = false;  // it takes only a few instructions to compute again from its leaves
};

class Usage {
 public:
  /// Adds the addresses to the pool.
  explicit Usage(Graph& graph);

  const ExprUsage& operator[](Expr e) const { return exprs_[e.index]; }
  const Address& address_of(NodeId node) const { return addresses_[node.index]; }
  const Staging& staging_of(NodeId node) const { return stagings_.at(node.index); }
  /// The expressions that combine many loaded values, and for which this node defines the last that they
  /// need. In a foreign kernel, those for whose sake alone two values would live on after it.
  const std::vector<Expr>& gathered_after(NodeId node) const { return gathered_[node.index]; }
  /// The same for the start of the branch that this node begins. Only a foreign kernel may be asked.
  const std::vector<Expr>& gathered_before(NodeId node) const { return leading_[node.index]; }
  /// Of a load whose results matter only in a later branch on its own guard, that guard. Else none.
  Expr guard_of_all_uses(NodeId node) const { return guards_.empty() ? Expr{} : guards_[node.index]; }
  uint32_t node_count() const { return node_count_; }

 private:
  class Survey;
  std::vector<ExprUsage> exprs_;
  std::vector<Address> addresses_;
  std::unordered_map<uint32_t, Staging> stagings_;  // by node
  std::vector<std::vector<Expr>> gathered_;
  std::vector<std::vector<Expr>> leading_;
  std::vector<Expr> guards_;
  uint32_t node_count_ = 0;
};

}  // namespace heddle::linear
