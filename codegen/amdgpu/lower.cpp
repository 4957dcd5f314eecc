// Each step becomes instructions on the registers that it was given. A copy becomes nothing, moves, or spill
// code; control steps become blocks and branches, less the branches that would not pay. A guard narrows EXEC,
// which stays so until an instruction needs the other lanes.
#include "amdgpu/lower.hpp"

#include <algorithm>
#include <span>
#include <utility>

#include "amdgpu/counters.hpp"
#include "amdgpu/select/matrix.hpp"

namespace heddle::amdgpu {
namespace {

using isa::Opcode;
using isa::Operand;

constexpr uint32_t kNoBranch = UINT32_MAX;
constexpr uint32_t kScratchReach = isa::offset_limit(isa::Format::Scratch);
constexpr Operand kEveryLane = isa::small_integer(-1);

Opcode opposite(Opcode branch) {
  if (branch == Opcode::s_cbranch_execz) return Opcode::s_cbranch_execnz;
  return branch == Opcode::s_cbranch_scc0 ? Opcode::s_cbranch_scc1 : Opcode::s_cbranch_scc0;
}

/// Whether the instruction does no harm when no lane is active.
bool may_run_idle(const Line& line) {
  const isa::OpcodeInfo& info = isa::info(line.instruction.opcode);
  return info.format != isa::Format::Sopp && info.format != isa::Format::Smem && !info.is_matrix() &&
         line.instruction.opcode != Opcode::v_readfirstlane_b32 &&
         line.instruction.opcode != Opcode::v_readlane_b32;
}

bool touches(const isa::Instruction& instruction, Operand pair, isa::Generation generation) {
  const auto overlaps = [&](isa::RegisterRange range) { return range.overlaps({pair, 2}); };
  return std::ranges::any_of(isa::reads(instruction, generation), overlaps) ||
         std::ranges::any_of(isa::writes(instruction, generation), overlaps);
}

bool names_whole_pairs(const Step& step) { return isa::info(step.opcode).dst == isa::Type::PkF32; }

/// Whether an access to the stack needs a scalar register for its address.
bool needs_stack_base(uint32_t offset, const Chip& chip) {
  return offset >= kScratchReach || !chip.sets_up_scratch;
}

/// An idle wave should not wait for a load.
bool is_quick_when_idle(std::span<const Line> body) {
  constexpr size_t kWorthSkipping = 12;
  if (body.size() >= kWorthSkipping || !std::ranges::all_of(body, may_run_idle)) return false;
  const auto loads = [](const Line& line) {
    return isa::info(line.instruction.opcode).access == isa::Access::Load;
  };
  return std::all_of(std::ranges::find_if(body, loads), body.end(), loads);
}

class Lowerer {
 public:
  Lowerer(const Allocation& allocation, const RegisterBudget& budget, uint32_t first_spill_byte, Program& out)
      : chip_(*out.chip),
        allocation_(allocation),
        budget_(budget),
        first_spill_byte_(first_spill_byte),
        out_(out) {}

  void run(const std::vector<Step>& steps, const KernelInfo& kernel) {
    out_.lines.reserve(steps.size() + steps.size() / 2);
    begin_block();
    if (!chip_.sets_up_scratch && kernel.scratch_bytes != 0) set_up_scratch(kernel);
    for (const Step& step : steps) {
      origin_ = step.origin;
      lanes_ = step.lanes;
      if (step.kind == Step::Kind::Machine) {
        lower_instruction(step);
      } else if (step.kind == Step::Kind::Copy) {
        lower_copy(step.dst, step.src[0]);
      } else if (step.is_control()) {
        lower_control(step);
      }
    }
    narrowed_ = {};
    begin_block();
  }

 private:
  struct Open {
    uint32_t branch = kNoBranch;  // the line that jumps to the region's next label
    uint32_t head = 0;
    bool diverges = false;
  };

  /// EXEC while it is narrower than the control flow has it.
  struct Narrowed {
    Operand whole = isa::kNone;  // VCC or -1; none while it is not narrower
    Lanes lanes = kAllLanes;
  };

  isa::Instruction& emit(const isa::Instruction& instruction) {
    if (!narrowed_.whole.is_none() && needs_whole_exec(instruction)) restore_exec();
    return append(instruction);
  }

  isa::Instruction& append(const isa::Instruction& instruction) {
    return out_.lines.emplace_back(Line{.instruction = instruction, .origin = origin_}).instruction;
  }

  uint32_t place_of(const Value& value) const { return allocation_.places[value.slot()]; }

