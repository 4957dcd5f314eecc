// The waits and cache controls that order memory accesses, from the chip's MemoryModel.
#pragma once

#include <initializer_list>

#include "amdgpu/counters.hpp"
#include "amdgpu/select/memory.hpp"

namespace heddle::amdgpu {

/// Waits until no access of these kinds is in flight.
void drain(Emitter& e, std::initializer_list<Counter> kinds);

/// Emits an access with what its order asks for around it.
void emit_in_order(Emitter& e, Step step, const MemoryOperand& at);

/// Orders the wave's earlier accesses before its later ones, for the threads of `scope`.
void fence(Emitter& e, Scope scope);

/// A barrier of the workgroup. insert_waits() adds the wait for LDS, where one is needed.
void meet(Emitter& e, bool orders_global);

}  // namespace heddle::amdgpu
