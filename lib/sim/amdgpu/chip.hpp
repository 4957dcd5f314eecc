// What differs between the chips that the simulator runs, beyond their instructions. The back end keeps its
// own facts, so that each checks the other.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "amdgpu/isa/opcode.hpp"
#include "sim/traffic.hpp"

namespace heddle::sim::amdgpu {

namespace isa = heddle::amdgpu::isa;

/// The counter on which each kind of access counts. Two kinds may share one.
struct CounterNames {
  std::string_view loads, stores, lds, scalar;
};

struct Chip {
  std::string_view name;
  uint8_t elf_machine = 0;
  isa::Generation generation = isa::Generation::Gfx942;
  uint32_t shared_bytes = 64 * 1024;
  CounterNames counters;
  Banking (*banking)(uint32_t bytes, bool is_read) = nullptr;
  uint32_t least_first_sgprs = 0;   // user and system SGPRs together; with fewer, they may be set wrongly
  bool sets_up_scratch = true;      // else the kernel adds its wave's offset to an address that it is given
  bool has_ids_in_ttmps = false;    // the workgroup's, and not after the user SGPRs
  bool has_ieee_mode = true;        // and the bit that clamps NaN to zero
  bool loads_land_in_order = true;  // so that a second may reuse the first one's register
  bool marks_atomics = false;  // a cache bit tells a load or store that is atomic, even within a workgroup
  bool releases_by_write_back = false;  // else a wave has released its accesses once it has waited for them
  bool flushes_half_products = false;   // an MFMA of f16 or bf16 takes and gives no subnormals

  bool is_rdna() const { return isa::is_rdna(generation); }
  unsigned lanes() const { return isa::wave_size(generation); }
};

std::span<const Chip> chips();

}  // namespace heddle::sim::amdgpu
