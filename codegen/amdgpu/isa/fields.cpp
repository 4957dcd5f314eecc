#include "amdgpu/isa/fields.hpp"

namespace heddle::amdgpu::isa {
namespace {

using Layouts = std::array<MemoryLayout, 5>;

/// Flat, Global and Scratch differ in a two-bit segment, and in the flag that says whether Scratch has a
/// vector offset.
constexpr Layouts layouts_of(MemoryLayout ds, MemoryLayout flat, unsigned segment, Field has_address,
                             MemoryLayout buffer) {
  MemoryLayout global = flat, scratch = flat;
  flat.format = Format::Flat;
  global.format = Format::Global;
  global.tag[0] |= 2U << segment;
  scratch.format = Format::Scratch;
  scratch.tag[0] |= 1U << segment;
  scratch.has_address = has_address;
  buffer.format = Format::Mubuf;
  return {ds, flat, global, scratch, buffer};
}

// clang-format off
constexpr MemoryLayout kGfx9Ds = {
    .tag = {0xd8000000}, .number = {17, 8}, .offset = {0, 16}, .dst = {56, 8}, .src = {{{32, 8}, {40, 8}, {48, 8}}},
    .accumulation = {25, 1}};
constexpr MemoryLayout kGfx9Flat = {
    .tag = {0xdc000000}, .number = {18, 7}, .offset = {0, 13}, .dst = {56, 8}, .src = {{{32, 8}, {40, 8}, {48, 7}}},
    .accumulation = {55, 1}, .sc0 = {16, 1}, .sc1 = {25, 1}, .nt = {17, 1}};
constexpr MemoryLayout kGfx9Buffer = {
    .tag = {0xe0000000}, .number = {18, 7}, .offset = {0, 12}, .dst = {40, 8},
    .src = {{{32, 8}, {40, 8}, {48, 5}, {56, 8}}}, .resource_shift = 2, .accumulation = {55, 1},
    .sc0 = {14, 1}, .sc1 = {15, 1}, .nt = {17, 1}, .offen = {12, 1}, .idxen = {13, 1}, .lds = {16, 1}};

/// gfx90a has no opcodes that load into LDS, but a bit.
constexpr Layouts gfx90a_layouts() {
  Layouts layouts = layouts_of(kGfx9Ds, kGfx9Flat, 14, {}, kGfx9Buffer);
  std::ranges::find(layouts, Format::Global, &MemoryLayout::format)->lds = {13, 1};
  return layouts;
}

constexpr MemoryLayout kRdnaDs = {
    .tag = {0xd8000000}, .number = {18, 8}, .offset = {0, 16}, .dst = {56, 8}, .src = {{{32, 8}, {40, 8}, {48, 8}}}};
constexpr MemoryLayout kGfx11Flat = {
    .tag = {0xdc000000}, .number = {18, 7}, .offset = {0, 13}, .dst = {56, 8}, .src = {{{32, 8}, {40, 8}, {48, 7}}},
    .sc0 = {14, 1}, .sc1 = {13, 1}, .nt = {15, 1}};
constexpr MemoryLayout kGfx11Buffer = {
    .tag = {0xe0000000}, .number = {18, 8}, .offset = {0, 12}, .dst = {40, 8},
    .src = {{{32, 8}, {40, 8}, {48, 5}, {56, 8}}}, .resource_shift = 2,
    .sc0 = {14, 1}, .sc1 = {13, 1}, .nt = {12, 1}, .offen = {54, 1}, .idxen = {55, 1}};

constexpr MemoryLayout kGfx12Flat = {
    .words = 3, .tag = {0xec000000}, .number = {14, 8}, .offset = {72, 24}, .dst = {32, 8},
    .src = {{{64, 8}, {55, 8}, {0, 7}}}, .scope = {50, 2}, .th = {52, 3}};
constexpr MemoryLayout kGfx12Buffer = {
    .words = 3, .tag = {0xc4000000, 1U << 23}, .number = {14, 8}, .offset = {72, 24}, .dst = {32, 8},
    .src = {{{64, 8}, {32, 8}, {41, 7}, {0, 7}}}, .scope = {50, 2}, .th = {52, 3}, .offen = {62, 1}, .idxen = {63, 1}};

constexpr std::array<Layouts, kGenerationCount> kLayouts = {
    gfx90a_layouts(),
    layouts_of(kGfx9Ds, kGfx9Flat, 14, {13, 1}, kGfx9Buffer),
    layouts_of(kGfx9Ds, kGfx9Flat, 14, {13, 1}, kGfx9Buffer),
    layouts_of(kRdnaDs, kGfx11Flat, 16, {55, 1}, kGfx11Buffer),
    layouts_of(kRdnaDs, kGfx12Flat, 24, {49, 1}, kGfx12Buffer)};
// clang-format on

}  // namespace

std::span<const MemoryLayout> memory_layouts(Generation generation) {
  return kLayouts[static_cast<size_t>(generation)];
}

}  // namespace heddle::amdgpu::isa
