// Whole modules: parameters, calls, variables, debugging information, and the way back.
#include <fmt/ranges.h>

#include <numeric>
#include <random>

#include "heddle/verify.hpp"
#include "lib/import/both_ways.hpp"
#include "ptx/tokens.hpp"
#include "sim/ptx/simulator.hpp"
#include "support/tools.hpp"

namespace heddle::test {
namespace {

using Words = std::vector<uint32_t>;
constexpr LaunchShape kOneWarp{.threads = {32, 1, 1}};

Words counting(size_t count) {
  Words words(count);
  std::iota(words.begin(), words.end(), 0);
  return words;
}

/// A kernel `k` whose thread reads %x, runs `code` and writes %y.
PtxModule module_of(std::string_view before, std::string_view parameters, std::string_view code) {
  return {fmt::format(R"({}{}
.visible .entry k(.param .u64 in, .param .u64 out{}) {{
  .reg .b64 %in, %out, %at, %rd<4>;  .reg .b32 %x, %y, %r<4>;  .reg .b16 %h<2>;  .reg .pred %p;
  ld.param.u64 %in, [in];  ld.param.u64 %out, [out];  mov.u32 %x, %tid.x;  mul.wide.u32 %at, %x, 4;
  add.s64 %in, %in, %at;  add.s64 %out, %out, %at;  ld.global.u32 %x, [%in];
  {}
  st.global.u32 [%out], %y;
}})",
                      kPtxHeader, before, parameters, code),
          "k.ptx"};
}

Graph only_kernel(const PtxModule& module, const ImportOptions& options = {}) {
  return module.import(module.kernel(), options);
}

std::string parameters_of(const Graph& graph) {
  std::string text;
  for (const Parameter& parameter : graph.parameters)
    text += fmt::format("{}:{}@{} ", parameter.name, name_of(parameter.type), parameter.offset);
  return text;
}

void check_with_ptxas(const std::string& text) {
  const std::string ptxas = cuda_tool("ptxas");
  if (ptxas.empty()) return;
  const ScratchFolder folder;
  write_file(folder / "k.ptx", text);
  const Finished done =
      shell(fmt::format("{} -O0 -arch=sm_90 {} -o {}", ptxas, folder / "k.ptx", folder / "k.cubin"));
  INFO(done.output);
  CHECK(done.status == 0);
}

struct Record {
  uint8_t small = 200, tiny = 3;
  uint32_t unused = 0;
  uint32_t pair[2] = {40, 50};
  float real = 2;
  uint32_t last = 9;
};

TEST_CASE("a struct's fields are found from its loads") {
  const PtxModule module = module_of("", ", .param .u16 idle, .param .align 8 .b8 record[24]", R"(
    ld.param.v2.u8 {%h0, %h1}, [record];  ld.param.s8 %r0, [record];  cvt.u32.u16 %y, %h1;  add.s32 %y, %y, %r0;
    mov.b64 %rd0, record;  add.s64 %rd1, %rd0, 8;
    ld.param.u64 %rd2, [%rd1];  ld.param.u32 %r1, [%rd1+4];  cvt.u32.u64 %r2, %rd2;  mad.lo.s32 %y, %r1, %r2, %y;
    ld.param.b32 %r3, [record+16];  mul.f32 %r3, %r3, %r3;  cvt.rzi.s32.f32 %r3, %r3;  add.s32 %y, %y, %r3;)");
  const Graph graph = only_kernel(module);
  CHECK(parameters_of(graph) ==
        "arg0:u64@0 arg1:u64@8 arg2:i16@16 arg3_0:u8@24 arg3_1:u8@25 arg3_8:u64@32 arg3_16:f32@40 ");
  CHECK(count_nodes<ops::Declare>(graph) == 0);
  CHECK(run_both_ways(module, "k", kOneWarp, counting(32), uint16_t{1}, Record{})[0] == 3 - 56 + 2000 + 4);
}

TEST_CASE("a parameter that is indexed at run time is copied") {
  const PtxModule module = module_of("", ", .param .u32 record[6]", R"(
    rem.u32 %x, %x, 6;  mul.wide.u32 %rd0, %x, 4;  mov.b64 %rd1, record;  add.s64 %rd1, %rd1, %rd0;  ld.param.u32 %y, [%rd1];)");
  const Words got = run_both_ways(module, "k", kOneWarp, counting(32), Record{});
  CHECK(Words{got[2], got[3], got[5]} == Words{40, 50, 9});
  CHECK_THROWS_WITH(
      only_kernel(module_of("", ", .param .b8 big[2000]", "cvta.param.u64 %rd0, big; ld.u32 %y, [%rd0];")),
      HEDDLE_CONTAINS("more than 1024 bytes"));
}

TEST_CASE("calls are inlined, however they pass their values") {
  const PtxModule module = module_of(R"(
    .func (.reg .b32 twice) in_registers(.reg .b32 n) {
      .reg .pred %p;  mov.b32 twice, 1;  setp.eq.u32 %p, n, 0;  @%p ret;  add.u32 twice, n, n;  ret;
    }
    .func (.param .align 8 .b8 result[16]) in_structs(.param .align 4 .b8 both[8], .param .b32 extra) {
      .reg .b32 %r<4>;  .reg .b64 %rd0;
      mov.u64 %rd0, both;  ld.local.u32 %r0, [%rd0];  ld.param.u32 %r1, [both+4];  ld.param.u32 %r2, [extra];
      call.uni (%r3), in_registers, (%r0);
      st.param.v2.b32 [result], {%r3, %r1};  st.param.b8 [result+8], %r2;
    })",
                                     "", R"(
    mov.b32 %y, 77;  setp.lt.u32 %p, %x, 20;
    { .param .align 4 .b8 a[8];  .param .align 8 .b8 r[16];  .param .b32 e;
      st.param.b32 [a], %x;  st.param.b32 [a+4], 1000;  st.param.b32 [e], 261;
      @!%p bra skip;
      call (r), in_structs, (a, e);
      ld.param.b64 %rd0, [r];  mov.b64 {%r0, %r1}, %rd0;  ld.param.u8 %r2, [r+8];  add.s32 %y, %r0, %r1;  add.s32 %y, %y, %r2;
    }
    skip: @!%p call (%y), in_registers, (%y);)");
  const Words got = run_both_ways(module, "k", kOneWarp, counting(32));
  CHECK(Words{got[0], got[3], got[25]} == Words{1006, 1011, 154});
}

