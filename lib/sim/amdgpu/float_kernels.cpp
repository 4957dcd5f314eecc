// Floating-point instructions, and all comparisons. The approximate ones (rcp, sqrt, exp and their kin) round
// the host's result, which is within the hardware's error but not bit for bit the same.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "sim/amdgpu/lane_kernel.hpp"

// The loader picks a clone before the thread sanitizer is ready.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define HEDDLE_FMA_CLONES [[gnu::target_clones("fma", "default"), gnu::flatten]]
#else
#define HEDDLE_FMA_CLONES
#endif

namespace heddle::sim::amdgpu {
namespace {

using u32 = uint32_t;
using i32 = int32_t;

template <typename T>
using Limits = std::numeric_limits<T>;

template <typename T>
T value_of(T number) {
  return number;
}
float value_of(Half number) { return number.value(); }

/// The fields of an IEEE number.
template <typename T>
struct Fields {
  static constexpr int kFractionBits = sizeof(T) == 2 ? 10 : sizeof(T) == 4 ? 23 : 52;
  static constexpr int kTopExponent = sizeof(T) == 2 ? 31 : sizeof(T) == 4 ? 255 : 2047;
  using Bits =
      std::conditional_t<sizeof(T) == 2, uint16_t, std::conditional_t<sizeof(T) == 4, u32, uint64_t>>;

  explicit Fields(T number) : bits(std::bit_cast<Bits>(number)) {}
  bool negative() const { return bits >> (8 * sizeof(T) - 1) != 0; }
  int exponent() const { return static_cast<int>(bits >> kFractionBits & kTopExponent); }
  bool has_fraction() const { return (bits & ((Bits{1} << kFractionBits) - 1)) != 0; }
  bool is_nan() const { return exponent() == kTopExponent && has_fraction(); }
  bool is_signalling() const { return is_nan() && (bits & kQuiet) == 0; }
  T quieted() const { return std::bit_cast<T>(static_cast<Bits>(bits | kQuiet)); }

