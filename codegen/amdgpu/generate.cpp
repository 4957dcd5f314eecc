#include "amdgpu/generate.hpp"

#include <fmt/format.h>

#include "amdgpu/code_object.hpp"
#include "amdgpu/kernel.hpp"
#include "amdgpu/lower.hpp"
#include "amdgpu/pressure.hpp"
#include "amdgpu/schedule/schedule.hpp"
#include "amdgpu/select/select.hpp"
#include "builder/names.hpp"

namespace heddle::amdgpu {
namespace {

void check_memory(const linear::Program& program, const Chip& chip) {
  constexpr uint64_t kMostVariableBytes = 1 << 30;  // the code reaches them by offsets of 32 bits
  for (const linear::Instruction& instruction : program.instructions) {
    if (instruction.kind != linear::Kind::Address) continue;
    const linear::Symbol& symbol = program.symbols[instruction.index];
    if (!symbol.is_external || symbol.space == Space::Shared) continue;
    throw Error(
        {program.file, instruction.place.line, instruction.place.column},
        fmt::format("cannot carry the variable '{}' over to {}: it is defined elsewhere, or holds addresses",
                    symbol.name, chip.name));
  }
  uint64_t bytes = 0;
  for (const linear::Symbol& symbol : program.symbols)
    bytes += std::min(symbol.bytes, kMostVariableBytes) + symbol.alignment;
  if (bytes > kMostVariableBytes)
    throw Error({program.file},
                fmt::format("the module variables of kernel '{}' take more than 1 GiB", program.name));
  if (program.private_bytes > chip.max_scratch_bytes) {
    throw Error({program.file},
                fmt::format("kernel '{}' has {} bytes of private memory for each thread, and {} allows {}",
                            program.name, program.private_bytes, chip.name, chip.max_scratch_bytes));
  }
}

MachineKernel compile_for(const linear::Program& program, const Target& target, Validation validation) {
  const Chip& chip = chip_named(target.name);
  return compile_to_machine(program, chip, register_budget(chip, most_threads(program)), validation);
}

}  // namespace

MachineKernel compile_to_machine(const linear::Program& program, const Chip& chip,
                                 const RegisterBudget& budget, Validation validation) {
  check_memory(program, chip);
  VirtualProgram selected = select_instructions(program, chip);
  remove_dead_code(selected);
  merge_accesses(selected);
  fold_dpp_moves(selected);
  pack_pairs(selected);
  clear_guarded_results(selected);  // last, since it must see which steps read other lanes
  std::optional<Allocation> allocation = allocate_registers(selected, budget);
  if (!allocation || allocation->stack_words >
                         budget.accumulators + (chip.max_scratch_bytes - selected.kernel.scratch_bytes) / 4) {
    throw Error({program.file},
                fmt::format("kernel '{}' keeps more values at once than {} can hold, even in scratch "
                            "memory; use smaller tiles or unroll less",
                            program.name, chip.name));
  }
  if (validation == Validation::On) validate_allocation(selected, *allocation, budget);
  schedule(selected, *allocation, chip, budget);
  if (validation == Validation::On) validate_allocation(selected, *allocation, budget);
  Program machine = lower_to_machine(selected, *allocation, budget);
  insert_waits(machine);
  if (chip.is_rdna()) {
    insert_alu_waits(machine);
  } else {
    insert_hazard_padding(machine);  // after the waits, which count as wait states and end clauses
  }
  resolve_branches(machine);
  if (!selected.kernel.variables.empty()) resolve_variables(machine, selected.kernel);
  return {std::move(machine), std::move(selected.kernel)};
}

Code to_code(const MachineKernel& kernel) {
  const Chip& chip = *kernel.program.chip;
  Encoded encoded = encode(kernel.program);
  return {
      .bytes = write_code_object(kernel.info, chip, encoded.words),
      .entry = kernel.info.name,
      .resources = {.vector_registers = unified_registers(kernel.info),
                    .scalar_registers = kernel.info.scalar_registers + chip.hidden_scalar_registers,
                    .spilled_bytes = 4 * (kernel.info.spilled_vectors - kernel.info.accumulation_registers),
                    .shared_bytes = kernel.info.shared_bytes},
      .origins = std::move(encoded.origins)};
}

Code generate(const linear::Program& program, const Target& target, Validation validation) {
  Code code = to_code(compile_for(program, target, validation));
  code.source_file = program.file;
  code.is_imported = program.foreign.has_value();
  return code;
}

std::string assembly(const linear::Program& program, const Target& target) {
  if (!builder::is_symbol(program.name))
    throw Error({program.file}, fmt::format("'{}' cannot name a kernel in assembly", program.name));
  const MachineKernel kernel = compile_for(program, target, Validation::On);
  return print_assembly(kernel.program, kernel.info);
}

Listing listing(const linear::Program& program, const Target& target) {
  const MachineKernel kernel = compile_for(program, target, Validation::Off);
  return list_body(kernel.program, kernel.info);
}

}  // namespace heddle::amdgpu