TEST_CASE("calls that cannot be inlined give a reason") {
  CHECK_THROWS_WITH(only_kernel(module_of(".func f() { call f; }", "", "call f;")),
                    HEDDLE_CONTAINS("'f' is recursive"));
  CHECK_THROWS_WITH(only_kernel(module_of(".extern .func f();", "", "call f;")),
                    HEDDLE_CONTAINS("not in this module"));
  CHECK_THROWS_WITH(only_kernel(module_of("", "", "shape: .callprototype _ (); call %in, shape;")),
                    HEDDLE_CONTAINS("through a pointer"));
  std::string doubling = ".func f0() { }";
  for (int i = 1; i < 40; ++i) doubling += fmt::format(".func f{0}() {{ call f{1}; call f{1}; }}", i, i - 1);
  CHECK_THROWS_WITH(only_kernel(module_of(doubling, "", "call f39;")),
                    HEDDLE_CONTAINS("would add more than"));
}

TEST_CASE("a call to the driver stays a call") {
  const PtxModule module = module_of(R"(
    .extern .func (.param .b32 n) vprintf(.param .b64 format, .param .b64 values);
    .global .b8 text[2] = {33, 0};)",
                                     "", R"(
    { .param .b64 a;  .param .b64 b;  .param .b32 r;
      cvta.global.u64 %rd0, text;  st.param.b64 [a], %rd0;  st.param.b64 [b], 0;
      call.uni (r), vprintf, (a, b);  ld.param.b32 %y, [r]; })");
  const CompiledModule compiled = compile(module, sm_90());
  REQUIRE(compiled.kernels.size() == 1);
  CHECK_THAT(compiled.kernels[0].code.bytes, HEDDLE_CONTAINS("), vprintf, ("));
  check_with_ptxas(compiled.text);
  check_with_ptxas(compiled.kernels[0].code.bytes);
}

