// A program of machine instructions with physical registers, and the passes that finish it.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "amdgpu/isa/instruction.hpp"
#include "amdgpu/kernel_info.hpp"
#include "heddle/code.hpp"

namespace heddle::amdgpu {

/// Why a wait or a nop is there.
struct Reason {
  enum class Kind : uint8_t {
    None,
    Reads,
    Overwrites,
    Lds,
    Hazard,
    LateScalar,
    Clause,
    Order,
    Overtakes,
    Early
  };
  Kind kind = Kind::None;
  isa::Opcode earlier = isa::Opcode::s_nop;  // the instruction that is waited for
  isa::RegisterRange registers;
  uint32_t origin = 0;  // of `earlier`
};

struct Line {
  isa::Instruction instruction;
  uint32_t origin = 0;  // in Program::origins
  uint32_t target = 0;  // a branch's block, or the variable that `adds_variable` means
  /// Adds the distance to a variable onto what the s_getpc_b64 before it gave.
  bool adds_variable = false;
  uint8_t bytes_after_pc = 0;  // between those two
  std::array<Reason, 2> reasons;
};

/// Block b is the lines from starts[b] up to starts[b + 1]. Only a block's last line may branch, and the
/// last block ends the program.
struct Program {
  const Chip* chip = nullptr;
  std::vector<Line> lines;
  std::vector<uint32_t> starts;
  std::vector<Origin> origins = {Origin{}};  // with no positions; the first stands for no source

  isa::Generation generation() const { return chip->generation; }
  uint32_t blocks() const { return starts.size() - 1; }
};

/// A line that goes before lines[before], in the same block.
struct Insertion {
  uint32_t before = 0;
  Line line;
  uint32_t ends_block = UINT32_MAX;  // or in this earlier one, which ends there
};

/// `insertions` are in order.
void insert_lines(Program& program, std::span<const Insertion> insertions);

/// Carries a state forward through the blocks until the state at each block's entry covers every path.
/// `visit(block, state, insertions)` turns a block's entry state into its exit state and appends the lines
/// that the block needs; those of its last visit go in. `State::merge(other)` widens a state and tells
/// whether that changed it.
template <class State, class Visit>
void insert_at_fixed_point(Program& program, Visit visit) {
  std::vector<Insertion> found;
  std::vector<std::pair<uint32_t, uint32_t>> found_for(program.blocks());
  std::vector<State> entries(program.blocks() + 1);
  std::vector<bool> stale(program.blocks() + 1, true);
  State state;
  for (uint32_t block = 0; block < program.blocks();) {
    uint32_t next = block + 1;
    if (stale[block]) {
      stale[block] = false;
      state = entries[block];
      found_for[block].first = found.size();
      visit(block, state, found);
      found_for[block].second = found.size();
      const auto flow_to = [&](uint32_t successor) {
        if (!entries[successor].merge(state)) return;
        stale[successor] = true;
        if (successor <= block) next = successor;
      };
      const bool empty = program.starts[block] == program.starts[block + 1];
      const Line* last = empty ? nullptr : &program.lines[program.starts[block + 1] - 1];
      const isa::Opcode opcode = empty ? isa::Opcode::s_nop : last->instruction.opcode;
      if (opcode != isa::Opcode::s_branch && opcode != isa::Opcode::s_endpgm) flow_to(block + 1);
      if (!empty && isa::info(opcode).has(isa::kBranch)) flow_to(last->target);
    }
    block = next;
  }
  std::vector<Insertion> insertions;
  for (const auto& [first, last] : found_for) {
    insertions.insert(insertions.end(), found.begin() + first, found.begin() + last);
  }
  insert_lines(program, insertions);
}

/// Puts a wait, with the highest counts that are safe, wherever a load's result is touched or a
/// barrier is reached too early.
void insert_waits(Program& program);

/// Puts s_nop between instructions that CDNA does not keep apart by itself.
void insert_hazard_padding(Program& program);

/// Puts s_wait_alu or v_nop between those that RDNA does not.
void insert_alu_waits(Program& program);

/// Sets each branch's distance. One that is too far for 16 bits gets there in several hops.
void resolve_branches(Program& program);

/// Sets the distances to the variables, once the code has its final length.
void resolve_variables(Program& program, const KernelInfo& kernel);

struct Encoded {
  std::vector<uint32_t> words;
  std::vector<Origin> origins;
};
Encoded encode(const Program& program);

/// Text that llvm-mc and ld.lld turn into the same code, descriptor and metadata as write_code_object().
std::string print_assembly(const Program& program, const KernelInfo& kernel);

}  // namespace heddle::amdgpu
