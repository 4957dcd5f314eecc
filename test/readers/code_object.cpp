#include "readers.hpp"
#include "sim/amdgpu/program.hpp"

namespace heddle::test {

void read_code_object(std::string_view bytes) {
  const sim::amdgpu::CodeObject object = sim::amdgpu::read_code_object(bytes, "");
  for (const sim::amdgpu::Kernel& kernel : object.kernels) {
    const sim::amdgpu::Program program(object.image, kernel);
    // Any instruction may be quoted in a report.
    for (uint32_t step = 0; step < program.steps().size(); ++step) program.describe(step);
  }
}

}  // namespace heddle::test
