// Instructions that move values between lanes, or between registers without arithmetic.
#include "sim/amdgpu/cross_lane.hpp"

#include <algorithm>
#include <utility>

#include "sim/amdgpu/handlers.hpp"

namespace heddle::sim::amdgpu {
namespace {

using isa::Dpp;
using isa::Opcode;

constexpr unsigned kNoLane = kLanes;

bool is_active(uint64_t exec, unsigned lane) { return lane < kLanes && (exec >> lane & 1) != 0; }
unsigned within_quad(unsigned pattern, unsigned lane) {
  return (lane & ~3U) | (pattern >> 2 * (lane & 3) & 3);
}

unsigned dpp_source(const isa::Instruction& in, unsigned lane) {
  const unsigned control = in.dpp.control;
  if (control == Dpp::kEightLanes) return (lane & ~7U) | (in.immediate >> 3 * (lane & 7) & 7);
  if (control < Dpp::kRowShl) return within_quad(control, lane);
  const unsigned row = lane & ~15U, column = lane & 15, amount = control & 15;
  switch (control & ~15U) {
    case Dpp::kRowShl: return column + amount < 16 ? lane + amount : kNoLane;
    case Dpp::kRowShr: return column >= amount ? lane - amount : kNoLane;
    case Dpp::kRowRor: return row | ((column - amount) & 15);
    case Dpp::kRowNewBcast: return row | amount;
    case Dpp::kRowXmask: return lane ^ amount;
    default: break;
  }
  switch (control) {
    case Dpp::kWaveShl1: return lane + 1;
    case Dpp::kWaveRol1: return (lane + 1) % kLanes;
    case Dpp::kWaveShr1: return lane > 0 ? lane - 1 : kNoLane;
    case Dpp::kWaveRor1: return (lane - 1) % kLanes;
    case Dpp::kRowMirror: return lane ^ 15;
    case Dpp::kRowHalfMirror: return lane ^ 7;
    case Dpp::kRowBcast15: return row > 0 ? row - 1 : kNoLane;
    default: return lane >= 32 ? 31 : kNoLane;
  }
}

/// Each active lane takes the data of the lane that `source_of` names, or 0 if that one is inactive.
template <typename SourceOf>
void pull(Wave& wave, isa::Operand dst, isa::Operand data, SourceOf source_of) {
  const uint64_t exec = wave.exec();
  std::array<uint32_t, kLanes> pulled{};
  for (const unsigned lane : LanesOf{exec}) {
    const unsigned source = source_of(lane);
    if (is_active(exec, source)) pulled[lane] = wave.values[data][source];
  }
  for (const unsigned lane : LanesOf{exec}) wave.values[dst][lane] = pulled[lane];
}

unsigned addressed_lane(const Wave& wave, const Step& step, unsigned lane) {
  return (wave.values[step.in.src[0]][lane] + step.in.immediate) / 4 & (wave.lanes - 1);
}

void permute_backward(Wave& wave, const Step& step) {
  pull(wave, step.in.dst, step.in.src[1], [&](unsigned lane) { return addressed_lane(wave, step, lane); });
}

void permute_forward(Wave& wave, const Step& step) {
  std::array<uint32_t, kLanes> pushed{};
  for (const unsigned lane : LanesOf{wave.exec()})
    pushed[addressed_lane(wave, step, lane)] = wave.values[step.in.src[1]][lane];
  for (const unsigned lane : LanesOf{wave.exec()}) wave.values[step.in.dst][lane] = pushed[lane];
}

void swizzle(Wave& wave, const Step& step) {
  const auto pattern = static_cast<unsigned>(step.in.immediate);
  if (pattern >= 0xc000) wave.refuse("the rotate and FFT swizzles are not modelled");
  pull(wave, step.in.dst, step.in.src[0], [&](unsigned lane) {
    if (pattern >= 0x8000) return within_quad(pattern, lane);
    return (lane & 32) | ((((lane & pattern) | pattern >> 5) ^ pattern >> 10) & 31);
  });
}

void read_lane(Wave& wave, const Step& step) {
  const unsigned lane = step.in.src[1].is_none() ? wave.first_lane() : wave.uniform(step, 1) % wave.lanes;
  wave.set_scalar(step.in.dst, wave.values[step.in.src[0]][lane], 1);
}

void write_lane(Wave& wave, const Step& step) {
  wave.values[step.in.dst][wave.uniform(step, 1) % wave.lanes] = wave.uniform(step, 0);
}

void swap_registers(Wave& wave, const Step& step) {
  for (const unsigned lane : LanesOf{wave.exec()})
    std::swap(wave.values[step.in.dst][lane], wave.values[step.in.src[0]][lane]);
}

void swap_halves(Wave& wave, const Step& step) {
  const unsigned first_shift = (step.in.op_sel & 8) != 0 ? 16 : 0, second_shift = (step.in.op_sel & 1) * 16;
  for (const unsigned lane : LanesOf{wave.exec()}) {
    uint32_t &first = wave.values[step.in.dst][lane], &second = wave.values[step.in.src[0]][lane];
    const uint32_t difference = (first >> first_shift ^ second >> second_shift) & 0xffff;
    first ^= difference << first_shift;
    second ^= difference << second_shift;
  }
}

using Words = std::array<uint32_t, kLanes>;

Words copy_of(const Wave& wave, isa::Operand reg) {
  Words words;
  std::copy_n(wave.values[reg], kLanes, words.begin());
  return words;
}

/// One lane of a v_permlane. Bit 0 of op_sel lets it read an inactive lane. Else bit 1 makes it take zero
/// from one, and with neither it keeps what it has.
void take_from_lane(const Wave& wave, const Step& step, const Words& from, unsigned source, uint32_t& to) {
  if (is_active(wave.exec(), source) || (step.in.op_sel & 1) != 0) {
    to = from[source];
  } else if ((step.in.op_sel & 2) != 0) {
    to = 0;
  }
}

/// Each lane picks one of its own row of 16, or of the other row.
void permute_rows(Wave& wave, const Step& step) {
  const uint64_t picks = (wave.uniform(step, 1) & UINT32_MAX) | wave.uniform(step, 2) << 32;
  const unsigned flip = step.in.opcode == Opcode::v_permlanex16_b32 ? 16 : 0;
  const Words from = copy_of(wave, step.in.src[0]);
  for (const unsigned lane : LanesOf{wave.exec()}) {
    const unsigned source = ((lane & 16) ^ flip) | (picks >> 4 * (lane & 15) & 15);
    take_from_lane(wave, step, from, source, wave.values[step.in.dst][lane]);
  }
}

/// The odd rows of the result change places with the even rows of the source.
void swap_rows(Wave& wave, const Step& step) {
  const unsigned row = step.in.opcode == Opcode::v_permlane16_swap_b32 ? 16 : 32;
  const Words first = copy_of(wave, step.in.dst), second = copy_of(wave, step.in.src[0]);
  for (const unsigned lane : LanesOf{wave.exec()}) {
    const bool is_odd = (lane & row) != 0;
    take_from_lane(wave, step, is_odd ? second : first, lane ^ row,
                   wave.values[is_odd ? step.in.dst : step.in.src[0]][lane]);
  }
}

}  // namespace

uint64_t move_lanes(const isa::Instruction& in, uint64_t exec, const uint32_t* from, unsigned registers,
                    uint32_t* to) {
  const Dpp& dpp = in.dpp;
  const uint64_t readable = dpp.fetch_inactive ? kAllLanes : exec;
  const bool takes_zero = dpp.bound_ctrl || dpp.control == Dpp::kEightLanes;
  uint64_t writing = 0;
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    const unsigned source = dpp_source(in, lane);
    const bool valid = is_active(readable, source);
    for (unsigned i = 0; i < registers; ++i) to[i * kLanes + lane] = valid ? from[i * kLanes + source] : 0;
    const bool enabled = (dpp.row_mask >> lane / 16 & dpp.bank_mask >> lane / 4 % 4 & 1) != 0;
    writing |= uint64_t{enabled && (valid || takes_zero)} << lane;
  }
  return writing & exec;
}

bool choose_cross_lane(Step& step) {
  switch (step.in.opcode) {
    case Opcode::ds_bpermute_b32: step.run = permute_backward; break;
    case Opcode::ds_permute_b32: step.run = permute_forward; break;
    case Opcode::ds_swizzle_b32: step.run = swizzle; break;
    case Opcode::v_readfirstlane_b32:
    case Opcode::v_readlane_b32: step.run = read_lane; break;
    case Opcode::v_writelane_b32: step.run = write_lane; break;
    case Opcode::v_swap_b32: step.run = swap_registers; break;
    case Opcode::v_swap_b16: step.run = swap_halves; break;
    case Opcode::v_permlane16_b32:
    case Opcode::v_permlanex16_b32: step.run = permute_rows; break;
    case Opcode::v_permlane16_swap_b32:
    case Opcode::v_permlane32_swap_b32: step.run = swap_rows; break;
    default: return false;
  }
  // The LDS crossbar neither reads nor writes inactive lanes.
  if (step.row->format == isa::Format::Ds) step.flow = Flow::Lanewise;
  return true;
}

}  // namespace heddle::sim::amdgpu
