// The hardware starts workgroups row by row, with x varying fastest. Here each band of rows is dealt out
// again, column by column, so that those which run together cover a square and not a line. A workgroup stays
// in its own band, so nothing is divided by the grid's width. Where consecutive workgroups go round several
// chiplets, each with an L2 cache of its own, a band is first cut into one stretch for each; the few that are
// left over keep their places. Each step is a bijection of the band. A grid so wide that 32 bits would not do
// gets bands of one row, which the launcher decides.
#include "passes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "heddle/rewrite.hpp"
#include "heddle/views.hpp"
#include "node_kinds.hpp"

namespace heddle {
namespace {

constexpr uint32_t kUsualBand = 8;
constexpr int64_t kScale = int64_t{1} << 31;

/// Whether one workgroup may wait for another, or see which came first.
bool may_lean_on_order(const Graph& graph) {
  bool leans = graph.foreign.has_value();
  for_each_node(graph, graph.control.body, [&](NodeId id) {
    const Element* element = element_of(graph[id]);
    leans |= is_any_of<ops::Atomic, ops::AtomicTile, ops::Fence, ops::Opaque>(graph[id]) ||
             (element != nullptr && element->order != Order::Plain);
  });
  return leans;
}

/// For each expression, a bit for each axis of `group` among its leaves.
std::vector<uint8_t> group_axes(const ExprPool& pool) {
  std::vector<uint8_t> axes(pool.size());
  for (uint32_t i = 0; i < pool.size(); ++i) {
    const Expression& x = pool[{i}];
    if (x.op == Op::Group) axes[i] = 1 << x.payload;
    for (const Expr operand : x.operands()) axes[i] |= axes[operand.index];
  }
  return axes;
}

/// Whether a loop of products loads one tile that a row of workgroups shares, and one that a column shares.
bool shares_both_ways(const Graph& graph, const Block& body) {
  constexpr uint32_t kX = 1, kY = 2;
  bool multiplies = false;
  for_each_node(graph, body, [&](NodeId id) { multiplies |= graph[id].as<ops::MatMul>() != nullptr; });
  if (!multiplies) return false;
  const std::vector<uint8_t> axes = group_axes(graph.exprs);
  uint32_t alone = 0;
  for_each_node(graph, body, [&](NodeId id) {
    const auto* load = graph[id].as<ops::LoadTile>();
    if (load == nullptr) return;
    uint32_t own = 0;
    for_each_expr(graph, load->view, [&](Expr e) { own |= axes[e.index] & (kX | kY); });
    if (own == kX || own == kY) alone |= own;
  });
  return alone == (kX | kY);
}

bool gains_from_bands(const Graph& graph) {
  bool gains = false;
  for_each_node(graph, graph.control.body, [&](NodeId id) {
    if (!gains && is_any_of<ops::For, ops::Loop>(graph[id])) gains = shares_both_ways(graph, {id});
  });
  return gains;
}

class Bands {
 public:
  Bands(Graph& graph, uint32_t band, uint32_t chiplets)
      : graph_(graph), pool_(graph.exprs), band_(band), chiplets_(chiplets) {}

  void apply() {
    const Turn turn = turn_in_band();
    // Exact while the turn times the height is at most kScale. The low half of the product holds the
    // remainder.
    const Expr twice = pool_.with(Op::Shl, by_chiplet(turn), 1);
    const Expr x = pool_.apply(Op::MulHi, twice, turn.inverse);
    const Expr row = pool_.apply(Op::MulHi, pool_.mul(twice, turn.inverse), turn.height);

    Rewriter rewriter(graph_);
    rewriter.replace(pool_.group(0), as_group(x));
    rewriter.replace(pool_.group(1), as_group(pool_.add(turn.top, row)));
    for_each_node(graph_, graph_.control.body, [&](NodeId id) { rewriter.rewrite(id); });
  }

 private:
  /// A workgroup's band, and its turn in it as the hardware counts. All are u32.
  struct Turn {
    Expr top;
    Expr height;
    Expr inverse;  // kScale / height, rounded up
    Expr width;
    Expr number;
  };

