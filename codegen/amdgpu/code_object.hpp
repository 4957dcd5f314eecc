// The ELF file that the HIP runtime loads.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "amdgpu/kernel_info.hpp"

namespace heddle::amdgpu {

/// In bytes from the start of the code. Variables that have contents come first, and then those that are
/// zeros.
struct VariableLayout {
  std::vector<uint64_t> offsets;
  uint64_t data = 0, data_end = 0;
  uint64_t zeros = 0, zeros_end = 0;
};
VariableLayout lay_out_variables(const KernelInfo& kernel, const Chip& chip, uint64_t code_words);
/// Of both sections of variables.
uint32_t variable_alignment(const KernelInfo& kernel);
/// Code with variables starts a page, so that a linker puts them at the same distance from it.
uint32_t code_alignment(const KernelInfo& kernel);

/// A version 5 code object that holds one kernel.
std::string write_code_object(const KernelInfo& kernel, const Chip& chip, std::span<const uint32_t> words);

}  // namespace heddle::amdgpu
