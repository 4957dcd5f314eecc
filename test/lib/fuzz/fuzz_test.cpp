// The generator, isolation, the reducer and the test kit.
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "fuzz/campaign.hpp"
#include "fuzz/determinacy.hpp"
#include "heddle/testing.hpp"
#include "passes.hpp"
#include "support/catch.hpp"
#include "support/kernels.hpp"
#include "support/tools.hpp"

using namespace heddle;
using namespace heddle::fuzz;
using testing::keeps_meaning;
using testing::RandomKernels;

namespace {

ptrdiff_t lines_of(const std::string& text) { return std::ranges::count(text, '\n'); }

void reduce_with_min_for_max(Graph& graph) {
  for_each_node(graph, graph.control.body, [&](NodeId id) {
    auto* reduce = graph[id].as<ops::Reduce>();
    if (reduce != nullptr && reduce->op == ReduceOp::Max) reduce->op = ReduceOp::Min;
  });
}

bool has_one_result(const std::string& body) {
  const Graph graph =
      parse("kernel k(x: f32[64], y: i32[64]) grid(1) threads(64) {\nlet t = thread.x\n" + body + "}");
  Case example = case_of(graph, {});
  example.tolerance = 0;
  return is_determinate(graph, example, run_reference(graph, example));
}

}  // namespace

TEST_CASE("a short campaign finds nothing") {
  const test::ScratchFolder scratch;
  const Tally tally = run_campaign({.generate = 400, .seed = 7, .output = scratch / "findings"});
  CHECK(tally.kernels == 400);
  for (const auto& [cause, names] : tally.groups) FAIL_CHECK(cause << ", first in " << names.front());
  CHECK(tally.median_statements() >= 50);
}

TEST_CASE("random kernels keep their results through PTX and back") {
  const test::ScratchFolder scratch;
  const Tally tally = run_campaign(
      {.generate = 60, .seed = 8, .criterion = {.round_trip = true}, .output = scratch / "findings"});
  CHECK(tally.kernels == 60);
  for (const auto& [cause, names] : tally.groups) FAIL_CHECK(cause << ", first in " << names.front());
}

TEST_CASE("LLVM and ptxas accept the code for random kernels") {
  if (test::llvm_tool("llc").empty() || test::cuda_tool("ptxas").empty()) return;
  const test::Finished checked = test::shell(
      "'" + test::source_path("test/peers/check_random_kernels.sh").string() + "' '" HEDDLE_PROGRAM "' 8 7");
  INFO(checked.output);
  CHECK(checked.status == 0);
}

TEST_CASE("a seed gives the same kernels on every machine") {
  uint64_t hash = 0;
  const auto add = [&](auto byte) { hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001B3; };
  for (uint64_t i = 0; i < 200; ++i) {
    const Generated kernel = generate(kernel_seed(0, i));
    std::ranges::for_each(kernel.text, add);
    for (const auto& [name, input] : kernel.inputs) {
      if (const auto* array = std::get_if<runtime::Array>(&input)) std::ranges::for_each(array->bytes, add);
    }
  }
  // Any change to the generator changes this. GCC and clang must agree on the new value.
  CHECK(hash == 0x5DC9518207F0BE28U);
}

TEST_CASE("a mode's forms appear with it, and not without") {
  const auto appears = [](const Modes& modes, const char* word) {
    for (uint64_t seed = 0; seed < 20; ++seed) {
      if (generate(seed, modes).text.find(word) != std::string::npos) return true;
    }
    return false;
  };
  const std::vector<std::pair<Mode, const char*>> forms{{Mode::Atomics, "= atomic_"},
                                                        {Mode::AtomicReductions, "  atomic_"},
                                                        {Mode::Barriers, "barrier"},
                                                        {Mode::Divergence, "if t "},
                                                        {Mode::FakeDivergence, "t * zero == 0"},
                                                        {Mode::GroupDivergence, "(group.z)"},
                                                        {Mode::InterThreadComm, "shared "},
                                                        {Mode::Vectors, "store("},
                                                        {Mode::Tiles, " @ "},
                                                        {Mode::Narrow, "f4e2m1"},
                                                        {Mode::Views, "transpose("},
                                                        {Mode::Stencils, "thread.x + -1"}};
  for (const auto& [mode, word] : forms) {
    INFO(word);
    CHECK(appears({mode}, word));
    if (mode != Mode::Divergence && mode != Mode::GroupDivergence) CHECK_FALSE(appears({}, word));
  }
}

