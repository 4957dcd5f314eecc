#include "sim/amdgpu/narrow_floats.hpp"

#include <algorithm>
#include <cmath>

#include "sim/amdgpu/lane_kernel.hpp"

namespace heddle::sim::amdgpu {
namespace {

constexpr size_t kFormatCount = 7;

struct Format {
  int bits, fraction_bits, bias;
  int largest;                    // its code. Those above it, if any, are NaN, but for the infinity of E5M2.
  bool has_negative_zero = true;  // if not, its code is the one NaN
  int sign() const { return 1 << (bits - 1); }
};

const Format& format_of(NarrowFloat format) {
  static constexpr std::array<Format, kFormatCount> kFormats = {{{8, 3, 7, 0x7e},
                                                                 {8, 2, 15, 0x7b},
                                                                 {6, 3, 1, 31},
                                                                 {6, 2, 3, 31},
                                                                 {4, 1, 1, 7},
                                                                 {8, 3, 8, 0x7f, false},
                                                                 {8, 2, 16, 0x7f, false}}};
  return kFormats[static_cast<size_t>(format)];
}

float value_of(int code, NarrowFloat which) {
  const Format& format = format_of(which);
  const int magnitude = code & (format.sign() - 1);
  if (code == format.sign() && !format.has_negative_zero) return NAN;
  const int exponent = std::max(magnitude >> format.fraction_bits, 1);
  const int significand = magnitude - ((exponent - 1) << format.fraction_bits);
  float value = std::ldexp(static_cast<float>(significand), exponent - format.bias - format.fraction_bits);
  if (magnitude > format.largest)
    value = which == NarrowFloat::E5m2 && magnitude == format.largest + 1 ? INFINITY : NAN;
  return (code & format.sign()) != 0 ? -value : value;
}

template <NarrowFloat kFormat, unsigned kByte>
void widen_byte(LaneFrame& frame) {
  map_lanes<uint32_t>(
      frame, [&values = values_of(kFormat)](uint32_t word) { return values[word >> 8 * kByte & 255]; });
}

template <NarrowFloat kFormat, unsigned kHalf>
void widen_bytes(LaneFrame& frame) {
  map_lanes<uint32_t>(frame, [&values = values_of(kFormat)](uint32_t word) {
    return std::array{values[word >> 16 * kHalf & 255], values[word >> (16 * kHalf + 8) & 255]};
  });
}

template <NarrowFloat kFormat>
void pack_bytes(LaneFrame& frame) {
  map_lanes<float, float>(frame, [saturates = frame.saturates](float a, float b) {
    return to_narrow(a, kFormat, saturates) | to_narrow(b, kFormat, saturates) << 8;
  });
}

template <NarrowFloat kFormat>
LaneKernel kernel_of(const Step& step) {
  if (step.row->src[0] == isa::Type::F32) return pack_bytes<kFormat>;
  if (step.row->dst != isa::Type::F32)
    return step.in.op_sel == 0 ? widen_bytes<kFormat, 0> : widen_bytes<kFormat, 1>;
  return std::array{widen_byte<kFormat, 0>, widen_byte<kFormat, 1>, widen_byte<kFormat, 2>,
                    widen_byte<kFormat, 3>}[step.in.op_sel];
}

/// What the mnemonic of a conversion with a scale says: v_cvt_scalef32_[pk_|pk32_]TO_FROM.
struct Conversion {
  NarrowFloat narrow{};
  isa::Type wide{};
  bool narrows = false;
  unsigned count = 1;

  explicit Conversion(std::string_view name) {
    constexpr std::array<std::string_view, 5> kNarrow = {"_fp8", "_bf8", "_fp6", "_bf6", "_fp4"};
    const auto mentions = [&](std::string_view part) { return name.find(part) != std::string_view::npos; };
    const auto* found = std::ranges::find_if(kNarrow, mentions);
    narrow = static_cast<NarrowFloat>(found - kNarrow.begin());
    narrows = !name.ends_with(*found);
    wide = mentions("_f16") ? isa::Type::F16 : mentions("_bf16") ? isa::Type::Bf16 : isa::Type::F32;
    count = mentions("_pk32_") ? 32 : mentions("_pk_") ? 2 : 1;
  }
};

/// Only the exponent of the scale counts. It multiplies what is widened, and divides what is narrowed.
class ScaledConversion {
 public:
  ScaledConversion(Wave& wave, const Step& step)
      : wave_(wave),
        step_(step),
        in_(step.in),
        what_(step.row->name),
        narrow_bits_(bits_of(what_.narrow)),
        wide_bits_(what_.wide == isa::Type::F32 ? 32 : 16),
        saturates_((wave.mode >> 23 & 1) != 0) {}

  void run(unsigned lane) {
    const double scale = scale_of(word(in_.src[2].is_none() ? 1 : 2, 0, lane) >> 23);
    std::array<uint32_t, 32> results{};  // all are read before any is written
    for (unsigned i = 0; i < what_.count; ++i) {
      results[i] = what_.narrows ? to_narrow(wide_source(i, lane) / scale, what_.narrow, saturates_)
                                 : to_wide(narrow_source(i, lane) * scale);
    }
    const unsigned bits = what_.narrows ? narrow_bits_ : wide_bits_;
    const unsigned first_bit = 8 * (in_.op_sel >> 2);
    for (unsigned i = 0; i < what_.count; ++i) put(first_bit + i * bits, bits, results[i], lane);
  }

