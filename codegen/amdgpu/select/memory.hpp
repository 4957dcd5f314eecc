// Loads, stores and atomics.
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
  Order order = Order::Plain;
  Scope scope = Scope::Device;
};

/// `count` values of one type, side by side; zeros in the lanes that the guard leaves out.
Value load(Emitter& e, const MemoryOperand& from, Type type, unsigned count);
/// Whole words into scalar registers, with no guard. The launch must not have written them.
Value load_uniform(Emitter& e, const MemoryOperand& from, unsigned words);
void store(Emitter& e, const MemoryOperand& to, Type type, std::span<const Value> values);
/// Two words, as ops::LoadMatrices gives them.
Value load_transposed(Emitter& e, const MemoryOperand& from);
bool has_load_to_lds(const Emitter& e, unsigned words);
/// So many words from each lane, straight to consecutive places in LDS. `to` is a scalar, and has the guard.
void load_to_lds(Emitter& e, const MemoryOperand& to, MemoryOperand from, unsigned words);
/// Until those have landed.
void await_loads_to_lds(Emitter& e);
/// Gives the old value if `returns`.
Value atomic(Emitter& e, const MemoryOperand& at, AtomicOp op, Type type, const Value& operand, bool returns);
Value compare_and_swap(Emitter& e, const MemoryOperand& at, const Value& expected, const Value& desired);

}  // namespace heddle::amdgpu
