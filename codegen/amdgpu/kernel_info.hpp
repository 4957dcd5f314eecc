// What the loader and the hardware are told about a kernel: its descriptor and its metadata.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "amdgpu/chip.hpp"

namespace heddle::amdgpu {

struct ArgumentInfo {
  uint32_t offset = 0;
  uint32_t size = 0;
  bool is_pointer = false;
};

/// A wave starts with the address of the arguments in s[0:1], then each workgroup id that it asked for in
/// the following scalar registers, and with its thread ids packed in v0.
struct KernelInfo {
  static constexpr uint32_t kUserSgprs = 2;

  std::string name;
  std::vector<ArgumentInfo> arguments;
  uint32_t argument_bytes = 0;
  uint32_t threads = 0;  // in a workgroup
  uint32_t shared_bytes = 0;
  uint32_t scratch_bytes = 0;  // for each thread
  uint32_t scalar_registers = 0;
  uint32_t vector_registers = 0;
  uint32_t accumulation_registers = 0;
  uint32_t spilled_scalars = 0;
  uint32_t spilled_vectors = 0;
  std::array<bool, 3> reads_group{};
  uint32_t last_thread_axis = 0;
};

/// Vector and accumulation registers come out of one file.
uint32_t unified_registers(const KernelInfo& kernel);

inline constexpr uint32_t kDescriptorBytes = 64;

/// `entry_offset` is the distance from the descriptor to the first instruction.
std::string descriptor_bytes(const KernelInfo& kernel, const Chip& chip, uint64_t entry_offset);
std::string descriptor_directives(const KernelInfo& kernel);

std::string metadata_msgpack(const KernelInfo& kernel, const Chip& chip);
std::string metadata_yaml(const KernelInfo& kernel, const Chip& chip);

/// "amdgcn-amd-amdhsa--gfx942". XNACK and SRAM ECC stay unspecified, so the code loads on any such device.
std::string target_id(const Chip& chip);

}  // namespace heddle::amdgpu
