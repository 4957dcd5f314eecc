// Shared-memory placement. A buffer is alive from its Declare to its last use, or to the end of a loop that
// uses it and does not declare it. The largest buffers are placed first, each at the lowest offset that is
// free for all its life. Handing storage from one buffer to another may cost a barrier, so buffers get
// storage of their own wherever as many workgroups then fit on a compute unit. Private buffers are
// placed in the same way, in a thread's own memory, where handing over is free. A buffer whose address is
// taken may be used at any time, and so keeps its storage.
#include <fmt/format.h>

#include <algorithm>

#include "heddle/effects.hpp"
#include "heddle/views.hpp"
#include "passes.hpp"
#include "rounding.hpp"

namespace heddle {
namespace {

constexpr uint64_t kWidestAccess = 16;
constexpr uint64_t kSmallBuffer = 2048;
constexpr uint64_t kMostPrivateBytes = 512 << 10;

struct Tenant {
  BufferId buffer;
  uint64_t size = 0;
  uint64_t alignment = 1;
  uint32_t first = 0;  // positions in program order
  uint32_t last = 0;
  std::optional<uint64_t> offset;

  uint64_t end() const { return offset.value_or(0) + size; }
};

class Lifetimes {
 public:
  Lifetimes(const Graph& graph, Space space)
      : graph_(graph), space_(space), facts_(graph.coordinates.buffers.size()) {
    for (Expr e{0}; e.index < graph.exprs.size(); ++e.index) {
      if (graph.exprs[e].op == Op::Address) facts_[graph.exprs[e].payload].escapes = true;
    }
    walk(graph.control.body);
  }
  /// The largest first.
  std::vector<Tenant> take() {
    std::ranges::stable_sort(tenants_, std::greater{}, &Tenant::size);
    return std::move(tenants_);
  }

 private:
  struct Facts {
    std::optional<size_t> tenant;
    size_t loop_depth = 0;  // of its Declare
    bool escapes = false;
  };

  void walk(const Block& block) {
    for (const NodeId id : block) {
      const Node& node = graph_[id];
      ++now_;
      if (const auto* declare = node.as<ops::Declare>()) {
        begin_life(declare->buffer);
      } else if (view_of(node)) {
        for (const ViewId view : views_of(node)) use(graph_[view].buffer);
      } else {
        walk_blocks(node);
      }
    }
  }

  void walk_blocks(const Node& node) {
    const bool is_loop = node.as<ops::For>() || node.as<ops::Loop>();
    // No barrier falls inside an Independent block, so storage cannot change hands there either.
    const bool holds_to_end = is_loop || node.as<ops::Independent>();
    if (holds_to_end) held_.emplace_back();
    if (node.as<ops::Independent>() && !independent_) independent_ = Span{now_, held_.size() - 1};
    for (const Block* block : blocks_of(node)) walk(*block);
    if (!holds_to_end) return;
    for (const size_t tenant : held_.back()) tenants_[tenant].last = now_;
    held_.pop_back();
    if (independent_ && independent_->depth == held_.size()) independent_.reset();
  }

  void begin_life(BufferId id) {
    const Buffer& buffer = graph_[id];
    if (buffer.space != space_) return;
    Facts& facts = facts_[id.index];
    facts.tenant = tenants_.size();
    facts.loop_depth = independent_ ? independent_->depth : held_.size();
    // A foreign kernel must not need more memory than it did, and its accesses are as wide as they will get.
    const uint64_t alignment = std::max<uint64_t>(buffer.alignment, graph_.foreign ? 1 : kWidestAccess);
    tenants_.push_back({id, shared_size(graph_, id), alignment, independent_ ? independent_->first : now_,
                        now_, buffer.offset});
    // Nothing would order the handing over of an author's shared buffer in a manual kernel.
    const bool unordered = space_ == Space::Shared && graph_.sync == Sync::Manual && !buffer.staging;
    if (unordered || facts.escapes || graph_.foreign) {
      tenants_.back().first = 0;
      tenants_.back().last = UINT32_MAX;
      facts.tenant.reset();
    }
  }

  void use(BufferId id) {
    const Facts& facts = facts_[id.index];
    if (!facts.tenant) return;
    tenants_[*facts.tenant].last = now_;
    if (facts.loop_depth < held_.size()) held_[facts.loop_depth].push_back(*facts.tenant);
  }

  struct Span {
    uint32_t first = 0;
    size_t depth = 0;
  };

