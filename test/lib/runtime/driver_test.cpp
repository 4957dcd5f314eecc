// How the HIP and CUDA devices live with their drivers: failures, captures, threads and library names.
#include <fmt/format.h>

#include <future>

#include "heddle/specializing.hpp"
#include "lib/runtime/stand_ins.hpp"
#include "support/kernels.hpp"

namespace heddle::test {
namespace {

Graph adder(int amount) {
  return parse(fmt::format("kernel add(x: i32[1]) grid(1) threads(1) {{ x[0] += {} }}", amount));
}

/// A program's own calls to capture a stream, on the first device. The two drivers agree in their types.
class Capture {
 public:
  /// With no stream, it makes a non-blocking one.
  explicit Capture(const Driver& driver, const Stream& stream = {})
      : driver_(driver), stream_(stream.handle()), owns_stream_(stream_ == nullptr) {
    if (is_cuda()) {
      void* context = nullptr;
      driver.find<int(void**, int)>("cuDevicePrimaryCtxRetain")(&context, 0);
      driver.find<int(void*)>("cuCtxPushCurrent_v2")(context);
    }
    if (owns_stream_) REQUIRE(call("hipStreamCreateWithFlags", "cuStreamCreate", &stream_, 1U) == 0);
    REQUIRE(call("hipStreamBeginCapture", "cuStreamBeginCapture_v2", stream_, 0) == 0);
  }
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture() {
    if (graph_ != nullptr) call("hipGraphDestroy", "cuGraphDestroy", graph_);
    if (owns_stream_) call("hipStreamDestroy", "cuStreamDestroy_v2", stream_);
    if (!is_cuda()) {
      driver_.find<int()>("hipGetLastError")();
      return;
    }
    driver_.find<int(void**)>("cuCtxPopCurrent_v2")(nullptr);
    driver_.find<int(int)>("cuDevicePrimaryCtxRelease_v2")(0);
  }

  /// False if the capture was invalidated.
  bool end() { return call("hipStreamEndCapture", "cuStreamEndCapture", stream_, &graph_) == 0; }
  void launch() const {
    void* instance = nullptr;
    REQUIRE(call("hipGraphInstantiateWithFlags", "cuGraphInstantiateWithFlags", &instance, graph_, 0ULL) ==
            0);
    REQUIRE(call("hipGraphLaunch", "cuGraphLaunch", instance, stream_) == 0);
    call("hipGraphExecDestroy", "cuGraphExecDestroy", instance);
  }

 private:
  bool is_cuda() const { return &driver_ == &kCuda; }
  template <class... Arguments>
  int call(const char* hip, const char* cuda, Arguments... arguments) const {
    return driver_.find<int(Arguments...)>(is_cuda() ? cuda : hip)(arguments...);
  }

  const Driver& driver_;
  void* stream_;
  bool owns_stream_;
  void* graph_ = nullptr;
};

}  // namespace

TEST_CASE("whichever call of a driver fails, the error says which, and nothing leaks") {
  const Graph graph = parse(R"(kernel k(n: i32, x: i32[1]) grid(1) threads(1) {
    shared s: i32[15000]
    s[n] = x[0]
    x[0] = s[n] + 1
  })");
  with_each_driver([&](const Driver& driver) {
    const auto fail_after = driver.find<void(int)>("stand_in_fail_after");
    std::string errors;
    for (int calls = 0;; ++calls) {
      INFO("after " << calls << " calls");
      fail_after(calls);
      try {
        const Device device = driver.open(1);
        const Stream stream = device.create_stream();
        const DeviceBuffer x = device.upload(std::vector{1});
        const LoadedKernel kernel = device.load(graph);
        device.time(stream, [&] { kernel.launch(stream, 7, x); });
        const std::vector<int> result = x.download<int>();
        CHECK(result == std::vector{2});
        break;
      } catch (const Error& error) {
        CHECK_THAT(error.what(), HEDDLE_CONTAINS("the planted failure"));
        errors += error.what();
      }
      REQUIRE(driver.live_objects() == 0);
    }
    fail_after(-1);
    for (const char* doing :
         {"allocate 4 bytes", "load k", "find k", "launch the kernel", "copy from the device"})
      CHECK_THAT(errors, HEDDLE_CONTAINS(fmt::format("cannot {}:", doing)));
  });
}

