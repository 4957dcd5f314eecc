// Warps within waves, the kinds of memory, and what is refused.
#include <random>

#include "heddle/rewrite.hpp"
#include "heddle/text.hpp"
#include "heddle/verify.hpp"
#include "passes.hpp"
#include "support/tools.hpp"
#include "transforms/carry/both_ways.hpp"

using namespace heddle;
using namespace heddle::test;

namespace {

Words random_inputs(size_t threads) {
  std::mt19937_64 random(2);
  Words inputs(threads * kInputsOfThread);
  for (uint64_t& input : inputs) input = random();
  return inputs;
}

/// In two workgroups. By default each has a wave and a half, whose warps span rows.
void check_same(const std::string& body, const std::string& declarations = "",
                const sim::Launch& launch = {.threads = {12, 4, 2}}) {
  INFO(body);
  const Words inputs = random_inputs(size_t{2} * launch.threads[0] * launch.threads[1] * launch.threads[2]);
  const BothWays both = run_both_ways(kernel_around(body, declarations), inputs, launch);
  for (const auto& [target, got] : both.carried) {
    INFO(target);
    CHECK(got == both.original);
  }
}

void check_traps(const std::string& body) {
  CHECK_THROWS_WITH(
      outputs_of(sim::run_amdgpu, carried(kernel_around(body)), random_inputs(64), {.threads = {64, 1, 1}}),
      HEDDLE_CONTAINS("k.ptx:20") && HEDDLE_CONTAINS("traps"));
}

/// `body` runs in the threads where %q holds, with their lanes in %x7.
std::string among_some(const std::string& body) {
  return "vote.sync.ballot.b32 %x7, %q, -1; @!%q bra done; " + body + "; done: mov.b32 %x0, 0";
}

constexpr std::string_view kCollectives[] = {
    "vote.sync.ballot.b32 %r, %y0, {}",  "vote.sync.all.pred %p, !%y0, {}", "vote.sync.any.pred %p, %y0, {}",
    "vote.sync.uni.pred %p, %y0, {}",    "match.any.sync.b32 %r, %x0, {}",  "match.any.sync.b64 %r, %X0, {}",
    "match.all.sync.b32 %r|%p, %x1, {}", "redux.sync.add.s32 %r, %a, {}",   "redux.sync.min.s32 %r, %a, {}",
    "redux.sync.max.u32 %r, %a, {}",     "redux.sync.xor.b32 %r, %a, {}",   "elect.sync %r|%p, {}"};
/// Operands that few lanes, some lanes and most lanes agree on.
const std::string kOperands =
    "and.b32 %x0, %a, 7; and.b64 %X0, %A, 0x300000001; and.b32 %x1, %b, 31; setp.eq.u32 %y0, %x1, 0; "
    "selp.b32 %x1, 5, 6, %y0; ";

const std::string kMemories = ".shared .align 16 .b8 s[1536]; .local .align 8 .b8 l[64]; ";

const std::string kVariables =
    ".const .align 4 .u32 table[8] = {3, 1, 4, 1, 5, 9}; .global .align 8 .u64 zeros[600]; .global .align 2 "
    ".u16 state$1[256] = {7, 8};";
const std::string kUseOfVariables =
    "and.b64 %X0, %A, 28; mov.u64 %X1, table; add.u64 %X0, %X0, %X1; ld.const.u32 %r, [%X0]; ld.global.u64 "
    "%R, [zeros+4792];"
    "mov.u32 %x0, %ctaid.x; mad.lo.u32 %x0, %x0, 128, %t; mov.u64 %X1, state$1; mad.wide.u32 %X1, %x0, 2, "
    "%X1;"
    "ld.global.u16 %h, [%X1]; add.u16 %h, %h, %ha; st.global.u16 [%X1], %h; ld.volatile.global.u16 %h, [%X1]";

/// Thread 0 publishes a value to the last warp through a flag.
std::string message_passing(const std::string& space, const std::string& publish,
                            const std::string& receive) {
  return kMemories +
         (space == "shared" ? "mov.u64 %X0, s;" : "mul.wide.u32 %X0, %t, 32; sub.u64 %X0, %in, %X0;") +
         fmt::format(fmt::runtime("bar.sync 0; setp.eq.u32 %y0, %t, 0; @%y0 st.{0}.u32 [%X0], 0; bar.sync 0;"
                                  "@!%y0 bra wait; st.{0}.u32 [%X0+4], %a; " +
                                  publish +
                                  " [%X0], 1;"
                                  "wait: setp.lt.u32 %y1, %t, 64; @%y1 bra done;"
                                  "spin: " +
                                  receive +
                                  "; nanosleep.u32 20; setp.eq.u32 %y1, %x0, 0; @%y1 bra spin;"
                                  "ld.{0}.u32 %r, [%X0+4]; done: mov.b32 %x0, 0"),
                     space);
}

}  // namespace

