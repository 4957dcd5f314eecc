// Bulk copies between global and shared memory, of a stretch of bytes or of a tensor's box. Either becomes a
// list of 16-byte pieces. A load reads its source at once and lands at its mbarrier. A store is made at once,
// and its source counts as in use until the wait.
#include <fmt/format.h>

#include <algorithm>
#include <cstddef>

#include "ptx/tensor_map.hpp"
#include "sim/ptx/access.hpp"
#include "sim/ptx/async_checker.hpp"
#include "sim/ptx/bulk.hpp"

namespace heddle::sim::ptx {
namespace {

using enum syntax::Type;

using heddle::ptx::TensorMap;

constexpr uint32_t kPieceBytes = 16, kMostRank = TensorMap::kMostRank, kMapBytes = sizeof(TensorMap),
                   kMostBox = 256;

/// 0 for the types that a copy converts.
uint32_t element_bytes(const TensorMap& map) {
  constexpr uint32_t kBytes[] = {1, 2, 4, 4, 8, 8, 2, 4, 0, 8, 2};
  return map.type < std::size(kBytes) ? kBytes[map.type] : 0;
}

struct Piece {
  uint64_t shared, global;
  uint32_t inside;  // the bytes that lie within the tensor
};

TensorMap read_map(Warp& warp, uint32_t lane, Pointer pointer) {
  std::array<std::byte, kMapBytes> bytes;
  for (uint32_t at = 0; at < kMapBytes; at += kPieceBytes) {
    if (read_memory(warp, lane, {pointer.space, pointer.address + at}, &bytes[at], kPieceBytes) != 0) {
      warp.fault(lane, "uses a tensor map with undefined bytes");
    }
  }
  return std::bit_cast<TensorMap>(bytes);
}

/// What is wrong with a map, or "".
std::string_view flaw_of(const TensorMap& map, uint32_t rank) {
  if (map.last_axis + 1 != rank) return "another rank than the copy's";
  if (element_bytes(map) == 0) return "an element type that the simulator does not know";
  if (map.interleave != 0 || map.fill != 0 || map.swizzle > 3) {
    return "an interleave, fill or swizzle mode that the simulator does not know";
  }
  if (map.address % kPieceBytes != 0) return "an address that is not a multiple of 16";
  for (uint32_t axis = 0; axis < rank; ++axis) {
    if (map.steps[axis] != 1) return "an element stride other than 1, which the simulator does not know";
    if (map.box[axis] == 0 || map.box[axis] > kMostBox) return "a box extent outside 1 to 256";
    if (map.extents[axis] == 0) return "an extent of 0";
    if (axis != 0 && map.strides[axis - 1] % kPieceBytes != 0) return "a stride that is not a multiple of 16";
  }
  const uint32_t row_bytes = map.box[0] * element_bytes(map);
  if (row_bytes % kPieceBytes != 0) return "box rows that are not a multiple of 16 bytes";
  if (map.swizzle != 0 && row_bytes != kPieceBytes << map.swizzle) {
    return "box rows of another width than its swizzle, which the simulator does not know";
  }
  return "";
}

void check_fits(const Warp& warp, uint32_t lane, uint64_t bytes) {
  if (bytes <= warp.program().facts.shared_bytes) return;
  warp.fault(lane, fmt::format("goes out of bounds: it copies {} bytes, more than shared memory has", bytes));
}

std::vector<Piece> cut_box(Warp& warp, uint32_t lane, const TensorMap& map, std::span<const Slot> corner,
                           uint64_t shared) {
  if (const std::string_view flaw = flaw_of(map, corner.size()); !flaw.empty()) {
    warp.fault(lane, fmt::format("uses a tensor map with {}", flaw));
  }
  const auto start = [&](size_t axis) -> int64_t {
    return static_cast<int32_t>(warp.values(corner[axis])[lane]);
  };
  const int64_t size = element_bytes(map), row_bytes = map.box[0] * size;
  if (start(0) * size % kPieceBytes != 0)
    warp.fault(lane, "makes a misaligned access: a box starts at a multiple of 16 bytes");
  int64_t bytes = row_bytes;
  for (size_t axis = 1; axis < corner.size(); ++axis) bytes *= map.box[axis];
  check_fits(warp, lane, bytes);

  std::vector<Piece> pieces;
  for (int64_t at = 0; at < bytes; at += kPieceBytes) {
    const int64_t along = start(0) * size + at % row_bytes;
    int64_t inside = along < 0 ? 0 : std::clamp<int64_t>(map.extents[0] * size - along, 0, kPieceBytes);
    uint64_t global = map.address + along;
    int64_t rest = at / row_bytes;
    for (size_t axis = 1; axis < corner.size(); rest /= map.box[axis++]) {
      const int64_t index = start(axis) + rest % map.box[axis];
      if (index < 0 || index >= map.extents[axis]) inside = 0;
      global += index * map.strides[axis - 1];
    }
    const uint64_t plain = shared + at;
    pieces.push_back(
        {plain ^ (plain >> 7 & low_bits(map.swizzle)) << 4, global, static_cast<uint32_t>(inside)});
  }
  return pieces;
}

using Cutter = std::function<std::vector<Piece>(Warp&, uint32_t lane)>;

uint64_t locate(const Warp& warp, uint32_t lane, const Address& address, StateSpace space,
                uint32_t alignment) {
  warp.need_defined(address.base, 1U << lane, "an address");
  return resolve(warp, lane, space, address.in(warp, lane), alignment).address;
}

Cutter take_box(Decoder& d, const Operand& tensor, Address shared) {
  const size_t rank = 1 + d.need_one_of({"1d", "2d", "3d", "4d", "5d"});
  d.take("tile");
  if (tensor.kind != Operand::Kind::Address || tensor.elements.size() != 2 ||
      tensor.elements[1].elements.size() != rank) {
    d.loader().fail(tensor.place, fmt::format("expected a tensor map and {} coordinates", rank));
  }
  const Address map{d.source(tensor.elements[0], B64), tensor.value, ~uint64_t{0}};
  std::vector<Slot> corner;
  for (const Operand& coordinate : tensor.elements[1].elements) corner.push_back(d.source(coordinate, S32));
  return [=](Warp& warp, uint32_t lane) {
    for (Slot slot : corner) warp.need_defined(slot, 1U << lane, "a coordinate");
    warp.need_defined(map.base, 1U << lane, "an address");
    const Pointer pointer = resolve(warp, lane, StateSpace::Generic, map.in(warp, lane), 64);
    return cut_box(warp, lane, read_map(warp, lane, pointer), corner,
                   locate(warp, lane, shared, StateSpace::Shared, 128));
  };
}

Cutter take_stretch(Decoder& d, Address global, Address shared) {
  return [=, size = d.source(2, U32)](Warp& warp, uint32_t lane) {
    warp.need_defined(size, 1U << lane, "the size of a copy");
    const uint64_t bytes = warp.values(size)[lane];
    if (bytes % kPieceBytes != 0)
      warp.fault(lane, fmt::format("copies {} bytes: not a multiple of 16", bytes));
    check_fits(warp, lane, bytes);
    const uint64_t near = locate(warp, lane, shared, StateSpace::Shared, kPieceBytes),
                   far = locate(warp, lane, global, StateSpace::Global, kPieceBytes);
    std::vector<Piece> pieces;
    for (uint64_t at = 0; at < bytes; at += kPieceBytes) pieces.push_back({near + at, far + at, kPieceBytes});
    return pieces;
  };
}

void count_sectors(const Warp& warp, std::span<const Piece> pieces) {
  std::vector<uint64_t> sectors;
  for (const auto& [shared, global, inside] : pieces) {
    if (inside != 0) sectors.push_back(global / kSectorBytes);
  }
  warp.group().counters.memory_transactions += count_distinct(sectors);
}

void begin_load(Warp& warp, uint32_t lane, std::span<const Piece> pieces, uint64_t mbarrier) {
  need_mbarrier(warp, lane, mbarrier);
  size_t in_flight = pieces.size();
  for (const BulkLoad& other : warp.bulk_loads()) in_flight += other.pieces.size();
  if (in_flight * kPieceBytes > warp.program().facts.shared_bytes) {
    warp.fault(lane, "has more bytes in flight than shared memory holds");
  }
  BulkLoad load{mbarrier, warp.actor(lane)};
  for (const auto& [shared, global, inside] : pieces) {
    PendingCopy copy{.offset = shared, .size = kPieceBytes};
    if (inside != 0)
      copy.undefined = read_memory(warp, lane, {StateSpace::Global, global}, copy.data.data(), inside);
    warp.group().counters.global_load_bytes += inside;
    warp.group().begin_async_store(shared, kPieceBytes, load.actor);
    note_write(warp, load.actor, {StateSpace::Shared, shared}, kPieceBytes, false);
    load.pieces.push_back(copy);
  }
  count_sectors(warp, pieces);
  if (!pieces.empty()) warp.bulk_loads().push_back(std::move(load));
}

void store(Warp& warp, uint32_t lane, std::span<const Piece> pieces) {
  std::vector<uint32_t> sources;
  for (const auto& [shared, global, inside] : pieces) {
    if (inside == 0) continue;
    std::array<std::byte, kPieceBytes> data;
    const ByteMask undefined =
        read_memory(warp, lane, {StateSpace::Shared, shared}, data.data(), kPieceBytes);
    write_memory(warp, lane, {StateSpace::Global, global}, data.data(), inside, undefined & low_bits(inside));
    sources.push_back(shared);
  }
  count_sectors(warp, pieces);
  warp.async()->issue_store(warp, lane, std::move(sources));
}

void commit_or_wait(Decoder& d, bool waits) {
  d.expect_operands(waits ? 1 : 0);
  const uint64_t groups_left = waits ? d.literal(0) : 0;
  if (waits) {
    d.take("read");
    d.set_cost(0);
  }
  d.effect([=](Warp& warp, LaneMask lanes) {
    for (uint32_t lane : EachLane{lanes}) {
      waits ? warp.async()->wait_for_stores(warp, lane, groups_left)
            : warp.async()->commit_stores(warp, lane);
    }
  });
}

void replace_field(Decoder& d) {
  struct Field {
    uint32_t offset, bytes, count;
  };
  constexpr Field kFields[] = {{offsetof(TensorMap, address), 8, 1},
                               {offsetof(TensorMap, strides), 8, kMostRank - 1},
                               {offsetof(TensorMap, extents), 4, kMostRank},
                               {offsetof(TensorMap, box), 4, kMostRank},
                               {offsetof(TensorMap, steps), 4, kMostRank},
                               {offsetof(TensorMap, last_axis), 4, 1},
                               {offsetof(TensorMap, type), 4, 1},
                               {offsetof(TensorMap, interleave), 4, 1},
                               {offsetof(TensorMap, swizzle), 4, 1},
                               {offsetof(TensorMap, fill), 4, 1}};
  const Field field =
      kFields[d.need_one_of({"global_address", "global_stride", "global_dim", "box_dim", "element_stride",
                             "rank", "elemtype", "interleave_layout", "swizzle_mode", "fill_mode"})];
  d.need("tile");
  d.need("b1024");
  d.expect_operands(field.count == 1 ? 2 : 3);
  const uint64_t axis = field.count == 1 ? 0 : d.literal(1);
  if (axis >= field.count) d.fail(fmt::format("this field of a tensor map has only {} entries", field.count));
  const StateSpace space = d.take_space();
  const Address address = d.address(0, space);
  const Slot value = d.source(d.operand_count() - 1, d.take_type({field.bytes == 8 ? B64 : B32}));
  d.effect([=](Warp& warp, LaneMask lanes) {
    warp.need_defined(address.base, lanes, "an address");
    warp.need_defined(value, lanes, "a field of a tensor map");
    for (uint32_t lane : EachLane{lanes}) {
      Pointer pointer = resolve(warp, lane, space, address.in(warp, lane), 64);
      pointer.address += field.offset + axis * field.bytes;
      write_memory(warp, lane, pointer, &warp.values(value)[lane], field.bytes, 0);
    }
  });
}

void tensor_map(Decoder& d) {
  if (d.need_one_of({"replace", "cp_fenceproxy"}) == 0) return replace_field(d);
  for (const char* modifier : {"global", "shared::cta", "tensormap::generic", "release"}) d.need(modifier);
  d.need_one_of({"cta", "cluster", "gpu", "sys"});
  d.expect_operands(3);
  if (d.literal(2) != kMapBytes) d.fail("a tensor map has 128 bytes");
  const Address to = d.address(0, StateSpace::Global), from = d.address(1, StateSpace::Shared);
  d.whole_warp([=](Warp& warp) {
    const auto bytes = std::bit_cast<std::array<std::byte, kMapBytes>>(
        read_map(warp, 0, {StateSpace::Shared, locate(warp, 0, from, StateSpace::Shared, 64)}));
    const uint64_t address = locate(warp, 0, to, StateSpace::Global, 64);
    for (uint32_t at = 0; at < kMapBytes; at += kPieceBytes) {
      write_memory(warp, 0, {StateSpace::Global, address + at}, &bytes[at], kPieceBytes, 0);
    }
  });
}

constexpr Opcode kOpcodes[] = {{"tensormap", tensor_map}};

}  // namespace

void copy_in_bulk(Decoder& d) {
  d.loader().program().has_async = true;
  if (const int form = d.take_one_of({"commit_group", "wait_group"}); form >= 0)
    return commit_or_wait(d, form == 1);
  if (d.has("prefetch") || d.has("im2col") || d.has("multicast::cluster")) d.refuse();
  const auto is_global = [&] { return d.need_one_of({"global", "shared::cta", "shared::cluster"}) == 0; };
  const bool stores = is_global(), tensor = d.take("tensor");
  if (is_global() == stores) d.refuse("it must copy between global and shared memory");
  d.need(stores ? "bulk_group" : "mbarrier::complete_tx::bytes");
  const size_t last = tensor ? 2 : 3, global = stores ? 0 : 1;
  d.expect_operands(last + (stores ? 0 : 1) + (d.take("L2::cache_hint") ? 1 : 0));
  const Address shared = d.address(1 - global, StateSpace::Shared);
  const Address mbarrier = stores ? Address{} : d.address(last, StateSpace::Shared);
  const Cutter cut = tensor ? take_box(d, d.operand(global), shared)
                            : take_stretch(d, d.address(global, StateSpace::Global), shared);
  d.effect([=](Warp& warp, LaneMask lanes) {
    for (uint32_t lane : EachLane{lanes}) {
      const std::vector<Piece> pieces = cut(warp, lane);
      stores ? store(warp, lane, pieces)
             : begin_load(warp, lane, pieces, locate(warp, lane, mbarrier, StateSpace::Shared, 8));
    }
  });
}

std::span<const Opcode> bulk_opcodes() { return kOpcodes; }

}  // namespace heddle::sim::ptx
