// A list scheduler, for each stretch between barriers and changes of control. A first allocation has shown
// how many waves fit, which registers are free at each step, and which copies vanish; the slots that it
// joined are taken as one, so those copies stay gone. Each step gets a deadline: its old place in time, or
// less if a user needs its result by then. A simulated clock then issues, of the steps whose operands have
// arrived, a matrix instruction if that unit is idle, and else the one with the nearest deadline. So loads
// rise by their latency and spread between the matrix instructions. A step may go early only if its result
// fits beside everything that is alive until its old place; otherwise the oldest step goes, which is always
// possible.
#include "amdgpu/schedule/schedule.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "amdgpu/schedule/graph.hpp"
#include "amdgpu/schedule/room.hpp"

namespace heddle::amdgpu {
namespace {

constexpr uint32_t kNone = DependenceGraph::kNone;

/// Nodes, the one with the earliest time first.
class Queue {
 public:
  void clear() { heap_.clear(); }
  bool empty() const { return heap_.empty(); }
  int32_t time() const { return static_cast<int32_t>(heap_.front() >> 32); }
  uint32_t node() const { return static_cast<uint32_t>(heap_.front()); }
  void push(int32_t time, uint32_t node) {
    heap_.push_back(int64_t{time} * (int64_t{1} << 32) + node);
    std::ranges::push_heap(heap_, std::greater{});
  }
  void pop() {
    std::ranges::pop_heap(heap_, std::greater{});
    heap_.pop_back();
  }

 private:
  std::vector<int64_t> heap_;
};

class Scheduler {
 public:
  Scheduler(const VirtualProgram& program, const Allocation& allocation, const Chip& chip,
            const RegisterBudget& limits)
      : steps_(program.steps), graph_(program, chip), room_(program, allocation, limits) {}

  /// Gives the steps in their new order, less the copies that have vanished.
  std::vector<uint32_t> run() && {
    out_.reserve(steps_.size());
    const std::vector<uint8_t> carries = carries_flag();
    for (Unit unit; unit.end < steps_.size();) {
      unit.first = unit.end;
      bool is_boundary = steps_[unit.end].is_boundary();
      while (carries[unit.end++] != 0) is_boundary |= steps_[unit.end].is_boundary();
      if (is_boundary) {
        schedule_stretch();
        for (uint32_t at = unit.first; at < unit.end; ++at) out_.push_back(at);
      } else if (!has_vanished(unit)) {
        units_.push_back(unit);
      }
    }
    return std::move(out_);
  }

 private:
  struct State {
    int32_t length = 0;  // for which it occupies the wave
    int32_t passes = 0;  // for which it occupies the matrix unit
    int32_t old_time = 0;
    int32_t deadline = 0;
    int32_t arrival = 0;  // of its operands
    uint32_t waiting_for = 0;
    bool is_done = false;
  };

  /// By step: whether a later one reads what SCC or VCC holds after it.
  std::vector<uint8_t> carries_flag() const {
    std::vector<uint8_t> carries(steps_.size());
    bool scc = false, vcc = false;
    for (size_t at = steps_.size(); at-- > 0;) {
      const Step& step = steps_[at];
      const isa::OpcodeInfo& info = isa::info(step.opcode);
      carries[at] = scc || vcc ? 1 : 0;
      scc = (scc && !info.has(isa::kWritesScc)) || info.has(isa::kReadsScc);
      vcc = (vcc && !step.writes_vcc()) || step.reads_vcc();
    }
    return carries;
  }

  bool has_vanished(Unit unit) const {
    const Step& step = steps_[unit.first];
    return unit.end == unit.first + 1 && step.kind == Step::Kind::Copy && step.dst.same(step.src[0]);
  }

