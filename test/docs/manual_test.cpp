// The C++ that the manual quotes and no example has.
#include <heddle/accesses.hpp>
#include <heddle/generators.hpp>
#include <heddle/heddle.hpp>
#include <heddle/prover.hpp>
#include <heddle/testing.hpp>

#include "support/catch.hpp"
#include "support/kernels.hpp"

namespace {

using heddle::test::Array;
using heddle::test::example;

std::vector<int> after(const heddle::Graph& graph, const std::vector<int>& x) {
  const auto inputs = heddle::test::inputs_for(graph, "", {{"x", Array::of<int>(x)}});
  return heddle::test::run_reference(graph, inputs).tensors.at("x").as<int>();
}

TEST_CASE("builder.md: a load happens where its expression is evaluated") {
  heddle::Builder k("swap");
  auto x = k.tensor("x", heddle::i32, {2});
  k.grid(1).threads(1);
  auto first = x[0];
  x[0] = x[1];
  x[1] = first;
  CHECK(after(k.finish(), {1, 2}) == std::vector{2, 1});
}

TEST_CASE("builder.md: a side in a lambda waits") {
  heddle::Builder k("clip");
  auto n = k.scalar("n", heddle::i32);
  auto x = k.tensor("x", heddle::i32, {n});
  k.grid(1).threads(64);
  auto i = k.thread().x;
  k.when(i < n && [&] { return x[i] > 0; }, [&] { x[i] = 0; });
  CHECK(after(k.finish(), {1, -2, 3}) == std::vector{0, -2, 0});
}

TEST_CASE("contracts.md: a launch in place must save what it overwrites") {
  const heddle::Graph graph = example("scale");
  const heddle::Target& target = heddle::Target::named("gfx942");
  const int count = 1000;
  const heddle::DevicePointer xs{0x10000}, ys = xs;
  std::vector<heddle::PitchedRange> to_copy;

  auto kernel = heddle::compile(graph, target);
  bool again = kernel.contract.check(count, 2.0F, xs, ys).idempotent;

  std::array<heddle::Argument, 4> arguments{count, 2.0F, xs, ys};
  kernel.contract.for_each(heddle::Bytes::ToSave, {.arguments = arguments},
                           [&](const heddle::PitchedRange& range) { to_copy.push_back(range); });

  CHECK(!again);
  REQUIRE(to_copy.size() == 1);
  CHECK(to_copy[0].width == 4000);
}

TEST_CASE("development.md: a kernel is run from a test") {
  using namespace heddle;
  using namespace heddle::test;
  // clang-format off
  const Graph graph = parse("kernel k(n: i32, x: f32[n]) grid(1) threads(64) { x[0 +: 64] = x[0 +: 64] * 2 }");
  const Inputs inputs = inputs_for(graph, "n=50");  // x gets seeded random values
  check_compiled(graph, inputs);                    // every target's simulator against the reference
  // clang-format on
}

TEST_CASE("fuzzing.md: the test kit") {
  const auto my_transform = [](heddle::Graph& graph) { heddle::simplify(graph); };
  const heddle::Graph graph = example("saxpy");
  using namespace heddle::testing;
  CHECK(keeps_meaning(my_transform, graph, {"n=100"}));
  CHECK(keeps_meaning(my_transform, RandomKernels{.count = 10, .modes = {"divergence", "views"}}));
}

TEST_CASE("generators.md: a linear layer") {
  auto device = heddle::Device::simulator(heddle::Target::named("gfx942"));
  auto stream = device.create_stream();
  const int tokens = 3;
  constexpr uint16_t kOne = 0x3C00, kSixtyFour = 0x5400;  // in f16
  auto x = device.upload(std::vector<uint16_t>(size_t{tokens} * 64, kOne));
  auto weights = device.upload(std::vector<uint16_t>(size_t{96} * 64, kOne));
  auto y = device.upload(std::vector<uint16_t>(size_t{tokens} * 96));

  using namespace heddle::generators;

  const Gemm problem{.m = kAtLaunch, .n = 96, .k = 64, .b = {.transposed = true}, .alignment = 16};
  const Routine linear(device, gemm(problem, device.target()));
  linear.launch(stream, {{"m", tokens}, {"a", x}, {"b", weights}, {"d", y}});

  CHECK(y.download<uint16_t>() == std::vector<uint16_t>(size_t{tokens} * 96, kSixtyFour));
}

TEST_CASE("generators.md: an epilogue") {
  using namespace heddle::generators;
  Gemm problem{.m = 1, .n = 2, .k = 1, .a = {heddle::f32}, .b = {heddle::f32}, .d = {heddle::f32}};
  problem.epilogue = [](heddle::Builder& k, const GemmSizes& size) {
    auto bias = k.tensor("bias", heddle::f32, {size.n});
    auto skip = k.tensor("skip", heddle::f32, {size.batch, size.m, size.n});
    return [=](const GemmTile& tile) {
      return max(tile.values + bias[tile.columns], 0) + skip[{tile.batch, tile.rows, tile.columns}];
    };
  };

  auto device = heddle::Device::simulator(heddle::Target::named("sm_90"));
  const auto floats = [&](const std::vector<float>& values) { return device.upload(values); };
  auto a = floats({2}), b = floats({3, -3}), bias = floats({1, 1}), skip = floats({10, 20}),
       d = floats({0, 0});
  const Routine routine(device, gemm(problem, device.target()));
  routine.launch(device.create_stream(), {{"a", a}, {"b", b}, {"bias", bias}, {"skip", skip}, {"d", d}});
  CHECK(d.download<float>() == std::vector<float>{17, 20});
}

TEST_CASE("import.md: an imported kernel is launched with a shape") {
  const std::string text = heddle::compile(example("saxpy"), heddle::Target::named("sm_80")).code.bytes;
  auto device = heddle::Device::simulator(heddle::Target::named("gfx942"));
  auto stream = device.create_stream();
  auto xs = device.upload(std::vector<float>(1000, 2));
  auto ys = device.upload(std::vector<float>(1000, 1));

  const heddle::PtxModule module(text, "kernels.ptx");
  auto saxpy = device.load(module.import(module.kernel("saxpy")));
  const heddle::LaunchShape shape{.grid = {4, 1, 1}, .threads = {256, 1, 1}};
  saxpy.launch(stream, shape, 1000, 2.5F, xs, ys);

  CHECK(ys.download<float>() == std::vector<float>(1000, 6));
}

TEST_CASE("synchronisation.md: the prover names two threads that meet") {
  heddle::Graph graph = heddle::parse(
      "kernel k(x: i32[128], y: i32[128]) grid(1) threads(128) { x[thread.x] = 1; y[thread.x] = x[127 - "
      "thread.x] }");
  heddle::AccessTrace trace(graph);
  heddle::Prover prover(trace);
  const heddle::Access& store = trace.accesses()[0];
  const heddle::Access& load = trace.accesses()[1];
  const heddle::Pairing pairing{.between = heddle::Between::DifferentWaves, .wave_size = 64};
  const heddle::Overlap overlap = prover.can_overlap(store, load, pairing);

  CHECK(overlap.answer == heddle::Answer::Yes);
  CHECK(overlap.threads[0] + overlap.threads[1] == 127);
}

}  // namespace
