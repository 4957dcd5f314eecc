// A guarded load promises zeros in the lanes that it leaves out, but often nothing looks at those. One
// backward walk finds for each vector slot the lanes in which it matters: those of a single mask, if every
// reader lies in a branch on that mask, is guarded by it, selects by it, or is lane-wise arithmetic that
// matters only there. A load is cleared first only if it matters outside its guard, and arithmetic that
// matters only under a mask is marked so, which lets a run of guarded accesses keep EXEC narrow.
#include <algorithm>

#include "amdgpu/select/emitter.hpp"
#include "amdgpu/select/select.hpp"

namespace heddle::amdgpu {
namespace {

using isa::Opcode;

constexpr Lanes kNoLanes = kAllLanes - 1;

bool reads_other_lanes(const Step& step) {
  const isa::OpcodeInfo& info = isa::info(step.opcode);
  return step.dpp || info.is_matrix() ||
         (info.format == isa::Format::Ds && info.access == isa::Access::None) ||
         step.opcode == Opcode::v_readlane_b32 || step.opcode == Opcode::v_readfirstlane_b32;
}

/// Whether all that the step does is to give each active lane a result from that lane's sources.
bool is_lane_wise(const Step& step) {
  if (!step.dst.is_vector() || step.kind == Step::Kind::Entry) return false;
  if (step.kind == Step::Kind::Copy) return true;
  const isa::OpcodeInfo& info = isa::info(step.opcode);
  return info.is_valu() && !info.has(isa::kCarryOut) && !reads_other_lanes(step);
}

class Demand {
 public:
  explicit Demand(VirtualProgram& program)
      : program_(program), depths_(program.slots()), lanes_(program.slots(), kNoLanes) {
    uint32_t depth = 0;
    for (const Step& step : program.steps) {
      if (step.kind == Step::Kind::If) ++depth;
      if (step.kind == Step::Kind::EndIf) --depth;
      if (step.dst.is_vector()) std::fill_n(&depths_[step.dst.slot()], step.dst.size, depth);
    }
  }

  void run() {
    for (auto step = program_.steps.rbegin(); step != program_.steps.rend(); ++step) {
      if (step->is_control()) {
        cross(*step);
        continue;
      }
      if (step->is_guarded() && step->dst.is_vector()) {
        step->reads_dst = step->lanes == kAllLanes || lanes_of(step->dst) != step->lanes;
      } else if (is_lane_wise(*step)) {
        step->lanes = lanes_of(step->dst);
      }
      note_sources(*step);
    }
  }

 private:
  void cross(const Step& step) {
    if (step.kind == Step::Kind::EndIf) branches_.push_back(step.lanes);
    if (step.kind == Step::Kind::Else) branches_.back() = step.lanes;
    if (step.kind == Step::Kind::If) branches_.pop_back();
  }

  static Lanes either(Lanes a, Lanes b) {
    return a == kNoLanes || a == b ? b : b == kNoLanes ? a : kAllLanes;
  }

  Lanes lanes_of(const Value& value) const {
    if (program_.temporary_of(value.slot()).variable) return kAllLanes;
    Lanes lanes = kNoLanes;
    for (unsigned i = 0; i < value.size; ++i) lanes = either(lanes, lanes_[value.slot() + i]);
    return lanes == kNoLanes ? kAllLanes : lanes;
  }

  void note_sources(const Step& step) {
    const bool crosses = reads_other_lanes(step);
    for (unsigned i = 0; i < Step::kGuard; ++i) {
      if (!step.src[i].is_vector()) continue;
      const bool is_selected = step.opcode == Opcode::v_cndmask_b32 && i == 1 && !crosses;
      const Lanes own = is_selected ? lanes_in(program_, step.src[2]) : step.lanes;
      for (Slot slot = step.src[i].slot(); slot < step.src[i].slot() + step.src[i].size; ++slot) {
        const Lanes branch =
            crosses || depths_[slot] >= branches_.size() ? kAllLanes : branches_[depths_[slot]];
        lanes_[slot] = either(lanes_[slot], branch != kAllLanes ? branch : own);
      }
    }
  }

  VirtualProgram& program_;
  std::vector<uint32_t> depths_;  // by slot: how many branches surround its definition
  std::vector<Lanes> lanes_;      // by slot
  std::vector<Lanes> branches_;   // around the present step, from the outermost
};

}  // namespace

void clear_guarded_results(VirtualProgram& program) {
  if (std::ranges::none_of(program.steps, &Step::is_guarded)) return;
  Demand(program).run();
  std::vector<NewStep> clears;
  for (uint32_t at = 0; at < program.steps.size(); ++at) {
    const Step& step = program.steps[at];
    for (unsigned i = 0; step.reads_dst && i < step.dst.size; i += 2) {
      const unsigned size = std::min(step.dst.size - i, 2U);
      clears.push_back({at,
                        {.kind = Step::Kind::Copy,
                         .origin = step.origin,
                         .dst = step.dst.slice(i, size),
                         .src = {size == 1 ? constant32(0) : constant64(0)}}});
    }
  }
  insert_steps(program, clears);
}

}  // namespace heddle::amdgpu
