// Devices. The HIP and CUDA ones talk to the stand-ins in test/drivers.
#include <fmt/format.h>

#include <future>
#include <numeric>

#include "heddle/replay.hpp"
#include "lib/runtime/stand_ins.hpp"
#include "support/catch.hpp"
#include "support/kernels.hpp"
#include "support/tools.hpp"

namespace heddle::test {
namespace {

void on_each_device(const std::function<void(const Device&)>& check) {
  check(Device::reference());
  for (const Target& target : Target::all()) check(Device::simulator(target));
  on_each_driver(check);
}

}  // namespace

TEST_CASE("typed launches queue on a stream") {
  on_each_device([](const Device& device) {
    INFO(device.name());
    const LoadedKernel saxpy = device.load(example("saxpy"));
    const Stream stream = device.create_stream();
    const DeviceBuffer x = device.upload(std::vector<float>{1, 2, 3});
    const DeviceBuffer y = device.upload(std::vector<float>{10, 20, 30, 40});
    saxpy.launch(stream, 3, 2.0F, x, y);
    saxpy.launch(stream, size_t{2}, 0.5, x.at(4), y.at(8));
    saxpy.launch(stream, 0, 2.0F, nullptr, nullptr);
    saxpy.launch({}, 1, 1.0F, std::bit_cast<const float*>(x.address()), std::bit_cast<float*>(y.address()));
    CHECK(y.download<float>() == std::vector<float>{13, 24, 37, 41.5});

    CHECK_THROWS_WITH(saxpy.launch(stream, 4, 2.0F, x, y), HEDDLE_CONTAINS("x[4] needs 16 bytes"));
    CHECK_THROWS_WITH(saxpy.launch(stream, 3, 2.0F, device.allocate(i32, 3), y),
                      HEDDLE_CONTAINS("elements of i32"));
    CHECK(device.time(stream, [&] { saxpy.launch(stream, 3, 2.0F, x, y); }) > 0);
    saxpy.launch(stream, 3, 2.0F, x, y);  // and nothing waits for this one
  });
}

TEST_CASE("a checkpoint of pitched bytes goes out and comes back on every device") {
  const Graph graph = parse(R"(kernel k(w: i32, x: u8[5, w] strides(24, 1)) grid(5) threads(32) {
    if thread.x < w { x[group.x, thread.x] += 1 }
  })");
  on_each_device([&](const Device& device) {
    const LoadedKernel kernel = device.load(graph);
    const Stream stream = device.create_stream();
    std::vector<uint8_t> before(128);
    std::iota(before.begin(), before.end(), 0);
    for (const int width : {3, 16}) {
      const DeviceBuffer x = device.upload(before);
      Replay job(device);
      job.add(kernel, width, x).save(stream);
      CHECK(job.checkpoint_bytes() == 5U * width);
      job.launch(stream);
      CHECK(x.download<uint8_t>()[98] == 99);
      job.restore(stream);
      CHECK(x.download<uint8_t>() == before);
    }
  });
}

TEST_CASE("buffers check their ranges, and may be empty") {
  on_each_device([](const Device& device) {
    DeviceBuffer buffer = device.upload(std::vector<uint8_t>{1, 2, 3, 4});
    const std::array patch{std::byte{8}, std::byte{9}};
    buffer.write(patch, 2);
    CHECK(buffer.download<uint8_t>() == std::vector<uint8_t>{1, 2, 8, 9});
    CHECK_THROWS_AS(buffer.write(patch, 3), Error);
    CHECK_THROWS_AS(buffer.write(patch, UINT64_MAX), Error);
    CHECK_THROWS_AS(buffer.at(5), Error);
    buffer = device.allocate(f32, 0);
    CHECK(buffer.download<float>().empty());
    CHECK_THROWS_AS(device.allocate(f32, UINT64_MAX / 2), Error);
    CHECK_THROWS_AS(device.allocate_bytes(uint64_t{1} << 60), Error);
  });
}

TEST_CASE("a kernel's fault is thrown by the time that its stream is idle") {
  const Graph graph = parse("kernel k(n: i32) grid(1) threads(64) { assert n > 0 }");
  on_each_device([&](const Device& device) {
    const LoadedKernel kernel = device.load(graph);
    const auto run = [&](int n) {
      kernel.launch({}, n);
      device.synchronize();
    };
    CHECK_NOTHROW(run(1));
    CHECK_THROWS_AS(run(0), Fault);
  });
}

