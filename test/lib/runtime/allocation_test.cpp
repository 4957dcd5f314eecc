// What the library does with the host's memory. This program's `operator new` counts, and fails on request.
#include <fmt/format.h>
#include <malloc.h>

#include <atomic>
#include <cstdlib>
#include <new>

#include "heddle/specializing.hpp"
#include "lib/runtime/stand_ins.hpp"
#include "support/kernels.hpp"

namespace {

thread_local size_t allocations = 0;
thread_local size_t failing_allocation = 0;  // its number; 0 for none
std::atomic<int64_t> live_blocks = 0;
std::atomic<int64_t> live_bytes = 0;

void count(void* memory, int64_t sign) {
  live_blocks.fetch_add(sign, std::memory_order_relaxed);
  live_bytes.fetch_add(sign * static_cast<int64_t>(malloc_usable_size(memory)), std::memory_order_relaxed);
}

}  // namespace

void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  void* memory = ++allocations == failing_allocation ? nullptr : std::malloc(std::max<size_t>(bytes, 1));
  if (memory != nullptr) count(memory, 1);
  return memory;
}
void* operator new(size_t bytes) {
  void* memory = operator new(bytes, std::nothrow);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
void operator delete(void* memory) noexcept {
  if (memory != nullptr) count(memory, -1);
  std::free(memory);
}
void operator delete(void* memory, size_t /*bytes*/) noexcept { operator delete(memory); }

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

// `./dev bench cycles` does the same 100,000 times, and watches the whole process.
TEST_CASE("cycles of compiling, loading, launching and unloading keep no memory") {
  const auto check = [](const Device& device) {
    INFO(device.name());
    const Stream stream = device.create_stream();
    int wrong = 0;
    const auto cycles = [&](int first, int end) {
      for (int i = first; i < end; ++i) {
        const DeviceBuffer x = device.upload(std::vector{1});
        device.load(parse(fmt::format("kernel k{0}(x: i32[1]) grid(1) threads(1) {{ x[0] += {0} }}", i)))
            .launch(stream, x);
        wrong += x.download<int>()[0] != i + 1;
      }
    };
    cycles(0, 10);
    const int64_t blocks = live_blocks, bytes = live_bytes;
    cycles(10, 310);
    const int64_t more_blocks = live_blocks - blocks, more_bytes = live_bytes - bytes;
    CHECK(more_blocks == 0);
    CHECK(more_bytes < 300);  // malloc may round a block up differently
    CHECK(wrong == 0);
  };
  check(Device::reference());
  for (const Target& target : Target::all()) check(Device::simulator(target));
  on_each_driver(check);
}

TEST_CASE("whichever allocation of the host's fails, bad_alloc comes out, and nothing leaks") {
  const Driver driver = GENERATE(as<Driver>{}, kHip, kCuda);
  const Setting setting(driver.variable, HEDDLE_IDLE_DRIVER);
  const auto cycle = [&] {
    const Device device = driver.open(0);
    const DeviceBuffer x = device.upload(std::vector(4, 1.0F));
    device.load(parse("kernel k(n: i32, x: f32[n]) grid(n) threads(1) { x[group.x] *= 2 }"))
        .launch(device.create_stream(), 4, x);
  };
  const auto live_objects =
      Driver{driver.variable, HEDDLE_IDLE_DRIVER}.find<size_t()>("stand_in_live_objects");
  const size_t objects = live_objects();
  cycle();  // builds the tables that last
  const size_t first = allocations;
  cycle();
  const size_t all = allocations - first;
  size_t failures = 0;
  for (size_t i = 1; i <= all; ++i) {
    const int64_t blocks = live_blocks;
    failing_allocation = allocations + i;
    try {
      cycle();
    } catch (const std::bad_alloc&) {
      ++failures;
    }
    failing_allocation = 0;
    if (live_blocks != blocks || live_objects() != objects)
      FAIL("allocation " << i << " of " << all << " leaks");
  }
  CHECK(failures > all / 2);  // a sort goes on without its buffer
}

}  // namespace heddle::test
