// pipeline_loops alone in the reference, and the code that the whole pipeline makes of loops of products.
#include "passes.hpp"
#include "support/tools.hpp"
#include "tiles/layouts.hpp"
#include "transforms/products/products.hpp"

namespace heddle::test {
namespace {

Graph pipelined(Graph graph, std::string_view target, Tuning tuning = {}) {
  simplify(graph);
  pipeline_loops(graph, Target::named(target), tuning);
  verify(graph);
  return graph;
}

Graph with_body(std::string_view body, std::string_view c_attribute = "") {
  return parse(
      fmt::format(R"(kernel k(n: i32, at: i32[4], a: f16[64, 64], c: f32[64, 64] {}) grid(1) threads(128) {{
    var acc = zeros(f32, 64, 64)
    for j in 0..n step 16 {{ {} }}
    c[0 +: 64, 0 +: 64] = acc }})",
                  c_attribute, body));
}

}  // namespace

TEST_CASE("a pipelined loop keeps its meaning, and loads no byte more, however few trips it makes") {
  const Graph graph = parse(Gemm{}.text());
  for (const char* target : {"gfx942", "sm_90"}) {
    for (const uint32_t stages : {2, 3, 5}) {
      const Graph staged = pipelined(graph, target, {.stages = stages});
      CHECK(count<ops::CopyTile>(staged) == 4);
      CHECK(count<ops::Barrier>(staged) == 0);
      for (const char* loop :
           {"first=0 k=0", "first=0 k=32", "first=-8 k=50", "first=64 k=200", "first=90 k=40"}) {
        INFO(target << " in " << stages << " stages, " << loop);
        const Inputs inputs = small_inputs(graph, fmt::format("m=70 n=40 {}", loop));
        const Outcome got = run_reference(staged, inputs), want = run_reference(graph, inputs);
        check_same(got, want);
        CHECK(got.report.counters.value().global_load_bytes ==
              want.report.counters.value().global_load_bytes);
      }
    }
  }
}

TEST_CASE("a loop of direct loads that starts a trip early keeps its meaning, and loads no byte more") {
  for (const int64_t first :
       {int64_t{0}, int64_t{-24}, int64_t{40}, int64_t{INT32_MIN} + 16, int64_t{INT32_MIN} + 8}) {
    const Graph graph = parse(fmt::format(R"(
      kernel k(length: i32, a: f16[64, 272], c: f32[64, 64]) grid(1) threads(128) {{
        var acc = zeros(f32, 64, 64)
        for j in {0}..{0} + length step 16 {{
          acc += a[0 +: 64, j & 248 +: 16] @ transpose(a[0 +: 64, 16 +: 16]) + f32(j & 63)
        }}
        c[0 +: 64, 0 +: 64] = acc }})",
                                          first));
    const Graph staged = pipelined(graph, "gfx950");
    const bool could_wrap = first - 16 < INT32_MIN;
    CHECK(count<ops::CopyTile>(staged) == (could_wrap ? 4 : 2));
    for (const int length : {-8, 0, 1, 16, 17, 70}) {
      INFO("from " << first << " for " << length);
      const Inputs inputs = small_inputs(graph, fmt::format("length={}", length));
      const Outcome got = run_reference(staged, inputs), want = run_reference(graph, inputs);
      check_same(got, want);
      CHECK(got.report.counters.value().global_load_bytes == want.report.counters.value().global_load_bytes);
      check_same(run_compiled(graph, "gfx950", inputs), want);
    }
  }
}

