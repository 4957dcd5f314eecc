// Shared and private buffers, views, loads, stores and atomics.
#include <algorithm>

#include "builder/state.hpp"
#include "heddle/views.hpp"
#include "verify/rules.hpp"

namespace heddle {
namespace {

size_t rank_of(const Graph& graph, ViewId view) { return graph[graph[view].map].from.size(); }

}  // namespace

ViewId Builder::State::open(const Array& array) const {
  check_open(array.builder_, array.scope_, "array");
  if (array.packed_) {
    fail("'{0}' holds packed {1}, which can only be loaded and stored; reinterpret({0}, u8) gives its bytes",
         name_of(array.view_), heddle::name_of(*array.packed_));
  }
  return array.view_;
}

std::string Builder::State::name_of(ViewId view) const {
  while (graph[view].name.empty() && graph[view].parent) view = graph[view].parent;
  return graph[view].parent ? graph[view].name : graph[graph[view].buffer].name;
}

Array Builder::State::make_view(const std::function<ViewId()>& make) {
  const ViewId view = located(make);
  uint32_t depth = 0;
  for (ViewId above = graph[view].parent; above; above = graph[above].parent) ++depth;
  if (depth > kMaxViewNesting) fail("views of views nest more than {} deep", kMaxViewNesting);
  return {&builder_, view, scope()};
}

void Builder::State::check_subscripts(ViewId view, const std::vector<Index>& indices) {
  if (const size_t rank = rank_of(graph, view); indices.size() != rank) {
    fail("'{}' has {} {}, so it takes {} {}, not {}", name_of(view), rank, rank == 1 ? "axis" : "axes", rank,
         rank == 1 ? "index" : "indices", indices.size());
  }
}

bool Builder::State::names_tile(const std::vector<Index>& indices) {
  return std::ranges::any_of(indices, [&](const Index& index) {
    return index.length || (std::holds_alternative<Value>(index.start.value) && is_tile(take(index.start)));
  });
}

Array Builder::State::slice(const Array& array, const std::vector<Index>& indices) {
  if (array.packed_) return slice_packed(array, indices);
  const ViewId parent = open(array);
  check_subscripts(parent, indices);
  std::vector<Subscript> subscripts;
  for (const Index& index : indices) {
    subscripts.push_back({integer(index.start, "a view's index")});
    if (index.length) subscripts.back().length = integer(*index.length, "a slice's length");
  }
  return make_view([&] { return heddle::slice(graph, parent, subscripts); });
}

Element Builder::State::element(const Subscripted& subscripted, const std::optional<Arg>& guard) {
  Element element{.view = open(subscripted.array),
                  .order = subscripted.order,
                  .scope = subscripted.scope,
                  .hints = subscripted.hints};
  check_subscripts(element.view, subscripted.indices);
  if (names_tile(subscripted.indices))
    fail("this takes one element of '{}'; a tile is not supported here", name_of(element.view));
  for (const Index& index : subscripted.indices) element.indices.push_back(integer(index.start, "an index"));
  if (guard) element.guard = condition(*guard, "a guard");
  return element;
}

/// Its view is a slice that takes the whole of each axis that a tile indexes.
Selection Builder::State::selection(const Subscripted& subscripted) {
  const ViewId parent = open(subscripted.array);
  const Buffer& buffer = graph[graph[parent].buffer];
  if (buffer.space != Space::Global && buffer.space != Space::Shared)
    fail("a tile lies in global or shared memory, and '{}' does not", buffer.name);
  check_subscripts(parent, subscripted.indices);
  Selection selection{.indices = index_tiles(subscripted.indices)};
  Shape shape = selection.indices.empty() ? Shape{} : pool.shape(selection.indices[0]);
  std::vector<Subscript> subscripts;
  uint32_t kept = 0;
  for (const Index& index : subscripted.indices) {
    if (index.length) {
      shape.push_back(tile_shape({*index.length})[0]);
      subscripts.push_back({integer(index.start, "a slice's start"), pool.integer(i32, shape.back())});
      ++kept;
    } else if (is_tile(take(index.start))) {
      subscripts.push_back({pool.integer(i32, 0), extents_of(graph, parent)[subscripts.size()]});
      selection.axes.push_back(kept++);
    } else {
      subscripts.push_back({integer(index.start, "an index")});
    }
  }
  check_tile_size(shape);
  selection.view = make_view([&] { return heddle::slice(graph, parent, subscripts); }).view_;
  return selection;
}

Builder::State::Destination Builder::State::resolve(const Subscripted& subscripted) {
  if (names_tile(subscripted.indices)) return selection(subscripted);
  return element(subscripted);
}

Value Builder::State::load(const Destination& from) {
  if (const auto* part = std::get_if<Selection>(&from)) {
    const Type type = graph[part->view].element;
    const Expr tile = fresh(type, heddle::shape_of(graph, *part).value());
    emit(part->axes.empty() ? Operation(ops::LoadTile{tile, part->view})
                            : ops::Gather{tile, *part, pool.constant({type, 0})});
    return wrap(tile);
  }
  const auto& source = std::get<Element>(from);
  follow(rules::for_load(source));
  const Expr value = fresh(graph[source.view].element);
  emit(ops::Load{{value}, source});
  return wrap(value);
}

Value Builder::State::load_or(Destination from, const Value& otherwise) {
  const ViewId view = std::visit([](const auto& each) { return each.view; }, from);
  const Type type = graph[view].element;
  const Expr fill = typed(shallow(otherwise), type);
  if (pool.type(fill) != type) {
    fail("the value after 'else' is {0}, but '{1}' holds {2}; convert it with {2}(...)", describe(fill),
         name_of(view), heddle::name_of(type));
  }
  const bool is_zero = pool.as_constant(fill) == Scalar{type, 0};
  if (auto* source = std::get_if<Element>(&from)) {
    if (pool[fill].is_tile())
      fail("the value after 'else' is the tile {}, but one element is read", describe(fill));
    const Expr inside = located([&] { return is_inside(graph, view, source->indices); });
    if (!pool.is(inside, 1)) source->guard = inside;
    const Value loaded = load(from);
    return is_zero ? loaded : apply(Op::Select, std::array{wrap(inside), loaded, wrap(fill)});
  }
  if (is_zero) return load(from);
  const auto& part = std::get<Selection>(from);
  const Shape shape = heddle::shape_of(graph, part).value();
  if (!pool[fill].is_tile()) {
    const Expr tile = fresh(type, shape);
    emit(ops::Gather{tile, part, fill});
    return wrap(tile);
  }
  std::vector<Expr> indices(rank_of(graph, view));
  for (size_t i = 0; i < part.axes.size(); ++i) indices[part.axes[i]] = leading(part.indices[i], shape);
  size_t next = shape.size();
  for (size_t axis = indices.size(); axis-- > 0;) {
    if (!indices[axis]) indices[axis] = places_along(shape, --next);
  }
  const Expr inside = located([&] { return is_inside(graph, view, indices); });
  const Value spread = wrap(assigned(wrap(fill), type, shape, "else"));
  return apply(Op::Select, std::array{wrap(inside), load(from), spread});
}

void Builder::State::store(Destination to, const Value& value) {
  if (const auto* part = std::get_if<Selection>(&to)) {
    const Expr tile = assigned(value, graph[part->view].element, heddle::shape_of(graph, *part).value(),
                               name_of(part->view));
    emit(part->axes.empty() ? Operation(ops::StoreTile{part->view, tile}) : ops::Scatter{*part, tile});
  } else {
    auto& target = std::get<Element>(to);
    follow(rules::for_store(graph, target));
    const Expr e = assigned(value, graph[target.view].element, {}, name_of(target.view));
    emit(ops::Store{std::move(target), {e}});
  }
  end_statement();
}

Indexed Array::operator[](const Index& index) const { return (*this)[{index}]; }

Indexed Array::operator[](std::initializer_list<Index> indices) const {
  Subscripted source{*this, indices};
  const Site site = source.indices.empty() ? builder_->state_->site : source.indices[0].start.at;
  Builder::State& s = builder_->at(site);
  const size_t before = s.block().size();
  const Value value = builder_->load(source, site);
  Block loads;
  std::ranges::copy_if(std::span(s.block()).subspan(before), std::back_inserter(loads),
                       [&](NodeId id) { return bool{view_of(s.graph[id])}; });
  return {value, std::move(source), std::move(loads)};
}

Indexed::operator Subscripted() && {
  Builder::State& s = *builder()->state_;
  Block& block = s.block();
  for (const NodeId id : loads_) {
    const auto load = std::find(block.rbegin(), block.rend(), id);
    if (load != block.rend()) block.erase(std::next(load).base());
  }
  return source_;
}

void Indexed::operator=(const Arg& value) && { builder()->store(std::move(*this), value); }

void Indexed::update(Op op, const Arg& value) { builder()->update(op, std::move(*this), value); }

Value Indexed::otherwise(const Arg& value) && { return builder()->load_or(std::move(*this), value); }

Array Array::slice(const std::vector<Index>& indices, Site at) const {
  return builder_->at(at).slice(*this, indices);
}

Array Array::reshape(const Args& extents, Site at) const {
  Builder::State& s = builder_->at(at);
  const ViewId parent = s.open(s.bytes_of(*this));
  if (extents.size() > kMaxTileRank) s.fail("a view has at most {} axes", kMaxTileRank);
  if (is_packed_down_) s.fail("cannot reshape '{}': its packed axis must be the last", s.name_of(parent));
  std::vector<Expr> sizes;
  for (const Arg& extent : extents) sizes.push_back(s.integer(extent, "a view's extent"));
  if (packed_ && !sizes.empty()) sizes.back() = s.whole_bytes(sizes.back(), *packed_, "the last extent");
  const Array view = s.make_view([&] { return heddle::reshape(s.graph, parent, sizes); });
  return packed_ ? s.packed_as(view, *packed_) : view;
}

Array Array::transpose(Site at) const {
  Builder::State& s = builder_->at(at);
  const ViewId parent = s.open(s.bytes_of(*this));
  const Array view = s.make_view([&] { return heddle::transpose(s.graph, parent); });
  return packed_ ? s.packed_as(view, *packed_, !is_packed_down_) : view;
}

Array Array::reinterpret(Type element, Site at) const {
  Builder::State& s = builder_->at(at);
  const ViewId parent = s.open(s.bytes_of(*this));
  if (is_packed_down_) s.fail("cannot reinterpret '{}': its packed axis must be the last", s.name_of(parent));
  if (is_packed(element)) return s.reinterpret_as_packed(parent, element);
  return s.make_view([&] { return heddle::reinterpret(s.graph, parent, element); });
}

Array Builder::State::declare(Space space, std::string name, Type element, const Args& extents,
                              const SharedOptions& options) {
  const std::string_view kind = space == Space::Shared ? "shared" : "private";
  if (extents.size() > kMaxTileRank) fail("a {} buffer has at most {} axes", kind, kMaxTileRank);
  // In private memory a value has a byte to itself.
  if (is_packed(element) && space == Space::Shared) {
    if (extents.empty())
      fail("a shared buffer of {} needs an axis to pack it along", heddle::name_of(element));
    Args bytes = extents;
    const Expr last = integer(extents.back(), "a shared buffer's extent");
    bytes.back() = {wrap(whole_bytes(last, element, "the last extent")), site};
    return packed_as(declare(space, std::move(name), u8, bytes, options), element);
  }
  Shape shape;
  uint64_t size = size_of(element);
  for (const Arg& extent : extents) {
    const std::string_view what =
        space == Space::Shared ? "a shared buffer's extent" : "a private buffer's extent";
    shape.push_back(static_cast<uint32_t>(constant(extent, what, 1, INT32_MAX)));
    size *= shape.back();
    if (size > INT32_MAX) fail("{0} buffer '{1}' is larger than any target's {0} memory", kind, name);
  }
  const Place here = place();
  const BufferId id = located([&] { return add_shared(graph, std::move(name), element, shape, here); });
  Buffer& buffer = graph[id];
  buffer.space = space;
  if (options.alignment != 0) {
    check_alignment(options.alignment);
    buffer.alignment = std::max(options.alignment, size_of(element));
  }
  if (options.offset && *options.offset % buffer.alignment != 0) {
    fail("the offset of '{}' must be a multiple of its alignment, {}", buffer.name, buffer.alignment);
  }
  if (options.staging && space != Space::Shared) fail("only a shared buffer can be for staging");
  buffer.offset = options.offset;
  buffer.staging = options.staging;
  buffer.swizzle = options.swizzle;
  if (options.swizzle != Swizzle{}) follow(rules::for_swizzle(graph, id));
  emit(ops::Declare{id});
  end_statement();
  return {&builder_, buffer.view, scope()};
}

Array Builder::shared(std::string name, Type element, const Args& extents, const SharedOptions& options,
                      Site site) {
  return at(site).declare(Space::Shared, std::move(name), element, extents, options);
}

Array Builder::private_array(std::string name, Type element, const Args& extents,
                             const SharedOptions& options, Site site) {
  return at(site).declare(Space::Private, std::move(name), element, extents, options);
}

Array Builder::view(std::string name, const Array& array, Site site) {
  State& s = at(site);
  View& view = s.graph.coordinates.views[s.open(State::bytes_of(array))];
  if (view.parent && view.name.empty()) view.name = std::move(name);
  s.end_statement();
  return array;
}

Value Builder::load(const Subscripted& from, Site site) {
  State& s = at(site);
  return from.array.packed_ ? s.load_packed(from) : s.load(s.resolve(from));
}

Value Builder::load_or(const Subscripted& from, const Arg& otherwise) {
  State& s = at(otherwise.at);
  if (from.array.packed_) return s.load_packed(from, s.take(otherwise));
  return s.load_or(s.resolve(from), s.take(otherwise));
}

void Builder::store(const Subscripted& to, const Arg& value) {
  State& s = at(value.at);
  if (to.array.packed_) return s.store_packed(to, s.take(value));
  s.store(s.resolve(to), s.take(value));
}

void Builder::update(Op op, const Subscripted& to, const Arg& value) {
  State& s = at(value.at);
  const State::Destination target = s.resolve(to);
  const Value updated = apply(op, {s.load(target), value.at}, value);
  s.store(target, updated);
}

Value Builder::State::atomic(AtomicOp op, Element at, const Arg& operand, const Arg* expected) {
  const Value value = take(operand);
  const std::string name = name_of(at.view);
  const Type type = rules::holds_raw_bytes(graph, at.view) ? type_of(value) : graph[at.view].element;
  follow(rules::for_atomic(graph, at, op, type));
  ops::Atomic atomic{{}, op, std::move(at), assigned(value, type, {}, name)};
  if (expected != nullptr) atomic.expected = assigned(take(*expected), type, {}, name);
  const Expr old = atomic.result = fresh(type);
  emit(std::move(atomic));
  return wrap(old);
}

Value Builder::State::atomic(AtomicOp op, Selection at, const Arg& operand) {
  follow(rules::for_atomic(graph, at, op));
  const Type type = graph[at.view].element;
  const Shape shape = heddle::shape_of(graph, at).value();
  const Expr tile = assigned(take(operand), type, shape, name_of(at.view));
  const Expr old = fresh(type, shape);
  emit(ops::AtomicTile{old, op, std::move(at), tile});
  return wrap(old);
}

Value Builder::atomic(AtomicOp op, const Subscripted& element, const Arg& operand,
                      const std::optional<Arg>& guard) {
  State& s = at(operand.at);
  if (op == AtomicOp::CompareSwap) s.fail("a compare and swap takes two values; call compare_swap");
  if (!s.names_tile(element.indices)) return s.atomic(op, s.element(element, guard), operand);
  if (guard || element.order != Order::Plain || element.scope != Scope::Device || !element.hints.empty())
    s.fail("a tile of atomics takes no guard, order or hints");
  return s.atomic(op, s.selection(element), operand);
}

Value Builder::compare_swap(const Subscripted& element, const Arg& expected, const Arg& desired,
                            const std::optional<Arg>& guard) {
  State& s = at(desired.at);
  return s.atomic(AtomicOp::CompareSwap, s.element(element, guard), desired, &expected);
}

Value atomic(AtomicOp op, const Subscripted& element, const Arg& operand) {
  Builder& builder = *element.array.builder();
  const Value old = builder.atomic(op, element, operand);
  builder.end_statement();
  return old;
}

}  // namespace heddle
