// Software pipelining. In a counted loop, a tile that is loaded from a tensor only to be multiplied gets a
// ring of staging buffers. Each trip multiplies its own slot, and copies a later trip's tile to the slot that
// the trip before has finished with. A prologue makes the copies for the first trips. No copy is made for a
// trip that does not run, so the kernel touches just the bytes that it did.
//
// Asynchronous copies begin a trip, after an Await for the trip's own. Only a warpgroup's product goes ahead
// of them, since it runs on while they are issued. Any other copy ends the trip, and lower_tiles moves its
// loads to the beginning. The registers that wait in between are a stage too, so a loop with only such copies
// needs a slot less. The barriers come from insert_sync.
//
// Direct loads are long in code. So where it can, their loop has no prologue: it starts a trip early, and
// that trip only copies.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <set>
#include <utility>

#include "heddle/rewrite.hpp"
#include "heddle/views.hpp"
#include "matrix_instructions.hpp"
#include "passes.hpp"
#include "tiles/descriptors.hpp"
#include "tiles/layouts.hpp"
#include "tiles/memory.hpp"
#include "tiles/operands.hpp"

namespace heddle {
namespace {

using Route = ops::CopyTile::Route;

/// The tiles that one load brings, trip after trip.
struct Stream {
  NodeId load;
  tiles::OperandUse use;
  ViewId source;
  tiles::OperandShape operand;
  BufferId ring;
  Route route = Route::Registers;
};

class LoopPipeliner {
 public:
  LoopPipeliner(Graph& graph, const Target& target, const Tuning& tuning, NodeId id)
      : graph_(graph),
        pool_(graph.exprs),
        target_(target),
        tuning_(tuning),
        id_(id),
        loop_(std::get<ops::For>(graph[id].operation)),
        out_(graph),
        rewriter_(graph) {}

  /// Whether the loop has anything to pipeline.
  bool find_streams(const std::map<NodeId, tiles::OperandUse>& uses) {
    constexpr int64_t kLongestStep = INT32_MAX / Tuning::kMaxStages;
    step_ = pool_.as_integer(loop_.step).value_or(0);
    if (pool_.type(loop_.counter) != i32 || step_ <= 0 || step_ > kLongestStep) return false;
    if (pool_[loop_.end].range.high - pool_[loop_.begin].range.low <= step_) return false;
    for (const NodeId id : loop_.body) {
      const auto use = uses.find(id);
      if (use != uses.end() && holds(use->second.product)) add_stream(id, use->second);
      for (const Expr result : results_of(graph_[id])) changing_.insert(result);
    }
    return !streams_.empty();
  }

  /// Whether a tile stays where it is because the loop might change it.
  bool is_hindered() const { return is_hindered_; }

  /// Whether the tiles that would wait in registers fit there, beside the sums.
  bool has_registers() const {
    uint64_t bytes = 0;
    std::set<NodeId> products;
    for (const Stream& stream : streams_) {
      if (stream.route == Route::Registers) bytes += stream.operand.bytes();
      if (products.insert(stream.use.product).second) bytes += bytes_of_sums(stream.use.product);
    }
    constexpr uint32_t kForFragments = 24;
    const uint32_t threads = graph_.thread_count();
    // Up to one wave a SIMD, the sums can go to the accumulation registers.
    const bool sums_apart =
        target_.unit.accumulation_registers > 0 && threads <= target_.unit.simds * target_.wave_size;
    return sums_apart || std::ranges::count(streams_, Route::Registers, &Stream::route) == 0 ||
           bytes / 4 / std::bit_floor(threads) + kForFragments <= tiles::spare_registers(target_, threads);
  }

  /// Gives the bytes that the rings take: 0 if the smallest do not fit.
  uint64_t choose_slots(uint64_t room) {
    uint64_t each = 0;
    for (const Stream& stream : streams_) each += stream.operand.bytes();
    // A wait for direct loads is a wait for all of them, so they gain nothing from a third slot.
    const uint32_t most = is_async_ && !target_.has_async_copies ? 2 : Tuning::kMaxStages;
    if (most == 2 && 2 * each > room) {
      for (Stream& stream : streams_) stream.route = Route::Registers;
      is_async_ = false;
      return choose_slots(room);
    }
    const uint32_t in_registers = is_async_ ? 0 : 1;
    const uint32_t stages = tuning_.stages == Tuning::kAuto ? 3 - in_registers : tuning_.stages;
    slots_ = std::min<uint64_t>(std::min(stages, most) - in_registers, room / each);
    // Waves that wait for their own products need a second workgroup beside them more than a third slot.
    if (tuning_.stages == Tuning::kAuto && !target_.has_warpgroup_products &&
        slots_ * each > target_.shared_bytes / 2)
      slots_ = std::min(slots_, 2U);
    ahead_ = std::max(slots_, 2U) - 1;
    return slots_ + in_registers < 2 ? 0 : slots_ * each;
  }