TEST_CASE("no copy is made for a trip whose counter would have wrapped") {
  const Graph graph =
      parse(R"(kernel k(first: i32, end: i32, a: f16[64, 256], c: f32[64, 64]) grid(1) threads(128) {
    var acc = zeros(f32, 64, 64)
    for j in first..end step 16 { acc += a[0 +: 64, j & 240 +: 16] @ a[0 +: 16, 0 +: 64] }
    c[0 +: 64, 0 +: 64] = acc })");
  for (const char* loop : {"first=2147483600 end=2147483647", "first=-2147483648 end=-2147483600",
                           "first=2147483600 end=-2147483600"}) {
    const Inputs inputs = small_inputs(graph, loop);
    const Outcome want = run_reference(graph, inputs);
    CHECK(run_reference(pipelined(graph, "sm_90"), inputs).report.counters.value().global_load_bytes ==
          want.report.counters.value().global_load_bytes);
    check_compiled(graph, inputs, 0);
  }
}

TEST_CASE("a tile is not fetched ahead where the loop may change it, or its place") {
  const auto copies = [](const Graph& graph) {
    check_compiled(graph, small_inputs(graph, "n=48"), 0);
    return count<ops::CopyTile>(pipelined(graph, "sm_90")) / 2;
  };
  const std::string product = "acc += a[0 +: 64, j +: 16] @ a[j +: 16, 0 +: 64]\n";
  CHECK(copies(with_body(product)) == 2);
  CHECK(copies(with_body(product + "a[j + 16, thread.x % 64] = f16(1)")) == 0);
  CHECK(copies(with_body(product + "c[0, 0] = 1.0")) == 0);
  CHECK(copies(with_body(product + "c[0, 0] = 1.0", "noalias")) == 2);
  CHECK(copies(with_body("acc += a[0 +: 64, at[j / 16] +: 16] @ a[j +: 16, 0 +: 64]")) == 1);
  CHECK(copies(with_body("let t = a[0 +: 64, j +: 16]\nacc += t @ transpose(t)")) == 0);
}

TEST_CASE("a loop gets fewer stages where shared memory is short") {
  const auto remark = [](Gemm gemm, const char* target) {
    Graph graph = parse(gemm.text());
    return pipeline_loops(graph, Target::named(target), {.stages = 8}).at(0).text;
  };
  CHECK_THAT(remark({.m = 128, .n = 128, .k = 64}, "sm_90"), HEDDLE_CONTAINS("in 5 stages"));
  CHECK_THAT(remark({.m = 128, .n = 128, .k = 64}, "gfx942"), HEDDLE_CONTAINS("in 2 stages"));
  CHECK_THAT(remark({.m = 128, .n = 128, .k = 128}, "gfx942"), HEDDLE_CONTAINS("no room"));
}

TEST_CASE("a product fits beside the author's shared memory if one instruction's operands do") {
  const Target& target = Target::named("gfx942");
  for (const int words : {13000, 14300}) {
    const Graph graph =
        parse(fmt::format(R"(kernel k(n: i32, a: f16[128, n], b: f16[n, 128], c: f32[128, 128])
        grid(1) threads(256) {{
      shared s: f32[{}]
      s[thread.x] = 1.0
      var acc = zeros(f32, 128, 128)
      for j in 0..n step 64 {{ acc += a[0 +: 128, j +: 64] @ b[j +: 64, 0 +: 128] }}
      c[0 +: 128, 0 +: 128] = acc + s[7] }})",
                          words));
    const Inputs inputs = small_inputs(graph, "n=80");
    check_same(simulate(graph, target, inputs, {}), run_reference(graph, inputs));
  }
}

TEST_CASE("tiles do not wait in registers that the sums need") {
  const Graph graph = parse(Gemm{.m = 256, .n = 256, .k = 32, .threads = 1024}.text());
  CHECK(count<ops::CopyTile>(pipelined(graph, "gfx942")) == 0);
  CHECK(compile(graph, Target::named("gfx942")).code.resources.spilled_bytes == 0);
}