TEST_CASE("a kernel that is destroyed runs first, even when memory has run out") {
  with_each_driver([](const Driver& driver) {
    const Device device = driver.open(1);
    const Stream stream = device.create_stream();
    const DeviceBuffer x = device.upload(std::vector{0});
    for (const int calls : {-1, 0}) {
      const LoadedKernel add = device.load(adder(1));
      add.launch(stream, x);
      driver.find<void(int)>("stand_in_fail_after")(calls);
    }
    driver.find<void(int)>("stand_in_fail_after")(-1);
    CHECK(x.download<int>() == std::vector{2});
  });
}

TEST_CASE("a launch takes the drivers' names for the default streams") {
  with_each_driver([](const Driver& driver) {
    const Device device = driver.open(1);
    const DeviceBuffer x = device.upload(std::vector{0});
    const LoadedKernel add = device.load(adder(1));
    add.launch(std::bit_cast<ihipStream_t*>(uintptr_t{2}), x);  // the thread's own
    add.launch(std::bit_cast<CUstream_st*>(uintptr_t{2}), x);
    add.launch(nullptr, x);
    add.launch(0, x);  // NOLINT(modernize-use-nullptr): as programs for HIP and CUDA write it
    CHECK(x.download<int>() == std::vector{4});
  });
}

TEST_CASE("a capture takes launches, and survives allocating, loading and freeing") {
  with_each_driver([](const Driver& driver) {
    const Device device = driver.open(0);
    const Stream stream = device.create_stream();
    const DeviceBuffer x = device.upload(std::vector{0});
    Capture capture(driver, stream);
    const LoadedKernel add = device.load(adder(5));
    add.launch(stream, x);
    device.allocate(f32, 100);
    std::async(std::launch::async, [&] { device.allocate(f32, 100); }).get();
    if (&driver == &kHip) device.load(adder(1));  // CUDA cannot wait for the device now, to unload it
    add.launch(stream, x);
    REQUIRE(capture.end());
    CHECK(x.download<int>() == std::vector{0});
    capture.launch();
    capture.launch();
    CHECK(x.download<int>() == std::vector{20});
  });
}

TEST_CASE("a non-blocking stream's capture survives copies and waits, on any thread and device") {
  with_each_driver([](const Driver& driver) {
    const std::array devices{driver.open(0), driver.open(1)};
    const std::array kernels{devices[0].load(adder(1)), devices[1].load(adder(1))};
    const auto work_on = [&](size_t i) {
      const Stream stream = devices[i].create_stream();
      const DeviceBuffer x = devices[i].upload(std::vector{1});
      devices[i].time(stream, [&] { kernels[i].launch(stream, x); });
      devices[i].synchronize(stream);
      return x.download<int>()[0];
    };
    Capture capture(driver);
    for (const size_t i : {0, 1}) {
      CHECK(work_on(i) == 2);
      CHECK(std::async(std::launch::async, work_on, i).get() == 2);
    }
    CHECK(capture.end());
  });
}

TEST_CASE("a kernel that is destroyed during a capture is unloaded in the end") {
  with_each_driver([](const Driver& driver) {
    const Device device = driver.open(0);
    const size_t before = driver.live_objects();
    const auto destroy_in_capture = [&] {
      Capture capture(driver);
      device.load(adder(1));
      CHECK(capture.end() == (&driver == &kHip));
    };
    destroy_in_capture();
    device.load(adder(2));
    CHECK(driver.live_objects() == before);
    destroy_in_capture();  // and this one goes with the device
  });
}

