#include "sim/amdgpu/chip.hpp"

#include <array>

namespace heddle::sim::amdgpu {
namespace {

using isa::Generation;

constexpr CounterNames kCdnaCounters{"vmcnt", "vmcnt", "lgkmcnt", "lgkmcnt"};

constexpr std::array kChips = {
    Chip{.name = "gfx90a",
         .elf_machine = 0x3f,
         .generation = Generation::Gfx90a,
         .counters = kCdnaCounters,
         .banking = gfx942_banking,
         .sets_up_scratch = false,
         .flushes_half_products = true},
    Chip{.name = "gfx942",
         .elf_machine = 0x4c,
         .generation = Generation::Gfx942,
         .counters = kCdnaCounters,
         .banking = gfx942_banking,
         .marks_atomics = true,
         .releases_by_write_back = true},
    Chip{.name = "gfx950",
         .elf_machine = 0x4f,
         .generation = Generation::Gfx950,
         .shared_bytes = 160 * 1024,
         .counters = kCdnaCounters,
         .banking = gfx950_banking,
         .marks_atomics = true,
         .releases_by_write_back = true},
    Chip{.name = "gfx1100",
         .elf_machine = 0x41,
         .generation = Generation::Gfx11,
         .counters = {"vmcnt", "vscnt", "lgkmcnt", "lgkmcnt"},
         .banking = gfx942_banking,
         .least_first_sgprs = 16},
    Chip{.name = "gfx1201",
         .elf_machine = 0x4e,
         .generation = Generation::Gfx12,
         .counters = {"loadcnt", "storecnt", "dscnt", "kmcnt"},
         .banking = [](uint32_t bytes, bool /*is_read*/) { return banking_in_runs(bytes); },
         .has_ids_in_ttmps = true,
         .has_ieee_mode = false,
         .loads_land_in_order = false},
};

}  // namespace

std::span<const Chip> chips() { return kChips; }

}  // namespace heddle::sim::amdgpu
