// Packed elements and their bytes, block scales, and the operands of a narrow product.
#pragma once

#include <array>
#include <concepts>
#include <string>

#include "heddle/control.hpp"

namespace heddle {

constexpr bool takes_arithmetic(Type type) { return type != boolean && !is_narrow(type); }

/// The error for a type that `is_integer` refuses, as it does i4 and u4.
std::string not_an_integer(std::string_view what, Type type);

/// The fewest elements of a packed type that fill whole bytes.
struct PackedGroup {
  uint32_t elements;
  uint32_t bytes;
};
constexpr PackedGroup group_of(Type type) {
  return stored_bits_of(type) == 6 ? PackedGroup{4, 3} : PackedGroup{2, 1};
}

/// How long a tile is along so many elements. One of a packed type is a tile of bytes.
constexpr uint32_t tile_length(Type type, uint32_t elements) {
  return is_packed(type) ? elements * stored_bits_of(type) / 8 : elements;
}
/// The other way round.
template <std::unsigned_integral Count>
constexpr Count elements_along(Type type, Count length) {
  return is_packed(type) ? length * 8 / stored_bits_of(type) : length;
}

/// The bytes that so many elements take. They must be whole groups.
Expr bytes_of_elements(ExprPool& pool, Expr count, Type type);

/// Where an element lies along a packed axis: it begins `shift` bits into the byte `first`, and ends in
/// `last`.
struct PackedPlace {
  Expr first, last;
  Expr shift;  // a u32
};
/// `index` is an i32 or an i64, or a tile of them.
PackedPlace place_in_bytes(ExprPool& pool, Expr index, Type type);
/// From the two bytes of its place, which may be the same one.
Expr element_of_bytes(ExprPool& pool, Expr first, Expr last, Expr shift, Type type);

/// Pack and Unpack, along the last axis but one if `down`.
Expr pack_along(ExprPool& pool, Expr tile, bool down);
Expr unpack_along(ExprPool& pool, Expr bytes, Type type, bool down);

/// The f32 values of a tile, each MatMul::kScaleBlock of which along an axis share a scale.
Expr scaled_along(ExprPool& pool, Expr tile, Expr scales, size_t axis);

/// Of the elements of `a` and of `b`, whether or not they are packed.
std::array<Type, 2> operand_types(const ExprPool& pool, const ops::MatMul& op);
/// Its k, in elements.
uint32_t depth_of(const ExprPool& pool, const ops::MatMul& op);
bool is_narrow(const ExprPool& pool, const ops::MatMul& op);
/// Whether `@` takes these two.
bool can_multiply(Type a, Type b);

}  // namespace heddle