TEST_CASE("waiting during a capture is an error") {
  with_each_driver([](const Driver& driver) {
    const Device device = driver.open(0);
    const Stream stream = device.create_stream();
    const DeviceBuffer x = device.upload(std::vector{0});
    Capture capture(driver, stream);
    CHECK_THROWS_WITH(x.download<int>(), HEDDLE_CONTAINS("capturing"));
    CHECK_THROWS_WITH(device.synchronize(stream), HEDDLE_CONTAINS("capturing"));
    CHECK(!capture.end());
  });
}

TEST_CASE("threads compile, load and launch at once, on two devices", "[threads]") {
  with_each_driver([](const Driver& driver) {
    const std::array devices{driver.open(0), driver.open(1)};
    const std::array shared{devices[0].load(adder(100)), devices[1].load(adder(100))};
    constexpr int kThreads = 8;
    std::vector<std::future<int>> totals;
    totals.reserve(kThreads);
    for (int thread = 0; thread < kThreads; ++thread) {
      totals.push_back(std::async(std::launch::async, [&, thread] {
        const Device& device = devices[thread % 2];
        const Stream stream = device.create_stream();
        const DeviceBuffer x = device.upload(std::vector{0});
        device.load(example(thread % 4 < 2 ? "softmax" : "gemm"));
        for (int round = 0; round < 4; ++round) {
          device.load(adder(thread)).launch(stream, x);
          shared[thread % 2].launch(stream, x);
        }
        return x.download<int>()[0];
      }));
    }
    for (int thread = 0; thread < kThreads; ++thread) CHECK(totals[thread].get() == 4 * (thread + 100));
  });
}

// The stand-ins' calls take turns, which would hide a race from ThreadSanitizer. The idle driver has no lock.
TEST_CASE("concurrent compiles and launches", "[threads]") {
  const Setting hip(kHip.variable, HEDDLE_IDLE_DRIVER), cuda(kCuda.variable, HEDDLE_IDLE_DRIVER);
  const std::array graphs{example("gemm"), example("softmax"), example("transpose"), example("scan")};
  const Graph saxpy = example("saxpy");
  for (const Device& device : {Device::hip(), Device::cuda(), Device::simulator(Target::named("gfx942")),
                               Device::simulator(Target::named("sm_90"))}) {
    const LoadedKernel shared = device.load(saxpy);
    const SpecializingKernel specializing(device, saxpy, {.values = {"n"}, .capacity = 2});
    const auto work = [&](size_t thread) {
      const std::string code = compile(graphs[thread % graphs.size()], device.target()).code.bytes;
      const Stream stream = device.create_stream();
      const DeviceBuffer x = device.upload(std::vector(300, 1.0F)), y = device.upload(std::vector(300, 0.0F));
      bool is_right = true;
      for (int n = 296; n < 300; ++n) {
        shared.launch(stream, n, 1.0F, x, y);
        specializing.launch(stream, n, 1.0F, x, y);
        device.load(saxpy).launch(stream, n, 1.0F, x, y);
        is_right &= !shared.contract().check(n, 1.0F, x, y).idempotent;
      }
      return is_right && (device.is_gpu() || y.download<float>()[0] == 12) ? code : "";
    };
    std::vector<std::future<std::string>> codes(2 * graphs.size());
    for (size_t i = 0; i < codes.size(); ++i) codes[i] = std::async(std::launch::async, work, i);
    for (size_t i = 0; i < codes.size(); ++i)
      CHECK((codes[i].get() == compile(graphs[i % graphs.size()], device.target()).code.bytes));
  }
}

TEST_CASE("another device's stream is refused") {
  with_each_driver([](const Driver& driver) {
    const Device device = driver.open(1);
    const DeviceBuffer x = device.upload(std::vector{0});
    CHECK_THROWS_WITH(device.load(adder(1)).launch(driver.open(0).create_stream(), x),
                      HEDDLE_CONTAINS("cannot launch the kernel: the stream is another device's"));
  });
}

