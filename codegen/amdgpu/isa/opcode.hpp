// The instruction table. It drives the encoder, the decoder, the printer, waits, hazards and the simulator.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace heddle::amdgpu::isa {

/// A set of chips with one instruction set. Gfx11 and Gfx12 are RDNA, and always run in wave32.
enum class Generation : uint8_t { Gfx90a, Gfx942, Gfx950, Gfx11, Gfx12 };
inline constexpr size_t kGenerationCount = 5;

constexpr bool is_rdna(Generation generation) { return generation >= Generation::Gfx11; }
constexpr unsigned wave_size(Generation generation) { return is_rdna(generation) ? 32 : 64; }

/// One for each meaning, spelled as gfx942's mnemonic if it has the instruction, and else as llvm-mc's.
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
  Wmma,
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
  Bf16,
  B32,
  F32,
  PkB16,
  PkF16,
  PkBf16,
  B64,
  I64,
  F64,
  PkF32,
  Mask,  // a bit for each lane, in a scalar pair; in wave32, in one register
  B96,
  B128,
  B192,
  B256,
  B512,
  B1024,
};

/// A Mask counts as two.
constexpr unsigned registers(Type type) {
  constexpr std::array<uint8_t, 20> kRegisters = {0, 1, 1, 1, 1, 1, 1, 1, 1,  2,
                                                  2, 2, 2, 2, 3, 4, 6, 8, 16, 32};
  return kRegisters[static_cast<size_t>(type)];
}
constexpr unsigned registers(Type type, Generation generation) {
  return type == Type::Mask && is_rdna(generation) ? 1 : registers(type);
}
constexpr bool is_half(Type type) { return type >= Type::B16 && type <= Type::Bf16; }
constexpr bool is_float(Type type) {
  return type == Type::F16 || type == Type::F32 || type == Type::F64 || type == Type::PkF16 ||
         type == Type::PkF32 || type == Type::Bf16 || type == Type::PkBf16;
}

/// What memory holds, or what a matrix instruction multiplies. Fp8 is E4M3 and Bf8 is E5M2: the FNUZ kinds on
/// gfx942, and OCP's elsewhere.
enum class Element : uint8_t {
  I4,
  U8,
  I8,
  Fp8,
  Bf8,
  U16,
  I16,
  F16,
  Bf16,
  U32,
  I32,
  F32,
  Xf32,
  U64,
  I64,
  F64
};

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
inline constexpr uint64_t kReadsScc = 1ULL << 0;
inline constexpr uint64_t kWritesScc = 1ULL << 1;
inline constexpr uint64_t kReadsVcc = 1ULL << 2;   // without naming it
inline constexpr uint64_t kReadsExec = 1ULL << 3;  // of a scalar instruction; vector instructions all do
inline constexpr uint64_t kWritesExec = 1ULL << 4;
inline constexpr uint64_t kReadsM0 = 1ULL << 5;
inline constexpr uint64_t kWritesM0 = 1ULL << 6;
inline constexpr uint64_t kReadsDst = 1ULL << 7;      // accumulates into its result, or keeps part of it
inline constexpr uint64_t kCarryOut = 1ULL << 8;      // writes a lane mask to Instruction::carry
inline constexpr uint64_t kScalarDst = 1ULL << 9;     // a vector instruction whose result is scalar
inline constexpr uint64_t kOneEncoding = 1ULL << 10;  // Vop1 or Vop2 with no VOP3, DPP or SDWA form
inline constexpr uint64_t kOpSel = 1ULL
                                   << 11;     // 16-bit Vop3: picks halves, and keeps the result's other half
inline constexpr uint64_t kMix = 1ULL << 12;  // op_sel_hi says which sources are f16 rather than f32
inline constexpr uint64_t kBranch = 1ULL << 13;
inline constexpr uint64_t kTranscendental = 1ULL << 14;
inline constexpr uint64_t kDot = 1ULL << 15;
inline constexpr uint64_t kReturns = 1ULL << 16;       // an LDS atomic that gives the old value
inline constexpr uint64_t kTwoAddresses = 1ULL << 17;  // ds_read2 and ds_write2
inline constexpr uint64_t kStride64 = 1ULL << 18;
inline constexpr uint64_t kHighHalf = 1ULL << 19;  // stores from, or loads into, bit 16 up
inline constexpr uint64_t kToLds = 1ULL
                                   << 20;  // loads into LDS at M0 + offset + lane * 4 (16 if it is wider)
