// On CDNA, some pairs of instructions need wait states between them: each instruction in between gives one,
// and `s_nop n` gives n + 1. An instruction leaves behind guards, each of which says that some registers must
// not be touched in some way for so many more states. The next instructions are padded until the guards that
// they would break have run out. Where paths join, the guards of both hold, and loops repeat until no block's
// entry changes. The rules cover the instructions that selection emits; there is no v_cmpx, SDWA or dot
// product among them.
//
// After a page fault the hardware may replay a run of adjacent memory instructions, a clause. So no member
// may overwrite a source of the clause, and no store may follow a load. One nop ends the clause.
#include <algorithm>

#include "amdgpu/machine.hpp"

namespace heddle::amdgpu {
namespace {

using isa::Opcode;
using isa::RegisterRange;

/// The ways in which an instruction touches a register.
enum Touch : uint16_t {
  ValuReads = 1 << 0,
  OrdinaryValuReads = 1 << 1,  // not a transcendental
  ValuWrites = 1 << 2,
  VmemReads = 1 << 3,
  ReadlaneReads = 1 << 4,
  SelectsLane = 1 << 5,
  DivFmasReads = 1 << 6,
  DppTouches = 1 << 7,
  MatrixReads = 1 << 8,
  MatrixAccumulates = 1 << 9,
  OtherwiseUses = 1 << 10,  // anything but a matrix instruction's accumulator or result
  OtherwiseWrites = 1 << 11,
  MemoryOrDoubleFmaReads = 1 << 12,
};

constexpr RegisterRange kEveryVector = {isa::vgpr(0), isa::Operand::kEnd - isa::Operand::kFirstVgpr};

struct Guard {
  RegisterRange registers;
  uint16_t forbidden;
  int16_t states;
  uint32_t line;
};

struct Clause {
  bool scalar = false;
  std::vector<RegisterRange> reads, writes;

  void clear() {
    reads.clear();
    writes.clear();
  }
};

struct Recent {
  std::vector<Guard> guards;

  bool merge(const Recent& other) {
    bool changed = false;
    for (const Guard& guard : other.guards) {
      const auto known = std::find_if(guards.begin(), guards.end(), [&](const Guard& g) {
        return g.line == guard.line && g.forbidden == guard.forbidden &&
               g.registers.first == guard.registers.first;
      });
      if (known != guards.end() && known->states >= guard.states) continue;
      changed = true;
      if (known == guards.end()) {
        guards.push_back(guard);
      } else {
        known->states = guard.states;
      }
    }
    return changed;
  }

  void pass(int states) {
    auto kept = guards.begin();
    for (Guard guard : guards) {
      guard.states = static_cast<int16_t>(guard.states - states);
      *kept = guard;
      kept += guard.states > 0 ? 1 : 0;
    }
    guards.erase(kept, guards.end());
  }
};

bool any_overlap(const std::vector<RegisterRange>& ranges, RegisterRange range) {
  return std::any_of(ranges.begin(), ranges.end(), [&](RegisterRange r) { return r.overlaps(range); });
}

class Padder {
 public:
  explicit Padder(Program& program)
      : program_(program), generation_(program.generation()), rules_(program.chip->wait_states) {}

  void run() {
    end_clauses();
    insert_at_fixed_point<Recent>(program_, [&](auto&... arguments) { visit(arguments...); });
  }

 private:
  /// A branch ends a clause, so only the order of the lines matters.
  void end_clauses() {
    Clause clause;
    std::vector<Insertion> nops;
    for (uint32_t index = 0; index < program_.lines.size(); ++index) {
      const isa::Instruction& instruction = program_.lines[index].instruction;
      const isa::OpcodeInfo& info = isa::info(instruction.opcode);
      const bool scalar = info.format == isa::Format::Smem;
      if ((!scalar && !info.is_vmem()) || scalar != clause.scalar) clause.clear();
      if (!scalar && !info.is_vmem()) continue;
      clause.scalar = scalar;
      const bool follows_a_load = !clause.writes.empty();
      const auto join = [&] {
        for (const RegisterRange range : isa::reads(instruction, generation_)) clause.reads.push_back(range);
        for (const RegisterRange range : isa::writes(instruction, generation_))
          clause.writes.push_back(range);
      };
      join();
      if (!follows_a_load) continue;
      const auto overwrites_source = [&](RegisterRange range) { return any_overlap(clause.reads, range); };
      if (info.access == isa::Access::Load &&
          std::none_of(clause.writes.begin(), clause.writes.end(), overwrites_source)) {
        continue;
      }
      nops.push_back({index, nop(index, 1, {.kind = Reason::Kind::Clause})});
      clause.clear();
      join();
    }
    insert_lines(program_, nops);
  }

