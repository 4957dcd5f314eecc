// A tile's copy between a tensor and shared memory, in either direction.
#pragma once

#include "tiles/memory.hpp"

namespace heddle::tiles {

class TileCopy {
 public:
  /// With no guard it is always made. One that `is_hot`, as in a loop of products, is worth more code.
  TileCopy(Graph& graph, BlockWriter& out, TileMemory& memory, ViewId to, ViewId from, Expr guard = {},
           bool is_hot = false);

  /// Writes the loads now, so that they have time to arrive before `write`.
  void load_early();
  void write();
  /// By Copy nodes, as far as the views allow.
  void write_async();
  /// The same where the lanes of a Copy must fill one place after another, each a word or `widest` bytes.
  void write_direct(uint32_t widest);

 private:
  void when(Expr condition, const std::function<void()>& then, const std::function<void()>& otherwise = {});
  void write_wide_or_narrow(const std::function<void()>& wide);
  void write_narrow();
  void write_through_registers();
  std::optional<Points> points_in_memory_order(uint32_t bytes);
  void write_direct(const Points& points, uint32_t bytes, bool guards);
  Expr lies_inside(ViewId view);

  Graph& graph_;
  ExprPool& pool_;
  BlockWriter& out_;
  TileMemory& memory_;
  ViewId to_, from_;
  Expr guard_;
  bool is_hot_;
  Shape shape_;
  Fragment fragment_;
  TileMemory::Runs loads_, stores_;
  Expr is_wide_;
  std::vector<VariableId> loaded_;
};

}  // namespace heddle::tiles
