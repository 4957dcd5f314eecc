// Fences and ordered accesses, against what llc makes of the same operation for the same chip.
#include <fmt/ranges.h>

#include <algorithm>
#include <regex>
#include <set>
#include <sstream>

#include "codegen/amdgpu/backend.hpp"
#include "heddle/import.hpp"
#include "support/tools.hpp"

using namespace heddle;
using namespace heddle::test;

namespace {

/// Accesses and cache operations with their cache controls, and the counters that are drained before each
/// and after the last.
struct Ordering {
  std::vector<std::string> instructions;
  std::vector<std::set<std::string>> drained = {{}};
};

std::vector<std::string> matches(const std::string& text, const std::regex& pattern) {
  std::vector<std::string> found;
  for (std::sregex_iterator at(text.begin(), text.end(), pattern); at != std::sregex_iterator(); ++at)
    found.push_back(at->str());
  return found;
}

Ordering ordering_in(const std::string& assembly) {
  static const std::regex counter("(vm|vs|lgkm|load|store|ds)cnt");
  static const std::regex control(R"(^\t\w+|\b(sc0|sc1|glc|slc|dlc|nt|th:\w+|scope:\w+)\b)");
  Ordering ordering;
  std::istringstream lines(assembly);
  for (std::string line; std::getline(lines, line);) {
    line = line.substr(0, line.find(';'));
    if (line.starts_with("\ts_wait")) {
      for (const std::string& name : matches(line, counter)) ordering.drained.back().insert(name);
    } else if (line.starts_with("\tglobal_") || line.starts_with("\tbuffer_")) {
      ordering.instructions.push_back(fmt::format("{}", fmt::join(matches(line, control), " ")));
      ordering.drained.emplace_back();
    }
  }
  return ordering;
}

/// Only the waits that are there for the order count.
Ordering ours(const std::string& ptx, const Target& target) {
  const std::string kernel = R"(.version 8.7 .target sm_90 .address_size 64
    .visible .entry k(.param .u64 p) { .reg .b64 %p; .reg .b32 %r; .shared .b32 s;
    ld.param.u64 %p, [p]; mov.b32 %r, 0; )" +
                             ptx + "; st.shared.b32 [s], %r; }";
  std::istringstream lines(compile_to_assembly(import_ptx(kernel, "k.ptx"), target));
  std::string kept;
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with("\ts_wait") || line.find("ordered access") != std::string::npos)
      kept += line + "\n";
  }
  return ordering_in(kept);
}

struct Twins {
  std::string ptx, ir;
};

std::vector<Twins> operations() {
  // A result must be used, or an atomic would not return it.
  const std::string at = "ptr addrspace(1) %p", use = "\nstore i32 %v, ptr addrspace(3) null";
  std::vector<Twins> all = {{"ld.volatile.global.u32 %r, [%p]", "%v = load volatile i32, " + at},
                            {"st.volatile.global.u32 [%p], 1", "store volatile i32 1, " + at}};
  for (const auto& [scope, syncscope] : {std::pair("cta", R"(syncscope("workgroup"))"),
                                         std::pair("gpu", R"(syncscope("agent"))"), std::pair("sys", "")}) {
    const auto add = [&](const char* ptx, const std::string& ir) {
      all.push_back({fmt::format(fmt::runtime(ptx), scope), fmt::format(fmt::runtime(ir), at, syncscope)});
    };
    add("fence.acq_rel.{}", "fence {1} acq_rel");
    add("fence.sc.{}", "fence {1} seq_cst");
    add("ld.relaxed.{}.global.u32 %r, [%p]", "%v = load atomic i32, {} {} monotonic, align 4");
    add("ld.acquire.{}.global.u32 %r, [%p]", "%v = load atomic i32, {} {} acquire, align 4");
    add("st.relaxed.{}.global.u32 [%p], 1", "store atomic i32 1, {} {} monotonic, align 4");
    add("st.release.{}.global.u32 [%p], 1", "store atomic i32 1, {} {} release, align 4");
    add("red.relaxed.{}.global.add.u32 [%p], 1", "%v = atomicrmw add {}, i32 1 {} monotonic");
    add("atom.acq_rel.{}.global.add.u32 %r, [%p], 1", "%v = atomicrmw add {}, i32 1 {} acq_rel" + use);
  }
  return all;
}

/// At -O0 llc keeps the waits that it could prove needless in so short a kernel.
std::vector<Ordering> llvms(const std::vector<Twins>& twins, const Target& target) {
  std::string module;
  for (size_t i = 0; i < twins.size(); ++i) {
    module += fmt::format(
        "define amdgpu_kernel void @operation{}() {{\n%p = inttoptr i64 64 to ptr addrspace(1)\n{}\nret void "
        "}}\n",
        i, twins[i].ir);
  }
  const ScratchFolder folder;
  write_file(folder / "all.ll", module);
  const Finished llc = shell(fmt::format("{} -O0 -mtriple=amdgcn-amd-amdhsa -mcpu={} -mattr=+cumode {} -o -",
                                         llvm_tool("llc"), target.name, folder / "all.ll"));
  REQUIRE(llc.status == 0);
  std::vector<Ordering> orderings;
  for (size_t i = 0; i < twins.size(); ++i) {
    const size_t begin = llc.output.find(fmt::format("\noperation{}:", i));
    orderings.push_back(ordering_in(llc.output.substr(begin, llc.output.find("s_endpgm", begin) - begin)));
  }
  return orderings;
}

}  // namespace

TEST_CASE("fences and ordered accesses get LLVM's cache controls, and at least its waits") {
  if (llvm_tool("llc").empty()) return;
  HEDDLE_FOR_EACH_CHIP(target);
  const std::vector<Twins> twins = operations();
  const std::vector<Ordering> wanted = llvms(twins, target);
  for (size_t i = 0; i < twins.size(); ++i) {
    INFO(twins[i].ptx);
    const Ordering got = ours(twins[i].ptx, target);
    REQUIRE(got.instructions == wanted[i].instructions);
    for (size_t gap = 0; gap < got.drained.size(); ++gap) {
      INFO(fmt::format("wait {}: {}, and LLVM has {}", gap, got.drained[gap], wanted[i].drained[gap]));
      CHECK(std::ranges::includes(got.drained[gap], wanted[i].drained[gap]));
    }
  }
}

TEST_CASE("on RDNA a barrier waits for global accesses only where it orders them") {
  const auto waits_for_stores = [](const std::string& space, std::string_view target) {
    const std::string text = compile_to_assembly(parse(fmt::format(R"(
      kernel k(g: i32[128], y: i32[2, 128]) grid(1) threads(128) {{
        shared s: i32[128]
        y[0, thread.x] = 1
        {0}[thread.x] = thread.x
        y[1, thread.x] = {0}[127 - thread.x]
      }})",
                                                                   space)),
                                                 Target::named(target));
    return std::regex_search(text, std::regex("(vs|store)cnt"));
  };
  for (const std::string_view target : {"gfx1100", "gfx1201"}) {
    CHECK(waits_for_stores("g", target));
    CHECK(!waits_for_stores("s", target));
  }
}
