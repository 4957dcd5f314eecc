// The arithmetic of atomics.
#include <bit>
#include <cmath>

#include "sim/amdgpu/bits.hpp"
#include "sim/amdgpu/handlers.hpp"
#include "sim/arithmetic.hpp"

namespace heddle::sim::amdgpu {
namespace {

using isa::Access;
using isa::Element;

uint64_t add_floats(Element element, uint64_t a, uint64_t b) {
  const auto both_halves = [&](auto widen, auto narrow) {
    const auto half = [&](unsigned shift) {
      return uint64_t{narrow(double{widen(a >> shift)} + widen(b >> shift), Rounding::NearestEven)} << shift;
    };
    return half(0) | half(16);
  };
  const auto single = [](uint64_t bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits)); };
  switch (element) {
    case Element::F16: return both_halves(from_f16, to_f16);
    case Element::Bf16: return both_halves(from_bf16, to_bf16);
    case Element::F32: return std::bit_cast<uint32_t>(single(a) + single(b));
    default: return std::bit_cast<uint64_t>(std::bit_cast<double>(a) + std::bit_cast<double>(b));
  }
}

/// Whether `a` is the minimum (or maximum) of the two. A NaN loses to a number, and -0 is below +0.
bool wins(Element element, bool maximum, uint64_t a, uint64_t b) {
  const unsigned width = 8 * isa::size_of(element);
  if (element == Element::U32 || element == Element::U64) return (a < b) != maximum;
  if (element == Element::I32 || element == Element::I64)
    return (sign_extend(a, width) < sign_extend(b, width)) != maximum;
  const auto number = [&](uint64_t bits) {
    return width == 64 ? std::bit_cast<double>(bits) : std::bit_cast<float>(static_cast<uint32_t>(bits));
  };
  const double x = number(a), y = number(b);
  if (std::isnan(x) || std::isnan(y)) return std::isnan(y);
  return (x < y || (std::signbit(x) && !std::signbit(y))) != maximum;
}

}  // namespace

uint64_t combine_atomically(const isa::OpcodeInfo& row, uint64_t old, uint64_t data, uint64_t expected) {
  const bool is_integer = row.element == Element::U32 || row.element == Element::U64;
  switch (row.access) {
    case Access::CompareSwap: return old == expected ? data : old;
    case Access::Add: return is_integer ? old + data : add_floats(row.element, old, data);
    case Access::Sub: return old - data;
    case Access::Min:
    case Access::Max: return wins(row.element, row.access == Access::Max, old, data) ? old : data;
    case Access::And: return old & data;
    case Access::Or: return old | data;
    case Access::Xor: return old ^ data;
    case Access::Inc: return old >= data ? 0 : old + 1;
    case Access::Dec: return old == 0 || old > data ? data : old - 1;
    default: return data;
  }
}

}  // namespace heddle::sim::amdgpu
