// Loads, stores and atomics. Each format has its own way to find a lane's address; all that follows is
// shared. Lanes take their turns in order.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "sim/amdgpu/bits.hpp"
#include "sim/amdgpu/handlers.hpp"
#include "sim/amdgpu/stragglers.hpp"
#include "sim/traffic.hpp"

namespace heddle::sim::amdgpu {
namespace {

using isa::Access;
using isa::Element;
using isa::Format;

void check_address(const Wave& wave, const Step& step, unsigned source, uint64_t lanes) {
  const isa::Operand first = step.in.src[source];
  if (!first.is_register() || first == isa::kNull) return;
  for (unsigned i = 0; i < isa::source_registers(step.in, source, step.generation); ++i) {
    const uint64_t undefined = wave.undefined[first.code + i] & lanes;
    if (undefined != 0)
      wave.group->fault(wave.actor(std::countr_zero(undefined)), "uses an undefined value as an address");
  }
}

uint32_t shadow_of_bytes(ByteMask bytes) {
  uint32_t shadow = 0;
  for (unsigned i = 0; i < 4; ++i) shadow |= (bytes >> i & 1) != 0 ? 0xffU << 8 * i : 0;
  return shadow;
}

bool is_signed_and_narrow(Element element) { return element == Element::I8 || element == Element::I16; }

bool is_argument(const Wave& wave, uint64_t address) {
  return address >= wave.machine.arguments.start && address < wave.machine.arguments.end;
}

void run_scalar_load(Wave& wave, const Step& step) {
  const uint64_t lane = uint64_t{1} << wave.first_lane();
  check_address(wave, step, 0, lane);
  check_address(wave, step, 1, lane);
  const uint64_t address = wave.uniform(step, 0) + wave.uniform(step, 1) + step.in.immediate;
  Workgroup& group = *wave.group;
  uint32_t size = step.row->bytes();
  if (address % std::min(size, 4U) != 0)
    wave.fault(fmt::format("makes a misaligned scalar load of {}", group.describe(Space::Global, address)));

  // Compilers widen a scalar load where its alignment keeps it within the page.
  const Memory::Allocation* allocation = wave.machine.memory.find(address, 1);
  if (allocation != nullptr && !allocation->holds(address, size) && address % std::bit_ceil(size) == 0 &&
      wave.machine.foreign()) {
    wave.complain("reads past the end of an allocation, within the same page");
    size = allocation->address + allocation->size - address;
  }
  std::array<uint32_t, 16> words{};
  const ByteMask undefined =
      group.load(Space::Global, address, words.data(), size, wave.actor(wave.first_lane(), step.coherent)) |
      (low_bits(step.row->bytes()) & ~low_bits(size));
  if (!is_argument(wave, address)) {
    group.counters.global_load_bytes += size;
    group.counters.memory_transactions += (address % kCacheLineBytes + size - 1) / kCacheLineBytes + 1;
    if (!step.coherent && group.has_written(address, size)) {
      wave.fault(fmt::format(
          "makes a scalar load of {}, which the launch wrote; the scalar cache does not see stores",
          group.describe(Space::Global, address)));
    }
  }
  if (step.in.dst == isa::kNull) return;
  for (unsigned i = 0; i < step.row->elements; ++i) {
    *wave.values[step.in.dst + i] = words[i];
    *wave.shadows[step.in.dst + i] = shadow_of_bytes(undefined >> 4 * i);
    wave.summarize(step.in.dst + i);
  }
  if (is_signed_and_narrow(step.row->element)) {
    for (RegisterFile* file : {&wave.values, &wave.shadows})
      *(*file)[step.in.dst] = sign_extend(*(*file)[step.in.dst], 8 * size);
  }
}

enum class Area : uint8_t { Global, Lds, Scratch };

/// Where one lane goes. Beyond `size` bytes a buffer's range check makes loads give zero and drops stores.
struct Place {
  Area area;
  uint64_t address;
  uint32_t size;

  Space space() const { return area == Area::Lds ? Space::Shared : Space::Global; }
};

/// One lane's data, with its undefined bits.
struct Data {
  std::array<uint32_t, 4> words{}, shadows{};

