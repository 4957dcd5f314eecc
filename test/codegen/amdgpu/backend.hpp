// The AMDGPU back end with its stages in reach of a test.
#pragma once

#include <optional>

#include "amdgpu/kernel.hpp"
#include "heddle/compile.hpp"
#include "support/catch.hpp"
#include "support/kernels.hpp"

namespace heddle::test {

inline const Target& gfx942() { return Target::named("gfx942"); }
inline const amdgpu::Chip& chip_of(const Target& target) { return amdgpu::chip_named(target.name); }

/// Runs the test case once for each AMD target.
#define HEDDLE_FOR_EACH_CHIP(target)                                         \
  const Target& target = *GENERATE(from_range(heddle::test::amd_targets())); \
  INFO((target).name)

inline linear::Program linear_program(Graph graph, const Target& target = gfx942()) {
  lower(graph, target);
  return linear::linearize(graph);
}

/// With the register allocation validated. A small budget makes small kernels spill.
inline amdgpu::MachineKernel machine_kernel(const Graph& graph, const Target& target = gfx942(),
                                            std::optional<amdgpu::RegisterBudget> budget = {}) {
  const amdgpu::Chip& chip = chip_of(target);
  if (budget && chip.is_rdna()) budget->accumulators = 0;
  return amdgpu::compile_to_machine(linear_program(graph, target), chip,
                                    budget.value_or(amdgpu::register_budget(chip, graph.thread_count())),
                                    amdgpu::Validation::On);
}

inline Outcome simulate(const Graph& graph, const amdgpu::MachineKernel& machine, const Inputs& inputs) {
  const Target& target = Target::named(machine.program.chip->name);
  Kernel kernel = compile(graph, target);
  kernel.code = amdgpu::to_code(machine);
  const Device device = Device::simulator(target);
  return runtime::run(device, device.load(kernel), inputs);
}

}  // namespace heddle::test
