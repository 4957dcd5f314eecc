#include "amdgpu/virtual.hpp"

namespace heddle::amdgpu {

void insert_steps(VirtualProgram& program, std::span<const NewStep> added) {
  std::vector<Step>& steps = program.steps;
  size_t from = steps.size(), to = from + added.size();
  steps.resize(to);
  for (auto next = added.rbegin(); next != added.rend(); ++next) {
    while (from > next->before) steps[--to] = steps[--from];
    steps[--to] = next->step;
  }
}

}  // namespace heddle::amdgpu
