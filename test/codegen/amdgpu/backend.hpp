// The AMDGPU back end with its stages in reach of a test.
#pragma once

#include <optional>

#include "amdgpu/kernel.hpp"
#include "heddle/compile.hpp"
#include "support/catch.hpp"
#include "support/kernels.hpp"

namespace heddle::test {

inline const Target& gfx942() { return Target::named("gfx942"); }

inline linear::Program linear_program(Graph graph) {
  lower(graph, gfx942());
  return linear::linearize(graph);
}

/// With the register allocation validated. A small budget makes small kernels spill.
inline amdgpu::MachineKernel machine_kernel(const Graph& graph,
                                            std::optional<amdgpu::RegisterBudget> budget = {}) {
  return amdgpu::compile_to_machine(
      linear_program(graph), amdgpu::kGfx942,
      budget.value_or(amdgpu::register_budget(amdgpu::kGfx942, graph.thread_count())),
      amdgpu::Validation::On);
}

inline Outcome simulate(const Graph& graph, const amdgpu::MachineKernel& machine, const Inputs& inputs) {
  Kernel kernel = compile(graph, gfx942());
  kernel.code = amdgpu::to_code(machine, amdgpu::kGfx942);
  const Device device = Device::simulator(gfx942());
  return runtime::run(device, device.load(kernel), inputs);
}

}  // namespace heddle::test