  Operand register_of(const Value& value) const {
    if (value.storage == Storage::Fixed) return {static_cast<uint16_t>(value.payload)};
    if (value.is_none()) return isa::kNone;
    if (value.storage == Storage::Stack) return isa::agpr(place_of(value));  // a matrix instruction's sum
    return value.is_vector() ? isa::vgpr(place_of(value)) : isa::sgpr(place_of(value));
  }

  static void set_constant(isa::Instruction& instruction, unsigned source, uint64_t bits) {
    const isa::OpcodeInfo& info = isa::info(instruction.opcode);
    const auto code = isa::inline_constant(bits, info.is_matrix() ? isa::Type::B32 : info.src[source]);
    instruction.src[source] = code.value_or(isa::kLiteral);
    if (!code) instruction.literal = static_cast<uint32_t>(bits);
  }

  void set_up_scratch(const KernelInfo& kernel) {
    const Operand base = isa::sgpr(2);
    const Operand offset = isa::sgpr(user_registers(kernel, chip_) + group_id_registers(kernel, chip_));
    emit({.opcode = Opcode::s_add_u32, .dst = isa::kFlatScratch, .src = {base, offset}});
    emit({.opcode = Opcode::s_addc_u32,
          .dst = isa::kFlatScratch + 1,
          .src = {base + 1, isa::small_integer(0)}});
  }

  /// Does what the trap handler would: rings the queue's doorbell with the mark of an abort, and halts.
  void abort_wave() {
    constexpr int32_t kGetDoorbell = 128, kInterrupt = 1, kFatalHalt = 5;
    constexpr uint32_t kDoorbellBits = 0x3ff, kAborted = 0x400;
    emit({.opcode = Opcode::s_sendmsg_rtn_b32, .dst = isa::kVcc, .immediate = kGetDoorbell});
    emit({.opcode = Opcode::s_waitcnt, .immediate = isa::WaitCounts{.lgkm = 0}.immediate(chip_.generation)});
    emit({.opcode = Opcode::s_and_b32,
          .dst = isa::kVcc,
          .src = {isa::kVcc, isa::kLiteral},
          .literal = kDoorbellBits});
    emit({.opcode = Opcode::s_or_b32,
          .dst = isa::kM0,
          .src = {isa::kVcc, isa::kLiteral},
          .literal = kAborted});
    emit({.opcode = Opcode::s_sendmsg, .immediate = kInterrupt});
    const uint32_t halt = begin_block();
    emit({.opcode = Opcode::s_sethalt, .immediate = kFatalHalt});
    const uint32_t again = branch(Opcode::s_branch);
    out_.lines[again].target = halt;
  }

  /// Variables lie after the code, and near enough for the distance to have no high word.
  void address_variable(Operand dst, uint32_t variable) {
    emit({.opcode = Opcode::s_getpc_b64, .dst = dst});
    emit({.opcode = Opcode::s_add_u32, .dst = dst, .src = {dst, isa::kLiteral}});
    out_.lines.back().adds_variable = true;
    out_.lines.back().target = variable;
    if (chip_.errata.pc_lacks_sign)
      emit({.opcode = Opcode::s_sext_i32_i16, .dst = dst + 1, .src = {dst + 1}});
    emit({.opcode = Opcode::s_addc_u32, .dst = dst + 1, .src = {dst + 1, isa::small_integer(0)}});
  }

  void lower_instruction(const Step& step) {
    if (step.opcode == Opcode::s_getpc_b64) return address_variable(register_of(step.dst), step.immediate);
    isa::Instruction instruction = {.opcode = step.opcode, .dst = register_of(step.dst)};
    for (unsigned i = 0; i < Step::kGuard; ++i) {
      const Value& source = step.src[i];
      if (source.is_constant()) {
        set_constant(instruction, i, source.payload);
      } else {
        instruction.src[i] = register_of(source);
      }
      instruction.neg |= static_cast<unsigned>(source.negated) << i;
      instruction.abs |= static_cast<unsigned>(source.absolute) << i;
    }
    if (isa::info(step.opcode).format == isa::Format::Vop3p) choose_halves(instruction, step);
    if (isa::info(step.opcode).has(isa::kCarryOut)) instruction.carry = isa::kVcc;
    instruction.sc0 = step.cache.sc0;
    instruction.sc1 = step.cache.sc1;
    instruction.scope = step.cache.scope;
    if (step.dpp) {
      instruction.encoding = isa::Encoding::Dpp;
      instruction.dpp = {.control = static_cast<uint16_t>(step.immediate), .bound_ctrl = true};
    } else {
      instruction.immediate = step.immediate;
    }
    if (isa::info(step.opcode).has(isa::kChoosesFormats)) complete_product(instruction, step);
    if (step.is_guarded()) {
      narrow_exec(step);
      append(instruction);
    } else if (step.dst.same(kExec)) {
      set_exec(instruction);
    } else {
      emit(instruction);
    }
    if (step.ordered && counts_awaited_by(instruction, chip_.generation))
      out_.lines.back().reasons[0].kind = Reason::Kind::Order;
    if (step.opcode == Opcode::s_trap && chip_.errata.trap_may_do_nothing) abort_wave();
  }

