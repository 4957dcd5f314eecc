// Works out tile expressions at the points where a thread needs them.
#pragma once

#include <map>
#include <set>

#include "tiles/memory.hpp"

namespace heddle::tiles {

class Elements {
 public:
  Elements(Graph& graph, TileMemory& memory) : pool_(graph.exprs), memory_(memory) {}

  /// Says where a tile is held.
  void define(Expr tile, Fragment fragment) { held_[tile] = std::move(fragment); }

  /// The elements of a tile or a scalar. Those that another thread holds come through shared memory.
  std::vector<Expr> at(Expr e, const Points& points);
  /// Whether `at` would need no shared memory.
  bool are_local(Expr e, const Points& points);

  /// What was worked out inside a block cannot be used after it.
  size_t enter_block() const { return order_.size(); }
  void leave_block(size_t entered);

 private:
  using Request = std::pair<Expr, const Points*>;

  const Points* intern(Points points) { return &*points_.insert(std::move(points)).first; }
  const Points* points_of(Expr e, Expr operand, const Points* points);
  const std::vector<Expr>& compute(Request request);
  std::vector<Expr> combine(Request request);
  std::vector<Expr> fetch(Expr tile, const Fragment& fragment, const Points& points);

  ExprPool& pool_;
  TileMemory& memory_;
  std::map<Expr, Fragment> held_;
  std::set<Points> points_;
  std::map<Request, std::vector<Expr>> known_;
  std::vector<Request> order_;
};

}  // namespace heddle::tiles
