// A request for elements travels down a tile expression. Broadcasts, transposes and reshapes change its
// points, and cost nothing. At a tile that is held in registers, equal coordinates are equal expressions, so
// it is plain whether the thread has the elements itself. If not, the whole tile goes through a staging
// buffer, in slabs if shared memory is short. So any choice of layouts gives right results, and a good one
// only saves that trip.
#include "tiles/elements.hpp"

#include <algorithm>

#include "rounding.hpp"
#include "tiles/layouts.hpp"
#include "tiles/packing.hpp"

namespace heddle::tiles {
namespace {

bool only_moves_elements(Op op) { return op == Op::Broadcast || op == Op::Reshape || op == Op::Transpose; }

// Memory of a packed type would be packed, so such values pass through it as bytes.
Type staged_type(Type type) { return is_packed(type) ? u8 : type; }

// How much of an axis goes through shared memory at a time.
uint32_t slab_length(const Shape& shape, size_t axis, Type type, uint32_t budget) {
  // The budget leaves out even those of the author's buffers that are dead by now, so it may well be 0.
  constexpr uint32_t kSmallestSlab = 4096;
  const uint64_t slice_bytes = uint64_t{element_count(shape)} / shape[axis] * size_of(type);
  uint32_t length = shape[axis];
  while (length > 1 && length * slice_bytes > std::max(budget, kSmallestSlab)) length = divide_up(length, 2);
  return length;
}

}  // namespace

std::vector<Expr> Elements::at(Expr e, const Points& points) { return compute({e, intern(points)}); }

template <class Visit>
bool Elements::all_leaves(Expr e, const Points& points, Visit visit) {
  std::set<Request> seen;
  std::vector<Request> work{{e, intern(points)}};
  while (!work.empty()) {
    const auto [tile, wanted] = work.back();
    work.pop_back();
    if (!pool_[tile].is_tile() || !seen.emplace(tile, wanted).second) continue;
    if (const auto held = held_.find(tile); held != held_.end()) {
      if (!visit(tile, pick(*wanted, held->second.points, held->second.values).has_value())) return false;
      continue;
    }
    const Expression x = pool_[tile];
    for (const Expr operand : x.operands()) work.emplace_back(operand, points_of(tile, operand, wanted));
  }
  return true;
}

bool Elements::are_local(Expr e, const Points& points) {
  return all_leaves(e, points, [](Expr, bool is_local) { return is_local; });
}

bool Elements::keep_leaves(Expr e, const Points& points, bool must) {
  bool any_local = false;
  all_leaves(e, points, [&](Expr tile, bool is_local) {
    if (!is_local) keep(tile, held_.at(tile), must);
    any_local |= is_local;
    return true;
  });
  return any_local;
}

bool Elements::has_room_for_leaves(Expr e, const Points& points) {
  uint64_t bytes = kept_bytes();
  return all_leaves(e, points, [&](Expr tile, bool is_local) {
    if (is_local || kept_view_of(tile)) return true;
    bytes += bytes_to_keep(tile);
    return bytes <= whole_budget_ / 2;
  });
}

std::vector<Expr> Elements::from_whole(Expr e, const Layout& layout, const Points& points) {
  if (are_local(e, points) || holds(e)) {
    keep_leaves(e, points, false);
    return at(e, points);
  }
  Fragment whole = memory_.spread(layout, pool_.shape(e));
  whole.values = at(e, whole.points);
  keep(e, whole, false);
  return fetch(e, whole, points);
}

ViewId Elements::kept_view_of(Expr tile) const {
  const auto found = std::ranges::find(kept_, tile, &Kept::tile);
  return found != kept_.end() ? found->view : ViewId{};
}

uint64_t Elements::bytes_to_keep(Expr tile) const {
  const Shape& shape = pool_.shape(tile);
  return TileMemory::padded_bytes(element_count(shape) / shape.back(), shape.back(), pool_.type(tile));
}

uint64_t Elements::kept_bytes() const {
  uint64_t bytes = 0;
  for (const Kept& kept : kept_) bytes += kept.bytes;
  return bytes;
}

void Elements::update_budget() {
  memory_.set_budget(whole_budget_ - std::min<uint64_t>(kept_bytes(), whole_budget_));
}

// Kept tiles get a quarter of the budget, and the block's oldest make room.
void Elements::keep(Expr tile, const Fragment& fragment, bool must) {
  constexpr size_t kMostKept = 32;
  const Shape& shape = pool_.shape(tile);
  const Type type = pool_.type(tile);
  const uint64_t bytes = bytes_to_keep(tile);
  if (kept_view_of(tile) || (!must && bytes > whole_budget_ / 4)) return;
  const auto fits = [&] {
    return must || (kept_.size() < kMostKept && kept_bytes() + bytes <= whole_budget_ / 4);
  };
  while (!fits() && kept_.size() > outer_kept_)
    kept_.erase(kept_.begin() + static_cast<ptrdiff_t>(outer_kept_));
  if (fits()) {
    kept_.push_back(
        {tile, memory_.stage(shape, staged_type(type), static_cast<int>(shape.size()) - 1), bytes});
    memory_.store(kept_.back().view, fragment);
  }
  update_budget();
}

void Elements::leave_block(Mark entered) {
  for (; order_.size() > entered.requests; order_.pop_back()) known_.erase(order_.back());
  kept_.resize(std::exchange(outer_kept_, entered.outer_kept));
  update_budget();
}

const Points* Elements::points_of(Expr e, Expr operand, const Points* points) {
  const bool same = pool_[e].shape == pool_[operand].shape && pool_[e].op != Op::Transpose;
  return same || !pool_[operand].is_tile() ? points : intern(operand_points(pool_, e, operand, *points));
}

const std::vector<Expr>& Elements::compute(Request request) {
  if (const auto found = known_.find(request); found != known_.end()) return found->second;
  std::vector<Expr> values = combine(request);
  order_.push_back(request);
  return known_[request] = std::move(values);
}

std::vector<Expr> Elements::combine(Request request) {
  const auto [e, points] = request;
  const Expression x = pool_[e];
  if (!x.is_tile()) return std::vector(points->size(), e);
  if (const auto held = held_.find(e); held != held_.end()) return fetch(e, held->second, *points);
  if (x.op == Op::Iota) return points->coordinates;
  if (x.op == Op::Value) throw InternalError("a tile is used before it is made");

  std::array<const std::vector<Expr>*, 3> in{};
  for (uint32_t i = 0; i < arity_of(x.op); ++i)
    in[i] = &compute({x.operand[i], points_of(e, x.operand[i], points)});
  if (only_moves_elements(x.op)) return *in[0];
  if (changes_packing(x.op)) return change_packing(pool_, e, *points, *in[0]);
  std::vector<Expr> values(points->size());
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = pool_.rebuild(e, (*in[0])[i], in[1] ? (*in[1])[i] : Expr{}, in[2] ? (*in[2])[i] : Expr{});
  }
  return values;
}

