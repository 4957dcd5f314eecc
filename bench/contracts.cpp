// The time of a contract's check, beside a hand-written overlap test of the same kernel, and of its
// derivation.
//
//   bench_contracts examples [MODULE.ptx...]
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <functional>

#include "contract/plan.hpp"
#include "heddle/import.hpp"
#include "heddle/text.hpp"
#include "runtime/files.hpp"
#include "timing.hpp"

namespace {

using namespace heddle;
using bench::nanoseconds_of;

constexpr uint64_t kFirstAddress = uint64_t{0x7F} << 40;

/// The scalars and then the addresses, as a programmer has them at hand.
using Numbers = std::span<const int64_t>;

bool apart(int64_t a, int64_t a_bytes, int64_t b, int64_t b_bytes) {
  return a + a_bytes <= b || b + b_bytes <= a;
}

struct Case {
  std::string file;
  std::function<std::vector<int64_t>(int64_t size)> scalars;  // the integers, in order
  bool (*by_hand)(Numbers) = nullptr;                         // compares whole tensors, and minds no overflow
};

std::vector<Case> cases() {
  using Scalars = std::vector<int64_t>;
  const auto all = [](size_t count) { return [count](int64_t size) { return Scalars(count, size); }; };
  std::vector<Case> list{
      {"kernels/scale", all(1), [](Numbers v) { return apart(v[1], 4 * v[0], v[2], 4 * v[0]); }},
      {"kernels/move", [](int64_t size) { return Scalars{4 * size, size, 0, 2 * size}; },
       [](Numbers v) { return apart(v[2], v[1], v[3], v[1]); }},
      {"kernels/jacobi", all(2),
       [](Numbers v) { return apart(v[2], 4 * v[0] * v[1], v[3], 4 * v[0] * v[1]); }},
      {"kernels/quantize", [](int64_t size) { return Scalars{size, size, 2 * size, 4 * size + 2}; },
       [](Numbers v) { return apart(v[4], 2 * v[0] * v[2], v[5], v[0] * v[3]); }},
      {"kernels/gemm", all(3),
       [](Numbers v) {
         return apart(v[3], 2 * v[0] * v[2], v[5], 2 * v[0] * v[1]) &&
                apart(v[4], 2 * v[2] * v[1], v[5], 2 * v[0] * v[1]);
       }},
      {"kernels/spmv", all(3), [](Numbers v) {
         return apart(v[3], 4 * v[0] + 4, v[7], 8 * v[0]) && apart(v[4], 4 * v[2], v[7], 8 * v[0]) &&
                apart(v[5], 8 * v[2], v[7], 8 * v[0]) && apart(v[6], 8 * v[1], v[7], 8 * v[0]);
       }}};
  for (const char* name : {"attention", "blur", "fill", "histogram", "linear", "matvec", "red_black", "saxpy",
                           "softmax", "transpose", "tree_sum"})
    list.push_back({fmt::format("kernels/{}", name), all(3)});
  for (const char* name : {"divergence", "gameoflife", "gaussblur", "gradient", "lapgsrb", "laplacian",
                           "tricubic", "uxx1", "wave13pt", "whispering"})
    list.push_back({fmt::format("stencils/{}", name), all(3)});
  return list;
}

struct Launch {
  std::vector<Argument> arguments;
  std::vector<int64_t> numbers;
};

/// Each tensor begins `spacing` bytes after the last.
Launch launch_of(const Graph& graph, const std::vector<int64_t>& scalars, uint64_t spacing) {
  Launch launch;
  auto scalar = scalars.begin();
  uint64_t address = kFirstAddress;
  for (const Parameter& parameter : graph.parameters) {
    if (is_float(parameter.type)) {
      launch.arguments.emplace_back(Scalar::of_float(parameter.type, 1));
    } else if (parameter.tensor) {
      launch.numbers.push_back(static_cast<int64_t>(address += spacing));
      launch.arguments.emplace_back(DevicePointer{address});
    } else {
      launch.numbers.push_back(*scalar++);
      launch.arguments.emplace_back(Scalar::of_integer(parameter.type, launch.numbers.back()));
    }
  }
  return launch;
}

void summarize(std::string_view what, std::vector<double> times) {
  std::ranges::sort(times);
  fmt::print("{}: median {:.0f} ns, worst {:.0f} ns\n", what, times[times.size() / 2], times.back());
}

/// Every integer is 16, and each pointer has an allocation of its own.
void time_module(const std::string& path) {
  const PtxModule module(runtime::read_file(path, kMaxSourceBytes), path);
  std::vector<double> times;
  for (const PtxModule::Entry& entry : module.kernels()) {
    const Graph graph = module.import(entry);
    std::vector<std::byte> bytes;
    std::vector<AddressRange> allocations;
    for (const Parameter& parameter : graph.parameters) {
      const uint64_t value = parameter.tensor ? kFirstAddress + (allocations.size() << 36) : 16;
      if (parameter.tensor) allocations.push_back({value, value + (1 << 30)});
      bytes.resize(std::max<size_t>(bytes.size(), parameter.offset + sizeof value));
      std::memcpy(&bytes[parameter.offset], &value, size_of(parameter.type));
    }
    const Contract contract(graph);
    const LaunchView launch{{}, bytes, {64, 1, 1}, {std::min(graph.threads[0], 128U), 1, 1}, allocations};
    times.push_back(nanoseconds_of(500, [&] { return contract.check(launch); }));
  }
  summarize(fmt::format("{}, {} kernels", path, times.size()), times);
}

}  // namespace

int main(int argc, char** argv) {
  const std::string folder = argc > 1 ? argv[1] : "examples";
  fmt::print("{:<22}{:>10}{:>10}{:>10}{:>10}{:>10}{:>8}{:>11}\n", "ns", "small", "large", "meeting", "saved",
             "by hand", "ratio", "derive us");
  std::vector<double> times;
  for (const Case& example : cases()) {
    Graph graph = parse(runtime::read_file(fmt::format("{}/{}.hed", folder, example.file), kMaxSourceBytes));
    simplify(graph);
    const double derivation = nanoseconds_of(10, [&] { return contract::derive(graph); });
    const Contract contract(graph);
    const auto time_of = [&](const Launch& launch) {
      return times.emplace_back(
          nanoseconds_of(2000, [&] { return contract.check({.arguments = launch.arguments}); }));
    };
    const Launch large = launch_of(graph, example.scalars(1024), uint64_t{1} << 36);
    const Launch meeting = launch_of(graph, example.scalars(1024), 2048);
    const double small_time = time_of(launch_of(graph, example.scalars(8), uint64_t{1} << 36));
    const double large_time = time_of(large);
    const double meeting_time = time_of(meeting);
    const double saved_time =
        nanoseconds_of(20, [&] { return contract.count(Bytes::ToSave, {.arguments = meeting.arguments}); });
    std::string peer = fmt::format("{:18}", "");
    if (example.by_hand != nullptr) {
      const double by_hand = nanoseconds_of(20'000, [&] { return example.by_hand(large.numbers); });
      peer = fmt::format("{:10.1f}{:8.1f}", by_hand, large_time / by_hand);
    }
    fmt::print("{:<22}{:10.0f}{:10.0f}{:10.0f}{:10.0f}{}{:11.0f}\n", example.file, small_time, large_time,
               meeting_time, saved_time, peer, derivation / 1000);
  }
  summarize("examples", times);
  for (int i = 2; i < argc; ++i) time_module(argv[i]);
}