  Turn turn_in_band() {
    const Expr width = size_along(0);
    const int64_t widest = kScale / band_ / band_;
    const Expr fits =
        is_at_most(graph_.grid[0], widest) ? pool_.truth(true) : pool_.with(Op::Le, width, widest);
    const Expr usual = pool_.select(fits, pool_.integer(u32, band_), pool_.integer(u32, 1));
    const Expr low_bits = pool_.with(Op::Sub, usual, 1);
    const Expr last = pool_.with(Op::Add, pool_.both(pool_.with(Op::Sub, size_along(1), 1), low_bits), 1);

    // Bands of one row all count as the last.
    const Expr last_top = pool_.select(fits, pool_.sub(size_along(1), last), pool_.integer(u32, 0));
    const Expr y = pool_.convert(pool_.group(1), u32);
    const Expr is_last = pool_.apply(Op::Le, at_launch("last_band", last_top), y);
    const Expr row = pool_.both(y, at_launch("band_mask", low_bits));
    const Expr full = pool_.integer(u32, band_);
    Turn turn = {.top = pool_.sub(y, row), .width = at_launch("band_width", width)};
    turn.height = pool_.select(is_last, at_launch("last_height", last), full);
    turn.inverse = pool_.select(is_last, at_launch("last_inverse", inverse_of(last)), inverse_of(full));
    turn.number = pool_.add(pool_.mul(row, turn.width), pool_.convert(pool_.group(0), u32));
    return turn;
  }

  Expr by_chiplet(const Turn& turn) {
    if (chiplets_ == 1) return turn.number;
    const Expr stretch = pool_.with(Op::Div, pool_.mul(turn.height, turn.width), chiplets_);
    const Expr round = pool_.with(Op::Div, turn.number, chiplets_);
    const Expr start = pool_.mul(pool_.with(Op::Rem, turn.number, chiplets_), stretch);
    return pool_.select(pool_.apply(Op::Lt, round, stretch), pool_.add(start, round), turn.number);
  }

  /// Where the types alone say so, each launch is spared the choice.
  bool is_at_most(Expr e, int64_t limit) const { return pool_[e].range.high <= limit; }

  Expr inverse_of(Expr height) { return pool_.apply(Op::CeilDiv, pool_.integer(u32, kScale), height); }

  Expr size_along(uint32_t axis) {
    const Expr size = graph_.grid[axis];
    return pool_.convert(pool_.as_constant(size) ? size : pool_.groups(axis), u32);
  }

  /// The mask changes nothing. It lets folding see that the index is not negative.
  Expr as_group(Expr index) { return pool_.convert(pool_.with(Op::And, index, INT32_MAX), i32); }

  /// A derived argument. Left to derive_arguments, it would have every address of the kernel built again.
  Expr at_launch(std::string name, Expr definition) {
    if (pool_.as_constant(definition)) return definition;
    while (std::ranges::count(graph_.parameters, name, &Parameter::name) != 0) name += '_';
    return graph_.value_of(graph_.parameters.add({std::move(name), u32, graph_.place, {}, definition}));
  }

  Graph& graph_;
  ExprPool& pool_;
  uint32_t band_;
  uint32_t chiplets_;
};

}  // namespace

Remarks order_workgroups(Graph& graph, const Target& target, const Tuning& tuning) {
  const bool is_asked = tuning.band != Tuning::kAuto;
  const auto remark = [&](std::string text) {
    return Remarks{{"order_workgroups", graph.place, std::move(text)}};
  };
  const auto refuse = [&](std::string_view why) {
    return is_asked ? remark(fmt::format("the workgroups keep their order: {}", why)) : Remarks{};
  };
  if (tuning.band == 1) return {};
  if (!graph.grid[1] || graph.exprs.is(graph.grid[1], 1)) return refuse("the grid has one row");
  if (!is_asked && !gains_from_bands(graph)) return {};
  if (may_lean_on_order(graph)) return refuse("one may wait for another");

  const uint32_t band = is_asked ? std::bit_floor(std::min(tuning.band, Tuning::kMaxBand)) : kUsualBand;
  Bands(graph, band, target.chiplets).apply();
  const std::string chiplets =
      target.chiplets == 1
          ? ""
          : fmt::format(", and each of {} chiplets takes one stretch of a band", target.chiplets);
  return remark(fmt::format("workgroups sweep the grid in bands of {} rows{}", band, chiplets));
}

}  // namespace heddle
