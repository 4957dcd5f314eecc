// Bool variables, or flags. Each is one mask for the whole wave, so a write by some lanes may have to keep
// the bits of the others.
#pragma once

#include <vector>

#include "amdgpu/select/branches.hpp"
#include "amdgpu/select/emitter.hpp"
#include "linear.hpp"

namespace heddle::amdgpu {

/// A flag is named by its linear register.
class Flags {
 public:
  Flags(const linear::Program& program, const Branches& branches, Emitter& emitter);

  /// Those that must start as zeros.
  std::vector<uint32_t> to_clear() const;
  /// Writes the active lanes' bits, for the instruction at `position`.
  void assign(uint32_t flag, const Value& home, const Value& value, uint32_t position);

 private:
  /// Where a flag is mentioned.
  struct Uses {
    uint32_t first = UINT32_MAX;
    uint32_t last = 0;
    uint32_t block = 0;       // of the first mention
    uint32_t cleared_at = 0;  // if the latest write so far made the whole mask zero
  };

  void survey();
  bool is_still_clear(const Uses& uses, uint32_t position) const;

  const linear::Program& program_;
  const Branches& branches_;
  Emitter& e_;
  std::vector<Uses> uses_;            // by register; empty if there are no flags
  std::vector<uint32_t> block_ends_;  // of the kernel, each branch and each loop
};

}  // namespace heddle::amdgpu
