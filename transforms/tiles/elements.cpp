// A request for elements travels down a tile expression. Broadcasts, transposes and reshapes change its
// points, and cost nothing. At a tile that is held in registers, equal coordinates are equal expressions, so
// it is plain whether the thread has the elements itself. If not, the whole tile goes through a staging
// buffer. So any choice of layouts gives right results, and a good one only saves that trip.
#include "tiles/elements.hpp"

namespace heddle::tiles {
namespace {

bool only_moves_elements(Op op) { return op == Op::Broadcast || op == Op::Reshape || op == Op::Transpose; }

}  // namespace

std::vector<Expr> Elements::at(Expr e, const Points& points) { return compute({e, intern(points)}); }

bool Elements::are_local(Expr e, const Points& points) {
  std::set<Request> seen;
  std::vector<Request> work{{e, intern(points)}};
  while (!work.empty()) {
    const auto [tile, wanted] = work.back();
    work.pop_back();
    if (!pool_[tile].is_tile() || !seen.emplace(tile, wanted).second) continue;
    if (const auto held = held_.find(tile); held != held_.end()) {
      if (!pick(*wanted, held->second.points, held->second.values)) return false;
      continue;
    }
    const Expression x = pool_[tile];
    for (const Expr operand : x.operands()) work.emplace_back(operand, points_of(tile, operand, wanted));
  }
  return true;
}

void Elements::leave_block(size_t entered) {
  for (; order_.size() > entered; order_.pop_back()) known_.erase(order_.back());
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
  std::vector<Expr> values(points->size());
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = pool_.rebuild(e, (*in[0])[i], in[1] ? (*in[1])[i] : Expr{}, in[2] ? (*in[2])[i] : Expr{});
  }
  return values;
}

std::vector<Expr> Elements::fetch(Expr tile, const Fragment& fragment, const Points& points) {
  if (auto own = pick(points, fragment.points, fragment.values)) return *std::move(own);
  const ViewId staged = memory_.stage(pool_.shape(tile), pool_.type(tile), static_cast<int>(points.rank) - 1);
  memory_.store(staged, fragment);
  return memory_.load(staged, points);
}

}  // namespace heddle::tiles
