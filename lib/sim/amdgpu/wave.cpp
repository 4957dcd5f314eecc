#include "sim/amdgpu/wave.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "amdgpu/isa/encoding.hpp"
#include "sim/amdgpu/bits.hpp"
#include "sim/amdgpu/handlers.hpp"
#include "sim/amdgpu/stragglers.hpp"

namespace heddle::sim::amdgpu {
namespace {

using isa::Opcode;

constexpr uint32_t kStepsInATurn = 4096;  // so that a wave that polls lets the others run
constexpr uint32_t kGarbage = 0xdeadbeef;

unsigned end_code(const Descriptor& descriptor) {
  return (descriptor.agprs != 0 ? isa::agpr(descriptor.agprs) : isa::vgpr(descriptor.vgprs)).code;
}

}  // namespace

Wave::Wave(const Machine& owner, uint32_t place)
    : machine(owner),
      index(place),
      lanes(owner.chip.lanes()),
      all_lanes(low_bits(lanes)),
      first_thread(place * lanes),
      values(end_code(owner.descriptor)),
      shadows(end_code(owner.descriptor)) {}

void Wave::reset(Workgroup& workgroup, Stragglers& its_stragglers) {
  const auto forget = [&](isa::Operand first, unsigned count) {
    std::fill_n(values[first], count * RegisterFile::width(first), kGarbage);
    std::fill_n(shadows[first], count * RegisterFile::width(first), UINT32_MAX);
    std::fill_n(&undefined[first.code], count, all_lanes);
  };
  forget(isa::sgpr(0), isa::Operand::kFirstVgpr);
  forget(isa::vgpr(0), machine.descriptor.vgprs);
  if (machine.descriptor.agprs != 0) forget(isa::agpr(0), machine.descriptor.agprs);
  *values[isa::kScc] = *shadows[isa::kScc] = 1;
  scratch.bytes.assign(size_t{machine.scratch_bytes} * lanes, 0);
  scratch.shadow.assign(scratch.bytes.size(), UINT8_MAX);
  waits.reset();
  footprint = {};
  finished_at_barrier = {};
  group = &workgroup;
  stragglers = &its_stragglers;
  state = State::Running;
  mode = machine.descriptor.mode;
  indexing = has_signalled = false;
  clock = 0;
}

void Wave::summarize(isa::Operand reg) {
  uint64_t found = 0;
  for (unsigned lane = 0; lane < (reg.is_vector() ? lanes : 1); ++lane)
    found |= uint64_t{shadows[reg][lane] != 0} << lane;
  undefined[reg.code] = reg.is_vector() || found == 0 ? found : all_lanes;
}

void Wave::fence(Crossing crossing, uint64_t which) {
  // Where no instruction writes back, the invalidation is all that shows of a fence between workgroups.
  if (!machine.chip.releases_by_write_back)
    crossing.releases = (crossing.releases || crossing.acquires) && !waits.has_global_access_pending();
  for (const unsigned lane : LanesOf{which}) group->fence(actor(lane).thread, crossing);
  if (has_signalled) return;
  finished_at_barrier = waits.finished();
  stragglers->publish(*this, finished_at_barrier);
}

inline uint64_t Wave::undefined_lanes(const isa::RegisterList& list, bool vectors_only) const {
  uint64_t found = 0;
  for (const isa::RegisterRange range : list) {
    if (vectors_only && !range.first.is_vector()) continue;
    for (unsigned i = 0; i < range.count; ++i) found |= undefined[range.first.code + i];
  }
  return found;
}

inline void Wave::execute(const Step& step) {
  waits.check(*this, step);
  const uint64_t active = exec();
  if (step.flow == Flow::Memory) {
    step.run(*this, step);
  } else if (step.flow == Flow::Lanewise
                 ? (undefined_lanes(step.inputs, false) & active) != 0
                 : (undefined_lanes(step.inputs, false) | undefined_lanes(step.outputs, true)) != 0) {
    run_with_undefined(*this, step);
  } else {
    step.run(*this, step);
    for (const isa::RegisterRange range : step.outputs) {
      for (unsigned i = 0; i < range.count; ++i) define(range.first + i, active);
    }
  }
  if (step.row->format >= isa::Format::Smem) waits.issue(*this, step, std::exchange(footprint, {}));
}

/// Runs an instruction whose registers are offset by M0.
void Wave::execute_indexed(const Step& step) {
  if (undefined[isa::kM0.code] != 0) fault("indexes registers with an undefined value");
  const uint32_t m0 = *values[isa::kM0];
  isa::Instruction in = step.in;
  const auto offset = [&](isa::Operand& reg, uint32_t by, unsigned count) {
    const uint32_t size = reg.is_vector() ? 256 : isa::sgpr_count(step.generation);
    if (uint64_t{by} + reg.index() + count > size)
      fault(fmt::format("indexes {} registers past the end of the register file", by));
    reg = reg + by;
  };
  if (step.indexes) {
    const bool moves_source = in.opcode == Opcode::s_movrels_b32 || in.opcode == Opcode::s_movrels_b64 ||
                              in.opcode == Opcode::v_movrels_b32;
    offset(moves_source ? in.src[0] : in.dst, m0, isa::registers(step.row->dst));
  } else {
    for (unsigned i = 0; i < 4; ++i) {
      isa::Operand& reg = i < 3 ? in.src[i] : in.dst;
      if ((m0 >> (12 + i) & 1) != 0 && reg.is_vector())
        offset(reg, m0 & 255, isa::registers(i < 3 ? step.row->src[i] : step.row->dst));
    }
  }
  const Step indexed = prepare(in, step.generation);
  check_declared(indexed);
  execute(indexed);
}

void Wave::run() {
  const Step* steps = machine.program.steps().data();
  uint32_t taken = 0;
  uint64_t cost = 0;
  const uint64_t turn = std::clamp<uint64_t>(group->steps_until_stop(), 1, kStepsInATurn);
  for (; state == State::Running && taken < turn; ++taken) {
    site = next++;
    const Step& step = steps[site];
    if ((indexing && step.row->is_valu()) || step.indexes) [[unlikely]] {
      execute_indexed(step);
    } else {
      execute(step);
    }
    cost += step.cost;
    ++clock;
  }
  group->counters.instructions += cost;
  group->step(actor(first_lane()), taken);
}

void Wave::complain(std::string_view what, unsigned lane) const {
  if (!machine.foreign()) group->fault(actor(lane), what);
  group->warn(actor(lane), what);
}

void Wave::refuse(std::string_view why) const {
  throw Error({machine.code.source_file}, fmt::format("the simulator cannot execute the instruction {}: {}",
                                                      machine.program.describe(site), why));
}

void Wave::check_declared(const Step& step) const {
  const Descriptor& descriptor = machine.descriptor;
  const isa::RegisterRange range = undeclared_register(step, descriptor);
  if (range.count == 0) return;
  fault(fmt::format("uses {}, but the descriptor gives it {} scalar, {} vector and {} accumulation registers",
                    isa::to_text(range), descriptor.sgprs, descriptor.vgprs, descriptor.agprs));
}

}  // namespace heddle::sim::amdgpu
