// Instructions to machine words and assembly text, and back from words.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "amdgpu/isa/instruction.hpp"

namespace heddle::amdgpu::isa {

/// Why the hardware has no such instruction (a misaligned tuple, two scalar sources, a literal in VOP3, an
/// offset out of range), or an empty string if it has.
std::string_view why_illegal(const Instruction& instruction, Generation generation);

/// Whether an instruction that is Vop1, Vop2 or Vopc on this generation takes the VOP3 form.
bool is_promoted(const Instruction& instruction, Generation generation);

inline constexpr unsigned kMaxWords = 4;

/// From 1 to kMaxWords.
unsigned size_in_words(const Instruction& instruction, Generation generation);

/// Appends the instruction's words. Throws InternalError if it is illegal.
void encode(const Instruction& instruction, std::vector<uint32_t>& words, Generation generation);

/// The instruction that `words` begins with, or nothing if it is cut short, illegal or not in the table.
std::optional<Instruction> decode(std::span<const uint32_t> words, Generation generation);

/// Text that llvm-mc assembles to the same words. A branch shows `label` if there is one.
std::string to_text(const Instruction& instruction, Generation generation, std::string_view label = {});

/// "v[4:7]", "vcc". The generation matters only to kFlatScratch, which is s[102:103] on RDNA.
std::string to_text(RegisterRange range, Generation generation = Generation::Gfx11);

}  // namespace heddle::amdgpu::isa