  const Graph& graph_;
  Space space_;
  std::vector<Facts> facts_;
  std::vector<Tenant> tenants_;
  std::vector<std::vector<size_t>> held_;  // for each open loop, the tenants that live until it ends
  std::optional<Span> independent_;        // the outermost one that is open
  uint32_t now_ = 0;
};

/// Gives offsets to the tenants that have none. Only those of more than `private_size` bytes share storage.
std::vector<Tenant> lay_out(std::vector<Tenant> tenants, uint64_t private_size) {
  std::vector<const Tenant*> by_offset;
  const auto enter = [&](const Tenant& tenant) {
    by_offset.insert(std::ranges::upper_bound(by_offset, tenant.offset, {}, &Tenant::offset), &tenant);
  };
  for (const Tenant& tenant : tenants) {
    if (tenant.offset) enter(tenant);
  }
  for (Tenant& tenant : tenants) {
    if (tenant.offset) continue;
    uint64_t offset = 0;
    for (const Tenant* other : by_offset) {
      const bool take_turns = tenant.last < other->first || other->last < tenant.first;
      if (take_turns && std::min(tenant.size, other->size) > private_size) continue;
      if (offset + tenant.size <= other->offset) break;
      offset = std::max(offset, round_up(other->end(), tenant.alignment));
    }
    tenant.offset = offset;
    enter(tenant);
  }
  return tenants;
}

uint64_t total_size(const std::vector<Tenant>& tenants) {
  uint64_t total = 0;
  for (const Tenant& tenant : tenants) total = std::max(total, tenant.end());
  return total;
}

/// As far as threads and registers go. A kernel with matrix instructions needs many registers.
uint64_t resident_threads(const Graph& graph, const Target& target) {
  constexpr uint32_t kRegistersToMultiply = 80;
  bool multiplies = false;
  for_each_node(graph, graph.control.body, [&](NodeId id) {
    multiplies |= graph[id].as<ops::Mma>() || graph[id].as<ops::WarpgroupMma>();
  });
  const ComputeUnit& unit = target.unit;
  const uint64_t waves =
      multiplies ? std::min(unit.registers / kRegistersToMultiply, unit.most_waves) : unit.most_waves;
  return waves * unit.simds * target.wave_size;
}

/// Blames the first buffer, in program order, that does not fit together with those before it.
[[noreturn]] void report_overflow(const Graph& graph, const Target& target,
                                  const std::vector<Tenant>& tenants, uint64_t needed) {
  const auto fits = [&](const Tenant& newest) {
    std::vector<Tenant> so_far;
    std::ranges::copy_if(tenants, std::back_inserter(so_far),
                         [&](const Tenant& tenant) { return tenant.buffer <= newest.buffer; });
    return total_size(lay_out(std::move(so_far), 0)) <= target.shared_bytes;
  };
  std::vector<Tenant> in_order = tenants;
  std::ranges::sort(in_order, {}, &Tenant::buffer);
  const Tenant& culprit = *std::partition_point(in_order.begin(), in_order.end() - 1, fits);
  const Buffer& buffer = graph[culprit.buffer];
  throw Error(
      graph.location(buffer.place),
      fmt::format("shared buffer '{}' of {} bytes{} does not fit: the kernel needs {} bytes of shared "
                  "memory, and {} has {}",
                  buffer.name, culprit.size, buffer.staging ? ", which stages a tile," : "", needed,
                  target.name, target.shared_bytes));
}

std::vector<Tenant> lay_out_private(const Graph& graph) {
  std::vector<Tenant> layout = lay_out(Lifetimes(graph, Space::Private).take(), 0);
  if (total_size(layout) <= kMostPrivateBytes) return layout;
  throw Error(graph.location(graph[layout[0].buffer].place),
              fmt::format("the kernel needs {} bytes of private memory, and a thread has at most {}",
                          total_size(layout), kMostPrivateBytes));
}

std::vector<Tenant> lay_out_shared(const Graph& graph, const Target& target) {
  const std::vector<Tenant> tenants = Lifetimes(graph, Space::Shared).take();
  std::vector<Tenant> layout = lay_out(tenants, 0);
  const uint64_t least = total_size(layout);
  if (least > target.shared_bytes) report_overflow(graph, target, tenants, least);
  const uint64_t most = resident_threads(graph, target) / graph.thread_count();
  const auto workgroups = [&](uint64_t bytes) { return target.shared_bytes / std::max<uint64_t>(bytes, 1); };
  const uint64_t wanted = std::clamp<uint64_t>(most, 1, workgroups(least));
  for (const uint64_t private_size : {UINT64_MAX, kSmallBuffer}) {
    std::vector<Tenant> roomier = lay_out(tenants, private_size);
    if (workgroups(total_size(roomier)) >= wanted) return roomier;
  }
  return layout;
}

}  // namespace

Remarks place_shared(Graph& graph, const Target& target) {
  Remarks remarks;
  for (const Space space : {Space::Shared, Space::Private}) {
    const auto is_there = [&](const Buffer& buffer) {
      return buffer.space == space && needs_declare(buffer);
    };
    if (std::ranges::none_of(graph.coordinates.buffers, is_there)) continue;
    for (const Tenant& tenant :
         space == Space::Shared ? lay_out_shared(graph, target) : lay_out_private(graph)) {
      Buffer& buffer = graph[tenant.buffer];
      buffer.offset = static_cast<uint32_t>(tenant.end() - tenant.size);
      remarks.push_back({"place_shared", buffer.place,
                         fmt::format("'{}' takes {} {}bytes at offset {}", buffer.name, tenant.size,
                                     space == Space::Private ? "private " : "", *buffer.offset)});
    }
  }
  return remarks;
}

}  // namespace heddle
