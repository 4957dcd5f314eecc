// A load's result arrives late, and a wait stalls until at most so many accesses are in flight. Global
// and LDS accesses each finish in order, so a load is done once no more are in flight than were issued after
// it. The state lists the loads in flight with that number, their age. Where paths join, the younger age
// holds, and loops repeat until no state changes. Scalar loads finish in any order, so while one is in flight
// only a count of zero proves anything on their counter, which before gfx12 is that of LDS too.
//
// One count serves all paths, so a load that is in flight on just one of them can drain a loop's own loads in
// every trip. Two early waits prevent that: before a loop that loads, and before a uniform branch that may
// skip a trip's last use of a load.
#include <algorithm>
#include <utility>

#include "amdgpu/counters.hpp"
#include "amdgpu/machine.hpp"

namespace heddle::amdgpu {
namespace {

struct Load {
  isa::RegisterRange result;
  Counter counter;
  uint8_t age;
  uint32_t line;
};

struct InFlight {
  std::vector<Load> loads;
  bool scalar_load = false;
  bool on_lds_counter = false;
  bool direct_load = false;  // since that counter was last waited for; LLVM counts one there too

  bool merge(const InFlight& other) {
    bool changed = (other.scalar_load && !scalar_load) || (other.on_lds_counter && !on_lds_counter) ||
                   (other.direct_load && !direct_load);
    direct_load |= other.direct_load;
    scalar_load |= other.scalar_load;
    on_lds_counter |= other.on_lds_counter;
    if (loads.empty()) {
      loads = other.loads;
      return changed || !loads.empty();
    }
    for (const Load& load : other.loads) changed |= add(load);
    return changed;
  }

  bool add(const Load& load) {
    for (Load& known : loads) {
      if (known.result.first != load.result.first || known.result.count != load.result.count ||
          known.counter != load.counter) {
        continue;
      }
      if (known.age <= load.age) return false;
      known = load;
      return true;
    }
    loads.push_back(load);
    return true;
  }
};

/// A barrier, or a direct load into LDS.
bool could_overtake_lds(const isa::Instruction& instruction) {
  return instruction.opcode == isa::Opcode::s_barrier ||
         instruction.opcode == isa::Opcode::s_barrier_signal ||
         isa::info(instruction.opcode).has(isa::kToLds);
}

class WaitInserter {
 public:
  explicit WaitInserter(Program& program)
      : program_(program),
        generation_(program.generation()),
        scalar_counter_(counter_for(kScalarLoads, generation_)),
        loops_(program.blocks()) {
    find_loops();
  }

  void run() {
    insert_at_fixed_point<InFlight>(program_, [&](auto&... arguments) { visit(arguments...); });
  }

 private:
  struct Wait {
    Counts counts = kNoWait;
    std::array<Reason, kCounters> reasons;
  };

  struct Loop {
    uint32_t end = 0;  // of the innermost one around the block, in lines; 0 if there is none
    std::array<bool, kCounters> loads = {};  // by counter: whether a loop that begins with the block does
  };

  const Line* branch_of(uint32_t block) const {
    if (program_.starts[block] == program_.starts[block + 1]) return nullptr;
    const Line& last = program_.lines[program_.starts[block + 1] - 1];
    return isa::info(last.instruction.opcode).has(isa::kBranch) ? &last : nullptr;
  }

  void find_loops() {
    std::vector<std::pair<uint32_t, uint32_t>> open;  // the first block of each, and its end
    std::array<uint32_t, kCounters> next_load = {UINT32_MAX, UINT32_MAX, UINT32_MAX, UINT32_MAX};
    for (uint32_t block = program_.blocks(); block-- > 0;) {
      const Line* branch = branch_of(block);
      if (branch != nullptr && branch->target <= block)
        open.emplace_back(branch->target, program_.starts[block + 1]);
      if (open.empty()) continue;
      loops_[block].end = open.back().second;
      for (uint32_t index = program_.starts[block + 1]; index-- > program_.starts[block];) {
        const isa::Instruction& instruction = program_.lines[index].instruction;
        if (isa::info(instruction.opcode).access != isa::Access::Load) continue;
        if (const auto counter = counter_of(instruction, generation_)) next_load[*counter] = index;
      }
      for (; !open.empty() && open.back().first == block; open.pop_back()) {
        for (size_t counter = 0; counter < kCounters; ++counter)
          loops_[block].loads[counter] = next_load[counter] < open.back().second;
      }
    }
  }

  /// Whether a branch may pass over the last instruction of this trip that reads a load's result.
  bool skips_last_use(uint32_t block, const Line& branch, const Load& load) const {
    constexpr uint32_t kLongestRest = 512;  // bounds the search
    const uint32_t first = program_.starts[block + 1], end = loops_[block].end;
    const uint32_t target = program_.starts[branch.target];
    if (load.counter != kLoads || end < target || target < first || end - first > kLongestRest) return false;
    const auto reads_result = [&](const Line& line) {
      return std::ranges::any_of(isa::reads(line.instruction, generation_),
                                 [&](auto range) { return range.overlaps(load.result); });
    };
    const auto lines = program_.lines.begin();
    return std::any_of(lines + first, lines + target, reads_result) &&
           std::none_of(lines + target, lines + end, reads_result);
  }

  /// The early waits go at the block's end, or before its branch.
  void wait_early(uint32_t block, InFlight& state, std::vector<Insertion>& found) {
    const Line* branch = branch_of(block);
    const bool is_uniform = branch != nullptr && isa::info(branch->instruction.opcode).has(isa::kReadsScc);
    const bool falls_through = block + 1 < loops_.size() &&
                               (branch == nullptr || branch->instruction.opcode != isa::Opcode::s_branch);
    Wait wait;
    for (const Load& load : state.loads) {
      if ((falls_through && loops_[block + 1].loads[load.counter]) ||
          (is_uniform && skips_last_use(block, *branch, load)))
        require(wait, state, load, Reason::Kind::Early);
    }
    const uint32_t end = program_.starts[block + 1];
    const size_t earlier = found.size();
    add_wait(wait, branch != nullptr ? end - 1 : end, state, found);
    for (size_t i = earlier; i < found.size() && branch == nullptr; ++i) found[i].ends_block = block;
  }

