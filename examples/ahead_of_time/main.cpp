// Launches a kernel from a generated header. The program needs only HIP.
#include <hip/hip_runtime_api.h>

#include <cstdio>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "row_sums.hpp"

namespace {

void check(hipError_t status) {
  if (status != hipSuccess) throw std::runtime_error(hipGetErrorString(status));
}

}  // namespace

int main() try {
  const int rows = 10;
  const int width = 300;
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

  const row_sums_kernel::Launcher row_sums(0);  // loads the code on device 0
  row_sums.launch(stream, rows, x, sums);
  const bool may_repeat = row_sums_contract::is_idempotent({rows, x, sums});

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
  std::printf("%d of %d sums are right, and the launch %s be repeated\n", right, rows,
              may_repeat ? "may" : "may not");
  return right == rows && may_repeat ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