TEST_CASE("a module's variables keep their names and contents") {
  const PtxModule module = module_of(R"(
    .const .align 4 .f32 weights[2][2] = {{1.0}, {0f40400000, 4.0}};
    .global .u16 steps[3] = {1, -1};
    .global .u64 pointer = generic(steps);
    .shared .u32 fixed;
    .extern .shared .align 4 .b8 words[];
    .extern .shared .align 16 .b8 quads[];)",
                                     "", R"(
    ld.const.f32 %r0, [weights+8];  cvt.rzi.u32.f32 %y, %r0;
    ld.global.u64 %rd0, [pointer];  ld.u16 %r0, [%rd0+2];  add.s32 %y, %y, %r0;  ld.global.u16 %r0, [steps];  add.s32 %y, %y, %r0;
    mov.u32 %r1, words;  mad.lo.u32 %r1, %x, 4, %r1;  st.shared.u32 [%r1], %x;  st.shared.u32 [fixed], 100;  bar.sync 0;
    ld.shared.u32 %r0, [quads+20];  add.s32 %y, %y, %r0;  ld.shared.u32 %r0, [fixed];  add.s32 %y, %y, %r0;)");
  CHECK(run_both_ways(module, "k", {.threads = {32, 1, 1}, .shared_bytes = 128}, counting(32))[0] ==
        3 + 65535 + 1 + 5 + 100);
  const Graph graph = only_kernel(module);
  const auto buffer = [&](std::string_view name) {
    return *std::ranges::find(graph.coordinates.buffers, name, &Buffer::name);
  };
  CHECK(buffer("steps").contents == std::string("\1\0\xFF\xFF", 4));
  CHECK(buffer("weights").contents == std::string("\0\0\x80\x3F\0\0\0\0\0\0\x40\x40\0\0\x80\x40", 16));
  CHECK(buffer("pointer").is_external);
}

TEST_CASE("the launch chooses the workgroup's size, unless the kernel or the user does") {
  const PtxModule module = module_of("", "", "mov.u32 %y, %ntid.x;");
  const Device device = Device::simulator(sm_90());
  const DeviceBuffer words = device.upload(counting(64));
  const LoadedKernel any = device.load(only_kernel(module)),
                     fixed = device.load(only_kernel(module, {Dim3{32, 1, 1}}));
  any.launch({}, LaunchShape{.threads = {48, 1, 1}}, words, words.at(0));
  CHECK(words.download<uint32_t>()[47] == 48);
  fixed.launch({}, kOneWarp, words, words);
  CHECK(words.download<uint32_t>()[0] == 32);
  CHECK_THROWS_WITH(fixed.launch({}, LaunchShape{}, words, words),
                    HEDDLE_CONTAINS("needs 32 x 1 x 1 threads"));
  CHECK_THROWS_WITH(any.launch({}, LaunchShape{.threads = {64, 32, 1}}, words, words),
                    HEDDLE_CONTAINS("1 to 1024"));
  CHECK_THROWS_WITH(any.launch({}, kOneWarp, words, 5), HEDDLE_CONTAINS("arg1 of k takes 8 bytes"));
  CHECK_THROWS_WITH(any.launch({}, kOneWarp, words), HEDDLE_CONTAINS("takes 2 arguments"));
  CHECK_THROWS_WITH(any.launch({}, words, words), HEDDLE_CONTAINS("must give its grid"));

  const std::string bounded = kPtxHeader + ".entry a() .reqntid 8, 2 { } .entry b() .maxntid 64 { }";
  CHECK(import_ptx(bounded, "", "a").threads == Dim3{8, 2, 1});
  CHECK(import_ptx(bounded, "", "b").thread_count() == 64);
  CHECK_THROWS(import_ptx(bounded, "", "a", {Dim3{16, 1, 1}}));
  CHECK_THROWS(import_ptx(bounded, "", "b", {Dim3{65, 1, 1}}));
}

