// What a kernel asks of the loader and the hardware, and how it finds that when a wave starts.
#pragma once

#include <array>

#include "amdgpu/select/emitter.hpp"
#include "linear.hpp"

namespace heddle::amdgpu {

/// All but the counts of registers, and the scratch memory that spills will take.
KernelInfo describe_kernel(const linear::Program& program);

class Inputs {
 public:
  /// Copies what the hardware hands over into ordinary temporaries, so it must come before any other step.
  Inputs(const linear::Program& program, const KernelInfo& kernel, Emitter& emitter);

  const Value& arguments_address() const { return arguments_address_; }
  Value thread_id(uint32_t axis);
  Value group_id(uint32_t axis);
  Value address_of(uint32_t symbol);

 private:
  const linear::Program& program_;
  const KernelInfo& kernel_;
  Emitter& e_;
  Value arguments_address_;
  Value thread_ids_;
  std::array<Value, 3> group_ids_;
};

}  // namespace heddle::amdgpu
