#include "tiles/packing.hpp"

#include <algorithm>

#include "expression/displaced.hpp"
#include "narrow.hpp"

namespace heddle::tiles {
namespace {

Type packed_type(const ExprPool& pool, Expr e) {
  return pool.type(pool[e].op == Op::Pack ? pool[e].operand[0] : e);
}

/// The elements in so many bytes, term by term, if each term is whole groups.
Expr elements_of_bytes(ExprPool& pool, Expr count, PackedGroup group) {
  const Expression x = pool[count];
  if (x.op == Op::Add) {
    const Expr left = elements_of_bytes(pool, x.operand[0], group);
    const Expr right = elements_of_bytes(pool, x.operand[1], group);
    return left && right ? pool.add(left, right) : Expr{};
  }
  const int64_t factor = x.op == Op::Mul ? pool.as_integer(x.operand[1]).value_or(0) : 0;
  if (factor != 0 && factor % group.bytes == 0)
    return pool.with(Op::Mul, x.operand[0], factor / group.bytes * group.elements);
  return group.bytes == 1 ? pool.with(Op::Mul, count, group.elements) : Expr{};
}

/// A byte holds parts of two neighbouring elements, and begins `shift` bits into the first.
PackedPlace place_in_elements(ExprPool& pool, Expr byte, Type type) {
  const PackedGroup group = group_of(type);
  const auto [stem, distance] = displaced(pool, byte);
  const Expr before = stem && distance >= 0 ? elements_of_bytes(pool, stem, group) : Expr{};
  if (before) byte = pool.integer(i32, distance);
  const Expr within = pool.with(Op::Rem, byte, group.bytes);
  Expr first = pool.add(pool.with(Op::Mul, pool.with(Op::Div, byte, group.bytes), group.elements), within);
  if (before) first = pool.add(before, first);
  const Expr shift = pool.convert(pool.with(Op::Mul, within, 8 - stored_bits_of(type)), u32);
  return {first, pool.with(Op::Add, first, 1), shift};
}

PackedPlace place_of(ExprPool& pool, Expr e, std::span<const Expr> point) {
  const Type type = packed_type(pool, e);
  return pool[e].op == Op::Pack ? place_in_elements(pool, point.back(), type)
                                : place_in_bytes(pool, point.back(), type);
}

size_t parts_of_each(const ExprPool& pool, Expr e) {
  return pool[e].op == Op::Unpack && group_of(pool.type(e)).bytes == 1 ? 1 : 2;
}

Expr byte_of_elements(ExprPool& pool, Expr first, Expr last, Expr shift) {
  const uint32_t bits = stored_bits_of(pool.type(first));
  const auto code = [&](Expr element) { return pool.convert(pool.bitcast(element, u8), u32); };
  const Expr low = pool.with(Op::And, code(first), (1 << bits) - 1);
  const Expr both = pool.apply(Op::Or, low, pool.with(Op::Shl, code(last), bits));
  return pool.convert(pool.apply(Op::Shr, both, shift), u8);
}

}  // namespace

std::optional<Layout> Stretch::of(Layout layout) const {
  if (to == from) return layout;
  const auto is_run = [this](const Digit& digit) { return digit.axis == axis && digit.stride == 1; };
  if (std::ranges::none_of(layout.registers, is_run))
    layout.registers.insert(layout.registers.begin(), {1, axis, 1});
  const Digit* run = &*std::ranges::find_if(layout.registers, is_run);
  for (std::vector<Digit>* digits : {&layout.threads, &layout.registers}) {
    for (Digit& digit : *digits) {
      if (digit.axis != axis) continue;
      uint32_t& length = &digit == run ? digit.size : digit.stride;
      if (length % from != 0) return std::nullopt;
      length = length / from * to;
    }
  }
  std::erase_if(layout.registers, [](const Digit& digit) { return digit.size == 1; });
  return layout;
}

Stretch stretch_to_operand(const ExprPool& pool, Expr e, int axis) {
  const PackedGroup group = group_of(packed_type(pool, e));
  const Stretch packs{axis, group.elements, group.bytes};
  return pool[e].op == Op::Pack ? packs.inverse() : packs;
}

Points packing_points(ExprPool& pool, Expr e, const Points& points) {
  const size_t each = parts_of_each(pool, e);
  Points result{points.rank};
  result.coordinates.reserve(each * points.coordinates.size());
  for (size_t i = 0; i < points.size(); ++i) {
    const PackedPlace place = place_of(pool, e, points[i]);
    for (size_t part = 0; part < each; ++part) {
      result.coordinates.insert(result.coordinates.end(), points[i].begin(), points[i].end());
      result.coordinates.back() = part == 0 ? place.first : place.last;
    }
  }
  return result;
}

std::vector<Expr> change_packing(ExprPool& pool, Expr e, const Points& points, std::span<const Expr> parts) {
  const size_t each = parts_of_each(pool, e);
  std::vector<Expr> values(points.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const Expr first = parts[each * i], last = parts[each * i + each - 1];
    const PackedPlace place = place_of(pool, e, points[i]);
    values[i] = pool[e].op == Op::Pack
                    ? byte_of_elements(pool, first, last, place.shift)
                    : element_of_bytes(pool, first, place.last == place.first ? first : last, place.shift,
                                       pool.type(e));
  }
  return values;
}

}  // namespace heddle::tiles
