// Every matrix instruction of every target: `@` picks it, and its layouts hold in the reference and the
// simulator.
#include "matrix_instructions.hpp"
#include "support/tools.hpp"
#include "transforms/products/products.hpp"

namespace heddle::test {
namespace {

std::vector<MatrixOp> instructions_in(const Graph& lowered) {
  std::vector<MatrixOp> found;
  for_each_node(lowered, lowered.control.body, [&](NodeId id) {
    const auto* mma = lowered[id].as<ops::Mma>();
    if (mma != nullptr && std::ranges::count(found, mma->op) == 0) found.push_back(mma->op);
  });
  return found;
}

std::string assembly_of(const Graph& graph, std::string_view target, std::string_view words) {
  return compile_to_assembly(graph, Target::named(target), aligned(inputs_for(graph, words)));
}

}  // namespace

TEST_CASE("a product uses each matrix instruction of a target, and is right") {
  for (const Target& target : Target::all()) {
    for (const MatrixOp op : target.matrix_ops) {
      const MatrixInstruction& mma = describe(op);
      const bool is_swapped = target.family == Target::Family::Amdgpu;
      const Gemm gemm{.type = is_swapped ? mma.b.type : mma.a.type,
                      .m = 32,
                      .n = 64,
                      .k = mma.k,
                      .b_transposed = true,
                      .b_type = is_swapped ? mma.a.type : mma.b.type,
                      .a_scaled = mma.a.is_scaled(),
                      .b_scaled = mma.a.is_scaled()};
      INFO(mma.name << " on " << target.name << "\n" << gemm.text());
      const Graph graph = parse(gemm.text());
      const Inputs inputs = small_inputs(graph, fmt::format("m=30 n=64 first=0 k={}", 2 * mma.k));
      const Outcome want = run_reference(graph, inputs);
      Graph lowered = graph;
      const Remarks remarks = lower(lowered, target, aligned(inputs));
      CHECK(std::ranges::any_of(remarks, [&](const Remark& remark) {
        return remark.text.find(mma.name + ',') != std::string::npos;
      }));
      CHECK(instructions_in(lowered) == std::vector{op});
      check_same(run_reference(parse(to_text(lowered)), inputs), want);
      Outcome got;
      CHECK_NOTHROW(got = simulate(graph, target, inputs, aligned(inputs)));
      if (got.report.counters) check_same(got, want);
    }
  }
}

TEST_CASE("random narrow GEMMs are right on every target") {
  constexpr std::array kFloats{f4e2m1, f4e2m1, f8e4m3, f8e4m3, f8e5m2, f6e2m3, f6e3m2};
  constexpr std::array kFnuz{f8e4m3fnuz, f8e5m2fnuz}, kIntegers{i4, u4};
  for (int seed = 0; seed < random_gemms(16); ++seed) {
    std::mt19937 random(seed);
    const auto one_of = [&](std::initializer_list<uint32_t> all) {
      return all.begin()[random() % all.size()];
    };
    const uint32_t kind = random() % 6;
    const auto type = [&] {
      return kind == 0 ? kFnuz[random() % 2] : kind == 1 ? kIntegers[random() % 2] : kFloats[random() % 7];
    };
    const Gemm gemm{type(),
                    one_of({16, 40, 64, 128}),
                    one_of({16, 24, 32, 64, 128}),
                    one_of({32, 64, 96, 128, 128, 256}),
                    one_of({64, 128, 256, 256, 384}),
                    random() % 5 == 0,
                    random() % 4 != 0,
                    type(),
                    kind >= 3 && random() % 4 != 0,
                    kind >= 3 && random() % 4 != 0};
    check_gemm(gemm,
               fmt::format("m={} n={} k={} first={}", one_of({gemm.m, 48, 36}), one_of({gemm.n, 48, 20}),
                           one_of({0, 32, 3 * gemm.k, 3 * gemm.k, 512, 416}), one_of({0, 0, 0, 32})),
               random);
  }
}

TEST_CASE("gfx950 loads tiles directly, reads them transposed, and scales in the matrix cores") {
  const std::string gemm = assembly_of(example("gemm"), "gfx950", "m=128 n=128 k=128");
  CHECK_THAT(gemm, HEDDLE_CONTAINS("global_load_lds_dwordx4") && HEDDLE_CONTAINS("ds_read_b64_tr_b16") &&
                       HEDDLE_CONTAINS("v_mfma_f32_16x16x32_f16") && !HEDDLE_CONTAINS("global_load_dword"));
  const std::string mx = assembly_of(example("mxfp4_gemm"), "gfx950", "m=128 n=128 k=512");
  CHECK_THAT(mx, HEDDLE_CONTAINS("v_mfma_scale_f32_16x16x128_f8f6f4") && HEDDLE_CONTAINS("cbsz:4 blgp:4") &&
                     HEDDLE_CONTAINS("global_load_lds_dwordx4"));
  const std::string fp8 = assembly_of(example("fp8_gemm"), "gfx950", "m=128 n=128 k=128 gain=1");
  CHECK_THAT(fp8, HEDDLE_CONTAINS("v_mfma_f32_16x16x128_f8f6f4") && !HEDDLE_CONTAINS("mfma_scale"));
}

TEST_CASE("a product feeds the next from registers, where each wave has whole rows") {
  for (const Target& target : Target::all()) {
    INFO(target.name);
    const Graph graph =
        parse(fmt::format(R"(kernel k(a: f16[64, 32], b: f16[32, 64], c: f16[64, 32], d: f32[64, 32])
        grid(1) threads({}) {{
      let first = f16(a[0 +: 64, 0 +: 32] @ b[0 +: 32, 0 +: 64])
      d[0 +: 64, 0 +: 32] = first @ c[0 +: 64, 0 +: 32] }})",
                          4 * target.wave_size));
    const Inputs inputs = small_inputs(graph, "");
    Graph lowered = graph;
    lower(lowered, target, aligned(inputs));
    CHECK(count<ops::Declare>(lowered) <=
          (target.family == Target::Family::Ptx ? 4 : 3));  // NVIDIA stages d too
    check_same(simulate(graph, target, inputs, aligned(inputs)), run_reference(graph, inputs));
  }
}

