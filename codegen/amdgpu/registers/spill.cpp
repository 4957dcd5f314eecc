#include "amdgpu/registers/spill.hpp"

namespace heddle::amdgpu {
namespace {

bool is_spilled(const Value& value) { return value.storage >= Storage::Lane; }
Storage register_bank(Storage bank) {
  return bank == Storage::Lane ? Storage::Scalar : bank == Storage::Stack ? Storage::Vector : bank;
}

class Spiller {
 public:
  Spiller(VirtualProgram& program, Liveness& liveness)
      : program_(program), liveness_(liveness), homes_(program.temporaries.size()) {}

  bool has_home(uint32_t group) const { return !homes_[group].is_none(); }

  void give_home(uint32_t group, int16_t place = Temporary::kAnywhere) {
    const Temporary leader = program_.temporaries[group];
    homes_[group] = program_.add({.size = leader.size,
                                  .bank = leader.bank == Storage::Scalar ? Storage::Lane : Storage::Stack,
                                  .spillable = false,
                                  .preset = place});
  }

  void run() {
    out_.reserve(2 * program_.steps.size());
    for (Step step : program_.steps) {
      send_home(step.dst);
      for (Value& source : step.src) send_home(source);
      if (step.kind != Step::Kind::Copy) {
        go_through_registers(step);
      } else if (!step.dst.same(step.src[0])) {
        const bool is_direct = register_bank(step.dst.storage) == register_bank(step.src[0].storage) &&
                               step.dst.storage != step.src[0].storage;
        if (is_direct) {
          out_.push_back(step);
        } else {
          go_through_registers(step);
        }
      }
    }
    program_.steps = std::move(out_);
  }

 private:
  void send_home(Value& value) {
    if (!value.is_virtual() || !program_.temporary_of(value.slot()).spillable) return;
    const Slot leader = liveness_.leader(value.slot());
    const Value& home = homes_[program_.temporary_index[leader]];
    if (home.is_none()) return;
    value.payload = home.slot() + leader - program_.temporary_of(leader).first;
    value.storage = home.storage;
  }

  void stand_in_for(Value& value) {
    value.storage = register_bank(value.storage);
    value.payload = program_.add({.size = value.size, .bank = value.storage, .spillable = false}).payload;
  }

  void copy(const Value& to, const Value& from, uint32_t origin) {
    out_.push_back({.kind = Step::Kind::Copy,
                    .origin = origin,
                    .dst = to.slice(0, to.size),
                    .src = {from.slice(0, from.size)}});
  }

  void go_through_registers(const Step& step) {
    Step changed = step;
    const bool sums_in_place = isa::info(step.opcode).is_mfma() && is_spilled(step.dst) &&
                               program_.temporary_of(step.dst.slot()).preset != Temporary::kAnywhere;
    const bool moves_dst = is_spilled(step.dst) && !sums_in_place;
    // Operands that were the same stay the same, as in-place accumulators and v_div_scale need.
    const auto reuse = [&](Value& operand, unsigned sources) {
      for (unsigned i = 0; i < sources; ++i) {
        if (!step.src[i].same(operand)) continue;
        operand.payload = changed.src[i].payload;
        operand.storage = changed.src[i].storage;
        return true;
      }
      return false;
    };
    for (unsigned i = 0; i < step.src.size(); ++i) {
      if (!is_spilled(step.src[i]) || (sums_in_place && i == 2) || reuse(changed.src[i], i)) continue;
      stand_in_for(changed.src[i]);
      copy(changed.src[i], step.src[i], step.origin);
    }
    if (moves_dst && !reuse(changed.dst, step.src.size())) {
      stand_in_for(changed.dst);
      if (step.reads_dst) copy(changed.dst, step.dst, step.origin);
    }
    out_.push_back(changed);
    if (moves_dst) copy(step.dst, changed.dst, step.origin);
  }

  VirtualProgram& program_;
  Liveness& liveness_;
  std::vector<Value> homes_;  // by leading temporary
  std::vector<Step> out_;
};

}  // namespace

std::vector<float> spill_costs(const VirtualProgram& program, std::span<const Life> lives) {
  std::vector<float> costs(program.temporaries.size());
  const std::vector<uint8_t> depths = loop_depths(program);
  for (size_t index = 0; index < program.steps.size(); ++index) {
    const Step& step = program.steps[index];
    const auto count = [&](const Value& value) {
      if (!value.is_virtual()) return;
      costs[program.temporary_index[lives[value.slot()].leader]] +=
          static_cast<float>(value.size << 3 * depths[index]);
    };
    count(step.dst);
    for (const Value& source : step.src) count(source);
  }
  return costs;
}

void spill(VirtualProgram& program, Liveness& liveness, std::span<const uint32_t> victims) {
  Spiller spiller(program, liveness);
  for (const uint32_t victim : victims) spiller.give_home(victim);
  spiller.run();
}

bool move_sums_to_accumulators(VirtualProgram& program, Liveness& liveness, uint32_t words) {
  Spiller spiller(program, liveness);
  uint32_t used = 0;
  for (const Step& step : program.steps) {
    if (!isa::info(step.opcode).is_mfma() || !program.temporary_of(step.dst.slot()).variable) continue;
    const uint32_t group = program.temporary_index[liveness.leader(step.dst.slot())];
    const uint32_t size = program.temporaries[group].size;
    if (spiller.has_home(group) || used + size > words) continue;
    spiller.give_home(group, static_cast<int16_t>(used));
    used += size;
  }
  if (used != 0) spiller.run();
  return used != 0;
}

}  // namespace heddle::amdgpu
