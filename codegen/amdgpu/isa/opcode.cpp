#include "amdgpu/isa/opcode.hpp"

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

constexpr OpcodeInfo alu(Format format, uint16_t number, Type dst, std::array<Type, 4> src,
                         uint32_t flags = 0) {
  return {.format = format, .number = number, .dst = dst, .src = src, .flags = flags};
}

constexpr OpcodeInfo mfma(uint16_t number, MatrixShape shape) {
  const unsigned result_bytes = shape.input == Element::F64 ? 8 : 4;
  const Type input = tuple(shape.m * shape.k * shape.blocks * size_of(shape.input) / 256);
  const Type result = tuple(shape.m * shape.n * shape.blocks * result_bytes / 256);
  return {.format = Mfma, .number = number, .dst = result, .src = {input, input, result}, .matrix = shape};
}

constexpr OpcodeInfo memory(Format format, uint16_t number, Access access, Element element, uint8_t elements,
                            uint32_t flags = 0) {
  OpcodeInfo row{.format = format,
                 .number = number,
                 .flags = flags,
                 .access = access,
                 .element = element,
                 .elements = elements};
  const unsigned count = (row.bytes() + 3) / 4;
  const Type data = access == Load ? None : tuple(count);
  const Type wide_data = access == CompareSwap ? tuple(2 * count) : data;
  if (access == Load && !row.has(kToLds)) row.dst = tuple(row.has(kTwoAddresses) ? 2 * count : count);
  if (row.is_atomic() && (format != Ds || row.has(kReturns))) row.dst = data;
  if (row.has(kToLds)) row.flags |= kReadsM0;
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

constexpr OpcodeInfo named(std::string_view name, OpcodeInfo row) {
  row.name = name;
  return row;
}

}  // namespace

constexpr std::array<OpcodeInfo, kOpcodeCount> kOpcodes = {
#define OP(name, ...) named(#name, __VA_ARGS__),
#include "amdgpu/isa/opcodes.inc"
#undef OP
};

}  // namespace heddle::amdgpu::isa