  uint64_t pair() const { return words[0] | uint64_t{words[1]} << 32; }
  ByteMask undefined_bytes(uint32_t size) const {
    if ((shadows[0] | shadows[1] | shadows[2] | shadows[3]) == 0) return 0;
    ByteMask bytes = 0;
    for (unsigned i = 0; i < size; ++i) bytes |= ByteMask{(shadows[i / 4] >> 8 * (i % 4) & 255) != 0} << i;
    return bytes;
  }
};

class VectorAccess {
 public:
  VectorAccess(Wave& wave, const Step& step)
      : wave_(wave),
        group_(*wave.group),
        step_(step),
        in_(step.in),
        row_(*step.row),
        exec_(wave.exec()),
        size_(row_.bytes()),
        words_((size_ + 3) / 4) {}

  void run() {
    if (exec_ == 0) return;
    check_address(wave_, step_, 0, exec_);
    if (row_.format != Format::Ds) check_address(wave_, step_, 2, exec_);
    check_address(wave_, step_, 3, exec_);
    const unsigned results = in_.dst.is_none() ? 0 : isa::registers(row_.dst);
    const bool to_lds = row_.has(isa::kToLds) || in_.lds;
    const unsigned parts = row_.has(isa::kTwoAddresses) ? 2 : 1;
    // All addresses come first, since a load may overwrite them.
    for (unsigned part = 0; part < parts; ++part) find_places(part);
    if (releases_unseen()) wave_.fence({.releases = true}, exec_ & -exec_);
    const bool to_half = row_.has(isa::kLoadsHalf);
    if (row_.access == Access::Load && !to_half) {
      for (unsigned i = 0; i < results; ++i) wave_.define(in_.dst + i, exec_);
    }
    for (unsigned part = 0; part < parts; ++part) {
      count_traffic(part);
      if (wave_.machine.chip.is_rdna()) note_touches(part);
      for (const unsigned lane : LanesOf{exec_}) {
        const Place& place = places_[part][lane];
        if (to_lds) {
          transfer(place, lane);
        } else if (to_half) {
          put_half(lane, load(place, lane));
        } else if (row_.access == Access::Load) {
          put(in_.dst + part * words_, lane, load(place, lane));
        } else if (row_.access == Access::Store) {
          store(place, lane, take(in_.src[1 + part], lane));
        } else {
          update(place, lane);
        }
      }
    }
    if (row_.has(isa::kTransposes)) transpose_lanes(wave_, step_);
  }

 private:
  /// Where a wait is all that a release takes, a compiler leaves it out if nothing is pending. So without
  /// origins to tell, every atomic write may be a release.
  bool releases_unseen() const {
    return !wave_.machine.chip.releases_by_write_back && wave_.footprint.in_global &&
           row_.access != Access::Load &&
           (step_.fences || (wave_.machine.code.origins.empty() && (row_.is_atomic() || step_.coherent)));
  }

  /// Holds the lanes against the stragglers, and lists them in case this access becomes one.
  void note_touches(unsigned part) {
    if (row_.format == Format::Ds && !wave_.has_signalled && !wave_.stragglers->any_in(Space::Shared)) return;
    std::vector<Touch>& touches = wave_.footprint.touches;
    touches.reserve(touches.size() + std::popcount(exec_));
    for (const unsigned lane : LanesOf{exec_}) {
      const Place& place = places_[part][lane];
      if (place.area == Area::Scratch || place.size == 0) continue;
      touches.push_back({place.address, place.size, static_cast<uint8_t>(lane), place.space()});
      if (wave_.stragglers->any_in(place.space())) wave_.stragglers->check(wave_, touches.back());
    }
  }

  uint32_t offset_in(unsigned lane, unsigned word = 0) const { return wave_.values[in_.src[0] + word][lane]; }
  uint64_t pointer_in(unsigned lane) const { return offset_in(lane) | uint64_t{offset_in(lane, 1)} << 32; }

  template <typename PlaceOf>
  void place_lanes(unsigned part, PlaceOf place_of) {
    Footprint& footprint = wave_.footprint;
    for (const unsigned lane : LanesOf{exec_}) {
      const Place place = places_[part][lane] = place_of(lane);
      if (place.area == Area::Lds) {
        footprint.lds_start = std::min<uint32_t>(footprint.lds_start, place.address);
        footprint.lds_end = std::max<uint32_t>(footprint.lds_end, place.address + size_);
      } else {
        footprint.outside_lds = true;
        footprint.in_global |= place.area == Area::Global;
      }
    }
  }

