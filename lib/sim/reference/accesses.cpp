// The interpreter's loads, stores and atomics, of elements and of tiles.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "sim/reference/interpreter.hpp"

namespace heddle::sim::reference {
namespace {

/// A tile is dealt out to the threads in runs of this many elements. Any dealing would do that depends on
/// nothing but an element's place, because TileOrder finds what the race checker then misses.
constexpr uint32_t kRunElements = 8;
/// An access takes about as long as this many operations, and the step limit is there to bound time.
constexpr uint64_t kAccessWork = 8;

/// Steps through the elements of a Selection in row-major order, and gives their indices in its view.
class Picker {
 public:
  Picker(const Graph& graph, const Selection& selection, const Shape& shape, Expressions& expressions)
      : indices_(graph[graph[selection.view].map].from.size()) {
    auto index = selection.indices.begin();
    auto extent = shape.end() - static_cast<ptrdiff_t>(indices_.size() - selection.axes.size());
    for (uint32_t axis = 0; axis < indices_.size(); ++axis) {
      if (std::ranges::binary_search(selection.axes, axis)) {
        picked_.push_back({axis, graph.exprs.type(*index), &expressions[*index]});
        ++index;
      } else {
        sliced_.insert(sliced_.begin(), {axis, *extent++});
      }
    }
    pick();
  }

  std::span<const int64_t> indices() const { return indices_; }
  /// The first of the indices so far that was never written.
  Unwritten unwritten() const { return unwritten_; }

  void step() {
    for (const auto& [axis, extent] : sliced_) {
      if (++indices_[axis] < extent) return;
      indices_[axis] = 0;
    }
    ++place_;
    pick();
  }

 private:
  struct Picked {
    uint32_t axis;
    Type type;
    const Values* values;
  };

  void pick() {
    for (const auto& [axis, type, values] : picked_) {
      if (place_ >= values->size()) continue;  // a single value stays
      indices_[axis] = Scalar{type, (*values)[place_]}.as_integer();
      if (!unwritten_) unwritten_ = values->unwritten(place_);
    }
  }

