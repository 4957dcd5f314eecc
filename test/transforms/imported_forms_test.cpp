// The transforms and the analyses on the forms of imported code.
#include <fmt/format.h>

#include <algorithm>

#include "analysis/dependences.hpp"
#include "dead_nodes.hpp"
#include "heddle/arguments.hpp"
#include "heddle/verify.hpp"
#include "passes.hpp"
#include "support/catch.hpp"
#include "support/kernels.hpp"

namespace heddle::test {
namespace {

Graph foreign(std::string_view body, std::string_view threads = "256") {
  return parse(fmt::format(R"(kernel k(x: u8[?] at(0), y: u8[?] at(8), n: i32 at(16))
    foreign(most_threads(256), parameter("all", ".align 8 .b8", 0, 20, array)) threads({}) wave(32) {{
    let t = thread.x; {}
  }})",
                           threads, body));
}

Graph lockstep(std::string_view body) {
  return parse(
      fmt::format("kernel k(x: i32[64], y: i32[64]) grid(1) threads(64) {{ let t = thread.x\n{}\n}}", body));
}

template <class Kind>
int count(const Graph& graph) {
  int found = 0;
  for_each_node(graph, graph.control.body, [&](NodeId id) { found += graph[id].as<Kind>() != nullptr; });
  return found;
}

std::optional<uint32_t> offset_of(const Graph& graph, std::string_view buffer) {
  return std::ranges::find(graph.coordinates.buffers, buffer, &Buffer::name)->offset;
}

/// Of the first two accesses.
Answer overlap(std::string_view body, std::string_view threads = "256",
               Between between = Between::DifferentThreads, bool strict = false) {
  Graph graph = foreign(body, threads);
  AccessTrace trace(graph);
  return Prover(trace, {.strict_witnesses = strict})
      .can_overlap(trace.accesses()[0], trace.accesses()[1], {between, 32}, Effort::Quick)
      .answer;
}

TEST_CASE("what has an effect stays, though nothing uses its value") {
  Graph graph = foreign(R"(
    shared kept: u8[4]; private dropped: u8[4]
    let a = load(x[0], i32); let b = load(x[4], i32) volatile; let c = ballot(t < 3)
    let d = opaque("brev.b32 $0, $1", address(dropped)) gives(u32)
    let e = opaque("ld.shared.u32 $0, [$1]", address(kept) + 4) gives(u32) reads
    thread_fence(workgroup))");
  remove_dead_nodes(graph);
  verify(graph);
  CHECK(std::array{count<ops::Load>(graph), count<ops::Ballot>(graph), count<ops::Opaque>(graph),
                   count<ops::Declare>(graph), count<ops::Fence>(graph)} == std::array{1, 0, 1, 1, 1});
}

TEST_CASE("a loop whose lanes vote and part is not unrolled") {
  const Graph original = parse(R"(kernel k(y: u32[32]) grid(1) threads(32) wave(32) {
    var sum: u32 = 0
    for i in 0..thread.x % 7 unroll 4 { sum += ballot(true) }
    y[thread.x] = sum })");
  Graph graph = original;
  unroll(graph);
  check_same_meaning(graph, original, inputs_for(original));
}

TEST_CASE("a foreign kernel's buffers are packed by their own alignment") {
  Graph graph = foreign(
      "shared a: u8[12] align(4); shared b: u8[8] align(4); shared d: u8[?]; private p: u8[6] align(2); "
      "private q: u8[4] align(4)");
  place_shared(graph, Target::named("sm_90"));
  verify(graph);
  CHECK(std::array{offset_of(graph, "a"), offset_of(graph, "b"), offset_of(graph, "d"), offset_of(graph, "p"),
                   offset_of(graph, "q")} ==
        std::array<std::optional<uint32_t>, 5>{0, 12, std::nullopt, 0, 8});
}

TEST_CASE("private buffers take turns, unless an address is taken") {
  for (const bool escapes : {false, true}) {
    const Graph original =
        lockstep(fmt::format("private a: i32[8]; a[t % 8] = t; y[t] = a[t % 8] + {}\n"
                             "private b: i32[8]; b[t % 8] = 2; x[t] = b[t % 8]",
                             escapes ? "i32(address(a) == 1)" : "0"));
    Graph graph = original;
    place_shared(graph, Target::named("gfx942"));
    CHECK((offset_of(graph, "a") != offset_of(graph, "b")) == escapes);
    check_same_meaning(graph, original, inputs_for(original));
  }
  Graph huge = lockstep("private a: i32[200000]; a[t] = t");
  CHECK_THROWS_WITH(place_shared(huge, Target::named("sm_90")), HEDDLE_CONTAINS("private memory"));
}

TEST_CASE("a private array with constant indices becomes variables") {
  const Graph original = lockstep(R"(private a: i32[2, 2]; private b: i32[4]
    for i in 0..3 { if i == 0 { a[1, 0] = t } else { a[1, 0] += x[i]; y[t] = a[1, 0] } }
    b[t % 4] = 5; x[t] = b[t % 4])");
  Graph graph = original;
  promote_private(graph);
  verify(graph);
  CHECK(count<ops::Declare>(graph) == 1);
  check_same_meaning(graph, original, inputs_for(original));

  const Graph unrolled =
      lockstep("private a: i32[4]; for i in 0..4 unroll 4 { a[i] = x[i] * t }; y[t] = a[3] - a[1]");
  check_compiled(unrolled, inputs_for(unrolled));
}

