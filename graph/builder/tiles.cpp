// Tile expressions, broadcasting on assignment, and the check that tile statements are uniform.
#include <algorithm>
#include <bit>

#include "builder/state.hpp"
#include "heddle/uniformity.hpp"
#include "verify/rules.hpp"

namespace heddle {
namespace {

constexpr std::string_view kDivergentScalar =
    "the scalars in a tile statement must be uniform, and one here depends on 'thread', a private array or "
    "an atomic's result";

/// Why a tile node cannot stand as it does, or nothing.
std::string_view objection_to(const Graph& graph, const Uniformity& uniformity, NodeId id) {
  if (uniformity.around(id) > Stage::Workgroup) {
    return "the control flow around a tile statement must be uniform, and here a branch, a loop or an "
           "earlier jump depends on 'thread', a private array or an atomic's result";
  }
  return rules::has_uniform_scalars(graph, uniformity, graph[id]) ? "" : kDivergentScalar;
}

}  // namespace

void Builder::State::note_tile_scalar(Expr e) {
  has_tiles = true;
  if (!pool[e].is_tile() && pool[e].stage > Stage::Workgroup) tile_scalars_.push_back({e, place()});
}

void Builder::State::check_tiles() const {
  if (!has_tiles) return;
  const Uniformity uniformity(graph);
  // One mistake makes others downstream, so the first in the source is the one to report.
  Place first{.statement = UINT32_MAX};
  std::string_view message;
  const auto object = [&](Place at, std::string_view why) {
    if (why.empty() || at.statement >= first.statement) return;
    first = at;
    message = why;
  };
  for_each_node(graph, graph.control.body, [&](NodeId id) {
    const Node& node = graph[id];
    if (rules::is_tile_statement(graph, node)) object(node.place, objection_to(graph, uniformity, id));
    if (const auto* independent = node.as<ops::Independent>()) {
      for_each_node(graph, independent->body, [&](NodeId inner) {
        if (!rules::is_tile_statement(graph, graph[inner])) return;
        object(graph[inner].place, "an 'independent' block cannot hold a tile statement");
      });
    }
  });
  for (const auto& [scalar, at] : tile_scalars_) {
    if (uniformity.of(scalar) > Stage::Workgroup) object(at, kDivergentScalar);
  }
  if (!message.empty()) throw Error(graph.location(first), std::string(message));
}

void Builder::State::check_tile_size(const Shape& shape) const {
  if (shape.size() > kMaxTileRank) fail("a tile has at most {} axes", kMaxTileRank);
  uint64_t count = 1;
  for (const uint32_t extent : shape) {
    count *= extent;
    if (count > kMaxTileElements) fail("a tile has at most {} elements", kMaxTileElements);
  }
}

Shape Builder::State::tile_shape(const Args& extents) {
  Shape shape;
  for (const Arg& extent : extents) {
    shape.push_back(static_cast<uint32_t>(constant(extent, "a tile's extent", 1, kMaxTileElements)));
  }
  check_tile_size(shape);
  return shape;
}

int Builder::State::axis_of(const Shape& shape, const Arg& axis) {
  const auto rank = static_cast<int64_t>(shape.size());
  return static_cast<int>((constant(axis, "the axis", -rank, rank - 1) + rank) % rank);
}

Expr Builder::State::assigned(const Value& value, Type type, const Shape& shape, std::string_view target) {
  Expr e = typed(value, type);
  if (pool.type(e) != type) {
    fail("cannot assign {0} to '{1}', which holds {2}; convert it with {2}(...)",
         heddle::name_of(pool.type(e)), target, heddle::name_of(type));
  }
  if (shape.empty()) {
    if (!pool[e].is_tile()) return e;
    fail("cannot assign the tile {} where '{}' takes a scalar", describe(e), target);
  }
  note_tile_scalar(e);
  // As in NumPy, leading axes of length 1 may be dropped.
  Shape from = pool.shape(e);
  while (from.size() > shape.size() && from[0] == 1) from.erase(from.begin());
  const auto stretches = [](uint32_t source, uint32_t extent) { return source == extent || source == 1; };
  if (from.size() > shape.size() || !std::equal(from.rbegin(), from.rend(), shape.rbegin(), stretches)) {
    fail("cannot broadcast the tile {} to the shape {} that '{}' takes", describe(e), describe(type, shape),
         target);
  }
  if (from != pool.shape(e)) e = located([&] { return pool.reshape(e, from); });
  return from == shape ? e : located([&] { return pool.broadcast(e, shape); });
}

Value Builder::zeros(Type type, const Args& shape, Site site) {
  State& s = at(site);
  return broadcast({s.wrap(s.pool.constant({type, 0})), site}, shape);
}

Value Builder::full(const Arg& scalar, const Args& shape) {
  State& s = at(scalar.at);
  if (s.is_tile(s.take(scalar))) s.fail("'full' takes a scalar; to stretch a tile, call 'broadcast'");
  return broadcast(scalar, shape);
}

Value Builder::iota(const Arg& length) {
  State& s = at(length.at);
  const Shape shape = s.tile_shape({length});
  return s.wrap(s.located([&] { return s.pool.iota(shape[0]); }));
}

Value Builder::broadcast(const Arg& a, const Args& extents) {
  State& s = at(a.at);
  if (extents.empty()) s.fail("a tile needs at least one extent");
  const Expr e = s.typed(s.shallow(s.take(a)));
  const Shape shape = s.tile_shape(extents);
  s.note_tile_scalar(e);
  return s.wrap(s.located([&] { return s.pool.broadcast(e, shape); }));
}

Value Builder::reshape(const Arg& tile, const Args& extents) {
  State& s = at(tile.at);
  if (extents.empty()) s.fail("a tile needs at least one extent");
  const Expr e = s.typed(s.shallow(s.take(tile)));
  // As in NumPy, one extent of -1 stands for what the others leave.
  Args known = extents;
  const auto free = std::ranges::find_if(
      known, [&](const Arg& extent) { return s.pool.is(s.integer(extent, "a tile's extent"), -1); });
  if (free != known.end()) *free = 1;
  Shape shape = s.tile_shape(known);
  const uint64_t count = element_count(s.pool.shape(e));
  if (free != known.end() && count % element_count(shape) == 0) {
    shape[free - known.begin()] = static_cast<uint32_t>(count / element_count(shape));
  }
  if (element_count(shape) != count) {
    s.fail("cannot reshape {} to {}: the numbers of elements differ", s.describe(e),
           State::describe(s.pool.type(e), shape));
  }
  s.note_tile_scalar(e);
  return s.wrap(
      s.located([&] { return s.pool[e].is_tile() ? s.pool.reshape(e, shape) : s.pool.broadcast(e, shape); }));
}

Value Builder::reduce(ReduceOp op, const Arg& tile, const std::optional<Arg>& axis) {
  State& s = at(tile.at);
  ops::Reduce reduction{{}, op, s.typed(s.take(tile))};
  const Type type = s.pool.type(reduction.tile);
  Shape shape = s.pool.shape(reduction.tile);
  if (shape.empty()) s.fail("a reduction takes a tile, not the scalar {}", name_of(type));
  s.check_number(type, "a reduction takes");
  if (axis) {
    reduction.axis = s.axis_of(shape, *axis);
    shape[reduction.axis] = 1;
  } else {
    shape.clear();
  }
  reduction.result = s.fresh(type, shape);
  s.has_tiles = true;
  s.emit(reduction);
  return s.wrap(reduction.result);
}

// The least place that holds the maximum. Where all are NaN none does, and the mask makes that 0.
Value Builder::argmax(const Arg& tile, const std::optional<Arg>& axis) {
  State& s = at(tile.at);
  const Expr e = s.typed(s.shallow(s.take(tile)));
  const Value peak = reduce(ReduceOp::Max, {s.wrap(e), tile.at}, axis);
  const Shape shape = s.pool.shape(e);
  const Expr places = axis ? s.places_along(shape, s.axis_of(shape, *axis))
                           : s.pool.reshape(s.pool.iota(element_count(shape)), shape);
  const auto beyond = static_cast<int64_t>(std::bit_ceil(element_count(s.pool.shape(places))));
  const Expr found = s.pool.select(s.pool.apply(Op::Eq, e, peak.expr_), places, s.pool.integer(i32, beyond));
  const Value first = reduce(ReduceOp::Min, {s.wrap(found), tile.at}, axis);
  return s.wrap(s.pool.with(Op::And, first.expr_, beyond - 1));
}

Value Builder::scan_sum(const Arg& tile, const Arg& axis) {
  State& s = at(tile.at);
  const Expr e = s.typed(s.take(tile));
  const Type type = s.pool.type(e);
  const Shape shape = s.pool.shape(e);
  if (shape.empty()) s.fail("a scan takes a tile, not the scalar {}; make one with tile(...)", name_of(type));
  s.check_number(type, "a scan takes");
  const ops::Scan scan{s.fresh(type, shape), e, s.axis_of(shape, axis)};
  s.emit(scan);
  return s.wrap(scan.result);
}

}  // namespace heddle