TEST_CASE("kernels go by their C++ names") {
  const PtxModule module(
      kPtxHeader + ".entry _ZN2ns4fillIfEEvPT_() { } .entry _ZN2ns4fillIiEEvPT_() { } .entry _Z4copyv() { }",
      "");
  CHECK(module.kernel("copy").name == "_Z4copyv");
  for (const char* name : {"fill<int>", "ns::fill<int>", "void ns::fill<int>(int *)", "_ZN2ns4fillIiEEvPT_"})
    CHECK(module.kernel(name).name == "_ZN2ns4fillIiEEvPT_");
  CHECK_THROWS_WITH(module.kernel("fill"), HEDDLE_CONTAINS("several kernels are called"));
  CHECK_THROWS_WITH(module.kernel("opy"), HEDDLE_CONTAINS("void ns::fill<float>(float*)"));
  CHECK_THROWS_WITH(module.kernel(), HEDDLE_CONTAINS("holds several"));
}

TEST_CASE("a kernel that cannot be imported passes through, with all else") {
  const std::string head = "// mine\n.version 6.0\n.target sm_70\n.address_size 64\n";
  const std::string before =
      ".global .texref old;\n.global .b8 packed[1] = {0xFF(1)};\n.entry odd() { { add.s32 (1 + 2); } "
      "}\n.weak ";
  const std::string after = " // end\n.func f() { call f; }\n.entry deep() { call f; }\n";
  const CompiledModule compiled =
      compile(PtxModule(head + before + ".entry good() { ret; }" + after, "m.ptx"), Target::named("sm_80"));
  REQUIRE(compiled.unchanged.size() == 2);
  CHECK(compiled.unchanged[0].kernel == "odd");
  CHECK(compiled.unchanged[0].reason.location().line == 7);
  CHECK(compiled.unchanged[1].kernel == "deep");
  CHECK(compiled.text.starts_with("// mine\n.version 7.0\n.target sm_80\n.address_size 64\n" + before +
                                  ".entry good("));
  CHECK(compiled.text.ends_with("}" + after));
  CHECK(PtxModule(head + after, "").replace({}) == head + after);
  CHECK_THROWS(PtxModule(head + ".entry open() { ret;", ""));
}

TEST_CASE("a kernel runs beside one that cannot be read") {
  const std::string text =
      kPtxHeader +
      ".func f() { add.s32 (1 << 2); }\n.entry odd() { call f; }\n.entry bad() { mov.b32 (1 << 2); }\n"
      ".entry good(.param .u32 n) { ret; }";
  sim::Memory memory;
  CHECK(sim::find_ptx_kernel(text, "k.ptx", "good").argument_bytes == 4);
  CHECK_NOTHROW(
      sim::run_ptx({.bytes = text, .entry = "good"}, memory, {.arguments = std::vector<std::byte>(4)}));
  for (const char* entry : {"odd", "bad"})
    CHECK_THROWS_WITH(sim::run_ptx({.bytes = text, .entry = entry}, memory, {}),
                      HEDDLE_CONTAINS("found '<'"));
}

TEST_CASE("a line of an installed header gives way to the line that it was inlined into") {
  const PtxModule module(kPtxHeader + R"(.entry k() {
    .loc 1 10 2
    .loc 2 20 4, function_name $a, inlined_at 1 10 2
    .loc 3 30 1, function_name $b+8, inlined_at 2 20 4
    .loc 3 40 1, function_name $c, inlined_at 3 30 1
    trap;
    .loc 3 50 1
    ret;
}
.file 1 "a.cu"
.file 2 "mine.cuh"
.file 3 "/cuda/include/intrinsics.hpp")",
                         "k.ptx");
  CHECK(module.source_of(9).value_or(Location{}).line == 20);
  CHECK(module.source_of(11).value_or(Location{}).line == 50);
}

