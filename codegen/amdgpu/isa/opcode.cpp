#include "amdgpu/isa/opcode.hpp"

#include <optional>

namespace heddle::amdgpu::isa {
namespace {

using enum Format;
using enum Type;
constexpr Access Load = Access::Load, Store = Access::Store, Swap = Access::Swap,
                 CompareSwap = Access::CompareSwap, Add = Access::Add, Sub = Access::Sub, Min = Access::Min,
                 Max = Access::Max, And = Access::And, Or = Access::Or, Xor = Access::Xor, Inc = Access::Inc,
                 Dec = Access::Dec;

constexpr Type tuple(unsigned count) {
  switch (count) {
    case 1: return B32;
    case 2: return B64;
    case 3: return B96;
    case 4: return B128;
    case 8: return B256;
    case 16: return B512;
    default: return B1024;
  }
}

constexpr OpcodeInfo alu(Format format, Type dst, std::array<Type, kMaxSources> src, uint64_t flags = 0) {
  return {.format = format, .dst = dst, .src = src, .flags = flags};
}

constexpr OpcodeInfo mfma(MatrixShape shape, uint64_t flags = 0) {
  const unsigned result_bytes = shape.input == Element::F64 ? 8 : 4;
  const Type input = tuple(shape.m * shape.k * shape.blocks * size_of(shape.input) / 256);
  const Type result = tuple(shape.m * shape.n * shape.blocks * result_bytes / 256);
  const Type scale = (flags & kScaled) != 0 ? B32 : None;
  return {.format = Mfma,
          .dst = result,
          .src = {input, input, result, scale, scale},
          .flags = flags,
          .matrix = shape};
}

constexpr OpcodeInfo wmma(Type sums, Type inputs, MatrixShape shape, uint64_t flags = 0) {
  if (shape.input == Element::I4 || shape.input == Element::I8) flags |= kChoosesSigns | kSaturates;
  return {.format = Wmma, .dst = sums, .src = {inputs, inputs, sums}, .flags = flags, .matrix = shape};
}

constexpr OpcodeInfo memory(Format format, Access access, Element element, uint8_t elements,
                            uint64_t flags = 0) {
  OpcodeInfo row{
      .format = format, .flags = flags, .access = access, .element = element, .elements = elements};
  const unsigned count = (row.bytes() + 3) / 4;
  const Type data = access == Load ? None : tuple(count);
  const Type wide_data = access == CompareSwap ? tuple(2 * count) : data;
  if (access == Load && !row.has(kToLds)) row.dst = tuple(row.has(kTwoAddresses) ? 2 * count : count);
  if (row.is_atomic() && (format != Ds || row.has(kReturns))) row.dst = data;
  if (row.has(kToLds)) row.flags |= kReadsM0;
  if (row.has(kLoadsHalf)) row.flags |= kReadsDst;
  switch (format) {
    case Smem: row.src = {B64, B32}; break;
    case Ds: row.src = {B32, data, access == CompareSwap || row.has(kTwoAddresses) ? data : None}; break;
    case Flat: row.src = {B64, wide_data}; break;
    case Global: row.src = {B64, wide_data, B64}; break;
    case Scratch: row.src = {B32, wide_data, B32}; break;
    default: row.src = {B64, wide_data, B128, B32}; break;
  }
  return row;
}

struct Number {
  uint16_t number = Place::kMissing;
  std::optional<Format> format;
  constexpr Number(uint16_t number, std::optional<Format> format = {}) : number(number), format(format) {}
};
constexpr Number no = Place::kMissing;

struct Spellings {
  const char* gfx90a = nullptr;
  const char* rdna = nullptr;
  const char* gfx12 = rdna;
};

constexpr OpcodeInfo row_of(std::string_view name, OpcodeInfo row, const Number (&numbers)[kGenerationCount],
                            Spellings = {}) {
  row.name = name;
  for (size_t i = kGenerationCount; i-- > 0;) {
    row.places[i] = {numbers[i].number, numbers[i].format.value_or(row.format)};
    if (numbers[i].number != Place::kMissing) row.number = numbers[i].number;
  }
  if (const uint16_t number = row.on(Generation::Gfx942).number; number != Place::kMissing)
    row.number = number;
  return row;
}

constexpr Spellings spellings_of(const OpcodeInfo&, const Number (&)[kGenerationCount],
                                 Spellings spellings = {}) {
  return spellings;
}

constexpr std::array<Spellings, kOpcodeCount> kSpellings = {
#define OP(name, ...) spellings_of(__VA_ARGS__),
#include "amdgpu/isa/opcodes.inc"
#undef OP
};

}  // namespace

constexpr std::array<OpcodeInfo, kOpcodeCount> kOpcodes = {
#define OP(name, ...) row_of(#name, __VA_ARGS__),
#include "amdgpu/isa/opcodes.inc"
#undef OP
};

std::string_view mnemonic(Opcode opcode, Generation generation) {
  const Spellings& spellings = kSpellings[static_cast<size_t>(opcode)];
  const std::array<const char*, kGenerationCount> all = {spellings.gfx90a, nullptr, nullptr, spellings.rdna,
                                                         spellings.gfx12};
  const char* spelling = all[static_cast<size_t>(generation)];
  return spelling != nullptr ? spelling : info(opcode).name;
}

unsigned matrix_passes(Opcode opcode, Generation generation, MatrixFormat a, MatrixFormat b) {
  const OpcodeInfo& row = info(opcode);
  const MatrixShape& shape = row.matrix;
  if (shape.input == Element::F64) return generation == Generation::Gfx950 ? 2 * shape.passes : shape.passes;
  if (generation == Generation::Gfx90a) return shape.m / 2;
  return row.has(kChoosesFormats) && bits_of(a) < 8 && bits_of(b) < 8 ? shape.passes / 2 : shape.passes;
}

}  // namespace heddle::amdgpu::isa
