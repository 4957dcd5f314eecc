// A kernel's instructions, decoded once for the whole launch.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "amdgpu/isa/instruction.hpp"
#include "sim/amdgpu/code_object.hpp"

namespace heddle::sim::amdgpu {

struct Step;
struct Wave;
struct LaneFrame;

using Handler = void (*)(Wave&, const Step&);
using LaneKernel = void (*)(LaneFrame&);

/// How undefined bits get from an instruction's inputs to its outputs.
enum class Flow : uint8_t {
  Lanewise,  // within each active lane
  Whole,     // scalar, or between any lanes
  Memory,    // the handler sees to it
  Control,   // every input must be defined
};

// Where flat addresses find LDS and scratch. Global memory lies below both.
constexpr uint64_t kSharedAperture = uint64_t{1} << 48, kScratchAperture = uint64_t{2} << 48;

// Where a chip does not set up scratch, the kernel is given this address for it, and a swizzled buffer there
// that adds the lane to its index. No allocation lies so high.
constexpr uint64_t kScratchBacking = uint64_t{3} << 46, kSwizzledBuffer = uint64_t{1} << 63;
constexpr uint64_t kScratchResourceTop = 0x00ea4facffffffff;

struct Step {
  Handler run = nullptr;
  LaneKernel kernel = nullptr;  // of a vector ALU instruction
  const isa::OpcodeInfo* row = nullptr;
  isa::Instruction in;
  isa::RegisterList inputs, outputs;
  std::array<uint64_t, isa::kMaxSources> constants{};  // of the sources that are constant
  uint32_t address = 0;                                // in the image
  uint32_t target = 0;                                 // the step that a branch goes to
  uint32_t statement = 0;                              // see Origin
  isa::Generation generation{};
  Flow flow = Flow::Whole;
  bool coherent = false;         // a load or store that counts as atomic
  bool fences = false;           // a wait that stands for a fence
  bool indexes = false;          // M0 offsets one of its registers
  uint8_t cost = 1;              // in Counters::instructions
  std::vector<Step> operations;  // the two of a dual instruction
};

/// Picks the handler, and lists the registers.
Step prepare(const isa::Instruction& instruction, isa::Generation generation);

/// The first register of the step that the descriptor does not give the wave, or an empty range.
isa::RegisterRange undeclared_register(const Step& step, const Descriptor& descriptor);

class Program {
 public:
  Program(const std::string& image, const Kernel& kernel);

  /// The last step stands for every address that holds no instruction.
  const std::vector<Step>& steps() const { return steps_; }
  uint32_t step_at(uint64_t address) const;
  /// Marks the accesses and waits that the origins call ordered.
  void note_orders(const Code& code);
  /// The instruction and its distance from the entry.
  std::string describe(uint32_t step) const;

 private:
  void decode(Extent extent);

  const std::string& image_;
  const Kernel& kernel_;
  std::vector<Step> steps_;
};

}  // namespace heddle::sim::amdgpu
