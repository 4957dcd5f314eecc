// Ways to spread a tile over a workgroup. A layout may reach past the tile's extents, and the threads past
// those that its digits count repeat the first ones.
#pragma once

#include <array>
#include <span>

#include "heddle/graph.hpp"

namespace heddle {
struct MatrixInstruction;
}

namespace heddle::tiles {

inline constexpr uint32_t kWidestAccess = 16;  // bytes

/// Neighbouring threads hold neighbouring runs of `axis`, each of `widest` bytes at most. Where `also` names
/// another axis, a thread holds a few neighbours along that one too, so that it can store the tile
/// transposed.
Layout blocked(const Shape& shape, Type type, uint32_t threads, int axis, int also = Digit::kBroadcast,
               uint32_t widest = kWidestAccess);

/// Moves each digit to `axes[its axis]`. Where that is kBroadcast, threads repeat and registers go.
Layout moved(const Layout& layout, std::span<const int> axes);

/// The registers that a thread may have, less those that addresses and the like need.
uint32_t spare_registers(const Target& target, uint32_t threads);

/// The tiles that a product reads are its factors: a, b, and then their scales, which may be none.
inline constexpr size_t kFactors = 4;
inline std::array<Expr, kFactors> factors_of(const ops::MatMul& op) {
  return {op.a, op.b, op.a_scale, op.b_scale};
}
constexpr int k_axis_of(size_t factor) { return factor % 2 == 0 ? 1 : 0; }
constexpr bool is_scale(size_t factor) { return factor >= 2; }

struct ProductShape {
  std::array<Type, 2> types{};  // of the values, which may be packed in the tiles
  bool is_scaled = false;
  uint32_t m = 0, n = 0, k = 0;
  uint32_t threads = 0;
  uint32_t shared_bytes = UINT32_MAX;  // that staging its operands may take
  bool whole_rows = false;             // keep each row in few waves
  bool by_warpgroups = false;          // if the target and the shape allow
  bool pairs_columns = true;           // where that gives a lane longer runs of the result

  /// The elements of a factor's tile that so much of k takes.
  uint32_t along(size_t factor, uint32_t depth) const;
};

ProductShape shape_of_product(const Graph& graph, const ops::MatMul& op);

/// The shallowest of those that multiply such operands, or null.
const MatrixInstruction* instruction_for(const Target& target, const ProductShape& shape);

/// One matrix instruction, repeated over waves and registers until it covers a product.
struct ProductLayout {
  const MatrixInstruction* instruction = nullptr;
  bool swapped = false;  // computes the transpose, which leaves each lane a run of a row
  /// Of their tiles, for one step of k; a fragment's registers come first.
  std::array<Layout, kFactors> factors;
  Layout c;                        // fragments run along a row of the product, then down
  uint32_t rows = 0, columns = 0;  // of fragments, in each wave
  uint32_t repeats = 1;            // instructions that a step of k takes, and whose runs a lane reads at once
  bool has_whole_steps = false;    // no fragment reaches past the end of k
  /// Where whole warpgroups multiply: the first row and column of each one's part, for each row of fragments.
  std::optional<Layout> warpgroups;

  uint32_t step() const;
};

bool suits_warpgroups(const Target& target, const ProductShape& shape);

/// None where the target has no instruction for the types.
std::optional<ProductLayout> product_layout(const Target& target, const ProductShape& shape);

}  // namespace heddle::tiles