  /// A single f32 is named by the aligned pair that holds it.
  static void choose_halves(isa::Instruction& instruction, const Step& step) {
    instruction.neg_hi = instruction.neg;
    instruction.op_sel = step.halves[0];
    instruction.op_sel_hi = step.halves[1] | (step.src[2].is_none() ? 4 : 0);
    for (unsigned i = 0; i < Step::kGuard && names_whole_pairs(step); ++i) {
      Operand& source = instruction.src[i];
      if (!source.is_register() || source.index() % 2 == 0) continue;
      --source.code;
      instruction.op_sel |= 1U << i;
      instruction.op_sel_hi |= 1U << i;
    }
  }

  bool is_narrowed_to(Lanes lanes) const { return lanes != kAllLanes && lanes == narrowed_.lanes; }

  bool needs_whole_exec(const isa::Instruction& instruction) const {
    const isa::OpcodeInfo& info = isa::info(instruction.opcode);
    if (narrowed_.whole == isa::kVcc && touches(instruction, isa::kVcc, chip_.generation)) return true;
    if (!info.is_salu() && info.format != isa::Format::Smem) return !is_narrowed_to(lanes_);
    return info.has(isa::kBranch) || touches(instruction, isa::kExec, chip_.generation);
  }

  void restore_exec() {
    const Operand whole = std::exchange(narrowed_, {}).whole;
    if (!whole.is_none()) append({.opcode = chip_.masks.mov, .dst = isa::kExec, .src = {whole}});
  }

  void narrow_exec(const Step& step) {
    if (is_narrowed_to(step.lanes)) return;
    const Operand guard = register_of(step.src[Step::kGuard]);
    if (step.whole_wave) {
      append({.opcode = chip_.masks.mov, .dst = isa::kExec, .src = {guard}});
    } else if (narrowed_.whole.is_none()) {
      append({.opcode = chip_.masks.and_saveexec, .dst = isa::kVcc, .src = {guard}});
    } else {
      append({.opcode = chip_.masks.and_, .dst = isa::kExec, .src = {narrowed_.whole, guard}});
    }
    narrowed_ = {.whole = step.whole_wave ? kEveryLane : isa::kVcc, .lanes = step.lanes};
  }

  /// Control flow sets EXEC. Going back to every lane can wait, as it does after a guard.
  void set_exec(const isa::Instruction& instruction) {
    if (instruction.src[0] == isa::kExec || instruction.src[1] == isa::kExec) restore_exec();
    const Lanes left = std::exchange(left_in_exec_, kAllLanes);
    const bool is_set = is_narrowed_to(lanes_);
    narrowed_ = {};
    if (instruction.opcode == chip_.masks.mov && instruction.src[0] == kEveryLane) {
      narrowed_ = {.whole = kEveryLane, .lanes = left};
    } else if (!is_set) {
      append(instruction);
    }
  }

  void lower_copy(const Value& to, const Value& from) {
    if (to.storage == Storage::Stack) return access_stack(place_of(to), register_of(from), to.size, true);
    if (from.storage == Storage::Stack) return access_stack(place_of(from), register_of(to), to.size, false);
    if (to.storage == Storage::Lane) return access_lanes(place_of(to), register_of(from), to.size, true);
    if (from.storage == Storage::Lane) return access_lanes(place_of(from), register_of(to), to.size, false);
    if (from.is_constant()) return move_constant(register_of(to), from.payload, to.size);
    const Operand dst = register_of(to), src = register_of(from);
    if (dst == src) return;
    // Tuples may overlap, so the order matters.
    const unsigned size = to.size % 2 == 0 && moves_pairs(dst) ? 2 : 1;
    for (unsigned i = 0; i < to.size; i += size) {
      const unsigned offset = dst.code < src.code ? i : to.size - size - i;
      emit({.opcode = move_opcode(dst, size), .dst = dst + offset, .src = {src + offset}});
    }
  }

