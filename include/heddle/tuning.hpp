// Choices that change a kernel's speed, and never its results.
#pragma once

#include <cstdint>

namespace heddle {

struct Tuning {
  static constexpr uint32_t kAuto = 0;
  static constexpr uint32_t kMaxStages = 8;
  static constexpr uint32_t kMaxBand = 1024;

  /// How many trips' tiles a loop of products has in use or on their way. 1 leaves loops as they are. A loop
  /// gets fewer where shared memory has no room.
  uint32_t stages = kAuto;
  /// Workgroups sweep the grid in bands of this many rows, rounded down to a power of two, so that those
  /// which run together share tiles in the L2 cache. 1 leaves the hardware's order.
  uint32_t band = kAuto;
  /// On sm_90, the tensor memory accelerator copies the tiles that it can.
  bool tma = false;
  /// On gfx942, the tiles that can go straight to shared memory do. That saves registers, and costs
  /// instructions and a second buffer. On gfx950, whose direct loads are wide, they always do.
  bool direct = false;

  bool operator==(const Tuning&) const = default;
};

}  // namespace heddle