  void visit(uint32_t block, InFlight& state, std::vector<Insertion>& found) {
    for (const Load& load : state.loads) mark(load.result, 1);
    for (uint32_t index = program_.starts[block]; index < program_.starts[block + 1]; ++index) {
      const isa::Instruction& instruction = program_.lines[index].instruction;
      if (!state.loads.empty() || could_overtake_lds(instruction)) wait_before(index, state, found);
      if (const auto counter = counter_of(instruction, generation_)) {
        issue(index, *counter, state);
      } else if (program_.lines[index].reasons[0].kind == Reason::Kind::Order) {
        retire(state, counts_awaited_by(instruction, generation_).value_or(kNoWait));
      }
    }
    if (!state.loads.empty()) wait_early(block, state, found);
    for (const Load& load : state.loads) mark(load.result, -1);
  }

  void wait_before(uint32_t index, InFlight& state, std::vector<Insertion>& found) {
    const isa::Instruction& instruction = program_.lines[index].instruction;
    Wait wait;
    for (const isa::RegisterRange range : isa::reads(instruction, generation_)) {
      require(wait, state, range, Reason::Kind::Reads, false);
    }
    const isa::OpcodeInfo& info = isa::info(instruction.opcode);
    const bool lands_last = info.is_vmem() && program_.chip->memory.loads_overwrite_in_order;
    for (const isa::RegisterRange range : isa::writes(instruction, generation_)) {
      require(wait, state, range, Reason::Kind::Overwrites, lands_last);
    }
    if (state.scalar_load && info.format == isa::Format::Global && info.access > isa::Access::Load) {
      wait.counts[scalar_counter_] = 0;
      wait.reasons[scalar_counter_] = {.kind = Reason::Kind::Overtakes};
    }
    if ((state.on_lds_counter && could_overtake_lds(instruction)) ||
        (state.direct_load && instruction.opcode == isa::Opcode::s_barrier)) {
      wait.counts[kLds] = 0;
      wait.reasons[kLds] = {.kind = Reason::Kind::Lds};
    }
    add_wait(wait, index, state, found);
  }

  void add_wait(const Wait& wait, uint32_t index, InFlight& state, std::vector<Insertion>& found) {
    if (wait.counts == kNoWait) return;
    for (const WaitForm& form : wait_forms(generation_)) {
      if (!form.is_needed_for(wait.counts)) continue;
      const Reason second = form.second != form.first ? wait.reasons[form.second] : Reason{};
      found.push_back({index,
                       {.instruction = form.instruction(wait.counts, generation_),
                        .origin = program_.lines[index].origin,
                        .reasons = {wait.reasons[form.first], second}}});
    }
    retire(state, wait.counts);
  }

  void require(Wait& wait, const InFlight& state, isa::RegisterRange range, Reason::Kind kind,
               bool skips_global) const {
    const auto* first = &loads_into_[range.first.code];
    if (std::all_of(first, first + range.count, [](int loads) { return loads == 0; })) return;
    for (const Load& load : state.loads) {
      if (load.result.overlaps(range) && !(skips_global && load.counter == kLoads))
        require(wait, state, load, kind);
    }
  }

  void require(Wait& wait, const InFlight& state, const Load& load, Reason::Kind kind) const {
    const uint8_t count = load.counter == scalar_counter_ && state.scalar_load ? 0 : load.age;
    if (count >= wait.counts[load.counter]) return;
    const Line& earlier = program_.lines[load.line];
    wait.counts[load.counter] = count;
    wait.reasons[load.counter] = {kind, earlier.instruction.opcode, load.result, earlier.origin};
  }

  void retire(InFlight& state, Counts counts) {
    if (counts[scalar_counter_] == 0) state.scalar_load = false;
    if (counts[kLds] == 0) state.on_lds_counter = state.direct_load = false;
    std::erase_if(state.loads, [&](const Load& load) {
      const bool done = load.age >= counts[load.counter];
      if (done) mark(load.result, -1);
      return done;
    });
  }

  void issue(uint32_t index, Counter counter, InFlight& state) {
    const isa::Instruction& instruction = program_.lines[index].instruction;
    state.on_lds_counter |= counter == kLds;
    state.direct_load |= isa::info(instruction.opcode).has(isa::kToLds);
    state.scalar_load |= isa::info(instruction.opcode).format == isa::Format::Smem;
    const uint8_t oldest = highest_count(counter, generation_);
    for (Load& load : state.loads) {
      if (load.counter == counter && load.age < oldest) ++load.age;
    }
    for (const isa::RegisterRange result : isa::writes(instruction, generation_)) {
      const size_t before = state.loads.size();
      state.add({result, counter, 0, index});
      if (state.loads.size() > before) mark(result, 1);
    }
  }

  void mark(isa::RegisterRange range, int change) {
    for (unsigned i = 0; i < range.count; ++i) loads_into_[range.first.code + i] += change;
  }

  Program& program_;
  isa::Generation generation_;
  Counter scalar_counter_;
  std::vector<Loop> loops_;                               // by block
  std::array<int16_t, isa::Operand::kEnd> loads_into_{};  // by register: spares most searches of the list
};

}  // namespace

void insert_waits(Program& program) { WaitInserter(program).run(); }

}  // namespace heddle::amdgpu
