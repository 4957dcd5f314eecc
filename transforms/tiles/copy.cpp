// Neither end of a copy is in registers, so it picks its own layout: wide runs along the contiguous axis of
// each view. Where their alignment is only known at run time, the other case is a short loop that moves a few
// single elements a trip. That keeps the code, and the time to compile it, small.
#include "tiles/copy.hpp"

#include <algorithm>
#include <bit>

#include "coordinates/swizzled.hpp"
#include "expression/possible_bits.hpp"
#include "heddle/views.hpp"
#include "loop_copies.hpp"
#include "rounding.hpp"
#include "tiles/layouts.hpp"

namespace heddle::tiles {

namespace {

constexpr uint32_t kWord = 4;

/// Of a tile of a few bytes, such as scales, fewer threads move a word each.
uint32_t movers_of(const Graph& graph, ViewId view, const Shape& shape) {
  const uint32_t threads = graph.thread_count();
  if (size_of(graph[view].element) != 1) return threads;
  return std::clamp<uint64_t>(element_count(shape) / kWord, 1, threads);
}

}  // namespace

TileCopy::TileCopy(Graph& graph, BlockWriter& out, TileMemory& memory, ViewId to, ViewId from, Expr guard,
                   bool is_hot)
    : graph_(graph),
      pool_(graph.exprs),
      out_(out),
      memory_(memory),
      to_(to),
      from_(from),
      guard_(guard ? guard : pool_.truth(true)),
      is_hot_(is_hot),
      shape_(shape_of(graph, to).value()),
      fragment_(memory.spread(blocked(shape_, graph[to].element, movers_of(graph, to, shape_),
                                      memory.contiguous_axis_of(from), memory.contiguous_axis_of(to)),
                              shape_)),
      loads_(memory.find_runs(from, fragment_.points)),
      stores_(memory.find_runs(to, fragment_.points)),
      is_wide_(pool_.truth(true)) {
  for (const Expr condition : {loads_.condition, stores_.condition}) {
    if (condition) is_wide_ = pool_.both(is_wide_, condition);
  }
}

void TileCopy::when(Expr condition, const std::function<void()>& then,
                    const std::function<void()>& otherwise) {
  if (pool_.is(condition, 1)) return then();
  out_.emit(ops::If{condition, out_.nested(then), otherwise ? out_.nested(otherwise) : Block{}});
}

/// Only for a plain slice of a buffer do the two corners tell.
Expr TileCopy::lies_inside(ViewId view) {
  const bool is_turned = std::holds_alternative<maps::Transpose>(graph_[graph_[view].map].how);
  const View& sliced = graph_[is_turned ? graph_[view].parent : view];
  const bool is_plain = sliced.parent == graph_[sliced.buffer].view &&
                        std::holds_alternative<maps::Slice>(graph_[sliced.map].how);
  std::vector<Expr> first, last;
  for (const uint32_t extent : shape_) {
    first.push_back(pool_.integer(i32, 0));
    last.push_back(pool_.integer(i32, extent - 1));
  }
  const bool fills_tile = fragment_.points.size() * graph_.thread_count() == element_count(shape_) &&
                          pool_.is(fragment_.is_owner, 1);
  if (!is_plain || !fills_tile) return pool_.truth(false);
  return pool_.both(is_inside(graph_, view, first), is_inside(graph_, view, last));
}

/// Most tiles lie in a tensor's interior, and one test spares them a guard on each load.
void TileCopy::load_early() {
  const auto load = [&](bool guards) {
    const std::vector<Expr> words = memory_.load_runs(from_, fragment_.points, loads_, guards);
    for (size_t i = 0; i < words.size(); ++i) {
      if (i == loaded_.size())
        loaded_.push_back(graph_.control.variables.add({"ahead", pool_.type(words[i])}));
      out_.assign(loaded_[i], words[i]);
    }
  };
  const Expr inside = is_hot_ ? lies_inside(from_) : pool_.truth(false);
  when(pool_.both(guard_, is_wide_), [&] {
    if (pool_.is(inside, 0)) return load(true);
    when(inside, [&] { load(false); }, [&] { load(true); });
  });
}

void TileCopy::write() {
  write_wide_or_narrow([&] { write_through_registers(); });
}

void TileCopy::write_through_registers() {
  std::vector<Expr> words;
  if (loaded_.empty()) words = memory_.load_runs(from_, fragment_.points, loads_);
  for (const VariableId variable : loaded_) words.push_back(out_.read(variable));
  fragment_.values = memory_.unpack_runs(words, graph_[to_].element, loads_);
  memory_.store_runs(to_, fragment_, stores_);
}

/// The first element of each piece of so many bytes that a thread fills, if the threads take the pieces in
/// the order of their addresses. Some may lie in the padding. A swizzle's flips are their own inverse.
std::optional<Points> TileCopy::points_in_memory_order(uint32_t bytes) {
  const uint32_t size = size_of(graph_[to_].element), round = bytes * graph_.thread_count();
  const Swizzle& swizzle = graph_[graph_[to_].buffer].swizzle;
  const int axis = memory_.contiguous_axis_of(to_);
  if (shape_.size() != 2 || size > bytes) return std::nullopt;
  const Strides strides = strides_of(graph_, to_);
  const auto pitch = static_cast<uint32_t>(pool_.as_integer(strides.steps[1 - axis]).value_or(0));
  if (!std::has_single_bit(round) || round < Swizzle::kLine || !std::has_single_bit(pitch) ||
      pitch / 2 >= shape_[axis] * size ||
      (swizzle && possible_bits(pool_, strides.base) % swizzle.period() != 0))
    return std::nullopt;

  const Swizzle flips{swizzle.flips}, from_panels{{}, swizzle.row_bits, swizzle.panel_bits};
  const Expr unflipped =
      swizzled(pool_, flips, pool_.with(Op::Mul, graph_.flat_thread(), bytes), round - bytes);
  const Expr own = swizzled(pool_, from_panels, unflipped, round - bytes);
  const uint32_t own_bits = from_panels(round - 1);
  const uint32_t end = round_up(shape_[1 - axis] * pitch, swizzle.block());
  Points points{2};
  for (uint32_t first = 0; first < end; first += round) {
    const uint32_t offset = from_panels(flips(first)), beyond = offset & ~own_bits;
    const Expr within = pool_.with(Op::Xor, own, offset & own_bits);
    std::array<Expr, 2> point;
    point[1 - axis] = pool_.with(Op::Add, pool_.with(Op::Div, within, pitch), beyond / pitch);
    point[axis] = pool_.with(Op::Add, pool_.with(Op::Div, pool_.with(Op::Rem, within, pitch), size),
                             beyond % pitch / size);
    points.coordinates.insert(points.coordinates.end(), point.begin(), point.end());
  }
  return points;
}

/// Such a copy cannot fill with zeros, so the lanes whose source is outside store them. The stores come last,
/// since a copy would wait for them.
void TileCopy::write_direct(const Points& points, uint32_t bytes, bool guards) {
  std::vector<Element> cleared;
  for (size_t i = 0; i < points.size(); ++i) {
    Element to = memory_.element(to_, points[i]);
    if (const Expr is_inside = guards ? memory_.element(from_, points[i]).guard : Expr{}) {
      const Expr has_place = to.guard ? to.guard : pool_.truth(true);
      cleared.push_back({to_, to.indices, pool_.both(has_place, pool_.apply(Op::Not, is_inside))});
      to.guard = pool_.both(has_place, is_inside);
    }
    out_.emit(ops::Copy{to, {from_, to.indices, to.guard}, bytes});
  }
  for (Element& to : cleared)
    out_.emit(ops::Store{std::move(to), std::vector(bytes / kWord, pool_.integer(u32, 0))});
}

void TileCopy::write_direct(uint32_t widest) {
  const size_t run = std::min(loads_.width, stores_.width) * size_of(graph_[to_].element);
  const uint32_t bytes = run >= widest ? widest : kWord;
  const bool keeps_runs =
      run >= bytes && memory_.contiguous_axis_of(from_) == memory_.contiguous_axis_of(to_);
  const std::optional<Points> points = keeps_runs ? points_in_memory_order(bytes) : std::nullopt;
  if (!points) return write();
  const Expr inside = is_hot_ ? lies_inside(from_) : pool_.truth(false);
  write_wide_or_narrow([&] {
    if (pool_.is(inside, 0)) return write_direct(*points, bytes, true);
    when(inside, [&] { write_direct(*points, bytes, false); }, [&] { write_direct(*points, bytes, true); });
  });
}

void TileCopy::write_async() {
  if (loads_.width == 1 || loads_.width != stores_.width || loads_.step != stores_.step) return write();
  write_wide_or_narrow([&] {
    const auto bytes = static_cast<uint32_t>(loads_.width * size_of(graph_[to_].element));
    for (const size_t first : loads_.firsts(fragment_.points.size())) {
      const std::span<const Expr> point = fragment_.points[first];
      out_.emit(
          ops::Copy{memory_.element(to_, point, fragment_.is_owner), memory_.element(from_, point), bytes});
    }
  });
}

void TileCopy::write_wide_or_narrow(const std::function<void()>& wide) {
  out_.emit(ops::Independent{
      out_.nested([&] { when(guard_, [&] { when(is_wide_, wide, [&] { write_narrow(); }); }); })});
}

void TileCopy::write_narrow() {
  const bool is_store = graph_[graph_[to_].buffer].space == Space::Global;
  const uint64_t in_flight = is_hot_ ? 4 : 2;  // loads of a thread
  const int axis = memory_.contiguous_axis_of(is_store ? to_ : from_);
  const size_t across = axis == 0 ? shape_.size() - 1 : 0;
  const uint64_t slice = element_count(shape_) / shape_[across];
  Shape strip = shape_;
  strip[across] = std::min<uint64_t>(
      shape_[across], std::bit_floor(std::max<uint64_t>(in_flight * graph_.thread_count() / slice, 1)));

  const Type type = graph_[to_].element;
  Fragment part = memory_.spread(
      blocked(strip, type, graph_.thread_count(), axis, Digit::kBroadcast, size_of(type)), strip);
  const auto move = [&] {
    part.values = memory_.load_runs(from_, part.points, {});
    memory_.store_runs(to_, part, {});
  };
  if (strip == shape_) return move();
  const int64_t last = int64_t{shape_[across] - 1} / strip[across] * strip[across];
  const Expr start = pool_.fresh(i32, {0, last}, std::countr_zero(strip[across]));
  std::vector<Expr>& coordinates = part.points.coordinates;
  for (size_t i = across; i < coordinates.size(); i += shape_.size())
    coordinates[i] = pool_.add(coordinates[i], start);
  out_.emit(ops::For{start, pool_.integer(i32, 0), pool_.integer(i32, last + 1),
                     pool_.integer(i32, strip[across]), kStaysRolled, out_.nested(move)});
}

}  // namespace heddle::tiles
