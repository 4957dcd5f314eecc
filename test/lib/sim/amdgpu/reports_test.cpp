// What the simulator reports, on kernels written in assembly, and on broken code objects.
#include <algorithm>
#include <random>

#include "amdgpu/isa/encoding.hpp"
#include "harness.hpp"
#include "heddle/error.hpp"

namespace heddle::test {
namespace {

using HEDDLE_CONTAINS;

/// A kernel of one pointer. `body` starts with it in s[2:3], and four times the thread's index in v1.
std::string assemble(std::string_view body, std::string_view directives = "") {
  const std::string text = fmt::format(R"(
.globl k
.p2align 8
.type k,@function
k:
  s_load_dwordx2 s[2:3], s[0:1], 0
  v_lshlrev_b32 v1, 2, v0
  s_waitcnt lgkmcnt(0)
  {}
  s_endpgm
.rodata
.p2align 6
.amdhsa_kernel k
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_group_segment_fixed_size 512
  .amdhsa_private_segment_fixed_size 8
  .amdhsa_enable_private_segment 1
  .amdhsa_next_free_vgpr 16
  .amdhsa_next_free_sgpr 10
  .amdhsa_accum_offset 8
  {}
.end_amdhsa_kernel
.amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.kernels:
  - {{.name: k, .symbol: k.kd, .kernarg_segment_size: 8, .kernarg_segment_align: 8, .wavefront_size: 64,
     .group_segment_fixed_size: 512, .private_segment_fixed_size: 8, .sgpr_count: 16, .vgpr_count: 16,
     .max_flat_workgroup_size: 128, .args: [{{.offset: 0, .size: 8, .value_kind: global_buffer}}]}}
.end_amdgpu_metadata
)",
                                       body, directives);
  return build_output(
      fmt::format(
          "{} -triple=amdgcn-amd-amdhsa -mcpu=gfx942 -filetype=obj in.s -o in.o && {} -shared in.o -o out",
          llvm_tool("llvm-mc"), llvm_tool("ld.lld")),
      text);
}

enum class Author : uint8_t { Heddle, Other };

/// Runs two waves over 128 words. Gives the fault, the first warning after "warning: ", or "".
std::string report_of(std::string body, Author author = Author::Heddle) {
  std::ranges::replace(body, ';', '\n');
  AmdgpuRun run = kernel_of(assemble(body), "k", {1, 1, 1}, {128, 1, 1});
  run.launch.step_limit = 100000;
  run.code.source_file = "k.hed";
  if (author == Author::Heddle) run.code.origins = {{0, 0, 7, 3}};
  try {
    const sim::Result result = run(std::vector<uint32_t>(128));
    return result.warnings.empty() ? "" : "warning: " + result.warnings[0];
  } catch (const Error& error) {
    return error.what();
  }
}

/// Of one wave, over 4,096 words.
Counters counters_of(std::string body) {
  std::ranges::replace(body, ';', '\n');
  return kernel_of(assemble(body + "\ns_waitcnt 0"), "k", {1, 1, 1}, {64, 1, 1})(std::vector<uint32_t>(4096))
      .counters;
}

/// `body` is fine with `good` in place of its @, and is reported with `bad`.
void check_report(const std::string& body, const std::string& good, const std::string& bad,
                  const std::string& words) {
  INFO(body);
  const auto with = [&](const std::string& text) {
    return std::string(body).replace(body.find('@'), 1, text);
  };
  CHECK(report_of(with(good)).empty());
  CHECK_THAT(report_of(with(bad)), HEDDLE_CONTAINS(words) && Catch::Matchers::StartsWith("k.hed:"));
}

const std::string kLoad = "global_load_dword v2, v1, s[2:3];";
const std::string kStore = ";global_store_dword v1, v2, s[2:3];";

TEST_CASE("bank conflicts are counted in each phase of a wave") {
  if (llvm_tool("llvm-mc").empty()) return;
  // Lane t goes to byte t * stride of LDS, modulo its 512.
  const auto strided = [](uint32_t stride, std::string_view access) {
    return counters_of(fmt::format("v_mul_u32_u24 v2, {}, v0; v_and_b32 v2, 511, v2; {}", stride, access))
        .bank_conflicts;
  };
  CHECK(strided(4, "ds_read_b32 v4, v2") == 0);
  CHECK(strided(0, "ds_read_b32 v4, v2") == 0);
  CHECK(strided(8, "ds_write_b32 v2, v0") == 2);
  CHECK(strided(8, "ds_read2_b32 v[4:5], v2 offset1:1") == 2 * 2);
  CHECK(strided(8, "ds_read_b64 v[4:5], v2") == 0);
  CHECK(strided(16, "ds_read_b64 v[4:5], v2") == 4);
  CHECK(strided(16, "ds_read_b128 v[4:7], v2") == 0);
  CHECK(strided(32, "ds_read_b128 v[4:7], v2") == 8);

  // One bit of the lane's number picks the row of 128 bytes, and its two lowest the place in the row.
  const auto by_bit = [](uint32_t bit, std::string_view access) {
    return counters_of(
               fmt::format("v_bfe_u32 v2, v0, {}, 1; v_and_b32 v3, 3, v0; v_lshl_or_b32 v2, v2, 3, v3;"
                           "v_lshlrev_b32 v2, 4, v2; {}",
                           bit, access))
        .bank_conflicts;
  };
  CHECK(by_bit(4, "ds_read_b128 v[4:7], v2") == 8);  // lanes 0-3 go with 20-23
  CHECK(by_bit(3, "ds_read_b128 v[4:7], v2") == 0);
  CHECK(by_bit(4, "ds_write_b128 v2, v[0:3]") == 0);  // and here with 4-7
  CHECK(by_bit(2, "ds_write_b128 v2, v[0:3]") == 8);
}

TEST_CASE("a transaction is a cache line that an instruction touches") {
  if (llvm_tool("llvm-mc").empty()) return;
  CHECK(counters_of("").memory_transactions == 0);
  CHECK(counters_of("s_load_dword s4, s[2:3], 0").memory_transactions == 1);
  CHECK(counters_of("global_load_dword v2, v1, s[2:3]").memory_transactions == 2);
  CHECK(counters_of("global_load_dword v2, v1, s[2:3] offset:4").memory_transactions == 3);
  CHECK(counters_of("v_lshlrev_b32 v1, 7, v0; global_store_dword v1, v0, s[2:3]").memory_transactions == 64);
}

TEST_CASE("a missing or weak wait is reported") {
  if (llvm_tool("llvm-mc").empty()) return;
  check_report(kLoad + "@" + kStore, "s_waitcnt vmcnt(0)", "", "uses v2 before the wait on vmcnt");
  check_report(kLoad + "global_load_dword v3, v1, s[2:3]; s_waitcnt vmcnt(@)" + kStore, "1", "2", "uses v2");
  check_report(kLoad + "@", kLoad, "v_mov_b32 v2, 0", "overwrites v2");
  check_report(
      "s_load_dword s4, s[2:3], 0; s_load_dword s5, s[2:3], 4; s_waitcnt lgkmcnt(@); v_mov_b32 v2, s4", "0",
      "1", "uses s4");
  check_report("@; ds_read_b32 v2, v1; ds_read_b32 v3, v1; s_waitcnt lgkmcnt(1); v_mov_b32 v4, v2", "",
               "s_load_dword s4, s[2:3], 0", "uses v2");
  check_report("ds_bpermute_b32 v2, v1, v1; @" + kStore, "s_waitcnt lgkmcnt(0)", "s_waitcnt vmcnt(0)",
               "lgkmcnt");
  check_report("ds_write_b32 v1, v0; @; s_barrier", "s_waitcnt lgkmcnt(0)", "",
               "reaches a barrier before the wait");

  const std::string into_lds =
      "v_readfirstlane_b32 s4, v1; s_mov_b32 m0, s4; global_load_lds_dword v1, s[2:3];";
  check_report(into_lds + "@; ds_read_b32 v2, v1", "s_waitcnt vmcnt(0)", "", "before the wait");
  check_report("ds_read_b32 v2, v1; @;" + into_lds, "s_waitcnt lgkmcnt(0)", "",
               "loads into LDS before the wait");
}

TEST_CASE("races are reported between waves, but not within one") {
  if (llvm_tool("llvm-mc").empty()) return;
  const std::string exchange = "ds_write_b32 v1, v0; s_waitcnt lgkmcnt(0);";
  check_report(exchange + "@; v_xor_b32 v1, 256, v1; ds_read_b32 v2, v1; s_waitcnt lgkmcnt(0)" + kStore,
               "s_barrier", "", "race");
  check_report(exchange + "v_xor_b32 v1, @, v1; ds_read_b32 v2, v1", "128", "256", "race");
  check_report("v_mov_b32 v2, 0" + kStore + "s_waitcnt vmcnt(0); s_barrier; @", kLoad,
               "s_load_dword s4, s[2:3], 0", "scalar cache");
}

TEST_CASE("accesses and registers outside what the kernel has are reported") {
  if (llvm_tool("llvm-mc").empty()) return;
  check_report("global_load_dword v2, v1, s[2:3] offset:@", "0", "4", "thread (127, 0, 0)");
  check_report("ds_write_b32 v1, v0 offset:@", "0", "4", "512 bytes of shared memory");
  check_report("scratch_store_dword off, v2, off offset:@", "4", "5", "8 bytes of scratch");
  check_report("v_mov_b32 v1, @; global_atomic_add v1, v0, s[2:3]", "4", "2", "misaligned");
  check_report("v_mov_b32 v@, 0", "7", "8", "uses v8");
  check_report("v_accvgpr_write_b32 a@, 0", "7", "8", "uses a8");
  check_report("s_mov_b32 s@, 0", "15", "16", "uses s16");
  check_report(
      "s_mov_b64 s[4:5], s[2:3]; s_movk_i32 s6, @; s_mov_b32 s7, 0x20000; buffer_load_dword v2, v1, s[4:7], "
      "0 offen offset:8",
      "512", "516", "out of bounds");
}

TEST_CASE("an undefined bit is reported only where it matters") {
  if (llvm_tool("llvm-mc").empty()) return;
  check_report("v_lshlrev_b32 v2, 16, v3; v_and_b32 v2, @, v2" + kStore, "0xffff", "0x1ffff",
               "stores an undefined value");
  check_report("ds_write_b16 v1, v0; @ v2, v1; s_waitcnt lgkmcnt(0); v_add_f32 v2, 1.0, v2" + kStore,
               "ds_read_u16", "ds_read_b32", "stores an undefined value");
  check_report("v_mov_b32 v4, 0; v_mad_u64_u32 v[2:3], vcc, v0, 4, v[4:5]; global_load_dword v6, @, s[2:3]",
               "v2", "v3", "as an address");
  check_report("v_cmp_eq_u32 vcc, 12345, @; s_and_saveexec_b64 s[4:5], vcc", "v0", "v3",
               "branches on an undefined value");
  check_report("s_cmp_eq_u32 @, 77; s_cbranch_scc1 1; s_nop 0", "s2", "s9", "branches on an undefined value");
  check_report("s_mov_b64 vcc, @; v_cndmask_b32 v2, v0, v3, vcc" + kStore, "0", "2", "thread (1, 0, 0)");
  check_report(
      "scratch_store_dword off, @, off; scratch_load_dword v2, off, off; s_waitcnt vmcnt(0)" + kStore, "v0",
      "v3", "undefined");
  CHECK_THAT(report_of("v_lshlrev_b32 v2, 16, v3" + kStore, Author::Other),
             Catch::Matchers::StartsWith("warning: ") && HEDDLE_CONTAINS("undefined"));
}

TEST_CASE("traps, endless loops and unknown instructions stop the launch") {
  if (llvm_tool("llvm-mc").empty()) return;
  check_report("s_branch @; s_trap 2", "1", "0", "k.hed:7:3: thread (0, 0, 0)");
  check_report("s_branch @", "0", "-1", "step limit");
  check_report("s_branch @; v_cubeid_f32 v0, v0, v0, v0", "2", "0", "not in the instruction table");
  CHECK_THAT(report_of("s_branch 100"), HEDDLE_CONTAINS("no instruction starts"));
}

TEST_CASE("the descriptor's float modes hold") {
  if (llvm_tool("llvm-mc").empty()) return;
  const auto result = [](const std::string& instruction, std::string_view directive) {
    std::vector<uint32_t> out(1);
    kernel_of(assemble("v_mov_b32 v2, 3\n" + instruction + "\nglobal_store_dword v1, v2, s[2:3]", directive),
              "k", {1, 1, 1}, {1, 1, 1})(out);
    return out[0];
  };
  CHECK(result("v_mul_f32 v2, 2.0, v2", ".amdhsa_float_denorm_mode_32 3") == 6);
  CHECK(result("v_mul_f32 v2, 2.0, v2", ".amdhsa_float_denorm_mode_32 0") == 0);
  CHECK(result("v_cvt_f32_u32 v2, 0x1000001", ".amdhsa_float_round_mode_32 0") == 0x4b800000);
  CHECK(result("v_cvt_f32_u32 v2, 0x1000001", ".amdhsa_float_round_mode_32 1") == 0x4b800001);
  CHECK(result("v_add_f16 v2, 1.0, v2", ".amdhsa_float_round_mode_16_64 1") == 0x3c01);
  CHECK(result("v_cvt_f16_f32 v2, 1e6", ".amdhsa_fp16_overflow 0") == 0x7c00);
  CHECK(result("v_cvt_f16_f32 v2, 1e6", ".amdhsa_fp16_overflow 1") == 0x7bff);
  CHECK(result("v_min_f32 v2, 0x7f800001, v2", ".amdhsa_ieee_mode 1") == 0x7fc00001);
  CHECK(result("v_min_f32 v2, 0x7f800001, v2", ".amdhsa_ieee_mode 0\n.amdhsa_float_denorm_mode_32 3") == 3);
}

TEST_CASE("a launch that the runtime would refuse is an error") {
  if (llvm_tool("llvm-mc").empty()) return;
  const std::string object = assemble("");
  const uint64_t null = 0;
  CHECK_THROWS_WITH(kernel_of(object, "other", {1, 1, 1}, {1, 1, 1})(null), HEDDLE_CONTAINS("it has: k"));
  CHECK_THROWS_WITH(kernel_of(object, "k", {1, 1, 1}, {43, 3, 1})(null), HEDDLE_CONTAINS("1 to 128 threads"));
  CHECK_THROWS_WITH(kernel_of(object, "k", {1U << 25, 1, 1}, {128, 1, 1})(null), HEDDLE_CONTAINS("2^32"));
  CHECK_THROWS_WITH(kernel_of(object, "k", {1, 1, 1}, {1, 1, 1})(7), HEDDLE_CONTAINS("8 bytes of arguments"));
  AmdgpuRun greedy = kernel_of(object, "k", {1, 1, 1}, {1, 1, 1});
  greedy.launch.dynamic_shared_bytes = 65536 - 511;
  CHECK_THROWS_WITH(greedy(null), HEDDLE_CONTAINS("shared memory"));
}

TEST_CASE("a damaged code object is an error, never a crash") {
  if (llvm_tool("llvm-mc").empty()) return;
  const std::string object = assemble(
      "global_load_dword v2, v1, s[2:3]\ns_waitcnt vmcnt(0)\nv_add_f32 v2, v2, v2\nds_write_b32 v1, v2");
  const std::vector<sim::AmdgpuKernel> kernels = sim::list_amdgpu_kernels(object, "k.hsaco");
  REQUIRE(kernels.size() == 1);
  CHECK(kernels[0].target == "gfx942");
  CHECK(kernels[0].arguments.at(0).kind == "global_buffer");
  for (size_t size = 0; size < object.size(); size += 7) {
    REQUIRE_THROWS_WITH(sim::list_amdgpu_kernels(object.substr(0, size), "k.hsaco"),
                        Catch::Matchers::StartsWith("k.hsaco: cannot load"));
  }

  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 3000; ++round) {
    AmdgpuRun run = kernel_of(object, "k", {1, 1, 1}, {64, 1, 1});
    run.launch.step_limit = 1000;
    for (int i = 0; i < 4; ++i) run.code.bytes[random() % object.size()] = static_cast<char>(random());
    try {
      run(std::vector<uint32_t>(64));
    } catch (const InternalError& error) {
      FAIL_CHECK(error.what());
    } catch (const Error&) {
      ++refused;
    }
  }
  CHECK(refused > 500);
}

