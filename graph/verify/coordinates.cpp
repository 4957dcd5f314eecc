// Checks the coordinate graph. verify.cpp lists the invariants.
#include <algorithm>
#include <bit>

#include "builder/names.hpp"
#include "heddle/effects.hpp"
#include "heddle/verify.hpp"
#include "heddle/views.hpp"
#include "topology.hpp"
#include "verify/rules.hpp"
#include "verify/violation.hpp"

namespace heddle {
namespace {

class CoordinateChecker : Checker {
 public:
  explicit CoordinateChecker(const Graph& graph) : Checker(graph), all_(graph.coordinates) {}

  void run() {
    for (uint32_t i = 0; i < all_.dimensions.size(); ++i) check(DimensionId{i});
    for (uint32_t i = 0; i < all_.maps.size(); ++i) check(MapId{i});
    for (uint32_t i = 0; i < all_.views.size(); ++i) check_ids(ViewId{i});
    if (const MapId map = find_coordinate_cycle(graph_)) {
      subject_ = map;
      need(false, "it lies on a cycle");
    }
    for (uint32_t i = 0; i < all_.views.size(); ++i) check(ViewId{i});
    for (uint32_t i = 0; i < all_.buffers.size(); ++i) check(BufferId{i});
  }

 private:
  using Kind = Dimension::Kind;

  bool is_index(Expr e) const { return is_scalar(e, i32) || is_scalar(e, i64); }
  bool all_are(Kind kind, const std::vector<DimensionId>& dimensions) const {
    return std::ranges::all_of(dimensions, [&](DimensionId id) { return graph_[id].kind == kind; });
  }

  void check(DimensionId id) {
    subject_ = id;
    if (graph_[id].kind == Kind::Memory) {
      need(!graph_[id].size, "memory has no size");
    } else {
      need(is_index(graph_[id].size), "its size must be an i32 or an i64");
    }
  }

  void check(MapId id) {
    subject_ = id;
    const IndexMap& map = graph_[id];
    for (const auto* side : {&map.from, &map.to}) {
      for (const DimensionId axis : *side) need(all_.dimensions.contains(axis), "a dimension does not exist");
    }
    need(std::holds_alternative<maps::Distribute>(map.how) || all_are(Kind::Axis, map.from),
         "it must lead from axes");
    need(std::holds_alternative<maps::Strided>(map.how) || all_are(Kind::Axis, map.to),
         "it must lead to axes");
    std::visit([&](const auto& how) { check(map, how); }, map.how);
  }

  void check(const IndexMap& map, const maps::Strided& how) const {
    need(map.to.size() == 1 && all_are(Kind::Memory, map.to), "strides must lead to memory");
    need(how.strides.size() == map.from.size(), "it needs one stride for each axis");
    for (const Expr stride : how.strides) need(is_scalar(stride, i64), "a stride must be an i64");
  }
  void check(const IndexMap& map, const maps::Slice& how) const {
    need(how.starts.size() == map.to.size() && how.kept.size() == map.to.size(),
         "a slice needs one start for each axis of its parent");
    need(static_cast<size_t>(std::count(how.kept.begin(), how.kept.end(), true)) == map.from.size(),
         "a slice has the axes that it keeps");
    for (const Expr start : how.starts) need(is_index(start), "a start must be an i32 or an i64");
  }
  void check(const IndexMap& map, const maps::Transpose&) const {
    need(map.from.size() >= 2 && map.from.size() == map.to.size(), "a transpose keeps a rank of two or more");
  }
  void check(const IndexMap& map, const maps::Reshape&) const {
    need(!map.from.empty(), "a reshape has at least one axis");
  }
  void check(const IndexMap& map, const maps::Reinterpret&) const {
    need(!map.from.empty() && map.from.size() == map.to.size(),
         "a reinterpretation keeps a rank of one or more");
  }
  void check(const IndexMap& map, const maps::Distribute& how) const {
    need(map.from.size() == 2 && graph_[map.from[0]].kind == Kind::Thread &&
             graph_[map.from[1]].kind == Kind::Register,
         "a distribution leads from a thread and a register");
    for (const auto* digits : {&how.layout.threads, &how.layout.registers}) {
      for (const Digit& digit : *digits) {
        need(digit.size != 0 && digit.axis >= Digit::kBroadcast && digit.axis < std::ssize(map.to),
             "a digit needs a size, and an axis of the tile");
      }
    }
  }

  void check_ids(ViewId id) {
    subject_ = id;
    const View& view = graph_[id];
    need(all_.buffers.contains(view.buffer), "its buffer does not exist");
    need(all_.maps.contains(view.map), "its map does not exist");
    need(!view.parent || all_.views.contains(view.parent), "its parent does not exist");
  }