  /// Gives the nodes that go before the loop.
  Block rewrite() {
    const std::optional<int64_t> early = early_start();
    Block prologue = out_.nested([&] {
      for (Stream& stream : streams_) declare_ring(stream);
      if (!early) write_prologue();
    });
    ops::For piped = loop_;
    if (early) {
      const Expression counter = pool_[loop_.counter];
      const int zeros = std::min<int>(counter.trailing_zeros, std::countr_zero(static_cast<uint64_t>(step_)));
      piped.begin = pool_.integer(i32, *early);
      piped.counter = pool_.fresh(i32, {*early, std::max(counter.range.high, *early)}, zeros);
    }
    piped.body = out_.nested([&] { write_trip(piped); });
    graph_[id_].operation = std::move(piped);
    return prologue;
  }

  /// An operand of a warpgroup that is loaded before the loop goes to shared memory there, once. It then
  /// takes no registers. Gives the bytes that this takes.
  uint64_t stage_invariants(const std::map<NodeId, tiles::OperandUse>& uses, Block& before, uint64_t room) {
    constexpr size_t kFarthest = 64;  // nodes back, which keeps the search linear
    uint64_t taken = 0;
    for (size_t at = before.size() - std::min(before.size(), kFarthest); at < before.size(); ++at) {
      const NodeId id = before[at];
      const auto use = uses.find(id);
      if (use == uses.end() || !holds(use->second.product) || !is_by_warpgroups(use->second.product))
        continue;
      auto& load = std::get<ops::LoadTile>(graph_[id].operation);
      const tiles::OperandShape operand{pool_.shape(load.result), pool_.type(load.result),
                                        tiles::contiguous_axis(graph_, load.view)};
      if (!is_tensor(load.view) || taken + operand.bytes() > room) continue;
      taken += operand.bytes();
      const Place place = graph_[id].place;
      const BufferId buffer = tiles::add_operand_buffer(graph_, target_, operand, 1, place);
      const ViewId staged = tiles::view_of_slot(graph_, buffer, operand, pool_.integer(i32, 0));
      before[at] = graph_.add(ops::CopyTile{staged, std::exchange(load.view, staged)}, place);
      before.insert(before.begin() + static_cast<ptrdiff_t>(at++), graph_.add(ops::Declare{buffer}, place));
      Block& body = std::get<ops::For>(graph_[id_].operation).body;
      body.insert(std::ranges::find(body, use->second.product), id);
    }
    return taken;
  }

  std::string describe() const {
    static constexpr std::array<std::string_view, 3> kRoutes = {"through registers", "asynchronously",
                                                                "by TMA"};
    std::vector<std::string> copies;
    copies.reserve(streams_.size());
    for (const Stream& stream : streams_) {
      copies.push_back(fmt::format("'{}' {}", graph_[graph_[stream.source].buffer].name,
                                   kRoutes[static_cast<size_t>(stream.route)]));
    }
    const bool misses_tma = tuning_.tma && target_.has_bulk_copies &&
                            std::ranges::count(streams_, Route::Bulk, &Stream::route) < std::ssize(streams_);
    return fmt::format(
        "the loop is pipelined in {} stages, and copies {}{}", slots_ + (is_async_ ? 0 : 1),
        fmt::join(copies, ", "),
        misses_tma ? "; TMA needs 16-bit slices of a row-major tensor's last two axes, a power of two "
                     "wide and known to be aligned to 16 bytes"
                   : "");
  }

 private:
  bool holds(NodeId id) const { return std::ranges::find(loop_.body, id) != loop_.body.end(); }

  tiles::ProductShape shape_of(NodeId product) const {
    return tiles::shape_of_product(graph_, std::get<ops::MatMul>(graph_[product].operation));
  }