  bool moves_pairs(Operand dst) const { return !dst.is_vector() || chip_.has(Opcode::v_mov_b64); }

  static Opcode move_opcode(Operand dst, unsigned size) {
    if (dst.is_vector()) return size == 1 ? Opcode::v_mov_b32 : Opcode::v_mov_b64;
    return size == 1 ? Opcode::s_mov_b32 : Opcode::s_mov_b64;
  }

  void move_constant(Operand dst, uint64_t bits, unsigned size) {
    if (size == 2 && (!moves_pairs(dst) || !isa::inline_constant(bits, isa::Type::B64))) {
      move_constant(dst, bits & UINT32_MAX, 1);
      move_constant(dst + 1, bits >> 32, 1);
      return;
    }
    if (size == 1 && bits == 0 && dst.index() % 2 == 1 && out_.starts.back() < out_.lines.size() &&
        narrowed_.whole.is_none() && moves_pairs(dst)) {
      isa::Instruction& last = out_.lines.back().instruction;
      if (last.opcode == move_opcode(dst, 1) && last.dst + 1 == dst && last.src[0] == isa::small_integer(0)) {
        last.opcode = move_opcode(dst, 2);
        return;
      }
    }
    set_constant(emit({.opcode = move_opcode(dst, size), .dst = dst}), 0, bits);
  }

  /// The vector registers that hold spilled scalars come after all the others.
  void access_lanes(uint32_t first, Operand registers, unsigned size, bool stores) {
    for (unsigned i = 0; i < size; ++i) {
      const Operand holder = isa::vgpr(allocation_.vectors + (first + i) / chip_.wave_size());
      const Operand lane = isa::small_integer(static_cast<int>((first + i) % chip_.wave_size()));
      if (stores) {
        emit({.opcode = Opcode::v_writelane_b32, .dst = holder, .src = {registers + i, lane}});
      } else {
        emit({.opcode = Opcode::v_readlane_b32, .dst = registers + i, .src = {holder, lane}});
      }
    }
  }

  void access_stack(uint32_t word, Operand registers, unsigned size, bool stores) {
    if (word < budget_.accumulators) {
      for (unsigned i = 0; i < size; ++i) {
        const Operand home = isa::agpr(word + i);
        emit({.opcode = stores ? Opcode::v_accvgpr_write_b32 : Opcode::v_accvgpr_read_b32,
              .dst = stores ? home : registers + i,
              .src = {stores ? registers + i : home}});
      }
      return;
    }
    constexpr Opcode kLoads[] = {Opcode::scratch_load_dword, Opcode::scratch_load_dwordx2,
                                 Opcode::scratch_load_dwordx3, Opcode::scratch_load_dwordx4};
    constexpr Opcode kStores[] = {Opcode::scratch_store_dword, Opcode::scratch_store_dwordx2,
                                  Opcode::scratch_store_dwordx3, Opcode::scratch_store_dwordx4};
    if (size > std::size(kLoads)) {
      access_stack(word, registers, std::size(kLoads), stores);
      return access_stack(word + std::size(kLoads), registers + std::size(kLoads), size - std::size(kLoads),
                          stores);
    }
    const uint32_t offset = first_spill_byte_ + 4 * (word - budget_.accumulators);
    isa::Instruction access = {.opcode = (stores ? kStores : kLoads)[size - 1],
                               .immediate = static_cast<int32_t>(offset % kScratchReach)};
    (stores ? access.src[1] : access.dst) = registers;
    if (needs_stack_base(offset, chip_)) {
      access.src[2] = isa::sgpr(allocation_.scalars);
      move_constant(access.src[2], offset / kScratchReach * kScratchReach, 1);
    }
    emit(access);
  }

  uint32_t begin_block() {
    restore_exec();
    out_.starts.push_back(out_.lines.size());
    return out_.starts.size() - 1;
  }

  uint32_t branch(Opcode opcode) {
    emit({.opcode = opcode});
    begin_block();
    return out_.lines.size() - 1;
  }

  /// Points the forward branch at `line` here, or removes it if it is no quicker than what it jumps over.
  void land(uint32_t line) {
    restore_exec();
    if (line == kNoBranch) return;
    const auto body = out_.lines.begin() + line + 1;
    const bool idles = out_.lines[line].instruction.opcode == Opcode::s_cbranch_execz &&
                       is_quick_when_idle({body, out_.lines.end()});
    if (body != out_.lines.end() && !idles) {
      out_.lines[line].target = begin_block();
      return;
    }
    out_.lines.erase(body - 1);
    for (auto start = out_.starts.rbegin(); start != out_.starts.rend() && *start > line; ++start) --*start;
  }