TEST_CASE("a direct load waits for the wave's own reads of the bytes that it overwrites") {
  const Graph graph =
      parse(R"(kernel k(x: i32[512] align(16), y: i32[64]) grid(1) threads(64) sync(manual) wave(64) {
    shared s: i32[256] align(16)
    s[4 * thread.x] = thread.x
    let old = s[4 * thread.x]
    copy(s[4 * thread.x], x[4 * thread.x], 16)
    commit
    await(0)
    y[thread.x] = old + s[4 * thread.x + 1] })");
  CHECK_THAT(assembly_of(graph, "gfx950", ""),
             HEDDLE_CONTAINS("a direct load does not wait for LDS accesses"));
  const Inputs inputs = inputs_for(graph);
  for (const char* target : {"gfx90a", "gfx942", "gfx950"})
    check_same(simulate(graph, Target::named(target), inputs, {}), run_reference(graph, inputs));
}

TEST_CASE("the examples of products spill nothing on AMD's targets") {
  for (const Target& target : Target::all()) {
    if (target.family != Target::Family::Amdgpu) continue;
    for (const char* name : {"gemm", "attention", "linear", "fp8_gemm", "mxfp4_gemm"}) {
      INFO(name << " on " << target.name);
      CHECK(compile(example(name), target).code.resources.spilled_bytes == 0);
    }
  }
}

TEST_CASE("ptxas takes each of NVIDIA's matrix instructions") {
  const std::string ptxas = cuda_tool("ptxas");
  if (ptxas.empty()) return;
  const ScratchFolder folder;
  for (const Target& target : Target::all()) {
    for (const MatrixOp op : target.matrix_ops) {
      if (target.family != Target::Family::Ptx) break;
      const MatrixInstruction& mma = describe(op);
      INFO(mma.name << " on " << target.name);
      const Gemm gemm{.type = mma.a.type,
                      .m = 16,
                      .n = 8,
                      .k = mma.k,
                      .threads = 32,
                      .b_transposed = true,
                      .b_type = mma.b.type};
      write_file(folder / "k.ptx", compile(parse(gemm.text()), target, {.tuning = {.stages = 1}}).code.bytes);
      CHECK(
          shell(fmt::format("{0} -arch={1} {2} -o {2}.cubin", ptxas, target.name, folder / "k.ptx")).status ==
          0);
    }
  }
}

TEST_CASE("another target's matrix instruction is refused, with its name") {
  const Graph graph = parse(R"(kernel k(x: u32[64], y: f32[64]) grid(1) threads(64) wave(64) {
    let w = x[thread.x]
    let d0, d1, d2, d3 = mfma_16x16x32_f8e4m3([w, w], [w, w], [0, 0, 0, 0])
    y[thread.x] = d0 + d1 + d2 + d3 })");
  CHECK_NOTHROW(compile(graph, Target::named("gfx950")));
  CHECK_THROWS_WITH(
      compile(graph, Target::named("gfx942")),
      HEDDLE_CONTAINS(":3:") && HEDDLE_CONTAINS("gfx942 has no instruction mfma_16x16x32_f8e4m3"));
}

TEST_CASE("the reference wants both halves of an RDNA 3 wave to give the same operands") {
  const auto run = [](const char* lane) {
    const Graph graph = parse(fmt::format(R"(kernel k(y: i32[32]) grid(1) threads(32) wave(32) {{
      let w = u32({})
      let d0, d1, d2, d3, d4, d5, d6, d7 = wmma3_16x16x16_i4([w, 0], [1, 0], [0, 0, 0, 0, 0, 0, 0, 0])
      y[thread.x] = d1 }})",
                                          lane));
    return run_reference(graph, inputs_for(graph)).tensors.at("y").as<int32_t>();
  };
  CHECK(run("thread.x % 16")[16] == 3);
  CHECK_THROWS_WITH(run("thread.x"), HEDDLE_CONTAINS("first half of its wave"));
}

}  // namespace heddle::test