  void find_places(unsigned part) {
    const int32_t immediate = in_.immediate;
    const bool has_base = !in_.src[2].is_none() && row_.format != Format::Ds;
    const uint64_t base = (has_base ? wave_.uniform(step_, 2) : 0) + immediate;
    switch (row_.format) {
      case Format::Ds: {
        const uint32_t stride = row_.has(isa::kStride64) ? 64 * size_ : size_;
        const uint32_t offset =
            row_.has(isa::kTwoAddresses) ? (immediate >> 8 * part & 255) * stride : immediate;
        return place_lanes(part,
                           [&](unsigned lane) { return Place{Area::Lds, offset_in(lane) + offset, size_}; });
      }
      case Format::Global:
        return place_lanes(part, [&](unsigned lane) {
          return Place{Area::Global, base + (has_base ? offset_in(lane) : pointer_in(lane)), size_};
        });
      case Format::Scratch:
        return place_lanes(part, [&](unsigned lane) {
          return Place{Area::Scratch,
                       static_cast<uint32_t>(base + (in_.src[0].is_none() ? 0 : offset_in(lane))), size_};
        });
      case Format::Flat:
        return place_lanes(part, [&](unsigned lane) { return flat_place(pointer_in(lane)); });
      default: return find_buffer_places();
    }
  }

  /// The pointer picks the memory before the offset is added.
  Place flat_place(uint64_t pointer) const {
    const uint64_t aperture = pointer & ~uint64_t{UINT32_MAX};
    if (aperture != kSharedAperture && aperture != kScratchAperture)
      return {Area::Global, pointer + in_.immediate, size_};
    return {aperture == kSharedAperture ? Area::Lds : Area::Scratch,
            static_cast<uint32_t>(pointer + in_.immediate), size_};
  }

  /// The only swizzled buffer that is modelled is the one through which gfx90a reaches scratch. Its scalar
  /// offsets count the bytes of the whole wave.
  void find_swizzled_places(const uint32_t* resource, uint64_t base) {
    const uint64_t start = kScratchBacking + wave_.scratch_offset();
    if (wave_.machine.chip.sets_up_scratch || in_.idxen || resource[3] != kScratchResourceTop >> 32)
      wave_.refuse("swizzled buffers are not modelled");
    if (base < start || (base - start) % (4 * wave_.lanes) != 0)
      wave_.fault("uses a scratch buffer that does not start at its wave's offset");
    place_lanes(0, [&](unsigned lane) {
      const uint32_t offset = (in_.offen ? offset_in(lane) : 0) + in_.immediate;
      return Place{Area::Scratch, static_cast<uint32_t>((base - start) / wave_.lanes + offset), size_};
    });
  }

  /// In the order of RDNA's OOB_SELECT. CDNA checks the index if there is a stride, and else the offset.
  enum class RangeCheck : uint8_t { IndexAndOffset, Index, Emptiness, Offset };

  void find_buffer_places() {
    const uint32_t* resource = wave_.values[in_.src[2]];
    const bool is_rdna = wave_.machine.chip.is_rdna();
    const uint64_t base = (wave_.pair(in_.src[2]) & low_bits(48)) + wave_.uniform(step_, 3);
    if (resource[1] >> (is_rdna ? 30 : 31) != 0 || (resource[3] >> 23 & 1) != 0)
      return find_swizzled_places(resource, base);
    if ((is_rdna ? resource[3] >> 12 & 63 : resource[3] >> 15 & 15) == 0)
      wave_.fault("uses a buffer resource that has no data format");
    const uint32_t stride = resource[1] >> 16 & 0x3fff, records = resource[2];
    const RangeCheck check = is_rdna                    ? static_cast<RangeCheck>(resource[3] >> 28 & 3)
                             : in_.idxen && stride != 0 ? RangeCheck::Index
                                                        : RangeCheck::Offset;
    const auto room_at = [&](uint64_t index, uint32_t offset) -> uint32_t {
      switch (check) {
        case RangeCheck::IndexAndOffset: return index < records ? stride - std::min(stride, offset) : 0;
        case RangeCheck::Index: return index < records ? size_ : 0;
        case RangeCheck::Emptiness: return records != 0 ? size_ : 0;
        default: return records - std::min(records, offset);
      }
    };
    place_lanes(0, [&](unsigned lane) {
      const uint64_t index = in_.idxen ? offset_in(lane) : 0;
      const uint32_t offset = (in_.offen ? offset_in(lane, in_.idxen ? 1 : 0) : 0) + in_.immediate;
      // The scalar offset is no part of the range check, and each word of a wide access has its own.
      const uint32_t room = room_at(index, offset);
      return Place{Area::Global, base + index * stride + offset,
                   room >= size_      ? size_
                   : row_.is_atomic() ? 0
                                      : room / 4 * 4};
    });
  }

