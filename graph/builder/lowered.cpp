// The forms that transforms leave behind, so that a lowered kernel can be written down and read back.
#include <algorithm>
#include <bit>

#include "builder/state.hpp"
#include "heddle/effects.hpp"
#include "heddle/views.hpp"
#include "matrix_instructions.hpp"
#include "verify/rules.hpp"

namespace heddle {
namespace {

bool is_access_width(Type type, size_t count) {
  const size_t bytes = count * size_of(type);
  return count <= 4 && bytes <= 16 && std::has_single_bit(bytes);
}

constexpr std::string_view kAccessWidths = "an access moves 1, 2 or 4 values, of at most 16 bytes in all";

}  // namespace

Builder& Builder::wave_size(const Arg& lanes) {
  State& s = at(lanes.at);
  const int64_t size = s.constant(lanes, "the wave size", 32, 64);
  if (size != 32 && size != 64) s.fail("the wave size must be 32 or 64, not {}", size);
  if (s.graph.wave_size != 0) s.fail("the wave size is already given");
  s.graph.wave_size = static_cast<uint32_t>(size);
  return *this;
}

BufferId Builder::State::tensor_of(const Array& array) const {
  const View& view = graph[open(bytes_of(array))];
  if (view.parent || !graph[view.buffer].parameter) {
    fail("'{}' is not a tensor parameter", name_of(array.view_));
  }
  return view.buffer;
}

void Builder::ordered_with(const Array& tensor, const Array& other, Site site) {
  State& s = at(site);
  s.graph[s.tensor_of(tensor)].ordered_with.push_back(s.tensor_of(other));
}

Value Builder::address(const Array& buffer, Site site) {
  State& s = at(site);
  const View& view = s.graph[s.open(State::bytes_of(buffer))];
  if (view.parent)
    s.fail("only a whole buffer has an address, and this is a view of '{}'", s.graph[view.buffer].name);
  if (s.graph[view.buffer].swizzle)
    s.fail("'{}' has a swizzle, and so no address", s.graph[view.buffer].name);
  return s.wrap(s.address_of(view.buffer, needs_declare(s.graph[view.buffer]) ? buffer.scope_ : 0));
}

Value Builder::derive(std::string name, const Arg& definition) {
  State& s = at(definition.at);
  s.check_parameter(name, true);
  const Expr e = s.typed(s.take(definition));
  s.check_launch_time(e, "a derived parameter", State::Sees::DerivedAndGroups);
  const ParameterId id = s.graph.parameters.add({std::move(name), s.pool.type(e), s.place(), {}, e});
  s.end_statement();
  return s.wrap(s.graph.value_of(id));
}

std::vector<Value> Builder::load_wide(const Subscripted& from, Type type, uint32_t count,
                                      const std::optional<Arg>& guard, Site site) {
  State& s = at(site);
  if (!is_access_width(type, count)) s.fail("{}", kAccessWidths);
  ops::Load load{{}, s.element(from, guard)};
  s.follow(rules::for_load(load.from));
  std::vector<Value> values;
  values.reserve(count);
  for (uint32_t i = 0; i < count; ++i) values.push_back(s.wrap(load.results.emplace_back(s.fresh(type))));
  s.emit(std::move(load));
  return values;
}

void Builder::store_wide(const Subscripted& to, const Args& values, const std::optional<Arg>& guard,
                         Site site) {
  State& s = at(site);
  ops::Store store{s.element(to, guard)};
  s.follow(rules::for_store(s.graph, store.to));
  Type type = s.graph[store.to.view].element;
  std::vector<Value> taken;
  for (const Arg& value : values) {
    taken.push_back(s.take(value));
    if (taken.back().expr_) type = s.type_of(taken.back());
  }
  if (!is_access_width(type, values.size())) s.fail("{}", kAccessWidths);
  for (const Value& value : taken) store.values.push_back(s.assigned(value, type, {}, "store"));
  s.emit(std::move(store));
  s.end_statement();
}

Value Builder::shuffle(ops::Shuffle::Mode mode, const Arg& value, const Arg& lane) {
  State& s = at(value.at);
  if (s.graph.wave_size == 0) s.fail("a shuffle needs wave(32) or wave(64) in the header");
  const Expr e = s.typed(s.take(value));
  if (s.pool[e].is_tile() || size_of(s.pool.type(e)) != 4) {
    s.fail("a shuffle takes a scalar of 32 bits, not {}", s.describe(e));
  }
  Expr other = s.integer(lane, "the lane");
  if (mode != ops::Shuffle::Mode::Index || s.pool.as_integer(other))
    other = s.pool.integer(u32, s.constant(lane, "the lane", 0, s.graph.wave_size - 1));
  const Expr result = s.fresh(s.pool.type(e));
  s.emit(ops::Shuffle{result, mode, e, s.pool.convert(other, u32)});
  return s.wrap(result);
}

Value Builder::ballot(const Arg& condition) {
  State& s = at(condition.at);
  if (s.graph.wave_size == 0) s.fail("a ballot needs wave(32) or wave(64) in the header");
  const Expr vote = s.condition(condition, "the condition of a ballot");
  const Expr result = s.fresh(s.graph.wave_size == 64 ? u64 : u32);
  s.emit(ops::Ballot{result, vote});
  return s.wrap(result);
}

std::vector<Value> Builder::mma(MatrixOp op, const Args& a, const Args& b, const Args& c, Site site) {
  State& s = at(site);
  const MatrixInstruction& instruction = describe(op);
  if (const uint32_t lanes = count_of(instruction.c.threads); s.graph.wave_size != lanes) {
    s.fail("'{}' needs wave({}) in the header", instruction.name, lanes);
  }
  const auto registers = [&](const Args& args, uint64_t count, Type word, char operand) {
    if (args.size() != count) {
      s.fail("'{}' takes {} values of {} for {}, not {}", instruction.name, count, name_of(word), operand,
             args.size());
    }
    std::vector<Expr> words;
    for (const Arg& arg : args) words.push_back(s.assigned(s.take(arg), word, {}, instruction.name));
    return words;
  };
  ops::Mma mma{{},
               op,
               registers(a, instruction.a.words(), instruction.a.word(), 'a'),
               registers(b, instruction.b.words(), instruction.b.word(), 'b'),
               registers(c, count_of(instruction.c.registers), instruction.accumulator, 'c')};
  std::vector<Value> values;
  while (values.size() < c.size())
    values.push_back(s.wrap(mma.results.emplace_back(s.fresh(instruction.accumulator))));
  s.emit(std::move(mma));
  return values;
}

void Builder::copy(const Guarded& to, const Guarded& from, uint32_t bytes, Site site) {
  State& s = at(site);
  ops::Copy copy{s.element(to.element, to.guard), s.element(from.element, from.guard), bytes};
  s.follow(rules::for_copy(s.graph, copy));
  s.emit(std::move(copy));
  s.end_statement();
}

void Builder::copy_tile(const Array& to, const Array& from, ops::CopyTile::Route route,
                        const std::optional<Arg>& guard, Site site) {
  State& s = at(site);
  const ops::CopyTile copy{s.open(to), s.open(from), guard ? s.condition(*guard, "a guard") : Expr{}, route};
  s.follow(rules::for_copy(s.graph, copy));
  s.has_tiles = true;
  s.emit(copy);
  s.end_statement();
}

void Builder::commit(Site site) {
  State& s = at(site);
  s.emit(ops::Commit{});
  s.end_statement();
}

void Builder::await(uint32_t pending, Site site) {
  State& s = at(site);
  s.emit(ops::Await{pending});
  s.end_statement();
}

std::vector<Value> Builder::load_matrices(const Subscripted& row, uint32_t count, bool transposed,
                                          Site site) {
  State& s = at(site);
  ops::LoadMatrices load{std::vector<Expr>(count), s.element(row), transposed};
  s.follow(rules::for_matrix_load(s.graph, load));
  std::vector<Value> values;
  values.reserve(count);
  for (Expr& result : load.results) values.push_back(s.wrap(result = s.fresh(u32)));
  s.emit(std::move(load));
  return values;
}

std::vector<Value> Builder::warpgroup_mma(const std::variant<Array, Args>& a, const Array& b, const Args& c,
                                          Site site) {
  State& s = at(site);
  const auto registers = [&](const Args& args, Type type) {
    std::vector<Expr> words;
    for (const Arg& arg : args) words.push_back(s.assigned(s.take(arg), type, {}, "warpgroup_mma"));
    return words;
  };
  ops::WarpgroupMma product{.b = s.open(b), .c = registers(c, f32)};
  std::visit(Overloaded{[&](const Array& view) { product.a = s.open(view); },
                        [&](const Args& words) { product.a_words = registers(words, u32); }},
             a);
  s.follow(rules::for_warpgroup_product(s.graph, product));
  product.results.resize(heddle::shape_of(s.graph, product.b).value()[1] / 2);
  std::vector<Value> values;
  values.reserve(product.results.size());
  for (Expr& result : product.results) values.push_back(s.wrap(result = s.fresh(f32)));
  s.emit(std::move(product));
  return values;
}

}  // namespace heddle