TEST_CASE("a lane knows its place in its warp") {
  for (const char* name : {"laneid", "warpid", "lanemask_eq", "lanemask_lt", "lanemask_le", "lanemask_gt",
                           "lanemask_ge", "nctaid.x", "nctaid.z"})
    check_same(fmt::format("mov.u32 %r, %{}", name));
}

TEST_CASE("shuffles stay within their warp and their segment") {
  for (const std::string_view mode : {"up", "down", "bfly", "idx"}) {
    for (const char* lane : {"1", "5", "16", "%b"}) {
      for (const uint32_t width : {32, 8}) {
        check_same(fmt::format("shfl.sync.{}.b32 %r|%p, %a, {}, {}, -1", mode, lane,
                               (32 - width) << 8 | (mode == "up" ? 0 : 31)));
      }
    }
    check_same(fmt::format("shfl.sync.{}.b32 %r|%p, %a, %b, %c, -1", mode));
  }
  check_same(among_some("bfind.u32 %x0, %x7; shfl.sync.idx.b32 %r, %a, %x0, 31, %x7"));
}

TEST_CASE("collectives take in their members alone") {
  for (const std::string_view collective : kCollectives) {
    const auto with_mask = [&](const char* mask) { return fmt::format(fmt::runtime(collective), mask); };
    check_same(kOperands + with_mask("-1"));
    check_same(kOperands + with_mask("-1"), "", {.threads = {77, 1, 1}});
    check_same(kOperands + among_some(with_mask("%x7")));
    check_same(kOperands + "and.b32 %x7, %t, 24; shl.b32 %x7, 255, %x7; " + with_mask("%x7"));
  }
  check_same(among_some("bar.warp.sync %x7; activemask.b32 %r"));
}

TEST_CASE("the warps of a wave may loop for different times") {
  check_same(
      "shr.u32 %x0, %t, 5; mov.b32 %r, %a; again: shfl.sync.bfly.b32 %x1, %r, 3, 31, -1; mad.lo.u32 %r, %r, "
      "3, %x1;"
      "sub.s32 %x0, %x0, 1; setp.ge.s32 %y0, %x0, 0; vote.sync.any.pred %y0, %y0, -1; @%y0 bra again");
}

TEST_CASE("the members of a collective must be in one branch") {
  const auto split_at = [](int thread) {
    return fmt::format(
        "setp.lt.u32 %y0, %t, {}; @%y0 bra other; shfl.sync.bfly.b32 %r, %a, 16, 31, -1; bra done;"
        "other: shfl.sync.bfly.b32 %r, %b, 16, 31, -1; done: mov.b32 %x0, 0",
        thread);
  };
  check_same(split_at(32));
  check_traps(split_at(16));
}

TEST_CASE("members that come to a collective at different times trap") {
  const std::string vote = "vote.sync.ballot.b32 %r, %q, -1;";
  const std::string odd = "and.b32 %x1, %t, 1; setp.eq.u32 %y0, %x1, 1;";
  // On different trips, in branches that follow each other, and a trip behind the others.
  check_traps(odd + "mov.b32 %x0, 0; again: setp.eq.u32 %y1, %x0, %x1; @%y1 " + vote +
              "add.u32 %x0, %x0, 1; setp.lt.u32 %y1, %x0, 2; @%y1 bra again");
  check_traps(odd + "@%y0 " + vote + "st.global.u32 [%in], %r; @!%y0 " + vote + "mov.b32 %x0, 0");
  check_traps(odd + "@%y0 " + vote + "vote.sync.any.pred %p, %q, -1");
}