  std::vector<int64_t> indices_;
  std::vector<Picked> picked_;
  std::vector<std::pair<uint32_t, int64_t>> sliced_;  // axes and their extents, the last first
  size_t place_ = 0;                                  // in the index tiles
  Unwritten unwritten_;
};

}  // namespace

/// Readies the path, and gives the threads that the guard lets through.
const Threads& Interpreter::prepare(const Element& element) {
  path_.prepare(element.view, element.indices, expressions_);
  if (!element.guard) return active();
  const Values& guard = decide_by(element.guard);
  guarded_ = active();
  std::erase_if(guarded_, [&](uint32_t thread) { return guard[thread] == 0; });
  return guarded_;
}

void Interpreter::check_alignment(const Storage::Access& access, std::span<const int64_t> indices,
                                  std::string_view verb) const {
  const uint64_t excess = (plan_[access.buffer].address + access.offset) & (access.size - 1);
  if (excess == 0) return;
  fault(access.actor.thread, fmt::format("{} {} misaligned: the address of these {} bytes is {} modulo {}",
                                         verb, path_.name(indices), access.size, excess, access.size));
}

/// An access that is wider than an element must not run off the axis that it lies along, nor off its buffer.
void Interpreter::check_wide(ViewId view, const Storage::Access& access, std::string_view verb) {
  const uint32_t size = size_of(graph_[view].element), more = access.size / size - 1;
  const auto report = [&](std::string_view why) {
    fault(access.actor.thread, fmt::format("{} {} bytes at {} out of bounds: {}", verb, access.size,
                                           path_.name(path_.indices()), why));
  };
  std::string problem;
  for (size_t axis = path_.indices().size(); axis-- > 0;) {
    indices_.assign(path_.indices().begin(), path_.indices().end());
    indices_[axis] += more;
    const Path::Found last = path_.find(indices_);
    if (last.offset != access.offset + more * size) continue;
    if (last.inside) return;
    problem = fmt::format("they end at {}, which is {}", path_.name(indices_), path_.explain(indices_));
  }
  if (!problem.empty()) report(problem);
  if (access.offset + access.size > plan_[access.buffer].end) report("they end outside the buffer");
}

/// Moves an access at a shared or private address to the buffer that lies there.
Storage::Access Interpreter::locate_address(Storage::Access access, std::string_view verb) const {
  const auto address = static_cast<uint32_t>(plan_[access.buffer].address + access.offset);
  for (const BufferId resident : plan_.residents) {
    const int64_t offset = int64_t{address} - static_cast<int64_t>(plan_[resident].address);
    if (graph_[resident].space == graph_[access.buffer].space && offset >= 0 &&
        offset + access.size <= plan_[resident].end)
      return {resident, offset, access.size, access.actor};
  }
  fault(access.actor.thread, fmt::format("{} {} bytes at {} out of bounds: no buffer lies there", verb,
                                         access.size, path_.name(path_.indices())));
}

template <class Action>
void Interpreter::in_order(const Element& element, Storage::Access access, const Action& action) {
  const heddle::Order order = element.order;
  access.actor.atomic = order != heddle::Order::Plain || graph_[node_].as<ops::Atomic>() != nullptr;
  const bool is_wide = element.scope >= Scope::Device;
  if (order >= heddle::Order::Release) storage_.fence(access.actor.thread, {.releases = is_wide});
  action(access);
  if (order == heddle::Order::Acquire || order == heddle::Order::AcquireRelease)
    storage_.fence(access.actor.thread, {.acquires = is_wide});
}

Storage::Access Interpreter::locate(ViewId view, uint32_t thread, uint32_t size, std::string_view verb) {
  if (const Unwritten unwritten = path_.choose(thread)) {
    fault(thread, fmt::format("{} {} at an index made from", verb, graph_[graph_[view].buffer].name),
          unwritten);
  }
  if (const BufferId buffer = graph_[view].buffer; graph_[buffer].extent != Buffer::Extent::Declared) {
    const Storage::Access access{buffer, path_.indices()[0], size, {thread, node_.index}};
    check_alignment(access, path_.indices(), verb);
    return address_type(graph_[buffer].space) == u64 ? access : locate_address(access, verb);
  }
  const Path::Found found = path_.find(path_.indices());
  if (!found.inside) {
    fault(thread, fmt::format("{} {} out of bounds: it is {}", verb, path_.name(path_.indices()),
                              path_.explain(path_.indices())));
  }
  const Storage::Access access{graph_[view].buffer, found.offset, size, {thread, node_.index}};
  if (size > size_of(graph_[view].element)) check_wide(view, access, verb);
  check_alignment(access, path_.indices(), verb);
  storage_.check_tile_order(access, 0);
  return access;
}

/// Takes one value out of the bytes of a load, `at` bytes in.
void Interpreter::unpack(const Storage::Access& access, const Bytes& bytes, ByteMask unwritten, uint32_t at,
                         Type type, Values& to, size_t place) const {
  uint64_t bits = 0;
  std::memcpy(&bits, &bytes[at], sizeof bits);
  to.set(place, type == boolean ? (bits & 0xFF) != 0 : bits & mask_of(type), {});
  if (const uint32_t own = unwritten >> at & Unwritten::all_of(type)) {
    const int64_t offset = access.offset + at + std::countr_zero(own) - plan_[access.buffer].begin;
    to.mark(place, {own, node_.index, static_cast<uint64_t>(offset)});
  }
}

/// Puts one value into the bytes of a store, and gives those that were never written. Only a staging buffer
/// may take such bytes: the author did not store them.
ByteMask Interpreter::pack(const Storage::Access& access, const Values& from, size_t place, Type type,
                           uint32_t at, Bytes& bytes) const {
  const uint64_t bits = from[place];
  std::memcpy(&bytes[at], &bits, size_of(type));
  const Unwritten unwritten = from.unwritten(place);
  if (unwritten && !graph_[access.buffer].staging) {
    fault(access.actor.thread, "stores to " + plan_.name_element(access.buffer, access.offset + at),
          unwritten);
  }
  return ByteMask{unwritten.bytes} << at;
}

void Interpreter::execute(const ops::Load& op) {
  const Type type = graph_.exprs.type(op.results[0]);
  const uint32_t size = size_of(type), total = size * op.results.size();
  const BufferId buffer = graph_[op.from.view].buffer;
  const Threads& threads = prepare(op.from);
  const bool may_agree =
      op.from.order == heddle::Order::Plain && graph_[buffer].space != heddle::Space::Private;
  const bool uniform =
      threads.empty() || (may_agree && path_.is_uniform() && threads.size() == active().size());

  std::array<Values*, 4> results{};
  for (size_t i = 0; i < op.results.size(); ++i) {
    results[i] = &expressions_.define(op.results[i]);
    results[i]->set_all(0);
    if (!uniform) results[i]->expand(graph_.thread_count());
  }
  Bytes bytes{};
  const auto load = [&](uint32_t thread, size_t place) {
    in_order(op.from, locate(op.from.view, thread, total, "reads"), [&](const Storage::Access& access) {
      const ByteMask unwritten = storage_.load(access, bytes.data());
      for (size_t i = 0; i < op.results.size(); ++i) {
        unpack(access, bytes, unwritten, i * size, type, *results[i], place);
      }
    });
  };
  if (!uniform) {
    for (const uint32_t thread : threads) load(thread, thread);
    count_steps(kAccessWork * threads.size());
  } else if (!threads.empty()) {
    // Waves are consecutive threads, so whatever races with any reader races with the first or the last.
    load(threads.front(), 0);
    load(threads.back(), 0);
  }
  if (graph_[buffer].space == heddle::Space::Global) {
    workgroup_->counters.global_load_bytes += total * threads.size();
  }
  storage_.finish(buffer);
}

void Interpreter::execute(const ops::Store& op) {
  const Type type = graph_.exprs.type(op.values[0]);
  const uint32_t size = size_of(type), total = size * op.values.size();
  std::array<const Values*, 4> values{};
  for (size_t i = 0; i < op.values.size(); ++i) values[i] = &expressions_[op.values[i]];
  Bytes bytes{};
  const Threads& threads = prepare(op.to);
  for (const uint32_t thread : threads) {
    const Storage::Access access = locate(op.to.view, thread, total, "writes");
    ByteMask unwritten = 0;
    for (size_t i = 0; i < op.values.size(); ++i) {
      unwritten |= pack(access, *values[i], thread, type, i * size, bytes);
    }
    in_order(op.to, access,
             [&](const Storage::Access& ordered) { storage_.store(ordered, bytes.data(), unwritten); });
  }
  storage_.finish(graph_[op.to.view].buffer);
  count_steps(kAccessWork * threads.size());
}

/// One atomic, with the operands at `place`, where its result goes too.
void Interpreter::update(const Storage::Access& access, AtomicOp op, Type type, const Values& operand,
                         const Values& expected, size_t place, Values& result) {
  const auto report = [&](Unwritten unwritten) {
    fault(access.actor.thread,
          fmt::format("updates {} from", plan_.name_element(access.buffer, access.offset)), unwritten);
  };
  if (const Unwritten unwritten = operand.unwritten(place)) report(unwritten);
  if (const Unwritten unwritten = expected.unwritten(place)) report(unwritten);
  const Workgroup::Loaded old = storage_.update(access, op, type, operand[place], expected[place]);
  result.set(place, old.bits);
  if (!old.undefined) return;
  result.mark(place, {Unwritten::all_of(type), node_.index,
                      static_cast<uint64_t>(access.offset - plan_[access.buffer].begin)});
  if (op != AtomicOp::Exchange) report(result.unwritten(place));
}

void Interpreter::execute(const ops::Atomic& op) {
  const Type type = graph_.exprs.type(op.result);
  const BufferId buffer = graph_[op.at.view].buffer;
  const Values& operand = expressions_[op.operand];
  const Values& expected = op.expected ? expressions_[op.expected] : plan_.zero;
  const Threads& threads = prepare(op.at);
  Values& result = expressions_.define(op.result);
  result.set_all(0);
  result.expand(graph_.thread_count());
  for (const uint32_t thread : threads) {
    const Storage::Access access = locate(op.at.view, thread, size_of(type), "updates");
    in_order(op.at, access, [&](const Storage::Access& ordered) {
      update(ordered, op.op, type, operand, expected, thread, result);
    });
  }
  storage_.finish(buffer);
  count_steps(kAccessWork * threads.size());
}

/// Calls `action(access, first)` for each stretch of a tile's elements, from `first` on, that are inside,
/// consecutive in memory, and one thread's.
template <class Action>
void Interpreter::for_each_run(const Selection& selection, const Shape& shape, Team team,
                               std::string_view verb, Action&& action) {
  const ViewId view = selection.view;
  const BufferId buffer = graph_[view].buffer;
  const uint32_t size = size_of(graph_[view].element), count = element_count(shape);
  path_.prepare(view, {}, expressions_);
  const auto check_index = [&](Unwritten unwritten) {
    if (unwritten)
      fault(team.first, fmt::format("{} {} at an index made from", verb, graph_[buffer].name), unwritten);
  };
  check_index(path_.choose(team.first));
  Picker picker(graph_, selection, shape, expressions_);
  for (uint32_t begin = 0; begin < count; begin += kRunElements) {
    const Actor actor{team.first + begin / kRunElements % team.size, node_.index};
    Storage::Access run{buffer, 0, 0, actor};
    uint32_t first = 0;
    for (uint32_t i = begin; i < std::min(begin + kRunElements, count); ++i, picker.step()) {
      check_index(picker.unwritten());
      const Path::Found found = path_.find(picker.indices());
      if (run.size != 0 && (!found.inside || found.offset != run.offset + run.size)) {
        action(run, first);
        run.size = 0;
      }
      if (!found.inside) continue;
      const Storage::Access element{buffer, found.offset, size, actor};
      if (run.size == 0) {
        check_alignment(element, picker.indices(), verb);
        run.offset = found.offset;
        first = i;
      }
      storage_.check_tile_order(element, i);
      run.size += size;
    }
    if (run.size != 0) action(run, first);
  }
  storage_.finish(buffer);
  count_steps(kAccessWork * count);
}

void Interpreter::load_tile(const Selection& from, const Shape& shape, Team team, Values& tile,
                            Expr otherwise) {
  const Type type = graph_[from.view].element;
  const bool global = graph_[graph_[from.view].buffer].space == heddle::Space::Global;
  const Values& fill = otherwise ? expressions_[otherwise] : plan_.zero;
  tile.set_all(fill[team.first], fill.unwritten(team.first));
  tile.expand(element_count(shape));
  Bytes bytes{};
  for_each_run(from, shape, team, "reads", [&](const Storage::Access& run, uint32_t place) {
    const ByteMask unwritten = storage_.load(run, bytes.data());
    for (uint32_t at = 0; at < run.size; at += size_of(type)) {
      unpack(run, bytes, unwritten, at, type, tile, place++);
    }
    if (global) workgroup_->counters.global_load_bytes += run.size;
  });
}

void Interpreter::store_tile(const Selection& to, const Shape& shape, const Values& tile) {
  const Type type = graph_[to.view].element;
  Bytes bytes{};
  for_each_run(to, shape, everyone(), "writes", [&](const Storage::Access& run, uint32_t place) {
    ByteMask unwritten = 0;
    for (uint32_t at = 0; at < run.size; at += size_of(type)) {
      unwritten |= pack(run, tile, place++, type, at, bytes);
    }
    storage_.store(run, bytes.data(), unwritten);
  });
}

void Interpreter::execute(const ops::LoadTile& op) {
  load_tile({op.view}, graph_.exprs.shape(op.result), everyone(), expressions_.define(op.result));
}

void Interpreter::execute(const ops::StoreTile& op) {
  store_tile({op.view}, graph_.exprs.shape(op.value), expressions_[op.value]);
}

void Interpreter::execute(const ops::Gather& op) {
  load_tile(op.from, graph_.exprs.shape(op.result), everyone(), expressions_.define(op.result), op.otherwise);
}

void Interpreter::execute(const ops::Scatter& op) {
  store_tile(op.to, graph_.exprs.shape(op.value), expressions_[op.value]);
}

void Interpreter::execute(const ops::AtomicTile& op) {
  const Type type = graph_.exprs.type(op.result);
  const Shape& shape = graph_.exprs.shape(op.result);
  const Values& operand = expressions_[op.operand];
  Values& result = expressions_.define(op.result);
  result.set_all(0);
  result.expand(element_count(shape));
  for_each_run(op.at, shape, everyone(), "updates", [&](const Storage::Access& run, uint32_t place) {
    Storage::Access one{run.buffer, run.offset, size_of(type), run.actor};
    one.actor.atomic = true;
    for (; one.offset < run.offset + run.size; one.offset += one.size)
      update(one, op.op, type, operand, plan_.zero, place++, result);
  });
}

}  // namespace heddle::sim::reference
