// Register allocation.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "amdgpu/chip.hpp"
#include "amdgpu/registers/liveness.hpp"
#include "amdgpu/virtual.hpp"
#include "rounding.hpp"

namespace heddle::amdgpu {

/// What one wave may use, given that its whole workgroup must fit a compute unit. The allocator needs at
/// least 28 scalar and 28 vector registers.
struct RegisterBudget {
  uint32_t scalars = 0;
  uint32_t vectors = 0;
  uint32_t accumulators = 0;  // a multiple of 64; they serve as the first words of the stack
};
RegisterBudget register_budget(const Chip& chip, uint32_t threads);

struct Allocation {
  std::vector<Life> lives;       // by slot
  std::vector<uint32_t> places;  // by slot: its register, lane or stack word
  uint32_t scalars = 0;
  uint32_t vectors = 0;
  uint32_t lanes = 0;
  uint32_t stack_words = 0;
};

/// The vector registers that hold spilled scalars. They come after the others.
inline uint32_t lane_registers(const Allocation& allocation, const Chip& chip) {
  return divide_up(allocation.lanes, chip.wave_size());
}

/// Adds spill code to the program where it must. It leaves room within the budget for the vector registers
/// that hold the lanes, and for one scalar register to address the stack. Gives nothing if even that is too
/// much.
std::optional<Allocation> allocate_registers(VirtualProgram& program, const RegisterBudget& budget);

/// For lives that are known already.
std::optional<Allocation> allocate_without_spilling(const VirtualProgram& program, std::vector<Life> lives,
                                                    const RegisterBudget& budget);

/// The most of `budget` with which as many waves fit a compute unit as with this allocation.
RegisterBudget budget_at_same_occupancy(const Chip& chip, const KernelInfo& kernel,
                                        const Allocation& allocation, const RegisterBudget& budget);

/// Throws InternalError unless every step, on every path, finds its operands in their places. It shares no
/// code with the allocator, and is much slower.
void validate_allocation(const VirtualProgram& program, const Allocation& allocation,
                         const RegisterBudget& budget);

}  // namespace heddle::amdgpu
