// The scalar types, and a value of any of them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace heddle {

// clang-format off
enum class Type : uint8_t {
  Bool, I8, U8, I16, U16, I32, U32, I64, U64, F16, BF16, F32, F64,
  // The narrow formats; see docs/narrow-formats.md.
  E8M0, F8E4M3, F8E5M2, F8E4M3FNUZ, F8E5M2FNUZ, F6E2M3, F6E3M2, F4E2M1, I4, U4,
};
// clang-format on

inline constexpr Type boolean = Type::Bool, i8 = Type::I8, u8 = Type::U8, i16 = Type::I16, u16 = Type::U16,
                      i32 = Type::I32, u32 = Type::U32, i64 = Type::I64, u64 = Type::U64, f16 = Type::F16,
                      bf16 = Type::BF16, f32 = Type::F32, f64 = Type::F64;
inline constexpr Type e8m0 = Type::E8M0, f8e4m3 = Type::F8E4M3, f8e5m2 = Type::F8E5M2,
                      f8e4m3fnuz = Type::F8E4M3FNUZ, f8e5m2fnuz = Type::F8E5M2FNUZ, f6e2m3 = Type::F6E2M3,
                      f6e3m2 = Type::F6E3M2, f4e2m1 = Type::F4E2M1, i4 = Type::I4, u4 = Type::U4;

/// A narrow value is a byte that stands for a number. It can be moved, converted and multiplied by `@`, and
/// takes no arithmetic.
constexpr bool is_narrow(Type type) { return type >= e8m0; }
/// Of fewer than 8 bits, which are the low ones of its byte; the others mean nothing. In a tensor such values
/// lie with no gaps.
constexpr bool is_packed(Type type) { return type >= f6e2m3; }
constexpr bool is_float(Type type) { return type >= f16 && type <= f4e2m1; }
/// That takes arithmetic, so not i4 or u4.
constexpr bool is_integer(Type type) { return type >= i8 && type <= u64; }
/// Of the types that take arithmetic, so not i4.
constexpr bool is_signed(Type type) { return type == i8 || type == i16 || type == i32 || type == i64; }

/// The bytes of one value. A bool takes one, which holds 0 or 1.
constexpr uint32_t size_of(Type type) {
  switch (type) {
    case Type::I16:
    case Type::U16:
    case Type::F16:
    case Type::BF16: return 2;
    case Type::I32:
    case Type::U32:
    case Type::F32: return 4;
    case Type::I64:
    case Type::U64:
    case Type::F64: return 8;
    default: return 1;
  }
}
/// Of a value outside a tensor, so 8 for every narrow type.
constexpr uint32_t bits_of(Type type) { return type == boolean ? 1 : 8 * size_of(type); }
constexpr uint64_t mask_of(Type type) { return ~uint64_t{0} >> (64 - bits_of(type)); }
/// The greatest value of an integer type.
constexpr uint64_t greatest_of(Type type) { return mask_of(type) >> (is_signed(type) ? 1 : 0); }

/// The bits that an element takes in a tensor.
constexpr uint32_t stored_bits_of(Type type) {
  return type >= f4e2m1 ? 4 : is_packed(type) ? 6 : 8 * size_of(type);
}

/// The unsigned integer type of the same size.
constexpr Type unsigned_of(Type type) {
  const uint32_t size = size_of(type);
  return size == 1 ? u8 : size == 2 ? u16 : size == 4 ? u32 : u64;
}

/// As the kernel language spells it.
std::string_view name_of(Type type);
std::optional<Type> type_named(std::string_view name);

struct Scalar {
  Type type = i32;
  uint64_t bits = 0;  // zero above the type's width

  /// Wraps to an integer type, and rounds once to a float type.
  static Scalar of_integer(Type type, int64_t value);
  /// Rounds once to a float type, and saturates to a narrow one; truncates and saturates to an integer type.
  static Scalar of_float(Type type, double value);

  /// An integer or a bool, extended by its sign.
  constexpr int64_t as_integer() const {
    const uint32_t unused = 64 - bits_of(type);
    return is_signed(type) ? static_cast<int64_t>(bits << unused) >> unused : static_cast<int64_t>(bits);
  }
  double as_float() const;

  bool operator==(const Scalar&) const = default;
};

/// The value in decimal, with as many digits as tell it from its neighbours.
std::string to_string(Scalar value);

}  // namespace heddle
