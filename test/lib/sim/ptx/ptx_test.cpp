// Hand-written PTX: what single instructions give, and what the simulator reports.
#include <random>

#include "heddle/error.hpp"
#include "lib/sim/ptx/device.hpp"
#include "support/catch.hpp"
#include "support/tools.hpp"

namespace heddle::test {
namespace {

struct Ran {
  std::vector<uint32_t> out;
  sim::Result result;
};

Ran run(const std::string& body, uint32_t threads = 64, uint32_t groups = 1, bool as_heddle = false) {
  Ran ran{std::vector<uint32_t>(256)};
  PtxRun launch(kernel_around(body), "k", {groups, 1, 1}, {threads, 1, 1});
  launch.launch.step_limit = 1'000'000;
  if (as_heddle) {
    launch.code.source_file = "test.hed";
    launch.code.origins = {{kBodyLine, 1, 3, 5}, {kBodyLine + 1, 2, 4, 7}};
  }
  ran.result = launch.tensor(ran.out).run();
  return ran;
}

std::string fault(const std::string& body, uint32_t threads = 64, uint32_t groups = 1,
                  bool as_heddle = false) {
  try {
    run(body, threads, groups, as_heddle);
  } catch (const Fault& fault) {
    return fault.what();
  }
  return "no fault";
}

/// Each leaves its result in %r0. The results are worked out from the PTX ISA's definitions.
constexpr std::pair<const char*, uint32_t> kInstructions[] = {
    {"add.sat.s32 %r0, 0x7fffffff, 5;", 0x7FFFFFFF},
    {"sub.sat.s32 %r0, -5, 0x7fffffff;", 0x80000000},
    {"add.cc.u32 %r1, -1, 1; addc.cc.u32 %r1, -1, 0; addc.u32 %r0, 7, 0;", 8},
    {"sub.cc.u32 %r1, 0, 1; subc.u32 %r0, 7, 2;", 4},
    {"sub.cc.u32 %r1, 5, 1; addc.u32 %r0, 0, 0;", 1},
    {"mad.lo.cc.u32 %r1, -1, -1, -1; madc.hi.u32 %r0, -1, -1, 0;", 0xFFFFFFFF},
    {"mul.hi.s16 %h0, -300, 300; cvt.s32.s16 %r0, %h0;", 0xFFFFFFFE},
    {"mul.hi.s64 %d0, -3, 0x4000000000000000; cvt.u32.u64 %r0, %d0;", 0xFFFFFFFF},
    {"mul.wide.s16 %r0, -2, 3;", 0xFFFFFFFA},
    {"mul24.hi.s32 %r0, 0x800000, 0x10000;", 0xFF800000},
    {"div.s32 %r0, -7, 2;", 0xFFFFFFFD},
    {"div.s64 %d0, 0x8000000000000000, -1; mov.b64 {_, %r0}, %d0;", 0x80000000},
    {"rem.s32 %r0, -7, 2;", 0xFFFFFFFF},
    {"sad.s32 %r0, -3, 4, 100;", 107},
    {"dp4a.s32.u32 %r0, 0xFF020304, 0xFF010101, 1;", static_cast<uint32_t>(-245)},
    {"dp2a.hi.u32.s32 %r0, 0x00020003, 0xFF050000, 0;", 13},
    {"mov.b32 %r1, 0xFFFF0005; mov.b32 %r2, 0x00010003; max.s16x2 %r0, %r1, %r2;", 0x00010005},
    {"shl.b32 %r0, 1, 32;", 0},
    {"shr.s32 %r0, -8, 40;", 0xFFFFFFFF},
    {"shf.l.wrap.b32 %r0, 0x80000000, 1, 33;", 3},
    {"shf.r.clamp.b32 %r0, 5, 9, 40;", 9},
    {"bfe.s32 %r0, 0x00000F80, 4, 8;", 0xFFFFFFF8},
    {"bfe.s32 %r0, 0x80000000, 28, 8;", 0xFFFFFFF8},
    {"bfe.u32 %r0, 0x80000000, 28, 8;", 8},
    {"bfi.b32 %r0, 0xFF, 0x11111111, 28, 8;", 0xF1111111},
    {"bfind.s32 %r0, -2;", 0},
    {"bfind.shiftamt.u32 %r0, 0;", 0xFFFFFFFF},
    {"fns.b32 %r0, 0xAAAAAAAA, 2, 2;", 5},
    {"fns.b32 %r0, 0xAAAAAAAA, 2, -1;", 1},
    {"szext.wrap.s32 %r0, 0x0C, 4;", 0xFFFFFFFC},
    {"bmsk.clamp.b32 %r0, 30, 4;", 0xC0000000},
    {"prmt.b32 %r0, 0x33221180, 0x77665544, 0x8741;", 0xFF774411},
    {"prmt.b32.b4e %r0, 0x33221100, 0x77665544, 1;", 0x66770011},
    {"lop3.b32 %r0, 0xF0, 0xCC, 0xAA, 0x96;", 0x96},
    {"cnot.b32 %r0, 0;", 1},
    {"setp.lt.and.s32 %p0|%p1, 2, 1, 1; selp.b32 %r1, 1, 0, %p0; selp.b32 %r0, 2, %r1, %p1;", 2},
    {"set.ltu.u32.f32 %r0, 0f7FC00000, 0f00000000;", 0xFFFFFFFF},
    {"set.ne.f32.f32 %r0, 0f7FC00000, 0f00000000;", 0},
    {"mov.b32 %r1, 0x3C004000; mov.b32 %r2, 0x40003C00; set.lt.f16x2.f16x2 %r0, %r1, %r2;", 0x3C000000},
    {"slct.b32.f32 %r0, 1, 2, 0f80000000;", 1},
    {"add.rp.f32 %r0, 0f3F800000, 0f00000001;", 0x3F800001},
    {"add.rm.f32 %r0, 0f3F800000, 0fBF800000;", 0x80000000},
    {"fma.rz.f32 %r0, 0f3F800000, 0f3F800000, 0f80000001;", 0x3F7FFFFF},
    {"div.rz.f32 %r0, 1.0, 3.0;", 0x3EAAAAAA},
    {"sqrt.rm.f64 %d0, 2.0; cvt.u32.u64 %r0, %d0;", 0x667F3BCC},
    {"mul.ftz.f32 %r0, 0f80800000, 0f3F000000;", 0x80000000},
    {"add.sat.f32 %r0, 0f7FC00000, 1.0;", 0},
    {"min.f32 %r0, 0f00000000, 0f80000000;", 0x80000000},
    {"max.f32 %r0, 0f7FC00000, 2.0;", 0x40000000},
    {"max.NaN.f32 %r0, 0f7FC00000, 2.0;", 0x7FFFFFFF},
    {"copysign.f32 %r0, -1.0, 2.0;", 0xC0000000},
    {"testp.normal.f32 %p0, 0f00000000; selp.b32 %r0, 1, 0, %p0;", 1},
    {"ex2.approx.f32 %r0, 3.0;", 0x41000000},
    {"mov.b32 %r1, 0x3C00C000; fma.rn.relu.f16x2 %r0, %r1, %r1, %r1;", 0x40004000},
    {"mov.b32 %r1, 0x3F81BF81; mul.rn.bf16x2 %r0, %r1, %r1;", 0x3F823F82},
    {"cvt.rni.s32.f32 %r0, 2.5;", 2},
    {"cvt.rmi.s32.f32 %r0, -2.5;", 0xFFFFFFFD},
    {"cvt.rzi.u32.f32 %r0, -2.5;", 0},
    {"cvt.rzi.s32.f32 %r0, 1e20;", 0x7FFFFFFF},
    {"cvt.rzi.s32.f32 %r0, 0f7FC00000;", 0},
    {"cvt.rzi.s32.f64 %r0, 0d7FF8000000000000;", 0x80000000},
    {"cvt.sat.s8.s32 %r0, -300;", 0xFFFFFF80},
    {"cvt.sat.u32.s64 %r0, 0x100000000;", 0xFFFFFFFF},
    {"cvt.rn.f32.u64 %r0, 0x8000008000000001;", 0x5F000001},
    {"cvt.rz.f32.s32 %r0, 0x7FFFFFFF;", 0x4EFFFFFF},
    {"cvt.rz.f64.u64 %d0, 0xFFFFFFFFFFFFFFFF; cvt.u32.u64 %r0, %d0;", 0xFFFFFFFF},
    {"cvt.rpi.f32.f32 %r0, -0.5;", 0x80000000},
    {"cvt.rn.f16x2.f32 %r0, 65520.0, 1.0;", 0x7C003C00},
    {"cvt.rn.satfinite.f16x2.f32 %r0, 65520.0, -1e9;", 0x7BFFFBFF},
    {"cvt.rz.relu.bf16x2.f32 %r0, 0f3F80FFFF, -1.0;", 0x3F800000},
    {"cvt.rna.tf32.f32 %r0, 0f3F801000;", 0x3F802000},
    {"cvt.rn.satfinite.e4m3x2.f32 %h0, 1000.0, -1.0; cvt.u32.u16 %r0, %h0;", 0x7EB8},
    {"mov.b16 %h0, 0x7EB8; cvt.rn.f16x2.e4m3x2 %r0, %h0;", 0x5F00BC00},
    {"cvt.pack.sat.u8.s32.b32 %r0, 300, -1, 0xABCD;", 0xABCDFF00},
    {"st.local.u8 [l+3], 0x80; ld.local.s8 %r0, [l+3];", 0xFFFFFF80},
    {"cvta.shared.u64 %d0, s; st.u32 [%d0+8], 5; ld.shared.u32 %r0, [s+8];", 5},
    {"st.shared.u32 [s], 3; atom.shared.inc.u32 %r1, [s], 3; atom.shared.dec.u32 %r1, [s], 9;"
     "atom.shared.cas.b32 %r1, [s], 9, -4; red.shared.min.s32 [s], 2; ld.shared.u32 %r0, [s];",
     0xFFFFFFFC},
    {"mov.b32 %r1, 0x3C004000; st.shared.u32 [s], %r1; red.shared.add.noftz.f16x2 [s], %r1; ld.shared.u32 "
     "%r0, [s];",
     0x40004400},
    {"mov.u32 %r1, 1; T: .branchtargets A, B; brx.idx %r1, T; A: mov.u32 %r1, 7; B: mov.u32 %r0, %r1;", 1},
};

}  // namespace

TEST_CASE("instructions give what the PTX ISA defines") {
  for (const auto& [text, expected] : kInstructions) {
    INFO(text);
    CHECK(run(fmt::format("{} st.global.u32 [%own], %r0;", text), 1).out[0] == expected);
  }
}

TEST_CASE("ptxas accepts the instructions that are tested") {
  const std::string ptxas = cuda_tool("ptxas");
  if (ptxas.empty()) return;
  std::string body;
  for (const auto& [text, expected] : kInstructions) body += fmt::format("{{ {} }}\n", text);
  const ScratchFolder folder;
  write_file(folder / "all.ptx", kernel_around(body));
  const Finished done =
      shell(fmt::format("{} -arch=sm_90 {} -o {}", ptxas, folder / "all.ptx", folder / "all.cubin"));
  INFO(done.output);
  CHECK(done.status == 0);
}

TEST_CASE("lanes exchange values") {
  const auto lanes = [](const std::string& text) {
    return run(text + " st.global.u32 [%own], %r0;", 32).out;
  };
  const auto up = lanes("shfl.sync.up.b32 %r0, %t, 3, 0x1800, -1;");
  const auto down = lanes("shfl.sync.down.b32 %r1|%p0, %t, 3, 0x181f, -1; selp.b32 %r0, %r1, 99, %p0;");
  const auto index = lanes("shfl.sync.idx.b32 %r0, %t, 9, 0x181f, -1;");
  const auto halves =
      lanes("and.b32 %r1, %t, 16; shl.b32 %r1, 0xffff, %r1; redux.sync.add.u32 %r0, %t, %r1;");
  const auto same = lanes("and.b32 %r1, %t, 1; match.any.sync.b32 %r0, %r1, -1;");
  const auto ballot = lanes("setp.lt.u32 %p0, %t, 5; vote.sync.ballot.b32 %r0, !%p0, -1;");
  for (uint32_t t = 0; t < 32; ++t) {
    CHECK(up[t] == (t % 8 >= 3 ? t - 3 : t));
    CHECK(down[t] == (t % 8 < 5 ? t + 3 : 99));
    CHECK(index[t] == t / 8 * 8 + 1);
    CHECK(halves[t] == (t < 16 ? 120 : 376));
    CHECK(same[t] == 0x55555555U << t % 2);
    CHECK(ballot[t] == ~31U);
  }
}

TEST_CASE("a removed barrier is a race, with both threads, the element and both lines") {
  const auto exchange = [](const char* distance, const char* sync) {
    return fmt::format(
        "st.shared.u32 [%mine], %t; {}\nxor.b32 %r1, %t, {}; mad.lo.u32 %r1, %r1, 4, %s;"
        "ld.shared.u32 %r0, [%r1]; st.global.u32 [%own], %r0;",
        sync, distance);
  };
  CHECK(run(exchange("32", "bar.sync 0;")).out[5] == 37);
  CHECK(run(exchange("32", "bar.sync 1, 64;"), 128).result.counters.barriers == 2);
  CHECK(run(exchange("1", "bar.warp.sync -1;")).out[5] == 4);
  CHECK(run(exchange("1", "and.b32 %r2, %t, 30; shl.b32 %r2, 3, %r2; bar.warp.sync %r2;")).out[5] == 4);

  CHECK(
      fault(exchange("1", ""), 64, 1, true) ==
      "test.hed:4:7: thread (0, 0, 0) of workgroup (0, 0, 0) (ld.shared.u32, PTX line 11) reads s[1] in a "
      "race "
      "with thread (1, 0, 0) of workgroup (0, 0, 0), which writes it at line 3 (st.shared.u32, PTX line 10)");
  CHECK_THAT(fault(exchange("32", "bar.warp.sync -1;")), HEDDLE_CONTAINS("race"));
  CHECK_THAT(fault(exchange("64", "bar.sync 1, 64;"), 128), HEDDLE_CONTAINS("race"));
  CHECK_THAT(fault(exchange("1", "shfl.sync.bfly.b32 %r2, %t, 1, 31, -1;")), HEDDLE_CONTAINS("race"));
  CHECK_THAT(fault(exchange("2", "and.b32 %r2, %t, 30; shl.b32 %r2, 3, %r2; bar.warp.sync %r2;")),
             HEDDLE_CONTAINS("race"));
}

TEST_CASE("accesses out of bounds and misaligned ones are faults") {
  CHECK_THAT(fault("st.global.u32 [%own+1000], %t;"),
             HEDDLE_CONTAINS("thread (6, 0, 0)") && HEDDLE_CONTAINS("t0[256]"));
  CHECK_THAT(fault("ld.global.u32 %r0, [%own+-4];"),
             HEDDLE_CONTAINS("out of bounds") && HEDDLE_CONTAINS("t0[-1]"));
  CHECK_THAT(fault("st.shared.u32 [s+1024], %t;"),
             HEDDLE_CONTAINS("out of bounds") && HEDDLE_CONTAINS("s[256]"));
  CHECK_THAT(fault("st.local.u32 [l+32], %t;"), HEDDLE_CONTAINS("out of bounds"));
  CHECK_THAT(fault("ld.param.u32 %r0, [out+8];"), HEDDLE_CONTAINS("out of bounds"));
  CHECK_THAT(fault("ld.global.v2.u32 {%r0, %r1}, [%own];"),
             HEDDLE_CONTAINS("misaligned") && HEDDLE_CONTAINS("t0[1]"));
}

TEST_CASE("an undefined value travels, and is reported at a store, an address or a branch") {
  const std::string tainted =
      "ld.shared.u32 %r1, [%mine]; add.u32 %r1, %r1, 1; shfl.sync.bfly.b32 %r1, %r1, 1, 31, -1;"
      "st.local.u32 [l], %r1; ld.local.u32 %r1, [l];";
  CHECK(fault(tainted) == "no fault");
  CHECK_THAT(fault(tainted + "st.global.u32 [%own], %r1;"),
             HEDDLE_CONTAINS("stores an undefined value to t0[0]"));
  CHECK_THAT(fault(tainted + "ld.shared.u32 %r0, [%r1];"), HEDDLE_CONTAINS("undefined value as an address"));
  CHECK_THAT(fault(tainted + "setp.eq.u32 %p0, %r1, 5; @%p0 bra L; L: ret;"),
             HEDDLE_CONTAINS("condition of a branch"));
  CHECK_THAT(fault("shfl.sync.idx.b32 %r0, %t, 20, 31, -1; st.global.u32 [%own], %r0;", 16),
             HEDDLE_CONTAINS("undefined"));

  // What masks or drops the undefined bits is sound.
  CHECK(run("setp.eq.u32 %p0, %t, %t; selp.b32 %r0, 4, %r9, %p0; st.global.u32 [%own], %r0;").out[0] == 4);
  CHECK(run("mov.b16 %h0, 7; mov.b32 %r0, {%h1, %h0}; shr.u32 %r0, %r0, 16; st.global.u32 [%own], %r0;")
            .out[0] == 7);
  CHECK(fault("setp.ne.u32 %p0, %t, %t; and.pred %p0, %p0, %p5; @%p0 trap;") == "no fault");

  // A carry goes only upwards.
  const std::string keep_low = "and.b32 %r0, %r0, 0xFFFF; st.global.u32 [%own], %r0;";
  const std::string sum = "add.u32 %r0, %r0, 1; mul.lo.u32 %r0, %r0, %r0;";
  CHECK(run("mov.b16 %h0, 7; mov.b32 %r0, {%h0, %h1};" + sum + keep_low, 64, 1, true).out[0] == 64);
  CHECK_THAT(fault("mov.b16 %h0, 7; mov.b32 %r0, {%h1, %h0};" + sum + "shr.u32 %r0, %r0, 16;" + keep_low, 64,
                   1, true),
             HEDDLE_CONTAINS("undefined"));

  const std::string padded = "mov.b16 %h0, 7; mov.b32 %r0, {%h0, %h1}; st.global.u32 [%own], %r0;";
  CHECK(run(padded).result.warnings.size() == 1);
  CHECK_THAT(fault(padded, 64, 1, true), HEDDLE_CONTAINS("undefined"));
}

TEST_CASE("an asynchronous copy must be waited for") {
  const auto copy = [](const char* wait) {
    return fmt::format(
        "st.global.u32 [%own], %t; cp.async.ca.shared.global [%mine], [%own], 4; cp.async.commit_group;"
        "cp.async.ca.shared.global [%mine+256], [%own], 4, 0; cp.async.commit_group; {}"
        "ld.shared.u32 %r0, [%mine]; st.global.u32 [%own+256], %r0;",
        wait);
  };
  CHECK(run(copy("cp.async.wait_group 1;")).out[64 + 9] == 9);
  CHECK(run(copy("cp.async.wait_all; ld.shared.u32 %r1, [%mine+256]; st.global.u32 [%own], %r1;")).out[9] ==
        0);
  CHECK_THAT(fault(copy("cp.async.wait_group 2; bar.sync 0;")), HEDDLE_CONTAINS("s[0] before the wait"));
  CHECK_THAT(fault(copy("bar.sync 0; cp.async.wait_all; ld.shared.u32 %r1, [s];")), HEDDLE_CONTAINS("race"));
}

TEST_CASE("kernels that trap, hang or diverge at a barrier are stopped") {
  CHECK_THAT(fault("setp.gt.u32 %p0, %g, 2; @%p0 trap;", 64, 50),
             HEDDLE_CONTAINS("workgroup (3, 0, 0)") && HEDDLE_CONTAINS("trap"));
  CHECK_THAT(fault("L: bra L;", 64, 1000), HEDDLE_CONTAINS("step limit of 1000000"));
  CHECK_THAT(fault("setp.lt.u32 %p0, %t, 32; @%p0 bar.sync 0; @!%p0 bar.sync 1;"),
             HEDDLE_CONTAINS("barrier divergence"));
  CHECK_THAT(fault("setp.lt.u32 %p0, %t, 8; @%p0 bar.warp.sync -1; bar.sync 0;"),
             HEDDLE_CONTAINS("barrier divergence"));
  CHECK_THAT(fault("bar.warp.sync 1;"), HEDDLE_CONTAINS("member mask"));
  const std::string split = "setp.lt.u32 %p0, %t, 8; @%p0 bar.sync 0; @!%p0 bar.sync 0;";
  CHECK_THAT(fault(split, 64, 1, true), HEDDLE_CONTAINS("barrier divergence"));
  CHECK_THAT(run(split).result.warnings.at(0), HEDDLE_CONTAINS("barrier divergence"));
  CHECK_THAT(run("setp.lt.u32 %p0, %t, 8; @%p0 bar.sync 0;").result.warnings.at(0),
             HEDDLE_CONTAINS("exited"));
}

TEST_CASE("a read through the read-only cache must not follow a write") {
  CHECK_THAT(fault("st.global.u32 [%own], 1; ld.global.nc.u32 %r0, [%own];", 64, 1, true),
             HEDDLE_CONTAINS("read-only"));
}

TEST_CASE("a compare-and-swap loop of another compiler may start with a plain load") {
  const std::string loop =
      "ld.global.u32 %r0, [%out]; L: add.u32 %r1, %r0, 2; atom.global.cas.b32 %r2, [%out], %r0, %r1;"
      "setp.ne.u32 %p0, %r2, %r0; mov.u32 %r0, %r2; @%p0 bra L;";
  CHECK(run(loop, 64, 5).out[0] == 640);
  CHECK_THAT(fault(loop, 64, 5, true), HEDDLE_CONTAINS("race"));
}

TEST_CASE("counters count once a warp, and lanes come together after a branch") {
  const Counters base = run("", 64, 3).result.counters;
  const Counters counters = run("setp.lt.u32 %p0, %t, 8; @%p0 bra A; div.u32 %r0, %t, 3; bra B;"
                                "A: ld.global.u32 %r0, [%own]; B: bar.sync 0; cp.async.wait_all; ret;",
                                64, 3)
                                .result.counters;
  CHECK(counters.workgroups == 3);
  CHECK(counters.barriers == 3);
  CHECK(counters.global_load_bytes == 3 * 8 * 4);
  CHECK(counters.instructions - base.instructions == 3 * (2 * 25 + 1));
}

TEST_CASE("bank conflicts are counted in each phase of a warp") {
  // Lane t goes to byte t * stride of s, modulo its 1,024.
  const auto conflicts = [](uint32_t stride, const std::string& access) {
    return run(fmt::format("mul.lo.u32 %r0, %t, {}; and.b32 %r0, %r0, 1023; add.u32 %r0, %r0, %s; {}", stride,
                           access),
               32)
        .result.counters.bank_conflicts;
  };
  CHECK(conflicts(4, "ld.shared.u32 %r1, [%r0];") == 0);
  CHECK(conflicts(0, "ld.shared.u32 %r1, [%r0];") == 0);
  CHECK(conflicts(1, "ld.shared.u8 %r1, [%r0];") == 0);
  CHECK(conflicts(8, "ld.shared.u32 %r1, [%r0];") == 1);
  CHECK(conflicts(32, "st.shared.u32 [%r0], 1;") == 7);
  CHECK(conflicts(128, "ld.shared.u32 %r1, [%r0];") == 7);  // four lanes share each word
  CHECK(conflicts(32, "setp.lt.u32 %p0, %t, 8; @%p0 ld.shared.u32 %r1, [%r0];") == 1);
  CHECK(conflicts(8, "ld.shared.u64 %d0, [%r0];") == 0);
  CHECK(conflicts(16, "ld.shared.u64 %d0, [%r0];") == 2);
  CHECK(conflicts(16, "ld.shared.v4.u32 {%r1, %r2, %r3, %r4}, [%r0];") == 0);
  CHECK(conflicts(32, "ld.shared.v4.u32 {%r1, %r2, %r3, %r4}, [%r0];") == 4);
  CHECK(conflicts(32, "cp.async.cg.shared.global [%r0], [%out], 16; cp.async.wait_all;") == 4);
  CHECK(conflicts(128, "ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%r1, %r2}, [%r0];") == 2 * 7);
  CHECK(conflicts(144, "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r1, %r2, %r3, %r4}, [%r0];") == 0);
  CHECK(conflicts(64, "stmatrix.sync.aligned.m8n8.x1.shared.b16 [%r0], {%t};") == 3);
  CHECK(conflicts(0, "st.shared.u32 [%mine], 0; bar.sync 0; red.shared.add.u32 [%r0], 1;") == 31);
}

TEST_CASE("a transaction is a sector that an instruction touches") {
  const auto sectors = [](uint32_t stride, const std::string& access) {
    return run(fmt::format("mad.wide.u32 %d0, %t, {}, %out; {}", stride, access), 32, 2)
               .result.counters.memory_transactions /
           2;
  };
  CHECK(sectors(0, "ld.global.u32 %r0, [%d0];") == 1);
  CHECK(sectors(4, "ld.global.u32 %r0, [%d0];") == 4);
  CHECK(sectors(4, "ld.global.u32 %r0, [%d0 + 4];") == 5);
  CHECK(sectors(32, "st.global.u32 [%d0], 1;") == 32);
  CHECK(sectors(4, "cp.async.ca.shared.global [%mine], [%d0], 4; cp.async.wait_all;") == 4);
  CHECK(sectors(4, "st.local.u32 [l], 1;") == 0);
}

TEST_CASE("what the simulator does not know is refused, even where it would not run") {
  const auto refusal = [](const std::string& text) { return run("ret;\n" + text); };
  CHECK_THROWS_WITH(refusal("frob.u32 %r0;"),
                    "test.ptx:11:1: the simulator does not know the instruction 'frob.u32'");
  CHECK_THROWS_WITH(refusal("add.frob.u32 %r0, 1, 2;"), HEDDLE_CONTAINS(".frob"));
  CHECK_THROWS_WITH(refusal("add.u32 %r0, 1;"), HEDDLE_CONTAINS("takes 3 operands"));
  CHECK_THROWS_WITH(refusal("add.u64 %r0, 1, 2;"), HEDDLE_CONTAINS("%r0 cannot be a .u64"));
  CHECK_THROWS_WITH(refusal("mov.u32 %r0, %r99;"), HEDDLE_CONTAINS("%r99"));
  CHECK_THROWS_WITH(refusal("cvt.f32.s32 %r0, 1;"), HEDDLE_CONTAINS(".rn"));
  CHECK_THROWS_WITH(refusal(".shared .b8 big[50000]; mov.u32 %r0, big;"), HEDDLE_CONTAINS("shared memory"));
  CHECK_THROWS_WITH(run("", 2000), HEDDLE_CONTAINS("1024 threads"));
  CHECK_THROWS_WITH(PtxRun(kernel_around(""), "k", {1, 1, 1}, {1, 1, 1}).run(),
                    HEDDLE_CONTAINS("8 bytes of arguments"));
  CHECK_THROWS_WITH(PtxRun(kernel_around(""), "j", {1, 1, 1}, {1, 1, 1}).run(),
                    HEDDLE_CONTAINS("no kernel 'j'"));
}

TEST_CASE("damaged PTX runs or gives an Error") {
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 1500; ++round) {
    std::string text = kInstructions[random() % std::size(kInstructions)].first;
    const std::string donor = kInstructions[random() % std::size(kInstructions)].first;
    text.replace(random() % text.size(), random() % 6, donor.substr(random() % donor.size(), random() % 8));
    try {
      run(text, 1);
    } catch (const Error&) {
      ++refused;
    }
  }
  CHECK(refused > 500);
  CHECK(refused < 1500);
}

}  // namespace heddle::test
