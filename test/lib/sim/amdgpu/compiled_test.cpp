// The simulator runs what clang compiled, to the results of plain C++.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>
#include <random>
#include <utility>

#include "harness.hpp"
#include "operations.hpp"

namespace heddle::test {
namespace {

template <typename T>
std::vector<T> random_values(size_t count, uint64_t end) {
  std::mt19937_64 random(count);
  std::vector<T> values(count);
  for (T& value : values) value = static_cast<T>(random() % end);
  return values;
}

/// Any bits at all, with zeros, ones, small numbers, extremes and repeats more often than chance gives them.
std::vector<uint64_t> awkward_bits(size_t count, unsigned width) {
  std::mt19937_64 random(width);
  std::vector<uint64_t> values(count);
  for (size_t i = 0; i < count; ++i) {
    const uint64_t bits = random(), shifted = bits >> (64 - width) >> random() % width;
    const std::array<uint64_t, 10> choices = {
        bits,
        bits,
        bits,
        shifted,
        ~shifted,
        bits % 3 - 1,
        values[i - (i != 0)],
        UINT64_MAX << random() % width,
        ~(UINT64_MAX << (width - 1)) >> (width / 2) << (width / 2) & bits << (width / 2),
        (uint64_t{1} << (width - 2)) + (bits >> (68 - width))};
    values[i] = choices[random() % choices.size()];
  }
  return values;
}

template <typename T>
bool same(T a, T b) {
  if constexpr (requires { a[0]; }) {
    for (size_t i = 0; i < sizeof a / sizeof a[0]; ++i) {
      if (!same(a[i], b[i])) return false;
    }
    return true;
  } else {
    using Bytes = std::array<std::byte, sizeof(T)>;
    return std::bit_cast<Bytes>(a) == std::bit_cast<Bytes>(b) ||
           (std::isnan(static_cast<double>(a)) && std::isnan(static_cast<double>(b)));
  }
}

template <typename T>
uint64_t bits_of(T value) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  return bits;
}

template <typename T>
void check_operation(const std::string& object, const std::string& name, T (*expected)(T, T, T)) {
  for (const bool scalar : {false, true}) {
    const uint32_t groups = 64, count = scalar ? groups : 64 * groups;
    const std::vector<uint64_t> bits = awkward_bits(3 * count, 8 * sizeof(T));
    std::vector<T> in(bits.size()), out(count);
    for (size_t i = 0; i < in.size(); ++i) std::memcpy(&in[i], &bits[i], sizeof(T));
    AmdgpuRun run =
        kernel_of(object, (scalar ? "scalar_" : "vector_") + name, {groups, 1, 1}, {scalar ? 1U : 64U, 1, 1});
    INFO(run.code.entry);
    CHECK_NOTHROW([&] { CHECK(run(in, out).warnings == std::vector<std::string>()); }());
    for (size_t i = 0; i < count; ++i) {
      const T a = in[3 * i], b = in[3 * i + 1], c = in[3 * i + 2];
      if (same(out[i], expected(a, b, c))) continue;
      FAIL_CHECK(fmt::format("{:#x}, {:#x}, {:#x} give {:#x}, not {:#x}", bits_of(a), bits_of(b), bits_of(c),
                             bits_of(out[i]), bits_of(expected(a, b, c))));
      break;
    }
  }
}

TEST_CASE("expressions of every type give what the host gives") {
  if (llvm_tool("clang").empty()) return;
  const Chip& chip = each_chip();
  INFO(chip.name);
  const std::string object =
      compile_hip("test/lib/sim/amdgpu/operations.hip", "-O2 -ffp-contract=off -fwrapv", chip.name);
#define CHECK_OPERATION(name, T, expression) \
  check_operation<T>(object, #name,          \
                     [](T a, [[maybe_unused]] T b, [[maybe_unused]] T c) { return T(expression); });
  OPERATIONS(CHECK_OPERATION)
}

template <typename T, typename Float>
void check_atomics(AmdgpuRun&& run) {
  std::vector<T> in = random_values<T>(100, UINT64_MAX), out(20), want(10);
  Float total = 0;
  for (const T value : in) {
    want[0] += value;
    want[2] = std::min<std::make_signed_t<T>>(want[2], value);
    want[3] = std::max(want[3], value);
    want[4] |= value & value >> 7 & value >> 13 & 0x5555;
    want[5] ^= value;
    total += value & 255;
  }
  want[1] = -want[0];
  want[6] = want[0];
  want[8] = 3 * want[0];
  want[9] = std::bit_cast<T>(total);
  run(in, out);
  for (const size_t first : {0, 10}) {
    out[first + 6] += std::exchange(out[first + 7], 0);  // whichever thread came last
    CHECK(std::vector<T>(&out[first], &out[first] + 10) == want);
  }
}

template <typename T, typename Sum>
void check_product(AmdgpuRun&& run, int size, int depth, T (*encode)(int)) {
  const std::vector<int> numbers = random_values<int>(2 * size * depth, 15);
  std::vector<T> in;
  in.reserve(numbers.size());
  for (const int number : numbers) in.push_back(encode(number - 7));
  std::vector<Sum> out(size * size), want(size * size, 1);
  for (int i = 0; i < size * size; ++i) {
    for (int k = 0; k < depth; ++k)
      want[i] += (numbers[i / size * depth + k] - 7) * (numbers[(size + i % size) * depth + k] - 7);
  }
  run(in, out);
  CHECK(out == want);
}

void check_lanes(const std::string& object, u32 lanes) {
  std::vector<u32> in = random_values<u32>(lanes, UINT32_MAX), out(8 * lanes), want;
  kernel_of(object, "shuffles", {1, 1, 1}, {lanes, 1, 1})(in, out);
  u32 odd = 0;
  for (u32 t = 0; t < lanes; odd += in[t++] & 1) {
    want.insert(want.end(),
                {in[(5 * t + 3) % lanes], in[(t - 1) % lanes], in[t ^ 5], t % 16 < 2 ? 7 : in[t - 2],
                 in[t ^ 3], in[27], odd, t / 16 % 2 == 0 ? in[t / 16 * 16 + (t - 3) % 16] : 7});
  }
  CHECK(out == want);

  const u32 threads = lanes - 7;
  out.assign(1 + threads, 0);
  want.assign(1 + threads, 0);
  kernel_of(object, "scan_by_atomic", {1, 1, 1}, {threads, 1, 1})(in, out);
  for (u32 t = 0; t < threads; ++t) want[1 + t] = std::exchange(want[0], want[0] + in[t]);
  CHECK(out == want);
}

void check_addressing(const std::string& object) {
  std::vector<u32> in = random_values<u32>(128, UINT32_MAX), out(128), want(128);
  kernel_of(object, "pointers", {1, 1, 1}, {64, 1, 1})(in, out);
  for (u32 t = 0; t < 64; ++t) {
    for (u32 i = t % 5; i > 0; --i) want[t] = 3 * want[t] + in[t / 2 + i - 1];
    want[t] += std::array{2, 3, 5, 7, 11, 13, 17, 19}[in[t] % 8];
  }
  CHECK(out == want);

  kernel_of(object, "indexed_registers", {1, 1, 1}, {128, 1, 1})(in, out);
  for (u32 t = 0; t < 128; ++t)
    want[t] = (in[t] % 32 == in[0] % 32 ? 1 : in[in[t] % 32] + t) + in[in[1] % 32];
  CHECK(out == want);

  out.assign(6, 0);
  kernel_of(object, "geometry", {5, 1, 2}, {3, 7, 4})(in, out);
  CHECK(out == std::vector<u32>{7, 15, 5, 7, 15, 5});

  out.assign(10, 0);
  kernel_of(object, "last_group_sums", {8, 1, 1}, {1, 1, 1})(in, out);
  CHECK(out[1] == std::accumulate(in.begin(), in.begin() + 8, 0U));
}

TEST_CASE("atomics, shuffles, scratch, calls and matrix instructions") {
  if (llvm_tool("clang").empty()) return;
  const Chip& chip = each_chip();
  INFO(chip.name);
  const char* flags = GENERATE("-O3 -mllvm -amdgpu-atomic-optimizer-strategy=DPP",
                               "-O2 -munsafe-fp-atomics -mllvm -amdgpu-atomic-optimizer-strategy=None -mllvm "
                               "-amdgpu-kernarg-preload-count=2",
                               "-O1");
  INFO(flags);
  const std::string object = compile_hip("test/lib/sim/amdgpu/features.hip", flags, chip.name);
  const auto kernel = [&](const char* name, uint32_t threads) {
    return kernel_of(object, name, {1, 1, 1}, {threads, 1, 1});
  };
  check_atomics<u32, float>(kernel("atomics32", 100));
  check_atomics<u64, double>(kernel("atomics64", 100));
  check_lanes(object, chip.lanes());
  check_addressing(object);
  if (chip.is_rdna()) return;

  check_product<f16, float>(kernel("product_f16_32", 64), 32, 8, [](int x) { return static_cast<f16>(x); });
  check_product<f16, float>(kernel("product_f16", 64), 16, 16, [](int x) { return static_cast<f16>(x); });
  check_product<u16, float>(kernel("product_bf16", 64), 16, 16,
                            [](int x) -> u16 { return std::bit_cast<u32>(static_cast<float>(x)) >> 16; });
  check_product<float, float>(kernel("product_f32", 64), 16, 4, [](int x) { return static_cast<float>(x); });
  std::vector<u32> words = random_values<u32>(128, UINT32_MAX), reversed(128);
  kernel("load_into_lds", 128)(words, reversed);
  CHECK(std::equal(reversed.begin(), reversed.end(), words.rbegin()));
  if (chip.name != "gfx90a") {
    check_product<i8, int>(kernel("product_i8", 64), 16, 32, [](int x) { return static_cast<i8>(x); });
  }

  std::vector<float> factors(128), products(256);
  std::iota(factors.begin(), factors.end(), 0.0F);
  kernel("product_shared_a", 64)(factors, products);
  for (size_t i = 0; i < products.size(); ++i)
    REQUIRE(products[i] == factors[i / 128 * 32 + 12 + i % 4] * factors[64 + i / 4]);
}

void check_shared_memory_peers(const std::string& object) {
  std::vector<float> matrix = random_values<float>(40 * 70, 1000), transposed(matrix.size());
  kernel_of(object, "transpose", {3, 2, 1}, {32, 8, 1})(40, 70, matrix, transposed);
  for (size_t i = 0; i < matrix.size(); ++i) REQUIRE(transposed[i % 70 * 40 + i / 70] == matrix[i]);

  std::vector<int> x = random_values<int>(256, 1000), y(256), want(256), sums(1);
  kernel_of(object, "scan", {1, 1, 1}, {256, 1, 1})(256, x, y);
  std::partial_sum(x.begin(), x.end(), want.begin());
  CHECK(y == want);
  CHECK(kernel_of(object, "tree_sum", {1, 1, 1}, {256, 1, 1})(200, x, sums).counters.barriers == 8);
  CHECK(sums[0] == want[199]);

  std::vector<u8> bytes = random_values<u8>(2000, 256);
  std::vector<int> counts(256);
  kernel_of(object, "histogram", {3, 1, 1}, {256, 1, 1})(2000, bytes, counts);
  for (int i = 0; i < 256; ++i) REQUIRE(counts[i] == std::ranges::count(bytes, i));
}

TEST_CASE("the peer kernels run") {
  if (llvm_tool("clang").empty()) return;
  const Chip& chip = each_chip();
  INFO(chip.name);
  const std::string object = compile_hip("test/peers/kernels.cu", GENERATE("-O3", "-O0"), chip.name);

  std::vector<float> x = random_values<float>(300, 100), y(300, 1);
  AmdgpuRun saxpy = kernel_of(object, "saxpy", {2, 1, 1}, {256, 1, 1});
  const Counters counters = saxpy(300, 2.5F, x, y).counters;
  for (size_t i = 0; i < x.size(); ++i) REQUIRE(y[i] == 2.5F * x[i] + 1);
  CHECK(counters.workgroups == 2);
  CHECK(counters.global_load_bytes == 2 * 4 * 300);
  CHECK_THROWS_WITH(saxpy(301, 2.5F, x, y), HEDDLE_CONTAINS("thread (44, 0, 0) of workgroup (1, 0, 0)") &&
                                                HEDDLE_CONTAINS("out of bounds"));

  std::vector<int> flat = random_values<int>(100, UINT32_MAX), pairs(200);
  kernel_of(object, "unflatten", {1, 1, 1}, {128, 1, 1})(100, 37, 0, flat, x, pairs);
  for (size_t i = 0; i < flat.size(); ++i)
    REQUIRE((pairs[2 * i] == flat[i] / 37 && pairs[2 * i + 1] == flat[i] % 37));

  std::vector<u64> starts = {1, 6, 27, 97};
  std::vector<int> steps(4);
  kernel_of(object, "collatz", {1, 1, 1}, {64, 1, 1})(4, starts, steps);
  CHECK(steps == std::vector{0, 8, 111, 118});

  std::vector<int> row_starts = {0, 2, 2, 3}, columns = {0, 2, 1};
  std::vector<double> values = {1.5, 2, -3}, dense = {10, 20, 30}, product(3);
  kernel_of(object, "spmv", {1, 1, 1}, {128, 1, 1})(3, 3, 3, row_starts, columns, values, dense, product);
  CHECK(product == std::vector<double>{75, 0, -60});

  check_shared_memory_peers(object);
}

}  // namespace
}  // namespace heddle::test