  /// A trip should cost one branch. So the test itself jumps back if nothing follows it, and a short test at
  /// the top is repeated at the bottom.
  void end_loop(const Open& loop) {
    constexpr uint32_t kLongestRepeatedTest = 16;
    restore_exec();
    const uint32_t top = out_.starts[loop.head];
    const Opcode stay = opposite(out_.lines[loop.branch].instruction.opcode);
    if (loop.branch + 1 == out_.lines.size()) {
      out_.lines.back().instruction.opcode = stay;
      out_.lines.back().target = loop.head;
      return;
    }
    const bool repeats =
        loop.branch - top <= kLongestRepeatedTest && out_.starts[loop.head + 1] == loop.branch + 1;
    for (uint32_t line = top; repeats && line < loop.branch; ++line) out_.lines.push_back(out_.lines[line]);
    const uint32_t back = branch(repeats ? stay : Opcode::s_branch);
    out_.lines[back].target = repeats ? loop.head + 1 : loop.head;
    out_.lines[loop.branch].target = out_.starts.size() - 1;
  }

  void lower_control(const Step& step) {
    switch (step.kind) {
      case Step::Kind::If:
        open_.push_back({.branch = branch(step.opcode), .diverges = step.diverges()});
        break;
      case Step::Kind::Else:
        if (step.diverges()) {
          land(std::exchange(open_.back().branch, kNoBranch));
        } else {
          const uint32_t to_else = std::exchange(open_.back().branch, branch(Opcode::s_branch));
          out_.lines[to_else].target = out_.starts.size() - 1;
        }
        break;
      case Step::Kind::Skip:
      case Step::Kind::Leave: open_.back().branch = branch(step.opcode); break;
      case Step::Kind::EndIf:
        // The next step sets EXEC. Until then it holds the arm's lanes, unless a guard has narrowed it.
        left_in_exec_ = narrowed_.whole.is_none() ? step.lanes : kAllLanes;
        if (open_.back().diverges) narrowed_ = {};
        land(open_.back().branch);
        open_.pop_back();
        break;
      case Step::Kind::Loop: open_.push_back({.head = begin_block()}); break;
      default: end_loop(open_.back()); open_.pop_back();
    }
  }

  const Chip& chip_;
  const Allocation& allocation_;
  const RegisterBudget& budget_;
  uint32_t first_spill_byte_;
  Program& out_;
  std::vector<Open> open_;
  uint32_t origin_ = 0;
  Lanes lanes_ = kAllLanes;         // of the present step
  Lanes left_in_exec_ = kAllLanes;  // by the branch that has just ended
  Narrowed narrowed_;
};

}  // namespace

Program lower_to_machine(VirtualProgram& program, const Allocation& allocation,
                         const RegisterBudget& budget) {
  const Chip& chip = *program.chip;
  KernelInfo& kernel = program.kernel;
  kernel.accumulation_registers = std::min(allocation.stack_words, budget.accumulators);
  const uint32_t private_bytes = kernel.scratch_bytes;
  kernel.scratch_bytes += 4 * (allocation.stack_words - kernel.accumulation_registers);
  kernel.spilled_scalars = allocation.lanes;
  kernel.spilled_vectors = allocation.stack_words;
  // The hardware fills some registers whether or not the kernel reads them.
  const bool has_scratch = kernel.scratch_bytes != 0;
  const uint32_t inputs = user_registers(kernel, chip) + group_id_registers(kernel, chip) +
                          (has_scratch && !chip.sets_up_scratch ? 1 : 0);
  const bool has_stack_base = has_scratch && needs_stack_base(kernel.scratch_bytes - 1, chip);
  kernel.scalar_registers = std::max(allocation.scalars + (has_stack_base ? 1 : 0), inputs);
  kernel.vector_registers = std::max(allocation.vectors + lane_registers(allocation, chip), 1U);

  if (std::ranges::any_of(program.steps, names_whole_pairs)) {
    kernel.scalar_registers += kernel.scalar_registers % 2;
    kernel.vector_registers += kernel.vector_registers % 2;
  }

  Program out = {.chip = &chip, .origins = std::move(program.origins)};
  Lowerer(allocation, budget, private_bytes, out).run(program.steps, kernel);
  return out;
}

}  // namespace heddle::amdgpu