  void check(ViewId id) {
    subject_ = id;
    const View& view = graph_[id];
    const IndexMap& map = graph_[view.map];
    need(!std::holds_alternative<maps::Distribute>(map.how), "its map is a distribution");
    need(std::holds_alternative<maps::Strided>(map.how) == !view.parent,
         "it needs either a parent or strides");
    need(!is_packed(view.element) || (graph_[view.buffer].space == Space::Private &&
                                      !std::holds_alternative<maps::Reinterpret>(map.how)),
         "memory of a packed type must be given as its bytes");
    if (!view.parent) {
      need(graph_[view.buffer].view == id, "it has no parent, but is not the whole of its buffer");
      return;
    }
    const View& parent = graph_[view.parent];
    need(view.buffer == parent.buffer, "its parent is of another buffer");
    need(graph_[view.buffer].extent == Buffer::Extent::Declared, "its buffer has no extent");
    need(map.to == graph_[parent.map].from, "its map does not lead to its parent's axes");
    need(view.element == parent.element || std::holds_alternative<maps::Reinterpret>(map.how),
         "its parent has elements of another type");
    uint32_t depth = 0;
    for (ViewId at = id; at; at = graph_[at].parent) {
      need(++depth <= kMaxViewDepth, "views nest more than {} deep", kMaxViewDepth);
    }
  }

  bool is_tensor(BufferId id) const { return all_.buffers.contains(id) && graph_[id].parameter; }

  void check(BufferId id) {
    subject_ = id;
    const Buffer& buffer = graph_[id];
    need(all_.views.contains(buffer.view) && graph_[buffer.view].buffer == id && !graph_[buffer.view].parent,
         "its view must be the whole of it");
    need(std::has_single_bit(buffer.alignment), "its alignment must be a power of two");
    need(needs_declare(buffer) || (!buffer.offset && !buffer.staging),
         "only a shared or private buffer of declared extent can be placed, or be for staging");
    need(buffer.space != Space::Generic || buffer.parameter || buffer.extent == Buffer::Extent::WholeSpace,
         "a generic buffer is a parameter, or the whole space");
    need(!buffer.packed || (is_packed(*buffer.packed) && graph_[buffer.view].element == u8 &&
                            buffer.parameter && buffer.extent == Buffer::Extent::Declared),
         "only a tensor of u8 can hold a packed type");
    if (buffer.swizzle != Swizzle{}) {
      need(needs_declare(buffer), "only a shared buffer of declared extent has a swizzle");
      check_constant_extents(buffer);
      const std::string broken = rules::for_swizzle(graph_, id);
      need(broken.empty(), "{}", broken);
    }
    if (buffer.extent != Buffer::Extent::Declared) check_bytes(buffer);
    if (buffer.parameter) {
      check_tensor(id);
      return;
    }
    need(needs_declare(buffer) || buffer.extent == Buffer::Extent::WholeSpace ||
             builder::is_symbol(buffer.name),
         "its name cannot be a symbol");
    need(buffer.ordered_with.empty(), "only a tensor has an order with others");
    if (buffer.extent == Buffer::Extent::Declared) check_constant_extents(buffer);
  }

  void check_tensor(BufferId id) const {
    const Buffer& buffer = graph_[id];
    need(address_type(buffer.space) == u64 && buffer.extent != Buffer::Extent::WholeSpace,
         "a shared or private buffer, or a whole space, has no parameter");
    need(graph_.parameters.contains(buffer.parameter) && graph_[buffer.parameter].tensor == id,
         "its parameter does not name it");
    for (const BufferId other : buffer.ordered_with)
      need(is_tensor(other), "it can only be ordered with tensors");
  }

  const std::vector<Expr>& own_strides(const Buffer& buffer) const {
    return std::get<maps::Strided>(graph_[graph_[buffer.view].map].how).strides;
  }

  void check_bytes(const Buffer& buffer) const {
    const std::vector<Expr>& strides = own_strides(buffer);
    need(graph_[buffer.view].element == u8 && strides.size() == 1 && pool_.is(strides[0], 1) &&
             pool_.as_integer(extents_of(graph_, buffer.view)[0]),
         "with no extent, it must be one axis of u8");
    need(buffer.space != Space::Private || buffer.extent == Buffer::Extent::WholeSpace,
         "no launch sizes private memory");
  }

  void check_constant_extents(const Buffer& buffer) const {
    const uint32_t size = size_of(graph_[buffer.view].element);
    const std::optional<Shape> known = shape_of(graph_, buffer.view);
    const Shape shape = known.value_or(Shape{0});
    const uint64_t count = element_count(shape), offset = buffer.offset.value_or(0);
    if (needs_declare(buffer)) {
      need(count != 0 && count <= INT32_MAX / size && offset + count * size <= INT32_MAX,
           "its extents must be positive constants, and it must end below 2 GiB");
    }
    need(known && count <= INT64_MAX / size, "its extents must be constants below 2^32");
    need(buffer.contents.size() <= count * size, "its contents are larger than it is");
    need(offset % size == 0, "its offset is not a multiple of its element's size");
    const std::vector<Expr>& strides = own_strides(buffer);
    int64_t stride = 1;
    for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) {
      need(pool_.is(strides[axis], stride), "it must be row-major");
    }
  }

  const CoordinateGraph& all_;
};

}  // namespace

void verify_coordinates(const Graph& graph) { CoordinateChecker(graph).run(); }

}  // namespace heddle
