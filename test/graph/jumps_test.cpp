// break, continue and return. The reference runs what the builder made of them, so they are held here against
// an interpreter that knows jumps.
#include <fmt/format.h>

#include <array>
#include <bitset>

#include "fuzz/random.hpp"
#include "heddle/builder.hpp"
#include "heddle/compile.hpp"
#include "support/catch.hpp"
#include "support/kernels.hpp"

namespace heddle::test {
namespace {

constexpr uint32_t kThreads = 70;
constexpr uint32_t kMostStatements = 64;
using Threads = std::bitset<kThreads>;

/// A mark takes in the latest one that any thread made, so the results show the order of lockstep too.
struct Statement {
  enum Kind : uint8_t { Mark, If, For, While, Do, Break, Continue, Return } kind = Mark;
  uint32_t id = 0;
  std::vector<Statement> first, second;
};
using Program = std::vector<Statement>;

Program draw(fuzz::Random& random, uint32_t& made, int depth, bool in_loop) {
  Program program;
  for (uint32_t count = random.between(depth == 0 ? 3 : 0, 3); count > 0 && made < kMostStatements; --count) {
    Statement s{.id = made++};
    const uint32_t kind = random.below(depth < 4 ? 12 : 5);
    if (kind >= 9) {
      s.kind = random.one_of({Statement::For, Statement::While, Statement::Do});
    } else if (kind >= 5) {
      s.kind = Statement::If;
      s.second = draw(random, made, depth + 1, in_loop);
    } else if (kind >= 3 && depth > 0) {
      s.kind = in_loop && random.percent(85) ? random.one_of({Statement::Break, Statement::Continue})
                                             : Statement::Return;
    }
    if (kind >= 5) s.first = draw(random, made, depth + 1, in_loop || kind >= 9);
    program.push_back(std::move(s));
  }
  return program;
}

std::string text_of(const Program& program) {
  static constexpr std::array kForms = {
      "h[t] = h[t] * 31 + last[0] + {0}; last[0] = {0}",
      "if (h[t] / 2 + u32(t) / ({0} % 3 * 20 + 1)) % 3 == 0 {{\n{1}}} else {{\n{2}}}",
      "for i in 0..3 + t % ({0} % 2 + 1) unroll {0} % 4 {{\nh[t] += u32(i)\n{1}}}",
      "while atomic_add(tests[t, {0}], 1) % 4 != 3 {{\n{1}}}",
      "do {{\n{1}}} while atomic_add(tests[t, {0}], 1) % 3 != 2",
      "break",
      "continue",
      "return"};
  std::string text;
  for (const Statement& s : program)
    text += fmt::format(fmt::runtime(kForms[s.kind]), s.id, text_of(s.first), text_of(s.second)) + '\n';
  return text;
}

struct Machine {
  std::vector<uint32_t> h = std::vector<uint32_t>(kThreads);
  std::vector<uint32_t> tests = std::vector<uint32_t>(size_t{kThreads} * kMostStatements);
  uint32_t last = 0;
  Threads broken, continued;

  template <class Test>
  static Threads those(Threads active, const Test& test) {
    for (uint32_t t = 0; t < kThreads; ++t) active[t] = active[t] && test(t);
    return active;
  }

  /// Gives the threads that reach the end.
  Threads run(const Program& program, Threads active) {
    for (const Statement& s : program) active = active.any() ? run(s, active) : active;
    return active;
  }

  Threads run(const Statement& s, Threads active) {
    if (s.kind == Statement::Mark) {
      for (uint32_t t = 0; t < kThreads; ++t) h[t] = active[t] ? h[t] * 31 + last + s.id : h[t];
      last = s.id;
      return active;
    }
    if (s.kind == Statement::If) {
      const Threads taken =
          those(active, [&](uint32_t t) { return (h[t] / 2 + t / (s.id % 3 * 20 + 1)) % 3 == 0; });
      const Threads first = run(s.first, taken);
      return first | run(s.second, active & ~taken);
    }
    if (s.kind < Statement::Break) return loop(s, active);
    if (s.kind == Statement::Break) broken |= active;
    if (s.kind == Statement::Continue) continued |= active;
    return {};
  }

