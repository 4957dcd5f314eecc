// Undefined values are tracked by the bit, because compilers leave undefined bits in lane masks, in the upper
// halves of pairs and in packed values, and mask them later. No instruction has a rule of its own for this.
// One that meets undefined bits is run again with other values in their place, and the bits of its outputs
// that change are undefined. So a bit is marked only if it does depend on an undefined one.
#include <algorithm>

#include "sim/amdgpu/handlers.hpp"

namespace heddle::sim::amdgpu {
namespace {

enum class Filling : uint8_t { Zeros, Ones, Largest, Smallest, Random, OtherSource };

template <typename Action>
void for_each_register(const isa::RegisterList& list, Action&& action) {
  for (const isa::RegisterRange range : list) {
    for (unsigned i = 0; i < range.count; ++i) action(range.first + i);
  }
}

bool compares(const isa::OpcodeInfo& row) {
  return row.format == isa::Format::Vopc ||
         (row.is_salu() && row.dst == isa::Type::None && row.has(isa::kWritesScc));
}

class Experiment {
 public:
  Experiment(Wave& wave, const Step& step) : wave_(wave), step_(step), next_(wave.next) {
    // Outputs count as inputs too: what the instruction does not write stays as undefined as it was.
    for_each_register(step.inputs, [&](isa::Operand reg) { append(before_, reg); });
    for_each_register(step.outputs, [&](isa::Operand reg) { append(before_, reg); });
    step.run(wave, step);
    for_each_register(step.outputs, [&](isa::Operand reg) { append(results_, reg); });
    changed_.resize(results_.size());
    taken_ = wave.next;
  }

  void try_with(Filling filling) {
    restore();
    for_each_register(step_.inputs, [&](isa::Operand reg) { fill(reg, filling); });
    for_each_register(step_.outputs, [&](isa::Operand reg) { fill(reg, filling); });
    step_.run(wave_, step_);
    if (wave_.next != taken_) wave_.fault("branches on an undefined value");
    size_t at = 0;
    for_each_register(step_.outputs, [&](isa::Operand reg) {
      const uint32_t* words = wave_.values[reg];
      for (unsigned i = 0; i < RegisterFile::width(reg); ++i, ++at) changed_[at] |= words[i] ^ results_[at];
    });
  }

  void conclude() {
    restore();
    wave_.next = taken_;
    size_t at = 0;
    for_each_register(step_.outputs, [&](isa::Operand reg) {
      const unsigned width = RegisterFile::width(reg);
      std::copy_n(&results_[at], width, wave_.values[reg]);
      std::copy_n(&changed_[at], width, wave_.shadows[reg]);
      wave_.summarize(reg);
      at += width;
    });
  }

 private:
  void append(std::vector<uint32_t>& words, isa::Operand reg) {
    words.insert(words.end(), wave_.values[reg], wave_.values[reg] + RegisterFile::width(reg));
  }

  void restore() {
    size_t at = 0;
    const auto put_back = [&](isa::Operand reg) {
      std::copy_n(&before_[at], RegisterFile::width(reg), wave_.values[reg]);
      at += RegisterFile::width(reg);
    };
    for_each_register(step_.inputs, put_back);
    for_each_register(step_.outputs, put_back);
    wave_.next = next_;
  }

  /// What a comparison holds this register against. No other filling is likely to make the two equal.
  uint32_t other_source(isa::Operand reg, unsigned lane) const {
    const isa::Instruction& in = step_.in;
    if (step_.row->format == isa::Format::Sopk) return static_cast<int16_t>(in.immediate);
    for (unsigned source = 0; source < 2; ++source) {
      const unsigned word = reg.code - in.src[source].code;
      if (word >= isa::source_registers(in, source, step_.generation)) continue;
      const isa::Operand other = in.src[1 - source];
      if (word >= isa::source_registers(in, 1 - source, step_.generation)) break;
      return other.is_vector() ? wave_.values[other + word][reg.is_vector() ? lane : wave_.first_lane()]
                               : wave_.uniform(step_, 1 - source) >> 32 * word;
    }
    return 0;
  }

