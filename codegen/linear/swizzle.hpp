// Sends the addresses of a swizzled buffer through its swizzle.
#pragma once

#include <functional>
#include <map>

#include "heddle/graph.hpp"

namespace heddle::linear {

struct Address {
  Expr base;  // of its space's address_type
  int32_t offset = 0;
  Space space = Space::Global;
};

class Swizzler {
 public:
  /// `floor_of` gives the depth of the outermost scope in which an expression can be computed.
  Swizzler(Graph& graph, std::function<uint32_t(Expr)> floor_of)
      : graph_(graph), pool_(graph.exprs), floor_of_(std::move(floor_of)) {}

  /// Takes where an element would lie in its buffer with no swizzle, and where the buffer starts. Adds
  /// expressions to the pool.
  Address operator()(BufferId buffer, const Address& plain, uint32_t start);

 private:
  /// A base address, taken apart.
  struct Parts {
    Expr inner;               // the terms that go through the swizzle
    uint32_t inner_bits = 0;  // that may be set in them
    std::vector<Expr> outer;  // the multiples of its period, from the outermost scope inwards
    std::map<std::pair<uint32_t, uint32_t>, Expr> bases;  // by what is added before it, and XORed after
  };

  void add_terms(Expr sum, uint32_t scale, uint32_t period, int depth_left, Parts& parts);

  Graph& graph_;
  ExprPool& pool_;
  std::function<uint32_t(Expr)> floor_of_;
  std::map<std::pair<BufferId, Expr>, Parts> known_;
};

}  // namespace heddle::linear
