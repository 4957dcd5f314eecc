// Branches, barriers, waits and the MODE register.
#include "sim/amdgpu/handlers.hpp"

namespace heddle::sim::amdgpu {
namespace {

using isa::Opcode;

bool is_taken(const Wave& wave, Opcode opcode) {
  switch (opcode) {
    case Opcode::s_cbranch_scc0: return *wave.values[isa::kScc] == 0;
    case Opcode::s_cbranch_scc1: return *wave.values[isa::kScc] != 0;
    case Opcode::s_cbranch_vccz: return wave.pair(isa::kVcc) == 0;
    case Opcode::s_cbranch_vccnz: return wave.pair(isa::kVcc) != 0;
    case Opcode::s_cbranch_execz: return wave.exec() == 0;
    case Opcode::s_cbranch_execnz: return wave.exec() != 0;
    default: return true;
  }
}

void branch(Wave& wave, const Step& step) {
  if (is_taken(wave, step.in.opcode)) wave.next = step.target;
}

/// s_getpc, s_setpc and s_swappc.
void exchange_pc(Wave& wave, const Step& step) {
  const Machine& machine = wave.machine;
  if (step.row->has(isa::kBranch))
    wave.next = machine.program.step_at(wave.uniform(step, 0) - machine.image_address);
  if (!step.in.dst.is_none()) wave.set_pair(step.in.dst, machine.image_address + step.address + 4);
}

void end(Wave& wave, const Step& /*step*/) {
  wave.waits.wait(wave, {.vm = 0, .lgkm = 0});
  wave.state = Wave::State::Ended;
}

void barrier(Wave& wave, const Step& /*step*/) {
  wave.waits.check_barrier(wave);
  wave.state = Wave::State::AtBarrier;
}

/// The simulator has no caches. But only a write-back that reaches past the workgroup releases to the others,
/// and only such an invalidation acquires.
void fence(Wave& wave, const Step& step) {
  const Crossing crossing{.releases = step.in.sc1 && step.in.opcode == Opcode::buffer_wbl2,
                          .acquires = step.in.sc1 && step.in.opcode == Opcode::buffer_inv};
  for (const unsigned lane : LanesOf{wave.exec()}) wave.group->fence(wave.actor(lane).thread, crossing);
}

void wait(Wave& wave, const Step& step) {
  wave.waits.wait(wave, isa::WaitCounts::from(step.in.immediate, isa::Generation::Gfx942));
  if (step.fences) fence(wave, step);
}

void trap(Wave& wave, const Step& /*step*/) { wave.fault("traps: an assertion failed"); }

void access_mode(Wave& wave, const Step& step) {
  constexpr uint32_t kModeRegister = 1, kModelledBits = 0x8003ff;
  const auto selector = static_cast<uint32_t>(step.in.immediate);
  if ((selector & 63) != kModeRegister) wave.refuse("of the hardware registers, only MODE is modelled");
  const unsigned low = selector >> 6 & 31;
  const uint32_t mask = UINT32_MAX >> (31 - (selector >> 11 & 31)) << low;
  if (step.in.opcode == Opcode::s_getreg_b32) {
    *wave.values[step.in.dst] = (wave.mode & mask) >> low;
    return;
  }
  wave.mode = (wave.mode & ~mask) | (static_cast<uint32_t>(wave.uniform(step, 0)) << low & mask);
  if ((wave.mode & ~kModelledBits) != 0)
    wave.refuse("of MODE, only rounding, denormals, clamping, overflow and IEEE are modelled");
}

void switch_indexing(Wave& wave, const Step& step) {
  wave.indexing = step.in.opcode == Opcode::s_set_gpr_idx_on;
  if (wave.indexing) *wave.values[isa::kM0] = (wave.uniform(step, 0) & 255) | step.in.immediate << 12;
}

void read_clock(Wave& wave, const Step& step) { wave.set_pair(step.in.dst, wave.clock); }

void do_nothing(Wave& /*wave*/, const Step& /*step*/) {}

Handler handler_for(const Step& step) {
  switch (step.in.opcode) {
    case Opcode::s_getpc_b64:
    case Opcode::s_setpc_b64:
    case Opcode::s_swappc_b64: return exchange_pc;
    case Opcode::s_endpgm: return end;
    case Opcode::s_barrier: return barrier;
    case Opcode::s_waitcnt: return wait;
    case Opcode::s_trap: return trap;
    case Opcode::s_getreg_b32:
    case Opcode::s_setreg_b32:
    case Opcode::s_setreg_imm32_b32: return access_mode;
    case Opcode::s_set_gpr_idx_on:
    case Opcode::s_set_gpr_idx_off: return switch_indexing;
    case Opcode::s_memtime:
    case Opcode::s_memrealtime: return read_clock;
    case Opcode::buffer_wbl2:
    case Opcode::buffer_inv: return fence;
    case Opcode::s_nop:
    case Opcode::v_nop:
    case Opcode::s_sleep:
    case Opcode::s_setprio:
    case Opcode::s_icache_inv:
    case Opcode::s_dcache_inv:
    case Opcode::s_dcache_wb: return do_nothing;
    default: return step.row->has(isa::kBranch) ? branch : nullptr;
  }
}

}  // namespace

bool choose_control(Step& step) {
  step.run = handler_for(step);
  if (step.run != nullptr && step.run != branch) step.flow = Flow::Control;
  return step.run != nullptr;
}

}  // namespace heddle::sim::amdgpu
