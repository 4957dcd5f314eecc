#include <algorithm>
#include <limits>

#include "sim/amdgpu/bits.hpp"
#include "sim/amdgpu/lane_kernel.hpp"

namespace heddle::sim::amdgpu {
namespace {

using u16 = uint16_t;
using i16 = int16_t;
using u32 = uint32_t;
using i32 = int32_t;
using u64 = uint64_t;
using i64 = int64_t;

constexpr u64 u24(u32 bits) { return bits & 0xffffff; }
constexpr i64 i24(u32 bits) { return static_cast<i32>(bits << 8) >> 8; }
constexpr u32 low(u64 bits) { return static_cast<u32>(bits); }
constexpr u32 high(u64 bits) { return bits >> 32; }
constexpr u32 distance(u32 a, u32 b) { return a > b ? a - b : b - a; }
constexpr Flagged<u32> with_carry(u64 exact) { return {low(exact), high(exact) != 0}; }

template <typename T>
constexpr T saturate(i64 exact) {
  return static_cast<T>(std::clamp<i64>(exact, std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
}

/// Adds up `term` over the elements of type T in two words.
template <typename T, typename Term>
i64 sum_elements(u32 a, u32 b, Term term) {
  i64 sum = 0;
  for (unsigned shift = 0; shift < 32; shift += 8 * sizeof(T))
    sum += term(static_cast<T>(a >> shift), static_cast<T>(b >> shift));
  return sum;
}
template <typename T>
i64 dot(u32 a, u32 b) {
  return sum_elements<T>(a, b, [](i64 x, i64 y) { return x * y; });
}

template <typename T>
u32 dot_nibbles(T a, T b) {
  T sum = 0;
  for (unsigned shift = 0; shift < 32; shift += 4) sum += bit_field(a, shift, 4) * bit_field(b, shift, 4);
  return sum;
}

u32 permute_bytes(u32 upper, u32 lower, u32 selectors) {
  const u64 bytes = u64{upper} << 32 | lower;
  u32 result = 0;
  for (unsigned shift = 0; shift < 32; shift += 8) {
    const u32 selector = selectors >> shift & 255;
    // 8 to 11 spread the sign of a 16-bit half, 12 is zero, and the rest are ones.
    const bool ones = selector < 12 ? (bytes >> (16 * (selector & 3) + 15) & 1) != 0 : selector != 12;
    result |= (selector < 8 ? low(bytes >> 8 * selector) & 255 : ones ? 255 : 0) << shift;
  }
  return result;
}

template <unsigned kShift>
void count_lanes_below(LaneFrame& frame) {
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    frame.result[lane] =
        std::popcount(frame.sources[0][lane] & low(low_bits(lane) >> kShift)) + frame.sources[1][lane];
  }
}

/// Bit 4a + 2b + c of the table is the result for those bits of the sources.
void apply_truth_table(LaneFrame& frame) {
  map_lanes<u32, u32, u32>(frame, [table = frame.variant](u32 a, u32 b, u32 c) {
    const auto choose = [](u32 bits, u32 set, u32 clear) { return (bits & set) | (~bits & clear); };
    const auto by_c = [&](unsigned row) { return choose(c, -(table >> (row + 1) & 1), -(table >> row & 1)); };
    return choose(a, choose(b, by_c(6), by_c(4)), choose(b, by_c(2), by_c(0)));
  });
}

/// The instruction says of each source whether its elements are signed.
template <unsigned kBits, bool kSaturates>
void dot_with_signs(LaneFrame& frame) {
  map_lanes<u32, u32, i32>(frame, [signs = frame.variant](u32 a, u32 b, i32 c) {
    i64 sum = c;
    for (unsigned shift = 0; shift < 32; shift += kBits) {
      const auto element = [&](u32 word, bool is_signed) -> i64 {
        return is_signed ? sign_extend(word >> shift, kBits) : i64{bit_field(word, shift, kBits)};
      };
      sum += element(a, (signs & 1) != 0) * element(b, (signs & 2) != 0);
    }
    return kSaturates ? saturate<i32>(sum) : static_cast<i32>(sum);
  });
}

template <typename T>
LaneKernel shift_and_pack() {
  return kernel([](i32 a, i32 b, u32 c) {
    return (saturate<T>(a >> (c & 31)) & 255) | (saturate<T>(b >> (c & 31)) & 255) << 8;
  });
}

template <typename T>
LaneKernel minimum() {
  return kernel([](T a, T b) { return a < b ? a : b; });
}
template <typename T>
LaneKernel maximum() {
  return kernel([](T a, T b) { return a > b ? a : b; });
}
template <typename T>
LaneKernel minimum3() {
  return kernel([](T a, T b, T c) -> T { return std::min(std::min(a, b), c); });
}
template <typename T>
LaneKernel maximum3() {
  return kernel([](T a, T b, T c) -> T { return std::max(std::max(a, b), c); });
}
template <typename T>
LaneKernel median3() {
  return kernel([](T a, T b, T c) -> T { return std::max(std::min(a, b), std::min(std::max(a, b), c)); });
}
template <typename T>
LaneKernel saturating_add() {
  return kernel([](T a, T b) { return saturate<T>(i64{a} + b); });
}
template <typename T>
LaneKernel saturating_sub() {
  return kernel([](T a, T b) { return saturate<T>(i64{a} - b); });
}

}  // namespace

// clang-format off
LaneKernel integer_kernel(isa::Opcode opcode) {
  using enum isa::Opcode;
  switch (opcode) {
    case v_mov_b32: case v_pk_mov_b32: case v_accvgpr_mov_b32: case v_accvgpr_read_b32: case v_accvgpr_write_b32:
    case v_mov_b16: case v_movrels_b32: case v_movreld_b32:
      return kernel([](u32 a) { return a; });
    case v_mov_b64: return kernel([](u64 a) { return a; });
    case v_cvt_i32_i16: return kernel([](i16 a) { return i32{a}; });
    case v_cvt_u32_u16: return kernel([](u16 a) { return u32{a}; });
    case v_cndmask_b32: case v_cndmask_b16: return kernel([](u32 a, u32 b, u32 c) { return c != 0 ? b : a; });

    case v_add_u32: case v_add_i32: case v_add_u16: case v_add_i16: case v_pk_add_u16: case v_pk_add_i16:
      return kernel([](u32 a, u32 b) { return a + b; });
    case v_sub_u32: case v_sub_i32: case v_sub_u16: case v_sub_i16: case v_pk_sub_u16: case v_pk_sub_i16:
      return kernel([](u32 a, u32 b) { return a - b; });
    case v_subrev_u32: case v_subrev_u16: return kernel([](u32 a, u32 b) { return b - a; });
    case v_add_co_u32: return kernel([](u32 a, u32 b) { return with_carry(u64{a} + b); });
    case v_sub_co_u32: return kernel([](u32 a, u32 b) { return with_carry(u64{a} - b); });
    case v_subrev_co_u32: return kernel([](u32 a, u32 b) { return with_carry(u64{b} - a); });
    case v_addc_co_u32: return kernel([](u32 a, u32 b, u32 c) { return with_carry(u64{a} + b + c); });
    case v_subb_co_u32: return kernel([](u32 a, u32 b, u32 c) { return with_carry(u64{a} - b - c); });
    case v_subbrev_co_u32: return kernel([](u32 a, u32 b, u32 c) { return with_carry(u64{b} - a - c); });
    case v_add3_u32: return kernel([](u32 a, u32 b, u32 c) { return a + b + c; });
    case v_xad_u32: return kernel([](u32 a, u32 b, u32 c) { return (a ^ b) + c; });
    case v_lshl_add_u32: return kernel([](u32 a, u32 b, u32 c) { return (a << (b & 31)) + c; });
    case v_add_lshl_u32: return kernel([](u32 a, u32 b, u32 c) { return (a + b) << (c & 31); });
    // The hardware shifts by at most 4, and takes 5 to 7 as 0.
    case v_lshl_add_u64: return kernel([](u64 a, u32 b, u64 c) { return (a << ((b & 7) > 4 ? 0 : b & 7)) + c; });
    case v_sad_u8: return kernel([](u32 a, u32 b, u32 c) { return low(sum_elements<uint8_t>(a, b, distance)) + c; });
    case v_sad_u16: return kernel([](u32 a, u32 b, u32 c) { return low(sum_elements<u16>(a, b, distance)) + c; });
    case v_sad_u32: return kernel([](u32 a, u32 b, u32 c) { return distance(a, b) + c; });

    case v_mul_lo_u32: case v_mul_lo_u16: case v_pk_mul_lo_u16: return kernel([](u32 a, u32 b) { return a * b; });
    case v_mul_hi_u32: return kernel([](u32 a, u32 b) { return high(u64{a} * b); });
    case v_mul_hi_i32: return kernel([](i32 a, i32 b) { return high(i64{a} * b); });
    case v_mul_u32_u24: return kernel([](u32 a, u32 b) { return low(u24(a) * u24(b)); });
    case v_mul_i32_i24: return kernel([](u32 a, u32 b) { return low(i24(a) * i24(b)); });
    case v_mul_hi_u32_u24: return kernel([](u32 a, u32 b) { return high(u24(a) * u24(b)); });
    case v_mul_hi_i32_i24: return kernel([](u32 a, u32 b) { return high(i24(a) * i24(b)); });
    case v_mad_u32_u24: return kernel([](u32 a, u32 b, u32 c) { return low(u24(a) * u24(b)) + c; });
    case v_mad_i32_i24: return kernel([](u32 a, u32 b, u32 c) { return low(i24(a) * i24(b)) + c; });
    case v_mad_u16: case v_mad_i16: case v_mad_legacy_u16: case v_mad_legacy_i16: case v_pk_mad_u16: case v_pk_mad_i16:
      return kernel([](u32 a, u32 b, u32 c) { return a * b + c; });
    case v_mad_u32_u16: return kernel([](u16 a, u16 b, u32 c) { return u32{a} * b + c; });
    case v_mad_i32_i16: return kernel([](i16 a, i16 b, u32 c) { return a * b + c; });
    case v_mad_u64_u32:
      return kernel([](u32 a, u32 b, u64 c) { return Flagged<u64>{u64{a} * b + c, u64{a} * b + c < c}; });
    case v_mad_i64_i32:
      return kernel([](i32 a, i32 b, u64 c) {
        const u64 product = i64{a} * b, sum = product + c;
        return Flagged<u64>{sum, ((product ^ c) >> 63 != 0) != (sum < c)};  // bit 64 of the signed sum
      });
    case v_dot2_i32_i16: case v_dot2c_i32_i16: return kernel([](u32 a, u32 b, u32 c) { return low(dot<i16>(a, b)) + c; });
    case v_dot2_u32_u16: return kernel([](u32 a, u32 b, u32 c) { return low(dot<u16>(a, b)) + c; });
    case v_dot4_i32_i8: case v_dot4c_i32_i8: return kernel([](u32 a, u32 b, u32 c) { return low(dot<int8_t>(a, b)) + c; });
    case v_dot4_u32_u8: return kernel([](u32 a, u32 b, u32 c) { return low(dot<uint8_t>(a, b)) + c; });
    case v_dot8_i32_i4: case v_dot8c_i32_i4: return kernel([](i32 a, i32 b, u32 c) { return dot_nibbles(a, b) + c; });
    case v_dot4_i32_iu8: return dot_with_signs<8, false>;
    case v_dot8_i32_iu4: return dot_with_signs<4, false>;
    case v_dot8_u32_u4: return kernel([](u32 a, u32 b, u32 c) { return dot_nibbles(a, b) + c; });

    case v_min_u32: return minimum<u32>();
    case v_min_i32: return minimum<i32>();
    case v_min_u16: case v_pk_min_u16: return minimum<u16>();
    case v_min_i16: case v_pk_min_i16: return minimum<i16>();
    case v_max_u32: return maximum<u32>();
    case v_max_i32: return maximum<i32>();
    case v_max_u16: case v_pk_max_u16: return maximum<u16>();
    case v_max_i16: case v_pk_max_i16: return maximum<i16>();
    case v_min3_u32: return minimum3<u32>();
    case v_min3_i32: return minimum3<i32>();
    case v_min3_u16: return minimum3<u16>();
    case v_min3_i16: return minimum3<i16>();
    case v_max3_u32: return maximum3<u32>();
    case v_max3_i32: return maximum3<i32>();
    case v_max3_u16: return maximum3<u16>();
    case v_max3_i16: return maximum3<i16>();
    case v_minmax_u32: return kernel([](u32 a, u32 b, u32 c) -> u32 { return std::max(std::min(a, b), c); });
    case v_minmax_i32: return kernel([](i32 a, i32 b, i32 c) -> i32 { return std::max(std::min(a, b), c); });
    case v_maxmin_u32: return kernel([](u32 a, u32 b, u32 c) -> u32 { return std::min(std::max(a, b), c); });
    case v_maxmin_i32: return kernel([](i32 a, i32 b, i32 c) -> i32 { return std::min(std::max(a, b), c); });
    case v_med3_u32: return median3<u32>();
    case v_med3_i32: return median3<i32>();
    case v_med3_u16: return median3<u16>();
    case v_med3_i16: return median3<i16>();

    case v_not_b32: case v_not_b16: return kernel([](u32 a) { return ~a; });
    case v_and_b32: case v_and_b16: return kernel([](u32 a, u32 b) { return a & b; });
    case v_or_b32: case v_or_b16: return kernel([](u32 a, u32 b) { return a | b; });
    case v_xor_b32: case v_xor_b16: return kernel([](u32 a, u32 b) { return a ^ b; });
    case v_xnor_b32: return kernel([](u32 a, u32 b) { return ~(a ^ b); });
    case v_bitop3_b32: case v_bitop3_b16: return apply_truth_table;
    case v_xor3_b32: return kernel([](u32 a, u32 b, u32 c) { return a ^ b ^ c; });
    case v_or3_b32: return kernel([](u32 a, u32 b, u32 c) { return a | b | c; });
    case v_and_or_b32: return kernel([](u32 a, u32 b, u32 c) { return (a & b) | c; });
    case v_lshl_or_b32: return kernel([](u32 a, u32 b, u32 c) { return a << (b & 31) | c; });
    case v_bfi_b32: return kernel([](u32 a, u32 b, u32 c) { return (a & b) | (~a & c); });

    case v_lshlrev_b16: case v_pk_lshlrev_b16: return kernel([](u32 a, u32 b) { return b << (a & 15); });
    case v_lshrrev_b16: case v_pk_lshrrev_b16: return kernel([](u32 a, u16 b) { return b >> (a & 15); });
    case v_ashrrev_i16: case v_pk_ashrrev_i16: return kernel([](u32 a, i16 b) { return b >> (a & 15); });
    case v_lshlrev_b32: return kernel([](u32 a, u32 b) { return b << (a & 31); });
    case v_lshrrev_b32: return kernel([](u32 a, u32 b) { return b >> (a & 31); });
    case v_ashrrev_i32: return kernel([](u32 a, i32 b) { return b >> (a & 31); });
    case v_lshlrev_b64: return kernel([](u32 a, u64 b) { return b << (a & 63); });
    case v_lshrrev_b64: return kernel([](u32 a, u64 b) { return b >> (a & 63); });
    case v_ashrrev_i64: return kernel([](u32 a, i64 b) { return b >> (a & 63); });
    case v_alignbit_b32: return kernel([](u32 a, u32 b, u32 c) { return low((u64{a} << 32 | b) >> (c & 31)); });
    case v_alignbyte_b32: return kernel([](u32 a, u32 b, u32 c) { return low((u64{a} << 32 | b) >> 8 * (c & 3)); });
    case v_bfe_u32: return kernel([](u32 a, u32 b, u32 c) { return bit_field(a, b & 31, c & 31); });
    case v_bfe_i32: return kernel([](i32 a, u32 b, u32 c) { return bit_field(a, b & 31, c & 31); });
    case v_bfm_b32: return kernel([](u32 a, u32 b) { return low(low_bits(a & 31) << (b & 31)); });
    case v_perm_b32: return kernel([](u32 a, u32 b, u32 c) { return permute_bytes(a, b, c); });
    case v_pack_b32_f16: return kernel([](u16 a, u32 b) { return a | b << 16; });
    case v_cvt_pk_u16_u32: return kernel([](u32 a, u32 b) { return saturate<u16>(a) | u32{saturate<u16>(b)} << 16; });
    case v_ashr_pk_i8_i32: return shift_and_pack<int8_t>();
    case v_ashr_pk_u8_i32: return shift_and_pack<uint8_t>();
    case v_sat_pk_u8_i16:
      return kernel([](i32 a) { return saturate<uint8_t>(static_cast<i16>(a)) | saturate<uint8_t>(a >> 16) << 8; });
    case v_cvt_pk_i16_i32:
      return kernel([](i32 a, i32 b) { return (saturate<i16>(a) & 0xffff) | saturate<i16>(b) << 16; });

    case v_bfrev_b32: return kernel([](u32 a) { return reverse_bits(a); });
    case v_ffbl_b32: return kernel([](u32 a) { return first_from_bottom(a); });
    case v_ffbh_u32: return kernel([](u32 a) { return first_from_top(a); });
    case v_ffbh_i32: return kernel([](u32 a) { return first_from_top(a >> 31 != 0 ? ~a : a); });
    case v_bcnt_u32_b32: return kernel([](u32 a, u32 b) { return std::popcount(a) + b; });
    case v_mbcnt_lo_u32_b32: return count_lanes_below<0>;
    case v_mbcnt_hi_u32_b32: return count_lanes_below<32>;
    default: return nullptr;
  }
}

LaneKernel saturating_kernel(isa::Opcode opcode) {
  using enum isa::Opcode;
  switch (opcode) {
    case v_add_u32: case v_add_co_u32:
      return kernel([](u32 a, u32 b) { return Flagged<u32>{saturate<u32>(i64{a} + b), a + b < a}; });
    case v_sub_u32: case v_sub_co_u32:
      return kernel([](u32 a, u32 b) { return Flagged<u32>{saturate<u32>(i64{a} - b), a < b}; });
    case v_subrev_u32: case v_subrev_co_u32:
      return kernel([](u32 a, u32 b) { return Flagged<u32>{saturate<u32>(i64{b} - a), b < a}; });
    case v_add_i32: return saturating_add<i32>();
    case v_sub_i32: return saturating_sub<i32>();
    case v_add_u16: case v_pk_add_u16: return saturating_add<u16>();
    case v_sub_u16: case v_pk_sub_u16: return saturating_sub<u16>();
    case v_subrev_u16: return kernel([](u16 a, u16 b) { return saturate<u16>(b - a); });
    case v_add_i16: case v_pk_add_i16: return saturating_add<i16>();
    case v_sub_i16: case v_pk_sub_i16: return saturating_sub<i16>();
    case v_dot2_i32_i16: return kernel([](u32 a, u32 b, i32 c) { return saturate<i32>(dot<i16>(a, b) + c); });
    case v_dot2_u32_u16: return kernel([](u32 a, u32 b, u32 c) { return saturate<u32>(dot<u16>(a, b) + c); });
    case v_dot4_i32_i8: return kernel([](u32 a, u32 b, i32 c) { return saturate<i32>(dot<int8_t>(a, b) + c); });
    case v_dot4_i32_iu8: return dot_with_signs<8, true>;
    case v_dot8_i32_iu4: return dot_with_signs<4, true>;
    case v_dot4_u32_u8: return kernel([](u32 a, u32 b, u32 c) { return saturate<u32>(dot<uint8_t>(a, b) + c); });
    default: return nullptr;
  }
}
// clang-format on

}  // namespace heddle::sim::amdgpu
