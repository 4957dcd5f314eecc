// Memory of 4- and 6-bit elements. The graph knows only its bytes, so every analysis counts bytes. A slice
// that provably begins and ends on whole bytes moves as a slice of bytes. Any other load gathers the bytes of
// each element, and any other store is refused, since it would share a byte with its neighbour.
#include <algorithm>
#include <bit>

#include "builder/state.hpp"
#include "coordinates/index.hpp"
#include "heddle/views.hpp"
#include "narrow.hpp"

namespace heddle {
namespace {

/// How many of the lowest bits of `e` it says are 0, as `e % 8 == 0` does of three.
int zeros_claimed(const ExprPool& pool, Expr condition, Expr e) {
  const Expression& x = pool[condition];
  if (x.op == Op::And)
    return std::max(zeros_claimed(pool, x.operand[0], e), zeros_claimed(pool, x.operand[1], e));
  if (x.op != Op::Eq || !pool.is(x.operand[1], 0)) return 0;
  const Expression& rest = pool[x.operand[0]];
  if ((rest.op != Op::Rem && rest.op != Op::And) || rest.operand[0] != e) return 0;
  const int64_t by = pool.as_integer(rest.operand[1]).value_or(0);
  if (by <= 0) return 0;
  return rest.op == Op::Rem ? std::countr_zero(static_cast<uint64_t>(by))
                            : std::countr_one(static_cast<uint64_t>(by));
}

/// How far a shift by a constant moves the bits, or a division by a power of two.
std::optional<int> distance_of(const ExprPool& pool, const Expression& x) {
  const std::optional<int64_t> by = pool.as_integer(x.operand[1]);
  if (!by) return std::nullopt;
  const auto bits = static_cast<uint64_t>(*by);
  if (x.op != Op::Div) return static_cast<int>(bits % bits_of(x.type));
  return *by > 0 && std::has_single_bit(bits) ? std::optional(std::countr_zero(bits)) : std::nullopt;
}

}  // namespace

int Builder::State::low_zeros(Expr e, int depth) const {
  const Expression& x = pool[e];
  const auto of = [&](Expr part) { return low_zeros(part, depth - 1); };
  const auto from_parts = [&] {
    switch (x.op) {
      case Op::Value: {
        const auto loop = std::ranges::find(counters, e, &Counter::value);
        return loop != counters.end() ? std::min(of(loop->begin), of(loop->step)) : 0;
      }
      case Op::Convert: return is_integer(pool.type(x.operand[0])) ? of(x.operand[0]) : 0;
      case Op::Neg: return of(x.operand[0]);
      case Op::Add:
      case Op::Sub:
      case Op::Min:
      case Op::Max: return std::min(of(x.operand[0]), of(x.operand[1]));
      case Op::Mul: return of(x.operand[0]) + of(x.operand[1]);
      case Op::Shl: return of(x.operand[0]) + distance_of(pool, x).value_or(0);
      case Op::Div:
      case Op::Shr: {
        const std::optional<int> distance = distance_of(pool, x);
        return distance ? of(x.operand[0]) - *distance : 0;
      }
      case Op::Select: return std::min(of(x.operand[1]), of(x.operand[2]));
      default: return 0;
    }
  };
  int zeros = std::max<int>(x.trailing_zeros, depth > 0 ? from_parts() : 0);
  for (const Assumption& assumption : graph.assumptions)
    zeros = std::max(zeros, zeros_claimed(pool, assumption.condition, e));
  return std::min<int>(zeros, bits_of(x.type));
}

bool Builder::State::is_multiple(Expr e, uint32_t of) const {
  constexpr int kDepth = 8;
  return low_zeros(e, kDepth) >= std::countr_zero(of);
}

Expr Builder::State::whole_bytes(Expr count, Type type, std::string_view what) {
  const uint32_t group = group_of(type).elements;
  if (const std::optional<int64_t> known = pool.as_integer(count); known && *known % group != 0)
    fail("{} must be whole bytes of {}: a multiple of {}, not {}", what, heddle::name_of(type), group,
         *known);
  if (!is_multiple(count, group)) {
    fail(
        "{0} must be whole bytes of {1}: a multiple of {2} that the compiler can see, such as {2} * i; an "
        "earlier `assume` can tell it of a parameter",
        what, heddle::name_of(type), group);
  }
  return located([&] { return bytes_of_elements(pool, as_index(pool, count), type); });
}

void Builder::State::pack_tensor(std::string_view name, Type type, std::vector<Expr>& extents,
                                 std::vector<Expr>& strides) {
  if (extents.empty() || (!strides.empty() && !pool.is(strides.back(), 1)))
    fail("{} is packed along a tensor's last axis, which needs a stride of 1", heddle::name_of(type));
  const uint32_t group = group_of(type).elements;
  const auto count_bytes = [&](Expr& count, const std::string& what) {
    if (!pool.as_integer(count) && !is_multiple(count, group)) {
      graph.assumptions.push_back({pool.with(Op::Eq, pool.with(Op::Rem, count, group), 0), place(),
                                   fmt::format("{} must be whole bytes of {}", what, heddle::name_of(type))});
    }
    count = whole_bytes(count, type, what);
  };
  count_bytes(extents.back(), fmt::format("the last extent of '{}'", name));
  for (size_t axis = 0; axis + 1 < strides.size(); ++axis)
    count_bytes(strides[axis], fmt::format("a stride of '{}'", name));
}

Array Builder::State::bytes_of(const Array& array) { return {array.builder_, array.view_, array.scope_}; }

Array Builder::State::packed_as(Array bytes, Type type, bool down) {
  bytes.packed_ = type;
  bytes.is_packed_down_ = down;
  return bytes;
}

size_t Builder::State::packed_axis(const Array& array, const std::vector<Index>& indices) {
  check_subscripts(open(bytes_of(array)), indices);
  return indices.size() - (array.is_packed_down_ ? 2 : 1);
}

Subscripted Builder::State::in_bytes(const Subscripted& elements) {
  const Type type = elements.array.packed_.value();
  Subscripted bytes = elements;
  bytes.array = bytes_of(elements.array);
  Index& index = bytes.indices[packed_axis(elements.array, elements.indices)];
  if (!index.length) {
    fail(
        "an element of '{}' shares its bytes with others, so this needs a slice along its packed axis; "
        "for a store, tile(v) makes a tile of each thread's value",
        name_of(bytes.array.view_));
  }
  const Expr start = whole_bytes(integer(index.start, "a slice's start"), type, "the start of this slice");
  const Expr length =
      whole_bytes(integer(*index.length, "a slice's length"), type, "the length of this slice");
  index = window({wrap(start), site}, {wrap(length), site});
  return bytes;
}

/// Whether the packed axis of its tile, or of its view, is the last but one.
bool Builder::State::is_packed_down(const Subscripted& elements) {
  return elements.array.is_packed_down_ && elements.indices.back().length;
}

Array Builder::State::slice_packed(const Array& array, const std::vector<Index>& indices) {
  const Subscripted bytes = in_bytes({array, indices});
  return packed_as(slice(bytes.array, bytes.indices), array.packed_.value(),
                   is_packed_down({array, indices}));
}

/// As with a wider type, bytes that are left over are an error where they are known, and else outside the
/// view.
Array Builder::State::reinterpret_as_packed(ViewId parent, Type type) {
  if (is_packed(graph[parent].element)) {
    fail("cannot reinterpret '{}' as {}: a private array keeps a byte for each element, so reinterpret those",
         name_of(parent), heddle::name_of(type));
  }
  const Array bytes = make_view([&] { return heddle::reinterpret(graph, parent, u8); });
  const uint32_t group = group_of(type).bytes;
  std::vector<Expr> extents = extents_of(graph, bytes.view_);
  const std::optional<int64_t> known = pool.as_integer(extents.back());
  if (known && *known % group != 0) {
    fail("cannot reinterpret '{}' as {}: its last axis must be a multiple of {} bytes, not {}",
         name_of(parent), heddle::name_of(type), group, *known);
  }
  if (known || group == 1) return packed_as(bytes, type);
  extents.back() = pool.with(Op::Mul, pool.with(Op::Div, extents.back(), group), group);
  std::vector<Index> whole;
  whole.reserve(extents.size());
  for (const Expr extent : extents) whole.push_back(window({0, site}, {wrap(extent), site}));
  return packed_as(slice(bytes, whole), type);
}

void Builder::State::store_packed(const Subscripted& to, const Value& value) {
  const Type type = to.array.packed_.value();
  const bool down = is_packed_down(to);
  const Selection part = selection(in_bytes(to));
  Shape shape = heddle::shape_of(graph, part).value();
  uint32_t& extent = shape[shape.size() - (down ? 2 : 1)];
  extent = elements_along(type, extent);
  const Expr tile = assigned(shallow(value), type, shape, name_of(part.view));
  store(part, wrap(located([&] { return pack_along(pool, tile, down); })));
}

/// For each axis, the index of each element that is named: a scalar, or a tile that broadcasts to `shape`.
std::vector<Expr> Builder::State::each_index(const std::vector<Index>& indices, Shape& shape) {
  const std::vector<Expr> tiles = index_tiles(indices);
  shape = tiles.empty() ? Shape{} : pool.shape(tiles[0]);
  size_t next_axis = shape.size();
  for (const Index& index : indices) {
    if (index.length) shape.push_back(tile_shape({*index.length})[0]);
  }
  check_tile_size(shape);
  std::vector<Expr> each;
  auto next_tile = tiles.begin();
  for (const Index& index : indices) {
    const bool picks = !index.length && is_tile(take(index.start));
    Expr e = as_index(pool, picks ? leading(*next_tile++, shape) : integer(index.start, "an index"));
    if (index.length) e = on_indices(pool, Op::Add, places_along(shape, next_axis++), e);
    each.push_back(pool[e].is_tile() ? pool.broadcast(e, shape) : e);
  }
  return each;
}

Value Builder::State::load_packed(const Subscripted& from, const std::optional<Value>& otherwise) {
  const Type type = from.array.packed_.value();
  const uint32_t group = group_of(type).elements;
  const size_t axis = packed_axis(from.array, from.indices);
  const Index& along = from.indices[axis];
  Expr loaded;
  if (along.length && is_multiple(integer(along.start, "a slice's start"), group) &&
      tile_shape({*along.length})[0] % group == 0) {
    const Expr bytes = load(selection(in_bytes(from))).expr_;
    loaded = located([&] { return unpack_along(pool, bytes, type, is_packed_down(from)); });
    if (!otherwise) return wrap(loaded);
  }

  Shape shape;
  std::vector<Expr> indices = each_index(from.indices, shape);
  const PackedPlace place = place_in_bytes(pool, indices[axis], type);
  const auto byte_at = [&](Expr index) {
    indices[axis] = index;
    Subscripted byte{bytes_of(from.array)};
    for (const Expr each : indices) byte.indices.emplace_back(wrap(each), site);
    return (otherwise ? load_or(resolve(byte), wrap(pool.integer(u8, 0))) : load(resolve(byte))).expr_;
  };
  if (!loaded) {
    const Expr first = byte_at(place.first);
    loaded = element_of_bytes(pool, first, place.last == place.first ? first : byte_at(place.last),
                              place.shift, type);
  }
  if (!otherwise) return wrap(loaded);
  indices[axis] = place.last;
  const Expr inside = located([&] { return is_inside(graph, from.array.view_, indices); });
  const Expr fill = assigned(shallow(*otherwise), type, shape, "else");
  return apply(Op::Select, std::array{wrap(inside), wrap(loaded), wrap(fill)});
}

Value Builder::pack(const Arg& tile) {
  State& s = at(tile.at);
  const Expr e = s.typed(s.shallow(s.take(tile)));
  return s.wrap(s.located([&] { return s.pool.pack(e); }));
}

Value Builder::unpack(const Arg& bytes, Type type) {
  State& s = at(bytes.at);
  const Expr e = s.typed(s.shallow(s.take(bytes)));
  return s.wrap(s.located([&] { return s.pool.unpack(e, type); }));
}

}  // namespace heddle