TEST_CASE("a task that crashes or throws takes no other with it") {
  std::vector<Reply> replies;
  const auto task = [](uint64_t i) {
    if (i == 1) std::raise(SIGSEGV);
    if (i == 4) throw Error("thrown");
    return Reply{std::string(i * 100'000, 'x')};
  };
  run_isolated(6, {2, 600}, task, [&](uint64_t, Reply reply) {
    replies.push_back(std::move(reply));
    return true;
  });
  REQUIRE(replies.size() == 6);
  CHECK(replies[1].end == Reply::End::Crashed);
  CHECK(replies[2].text.size() == 200'000);
  CHECK(replies[4].text == "thrown");
  CHECK(replies[5].end == Reply::End::Returned);
}

TEST_CASE("a task that hangs is stopped, and the next one starts") {
  std::vector<Reply::End> ends;
  const auto hang = [](uint64_t) {
    pause();
    return Reply{};
  };
  run_isolated(3, {1, 0.1}, hang, [&](uint64_t, const Reply& reply) {
    ends.push_back(reply.end);
    return true;
  });
  CHECK(ends == std::vector(3, Reply::End::TimedOut));
}

TEST_CASE("what a task started ends when the campaign is killed") {
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  const pid_t campaign = fork();
  REQUIRE(campaign >= 0);
  if (campaign == 0) {
    const auto task = [&](uint64_t) {
      if (fork() != 0 && write(ends[1], "!", 1) != 1) _exit(1);
      sleep(30);
      return Reply{};
    };
    run_isolated(1, {}, task, [](uint64_t, const Reply&) { return false; });
    _exit(0);
  }
  close(ends[1]);
  char started = 0;
  CHECK(read(ends[0], &started, 1) == 1);
  kill(campaign, SIGKILL);
  waitpid(campaign, nullptr, 0);
  // The pipe hangs up once no process holds its other end.
  pollfd end{ends[0], POLLIN, 0};
  CHECK(poll(&end, 1, 10'000) == 1);
  close(ends[0]);
}

TEST_CASE("a target that refuses a kernel does not hide a fault on the next") {
  const Case example = case_of(generate(1));
  const Trial refuses{"", [](const Subject&) -> Verdict { throw Error("too large"); }};
  const Trial crashes{"", [](const Subject&) -> Verdict { throw InternalError("broken"); }};
  const Criterion criterion({});
  CHECK(criterion.verdict(example, std::array{refuses, crashes}).kind == Verdict::Kind::Crashed);
  CHECK(criterion.verdict(example, std::array{refuses}).kind == Verdict::Kind::Refused);
}

TEST_CASE("the test kit names the tensors that overlap") {
  const testing::Result result = keeps_meaning(
      [](Graph&) {}, parse("kernel k(x: i32[4], y: i32[4]) grid(1) threads(1) { y[4] = 0 }"), {"y=@x"});
  CHECK_THAT(result.problem, HEDDLE_CONTAINS("invalid"));
  CHECK(result.arguments == "y=@x+0");
}

TEST_CASE("a result that the language leaves open is not held against the compiler") {
  CHECK(has_one_result("y[t] = y[63 - t] / 3"));
  CHECK(has_one_result("x[t] = x[t] * x[0]"));
  CHECK_FALSE(has_one_result("y[0] = t"));
  CHECK_FALSE(has_one_result("y[t] = y[t] / (t & 1)"));
  CHECK_FALSE(has_one_result("x[t] = x[t] * x[0] + x[1]"));
  CHECK_FALSE(has_one_result("x[t] = exp(x[t])"));
  CHECK_FALSE(has_one_result("y[t] = atomic_add(y[0], 1) & 1"));
}

TEST_CASE("a cause does not depend on the instruction that shows it") {
  const auto cause = [](const char* message) { return Verdict{Verdict::Kind::Reported, message}.cause(); };
  CHECK(cause("thread 1 (`global_load_dword v5, v[8:9], off offset:8` at k+0x3c) reads out of bounds") ==
        cause("thread 7 (`global_load_dword v1, v2, s[0:1]` at k+0x10) reads out of bounds"));
  CHECK(cause("(`ret`) reads out of bounds") != cause("(`ret`) writes out of bounds"));
}

TEST_CASE("blame names the first step that goes wrong") {
  const Case example = case_of(generate(1));
  const auto passes = [](const Subject&) { return Verdict{}; };
  const auto crashes = [](const Subject&) -> Verdict { std::abort(); };
  CHECK(blame(example, {"", passes, {{"first", passes}, {"second", crashes}, {"third", crashes}}}, {}) ==
        "second");
}

TEST_CASE("blame names the right transform, whichever others a kernel needs") {
  const std::string sync = GENERATE("", "sync(manual)"), unroll = GENERATE("", "unroll 2");
  const Graph graph =
      parse("kernel k(n: i32, x: f32[1]) grid(1) threads(1) " + sync +
            " {\nshared s: f32[50000]\nfor i in 0..n " + unroll + " { s[i] = x[0] }\nx[0] = s[n - 1] + 1 }");
  const Case example = case_of(graph, std::array<std::string, 1>{"n=3"});
  for (const char* target : {"gfx942", "sm_80"})
    CHECK(blame(example, compiling({&Target::named(target)}), {}) == "place_shared");
}

TEST_CASE("the test kit passes a right transform") {
  CHECK(keeps_meaning(simplify, RandomKernels{.count = 30}));
  CHECK(keeps_meaning(unroll, test::example("blur"), {"h=3", "w=5"}));
  CHECK(keeps_meaning(derive_arguments, test::example("unflatten")));
}

TEST_CASE("the test kit reduces the kernel that a wrong transform breaks") {
  const testing::Result result = keeps_meaning(reduce_with_min_for_max, RandomKernels{.modes = {"tiles"}});
  INFO(result);
  REQUIRE_FALSE(result);
  CHECK_THAT(result.problem, HEDDLE_CONTAINS("miscompiled"));
  CHECK_THAT(result.kernel, HEDDLE_CONTAINS("reduce_max"));
  CHECK(lines_of(result.kernel) <= 10);
}

TEST_CASE("the test kit tries each wave size") {
  const auto becomes = [](const std::string& before, const std::string& after) {
    const auto storing = [](const std::string& value) {
      return parse("kernel k(x: i32[64]) grid(1) threads(64) { x[thread.x] = " + value + " }");
    };
    return keeps_meaning([&](Graph& graph) { graph = storing(after); }, storing(before));
  };
  CHECK(becomes("lanes()", "wave_sum(1)"));
  CHECK_FALSE(becomes("lanes()", "32"));
  CHECK_FALSE(becomes("lanes()", "64"));
  CHECK_THAT(becomes("32", "lanes()").problem, HEDDLE_CONTAINS("with waves of 64"));
}

TEST_CASE("the test kit survives a transform that crashes") {
  const auto crash_on_loops = [](Graph& graph) {
    for_each_node(graph, graph.control.body, [&](NodeId id) {
      if (graph[id].as<ops::For>()) std::raise(SIGSEGV);
    });
  };
  const testing::Result result = keeps_meaning(crash_on_loops, test::example("matvec"), {"m=3", "n=3"});
  INFO(result);
  CHECK_THAT(result.problem, HEDDLE_CONTAINS("crashed"));
  CHECK_THAT(result.kernel, HEDDLE_CONTAINS("for ") && !HEDDLE_CONTAINS("shared"));
  CHECK(lines_of(result.kernel) <= 5);
  CHECK_THROWS_WITH(keeps_meaning(simplify, RandomKernels{.modes = {"tile"}}), HEDDLE_CONTAINS("tiles"));
}
