// Generated launchers on a stand-in driver. The kernels are those of test/lib/saved/samples.
#include <cstdlib>
#include <future>
#include <optional>

#include "imported.hpp"
#include "launchers/driver.hpp"
#include "product.hpp"
#include "sample.hpp"
#include "support/catch.hpp"

namespace {

template <class T>
class OnGpu {
 public:
  explicit OnGpu(const std::vector<T>& values)
      : count_(values.size()),
        memory_(static_cast<T*>(driver::upload(values.data(), count_ * sizeof(T))), driver::release) {}

  T* get() const { return memory_.get(); }
  std::vector<T> values() const {
    std::vector<T> all(count_);
    driver::download(all.data(), get(), count_ * sizeof(T));
    return all;
  }

 private:
  size_t count_;
  std::unique_ptr<T, void (*)(void*)> memory_;
};

/// The tensors and the stream of launches of `sample`, on the thread's device.
struct Work {
  static constexpr int kCount = 100, kWidth = 7;

  ~Work() { driver::destroy(stream); }

  void launch(const sample_kernel::Launcher& sample) const {
    sample.launch(stream, kCount, kWidth, 2.0, x.get(), y.get());
  }
  bool has_seen(int launches) const {
    std::vector<float> want(2 * kCount);
    for (int i = 0; i < kCount; ++i) {
      const int other = (i ^ 63) / kWidth;
      want[2 * i + 1] = static_cast<float>(launches * (3 * 2 + other));
    }
    return y.values() == want;
  }

