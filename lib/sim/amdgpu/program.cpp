#include "sim/amdgpu/program.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "amdgpu/isa/encoding.hpp"
#include "amdgpu/kernel_info.hpp"
#include "sim/amdgpu/handlers.hpp"

namespace heddle::sim::amdgpu {
namespace {

using isa::Opcode;

constexpr uint32_t kNowhere = UINT32_MAX;

// What cannot be executed is refused only when it is reached, since padding and data lie among the code.

void refuse_unknown(Wave& wave, const Step& /*step*/) {
  wave.refuse("it is illegal, or not in the instruction table");
}

void leave_code(Wave& wave, const Step& /*step*/) {
  wave.fault("runs past the kernel's code, or jumps to where no instruction starts");
}

void refuse_register(Wave& wave, const Step& step) { wave.check_declared(step); }

Step stand_in(Handler run, uint32_t address) {
  Step step = prepare({});
  step.run = run;
  step.address = address;
  return step;
}

uint64_t constant_of(const isa::Instruction& in, unsigned source) {
  const isa::OpcodeInfo& row = isa::info(in.opcode);
  const isa::Operand operand = in.src[source];
  isa::Type type = row.src[source];
  if (row.has(isa::kMix) && (in.op_sel_hi >> source & 1) == 0) type = isa::Type::F32;
  if (row.is_mfma()) type = row.matrix.input == isa::Element::F64 ? isa::Type::F64 : isa::Type::F32;
  if (operand.is_inline() || operand.is_literal()) return isa::constant_bits(operand, type, in.literal);
  const uint64_t base = operand.code < isa::kPrivateBase.code ? kSharedAperture : kScratchAperture;
  const uint64_t address =
      operand == isa::kSharedLimit || operand == isa::kPrivateLimit ? base | UINT32_MAX : base;
  return isa::registers(type) == 2 ? address : static_cast<uint32_t>(address);
}

/// Whether some bits of an active lane's result may stay as they were, beyond what
/// isa::reads(isa::Generation::Gfx942) knows.
bool keeps_part_of_result(const isa::Instruction& in, const isa::OpcodeInfo& row) {
  return in.encoding == isa::Encoding::Dpp || (row.is_valu() && keeps_other_half(row));
}

/// A compare-and-swap loop starts from a guess, and compilers fetch that with a plain load.
void mark_guesses(std::vector<Step>& steps) {
  constexpr size_t kReach = 48;
  for (size_t i = 0; i < steps.size(); ++i) {
    const Step& swap = steps[i];
    if (swap.row->access != isa::Access::CompareSwap) continue;
    for (size_t j = i; j > i - std::min(i, kReach) && steps[j].in.opcode != Opcode::s_barrier; --j) {
      Step& load = steps[j - 1];
      const bool same_memory = load.row->format == swap.row->format ||
                               (load.row->format == isa::Format::Smem && swap.row->is_vmem());
      if (load.row->access == isa::Access::Load && same_memory && load.row->bytes() == swap.row->bytes())
        load.coherent = true;
    }
  }
}

}  // namespace

Step prepare(const isa::Instruction& instruction) {
  const isa::OpcodeInfo& row = isa::info(instruction.opcode);
  Step step{.row = &row,
            .in = instruction,
            .inputs = isa::reads(instruction, isa::Generation::Gfx942),
            .outputs = isa::writes(instruction, isa::Generation::Gfx942)};
  for (unsigned i = 0; i < step.constants.size(); ++i) {
    if (!instruction.src[i].is_none()) step.constants[i] = constant_of(instruction, i);
  }
  if (keeps_part_of_result(instruction, row)) step.inputs.add(instruction.dst, isa::registers(row.dst));
  if (instruction.opcode == Opcode::s_nop || instruction.opcode == Opcode::s_waitcnt) step.cost = 0;
  if (choose_control(step) || choose_cross_lane(step)) return step;
  if (row.is_salu()) {
    step.run = run_scalar_alu;
  } else if (row.is_mfma()) {
    step.run = run_matrix;
  } else if (row.is_valu()) {
    choose_vector_alu(step);
  } else {
    choose_memory(step);
  }
  return step;
}

isa::RegisterRange undeclared_register(const Step& step, const Descriptor& descriptor) {
  for (const isa::RegisterList* list : {&step.inputs, &step.outputs}) {
    for (const isa::RegisterRange range : *list) {
      const isa::Operand first = range.first;
      if (first.code >= isa::Operand::kSgprs && !first.is_vector()) continue;
      const uint32_t declared = first.is_vgpr()   ? descriptor.vgprs
                                : first.is_agpr() ? descriptor.agprs
                                                  : descriptor.sgprs;
      if (first.index() + range.count > declared) return range;
    }
  }
  return {};
}

Program::Program(const std::string& image, const Kernel& kernel) : image_(image), kernel_(kernel) {
  decode(kernel.code);
  if (std::ranges::any_of(steps_, [](const Step& step) {
        return step.in.opcode == Opcode::s_swappc_b64 || step.in.opcode == Opcode::s_setpc_b64;
      })) {
    steps_.clear();
    decode({kernel.segment.start, kernel.code.start});
    decode({kernel.code.start, kernel.segment.end});
  }
  mark_guesses(steps_);
  steps_.push_back(stand_in(leave_code, kNowhere));
  for (Step& step : steps_) {
    if (step.row->has(isa::kBranch)) step.target = step_at(step.address + 4 + 4 * int64_t{step.in.immediate});
  }
}

void Program::decode(Extent extent) {
  for (uint64_t address = extent.start; address + 4 <= extent.end;) {
    std::array<uint32_t, 2> words{};
    const size_t available = extent.end - address >= 8 ? 2 : 1;
    std::memcpy(words.data(), &image_[address], 4 * available);
    const std::optional<isa::Instruction> instruction =
        isa::decode(std::span(words).first(available), isa::Generation::Gfx942);
    Step step = instruction ? prepare(*instruction) : stand_in(refuse_unknown, 0);
    if (undeclared_register(step, kernel_.descriptor).count != 0) {
      step.run = refuse_register;
      step.flow = Flow::Memory;
    }
    step.address = address;
    steps_.push_back(step);
    // Every format whose first word begins with two ones has a second word.
    address += 4 * (instruction           ? isa::size_in_words(*instruction, isa::Generation::Gfx942)
                    : words[0] >> 30 == 3 ? 2
                                          : 1);
  }
}

void Program::note_orders(const Code& code) {
  for (Step& step : steps_) {
    const uint32_t statement = site_at(code, step.address - kernel_.code.start).statement;
    step.fences = statement == heddle::amdgpu::kFencingStatement;
    if (step.row->format == isa::Format::Ds)
      step.coherent |= step.fences || statement == heddle::amdgpu::kRelaxedStatement;
  }
}

uint32_t Program::step_at(uint64_t address) const {
  const auto found = std::ranges::lower_bound(steps_, address, {}, &Step::address);
  return found != steps_.end() && found->address == address ? found - steps_.begin() : steps_.size() - 1;
}

std::string Program::describe(uint32_t step) const {
  const uint32_t address = steps_[step].address;
  if (address == kNowhere) return "outside the code";
  uint32_t word = 0;
  std::memcpy(&word, &image_[address], sizeof word);
  const std::string text = steps_[step].run == refuse_unknown
                               ? fmt::format("{:#010x}", word)
                               : isa::to_text(steps_[step].in, isa::Generation::Gfx942);
  return fmt::format("`{}` at {}{:+#x}", text, kernel_.summary.name,
                     static_cast<int64_t>(address - kernel_.code.start));
}

}  // namespace heddle::sim::amdgpu
