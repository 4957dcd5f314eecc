// Moves a thread's elements between registers and a view, as many at a time as it can.
#pragma once

#include <map>

#include "heddle/rewrite.hpp"
#include "tiles/operands.hpp"
#include "tiles/points.hpp"

namespace heddle::tiles {

/// The axis whose neighbours are neighbours in memory, or else the last.
int contiguous_axis(Graph& graph, ViewId view);

class TileMemory {
 public:
  TileMemory(Graph& graph, BlockWriter& out, uint32_t shared_budget)
      : graph_(graph), pool_(graph.exprs), out_(out), budget_(shared_budget), spreader_(graph) {}

  /// The points that a layout gives each thread, with no values yet.
  Fragment spread(const Layout& layout, const Shape& shape) { return spreader_(layout, shape); }

  /// `contiguous_axis`, remembered.
  int contiguous_axis_of(ViewId view);

  /// Elements outside the view read as `fill`, or else 0, and are dropped by a store.
  std::vector<Expr> load(ViewId view, const Points& points, Expr fill = {});
  /// The same elements, as `pack` would give them.
  std::vector<Expr> load_packed(ViewId view, const Points& points);
  void store(ViewId view, const Fragment& fragment);
  /// An atomic for each element. If asked, gives the old values, which only the owners have.
  std::vector<Expr> update(AtomicOp op, ViewId view, const Fragment& operands, bool gives_old);

  /// The words of fragments in a matrix instruction's layout, moved by `k` along `k_axis`, by LoadMatrices.
  /// None where the view does not suit that.
  std::optional<std::vector<Expr>> load_matrices(ViewId view, const Layout& fragments, int k_axis,
                                                 uint32_t k);

  /// Declares a staging buffer in which `axis`, one of the last two, is contiguous.
  ViewId stage(const Shape& shape, Type type, int axis);
  /// The same for a matrix, with a swizzle in place of padding.
  ViewId stage(const Target& target, const OperandShape& operand);
  /// The bytes of shared memory that staging may count on.
  uint32_t budget() const { return budget_; }
  void set_budget(uint32_t bytes) { budget_ = bytes; }
  static uint64_t padded_bytes(uint64_t rows, uint32_t row_length, Type type);

  /// Elements narrower than 32 bits as u32 words, the first in the lowest bits; wider ones as they are.
  std::vector<Expr> pack(std::span<const Expr> elements);

  // The parts of loads and stores, for copies.

  /// Groups of `width` points that one access can move where `condition` holds. A group's points are `step`
  /// apart in the list.
  struct Runs {
    size_t width = 1;
    size_t step = 1;
    Expr condition;

    std::vector<size_t> firsts(size_t count) const;
  };

  Runs find_runs(ViewId view, const Points& points);
  Element element(ViewId view, std::span<const Expr> point, Expr guard = {});
  /// Gives the words of one run after another. Without `guards`, all must be inside.
  std::vector<Expr> load_runs(ViewId view, const Points& points, const Runs& runs, bool guards = true,
                              Expr fill = {});
  /// The elements in those words, in the order of the points.
  std::vector<Expr> unpack_runs(std::span<const Expr> words, Type type, const Runs& runs);
  void store_runs(ViewId view, const Fragment& fragment, const Runs& runs);

 private:
  std::optional<size_t> unit_axis_of(ViewId view);
  std::vector<Expr> load_apart(ViewId view, const Points& points, const Runs& runs, Expr fill);
  Expr condition_for(ViewId view, size_t axis, size_t width);
  std::vector<Expr> load_distinct(ViewId view, const Points& points, const Runs& runs, Expr fill = {});
  std::vector<Expr> load_words(ViewId view, const Points& points, const Runs& runs, Expr fill = {});
  std::vector<Expr> pack_run(std::span<const Expr> values, size_t first, const Runs& runs);
  Expr unpack(Expr word, Type type, uint32_t position);

  Graph& graph_;
  ExprPool& pool_;
  BlockWriter& out_;
  uint32_t budget_;
  Spreader spreader_;
  std::map<ViewId, std::optional<size_t>> unit_axes_;
  std::map<std::pair<ViewId, size_t>, Expr> run_conditions_;  // by view and width
  std::vector<std::pair<Expr, uint32_t>> unpacked_;           // an element's word, and its position there
};

}  // namespace heddle::tiles