TEST_CASE("a pointer that only escapes is still read") {
  Graph graph = foreign(R"(opaque("prefetch.global.L2 [$0]", address(y)) reads)");
  CHECK(ArgumentTrace(graph).with_use(ArgumentUse::Device) == std::vector{ParameterId{1}});
}

TEST_CASE("the tracer lists opaque effects, and gives atomics their own size") {
  Graph graph = foreign(
      R"(atomic_add(x[0], u64(1)); opaque("nanosleep.u32 1") pinned; opaque("cp.async.wait_all") writes_shared; shared s: u8[4])");
  const AccessTrace trace(graph);
  CHECK((trace.accesses()[0].size == 8 && !trace.accesses()[0].is_plain()));
  REQUIRE(trace.opaque_effects().size() == 1);
  CHECK(may_write(graph, graph[trace.opaque_effects()[0]], BufferId{2}));
  CHECK_FALSE(may_write(graph, graph[trace.opaque_effects()[0]], BufferId{0}));
}

TEST_CASE("the prover follows addresses as nvcc writes them") {
  const std::string own = "let i = group.x * threads.x + t; store(x[i64(i) * 4], f32(1)); ";
  CHECK(overlap(own + "let v = load(x[(u64(i64(i)) << 2)], f32)") == Answer::No);
  CHECK(overlap(own + "let v = load(x[(i64(i) << 32) >> 30], f32)") == Answer::No);
  CHECK(overlap(own + "let v = load(x[i64(i) * 4 + 4], f32)") == Answer::Yes);
  CHECK(overlap(own + "let v = load(y[i64(i) * 4], f32)") == Answer::Unknown);
  // No index is outside a pointer, and a thread's is below the workgroup's size.
  CHECK(overlap("x[t - 300] = 1; x[t - 299] = 2") == Answer::Yes);
  CHECK(overlap("x[t] = 1; x[t + threads.x] = 2") == Answer::No);
}

TEST_CASE("the prover allows for every workgroup that a launch may choose") {
  CHECK(overlap("x[t] = 1; x[t] = 2", "256, 256") == Answer::Yes);
  CHECK(overlap("x[t + 256 * thread.y] = 1; x[t + 256 * thread.y] = 2", "256, 256") == Answer::No);
  CHECK(overlap("if thread.y == 200 { x[(t * t) & 1] = 1; x[0] = 2 }", "256, 256") != Answer::No);
  CHECK(overlap("x[t] = 1; x[t ^ 1] = 2", "256", Between::DifferentWaves) == Answer::No);
  CHECK(overlap("x[t + 256 * thread.y] = 1; x[(t ^ 1) + 256 * thread.y] = 2", "256, 256",
                Between::DifferentWaves) == Answer::Unknown);
}

TEST_CASE("the prover knows which spaces meet") {
  const std::string memory =
      "shared s: u8[256]; shared d: u8[?]; shared e: u8[?]; shared all: u8[*]; private p: u8[4]; ";
  CHECK(overlap(memory + "s[t] = 1; d[0] = 2") == Answer::No);
  CHECK(overlap(memory + "d[t] = 1; e[t] = 2") == Answer::No);
  CHECK(overlap(memory + "d[t] = 1; e[t + 1] = 2") == Answer::Yes);
  CHECK(overlap(memory + "s[t] = 1; all[i32(address(s)) + t] = 2") == Answer::No);
  CHECK(overlap(memory + "s[t] = 1; all[n] = 2") == Answer::Unknown);
  CHECK(overlap(memory + "p[0] = 1; p[0] = 2") == Answer::No);
}

TEST_CASE("no witness rests on what the prover cannot see into") {
  const auto strictly = [](std::string_view body) {
    return overlap(body, "256", Between::DifferentThreads, true);
  };
  CHECK(overlap(R"(let i = opaque("brev.b32 $0, $1", t) gives(i32); x[i] = 1; x[i] = 2)") == Answer::Unknown);
  CHECK(strictly("var i = t; i *= 3; let j = i; x[j] = 1; x[j] = 2") == Answer::Unknown);
  CHECK(strictly("x[t * n] = 1; x[t * n] = 2") == Answer::Unknown);
  CHECK(
      strictly("for i in t..999 step threads.x { x[i] = 1 }; for i in t..999 step threads.x { x[i] = 2 }") ==
      Answer::Unknown);
  CHECK(strictly("for i in t..999 step threads.x { x[i] = 1 }; x[0] = 2") == Answer::Yes);
}

TEST_CASE("ordered accesses do not race with each other") {
  Graph graph =
      foreign("store(x[0], 1) volatile; let a = load(x[0], u8) acquire; atomic_add(x[0], 1); let b = x[0]");
  AccessTrace trace(graph);
  Dependences races(trace, {.ordering = Ordering::Racing});
  const std::span<const Access> accesses = trace.accesses();
  CHECK_FALSE(races.may_conflict(accesses[0], accesses[1]));
  CHECK_FALSE(races.may_conflict(accesses[1], accesses[2]));
  CHECK(races.may_conflict(accesses[0], accesses[3]));
  CHECK(Dependences(trace, {.ordering = Ordering::Visible}).may_conflict(accesses[0], accesses[1]));
}

}  // namespace
}  // namespace heddle::test
