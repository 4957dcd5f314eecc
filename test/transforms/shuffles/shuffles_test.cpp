#include "heddle/shuffles.hpp"

#include <fmt/format.h>

#include "fuzz/generate.hpp"
#include "support/catch.hpp"
#include "support/kernels.hpp"
#include "support/tools.hpp"

namespace heddle::test {
namespace {

using enum ShufflePolicy;

constexpr const char* kTensors = "n: i32, x: u32[12, n], y: u32[12, n], out: u32[1024] noalias";

Graph kernel_of(std::string_view body, std::string_view launch = "threads(100)",
                std::string_view parameters = kTensors) {
  return parse(
      fmt::format("kernel k({}) grid(1) {} {{\nlet t = thread.x\nlet id = (thread.z * threads.y + "
                  "thread.y) * threads.x + t\n{}\n}}",
                  parameters, launch, body));
}

ShuffleReport report_of(Graph graph, const Target& target, ShufflePolicy policy = Always) {
  run_transforms(graph, std::vector<std::string>{"simplify", "unroll", "simplify", "unroll_small"}, target);
  return report_shuffles(std::move(graph), target, policy);
}

ShuffleReport report_of(const Graph& graph) { return report_of(graph, Target::named("sm_90")); }

Outcome run_with(const Graph& graph, const Target& target, const Inputs& inputs, ShufflePolicy policy) {
  const Device device = Device::simulator(target);
  return runtime::run(device, device.load(graph, {.shuffles = policy, .verify_each = true}), inputs);
}

/// Checks the transform alone in the reference, and the code of both families. Gives the share of the bytes
/// that sm_90 still loads.
double check_results(const Graph& graph, std::string_view words = "n=300") {
  const Inputs inputs = inputs_for(graph, words);
  const Outcome want = run_reference(graph, inputs);
  double share = 0;
  for (const char* name : {"gfx942", "sm_90"}) {
    INFO(name);
    const Target& target = Target::named(name);
    Graph alone = graph;
    substitute_shuffles(alone, target, Always);
    check_same(run_reference(parse(to_text(alone)), inputs), want);
    const Outcome got = run_with(graph, target, inputs, Always);
    check_same(got, want, runtime::tolerance_for(graph));
    const auto bytes = [](const Outcome& outcome) { return outcome.report.counters->global_load_bytes; };
    share =
        static_cast<double>(bytes(got)) / static_cast<double>(bytes(run_with(graph, target, inputs, Never)));
    CHECK(share <= 1);
  }
  return share;
}

/// Also checks the results.
std::pair<uint32_t, uint32_t> shuffled_and_reused(const Graph& graph, std::string_view words = "n=300") {
  const double share = check_results(graph, words);
  const ShuffleReport report = report_of(graph);
  CHECK((share < 1) == (report.shuffles + report.reused != 0));
  return {report.shuffles, report.reused};
}

using Counts = std::pair<uint32_t, uint32_t>;

}  // namespace

TEST_CASE("the middle of a row serves the rest, and only the edge lanes load") {
  const Graph graph =
      kernel_of("out[t] = x[0, t] + 3 * x[0, t + 1] + 5 * x[0, t + 2] + 7 * x[0, t + 3] + 9 * x[0, t + 4]",
                "threads(64)");
  const ShuffleReport report = report_of(graph);
  CHECK(report.loads == 5);
  CHECK(report.shuffles == 4);
  CHECK(report.mean_distance == 1.5);
  CHECK_THAT(check_results(graph), Catch::Matchers::WithinRel((32.0 + 6) / (5 * 32), 1e-6));
}

TEST_CASE("a source does not move above a store") {
  const Graph graph = kernel_of("out[t] = x[0, t] + 3 * x[0, t + 2]\n out[t + 200] = x[0, t + 1]");
  CHECK(shuffled_and_reused(graph) == Counts{2, 0});
  CHECK(report_of(graph).mean_distance == 1.5);
}

TEST_CASE("elements of every width are shuffled") {
  const char* type = GENERATE("bool", "i8", "u16", "f16", "bf16", "f32", "i64", "f64");
  INFO(type);
  const Graph graph =
      kernel_of("a[t] = x[t]\n b[t] = x[t + 1]\n c[t] = x[t + 3]", "threads(70)",
                fmt::format("n: i32, x: {0}[n] noalias, a: {0}[n], b: {0}[n], c: {0}[n]", type));
  CHECK(shuffled_and_reused(graph) == Counts{2, 0});
}

TEST_CASE("lanes run along any axis, and over the ends of rows") {
  const char* launch = GENERATE("threads(8, 8)", "threads(5, 3, 2)", "threads(1, 10)", "threads(24, 3)");
  INFO(launch);
  const Graph graph = kernel_of(
      "let i = thread.y + 1\n let j = t + 1 + 40 * thread.z\n"
      "out[id] = x[i, j] + 3 * x[i - 1, j] + 5 * x[i + 1, j] + 7 * x[i, j - 1] + 9 * x[i, j + 1]",
      launch);
  CHECK(shuffled_and_reused(graph).first >= 2);
}

TEST_CASE("indices may be flat, clamped, strided, reversed or taken apart") {
  const char* element =
      GENERATE("x[0, 2 * t + 2 * {}]", "x[0, 200 - t + {}]", "x[0, min(t + {}, 97)]",
               "x[t / 13, t % 13 + {}]", "x[t / (n - 280), t % (n - 280) + {}]",
               "x[0, i64(t + n - 300) + {}]", "x[0, u32(t + n) - u32(300 - {})]", "row[{}]");
  INFO(element);
  const auto at = [&](int offset) { return fmt::format(fmt::runtime(element), offset); };
  const Graph graph =
      kernel_of(fmt::format("view row = x[1, t +: 3]\n out[t] = {} + 3 * {} + 5 * {}", at(0), at(1), at(2)));
  CHECK(shuffled_and_reused(graph) == Counts{2, 0});
}

TEST_CASE("loads that no lane shares are left") {
  const char* sum = GENERATE("x[0, 2 * t] + x[0, 2 * t + 1]", "x[0, t] + x[1, t]", "x[0, t] + y[0, t + 1]",
                             "x[0, t] + x[0, t + 40]", "x[t % 3, t * t % 7] + x[t % 3, t * t % 7 + 1]",
                             "x[0, u8(t + 200)] + x[0, i32(u8(t + 200)) + 1]");
  INFO(sum);
  CHECK(shuffled_and_reused(kernel_of(fmt::format("out[t] = {}", sum))) == Counts{0, 0});
}

TEST_CASE("a lane whose source is inactive or guarded loads for itself") {
  const char* body = GENERATE("if t % 5 != 0 { out[t] = x[0, t] + 3 * x[0, t + 1] }",
                              "let a = x[0, t]\n if t % 5 != 0 { out[t] = a + 3 * x[0, t + 1] }",
                              "let a = load(x[0, t], u32) when t % 5 != 0\n let b = load(x[0, t + 1], u32) "
                              "when t % 7 != 0\n out[t] = a + 3 * b",
                              "let a = t > 0 ? x[0, t - 1] : 9\n out[t] = a + 3 * x[0, t]",
                              "for i in 0..t / 9 { out[t] += x[i % 12, t] + 3 * x[i % 12, t + 1] }");
  INFO(body);
  CHECK(shuffled_and_reused(kernel_of(body)).first == 1);
}

TEST_CASE("a load that has a branch to itself takes part as a guarded one") {
  const auto counts = [](std::string_view first) {
    INFO(first);
    return shuffled_and_reused(kernel_of(fmt::format(
        "var sum: u32 = 1\n{}\nif t % 7 != 0 {{ sum = sum * 3 + x[0, t + 1] }}\nout[t] = sum", first)));
  };
  CHECK(counts("if t > 0 { if t % 5 != 0 { sum = x[0, t - 1] } }") == Counts{1, 0});
  CHECK(counts("if t == 0 { sum = 4 } else { sum = x[0, t - 1] }") == Counts{1, 0});
  CHECK(counts("if t > 0 { y[0, t] = 5\n sum = x[0, t - 1] }") == Counts{0, 0});

  Graph apart = kernel_of("var sum: u32 = 1\n if t > 0 { sum = x[0, t - 1] }\n out[t] = sum + x[1, t]");
  const std::string before = to_text(apart);
  CHECK(substitute_shuffles(apart, Target::named("sm_90"), Always).empty());
  CHECK(to_text(apart) == before);
}

TEST_CASE("no value is taken across what may change it") {
  const auto counts = [](std::string_view between, std::string_view launch = "threads(100)") {
    INFO(between);
    return shuffled_and_reused(kernel_of(
        fmt::format("let a = x[0, t]\n{}\nout[t] = a + 3 * x[0, t + 1] + 5 * x[0, t]", between), launch));
  };
  // The two loads that follow are still each other's neighbours.
  CHECK(counts("out[t + 200] = a") == Counts{1, 1});
  CHECK(counts("x[0, t] = a + 1") == Counts{1, 0});
  CHECK(counts("y[1, t] = a + 1") == Counts{1, 0});
  CHECK(counts("if t == 7 { atomic_add(x[0, 9], 1) }") == Counts{1, 0});
  CHECK(counts("barrier", "threads(100) sync(manual)") == Counts{1, 1});
  CHECK(counts("barrier\n x[0, t] = a + 1\n barrier", "threads(100) sync(manual)") == Counts{1, 0});

  const Graph looped =
      kernel_of("let a = x[0, t]\n for i in 0..n - 297 { let b = x[0, t + 1]\n x[0, t] = a + b }");
  CHECK(shuffled_and_reused(looped) == Counts{0, 0});
  const Graph overlaid = kernel_of("let a = x[0, t]\n y[0, t] = a + 1\n out[t] = x[0, t]");
  CHECK(shuffled_and_reused(overlaid, "n=300 y=@x") == Counts{0, 0});
}

TEST_CASE("barriers still order a stencil in place") {
  const Graph graph = kernel_of(
      "for i in 0..n - 296 { x[0, t + 1] = x[0, t] + 3 * x[0, t + 1] + 5 * x[0, t + 2] }", "threads(200)");
  CHECK(shuffled_and_reused(graph) == Counts{2, 0});
}

TEST_CASE("a loop takes what its last trip loaded") {
  const char* loop = GENERATE("for i in 0..n - 290 {{ {} }}", "for i in t % 3..t % 11 {{ {} }}",
                              "var i = 0\n while i < n - 290 {{ {}\n i += 1 }}",
                              "for i in 0..n - 290 {{ if (i + t) % 4 != 0 {{ {} }} }}");
  INFO(loop);
  const std::string trip = "sum = sum * 3 + x[i, t] + 5 * x[i + 1, t] + 7 * x[i + 2, t]";
  const std::string body = "var sum: u32 = 0\n" + fmt::format(fmt::runtime(loop), trip) + "\nout[t] = sum";
  CHECK(shuffled_and_reused(kernel_of(body)) == Counts{0, 2});
}

TEST_CASE("a loop that writes its memory loads afresh") {
  CHECK(shuffled_and_reused(kernel_of("for i in 0..10 { x[i + 1, t] = x[i, t] + 3 * x[i + 1, t] }")) ==
        Counts{0, 0});
}

TEST_CASE("ordered loads stay, and no lane waits for another after a spin") {
  const auto shuffles_in = [](const char* body) {
    return report_of(kernel_of(body, "threads(64) sync(manual)")).shuffles;
  };
  CHECK(shuffles_in("out[t] = x[0, t] + x[0, t + 1]") == 1);
  CHECK(shuffles_in("out[t] = x[0, t] + (load(x[0, t + 1], u32) relaxed(device))") == 0);
  CHECK(shuffles_in("while atomic_add(y[0, 0], 0) != u32(t) { }\n out[t] = x[0, t] + x[0, t + 1]") == 0);
  CHECK(shuffles_in("x[0, t + 1] = 7\n out[t] = x[0, t] + x[0, t + 1]") == 0);
}

TEST_CASE("auto wants a measurement or a clear margin") {
  const Graph graph = kernel_of("out[t] = x[0, t] + 3 * x[0, t + 1] + 5 * x[0, t]");
  for (const Target& target : Target::all()) {
    const ShuffleReport report = report_of(graph, target, Auto);
    CHECK(report.decisions.size() == 2);
    CHECK(Counts{report.shuffles, report.reused} == Counts{0, 1});
    CHECK(report_of(graph, target, Never).reused == 0);
  }
  Target slow = Target::named("sm_90");
  slow.costs.cached_load = 7;
  CHECK(report_of(graph, slow, Auto).shuffles == 0);
  slow.costs.measured = true;
  CHECK(report_of(graph, slow, Auto).shuffles == 1);
  slow.unit.registers = 19 * 2;  // one more register costs half the waves
  slow.costs.load_latency = 200;
  CHECK(report_of(graph, slow, Auto).shuffles == 0);
}

TEST_CASE("a kernel that gains nothing is left as it was") {
  Graph graph = example("saxpy");
  const std::string before = to_text(graph);
  CHECK(substitute_shuffles(graph, Target::named("gfx942"), Always).empty());
  CHECK(to_text(graph) == before);
}

TEST_CASE("most of the fuzzer's kernels get shuffles when it is asked for them") {
  constexpr uint32_t kKernels = 200;
  std::map<ShuffleDecision::From, uint32_t> kernels_with;
  for (uint64_t i = 0; i < kKernels; ++i) {
    const Graph graph = parse(fuzz::generate(fuzz::kernel_seed(0, i), {}, fuzz::Neighbours::Many).text);
    std::set<ShuffleDecision::From> kinds;
    for (const ShuffleDecision& decision : report_of(graph).decisions) kinds.insert(decision.from);
    for (const ShuffleDecision::From kind : kinds) ++kernels_with[kind];
  }
  CHECK(kernels_with[ShuffleDecision::From::OtherLane] > kKernels * 2 / 3);
  CHECK(kernels_with[ShuffleDecision::From::OwnLane] > kKernels / 3);
  CHECK(kernels_with[ShuffleDecision::From::LastTrip] > kKernels / 10);
}

TEST_CASE("on AMD the next lane comes by DPP, inside the select") {
  const auto code = [](const char* body) {
    return compile_to_assembly(kernel_of(body), Target::named("gfx942"), {.shuffles = Always});
  };
  CHECK_THAT(code("out[t] = x[0, t] + x[0, t + 1] + x[0, t + 2]"),
             HEDDLE_CONTAINS("v_cndmask_b32_dpp") && HEDDLE_CONTAINS("wave_shl:1") &&
                 HEDDLE_CONTAINS("wave_shr:1") && !HEDDLE_CONTAINS("v_mov_b32_dpp") &&
                 !HEDDLE_CONTAINS("ds_bpermute"));
  CHECK_THAT(code("out[t] = x[0, t] + x[0, t + 2]"), HEDDLE_CONTAINS("ds_bpermute"));
}

TEST_CASE("DPP stays out of the instructions that reverse their sources") {
  const auto code = [](const char* value) {
    const Graph graph =
        kernel_of(fmt::format("let v = x[0, t]\n out[t] = {}", value), "threads(64) wave(64)");
    return compile_to_assembly(graph, Target::named("gfx942"));
  };
  CHECK_THAT(code("shuffle_xor(v, 1) - v"), HEDDLE_CONTAINS("v_sub_u32_dpp"));
  CHECK_THAT(code("v ^ shuffle_xor(v, 1)"), HEDDLE_CONTAINS("v_xor_b32_dpp"));
  for (const char* value : {"v - shuffle_xor(v, 1)", "v << shuffle_xor(v, 1)", "v >> shuffle_xor(v, 1)"})
    CHECK_THAT(code(value), HEDDLE_CONTAINS("v_mov_b32_dpp"));
}

}  // namespace heddle::test
