// The rules of the forms that bring a product's operands through shared memory.
#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "heddle/effects.hpp"
#include "heddle/views.hpp"
#include "verify/rules.hpp"

namespace heddle::rules {
namespace {

constexpr uint32_t kWarp = 32;
constexpr size_t kMostLineBits = 20;

bool is_declared_in(const Graph& graph, ViewId view, Space space) {
  const Buffer& buffer = graph[graph[view].buffer];
  return buffer.space == space && buffer.extent == Buffer::Extent::Declared;
}

bool is_plain(const Element& element) { return element.order == Order::Plain && element.hints.empty(); }

std::string for_direction(const Graph& graph, ViewId to, ViewId from, bool is_async) {
  if (graph.foreign) return "a foreign kernel has no copies";
  if (!is_declared_in(graph, to, Space::Shared) || !is_declared_in(graph, from, Space::Global) ||
      !graph[graph[from].buffer].parameter)
    return "a copy goes from a tensor to a shared buffer";
  const bool is_lockstep = graph.sync != Sync::Manual && !graph[graph[to].buffer].staging;
  return is_async && is_lockstep ? "an asynchronous copy needs sync(manual) or a staging buffer" : "";
}

}  // namespace

std::string for_swizzle(const Graph& graph, BufferId buffer) {
  const Swizzle& swizzle = graph[buffer].swizzle;
  if (graph[buffer].space != Space::Shared || graph.foreign)
    return "only a shared buffer has a swizzle, and none in a foreign kernel";
  const auto is_piece = [](uint8_t flip) { return flip < Swizzle::kLine / Swizzle::kPiece; };
  if (swizzle.flips.empty() || !std::ranges::all_of(swizzle.flips, is_piece))
    return "a swizzle has at least one flip, and each is below 8";
  if (std::max<size_t>(swizzle.flips.size(), swizzle.panel_bits + swizzle.row_bits) > kMostLineBits)
    return fmt::format("a swizzle looks at no more than {} bits of a line's number", kMostLineBits);
  const uint32_t unit = swizzle.block();
  if (const uint64_t size = shared_size(graph, buffer); size % unit != 0)
    return fmt::format("its swizzle needs a multiple of {} bytes, and it has {}", unit, size);
  return "";
}

std::string for_copy(const Graph& graph, const ops::Copy& op) {
  if (op.bytes != 4 && op.bytes != 8 && op.bytes != 16)
    return fmt::format("a copy moves 4, 8 or 16 bytes, not {}", op.bytes);
  if (!is_plain(op.to) || !is_plain(op.from)) return "a copy has no order and no hints";
  return for_direction(graph, op.to.view, op.from.view, true);
}

std::string for_copy(const Graph& graph, const ops::CopyTile& op) {
  const Shape shape = shape_of(graph, op.to).value_or(Shape{});
  if (shape.empty() || shape != shape_of(graph, op.from) || graph[op.to].element != graph[op.from].element)
    return "a tile is copied between views of one type and one constant shape";
  if (shape.size() > kMaxTileRank || element_count(shape) == 0 || element_count(shape) > kMaxTileElements)
    return fmt::format("a tile has at most {} axes, and 1 to {} elements", kMaxTileRank, kMaxTileElements);
  return for_direction(graph, op.to, op.from, op.route != ops::CopyTile::Route::Registers);
}

std::string for_matrix_load(const Graph& graph, const ops::LoadMatrices& op) {
  if (graph.wave_size == 0 || graph.thread_count() % graph.wave_size != 0)
    return "a load of matrices needs wave(32) or wave(64), and whole waves";
  if (graph.wave_size != kWarp && (op.results.size() != 2 || !op.transposed))
    return "in a wave of 64, a load of matrices is transposed and gives two words";
  if (!std::has_single_bit(op.results.size()) || op.results.size() > 4)
    return fmt::format("a load takes 1, 2 or 4 matrices, not {}", op.results.size());
  if (!is_declared_in(graph, op.row.view, Space::Shared) || op.row.guard || !is_plain(op.row))
    return "matrices are loaded from a shared buffer, with no guard, order or hints";
  return "";
}

std::string for_warpgroup_product(const Graph& graph, const ops::WarpgroupMma& op) {
  using Mma = ops::WarpgroupMma;
  if (graph.wave_size != kWarp || graph.thread_count() % Mma::kThreads != 0)
    return "a warpgroup's product needs wave(32), and a multiple of 128 threads";
  const Type type = graph[op.b].element;
  const auto fits = [&](ViewId view) {
    return is_declared_in(graph, view, Space::Shared) && graph[view].element == type;
  };
  if ((type != f16 && type != bf16) || !fits(op.b) || (op.a && !fits(op.a)))
    return "a warpgroup multiplies views of shared memory, both of f16 or both of bf16";
  const Shape b = shape_of(graph, op.b).value_or(Shape{});
  if (b.size() != 2 || b[0] == 0 || b[0] % Mma::kStep != 0 || b[0] > Mma::kMostDepth || b[1] == 0 ||
      b[1] % 8 != 0 || b[1] > Mma::kMostColumns)
    return "b must be [k, n], with k a multiple of 16 and n of 8, each at most 256";
  if (op.a ? !op.a_words.empty() || shape_of(graph, op.a) != Shape{Mma::kRows, b[0]}
           : op.a_words.size() != b[0] / 4)
    return fmt::format("a must be a view of [64, {}], or {} words", b[0], b[0] / 4);
  if (!op.c.empty() && op.c.size() != b[1] / 2)
    return fmt::format("c must be {} values or none, not {}", b[1] / 2, op.c.size());
  return "";
}

}  // namespace heddle::rules
