// One machine instruction with physical registers, as a plain value.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "amdgpu/isa/opcode.hpp"

namespace heddle::amdgpu::isa {

/// A constant, or the first register of a tuple; the opcode gives the width. The code is the hardware's
/// nine-bit source code on gfx942, with the accumulation registers after the vector registers.
struct Operand {
  static constexpr uint16_t kFirstVgpr = 256, kFirstAgpr = 512, kEnd = 768;
  static constexpr uint16_t kSgprs = 102;  // on every generation; RDNA has four more
  uint16_t code = 0xffff;

  constexpr bool is_none() const { return code == 0xffff; }
  constexpr bool is_scalar() const { return code < 128; }  // with VCC, M0, EXEC, the ttmps and null
  constexpr bool is_vector() const { return code >= kFirstVgpr && code < kEnd; }
  constexpr bool is_vgpr() const { return code >= kFirstVgpr && code < kFirstAgpr; }
  constexpr bool is_agpr() const { return code >= kFirstAgpr && code < kEnd; }
  constexpr bool is_register() const { return is_scalar() || is_vector(); }
  constexpr bool is_inline() const { return (code >= 128 && code <= 208) || (code >= 240 && code <= 248); }
  constexpr bool is_literal() const { return code == 255; }
  constexpr unsigned index() const { return code & 255U; }  // within its register file
  constexpr Operand operator+(unsigned count) const { return {static_cast<uint16_t>(code + count)}; }
  constexpr bool operator==(const Operand&) const = default;
};

constexpr Operand sgpr(unsigned index) { return Operand{0} + index; }
constexpr Operand vgpr(unsigned index) { return Operand{Operand::kFirstVgpr} + index; }
constexpr Operand agpr(unsigned index) { return Operand{Operand::kFirstAgpr} + index; }
/// A trap temporary. gfx12 passes workgroup ids in them.
constexpr Operand ttmp(unsigned index) { return Operand{108} + index; }
constexpr bool is_ttmp(Operand operand) {
  return operand.code >= ttmp(0).code && operand.code <= ttmp(15).code;
}
/// The inline constant for an integer from -16 to 64.
constexpr Operand small_integer(int value) {
  return {static_cast<uint16_t>(value >= 0 ? 128 + value : 192 - value)};
}

inline constexpr Operand kNone{}, kVcc{106}, kM0{124}, kExec{126};
inline constexpr Operand kFlatScratch{102};  // gfx90a: a pair that holds the base of the wave's scratch
inline constexpr Operand kNull{125};         // RDNA: reads as zero, and drops what is written
inline constexpr Operand kSharedBase{235}, kSharedLimit{236}, kPrivateBase{237}, kPrivateLimit{238};
inline constexpr Operand kVccz{251}, kExecz{252}, kScc{253};
inline constexpr Operand kLiteral{255};  // its value is Instruction::literal

/// How many of s0 and up there are.
constexpr unsigned sgpr_count(Generation generation) { return is_rdna(generation) ? 106 : 102; }

/// The inline constant that reads as these bits in an operand of this type.
std::optional<Operand> inline_constant(uint64_t bits, Type type);
/// The literal that does. DPP and SDWA take none, nor do Vop3 and Vop3p before RDNA.
std::optional<uint32_t> literal_constant(uint64_t bits, Type type);
/// The bits that an inline constant or a literal gives an operand of this type.
uint64_t constant_bits(Operand constant, Type type, uint32_t literal);

/// The form of a vector instruction. Shortest becomes VOP3 where operands or modifiers need it, and so does
/// Dpp on RDNA. Sdwa is gfx9's alone, and Dual (VOPD) is RDNA's.
enum class Encoding : uint8_t { Shortest, Vop3, Dpp, Sdwa, Dual };

struct Dpp {
  // quad_perm is 0 to 255. Add the distance, from 1 to 15, or the lane to the first four.
  static constexpr uint16_t kRowShl = 0x100, kRowShr = 0x110, kRowRor = 0x120, kRowNewBcast = 0x150,
                            kWaveShl1 = 0x130, kWaveRol1 = 0x134, kWaveShr1 = 0x138, kWaveRor1 = 0x13c,
                            kRowMirror = 0x140, kRowHalfMirror = 0x141, kRowBcast15 = 0x142,
                            kRowBcast31 = 0x143;
  // RDNA has no kWave or kRowBcast control, and calls kRowNewBcast row_share. It adds an exclusive or of the
  // lane with 0 to 15, and DPP8: lane i of each eight reads the lane in bits 3i and up of
  // Instruction::immediate.
  static constexpr uint16_t kRowXmask = 0x160, kEightLanes = 0x200;
  uint16_t control = 0xe4;
  uint8_t row_mask = 15;
  uint8_t bank_mask = 15;
  bool bound_ctrl = false;      // a lane with no source reads zero, rather than being disabled
  bool fetch_inactive = false;  // RDNA: a lane that EXEC disables is still a source
  bool vop3 = false;            // RDNA: take the VOP3 form even if the short one would do
  bool operator==(const Dpp&) const = default;
};

struct Sdwa {
  enum class Select : uint8_t { Byte0, Byte1, Byte2, Byte3, Word0, Word1, Dword };
  enum class Unused : uint8_t { Pad, SignExtend, Preserve };
  Select dst = Select::Dword;
  Unused unused = Unused::Pad;
  std::array<Select, 2> src = {Select::Dword, Select::Dword};
  uint8_t sign_extend = 0;  // a bit for each source
  bool operator==(const Sdwa&) const = default;
};

/// The second operation of a Dual instruction. Both read their sources before either writes.
struct Partner {
  Opcode opcode = Opcode::v_mov_b32;
  Operand dst;
  std::array<Operand, 3> src;
  bool operator==(const Partner&) const = default;
};

/// ALU sources stand in assembly order. Masks are always named, even where the short form implies VCC:
/// a comparison's in `dst`, a carry out in `carry`, a carry in or v_cndmask's condition in `src[2]`.
/// RDNA's v_cmpx has kExec as its `dst`. A scaled Mfma has the scales of A and B in `src[3]` and `src[4]`.
/// v_fmamk and v_fmaak name kLiteral as their second or third source. Memory instructions use:
///
///   format   src[0]                          src[1]        src[2]                     src[3]
///   Smem     base pair                       offset or none
///   Ds       address                         data          second data, or the value that ds_cmpst stores
///   Flat     address pair                    data
///   Global   address pair, or 32-bit offset  data          base pair or none
///   Scratch  vector offset or none           data          scalar offset or none
///   Mubuf    index, offset, both or none     data          resource                   scalar offset
///
/// An atomic outside LDS returns the old value if it has a `dst` (in Mubuf, the same register as its data).
/// The data of a cmpswap is the new value, then the expected one.
struct Instruction {
  Opcode opcode = Opcode::s_nop;
  Operand dst;
  std::array<Operand, kMaxSources> src;
  Operand carry;
  uint32_t literal = 0;
  /// A memory offset in bytes, two_offsets(), a ds_swizzle pattern, or the 16 bits of Sopk and Sopp. A
  /// branch counts words from the next instruction. Also v_bitop3's truth table, and the lanes of DPP8.
  int32_t immediate = 0;
  Encoding encoding = Encoding::Shortest;

