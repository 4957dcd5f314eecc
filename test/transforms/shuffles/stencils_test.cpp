// The ten stencils, as written and as nvcc compiles them, and other shapes of imported code.
#include <fmt/format.h>

#include <numeric>

#include "heddle/import.hpp"
#include "support/catch.hpp"
#include "support/kernels.hpp"
#include "support/tools.hpp"

namespace heddle::test {
namespace {

using enum ShufflePolicy;

struct Stencil {
  const char* name;
  uint32_t replaced;  // of its loads, by PTXASW
  uint32_t loads;
};
constexpr std::array<Stencil, 10> kStencils{{{"divergence", 1, 6},
                                             {"gameoflife", 6, 9},
                                             {"gaussblur", 20, 25},
                                             {"gradient", 1, 6},
                                             {"lapgsrb", 12, 25},
                                             {"laplacian", 2, 7},
                                             {"tricubic", 48, 67},
                                             {"uxx1", 3, 17},
                                             {"wave13pt", 4, 14},
                                             {"whispering", 6, 19}}};
constexpr std::array kTargets{"gfx942", "sm_90"};
constexpr double kTolerance = 1e-4;

Graph written(const Stencil& stencil) {
  return parse(read_file(source_path(fmt::format("examples/stencils/{}.hed", stencil.name))));
}

bool has_depth(const Graph& graph) { return graph[ParameterId{2}].name == "nz"; }

Inputs inputs_of(const Graph& graph) {
  Inputs weights;
  for (const Parameter& parameter : graph.parameters) {
    if (parameter.type == f32) weights[parameter.name] = Scalar::of_float(f32, 0.5 + 0.25 * weights.size());
  }
  return inputs_for(graph, has_depth(graph) ? "nx=75 ny=6 nz=6" : "nx=75 ny=6", weights);
}

ShuffleReport report_of(Graph graph, const Target& target) {
  run_transforms(graph, std::vector<std::string>{"simplify", "unroll", "simplify"}, target);
  return report_shuffles(std::move(graph), target, Always);
}

std::optional<PtxModule> compile_cuda(std::string_view source) {
  const std::string nvcc = cuda_tool("nvcc");
  if (nvcc.empty()) return std::nullopt;
  const ScratchFolder folder;
  const Finished done = shell(fmt::format("{} -ptx -O3 -arch=sm_80 '{}' -o {}", nvcc,
                                          source_path(source).string(), folder / "out.ptx"));
  INFO(done.output);
  REQUIRE(done.status == 0);
  return PtxModule(read_file(folder / "out.ptx"), "out.ptx");
}

const std::optional<PtxModule>& shapes() {
  static const std::optional<PtxModule> module = compile_cuda("test/transforms/shuffles/shapes.cu");
  return module;
}

Graph imported_shape(std::string_view kernel) {
  const PtxModule& module = shapes().value();
  return module.import(module.kernel(kernel));
}

/// Launches the CUDA form of a stencil on the inputs of its other form.
Outcome run_imported(const Graph& imported, const Graph& other, const Inputs& inputs, const Target& target,
                     const Dim3& threads) {
  const Device device = Device::simulator(target);
  const runtime::Job job(device, Signature(other), inputs);
  std::vector<Scalar> values;
  for (const Argument& argument : job.arguments()) {
    const auto* pointer = std::get_if<DevicePointer>(&argument.value);
    values.push_back(pointer != nullptr ? Scalar{u64, pointer->address} : std::get<Scalar>(argument.value));
  }
  std::vector<std::span<const std::byte>> bytes;
  bytes.reserve(values.size());
  for (const Scalar& value : values)
    bytes.push_back(std::as_bytes(std::span(&value.bits, 1)).first(size_of(value.type)));
  const LaunchShape shape{{75 / threads[0] + 1, 6 / threads[1] + 1, has_depth(other) ? 4U : 1U}, threads};
  LaunchReport report =
      device.load(imported, {.shuffles = Always, .verify_each = true}).launch_with({}, shape, bytes);
  return {job.download(), std::move(report)};
}

}  // namespace

TEST_CASE("the ten stencils lose as many loads as PTXASW takes from them") {
  const Stencil stencil = GENERATE(from_range(kStencils));
  const Graph graph = written(stencil);
  const Inputs inputs = inputs_of(graph);
  const Outcome want = run_reference(graph, inputs);
  for (const char* name : kTargets) {
    INFO(stencil.name << " on " << name);
    const ShuffleReport report = report_of(graph, Target::named(name));
    CHECK(report.loads == stencil.loads);
    CHECK(report.shuffles + report.reused >= stencil.replaced);
    const Device device = Device::simulator(Target::named(name));
    check_same(runtime::run(device, device.load(graph, {.shuffles = Always}), inputs), want, kTolerance);
  }
}

TEST_CASE("through nvcc, the ten stencils keep no more real loads than PTXASW leaves") {
  static const std::optional<PtxModule> module = compile_cuda("examples/stencils/stencils.cu");
  if (!module) return;
  const Stencil stencil = GENERATE(from_range(kStencils));
  const Graph imported = module->import(module->kernel(stencil.name));
  const Graph graph = written(stencil);
  const Inputs inputs = inputs_of(graph);
  const Outcome want = run_reference(graph, inputs);
  for (const char* name : kTargets) {
    INFO(stencil.name << " on " << name);
    const Target& target = Target::named(name);
    const ShuffleReport report = report_of(imported, target);
    CHECK(report.loads - report.shuffles - report.reused <= stencil.loads - stencil.replaced);
    for (const Dim3& threads : {Dim3{128, 1, 1}, Dim3{13, 3, 1}})
      check_same(run_imported(imported, graph, inputs, target, threads), want, kTolerance);
  }
}

TEST_CASE("imported kernels find their neighbours, in any shape of launch") {
  if (!shapes()) return;
  const auto [kernel, shuffles, reused] =
      GENERATE(table<const char*, uint32_t, uint32_t>({{"strides_over_the_grid", 2, 0},
                                                       {"walks_pointers", 2, 0},
                                                       {"marches", 0, 2},
                                                       {"clamps", 2, 0},
                                                       {"guards", 2, 0},
                                                       {"branches", 6, 0},
                                                       {"returns_before_a_barrier", 2, 0},
                                                       {"returns_in_a_branch_before_a_barrier", 0, 0},
                                                       {"returns_in_a_loop_before_a_barrier", 0, 0},
                                                       {"polls", 0, 0},
                                                       {"divides", 2, 0},
                                                       {"loads_bytes", 2, 0},
                                                       {"stores_between", 0, 0}}));
  const Graph graph = imported_shape(kernel);
  constexpr int kWidth = 90, kHeight = 6;
  std::vector<uint32_t> numbers(size_t{kWidth} * kHeight);
  for (uint32_t i = 0; i < numbers.size(); ++i) numbers[i] = i * i * 2654435761U;

  for (const char* name : kTargets) {
    INFO(kernel << " on " << name);
    const ShuffleReport report = report_of(graph, Target::named(name));
    CHECK(report.shuffles == shuffles);
    CHECK(report.reused == reused);
    const Device device = Device::simulator(Target::named(name));
    const DeviceBuffer x = device.upload(numbers);
    const auto run = [&](ShufflePolicy policy, const Dim3& threads) {
      const DeviceBuffer y = device.upload(numbers);
      const LaunchReport done = device.load(graph, {.shuffles = policy})
                                    .launch({}, LaunchShape{{2, 3, 1}, threads}, kWidth, kHeight, x, y);
      return std::pair(y.download<uint32_t>(), done.counters->global_load_bytes);
    };
    for (const Dim3& threads : {Dim3{64, 1, 1}, Dim3{21, 2, 1}, Dim3{8, 8, 1}}) {
      const auto [got, bytes] = run(Always, threads);
      const auto [want, all_bytes] = run(Never, threads);
      CHECK(got == want);
      CHECK((bytes < all_bytes) == (shuffles + reused != 0));
    }
  }
}

TEST_CASE("an imported branch takes a ballot even where only a race could part its lanes") {
  if (!shapes()) return;
  const Graph graph = imported_shape("reads_a_flag");
  const std::string code = compile_to_assembly(graph, Target::named("sm_90"), {.shuffles = Always});
  CHECK_THAT(code, HEDDLE_CONTAINS("shfl.sync"));
  CHECK(code.find("vote.sync") < code.find(" bra "));
}

TEST_CASE("lanes on either side of a wrapped index do not take each other's values") {
  if (!shapes()) return;
  const Graph graph = imported_shape("wraps");
  const Target& target = Target::named(GENERATE(from_range(kTargets)));
  REQUIRE(report_of(graph, target).shuffles == 2);

  // Ten lanes read the end of 4 GiB, and the rest its beginning. The pages between are never touched.
  constexpr uint64_t kHalf = uint64_t{1} << 31;
  constexpr uint32_t kBefore = 10, kLanes = 32;
  const Device device = Device::simulator(target);
  DeviceBuffer x = device.allocate_bytes(2 * kHalf + 2);
  std::vector<uint8_t> end(kBefore + 2), beginning(kLanes);
  std::iota(end.begin(), end.end(), 1);
  std::iota(beginning.begin(), beginning.end(), 100);
  x.write(std::as_bytes(std::span(end)), 2 * kHalf - kBefore);
  x.write(std::as_bytes(std::span(beginning)));
  const DeviceBuffer y = device.allocate(u32, kLanes);
  device.load(graph, {.shuffles = Always})
      .launch({}, LaunchShape{.threads = {kLanes, 1, 1}}, static_cast<uint32_t>(kHalf - kBefore), x.at(kHalf),
              y);

  std::vector<uint32_t> want;
  for (uint32_t lane = 0; lane < kLanes; ++lane) {
    const uint8_t* at = lane < kBefore ? &end[lane] : &beginning[lane - kBefore];
    want.push_back(at[0] + 3 * at[1] + 5 * at[2]);
  }
  CHECK(y.download<uint32_t>() == want);
}

}  // namespace heddle::test