  OnGpu<float> x{std::vector(kCount, 3.0F)}, y{std::vector(2 * kCount, 0.0F)};
  driver::Stream stream = driver::create_stream();
};

/// The driver must then hold nothing, and the thread be as it was found.
struct Tidy {
  ~Tidy() { CHECK(stand_in_live_objects() == 0); }
};

template <class... Arguments>
constexpr bool kLaunches =
    requires(sample_kernel::Launcher sample, Arguments... arguments) { sample.launch({}, arguments...); };
static_assert(kLaunches<size_t, short, double, const float*, void*>);
static_assert(kLaunches<int, int, float, unsigned long long, std::nullptr_t>);
static_assert(!kLaunches<float, int, float, float*, float*>);
static_assert(!kLaunches<int, int, float, double*, float*>);
static_assert(!kLaunches<int, int, float, int, float*>);
static_assert(!kLaunches<int, int, float, float*>);

TEST_CASE_METHOD(Tidy, "threads share launchers on two devices") {
  const std::vector launchers{sample_kernel::Launcher(0), sample_kernel::Launcher(1)};
  std::vector<std::future<bool>> threads(4);
  for (int thread = 0; thread < 4; ++thread) {
    threads[thread] = std::async(std::launch::async, [&, device = thread % 2] {
      const driver::On own(device);
      const Work work;
      for (int round = 0; round < 3; ++round) {
        const driver::On other(1 - device);
        work.launch(launchers[device]);
        work.launch(sample_kernel::Launcher(device));  // which must not unload what is still queued
      }
      const driver::On again(device);
      return work.has_seen(6);
    });
  }
  for (std::future<bool>& thread : threads) CHECK(thread.get());
}

TEST_CASE_METHOD(Tidy, "a launch that is refused or empty queues nothing") {
  const driver::On device(0);
  const Work work;
  const sample_kernel::Launcher sample(0);
  float *x = work.x.get(), *y = work.y.get();
  CHECK_THROWS_AS(sample.launch(work.stream, 100, 0, 2.0, x, y), std::invalid_argument);
  CHECK_THROWS_WITH(sample.launch(work.stream, size_t{1} << 32, 7, 2.0, x, y),
                    HEDDLE_CONTAINS("n is a scalar of i32"));
  CHECK_THROWS_WITH(sample.launch(work.stream, 101, 7, 2.0, {x, 400}, y),
                    HEDDLE_CONTAINS("x[101] needs 404 bytes"));
  sample.launch(work.stream, 0, 7, 2.0, nullptr, nullptr);
  CHECK(work.has_seen(0));
  CHECK_THROWS_WITH(work.launch(sample_kernel::Launcher(1)), HEDDLE_CONTAINS("cannot launch the kernel"));
  CHECK(sample_contract::count(sample_contract::Bytes::ToSave, {100, 7, 2.0F, x, y}) == 400);
}

TEST_CASE_METHOD(Tidy, "a launcher may be loaded and launched during a capture") {
  const driver::On device(0);
  const Work work;
  std::optional<sample_kernel::Launcher> sample;
  driver::replay(work.stream, 3, [&] { work.launch(sample.emplace(0)); });
  CHECK(work.has_seen(3));
}

TEST_CASE_METHOD(Tidy, "a product runs with its shared memory and its tensor maps") {
  constexpr uint16_t kOne = 0x3C00, kTwo = 0x4000;
  const driver::On device(1);
  const OnGpu a(std::vector(64 * 192, kOne)), b(std::vector(192 * 64, kTwo));
  const OnGpu c(std::vector(64 * 64, 0.0F));
  product_kernel::Launcher(1).launch(nullptr, 192, a.get(), b.get(), c.get());
  CHECK((c.values() == std::vector(64 * 64, 384.0F)));
#ifndef __HIP_PLATFORM_AMD__
  static_assert(product_kernel::detail::Layout::kTensorMaps.size() == 2);
  static_assert(product_kernel::detail::kImage.dynamic_shared_bytes > 48 << 10);
  setenv("STAND_IN_CHIP", "100", 1);
  CHECK_NOTHROW(sample_kernel::Launcher(0));
  CHECK_THROWS_WITH(product_kernel::Launcher(0), "product was compiled for sm_90a, and cannot run on sm_100");
  unsetenv("STAND_IN_CHIP");
#endif
}

TEST_CASE_METHOD(Tidy, "an imported kernel takes its shape and the bytes of its parameters") {
  const driver::On device(0);
  const OnGpu x(std::vector(4, 0));
  const imported_kernel::Launcher fill(0);
  const std::array pair{10, 2};
  fill.launch(nullptr, {0, 4}, x.get(), pair);
  fill.launch(nullptr, {1, 3}, x.get(), pair);
  CHECK(x.values() == std::vector{10, 12, 14, 0});
  CHECK_THROWS_WITH(fill.launch(nullptr, {1, {64, 4}}, x.get(), pair),
                    HEDDLE_CONTAINS("takes 1 to 128 threads"));
  CHECK_THROWS_WITH(fill.launch(nullptr, {1, 0}, x.get(), pair), HEDDLE_CONTAINS("not 0 x 1 x 1"));
  CHECK_THROWS_WITH(fill.launch(nullptr, {1U << 31, 1}, x.get(), pair),
                    HEDDLE_CONTAINS("a grid has at most"));
}

TEST_CASE_METHOD(Tidy, "a failed load says why and leaks nothing") {
  CHECK_THROWS_WITH(sample_kernel::Launcher(2), HEDDLE_CONTAINS("cannot find device 2"));
  setenv("STAND_IN_CHIP", driver::kOtherChip, 1);
  CHECK_THROWS_WITH(sample_kernel::Launcher(0), HEDDLE_CONTAINS("sample was compiled for"));
  unsetenv("STAND_IN_CHIP");
  int failures = 0;
  for (bool is_loaded = false; !is_loaded;) {
    stand_in_fail_after(failures);
    try {
      const product_kernel::Launcher product(1);
      stand_in_fail_after(-1);
      is_loaded = true;
    } catch (const std::runtime_error& error) {
      CHECK_THAT(error.what(), HEDDLE_CONTAINS("the planted failure"));
      ++failures;
    }
    REQUIRE(stand_in_live_objects() == 0);
  }
  CHECK(failures >= 3);
}

}  // namespace