  const Step& step_of(uint32_t node) const { return steps_[units_[node].first]; }
  /// An access takes longer the more it moves, and LDS serves four SIMDs.
  State describe(uint32_t node, int32_t time) const {
    // Other work can wait a little for the loads that feed matrix instructions, and run beside those.
    constexpr int32_t kMatrixHeadStart = 64;
    const isa::OpcodeInfo& info = isa::info(step_of(node).opcode);
    const unsigned words = (info.bytes() + 3) / 4 * (info.has(isa::kTwoAddresses) ? 2 : 1);
    const unsigned slots = info.format == isa::Format::Ds ? 2 * words : info.is_vmem() ? words : 0;
    return {.length = static_cast<int32_t>(std::max(slots, units_[node].end - units_[node].first)),
            .passes = info.matrix.passes,
            .old_time = time,
            .deadline = time - (info.is_matrix() ? kMatrixHeadStart : 0),
            .waiting_for = graph_.nodes()[node].predecessors};
  }

  void schedule_stretch() {
    if (units_.empty()) return;
    graph_.build(units_);
    set_deadlines();
    for (Queue* queue : {&arriving_, &ready_, &ready_matrices_}) queue->clear();
    clock_ = matrix_idle_from_ = 0;
    oldest_ = 0;
    follows_guard_ = false;
    for (uint32_t node = 0; node < units_.size(); ++node) {
      for (uint32_t at = units_[node].first; at < units_[node].end; ++at) room_.expect(steps_[at]);
      if (states_[node].waiting_for == 0) make_ready(node);
    }
    while (oldest_ < units_.size()) {
      room_.advance_to(units_[oldest_].first);
      issue(choose());
    }
    units_.clear();
  }

  void set_deadlines() {
    states_.clear();
    int32_t time = 0;
    bool has_guards = false;
    for (uint32_t node = 0; node < units_.size(); ++node) {
      const State& state = states_.emplace_back(describe(node, time));
      time += std::max(state.passes, state.length);
      has_guards |= step_of(node).is_guarded();
    }
    tighten_deadlines(time);
    if (!has_guards) return;
    batch_guarded_accesses();
    tighten_deadlines(time);
  }

  /// Any result may be needed as soon as the stretch ends.
  void tighten_deadlines(int32_t end) {
    for (auto node = static_cast<uint32_t>(units_.size()); node-- > 0;) {
      int32_t deadline = std::min(states_[node].deadline, end - graph_.nodes()[node].latency);
      graph_.for_each_edge(node, [&](const auto& edge) {
        deadline = std::min(deadline, states_[edge.to].deadline - edge.delay);
      });
      states_[node].deadline = deadline;
    }
  }

  /// Guarded accesses that follow each other change EXEC once each, and not twice. So neighbours share a
  /// deadline.
  void batch_guarded_accesses() {
    constexpr uint32_t kMostInBatch = 8, kWidestGap = 16;
    std::array<uint32_t, kMostInBatch> batch{};
    uint32_t size = 0;
    for (uint32_t node = 0; node < units_.size(); ++node) {
      if (!step_of(node).is_guarded()) continue;
      if (size != 0 && (size == kMostInBatch || node - batch[size - 1] > kWidestGap ||
                        step_of(node).opcode != step_of(batch[0]).opcode)) {
        size = 0;
      }
      batch[size++] = node;
      const int32_t deadline = std::min(states_[node].deadline, states_[batch[0]].deadline);
      for (uint32_t i = 0; i < size; ++i) states_[batch[i]].deadline = deadline;
    }
  }

  void make_ready(uint32_t node) {
    (states_[node].passes != 0 ? ready_matrices_ : ready_).push(states_[node].deadline, node);
  }

  /// The queue's first node, if it may go now.
  uint32_t first_of(Queue& queue) const {
    // The first bounds the time of this pass; the second keeps registers for what is more urgent.
    constexpr uint32_t kFarthestInSteps = 512;
    constexpr int32_t kFarthestDeadline = 64;
    while (!queue.empty() && states_[queue.node()].is_done) queue.pop();
    if (queue.empty() || queue.time() > states_[oldest_].old_time + kFarthestDeadline) return kNone;
    const Unit unit = units_[queue.node()];
    const uint32_t oldest = units_[oldest_].first;
    return unit.first == oldest || (unit.first - oldest <= kFarthestInSteps && room_.admits(unit))
               ? queue.node()
               : kNone;
  }