TEST_CASE("members may leave the kernel one after another") {
  const std::string leaving =
      "and.b32 %x0, %a, 7; again: setp.eq.u32 %y0, %x0, 0; @%y0 bra done; vote.sync.ballot.b32 %x1, %q, -1;"
      "mad.lo.u32 %r, %r, 3, %x1; sub.u32 %x0, %x0, 1; bra again; done: mov.b32 %x0, 0";
  check_same(leaving);
  check_same("vote.sync.any.pred %p, %q, -1;" + leaving, "", {.threads = {77, 1, 1}});
}

TEST_CASE("what a thread stores on its way out is there after the others' barrier") {
  const std::string start =
      kMemories + "mov.u32 %x0, s; mad.lo.u32 %x0, %t, 4, %x0; setp.lt.u32 %y0, %t, 32;";
  const std::string stay = "stay: bar.sync 0; ld.shared.u32 %r, [%x0+128]; bra done;";
  const std::string leave = "leave: st.shared.u32 [%x0], %t; bra done;";
  const std::array orders{"@%y0 bra stay;" + leave + stay, "@!%y0 bra leave;" + stay + leave};
  for (const std::string& arms : orders) {
    const Words got =
        outputs_of(sim::run_amdgpu, carried(kernel_around(start + arms + "done: mov.b32 %x0, 0")),
                   random_inputs(64), {.threads = {64, 1, 1}});
    CHECK(got[5 * kOutputsOfThread] == 37);
  }
}

TEST_CASE("a barrier reduces over the workgroup") {
  check_same(
      "bar.red.popc.u32 %r, 0, %q; setp.eq.u32 %y0, %t, 70; bar.red.or.pred %p, 0, %y0; barrier.red.and.pred "
      "%p2, 1, !%y0");
  check_same(
      "mov.b32 %x0, 0; again: shr.u32 %x1, %a, %x0; setp.lt.u32 %y0, %x1, 0x10000000; bar.red.popc.u32 %x1, "
      "0, %y0;"
      "mad.lo.u32 %r, %r, 100, %x1; add.u32 %x0, %x0, 1; setp.lt.u32 %y0, %x0, 4; @%y0 bra again");
}

TEST_CASE("a warp may leave before a barrier, but the warps of a wave must meet at the same one") {
  const std::string start =
      kMemories + "mov.u32 %x0, s; mad.lo.u32 %x0, %t, 4, %x0; st.shared.u32 [%x0], %a;";
  check_same(
      start +
      "setp.lt.u32 %y0, %t, 32; @%y0 bra done; bar.sync 0; ld.shared.u32 %r, [s+320]; done: mov.b32 %x0, 0");
  const auto split_at = [&](int thread) {
    return start + fmt::format(
                       "setp.lt.u32 %y0, %t, {}; @%y0 bra other; bar.sync 0; ld.shared.u32 %r, [s]; bra done;"
                       "other: st.shared.u32 [%x0+512], %b; bar.sync 0; ld.shared.u32 %r, [s+320]; done: "
                       "mov.b32 %x0, 0",
                       thread);
  };
  check_same(split_at(64));
  check_traps(split_at(32));
}

TEST_CASE("a generic address reaches each kind of memory") {
  const std::string choose =
      kMemories +
      "mov.u64 %X0, s; mad.wide.u32 %X0, %t, 8, %X0; cvta.shared.u64 %X0, %X0; mov.u64 %X1, l; "
      "cvta.local.u64 %X1, %X1;"
      "setp.lt.s32 %y0, %a, 0; selp.b64 %X2, %X0, %in, %q; selp.b64 %X3, %X1, %X2, %y0;";
  check_same(
      choose +
      "st.v2.u32 [%X3], {%b, %c}; ld.u16 %h, [%X3+6]; isspacep.shared %p, %X3; isspacep.global %p2, %X3");
  check_same(choose +
             "st.u32 [%X2], %b; atom.add.u32 %x0, [%X2], %c; ld.u32 %r, [%X2]; xor.b32 %r, %r, %x0; "
             "isspacep.local %p, %X3");
  check_same(choose + "st.u32 [%X0], %b; cvta.to.shared.u64 %X0, %X0; ld.shared.u32 %r, [%X0]");
}

