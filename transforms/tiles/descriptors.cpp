#include "tiles/descriptors.hpp"

#include <algorithm>
#include <bit>

#include "expression/possible_bits.hpp"
#include "heddle/views.hpp"
#include "tiles/operands.hpp"

namespace heddle::tiles {
namespace {

constexpr uint32_t kMostBox = 256;
constexpr size_t kMostBoxRank = 5;

/// A view of shared memory whose rows have the swizzle that Hopper's engines apply.
struct Rows {
  int axis = 0;  // that runs along a row
  uint32_t count = 0;
  uint32_t bytes = 0;  // of each, in the view
  uint32_t pitch = 0;
  uint32_t panel_bytes = 0;
  Swizzle swizzle;
};

/// The engines add to the first element's address, so no sum may carry into the bits that the swizzle moves.
bool starts_on_a_block(const ExprPool& pool, Expr start, const Rows& rows) {
  const uint32_t within =
      (std::bit_ceil(rows.bytes) - 1) | (std::bit_ceil(std::max(rows.count, 8U)) - 1) * rows.pitch;
  return (possible_bits(pool, start) & within & (rows.swizzle.period() - 1)) == 0;
}

std::optional<Rows> rows_of(Graph& graph, ViewId view) {
  const Shape shape = shape_of(graph, view).value_or(Shape{});
  if (shape.size() != 2) return std::nullopt;
  const Strides strides = strides_of(graph, view);
  const uint32_t size = size_of(graph[view].element);
  const int axis = graph.exprs.is(strides.steps[1], size) ? 1 : 0;
  const auto pitch = static_cast<uint32_t>(graph.exprs.as_integer(strides.steps[1 - axis]).value_or(0));
  if (!graph.exprs.is(strides.steps[axis], size) || !std::has_single_bit(pitch) || pitch < 32)
    return std::nullopt;

  const Buffer& buffer = graph[graph[view].buffer];
  Rows rows{axis,          shape[1 - axis], shape[axis] * size, pitch, std::min(pitch, Swizzle::kLine),
            buffer.swizzle};
  const Swizzle wanted = hardware_swizzle(pitch, 8);
  const bool suits = rows.swizzle.flips == wanted.flips && rows.swizzle.panel_bits == wanted.panel_bits &&
                     rows.swizzle.row_bits >= wanted.row_bits && rows.bytes % Swizzle::kPiece == 0 &&
                     rows.bytes <= pitch;
  const uint32_t pattern = 8 * rows.panel_bytes;
  const bool is_aligned = buffer.offset ? *buffer.offset % pattern == 0 : buffer.alignment >= pattern;
  if (!suits || !is_aligned || !starts_on_a_block(graph.exprs, strides.base, rows)) return std::nullopt;
  return rows;
}

/// Whether each `unit` rows lie as far after the ones before as the second lie after the first.
bool are_evenly_spaced(const Rows& rows, uint32_t unit) {
  const uint32_t distance = rows.swizzle.in_panels(unit * rows.pitch);
  for (uint32_t row = 0; row < rows.count; row += unit) {
    if (rows.swizzle.in_panels(row * rows.pitch) != row / unit * distance) return false;
  }
  return true;
}

}  // namespace

bool is_wholly_inside(Graph& graph, ViewId view) {
  ExprPool& pool = graph.exprs;
  const Shape shape = shape_of(graph, view).value();
  for (const uint32_t row : {0U, shape[0] - 1}) {
    for (const uint32_t column : {0U, shape[1] - 1}) {
      if (!pool.is(is_inside(graph, view, std::array{pool.integer(i32, row), pool.integer(i32, column)}), 1))
        return false;
    }
  }
  return true;
}

std::optional<MatrixDescriptor> describe_operand(Graph& graph, ViewId view, int k_axis) {
  const std::optional<Rows> rows = rows_of(graph, view);
  if (!rows) return std::nullopt;
  const Swizzle& swizzle = rows->swizzle;
  MatrixDescriptor matrix{rows->panel_bytes, swizzle.in_panels(rows->panel_bytes),
                          swizzle.in_panels(8 * rows->pitch), rows->axis != k_axis};
  if (!matrix.is_transposed && !are_evenly_spaced(*rows, 8)) return std::nullopt;
  const uint32_t along_k = matrix.is_transposed ? rows->pitch : size_of(graph[view].element);
  const uint32_t end = matrix.is_transposed ? rows->count * rows->pitch : rows->bytes;
  for (uint32_t at = 0; at < end; at += ops::WarpgroupMma::kStep * along_k)
    matrix.steps.push_back(swizzle.in_panels(at));
  return matrix;
}

std::optional<Boxes> boxes_of(Graph& graph, const ops::CopyTile& copy) {
  const std::optional<Rows> rows = rows_of(graph, copy.to);
  const uint32_t size = size_of(graph[copy.to].element);
  if (!rows || rows->axis != 1 || rows->bytes != rows->pitch || rows->count > kMostBox || size > 4 ||
      !is_wholly_inside(graph, copy.to))
    return std::nullopt;
  const bool has_panels = rows->swizzle.panel_bits != 0;
  if (has_panels && rows->count != 1U << rows->swizzle.row_bits) return std::nullopt;

  const ViewId whole = graph[graph[copy.from].buffer].view;
  const auto* slice = std::get_if<maps::Slice>(&graph[graph[copy.from].map].how);
  if (slice == nullptr || graph[copy.from].parent != whole) return std::nullopt;
  const size_t rank = slice->starts.size();
  const auto is_narrow = [&](Expr e) { return graph.exprs.type(e) == i32; };
  if (rank > kMostBoxRank || !slice->kept[rank - 1] || !slice->kept[rank - 2] ||
      !std::ranges::all_of(slice->starts, is_narrow) ||
      !std::ranges::all_of(extents_of(graph, whole), is_narrow) ||
      !graph.exprs.is(strides_of(graph, whole).steps.back(), size))
    return std::nullopt;

  const std::vector<Expr> strides = strides_of(graph, whole).steps;
  const auto is_misaligned = [&](Expr bytes) { return graph.exprs.as_integer(bytes).value_or(0) % 16 != 0; };
  if (std::any_of(strides.begin(), strides.end() - 1, is_misaligned)) return std::nullopt;

  Boxes boxes{slice->starts, Shape(rank, 1), rows->pitch / rows->panel_bytes,
              rows->count * rows->panel_bytes};
  boxes.extents[rank - 2] = rows->count;
  boxes.extents[rank - 1] = rows->panel_bytes / size;
  return boxes;
}

}  // namespace heddle::tiles
