// An ordinary HIP program, with its own memory and its own stream, that has Heddle build one kernel at run
// time.
#include <fmt/format.h>
#include <hip/hip_runtime_api.h>

#include <heddle/heddle.hpp>
#include <numeric>
#include <stdexcept>
#include <vector>

namespace {

constexpr std::string_view kRowSums = R"(
kernel row_sums<W = 256>(rows: i32, x: f32[rows, W], sums: f32[rows]) grid(rows) threads(64) {
  let total = reduce_sum(x[group.x, 0 +: W])
  if thread.x == 0 { sums[group.x] = total }
})";

void check(hipError_t status) {
  if (status != hipSuccess) throw std::runtime_error(fmt::format("HIP: {}", hipGetErrorString(status)));
}

}  // namespace

int main() try {
  const int rows = 10;
  const int width = 300;  // as if it were known only now
  std::vector<float> matrix(rows * width);
  std::iota(matrix.begin(), matrix.end(), 0.0F);
  std::vector<float> result(rows);

  hipStream_t stream = nullptr;
  float* x = nullptr;
  float* sums = nullptr;
  check(hipStreamCreate(&stream));
  check(hipMalloc(&x, matrix.size() * sizeof(float)));
  check(hipMalloc(&sums, result.size() * sizeof(float)));
  check(hipMemcpyAsync(x, matrix.data(), matrix.size() * sizeof(float), hipMemcpyHostToDevice, stream));

  const auto row_sums = heddle::Device::hip().load(heddle::parse(kRowSums, {.defines = {{"W", width}}}));
  row_sums.launch(stream, rows, x, sums);

  check(hipMemcpyAsync(result.data(), sums, result.size() * sizeof(float), hipMemcpyDeviceToHost, stream));
  check(hipStreamSynchronize(stream));
  check(hipFree(x));
  check(hipFree(sums));
  check(hipStreamDestroy(stream));

  int right = 0;
  for (int row = 0; row < rows; ++row) {
    const auto first = matrix.begin() + row * width;
    right += result[row] == std::accumulate(first, first + width, 0.0F);
  }
  fmt::print("{} of {} sums are right\n", right, rows);
  return right == rows ? 0 : 1;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
