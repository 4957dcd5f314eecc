// What the loader and the hardware are told about a kernel: its descriptor and its metadata.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "amdgpu/chip.hpp"

namespace heddle::amdgpu {

struct ArgumentInfo {
  static constexpr std::string_view kByValue = "by_value", kPointer = "global_buffer";
  uint32_t offset = 0;
  uint32_t size = 0;
  std::string_view kind = kByValue;  // as the metadata names it
};

/// A module's variable, of which the code object holds a copy.
struct VariableInfo {
  std::string name;
  uint32_t alignment = 1;
  uint64_t bytes = 0;
  std::string contents;  // its first bytes; the rest are 0
};

// The instruction set cannot say that an LDS access is ordered, or that a wait is a fence. These two values
// of Origin::statement say it to the race checker.
inline constexpr uint32_t kRelaxedStatement = UINT32_MAX - 1, kFencingStatement = UINT32_MAX;

struct KernelInfo {
  std::string name;
  std::vector<ArgumentInfo> arguments;
  std::vector<VariableInfo> variables;
  uint32_t argument_bytes = 0;
  uint32_t threads = 0;                                     // in a workgroup, at most
  std::optional<std::array<uint32_t, 3>> required_threads;  // for a launcher that does not know the kernel
  uint32_t shared_bytes = 0;
  uint32_t scratch_bytes = 0;  // for each thread: its private memory, and then its spills
  uint32_t scalar_registers = 0;
  uint32_t vector_registers = 0;
  uint32_t accumulation_registers = 0;
  uint32_t spilled_scalars = 0;
  uint32_t spilled_vectors = 0;
  std::array<bool, 3> reads_group{};
  uint32_t last_thread_axis = 0;
};

/// A wave starts with its thread ids packed in v0, and these scalar registers filled:
/// - the user registers: the address of the arguments in s[0:1], and where the kernel must set up scratch
///   memory, its base in s[2:3];
/// - the workgroup ids that it asked for, unless the chip has them elsewhere;
/// - where it must set up scratch memory and has some, the wave's offset in it.
uint32_t user_registers(const KernelInfo& kernel, const Chip& chip);
uint32_t group_id_registers(const KernelInfo& kernel, const Chip& chip);

/// Vector and accumulation registers come out of one file.
uint32_t unified_registers(const KernelInfo& kernel);

inline constexpr uint32_t kDescriptorBytes = 64;

/// `entry_offset` is the distance from the descriptor to the first instruction.
std::string descriptor_bytes(const KernelInfo& kernel, const Chip& chip, uint64_t entry_offset);
std::string descriptor_directives(const KernelInfo& kernel, const Chip& chip);

std::string metadata_msgpack(const KernelInfo& kernel, const Chip& chip);
std::string metadata_yaml(const KernelInfo& kernel, const Chip& chip);

/// "amdgcn-amd-amdhsa--gfx942". XNACK and SRAM ECC stay unspecified, so the code loads on any such device.
std::string target_id(const Chip& chip);

}  // namespace heddle::amdgpu