inline constexpr uint64_t kSaturates = 1ULL << 21;      // an integer instruction that takes clamp
inline constexpr uint64_t kWholeResult = 1ULL << 22;    // its SDWA form selects only within the source
inline constexpr uint64_t kLoadsHalf = 1ULL << 23;      // a d16 load
inline constexpr uint64_t kTransposes = 1ULL << 24;     // an LDS read that exchanges elements among lanes
inline constexpr uint64_t kMiddleLiteral = 1ULL << 25;  // src[1] is always kLiteral
inline constexpr uint64_t kLastLiteral = 1ULL << 26;    // src[2] is
inline constexpr uint64_t kWritesSource = 1ULL << 27;   // a swap, which also writes src[0]
inline constexpr uint64_t kImmediate =
    1ULL << 28;  // uses Instruction::immediate, though not Sopk, a branch or an access
inline constexpr uint64_t kChoosesSigns = 1ULL << 29;    // bits 0 and 1 of neg make those sources signed
inline constexpr uint64_t kChoosesFormats = 1ULL << 30;  // cbsz and blgp are the MatrixFormat of A and of B
inline constexpr uint64_t kScaled = 1ULL << 31;          // its last sources are powers of two
inline constexpr uint64_t kNarrowSums = 1ULL << 32;      // C and D have the 16-bit type of A and B

/// `blocks` independent products D (m x n) = A (m x k) * B (k x n) + C. A pass takes four cycles.
struct MatrixShape {
  uint8_t m = 0, n = 0, k = 0, blocks = 0, passes = 0;
  Element input = Element::F32;
  Element second_input = input;
};

/// The elements of an operand of an f8f6f4 instruction: E4M3, E5M2, E2M3, E3M2 and E2M1.
enum class MatrixFormat : uint8_t { Fp8, Bf8, Fp6, Bf6, Fp4 };

constexpr unsigned bits_of(MatrixFormat format) {
  return format <= MatrixFormat::Bf8 ? 8 : format <= MatrixFormat::Bf6 ? 6 : 4;
}

/// Where one generation keeps an opcode.
struct Place {
  static constexpr uint16_t kMissing = 0xffff;
  uint16_t number = kMissing;
  Format format = Format::Sopp;
};

inline constexpr size_t kMaxSources = 5;

struct OpcodeInfo {
  std::string_view name;
  // These two are gfx942's, or those of the first generation that has the instruction. See on().
  Format format = Format::Sopp;
  uint16_t number = 0;
  Type dst = Type::None;
  std::array<Type, kMaxSources> src{};  // the widest that each may be: see source_registers()
  uint64_t flags = 0;
  Access access = Access::None;
  Element element = Element::U32;
  uint8_t elements = 0;  // at each address
  MatrixShape matrix;
  std::array<Place, kGenerationCount> places;

  constexpr Place on(Generation generation) const { return places[static_cast<size_t>(generation)]; }
  constexpr bool has(uint64_t flag) const { return (flags & flag) != 0; }
  constexpr bool is_salu() const { return format <= Format::Sopp; }
  constexpr bool is_valu() const { return format >= Format::Vop1 && format <= Format::Wmma; }
  constexpr bool is_mfma() const { return format == Format::Mfma; }
  constexpr bool is_wmma() const { return format == Format::Wmma; }
  constexpr bool is_matrix() const { return is_mfma() || is_wmma(); }
  constexpr bool is_vmem() const { return format >= Format::Flat; }
  constexpr bool is_atomic() const { return access >= Access::Swap; }
  constexpr unsigned bytes() const { return size_of(element) * elements; }
};

extern const std::array<OpcodeInfo, kOpcodeCount> kOpcodes;

inline const OpcodeInfo& info(Opcode opcode) { return kOpcodes[static_cast<size_t>(opcode)]; }

inline bool has(Generation generation, Opcode opcode) {
  return info(opcode).on(generation).number != Place::kMissing;
}

/// How many scalar registers and literals a vector instruction can read, with those that it implies.
constexpr unsigned constant_bus_width(Opcode opcode, Generation generation) {
  const bool shifts_pair =
      opcode == Opcode::v_lshlrev_b64 || opcode == Opcode::v_lshrrev_b64 || opcode == Opcode::v_ashrrev_i64;
  return is_rdna(generation) && !shifts_pair ? 2 : 1;
}

/// What the generation's assembler calls it.
std::string_view mnemonic(Opcode opcode, Generation generation);

/// The passes of a matrix instruction on this generation. Only f8f6f4 instructions look at the formats.
unsigned matrix_passes(Opcode opcode, Generation generation, MatrixFormat a = {}, MatrixFormat b = {});

}  // namespace heddle::amdgpu::isa
