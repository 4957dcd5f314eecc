// What a copy to shared memory, or a warpgroup's product from there, needs beside its own address.
#pragma once

#include <map>

#include "heddle/uniformity.hpp"
#include "linear.hpp"
#include "linear/addresses.hpp"

namespace heddle::linear {

struct Staging {
  Address source;         // of a Copy, or of a product's `a` if that is a view
  bool in_lanes = false;  // a Copy's own address is that of its wave's first lane
  WarpgroupProduct product;

  // Of a bulk copy.
  TensorMapArgument map;
  std::vector<Expr> corner;  // of its first box, the last axis first
  uint32_t boxes = 0;
  uint32_t box_width = 0;  // in elements
};

/// Throws for views that the hardware cannot take. Adds expressions to the pool.
Staging describe_staging(Graph& graph, const Node& node, AddressMaker& make);

/// Finds the copies that CDNA can load straight to shared memory.
class LaneOrder {
 public:
  explicit LaneOrder(Graph& graph) : graph_(graph), pool_(graph.exprs) {}

  /// If the lanes of each wave of 64 surely write one after another, makes the address that of its first
  /// lane.
  bool take_first_lane(const ops::Copy& copy, Address& address);

 private:
  bool add_terms(Expr sum, Expr& of_thread, Expr& of_wave);
  const std::vector<uint64_t>& values_of(Expr e);
  std::optional<Expr> first_lane_of(Expr base, uint32_t bytes);

  Graph& graph_;
  ExprPool& pool_;
  std::optional<Uniformity> uniformity_;
  std::map<std::pair<Expr, uint32_t>, std::optional<Expr>> known_;
  std::map<Expr, std::vector<uint64_t>> values_;
};

}  // namespace heddle::linear
