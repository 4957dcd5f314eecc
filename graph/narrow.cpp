#include "narrow.hpp"

#include <fmt/format.h>

#include <bit>

#include "expression/bounds.hpp"
#include "expression/displaced.hpp"

namespace heddle {

std::string not_an_integer(std::string_view what, Type type) {
  const bool is_too_narrow = is_narrow(type) && !is_float(type);
  return fmt::format("{} must be an integer{}, not {}{}", what, is_too_narrow ? " of 8 bits or more" : "",
                     name_of(type), is_too_narrow ? "; convert it with i32(...)" : "");
}

// It takes the terms of a sum one by one, so that the result is the expression that a walk of the bytes
// themselves would give. A sum that may wrap stays whole, since its bytes would wrap elsewhere.
Expr bytes_of_elements(ExprPool& pool, Expr count, Type type) {
  const PackedGroup group = group_of(type);
  const int power = std::countr_zero(group.elements);
  const Expression x = pool[count];
  const auto is_whole = [&](int i) { return pool[x.operand[i]].trailing_zeros >= power; };
  const auto bytes = [&](int i) { return bytes_of_elements(pool, x.operand[i], type); };
  if (x.op == Op::Add && (is_whole(0) || is_whole(1)) && !may_wrap(pool, x)) {
    const Expr left = bytes(0);
    return pool.add(left, bytes(1));
  }
  if (x.op == Op::Mul && is_whole(1) && !may_wrap(pool, x)) return pool.mul(x.operand[0], bytes(1));
  return pool.with(Op::Mul, pool.with(Op::Shr, count, power), group.bytes);
}

PackedPlace place_in_bytes(ExprPool& pool, Expr index, Type type) {
  const PackedGroup group = group_of(type);
  const int power = std::countr_zero(group.elements);
  const Type counts = pool.type(index);
  Expr start, within;
  const Displaced sum = displaced(pool, index);
  if (sum.stem && pool[sum.stem].trailing_zeros >= power && pool[index].range.low >= 0) {
    start =
        pool.with(Op::Add, bytes_of_elements(pool, sum.stem, type), (sum.distance >> power) * group.bytes);
    within = pool.integer(counts, sum.distance & (group.elements - 1));
  } else {
    start = pool.with(Op::Mul, pool.with(Op::Shr, index, power), group.bytes);
    within = pool.with(Op::And, index, group.elements - 1);
  }
  const uint32_t bits = stored_bits_of(type);
  const Expr bit = pool.with(Op::Mul, within, bits);
  const Expr shift = pool.convert(pool.with(Op::And, bit, 7), u32);
  if (group.bytes == 1) return {start, start, shift};
  const Expr first = pool.add(start, pool.with(Op::Shr, bit, 3));
  return {first, pool.add(start, pool.with(Op::Shr, pool.with(Op::Add, bit, bits - 1), 3)), shift};
}

Expr element_of_bytes(ExprPool& pool, Expr first, Expr last, Expr shift, Type type) {
  Expr bits = pool.convert(first, u32);
  if (last != first) bits = pool.apply(Op::Or, bits, pool.with(Op::Shl, pool.convert(last, u32), 8));
  bits = pool.with(Op::And, pool.apply(Op::Shr, bits, shift), (1 << stored_bits_of(type)) - 1);
  return pool.bitcast(pool.convert(bits, u8), type);
}

Expr pack_along(ExprPool& pool, Expr tile, bool down) {
  if (!down) return pool.pack(tile);
  return pool.apply(Op::Transpose, pool.pack(pool.apply(Op::Transpose, tile)));
}

Expr unpack_along(ExprPool& pool, Expr bytes, Type type, bool down) {
  if (down)
    return pool.apply(Op::Transpose, unpack_along(pool, pool.apply(Op::Transpose, bytes), type, false));
  const Expr packed = pool[bytes].op == Op::Pack ? pool[bytes].operand[0] : Expr{};
  return packed && pool.type(packed) == type ? packed : pool.unpack(bytes, type);
}

Expr scaled_along(ExprPool& pool, Expr tile, Expr scales, size_t axis) {
  Shape blocks = pool.shape(scales);
  blocks.insert(blocks.begin() + static_cast<ptrdiff_t>(axis) + 1, 1);
  const Expr factors = pool.reshape(pool.convert(scales, f32), blocks);
  blocks[axis + 1] = ops::MatMul::kScaleBlock;
  const Expr spread = pool.reshape(pool.broadcast(factors, blocks), pool.shape(tile));
  return pool.mul(pool.convert(tile, f32), spread);
}

std::array<Type, 2> operand_types(const ExprPool& pool, const ops::MatMul& op) {
  return {op.a_packed.value_or(pool.type(op.a)), op.b_packed.value_or(pool.type(op.b))};
}

uint32_t depth_of(const ExprPool& pool, const ops::MatMul& op) {
  const uint32_t stored = pool.shape(op.a)[1];
  return op.a_packed ? elements_along(*op.a_packed, stored) : stored;
}

bool is_narrow(const ExprPool& pool, const ops::MatMul& op) {
  const auto [a, b] = operand_types(pool, op);
  return is_narrow(a) || is_narrow(b);
}

bool can_multiply(Type a, Type b) {
  if (a == boolean || a == e8m0 || b == e8m0) return false;
  const auto is_small = [](Type type) { return is_narrow(type) || type == i8; };
  return a == b || (is_small(a) && is_small(b) && is_float(a) == is_float(b));
}

}  // namespace heddle