  /// A load into LDS writes consecutive words there, which cannot conflict.
  void count_traffic(unsigned part) {
    LaneAccesses lds, global;
    for (const unsigned lane : LanesOf{exec_}) {
      const auto& [area, address, size] = places_[part][lane];
      if (area == Area::Lds) lds.add(lane, address, size);
      if (area == Area::Global && size != 0 && !is_argument(wave_, address)) global.add(lane, address, size);
    }
    group_.counters.bank_conflicts +=
        lds.bank_conflicts(wave_.machine.chip.banking(size_, row_.access == Access::Load), row_.is_atomic());
    group_.counters.memory_transactions += global.transactions(kCacheLineBytes);
  }

  Data take(isa::Operand first, unsigned lane) const {
    Data data;
    const unsigned shift = row_.has(isa::kHighHalf) ? 16 : 0;
    for (unsigned i = 0; i < words_; ++i) {
      data.words[i] = wave_.values[first + i][lane] >> shift;
      if (wave_.undefined[first.code + i] != 0) data.shadows[i] = wave_.shadows[first + i][lane] >> shift;
    }
    return data;
  }

  /// The lane must have been marked as defined.
  void put(isa::Operand first, unsigned lane, const Data& data) {
    for (unsigned i = 0; i < words_; ++i) {
      wave_.values[first + i][lane] = data.words[i];
      if (data.shadows[i] == 0) continue;
      wave_.shadows[first + i][lane] = data.shadows[i];
      wave_.undefined[first.code + i] |= uint64_t{1} << lane;
    }
  }

  /// On CDNA the other half is kept or cleared as SRAM ECC is off or on, so code cannot rely on it.
  void put_half(unsigned lane, const Data& data) {
    const unsigned shift = row_.has(isa::kHighHalf) ? 16 : 0;
    const auto merge = [&](uint32_t word, uint32_t half) {
      return (word & 0xffff0000 >> shift) | (half & 0xffff) << shift;
    };
    const uint32_t shadow = wave_.machine.chip.is_rdna() ? wave_.shadows[in_.dst][lane] : UINT32_MAX;
    const Data merged{{merge(wave_.values[in_.dst][lane], data.words[0])}, {merge(shadow, data.shadows[0])}};
    wave_.define(in_.dst, uint64_t{1} << lane);
    put(in_.dst, lane, merged);
  }

  void check_flat_scratch() const {
    if (wave_.machine.chip.sets_up_scratch || row_.format == Format::Mubuf) return;
    if (wave_.pair(isa::kFlatScratch) != kScratchBacking + wave_.scratch_offset())
      wave_.fault("reaches scratch memory, but flat_scratch is not its first value plus the wave's offset");
  }

  size_t scratch_offset(const Place& place, unsigned lane) const {
    check_flat_scratch();
    const uint32_t limit = wave_.machine.scratch_bytes;
    if (place.address + size_ > limit) {
      group_.fault(wave_.actor(lane), fmt::format("goes out of bounds: the {}-byte access at byte {} reaches "
                                                  "outside its {} bytes of scratch memory",
                                                  size_, place.address, limit));
    }
    return size_t{lane} * limit + place.address;
  }

  Data load(const Place& place, unsigned lane) {
    Data data;
    if (place.area == Area::Scratch) {
      const size_t at = scratch_offset(place, lane);
      std::memcpy(data.words.data(), &wave_.scratch.bytes[at], size_);
      std::memcpy(data.shadows.data(), &wave_.scratch.shadow[at], size_);
    } else if (place.size != 0) {
      const ByteMask undefined = group_.load(place.space(), place.address, data.words.data(), place.size,
                                             wave_.actor(lane, step_.coherent));
      for (unsigned i = 0; undefined != 0 && i < words_; ++i)
        data.shadows[i] = shadow_of_bytes(undefined >> 4 * i);
      if (place.area == Area::Global && !is_argument(wave_, place.address))
        group_.counters.global_load_bytes += place.size;
    }
    if (is_signed_and_narrow(row_.element)) {
      data.words[0] = sign_extend(data.words[0], 8 * size_);
      data.shadows[0] = sign_extend(data.shadows[0], 8 * size_);
    }
    return data;
  }