  Line nop(uint32_t before, int states, Reason reason) const {
    return {.instruction = {.opcode = Opcode::s_nop, .immediate = states - 1},
            .origin = program_.lines[before].origin,
            .reasons = {reason}};
  }

  void visit(uint32_t block, Recent& recent, std::vector<Insertion>& found) {
    constexpr int kMostInOneNop = 8;
    for (uint32_t index = program_.starts[block]; index < program_.starts[block + 1]; ++index) {
      const isa::Instruction& instruction = program_.lines[index].instruction;
      const isa::OpcodeInfo& info = isa::info(instruction.opcode);
      if (info.is_salu() || info.format == isa::Format::Smem) {
        recent.pass(instruction.opcode == Opcode::s_nop ? instruction.immediate + 1 : 1);
        if (instruction.dst == isa::kM0)
          recent.guards.push_back({{isa::kM0, 1}, VmemReads, rules_.m0_to_lds_load, index});
        continue;
      }
      const isa::RegisterList writes = isa::writes(instruction, generation_);
      int states = 0;
      if (const Guard* guard = strictest_broken(recent, instruction, writes)) {
        const Line& earlier = program_.lines[guard->line];
        const Reason reason = {Reason::Kind::Hazard, earlier.instruction.opcode, guard->registers,
                               earlier.origin};
        states = guard->states;
        for (int left = states; left > 0; left -= kMostInOneNop) {
          found.push_back({index, nop(index, std::min(left, kMostInOneNop), reason)});
        }
      }
      recent.pass(states + 1);
      leave_guards(recent, index, writes);
    }
  }

  const Guard* strictest_broken(const Recent& recent, const isa::Instruction& instruction,
                                const isa::RegisterList& writes) const {
    if (recent.guards.empty()) return nullptr;
    const isa::OpcodeInfo& info = isa::info(instruction.opcode);
    const Guard* strictest = nullptr;
    const auto touch = [&](RegisterRange range, unsigned how) {
      for (const Guard& guard : recent.guards) {
        if ((guard.forbidden & how) == 0 || !guard.registers.overlaps(range)) continue;
        if (guard.forbidden == MatrixAccumulates && forwards_accumulator(guard, instruction)) continue;
        if (strictest == nullptr || guard.states > strictest->states) strictest = &guard;
      }
    };
    if (info.is_mfma()) {
      for (unsigned source = 0; source < instruction.src.size(); ++source) {
        if (!instruction.src[source].is_register()) continue;
        touch({instruction.src[source],
               static_cast<uint16_t>(isa::source_registers(instruction, source, generation_))},
              MatrixReads | (source == 2 ? MatrixAccumulates : OtherwiseUses));
      }
      for (const RegisterRange range : writes) touch(range, MatrixAccumulates | ValuWrites);
      return strictest;
    }

    const Opcode opcode = instruction.opcode;
    unsigned reading = OtherwiseUses, writing = OtherwiseUses | OtherwiseWrites;
    if (info.is_vmem()) reading |= VmemReads;
    if (!info.is_valu() || opcode == Opcode::v_fma_f64) reading |= MemoryOrDoubleFmaReads;
    if (info.is_valu()) {
      reading |= info.has(isa::kTranscendental) ? ValuReads : ValuReads | OrdinaryValuReads;
      writing |= ValuWrites;
    }
    if (opcode == Opcode::v_readlane_b32 || opcode == Opcode::v_readfirstlane_b32) reading |= ReadlaneReads;
    if (instruction.encoding == isa::Encoding::Dpp) {
      reading |= DppTouches;
      writing |= DppTouches;
    }
    for (const RegisterRange range : isa::reads(instruction, generation_)) touch(range, reading);
    for (const RegisterRange range : writes) touch(range, writing);
    if (opcode == Opcode::v_readlane_b32 || opcode == Opcode::v_writelane_b32)
      touch({instruction.src[1], 1}, SelectsLane);
    if (info.has(isa::kReadsVcc)) touch({isa::kVcc, 2}, DivFmasReads);
    return strictest;
  }

