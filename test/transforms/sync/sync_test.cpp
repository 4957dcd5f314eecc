#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "heddle/verify.hpp"
#include "heddle/views.hpp"
#include "passes.hpp"
#include "support/catch.hpp"
#include "support/kernels.hpp"
#include "sync/insert_sync.hpp"
#include "transforms/sync/deletions.hpp"
#include "transforms/sync/random_kernel.hpp"

namespace heddle::test {
namespace {

constexpr std::array<std::string_view, 2> kTargets{"gfx942", "sm_90"};

/// One workgroup, with `s[t] = x[t]` not yet done.
Graph kernel_with(std::string_view body, std::string_view launch = "threads(128)") {
  return parse(fmt::format(
      "kernel k(n: i32, x: i32[512], y: i32[512]) grid(1) {} {{ let t = thread.x\n{}\n}}", launch, body));
}

struct Synced {
  Graph graph;
  Remarks remarks;

  std::vector<ops::Barrier> barriers() const {
    std::vector<ops::Barrier> found;
    for_each_node(graph, graph.control.body, [&](NodeId id) {
      if (const auto* barrier = graph[id].as<ops::Barrier>()) found.push_back(*barrier);
    });
    return found;
  }
  long count(Scope scope) const { return std::ranges::count(barriers(), scope, &ops::Barrier::scope); }
  long global_count() const { return std::ranges::count(barriers(), true, &ops::Barrier::orders_global); }
  bool says(std::string_view words) const {
    return std::ranges::any_of(
        remarks, [&](const Remark& remark) { return remark.text.find(words) != std::string::npos; });
  }
};

Synced synced(Graph graph, std::string_view target_name = "gfx942", const ProverOptions& options = {}) {
  const Target& target = Target::named(target_name);
  simplify(graph);
  unroll(graph);
  lower_tiles(graph, target);
  simplify(graph);
  place_shared(graph, target);
  Remarks remarks = insert_sync(graph, target, {.prover = options});
  verify(graph);
  return {std::move(graph), std::move(remarks)};
}

/// The reference, which then runs threads freely and looks for races, and both simulators must all compute
/// what lockstep does.
void check_keeps_meaning(const Graph& graph, std::string_view words) {
  const Inputs inputs = inputs_for(graph, words);
  const Outcome want = run_reference(graph, inputs);
  for (const std::string_view target : kTargets) {
    INFO(target << " " << words);
    check_same(run_reference(synced(graph, target).graph, inputs), want);
    check_same(run_compiled(graph, target, inputs), want);
  }
}

/// Checks the meaning for a few `n`, and gives what gfx942 gets.
Synced checked(std::string_view body, std::string_view launch = "threads(128)") {
  INFO(body);
  const Graph graph = kernel_with(body, launch);
  for (const std::string_view words : {"n=0", "n=1", "n=3"}) check_keeps_meaning(graph, words);
  return synced(graph);
}

long workgroup_barriers(std::string_view body) { return checked(body).count(Scope::Workgroup); }

uint64_t executed_barriers(const Graph& graph, std::string_view target, std::string_view words) {
  const auto counters = run_compiled(graph, target, inputs_for(graph, words)).report.counters;
  return counters ? counters->barriers / counters->workgroups : UINT64_MAX;
}

TEST_CASE("each kind of dependence between threads gets a barrier") {
  CHECK(checked("shared s: i32[128]; s[t] = x[t]; y[t] = s[127 - t]").says("read after write on 's'"));
  CHECK(checked("let v = x[127 - t]; x[t] = t; y[t] = v").says("write after read on 'x'"));
  CHECK(checked("x[t] = 1; x[127 - t] = t").says("write after write on 'x'"));
  CHECK(workgroup_barriers("x[t] = x[127 - t]") == 1);
  CHECK(workgroup_barriers("x[0] += 1") == 1);
  CHECK(workgroup_barriers("x[0] = n") == 0);
  CHECK(workgroup_barriers("for i in 0..2 unroll 2 { x[(t + 64 * i) % 128] = t + i }") == 1);
}

TEST_CASE("a remark names the lines, the buffer and two threads") {
  const Synced result = synced(kernel_with("x[t] = 1\nif t == 3 { y[0] = x[100] }"));
  REQUIRE(result.remarks.size() == 1);
  CHECK(result.remarks[0].place.line == 3);
  CHECK(result.remarks[0].text ==
        "workgroup barrier, with global memory: read after write on 'x' (line 3 after line 2); threads 100 "
        "and 3 can collide");
  CHECK(result.graph.sync == Sync::Manual);
}

TEST_CASE("atomics are ordered unless they commute") {
  CHECK(workgroup_barriers("atomic_add(x[0], t); atomic_add(x[t % 4], 1)") == 0);
  CHECK(workgroup_barriers("for i in 0..t { atomic_max(x[i % 4], t) }") == 0);
  CHECK(workgroup_barriers("atomic_add(x[0], t); atomic_max(x[0], 5000)") == 1);
  CHECK(workgroup_barriers("atomic_add(x[t], 1); y[t] = atomic_add(x[127 - t], 1)") == 1);
  CHECK(workgroup_barriers("atomic_exchange(x[t], 1); atomic_exchange(x[127 - t], t)") == 1);
  CHECK(workgroup_barriers("x[t] = 0; atomic_add(x[t / 2], t); y[t] = x[t]") == 2);
}

TEST_CASE("a thread's own accesses get no barrier") {
  const std::string_view body = GENERATE(
      as<std::string_view>{}, "y[t] = y[t] * 2 + x[t]; x[t] += y[t]", "for i in 0..n { y[t] += i }",
      "for i in t..500 step 128 { y[i] += x[i] }", "for i in t..500 step 128 * (n + 1) { y[i] += x[i] }",
      "var i = t; while i < 500 { y[i] += 1; i += 128 }",
      "for i in 0..t % 4 { y[t * 4 + i] = y[t * 4 + 3] + 1 }", "x[2 * t + 1] = x[2 * t] + x[2 * t + 2]",
      "view m = reshape(y, 32, 16); m[t / 16, t % 16] += 1",
      "view m = reshape(y, n + 4, 128); m[t % 4, t / 4] += 1", "y[t ^ n] += 1",
      "let w = n + 4; view m = reshape(y, 64, w); m[t / w, t % w] += 1", "y[t % 2 == 0 ? t : t + 128] += 1",
      "y[i64(t) + i64(n)] += 1", "if t == 0 { for i in 0..n { y[i + 1] += y[i] } }",
      "if t < 64 { y[t] += y[t + 64] }");
  CHECK(checked(body).barriers().empty());
  CHECK(checked("view m = reshape(y, 16, 32); m[thread.y, t] += 1", "threads(24, 5)").barriers().empty());
}

TEST_CASE("trying every thread settles indices that are not linear") {
  CHECK(checked("x[t * t % 128 * 2] = 1; y[t] = x[(t * (t + (n & 3)) % 7) * 2 + 1]").barriers().empty());
  CHECK(checked("y[t * (t + 1) / 2 % 128] += 1").barriers().empty());
  CHECK(checked("y[(t * (t + 1) / 2 + (n & 15)) % 128] += 1").barriers().empty());
  CHECK(workgroup_barriers("y[t * (t + (n & 3)) / 2 % 128] += 1") == 1);
  CHECK(checked("for i in 0..n { independent { y[t] += i } }").barriers().empty());
}

TEST_CASE("a collision that only wrapping brings about gets its barrier") {
  CHECK(workgroup_barriers("y[u8(t * 4)] += 1") == 1);
  CHECK(workgroup_barriers("y[(t << 26) >> 26 & 63] += 1") == 1);
  CHECK(workgroup_barriers("if t % 64 == 0 { y[t * 67108864] += 1 }") == 1);
}

TEST_CASE("divergent branches are split around their barriers") {
  CHECK(workgroup_barriers("if t < 100 { x[t] = t; y[t] = x[99 - t] }") == 1);
  CHECK(workgroup_barriers("if t < 64 { x[t] = t } else { y[t] = x[t - 64] }") == 1);
  CHECK(workgroup_barriers("if t >= 64 { y[t] = x[t - 64] } else { x[t] = t }") == 1);
  // The condition is evaluated once, though the first block changes what it read.
  checked("if x[t] % 2 == 0 { x[t] += 1; y[t] = x[127 - t] } else { y[t] = -x[127 - t] }");
  // Threads outside the branch have no value for `v`, nor for the inner condition.
  checked(R"(if t % 3 != 0 {
    shared s: i32[128]
    var v = x[t]
    if v > 50 { v -= 7 }
    s[t] = v
    if v % 2 == 0 { x[t] = x[127 - t] + s[t] } else { y[t] = x[(t + 64) % 128] + v }
    assert v > 0
  })");
}

TEST_CASE("a ballot in a branch that is split still counts only the branch's threads") {
  const Graph graph =
      kernel_with("if t % 3 == 0 { x[t] = i32(popcount(ballot(t > 5))); y[t] = x[(t + 66) % 126] }",
                  "threads(128) wave(64)");
  const Inputs inputs = inputs_for(graph, "n=0");
  check_same(run_reference(synced(graph).graph, inputs), run_reference(graph, inputs));
}

TEST_CASE("divergent loops go on until their last thread has left") {
  CHECK(checked("for i in 0..t % 5 { x[t] += x[(t + 67) % 128] }").says("votes"));
  CHECK(checked("var k = x[t] % 4; while k > 0 { y[t] += y[127 - t]; k -= 1 }").says("votes"));
  checked("var k = t % 3; do { y[t] += y[127 - t] + k; k -= 1 } while k > 0");
  checked("if t > 9 { while x[127 - t] < 120 && x[t] < 200 { x[t] += 40 } }");
  checked("for i in 0..n { for j in t % 4..3 { for k in 0..j + t % 2 { x[t] += x[127 - t] ^ k } } }");
  checked("for i in 2147483647 - t % 7..2147483647 step 3 { x[t] += x[127 - t] + (i & 7) }");
  checked("for i in u8(t + 127)..u8(255) step u8(100) { x[t] += x[127 - t] + i32(i) }");
  for (const std::string_view launch : {"threads(20)", "threads(10, 4)", "threads(100)"}) {
    checked("let f = thread.y * threads.x + t; for i in 0..f % 3 { x[f] += x[(f + 1) % 20] }", launch);
  }
}

TEST_CASE("a kernel with votes and guards can be printed and compiled again") {
  const Graph graph = kernel_with(R"(if t % 3 != 0 {
    shared s: i32[128]
    s[t] = x[t]
    for i in 0..s[t] % 4 { if x[t] % 2 == 0 { x[t] += x[127 - t] } else { y[t] += x[t ^ 64] } }
  })");
  const Inputs inputs = inputs_for(graph, "n=0");
  const Graph again = parse(to_text(synced(graph).graph));
  check_same(run_compiled(again, "gfx942", inputs), run_reference(graph, inputs));
}

