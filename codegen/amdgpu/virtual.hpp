// Machine instructions on virtual registers, with control flow still structured: what selection makes and
// register allocation takes.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "amdgpu/isa/instruction.hpp"
#include "amdgpu/kernel_info.hpp"
#include "heddle/code.hpp"

namespace heddle::amdgpu {

/// From Scalar on, these are the banks that the allocator fills. Spilled scalars live in lanes of vector
/// registers, and spilled vectors on the stack.
enum class Storage : uint8_t { None, Constant, Fixed, Scalar, Vector, Lane, Stack };

/// One 32-bit virtual register.
using Slot = uint32_t;

/// An operand: a constant, a named register such as VCC, or consecutive slots of one temporary. A bool is a
/// mask of one or two scalar slots, whose bits for inactive lanes mean nothing. A value of 8 or 16 bits lies
/// in the low bits of a slot, under whatever `bits` and `signed_bits` allow.
struct Value {
  uint64_t payload = 0;  // the bits, the operand code, or the first slot
  Storage storage = Storage::None;
  uint8_t size = 0;          // in slots
  uint8_t bits = 64;         // all higher bits are zero
  uint8_t signed_bits = 64;  // all higher bits repeat the highest of these
  uint8_t zeros = 0;         // so many of the lowest bits are zero
  bool negated = false;
  bool absolute = false;
  bool uniform = false;  // of a mask: the active lanes agree

  bool is_none() const { return storage == Storage::None; }
  bool is_constant() const { return storage == Storage::Constant; }
  bool is_vector() const { return storage == Storage::Vector; }
  bool is_virtual() const { return storage >= Storage::Scalar; }
  bool is(uint64_t constant) const { return is_constant() && payload == constant; }
  bool is_all_ones() const { return is(size == 2 ? UINT64_MAX : UINT32_MAX); }
  bool same(const Value& other) const {
    return storage == other.storage && payload == other.payload && size == other.size;
  }
  /// Of virtual values.
  bool overlaps(const Value& other) const {
    return storage == other.storage && payload < other.payload + other.size && other.payload < payload + size;
  }
  Slot slot() const { return static_cast<Slot>(payload); }
  /// Of a virtual value.
  Value slice(unsigned offset, unsigned count) const {
    return {.payload = payload + offset, .storage = storage, .size = static_cast<uint8_t>(count)};
  }
};

/// The instruction says how wide it is.
constexpr Value fixed(isa::Operand first) {
  return {.payload = first.code, .storage = Storage::Fixed, .size = 1};
}
inline constexpr Value kExec = fixed(isa::kExec);
/// Never allocated. It takes every carry, and serves within short sequences.
inline constexpr Value kVcc = fixed(isa::kVcc);

/// Slots that get consecutive registers.
struct Temporary {
  static constexpr int16_t kAnywhere = -1;
  Slot first = 0;
  uint8_t size = 0;
  Storage bank = Storage::Vector;
  bool variable = false;  // may be written again after it has been read
  bool spillable = true;
  int16_t preset = kAnywhere;  // where the hardware hands it over, or its accumulation register
};

/// Vector tuples start at even registers, and scalar ones of four or more at multiples of four.
constexpr int alignment_of(const Temporary& temporary) {
  return temporary.size == 1 ? 1 : temporary.bank == Storage::Scalar && temporary.size >= 4 ? 4 : 2;
}

/// Names the lanes of a mask that is written only once, by its first slot.
using Lanes = uint32_t;
inline constexpr Lanes kAllLanes = UINT32_MAX;

struct Step {
  enum class Kind : uint8_t {
    Machine,
    Copy,
    Entry,        // dst holds what the hardware put there
    WaveBarrier,  // lanes may meet in memory across it, so no accesses merge there
    // For If, Skip and Leave, `opcode` is the branch that is taken to pass over the code that follows. With
    // s_cbranch_execz, lanes diverge: EXEC is set by ordinary steps, and the wave runs both sides.
    If,
    Else,
    Skip,  // to the end of a divergent Else
    EndIf,
    Loop,
    Leave,
    EndLoop,
  };
  /// src[kGuard] of a memory instruction is a mask of the lanes that take part; the others are not written.
  static constexpr unsigned kGuard = 3;

  Kind kind = Kind::Machine;
  isa::Opcode opcode = isa::Opcode::s_nop;
  int32_t immediate =
      0;  // for v_mov_b32, a DPP control if `dpp`; for s_getpc_b64, the variable whose address it gives
  uint32_t origin = 0;
  bool dpp = false;
  CachePolicy cache;
  bool ordered = false;     // a load that must happen, whether or not its result is read
  bool reads_dst = false;   // a guarded access whose other lanes must keep their dst
  bool whole_wave = false;  // all lanes get here
  /// Of a packed instruction: for each half of the result, a bit for each source that gives its high half. A
  /// source of one f32 gives it to both.
  std::array<uint8_t, 2> halves = {};
  /// A guard's lanes; those in which a result matters; or for Else and EndIf, those of the arm that it ends.
  Lanes lanes = kAllLanes;
  Value dst;
  std::array<Value, 4> src;

  bool is_control() const { return kind >= Kind::If; }
  bool diverges() const { return opcode == isa::Opcode::s_cbranch_execz; }
  bool is_guarded() const { return !src[kGuard].is_none(); }
  bool writes_vcc() const { return isa::info(opcode).has(isa::kCarryOut) || dst.same(kVcc); }
  bool reads_vcc() const { return isa::info(opcode).has(isa::kReadsVcc) || src[2].same(kVcc); }
  /// Nothing moves across it.
  bool is_boundary() const {
    if (kind != Kind::Machine) return kind != Kind::Copy;
    const isa::OpcodeInfo& info = isa::info(opcode);
    return ordered || dst.same(kExec) || info.has(isa::kWritesExec) || info.format == isa::Format::Sopp ||
           info.format == isa::Format::Mubuf;
  }
};

struct VirtualProgram {
  const Chip* chip = nullptr;
  std::vector<Step> steps;
  std::vector<Temporary> temporaries;
  std::vector<uint32_t> temporary_index;  // by slot
  std::vector<Origin> origins = {Origin{}};
  KernelInfo kernel;  // all but the counts of registers and scratch

  uint32_t slots() const { return temporary_index.size(); }
  const Temporary& temporary_of(Slot slot) const { return temporaries[temporary_index[slot]]; }

  Value add(Temporary temporary) {
    temporary.first = slots();
    for (unsigned i = 0; i < temporary.size; ++i) temporary_index.push_back(temporaries.size());
    temporaries.push_back(temporary);
    return {.payload = temporary.first, .storage = temporary.bank, .size = temporary.size};
  }
};

struct NewStep {
  uint32_t before = 0;
  Step step;
};
/// `added` is in order.
void insert_steps(VirtualProgram& program, std::span<const NewStep> added);

/// Any other mask may change, and so promises nothing.
inline Lanes lanes_in(const VirtualProgram& program, const Value& mask) {
  return mask.is_virtual() && !program.temporary_of(mask.slot()).variable ? mask.slot() : kAllLanes;
}

}  // namespace heddle::amdgpu
