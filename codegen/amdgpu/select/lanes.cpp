#include "amdgpu/select/lanes.hpp"

#include "amdgpu/select/arithmetic.hpp"

namespace heddle::amdgpu {
namespace {

using enum isa::Opcode;
using Mode = ops::Shuffle::Mode;

constexpr uint32_t kRowLanes = 16, kSwizzleLanes = 32;

/// The DPP control that reads lane `own ^ lane_mask`, or 0.
int32_t dpp_for_xor(const Chip& chip, uint32_t lane_mask) {
  if (lane_mask < 4) return static_cast<int32_t>(0xe4 ^ lane_mask * 0x55);
  if (lane_mask < kRowLanes && !chip.has_wave_shifts)
    return static_cast<int32_t>(isa::Dpp::kRowXmask + lane_mask);
  if (lane_mask == 8) return isa::Dpp::kRowRor + 8;
  return lane_mask == 7 ? isa::Dpp::kRowHalfMirror : lane_mask == 15 ? isa::Dpp::kRowMirror : 0;
}

/// Reads the lane `ahead` past the one that `address` names. Lanes count round the wave.
Value permute(Emitter& e, const Value& value, const Value& address, uint32_t ahead = 0) {
  const Step step = {.opcode = ds_bpermute_b32,
                     .immediate = static_cast<int32_t>(4 * ahead),
                     .dst = e.fresh(Storage::Vector, 1),
                     .src = {address, value}};
  e.emit(step);
  return step.dst;
}

Value move_by_dpp(Emitter& e, const Value& value, int32_t control) {
  const Step step = {.opcode = v_mov_b32,
                     .immediate = control,
                     .dpp = true,
                     .dst = e.fresh(Storage::Vector, 1),
                     .src = {value}};
  e.emit(step);
  return step.dst;
}

Value within_32_lanes(Emitter& e, const Value& value, uint32_t lane_mask) {
  if (const int32_t control = dpp_for_xor(e.chip(), lane_mask); control != 0)
    return move_by_dpp(e, value, control);
  constexpr uint32_t kKeepAllLaneBits = 31, kXorShift = 10;
  const Step step = {.opcode = ds_swizzle_b32,
                     .immediate = static_cast<int32_t>(kKeepAllLaneBits | lane_mask << kXorShift),
                     .dst = e.fresh(Storage::Vector, 1),
                     .src = {value}};
  e.emit(step);
  return step.dst;
}

}  // namespace

Value lane_address(Emitter& e) {
  const Value all = constant32(UINT32_MAX);
  Value lane = e.alu(v_mbcnt_lo_u32_b32, all, constant32(0));
  if (e.chip().wave_size() > 32) lane = e.alu(v_mbcnt_hi_u32_b32, all, lane);
  return shift_left(e, lane, constant32(2));
}

bool needs_lane_address(const Chip& chip, Mode mode, uint32_t lane) {
  // DPP's longer shifts end at each row of 16 lanes.
  const uint32_t distance = lane % chip.wave_size();
  if (mode == Mode::Xor) return distance >= kSwizzleLanes;
  return mode != Mode::Index && (distance != 1 || !chip.has_wave_shifts);
}

Value shuffle(Emitter& e, Mode mode, const Value& value, const Value& lane, const Value& own_address) {
  if (!value.is_vector()) return value;
  const uint32_t lanes = e.chip().wave_size();
  if (mode == Mode::Index) {
    if (lane.is_vector()) return permute(e, value, shift_left(e, lane, constant32(2)));
    return e.alu(v_readlane_b32, value, lane.is_constant() ? constant32(lane.payload % lanes) : lane);
  }
  const uint32_t distance = lane.payload % lanes;
  if (distance == 0) return value;
  if (!needs_lane_address(e.chip(), mode, distance)) {
    if (mode == Mode::Xor) return within_32_lanes(e, value, distance);
    return move_by_dpp(e, value, mode == Mode::Down ? isa::Dpp::kWaveShl1 : isa::Dpp::kWaveShr1);
  }
  if (mode != Mode::Xor)
    return permute(e, value, own_address, mode == Mode::Down ? distance : lanes - distance);
  return permute(e, value, bitwise(e, Op::Xor, own_address, constant32(4 * distance)));
}

}  // namespace heddle::amdgpu