TEST_CASE("a short loop that all threads can count needs no vote under a divergent branch") {
  checked("if t < n - 3 { for i in 0..2000000000 + n { x[t] += x[127 - t] } }");
  CHECK_FALSE(
      checked("if t < 100 { for i in 0..n & 7 { for j in 0..i { x[t] += x[99 - t] } } }").says("votes"));
  CHECK(checked("if t < 100 { for i in 0..y[0] % 4 { x[t] += x[99 - t] } }").says("votes"));
}

TEST_CASE("a barrier inside a loop or a branch that may not run does not count") {
  CHECK(workgroup_barriers("x[t] = t; for i in 0..n { y[t] += y[127 - t] }; y[t + 128] = x[127 - t]") == 3);
  CHECK(workgroup_barriers("x[t] = t; for i in 0..2 { y[t] += y[127 - t] }; y[t + 128] = x[127 - t]") == 2);
  CHECK(workgroup_barriers("x[t] = t; if n > 1 { y[t] += y[127 - t] }; y[t + 128] = x[127 - t]") == 2);
  CHECK(workgroup_barriers("if n > 1 { x[t] = t } else { y[t] = x[127 - t] }") == 0);
}

TEST_CASE("one barrier a trip serves a ring of buffers") {
  CHECK(workgroup_barriers(R"(shared s: i32[2, 128]
    for i in 0..n { s[i % 2, t] = x[t] + i; y[t] += s[i % 2, 127 - t] })") == 1);
  // The barrier that the loop carries also lies between the store to `a` and its read.
  CHECK(workgroup_barriers(R"(shared a: i32[2, 128]; shared b: i32[4, 128]
    b[0, t] = t
    for i in 0..n {
      a[i % 2, t] = x[t] + i
      y[t] += b[i % 4, 127 - t]
      y[t] += a[i % 2, 127 - t]
      b[(i + 1) % 4, t] = y[t]
    })") == 1);
}

/// The barriers that one workgroup executes for n = 0, 1, 2 and 3.
std::vector<uint64_t> executed_for_each_n(std::string_view body) {
  INFO(body);
  const Graph graph = kernel_with(body);
  std::vector<uint64_t> counts;
  for (const std::string_view words : {"n=0", "n=1", "n=2", "n=3"}) {
    check_keeps_meaning(graph, words);
    counts.push_back(executed_barriers(graph, "gfx942", words));
  }
  return counts;
}

TEST_CASE("a barrier runs only in launches that make both its accesses") {
  using Counts = std::vector<uint64_t>;
  CHECK(executed_for_each_n("x[t] = t; if n > 1 { y[t] = x[127 - t] }") == Counts{0, 0, 1, 1});
  CHECK(executed_for_each_n("if n > 1 { x[t] = t }; y[t] = x[127 - t]") == Counts{0, 0, 1, 1});
  CHECK(executed_for_each_n("if x[0] > 0 || n > 0 { y[t] = t }; if n == 2 { y[t + 128] = y[127 - t] }") ==
        Counts{0, 0, 1, 0});
  CHECK(executed_for_each_n("x[t] = t; for i in 0..n & 3 { y[t] += x[127 - t] }") == Counts{0, 1, 1, 1});
  CHECK(executed_for_each_n("for i in 0..n & 3 { x[t] += x[127 - t] }") == Counts{0, 1, 3, 5});
  CHECK(executed_for_each_n("if t < 100 && n == 1 { x[t] = x[99 - t] }") == Counts{0, 1, 0, 0});
  CHECK(executed_for_each_n("if t < 100 { if n == 1 { x[t] = t } }; y[t] = x[127 - t]") ==
        Counts{0, 1, 0, 0});
  CHECK(executed_for_each_n("x[t] = t; if n > 1 { y[t] += y[127 - t] }; y[t + 128] = x[127 - t]") ==
        Counts{1, 1, 1, 1});
  CHECK(executed_for_each_n("for i in 0..n + 4 { if i == 2 { x[t] = i }; y[t] += x[127 - t] }") ==
        Counts{2, 2, 2, 2});
  CHECK(checked("if n > 1 { x[t] = t }\ny[t] = x[127 - t]")
            .says("only if line 2 has run since the last barrier"));
  CHECK_FALSE(checked("for i in 0..n { x[t] += x[127 - t] }; y[t] = x[127 - t]").says("only if"));
}

TEST_CASE("a barrier runs only for arguments with which its accesses meet") {
  using Counts = std::vector<uint64_t>;
  const std::string_view rows = "view m = reshape(x, 4, 128); m[1, t] = t; y[t] = m[n & 3, 127 - t]";
  CHECK(executed_for_each_n(rows) == Counts{0, 1, 0, 0});
  CHECK(checked(rows).says("only if a uniform test allows the collision"));
  // With n = 1 the threads of a wave still meet.
  const std::string_view pairs = "x[t] = t; y[t] = x[t ^ ((n & 3) * 32)]";
  CHECK(executed_for_each_n(pairs) == Counts{0, 0, 1, 1});
  CHECK(checked(pairs).count(Scope::Wave) == 1);
  // In `rows` only different waves meet, and such threads must not be given as a wave barrier's reason.
  for (const Remark& remark : checked(rows).remarks)
    CHECK(remark.text.starts_with("wave") == remark.text.ends_with("unproven"));
}

TEST_CASE("a barrier's condition holds for all of a tile's accesses, not only for its first") {
  // The barrier for `y` is in doubt, and serves the tile too. An odd `n` takes the tile's narrow stores.
  const std::string_view body = GENERATE(
      as<std::string_view>{}, "if n < 3 { x[n +: 256] = iota(256) }; y[127 - t] = 1; y[t + 128] = x[127 - t]",
      "var v = 0; if n < 5 { v = x[127 - t] }; y[127 - t] = v; x[n +: 256] = iota(256)",
      R"(view v = x[0 +: 256]; if n < 3 { independent { if n > 1 { v[t + 128] = 1 }; v[t] = t } }
         y[127 - t] = 1; y[t + 128] = x[127 - t])");
  CHECK(checked(fmt::format("if n == 7 {{ y[t] = 3 }}; {}", body)).says("only if"));
}

TEST_CASE("a barrier's condition uses no value that may never have been written") {
  checked("shared s: i32[4]; let v = s[0]; x[t] = t; if t < n - 3 { if v > 0 { y[t] = x[127 - t] } }");
  checked("var v: i32; if n > 3 { v = 1 }; if t < n - 3 { if v > 0 { x[t] = t } }; y[t] = x[127 - t]");
}

TEST_CASE("a ring that a variable indexes needs one barrier a trip") {
  CHECK(workgroup_barriers(R"(shared s: i32[2, 128]; var slot = 0
    for i in 0..n { s[slot, t] = x[t] + i; y[t] += s[slot, 127 - t]; slot = 1 - slot })") == 1);
}

TEST_CASE("a tile that each thread updates in its own elements needs no barrier") {
  CHECK(checked("for i in 0..n * 100 step 128 { y[i +: 128] += 1 }").barriers().empty());
  CHECK(checked("y[n +: 512] = y[n +: 512] * 2").barriers().empty());
  CHECK(checked("for i in 0..n { y[0 +: 512] += i }", "threads(64)").barriers().empty());
  CHECK(checked("view m = reshape(y, 16, 32); m[n +: 16, 0 +: 32] += 1").barriers().empty());
  CHECK(workgroup_barriers("for i in 0..n { y[i +: 128] += 1 }") == 1);
  CHECK(workgroup_barriers("view v = y[0 +: 128]; v[0 +: 128] += v[5]") == 1);
  CHECK(workgroup_barriers("view v = y[0 +: 256]; let a = v[127 - t]; v[0 +: 256] = iota(256); x[t] = a") ==
        1);
}

TEST_CASE("views of one buffer meet in its bytes") {
  const std::string_view start = "shared s: i32[256]; view b = reinterpret(s, u8); s[t] = x[t]\n";
  CHECK(checked(fmt::format("{}y[t] = i32(b[4 * t + 3])", start)).barriers().empty());
  CHECK(workgroup_barriers(fmt::format("{}y[t] = i32(b[t + 256])", start)) == 1);
  CHECK(workgroup_barriers("view a = x[n +: 128]; view b = x[3 +: 128]; a[t] = t; y[t] = b[t]") == 1);
  CHECK(workgroup_barriers("view own = x[t % 64 +: 2]; own[t / 64] += 0") == 1);
  CHECK(workgroup_barriers("for i in 0..n { view v = x[64 * i +: 128]; v[t] += 1 }") == 1);
}

TEST_CASE("threads of one wave need only a wave barrier") {
  const Synced pairs = checked("shared s: i32[128]; s[t] = x[t]; y[t] = s[t ^ 1]");
  CHECK(pairs.count(Scope::Wave) == 1);
  CHECK(pairs.count(Scope::Workgroup) == 0);
  CHECK(pairs.graph.wave_size == 64);
  const Graph halves = kernel_with("x[t] = x[t ^ 32]");
  CHECK(synced(halves, "gfx942").count(Scope::Workgroup) == 0);
  CHECK(synced(halves, "sm_90").count(Scope::Workgroup) == 1);
  // A wave barrier does nothing for a later read from another wave.
  CHECK(workgroup_barriers("x[t] = t; y[t] = x[t ^ 1]; y[t] += x[127 - t]") == 1);
}

TEST_CASE("a barrier orders global memory only where it must") {
  const std::string_view exchange =
      "shared s: i32[128]; s[t] = t; let v = s[127 - t]; s[t] = v; y[t] = s[127 - t]";
  CHECK(checked(exchange).global_count() == 0);
  const Synced both = checked(fmt::format("x[t] = t; {}; y[t] += x[127 - t]", exchange));
  CHECK(both.count(Scope::Workgroup) == 3);
  CHECK(both.global_count() == 1);
}

TEST_CASE("a manual kernel gets barriers only for its staging") {
  const std::string_view manual = "threads(128) sync(manual)";
  CHECK(synced(kernel_with("x[t] = t; y[t] = x[127 - t]", manual)).barriers().empty());
  const Synced tiles =
      checked("x[t] = t; barrier; y[0 +: 128] = x[0 +: 128] + reduce_sum(x[0 +: 128])", manual);
  CHECK(tiles.says("a tile changes hands"));
  CHECK(std::ranges::none_of(tiles.graph.coordinates.buffers, &Buffer::staging));
}

TEST_CASE("a manual kernel's tile may be stored over one that it was computed from") {
  // Two threads load each element, and one stores it.
  for (const std::string_view body : {"y[0 +: 64] += 1", "y[0 +: 64] = x[0 +: 64] + 1"}) {
    INFO(body);
    const Graph graph = kernel_with(body, "threads(128) sync(manual)");
    check_keeps_meaning(graph, "n=0 y=@x");
    CHECK(synced(graph).count(Scope::Workgroup) == 1);
  }
  CHECK(synced(kernel_with("y[0 +: 128] = x[0 +: 128] + y[0 +: 128]", "threads(128) sync(manual)"))
            .barriers()
            .empty());
}

TEST_CASE("tiles must be lowered first") {
  Graph graph = kernel_with("y[0 +: 128] = x[0 +: 128]");
  CHECK_THROWS_WITH(insert_sync(graph, Target::named("gfx942")), HEDDLE_CONTAINS("lower_tiles"));
}

TEST_CASE("Z3 removes a barrier that the quick tests cannot") {
  const Graph graph = kernel_with("if n > 0 { for i in 0..t % 3 { y[i64(t) * i64(n)] += i } }");
  CHECK(synced(graph).barriers().empty());
  check_keeps_meaning(graph, "n=3");
  CHECK(synced(graph, "gfx942", {.solver_steps = 0}).says("unproven"));
}

TEST_CASE("a tile is ordered by its view") {
  CHECK(workgroup_barriers("for i in 0..n * 100 step 128 { y[i +: 128] = iota(128) + i }") == 0);
  CHECK(workgroup_barriers("for i in 0..n { y[i * 64 +: 128] = iota(128) + i }") == 1);
  CHECK(workgroup_barriers("y[0 +: 256] = iota(256); x[t] = y[256 + t]") == 0);
  CHECK(workgroup_barriers("y[0 +: 256] = iota(256); x[t] = y[255 + t]") == 1);
  CHECK(workgroup_barriers("x[1 +: 500] = x[0 +: 500]") == 1);
}

TEST_CASE("pairs that are too many to prove get barriers, and the kernel keeps its meaning") {
  const Graph graph = kernel_with("for i in 0..300 unroll 300 { y[t * 4 + (x[i] & 3)] += i }");
  CHECK(synced(graph).says("unproven"));
  check_keeps_meaning(graph, "n=0");
}

TEST_CASE("thousands of accesses to a thread's own elements stay free of barriers") {
  const Graph graph = parse(R"(kernel k(n: i32, y: i32[n]) grid(1) threads(128) {
    for i in 0..2000 unroll 2000 { y[group.x * 256000 + i * 128 + thread.x] += 1 }
  })");
  CHECK(synced(graph).barriers().empty());
}

TEST_CASE("the examples execute no more barriers than an expert would place") {
  struct Case {
    std::string_view kernel, words;
    uint64_t gfx942, sm_90;
  };
  for (const Case& c : std::initializer_list<Case>{{"saxpy", "n=300 a=2", 0, 0},
                                                   {"fill", "n=3001 value=7", 0, 0},
                                                   {"red_black", "n=300", 0, 0},
                                                   {"laplacian", "d=4 h=5 w=71", 0, 0},
                                                   {"transpose", "m=33 n=70", 1, 1},
                                                   {"tree_sum", "n=700", 2, 3},
                                                   {"scan", "rows=1", 16, 16},
                                                   {"ping_pong", "rings=1 steps=5", 5, 5},
                                                   {"views", "", 1, 1},
                                                   {"histogram", "n=2000", 2, 2},
                                                   {"zero_trips", "n=3", 1, 1},
                                                   {"matvec", "m=140 n=300", 6, 6},
                                                   {"partial_wave", "", 1, 1},
                                                   {"softmax", "m=2 n=781", 2, 2}}) {
    INFO(c.kernel);
    CHECK(executed_barriers(example(c.kernel), "gfx942", c.words) <= c.gfx942);
    CHECK(executed_barriers(example(c.kernel), "sm_90", c.words) <= c.sm_90);
  }
}

TEST_CASE("no example needs Z3, and none has an unproven barrier") {
  for (const ExampleLaunch& launch : example_launches()) {
    INFO(launch.kernel);
    CHECK_FALSE(synced(example(launch.kernel), "sm_90", {.solver_questions = 0}).says("unproven"));
  }
}

TEST_CASE("without any one of its barriers each example races in the reference") {
  const std::vector<ExampleLaunch> launches = launches_for_races();
  for (const std::string& name : example_names()) {
    // Atomics never race, and a fence has its two barriers whether they are needed or not.
    if (name == "hash_insert" || name == "last_block_sum") continue;
    for (const std::string_view target : kTargets) {
      INFO(name << " " << target);
      const Graph whole = with_barriers(example(name), Target::named(target)).graph;
      for (const NodeId barrier : barriers_in(whole)) {
        INFO("line " << whole[barrier].place.line);
        CHECK(some_launch_races(name, without(whole, barrier), launches));
      }
    }
  }
}

TEST_CASE("without any one of its barriers compiled code races") {
  for (const ExampleLaunch& launch :
       std::initializer_list<ExampleLaunch>{{"scan", "rows=1"},
                                            {"matvec", "m=140 n=300"},
                                            {"histogram", "n=2000"},
                                            {"tree_sum", "n=256"},
                                            {"move", "size=1000 n=256 source=10 target=10"}}) {
    for (const std::string_view target : kTargets) {
      const Graph whole = synced(example(launch.kernel), target).graph;
      const Inputs inputs = inputs_for(whole, launch.words);
      int removed = 0;
      for_each_node(whole, whole.control.body, [&](NodeId id) {
        const auto* barrier = whole[id].as<ops::Barrier>();
        // The lanes of an AMD wave run in step, with or without a wave barrier.
        if (barrier == nullptr || (barrier->scope == Scope::Wave && target == "gfx942")) return;
        INFO(launch.kernel << " " << target << " line " << whole[id].place.line);
        Graph broken = whole;
        broken[id].operation = ops::Independent{};
        CHECK_THROWS_AS(run_compiled(broken, target, inputs), Fault);
        ++removed;
      });
      CHECK(removed > 0);
    }
  }
}

TEST_CASE("random kernels keep their meaning") {
  const char* wanted = std::getenv("HEDDLE_SYNC_KERNELS");
  const uint32_t count = wanted != nullptr ? std::stoul(wanted) : 150;
  for (uint32_t seed = 0; seed < count; ++seed) {
    const std::string text = RandomKernel(seed).text();
    INFO("seed " << seed << "\n" << text);
    CHECK_NOTHROW(check_keeps_meaning(parse(text), fmt::format("n={}", seed % 4)));
  }
}

TEST_CASE("buffers that are never alive together share storage, and are then ordered") {
  const std::string_view body = R"(shared a: i32[10000]; a[t] = x[t]; let v = a[127 - t]
    shared b: i32[10000]; b[t] = v; y[t] = b[t])";
  const Synced result = checked(body);
  CHECK(result.graph[buffer_named(result.graph, "a")].offset ==
        result.graph[buffer_named(result.graph, "b")].offset);
  CHECK(result.says("'b', which shares storage with 'a'"));

  Graph unplaced = kernel_with(body);
  CHECK(insert_sync(unplaced, Target::named("gfx942")).size() == 1);
}

TEST_CASE("small buffers keep storage of their own, which saves a barrier") {
  CHECK(workgroup_barriers("shared a: i32[128]; a[t] = x[t]; let v = a[127 - t]\n"
                           "shared b: i32[128]; b[t] = v; y[t] = b[t]") == 1);
}

TEST_CASE("a buffer lives through a loop that uses it") {
  checked(R"(shared a: i32[6000]; a[t] = x[t]
    for i in 0..n { let v = a[127 - t]; shared b: i32[6000]; b[t] = v + i; y[t] += b[(t + 64) % 128] })");
}

TEST_CASE("placement honours alignment and offsets already given") {
  Graph graph = kernel_with(
      "shared a: u8[3]; shared b: i32[8]; shared c: i32[8]\n"
      "a[0] = 1; b[0] = 2; c[0] = 3; y[t] = i32(a[0]) + b[0] + c[0]");
  const BufferId a = buffer_named(graph, "a"), b = buffer_named(graph, "b"), c = buffer_named(graph, "c");
  graph[b].offset = 16;
  graph[c].alignment = 128;
  place_shared(graph, Target::named("gfx942"));
  CHECK(graph[a].offset == 0);
  CHECK(graph[b].offset == 16);
  CHECK(graph[c].offset == 128);
}

TEST_CASE("a kernel with too much shared memory is refused at the buffer that does not fit") {
  const std::string_view together =
      "shared a: i32[9000]\nshared b: i32[9000]\na[t] = t; b[t] = t; y[t] = a[0] + b[0]";
  try {
    synced(kernel_with(together));
    FAIL("it was accepted");
  } catch (const Error& error) {
    CHECK(error.location().line == 3);
    CHECK_THAT(error.message(), HEDDLE_CONTAINS("shared buffer 'b' of 36000 bytes") &&
                                    HEDDLE_CONTAINS("72000") && HEDDLE_CONTAINS("65536"));
  }
  // Nothing would order the handing over of storage in a manual kernel.
  const std::string_view in_turn =
      "shared a: i32[9000]; a[t] = t; let v = a[t]; shared b: i32[9000]; b[t] = v; y[t] = b[t]";
  CHECK_NOTHROW(synced(kernel_with(in_turn)));
  CHECK_THROWS_WITH(synced(kernel_with(in_turn, "threads(128) sync(manual)")), HEDDLE_CONTAINS("shared"));
  CHECK_THROWS_WITH(
      synced(kernel_with(
          "shared s: i32[16384]; s[t] = t; for i in 0..t % 3 { s[t] += s[127 - t] }; y[t] = s[t]")),
      HEDDLE_CONTAINS("divergent loop"));
}

}  // namespace
}  // namespace heddle::test