TEST_CASE("private memory takes any address, beside spills") {
  const std::string fill =
      ".local .align 16 .b8 l[8192]; mov.u64 %X0, l; and.b64 %X1, %A, 8176; add.u64 %X1, %X1, %X0; "
      "st.local.v2.b64 [%X1], {%B, %C};";
  const std::string use =
      "and.b64 %X2, %D, 14; add.u64 %X2, %X2, %X1; ld.local.s16 %r, [%X2]; add.u64 %X2, %X2, 8; ld.local.u8 "
      "%R, [%X2+-7]";
  check_same(fill + use);
  std::string loads = ".reg .b32 %v<150>;", sums = "mov.b32 %x0, 0;";
  for (int i = 0; i < 150; ++i) {
    loads += fmt::format("ld.volatile.global.u32 %v{}, [%in+{}];", i, i % 8 * 4);
    sums += fmt::format("st.volatile.global.u32 [%in], %x0; mad.lo.u32 %x0, %x0, 3, %v{};", i);
  }
  const std::string crowded = fill + loads + sums + use + "; add.u32 %r, %r, %x0";
  CHECK(carried(kernel_around(fill + use)).resources.spilled_bytes == 0);
  CHECK(carried(kernel_around(crowded)).resources.spilled_bytes > 0);
  check_same(crowded);
}

TEST_CASE("the launch sizes shared memory, which follows the kernel's own") {
  check_same(
      ".shared .b8 s[3]; st.shared.u8 [s+2], 9; mov.u32 %x0, dynamic; mad.lo.u32 %x1, %t, 16, %x0; "
      "st.shared.v2.b64 [%x1], {%A, %B};"
      "bar.sync 0; ld.shared.u64 %R, [%x0+1528]; ld.shared.u8 %h, [s+2]",
      ".extern .shared .align 16 .b8 dynamic[];", {.threads = {96, 1, 1}, .dynamic_shared_bytes = 1536});
}

TEST_CASE("module variables lie in the code object") {
  check_same(kUseOfVariables, kVariables);
  Graph graph = import_ptx(kernel_around(kUseOfVariables, kVariables), "k.ptx");
  CHECK_THAT(carry_over(graph, Target::named("gfx942")).back().text, HEDDLE_CONTAINS("own copy of state$1"));
}

TEST_CASE("a kernel whose workgroup is fixed refuses any other") {
  const Code code =
      compiled(import_ptx(kernel_around("mov.u32 %r, %t"), "k.ptx", "k", {.threads = Dim3{8, 4, 1}}));
  CHECK(outputs_of(sim::run_amdgpu, code, random_inputs(32), {.threads = {8, 4, 1}})[31 * kOutputsOfThread] ==
        31);
  CHECK_THROWS_WITH(outputs_of(sim::run_amdgpu, code, random_inputs(32), {.threads = {32, 1, 1}}),
                    HEDDLE_CONTAINS("needs 8 x 4 x 1"));
}

TEST_CASE("the fields of a struct may lie at any byte") {
  const uint32_t offset = GENERATE(0, 1, 3, 4, 6);
  Graph graph = import_ptx(R"(.version 8.7 .target sm_90 .address_size 64
    .visible .entry k(.param .u64 out, .param .align 8 .b8 s[24]) {
      .reg .b64 %out, %v<3>;
      ld.param.u64 %out, [out]; ld.param.u64 %v0, [s]; ld.param.u32 %v1, [s+8]; ld.param.u16 %v2, [s+12];
      st.global.u64 [%out], %v0; st.global.u64 [%out+8], %v1; st.global.u64 [%out+16], %v2;
    })",
                           "k.ptx");
  for (Parameter& field : graph.parameters) field.offset += field.offset >= 8 ? offset : 0;
  sim::Memory memory;
  Words arguments = random_inputs(1), got(3), want(3);
  arguments[0] = memory.allocate(24);
  const std::span bytes = std::as_bytes(std::span(arguments));
  sim::run_amdgpu(compiled(graph), memory, {.arguments = {bytes.begin(), bytes.end()}});
  memory.read(arguments[0], got.data(), 24);
  std::memcpy(want.data(), &bytes[8 + offset], 8);
  std::memcpy(&want[1], &bytes[16 + offset], 4);
  std::memcpy(&want[2], &bytes[20 + offset], 2);
  CHECK(got == want);
}

