// The passes that linearize runs over its instructions, in order.
#pragma once

#include <vector>

#include "linear.hpp"

namespace heddle::linear {

/// A stretch of instructions that the same lanes run: the body, a branch, or a loop's part before or after
/// its LeaveUnless.
struct Region {
  uint32_t parent = 0;
  /// The positions of the instructions that open and close it. Both parts of a loop span the whole loop.
  uint32_t begin = 0;
  uint32_t end = 0;
  uint32_t decision = 0;  // the position of its If or its LeaveUnless
  bool is_loop = false;
};

struct Regions {
  explicit Regions(const Program& program);

  /// How long a value must last for one use: to the use, or to the end of a loop that was entered since the
  /// value was defined.
  uint32_t needed_until(uint32_t definition, uint32_t use) const {
    for (uint32_t r = holds[use]; all[r].begin > definition; r = all[r].parent) {
      if (all[r].is_loop) use = all[r].end;
    }
    return use;
  }

  std::vector<Region> all;      // the body first, and each before those inside it
  std::vector<uint32_t> holds;  // for each instruction, the region that runs it
};

/// Removes the copies from and to variables that are not needed, and the registers that go with them. Sets
/// Register::uses.
void coalesce(Program& program);

/// Sets Register::uniform.
void mark_uniform(Program& program);

}  // namespace heddle::linear
