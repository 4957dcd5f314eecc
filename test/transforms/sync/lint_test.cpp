#include "heddle/lint.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <random>
#include <set>

#include "heddle/uniformity.hpp"
#include "heddle/verify.hpp"
#include "support/catch.hpp"
#include "support/kernels.hpp"
#include "transforms/sync/deletions.hpp"
#include "transforms/sync/random_kernel.hpp"

namespace heddle::test {
namespace {

using Kind = LintFinding::Kind;

const Target& gfx942() { return Target::named("gfx942"); }

/// The body begins on line 2.
std::string manual(std::string_view body, std::string_view more = "") {
  return fmt::format(
      "kernel k(n: i32, x: i32[512], y: i32[512]) grid(1) threads(128) sync(manual) {} {{ let t = thread.x; "
      "shared s: i32[256]\n{}\n}}\n",
      more, body);
}

/// One letter and one line for each finding: "M3 N4".
std::string found_in(std::string_view body, std::string_view more = "") {
  std::string found;
  for (const LintFinding& finding : lint(parse(manual(body, more)), gfx942())) {
    constexpr std::string_view kLetters = "MND";
    found += fmt::format("{}{}{}", found.empty() ? "" : " ", kLetters[static_cast<size_t>(finding.kind)],
                         finding.place.line);
  }
  return found;
}

std::string messages_for(const Graph& graph, const Target& target) {
  std::string messages;
  for (const LintFinding& finding : lint(graph, target))
    messages += fmt::format("{}: {}\n", finding.place.line, finding.text);
  return messages;
}

bool finds_harm(const Graph& graph, const Target& target) {
  return std::ranges::any_of(lint(graph, target), &LintFinding::is_harmful);
}

std::optional<std::string> fixed(std::string_view body) { return fix_barriers(manual(body), {}, gfx942()); }

TEST_CASE("lint names a missing barrier, with a witness") {
  const auto findings = lint(parse(manual("s[t] = 1\nif t == 3 { y[0] = s[100] }")), gfx942());
  REQUIRE(findings.size() == 1);
  CHECK(findings[0].kind == Kind::Missing);
  CHECK(findings[0].place.line == 3);
  CHECK(findings[0].text ==
        "missing barrier: read after write on 's' (line 3 after line 2); threads 100 and 3 can collide");
  CHECK(found_in("for i in 0..n {\ns[t] = i\nbarrier\ny[t] += s[127 - t]\n}") == "M3");
  CHECK(found_in("s[t] = 1\nfor i in 0..n { barrier }\ny[t] = s[127 - t]") == "M4");
  CHECK(found_in("x[t] = 1\nbarrier(workgroup, shared)\ny[t] = x[127 - t]") == "M3");
  CHECK(found_in("s[t] = 1\nbarrier(wave)\ny[t] = s[127 - t]", "wave(64)") == "M4");
  CHECK(found_in("s[t] = 1\nlet unused = s[127 - t]") == "M3");
  CHECK(found_in("s[0 +: 128] = x[0 +: 128]\ny[t] = s[t]") == "M3");
}

TEST_CASE("lint is silent on right kernels") {
  const std::string_view body = GENERATE(
      as<std::string_view>{}, "y[t] += x[127 - t]", "s[t] = x[t]; barrier; y[t] = s[127 - t]",
      "for i in 0..n { s[t] = i; barrier; y[t] += s[127 - t]; barrier }",
      "for i in 0..n { s[i % 2 * 128 + t] = i; barrier; y[t] += s[i % 2 * 128 + 127 - t] }",
      "s[t] = 1; barrier; for k in 0..7 { let h = 64 >> k; if t < h { s[t] += s[t + h] }; barrier }; y[t] = "
      "s[0]",
      "for i in 0..n { y[t] = atomic_add(x[0], 1) }", "x[0 +: 128] = x[0 +: 128] * 2",
      "s[0 +: 128] = x[0 +: 128]; barrier; y[t] = s[t]", "s[t] = 1; barrier; let unused = s[127 - t]",
      // These barriers prevent no race, but the result may show them.
      "let v = x[127 - t]; barrier; y[t] = v", "atomic_add(x[0], t); barrier; atomic_max(x[0], 5000)");
  INFO(body);
  CHECK(found_in(body).empty());
  CHECK(lint(example("scan"), gfx942()).empty());
}

TEST_CASE("lint follows a ring that a variable indexes") {
  const auto ring = [](std::string_view advance) {
    return found_in(
        fmt::format("view r = reshape(x, 4, 128); var slot = 0; for i in 0..n {{ r[slot, t] = i; barrier\n"
                    "y[t] += r[slot, 127 - t]; {} }}",
                    advance));
  };
  for (const std::string_view right :
       {"slot = 1 - slot", "slot ^= 1", "slot = (slot + 1) % 3", "slot = slot == 2 ? 0 : slot + 1"}) {
    INFO(right);
    CHECK(ring(right).empty());
  }
  for (const std::string_view wrong :
       {"slot = (slot + 3) % 3", "if i % 2 == 0 { slot ^= 1 }", "slot = min(slot + 1, 3)",
        "slot ^= 1; if i == 5 { slot ^= 1 }", "slot = (slot + t) % 2"}) {
    INFO(wrong);
    CHECK(ring(wrong) == "M2");
  }
  CHECK(found_in("var i = 0; while i < n { if t < 100 { s[(i & 1) * 128 + t] = i }; barrier\n"
                 "if t < 100 { y[t] += s[(i & 1) * 128 + 99 - t] }; i += 1 }")
            .empty());
  CHECK(found_in("var k = 0; for i in 0..n { k ^= 1; s[(k & 1) * 128 + t] = i; barrier\n"
                 "y[t] += s[(k & 1) * 128 + 127 - t] }")
            .empty());
  const Graph voting = fix_barriers(parse(manual("for i in 0..t % 5 { x[t] += x[127 - t] }")), gfx942());
  CHECK(messages_for(parse(to_text(voting)), gfx942()).empty());
}

TEST_CASE("control that depends on the thread is not divergent where all threads go one way") {
  const auto around = [](std::string_view control) {
    return found_in(
        fmt::format("{} {{ s[t] = 1; barrier; y[t] += s[127 - t]; barrier }}\ns[t] = 0", control));
  };
  for (const std::string_view right : {"for i in t..512 step 128", "for i in t..(n & 63) * 128 step 128",
                                       "for i in t..t + (n & 7)", "if t < (n & 1) * 128"}) {
    INFO(right);
    CHECK(around(right).empty());
  }
  for (const std::string_view wrong :
       {"for i in t..511 step 128", "for i in t..513 step 128", "for i in t..512 step 64",
        "for i in t..n step 128", "for i in t..t + n", "for i in 0..4 step t % 2 + 1",
        "if t < (n & 1) * 127"}) {
    INFO(wrong);
    CHECK_THAT(around(wrong), HEDDLE_CONTAINS("D2"));
  }
}

TEST_CASE("a while loop whose counter starts at the thread may still be left by all together") {
  const auto loop = [](std::string_view start, std::string_view step) {
    return found_in(fmt::format(
        "var i = t; {}while i < 512 {{ s[t] = 1; barrier; y[t] += s[127 - t]; barrier; {} }}", start, step));
  };
  CHECK(loop("", "i += 128").empty());
  CHECK_THAT(loop("", "i += 64"), HEDDLE_CONTAINS("D2"));
  CHECK_THAT(loop("", "i += 128 * (t + 1)"), HEDDLE_CONTAINS("D2"));
  CHECK_THAT(loop("", "i += 128; if t == 0 { i += 128 }"), HEDDLE_CONTAINS("D2"));
  CHECK_THAT(loop("if t == 0 { i += 128 }; ", "i += 128"), HEDDLE_CONTAINS("D2"));
}

TEST_CASE("lint names needless and divergent barriers") {
  CHECK(found_in("s[t] = 1\nbarrier\ny[t] = s[t]") == "N3");
  CHECK(found_in("s[t] = 1\nbarrier\nbarrier\ny[t] = s[127 - t]") == "N4");
  CHECK(
      found_in(
          "for i in 0..n {\ns[i % 2 * 128 + t] = i\nbarrier\ny[t] += s[i % 2 * 128 + 127 - t]\nbarrier\n}") ==
      "N6");
  CHECK(found_in("for i in 0..2 unroll 2 { s[t] = i; barrier; y[t] += s[127 - t]; barrier }").empty());
  CHECK(found_in("if t < 64 {\nbarrier\n}") == "D3");
  CHECK(found_in("s[t] = 1\nfor i in 0..t {\nbarrier\n}\ny[t] = s[127 - t]") == "D4 M6");
  CHECK_THROWS_WITH(found_in("barrier", "wave(32)"), HEDDLE_CONTAINS("waves of 32"));
}

TEST_CASE("a fix changes only the barriers of a text") {
  CHECK(fixed("  s[t] = 1  # fill\n  # turn\n  y[t] = 2 *\n    s[127 - t]") ==
        manual("  s[t] = 1  # fill\n  barrier\n  # turn\n  y[t] = 2 *\n    s[127 - t]"));
  CHECK(fixed("s[t] = 1; y[t] = s[127 - t]") == manual("s[t] = 1; barrier; y[t] = s[127 - t]"));
  CHECK(fixed("s[t] = 1\r\ny[t] = s[127 - t]\r") == manual("s[t] = 1\r\nbarrier\r\ny[t] = s[127 - t]\r"));
  CHECK(fixed("s[t] = 1; barrier\n barrier\n barrier # why\nbarrier; y[t] = s[t]") ==
        manual("s[t] = 1\n # why\ny[t] = s[t]"));
  CHECK(fixed("x[t] = 1\nbarrier(workgroup, shared)\ny[t] = x[127 - t]") ==
        manual("x[t] = 1\nbarrier\ny[t] = x[127 - t]"));
  CHECK(fixed("s[t] = 1\nif t < 64 {\n  barrier\n  y[t] = s[127 - t]\n}") ==
        manual("s[t] = 1\nbarrier\nif t < 64 {\n  y[t] = s[127 - t]\n}"));
  CHECK_FALSE(fixed("x[t] = x[127 - t]"));
  CHECK_FALSE(fixed("if t < 100 { s[t] = 1; barrier; y[t] = s[99 - t] }"));
}

TEST_CASE("a fix keeps all the order that a divergent barrier gave") {
  // All threads reach these barriers when n is 128.
  const std::string_view body =
      GENERATE(as<std::string_view>{}, "if t < n { let v = x[127 - t]; barrier; y[t] = v }",
               "if t < n { s[t] = x[127 - t]; barrier; y[t] = s[127 - t] }",
               "if t < n { x[t] = t; barrier; s[t] = y[127 - t] }",
               "if t < n { atomic_add(x[0], 1); barrier; y[t] = atomic_max(x[0], 0) }",
               "for i in t..n step 128 { let v = x[127 - i]; barrier; y[i] = v }");
  INFO(body);
  const std::optional<std::string> text = fixed(body);
  const Graph mended = text ? parse(*text) : fix_barriers(parse(manual(body)), gfx942());
  CHECK(std::ranges::any_of(barriers_in(mended),
                            [&](NodeId id) { return mended[id].as<ops::Barrier>()->orders_global; }));
  CHECK(fixed("y[t] = x[t]\nif t < n { barrier }") == manual("y[t] = x[t]\nif t < n { }"));
}

TEST_CASE("a fix removes no barrier that other compile-time integers may need") {
  const auto kernel = [](std::string_view first, std::string_view second) {
    return fmt::format(
        "kernel k<S = 1>(y: i32[128]) grid(1) threads(128) sync(manual) {{ let t = thread.x\n"
        "shared s: i32[128]; for i in 0..S {{ s[t] = i;{} y[t] += s[127 - t]; {} }} }}\n",
        first, second);
  };
  CHECK(fix_barriers(kernel("", "barrier"), {}, gfx942()) == kernel(" barrier;", "barrier"));
  CHECK_FALSE(fix_barriers(kernel(" barrier;", "if t < y[0] { barrier }"), {}, gfx942()));
}

TEST_CASE("lint is silent on the examples with their barriers, and finds each deletion that races") {
  // Within the limits that the manual lists: a vote's first barrier, a lowered fence, and lowered tiles.
  const std::set<std::string> beyond_lint{"hash_insert", "last_block_sum", "layer_norm_backward", "rotary"};
  const std::vector<ExampleLaunch> launches = launches_for_races();
  for (const std::string& name : example_names()) {
    if (beyond_lint.contains(name)) continue;
    for (const std::string_view target_name : {"gfx942", "sm_90"}) {
      INFO(name << " " << target_name);
      const Target& target = Target::named(target_name);
      const Graph whole = parse(to_text(with_barriers(example(name), target).graph));
      const std::string messages = messages_for(whole, target);
      INFO(messages);
      CHECK(messages.empty());
      for (const NodeId barrier : barriers_in(whole)) {
        INFO("line " << whole[barrier].place.line);
        const Graph broken = without(whole, barrier);
        CHECK(finds_harm(broken, target) == some_launch_races(name, broken, launches));
        CHECK_FALSE(some_launch_races(name, fix_barriers(broken, target), launches));
      }
    }
  }
}

TEST_CASE("a fix gives random kernels the meaning of lockstep") {
  const char* wanted = std::getenv("HEDDLE_LINT_KERNELS");
  const uint32_t count = wanted != nullptr ? std::stoul(wanted) : 40;
  for (uint32_t seed = 0; seed < count; ++seed) {
    const std::string text = RandomKernel(seed).text();
    INFO("seed " << seed << "\n" << text);
    const Graph lockstep = parse(text);
    const Inputs inputs = inputs_for(lockstep, fmt::format("n={}", seed % 4));
    // The compiler's barriers keep atomics in order. Others are strewn among them, and the fix thins them
    // out.
    Graph graph = with_barriers(lockstep, gfx942()).graph;
    std::mt19937 random(seed);
    std::vector<NodeId> owners;
    for_each_node(graph, graph.control.body, [&](NodeId id) {
      if (graph[id].as<ops::For>() != nullptr || graph[id].as<ops::Loop>() != nullptr) owners.push_back(id);
    });
    const Uniformity uniformity(graph);
    std::erase_if(owners, [&](NodeId id) {
      return std::max(uniformity.around(id), uniformity.of_decision(id)) > Stage::Workgroup;
    });
    const auto strew = [&](Block& block, NodeId barrier) {
      block.insert(block.begin() + static_cast<ptrdiff_t>(random() % (block.size() + 1)), barrier);
    };
    owners.resize(owners.size() + 2);
    for (const NodeId owner : owners) {
      const NodeId barrier = graph.add(ops::Barrier{}, {});
      strew(owner ? *blocks_of(graph[owner]).back() : graph.control.body, barrier);
    }
    const Graph mended = fix_barriers(graph, gfx942());
    verify(mended);
    CHECK_NOTHROW(check_same(run_reference(mended, inputs), run_reference(lockstep, inputs)));
  }
}

}  // namespace
}  // namespace heddle::test