  /// Other compilers store padding along with data.
  void report_undefined(const Place& place, unsigned lane, ByteMask undefined) const {
    const bool entirely = undefined == low_bits(place.size);
    if (!entirely && group_.warned(wave_.site)) return;
    const std::string what =
        fmt::format("stores an undefined value to {}", group_.describe(place.space(), place.address));
    if (entirely) group_.fault(wave_.actor(lane), what);
    wave_.complain(what, lane);
  }

  void store(const Place& place, unsigned lane, const Data& data) {
    if (place.area == Area::Scratch) {
      const size_t at = scratch_offset(place, lane);
      std::memcpy(&wave_.scratch.bytes[at], data.words.data(), size_);
      std::memcpy(&wave_.scratch.shadow[at], data.shadows.data(), size_);
    } else if (place.size != 0) {
      // In LDS it only travels: a tile is staged there whole, with the elements that are masked later.
      const ByteMask undefined = data.undefined_bytes(place.size);
      if (undefined != 0 && place.area != Area::Lds) report_undefined(place, lane, undefined);
      group_.store(place.space(), place.address, data.words.data(), place.size,
                   wave_.actor(lane, step_.coherent), undefined);
    }
  }

  void update(const Place& place, unsigned lane) {
    Data data = take(in_.src[1], lane), expected;
    if (row_.access == Access::CompareSwap && row_.format == Format::Ds)
      expected = std::exchange(data, take(in_.src[2], lane));
    if (row_.access == Access::CompareSwap && row_.format != Format::Ds)
      expected = take(in_.src[1] + words_, lane);
    if (place.area == Area::Scratch)
      group_.fault(wave_.actor(lane), "makes an atomic access to scratch memory");
    Workgroup::Loaded old;
    if (place.size != 0) {
      if (place.address % size_ != 0) {
        group_.fault(wave_.actor(lane), fmt::format("makes a misaligned atomic access to {}",
                                                    group_.describe(place.space(), place.address)));
      }
      old = group_.update(place.space(), place.address, size_, wave_.actor(lane), [&](uint64_t bits) {
        return combine_atomically(row_, bits, data.pair(), expected.pair());
      });
      const ByteMask undefined = data.undefined_bytes(size_) | expected.undefined_bytes(size_);
      if (undefined != 0) report_undefined(place, lane, undefined);
      if (old.undefined && row_.access == Access::Swap) {
        group_.store(place.space(), place.address, data.words.data(), size_, wave_.actor(lane, true));
      } else if (old.undefined) {
        wave_.complain(
            fmt::format("updates {}, which is undefined", group_.describe(place.space(), place.address)),
            lane);
      }
    }
    if (in_.dst.is_none()) return;
    const uint32_t shadow = old.undefined ? UINT32_MAX : 0;
    for (unsigned i = 0; i < words_; ++i) wave_.define(in_.dst + i, uint64_t{1} << lane);
    put(in_.dst, lane,
        {{static_cast<uint32_t>(old.bits), static_cast<uint32_t>(old.bits >> 32)}, {shadow, shadow}});
  }

  /// Starts a load into LDS. It lands at the wait that covers it.
  void transfer(const Place& place, unsigned lane) {
    if (wave_.undefined[isa::kM0.code] != 0) wave_.fault("uses an undefined value as an address");
    const Data data = load(place, lane);
    // A narrow load fills a word, and three words take the room of four.
    const uint32_t size = 4 * words_,
                   offset = *wave_.values[isa::kM0] + in_.immediate + std::bit_ceil(size) * lane;
    group_.begin_async_store(offset, size, wave_.actor(lane));
    wave_.footprint.transfers.push_back(
        {offset, size, data.words, data.undefined_bytes(size), wave_.actor(lane)});
  }

  Wave& wave_;
  Workgroup& group_;
  const Step& step_;
  const isa::Instruction& in_;
  const isa::OpcodeInfo& row_;
  const uint64_t exec_;
  const uint32_t size_, words_;
  std::array<std::array<Place, kLanes>, 2> places_;
};

void run_vector_access(Wave& wave, const Step& step) { VectorAccess(wave, step).run(); }

}  // namespace

void choose_memory(Step& step) {
  step.run = step.row->format == Format::Smem ? run_scalar_load : run_vector_access;
  step.flow = Flow::Memory;
  step.coherent = step.in.sc0 || step.in.sc1 || step.in.scope != 0;
}

}  // namespace heddle::sim::amdgpu