  // A bit for each source. Bit 3 of op_sel is the result's; in Vop3p, neg is neg_lo. On RDNA op_sel picks the
  // half of every 16-bit operand, in any form. A scaled Mfma has the byte of A's scale in bits 0 and 1, and
  // of B's in 2 and 3.
  uint8_t neg = 0, abs = 0, neg_hi = 0, op_sel = 0, op_sel_hi = 7;
  uint8_t omod = 0;  // 1: times 2, 2: times 4, 3: halved
  bool clamp = false;
  // Cache policy. sc0 is also glc, nt slc and sc1 dlc; gfx12 has only scope and th. The bit that makes an
  // atomic return (sc0, or bit 0 of th) comes from its `dst`.
  bool sc0 = false, sc1 = false, nt = false;
  uint8_t scope = 0, th = 0;  // scope 0: compute unit, 1: shader engine, 2: device, 3: system
  bool offen = false, idxen = false, lds = false;  // Mubuf
  uint8_t cbsz = 0, abid = 0, blgp = 0;            // Mfma
  Dpp dpp;
  Sdwa sdwa;
  Partner partner;

  bool operator==(const Instruction&) const = default;
};

/// The two operations of a Dual instruction, as ordinary instructions.
std::array<Instruction, 2> operations_of(const Instruction& dual);

/// The values that `immediate` may have in a memory instruction of this format.
struct OffsetRange {
  int32_t min = 0, max = 0;
  constexpr bool contains(int64_t offset) const { return offset >= min && offset <= max; }
};
constexpr OffsetRange offset_range(Format format, Generation generation) {
  if (format == Format::Ds) return {0, 0xffff};
  const int32_t end = generation == Generation::Gfx12 ? 1 << 23 : format == Format::Smem ? 1 << 20 : 1 << 12;
  const bool is_signed =
      format != Format::Mubuf && (format != Format::Flat || generation == Generation::Gfx12);
  return {is_signed ? -end : 0, end - 1};
}
/// Every generation takes the offsets below it.
constexpr int32_t offset_limit(Format format) { return offset_range(format, Generation::Gfx90a).max + 1; }

/// The immediate of ds_read2 and ds_write2. Each offset counts accesses (64 of them for st64), up to 255.
constexpr int32_t two_offsets(unsigned first, unsigned second) {
  return static_cast<int32_t>(first | second << 8);
}

/// The immediate of s_waitcnt. A count that fills its field, or is beyond it, does not wait.
struct WaitCounts {
  static constexpr uint8_t kMaxVm = 63, kMaxLgkm = 63, kMaxExp = 7;
  uint8_t vm = kMaxVm, lgkm = kMaxLgkm, exp = kMaxExp;