TEST_CASE("drivers get derived arguments, mixed sizes, no arguments and much shared memory") {
  const std::vector<std::pair<Graph, std::string>> launches{
      {example("unflatten"), "n=100 width=7 level=1"},
      {parse("kernel k(a: u8, b: i64, c: bool, d: i16, y: i64[1]) grid(1) threads(1) { y[0] = i64(a) + b * "
             "i64(c) + i64(d) }"),
       "a=200 b=-5 c=true d=-300"},
      {parse("kernel k(n: i32) grid(n) threads(1) {}"), "n=1"},
      {parse(R"(kernel k(n: i32, x: i32[64]) grid(1) threads(64) {
                  shared s: i32[15000]
                  s[n + thread.x] = x[thread.x]
                  x[thread.x] = s[n + 63 - thread.x]
                })"),
       "n=14900"},
  };
  on_each_driver([&](const Device& device) {
    for (const auto& [graph, words] : launches) {
      const Inputs inputs = inputs_for(graph, words);
      check_same(runtime::run(device, device.load(graph), inputs), run_reference(graph, inputs));
    }
  });
}

TEST_CASE("code that a driver refuses leaves nothing behind") {
  on_each_driver([](const Device& device) {
    Kernel kernel = compile(example("saxpy"), device.target());
    kernel.code.entry = "daxpy";
    CHECK_THROWS_WITH(device.load(kernel), HEDDLE_CONTAINS("cannot find daxpy"));
    if (kernel.target.family != Target::Family::Ptx) return;
    kernel.code.bytes = "nonsense";
    CHECK_THROWS_WITH(device.load(kernel), HEDDLE_CONTAINS("the assembler's log"));
  });
}

TEST_CASE("code runs only on its own family") {
  const Kernel kernel = compile(example("saxpy"), Target::named("sm_90"));
  CHECK_THROWS_WITH(Device::simulator(Target::named("gfx942")).load(kernel),
                    HEDDLE_CONTAINS("compiled for sm_90"));
  CHECK_THROWS_WITH(Device::reference().load(kernel), HEDDLE_CONTAINS("cannot run on the reference"));
}

TEST_CASE("a simulator's buffer serves no other device") {
  const DeviceBuffer stranger = Device::reference().allocate(u8, 4);
  on_each_device([&](const Device& device) {
    const DeviceBuffer own = device.allocate(u8, 4);
    CHECK_THROWS_WITH(device.load(example("fill")).launch({}, 4, 1, stranger),
                      HEDDLE_CONTAINS("another device's"));
  });
}

TEST_CASE("open takes HIP, else CUDA, else the simulator") {
  const Setting no_hip(kHip.variable, "/no/such/library");
  const Setting no_cuda(kCuda.variable, "libm.so.6");
  CHECK(Device::open().name() == "the gfx942 simulator");
  CHECK_THROWS_WITH(Device::gpu(), HEDDLE_CONTAINS("HIP runtime does not load") &&
                                       HEDDLE_CONTAINS("CUDA driver has no function"));
  if (!has_cuda_header()) return;
  const Setting cuda(kCuda.variable, kCuda.library);
  CHECK(Device::open().name() == "Stand-in (sm_90)");
  const Setting hip(kHip.variable, kHip.library);
  CHECK(Device::open().name() == "Stand-in (gfx942)");
}

