// The elements of a tile or a stencil differ by constants in their indices. Those come off first, so that all
// share the address of one anchor, and each is a constant, or a multiple of a stride, away from it. The
// anchor's own sum is ordered from the outermost scope inwards, so that a loop adds only what it changes. A
// foreign kernel's stays as it came: each reordered sum would be one more address alive through the loop.
#include "linear/addresses.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "heddle/views.hpp"
#include "math/native.hpp"

namespace heddle::linear {
namespace {

/// Takes the constant off `x + constant`, or off a constant alone. It sees through a change of sign.
int64_t peel(ExprPool& pool, Expr& e) {
  const Expression x = pool[e];
  if (x.op == Op::Convert && size_of(x.type) >= 4 && is_integer(pool.type(x.operand[0])) &&
      size_of(pool.type(x.operand[0])) == size_of(x.type)) {
    Expr rest = x.operand[0];
    const int64_t constant = peel(pool, rest);
    e = pool.convert(rest, x.type);
    return Scalar::of_integer(x.type, constant).as_integer();
  }
  const auto constant = pool.as_integer(x.op == Op::Add ? x.operand[1] : e);
  if (!constant) return 0;
  e = x.op == Op::Add ? x.operand[0] : pool.integer(x.type, 0);
  return *constant;
}

/// The same for an index, where the sum is as good if it is made after widening to `address`. An i32 that
/// wrapped upwards would be negative, and so outside.
int64_t peel_index(ExprPool& pool, Expr& index, Type address) {
  Expr rest = index;
  const int64_t constant = peel(pool, rest);
  const Type type = pool.type(index);
  const bool exact = type == i32 && (constant > 0 || pool[rest].range.low + constant >= INT32_MIN);
  if (!exact && size_of(type) < size_of(address)) return 0;
  index = rest;
  return constant;
}

/// How many of an integer's lowest bits are surely 0.
int low_zeros(const ExprPool& pool, Expr e) {
  const Expression& x = pool[e];
  const auto constant = arity_of(x.op) == 2 ? pool.as_integer(x.operand[1]) : std::nullopt;
  if (!constant) return 0;
  if (x.op == Op::Shl) return *constant > 0 && *constant < bits_of(x.type) ? static_cast<int>(*constant) : 0;
  return x.op == Op::Mul || x.op == Op::And ? std::countr_zero(static_cast<uint64_t>(*constant)) : 0;
}

/// Takes off the constants that lie deeper, as in the `4 * (first + widened(i + 256))` of a foreign address.
/// The result wraps as the type of `e` does.
uint64_t peel_deeply(ExprPool& pool, Expr& e, int depth_left) {
  if (depth_left == 0) return 0;
  const Expression x = pool[e];
  if (x.op == Op::Constant) return peel(pool, e);
  if (arity_of(x.op) == 0 || !is_integer(pool.type(x.operand[0]))) return 0;
  Expr a = x.operand[0];
  Expr b = x.operand[1];
  if (x.op == Op::Add) {
    uint64_t sum = peel_deeply(pool, a, depth_left - 1);
    sum += peel_deeply(pool, b, depth_left - 1);
    if (sum != 0) e = pool.add(a, b);
    return sum;
  }
  if (x.op == Op::Convert) {
    const Type from = pool.type(a);
    if (size_of(from) < 4) return 0;
    const uint64_t bits = peel_deeply(pool, a, depth_left - 1);
    const int64_t part = size_of(from) == 4 ? static_cast<int32_t>(bits) : static_cast<int64_t>(bits);
    if (part == 0) return 0;
    if (size_of(from) < size_of(x.type)) {  // the sum must not have wrapped
      const auto top = static_cast<int64_t>(greatest_of(from));
      if (pool[a].range.high + part > top || pool[a].range.low + part < top - UINT32_MAX) return 0;
    }
    e = pool.convert(a, x.type);
    return part;
  }
  const auto constant = arity_of(x.op) == 2 ? pool.as_integer(b) : std::nullopt;
  if (!constant || *constant <= 0) return 0;
  const auto k = static_cast<uint64_t>(*constant);
  if (x.op == Op::Or && std::cmp_less_equal(std::bit_width(k), low_zeros(pool, a))) {
    e = a;
    return k;
  }
  if (x.op != Op::Mul && (x.op != Op::Shl || k >= bits_of(x.type))) return 0;
  const uint64_t part = peel_deeply(pool, a, depth_left - 1) * (x.op == Op::Mul ? k : uint64_t{1} << k);
  if (part != 0) e = pool.with(x.op, a, *constant);
  return part;
}

/// Turns each `i * (n * 4)` of a sum into `(i * n) * 4`, where both factors fit in a word: one widening
/// product costs less than a product of 64 bits.
Expr with_narrow_products(ExprPool& pool, Expr sum, int depth_left) {
  const Expression x = pool[sum];
  if (x.op == Op::Add && depth_left > 0) {
    const Expr first = with_narrow_products(pool, x.operand[0], depth_left - 1);
    return pool.rebuild(sum, first, with_narrow_products(pool, x.operand[1], depth_left - 1));
  }
  if (x.op != Op::Mul) return sum;
  const Expression step = pool[x.operand[1]];
  if (step.op != Op::Mul || !pool.as_constant(step.operand[1]) || !word_type_of(pool[x.operand[0]]) ||
      !word_type_of(pool[step.operand[0]]))
    return sum;
  return pool.mul(pool.mul(x.operand[0], step.operand[0]), step.operand[1]);
}

}  // namespace

void avoid_negative_offsets(ExprPool& pool, std::span<Address> addresses) {
  const auto is_below = [](const Address& a) { return a.offset < 0 && a.space == Space::Shared; };
  std::unordered_map<uint32_t, Interval> offsets;  // by base
  for (const Address& address : addresses) {
    if (!is_below(address)) continue;
    Interval& known = offsets.try_emplace(address.base.index, address.offset, address.offset).first->second;
    known = {std::min<int64_t>(known.low, address.offset), std::max<int64_t>(known.high, address.offset)};
  }
  for (Address& address : addresses) {
    if (!is_below(address)) continue;
    const auto [lowest, highest] = offsets.at(address.base.index);
    if (lowest == highest) continue;
    address.base = pool.with(Op::Add, address.base, lowest);
    address.offset = static_cast<int32_t>(address.offset - lowest);
  }
}

uint32_t placed_offset(const Graph& graph, const Buffer& buffer, Place place) {
  if (buffer.extent == Buffer::Extent::WholeSpace) return 0;
  if (buffer.extent == Buffer::Extent::Unknown) {
    throw Error(graph.location(place), "only a foreign kernel has shared memory that the launch sizes");
  }
  if (!buffer.offset) throw Error(graph.location(place), "a buffer has no place yet; run place_shared");
  return *buffer.offset;
}

AddressMaker::AddressMaker(Graph& graph, std::function<uint32_t(Expr)> floor_of)
    : graph_(graph),
      pool_(graph.exprs),
      floor_of_(std::move(floor_of)),
      expanded_(graph, [&graph](Expr e) { return expand_without_statements(graph, e); }),
      swizzled_(graph, floor_of_) {}

Address AddressMaker::operator()(const Element& element, Place place) {
  const BufferId id = graph_[element.view].buffer;
  const Address plain = unswizzled(element, place);
  return graph_[id].swizzle ? swizzled_(id, plain, placed_offset(graph_, graph_[id], place)) : plain;
}

Address AddressMaker::operator()(ViewId view, Place place) {
  return (*this)({view, std::vector(graph_[graph_[view].map].from.size(), pool_.integer(i32, 0))}, place);
}

/// In a buffer that has a swizzle, it counts from the buffer's start.
Address AddressMaker::unswizzled(const Element& element, Place place) {
  const Buffer& buffer = graph_[graph_[element.view].buffer];
  const Space space = buffer.space;
  const Type type = address_type(space);
  indices_ = element.indices;
  if (buffer.extent != Buffer::Extent::Declared) {  // an index that wrapped may be inside
    for (Expr& index : indices_) index = pool_.convert(index, type == u32 ? i32 : i64);
  }
  distances_.clear();
  for (Expr& index : indices_) {
    const bool goes_deep = graph_.foreign && space == Space::Global && pool_.type(index) == i64;
    distances_.push_back(goes_deep ? static_cast<int64_t>(peel_deeply(pool_, index, 8))
                                   : peel_index(pool_, index, type));
  }
  if (graph_.foreign) {  // expand_math has left in them what the target can do
    for (const Expr index : indices_) expanded_.replace(index, index);
  }

  Anchor& anchor = anchors_[element.view.index];
  if (!anchor.address || anchor.indices != indices_) {
    anchor.indices = indices_;
    anchor.address = address_of(element.view, indices_, place);
  }

  Expr base = anchor.address;
  auto offset = static_cast<uint64_t>(peel(pool_, base));
  for (size_t axis = 0; axis < distances_.size(); ++axis) {
    if (distances_[axis] == 0) continue;
    if (anchor.steps.empty()) anchor.steps = strides_of(graph_, element.view).steps;
    if (const auto step = pool_.as_integer(anchor.steps[axis])) {
      offset += static_cast<uint64_t>(*step) * static_cast<uint64_t>(distances_[axis]);
    } else {
      Expr further = pool_.with(Op::Mul, expanded_(anchor.steps[axis]), distances_[axis]);
      offset += peel(pool_, further);
      base = pool_.add(base, pool_.convert(further, type));
    }
  }
  const auto small = static_cast<int32_t>(offset);
  if (type == u32 || small == static_cast<int64_t>(offset)) return {base, small, space};
  return {pool_.with(Op::Add, base, static_cast<int64_t>(offset)), 0, space};
}

Expr AddressMaker::start_of(BufferId id, Place place) {
  const Buffer& buffer = graph_[id];
  if (!counts_from_zero(graph_, buffer)) return graph_.address_of(id);
  return pool_.integer(u32, buffer.swizzle ? 0 : placed_offset(graph_, buffer, place));
}

Expr AddressMaker::address_of(ViewId view, std::span<const Expr> indices, Place place) {
  Expr address = start_of(graph_[view].buffer, place);
  const Type type = pool_.type(address);
  Expr bytes = expanded_(offset_of(graph_, view, indices));
  const int64_t constant = peel(pool_, bytes);
  if (size_of(type) == 8 && !graph_.foreign) bytes = with_narrow_products(pool_, bytes, 6);

  std::vector<std::pair<uint32_t, Expr>> terms;
  add_terms(bytes, terms, graph_.foreign ? 0 : 6);
  std::ranges::sort(terms);
  for (size_t i = 0; i < terms.size();) {
    auto [floor, sum] = terms[i++];
    for (; i < terms.size() && terms[i].first == floor; ++i) sum = pool_.add(sum, terms[i].second);
    address = pool_.add(address, pool_.convert(sum, type));
  }
  return pool_.with(Op::Add, address, constant);
}

void AddressMaker::add_terms(Expr sum, std::vector<std::pair<uint32_t, Expr>>& terms, int depth_left) const {
  const uint32_t floor = floor_of_(sum);
  if (floor == 0 || depth_left == 0 || pool_[sum].op != Op::Add) return terms.push_back({floor, sum});
  for (const Expr term : pool_[sum].operands()) add_terms(term, terms, depth_left - 1);
}

}  // namespace heddle::linear
