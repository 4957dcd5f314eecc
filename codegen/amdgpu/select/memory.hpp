// Loads, stores, atomics and the other instructions that reach beyond a lane's own registers.
#pragma once

#include <span>

#include "amdgpu/select/emitter.hpp"
#include "linear.hpp"

namespace heddle::amdgpu {

struct MemoryOperand {
  Space space = Space::Global;
  Value guard;  // a mask
  Value address;
  int32_t offset = 0;
};

/// `count` values of one type, side by side; zeros in the lanes that the guard leaves out.
Value load(Emitter& e, const MemoryOperand& from, Type type, unsigned count);
void store(Emitter& e, const MemoryOperand& to, Type type, std::span<const Value> values);
/// Gives the old value if `returns`.
Value atomic(Emitter& e, const MemoryOperand& at, AtomicOp op, Type type, const Value& operand, bool returns);
Value compare_and_swap(Emitter& e, const MemoryOperand& at, const Value& expected, const Value& desired);

/// Four times the lane's number, as ds_bpermute_b32 counts lanes.
Value lane_address(Emitter& e);
/// Whether shuffle_xor() needs lane_address().
constexpr bool crosses_half_waves(uint32_t lane_mask) { return lane_mask >= 32; }
Value shuffle_xor(Emitter& e, const Value& value, uint32_t lane_mask, const Value& own_address);

}  // namespace heddle::amdgpu