TEST_CASE("the graph's own shuffles and ballots keep to the warps that they were written for") {
  const std::string text = kernel_around(
      "vote.sync.ballot.b32 %x0, %q, -1; xor.b32 %x0, %x0, %a; shfl.sync.idx.b32 %r, %x0, 7, 31, -1");
  Graph graph = import_ptx(text, "k.ptx");
  graph.wave_size = 32;
  Rewriter rewriter(graph);
  for (const NodeId id : graph.control.body) {
    const auto* opaque = graph[id].as<ops::Opaque>();
    if (opaque == nullptr) continue;
    const Expr result = graph.exprs.fresh(u32), operand = opaque->operands[0];
    rewriter.replace(opaque->results[0], graph.exprs.convert(result, graph.exprs.type(opaque->results[0])));
    graph[id].operation = opaque->text.starts_with("vote")
                              ? Operation(ops::Ballot{result, operand})
                              : ops::Shuffle{result, ops::Shuffle::Mode::Index,
                                             graph.exprs.convert(operand, u32), graph.exprs.integer(u32, 7)};
  }
  rewriter.rewrite_kernel();
  const sim::Launch launch = {.threads = {96, 1, 1}};
  CHECK(outputs_of(sim::run_amdgpu, compiled(graph), random_inputs(96), launch) ==
        run_both_ways(text, random_inputs(96), launch).original);
}

TEST_CASE("atomics that count round, and those on halves") {
  const std::string in_shared =
      kMemories + "mov.u64 %X0, s; mad.wide.u32 %X0, %t, 8, %X0; cvta.shared.u64 %X0, %X0;";
  for (const char* op : {"inc", "dec"}) {
    const std::string twice = fmt::format(
        "and.b32 %x0, %a, 3; and.b32 %x1, %b, 3; st.u32 [%X0], %x0; red.{0}.u32 [%X0], %x1; atom.{0}.u32 %r, "
        "[%X0], %x1",
        op);
    check_same("mov.u64 %X0, %in;" + twice);
    check_same(in_shared + twice);
  }
  const std::string cleared =
      kMemories +
      "st.shared.u32 [s], 0; bar.sync 0; and.b32 %x0, %a, 2; mov.u32 %x1, s; add.u32 %x0, %x0, %x1;";
  check_same(cleared +
             "mov.b16 %ha, 0x3C00; red.shared.add.noftz.f16 [%x0], %ha; bar.sync 0; ld.shared.u32 %r, [s]");
  check_same(
      cleared +
      "mov.b32 %a, 0x3F804000; atom.shared.add.noftz.bf16x2 %x1, [s], %a; bar.sync 0; ld.shared.u32 %r, [s]");
  check_same(
      "atom.global.cas.b16 %h, [%in], %ha, %hb; atom.global.cas.b16 %h, [%in+2], %ha, %hb; ld.global.u64 %R, "
      "[%in]");
}

TEST_CASE("an asynchronous copy fills what it does not read with zeros") {
  for (const char* size : {"16", "16, %x1", "16, %q", "8, 3"}) {
    check_same(kMemories +
               fmt::format("mov.u32 %x0, s; mad.lo.u32 %x0, %t, 16, %x0; rem.u32 %x1, %d, 17; "
                           "cp.async.ca.shared.global [%x0], [%in+16], {};"
                           "cp.async.commit_group; cp.async.wait_group 0; ld.shared.u64 %R, [%x0]",
                           size));
  }
}

