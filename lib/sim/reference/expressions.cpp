#include "sim/reference/expressions.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>

namespace heddle::sim::reference {
namespace {

struct Operand {
  uint64_t bits = 0;
  Unwritten unwritten;
};

/// The bytes of a written value that decide the result of an And or an Or alone.
uint32_t deciding_bytes(Op op, Type type, Operand operand) {
  const uint64_t decider = op == Op::And ? 0 : mask_of(type);
  uint32_t bytes = 0;
  for (uint32_t i = 0; i < size_of(type); ++i) {
    if (((operand.bits ^ decider) >> 8 * i & 0xFF) == 0) bytes |= 1U << i;
  }
  return bytes & ~operand.unwritten.bytes;
}

/// As a mask of 64 bits' bytes, extended as the value would be.
uint32_t extended(Unwritten unwritten, Type type) {
  const bool sign = is_signed(type) && (unwritten.bytes >> (size_of(type) - 1)) != 0;
  return unwritten.bytes | (sign ? ~Unwritten::all_of(type) : 0);
}

/// Which bytes of a result depend on bytes that were never written.
Unwritten propagate(const Expression& e, Type operand_type, Operand a, Operand b, Operand c) {
  const Unwritten first = a.unwritten ? a.unwritten : b.unwritten ? b.unwritten : c.unwritten;
  if (!first) return {};
  const uint32_t all = Unwritten::all_of(e.type), either = a.unwritten.bytes | b.unwritten.bytes;
  switch (e.op) {
    case Op::Select:
      if (a.unwritten) break;
      return a.bits != 0 ? b.unwritten : c.unwritten;
    case Op::And:
    case Op::Or:
      return first.with(either & ~deciding_bytes(e.op, e.type, a) & ~deciding_bytes(e.op, e.type, b));
    case Op::Bitcast: return first;
    case Op::Convert:
      if (!is_integer(e.type) || !is_integer(operand_type)) break;
      return first.with(extended(first, operand_type) & all);
    case Op::Shl:
    case Op::Shr: {
      const uint32_t count = b.bits % bits_of(e.type);
      if (b.unwritten || count % 8 != 0) break;
      return first.with((e.op == Op::Shl ? either << count / 8 : extended(first, e.type) >> count / 8) & all);
    }
    default: break;
  }
  return first.with(all);
}

template <class Places>
void apply(const ExprPool& pool, const Expression& e, const std::array<const Values*, 3>& in,
           const Places& places, Values& out) {
  const Values &a = *in[0], &b = *in[1], &c = *in[2];
  const Type operand_type = pool.type(e.operand[e.op == Op::Select ? 1 : 0]);
  for (const size_t i : places) out.set(i, evaluate(e.op, e.type, operand_type, a[i], b[i], c[i]));
  if (a.all_written() && b.all_written() && c.all_written()) return;
  for (const size_t i : places) {
    out.mark(i, propagate(e, operand_type, {a[i], a.unwritten(i)}, {b[i], b.unwritten(i)},
                          {c[i], c.unwritten(i)}));
  }
}

auto first_places(size_t count) { return std::views::iota(size_t{0}, count); }

bool all_single(const std::array<const Values*, 3>& in) {
  return in[0]->is_single() && in[1]->is_single() && in[2]->is_single();
}

using TileStrides = std::array<size_t, kMaxTileRank>;

/// The strides with which a tile of shape `from` is read as one of shape `to`.
TileStrides broadcast_strides(const Shape& from, const Shape& to) {
  TileStrides strides{};
  size_t stride = 1;
  for (size_t back = 1; back <= std::min(from.size(), to.size()); ++back) {
    const uint32_t extent = from[from.size() - back];
    strides[to.size() - back] = extent == 1 ? 0 : stride;
    stride *= extent;
  }
  return strides;
}

void gather(const Values& from, const Shape& shape, const TileStrides& strides, Values& out) {
  out.reset(element_count(shape));
  std::array<uint32_t, kMaxTileRank> index{};
  size_t source = 0;
  for (size_t i = 0; i < out.size(); ++i) {
    out.copy(i, from, source);
    for (size_t axis = shape.size(); axis-- > 0;) {
      source += strides[axis];
      if (++index[axis] < shape[axis]) break;
      source -= strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
}

/// Reads one string of bits as `count` values of another width. No value spans more than two of the old.
void repack(const Values& from, uint32_t from_bits, size_t count, uint32_t bits, Values& out) {
  out.reset(count);
  for (size_t i = 0; i < count; ++i) {
    const size_t first = i * bits / from_bits, last = ((i + 1) * bits - 1) / from_bits;
    const uint64_t both = (from[first] & ((1U << from_bits) - 1)) | from[last] << from_bits;
    out.set(i, both >> (i * bits % from_bits) & ((1U << bits) - 1),
            from.unwritten(from.unwritten(first) ? first : last));
  }
}

}  // namespace

Expressions::Expressions(const Plan& plan)
    : plan_(plan), pool_(plan.graph.exprs), entries_(pool_.size()), levels_(1) {
  levels_[0].threads.resize(plan.graph.thread_count());
  std::iota(levels_[0].threads.begin(), levels_[0].threads.end(), 0);
  for (uint32_t i = 0; i < pool_.size(); ++i) {
    if (pool_[{i}].op == Op::Group) group_leaves_.push_back({i});
  }
}

void Expressions::start(const Dim3& group) {
  group_ = group;
  depth_ = 0;
  work_ = 0;
  for (const Expr leaf : group_leaves_) {
    invalidate_users(leaf);
    entries_[leaf.index].fresh = false;
  }
}

Values& Expressions::define(Expr value) {
  invalidate_users(value);
  Entry& entry = entries_[value.index];
  entry.fresh = true;
  return entry.values;
}

void Expressions::invalidate_users(Expr e) {
  pending_.push_back(e);
  while (!pending_.empty()) {
    const Expr changed = pending_.back();
    pending_.pop_back();
    for (const Expr user : plan_.users[changed.index]) {
      if (std::exchange(entries_[user.index].fresh, false)) pending_.push_back(user);
    }
  }
}

void Expressions::push_active() {
  if (++depth_ == levels_.size()) levels_.emplace_back();
  levels_[depth_].threads = levels_[depth_ - 1].threads;
  levels_[depth_].serial = ++serials_;
}

const Values& Expressions::compute(Expr id) {
  const Expression& e = pool_[id];
  Entry& entry = entries_[id.index];
  const uint32_t arity = arity_of(e.op);
  if (arity == 0) {
    compute_leaf(id, entry.values);
  } else {
    Operands in{};
    for (uint32_t i = 0; i < in.size(); ++i) in[i] = i < arity ? &(*this)[e.operand[i]] : &plan_.zero;
    if (e.is_tile()) {
      compute_tile(id, in, entry.values);
    } else {
      compute_scalar(e, in, entry.values);
    }
  }
  const bool by_thread = !e.is_tile() && !entry.values.is_single();
  work_ += by_thread ? active().size() : entry.values.size();
  entry.fresh = true;
  entry.depth = by_thread && arity != 0 ? depth_ : 0;
  entry.serial = levels_[entry.depth].serial;
  return entry.values;
}

void Expressions::compute_leaf(Expr id, Values& out) const {
  const Expression& e = pool_[id];
  switch (e.op) {
    case Op::Constant: return out.set_all(e.payload);
    case Op::Parameter: return out.set_all(plan_.arguments[e.payload]);
    case Op::Group: return out.set_all(group_[e.payload]);
    case Op::Groups: return out.set_all(plan_.launch.grid[e.payload]);
    case Op::Threads: return out.set_all(plan_.graph.threads[e.payload]);
    case Op::Address: return out.set_all(plan_.placements[e.payload].address);
    case Op::Thread: {
      const Dim3& sizes = plan_.graph.threads;
      const Dim3 strides = {1, sizes[0], sizes[0] * sizes[1]};
      out.reset(plan_.graph.thread_count());
      for (size_t i = 0; i < out.size(); ++i) out.set(i, i / strides[e.payload] % sizes[e.payload]);
      return;
    }
    case Op::Iota:
      out.reset(element_count(pool_.shape(id)));
      for (size_t i = 0; i < out.size(); ++i) out.set(i, i);
      return;
    default: throw InternalError("the reference met a value that no node has defined");
  }
}

void Expressions::compute_scalar(const Expression& e, const Operands& in, Values& out) const {
  if (e.op == Op::Reshape || e.op == Op::Broadcast) {  // of a tile with one element
    out = *in[0];
  } else if (all_single(in)) {
    out.reset(1);
    apply(pool_, e, in, first_places(1), out);
  } else {
    out.reset(plan_.graph.thread_count());
    apply(pool_, e, in, active(), out);
  }
}

void Expressions::fit_to(const Shape& shape, Expr operand, const Values& values, Values& out) const {
  if (!pool_[operand].is_tile() || values.is_single()) {
    // The scalars of a tile statement are uniform, so any thread's will do.
    out.set_all(values[active()[0]], values.unwritten(active()[0]));
  } else {
    gather(values, shape, broadcast_strides(pool_.shape(operand), shape), out);
  }
}

void Expressions::compute_tile(Expr id, Operands in, Values& out) {
  const Expression& e = pool_[id];
  const Shape& shape = pool_.shape(id);
  if (e.op == Op::Transpose) {
    const Shape& from = pool_.shape(e.operand[0]);
    TileStrides strides = broadcast_strides(from, from);
    std::swap(strides[from.size() - 1], strides[from.size() - 2]);
    gather(*in[0], shape, strides, out);
  } else if (e.op == Op::Pack || e.op == Op::Unpack) {
    repack(*in[0], stored_bits_of(pool_.type(e.operand[0])), element_count(shape), stored_bits_of(e.type),
           out);
  } else if (e.op == Op::Reshape && pool_[e.operand[0]].is_tile()) {
    out = *in[0];
  } else if (e.op == Op::Reshape || e.op == Op::Broadcast) {
    fit_to(shape, e.operand[0], *in[0], out);
  } else {
    for (uint32_t i = 0; i < arity_of(e.op); ++i) {
      if (pool_[e.operand[i]].shape == e.shape) continue;
      fit_to(shape, e.operand[i], *in[i], fitted_[i]);
      in[i] = &fitted_[i];
    }
    out.reset(all_single(in) ? 1 : element_count(shape));
    apply(pool_, e, in, first_places(out.size()), out);
  }
}

}  // namespace heddle::sim::reference
