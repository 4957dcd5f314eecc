// Floats of 8, 6 and 4 bits, as AMD's instructions read and write them.
#pragma once

#include <array>
#include <cstdint>

#include "amdgpu/isa/opcode.hpp"
#include "sim/amdgpu/program.hpp"

namespace heddle::sim::amdgpu {

/// The first five are OCP's, in the order of isa::MatrixFormat. gfx942 has the last two instead of the first
/// two.
enum class NarrowFloat : uint8_t { E4m3, E5m2, E2m3, E3m2, E2m1, E4m3Fnuz, E5m2Fnuz };

constexpr NarrowFloat narrow_float(isa::MatrixFormat format, isa::Generation generation) {
  if (generation != isa::Generation::Gfx942) return static_cast<NarrowFloat>(format);
  return format == isa::MatrixFormat::Fp8 ? NarrowFloat::E4m3Fnuz : NarrowFloat::E5m2Fnuz;
}

unsigned bits_of(NarrowFloat format);

/// The value of each code.
const std::array<float, 256>& values_of(NarrowFloat format);

/// Rounds to nearest. A finite value that is too large becomes the largest one if it `saturates`, and else
/// what an infinity becomes: infinity, or failing that NaN, or failing that the largest value.
uint8_t to_narrow(double value, NarrowFloat format, bool saturates);

/// The factor that an E8M0 code stands for.
double scale_of(uint8_t code);

/// Element `index` of a run of `bits`-bit elements, low bits first. `word(i)` gives the run's words.
uint32_t packed_element(const auto& word, unsigned index, unsigned bits) {
  const unsigned first = index * bits / 32, shift = index * bits % 32;
  const uint64_t above = shift + bits > 32 ? word(first + 1) : 0;
  return static_cast<uint32_t>((above << 32 | word(first)) >> shift & ((uint64_t{1} << bits) - 1));
}

/// The kernel of a conversion of 8-bit floats that has no scale, or null.
LaneKernel byte_float_kernel(const Step& step);

/// v_cvt_scalef32.
void run_scaled_conversion(Wave& wave, const Step& step);

}  // namespace heddle::sim::amdgpu
