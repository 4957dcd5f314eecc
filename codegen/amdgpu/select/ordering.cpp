#include "amdgpu/select/ordering.hpp"

#include <algorithm>

namespace heddle::amdgpu {
namespace {

using isa::Opcode;

Coherence coherence_in(const Emitter& e, Scope scope) {
  const MemoryModel& model = e.chip().memory;
  switch (scope) {
    case Scope::Wave: break;
    case Scope::Workgroup: return model.workgroup;
    case Scope::Device: return model.device;
    case Scope::System: return model.system;
  }
  return {};
}

void emit(Emitter& e, const CacheOperation& operation) {
  if (operation.opcode == Opcode::s_nop) return;
  e.emit({.opcode = operation.opcode, .cache = operation.policy, .ordered = true});
}

void release(Emitter& e, Scope scope) {
  if (scope == Scope::Wave) return e.emit({.kind = Step::Kind::WaveBarrier});
  if (scope == Scope::Workgroup && e.chip().memory.orders_workgroup_accesses) return drain(e, {kLds});
  emit(e, coherence_in(e, scope).write_back);
  drain(e, {kLoads, kStores, kLds});
}

void invalidate(Emitter& e, Scope scope) {
  for (const CacheOperation& operation : coherence_in(e, scope).invalidate) emit(e, operation);
}

CachePolicy policy_of(const Emitter& e, const isa::OpcodeInfo& info, const MemoryOperand& at, Scope scope) {
  if (info.is_atomic()) return coherence_in(e, scope).atomic;
  if (at.order == Order::Plain) return {};
  const bool loads = info.access == isa::Access::Load;
  if (at.order == Order::Volatile)
    return loads ? e.chip().memory.volatile_load : e.chip().memory.volatile_store;
  return loads ? coherence_in(e, scope).load : coherence_in(e, scope).store;
}

}  // namespace

void drain(Emitter& e, std::initializer_list<Counter> kinds) {
  const isa::Generation generation = e.chip().generation;
  Counts counts = kNoWait;
  for (const Counter kind : kinds) counts[counter_for(kind, generation)] = 0;
  for (const WaitForm& form : wait_forms(generation)) {
    if (!form.is_needed_for(counts)) continue;
    const isa::Instruction wait = form.instruction(counts, generation);
    e.emit({.opcode = wait.opcode, .immediate = wait.immediate, .ordered = true});
  }
}

void emit_in_order(Emitter& e, Step step, const MemoryOperand& at) {
  if (at.space == Space::Private) return e.emit(step);
  const bool shared = at.space == Space::Shared, is_volatile = at.order == Order::Volatile;
  const Scope scope = shared ? std::min(at.scope, Scope::Workgroup) : is_volatile ? Scope::System : at.scope;
  step.ordered = at.order != Order::Plain;
  if (!shared) step.cache = policy_of(e, isa::info(step.opcode), at, scope);
  const bool acquires = at.order == Order::Acquire || at.order == Order::AcquireRelease;
  if (at.order == Order::Release || at.order == Order::AcquireRelease) release(e, scope);
  // gfx12 asks this before a store of the system's scope.
  if (is_volatile && step.dst.is_none() && step.cache.scope != 0) drain(e, {kLoads, kStores, kScalarLoads});
  e.emit(step);
  if (acquires || (is_volatile && !shared)) drain(e, {shared ? kLds : step.dst.is_none() ? kStores : kLoads});
  if (acquires) invalidate(e, scope);
}

void fence(Emitter& e, Scope scope) {
  release(e, scope);
  invalidate(e, scope);
}

void meet(Emitter& e, bool orders_global) {
  constexpr int32_t kWorkgroupBarrier = 0xffff;
  if (orders_global && !e.chip().memory.orders_workgroup_accesses) drain(e, {kLoads, kStores});
  if (e.has(Opcode::s_barrier)) return e.emit({.opcode = Opcode::s_barrier});
  e.emit({.opcode = Opcode::s_barrier_signal, .ordered = true, .src = {constant32(UINT32_MAX)}});
  e.emit({.opcode = Opcode::s_barrier_wait, .immediate = kWorkgroupBarrier});
}

}  // namespace heddle::amdgpu
