// Expressions that clang compiles for the GPU and the host compiler for the tests, so each checks the other.
// OPERATIONS lists X(name, type, expression), over values a, b and c of that type.
#pragma once

using u8 = unsigned char;
using i8 = signed char;
using u16 = unsigned short;
using i16 = short;
using u32 = unsigned;
using i32 = int;
using u64 = unsigned long;
using i64 = long;
using f16 = _Float16;
using f32 = float;
using f64 = double;
using u8x8 [[gnu::vector_size(8)]] = u8;
using u16x4 [[gnu::vector_size(8)]] = u16;
using i16x4 [[gnu::vector_size(8)]] = i16;
using f16x4 [[gnu::vector_size(8)]] = f16;
using f32x2 [[gnu::vector_size(8)]] = f32;

// clang-format off
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))
#define RELATIONS(a, b) \
  (((a) < (b)) | ((a) <= (b)) << 1 | ((a) == (b)) << 2 | ((a) != (b)) << 3 | !((a) > (b)) << 4 | !((a) >= (b)) << 5)

// IEEE 754's minimum and maximum, and rounding to bf16. The host's compiler has neither.
#ifdef __HIP_DEVICE_COMPILE__
#define MINIMUM(a, b) __builtin_elementwise_minimum(a, b)
#define MAXIMUM(a, b) __builtin_elementwise_maximum(a, b)
#define THROUGH_BF16(a) f32(__bf16(a))
#else
#define MINIMUM(a, b) ((a) != (a) || (a) < (b) || ((a) == (b) && __builtin_signbit(f64(a))) ? (a) : (b))
#define MAXIMUM(a, b) (-MINIMUM(-(a), -(b)))
#define BITS(a) __builtin_bit_cast(u32, a)
#define THROUGH_BF16(a) ((a) != (a) ? (a) : __builtin_bit_cast(f32, (BITS(a) + 0x7fff + (BITS(a) >> 16 & 1)) & 0xffff0000))
#endif