TEST_CASE("random GEMMs are right on every target, with any stages, aligned or not") {
  for (int seed = 0; seed < random_gemms(24); ++seed) {
    std::mt19937 random(seed);
    const auto one_of = [&](std::initializer_list<uint32_t> all) {
      return all.begin()[random() % all.size()];
    };
    const Gemm gemm{std::array{f16, f16, f16, bf16, i8, f32, f64}[random() % 7],
                    one_of({16, 40, 64, 64, 64, 128, 128, 192}),
                    one_of({8, 16, 24, 32, 64, 64, 96, 128}),
                    one_of({8, 16, 32, 32, 48, 64, 128}),
                    one_of({64, 128, 128, 256, 256, 384}),
                    random() % 3 == 0,
                    random() % 2 == 0};
    const std::string words =
        fmt::format("m={} n={} k={} first={}", one_of({gemm.m, 48, 80, 33}), one_of({gemm.n, 16, 48, 21}),
                    one_of({0, 16, 4 * gemm.k, 4 * gemm.k, 208, 75}), one_of({0, 0, 0, 16, 3}));
    check_gemm(gemm, words, random);
  }
}

TEST_CASE("GEMM and attention meet no bank conflict") {
  const auto conflicts = [](const Graph& graph, const Target& target, const std::string& words) {
    const Inputs inputs = small_inputs(graph, words);
    return simulate(graph, target, inputs, aligned(inputs)).report.counters.value().bank_conflicts;
  };
  for (const Target& target : Target::all()) {
    INFO(target.name);
    CHECK(conflicts(example("gemm"), target, "m=128 n=128 k=128") == 0);
    CHECK(conflicts(example("linear"), target, "m=64 n=96 k=64") == 0);
    CHECK(conflicts(example("attention"), target, "heads=1 n=128 gain=0.125") == 0);
    if (target.name == "gfx950") CHECK(conflicts(example("mxfp4_gemm"), target, "m=128 n=128 k=512") == 0);
    if (tiles::instruction_for(target, {{f64, f64}}) != nullptr) {
      const Gemm doubles{.type = f64, .k = 16, .b_transposed = true};
      CHECK(conflicts(parse(doubles.text()), target, "m=64 n=64 k=64 first=0") == 0);
    }
    for (const Gemm& gemm :
         {Gemm{.k = 32}, Gemm{.k = 128}, Gemm{.k = 64, .a_transposed = true, .b_transposed = true}}) {
      INFO(gemm.text());
      CHECK(conflicts(parse(gemm.text()), target, "m=64 n=64 k=256 first=0") == 0);
    }
  }
}

TEST_CASE("a ring of several slots needs one barrier a trip") {
  const Graph graph = parse(Gemm{}.text());
  for (const Target& target : Target::all()) {
    for (const uint32_t stages : {3, 4}) {
      const auto barriers = [&](int trips) {
        const Inputs inputs = small_inputs(graph, fmt::format("m=64 n=64 first=0 k={}", 32 * trips));
        return simulate(graph, target, inputs, aligned(inputs, {.stages = stages}))
            .report.counters.value()
            .barriers;
      };
      INFO(target.name << " in " << stages << " stages");
      CHECK(barriers(9) - barriers(4) == 5);
    }
  }
}

TEST_CASE(
    "the copies of later trips stay in flight, and the simulator sees a wait that leaves one too many") {
  const Graph graph = parse(Gemm{}.text());
  const Inputs inputs = small_inputs(graph, "m=64 n=64 k=256 first=0");
  for (const bool tma : {false, true}) {
    const Target& target = Target::named("sm_90");
    Graph lowered = graph;
    lower(lowered, target, aligned(inputs, {.stages = 4, .tma = tma}));
    REQUIRE(count<ops::Await>(lowered) == 1);
    for_each_node(lowered, lowered.control.body, [&](NodeId id) {
      if (auto* await = lowered[id].as<ops::Await>()) CHECK(await->pending++ == 2);
    });
    CHECK_THROWS_AS(simulate(lowered, target, inputs, {}), Fault);
  }
}

