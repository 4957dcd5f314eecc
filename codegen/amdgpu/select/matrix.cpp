#include "amdgpu/select/matrix.hpp"

#include <algorithm>

#include "matrix_instructions.hpp"

namespace heddle::amdgpu {
namespace {

using isa::Opcode;

constexpr int kFormatBits = 3;
constexpr uint64_t kScaleOfOne = 127;

/// The opcode that each MatrixOp's mnemonic names on its targets.
std::vector<Opcode> find_opcodes() {
  const std::span<const MatrixInstruction> instructions = matrix_instructions();
  std::vector<Opcode> opcodes(instructions.size(), Opcode::s_nop);
  for (size_t row = 0; row < isa::kOpcodeCount; ++row) {
    const isa::OpcodeInfo& info = isa::kOpcodes[row];
    for (size_t i = 0; info.is_matrix() && i < instructions.size(); ++i) {
      if (instructions[i].mnemonic == info.name) opcodes[i] = static_cast<Opcode>(row);
    }
  }
  return opcodes;
}

Opcode opcode_of(MatrixOp op) {
  static const std::vector<Opcode> opcodes = find_opcodes();
  return opcodes[static_cast<size_t>(op)];
}

int32_t format_of(Type type) {
  constexpr std::array kInOrder{f8e4m3, f8e5m2, f6e2m3, f6e3m2, f4e2m1};  // of isa::MatrixFormat
  return static_cast<int32_t>(std::ranges::find(kInOrder, type) - kInOrder.begin());
}

}  // namespace

bool MatrixSelector::has(MatrixOp op) const { return describe(op).is_on(e_.chip().name); }

// A factor serves a row or a column of instructions, and they share its tuple. The allocator then has the
// loads write straight to that.
Value MatrixSelector::gather(std::span<const Value> words) {
  constexpr size_t kMostKept = 32;
  const auto same = [](const Value& a, const Value& b) { return a.same(b); };
  for (const Gathered& known : gathered_) {
    if (known.tuple.size == words.size() && std::equal(words.begin(), words.end(), known.words.begin(), same))
      return known.tuple;
  }
  const Value tuple = e_.gather(words);
  const auto may_change = [this](const Value& word) { return e_.is_variable(word); };
  if (!tuple.overlaps(words[0]) && tuple.size == words.size() && std::ranges::none_of(words, may_change)) {
    if (gathered_.size() == kMostKept) gathered_.erase(gathered_.begin(), gathered_.begin() + kMostKept / 2);
    std::ranges::copy(words, gathered_.emplace_back(Gathered{.tuple = tuple}).words.begin());
  }
  return tuple;
}

// The accumulator is updated in place, because the hardware then forwards it without wait states.
Value MatrixSelector::multiply(MatrixOp op, std::span<const Value> operands, bool in_place) {
  const MatrixInstruction& instruction = describe(op);
  std::span<const Value> a = operands.first(instruction.a.words());
  std::span<const Value> b = operands.subspan(a.size(), instruction.b.words());
  const std::span<const Value> c = operands.subspan(a.size() + b.size());
  Step step = {.opcode = opcode_of(op)};
  if (instruction.a.is_scaled()) {
    step.immediate = format_of(instruction.a.type) | format_of(instruction.b.type) << kFormatBits;
    if (a.back().is(kScaleOfOne) && b.back().is(kScaleOfOne)) {
      step.opcode = Opcode::v_mfma_f32_16x16x128_f8f6f4;
      a = a.first(a.size() - 1);
      b = b.first(b.size() - 1);
    }
  }
  step.src[0] = gather(a);
  step.src[1] = gather(b);
  if (isa::info(step.opcode).has(isa::kChoosesSigns)) {
    step.src[0].negated = instruction.a.type != u4;
    step.src[1].negated = instruction.b.type != u4;
  }
  if (std::ranges::all_of(c, [](const Value& value) { return value.is(0); })) {
    step.src[2] = constant32(0);
    step.dst = e_.fresh(Storage::Vector, c.size() * c[0].size);
  } else {
    step.dst = step.src[2] = e_.gather(c);
    if (!in_place || !e_.is_variable(step.dst)) step.dst = step.src[2] = e_.snapshot(step.dst);
  }
  e_.emit(step);
  return step.dst;
}

void complete_product(isa::Instruction& instruction, const Step& step) {
  instruction.immediate = 0;
  instruction.cbsz = step.immediate % (1 << kFormatBits);
  instruction.blgp = step.immediate >> kFormatBits;
  for (unsigned i = 0; i < 2 && isa::info(step.opcode).has(isa::kScaled); ++i)
    instruction.src[3 + i] = instruction.src[i] + (step.src[i].size - 1);
}

}  // namespace heddle::amdgpu