#define INTEGER_OPERATIONS(X, T, kBits)                                                                  \
  X(sum_##T, T, u64(a) + b - c)                                                                          \
  X(multiply_add_##T, T, u64(a) * b + c)                                                                 \
  X(divide_##T, T, b == 0 || b == T(-1) ? 0 : a / b)                                                     \
  X(remainder_##T, T, b == 0 || b == T(-1) ? 0 : a % b)                                                  \
  X(divide_constant_##T, T, a / 7 + b % 10)                                                              \
  X(shift_##T, T, T(u64(a) << (b & ((kBits) - 1))) ^ a >> (c & ((kBits) - 1)))                               \
  X(logic_##T, T, ((a & b) | (~a & c)) ^ ~(b ^ (c | ~a)))                                                \
  X(field_##T, T, (a >> 3 & 15) | u64(b) << 5 | i8(c))                                                   \
  X(least_##T, T, LESSER(LESSER(a, b), c))                                                               \
  X(greatest_##T, T, GREATER(GREATER(a, b), c))                                                          \
  X(bounded_##T, T, LESSER(GREATER(a, b), c) ^ GREATER(LESSER(a, c), b))                                 \
  X(median_##T, T, LESSER(GREATER(a, T(3)), T(100)))                                                     \
  X(distance_##T, T, u64(GREATER(a, b)) - LESSER(a, b) + c)                                              \
  X(compare_##T, T, RELATIONS(a, b) | (c > 100) << 6)                                                    \
  X(through_f32_##T, T, __builtin_bit_cast(u32, f32(a)) >> (32 - LESSER(kBits, 32)))                     \
  X(through_f64_##T, T, __builtin_bit_cast(u64, f64(a)) >> (64 - (kBits)))

#define FLOAT_OPERATIONS(X, T, Wide, suffix)                                                             \
  X(sum_##T, T, T(a + b) - c)                                                                            \
  X(product_##T, T, T(-a * T(__builtin_fabs##suffix(b))) * T(0.3))                                       \
  X(quotient_##T, T, a / b)                                                                              \
  X(root_##T, T, __builtin_sqrt##suffix(a))                                                              \
  X(least_##T, T, a == 0 ? a : T(__builtin_fmin##suffix(__builtin_fmin##suffix(QUIET(a), QUIET(b)), 2)))  \
  X(greatest_##T, T, a == 0 ? a : T(__builtin_fmax##suffix(__builtin_fmax##suffix(QUIET(a), QUIET(b)), -2))) \
  X(clamp_##T, T, a == 0 ? a : T(__builtin_fmin##suffix(__builtin_fmax##suffix(T(a * a), 0), 1)))        \
  X(minimum_##T, T, MINIMUM(MINIMUM(a, b), c))                                                           \
  X(maximum_##T, T, MAXIMUM(MINIMUM(a, b), c))                                                           \
  X(floor_##T, T, __builtin_floor##suffix(a))                                                            \
  X(ceiling_##T, T, __builtin_ceil##suffix(a))                                                           \
  X(truncate_##T, T, __builtin_trunc##suffix(a))                                                         \
  X(nearest_##T, T, __builtin_rint##suffix(a))                                                           \
  X(round_##T, T, __builtin_round##suffix(a))                                                            \
  X(sign_##T, T, __builtin_copysign##suffix(a, b))                                                       \
  X(scale_##T, T, __builtin_ldexp##suffix(a, b < 0 ? -20 : 9))                                           \
  X(compare_##T, T, RELATIONS(a, b))                                                                     \
  X(classify_##T, T, (__builtin_isnan(Wide(a)) ? 1 : 0) + (__builtin_isinf(Wide(b)) ? 2 : 0) + (__builtin_isnormal(Wide(c)) ? 4 : 0)) \
  X(through_i32_##T, T, __builtin_fabs(a) < 2e9 ? i32(a) : 0)                                            \
  X(through_u64_##T, T, a >= 0 && f64(a) < 1e19 ? u64(a) : 0)                                            \
  X(through_f16_##T, T, f16(a))
#define QUIET(a) ((a) != (a) ? decltype(a)(__builtin_nanf("")) : (a))

#define OPERATIONS(X)                                                                                    \
  INTEGER_OPERATIONS(X, u8, 8) INTEGER_OPERATIONS(X, i8, 8) INTEGER_OPERATIONS(X, u16, 16)               \
  INTEGER_OPERATIONS(X, i16, 16) INTEGER_OPERATIONS(X, u32, 32) INTEGER_OPERATIONS(X, i32, 32)           \
  INTEGER_OPERATIONS(X, u64, 64) INTEGER_OPERATIONS(X, i64, 64)                                          \
  FLOAT_OPERATIONS(X, f16, f32, f) FLOAT_OPERATIONS(X, f32, f32, f) FLOAT_OPERATIONS(X, f64, f64, )      \
  X(fused_f32, f32, __builtin_fmaf(a, b, __builtin_fmaf(a, 1.25F, c)))                                   \
  X(fused_f64, f64, __builtin_fma(a, b, -c))                                                             \
  X(mixed_f16, f16, __builtin_fmaf(a, b, c) * 3)                                                         \
  X(through_bf16, f32, THROUGH_BF16(a))                                                                  \
  X(narrow_f64, f64, f32(a))                                                                             \
  X(count_u32, u32, __builtin_popcount(a) + (b ? __builtin_clz(b) << 8 : 0) + (c ? __builtin_ctz(c) << 16 : 0)) \
  X(count_u64, u64, __builtin_popcountl(a) + (b ? __builtin_clzl(b) << 8 : 0) + (c ? __builtin_ctzl(c) << 16 : 0)) \
  X(swap_bytes, u64, __builtin_bswap64(a) ^ __builtin_bswap32(b) ^ __builtin_bswap16(c))                 \
  X(rotate, u32, a << (b & 31) | a >> (-b & 31))                                                         \
  X(high_product, u64, u64(__uint128_t(a) * b >> 64) + (i64(i32(b)) * i32(c) >> 32))                     \
  X(product_24, i32, u32(a >> 8) * (b >> 8) + (u32(b) >> 8) * (u32(c) >> 8))                             \
  X(saturate_u32, u32, (a + b < a ? ~0U : a + b) ^ (a > c ? a - c : 0))                                  \
  X(saturate_i16, i16, LESSER(GREATER(a + b, -32768), 32767))                                            \
  X(bytes, u8x8, (a + b * c) ^ (a >> 3) ^ __builtin_shufflevector(b, c, 9, 0, 3, 12, 7, 7, 15, 2))       \
  X(shorts, u16x4, LESSER(a * b + c, a - (b << (c & 15))) ^ __builtin_shufflevector(a, b, 1, 4, 7, 2))   \
  X(signed_shorts, i16x4, GREATER(a >> (b & 15), LESSER(b, c)))                                          \
  X(halves, f16x4, f16x4(a * __builtin_shufflevector(b, c, 1, 0, 6, 6)) - c)                             \
  X(singles, f32x2, a * __builtin_shufflevector(b, b, 1, 1) - c + 2)
// clang-format on