  constexpr int32_t immediate(Generation generation) const {
    const int v = std::min(vm, kMaxVm), e = std::min(exp, kMaxExp);
    if (is_rdna(generation)) return e | std::min(lgkm, kMaxLgkm) << 4 | v << 10;
    return (v & 15) | e << 4 | std::min<int>(lgkm, 15) << 8 | (v >> 4) << 14;
  }
  /// A field that does not wait comes back as kMaxVm, kMaxLgkm or kMaxExp.
  static constexpr WaitCounts from(int32_t bits, Generation generation) {
    const auto field = [&](int low, int mask) { return static_cast<uint8_t>(bits >> low & mask); };
    if (is_rdna(generation)) return {field(10, 63), field(4, 63), field(0, 7)};
    return {static_cast<uint8_t>(field(0, 15) | field(14, 3) << 4),
            field(8, 15) == 15 ? kMaxLgkm : field(8, 15), field(4, 7)};
  }
};

/// How many registers wide a source is in this instruction; 0 if there is none.
unsigned source_registers(const Instruction& instruction, unsigned source, Generation generation);

struct RegisterRange {
  Operand first;
  uint16_t count = 0;
  constexpr bool overlaps(RegisterRange other) const {
    return first.code < other.first.code + other.count && other.first.code < first.code + count;
  }
};

class RegisterList {
 public:
  void add(Operand first, unsigned count) {
    if (first != kNull) ranges_[size_++] = {first, static_cast<uint16_t>(count)};
  }
  const RegisterRange* begin() const { return ranges_.data(); }
  const RegisterRange* end() const { return begin() + size_; }

 private:
  std::array<RegisterRange, 8> ranges_;
  uint8_t size_ = 0;
};

/// The registers that an instruction reads or writes, named or implied (kVcc, kM0, kScc, kExec). The
/// EXEC that masks every vector instruction is not listed, nor is kNull.
RegisterList reads(const Instruction& instruction, Generation generation);
RegisterList writes(const Instruction& instruction, Generation generation);

}  // namespace heddle::amdgpu::isa
