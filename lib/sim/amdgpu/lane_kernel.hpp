// A lane kernel is the arithmetic of a vector instruction, over all the lanes. Operand fetching, modifiers
// and the EXEC mask are vector_alu.cpp's business. kernel() makes one from a function of one lane's values.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "sim/amdgpu/wave.hpp"
#include "sim/arithmetic.hpp"

namespace heddle::sim::amdgpu {

/// The low words of the lanes, then the high words if the value has 64 bits.
using LaneWords = std::array<uint32_t, 2 * kLanes>;

struct LaneFrame {
  std::array<const uint32_t*, 4> sources;  // a mask has become 0 or 1 for each lane
  alignas(64) LaneWords result;
  alignas(64) std::array<uint32_t, kLanes> flags;  // a comparison's result or a carry, as 0 or 1
  uint32_t relations;                              // a comparison holds for these: kLess and the like
  uint32_t variant;  // v_bitop3's truth table, or a bit for each signed source of a dot
  unsigned lanes;    // of the wave
  Rounding half_rounding;
  bool saturates;  // an f16 or 8-bit float that overflows becomes the largest number
  bool ieee;       // whether min and max pass on a signalling NaN
};

inline constexpr uint32_t kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8;

/// An f16 source.
struct Half {
  uint16_t bits;
  float value() const { return from_f16(bits); }
};

/// An f16 result that is yet to be rounded.
struct ToHalf {
  double exact;
};

template <typename T>
struct Flagged {
  T value;
  bool flag;
};

template <typename T>
inline T read_lane(const uint32_t* words, size_t lane) {
  if constexpr (sizeof(T) == 8) {
    return std::bit_cast<T>(words[lane] | uint64_t{words[kLanes + lane]} << 32);
  } else if constexpr (sizeof(T) == 4) {
    return std::bit_cast<T>(words[lane]);
  } else {
    return std::bit_cast<T>(static_cast<uint16_t>(words[lane]));
  }
}

inline uint16_t round_to_half(const LaneFrame& frame, double exact) {
  constexpr double kLargest = 65504;
  const bool clamps = frame.saturates && std::isfinite(exact);
  return to_f16(clamps ? std::clamp(exact, -kLargest, kLargest) : exact, frame.half_rounding);
}

template <typename T>
inline void write_lane(LaneFrame& frame, size_t lane, T value) {
  if constexpr (std::is_same_v<T, bool>) {
    frame.flags[lane] = value ? 1 : 0;
  } else if constexpr (std::is_same_v<T, ToHalf>) {
    frame.result[lane] = round_to_half(frame, value.exact);
  } else if constexpr (requires { value.flag; }) {
    write_lane(frame, lane, value.value);
    write_lane(frame, lane, value.flag);
  } else if constexpr (sizeof(T) == 8) {
    frame.result[lane] = static_cast<uint32_t>(std::bit_cast<uint64_t>(value));
    frame.result[kLanes + lane] = std::bit_cast<uint64_t>(value) >> 32;
  } else if constexpr (sizeof(T) == 4) {
    frame.result[lane] = std::bit_cast<uint32_t>(value);
  } else {
    frame.result[lane] = std::bit_cast<uint16_t>(value);
  }
}

/// Calls `function` in each lane, with the sources read as these types.
template <typename... Sources, typename Function>
[[gnu::always_inline]] inline void map_lanes(LaneFrame& frame, Function function) {
  const std::array<const uint32_t*, 4> sources = frame.sources;
  const unsigned lanes = frame.lanes;
  const auto run = [&]<size_t... I>(std::index_sequence<I...>) {
    // Loops of a constant length become vector code.
    for (size_t first = 0; first < lanes; first += 32) {
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC ivdep  // no source lies in the frame
#endif
      for (size_t i = 0; i < 32; ++i)
        write_lane(frame, first + i, function(read_lane<Sources>(sources[I], first + i)...));
    }
  };
  run(std::index_sequence_for<Sources...>());
}

template <typename Function, typename Result, typename... Sources>
LaneKernel kernel_with(Result (Function::* /*call*/)(Sources...) const) {
  return [](LaneFrame& frame) { map_lanes<Sources...>(frame, Function{}); };
}

/// The types of the function's parameters and result say how to read and write the registers. A result may be
/// wider than the destination.
template <typename Function>
LaneKernel kernel(Function /*function*/) {
  return kernel_with<Function>(&Function::operator());
}

// Each gives null for an opcode that is not of its kind. Packed instructions use the kernel of one half.
LaneKernel integer_kernel(isa::Opcode opcode);
LaneKernel saturating_kernel(isa::Opcode opcode);
LaneKernel float_kernel(isa::Opcode opcode);
LaneKernel comparison_kernel(const isa::OpcodeInfo& row);

}  // namespace heddle::sim::amdgpu
