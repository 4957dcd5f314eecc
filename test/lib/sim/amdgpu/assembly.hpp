// Kernels written in assembly, for any chip.
#pragma once

#include <algorithm>
#include <map>
#include <regex>

#include "harness.hpp"
#include "heddle/error.hpp"

namespace heddle::test {

/// llvm-mc knows gfx942's mnemonics on every chip, but for those of waits and barriers. `%mask` stands for
/// the type of a lane mask, and `%vcc` and `%s4` for registers that hold one.
inline std::string in_dialect(std::string text, const Chip& chip) {
  const auto replace = [&](const char* pattern, const char* by) {
    text = std::regex_replace(text, std::regex(pattern), by);
  };
  std::ranges::replace(text, ';', '\n');
  replace("%mask", chip.is_rdna() ? "b32" : "b64");
  replace("%vcc", chip.is_rdna() ? "vcc_lo" : "vcc");
  replace("%s4", chip.is_rdna() ? "s4" : "s[4:5]");
  if (chip.name != "gfx1201") {
    replace(R"(s_waitcnt kmcnt)", "s_waitcnt lgkmcnt");
    replace(R"(s_waitcnt vscnt\((\d+)\))",
            chip.is_rdna() ? "s_waitcnt_vscnt null, $1" : "s_waitcnt vmcnt($1)");
    return text;
  }
  replace(R"(s_waitcnt vmcnt\((\d+)\))", "s_wait_loadcnt $1");
  replace(R"(s_waitcnt vscnt\((\d+)\))", "s_wait_storecnt $1");
  replace(R"(s_waitcnt lgkmcnt\((\d+)\))", "s_wait_dscnt $1");
  replace(R"(s_waitcnt kmcnt\((\d+)\))", "s_wait_kmcnt $1");
  replace(R"(s_barrier\b)", "s_barrier_signal -1\ns_barrier_wait -1");
  return text;
}

inline std::string directives_of(const Chip& chip, unsigned vgprs) {
  std::string text = fmt::format(".amdhsa_next_free_vgpr {};", chip.is_rdna() ? vgprs : 2 * vgprs);
  if (!chip.is_rdna()) text += fmt::format(".amdhsa_accum_offset {};", vgprs);
  if (chip.name == "gfx1100") text += ".amdhsa_user_sgpr_count 15;";
  if (chip.sets_up_scratch) return text + ".amdhsa_enable_private_segment 1";
  return text +
         ".amdhsa_user_sgpr_flat_scratch_init 1; .amdhsa_system_sgpr_private_segment_wavefront_offset 1";
}

inline constexpr size_t kBodyBytes = 2048;

/// A kernel with room for a body, which `BODY` marks.
inline std::string link_frame(const Chip& chip, std::string_view directives, unsigned vgprs) {
  const std::string text = fmt::format(
      R"(
.globl k
.p2align 8
.type k,@function
k:
  {}
  s_load_dwordx2 s[2:3], s[0:1], 0
  v_lshlrev_b32 v1, 2, v0
  s_waitcnt kmcnt(0)
  .ascii "BODY"
  .fill {}
.rodata
.p2align 6
.amdhsa_kernel k
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_group_segment_fixed_size 512
  .amdhsa_private_segment_fixed_size 8
  .amdhsa_next_free_sgpr 10
  {}
  {}
.end_amdhsa_kernel
.amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.kernels:
  - {{.name: k, .symbol: k.kd, .kernarg_segment_size: 8, .kernarg_segment_align: 8, .wavefront_size: {},
     .group_segment_fixed_size: 512, .private_segment_fixed_size: 8, .sgpr_count: 16, .vgpr_count: 16,
     .max_flat_workgroup_size: 128, .args: [{{.offset: 0, .size: 8, .value_kind: global_buffer}}]}}
.end_amdgpu_metadata
)",
      chip.sets_up_scratch ? "" : "s_add_u32 flat_scratch_lo, s2, s5; s_addc_u32 flat_scratch_hi, s3, 0",
      kBodyBytes - 4, directives_of(chip, vgprs), directives, chip.lanes());
  return build_output(
      fmt::format(
          "{} -triple=amdgcn-amd-amdhsa -mcpu={} -filetype=obj in.s -o in.o && {} -shared in.o -o out",
          llvm_tool("llvm-mc"), chip.name, llvm_tool("ld.lld")),
      in_dialect(text, chip));
}

/// A kernel of one pointer. `body` starts with it in s[2:3], and four times the thread's index in v1. The
/// linker is slow to start, so the body is copied into a frame that is linked once.
inline std::string assemble(const Chip& chip, std::string_view body, std::string_view directives = "",
                            unsigned vgprs = 8) {
  static std::map<std::string, std::string> frames;
  std::string& frame = frames[fmt::format("{} {} {}", chip.name, directives, vgprs)];
  if (frame.empty()) frame = link_frame(chip, directives, vgprs);
  const std::string object =
      build_output(fmt::format("{} -triple=amdgcn-amd-amdhsa -mcpu={} -filetype=obj in.s -o out",
                               llvm_tool("llvm-mc"), chip.name),
                   in_dialect(fmt::format(R"(.ascii "FROM"; {}; s_endpgm; .ascii "UPTO";)", body), chip));
  const size_t start = object.find("FROM") + 4, size = object.find("UPTO") - start;
  REQUIRE(size <= kBodyBytes);
  return std::string(frame).replace(frame.find("BODY"), size, object, start, size);
}

enum class Author : uint8_t { Heddle, Other };

/// Runs 128 threads over 128 words. Gives the fault, the first warning after "warning: ", or "".
inline std::string report_of(const Chip& chip, const std::string& body, Author author = Author::Heddle,
                             uint32_t workgroups = 1) {
  AmdgpuRun run = kernel_of(assemble(chip, body), "k", {workgroups, 1, 1}, {128, 1, 1});
  run.launch.step_limit = 100000;
  run.launch.host_threads = 1;
  run.code.source_file = "k.hed";
  if (author == Author::Heddle) run.code.origins = {{0, 0, 7, 3}};
  try {
    const sim::Result result = run(std::vector<uint32_t>(128));
    return result.warnings.empty() ? "" : "warning: " + result.warnings[0];
  } catch (const Error& error) {
    return error.what();
  }
}

/// `body` is fine with `good` in place of its @, and is reported with `bad`.
inline void check_report(const Chip& chip, const std::string& body, const std::string& good,
                         const std::string& bad, std::string_view words, uint32_t workgroups = 1) {
  INFO(chip.name << ": " << body);
  const auto with = [&](const std::string& text) {
    return report_of(chip, std::string(body).replace(body.find('@'), 1, text), Author::Heddle, workgroups);
  };
  CHECK(with(good) == std::string());
  CHECK_THAT(with(bad), HEDDLE_CONTAINS(std::string(words)) && Catch::Matchers::StartsWith("k.hed:"));
}

/// Of one wave, over 4,096 words.
inline Counters counters_of(const Chip& chip, const std::string& body) {
  return kernel_of(assemble(chip, body), "k", {1, 1, 1}, {chip.lanes(), 1, 1})(std::vector<uint32_t>(4096))
      .counters;
}

inline const std::string kLoad = "global_load_dword v2, v1, s[2:3];";
inline const std::string kStore = ";global_store_dword v1, v2, s[2:3];";

}  // namespace heddle::test
