// Wave operations: their meaning against plain C++, and lower_waves against that meaning.
#include <fmt/format.h>

#include "heddle/compile.hpp"
#include "heddle/serialize.hpp"
#include "heddle/verify.hpp"
#include "passes.hpp"
#include "support/catch.hpp"
#include "support/kernels.hpp"

namespace heddle::test {
namespace {

Graph kernel_with(std::string_view body, std::string_view threads = "100", Type type = i32) {
  return parse(
      fmt::format("kernel k(n: i32, x: {0}[128], y: {0}[128, 8], z: u64[128, 4]) grid(1) threads({1}) {{\n"
                  "let t = thread.y * threads.x + thread.x\n{2}\n}}",
                  name_of(type), threads, body));
}

TEST_CASE("wave operations take in the active lanes, in waves of either size") {
  constexpr int kThreads = 100;
  Graph graph = kernel_with(R"(
    if t % 3 == 1 { return }
    z[t, 0] = u64(lane()); z[t, 1] = u64(lanes()); z[t, 2] = wave_ballot(x[t] % 2 == 0)
    y[t, 0] = wave_sum(x[t]); y[t, 1] = wave_scan_sum(x[t]); y[t, 2] = wave_scan_max(x[t]); y[t, 3] = wave_min(x[t])
    let other = wave_shuffle(x[t], lane() - 3 - lanes())
    if lane() >= 3 { y[t, 4] = other })");
  const Inputs inputs = inputs_for(graph, "n=0");
  const std::vector<int> x = std::get<Array>(inputs.at("x")).as<int>();
  for (const int size : {32, 64}) {
    graph.wave_size = size;
    const Outcome got = run_reference(graph, inputs);
    const std::vector<int> y = got.tensors.at("y").as<int>();
    const std::vector<uint64_t> z = got.tensors.at("z").as<uint64_t>();
    for (int t = 0; t < kThreads; ++t) {
      if (t % 3 == 1) continue;
      uint64_t ballot = 0;
      uint32_t sum = 0, sum_so_far = 0;
      int most_so_far = INT32_MIN, least = INT32_MAX;
      for (int other = 0; other < kThreads; ++other) {
        if (other / size != t / size || other % 3 == 1) continue;
        ballot |= uint64_t{x[other] % 2 == 0} << other % size;
        sum += x[other];
        least = std::min(least, x[other]);
        if (other > t) continue;
        sum_so_far += x[other];
        most_so_far = std::max(most_so_far, x[other]);
      }
      CAPTURE(size, t);
      REQUIRE(std::vector(&z[t * 4], &z[t * 4 + 3]) ==
              std::vector<uint64_t>{uint64_t(t % size), uint64_t(size), ballot});
      REQUIRE(std::vector(&y[t * 8], &y[t * 8 + 4]) ==
              std::vector{int(sum), int(sum_so_far), most_so_far, least});
      if (t % size >= 3) REQUIRE(y[t * 8 + 4] == x[t - 3]);
    }
  }
}

TEST_CASE("lowered wave operations give the reference's bits, in any type and any control flow") {
  constexpr std::string_view kAll = R"(
    y[t, 0] = wave_sum(x[t]); y[t, 1] = wave_scan_sum(x[t]); y[t, 2] = wave_max(x[t]); y[t, 3] = wave_scan_min(x[t])
    y[t, 4] = wave_shuffle(x[t], 63 - clz(wave_ballot(true)))
    z[t, 0] = u64(wave_shuffle(t % 5 == 0, lane())) + wave_ballot(t % 7 == 0))";
  const std::array<std::string_view, 4> shapes = {
      "{}", "if t % 5 != 2 {{ {} }}", "for i in 0..t % 3 {{ {} }}",
      // The barriers take this branch apart.
      "if t % 3 != 0 {{ {0}; z[t, 1] = z[127 - t, 0]; {0}; z[127 - t, 1] += 1 }}"};
  const std::array<std::string_view, 4> threads = {"128", "100", "7", "12, 9"};
  size_t turn = 0;
  for (const Type type : {i8, u16, i32, u64, f16, bf16, f32, f64}) {
    for (const std::string_view shape : shapes) {
      const Graph graph =
          kernel_with(fmt::format(fmt::runtime(shape), kAll), threads[(turn + turn / 4) % 4], type);
      ++turn;
      INFO(to_text(graph));
      const Inputs inputs = inputs_for(graph, "n=0");
      check_compiled(graph, inputs, 0);
      Graph lowered = graph;
      lower_waves(lowered, Target::named("sm_90"));
      verify(lowered);
      check_same_meaning(lowered, graph, inputs, 0);
      check_same_meaning(parse(to_text(graph)), graph, inputs, 0);
      CHECK(to_text(from_yaml(to_yaml(graph))) == to_text(graph));
    }
  }
}

TEST_CASE("a butterfly that is written for any wave size needs no lane addresses") {
  Graph graph = kernel_with(
      "var v = x[t]; var d = lanes() / 2; while d > 0 { v += wave_shuffle(v, lane() ^ d); d /= 2 }; y[t, 0] "
      "= v",
      "128");
  check_compiled(graph, inputs_for(graph, "n=0"), 0);
  lower(graph, Target::named("gfx942"));
  CHECK_THAT(to_text(graph), HEDDLE_CONTAINS(", 32)") && !HEDDLE_CONTAINS("shuffle_index"));
}

TEST_CASE("a shuffle from a lane that is absent or idle gives a value that was never written") {
  for (const char* body :
       {"y[t, 0] = wave_shuffle(x[t], lane() + 1)", "if t != 4 { y[t, 0] = wave_shuffle(x[t], 4) }"}) {
    const Graph graph = kernel_with(body, "100", f64);
    CHECK_THROWS_WITH(run_reference(graph, inputs_for(graph, "n=0")), HEDDLE_CONTAINS("is not active"));
  }
}

TEST_CASE("wave operations refuse tiles, and only the wave size is uniform") {
  CHECK_THROWS_WITH(kernel_with("let v = wave_sum(iota(4))"), HEDDLE_CONTAINS("takes a scalar"));
  CHECK_THROWS_WITH(kernel_with("let v = wave_max(t < n)"), HEDDLE_CONTAINS("not bool"));
  CHECK_THROWS_WITH(kernel_with("x[0 +: 8] = wave_sum(n)"), HEDDLE_CONTAINS("must be uniform"));
  const Graph graph = kernel_with("x[0 +: 8] = lanes()");
  check_compiled(graph, inputs_for(graph, "n=0"), 0);
}

}  // namespace
}  // namespace heddle::test