/// A legal form of the opcode, on registers of which some are defined and some are the kernel's last.
amdgpu::isa::Instruction random_form(amdgpu::isa::Opcode opcode, std::mt19937& random) {
  using namespace amdgpu::isa;
  const std::array pool = {vgpr(0), vgpr(1), vgpr(4), vgpr(6),  agpr(0),           agpr(4),
                           sgpr(0), sgpr(2), kVcc,    kLiteral, small_integer(-1), kNone};
  const auto pick = [&](bool wanted) { return wanted ? pool[random() % pool.size()] : kNone; };
  const OpcodeInfo& row = info(opcode);
  while (true) {
    Instruction in{
        .opcode = opcode, .dst = pick(row.dst != Type::None), .carry = row.has(kCarryOut) ? kVcc : kNone};
    for (size_t i = 0; i < in.src.size(); ++i) in.src[i] = pick(row.src[i] != Type::None);
    in.encoding = static_cast<Encoding>(random() % 4);
    in.clamp = random() % 2 == 0;
    if (why_illegal(in, amdgpu::isa::Generation::Gfx942).empty()) return in;
  }
}

TEST_CASE("every row of the table runs or is reported") {
  if (llvm_tool("llvm-mc").empty()) return;
  AmdgpuRun run = kernel_of(assemble("s_mov_b32 m0, 4\n.ascii \"PUT HERE\""), "k", {1, 1, 1}, {40, 1, 1});
  const size_t place = run.code.bytes.find("PUT HERE");
  std::mt19937 random(2);
  for (size_t i = 0; i < 3 * amdgpu::isa::kOpcodeCount; ++i) {
    if (!has(amdgpu::isa::Generation::Gfx942, static_cast<amdgpu::isa::Opcode>(i / 3))) continue;
    const amdgpu::isa::Instruction instruction = random_form(static_cast<amdgpu::isa::Opcode>(i / 3), random);
    std::vector<uint32_t> words;
    encode(instruction, words, amdgpu::isa::Generation::Gfx942);
    encode(amdgpu::isa::Instruction{}, words, amdgpu::isa::Generation::Gfx942);
    std::memcpy(&run.code.bytes[place], words.data(), 8);
    INFO(to_text(instruction, amdgpu::isa::Generation::Gfx942));
    try {
      const Counters counters = run(std::vector<uint32_t>(64)).counters;
      CHECK(counters.instructions >= 4);
    } catch (const Fault&) {
      continue;
    } catch (const Error& error) {
      CHECK_THAT(error.what(), HEDDLE_CONTAINS("modelled"));
    }
  }
}

}  // namespace
}  // namespace heddle::test
