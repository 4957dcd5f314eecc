// The instruction table. It drives the encoder, the decoder, the printer, waits, hazards and the simulator.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace heddle::amdgpu::isa {

/// Spelled as the mnemonics are, so that they can be looked up in the ISA manual.
enum class Opcode : uint16_t {
#define OP(name, ...) name,
#include "amdgpu/isa/opcodes.inc"
#undef OP
  Count
};
inline constexpr size_t kOpcodeCount = static_cast<size_t>(Opcode::Count);

/// An opcode's own encoding. Most of Vop1, Vop2 and Vopc also have VOP3, DPP and SDWA forms: see Encoding.
enum class Format : uint8_t {
  Sop1,
  Sop2,
  Sopk,
  Sopc,
  Sopp,
  Vop1,
  Vop2,
  Vopc,
  Vop3,
  Vop3p,
  Mfma,
  Smem,
  Ds,
  Flat,
  Global,
  Scratch,
  Mubuf,
};

/// An operand's width, and how a constant in its place is read. Only float types take neg and abs.
enum class Type : uint8_t {
  None,
  B16,
  F16,
  B32,
  F32,
  PkB16,
  PkF16,
  B64,
  I64,
  F64,
  PkF32,
  Mask,  // a bit for each lane, in a scalar pair
  B96,
  B128,
  B256,
  B512,
  B1024,
};

constexpr unsigned registers(Type type) {
  constexpr std::array<uint8_t, 17> kRegisters = {0, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 2, 3, 4, 8, 16, 32};
  return kRegisters[static_cast<size_t>(type)];
}
constexpr bool is_float(Type type) {
  return type == Type::F16 || type == Type::F32 || type == Type::F64 || type == Type::PkF16 ||
         type == Type::PkF32;
}

/// What memory holds, or what a matrix instruction multiplies.
enum class Element : uint8_t { U8, I8, Fp8, Bf8, U16, I16, F16, Bf16, U32, I32, F32, Xf32, U64, I64, F64 };

constexpr unsigned size_of(Element element) {
  return element < Element::U16 ? 1 : element < Element::U32 ? 2 : element < Element::U64 ? 4 : 8;
}

/// What an instruction does to memory. From Swap on they are atomic.
enum class Access : uint8_t {
  None,
  Load,
  Store,
  Swap,
  CompareSwap,
  Add,
  Sub,
  Min,
  Max,
  And,
  Or,
  Xor,
  Inc,
  Dec
};

// OpcodeInfo::flags.
inline constexpr uint32_t kReadsScc = 1U << 0;
inline constexpr uint32_t kWritesScc = 1U << 1;
inline constexpr uint32_t kReadsVcc = 1U << 2;   // without naming it
inline constexpr uint32_t kReadsExec = 1U << 3;  // of a scalar instruction; vector instructions all do
inline constexpr uint32_t kWritesExec = 1U << 4;
inline constexpr uint32_t kReadsM0 = 1U << 5;
inline constexpr uint32_t kWritesM0 = 1U << 6;
inline constexpr uint32_t kReadsDst = 1U << 7;      // accumulates into its result, or keeps part of it
inline constexpr uint32_t kCarryOut = 1U << 8;      // writes a lane mask to Instruction::carry
inline constexpr uint32_t kScalarDst = 1U << 9;     // a vector instruction whose result is scalar
inline constexpr uint32_t kOneEncoding = 1U << 10;  // Vop1 or Vop2 with no VOP3, DPP or SDWA form
inline constexpr uint32_t kOpSel = 1U << 11;  // 16-bit Vop3: picks halves, and keeps the result's other half
inline constexpr uint32_t kMix = 1U << 12;    // op_sel_hi says which sources are f16 rather than f32
inline constexpr uint32_t kBranch = 1U << 13;
inline constexpr uint32_t kTranscendental = 1U << 14;
inline constexpr uint32_t kDot = 1U << 15;
inline constexpr uint32_t kReturns = 1U << 16;       // an LDS atomic that gives the old value
inline constexpr uint32_t kTwoAddresses = 1U << 17;  // ds_read2 and ds_write2
inline constexpr uint32_t kStride64 = 1U << 18;
inline constexpr uint32_t kHighHalf = 1U << 19;     // stores from bit 16 up
inline constexpr uint32_t kToLds = 1U << 20;        // loads into LDS at M0 + offset + 4 * lane
inline constexpr uint32_t kSaturates = 1U << 21;    // an integer instruction that takes clamp
inline constexpr uint32_t kWholeResult = 1U << 22;  // its SDWA form selects only within the source

/// `blocks` independent products D (m x n) = A (m x k) * B (k x n) + C. A pass takes four cycles.
struct MatrixShape {
  uint8_t m = 0, n = 0, k = 0, blocks = 0, passes = 0;
  Element input = Element::F32;
  Element second_input = input;
};

struct OpcodeInfo {
  std::string_view name;
  Format format = Format::Sopp;
  uint16_t number = 0;
  Type dst = Type::None;
  std::array<Type, 4> src{};  // the widest that each may be: see source_registers()
  uint32_t flags = 0;
  Access access = Access::None;
  Element element = Element::U32;
  uint8_t elements = 0;  // at each address
  MatrixShape matrix;

  constexpr bool has(uint32_t flag) const { return (flags & flag) != 0; }
  constexpr bool is_salu() const { return format <= Format::Sopp; }
  constexpr bool is_valu() const { return format >= Format::Vop1 && format <= Format::Mfma; }
  constexpr bool is_mfma() const { return format == Format::Mfma; }
  constexpr bool is_vmem() const { return format >= Format::Flat; }
  constexpr bool is_atomic() const { return access >= Access::Swap; }
  constexpr bool counts_on_vmcnt() const { return is_vmem(); }
  constexpr bool counts_on_lgkmcnt() const { return format >= Format::Smem && format <= Format::Flat; }
  constexpr unsigned bytes() const { return size_of(element) * elements; }
};

extern const std::array<OpcodeInfo, kOpcodeCount> kOpcodes;

inline const OpcodeInfo& info(Opcode opcode) { return kOpcodes[static_cast<size_t>(opcode)]; }

}  // namespace heddle::amdgpu::isa
