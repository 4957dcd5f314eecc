// The verifier's parts, for readers that say themselves where a graph went wrong.
#pragma once

#include <fmt/format.h>

#include <string>
#include <variant>

#include "heddle/graph.hpp"

namespace heddle {

/// An invariant that does not hold. Its location is that of its subject in the kernel's source.
class Violation : public Error {
 public:
  /// The first stands for the kernel as a whole.
  using Subject = std::variant<std::monostate, ParameterId, NodeId, BufferId, ViewId, MapId, DimensionId>;

  Violation(const Graph& graph, Subject subject, const std::string& cause);
  Subject subject() const { return subject_; }

 private:
  Subject subject_;
};

/// Checks one subject after another.
class Checker {
 public:
  explicit Checker(const Graph& graph) : graph_(graph), pool_(graph.exprs) {}

 protected:
  template <class... Arguments>
  void need(bool holds, fmt::format_string<Arguments...> cause, Arguments&&... arguments) const {
    if (!holds) throw Violation(graph_, subject_, fmt::format(cause, std::forward<Arguments>(arguments)...));
  }
  bool exists(Expr e) const { return e.index < pool_.size(); }
  bool is_scalar(Expr e, Type type) const {
    return exists(e) && !pool_[e].is_tile() && pool_.type(e) == type;
  }
  bool is_scalar_integer(Expr e) const {
    return exists(e) && !pool_[e].is_tile() && is_integer(pool_.type(e));
  }

  const Graph& graph_;
  const ExprPool& pool_;
  Violation::Subject subject_;
};

// Each relies on those before it.
void verify_coordinates(const Graph& graph);
void verify_operations(const Graph& graph);
void verify_scopes(const Graph& graph);

}  // namespace heddle
