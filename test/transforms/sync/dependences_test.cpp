#include "analysis/dependences.hpp"

#include <fmt/format.h>

#include "heddle/text.hpp"
#include "heddle/transforms.hpp"
#include "support/catch.hpp"

namespace heddle::test {
namespace {

struct Found {
  Reach reach = Reach::None;
  Hazard hazard = Hazard::ReadAfterWrite;
  uint32_t trips = 0;
  Verdict verdict;
};

enum class When : uint8_t { SameTrip, LaterTrip };

/// Relates two accesses of a body, which are counted in program order.
Found relation_in(std::string_view body, When when = When::SameTrip, std::array<size_t, 2> pair = {0, 1},
                  Ordering ordering = Ordering::Promised) {
  Graph graph = parse(fmt::format(
      "kernel k(n: i32, x: i32[4096], y: i32[4096]) grid(1) threads(128) {{ let t = thread.x\n{}\n}}", body));
  AccessTrace trace(graph);
  const Access& source = trace.accesses()[pair[0]];
  const Access& sink = trace.accesses()[pair[1]];
  const NodeId loop = when == When::LaterTrip ? trace.loops_around(sink.node).back() : NodeId{};
  const Relation relation =
      Dependences(trace, {.wave_size = 32, .ordering = ordering}).relate(source, sink, loop);
  return {relation.reach, relation.dependence.hazard(), relation.trips, relation.dependence.verdict};
}

Reach reach_in(std::string_view body) { return relation_in(body).reach; }

TEST_CASE("a dependence reaches no thread, one thread, one wave or the workgroup") {
  CHECK(reach_in("x[t] = 1; y[t] = x[t + 128]") == Reach::None);
  CHECK(reach_in("x[t] = 1; y[t] = x[t]") == Reach::Thread);
  CHECK(reach_in("x[t] = 1; y[t] = x[t ^ 31]") == Reach::Wave);
  CHECK(reach_in("x[t] = 1; y[t] = x[t ^ 32]") == Reach::Workgroup);
  CHECK(reach_in("x[t] = 1; y[t] = x[t / 32 * 32 + (t + 1) % 32]") == Reach::Wave);
  CHECK(reach_in("x[t + n] = 1; y[t] = x[t + n]") == Reach::Thread);
  CHECK(reach_in("x[t + n] = 1; y[t] = x[t]") == Reach::Workgroup);
  CHECK(reach_in("if t < 64 { x[t] = 1; y[t] = x[t + 64] }") == Reach::None);
  CHECK(reach_in("if t < 32 { x[t] = 1; y[t] = x[31 - t] }") == Reach::Wave);
  CHECK(reach_in("y[t] = x[t] + x[127 - t]") == Reach::None);
}

TEST_CASE("a dependence has a kind and a witness") {
  CHECK(relation_in("x[t] = 1; y[t] = x[127 - t]").hazard == Hazard::ReadAfterWrite);
  CHECK(relation_in("x[t] = x[127 - t]").hazard == Hazard::WriteAfterRead);
  const Found found = relation_in("x[t] = 1; x[127 - t] = 2");
  CHECK(found.hazard == Hazard::WriteAfterWrite);
  CHECK(found.verdict.evidence == Evidence::Threads);
  CHECK(found.verdict.threads[0] + found.verdict.threads[1] == 127);
}

TEST_CASE("dependences are seen through views") {
  const auto after = [](std::string_view rest) {
    return reach_in(fmt::format("shared s: i32[16, 16]; s[t / 16, t % 16] = 1; {}", rest));
  };
  CHECK(after("view v = reshape(s, 256); y[t] = v[t]") == Reach::Thread);
  CHECK(after("view v = transpose(s); y[t] = v[t % 16, t / 16]") == Reach::Thread);
  CHECK(after("view v = transpose(s); y[t] = v[t / 16, t % 16]") == Reach::Workgroup);
  CHECK(after("view v = s[8 +: 8, 0 +: 16]; y[t] = v[t / 16, t % 16]") == Reach::None);
  CHECK(after("view v = reinterpret(s, u8); y[t] = i32(v[t / 16, t % 16 * 4 + 3])") == Reach::Thread);
  CHECK(after("view v = reinterpret(s, u8); y[t] = i32(v[t / 16, t % 16])") == Reach::Wave);
}

TEST_CASE("the loop distance of a ring is its depth") {
  for (const uint32_t depth : {1U, 2U, 3U, 5U, 8U, 21U}) {
    const std::string body = fmt::format(
        "shared s: i32[{0}, 128]; for i in 0..n {{ s[i % {0}, t] = i; y[t] = s[i % {0}, 127 - t] }}", depth);
    const Found found = relation_in(body, When::LaterTrip, {1, 0});
    CHECK(found.reach == Reach::Workgroup);
    CHECK(found.hazard == Hazard::WriteAfterRead);
    CHECK(found.trips == depth);
  }
  const Found own =
      relation_in("for i in 0..9 step 2 { x[128 * (i + 6) + t] = x[128 * i + t] }", When::LaterTrip, {1, 0});
  CHECK(own.reach == Reach::Thread);
  CHECK(own.trips == 3);
  CHECK(relation_in("for i in 0..9 { x[128 * i + t] += 1 }", When::LaterTrip).reach == Reach::None);
}

TEST_CASE("the ordering says whether atomics and other tensors count") {
  const auto under = [](Ordering ordering, std::string_view body) {
    return relation_in(body, When::SameTrip, {0, 1}, ordering).reach;
  };
  CHECK(under(Ordering::Promised, "atomic_add(x[0], t); atomic_add(x[0], 1)") == Reach::None);
  CHECK(under(Ordering::Promised, "atomic_add(x[0], t); atomic_max(x[0], 1)") == Reach::Workgroup);
  CHECK(under(Ordering::Racing, "atomic_add(x[0], t); atomic_max(x[0], 1)") == Reach::None);
  CHECK(under(Ordering::Racing, "y[t] = x[127 - t]") == Reach::None);
  CHECK(under(Ordering::Visible, "y[t] = x[127 - t]") == Reach::Workgroup);
}

TEST_CASE("buffers that share storage depend on each other by their bytes") {
  Graph graph = parse(R"(kernel k() grid(1) threads(128) {
    shared a: i32[128]; a[thread.x] = 1; shared b: i32[128]; b[thread.x] = 2 })");
  for (const auto& [offset, reach] :
       {std::pair{0U, Reach::Thread}, {256U, Reach::Workgroup}, {512U, Reach::None}}) {
    graph[BufferId{0}].offset = 0;
    graph[BufferId{1}].offset = offset;
    AccessTrace trace(graph);
    CHECK(Dependences(trace, {.wave_size = 32}).relate(trace.accesses()[0], trace.accesses()[1]).reach ==
          reach);
  }
}

}  // namespace
}  // namespace heddle::test
