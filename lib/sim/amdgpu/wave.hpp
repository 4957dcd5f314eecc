// The state of one wave.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <vector>

#include "sim/amdgpu/program.hpp"
#include "sim/amdgpu/waits.hpp"
#include "sim/workgroup.hpp"

namespace heddle::sim::amdgpu {

class Stragglers;

/// The words of a vector register. In a wave of 32 lanes the upper half is never active.
constexpr unsigned kLanes = 64;
constexpr uint64_t kAllLanes = ~uint64_t{0};

/// The set bits of a mask, for a range-based loop.
struct LanesOf {
  uint64_t mask;
  LanesOf begin() const { return *this; }
  static LanesOf end() { return {0}; }
  unsigned operator*() const { return std::countr_zero(mask); }
  void operator++() { mask &= mask - 1; }
  bool operator==(const LanesOf&) const = default;
};

/// What the waves of a launch have in common.
struct Machine {
  const Chip& chip;
  const Code& code;
  const Memory& memory;
  const Descriptor& descriptor;
  const Program& program;
  uint64_t image_address = 0;
  Extent arguments;  // with the dispatch packet
  uint32_t scratch_bytes = 0;

  bool foreign() const { return code.origins.empty() || code.is_imported; }
};

/// A word for each scalar register, by its operand code, then 64 for each vector register. So the second
/// register of a tuple follows the first.
class RegisterFile {
 public:
  explicit RegisterFile(unsigned end_code) : words_(offset({static_cast<uint16_t>(end_code)})) {}
  uint32_t* operator[](isa::Operand reg) { return &words_[offset(reg)]; }
  const uint32_t* operator[](isa::Operand reg) const { return &words_[offset(reg)]; }
  static unsigned width(isa::Operand reg) { return reg.is_vector() ? kLanes : 1; }

 private:
  static unsigned offset(isa::Operand reg) {
    return reg.code < 256 ? reg.code : 256 + (reg.code - 256) * kLanes;
  }
  std::vector<uint32_t> words_;
};

/// Bytes, and which of their bits are undefined.
struct ScratchMemory {
  std::vector<uint8_t> bytes, shadow;
};

struct Wave {
  enum class State : uint8_t { Running, AtBarrier, Ended };

  Wave(const Machine& owner, uint32_t place);
  /// Makes every register and all scratch memory undefined.
  void reset(Workgroup& workgroup, Stragglers& its_stragglers);
  /// Runs until the wave ends, reaches a barrier, or has used up its turn.
  void run();

  uint64_t pair(isa::Operand reg) const { return values[reg][0] | uint64_t{values[reg][1]} << 32; }
  void set_pair(isa::Operand reg, uint64_t bits) { std::memcpy(values[reg], &bits, sizeof bits); }
  /// A bit for each lane, in one scalar register or two.
  uint64_t mask(isa::Operand reg) const { return pair(reg) & all_lanes; }
  void set_mask(isa::Operand reg, uint64_t bits) { set_scalar(reg, bits, lanes / 32); }
  void set_scalar(isa::Operand reg, uint64_t bits, unsigned registers) {
    if (reg == isa::kNull) return;
    if (registers == 2) return set_pair(reg, bits);
    *values[reg] = static_cast<uint32_t>(bits);
  }
  uint64_t exec() const { return mask(isa::kExec); }
  /// A source that is the same in every lane.
  uint64_t uniform(const Step& step, unsigned source) const {
    const isa::Operand operand = step.in.src[source];
    if (operand.is_scalar() && operand != isa::kNull) {
      const isa::Type type = step.row->src[source];
      return type == isa::Type::Mask     ? mask(operand)
             : isa::registers(type) == 2 ? pair(operand)
                                         : *values[operand];
    }
    if (operand == isa::kScc) return *values[operand];
    if (operand == isa::kVccz || operand == isa::kExecz)
      return mask(operand == isa::kVccz ? isa::kVcc : isa::kExec) == 0 ? 1 : 0;
    return step.constants[source];
  }

  /// Marks some lanes of a vector register, or all of a scalar one, as defined.
  void define(isa::Operand reg, uint64_t which) {
    if (undefined[reg.code] == 0) return;
    if (!reg.is_vector()) which = 1;
    for (const unsigned lane : LanesOf{undefined[reg.code] & which}) shadows[reg][lane] = 0;
    undefined[reg.code] = reg.is_vector() ? undefined[reg.code] & ~which : 0;
  }
  /// Brings `undefined` up to date with the register's shadow.
  void summarize(isa::Operand reg);

  /// Where the wave's scratch memory lies, from kScratchBacking. It is never zero, so that code must add it.
  uint32_t scratch_offset() const {
    return (index + 1) * ((machine.scratch_bytes * lanes / 1024 + 1) * 1024);
  }
  /// Orders the wave's accesses, as far as the crossing says and its waits allow.
  void fence(Crossing crossing, uint64_t which);

  Actor actor(unsigned lane, bool atomic = false) const { return {first_thread + lane, site, atomic}; }
  unsigned first_lane() const { return exec() == 0 ? 0 : std::countr_zero(exec()); }
  [[noreturn]] void fault(std::string_view what) const { group->fault(actor(first_lane()), what); }
  /// For what silicon tolerates: a warning in another compiler's code, and else a fault.
  void complain(std::string_view what, unsigned lane) const;
  void complain(std::string_view what) const { complain(what, first_lane()); }
  /// Throws Error for an instruction that the simulator cannot execute.
  [[noreturn]] void refuse(std::string_view why) const;
  void check_declared(const Step& step) const;

  const Machine& machine;
  Workgroup* group = nullptr;
  Stragglers* stragglers = nullptr;
  uint32_t index;  // in the workgroup
  uint32_t lanes;
  uint64_t all_lanes;
  uint32_t first_thread;
  State state = State::Running;
  uint32_t site = 0;  // the step in progress
  uint32_t next = 0;
  uint32_t mode = 0;           // the MODE register
  bool indexing = false;       // between s_set_gpr_idx_on and s_set_gpr_idx_off
  bool has_signalled = false;  // between s_barrier_signal and s_barrier_wait
  uint64_t clock = 0;

  RegisterFile values;
  RegisterFile shadows;  // the undefined bits
  /// The lanes that have any undefined bit; all of them for a scalar register that has one.
  std::array<uint64_t, isa::Operand::kEnd> undefined{};
  ScratchMemory scratch;  // lane after lane
  Waits waits;
  Waits::Progress finished_at_barrier{};
  Footprint footprint;  // of the step in progress

 private:
  void execute(const Step& step);
  void execute_indexed(const Step& step);
  uint64_t undefined_lanes(const isa::RegisterList& list, bool vectors_only) const;
};

}  // namespace heddle::sim::amdgpu
