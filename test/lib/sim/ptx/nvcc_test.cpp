// What nvcc compiles, against plain C++.
#include <algorithm>
#include <numeric>
#include <random>

#include "heddle/error.hpp"
#include "lib/sim/ptx/device.hpp"
#include "lib/sim/ptx/formulas.hpp"
#include "support/catch.hpp"
#include "support/tools.hpp"

namespace heddle::test {
namespace {

/// "" where there is no nvcc.
std::string compile_cuda(std::string_view source, std::string_view target) {
  const std::string nvcc = cuda_tool("nvcc");
  if (nvcc.empty()) return "";
  const ScratchFolder folder;
  const Finished done = shell(fmt::format("{} -ptx -O3 -lineinfo -arch={} '{}' -o {}", nvcc, target,
                                          source_path(source).string(), folder / "out.ptx"));
  INFO(done.output);
  REQUIRE(done.status == 0);
  return read_file(folder / "out.ptx");
}

const std::string& peers() {
  static const std::string text = compile_cuda("test/peers/kernels.cu", "sm_80");
  return text;
}

const std::string& features() {
  static const std::string text = compile_cuda("test/lib/sim/ptx/features.cu", "sm_90");
  return text;
}

/// Small whole numbers, so that sums of floats are exact in any order.
template <typename T>
std::vector<T> whole_numbers(size_t count, int least, int most, unsigned seed = 1) {
  std::mt19937 random(seed);
  std::vector<T> values(count);
  for (T& value : values) value = least + static_cast<int>(random() % (most - least + 1));
  return values;
}

void run_quietly(PtxRun& launch) {
  const sim::Result result = launch.run();
  CHECK(result.warnings == std::vector<std::string>{});
}

template <typename T>
void check_float_formulas(const char* kernel) {
  std::mt19937 random(2);
  std::vector<T> in, out(256 * kFloatResults), want = out;
  for (int t = 0; t < 256; ++t) {
    std::uniform_real_distribution<T> unit(-1, 1);
    in.push_back(std::ldexp(unit(random), t % 64 - 20));  // the largest take the slow path of sin
    in.push_back(unit(random) * 10);
    float_formulas(in[2 * t], in[2 * t + 1], &want[t * kFloatResults]);
  }
  run_quietly(PtxRun(features(), kernel, {1, 1, 1}, {256, 1, 1}).tensor(in).tensor(out));
  for (size_t i = 0; i < out.size(); ++i) {
    const T ulps = i % kFloatResults < 9 ? 0 : 6;  // the first nine are exact
    if (std::abs(out[i] - want[i]) <= ulps * std::numeric_limits<T>::epsilon() * std::abs(want[i])) continue;
    FAIL(fmt::format("{}: formula {} gives {}, not {}", kernel, i % kFloatResults, out[i], want[i]));
  }
}

}  // namespace

TEST_CASE("nvcc's element-wise kernels") {
  if (peers().empty()) return;
  const int n = 300;
  auto x = whole_numbers<float>(n, -99, 99), y = whole_numbers<float>(n, -99, 99, 2), sums = y;
  auto flat = whole_numbers<int>(n, -9999, 9999);
  auto start = whole_numbers<uint64_t>(n, 1, 9999);
  std::vector<int> pairs(2 * n), steps(n), want_pairs, want_steps(n);
  for (int i = 0; i < n; ++i) {
    sums[i] += 2.5F * x[i];
    want_pairs.insert(want_pairs.end(), {flat[i] / 37, flat[i] % 37});
    for (uint64_t v = start[i]; v != 1; ++want_steps[i]) v = v % 2 == 0 ? v / 2 : 3 * v + 1;
  }
  run_quietly(PtxRun(peers(), "saxpy", {2, 1, 1}, {256, 1, 1}).scalar(n).scalar(2.5F).tensor(x).tensor(y));
  run_quietly(PtxRun(peers(), "unflatten", {3, 1, 1}, {128, 1, 1})
                  .scalar(n)
                  .scalar(37)
                  .scalar(0)
                  .tensor(flat)
                  .tensor(x)
                  .tensor(pairs));
  run_quietly(PtxRun(peers(), "collatz", {5, 1, 1}, {64, 1, 1}).scalar(n).tensor(start).tensor(steps));
  CHECK(y == sums);
  CHECK(pairs == want_pairs);
  CHECK(steps == want_steps);
  CHECK_THROWS_WITH(
      PtxRun(peers(), "saxpy", {2, 1, 1}, {256, 1, 1}).scalar(n + 1).scalar(2.5F).tensor(x).tensor(y).run(),
      HEDDLE_CONTAINS("thread (44, 0, 0) of workgroup (1, 0, 0)") && HEDDLE_CONTAINS("t0[300]"));
}

TEST_CASE("nvcc's sparse product and stencils") {
  if (peers().empty()) return;
  const int h = 9, w = 40;
  auto weight = whole_numbers<double>(25, -3, 3), x = whole_numbers<double>((h + 4) * (w + 4), -9, 9);
  auto field = whole_numbers<float>(h * w, -9, 9), relaxed = field;
  std::vector<double> y(h * w), want(h * w), rows(5), want_rows(5);
  std::vector<int> start{0, 0, 1, 10, 12, 25}, column = whole_numbers<int>(25, 0, 99);
  for (int i = 0; i < h * w; ++i) {
    for (int p = 0; p < 25; ++p) want[i] += weight[p] * x[(i / w + p / 5) * (w + 4) + i % w + p % 5];
  }
  for (int r = 0; r < 5; ++r) {
    for (int j = start[r]; j < start[r + 1]; ++j) want_rows[r] += weight[j] * x[column[j]];
  }
  run_quietly(
      PtxRun(peers(), "blur", {2, 3, 1}, {32, 4, 1}).scalar(h).scalar(w).tensor(weight).tensor(x).tensor(y));
  run_quietly(PtxRun(peers(), "spmv", {1, 1, 1}, {128, 1, 1})
                  .scalar(5)
                  .scalar(100)
                  .scalar(25)
                  .tensor(start)
                  .tensor(column)
                  .tensor(weight)
                  .tensor(x)
                  .tensor(rows));
  run_quietly(PtxRun(peers(), "jacobi", {1, h - 2, 1}, {128, 1, 1})
                  .scalar(h)
                  .scalar(w)
                  .tensor(field)
                  .tensor(relaxed));
  CHECK(y == want);
  CHECK(rows == want_rows);
  for (int i = w + 1; i < 2 * w - 1; ++i) {
    const float* f = &field[i];
    const double sum = 0.5 * f[0] + 0.1 * (f[-w] + f[w] + f[-1] + f[1]) +
                       0.025 * (f[-w - 1] + f[-w + 1] + f[w - 1] + f[w + 1]);
    CHECK(std::abs(relaxed[i] - sum) < 1e-5);
  }
}

TEST_CASE("nvcc's kernels with shared memory are right, and race without any one of their barriers") {
  if (peers().empty()) return;
  const int m = 40, n = 50;
  auto matrix = whole_numbers<float>(m * n, -999, 999), want_turned = matrix;
  auto x = whole_numbers<int>(512, -99, 99), want_scan = x;
  auto bytes = whole_numbers<uint8_t>(2000, 0, 255);
  std::vector<unsigned> want_counts(256);
  for (int i = 0; i < m * n; ++i) want_turned[i % n * m + i / n] = matrix[i];
  for (int row : {0, 256}) std::partial_sum(&x[row], &x[row] + 256, &want_scan[row]);
  for (uint8_t byte : bytes) ++want_counts[byte];

  const auto check_all = [&](const std::string& text) {
    std::vector<float> turned(m * n);
    std::vector<int> sums(2), scan(512);
    std::vector<unsigned> counts(256);
    run_quietly(
        PtxRun(text, "transpose", {2, 2, 1}, {32, 8, 1}).scalar(m).scalar(n).tensor(matrix).tensor(turned));
    run_quietly(PtxRun(text, "tree_sum", {2, 1, 1}, {256, 1, 1}).scalar(512).tensor(x).tensor(sums));
    run_quietly(PtxRun(text, "scan", {2, 1, 1}, {256, 1, 1}).scalar(2).tensor(x).tensor(scan));
    run_quietly(PtxRun(text, "histogram", {3, 1, 1}, {256, 1, 1}).scalar(2000).tensor(bytes).tensor(counts));
    CHECK(turned == want_turned);
    CHECK(sums == std::vector{want_scan[255], want_scan[511]});
    CHECK(scan == want_scan);
    CHECK(counts == want_counts);
  };
  check_all(peers());
  int barriers = 0;
  for (size_t at = 0; (at = peers().find("bar.sync", at + 1)) != std::string::npos; ++barriers) {
    INFO("barrier " << barriers);
    CHECK_THROWS_AS(check_all(std::string(peers()).insert(at, "//")), Fault);
  }
  CHECK(barriers >= 6);
}

TEST_CASE("nvcc's integer arithmetic") {
  if (features().empty()) return;
  std::mt19937_64 random(3);
  std::vector<uint64_t> in, out(256 * 6 * kIntegerResults), want = out;
  for (int t = 0; t < 256; ++t) {
    for (int i = 0; i < 2; ++i) in.push_back(static_cast<int64_t>(random()) >> random() % 64);
    uint64_t* next = &want[t * 6 * kIntegerResults];
    const auto each = [&](auto... zeros) {
      ((integer_formulas<decltype(zeros)>(in[2 * t], in[2 * t + 1], next), next += kIntegerResults), ...);
    };
    each(int16_t{}, uint16_t{}, int32_t{}, uint32_t{}, int64_t{}, uint64_t{});
  }
  run_quietly(PtxRun(features(), "integers", {1, 1, 1}, {256, 1, 1}).tensor(in).tensor(out));
  CHECK(std::ranges::mismatch(out, want).in1 - out.begin() == std::ssize(out));
}

TEST_CASE("CUDA's maths library") {
  if (features().empty()) return;
  check_float_formulas<float>("floats");
  check_float_formulas<double>("doubles");
}

TEST_CASE("locks and fences order threads and workgroups") {
  if (features().empty()) return;
  std::vector<int> partial(7), total(1);
  run_quietly(PtxRun(features(), "locks", {7, 1, 1}, {64, 1, 1}).tensor(partial).tensor(total));
  CHECK(total[0] == 7 * (16 * 10 + 32));
}

TEST_CASE("matrix instructions") {
  if (features().empty()) return;
  auto a = whole_numbers<int>(16 * 32, -5, 5), b = whole_numbers<int>(32 * 16, -5, 5, 2);
  std::vector<int> want(16 * 16);
  for (int i = 0; i < 16 * 16; ++i) {
    for (int k = 0; k < 32; ++k) want[i] += a[i / 16 * 32 + k] * b[k * 16 + i % 16];
  }
  for (const char* kernel : {"mma_f16", "mma_s8", "mma_tf32", "wmma_f16", "wmma_bf16", "wmma_s8"}) {
    INFO(kernel);
    std::vector<int> c(16 * 16);
    run_quietly(PtxRun(features(), kernel, {1, 1, 1}, {32, 1, 1}).tensor(a).tensor(b).tensor(c));
    CHECK(c == want);
  }
}

}  // namespace heddle::test
