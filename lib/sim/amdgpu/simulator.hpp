// The AMDGPU simulator.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "heddle/code.hpp"
#include "sim/launch.hpp"
#include "sim/memory.hpp"

namespace heddle::sim {

struct AmdgpuArgument {
  std::string name;     // often empty
  std::string kind;     // the metadata's value_kind: "global_buffer", "by_value"
  uint32_t offset = 0;  // in Launch::arguments
  uint32_t size = 0;
};

struct AmdgpuKernel {
  std::string name;
  std::string target;                     // "gfx942"
  std::vector<AmdgpuArgument> arguments;  // without the hidden ones, which the simulator fills in
  uint32_t argument_bytes = 0;            // up to the end of the last of `arguments`
  uint32_t max_threads = 0;
  uint32_t shared_bytes = 0;
};

/// The kernels of a code object. `file` names it in messages. Throws Error if it is malformed.
std::vector<AmdgpuKernel> list_amdgpu_kernels(std::string_view bytes, const std::string& file);

/// Runs the kernel `code.entry`. Throws Error for a code object or a launch that the runtime would refuse, or
/// an instruction that the simulator does not know, and Fault for what the kernel does wrong. Code without
/// origins counts as another compiler's.
Result run_amdgpu(const Code& code, Memory& memory, const Launch& launch);

}  // namespace heddle::sim