TEST_CASE("a GPU gets the newest target that it can run") {
  const auto target_of = [](const Driver& driver, const char* chip, int ordinal = 0) {
    const Setting library(driver.variable, driver.library);
    const Setting setting("STAND_IN_CHIP", chip);
    return std::string(driver.open(ordinal).target().name);
  };
  for (const Target* target : amd_targets())
    CHECK(target_of(kHip, std::string(target->name).c_str()) == target->name);
  CHECK_THROWS_WITH(target_of(kHip, "gfx803"), HEDDLE_CONTAINS("gfx803, for which Heddle has no target"));
  CHECK_THROWS_WITH(target_of(kHip, "gfx942", 2), HEDDLE_CONTAINS("none is number 2"));
  if (!has_cuda_header()) return;
  CHECK(target_of(kCuda, "89") == "sm_80");
  CHECK(target_of(kCuda, "90") == "sm_90");
  CHECK(target_of(kCuda, "120") == "sm_80");  // it has no wgmma
  CHECK_THROWS_WITH(target_of(kCuda, "61"), HEDDLE_CONTAINS("sm_61"));

  const Setting library(kCuda.variable, kCuda.library);
  CHECK(Device::cuda().runs(Target::named("sm_80")));
  CHECK(!Device::cuda().runs(Target::named("gfx942")));
  const Setting older("STAND_IN_CHIP", "86");
  CHECK(!Device::cuda().runs(Target::named("sm_90")));
}

TEST_CASE("a loop is pipelined within the shared memory that the GPU at hand has") {
  if (!has_cuda_header()) return;
  const Setting library(kCuda.variable, kCuda.library);
  const Setting chip("STAND_IN_CHIP", "89");
  const CompileOptions options{.tuning = {.stages = 3}};
  const Graph graph =
      parse(read_file(source_path("examples/kernels/gemm.hed")), {.defines = {{"K", 128}, {"N", 32}}});
  CHECK(compile(graph, Target::named("sm_80"), options).code.resources.shared_bytes > 99 << 10);
  CHECK(compile(graph, Device::cuda().target(), options).code.resources.shared_bytes <= 99 << 10);
}

TEST_CASE("a later GPU refuses Hopper's own instructions, and says what to do") {
  if (!has_cuda_header()) return;
  const Setting library(kCuda.variable, kCuda.library);
  const Setting chip("STAND_IN_CHIP", "100");
  CHECK_NOTHROW(Device::cuda().load(compile(example("saxpy"), Target::named("sm_90"))));
  CHECK_THROWS_WITH(Device::cuda().load(compile(example("gemm"), Target::named("sm_90"))),
                    HEDDLE_CONTAINS("compile it for sm_80"));
}

TEST_CASE("a launch has the driver encode its tensor maps") {
  if (!has_cuda_header()) return;
  const Setting library(kCuda.variable, kCuda.library);
  const Graph graph = example("linear");
  const Inputs inputs = inputs_for(graph, "m=70 n=100 k=72");
  const Device device = Device::cuda();
  const Kernel kernel = compile(graph, device.target(), {.tuning = {.tma = true}});
  REQUIRE(kernel.layout.tensor_maps.size() == 2);
  check_same(runtime::run(device, device.load(kernel), inputs), run_compiled(graph, "sm_90", inputs));
}

TEST_CASE("the real drivers have every function that is looked up") {
  const auto refusal = [](const Driver& driver) {
    try {
      driver.open(0);
      return std::string();
    } catch (const Error& error) {
      return error.message();
    }
  };
  CHECK_THAT(refusal(kHip), !HEDDLE_CONTAINS("has no function"));
  // The toolkit's stub library has the driver's functions, and fails them all.
  const auto stub = std::filesystem::path(cuda_tool("nvcc")).parent_path() / "../lib64/stubs/libcuda.so";
  if (!std::filesystem::exists(stub))
    return fmt::print("SKIPPED: the CUDA driver's functions need {}\n", stub.string());
  const Setting library(kCuda.variable, stub.c_str());
  CHECK_THAT(refusal(kCuda), !HEDDLE_CONTAINS("has no function"));
}

TEST_CASE("threads share a simulator, and what is loaded outlives its handle", "[threads]") {
  std::optional<Device> handle = Device::simulator(Target::named("gfx942"));
  const LoadedKernel add =
      handle->load(parse("kernel k(x: i32[1]) grid(1) threads(64) { atomic_add(x[0], 1) }"));
  const DeviceBuffer total = handle->upload(std::vector{0});
  handle.reset();
  std::vector<std::future<LaunchReport>> launches(8);
  for (auto& launch : launches)
    launch = std::async(std::launch::async, [&] { return add.launch({}, total); });
  for (auto& launch : launches) launch.get();
  CHECK(total.download<int>() == std::vector{8 * 64});
}

}  // namespace heddle::test