  uint64_t bytes_of_sums(NodeId product) const {
    const Expr sums = results_of(graph_[product])[0];
    return element_count(pool_.shape(sums)) * size_of(pool_.type(sums));
  }

  bool is_tensor(ViewId view) const {
    const Buffer& buffer = graph_[graph_[view].buffer];
    return buffer.space == Space::Global && buffer.parameter;
  }

  void add_stream(NodeId id, const tiles::OperandUse& use) {
    const ops::LoadTile load = std::get<ops::LoadTile>(graph_[id].operation);
    const BufferId buffer = graph_[load.view].buffer;
    const Type type = pool_.type(load.result);
    if (!is_tensor(load.view) || tiles::instruction_for(target_, shape_of(use.product)) == nullptr) return;
    bool is_known = true;
    for_each_expr(graph_, load.view, [&](Expr e) { is_known &= is_known_ahead(e); });
    const auto [steady, is_new] = steady_.try_emplace(buffer);
    if (is_new) steady->second = tiles::is_steady_in(graph_, loop_.body, buffer);
    if (!is_known) return;
    is_hindered_ |= !steady->second;
    if (!steady->second) return;
    const bool lies_either_way = tiles::is_scale(use.factor) || tiles::reads_transposed(target_, type);
    const int axis = lies_either_way ? tiles::contiguous_axis(graph_, load.view) : use.k_axis();
    Stream& stream =
        streams_.emplace_back(Stream{id, use, load.view, {pool_.shape(load.result), type, axis}});
    if (axis != tiles::contiguous_axis(graph_, load.view) ||
        !(target_.has_async_copies || suits_direct_loads(stream)))
      return;
    stream.route = Route::Async;
    is_async_ = true;
  }

  /// Those of words cost more instructions than they save, so they must be asked for.
  bool suits_direct_loads(const Stream& stream) const {
    constexpr uint32_t kWord = 4;
    const tiles::OperandShape& operand = stream.operand;
    const uint32_t row = operand.shape[operand.axis] * size_of(operand.type);
    const uint32_t threads = graph_.thread_count();
    const bool is_wanted =
        target_.direct_load_bytes > kWord || (tuning_.direct && target_.direct_load_bytes != 0);
    return is_wanted && std::has_single_bit(threads) && row % kWord == 0 && 2 * row > operand.pitch() &&
           size_of(operand.type) <= target_.direct_load_bytes;
  }

  /// Whether it changes with nothing in the loop but the counter.
  bool is_known_ahead(Expr e) {
    if (!pool_[e].has_values || known_ahead_.contains(e)) return true;
    if (changing_.contains(e)) return false;
    const Expression x = pool_[e];
    if (!std::ranges::all_of(x.operands(), [this](Expr operand) { return is_known_ahead(operand); }))
      return false;
    known_ahead_.insert(e);
    return true;
  }

  void declare_ring(Stream& stream) {
    out_.place = graph_[stream.load].place;
    stream.ring = tiles::add_operand_buffer(graph_, target_, stream.operand, slots_, out_.place);
    out_.emit(ops::Declare{stream.ring});
    if (stream.route == Route::Async && suits_copy_engine(stream)) stream.route = Route::Bulk;
  }

  bool suits_copy_engine(const Stream& stream) {
    if (!tuning_.tma || !target_.has_bulk_copies) return false;
    const ViewId slot = tiles::view_of_slot(graph_, stream.ring, stream.operand, pool_.integer(i32, 0));
    const auto boxes = tiles::boxes_of(graph_, {slot, stream.source});
    if (!boxes) return false;
    const Buffer& tensor = graph_[graph_[stream.source].buffer];
    const std::vector<Expr> extents = extents_of(graph_, tensor.view);
    const std::vector<Expr> strides = std::get<maps::Strided>(graph_[graph_[tensor.view].map].how).strides;
    const auto is_aligned = [&](Expr elements) {
      return size_of(stream.operand.type) << std::min<int>(pool_[elements].trailing_zeros, 4) >= 16;
    };
    for (size_t axis = 1; axis < extents.size(); ++axis) {
      if (strides[axis - 1] != pool_.mul(strides[axis], pool_.convert(extents[axis], i64))) return false;
    }
    return tensor.alignment >= 16 && is_aligned(extents.back()) && is_aligned(boxes->corner.back());
  }

