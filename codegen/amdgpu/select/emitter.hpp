// Appends steps to a virtual program, and makes their operands legal on the way.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <span>
#include <vector>

#include "amdgpu/virtual.hpp"

namespace heddle::amdgpu {

constexpr uint8_t signed_width(int64_t value) {
  return std::bit_width(static_cast<uint64_t>(value < 0 ? ~value : value)) + 1;
}

constexpr Value constant32(uint32_t bits) {
  return {.payload = bits,
          .storage = Storage::Constant,
          .size = 1,
          .bits = static_cast<uint8_t>(std::bit_width(bits)),
          .signed_bits = signed_width(static_cast<int32_t>(bits)),
          .zeros = static_cast<uint8_t>(std::countr_zero(bits)),
          .uniform = true};
}

constexpr Value constant64(uint64_t bits) {
  return {.payload = bits,
          .storage = Storage::Constant,
          .size = 2,
          .bits = static_cast<uint8_t>(std::bit_width(bits)),
          .signed_bits = signed_width(static_cast<int64_t>(bits)),
          .uniform = true};
}

/// `value`, with the promise that it fits in so many bits.
constexpr Value with_bits(Value value, unsigned bits) {
  value.bits = std::min<unsigned>({value.bits, bits, 32U * value.size});
  value.signed_bits = std::min<unsigned>(value.signed_bits, value.bits + 1U);
  return value;
}

/// `value`, with the promise that so many of its lowest bits are zero.
constexpr Value with_zeros(Value value, unsigned zeros) {
  value.zeros = std::max<unsigned>(value.zeros, std::min(zeros, 32U));
  return value;
}

/// Whether it is a constant that needs no literal in an operand of this type.
bool is_inline(const Value& value, isa::Type type);
/// The opcode that gives the same result with its first two sources swapped, or s_nop.
isa::Opcode swapped(isa::Opcode opcode);

inline bool is_complement(isa::Opcode opcode) {
  return opcode == isa::Opcode::s_not_b32 || opcode == isa::Opcode::s_not_b64;
}

/// A 64-bit scalar plus a 64-bit vector that fits 32 unsigned bits. A global access can take the two apart.
struct BaseAndOffset {
  Value base;
  Value offset;
};

class Emitter {
 public:
  using Sources = std::array<Value, 3>;

  explicit Emitter(VirtualProgram& program) : program_(program) {
    written_by_.reserve(program.temporary_index.capacity());
  }

  const Chip& chip() const { return *program_.chip; }
  bool has(isa::Opcode opcode) const { return chip().has(opcode); }
  const MaskOpcodes& masks() const { return chip().masks; }
  /// The mask that is `truth` in every lane.
  Value mask(bool truth) const {
    const uint64_t bits = truth ? UINT64_MAX : 0;
    return chip().wave_size() == 64 ? constant64(bits) : constant32(bits);
  }
  /// What is known of the register that an instruction has written 16 bits to.
  Value half_result(const Value& value) const {
    return chip().keeps_high_halves ? value : with_bits(value, 16);
  }

  void set_origin(uint32_t origin) { origin_ = origin; }
  void set_whole_wave(bool whole) { whole_wave_ = whole; }
  bool whole_wave() const { return whole_wave_; }
  Lanes lanes_in(const Value& mask) const { return amdgpu::lanes_in(program_, mask); }
  Value fresh(Storage bank, unsigned size);
  Value add(const Temporary& temporary);
  bool is_variable(const Value& value) const {
    return value.is_virtual() && program_.temporary_of(value.slot()).variable;
  }

  /// Appends a step as it is.
  void emit(Step step);
  void control(Step::Kind kind, isa::Opcode branch = isa::Opcode::s_nop, Lanes lanes = kAllLanes);
  /// From a vector to a scalar, it takes the first active lane.
  void copy(const Value& to, const Value& from);

  /// A copy in fresh registers, of which as much is known.
  Value snapshot(const Value& value);

  /// An ALU instruction on any operands. Those that it cannot take where they are get moved.
  void alu_to(const Value& dst, isa::Opcode opcode, Sources sources);
  Value alu(isa::Opcode opcode, const Value& a, const Value& b = {}, const Value& c = {});
  /// Whether a VOP3 instruction could take these without a move.
  bool fit_together(isa::Opcode opcode, const Sources& sources) const;

  Value in_vector(const Value& value) { return value.is_vector() ? value : moved(value, Storage::Vector); }
  /// Of anything but a vector.
  Value in_scalar(const Value& value) { return value.is_constant() ? moved(value, Storage::Scalar) : value; }

  /// The halves of a 64-bit value. The low half of a smaller one is itself.
  Value low(const Value& value) const;
  Value high(const Value& value) const;
  Value pair(const Value& low, const Value& high);
  /// The values side by side in vector registers.
  Value gather(std::span<const Value> values);

  /// The step that computed `value`, if its sources still hold what they did then. Selection fuses
  /// instructions by looking here, and dead code removal takes the steps that it has gone around.
  const Step* definition(const Value& value) const;
  /// The same, if it is so near that using its sources costs few registers.
  const Step* recent_definition(const Value& value) const;

  /// Notes that the 64-bit `sum`, which has just been made, has these parts.
  void note_parts(const Value& sum, const BaseAndOffset& parts);
  /// If they still hold what they did then.
  std::optional<BaseAndOffset> parts_of(const Value& sum) const;

  /// Sets SCC from a mask that the active lanes agree on. Returns the state of SCC that stands for true.
  bool set_scc(const Value& mask);

 private:
  struct Move {
    Value from;
    Value to;
    uint32_t step = 0;
  };

  struct Sum {
    Slot slot = 0;
    uint32_t step = 0;
    BaseAndOffset parts;
  };

  Value moved(const Value& value, Storage bank);
  Value half(const Value& value, unsigned index) const;
  bool is_intact(const Value& source, uint32_t step) const;
  bool sources_intact(uint32_t step) const;
  void legalize_scalar(const isa::OpcodeInfo& info, Sources& sources);
  void legalize_vector(isa::Opcode opcode, Sources& sources);

  VirtualProgram& program_;
  std::vector<uint32_t> written_by_;  // the last step to write each slot
  uint32_t straight_from_ = 0;        // the step after the last control flow
  uint32_t origin_ = 0;
  bool whole_wave_ = false;
  std::array<Move, 16> moves_;  // the latest, for reuse
  uint32_t move_count_ = 0;
  std::vector<Sum> sums_;  // in the order of their slots
};

}  // namespace heddle::amdgpu
