// Tiles of indices, the elements and parts of a tile, and tiles that are put together.
#include <algorithm>

#include "builder/state.hpp"
#include "narrow.hpp"

namespace heddle {

std::vector<Expr> Builder::State::index_tiles(const std::vector<Index>& indices) {
  std::vector<Expr> tiles;
  Expr common = pool.integer(i32, 0);  // has the shape that they broadcast to
  for (const Index& index : indices) {
    if (index.length || !is_tile(take(index.start))) continue;
    const Expr tile = tiles.emplace_back(typed(shallow(take(index.start))));
    if (!is_integer(pool.type(tile))) fail("{}", not_an_integer("an index", pool.type(tile)));
    common =
        located([&] { return pool.add(common, pool.broadcast(pool.integer(i32, 0), pool.shape(tile))); });
  }
  for (Expr& tile : tiles) tile = pool.broadcast(tile, pool.shape(common));
  return tiles;
}

Expr Builder::State::places_along(const Shape& shape, size_t axis) {
  Shape line(shape.size() - axis, 1);
  line[0] = shape[axis];
  return pool.reshape(pool.iota(shape[axis]), line);
}

Expr Builder::State::leading(Expr tile, const Shape& shape) {
  Shape padded = pool.shape(tile);
  padded.resize(shape.size(), 1);
  return pool.reshape(tile, padded);
}

Expr Builder::State::taken(Expr tile, std::vector<Expr> indices, const Shape& shape) {
  if (!shape.empty()) {
    for (Expr& index : indices) index = pool.broadcast(index, shape);
  }
  const Expr result = fresh(pool.type(tile), shape);
  emit(ops::Take{result, tile, std::move(indices)});
  return result;
}

Value Builder::tile(const Arg& scalar) {
  State& s = at(scalar.at);
  const Expr value = s.typed(s.take(scalar));
  if (s.pool[value].is_tile())
    s.fail("'tile' takes each thread's scalar, not the tile {}", s.describe(value));
  if (!s.has_threads || !s.graph.has_fixed_threads())
    s.fail("'tile' needs threads(...) first, of a fixed size");
  const Expr result = s.fresh(s.pool.type(value), {s.graph.thread_count()});
  s.emit(ops::Collect{result, value});
  return s.wrap(result);
}

// As in a gather, the shape of the index tiles comes before the lengths of the windows.
Value Builder::take(const Arg& tile, const std::vector<Index>& indices) {
  State& s = at(tile.at);
  const Expr source = s.typed(s.take(tile));
  const Shape extents = s.pool.shape(source);
  if (extents.empty())
    s.fail("a tile or memory takes subscripts, but this is the scalar {}", s.describe(source));
  if (indices.size() != extents.size()) {
    s.fail("the tile {} takes {} {}, not {}", s.describe(source), extents.size(),
           extents.size() == 1 ? "index" : "indices", indices.size());
  }
  const std::vector<Expr> tiles = s.index_tiles(indices);
  Shape shape = tiles.empty() ? Shape{} : s.pool.shape(tiles[0]);
  size_t next_axis = shape.size();
  for (const Index& index : indices) {
    if (index.length) shape.push_back(s.tile_shape({*index.length})[0]);
  }
  s.check_tile_size(shape);

  std::vector<Expr> places;
  auto next_tile = tiles.begin();
  for (const Index& index : indices) {
    if (!index.length && s.is_tile(s.take(index.start))) {
      places.push_back(s.leading(*next_tile++, shape));
      continue;
    }
    const Expr start = s.integer(index.start, index.length ? "a slice's start" : "an index");
    const int64_t extent = extents[places.size()], length = index.length ? shape[next_axis] : 1;
    const std::optional<int64_t> first = shape.empty() ? std::nullopt : s.pool.as_integer(start);
    if (first && (*first < 0 || *first > extent - length)) {
      s.fail("this part lies outside the tile {}: it takes {} from {} on axis {}", s.describe(source), length,
             *first, places.size());
    }
    places.push_back(index.length ? s.pool.add(s.places_along(shape, next_axis++), s.pool.convert(start, i32))
                                  : start);
  }
  s.has_tiles = true;
  return s.wrap(s.taken(source, std::move(places), shape));
}

// Each side is taken at the whole shape. What lies outside it is never chosen.
Value Builder::concat(const Arg& a, const Arg& b, const Arg& axis) {
  State& s = at(a.at);
  const std::array operands = {s.take(a), s.take(b)};
  const Type type = s.common_type(Op::Add, operands);
  const Expr first = s.typed(operands[0], type), second = s.typed(operands[1], type);
  Shape shape = s.pool.shape(first);
  const Shape& other = s.pool.shape(second);
  const auto refuse = [&] {
    s.fail("'concat' takes two tiles of one type whose shapes differ only along the axis, not {} and {}",
           s.describe(first), s.describe(second));
  };
  if (shape.empty() || shape.size() != other.size() || s.pool.type(first) != s.pool.type(second)) refuse();
  const int along = s.axis_of(shape, axis);
  const uint32_t seam = std::exchange(shape[along], other[along]);
  if (shape != other) refuse();
  shape[along] += seam;
  s.check_tile_size(shape);

  std::vector<Expr> places;
  places.reserve(shape.size());
  for (size_t each = 0; each < shape.size(); ++each) places.push_back(s.places_along(shape, each));
  const Expr is_first = s.pool.with(Op::Lt, places[along], seam);
  const Expr before = s.taken(first, places, shape);
  places[along] = s.pool.with(Op::Sub, places[along], seam);
  const Expr after = s.taken(second, places, shape);
  return s.wrap(s.pool.select(is_first, before, after));
}

Value Value::operator[](const Index& index) const { return (*this)[{index}]; }

Value Value::operator[](std::initializer_list<Index> indices) const {
  const Arg tile(*this, indices.size() == 0 ? Site() : indices.begin()->start.at);
  return builder_of(tile).take(tile, indices);
}

Value Var::operator[](const Index& index) const { return (*this)[{index}]; }

Value Var::operator[](std::initializer_list<Index> indices) const {
  return builder_->read(*this, indices.size() == 0 ? at_ : indices.begin()->start.at)[indices];
}

}  // namespace heddle