  void fill(isa::Operand reg, Filling filling) {
    if (wave_.undefined[reg.code] == 0) return;
    // Registers get different bits, or the difference of two would seem defined.
    const uint32_t noise = (reg.code + 1000 * static_cast<uint32_t>(filling)) * 0x9e3779b1U;
    const std::array<uint32_t, 6> patterns = {0, UINT32_MAX, 0x7e000000 | noise >> 8, 0xfd000000 | noise >> 8,
                                              noise};
    uint32_t* words = wave_.values[reg];
    const uint32_t* shadow = wave_.shadows[reg];
    for (unsigned lane = 0; lane < RegisterFile::width(reg); ++lane) {
      const uint32_t bits =
          filling == Filling::OtherSource ? other_source(reg, lane) : patterns[static_cast<size_t>(filling)];
      words[lane] = (words[lane] & ~shadow[lane]) | (bits & shadow[lane]);
    }
  }

  Wave& wave_;
  const Step& step_;
  uint32_t next_;
  uint32_t taken_ = 0;
  std::vector<uint32_t> before_, results_, changed_;
};

uint32_t bits_of_operand(const Step& step, isa::Type type, unsigned operand) {
  return !isa::is_half(type) ? UINT32_MAX : (step.in.op_sel >> operand & 1) != 0 ? 0xffff0000 : 0xffff;
}

bool any_undefined(const Wave& wave, isa::Operand reg, uint32_t bits) {
  uint32_t found = 0;
  for (const unsigned lane : LanesOf{wave.undefined[reg.code] & wave.exec()})
    found |= wave.shadows[reg][reg.is_vector() ? lane : 0];
  return (found & bits) != 0;
}

/// RDNA's 16-bit instructions keep the other half of a register, which often stays undefined for good. That
/// alone needs no experiment.
bool meets_only_unused_halves(const Wave& wave, const Step& step) {
  const isa::OpcodeInfo& row = *step.row;
  if (!isa::is_rdna(step.generation) || step.flow != Flow::Lanewise || step.kernel == nullptr ||
      row.has(isa::kMix | isa::kReadsVcc))
    return false;
  for (unsigned i = 0; i < 3; ++i) {
    const isa::Operand source = step.in.src[i];
    if (!source.is_register() || source == isa::kNull) {
      if (source.code >= isa::kVccz.code && source.code <= isa::kScc.code) return false;
      continue;
    }
    for (unsigned word = 0; word < isa::source_registers(step.in, i, step.generation); ++word) {
      if (any_undefined(wave, source + word, bits_of_operand(step, row.src[i], i))) return false;
    }
  }
  return !row.has(isa::kReadsDst) ||
         (isa::is_half(row.dst) && !any_undefined(wave, step.in.dst, bits_of_operand(step, row.dst, 3)));
}

void define_outputs(Wave& wave, const Step& step, uint64_t active) {
  if (!isa::is_half(step.row->dst))
    return for_each_register(step.outputs, [&](isa::Operand reg) { wave.define(reg, active); });
  const uint32_t written = bits_of_operand(step, step.row->dst, 3);
  for (const unsigned lane : LanesOf{active}) wave.shadows[step.in.dst][lane] &= ~written;
  wave.summarize(step.in.dst);
}

}  // namespace

void run_with_undefined(Wave& wave, const Step& step) {
  if (step.flow == Flow::Control) wave.fault("takes a jump's target or a mode from an undefined value");
  if (meets_only_unused_halves(wave, step)) {
    const uint64_t active = wave.exec();
    step.run(wave, step);
    return define_outputs(wave, step, active);
  }
  Experiment experiment(wave, step);
  for (const Filling filling :
       {Filling::Zeros, Filling::Ones, Filling::Largest, Filling::Smallest, Filling::Random}) {
    experiment.try_with(filling);
  }
  if (compares(*step.row)) experiment.try_with(Filling::OtherSource);
  experiment.conclude();

  // Narrowing EXEC is how lanes branch.
  const uint64_t lanes =
      (*wave.shadows[isa::kExec] | uint64_t{*wave.shadows[isa::kExec + 1]} << 32) & wave.all_lanes;
  if (lanes != 0) wave.group->fault(wave.actor(std::countr_zero(lanes)), "branches on an undefined value");
}

}  // namespace heddle::sim::amdgpu
