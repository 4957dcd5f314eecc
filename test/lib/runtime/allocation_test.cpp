// A launch is quick because it allocates nothing. This program's `operator new` counts, to show that.
#include <cstdlib>
#include <new>

#include "heddle/specializing.hpp"
#include "lib/runtime/stand_ins.hpp"
#include "support/kernels.hpp"

namespace {

thread_local size_t allocations = 0;

}  // namespace

void* operator new(size_t bytes) {
  ++allocations;
  void* memory = std::malloc(std::max<size_t>(bytes, 1));
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }

namespace heddle::test {

TEST_CASE("once its variant is compiled, a launch on a GPU allocates nothing") {
  const Driver driver = GENERATE(as<Driver>{}, kHip, kCuda);
  const Setting setting(driver.variable, HEDDLE_IDLE_DRIVER);
  const SpecializingKernel gemm(driver.open(0), example("gemm"), {.values = {"k"}});
  const auto allocations_of_launch = [&] {
    const size_t before = allocations;
    gemm.launch({}, 100, 200, 300, DevicePointer{1 << 20}, DevicePointer{2 << 20}, DevicePointer{3 << 20});
    return allocations - before;
  };
  CHECK(allocations_of_launch() > 0);
  CHECK(allocations_of_launch() == 0);
}

}  // namespace heddle::test
