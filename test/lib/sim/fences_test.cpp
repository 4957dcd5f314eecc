// `fence`: what all three engines accept and report, and its code beside that of LLVM and nvcc.
#include <fmt/format.h>

#include <regex>
#include <sstream>

#include "heddle/compile.hpp"
#include "heddle/serialize.hpp"
#include "support/catch.hpp"
#include "support/kernels.hpp"
#include "support/tools.hpp"

namespace heddle::test {
namespace {

/// `await(i, n)` stands for a wait until flags[i] is n or more.
Graph kernel_with(const std::string& body) {
  const std::string waits = std::regex_replace(body, std::regex(R"(await\((.*?), (.*?)\))"),
                                               "if t == 70 { while atomic_or(flags[$1], 0) < $2 {} }");
  return parse(
      fmt::format("kernel k(x: i32[3, 128], y: i32[3, 128], flags: i32[4]) grid(3) threads(128) {{\n"
                  "let t = thread.x; let g = group.x\n{}\n}}",
                  waits));
}

Inputs inputs_of(const Graph& graph) { return inputs_for(graph, "", {{"flags", Array::zeros(i32, {4})}}); }

void check_races(const std::string& body) {
  INFO(body);
  const Graph graph = kernel_with(body);
  const Inputs inputs = inputs_of(graph);
  const auto race = HEDDLE_CONTAINS("in a race with");
  CHECK_THROWS_WITH(run_reference(graph, inputs), race);
  for (const Target& target : Target::all())
    CHECK_THROWS_WITH(run_compiled(graph, target.name, inputs), race);
}

/// The kernel is right, and races without any one of its fences.
void check_needs_each_fence(const std::string& body) {
  INFO(body);
  const Graph graph = kernel_with(body);
  check_compiled(graph, inputs_of(graph), 0);
  for (size_t at = body.find("fence"); at != std::string::npos; at = body.find("fence", at + 1))
    check_races(std::string(body).erase(at, 5));
}

const std::string kWrite = "if g == 0 { x[0, t] = t; fence; if t == 0 { atomic_add(flags[0], 1) } }\n";

TEST_CASE("a read of another workgroup's write needs a fence on each side") {
  check_needs_each_fence(kWrite + "if g == 2 { await(0, 1); fence; y[2, t] = x[0, 127 - t] + x[0, 5] }");
  check_needs_each_fence(kWrite +
                         "if g == 2 { await(0, 1); fence; y[2, 0 +: 128] = reduce_sum(x[0, 0 +: 128]) }");
  // And so does a write over what it has read.
  check_needs_each_fence(
      "if g == 0 { y[0, t] = x[0, t]; fence; if t == 0 { atomic_add(flags[0], 1) } }\n"
      "if g == 1 { await(0, 1); fence; x[0, t] = 1 }");
}

TEST_CASE("a fence reaches through other atomics on the element, and through workgroups that fence") {
  check_needs_each_fence(kWrite + "if g == 1 { await(0, 1); if t == 70 { atomic_add(flags[0], 1) } }\n" +
                         "if g == 2 { await(0, 2); fence; y[2, t] = x[0, t] }");
  check_needs_each_fence(kWrite +
                         "if g == 1 { await(0, 1); fence; if t == 0 { atomic_add(flags[1], 1) } }\n" +
                         "if g == 2 { await(1, 1); fence; y[2, t] = x[0, t] }");
  const Graph chain = kernel_with(
      "if g > 0 { await(0, g) }; fence; x[0, t] = x[0, t] * 3 + g; fence; if t == 0 { atomic_add(flags[0], "
      "1) }");
  check_compiled(chain, inputs_of(chain), 0);
}

TEST_CASE("fences in the wrong places order nothing") {
  const std::string read = "if g == 2 { await(0, 1); fence; y[2, t] = x[0, t] }";
  check_races("if g == 0 { fence; x[0, t] = t; if t == 0 { atomic_add(flags[0], 1) } }\n" + read);
  check_races(
      "if g == 0 { x[0, t] = t; if t == 0 { atomic_add(flags[0], 1) }; fence; atomic_add(flags[1], 1) }\n" +
      read);
  check_races(kWrite + "if g == 2 { fence; await(0, 1); y[2, t] = x[0, t] }");
  check_races(kWrite + "if g == 2 { await(1, 0); fence; y[2, t] = x[0, t] }");
  check_races(kWrite +
              "if g == 2 { y[1, t] = x[0, t]; await(0, 1); for i in 0..3 { fence; y[2, t] += x[0, t] } }");
  check_races("if g == 0 { x[0, t] = t; thread_fence(workgroup); if t == 0 { atomic_add(flags[0], 1) } }\n" +
              read);
}

TEST_CASE("a fence stands where all threads go, and survives printing") {
  CHECK_THROWS_WITH(kernel_with("if t < 64 { fence }"),
                    HEDDLE_CONTAINS("3:13: the control flow around a 'fence'"));
  CHECK_THROWS_WITH(kernel_with("independent { fence }"), HEDDLE_CONTAINS("cannot hold a fence"));
  const Graph graph = kernel_with("fence");
  CHECK_THAT(to_text(from_yaml(to_yaml(graph))), HEDDLE_CONTAINS("  fence\n"));
}

TEST_CASE("what a workgroup reads after a fence counts in the contract") {
  const Contract contract(kernel_with(kWrite + "if g == 2 { await(0, 1); fence; y[2, t] = x[0, t] }"));
  const std::array<Argument, 3> arguments{DevicePointer{0x10000}, DevicePointer{0x20000},
                                          DevicePointer{0x30000}};
  CHECK_FALSE(contract.check({.arguments = arguments}).idempotent);
  CHECK(contract.count(Bytes::ToSave, {.arguments = arguments}) == 128 * 4 + 4);
}

/// The twin of test/peers/fences.cu.
std::string our_code(std::string_view target) {
  return compile_to_assembly(parse(R"(
kernel k(x: i32[1] noalias, flags: i32[128, 8]) grid(1) threads(128) {
  view own = flags[thread.x, 0 +: 8]
  var v = x[0]
  own[7] = v
  fence
  v = atomic_add(own[0], v); v = atomic_min(own[1], v); v = atomic_max(own[2], v)
  v = atomic_and(own[3], v); v = atomic_or(own[4], v); v = atomic_xor(own[5], v)
  v = atomic_cas(own[6], 3, v)
  atomic_add(own[0], v)
  fence
  own[7] = x[0]
})"),
                             Target::named(target));
}

std::string their_code(const std::string& command) {
  const ScratchFolder folder;
  const Finished done = shell(
      fmt::format("{} '{}' -o {}", command, source_path("test/peers/fences.cu").string(), folder / "out"));
  INFO(done.output);
  REQUIRE(done.status == 0);
  return read_file(folder / "out");
}

/// What `pattern` captures of each line that it matches, from the first barrier on.
std::vector<std::string> outline_of(const std::string& code, const char* barrier, const std::regex& pattern) {
  std::vector<std::string> outline;
  std::istringstream lines(code.substr(code.find(barrier)));
  std::smatch match;
  for (std::string line; std::getline(lines, line);) {
    if (std::regex_search(line, match, pattern)) outline.push_back(match.format("$1 $2 $3"));
  }
  return outline;
}

TEST_CASE("fences and atomics have the cache controls of LLVM") {
  const std::string clang = llvm_tool("clang");
  if (clang.empty()) return;
  const std::string theirs =
      their_code(clang + " -x hip --cuda-device-only --offload-arch=gfx942 -nogpulib -nogpuinc -O2 -S");
  const std::regex access(
      R"(^\s*(s_barrier|s_load\w*|buffer_\w+|global_\w+)(?:.*?( sc0))?(?:.*?( sc1| nt))?)");
  const std::string ours = our_code("gfx942");
  CHECK(outline_of(ours, "s_barrier", access) == outline_of(theirs, "s_barrier", access));
  CHECK(outline_of(ours, "s_barrier", access).size() == 18);
  const std::regex fence(R"(buffer_wbl2 sc1.*\s+s_waitcnt vmcnt\(0\).*\s+buffer_inv sc1)");
  for (const std::string& code : {ours, theirs})
    CHECK(std::distance(std::sregex_iterator(code.begin(), code.end(), fence), {}) == 2);
}

TEST_CASE("fences and atomics have the orders and scopes of nvcc") {
  const std::string nvcc = cuda_tool("nvcc");
  if (nvcc.empty()) return;
  // Relaxed and device-wide is what an atomic is where it says nothing. Spaces and types are no cache
  // controls.
  const std::regex implied(R"(\.relaxed|\.global|\.[sub]32)"), implied_scope(R"((atom\S*)\.gpu)");
  const std::regex access(R"(^\s*((?:bar|fence|membar|atom|red|ld|st)\b\S*))");
  const auto outline = [&](const std::string& code) {
    return outline_of(std::regex_replace(std::regex_replace(code, implied, ""), implied_scope, "$1"),
                      "bar.sync", access);
  };
  const std::vector<std::string> ours = outline(our_code("sm_90"));
  CHECK(ours == outline(their_code(nvcc + " -ptx -O3 -arch=sm_90")));
  CHECK(ours.size() == 16);
}

}  // namespace
}  // namespace heddle::test
