// Branches, barriers, waits, fences and the MODE register.
#include "sim/amdgpu/handlers.hpp"

namespace heddle::sim::amdgpu {
namespace {

using isa::Opcode;

bool is_taken(const Wave& wave, Opcode opcode) {
  switch (opcode) {
    case Opcode::s_cbranch_scc0: return *wave.values[isa::kScc] == 0;
    case Opcode::s_cbranch_scc1: return *wave.values[isa::kScc] != 0;
    case Opcode::s_cbranch_vccz: return wave.mask(isa::kVcc) == 0;
    case Opcode::s_cbranch_vccnz: return wave.mask(isa::kVcc) != 0;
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
  if (!step.in.dst.is_none()) wave.set_scalar(step.in.dst, machine.image_address + step.address + 4, 2);
}

void end(Wave& wave, const Step& /*step*/) {
  if (wave.has_signalled) wave.fault("ends after signalling a barrier, without waiting for it");
  wave.waits.wait_for_all(wave);
  wave.state = Wave::State::Ended;
}

void barrier(Wave& wave, const Step& /*step*/) {
  wave.waits.arrive_at_barrier(wave);
  wave.state = Wave::State::AtBarrier;
}

void require_workgroup_barrier(const Wave& wave, uint64_t id) {
  if ((id & 0xffff) != 0xffff) wave.refuse("of the barriers, only the workgroup's is modelled");
}

void signal_barrier(Wave& wave, const Step& step) {
  require_workgroup_barrier(wave, wave.uniform(step, 0));
  if (wave.has_signalled) wave.fault("signals a barrier again, without having waited for it");
  wave.waits.arrive_at_barrier(wave);
  wave.has_signalled = true;
}

void await_barrier(Wave& wave, const Step& step) {
  require_workgroup_barrier(wave, step.in.immediate);
  if (!wave.has_signalled) wave.fault("waits for a barrier that it has not signalled");
  wave.has_signalled = false;
  wave.state = Wave::State::AtBarrier;
}

/// The simulator has no caches. But only a write-back that reaches past the workgroup releases to the others,
/// and only such an invalidation acquires.
Crossing crossing_of(const isa::Instruction& in) {
  constexpr uint8_t kDeviceScope = 2;
  switch (in.opcode) {
    case Opcode::buffer_wbl2: return {.releases = in.sc1};
    case Opcode::buffer_inv: return {.acquires = in.sc1};
    case Opcode::global_inv: return {.acquires = in.scope >= kDeviceScope};
    case Opcode::buffer_wbinvl1:
    case Opcode::buffer_wbinvl1_vol:
    case Opcode::buffer_gl1_inv: return {.acquires = true};
    default: return {};
  }
}

void fence(Wave& wave, const Step& step) { wave.fence(crossing_of(step.in), wave.exec()); }

void wait(Wave& wave, const Step& step) {
  // A count that fills its field does not wait.
  const auto until = [&](Waits::Queue queue, int32_t count, int32_t full = 63) {
    if ((count & full) != full) wave.waits.wait(wave, queue, count & full);
  };
  const int32_t bits = step.in.immediate;
  switch (step.in.opcode) {
    case Opcode::s_waitcnt: {
      const auto counts = isa::WaitCounts::from(bits, step.generation);
      until(Waits::kLoads, counts.vm);
      until(Waits::kLds, counts.lgkm);
      break;
    }
    case Opcode::s_wait_loadcnt: until(Waits::kLoads, bits); break;
    case Opcode::s_waitcnt_vscnt:
    case Opcode::s_wait_storecnt: until(Waits::kStores, bits); break;
    case Opcode::s_wait_dscnt: until(Waits::kLds, bits); break;
    case Opcode::s_wait_kmcnt: until(Waits::kScalar, bits, 31); break;
    default:
      until(step.in.opcode == Opcode::s_wait_loadcnt_dscnt ? Waits::kLoads : Waits::kStores, bits >> 8);
      until(Waits::kLds, bits);
  }
  if (step.fences) fence(wave, step);
}

void trap(Wave& wave, const Step& /*step*/) { wave.fault("traps: an assertion failed"); }

void send_message(Wave& wave, const Step& step) {
  constexpr int32_t kFreeRegisters = 3;  // ahead of s_endpgm
  if (!wave.machine.chip.is_rdna() || step.in.immediate != kFreeRegisters)
    wave.refuse("of the messages, only the one that frees the vector registers is modelled");
}

void set_mode(Wave& wave, uint32_t mask, uint32_t bits) {
  const uint32_t modelled = wave.machine.chip.has_ieee_mode ? 0x8003ff : 0x8000ff;
  wave.mode = (wave.mode & ~mask) | (bits & mask);
  if ((wave.mode & ~modelled) != 0)
    wave.refuse("of MODE, only rounding, denormals, clamping, overflow and IEEE are modelled");
}

void access_mode(Wave& wave, const Step& step) {
  constexpr uint32_t kModeRegister = 1;
  const auto selector = static_cast<uint32_t>(step.in.immediate);
  if ((selector & 63) != kModeRegister) wave.refuse("of the hardware registers, only MODE is modelled");
  const unsigned low = selector >> 6 & 31;
  const uint32_t mask = UINT32_MAX >> (31 - (selector >> 11 & 31)) << low;
  if (step.in.opcode == Opcode::s_getreg_b32)
    return wave.set_scalar(step.in.dst, (wave.mode & mask) >> low, 1);
  set_mode(wave, mask, static_cast<uint32_t>(wave.uniform(step, 0)) << low);
}

void set_rounding(Wave& wave, const Step& step) { set_mode(wave, 0x0f, step.in.immediate); }
void set_denormals(Wave& wave, const Step& step) { set_mode(wave, 0xf0, step.in.immediate << 4); }

void switch_indexing(Wave& wave, const Step& step) {
  wave.indexing = step.in.opcode == Opcode::s_set_gpr_idx_on;
  if (wave.indexing) *wave.values[isa::kM0] = (wave.uniform(step, 0) & 255) | step.in.immediate << 12;
}

void read_clock(Wave& wave, const Step& step) { wave.set_scalar(step.in.dst, wave.clock, 2); }

void ask_for_time(Wave& wave, const Step& step) {
  constexpr int32_t kRealTime = 131;
  if (step.in.immediate != kRealTime)
    wave.refuse("of the messages with an answer, only the time is modelled");
  wave.set_scalar(step.in.dst, wave.clock, isa::registers(step.row->dst));
}

void halt(Wave& wave, const Step& /*step*/) { wave.refuse("halting for a debugger is not modelled"); }

void do_nothing(Wave& /*wave*/, const Step& /*step*/) {}

// clang-format off
/// Padding, hints about timing, and waits for what no kernel here can have pending.
bool only_pauses(Opcode opcode) {
  using enum Opcode;
  switch (opcode) {
    case s_nop: case v_nop: case s_clause: case s_delay_alu: case s_wait_alu: case s_set_inst_prefetch_distance:
    case s_wait_samplecnt: case s_wait_bvhcnt: case s_wait_expcnt:
      return true;
    default: return false;
  }
}

Handler handler_for(const Step& step) {
  using enum Opcode;
  switch (step.in.opcode) {
    case s_getpc_b64: case s_setpc_b64: case s_swappc_b64: return exchange_pc;
    case s_endpgm: return end;
    case s_code_end: return leave_code;
    case s_barrier: return barrier;
    case s_barrier_signal: return signal_barrier;
    case s_barrier_wait: return await_barrier;
    case s_waitcnt: case s_waitcnt_vscnt: case s_wait_loadcnt: case s_wait_storecnt: case s_wait_dscnt:
    case s_wait_kmcnt: case s_wait_loadcnt_dscnt: case s_wait_storecnt_dscnt:
      return wait;
    case s_trap: return trap;
    case s_sendmsg: return send_message;
    case s_sendmsg_rtn_b32: case s_sendmsg_rtn_b64: return ask_for_time;
    case s_sethalt: return halt;
    case s_getreg_b32: case s_setreg_b32: case s_setreg_imm32_b32: return access_mode;
    case s_round_mode: return set_rounding;
    case s_denorm_mode: return set_denormals;
    case s_set_gpr_idx_on: case s_set_gpr_idx_off: return switch_indexing;
    case s_memtime: case s_memrealtime: return read_clock;
    case buffer_wbl2: case buffer_inv: case buffer_invl2: case buffer_wbinvl1: case buffer_wbinvl1_vol:
    case buffer_gl0_inv: case buffer_gl1_inv: case global_inv: case global_wb:
      return fence;
    case s_sleep: case s_setprio: case s_icache_inv: case s_dcache_inv: case s_dcache_wb: case s_gl1_inv:
      return do_nothing;
    default: return step.row->has(isa::kBranch) ? branch : only_pauses(step.in.opcode) ? do_nothing : nullptr;
  }
}
// clang-format on

}  // namespace

void leave_code(Wave& wave, const Step& /*step*/) {
  wave.fault("runs past the kernel's code, or jumps to where no instruction starts");
}

bool choose_control(Step& step) {
  step.run = handler_for(step);
  if (step.run != nullptr && step.run != branch) step.flow = Flow::Control;
  if (step.run == wait || only_pauses(step.in.opcode)) step.cost = 0;
  return step.run != nullptr;
}

}  // namespace heddle::sim::amdgpu