TEST_CASE("line information leads to the source, and survives") {
  const PtxModule module(kPtxHeader + R"(.entry k(.param .u64 out) {
    .reg .b64 %rd0;
    .loc 1 10 2
$L__begin:
    ld.param.u64 %rd0, [out];
    .loc 2 20 4, function_name $L__name, inlined_at 1 10 2
    st.global.u32 [%rd0], 1;
}
.entry bare() { ret; }
.file 1 "a.cu"
.file 2 "c:\\b.cuh", 0, 0
.section .debug_str { $L__name: .b8 102, 0 }
.section .debug_loc { .b64 $L__begin })",
                         "k.ptx");
  const auto origin = [](const PtxModule& of, uint32_t line) {
    const std::optional<Location> at = of.source_of(line);
    return at ? fmt::format("{}:{}:{}", at->file, at->line, at->column) : "";
  };
  CHECK(origin(module, 5).empty());
  CHECK(origin(module, 8) == "a.cu:10:2");
  CHECK(origin(module, 10) == "c:\\b.cuh:20:4");
  CHECK(origin(module, 12).empty());
  const std::string text = compile(module, sm_90()).text;
  const auto line = std::ranges::count(text.substr(0, text.find("st.global")), '\n') + 1;
  CHECK(origin(PtxModule(text, ""), line) == "c:\\b.cuh:20:4");
  check_with_ptxas(text);
}

TEST_CASE("a constant inside an address becomes its offset only where no sum wraps") {
  const PtxModule module = module_of("", "", R"(
    mov.u32 %r0, %tid.x;  add.s32 %r0, %r0, 32;  cvt.s64.s32 %rd0, %r0;  shl.b64 %rd0, %rd0, 2;
    ld.param.u64 %rd1, [in];  add.s64 %rd0, %rd1, %rd0;  ld.global.u32 %r1, [%rd0];
    add.s32 %r2, %x, 2;  mul.wide.u32 %rd2, %r2, 4;  add.s64 %rd2, %rd1, %rd2;  ld.global.u32 %r3, [%rd2];
    add.s32 %y, %r1, %r3;)");
  Words input = counting(64);
  input[5] = UINT32_MAX;
  CHECK(run_both_ways(module, "k", kOneWarp, input)[5] == 38);
  CHECK_THAT(compile(module, sm_90()).text, HEDDLE_CONTAINS("+128]"));
}

TEST_CASE("two values do not wait for the use of what is made of them") {
  const PtxModule module = module_of("", "", R"(
    ld.global.u32 %r0, [%in+128];  max.s32 %r1, %x, %r0;  bar.sync 0;  ld.global.u32 %r2, [%out];
    add.s32 %y, %r1, %r2;)");
  CHECK(run_both_ways(module, "k", kOneWarp, counting(64))[1] == 33);
  const std::string text = compile(module, sm_90()).text;
  CHECK(text.find("max.s32") < text.find("bar.sync"));
}

TEST_CASE("a division in an address stays one instruction") {
  const PtxModule module = module_of("", "", R"(
    cvt.u64.u32 %rd0, %x;  cvt.u64.u32 %rd1, %x;  not.b64 %rd1, %rd1;  div.u64 %rd2, %rd0, %rd1;
    add.s64 %rd2, %in, %rd2;  ld.global.u32 %y, [%rd2];)");
  CHECK(run_both_ways(module, "k", kOneWarp, counting(32)) == counting(32));
  CHECK_THAT(compile(module, sm_90()).text, HEDDLE_CONTAINS("div.u64"));
}