  int passes_of(const isa::Instruction& instruction) const {
    return static_cast<int>(isa::matrix_passes(instruction.opcode, generation_,
                                               isa::MatrixFormat{instruction.cbsz},
                                               isa::MatrixFormat{instruction.blgp}));
  }

  /// A matrix instruction hands its result straight to the next of its kind that accumulates in place.
  bool forwards_accumulator(const Guard& guard, const isa::Instruction& next) const {
    const isa::Instruction& earlier = program_.lines[guard.line].instruction;
    return earlier.opcode == next.opcode && earlier.dst == next.src[2] && earlier.dst == next.dst &&
           passes_of(next) > 2;
  }

  void leave_guards(Recent& recent, uint32_t index, const isa::RegisterList& writes) const {
    const isa::Instruction& instruction = program_.lines[index].instruction;
    const isa::OpcodeInfo& info = isa::info(instruction.opcode);
    const auto guard = [&](RegisterRange range, unsigned forbidden, int states) {
      if (states <= 0) return;
      Guard& added = recent.guards.emplace_back();
      added.registers = range;
      added.forbidden = static_cast<uint16_t>(forbidden);
      added.states = static_cast<int16_t>(states);
      added.line = index;
    };
    if (info.is_vmem() && info.access != isa::Access::Load) {
      const auto width = static_cast<uint16_t>(isa::source_registers(instruction, 1, generation_));
      if (width > 2) guard({instruction.src[1], width}, ValuWrites, rules_.wide_store_to_overwrite);
    }
    for (const RegisterRange range : writes) {
      if (range.first.is_vector()) guard(range, DppTouches, rules_.vector_result_to_dpp);
      if (info.is_mfma()) {
        const MatrixWaitStates& after = rules_.after(info.matrix);
        const int passes = passes_of(instruction);
        guard(range, OtherwiseUses, passes + after.to_use);
        guard(range, MatrixAccumulates, passes + after.to_accumulator);
        if (after.to_accumulator_overwrite && instruction.src[2].is_register())
          guard({instruction.src[2], range.count}, OtherwiseWrites, passes + *after.to_accumulator_overwrite);
        if (info.matrix.input == isa::Element::F64)
          guard(kEveryVector, MemoryOrDoubleFmaReads, rules_.f64_matrix_to_fma_or_memory);
      } else if (info.is_valu() && range.first.is_vector()) {
        guard(range, MatrixReads, rules_.vector_result_to_matrix);
        guard(range, ReadlaneReads, rules_.vector_result_to_readlane);
        if (info.format == isa::Format::Vop3p)
          guard(range, ValuReads | ValuWrites, rules_.partial_result_to_valu);
        if (info.has(isa::kTranscendental)) guard(range, OrdinaryValuReads, rules_.transcendental_to_valu);
      } else if (info.is_valu()) {
        guard(range, VmemReads, rules_.scalar_result_to_memory);
        guard(range, ValuReads, rules_.scalar_result_to_valu);
        guard(range, SelectsLane, rules_.scalar_result_to_lane_select);
        if (range.overlaps({isa::kVcc, 2})) guard(range, DivFmasReads, rules_.vcc_to_div_fmas);
      }
    }
  }

  Program& program_;
  isa::Generation generation_;
  const WaitStates& rules_;
};

}  // namespace

void insert_hazard_padding(Program& program) { Padder(program).run(); }

}  // namespace heddle::amdgpu