TEST_CASE("ordered accesses and fences pass a message between waves") {
  for (const std::string space : {"shared", "global"}) {
    check_same(message_passing(space, "st.release.cta.{0}.u32", "ld.acquire.cta.{0}.u32 %x0, [%X0]"));
    check_same(message_passing(space, "membar.cta; st.volatile.{0}.u32",
                               "ld.volatile.{0}.u32 %x0, [%X0]; membar.cta"));
    check_same(
        message_passing(space, "red.release.gpu.{0}.add.u32", "atom.acquire.gpu.{0}.or.b32 %x0, [%X0], 0"));
  }
}

TEST_CASE("LLVM makes the same code object of a carried kernel, and misses no wait") {
  if (llvm_tool("llc").empty()) return;
  const Target& target = *GENERATE(from_range(amd_targets()));
  INFO(target.name);
  const ScratchFolder folder;
  const std::pair<std::string, std::string> kernels[] = {
      {kUseOfVariables, kVariables},
      {"ld.global.u8 %r, [z]", ".global .align 512 .b8 z[3];"},
      {"ld.const.u8 %r, [c]", ".const .b8 c[1] = {1};"},
      {kOperands +
           "match.any.sync.b64 %r, %X0, -1; shfl.sync.up.b32 %r, %r, 2, 0, -1; bar.red.or.pred %p, 0, %q",
       ""},
      {message_passing("global", "st.release.gpu.{0}.u32", "ld.acquire.sys.{0}.u32 %x0, [%X0]"), ""},
      {kMemories + "mov.u64 %X0, l; and.b64 %X1, %A, 56; add.u64 %X1, %X1, %X0; st.local.b64 [%X1], %B; "
                   "ld.local.u16 %h, [l+2]",
       ""}};
  std::string files;
  for (const auto& [body, declarations] : kernels) {
    const std::string name = folder / fmt::to_string(files.size());
    write_file(name + ".hsaco", carried(kernel_around(body, declarations), target).bytes);
    write_file(name + ".s",
               compile_to_assembly(import_ptx(kernel_around(body, declarations), "k.ptx"), target));
    files += " " + name + ".hsaco";
  }
  const Finished finished = shell(fmt::format(
      "python3 -B '{}' {}{}", source_path("test/peers/check_code_object.py").string(), target.name, files));
  CHECK(finished.output == "");
  CHECK(finished.status == 0);
}

TEST_CASE("what has no equal is refused by name and line") {
  const auto [body, name] = GENERATE(table<std::string, std::string>(
      {{"mov.u32 %r, %smid", "%smid"},
       {"mov.u64 %R, %clock64", "%clock64"},
       {"bar.sync 1, 64", "bar.sync"},
       {"bar.arrive 1, 64", "bar.arrive"},
       {"fma.rz.f64 %R, %A, %B, %C", "fma.rz.f64"},
       {"vadd4.u32.u32.u32 %r, %a, %b, %c", "vadd4"},
       {"ld.global.u32 %r, [elsewhere]", "elsewhere"},
       {"mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%r, %x0}, {%a, %b}, {%c}, {%a, %d}",
        "mma.sync"}}));
  CHECK_THROWS_WITH(carried(kernel_around(body, ".extern .global .u32 elsewhere;")),
                    HEDDLE_CONTAINS("k.ptx:20") && HEDDLE_CONTAINS("cannot carry") && HEDDLE_CONTAINS(name));
}

TEST_CASE("carry_over alone leaves a valid graph with no opaque node, and leaves PTX targets alone") {
  Graph graph = import_ptx(kernel_around("brev.b32 %x0, %a; redux.sync.add.s32 %r, %x0, -1"), "k.ptx");
  const std::string before = to_text(graph);
  CHECK(carry_over(graph, Target::named("sm_90")).empty());
  CHECK(to_text(graph) == before);
  CHECK(carry_over(graph, Target::named("gfx942")).size() == 1);
  CHECK_NOTHROW(verify(graph));
  CHECK_THAT(to_text(graph), !HEDDLE_CONTAINS("opaque"));
  CHECK(graph.wave_size == 64);
}