std::vector<Expr> Elements::fetch(Expr tile, const Fragment& fragment, const Points& points) {
  if (auto own = pick(points, fragment.points, fragment.values)) return *std::move(own);
  if (const ViewId kept = kept_view_of(tile)) return load_staged(kept, pool_.type(tile), points);
  return from_owners(tile, fragment, points);
}

std::vector<Expr> Elements::load_staged(ViewId staged, Type type, const Points& points) {
  std::vector<Expr> values = memory_.load(staged, points);
  if (staged_type(type) == type) return values;
  for (Expr& value : values) value = pool_.bitcast(value, type);
  return values;
}

std::vector<Expr> Elements::from_owners(Expr tile, const Fragment& fragment, const Points& points) {
  Shape shape = pool_.shape(tile);
  const Type type = pool_.type(tile);
  const auto axis = static_cast<size_t>(std::ranges::max_element(shape) - shape.begin());
  const uint32_t extent = shape[axis];
  const uint32_t length = slab_length(shape, axis, type, memory_.budget());
  Fragment slab = fragment;
  std::vector<Expr> values;
  for (uint32_t begin = 0; begin < extent; begin += length) {
    shape[axis] = std::min(length, extent - begin);
    const ViewId staged = memory_.stage(shape, staged_type(type), static_cast<int>(points.rank) - 1);
    slab.points = shifted(pool_, fragment.points, axis, -int64_t{begin});
    memory_.store(staged, slab);
    std::vector<Expr> loaded = load_staged(staged, type, shifted(pool_, points, axis, -int64_t{begin}));
    for (size_t i = 0; i < values.size(); ++i)
      loaded[i] = pool_.select(pool_.with(Op::Lt, points[i][axis], begin), values[i], loaded[i]);
    values = std::move(loaded);
  }
  return values;
}

}  // namespace heddle::tiles
