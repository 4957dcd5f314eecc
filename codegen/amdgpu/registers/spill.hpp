// Moves values out of registers.
#pragma once

#include <span>

#include "amdgpu/registers/liveness.hpp"

namespace heddle::amdgpu {

/// For each leading temporary, how often its group is read or written, with loops counting several times.
std::vector<float> spill_costs(const VirtualProgram& program, std::span<const Life> lives);

/// Gives each group led by one of `victims` a home in lanes or on the stack. Every step that touched it gets
/// short-lived temporaries instead, and copies between those and the home. Leaves `liveness` out of date.
void spill(VirtualProgram& program, Liveness& liveness, std::span<const uint32_t> victims);

/// Moves the variables that matrix instructions update to the first words of the stack, while `words` last.
/// Those are accumulation registers, which a matrix instruction uses where they are. Returns whether it moved
/// any, and then leaves `liveness` out of date.
bool move_sums_to_accumulators(VirtualProgram& program, Liveness& liveness, uint32_t words);

}  // namespace heddle::amdgpu
