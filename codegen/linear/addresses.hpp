// The address of an element, in the form that costs least to keep up.
#pragma once

#include <functional>
#include <unordered_map>
#include <vector>

#include "heddle/rewrite.hpp"
#include "linear/swizzle.hpp"

namespace heddle::linear {

/// Whether a buffer's address is a constant, and no symbol: that of shared memory in Heddle's own kernels.
inline bool counts_from_zero(const Graph& graph, const Buffer& buffer) {
  return buffer.space == Space::Shared && !graph.foreign;
}
/// Where place_shared has put a shared or private buffer.
uint32_t placed_offset(const Graph& graph, const Buffer& buffer, Place place);

/// Where several addresses in shared memory lie below one base, counts them from the lowest. Some hardware
/// takes no negative offset there.
void avoid_negative_offsets(ExprPool& pool, std::span<Address> addresses);

class AddressMaker {
 public:
  /// `floor_of` gives the depth of the outermost scope in which an expression can be computed.
  AddressMaker(Graph& graph, std::function<uint32_t(Expr)> floor_of);

  /// Adds expressions to the pool.
  Address operator()(const Element& element, Place place);
  /// That of a view's first element.
  Address operator()(ViewId view, Place place);
  /// An extent, a stride or a start, in the operations that the back ends have.
  Expr native(Expr e) { return expanded_(e); }

 private:
  /// The latest element of a view, with no constants in its indices. The next is likely to be a neighbour.
  struct Anchor {
    std::vector<Expr> steps;
    std::vector<Expr> indices;
    Expr address;
  };

  Address unswizzled(const Element& element, Place place);
  Expr start_of(BufferId id, Place place);
  Expr address_of(ViewId view, std::span<const Expr> indices, Place place);
  void add_terms(Expr sum, std::vector<std::pair<uint32_t, Expr>>& terms, int depth_left) const;

  Graph& graph_;
  ExprPool& pool_;
  std::function<uint32_t(Expr)> floor_of_;
  Rewriter expanded_;  // expand_math leaves extents and strides as they are
  Swizzler swizzled_;
  std::unordered_map<uint32_t, Anchor> anchors_;
  std::vector<Expr> indices_;
  std::vector<int64_t> distances_;
};

}  // namespace heddle::linear
