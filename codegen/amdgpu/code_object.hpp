// The ELF file that the HIP runtime loads.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "amdgpu/kernel_info.hpp"

namespace heddle::amdgpu {

// The instruction cache reads ahead, so the code is rounded up to a line and followed by more s_nop.
inline constexpr uint32_t kPaddingWord = 0xbf800000, kCacheLineBytes = 64, kPaddingWords = 256;

/// A version 5 code object that holds one kernel.
std::string write_code_object(const KernelInfo& kernel, const Chip& chip, std::span<const uint32_t> words);

}  // namespace heddle::amdgpu
