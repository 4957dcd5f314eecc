#include "amdgpu/select/inputs.hpp"

#include <algorithm>

#include "amdgpu/select/arguments.hpp"
#include "amdgpu/select/select.hpp"
#include "rounding.hpp"

namespace heddle::amdgpu {
namespace {

using isa::Opcode;
using linear::Kind;

bool is_variable(const linear::Symbol& symbol) { return address_type(symbol.space) == u64; }

void describe_memory(const linear::Program& program, KernelInfo& kernel) {
  constexpr uint32_t kSpillAlignment = 16;
  kernel.scratch_bytes = round_up(program.private_bytes, kSpillAlignment);
  kernel.shared_bytes = program.shared_bytes;
  for (const linear::Symbol& symbol : program.symbols) {
    if (is_variable(symbol))
      kernel.variables.push_back({symbol.name, symbol.alignment, symbol.bytes, symbol.contents});
    // What the launch adds begins where the kernel's own ends.
    if (symbol.space == Space::Shared) kernel.shared_bytes = std::max(kernel.shared_bytes, symbol.offset);
  }
}

}  // namespace

uint32_t most_threads(const linear::Program& program) {
  const uint32_t all = program.threads[0] * program.threads[1] * program.threads[2];
  return program.foreign ? program.foreign->most_threads.value_or(all) : all;
}

KernelInfo describe_kernel(const linear::Program& program) {
  KernelInfo kernel = {.name = program.name, .threads = most_threads(program)};
  if (program.foreign && !program.foreign->most_threads) kernel.required_threads = program.threads;
  describe_arguments(program, kernel);
  describe_memory(program, kernel);
  for (const linear::Instruction& instruction : program.instructions) {
    if (instruction.kind == Kind::GroupId) kernel.reads_group[instruction.index] = true;
    if (instruction.kind == Kind::ThreadId && program.threads[instruction.index] > 1)
      kernel.last_thread_axis = std::max(kernel.last_thread_axis, instruction.index);
  }
  return kernel;
}

Inputs::Inputs(const linear::Program& program, const KernelInfo& kernel, Emitter& emitter)
    : program_(program), kernel_(kernel), e_(emitter) {
  std::vector<Value*> received;
  const auto receive = [&](Value& input, Storage bank, uint8_t size, uint32_t preset) {
    input = e_.add({.size = size, .bank = bank, .spillable = false, .preset = static_cast<int16_t>(preset)});
    e_.emit({.kind = Step::Kind::Entry, .dst = input});
    received.push_back(&input);
  };
  receive(thread_ids_, Storage::Vector, 1, 0);
  receive(arguments_address_, Storage::Scalar, 2, 0);
  uint32_t next = user_registers(kernel, e_.chip());
  for (unsigned axis = 0; axis < 3 && group_id_registers(kernel, e_.chip()) != 0; ++axis) {
    if (kernel.reads_group[axis]) receive(group_ids_[axis], Storage::Scalar, 1, next++);
  }
  for (Value* input : received) *input = e_.snapshot(*input);
}

Value Inputs::thread_id(uint32_t axis) {
  constexpr uint32_t kFieldBits = 10;
  const uint32_t count = program_.threads[axis];
  if (count == 1) return constant32(0);
  Value id = thread_ids_;
  if (kernel_.last_thread_axis != 0)
    id = e_.alu(Opcode::v_bfe_u32, id, constant32(kFieldBits * axis), constant32(kFieldBits));
  return with_bits(id, constant32(count - 1).bits);
}

Value Inputs::group_id(uint32_t axis) {
  if (e_.chip().group_ids != GroupIds::InTrapRegisters) return with_bits(group_ids_[axis], 31);
  if (axis == 0) return with_bits(e_.alu(Opcode::s_mov_b32, fixed(isa::ttmp(9))), 31);
  const Value y_and_z = fixed(isa::ttmp(7));
  return with_bits(axis == 1 ? e_.alu(Opcode::s_and_b32, y_and_z, constant32(0xffff))
                             : e_.alu(Opcode::s_lshr_b32, y_and_z, constant32(16)),
                   16);
}

Value Inputs::address_of(uint32_t symbol) {
  if (!is_variable(program_.symbols[symbol])) return constant32(program_.symbols[symbol].offset);
  const auto variable =
      std::count_if(program_.symbols.begin(), program_.symbols.begin() + symbol, is_variable);
  const Value address = e_.fresh(Storage::Scalar, 2);
  e_.emit({.opcode = Opcode::s_getpc_b64, .immediate = static_cast<int32_t>(variable), .dst = address});
  return address;
}

}  // namespace heddle::amdgpu