  /// Counted as u32, the distance cannot wrap where `from < to`.
  Expr distance(Expr from, Expr to) { return pool_.sub(pool_.convert(to, u32), pool_.convert(from, u32)); }

  Expr slot_of(Expr trip) { return pool_.convert(pool_.with(Op::Rem, trip, slots_), i32); }

  /// Copies the tiles of the trip that is `trips` after the one at `counter`, if it runs: either those that
  /// go asynchronously, as one group, or the others.
  void copy(bool async, Expr counter, Expr trips, Expr slot, Expr runs) {
    const Expr further = pool_.with(Op::Mul, trips, step_);
    const Expr guard =
        pool_.both(runs, pool_.apply(Op::Lt, pool_.convert(further, u32), distance(counter, loop_.end)));
    rewriter_.reset();
    rewriter_.replace(loop_.counter, pool_.add(counter, further));
    for (const Stream& stream : streams_) {
      if ((stream.route != Route::Registers) != async) continue;
      out_.place = graph_[stream.load].place;
      out_.emit(ops::CopyTile{tiles::view_of_slot(graph_, stream.ring, stream.operand, slot),
                              rewriter_(stream.source), guard, stream.route});
    }
    if (async && is_async_) out_.emit(ops::Commit{});
  }

  /// The counter of a trip before the first, where that is to stand in for the prologue.
  std::optional<int64_t> early_start() const {
    const std::optional<int64_t> begin = pool_.as_integer(loop_.begin);
    if (!is_async_ || target_.has_async_copies || !begin || *begin - step_ < INT32_MIN) return std::nullopt;
    return *begin - step_;
  }

  void write_prologue() {
    const Expr runs = pool_.apply(Op::Lt, loop_.begin, loop_.end);
    const Expr zero = pool_.integer(i32, 0);
    const auto copy_all = [&](Expr trip) {
      for (const bool async : {true, false}) copy(async, loop_.begin, trip, trip, runs);
    };
    if (ahead_ == 1) return copy_all(zero);
    const Expr trip = pool_.fresh(i32, {0, ahead_ - 1}, 0);
    Block body = out_.nested([&] { copy_all(trip); });
    out_.emit(ops::For{trip, zero, pool_.integer(i32, ahead_), pool_.integer(i32, 1), 1, std::move(body)});
  }

  bool is_by_warpgroups(NodeId product) const { return tiles::suits_warpgroups(target_, shape_of(product)); }

  void write_trip(const ops::For& piped) {
    const Expr slot = slot_of(pool_.with(Op::Div, distance(piped.begin, piped.counter), step_));
    const auto copy_ahead = [&](bool async) {
      const Expr before = pool_.with(Op::Min, pool_.with(Op::Sub, pool_.convert(slot, u32), 1), slots_ - 1);
      copy(async, piped.counter, pool_.integer(i32, ahead_), pool_.convert(before, i32), pool_.truth(true));
    };
    const NodeId first = streams_[0].use.product;
    const bool product_goes_first =
        streams_[0].route == Route::Async && streams_.back().route == Route::Async && is_by_warpgroups(first);
    if (is_async_) out_.emit(ops::Await{ahead_ - 1});
    if (!product_goes_first) copy_ahead(true);
    // Each load goes to just before its product, where lower_tiles leaves it to the product.
    std::multimap<NodeId, NodeId> loads;
    std::set<NodeId> moved;
    for (const Stream& stream : streams_) {
      const ViewId view = tiles::view_of_slot(graph_, stream.ring, stream.operand, slot);
      std::get<ops::LoadTile>(graph_[stream.load].operation).view = view;
      loads.emplace(stream.use.product, stream.load);
      moved.insert(stream.load);
    }
    const auto write_body = [&] {
      for (const NodeId id : loop_.body) {
        for (auto [load, end] = loads.equal_range(id); load != end; ++load) out_.append(load->second);
        if (!moved.contains(id)) out_.append(id);
        if (product_goes_first && id == first) copy_ahead(true);
      }
    };
    if (piped.counter == loop_.counter) {
      write_body();
    } else {
      skip_in_early_trip(out_.nested(write_body), piped.counter);
    }
    copy_ahead(false);
  }

  void skip_in_early_trip(Block body, Expr counter) {
    rewriter_.reset();
    rewriter_.replace(loop_.counter, counter);
    for_each_node(graph_, body, [&](NodeId id) { rewriter_.rewrite(id); });
    out_.emit(ops::If{pool_.apply(Op::Le, loop_.begin, counter), std::move(body)});
  }