TEST_CASE(
    "TMA is used only when asked for and known to be legal, and fills with zeros from an empty tensor") {
  const Graph graph = parse(R"(kernel k(m: i32, k: i32, a: f16[2, m, k], b: f16[64, 128], c: f32[64, 128])
      grid(1) threads(128) {
    var acc = zeros(f32, 64, 128) + 1.0
    for j in 0..64 step 32 { acc += a[1, 0 +: 64, j +: 32] @ b[j +: 32, 0 +: 128] }
    c[0 +: 64, 0 +: 128] = acc })");
  const Target& target = Target::named("sm_90");
  for (const char* words : {"m=50 k=48", "m=0 k=48", "m=50 k=0", "m=50 k=44"}) {
    INFO(words);
    const Inputs inputs = small_inputs(graph, words);
    const CompileOptions options = aligned(inputs, {.tma = true});
    CHECK(compile(graph, target, aligned(inputs)).layout.tensor_maps.empty());
    CHECK(compile(graph, target, options).layout.tensor_maps.size() ==
          (words == std::string("m=50 k=44") ? 1 : 2));
    check_same(simulate(graph, target, inputs, options), run_reference(graph, inputs));
  }
}

TEST_CASE("direct loads fill swizzled rows of any width, and tiles at an edge with zeros") {
  for (const auto& [name, load] :
       {std::pair{"gfx942", "global_load_lds_dword "}, {"gfx950", "global_load_lds_dwordx4"}}) {
    const Target& target = Target::named(name);
    for (const auto& [type, k] :
         {std::pair{f16, 16U}, {f16, 32U}, {f16, 48U}, {f16, 64U}, {f16, 128U}, {i8, 128U}, {f32, 32U}}) {
      for (const bool b_transposed : {false, true}) {
        const Gemm gemm{.type = type, .m = 40, .n = 32, .k = k, .threads = 64, .b_transposed = b_transposed};
        INFO(name << "\n" << gemm.text());
        const Graph graph = parse(gemm.text());
        const Inputs inputs = small_inputs(graph, "m=48 n=32 k=272 first=0");
        const CompileOptions options = aligned(inputs, {.direct = true});
        CHECK_THAT(compile_to_assembly(graph, target, options), HEDDLE_CONTAINS(load));
        check_same(simulate(graph, target, inputs, options), run_reference(graph, inputs));
      }
    }
  }
  CHECK_THAT(compile_to_assembly(example("gemm"), Target::named("gfx942")),
             !HEDDLE_CONTAINS("global_load_lds"));
}

TEST_CASE("ptxas takes every route with no spill, and keeps the warpgroups' products asynchronous") {
  const std::string ptxas = cuda_tool("ptxas");
  if (ptxas.empty()) return;
  const ScratchFolder folder;
  for (const auto& [name, words] :
       {std::pair{"gemm", "m=128 n=128 k=128"}, {"attention", "heads=1 n=64 gain=1"}}) {
    const Graph graph = example(name);
    for (const auto& [target, tma] : {std::pair{"sm_80", false}, {"sm_90", false}, {"sm_90", true}}) {
      const std::string code =
          compile(graph, Target::named(target), aligned(inputs_for(graph, words), {.tma = tma})).code.bytes;
      const bool is_hopper = target == std::string("sm_90");
      CHECK_THAT(code, HEDDLE_CONTAINS(is_hopper ? "wgmma.mma_async" : "ldmatrix") &&
                           HEDDLE_CONTAINS(tma ? "cp.async.bulk.tensor" : "cp.async.cg"));
      write_file(folder / "k.ptx", code);
      const Finished done = shell(fmt::format("{0} -arch={1}{2} --warn-on-spills {3} -o {3}.cubin", ptxas,
                                              target, is_hopper ? "a" : "", folder / "k.ptx"));
      CHECK(done.status == 0);
      CHECK(done.output.empty());
    }
  }
}

}  // namespace heddle::test