  Threads loop(const Statement& s, Threads active) {
    const Threads outer_broken = std::exchange(broken, {}), outer_continued = continued;
    for (uint32_t i = 0; active.any(); ++i) {
      const Threads going = those(active, [&](uint32_t t) {
        uint32_t& count = tests[t * kMostStatements + s.id];
        if (s.kind == Statement::While) return count++ % 4 != 3;
        if (s.kind == Statement::Do) return i == 0 || count++ % 3 != 2;
        const bool goes = i < 3 + t % (s.id % 2 + 1);
        h[t] += goes ? i : 0;
        return goes;
      });
      broken |= active & ~going;
      continued.reset();
      active = run(s.first, going);
      active |= continued;
    }
    continued = outer_continued;
    return std::exchange(broken, outer_broken);
  }
};

Graph kernel_with(std::string_view body, std::string_view more = "") {
  return parse(
      fmt::format("kernel k(n: i32, x: i32[256], y: i32[256]) grid(1) threads(128) {} {{\n"
                  "let t = thread.x\n{}\n}}",
                  more, body));
}

TEST_CASE("random jumps do what an interpreter of jumps does") {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    fuzz::Random random(seed);
    uint32_t made = 0;
    const Program program = draw(random, made, 0, false);
    const std::string text = fmt::format(
        "kernel k(h: u32[{0}], tests: u32[{0}, {1}], last: u32[1]) grid(1) threads({0}) {{\nlet t = "
        "thread.x\n{2}}}",
        kThreads, kMostStatements, text_of(program));
    INFO(text);
    Machine machine;
    const Graph graph = parse(text);
    const Inputs inputs = inputs_for(graph, "",
                                     {{"h", Array::zeros(u32, {kThreads})},
                                      {"tests", Array::zeros(u32, {kThreads, kMostStatements})},
                                      {"last", Array::zeros(u32, {1})}});
    machine.run(program, Threads().set());
    const Outcome got = run_reference(graph, inputs);
    REQUIRE(got.tensors.at("h").as<uint32_t>() == machine.h);
    REQUIRE(got.tensors.at("tests").as<uint32_t>() == machine.tests);
    if (seed % 10 != 0) continue;
    check_compiled(graph, inputs, 0);
    check_same_meaning(parse(to_text(graph)), graph, inputs, 0);
  }
}

TEST_CASE("a for loop stops at its break, however far off its end is") {
  for (const char* body : {
           "for i in 0..n { if i == 3 + t % 2 { break }; y[t] += i }",
           "for i in 0..n unroll 4 { if i % 2 == 1 && i > 4 { break }; y[t] += i }",
           "for i in t..n step 1000000 { x[t] += x[127 - t]; if i > 2500000 + t * 9000 { break } }",
           "for i in 0..n { x[t] += x[127 - t]; if i > t / 32 { return } }",
           "for i in 0..n { for j in 0..n { y[0 +: 256] += reduce_sum(x[j +: 64]); if j == 2 { return } } }",
           "for i in n - 5..n step 3 { if x[t] == 77 { break }; y[t] += i }",
           "for i in u64(n)..~0 step u64(n) << 32 { if x[t] == 77 { break }; y[t] += 1 }",
           "for i in i8(100)..127 step 20 { if x[t] == 77 { break }; y[t] += i32(i) }",
       }) {
    INFO(body);
    const Graph graph = kernel_with(body);
    check_compiled(graph, inputs_for(graph, "n=2147483647"), 0);
  }
  const Graph graph = kernel_with("for i in 0..4 step n { if x[t] == 77 { break }; y[t] = 1 }");
  CHECK_THROWS_WITH(run_compiled(graph, "sm_90", inputs_for(graph, "n=0")), HEDDLE_CONTAINS("trap"));
}

TEST_CASE("what follows a jump is uniform only if the jump was") {
  const auto refusal = HEDDLE_CONTAINS("must be uniform");
  CHECK_THROWS_WITH(kernel_with("if t == 3 { return }; x[0 +: 8] = 1"), refusal);
  CHECK_THROWS_WITH(kernel_with("for i in 0..n { x[0 +: 8] = 1; if t == 3 { break } }"), refusal);
  CHECK_THROWS_WITH(kernel_with("while n > 0 { if t == 3 { continue }; fence }"), refusal);
  CHECK_THROWS_WITH(kernel_with("for i in 0..n { if t == 3 { return } }; fence"), refusal);
  for (const char* body : {
           "if x[0] == 3 { return }; x[0 +: 8] = 1",
           "for i in 0..n { if t == 3 { break }; y[t] = i }; x[0 +: 8] = 1",
           "for i in 0..n { x[0 +: 8] += 1; if i == 2 { break }; if t == 3 { continue }; y[t] += 1 }",
           "var i = 0; do { i += 1; x[0 +: 8] += 1; if t == 3 { continue }; y[t] += 1 } while i < n",
           "for i in 0..n { independent { if t == i { continue }; y[t] += 1 } }; fence",
       }) {
    INFO(body);
    const Graph graph = kernel_with(body);
    check_compiled(graph, inputs_for(graph, "n=5"), 0);
  }
}

TEST_CASE("an early return is the branch that one would have written") {
  const Graph early = kernel_with("if group.x >= n { return }; y[0 +: 256] = x[0 +: 256]");
  CHECK(to_text(early) == to_text(kernel_with("if group.x < n { y[0 +: 256] = x[0 +: 256] }")));
}

TEST_CASE("a loop with a break keeps its counter for contracts and for private arrays") {
  const Contract contract(kernel_with("for i in 0..n { if x[i] == 0 { break }; y[i] = 1 }"));
  const std::array<Argument, 3> arguments{10, DevicePointer{0x10000}, DevicePointer{0x20000}};
  CHECK(contract.count(Bytes::Written, {.arguments = arguments}) == 40);
  CHECK(contract.count(Bytes::SurelyWritten, {.arguments = arguments}) == 0);

  Graph graph = kernel_with(
      "private a: i32[4]; a[3] = 0; for i in 0..4 { a[i] = x[t + i]; if a[i] < 0 { break } }; y[t] = a[3]");
  lower(graph, Target::named("gfx942"));
  CHECK_THAT(to_text(graph), !HEDDLE_CONTAINS("private"));
}

TEST_CASE("jumps that have nowhere to go are refused") {
  CHECK_THROWS_WITH(kernel_with("if t == 0 { break }"), HEDDLE_CONTAINS("3:13: 'break' belongs in a loop"));
  CHECK_THROWS_WITH(kernel_with("continue"), HEDDLE_CONTAINS("'continue' belongs in a loop"));
  CHECK_THROWS_WITH(kernel_with("loop { continue; exit unless t < n }"), HEDDLE_CONTAINS("loop's head"));
  std::string many;
  for (int i = 0; i < 300; ++i) many += fmt::format("if x[t] == {} {{ return }}\n", i);
  CHECK_THROWS_WITH(kernel_with(many), HEDDLE_CONTAINS("may jump counts as one more"));
}

TEST_CASE("the builder jumps as the text does") {
  Builder k("k");
  const Value n = k.scalar("n", i32);
  const heddle::Array x = k.tensor("x", i32, {256}), y = k.tensor("y", i32, {256});
  k.grid(1).threads(128);
  const Value t = k.thread().x;
  k.for_range(0, n, [&](Value i) {
    k.when(i == t, [&] { k.break_loop(); });
    k.do_while([&] { k.when(t > 9, [&] { k.continue_loop(); }, [&] { k.return_early(); }); },
               [&] { return i < 0; });
    y[t] = x[i];
  });
  const Graph text = kernel_with(
      "for i in 0..n { if i == t { break }; do { if t > 9 { continue } else { return } } while i < 0; y[t] = "
      "x[i] }");
  CHECK(to_text(k.finish()) == to_text(text));
}

}  // namespace
}  // namespace heddle::test