  Graph& graph_;
  ExprPool& pool_;
  const Target& target_;
  const Tuning& tuning_;
  NodeId id_;
  ops::For loop_;  // as it was
  BlockWriter out_;
  Rewriter rewriter_;
  std::set<Expr> changing_;  // the values that the body has defined so far
  std::set<Expr> known_ahead_;
  std::map<BufferId, bool> steady_;
  std::vector<Stream> streams_;
  int64_t step_ = 0;
  bool is_async_ = false;
  bool is_hindered_ = false;
  uint32_t slots_ = 0;
  uint32_t ahead_ = 0;  // trips between a copy and its product
};

class Pipeliner {
 public:
  Pipeliner(Graph& graph, const Target& target, const Tuning& tuning)
      : graph_(graph), target_(target), tuning_(tuning), uses_(tiles::find_operand_loads(graph)) {}

  Remarks run() {
    if (!uses_.empty()) visit(graph_.control.body, room_for_rings());
    return std::move(remarks_);
  }

 private:
  /// Whatever else is staged gets a quarter, and at least one step of the largest product.
  uint64_t room_for_rings() const {
    constexpr uint64_t kStepBytes = 32, kForSlabs = 6144;
    const uint64_t spare = tiles::spare_shared_bytes(graph_, target_);
    uint64_t left = spare / 4;
    for_each_node(graph_, graph_.control.body, [&](NodeId id) {
      const auto* product = graph_[id].as<ops::MatMul>();
      if (product == nullptr) return;
      const tiles::ProductShape shape = tiles::shape_of_product(graph_, *product);
      const MatrixInstruction* instruction = tiles::instruction_for(target_, shape);
      const bool is_deep = instruction != nullptr && instruction->a.is_scaled();
      left = std::max(left, (shape.m + shape.n) * (is_deep ? instruction->k : kStepBytes) + kForSlabs);
    });
    return spare - std::min(spare, left);
  }

  /// Inner loops come first. Gives the most of `room` that is taken at any point.
  uint64_t visit(Block& block, uint64_t room) {
    uint64_t most = 0;
    Block written;
    for (const NodeId id : block) {
      uint64_t taken = 0;
      for (Block* inner : blocks_of(graph_[id])) taken = std::max(taken, visit(*inner, room));
      if (graph_[id].as<ops::For>() != nullptr) taken += pipeline(id, room - taken, written);
      written.push_back(id);
      most = std::max(most, taken);
    }
    block = std::move(written);
    return most;
  }

  uint64_t pipeline(NodeId id, uint64_t room, Block& before) {
    room -= std::min(room, kept_);
    LoopPipeliner loop(graph_, target_, tuning_, id);
    const auto remark = [&](std::string text) {
      remarks_.push_back({"pipeline_loops", graph_[id].place, std::move(text)});
    };
    const bool has_streams = loop.find_streams(uses_);
    if (loop.is_hindered())
      remark(
          "a tile is not fetched ahead: the loop has a barrier, or writes a tensor that may overlap it and "
          "is not noalias");
    if (!has_streams) return 0;
    const uint64_t bytes = loop.choose_slots(room);
    if (bytes == 0 || !loop.has_registers()) {
      remark(fmt::format("the loop is not pipelined: there is no room in {}",
                         bytes == 0 ? "shared memory" : "the registers"));
      return 0;
    }
    const Block prologue = loop.rewrite();
    const uint64_t kept = loop.stage_invariants(uses_, before, room - std::min(room, bytes + most_));
    before.insert(before.end(), prologue.begin(), prologue.end());
    remark(loop.describe());
    // Those operands may wait through other loops, and so count against all.
    kept_ += kept;
    most_ = std::max(most_, bytes);
    return bytes;
  }

  Graph& graph_;
  const Target& target_;
  const Tuning& tuning_;
  std::map<NodeId, tiles::OperandUse> uses_;
  uint64_t kept_ = 0;  // bytes of operands that are staged before their loops
  uint64_t most_ = 0;  // of one loop's rings, so far
  Remarks remarks_;
};

}  // namespace

Remarks pipeline_loops(Graph& graph, const Target& target, const Tuning& tuning) {
  return tuning.stages == 1 ? Remarks{} : Pipeliner(graph, target, tuning).run();
}

}  // namespace heddle
