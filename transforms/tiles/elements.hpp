// Works out tile expressions at the points where a thread needs them.
#pragma once

#include <map>
#include <set>
#include <utility>

#include "tiles/memory.hpp"

namespace heddle::tiles {

class Elements {
 public:
  Elements(Graph& graph, TileMemory& memory)
      : pool_(graph.exprs), memory_(memory), whole_budget_(memory.budget()) {}

  /// Says where a tile is held.
  void define(Expr tile, Fragment fragment) { held_[tile] = std::move(fragment); }

  /// The elements of a tile or a scalar. Those that another thread holds come through shared memory.
  std::vector<Expr> at(Expr e, const Points& points);
  /// Whether `at` would need no shared memory.
  bool are_local(Expr e, const Points& points);
  bool holds(Expr tile) const { return held_.contains(tile); }

  // A tile that is indexed is likely to be indexed again, so its staging buffer is kept to the end of the
  // block.

  /// Stages the held tiles for which `at` would need shared memory; unless it `must`, only small ones. Gives
  /// whether the thread has some other one's elements itself.
  bool keep_leaves(Expr e, const Points& points, bool must);
  /// Whether all those would leave shared memory enough for other work.
  bool has_room_for_leaves(Expr e, const Points& points);
  /// As `at`, but where the thread lacks the elements, the whole of `e` is worked out in `layout` and staged.
  std::vector<Expr> from_whole(Expr e, const Layout& layout, const Points& points);
  /// What the owners have of a fragment, through shared memory.
  std::vector<Expr> from_owners(Expr tile, const Fragment& fragment, const Points& points);

  /// What was worked out inside a block cannot be used after it.
  struct Mark {
    size_t requests;
    size_t outer_kept;
  };
  Mark enter_block() { return {order_.size(), std::exchange(outer_kept_, kept_.size())}; }
  void leave_block(Mark entered);

 private:
  using Request = std::pair<Expr, const Points*>;
  struct Kept {
    Expr tile;
    ViewId view;
    uint64_t bytes;
  };

  const Points* intern(Points points) { return &*points_.insert(std::move(points)).first; }
  const Points* points_of(Expr e, Expr operand, const Points* points);
  /// Calls `visit(tile, is_local)` for the held tiles that `at` would read, for as long as it gives true.
  template <class Visit>
  bool all_leaves(Expr e, const Points& points, Visit visit);
  void keep(Expr tile, const Fragment& fragment, bool must);
  ViewId kept_view_of(Expr tile) const;
  uint64_t bytes_to_keep(Expr tile) const;
  uint64_t kept_bytes() const;
  void update_budget();
  const std::vector<Expr>& compute(Request request);
  std::vector<Expr> combine(Request request);
  std::vector<Expr> fetch(Expr tile, const Fragment& fragment, const Points& points);
  std::vector<Expr> load_staged(ViewId staged, Type type, const Points& points);

  ExprPool& pool_;
  TileMemory& memory_;
  uint32_t whole_budget_;
  std::map<Expr, Fragment> held_;
  std::set<Points> points_;
  std::map<Request, std::vector<Expr>> known_;
  std::vector<Request> order_;
  std::vector<Kept> kept_;
  size_t outer_kept_ = 0;  // how many of those the blocks around this one made
};

}  // namespace heddle::tiles