  static constexpr Bits kQuiet = Bits{1} << (kFractionBits - 1);
  Bits bits;
};

float widen_quietly(Half number) {
  return Fields(number).is_nan() ? Fields(number).quieted().value() : number.value();
}

/// Saturates, and takes NaN to 0.
template <typename T>
T to_integer(double value) {
  return std::isnan(value) ? 0
                           : static_cast<T>(std::clamp<double>(value, Limits<T>::min(), Limits<T>::max()));
}

template <typename T>
T round_to_even(T value) {
  const T away = std::round(value);
  return std::abs(away - value) == T{0.5} ? std::copysign(2 * std::round(value / 2), value) : away;
}

template <typename T>
T fraction(T value, T below_one) {
  return std::min(value - std::floor(value), below_one);
}

template <typename T>
T mantissa(T value) {
  int exponent = 0;
  return std::isfinite(value) ? std::frexp(value, &exponent) : value;
}
i32 exponent(double value) { return std::isfinite(value) && value != 0 ? std::ilogb(value) + 1 : 0; }

/// The f32 transcendentals take and give no denormals, whatever the mode.
float flush(float value) {
  return std::abs(value) < Limits<float>::min() ? std::copysign(0.0F, value) : value;
}
float flush(double value) { return flush(static_cast<float>(value)); }

/// The f64 ones give only about single precision, so code that does not refine them must show it.
double coarse(double value) {
  constexpr uint64_t kDropped = (uint64_t{1} << 28) - 1;
  return std::isnormal(value) ? std::bit_cast<double>(std::bit_cast<uint64_t>(value) & ~kDropped) : value;
}

/// The sine of an angle in turns, exact at the multiples of a quarter.
double sine(double turns) {
  const double reduced = std::remainder(turns, 1.0);
  const double folded = std::abs(reduced) > 0.25 ? std::copysign(0.5, reduced) - reduced : reduced;
  return std::sin(2 * std::numbers::pi * folded);
}
double cosine(double turns) { return sine(0.25 - std::abs(std::remainder(turns, 1.0))); }

/// The 53 bits of 2 / pi that reducing a large angle needs, in its `segment`th step.
double bits_of_two_over_pi(double angle, u32 segment) {
  constexpr std::array<uint64_t, 19> kFraction = {
      0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561, 0xb7246e3a424dd2e0,
      0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4,
      0x9c845f8bbdf9283b, 0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d,
      0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b0000};
  const int exponent = Fields(angle).exponent();
  const int shift = 53 * static_cast<int>(segment & 31) + std::max(exponent - 1077, 0);
  uint64_t bits = 0;
  for (size_t at = shift; at < shift + 53U; ++at)
    bits = bits << 1 | (at / 64 < kFraction.size() ? kFraction[at / 64] >> (63 - at % 64) & 1 : 0);
  return std::ldexp(static_cast<double>(bits), (exponent >= 1968 ? 128 : 0) - 53 - shift);
}

/// A quiet NaN loses to a number, and -0 is below +0.
template <bool kMaximum, typename T>
T extreme(T a, T b, bool ieee) {
  const Fields x(a), y(b);
  if (x.is_nan() || y.is_nan()) {
    if (ieee && (x.is_signalling() || y.is_signalling()))
      return x.is_signalling() ? x.quieted() : y.quieted();
    return y.is_nan() ? a : b;
  }
  const bool less = value_of(a) < value_of(b) || (x.negative() && !y.negative());
  return less != kMaximum ? a : b;
}

/// Minimum and Maximum are IEEE 754's of 2019, which any NaN wins.
enum class Pick : uint8_t { Min, Max, Minimum, Maximum };

template <Pick kPick, typename T>
inline T pick(T a, T b, bool ieee) {
  constexpr bool kGreatest = kPick == Pick::Max || kPick == Pick::Maximum;
  if (value_of(a) < value_of(b)) return kGreatest ? b : a;
  if (value_of(a) > value_of(b)) return kGreatest ? a : b;
  if (kPick >= Pick::Minimum && (Fields(a).is_nan() || Fields(b).is_nan()))
    return Fields(Fields(a).is_nan() ? a : b).quieted();
  return extreme<kGreatest>(a, b, ieee);
}

template <typename T, Pick kPick>
void pick_of_two(LaneFrame& frame) {
  map_lanes<T, T>(frame, [ieee = frame.ieee](T a, T b) { return pick<kPick>(a, b, ieee); });
}
template <typename T, Pick kFirst, Pick kSecond = kFirst>
void pick_of_three(LaneFrame& frame) {
  map_lanes<T, T, T>(
      frame, [ieee = frame.ieee](T a, T b, T c) { return pick<kSecond>(pick<kFirst>(a, b, ieee), c, ieee); });
}
template <typename T>
void median3(LaneFrame& frame) {
  map_lanes<T, T, T>(frame, [ieee = frame.ieee](T a, T b, T c) {
    const T lower = extreme<false>(a, b, ieee);
    if (Fields(a).is_nan() || Fields(b).is_nan() || Fields(c).is_nan()) return extreme<false>(lower, c, ieee);
    return extreme<true>(lower, extreme<false>(extreme<true>(a, b, ieee), c, ieee), ieee);
  });
}

HEDDLE_FMA_CLONES void fma_f32(LaneFrame& frame) {
  map_lanes<float, float, float>(frame, [](float a, float b, float c) { return std::fma(a, b, c); });
}
HEDDLE_FMA_CLONES void fma_f64(LaneFrame& frame) {
  map_lanes<double, double, double>(frame, [](double a, double b, double c) { return std::fma(a, b, c); });
}

/// v_mad_f16 rounds the product, and takes and gives no denormals.
Half unfused_multiply_add(Half a, Half b, Half c) {
  const auto normal = [](uint16_t bits) {
    return Half{static_cast<uint16_t>((bits & 0x7c00) == 0 ? bits & 0x8000 : bits)};
  };
  const Half product = normal(to_f16(normal(a.bits).value() * normal(b.bits).value()));
  return normal(to_f16(double{product.value()} + normal(c.bits).value()));
}

double dot_of_pairs(u32 a, u32 b, float (*widen)(uint16_t)) {
  return double{widen(a)} * widen(b) + double{widen(a >> 16)} * widen(b >> 16);
}

void pack_halves(LaneFrame& frame) {
  map_lanes<float, float>(frame, [&frame](float a, float b) {
    return round_to_half(frame, a) | u32{round_to_half(frame, b)} << 16;
  });
}

// Division is v_div_scale, Newton steps, v_div_fmas and v_div_fixup. The first keeps the steps clear of
// denormals, and flags a quotient that the second must scale back.

template <typename T>
constexpr int kDivisionScale = sizeof(T) == 4 ? 64 : 128;

template <typename T>
Flagged<T> divide_scale(T value, T denominator, T numerator) {
  constexpr int kScale = kDivisionScale<T>, kHugeGap = sizeof(T) == 4 ? 96 : 768,
                kTiny = sizeof(T) == 4 ? 23 : 53;
  if (numerator == 0 || denominator == 0) return {Limits<T>::quiet_NaN(), false};
  const int top = Fields(numerator).exponent(), bottom = Fields(denominator).exponent();
  const auto only = [&](T which, int scale) {
    return Flagged<T>{value == which ? std::ldexp(value, scale) : value, true};
  };
  if (top - bottom >= kHugeGap) return only(denominator, kScale);
  if (bottom == 0) return {std::ldexp(value, kScale), false};
  const bool tiny_reciprocal = std::abs(denominator) > 1 / Limits<T>::min();
  if (std::abs(numerator / denominator) <= Limits<T>::min())
    return tiny_reciprocal ? only(denominator, -kScale) : only(numerator, kScale);
  if (!tiny_reciprocal && top > kTiny) return {value, false};
  return {std::ldexp(value, tiny_reciprocal ? -kScale : kScale), false};
}

template <typename T>
T divide_fma(T a, T b, T c, bool scaled) {
  if (!scaled) return std::fma(a, b, c);
  if (std::abs(c) >= 1) return std::ldexp(std::fma(a, b, c), kDivisionScale<T>);
  // The result is denormal and must be rounded only once, so round the wider sum to odd first.
  using Wide = long double;
  Wide sum = std::fma(Wide{a}, Wide{b}, Wide{c});
  const Wide error = std::fma(Wide{a}, Wide{b}, c - sum);
  if (error != 0 && std::fmod(std::ldexp(mantissa(sum), Limits<Wide>::digits), 2) == 0) {
    sum = std::nextafter(sum, std::copysign(Limits<Wide>::infinity(), error));
  }
  return static_cast<T>(std::ldexp(sum, -kDivisionScale<T>));
}

template <typename T>
T divide_fixup(T quotient, T denominator, T numerator) {
  constexpr int kUnderflowGap = sizeof(T) == 4 ? -150 : -1075;
  if (!std::isfinite(numerator) || !std::isfinite(denominator) || numerator == 0 || denominator == 0)
    return numerator / denominator;
  T magnitude = std::isfinite(quotient) ? std::abs(quotient) : Limits<T>::infinity();
  if (Fields(numerator).exponent() - Fields(denominator).exponent() < kUnderflowGap) magnitude = 0;
  return std::signbit(numerator) != std::signbit(denominator) ? -magnitude : magnitude;
}

template <typename T>
void compare(LaneFrame& frame) {
  map_lanes<T, T>(frame, [relations = frame.relations](T first, T second) {
    const auto a = value_of(first), b = value_of(second);
    const u32 ordered = (a < b ? kLess : 0U) | (a == b ? kEqual : 0U) | (a > b ? kGreater : 0U);
    return ((ordered == 0 ? kUnordered : ordered) & relations) != 0;
  });
}

/// The mask has a bit for signalling and quiet NaNs, then for each class from -infinity to +infinity.
template <typename T>
LaneKernel classify() {
  return kernel([](T number, u32 mask) {
    const Fields fields(number);
    const int size = fields.exponent() == Fields<T>::kTopExponent ? 3
                     : fields.exponent() != 0                     ? 2
                     : fields.has_fraction()                      ? 1
                                                                  : 0;
    const int bit = fields.is_signalling() ? 0
                    : fields.is_nan()      ? 1
                    : fields.negative()    ? 5 - size
                                           : 6 + size;
    return (mask >> bit & 1) != 0;
  });
}

template <unsigned kByte>
LaneKernel from_byte() {
  return kernel([](u32 a) { return static_cast<float>(a >> 8 * kByte & 255); });
}

// clang-format off
LaneKernel conversion_kernel(isa::Opcode opcode) {
  using enum isa::Opcode;
  switch (opcode) {
    case v_cvt_f32_i32: case s_cvt_f32_i32: return kernel([](i32 a) { return static_cast<float>(a); });
    case v_cvt_f32_u32: case s_cvt_f32_u32: return kernel([](u32 a) { return static_cast<float>(a); });
    case v_cvt_f64_i32: return kernel([](i32 a) { return static_cast<double>(a); });
    case v_cvt_f64_u32: return kernel([](u32 a) { return static_cast<double>(a); });
    case v_cvt_f16_i16: return kernel([](int16_t a) { return ToHalf{static_cast<double>(a)}; });
    case v_cvt_f16_u16: return kernel([](uint16_t a) { return ToHalf{static_cast<double>(a)}; });
    case v_cvt_f32_ubyte0: return from_byte<0>();
    case v_cvt_f32_ubyte1: return from_byte<1>();
    case v_cvt_f32_ubyte2: return from_byte<2>();
    case v_cvt_f32_ubyte3: return from_byte<3>();
    case v_cvt_i32_f32: case s_cvt_i32_f32: return kernel([](float a) { return to_integer<i32>(a); });
    case v_cvt_u32_f32: case s_cvt_u32_f32: return kernel([](float a) { return to_integer<u32>(a); });
    case v_cvt_rpi_i32_f32: return kernel([](float a) { return to_integer<i32>(std::floor(a + 0.5)); });
    case v_cvt_flr_i32_f32: return kernel([](float a) { return to_integer<i32>(std::floor(a)); });
    case v_cvt_i32_f64: return kernel([](double a) { return to_integer<i32>(a); });
    case v_cvt_u32_f64: return kernel([](double a) { return to_integer<u32>(a); });
    case v_cvt_i16_f16: return kernel([](Half a) { return to_integer<int16_t>(a.value()); });
    case v_cvt_u16_f16: return kernel([](Half a) { return to_integer<uint16_t>(a.value()); });
    case v_cvt_f16_f32: case s_cvt_f16_f32: return kernel([](float a) { return ToHalf{a}; });
    case v_cvt_f32_f16: case s_cvt_f32_f16: return kernel([](Half a) { return widen_quietly(a); });
    case v_cvt_f32_f64: return kernel([](double a) { return static_cast<float>(a); });
    case v_cvt_f64_f32: return kernel([](float a) { return double{a}; });
    case s_cvt_hi_f32_f16: return kernel([](u32 a) { return widen_quietly(Half{static_cast<uint16_t>(a >> 16)}); });
    case v_cvt_f32_bf16: return kernel([](uint16_t a) { return from_bf16(a); });
    case v_cvt_pk_f16_f32: return pack_halves;
    case v_cvt_pk_bf16_f32: return kernel([](float a, float b) { return to_bf16(a) | u32{to_bf16(b)} << 16; });
    case v_cvt_pkrtz_f16_f32: case s_cvt_pk_rtz_f16_f32:
      return kernel([](float a, float b) { return to_f16(a, Rounding::TowardZero) | u32{to_f16(b, Rounding::TowardZero)} << 16; });
    default: return nullptr;
  }
}

LaneKernel picking_kernel(isa::Opcode opcode) {
  using enum isa::Opcode;
  using enum Pick;
  switch (opcode) {
    case v_min_f16: case v_pk_min_f16: case s_min_num_f16: return pick_of_two<Half, Min>;
    case v_max_f16: case v_pk_max_f16: case s_max_num_f16: return pick_of_two<Half, Max>;
    case v_minimum_f16: case v_pk_minimum_f16: case s_minimum_f16: return pick_of_two<Half, Minimum>;
    case v_maximum_f16: case v_pk_maximum_f16: case s_maximum_f16: return pick_of_two<Half, Maximum>;
    case v_min3_f16: return pick_of_three<Half, Min>;
    case v_max3_f16: return pick_of_three<Half, Max>;
    case v_minmax_f16: return pick_of_three<Half, Min, Max>;
    case v_maxmin_f16: return pick_of_three<Half, Max, Min>;
    case v_minimum3_f16: case v_pk_minimum3_f16: return pick_of_three<Half, Minimum>;
    case v_maximum3_f16: case v_pk_maximum3_f16: return pick_of_three<Half, Maximum>;
    case v_minimummaximum_f16: return pick_of_three<Half, Minimum, Maximum>;
    case v_maximumminimum_f16: return pick_of_three<Half, Maximum, Minimum>;
    case v_med3_f16: return median3<Half>;

    case v_min_f32: case s_min_num_f32: return pick_of_two<float, Min>;
    case v_max_f32: case s_max_num_f32: return pick_of_two<float, Max>;
    case v_minimum_f32: case s_minimum_f32: return pick_of_two<float, Minimum>;
    case v_maximum_f32: case s_maximum_f32: return pick_of_two<float, Maximum>;
    case v_min3_f32: return pick_of_three<float, Min>;
    case v_max3_f32: return pick_of_three<float, Max>;
    case v_minmax_f32: return pick_of_three<float, Min, Max>;
    case v_maxmin_f32: return pick_of_three<float, Max, Min>;
    case v_minimum3_f32: return pick_of_three<float, Minimum>;
    case v_maximum3_f32: return pick_of_three<float, Maximum>;
    case v_minimummaximum_f32: return pick_of_three<float, Minimum, Maximum>;
    case v_maximumminimum_f32: return pick_of_three<float, Maximum, Minimum>;
    case v_med3_f32: return median3<float>;

    case v_min_f64: return pick_of_two<double, Min>;
    case v_max_f64: return pick_of_two<double, Max>;
    case v_minimum_f64: return pick_of_two<double, Minimum>;
    case v_maximum_f64: return pick_of_two<double, Maximum>;
    default: return conversion_kernel(opcode);
  }
}

LaneKernel half_kernel(isa::Opcode opcode) {
  using enum isa::Opcode;
  switch (opcode) {
    case v_add_f16: case s_add_f16: case v_pk_add_f16: return kernel([](Half a, Half b) { return ToHalf{double{a.value()} + b.value()}; });
    case v_sub_f16: case s_sub_f16: return kernel([](Half a, Half b) { return ToHalf{double{a.value()} - b.value()}; });
    case v_subrev_f16: return kernel([](Half a, Half b) { return ToHalf{double{b.value()} - a.value()}; });
    case v_mul_f16: case s_mul_f16: case v_pk_mul_f16: return kernel([](Half a, Half b) { return ToHalf{a.value() * b.value()}; });
    case v_fma_f16: case v_fma_legacy_f16: case v_pk_fma_f16: case v_fmac_f16: case v_fmamk_f16:
    case v_fmaak_f16: case v_pk_fmac_f16: case s_fmac_f16:
      return kernel([](Half a, Half b, Half c) { return ToHalf{odd_fma(a.value(), b.value(), c.value())}; });
    case v_mad_f16: case v_mad_legacy_f16: case v_mac_f16: case v_madmk_f16: case v_madak_f16:
      return kernel([](Half a, Half b, Half c) { return unfused_multiply_add(a, b, c); });
    case v_fma_mixlo_f16: case v_fma_mixhi_f16:
      return kernel([](float a, float b, float c) { return ToHalf{std::fma(a, b, c)}; });
    case v_trunc_f16: case s_trunc_f16: return kernel([](Half a) { return ToHalf{std::trunc(a.value())}; });
    case v_ceil_f16: case s_ceil_f16: return kernel([](Half a) { return ToHalf{std::ceil(a.value())}; });
    case v_floor_f16: case s_floor_f16: return kernel([](Half a) { return ToHalf{std::floor(a.value())}; });
    case v_rndne_f16: case s_rndne_f16: return kernel([](Half a) { return ToHalf{round_to_even(a.value())}; });
    case v_fract_f16: return kernel([](Half a) { return ToHalf{fraction(a.value(), 1 - 0x1p-11F)}; });
    case v_frexp_mant_f16: return kernel([](Half a) { return ToHalf{mantissa(a.value())}; });
    case v_frexp_exp_i16_f16: return kernel([](Half a) { return exponent(a.value()); });
    case v_ldexp_f16: return kernel([](Half a, int16_t b) { return ToHalf{std::ldexp(double{a.value()}, std::clamp<int>(b, -99, 99))}; });
    case v_rcp_f16: case v_s_rcp_f16: return kernel([](Half a) { return ToHalf{1.0 / a.value()}; });
    case v_sqrt_f16: case v_s_sqrt_f16: return kernel([](Half a) { return ToHalf{std::sqrt(double{a.value()})}; });
    case v_rsq_f16: case v_s_rsq_f16: return kernel([](Half a) { return ToHalf{1 / std::sqrt(double{a.value()})}; });
    case v_exp_f16: case v_s_exp_f16: return kernel([](Half a) { return ToHalf{std::exp2(double{a.value()})}; });
    case v_log_f16: case v_s_log_f16: return kernel([](Half a) { return ToHalf{std::log2(double{a.value()})}; });
    case v_sin_f16: return kernel([](Half a) { return ToHalf{sine(a.value())}; });
    case v_cos_f16: return kernel([](Half a) { return ToHalf{cosine(a.value())}; });
    case v_div_fixup_f16: return kernel([](Half a, Half b, Half c) { return ToHalf{divide_fixup(a.value(), b.value(), c.value())}; });
    case v_dot2_f32_f16: case v_dot2c_f32_f16:
      return kernel([](u32 a, u32 b, float c) { return static_cast<float>(dot_of_pairs(a, b, from_f16) + c); });
    case v_dot2_f32_bf16: case v_dot2c_f32_bf16:
      return kernel([](u32 a, u32 b, float c) { return static_cast<float>(dot_of_pairs(a, b, from_bf16) + c); });
    case v_dot2_f16_f16: return kernel([](u32 a, u32 b, Half c) { return to_f16(dot_of_pairs(a, b, from_f16) + c.value()); });
    case v_dot2_bf16_bf16:
      return kernel([](u32 a, u32 b, uint16_t c) { return to_bf16(dot_of_pairs(a, b, from_bf16) + from_bf16(c)); });
    default: return picking_kernel(opcode);
  }
}

}  // namespace

LaneKernel float_kernel(isa::Opcode opcode) {
  using enum isa::Opcode;
  switch (opcode) {
    case v_add_f32: case s_add_f32: case v_pk_add_f32: return kernel([](float a, float b) { return a + b; });
    case v_sub_f32: case s_sub_f32: return kernel([](float a, float b) { return a - b; });
    case v_subrev_f32: return kernel([](float a, float b) { return b - a; });
    case v_mul_f32: case s_mul_f32: case v_pk_mul_f32: return kernel([](float a, float b) { return a * b; });
    case v_mul_legacy_f32: return kernel([](float a, float b) { return a == 0 || b == 0 ? 0 : a * b; });
    case v_fma_f32: case v_fmac_f32: case v_fmamk_f32: case v_fmaak_f32: case v_pk_fma_f32: case v_fma_mix_f32:
    case s_fmac_f32: case s_fmamk_f32: case s_fmaak_f32:
      return [](LaneFrame& frame) { fma_f32(frame); };
    case v_mad_f32: case v_mac_f32: case v_madmk_f32: case v_madak_f32:
      return kernel([](float a, float b, float c) { return flush(flush(flush(a) * flush(b)) + flush(c)); });
    case v_trunc_f32: case s_trunc_f32: return kernel([](float a) { return std::trunc(a); });
    case v_ceil_f32: case s_ceil_f32: return kernel([](float a) { return std::ceil(a); });
    case v_floor_f32: case s_floor_f32: return kernel([](float a) { return std::floor(a); });
    case v_rndne_f32: case s_rndne_f32: return kernel([](float a) { return round_to_even(a); });
    case v_fract_f32: return kernel([](float a) { return fraction(a, 1 - 0x1p-24F); });
    case v_frexp_mant_f32: return kernel([](float a) { return mantissa(a); });
    case v_frexp_exp_i32_f32: return kernel([](float a) { return exponent(a); });
    case v_ldexp_f32: return kernel([](float a, i32 b) { return std::ldexp(a, b); });
    case v_rcp_f32: case v_s_rcp_f32: case v_rcp_iflag_f32: return kernel([](float a) { return flush(1 / flush(a)); });
    case v_sqrt_f32: case v_s_sqrt_f32: return kernel([](float a) { return std::sqrt(flush(a)); });
    case v_rsq_f32: case v_s_rsq_f32: return kernel([](float a) { return flush(1 / std::sqrt(double{flush(a)})); });
    case v_exp_f32: case v_s_exp_f32: return kernel([](float a) { return flush(std::exp2(a)); });
    case v_log_f32: case v_s_log_f32: return kernel([](float a) { return std::log2(flush(a)); });
    case v_sin_f32: return kernel([](float a) { return static_cast<float>(sine(a)); });
    case v_cos_f32: return kernel([](float a) { return static_cast<float>(cosine(a)); });
    case v_div_scale_f32: return kernel([](float a, float b, float c) { return divide_scale(a, b, c); });
    case v_div_fmas_f32: return kernel([](float a, float b, float c, u32 vcc) { return divide_fma(a, b, c, vcc != 0); });
    case v_div_fixup_f32: return kernel([](float a, float b, float c) { return divide_fixup(a, b, c); });

    case v_add_f64: return kernel([](double a, double b) { return a + b; });
    case v_mul_f64: return kernel([](double a, double b) { return a * b; });
    case v_fma_f64: case v_fmac_f64: return [](LaneFrame& frame) { fma_f64(frame); };
    case v_trunc_f64: return kernel([](double a) { return std::trunc(a); });
    case v_ceil_f64: return kernel([](double a) { return std::ceil(a); });
    case v_floor_f64: return kernel([](double a) { return std::floor(a); });
    case v_rndne_f64: return kernel([](double a) { return round_to_even(a); });
    case v_fract_f64: return kernel([](double a) { return fraction(a, 1 - 0x1p-53); });
    case v_frexp_mant_f64: return kernel([](double a) { return mantissa(a); });
    case v_frexp_exp_i32_f64: return kernel([](double a) { return exponent(a); });
    case v_ldexp_f64: return kernel([](double a, i32 b) { return std::ldexp(a, b); });
    case v_trig_preop_f64: return kernel([](double a, u32 b) { return bits_of_two_over_pi(a, b); });
    case v_rcp_f64: return kernel([](double a) { return coarse(1 / a); });
    case v_sqrt_f64: return kernel([](double a) { return coarse(std::sqrt(a)); });
    case v_rsq_f64: return kernel([](double a) { return coarse(1 / std::sqrt(a)); });
    case v_div_scale_f64: return kernel([](double a, double b, double c) { return divide_scale(a, b, c); });
    case v_div_fmas_f64: return kernel([](double a, double b, double c, u32 vcc) { return divide_fma(a, b, c, vcc != 0); });
    case v_div_fixup_f64: return kernel([](double a, double b, double c) { return divide_fixup(a, b, c); });
    default: return half_kernel(opcode);
  }
}
// clang-format on

LaneKernel comparison_kernel(const isa::OpcodeInfo& row) {
  if (row.format != isa::Format::Vopc && row.format != isa::Format::Sopc) return nullptr;
  const bool is_class = !isa::is_float(row.src[1]);
  const bool is_unsigned = (row.number & 8) != 0;
  switch (row.src[0]) {
    case isa::Type::F16: return is_class ? classify<Half>() : compare<Half>;
    case isa::Type::F32: return is_class ? classify<float>() : compare<float>;
    case isa::Type::F64: return is_class ? classify<double>() : compare<double>;
    case isa::Type::B16: return is_unsigned ? compare<uint16_t> : compare<int16_t>;
    case isa::Type::B32: return is_unsigned ? compare<u32> : compare<i32>;
    default: return is_unsigned ? compare<uint64_t> : compare<int64_t>;
  }
}

}  // namespace heddle::sim::amdgpu
