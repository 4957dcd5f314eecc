#include "amdgpu/select/matrix.hpp"

#include <algorithm>

#include "heddle/error.hpp"
#include "matrix_instructions.hpp"

namespace heddle::amdgpu {
namespace {

using isa::Opcode;

/// The opcode that each MatrixOp's mnemonic names.
std::vector<Opcode> find_opcodes() {
  const std::span<const MatrixInstruction> instructions = matrix_instructions();
  std::vector<Opcode> opcodes(instructions.size(), Opcode::s_nop);
  for (size_t row = 0; row < isa::kOpcodeCount; ++row) {
    const isa::OpcodeInfo& info = isa::kOpcodes[row];
    for (size_t i = 0; info.is_mfma() && i < instructions.size(); ++i) {
      if (instructions[i].mnemonic == info.name) opcodes[i] = static_cast<Opcode>(row);
    }
  }
  return opcodes;
}

Opcode opcode_of(const MatrixInstruction& instruction) {
  static const std::vector<Opcode> opcodes = find_opcodes();
  const Opcode opcode = opcodes[static_cast<size_t>(instruction.op)];
  if (opcode == Opcode::s_nop)
    throw InternalError("the kernel was lowered for the matrix instructions of another target");
  return opcode;
}

}  // namespace

// The accumulator is updated in place, because the hardware then forwards it without wait states.
Value multiply_matrices(Emitter& e, MatrixOp op, std::span<const Value> operands, bool in_place) {
  const MatrixInstruction& instruction = describe(op);
  Step step = {.opcode = opcode_of(instruction)};
  const std::span<const Value> a = operands.first(instruction.a.words());
  const std::span<const Value> b = operands.subspan(a.size(), instruction.b.words());
  const std::span<const Value> c = operands.subspan(a.size() + b.size());
  step.src[0] = e.gather(a);
  step.src[1] = e.gather(b);
  if (std::ranges::all_of(c, [](const Value& value) { return value.is(0); })) {
    step.src[2] = constant32(0);
    step.dst = e.fresh(Storage::Vector, c.size() * c[0].size);
  } else {
    step.dst = step.src[2] = e.gather(c);
    if (!in_place || !e.is_variable(step.dst)) {
      step.dst = e.fresh(Storage::Vector, step.dst.size);
      e.copy(step.dst, step.src[2]);
      step.src[2] = step.dst;
    }
  }
  e.emit(step);
  return step.dst;
}

}  // namespace heddle::amdgpu