 private:
  uint32_t word(unsigned source, unsigned index, unsigned lane) const {
    const isa::Operand operand = in_.src[source];
    return operand.is_vector() ? wave_.values[operand + index][lane]
                               : wave_.uniform(step_, source) >> 32 * index;
  }

  float narrow_source(unsigned i, unsigned lane) const {
    const auto words = [&](unsigned index) { return word(0, index, lane); };
    return values_of(what_.narrow)[packed_element(words, (in_.op_sel & 3) * what_.count + i, narrow_bits_)];
  }

  float wide_source(unsigned i, unsigned lane) const {
    const unsigned source = wide_bits_ == 32 ? i : 0;
    const auto words = [&](unsigned index) { return word(source, index, lane); };
    const uint32_t bits = packed_element(words, i - source, wide_bits_);
    float value = wide_bits_ == 32               ? std::bit_cast<float>(bits)
                  : what_.wide == isa::Type::F16 ? from_f16(bits)
                                                 : from_bf16(bits);
    if ((in_.abs >> source & 1) != 0) value = std::abs(value);
    return (in_.neg >> source & 1) != 0 ? -value : value;
  }

  uint32_t to_wide(double value) const {
    if (what_.wide != isa::Type::F16) return encode_float(value, wide_bits_ == 32 ? kF32 : kBf16);
    return to_f16(saturates_ && std::isfinite(value) ? std::clamp(value, -65504.0, 65504.0) : value);
  }

  void put(unsigned first_bit, unsigned bits, uint32_t value, unsigned lane) {
    const uint64_t mask = ((uint64_t{1} << bits) - 1) << first_bit % 32,
                   shifted = uint64_t{value} << first_bit % 32;
    for (unsigned i = 0; i < (mask >> 32 == 0 ? 1U : 2U); ++i) {
      uint32_t& to = wave_.values[in_.dst + (first_bit / 32 + i)][lane];
      to = (to & ~(mask >> 32 * i)) | shifted >> 32 * i;
    }
  }

  Wave& wave_;
  const Step& step_;
  const isa::Instruction& in_;
  Conversion what_;
  unsigned narrow_bits_, wide_bits_;
  bool saturates_;
};

}  // namespace

unsigned bits_of(NarrowFloat format) { return format_of(format).bits; }

const std::array<float, 256>& values_of(NarrowFloat format) {
  static const auto kValues = [] {
    std::array<std::array<float, 256>, kFormatCount> values{};
    for (size_t i = 0; i < kFormatCount; ++i) {
      for (int code = 0; code < 256; ++code) values[i][code] = value_of(code, static_cast<NarrowFloat>(i));
    }
    return values;
  }();
  return kValues[static_cast<size_t>(format)];
}

uint8_t to_narrow(double value, NarrowFloat which, bool saturates) {
  const Format& format = format_of(which);
  const int sign = std::signbit(value) ? format.sign() : 0;
  const int beyond =
      format.has_negative_zero ? sign | std::min(format.largest + 1, format.sign() - 1) : format.sign();
  if (std::isnan(value) && which == NarrowFloat::E5m2) return sign | 0x7e;
  if (!std::isfinite(value)) return beyond;
  const int exponent = value == 0 ? 1 : std::max(std::ilogb(value) + format.bias, 1);
  const long significand =
      std::lrint(std::ldexp(std::abs(value), format.bias + format.fraction_bits - exponent));
  const long code = significand + ((exponent - 1) << format.fraction_bits);
  if (code > format.largest) return saturates ? sign | format.largest : beyond;
  return code == 0 && !format.has_negative_zero ? 0 : sign | code;
}

double scale_of(uint8_t code) { return code == 255 ? NAN : std::ldexp(1.0, code - 127); }

LaneKernel byte_float_kernel(const Step& step) {
  using enum isa::Opcode;
  using enum NarrowFloat;
  const bool fnuz = step.generation == isa::Generation::Gfx942;
  switch (step.in.opcode) {
    case v_cvt_f32_fp8:
    case v_cvt_pk_f32_fp8:
    case v_cvt_pk_fp8_f32: return fnuz ? kernel_of<E4m3Fnuz>(step) : kernel_of<E4m3>(step);
    case v_cvt_f32_bf8:
    case v_cvt_pk_f32_bf8:
    case v_cvt_pk_bf8_f32: return fnuz ? kernel_of<E5m2Fnuz>(step) : kernel_of<E5m2>(step);
    default: return nullptr;
  }
}

void run_scaled_conversion(Wave& wave, const Step& step) {
  if (step.row->src[1] == isa::Type::B512) wave.refuse("conversions of two vectors are not modelled");
  ScaledConversion conversion(wave, step);
  for (const unsigned lane : LanesOf{wave.exec()}) conversion.run(lane);
}

}  // namespace heddle::sim::amdgpu