TEST_CASE("with drivers and no device, open takes the simulator") {
  const Setting none("STAND_IN_DEVICES", "0");
  with_each_driver([](const Driver& driver) {
    const Setting other(&driver == &kHip ? kCuda.variable : kHip.variable, "/no/such/library");
    CHECK_THROWS_WITH(Device::gpu(), HEDDLE_CONTAINS("no device is detected"));
    CHECK(!Device::open().is_gpu());
  });
}

TEST_CASE("a device that Heddle has no target for is passed over") {
  with_each_driver([](const Driver& driver) {
    const bool is_hip = &driver == &kHip;
    const Setting other(is_hip ? kCuda.variable : kHip.variable, "/no/such/library");
    const Setting mixed("STAND_IN_CHIP", is_hip ? "gfx1036,gfx942" : "61,90");
    const Device device = Device::gpu();
    const DeviceBuffer x = device.upload(std::vector{1});
    device.load(adder(2)).launch(driver.open(1).create_stream(), x);
    CHECK(x.download<int>() == std::vector{3});

    const Setting old("STAND_IN_CHIP", is_hip ? "gfx803,gfx600" : "61,52");
    CHECK_THROWS_WITH(Device::gpu(), HEDDLE_CONTAINS(is_hip ? "gfx803" : "sm_61") &&
                                         HEDDLE_CONTAINS(is_hip ? "gfx600" : "sm_52"));
    CHECK_THROWS_WITH(Device::open(), HEDDLE_CONTAINS(is_hip ? "gfx803" : "sm_61"));
  });
}

TEST_CASE("a grid that is too tall for HIP is named as the cause") {
  const Setting library(kHip.variable, kHip.library);
  const LoadedKernel kernel = Device::hip().load(parse("kernel k(n: i32) grid(1, n) threads(1) {}"));
  CHECK_THROWS_WITH(kernel.launch({}, 65537), HEDDLE_CONTAINS("more than 65536 workgroups along y or z"));
}

TEST_CASE("HIP is found under the names of ROCm 5 to 7, and a loaded copy comes first") {
  const auto run_with = [](const std::string& settings) {
    return shell(fmt::format("ASAN_OPTIONS=verify_asan_link_order=0 {} '{}' run '{}' n=9 a=2 --on gpu",
                             settings, HEDDLE_PROGRAM, source_path("examples/kernels/saxpy.hed").string()))
        .output;
  };
  const auto on_stand_in = HEDDLE_CONTAINS("ran on Stand-in (gfx942)");
  for (const std::string version : {".5", ".6", ".7", ""}) {
    INFO(version);
    const ScratchFolder root, other;
    const std::filesystem::path library = root / ("lib/libamdhip64.so" + version);
    std::filesystem::create_directory(library.parent_path());
    std::filesystem::create_symlink(kHip.library, library);
    CHECK_THAT(run_with(fmt::format("ROCM_PATH='{}'", root.path())), on_stand_in);

    std::filesystem::create_directory(other / "lib");
    std::filesystem::create_symlink(HEDDLE_IDLE_DRIVER, other / "lib/libamdhip64.so.7");
    CHECK_THAT(run_with(fmt::format("ROCM_PATH='{}' LD_LIBRARY_PATH='{}' LD_PRELOAD='{}'", other.path(),
                                    library.parent_path().string(), library.string())),
               on_stand_in);
    // The machine may have a ROCm of its own, which would come before any name but the newest.
    if (version == ".7")
      CHECK_THAT(run_with(fmt::format("ROCM_PATH= LD_LIBRARY_PATH='{}'", library.parent_path().string())),
                 on_stand_in);
  }
}

TEST_CASE("a driver that does not load is told from one that is not there") {
  const ScratchFolder folder;
  const std::string file = folder / "libamdhip64.so";
  const Setting library(kHip.variable, file.c_str());
  CHECK_THROWS_WITH(Device::hip(), HEDDLE_CONTAINS("there is no " + file) && HEDDLE_CONTAINS(kHip.variable));
  write_file(file, std::string(1000, 'x'));
  CHECK_THROWS_WITH(Device::hip(), HEDDLE_CONTAINS("invalid ELF header"));
}

}  // namespace heddle::test