TEST_CASE("damaged text gives a valid graph or a reason") {
  const std::string text = module_of(R"(
    .const .u32 table[2] = {1, 2};  .extern .shared .align 8 .b8 tile[];
    .func (.param .b64 r) f(.param .b32 a) { .reg .b32 n;  ld.param.b32 n, [a];  st.param.v2.b32 [r], {n, 3};  ret; })",
                                     ", .param .align 8 .b8 record[16]", R"(
    { .param .b32 a;  .param .b64 r;  st.param.b32 [a], %x;  call (r), f, (a);  ld.param.b64 %rd0, [r]; }
    mov.b64 %rd1, record;  ld.param.v2.u16 {%h0, %h1}, [%rd1+4];  mov.b32 %r0, {%h0, %h1};  cvt.rn.f32.s32 %r1, %r0;
    top: shfl.sync.up.b32 %y|%p, %x, 1, 0, -1;  @%p add.f32 %r1, %r1, 0f3F800000;  bfe.u32 %r2, %y, 3, 4;
    atom.shared.cas.b32 %r3, [tile+8], %r2, %r1;  bar.sync 0;  ld.const.u32 %y, [table];  mad.wide.s32 %rd0, %y, %r3, %rd0;
    setp.lt.and.s64 %p, %rd0, 9, !%p;  @%p bra top;  list: .branchtargets top, end;  brx.idx %y, list;  end:)")
                               .text();
  std::vector<std::string_view> words;
  for (ptx_syntax::Tokens tokens(text, ""); !tokens.at(ptx_syntax::Token::Kind::End);)
    words.push_back(tokens.next().text);
  std::mt19937 random(1);
  size_t imported = 0;
  for (int round = 0; round < 3000; ++round) {
    // A word gives way to one that begins alike, which the parser is likely to accept, or to any other.
    std::vector<std::string_view> mutant = words;
    for (int edit = 0; edit <= round % 2; ++edit) {
      std::string_view& word = mutant[random() % words.size()];
      std::string_view other = words[random() % words.size()];
      while (round % 3 != 0 && other[0] != word[0]) other = words[random() % words.size()];
      word = other;
    }
    const std::string damaged = fmt::format("{}", fmt::join(mutant, " "));
    try {
      const Graph graph = import_ptx(damaged, "k.ptx");
      INFO(damaged);
      REQUIRE_NOTHROW(verify(graph));
      ++imported;
    } catch (const InternalError& bug) {
      FAIL(bug.what() << '\n' << damaged);
    } catch (const Error& refusal) {
      REQUIRE(refusal.location().file == "k.ptx");
    }
  }
  CHECK(imported > 100);
}

TEST_CASE("a thread that returns before a barrier exits there, and does not go round it") {
  const auto compiled = [](std::string_view meeting) {
    const PtxModule module =
        module_of("", "",
                  fmt::format(R"(mov.u32 %r1, %ctaid.x;  setp.ne.u32 %p, %r1, 0;  @%p bra rest;
  setp.gt.u32 %p, %x, 20;  @%p ret;
  {};
rest:
  add.u32 %y, %x, 1;)",
                              meeting));
    run_both_ways(module, "k", kOneWarp, counting(32));
    CHECK(!compile(only_kernel(module), Target::named("gfx942")).code.bytes.empty());
    return compile(module, sm_90()).text;
  };
  for (const std::string meeting : {"bar.sync 0", "bar.warp.sync -1"}) {
    const std::string text = compiled(meeting);
    CHECK(text.find("exit;") < text.find("bar."));
  }
  CHECK(compiled("membar.cta").find("exit;") == std::string::npos);
}

TEST_CASE("what nvcc writes comes back with the same results") {
  const std::string nvcc = cuda_tool("nvcc");
  if (nvcc.empty()) return;
  const std::string flags = GENERATE("-O3 -lineinfo", "-G");
  const ScratchFolder folder;
  const Finished done =
      shell(fmt::format("{} -ptx {} -arch=sm_90 '{}' -o {}", nvcc, flags,
                        source_path("test/lib/import/features.cu").string(), folder / "k.ptx"));
  INFO(flags << done.output);
  REQUIRE(done.status == 0);
  const PtxModule module(read_file(folder / "k.ptx"), "k.ptx");
  for (const PtxModule::Entry& kernel : module.kernels()) {
    INFO(kernel.name);
    run_both_ways(module, kernel.name, {{2, 1, 1}, {64, 1, 1}, 256}, counting(128), Record{});
  }
  const CompiledModule compiled = compile(module, sm_90());
  CHECK(compiled.unchanged.empty());
  check_with_ptxas(compiled.text);
}

}  // namespace
}  // namespace heddle::test
