// Whether memory stays flat while kernels are compiled, loaded, launched and unloaded, through HIP and
// through CUDA. Each cycle has a kernel of its own, so that a cache would show. Exits with 1 if memory grows.
//
//   bench_cycles [CYCLES]
#include <fmt/format.h>
#include <malloc.h>
#include <unistd.h>

#include <fstream>
#include <string>

#include "heddle/device.hpp"
#include "heddle/text.hpp"

namespace {

using namespace heddle;

constexpr int kUsualCycles = 100'000;
constexpr int kWarmUpCycles = 1000;
// A leak of malloc's smallest block in every 40th cycle passes the first, in the usual number of cycles.
constexpr int64_t kMostHeapGrowth = 64 << 10;
constexpr int64_t kMostResidentGrowth = 1 << 20;

struct Usage {
  int64_t heap = 0;
  int64_t resident = 0;
};

Usage usage() {
  int64_t pages = 0, resident_pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> resident_pages;
  const struct mallinfo2 heap = mallinfo2();
  return {static_cast<int64_t>(heap.uordblks + heap.hblkhd), resident_pages * sysconf(_SC_PAGESIZE)};
}

void cycle(const Device& device, int number) {
  const std::string text = fmt::format(
      "kernel add{0}(n: i32, x: i32[n]) grid(1) threads(64) {{ if thread.x < n {{ x[thread.x] += {0} }} }}",
      number);
  const Stream stream = device.create_stream();
  const DeviceBuffer x = device.upload(std::vector{1, 2});
  device.load(parse(text)).launch(stream, 2, x);
  if (x.download<int>() != std::vector{number + 1, number + 2})
    throw InternalError(fmt::format("cycle {} has a wrong result", number));
}

bool stays_flat(Device (*open)(int), int cycles) {
  std::optional<Device> device;
  try {
    device = open(0);
  } catch (const Error& error) {
    fmt::print("SKIPPED: {}\n", error.what());
    return true;
  }
  for (int i = 0; i < kWarmUpCycles; ++i) cycle(*device, i);
  const Usage before = usage();
  for (int i = 0; i < cycles; ++i) cycle(*device, kWarmUpCycles + i);
  const Usage after = usage();
  const bool is_flat =
      after.heap - before.heap <= kMostHeapGrowth && after.resident - before.resident <= kMostResidentGrowth;
  fmt::print("{:20}{:8}{:13}{:8}{:17}{:8}{}\n", device->name(), cycles, before.heap >> 10, after.heap >> 10,
             before.resident >> 10, after.resident >> 10, is_flat ? "" : "  MISSED");
  return is_flat;
}

}  // namespace

int main(int argc, char** argv) try {
  const int cycles = argc > 1 ? std::stoi(argv[1]) : kUsualCycles;
  fmt::print("{:20}{:>8}{:>13}{:>8}{:>17}{:>8}\n", "KiB", "cycles", "heap before", "after", "resident before",
             "after");
  const bool hip = stays_flat(Device::hip, cycles);
  const bool cuda = stays_flat(Device::cuda, cycles);
  return hip && cuda ? 0 : 1;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
