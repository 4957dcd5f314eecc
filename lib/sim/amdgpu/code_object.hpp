// Reads an AMDGPU code object: its ELF segments, kernel descriptors and metadata.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sim/amdgpu/chip.hpp"
#include "sim/amdgpu/simulator.hpp"

namespace heddle::sim::amdgpu {

/// A stretch of the image.
struct Extent {
  uint64_t start = 0;
  uint64_t end = 0;
};

/// The fields of the 64-byte kernel descriptor, unpacked.
struct Descriptor {
  uint32_t shared_bytes = 0;
  uint32_t scratch_bytes = 0;  // for each thread
  uint32_t kernarg_bytes = 0;
  uint32_t sgprs = 0, vgprs = 0, agprs = 0;
  uint32_t mode = 0;  // the first value of the MODE register
  uint32_t user_sgprs = 0;
  uint32_t user_sgpr_set = 0;                     // a bit for each UserSgpr
  uint32_t preload_start = 0, preload_count = 0;  // in words of the kernel's arguments
  uint32_t system_sgpr_set = 0;                   // a bit for each SystemSgpr
  uint32_t thread_id_axes = 1;
  bool dynamic_stack = false;
};

/// What the loader can put in the first scalar registers, in this order.
enum class UserSgpr : uint8_t {
  ScratchResource,
  Dispatch,
  Queue,
  Arguments,
  DispatchId,
  FlatScratch,
  ScratchSize
};
constexpr std::array<uint8_t, 7> kUserSgprWidths = {4, 2, 2, 2, 2, 2, 1};

/// What follows them, in this order.
enum class SystemSgpr : uint8_t { GroupX, GroupY, GroupZ, GroupInfo, ScratchOffset };

struct Kernel {
  const Chip* chip = nullptr;
  AmdgpuKernel summary;
  std::vector<AmdgpuArgument> hidden_arguments;
  std::optional<Dim3> required_threads;
  Descriptor descriptor;
  Extent code;     // from the entry on
  Extent segment;  // all the code around it, with the functions that it may call
};

/// Asks the loader to store, at `place`, the image's address plus `offset`.
struct Relocation {
  uint64_t place = 0;
  uint64_t offset = 0;
};

struct CodeObject {
  std::string image;  // the segments, at their addresses
  std::vector<Relocation> relocations;
  std::vector<Kernel> kernels;
};

/// Throws Error if it is malformed or not for a target that the simulator knows.
CodeObject read_code_object(std::string_view bytes, const std::string& file);

}  // namespace heddle::sim::amdgpu
