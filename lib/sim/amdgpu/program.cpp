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
constexpr uint64_t kStepsToReserve = 1 << 16;

// What cannot be executed is refused only when it is reached, since padding and data lie among the code.

void refuse_unknown(Wave& wave, const Step& /*step*/) {
  wave.refuse("it is illegal, or not in the instruction table");
}

void refuse_register(Wave& wave, const Step& step) { wave.check_declared(step); }

Step stand_in(Handler run, uint32_t address) {
  Step step = prepare({}, isa::Generation::Gfx942);
  step.run = run;
  step.address = address;
  return step;
}

uint64_t constant_of(const Step& step, unsigned source) {
  const isa::Instruction& in = step.in;
  const isa::OpcodeInfo& row = *step.row;
  const isa::Operand operand = in.src[source];
  isa::Type type = row.src[source];
  if (row.has(isa::kMix) && (in.op_sel_hi >> source & 1) == 0) type = isa::Type::F32;
  if (row.is_matrix()) type = row.matrix.input == isa::Element::F64 ? isa::Type::F64 : isa::Type::F32;
  if (operand == isa::kNull) return 0;
  if (operand.is_inline() && in.opcode == Opcode::v_pk_fmac_f16 && isa::is_rdna(step.generation))
    return isa::constant_bits(operand, isa::Type::F16, 0) * 0x10001;
  if (operand.is_inline() || operand.is_literal()) return isa::constant_bits(operand, type, in.literal);
  const uint64_t base = operand.code < isa::kPrivateBase.code ? kSharedAperture : kScratchAperture;
  const uint64_t address =
      operand == isa::kSharedLimit || operand == isa::kPrivateLimit ? base | UINT32_MAX : base;
  return isa::registers(type) == 2 ? address : static_cast<uint32_t>(address);
}

/// Whether some bits of an active lane's result may stay as they were, beyond what isa::reads() knows.
bool keeps_part_of_result(const Step& step) {
  if (!step.row->is_valu() || !step.in.dst.is_vector()) return false;
  return step.in.encoding == isa::Encoding::Dpp || keeps_other_half(step);
}

bool is_relative_move(Opcode opcode) {
  return (opcode >= Opcode::s_movrels_b32 && opcode <= Opcode::s_movreld_b64) ||
         opcode == Opcode::v_movrels_b32 || opcode == Opcode::v_movreld_b32;
}

/// A compare-and-swap loop starts from a guess, and compilers fetch that with a plain load.
void mark_guesses(std::vector<Step>& steps) {
  constexpr size_t kReach = 48;
  for (size_t i = 0; i < steps.size(); ++i) {
    const Step& swap = steps[i];
    if (swap.row->access != isa::Access::CompareSwap) continue;
    for (size_t j = i; j > i - std::min(i, kReach) && steps[j].in.opcode != Opcode::s_barrier &&
                       steps[j].in.opcode != Opcode::s_barrier_wait;
         --j) {
      Step& load = steps[j - 1];
      const bool same_memory = load.row->format == swap.row->format ||
                               (load.row->format == isa::Format::Smem && swap.row->is_vmem());
      if (load.row->access == isa::Access::Load && same_memory && load.row->bytes() == swap.row->bytes())
        load.coherent = true;
    }
  }
}

}  // namespace

Step prepare(const isa::Instruction& instruction, isa::Generation generation) {
  const isa::OpcodeInfo& row = isa::info(instruction.opcode);
  Step step{.row = &row,
            .in = instruction,
            .inputs = isa::reads(instruction, generation),
            .outputs = isa::writes(instruction, generation),
            .generation = generation,
            .indexes = is_relative_move(instruction.opcode)};
  for (unsigned i = 0; i < step.constants.size(); ++i) {
    if (!instruction.src[i].is_none()) step.constants[i] = constant_of(step, i);
  }
  if (keeps_part_of_result(step)) step.inputs.add(instruction.dst, isa::registers(row.dst));
  if (choose_control(step) || choose_cross_lane(step)) return step;
  if (row.is_salu() && !is_scalar_float(row)) {
    step.run = run_scalar_alu;
  } else if (row.is_matrix()) {
    step.run = run_matrix;
  } else if (row.is_valu() || row.is_salu()) {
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
      if (first.code >= isa::sgpr_count(step.generation) && !first.is_vector()) continue;
      const uint32_t declared = first.is_vgpr()   ? descriptor.vgprs
                                : first.is_agpr() ? descriptor.agprs
                                                  : descriptor.sgprs;
      if (first.index() + range.count > declared) return range;
    }
  }
  return {};
}

Program::Program(const std::string& image, const Kernel& kernel) : image_(image), kernel_(kernel) {
  steps_.reserve(std::min<uint64_t>((kernel.code.end - kernel.code.start) / 4 + 1, kStepsToReserve));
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
  const isa::Generation generation = kernel_.chip->generation;
  for (uint64_t address = extent.start; address + 4 <= extent.end;) {
    std::array<uint32_t, isa::kMaxWords> words{};
    const size_t available = std::min<size_t>((extent.end - address) / 4, words.size());
    std::memcpy(words.data(), &image_[address], 4 * available);
    const std::optional<isa::Instruction> instruction =
        isa::decode(std::span(words).first(available), generation);
    Step step = instruction ? prepare(*instruction, generation) : stand_in(refuse_unknown, 0);
    if (undeclared_register(step, kernel_.descriptor).count != 0) {
      step.run = refuse_register;
      step.flow = Flow::Memory;
    }
    step.address = address;
    steps_.push_back(std::move(step));
    // Every format whose first word begins with two ones has a second word.
    address += 4 * (instruction ? isa::size_in_words(*instruction, generation) : words[0] >> 30 == 3 ? 2 : 1);
  }
}

void Program::note_orders(const Code& code) {
  for (Step& step : steps_) {
    step.statement = site_at(code, step.address - kernel_.code.start).statement;
    step.fences = step.statement == heddle::amdgpu::kFencingStatement;
    // Where a cache bit marks every ordered access, the bit alone must say so.
    const bool has_mark = step.row->is_vmem() && kernel_.chip->marks_atomics;
    if (step.row->format >= isa::Format::Ds && !has_mark)
      step.coherent |= step.fences || step.statement == heddle::amdgpu::kRelaxedStatement;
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
                               : isa::to_text(steps_[step].in, kernel_.chip->generation);
  return fmt::format("`{}` at {}{:+#x}", text, kernel_.summary.name,
                     static_cast<int64_t>(address - kernel_.code.start));
}

}  // namespace heddle::sim::amdgpu
