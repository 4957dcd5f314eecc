#include "amdgpu/isa/instruction.hpp"

namespace heddle::amdgpu::isa {
namespace {

// 0.5, 1, 2 and 4, each followed by its negative, then 1 / (2 pi).
constexpr uint16_t kFirstFloat = 240;
using FloatConstants = std::array<uint64_t, 9>;
constexpr FloatConstants kHalves = {0x3800, 0xb800, 0x3c00, 0xbc00, 0x4000, 0xc000, 0x4400, 0xc400, 0x3118};
constexpr FloatConstants kBrainHalves = {0x3f00, 0xbf00, 0x3f80, 0xbf80, 0x4000,
                                         0xc000, 0x4080, 0xc080, 0x3e22};
constexpr FloatConstants kSingles = {0x3f000000, 0xbf000000, 0x3f800000, 0xbf800000, 0x40000000,
                                     0xc0000000, 0x40800000, 0xc0800000, 0x3e22f983};
constexpr FloatConstants kDoubles = {0x3fe0000000000000, 0xbfe0000000000000, 0x3ff0000000000000,
                                     0xbff0000000000000, 0x4000000000000000, 0xc000000000000000,
                                     0x4010000000000000, 0xc010000000000000, 0x3fc45f306dc9c882};

unsigned constant_width(Type type) {
  switch (type) {
    case Type::B16:
    case Type::Bf16:
    case Type::F16: return 16;
    case Type::B64:
    case Type::I64:
    case Type::F64:
    case Type::Mask: return 64;
    default: return 32;
  }
}

uint64_t truncate(uint64_t bits, Type type) { return bits & ~uint64_t{0} >> (64 - constant_width(type)); }

const FloatConstants& float_constants(Type type) {
  if (type == Type::F16 || type == Type::PkF16) return kHalves;
  if (type == Type::Bf16 || type == Type::PkBf16) return kBrainHalves;
  return constant_width(type) == 64 ? kDoubles : kSingles;
}

void add_reads(const Instruction& instruction, Generation generation, RegisterList& list) {
  const OpcodeInfo& row = info(instruction.opcode);
  const unsigned mask = registers(Type::Mask, generation);
  for (unsigned i = 0; i < instruction.src.size(); ++i) {
    const Operand source = instruction.src[i];
    if (source.is_register()) list.add(source, source_registers(instruction, i, generation));
    if (source.code < kVccz.code || source.code > kScc.code) continue;
    if (source == kScc) list.add(kScc, 1);
    if (source == kVccz) list.add(kVcc, mask);
    if (source == kExecz) list.add(kExec, mask);
  }
  const bool preserves =
      instruction.encoding == Encoding::Sdwa && instruction.sdwa.unused == Sdwa::Unused::Preserve;
  if (row.has(kReadsDst) || preserves) list.add(instruction.dst, registers(row.dst));
  if (!row.has(kReadsScc | kReadsVcc | kReadsExec | kReadsM0) && !instruction.lds) return;
  if (row.has(kReadsScc)) list.add(kScc, 1);
  if (row.has(kReadsVcc)) list.add(kVcc, mask);
  if (row.has(kReadsExec)) list.add(kExec, row.dst == Type::B64 ? 2 : mask);
  if (row.has(kReadsM0) || instruction.lds) list.add(kM0, 1);
}

}  // namespace

std::optional<Operand> inline_constant(uint64_t bits, Type type) {
  const unsigned unused = 64 - constant_width(type);
  const int64_t value = static_cast<int64_t>(bits << unused) >> unused;
  if (value >= -16 && value <= 64) return small_integer(static_cast<int>(value));
  const FloatConstants& floats = float_constants(type);
  for (unsigned i = 0; i < floats.size(); ++i) {
    if (floats[i] == truncate(bits, type)) return Operand{kFirstFloat} + i;
  }
  return std::nullopt;
}

std::optional<uint32_t> literal_constant(uint64_t bits, Type type) {
  if (constant_width(type) < 64) return static_cast<uint32_t>(truncate(bits, type));
  if (type == Type::F64) return bits << 32 == 0 ? std::optional<uint32_t>(bits >> 32) : std::nullopt;
  // Below 2^31 it does not matter whether the instruction extends the sign.
  return bits >> 31 == 0 ? std::optional<uint32_t>(bits) : std::nullopt;
}

uint64_t constant_bits(Operand constant, Type type, uint32_t literal) {
  if (constant.is_literal()) {
    if (type == Type::F64) return uint64_t{literal} << 32;
    return type == Type::I64 ? static_cast<uint64_t>(static_cast<int32_t>(literal)) : truncate(literal, type);
  }
  if (constant.code >= kFirstFloat) return truncate(float_constants(type)[constant.code - kFirstFloat], type);
  return truncate(static_cast<uint64_t>(constant.code <= 192 ? constant.code - 128 : 192 - constant.code),
                  type);
}

std::array<Instruction, 2> operations_of(const Instruction& dual) {
  const auto alone = [&](const auto& operation) {
    return Instruction{.opcode = operation.opcode,
                       .dst = operation.dst,
                       .src = {operation.src[0], operation.src[1], operation.src[2]},
                       .literal = dual.literal};
  };
  return {alone(dual), alone(dual.partner)};
}

unsigned source_registers(const Instruction& instruction, unsigned source, Generation generation) {
  if (instruction.src[source].is_none()) return 0;
  const OpcodeInfo& row = info(instruction.opcode);
  if (source == 0 && row.format == Format::Global) return instruction.src[2].is_none() ? 2 : 1;
  if (source == 0 && row.format == Format::Mubuf) return instruction.offen && instruction.idxen ? 2 : 1;
  if (row.has(kChoosesFormats) && source < 2) {
    return bits_of(
        static_cast<MatrixFormat>(source == 0 ? instruction.cbsz : instruction.blgp));  // 32 elements
  }
  return registers(row.src[source], generation);
}

[[gnu::flatten]] RegisterList reads(const Instruction& instruction, Generation generation) {
  RegisterList list;
  add_reads(instruction, generation, list);
  if (instruction.encoding == Encoding::Dual) add_reads(operations_of(instruction)[1], generation, list);
  return list;
}

RegisterList writes(const Instruction& instruction, Generation generation) {
  const OpcodeInfo& row = info(instruction.opcode);
  const unsigned mask = registers(Type::Mask, generation);
  RegisterList list;
  if (instruction.dst.is_register()) list.add(instruction.dst, registers(row.dst, generation));
  if (instruction.encoding == Encoding::Dual) list.add(instruction.partner.dst, 1);
  if (!row.has(kCarryOut | kWritesScc | kWritesExec | kWritesM0 | kWritesSource)) return list;
  if (row.has(kCarryOut)) list.add(instruction.carry, mask);
  if (row.has(kWritesScc)) list.add(kScc, 1);
  if (row.has(kWritesExec)) list.add(kExec, row.dst == Type::B64 ? 2 : mask);
  if (row.has(kWritesM0)) list.add(kM0, 1);
  if (row.has(kWritesSource)) list.add(instruction.src[0], 1);
  return list;
}

}  // namespace heddle::amdgpu::isa
