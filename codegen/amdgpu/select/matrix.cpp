#include "amdgpu/select/matrix.hpp"

#include <algorithm>

#include "heddle/error.hpp"
#include "matrix_instructions.hpp"

namespace heddle::amdgpu {
namespace {

using isa::Opcode;

Opcode opcode_of(const MatrixInstruction& instruction) {
  for (const Opcode opcode : {Opcode::v_mfma_f32_16x16x16_f16, Opcode::v_mfma_f32_16x16x16_bf16,
                              Opcode::v_mfma_i32_16x16x32_i8, Opcode::v_mfma_f32_16x16x4_f32}) {
    if (isa::info(opcode).name == instruction.mnemonic) return opcode;
  }
  throw InternalError("the kernel was lowered for the matrix instructions of another target");
}

}  // namespace

// The accumulator is updated in place, because the hardware then forwards it without wait states.
Value multiply_matrices(Emitter& e, MatrixOp op, std::span<const Value> operands, bool in_place) {
  Step step = {.opcode = opcode_of(describe(op))};
  const unsigned words = isa::registers(isa::info(step.opcode).src[0]);
  const std::span<const Value> c = operands.subspan(2 * words);
  step.src[0] = e.gather(operands.first(words));
  step.src[1] = e.gather(operands.subspan(words, words));
  if (std::ranges::all_of(c, [](const Value& value) { return value.is(0); })) {
    step.src[2] = constant32(0);
    step.dst = e.fresh(Storage::Vector, c.size());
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
