// What the simulator reports, on kernels written in assembly, and on broken code objects.
#include <algorithm>
#include <random>

#include "amdgpu/isa/encoding.hpp"
#include "assembly.hpp"
#include "heddle/error.hpp"

namespace heddle::test {
namespace {

using HEDDLE_CONTAINS;

TEST_CASE("bank conflicts are counted in each phase of a wave") {
  if (llvm_tool("llvm-mc").empty()) return;
  const Chip& chip = chip_named("gfx942");
  // Lane t goes to byte t * stride of LDS, modulo its 512.
  const auto strided = [&](uint32_t stride, std::string_view access) {
    return counters_of(chip,
                       fmt::format("v_mul_u32_u24 v2, {}, v0; v_and_b32 v2, 511, v2; {}", stride, access))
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
  const auto by_bit = [&](uint32_t bit, std::string_view access) {
    return counters_of(
               chip, fmt::format("v_bfe_u32 v2, v0, {}, 1; v_and_b32 v3, 3, v0; v_lshl_or_b32 v2, v2, 3, v3;"
                                 "v_lshlrev_b32 v2, 4, v2; {}",
                                 bit, access))
        .bank_conflicts;
  };
  CHECK(by_bit(4, "ds_read_b128 v[4:7], v2") == 8);  // lanes 0-3 go with 20-23
  CHECK(by_bit(3, "ds_read_b128 v[4:7], v2") == 0);
  CHECK(by_bit(4, "ds_write_b128 v2, v[0:3]") == 0);  // and here with 4-7
  CHECK(by_bit(2, "ds_write_b128 v2, v[0:3]") == 8);
}

TEST_CASE("each chip has its own banks and phases") {
  if (llvm_tool("llvm-mc").empty()) return;
  const auto conflicts = [](std::string_view chip, const std::string& code) {
    return counters_of(chip_named(chip), code).bank_conflicts;
  };
  // Odd lanes go 128 bytes further.
  const std::string two_rows = "v_and_b32 v2, 1, v0; v_lshlrev_b32 v2, 7, v2;";
  CHECK(conflicts("gfx90a", two_rows + "ds_read_b128 v[4:7], v2") == 8);
  CHECK(conflicts("gfx950", two_rows + "ds_read_b128 v[4:7], v2") == 0);
  CHECK(conflicts("gfx950", two_rows + "ds_read_b64 v[4:5], v2") == 0);
  CHECK(conflicts("gfx950", two_rows + "ds_write_b64 v2, v[0:1]") == 4);
  // Lanes 16 to 31 go 256 bytes further.
  const std::string two_halves = "v_and_b32 v2, 16, v0; v_lshlrev_b32 v2, 4, v2; ds_read_b128 v[4:7], v2";
  CHECK(conflicts("gfx950", two_halves) == 4);
  CHECK(conflicts("gfx1100", two_halves) == 4);
  CHECK(conflicts("gfx1201", two_halves) == 0);
}

TEST_CASE("a transaction is a cache line that an instruction touches") {
  if (llvm_tool("llvm-mc").empty()) return;
  const Chip& chip = each_chip();
  INFO(chip.name);
  CHECK(counters_of(chip, "").memory_transactions == 0);
  CHECK(counters_of(chip, "s_load_dword s4, s[2:3], 0").memory_transactions == 1);
  CHECK(counters_of(chip, "global_load_dword v2, v1, s[2:3]").memory_transactions == chip.lanes() / 32);
  CHECK(counters_of(chip, "global_load_dword v2, v1, s[2:3] offset:4").memory_transactions ==
        chip.lanes() / 32 + 1);
  CHECK(counters_of(chip, "v_lshlrev_b32 v1, 7, v0; global_store_dword v1, v0, s[2:3]").memory_transactions ==
        chip.lanes());
}

TEST_CASE("a missing or weak wait is reported") {
  if (llvm_tool("llvm-mc").empty()) return;
  const Chip& chip = each_chip();
  INFO(chip.name);
  check_report(chip, kLoad + "@" + kStore, "s_waitcnt vmcnt(0)", "",
               fmt::format("uses v2 before the wait on {}", chip.counters.loads));
  check_report(chip, kLoad + "global_load_dword v3, v1, s[2:3]; s_waitcnt vmcnt(@)" + kStore, "1", "2",
               "uses v2");
  check_report(chip, kLoad + "@", chip.name == "gfx1201" ? "" : kLoad,
               chip.name == "gfx1201" ? kLoad : "v_mov_b32 v2, 0", "overwrites v2");
  // Only where stores share the loads' counter does a later one make room in it.
  const std::string later_store = kLoad + "global_store_dword v1, v0, s[2:3]; s_waitcnt vmcnt(@)" + kStore;
  check_report(chip, later_store, chip.is_rdna() ? "0" : "1", chip.is_rdna() ? "1" : "2", "uses v2");
  check_report(chip,
               "s_load_dword s4, s[2:3], 0; s_load_dword s5, s[2:3], 4; s_waitcnt kmcnt(@); v_mov_b32 v2, s4",
               "0", "1", "uses s4");
  const std::string among_scalars =
      "s_load_dword s4, s[2:3], 0; ds_read_b32 v2, v1; ds_read_b32 v3, v1; s_waitcnt lgkmcnt(@); v_mov_b32 "
      "v4, v2";
  check_report(chip, among_scalars, chip.name == "gfx1201" ? "1" : "0", chip.name == "gfx1201" ? "2" : "1",
               "uses v2");
  check_report(chip, "ds_bpermute_b32 v2, v1, v1; @" + kStore, "s_waitcnt lgkmcnt(0)", "s_waitcnt vmcnt(0)",
               chip.counters.lds);
  check_report(chip, "ds_write_b32 v1, v0; @; s_barrier", "s_waitcnt lgkmcnt(0)", "",
               "reaches a barrier before the wait");

  if (!has(chip.generation, amdgpu::isa::Opcode::global_load_lds_dword)) return;
  const std::string into_lds =
      "v_readfirstlane_b32 s4, v1; s_mov_b32 m0, s4; global_load_lds_dword v1, s[2:3];";
  check_report(chip, into_lds + "@; ds_read_b32 v2, v1", "s_waitcnt vmcnt(0)", "", "before the wait");
  check_report(chip, "ds_read_b32 v2, v1; @;" + into_lds, "s_waitcnt lgkmcnt(0)", "",
               "loads into LDS before the wait");
}

TEST_CASE("races are reported between waves, but not within one") {
  if (llvm_tool("llvm-mc").empty()) return;
  const Chip& chip = each_chip();
  INFO(chip.name);
  const std::string exchange = "ds_write_b32 v1, v0; s_waitcnt lgkmcnt(0);";
  check_report(chip, exchange + "@; v_xor_b32 v1, 256, v1; ds_read_b32 v2, v1; s_waitcnt lgkmcnt(0)" + kStore,
               "s_barrier", "", "race");
  check_report(chip, exchange + "v_xor_b32 v1, @, v1; ds_read_b32 v2, v1", std::to_string(2 * chip.lanes()),
               std::to_string(4 * chip.lanes()), "race");
  check_report(chip, "v_mov_b32 v2, 0" + kStore + "s_waitcnt vscnt(0); s_barrier; @", kLoad,
               "s_load_dword s4, s[2:3], 0", "scalar cache");
}

TEST_CASE("accesses and registers outside what the kernel has are reported") {
  if (llvm_tool("llvm-mc").empty()) return;
  const Chip& chip = each_chip();
  INFO(chip.name);
  check_report(chip, "global_load_dword v2, v1, s[2:3] offset:@", "0", "4", "thread (127, 0, 0)");
  check_report(chip, "ds_write_b32 v1, v0 offset:@", "0", "4", "512 bytes of shared memory");
  check_report(chip, "v_mov_b32 v3, 0; scratch_store_dword v3, v2, off offset:@", "4", "5",
               "8 bytes of scratch");
  check_report(chip, "v_mov_b32 v1, @; global_atomic_add v1, v0, s[2:3]", "4", "2", "misaligned");
  check_report(chip, "v_mov_b32 v@, 0", "7", "8", "uses v8");
  if (chip.is_rdna()) return;
  check_report(chip, "v_accvgpr_write_b32 a@, 0", "7", "8", "uses a8");
  check_report(chip, "s_mov_b32 s@, 0", "15", "16", "uses s16");
  check_report(
      chip,
      "s_mov_b64 s[4:5], s[2:3]; s_movk_i32 s6, @; s_mov_b32 s7, 0x20000; buffer_load_dword v2, v1, s[4:7], "
      "0 offen offset:8",
      "512", "516", "out of bounds");
}

TEST_CASE("an undefined bit is reported only where it matters") {
  if (llvm_tool("llvm-mc").empty()) return;
  const Chip& chip = each_chip();
  INFO(chip.name);
  check_report(chip, "v_lshlrev_b32 v2, 16, v3; v_and_b32 v2, @, v2" + kStore, "0xffff", "0x1ffff",
               "stores an undefined value");
  check_report(chip, "ds_write_b16 v1, v0; @ v2, v1; s_waitcnt lgkmcnt(0); v_add_f32 v2, 1.0, v2" + kStore,
               "ds_read_u16", "ds_read_b32", "stores an undefined value");
  check_report(chip,
               "v_mov_b32 v4, 0; v_mad_u64_u32 v[2:3], %vcc, v0, 4, v[4:5]; global_load_dword v6, @, s[2:3]",
               "v2", "v3", "as an address");
  check_report(chip, "v_cmp_eq_u32 %vcc, 12345, @; s_and_saveexec_%mask %s4, %vcc", "v0", "v3",
               "branches on an undefined value");
  check_report(chip, "s_cmp_eq_u32 @, 77; s_cbranch_scc1 1; s_nop 0", "s2", "s9",
               "branches on an undefined value");
  check_report(chip, "s_mov_%mask %vcc, @; v_cndmask_b32 v2, v0, v3, %vcc" + kStore, "0", "2",
               "thread (1, 0, 0)");
  check_report(
      chip,
      "v_mov_b32 v4, 0; scratch_store_dword v4, @, off; scratch_load_dword v2, v4, off; s_waitcnt vmcnt(0)" +
          kStore,
      "v0", "v3", "undefined");
  // A 16-bit result clears the high half on CDNA, and keeps it on RDNA.
  const std::string half = "v_cvt_f16_f32 v2, v0; v_add_f16 v2, v2, @; global_store_short v1, v2, s[2:3]";
  check_report(chip, half, "v2", "v3", "stores an undefined value");
  CHECK(report_of(chip, "v_cvt_f16_f32 v2, v0" + kStore).empty() == !chip.is_rdna());
  CHECK_THAT(report_of(chip, "v_lshlrev_b32 v2, 16, v3" + kStore, Author::Other),
             Catch::Matchers::StartsWith("warning: ") && HEDDLE_CONTAINS("undefined"));
}

TEST_CASE("traps, endless loops and unknown instructions stop the launch") {
  if (llvm_tool("llvm-mc").empty()) return;
  const Chip& chip = each_chip();
  INFO(chip.name);
  check_report(chip, "s_branch @; s_trap 2", "1", "0", "k.hed:7:3: thread (0, 0, 0)");
  check_report(chip, "s_branch @", "0", "-1", "step limit");
  check_report(chip, "s_branch @; v_cubeid_f32 v0, v0, v0, v0", "2", "0", "not in the instruction table");
  CHECK_THAT(report_of(chip, "s_branch 1000"), HEDDLE_CONTAINS("no instruction starts"));
}

TEST_CASE("the descriptor's float modes hold") {
  if (llvm_tool("llvm-mc").empty()) return;
  const Chip& chip = each_chip();
  INFO(chip.name);
  const auto result = [&](const std::string& instruction, std::string_view directive) {
    std::vector<uint32_t> out(1);
    kernel_of(
        assemble(chip, "v_mov_b32 v2, 3\n" + instruction + "\nglobal_store_dword v1, v2, s[2:3]", directive),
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
  if (!chip.has_ieee_mode) return;
  CHECK(result("v_min_f32 v2, 0x7f800001, v2", ".amdhsa_ieee_mode 1") == 0x7fc00001);
  CHECK(result("v_min_f32 v2, 0x7f800001, v2", ".amdhsa_ieee_mode 0\n.amdhsa_float_denorm_mode_32 3") == 3);
}

TEST_CASE("a launch that the runtime would refuse is an error") {
  if (llvm_tool("llvm-mc").empty()) return;
  const Chip& chip = each_chip();
  INFO(chip.name);
  const std::string object = assemble(chip, "");
  const uint64_t null = 0;
  CHECK_THROWS_WITH(kernel_of(object, "other", {1, 1, 1}, {1, 1, 1})(null), HEDDLE_CONTAINS("it has: k"));
  CHECK_THROWS_WITH(kernel_of(object, "k", {1, 1, 1}, {43, 3, 1})(null), HEDDLE_CONTAINS("1 to 128 threads"));
  CHECK_THROWS_WITH(kernel_of(object, "k", {1U << 25, 1, 1}, {128, 1, 1})(null), HEDDLE_CONTAINS("2^32"));
  CHECK_THROWS_WITH(kernel_of(object, "k", {1, 1, 1}, {1, 1, 1})(7), HEDDLE_CONTAINS("8 bytes of arguments"));
  AmdgpuRun greedy = kernel_of(object, "k", {1, 1, 1}, {1, 1, 1});
  greedy.launch.dynamic_shared_bytes = (chip.name == "gfx950" ? 160 : 64) * 1024 - 512;
  CHECK_NOTHROW(greedy(null));
  ++greedy.launch.dynamic_shared_bytes;
  CHECK_THROWS_WITH(greedy(null), HEDDLE_CONTAINS("shared memory"));
}

TEST_CASE("a damaged code object is an error, never a crash") {
  if (llvm_tool("llvm-mc").empty()) return;
  const Chip& chip = each_chip();
  INFO(chip.name);
  const std::string object = assemble(
      chip,
      "global_load_dword v2, v1, s[2:3]\ns_waitcnt vmcnt(0)\nv_add_f32 v2, v2, v2\nds_write_b32 v1, v2");
  const std::vector<sim::AmdgpuKernel> kernels = sim::list_amdgpu_kernels(object, "k.hsaco");
  REQUIRE(kernels.size() == 1);
  CHECK(kernels[0].target == chip.name);
  CHECK(kernels[0].arguments.at(0).kind == "global_buffer");
  for (size_t size = 0; size < object.size(); size += 7) {
    REQUIRE_THROWS_WITH(sim::list_amdgpu_kernels(object.substr(0, size), "k.hsaco"),
                        Catch::Matchers::StartsWith("k.hsaco: cannot load"));
  }

  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 1000; ++round) {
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
  CHECK(refused > 150);
}

/// A legal form of the opcode, on registers of which some are defined and some are the kernel's last.
amdgpu::isa::Instruction random_form(amdgpu::isa::Opcode opcode, const Chip& chip, std::mt19937& random) {
  using namespace amdgpu::isa;
  const std::array pool = {vgpr(0), vgpr(1), vgpr(4), vgpr(6), agpr(0),  agpr(4),           sgpr(0),
                           sgpr(2), kVcc,    kExec,   kNull,   kLiteral, small_integer(-1), kNone};
  const auto pick = [&](bool wanted) { return wanted ? pool[random() % pool.size()] : kNone; };
  const OpcodeInfo& row = info(opcode);
  for (int tries = 0; tries < 1'000'000; ++tries) {
    Instruction in{
        .opcode = opcode, .dst = pick(row.dst != Type::None), .carry = row.has(kCarryOut) ? kVcc : kNone};
    for (size_t i = 0; i < in.src.size(); ++i) in.src[i] = pick(row.src[i] != Type::None);
    in.encoding = static_cast<Encoding>(random() % 4);
    in.clamp = random() % 2 == 0;
    if (why_illegal(in, chip.generation).empty()) return in;
  }
  FAIL("found no legal form of " << row.name);
  return {};
}

TEST_CASE("every row of the table runs or is reported") {
  if (llvm_tool("llvm-mc").empty()) return;
  const Chip& chip = each_chip();
  INFO(chip.name);
  const std::string object = assemble(chip, "s_mov_b32 m0, 4; .ascii \"PUT SOME OF IT HERE.\"");
  AmdgpuRun run = kernel_of(object, "k", {1, 1, 1}, {40, 1, 1});
  const size_t place = object.find("PUT SOME");
  std::mt19937 random(2);
  for (size_t i = 0; i < 3 * amdgpu::isa::kOpcodeCount; ++i) {
    const auto opcode = static_cast<amdgpu::isa::Opcode>(i / 3);
    if (!has(chip.generation, opcode)) continue;
    const amdgpu::isa::Instruction instruction = random_form(opcode, chip, random);
    std::vector<uint32_t> words;
    encode(instruction, words, chip.generation);
    while (words.size() < 5) encode(amdgpu::isa::Instruction{}, words, chip.generation);
    std::memcpy(&run.code.bytes[place], words.data(), 4 * words.size());
    INFO(to_text(instruction, chip.generation));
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
