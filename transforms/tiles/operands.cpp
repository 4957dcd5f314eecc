#include "tiles/operands.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <set>

#include "heddle/effects.hpp"
#include "heddle/views.hpp"
#include "rounding.hpp"
#include "tiles/layouts.hpp"

namespace heddle::tiles {
namespace {

/// Eight lanes move 16 bytes each at once, and must find eight different pieces of a line. They may take
/// eight rows that follow one another; the rows 0 to 3 of one piece with 4 to 7, or 8 to 11, of the next, as
/// AMD's matrix operands do; or every second, fourth or eighth row, as a store that transposes does. These
/// flips for the bits of a row's number keep all those apart. With 64 banks, the same goes for 16 lanes in
/// two lines, and for transposed reads, as long as neighbouring lines hold neighbouring rows.
Swizzle general_swizzle(const OperandShape& operand, uint32_t banks) {
  constexpr std::array<uint8_t, 6> kByRow = {1, 2, 4, 5, 2, 4};
  constexpr std::array<uint8_t, 6> kByHalfLine = {0, 1, 2, 7, 6, 2};  // for 64 banks
  constexpr std::array<uint8_t, 6> kForDoubles = {4, 5, 2,
                                                  3, 4, 5};  // whose instructions deal rows otherwise
  const std::array<uint8_t, 6>& by_row = operand.type == f64 ? kForDoubles : kByRow;
  const uint32_t pitch = operand.pitch();
  const bool has_two_lines = 4 * banks > Swizzle::kLine;
  Swizzle swizzle;
  if (pitch < Swizzle::kPiece) return swizzle;
  int rows = std::ssize(kByRow);
  if (has_two_lines && pitch > Swizzle::kLine) {
    swizzle.panel_bits = std::countr_zero(pitch / Swizzle::kLine);
    swizzle.row_bits = rows = std::min(rows, std::countr_zero(operand.rows()));
  }
  // The first rows of narrower pitch lie in one line, and so have flips already. The rest turn to match.
  const int in_line = std::countr_zero(Swizzle::kLine) - std::countr_zero(pitch) + swizzle.panel_bits;
  const int turn = in_line > 0 ? 3 - in_line : 0;
  const auto flip_of = [&](int row) {
    if (has_two_lines && in_line == 1) return int{kByHalfLine[row]};
    return row < 0 ? 0 : (by_row[row] << turn | by_row[row] >> (3 - turn)) & 7;
  };
  for (int row = in_line; row < rows && operand.bytes() % (2 * Swizzle::kLine << swizzle.flips.size()) == 0;
       ++row)
    swizzle.flips.push_back(flip_of(row));
  return swizzle;
}

}  // namespace

uint32_t spare_shared_bytes(const Graph& graph, const Target& target) {
  uint64_t taken = 0;
  for_each_node(graph, graph.control.body, [&](NodeId id) {
    if (const auto* declare = graph[id].as<ops::Declare>())
      taken +=
          shared_size(graph, declare->buffer) + std::max(graph[declare->buffer].alignment, kWidestAccess);
  });
  return static_cast<uint32_t>(target.shared_bytes - std::min<uint64_t>(taken, target.shared_bytes));
}

uint32_t OperandShape::pitch() const {
  return std::bit_ceil(std::max(shape[axis] * size_of(type), type == e8m0 ? 1 : kWidestAccess));
}

uint32_t OperandShape::rows() const { return round_up(shape[1 - axis], 8); }

Swizzle hardware_swizzle(uint32_t pitch, uint32_t rows) {
  Swizzle swizzle;
  for (uint32_t flip = 1; flip * Swizzle::kPiece < std::min(pitch, Swizzle::kLine); flip *= 2)
    swizzle.flips.push_back(flip);
  if (pitch <= Swizzle::kLine) return swizzle;
  swizzle.panel_bits = std::countr_zero(pitch / Swizzle::kLine);
  swizzle.row_bits = std::countr_zero(std::has_single_bit(rows) ? rows : 8);
  return swizzle;
}

BufferId add_operand_buffer(Graph& graph, const Target& target, const OperandShape& operand, uint32_t slots,
                            Place place) {
  const Shape stored{slots, operand.rows(), operand.pitch() / size_of(operand.type)};
  const BufferId id = add_shared(graph, "staged", operand.type, stored, place);
  Buffer& buffer = graph[id];
  buffer.staging = true;
  const bool is_for_hardware = target.family == Target::Family::Ptx && reads_transposed(target, operand.type);
  buffer.swizzle = is_for_hardware ? hardware_swizzle(operand.pitch(), operand.rows())
                                   : general_swizzle(operand, target.unit.banks);
  buffer.alignment = is_for_hardware ? 8 * std::min(operand.pitch(), Swizzle::kLine) : Swizzle::kLine;
  return id;
}

ViewId view_of_slot(Graph& graph, BufferId buffer, const OperandShape& operand, Expr slot) {
  const auto first = [&](int axis) {
    return Subscript{graph.exprs.integer(i32, 0), graph.exprs.integer(i32, operand.shape[axis])};
  };
  const ViewId view = slice(graph, graph[buffer].view,
                            std::array{Subscript{slot}, first(1 - operand.axis), first(operand.axis)});
  return operand.axis == 1 ? view : transpose(graph, view);
}

std::map<NodeId, OperandUse> find_operand_loads(const Graph& graph) {
  const ExprPool& pool = graph.exprs;
  std::map<Expr, NodeId> loads;
  std::map<NodeId, OperandUse> uses;
  std::set<NodeId> used_otherwise;
  std::set<Expr> seen;
  const std::function<void(Expr)> use_otherwise = [&](Expr e) {
    if (!pool[e].is_tile() || !seen.insert(e).second) return;
    if (const auto load = loads.find(e); load != loads.end()) used_otherwise.insert(load->second);
    for (const Expr operand : pool[e].operands()) use_otherwise(operand);
  };
  const auto multiply = [&](Expr operand, OperandUse use) {
    use.is_transposed = pool[operand].op == Op::Transpose;
    const auto load = loads.find(use.is_transposed ? pool[operand].operand[0] : operand);
    if (load == loads.end() || !uses.emplace(load->second, use).second) use_otherwise(operand);
  };
  for_each_node(graph, graph.control.body, [&](NodeId id) {
    const Node& node = graph[id];
    if (const auto* load = node.as<ops::LoadTile>()) {
      loads[load->result] = id;
    } else if (const auto* product = node.as<ops::MatMul>()) {
      const std::array factors = factors_of(*product);
      for (size_t i = 0; i < factors.size(); ++i) {
        if (factors[i]) multiply(factors[i], {id, i});
      }
    } else if (!loads.empty()) {
      for_each_operand(node, use_otherwise);
    }
  });
  for (const NodeId load : used_otherwise) uses.erase(load);
  return uses;
}

bool is_steady_in(const Graph& graph, const Block& block, BufferId buffer) {
  bool is_steady = true;
  for_each_node(graph, block, [&](NodeId id) {
    const Node& node = graph[id];
    is_steady &= !may_write(graph, node, buffer) && !synchronises(node) && node.as<ops::Barrier>() == nullptr;
  });
  return is_steady;
}

}  // namespace heddle::tiles
