// What a launch adds to the driver's own call, through a driver that does nothing. Exits with 1 if a launch
// and its contract's check take more than the target.
//
//   bench_launch
#include <dlfcn.h>
#include <fmt/format.h>

#include <cstdlib>

#include "heddle/specializing.hpp"
#include "heddle/text.hpp"
#include "runtime/files.hpp"
#include "timing.hpp"

namespace {

using namespace heddle;

constexpr double kMostNanoseconds = 200;
constexpr int kRounds = 100;

template <class Work>
double time_of(Work work) {
  return bench::nanoseconds_of(2000, work, 20);
}

/// As a buffer gives it, so that its type and its size are checked too.
DevicePointer tensor(uint64_t number, Type element) {
  const uint64_t address = (uint64_t{0x7F0} + number) << 36;
  return {address, element, AddressRange{address, address + (uint64_t{1} << 32)}};
}

/// Prints one row, and says whether it meets the target.
template <class... Arguments>
bool measure(const Device& device, double driver, std::string_view name, const Arguments&... arguments) {
  const Graph graph = parse(runtime::read_file(
      fmt::format("{}/examples/kernels/{}.hed", HEDDLE_SOURCE_DIR, name), kMaxSourceBytes));
  const SpecializingKernel specializing(device, graph);
  const LoadedKernel plain = device.load(graph);
  const auto aligned = specializing.variant_for(std::array{Argument(arguments)...});
  const Stream stream;

  const auto launch = [&](const auto& kernel) {
    return time_of([&] { return kernel.launch(stream, arguments...); }) - driver;
  };
  const auto check_and_launch = [&](const LoadedKernel& kernel) {
    return time_of([&] {
             const bool again = kernel.contract().check(arguments...).idempotent;
             kernel.launch(stream, arguments...);
             return again;
           }) -
           driver;
  };
  const auto round = [&] {
    return std::array{launch(plain), check_and_launch(plain), launch(*aligned), check_and_launch(*aligned),
                      launch(specializing)};
  };
  // A shared machine is slow for seconds on end, so the columns take turns.
  auto times = round();
  for (int i = 1; i < kRounds; ++i)
    std::ranges::transform(times, round(), times.begin(), [](double a, double b) { return std::min(a, b); });
  fmt::print("{:8}{:11}", device.target().name, name);
  for (const double time : times) fmt::print("{:13.0f}", time);
  const bool is_met = std::ranges::max(times) < kMostNanoseconds;
  fmt::print("{}\n", is_met ? "" : "  MISSED");
  return is_met;
}

bool measure_all(const Device& device, const char* launcher) {
  const auto call = reinterpret_cast<int (*)()>(dlsym(dlopen(HEDDLE_IDLE_DRIVER, RTLD_LAZY), launcher));
  const double driver = time_of(call);
  const bool saxpy = measure(device, driver, "saxpy", 1 << 20, 2.0F, tensor(0, f32), tensor(1, f32));
  const bool gemm =
      measure(device, driver, "gemm", 4096, 4096, 4096, tensor(0, f16), tensor(1, f16), tensor(2, f16));
  const bool attention = measure(device, driver, "attention", 12, 4096, 0.125F, tensor(0, f16),
                                 tensor(1, f16), tensor(2, f16), tensor(3, f16));
  return saxpy && gemm && attention;
}

}  // namespace

int main() {
  setenv("HEDDLE_HIP_LIBRARY", HEDDLE_IDLE_DRIVER, 1);
  setenv("HEDDLE_CUDA_LIBRARY", HEDDLE_IDLE_DRIVER, 1);
  fmt::print("{:19}{:>13}{:>13}{:>13}{:>13}{:>13}\n", "ns added", "launch", "with check", "aligned",
             "with check", "specialising");
  const bool hip = measure_all(Device::hip(), "hipModuleLaunchKernel");
  const bool cuda = measure_all(Device::cuda(), "cuLaunchKernel");
  return hip && cuda ? 0 : 1;
}
