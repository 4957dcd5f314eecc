// Branches and loops. One on a uniform condition is a scalar branch. Any other saves EXEC, narrows it, and
// restores it at the end.
#pragma once

#include <span>
#include <vector>

#include "amdgpu/select/emitter.hpp"
#include "linear.hpp"

namespace heddle::amdgpu {

/// A position is the index of a linear instruction.
class Branches {
 public:
  Branches(const linear::Program& program, Emitter& emitter);

  /// Whether a workgroup's barrier lies where only some lanes of a wave may go.
  bool may_split_barrier() const;
  /// Where the outermost loop around a position begins, or else that position.
  uint32_t start_of_loops_around(uint32_t position) const;

  // The rest follow the walk over the program.

  /// Whether a divergent region is open, and the positions from `first` to `last` reach outside it.
  bool diverge_within(uint32_t first, uint32_t last) const;

  /// The copies that make up the next If's Else, if they are to be done before the If.
  std::span<const linear::Instruction> presets() const;
  void begin_if(const Value& condition);
  /// Gives the number of instructions to pass over: those that were presets.
  uint32_t begin_else();
  void begin_loop();
  void leave_unless(const Value& condition);
  void end(Step::Kind kind);

 private:
  /// An If or a Loop, by the positions of its ends.
  struct Region {
    uint32_t begin = 0;
    uint32_t end = 0;
    uint32_t otherwise = 0;  // its Else, if it has one
    bool diverges = false;
    bool has_barrier = false;
    bool has_preset = false;  // its Else is done before it
    Lanes lanes = kAllLanes;  // of the arm that is open
    Value saved_exec;
  };

  bool may_preset(const Region& region) const;
  bool is_replaced_in_first_arm(const Region& region, uint32_t variable) const;
  Region& open_next();
  Region& innermost() { return regions_[open_.back()]; }
  isa::Opcode branch_unless(const Value& uniform_condition);
  Value narrow_exec(const Value& condition);

  const linear::Program& program_;
  Emitter& e_;
  std::vector<Region> regions_;  // in the order of their beginnings
  std::vector<uint32_t> open_;
  uint32_t next_ = 0;
};

}  // namespace heddle::amdgpu
