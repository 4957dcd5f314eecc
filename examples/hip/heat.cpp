// usage: heat [DEVICE]
// One implicit step of the heat equation, by Jacobi sweeps. The program owns its memory, its stream and its
// graph. Heddle builds the kernels, once the grid's width and the time step are known.
#include <algorithm>
#include <cmath>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

#include "gpu.hpp"

namespace {

constexpr int kRows = 20;
constexpr int kColumns = 50;
constexpr float kRate = 0.5;  // the diffusivity, times the time step, over the square of the spacing
constexpr float kTolerance = 1e-4;
constexpr int kSweepsInGraph = 4;
constexpr int kMostSweeps = 100;

void check(hipError_t status) {
  if (status != hipSuccess) throw std::runtime_error(hipGetErrorString(status));
}

/// From C++, with the width and the coefficients as constants.
heddle::Graph sweep_kernel(int columns, float rate) {
  heddle::Builder k("sweep");
  auto rows = k.scalar("rows", heddle::i32);
  auto before = k.tensor("before", heddle::f32, {rows, columns});
  auto from = k.tensor("from", heddle::f32, {rows, columns});
  auto to = k.tensor("to", heddle::f32, {rows, columns});
  k.grid(rows - 2, (columns + 63) / 64).threads(64);
  auto i = k.group().x + 1;
  auto j = k.group().y * 64 + k.thread().x + 1;
  k.when(j < columns - 1, [&] {
    auto around = from[{i - 1, j}] + from[{i + 1, j}] + from[{i, j - 1}] + from[{i, j + 1}];
    to[{i, j}] = (before[{i, j}] + rate * around) * (1 / (1 + 4 * rate));
  });
  return k.finish();
}

/// From text.
constexpr const char* kChange = R"(
kernel change<W = 64>(rows: i32, a: f32[rows, W], b: f32[rows, W], most: f32[rows]) grid(rows) threads(64) {
  let largest = reduce_max(abs(a[group.x, 0 +: W] - b[group.x, 0 +: W]))
  if thread.x == 0 { most[group.x] = largest }
})";

float* to_device(const std::vector<float>& values, hipStream_t stream) {
  void* memory = nullptr;
  check(hipMalloc(&memory, values.size() * sizeof(float)));
  check(hipMemcpyAsync(memory, values.data(), values.size() * sizeof(float), hipMemcpyHostToDevice, stream));
  return static_cast<float*>(memory);
}

std::vector<float> to_host(const float* memory, size_t count, hipStream_t stream) {
  std::vector<float> values(count);
  check(hipMemcpyAsync(values.data(), memory, count * sizeof(float), hipMemcpyDeviceToHost, stream));
  check(hipStreamSynchronize(stream));
  return values;
}

/// The contract says, from the arguments alone, what it would take to run a launch again after a preemption.
void report(const char* what, const heddle::Contract& contract,
            const std::vector<heddle::Argument>& arguments) {
  const heddle::LaunchView launch{.arguments = arguments};
  if (contract.check(launch).idempotent) {
    std::cout << what << " may simply be run again\n";
  } else {
    std::cout << what << " needs " << contract.count(heddle::Bytes::ToSave, launch).value()
              << " bytes saved\n";
  }
}

float residual_on_host(const std::vector<float>& before, const std::vector<float>& after) {
  float most = 0;
  for (int i = 1; i < kRows - 1; ++i) {
    for (int at = i * kColumns + 1; at < (i + 1) * kColumns - 1; ++at) {
      const float around = after[at - kColumns] + after[at + kColumns] + after[at - 1] + after[at + 1];
      const float residual = std::abs((1 + 4 * kRate) * after[at] - kRate * around - before[at]);
      if (std::isnan(residual) || residual > most) most = residual;
    }
  }
  return most;
}

}  // namespace

int main(int argc, char** argv) try {
  const int ordinal = argc > 1 ? std::stoi(argv[1]) : 0;
  const heddle::Device device = open_device(ordinal);  // throws, and says why, if there is none
  const auto sweep = device.load(sweep_kernel(kColumns, kRate));
  const auto change = device.load(heddle::parse(kChange, {.defines = {{"W", kColumns}}}));

  std::vector<float> start(size_t{kRows} * kColumns);
  start[kRows / 2 * kColumns + kColumns / 2] = 100;
  const std::vector<float> no_change(kRows);
  hipStream_t stream = nullptr;
  check(hipSetDevice(ordinal));
  check(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
  float* before = to_device(start, stream);
  float* a = to_device(start, stream);
  float* b = to_device(start, stream);
  float* changes = to_device(no_change, stream);

  // Jacobi's method must not write what it reads. The contract tells from the pointers, with no launch.
  if (!sweep.contract().check(kRows, before, a, b).idempotent) throw std::runtime_error("the grids overlap");
  report("a sweep", sweep.contract(), {kRows, before, a, b});
  report("a sweep over its own right-hand side", sweep.contract(), {kRows, before, a, before});

  // A launch allocates nothing and waits for nothing, so a graph can capture it.
  hipGraph_t graph = nullptr;
  hipGraphExec_t sweeps = nullptr;
  check(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  for (int i = 0; i < kSweepsInGraph; i += 2) {
    sweep.launch(stream, kRows, before, a, b);
    sweep.launch(stream, kRows, before, b, a);
  }
  change.launch(stream, kRows, a, b, changes);
  check(hipStreamEndCapture(stream, &graph));
  check(hipGraphInstantiateWithFlags(&sweeps, graph, 0));

  int count = 0;
  do {
    check(hipGraphLaunch(sweeps, stream));
    count += kSweepsInGraph;
  } while (std::ranges::max(to_host(changes, kRows, stream)) > kTolerance && count < kMostSweeps);
  const float residual = residual_on_host(start, to_host(a, start.size(), stream));
  std::cout << "after " << count << " sweeps on " << device.name() << ", the residual is " << residual
            << '\n';

  // The kernels outlive the graph that holds them.
  check(hipGraphExecDestroy(sweeps));
  check(hipGraphDestroy(graph));
  for (float* memory : {before, a, b, changes}) check(hipFree(memory));
  check(hipStreamDestroy(stream));
  return residual < 3 * kTolerance ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
