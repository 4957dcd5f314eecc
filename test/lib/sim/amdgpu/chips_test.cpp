// What only some chips have: their own instructions, counters, barriers and start of a wave.
#include <numeric>

#include "assembly.hpp"

namespace heddle::test {
namespace {

using HEDDLE_CONTAINS;

/// An instruction sequence that leaves a value in v2, and that value for a lane.
struct Meaning {
  std::string code;
  uint32_t (*expected)(uint32_t lane);
};

/// Runs them all in one wave, whose memory starts as 0x80007000 plus the index of each word.
void check_meanings(std::string_view chip_name, const std::vector<Meaning>& meanings) {
  const Chip& chip = chip_named(chip_name);
  std::string body;
  for (size_t i = 0; i < meanings.size(); ++i) {
    body += fmt::format("{}; v_add_u32 v7, {}, v1; global_store_dword v7, v2, s[2:3];", meanings[i].code,
                        1024 + 256 * i);
  }
  std::vector<uint32_t> memory(256 + 64 * meanings.size());
  std::iota(memory.begin(), memory.end(), 0x80007000);
  kernel_of(assemble(chip, body, ".amdhsa_float_denorm_mode_32 3"), "k", {1, 1, 1},
            {chip.lanes(), 1, 1})(memory);
  for (size_t i = 0; i < meanings.size(); ++i) {
    INFO(chip.name << ": " << meanings[i].code);
    std::vector<uint32_t> want(chip.lanes());
    for (uint32_t lane = 0; lane < want.size(); ++lane) want[lane] = meanings[i].expected(lane);
    CHECK(std::vector<uint32_t>(&memory[256 + 64 * i], &memory[256 + 64 * i] + want.size()) == want);
  }
}

#define GIVES(expression) []([[maybe_unused]] uint32_t t) -> uint32_t { return expression; }

TEST_CASE("RDNA's lanes, halves and dual instructions") {
  if (llvm_tool("llvm-mc").empty()) return;
  const std::string selects = "s_mov_b32 s4, 0x01234567; s_mov_b32 s5, 0x89abcdef; v_mov_b32 v2, 99;";
  const std::string even = "s_mov_b32 exec_lo, 0x55555555;", all = "; s_mov_b32 exec_lo, -1";
  const std::string resource = "s_mov_b64 s[4:5], s[2:3]; s_movk_i32 s6, 42; s_mov_b32 s7, ";
  check_meanings(
      GENERATE("gfx1100", "gfx1201"),
      {{"v_mov_b32 v2, 5; v_mov_b32 v3, v0; v_dual_mov_b32 v2, v3 :: v_dual_mov_b32 v3, v2; v_lshl_add_u32 "
        "v2, v2, 4, v3",
        GIVES(16 * t + 5)},
       {selects + "v_permlane16_b32 v2, v0, s4, s5", GIVES(t ^ 7)},
       {selects + "v_permlanex16_b32 v2, v0, s4, s5", GIVES(t ^ 23)},
       {selects + even + "v_permlanex16_b32 v2, v0, s4, s5" + all, GIVES(99)},
       {selects + even + "v_permlanex16_b32 v2, v0, s4, s5 op_sel:[1,0]" + all,
        GIVES(t % 2 == 0 ? t ^ 23 : 99)},
       {selects + even + "v_permlanex16_b32 v2, v0, s4, s5 op_sel:[0,1]" + all, GIVES(t % 2 * 99)},
       {"v_mov_b32 v2, v0 row_xmask:9", GIVES(t ^ 9)},
       {"v_mov_b32 v2, v0 row_share:3", GIVES((t & 16) + 3)},
       {"v_mov_b32 v2, v0 dpp8:[1,2,3,4,5,6,7,0]", GIVES((t & 24) + (t + 1) % 8)},
       {"v_mov_b32 v2, 99;" + even + "v_mov_b32 v2, v0 row_xmask:1 fi:1" + all,
        GIVES(t % 2 == 0 ? t + 1 : 99)},
       {"v_add3_u32_e64_dpp v2, v0, v0, v1 row_mirror", GIVES((t ^ 15) + 5 * t)},
       {"ds_bpermute_b32 v2, v1, v0 offset:132; s_waitcnt lgkmcnt(0)", GIVES((t + 1) % 32)},
       {"v_readlane_b32 s4, v0, 37; v_mov_b32 v2, s4", GIVES(5)},
       {"s_mov_b64 vcc, 7; v_cmp_eq_u32 vcc_lo, 1, v0; v_add3_u32 v2, vcc_lo, vcc_hi, null", GIVES(2)},
       {"s_mov_b32 vcc_lo, 7; v_mov_b32 v2, 0; v_cmpx_gt_u32 3, v0; v_mov_b32 v2, vcc_lo" + all,
        GIVES(t < 3 ? 7 : 0)},
       {"v_mad_u64_u32 v[2:3], null, v0, 3, null", GIVES(3 * t)},
       {"v_mov_b32 v2, 0x12345678; v_cvt_f16_f32 v2, 1.0", GIVES(0x12343c00)},
       {"v_mov_b32 v2, 0x12345678; global_load_d16_hi_b16 v2, v1, s[2:3]; s_waitcnt vmcnt(0)",
        GIVES((0x7000 + t) << 16 | 0x5678)},
       {"global_load_d16_hi_u8 v2, v1, s[2:3]; global_load_d16_i8 v2, v1, s[2:3] offset:3; s_waitcnt "
        "vmcnt(0)",
        GIVES(t << 16 | 0xff80)},
       {"s_mov_b32 m0, 1; v_movrels_b32 v2, v0", GIVES(4 * t)},
       {"s_mov_b32 m0, 2; v_movreld_b32 v0, 9", GIVES(9)},
       {"v_mov_b32 v3, 0xfe; v_dot4_i32_iu8 v2, 0xff, v3, v0 neg_lo:[1,0,0]", GIVES(t - 254)},
       {"v_minmax_u32 v2, v0, 20, 5", GIVES(std::clamp(t, 5U, 20U))},
       {resource + "0x31027000; buffer_load_dword v2, v1, s[4:7], null offen; s_waitcnt vmcnt(0)",
        GIVES(t < 10 ? 0x80007000 + t : 0)},
       {resource + "0x21027000; buffer_load_dword v2, v1, s[4:7], null offen; s_waitcnt vmcnt(0)",
        GIVES(0x80007000 + t)},
       {"s_denorm_mode 12; v_mul_f32 v2, 2.0, v0", GIVES(0)}});
}

TEST_CASE("gfx1201's floats") {
  if (llvm_tool("llvm-mc").empty()) return;
  check_meanings("gfx1201",
                 {{"v_min_num_f32 v2, 0x7f800001, v0", GIVES(t)},
                  {"v_minimum_f32 v2, 0x7f800001, v0", GIVES(0x7fc00001)},
                  {"v_add_f32 v2, 0x7fc00000, v0 clamp", GIVES(0)},
                  {"s_mov_b32 s4, -1; s_add_f16 s4, 1.0, 1.0; v_mov_b32 v2, s4", GIVES(0x4000)},
                  {"s_mov_b32 s4, 1.0; s_fmac_f32 s4, 2.0, 2.0; v_mov_b32 v2, s4", GIVES(0x40a00000)},
                  {"s_mov_b32 exec_lo, 0; v_s_rcp_f32 s4, 4.0; s_mov_b32 exec_lo, -1; v_mov_b32 v2, s4",
                   GIVES(0x3e800000)}});
}

TEST_CASE("gfx950's swaps and wide loads into LDS") {
  if (llvm_tool("llvm-mc").empty()) return;
  const std::string pair = "v_mov_b32 v2, v0; v_add_u32 v3, 100, v0;";
  const std::string load =
      "ds_write_b32 v1, v0; s_waitcnt lgkmcnt(0); s_mov_b32 m0, 0; s_mov_b64 exec, 0xffff;";
  const std::string read =
      " v1, s[2:3]; s_mov_b64 exec, -1; s_waitcnt vmcnt(0); ds_read_b32 v2, v1; s_waitcnt lgkmcnt(0)";
  check_meanings(
      "gfx950",
      {{pair + "v_permlane32_swap_b32 v2, v3", GIVES(t < 32 ? t : 100 + t - 32)},
       {pair + "v_permlane32_swap_b32 v3, v2", GIVES(t < 32 ? 100 + t + 32 : t)},
       {pair + "v_permlane16_swap_b32 v2, v3", GIVES((t & 16) == 0 ? t : 100 + t - 16)},
       {"v_bitop3_b32 v2, v0, v1, 21 bitop3:0x2c", GIVES((~t & 4 * t) | (t & ~(4 * t) & 21))},
       {"v_cvt_pk_bf16_f32 v2, 1.0, -2.0", GIVES(0xc0003f80)},
       {load + "global_load_lds_dwordx4" + read, GIVES(0x80007000 + t / 4 + t % 4)},
       {load + "global_load_lds_dwordx3" + read, GIVES(t % 4 == 3 ? t : 0x80007000 + t / 4 + t % 4)}});
}

TEST_CASE("on RDNA a barrier orders only the global accesses that were waited for") {
  if (llvm_tool("llvm-mc").empty()) return;
  const Chip& chip = chip_named(GENERATE("gfx1100", "gfx1201"));
  const std::string store = "v_mov_b32 v2, 0" + kStore, other = "; v_xor_b32 v1, 256, v1;";
  const std::string reason = "reached the barrier before the wait on ";
  check_report(chip, store + "@; s_barrier" + other + kLoad, "s_waitcnt vscnt(0)", "s_waitcnt vmcnt(0)",
               reason + std::string(chip.counters.stores));
  check_report(chip, "global_load_dword v3, v1, s[2:3]; @; s_barrier" + other + store, "s_waitcnt vmcnt(0)",
               "s_waitcnt vscnt(0)", reason + std::string(chip.counters.loads));
  check_report(chip, store + "s_barrier; s_waitcnt vscnt(0); @" + other + kLoad, "s_barrier", "", reason);
  check_report(chip, store + "s_barrier; s_barrier; v_xor_b32 v1, @, v1;" + kLoad, "64", "128", reason);
}

TEST_CASE("gfx1201's barrier has two halves") {
  if (llvm_tool("llvm-mc").empty()) return;
  const Chip& chip = chip_named("gfx1201");
  const std::string signal = "s_barrier_signal -1;", wait = "s_barrier_wait -1;";
  check_report(chip, "@;" + wait, signal, "", "has not signalled");
  check_report(chip, signal + "@", wait, "", "without waiting for it");
  check_report(chip, signal + "@" + signal + wait, wait, "", "signals a barrier again");
  const std::string write = "ds_write_b32 v1, v0; s_waitcnt lgkmcnt(0);";
  check_report(chip, "@" + wait + "v_xor_b32 v1, 256, v1; ds_read_b32 v2, v1", write + signal, signal + write,
               "race");
  check_report(
      chip, kLoad + "global_load_dword v3, v1, s[2:3]; ds_read_b32 v4, v1; s_wait_loadcnt_dscnt @" + kStore,
      "0x13f", "0x200", "uses v2 before the wait on loadcnt");
}

TEST_CASE("each chip's fence hands data to another workgroup") {
  if (llvm_tool("llvm-mc").empty()) return;
  struct Fence {
    std::string_view chip;
    std::string returns, whole, weak;
  };
  const Fence fence =
      GENERATE(Fence{"gfx90a", "glc", "s_waitcnt vmcnt(0); buffer_wbinvl1_vol", "s_waitcnt vmcnt(0)"},
               Fence{"gfx942", "sc0", "buffer_wbl2 sc1; s_waitcnt vmcnt(0); buffer_inv sc1",
                     "s_waitcnt vmcnt(0); buffer_inv sc1"},
               Fence{"gfx1100", "glc", "s_waitcnt vscnt(0); buffer_gl1_inv; buffer_gl0_inv",
                     "buffer_gl1_inv; buffer_gl0_inv"},
               Fence{"gfx1201", "th:TH_ATOMIC_RETURN scope:SCOPE_DEV",
                     "s_waitcnt vscnt(0); global_inv scope:SCOPE_DEV",
                     "s_waitcnt vscnt(0); global_inv scope:SCOPE_SE"});
  // One thread of each workgroup takes a ticket, stores, takes another, and loads what the first one stored.
  const auto body = [&](const std::string& text) {
    return fmt::format(
        "v_readfirstlane_b32 s4, v0; s_cmp_eq_u32 s4, 0; s_cbranch_scc1 1; s_endpgm; s_mov_b64 exec, 1; "
        "v_mov_b32 v3, 4;"
        "global_atomic_add v2, v1, v3, s[2:3] {0}; s_waitcnt vmcnt(0); global_store_dword v2, v0, s[2:3] "
        "offset:8; {1};"
        "global_atomic_add v2, v1, v3, s[2:3] offset:4 {0}; s_waitcnt vmcnt(0); {1};"
        "global_load_dword v2, v1, s[2:3] offset:8",
        fence.returns, text);
  };
  check_report(chip_named(fence.chip), "@", body(fence.whole), body(fence.weak), "race", 2);
}

TEST_CASE("a wave must start as its chip demands") {
  if (llvm_tool("llvm-mc").empty()) return;
  check_report(chip_named("gfx90a"), "@; scratch_store_dword off, v0, s9", "s_mov_b32 s9, 0",
               "s_mov_b32 s9, 0; s_mov_b32 flat_scratch_lo, 0", "flat_scratch is not");
  check_report(chip_named("gfx1201"), "v_mov_b32 v2, @; global_load_dword v2, v2, s[2:3]", "ttmp9", "ttmp7",
               "undefined");

  // The user SGPR count is in bits 1 to 5 of byte 52 of the descriptor, which begins with the sizes 512
  // and 8.
  std::string object = assemble(chip_named("gfx1100"), "");
  object[object.find(std::string("\0\2\0\0\10\0\0\0", 8)) + 52] -= 2;
  CHECK_THAT(kernel_of(object, "k", {1, 1, 1}, {1, 1, 1})(uint64_t{0}).warnings.at(0),
             HEDDLE_CONTAINS("padded to 16"));
}

TEST_CASE("code for another chip or wave size is refused") {
  if (llvm_tool("clang").empty()) return;
  const auto list = [](std::string_view target, std::string_view flags) {
    return sim::list_amdgpu_kernels(compile_hip("test/peers/kernels.cu", flags, target), "k.hsaco");
  };
  CHECK_THROWS_WITH(list("gfx1100", "-O1 -mwavefrontsize64"), HEDDLE_CONTAINS("waves of 64 lanes"));
  CHECK_THROWS_WITH(list("gfx1030", "-O1"),
                    HEDDLE_CONTAINS("runs only gfx90a, gfx942, gfx950, gfx1100, gfx1201"));
}

TEST_CASE("waits and hints count as no instruction, and a dual one as one") {
  if (llvm_tool("llvm-mc").empty()) return;
  const Chip& chip = chip_named("gfx1201");
  CHECK(counters_of(chip,
                    "s_clause 1; s_delay_alu 1; s_wait_alu 0; v_nop; s_nop 0; s_wait_storecnt 0;"
                    "v_dual_mov_b32 v2, 0 :: v_dual_mov_b32 v3, 0")
            .instructions == counters_of(chip, "").instructions + 1);
}

}  // namespace
}  // namespace heddle::test
