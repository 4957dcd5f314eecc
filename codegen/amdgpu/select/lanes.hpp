// Instructions that move values between the lanes of a wave.
#pragma once

#include "amdgpu/select/emitter.hpp"
#include "linear.hpp"

namespace heddle::amdgpu {

/// Four times the lane's number, as ds_bpermute_b32 counts lanes.
Value lane_address(Emitter& e);
/// Whether shuffle() needs lane_address(). `lane` matters only where it is a constant.
bool needs_lane_address(const Chip& chip, ops::Shuffle::Mode mode, uint32_t lane);
Value shuffle(Emitter& e, ops::Shuffle::Mode mode, const Value& value, const Value& lane,
              const Value& own_address);

}  // namespace heddle::amdgpu
