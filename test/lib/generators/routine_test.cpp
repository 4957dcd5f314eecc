#include "heddle/generators.hpp"
#include "heddle/text.hpp"
#include "support/catch.hpp"

namespace heddle::test {
namespace {

using namespace generators;

const Target& gfx942() { return Target::named("gfx942"); }

TEST_CASE("a routine's launch is refused unless its arguments fit") {
  const Device device = Device::reference();
  const Routine routine(device,
                        gemm({.m = 2, .n = 2, .a = {.leading = 4}, .schedule = Schedule::SplitK}, gfx942()));
  const DeviceBuffer x = device.upload(std::vector<uint16_t>(64)), small = device.allocate_bytes(16);
  const auto refused = [&](NamedArguments arguments, const std::string& why) {
    arguments.insert(arguments.end(), {{"a", x}, {"b", x}, {"d", x}, {"workspace", small}});
    CHECK_THROWS_WITH(routine.launch({}, arguments), HEDDLE_CONTAINS(why));
  };
  refused({}, "gemm was not given 'k'");
  refused({{"k", 1}, {"k", 1}}, "gemm was given 'k' twice");
  refused({{"k", 1}, {"m", 2}}, "gemm has no parameter 'm'; it takes (k, a, b, d, workspace)");
  refused({{"k", -1}}, "breaks this assumption, with k = -1: k is negative");
  refused({{"k", 5}}, "breaks this assumption, with k = 5");
  refused({{"k", 4}}, "but its buffer has 16");
}

TEST_CASE("a routine queues nothing if a later kernel refuses the arguments") {
  const Device device = Device::simulator(gfx942());
  const Routine routine(
      {device.load(parse("kernel first(n: i32, x: i32[1]) grid(1) threads(1) { x[0] = n }")),
       device.load(parse("kernel second(n: i32, x: i32[n]) grid(1) threads(1) { }"))});
  const DeviceBuffer x = device.upload(std::vector{0});
  CHECK_THROWS_WITH(routine.launch({}, {{"n", 2}, {"x", x}}), HEDDLE_CONTAINS("needs 8 bytes"));
  CHECK(x.download<int>()[0] == 0);

  const std::vector<LaunchReport> reports = routine.launch({}, {{"n", 1}, {"x", x}});
  CHECK(x.download<int>()[0] == 1);
  REQUIRE(reports.size() == 2);
  CHECK(reports[1].counters.value().workgroups == 1);
}

TEST_CASE("a workspace's size needs only the scalars that it depends on, and an empty one may be left out") {
  const Device device = Device::reference();
  const Routine routine(device, gemm({.n = 16,
                                      .k = 64,
                                      .alpha = kAtLaunch,
                                      .schedule = Schedule::SplitK,
                                      .parts = 2,
                                      .tiling = GemmTiling{16, 16, 16, 64}},
                                     gfx942()));
  CHECK(routine.workspace_bytes({{"m", 17}}) == 2 * 2 * 16 * 16 * sizeof(float));
  CHECK_THROWS_WITH(routine.workspace_bytes({{"alpha", 1.0}}), "gemm was not given 'm'");
  const DeviceBuffer x = device.allocate(f16, 1024);
  const auto launch = [&](int m) {
    routine.launch({}, {{"m", m}, {"alpha", 1.0}, {"a", x}, {"b", x}, {"d", x}});
  };
  CHECK_NOTHROW(launch(0));
  CHECK_THROWS_WITH(launch(1), "gemm was not given 'workspace'");
}

}  // namespace
}  // namespace heddle::test