  uint32_t choose() {
    while (true) {
      for (; !arriving_.empty() && arriving_.time() <= clock_; arriving_.pop()) {
        if (!states_[arriving_.node()].is_done) make_ready(arriving_.node());
      }
      const uint32_t other = first_of(ready_);
      const bool goes_on = follows_guard_ && other != kNone && step_of(other).is_guarded();
      if (other != kNone && (goes_on || clock_ < matrix_idle_from_)) return other;
      if (const uint32_t matrix = first_of(ready_matrices_); matrix != kNone) return matrix;
      if (other != kNone) return other;
      if (arriving_.empty() || arriving_.time() >= states_[oldest_].arrival) return oldest_;
      clock_ = arriving_.time();
    }
  }

  void issue(uint32_t node) {
    for (uint32_t at = units_[node].first; at < units_[node].end; ++at) {
      room_.issue(at);
      out_.push_back(at);
    }
    clock_ = std::max(clock_, states_[node].arrival);
    if (states_[node].passes != 0) {
      clock_ = std::max(clock_, matrix_idle_from_);
      matrix_idle_from_ = clock_ + states_[node].passes;
    }
    clock_ += states_[node].length;
    graph_.for_each_edge(node, [&](const auto& edge) {
      State& user = states_[edge.to];
      user.arrival = std::max(user.arrival, clock_ - 1 + edge.delay);
      if (--user.waiting_for != 0) return;
      if (user.arrival <= clock_) return make_ready(edge.to);
      arriving_.push(user.arrival, edge.to);
    });
    follows_guard_ = step_of(node).is_guarded();
    states_[node].is_done = true;
    while (oldest_ < units_.size() && states_[oldest_].is_done) ++oldest_;
  }

  const std::vector<Step>& steps_;
  DependenceGraph graph_;
  Room room_;
  std::vector<uint32_t> out_;
  std::vector<Unit> units_;  // of the present stretch; they are its nodes
  std::vector<State> states_;
  Queue arriving_, ready_, ready_matrices_;
  int32_t clock_ = 0;
  int32_t matrix_idle_from_ = 0;
  uint32_t oldest_ = 0;  // the first node that has not gone
  bool follows_guard_ = false;
};

void rename_to_leaders(VirtualProgram& program, const Allocation& allocation) {
  const auto rename = [&](Value& value) {
    if (value.is_virtual()) value.payload = allocation.lives[value.slot()].leader;
  };
  for (Step& step : program.steps) {
    rename(step.dst);
    for (Value& source : step.src) rename(source);
  }
}

}  // namespace

void schedule(VirtualProgram& program, Allocation& allocation, const Chip& chip,
              const RegisterBudget& budget) {
  if (allocation.stack_words > budget.accumulators) return;
  const RegisterBudget limits = budget_at_same_occupancy(chip, program.kernel, allocation, budget);
  rename_to_leaders(program, allocation);
  // The new order may leave more gaps between tuples than the old one.
  for (const uint32_t spare : {2, 12, 32}) {
    RegisterBudget aim = limits;
    aim.scalars -= std::min(spare + 2, aim.scalars);
    aim.vectors -= std::min(spare + lane_registers(allocation, chip), aim.vectors);
    const std::vector<uint32_t> order = Scheduler(program, allocation, chip, aim).run();
    std::optional<Allocation> fitting =
        allocate_without_spilling(program, lives_in_order(program, allocation.lives, order), limits);
    if (!fitting) continue;
    allocation = std::move(*fitting);
    std::vector<Step> steps;
    steps.reserve(order.size());
    for (const uint32_t at : order) steps.push_back(program.steps[at]);
    program.steps = std::move(steps);
    return;
  }
}

}  // namespace heddle::amdgpu
