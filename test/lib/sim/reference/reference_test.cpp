// What the reference computes, and each fault that it reports beside its nearest twin that is allowed.
#include "sim/reference/reference.hpp"

#include <fmt/format.h>

#include <numeric>
#include <random>

#include "heddle/compile.hpp"
#include "heddle/views.hpp"
#include "support/catch.hpp"
#include "support/kernels.hpp"

using namespace heddle;
using namespace heddle::test;

namespace {

constexpr int kLength = 256;

/// The body is on line 3.
Graph kernel(std::string_view body, std::string_view launch = "grid(1) threads(128)") {
  return parse(fmt::format("kernel k(n: i32, x: i32[256], y: i32[256]) {} {{\n"
                           "let t = thread.x; shared s: i32[128]\n{}\n}}",
                           launch, body),
               {.file = "k.hed"});
}

std::vector<int> counting() {
  std::vector<int> numbers(kLength);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

/// Runs with x = 0, 1, ... and y = 0.
Outcome run(const Graph& graph, std::string_view words = "") {
  Inputs given = {{"x", Array::of(counting())}};
  if (words.empty()) given["y"] = Array::of(std::vector<int>(kLength));
  const Device device = Device::reference({.step_limit = 100'000});
  return runtime::run(device, device.load(graph), inputs_for(graph, fmt::format("n=1 {}", words), given));
}

void check_y(std::string_view body, int (*want)(int), int count = 128) {
  INFO(body);
  std::vector<int> wanted(kLength);
  for (int i = 0; i < count; ++i) wanted[i] = want(i);
  CHECK(run(kernel(body)).tensors.at("y").as<int>() == wanted);
}

std::string fault_of(const Graph& graph, std::string_view words = "") {
  try {
    run(graph, words);
  } catch (const Fault& fault) {
    return fault.what();
  }
  return "";
}

struct Twins {
  const char* wrong;
  const char* report;
  const char* right;
};

void check_twins(const std::vector<Twins>& cases, std::string_view launch = "grid(1) threads(128)",
                 std::string_view words = "") {
  for (const auto& [wrong, report, right] : cases) {
    INFO(wrong);
    CHECK_THAT(fault_of(kernel(wrong, launch), words),
               HEDDLE_CONTAINS("k.hed:3:") && HEDDLE_CONTAINS("thread (") && HEDDLE_CONTAINS(report));
    CHECK(fault_of(kernel(right, launch), words) == std::string());
  }
}

/// A view of x, and for each of its elements the place in x, or -1 for one that is outside.
struct ModelView {
  std::string text = "reshape(x, 16, 16)";
  int rows = 16, columns = 16;
  std::vector<int> places = counting();

  int at(int i, int j) const {
    return i < 0 || i >= rows || j < 0 || j >= columns ? -1 : places[i * columns + j];
  }
  ModelView derive(std::string new_text, int new_rows, int new_columns, auto place) const {
    ModelView view{std::move(new_text), new_rows, new_columns, {}};
    for (int i = 0; i < new_rows * new_columns; ++i)
      view.places.push_back(place(i / new_columns, i % new_columns));
    return view;
  }
};

ModelView random_view(std::mt19937& random) {
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  ModelView view;
  for (int depth = 0; depth < 4; ++depth) {
    if (below(3) == 0) {
      view = view.derive("transpose(" + view.text + ")", view.columns, view.rows,
                         [&](int i, int j) { return view.at(j, i); });
      continue;
    }
    const int top = below(5) - 2, left = below(5) - 2, rows = 6 + below(10), columns = 6 + below(10);
    // n is 1, so the starts are not known until the launch.
    view = view.derive(fmt::format("{}[n * {} +: {}, n * {} +: {}]", view.text, top, rows, left, columns),
                       rows, columns, [&](int i, int j) { return view.at(top + i, left + j); });
  }
  return view;
}

}  // namespace

TEST_CASE("a workgroup runs in lockstep") {
  check_y("y[0] += 1", [](int) { return 1; }, 1);
  check_y("y[t] = t; y[t] = y[127 - t]", [](int t) { return 127 - t; });
  check_y("if t >= 64 { s[t - 64] = t } else { y[t] = s[t] }", [](int t) { return t + 64; }, 64);
  check_y("s[t] = 0; for i in 0..t { s[i] += 1 }; y[t] = s[t]", [](int t) { return t < 127 ? 1 : 0; });
  check_y("y[1 + t] = atomic_add(y[0], 2) * 0 + 256", [](int) { return 256; }, 129);
  check_y("var v = t; var c = 0; while v > 0 { v /= 2; c += 1 }; y[t] = c",
          [](int t) { return static_cast<int>(std::bit_width(static_cast<unsigned>(t))); });
}

TEST_CASE("a remembered expression follows its values and the active threads") {
  check_y("if t < 9 { y[t] = t * t } else { y[t] = t * t + 1 }; y[t] += t * t",
          [](int t) { return 2 * t * t + (t < 9 ? 0 : 1); });
  check_y("for i in 0..4 { if t % 4 == i { y[t] = t * 3 + x[i] * x[t] } }",
          [](int t) { return t * 3 + t % 4 * t; });
  check_y("for i in 0..t % 3 { y[t] += t * 5 }; y[t] += t * 5", [](int t) { return (t % 3 + 1) * t * 5; });

  std::string doubling = "let v0 = x[t]";
  for (int i = 0; i < 200; ++i) doubling += fmt::format("; let v{} = max(v{}, v{} - n)", i + 1, i, i);
  check_y(doubling + "; y[t] = v200", [](int t) { return t; });
}

TEST_CASE("a loop's counter never wraps") {
  check_y("for i in 2147483640..2147483647 step 5 { y[t] += 1 }", [](int) { return 2; });
  check_y("for i in u8(t)..u8(255) step u8(100) { y[t] += 1 }", [](int t) { return t < 55 ? 3 : 2; });
  check_y("for i in i8(-128)..i8(127) step i8(t / 2 + 64) { y[t] += 1 }",
          [](int t) { return (254 + t / 2 + 64) / (t / 2 + 64); });
  check_y("var e = 3; for i in 0..e { e += 1; y[t] += 1 }", [](int) { return 3; });
}

TEST_CASE("tiles broadcast, reduce and multiply") {
  check_y("y[0 +: 8] = x[252 +: 8] + 1", [](int i) { return i < 4 ? 253 + i : 1; }, 8);
  check_y("y[-3 +: 8] = iota(8)", [](int i) { return i + 3; }, 5);
  check_y(
      "y[0 +: 15] = reshape(transpose(reshape(iota(3), 3, 1) * 10 + iota(5)), 15)",
      [](int i) { return i % 3 * 10 + i / 3; }, 15);
  check_y(
      "y[0 +: 8] = reshape(reduce_sum(reshape(x[0 +: 24], 2, 3, 4), 1), 8)",
      [](int i) { return 3 * (i / 4 * 12 + i % 4) + 12; }, 8);
  check_y("y[t] = i32(reduce_sum(f16(iota(2049) == 0 ? 2048 : 1)))", [](int) { return 4096; });
  check_y("y[t] = i32(reduce_sum(bf16(iota(3) == 0 ? 256 : 1)))", [](int) { return 258; });
  for (const char* type : {"i8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64"}) {
    check_y(
        fmt::format("let a = {0}(reshape(x[0 +: 15], 5, 3) - 4); let b = {0}(reshape(x[0 +: 33], 3, 11))\n"
                    "y[0 +: 55] = reshape(i32(a @ b), 55)",
                    type),
        [](int i) {
          int sum = 0;
          for (int k = 0; k < 3; ++k) sum += (i / 11 * 3 + k - 4) * (k * 11 + i % 11);
          return sum;
        },
        55);
  }
}

TEST_CASE("an element of a view of views is inside only if it is inside each") {
  std::mt19937 random(1);
  for (int round = 0; round < 40; ++round) {
    const ModelView view = random_view(random);
    const std::string declared = "x[0 +: 256] += 1; view v = " + view.text;
    INFO(declared);
    const int count = view.rows * view.columns;
    const Graph tile = kernel(fmt::format("{}; y[0 +: {}] = reshape(v[0 +: {}, 0 +: {}], {})", declared,
                                          count, view.rows, view.columns, count));
    std::vector<int> want(kLength);
    for (int i = 0; i < count; ++i) want[i] = view.places[i] + 1;
    CHECK(run(tile).tensors.at("y").as<int>() == want);

    // The compiler's own walk must agree.
    Graph lowered = tile;
    lower(lowered, Target::named("sm_90"));
    CHECK(run(lowered).tensors.at("y").as<int>() == want);

    const int i = static_cast<int>(random() % count);
    const Graph one =
        kernel(fmt::format("{}; y[t] = v[{}, {}]", declared, i / view.columns, i % view.columns));
    CHECK(fault_of(one).empty() == (view.places[i] >= 0));
  }
  check_y("view b = reinterpret(x, u8); view h = reinterpret(b[2 +: 1000], u16); y[t] = i32(h[2 * t + 1])",
          [](int t) { return t + 1; });
}

TEST_CASE("an index must be inside, and an access aligned") {
  check_twins({
      {"y[t] = x[t + 129]", "thread (127, 0, 0) of workgroup (0, 0, 0) reads x[256] out of bounds",
       "y[t] = x[t + 128]"},
      {"y[t - 1] = 1", "writes y[-1]", "if t > 0 { y[t - 1] = 1 }"},
      {"y[t] = x[u64(t) - 1]", "reads x[-1]", "y[t] = t > 0 && x[u64(t) - 1] > 0 ? 1 : 0"},
      {"y[t] = x[i64(t) + 4294967296]", "x[4294967296]", "y[t] = x[i64(t)]"},
      {"s[t] = 0; atomic_add(s[t + n], 1)", "updates s[128] out", "s[t] = 0; atomic_add(s[t], 1)"},
      {"view v = x[0 +: 100]; y[t] = v[t]", "v[100]", "view v = x[0 +: 128]; y[t] = v[t]"},
      {"view v = x[200 +: 128]; y[t] = v[t]", "x[256] and so outside the extent [256]",
       "view v = x[200 +: 128]; y[t] = v[t % 56]"},
      {"view v = reshape(x, 16, 16); y[t] = v[0, t]", "v[0, 16]",
       "view v = reshape(x, 16, 16); y[t] = v[t / 16, t % 16]"},
      {"view a = x[0 +: 3]; view v = reinterpret(a[0 +: 4], u64); y[t] = i32(v[n])", "a[3] and so outside",
       "view a = x[0 +: 3]; view v = reinterpret(a[0 +: 4], u64); y[t] = i32(v[n - 1])"},
      {"view v = reinterpret(x[n +: 8], u64); y[t] = i32(v[0])", "misaligned",
       "view v = reinterpret(x[2 * n +: 8], u64); y[t] = i32(v[0])"},
      {"let a, b = load(x[n], i32); y[t] = a + b", "misaligned",
       "let a, b = load(x[2 * n], i32); y[t] = a + b"},
      {"view v = y[0 +: 7]; store(v[6 * n], 1, 2)", "they end at v[7]",
       "view v = y[0 +: 8]; store(v[6 * n], 1, 2)"},
      {"store(y[t * 4], 1, 2) when t <= 64", "y[256]", "store(y[t * 4], 1, 2) when t < 64"},
  });
}

TEST_CASE("a value that was never written is reported where it matters") {
  check_twins({
      {"y[t] = s[t] + 1", "stores to y[0] a value that was never written: it comes from s[0]",
       "let unused = s[t] + 1"},
      {"s[t / 2] = 1; y[t] = x[s[t]]", "s[64]", "s[t] = 1; y[t] = x[s[t]]"},
      {"if s[t] > 0 { y[t] = 1 }", "branches on", "s[t] = 1; if s[t] > 0 { y[t] = 1 }"},
      {"for i in 0..s[t] { }", "branches on", "for i in 0..0 { y[t] = s[t] }"},
      {"s[t / 2] = 1; let v = s[t]; y[t] = t <= 64 ? v : 0", "s[64]",
       "s[t / 2] = 1; let v = s[t]; y[t] = t < 64 ? v : 0"},
      {"let v = s[t]; if n > 0 && v > 0 { y[t] = 1 }", "branches on",
       "let v = s[t]; if n < 0 && v > 0 { y[t] = 1 }"},
      {"let v = s[t]; if n < 0 || v > 0 { y[t] = 1 }", "branches on",
       "let v = s[t]; if n > 0 || v > 0 { y[t] = 1 }"},
      {"var v: i32; if t > 0 { v = 1 }; y[t] = v", "the variable v",
       "var v: i32; if t > 0 { v = 1 }; if t > 5 { y[t] = v }"},
      {"for i in 0..2 { shared r: i32[1]; if i == 0 { r[0] = 1 }; y[t] = r[0] }", "r[0]",
       "shared r: i32[1]; for i in 0..2 { if i == 0 { r[0] = 1 }; y[t] = r[0] }"},
      {"atomic_add(s[0], 1)", "updates s[0]", "atomic_exchange(s[0], 1); y[t] = s[0]"},
      {"s[0 +: 5] = 1; y[0] = reduce_sum(s[0 +: 6])", "s[5]",
       "s[0 +: 5] = 1; y[0] = reduce_sum(iota(6) < 5 ? s[0 +: 6] : 0)"},
      {"s[0 +: 4] = 1; y[0 +: 4] = reshape(reshape(s[0 +: 8], 2, 4) @ reshape(x[0 +: 8], 4, 2), 4)", "y[2]",
       "s[0 +: 4] = 1; y[254 +: 4] = reshape(reshape(s[0 +: 8], 2, 4) @ reshape(x[0 +: 8], 4, 2), 4)"},
      {"view h = reinterpret(s, u16); h[0] = 1; y[t] = s[0] >> 16", "s[0]",
       "view h = reinterpret(s, u16); h[0] = 1; y[t] = i32(u16(s[0]))"},
  });
}

TEST_CASE("parameters may overlap in two ways only") {
  check_twins(
      {
          {"y[t] = x[127 - t]", "(through y) writes", "y[t] = x[t] + 1; y[t] += x[t]"},
          {"y[t] = 1; y[t + 128] = x[127 - t]", "race", "y[t] = 1; y[t + 128] = y[127 - t]"},
          {"y[t] = x[0]", "race", "let v = x[0]; y[t + 1] = v"},
          {"y[0 +: 64] = x[1 +: 64]", "race", "y[0 +: 64] = x[0 +: 64] * reduce_max(x[0 +: 64])"},
          {"y[0 +: 64] = 1; y[64 +: 64] = x[0 +: 64]", "race", "y[0 +: 64] = 1; y[64 +: 64] = y[0 +: 64]"},
          {"y[0 +: 32] = x[0 +: 32] * reduce_max(x[0 +: 64])", "race",
           "view a = reshape(x, 16, 16); view b = reshape(y, 16, 16); b[0 +: 16, 0 +: 16] = transpose(a[0 +: "
           "16, 0 +: 16])"},
          {"y[64 +: 64] = x[0 +: 64]; y[0 +: 64] = 1", "race",
           "var a = x[0 +: 64]; for i in 0..n { a += 1 }; y[0 +: 64] = a"},
          {"let a = x[0 +: 64]; if t == 0 { y[0] = 1 }; y[64 +: 64] = a", "race",
           "let a = x[0 +: 64]; y[0 +: 64] = a - a"},
      },
      "grid(1) threads(128)", "y=@x");
}

TEST_CASE("workgroups are not ordered") {
  check_twins(
      {
          {"y[group.x] = y[1 - group.x]", "race with thread", "y[group.x] = y[group.x + 2]"},
          {"y[0] += 1", "workgroup (1, 0, 0)", "y[0] = group.x"},
          {"atomic_add(y[0], 1); x[group.x] = y[0]", "race", "x[group.x] = atomic_add(y[0], 1)"},
          {"y[group.x * 8 +: 8] = y[0 +: 8]", "race", "y[group.x * 8 +: 8] += 1"},
      },
      "grid(2) threads(128)");
}

TEST_CASE("under sync(manual) only barriers order threads") {
  check_twins(
      {
          {"s[t] = t; y[t] = s[127 - t]",
           "reads s[127] in a race with thread (127, 0, 0), which writes it at line 3",
           "s[t] = t; barrier; y[t] = s[127 - t]"},
          {"y[t] = y[t + 1]", "race", "let v = y[t + 1]; barrier; y[t] = v"},
          {"if t == 0 { s[0] = 1 }; y[t] = s[0]", "race", "s[0] = 1; barrier; y[t] = s[0]"},
          {"y[t] = 1; barrier(workgroup, shared); x[t] = y[127 - t]", "race",
           "s[t] = 1; barrier(workgroup, shared); x[t] = s[127 - t]"},
          {"s[t] = t; barrier(wave); y[t] = s[t ^ 32]", "race", "s[t] = t; barrier(wave); y[t] = s[t ^ 31]"},
          {"if t < 100 { barrier }", "barrier that thread (100, 0, 0) does not", "if n > 0 { barrier }"},
          {"for i in 0..t { barrier }", "does not", "for i in t..t + 2 { barrier }"},
          {"if t < 40 { barrier(wave) }", "lane 8", "if t < 64 { barrier(wave) }"},
          {"for i in 0..2 { shared r: i32[128]; r[t] = i; barrier; y[t] = r[127 - t] }", "race",
           "for i in 0..2 { shared r: i32[128]; r[t] = i; barrier; y[t] = r[127 - t]; barrier }"},
          {"shared r: i32[128]; r[t] = t; y[t] = r[127 - t]", "race",
           "shared r: i32[128] staging; r[t] = t; y[t] = r[127 - t]"},
          {"s[0 +: 64] = 1; y[0 +: 64] = s[0 +: 64]", "race",
           "s[0 +: 64] = 1; barrier; y[0 +: 64] += s[0 +: 64]"},
          {"shared a: i32[128] offset(0); a[t] = 1; shared b: i32[128] offset(0); b[127 - t] = 1", "race",
           "shared a: i32[128] offset(0); a[t] = 1; barrier; shared b: i32[128] offset(0); b[127 - t] = 1"},
          {"shared a: i32[128] offset(0); a[t] = 1; shared b: i32[128] offset(0); b[t] = 1; y[t] = a[t]",
           "never written",
           "shared a: i32[128] offset(0); a[t] = 1; shared b: i32[128] offset(512); b[t] = 1; y[t] = a[t]"},
      },
      "grid(1) threads(128) sync(manual) wave(32)");

  // A tile's threads are all in the only wave, or are the only thread.
  check_twins({{"y[0 +: 64] = 1; x[t] = y[t]", "race", "y[0 +: 64] = 1; barrier(wave); x[t] = y[t]"}},
              "grid(1) threads(32) sync(manual) wave(32)");
  CHECK(fault_of(kernel("y[0 +: 64] = y[1 +: 64]", "grid(1) threads(1) sync(manual)")) == std::string());
}

TEST_CASE("independent, steps, assertions and the step limit") {
  check_twins({
      {"independent { s[t] = t; y[t] = s[127 - t] }", "independent",
       "independent { s[t] = t }; independent { y[t] = s[127 - t] }"},
      {"independent { y[t] = y[t + 1] }", "independent", "independent { y[t] = y[t] + y[128] }"},
      {"for i in 5..0 step 127 - t { }",
       "thread (127, 0, 0) of workgroup (0, 0, 0) begins a loop with the step 0",
       "for i in 5..0 step 128 - t { }"},
      {"for i in 0..5 step -n { }", "step -1", "if n < 0 { for i in 0..5 step -n { } }"},
      {"assert t != 77", "thread (77, 0, 0)", "if t < 77 { assert t != 77 }"},
      {"while n > 0 { }", "step limit", "while n < 0 { }"},
      {"for i in 0..n * 1000000000 { }", "step limit", "for i in 0..n * 1000 { }"},
  });
}

TEST_CASE("shuffles move values among the active lanes of a wave") {
  constexpr std::string_view kLaunch = "grid(1) threads(100) wave(64)";
  const auto y = run(kernel("y[t] = shuffle_xor(x[t], 3) * 1000 + shuffle_index(t, 5)", kLaunch))
                     .tensors.at("y")
                     .as<int>();
  for (int t = 0; t < 100; ++t) CHECK(y[t] == (t ^ 3) * 1000 + t / 64 * 64 + 5);
  check_twins(
      {{"y[t] = shuffle_xor(t, 32)", "lane that does not exist",
        "let v = shuffle_xor(t, 32); if t < 68 { y[t] = v }"},
       {"if t < 31 { y[t] = shuffle_xor(t, 1) }", "not active", "if t < 32 { y[t] = shuffle_xor(t, 1) }"}},
      kLaunch);
}

TEST_CASE("every example means the same after each transform") {
  for (const auto& [name, words] : example_launches()) {
    const Graph written = example(name);
    const Inputs inputs = inputs_for(written, words);
    const Outcome want = run_reference(written, inputs);
    for (const char* target : {"gfx942", "sm_90"}) {
      Graph graph = written;
      const auto check = [&](std::string_view step, const Graph& now) {
        INFO(fmt::format("{}{} on {} after {}", name, words, target, step));
        check_same(run_reference(now, inputs), want, runtime::tolerance_for(written));
      };
      lower(graph, Target::named(target), {.verify_each = true, .after_each = check});
    }
  }
}

TEST_CASE("memory that the host never wrote is unwritten, and a wrong count of arguments is an error") {
  const Graph graph = kernel("y[t] = x[t]");
  sim::Memory memory;
  const std::vector<uint64_t> arguments = {1, memory.allocate(4 * kLength), memory.allocate(4 * kLength)};
  CHECK_THROWS_WITH(sim::run_reference(graph, memory, arguments), HEDDLE_CONTAINS("comes from x[0]"));
  memory.write(arguments[1], counting().data(), 4 * 128);
  CHECK(sim::run_reference(graph, memory, arguments).counters.global_load_bytes == 4 * 128);
  CHECK_THROWS_WITH(sim::run_reference(graph, memory, {}), HEDDLE_CONTAINS("takes 3 arguments"));
}

TEST_CASE("ballots and shuffles see only the active lanes") {
  const auto y = [](std::string_view body) {
    return run(kernel(body, "grid(1) threads(40) wave(32)")).tensors.at("y").as<int>();
  };
  const auto votes = y("if t % 2 == 0 { y[t] = i32(ballot(t % 32 < 7)) } else { y[t] = i32(ballot(true)) }");
  CHECK(std::array{votes[0], votes[32], votes[33]} == std::array{0x55, 0x55, 0xAA});
  const auto trips = y("for i in 0..t { y[t] = popcount(i32(ballot(true))) }");
  CHECK(std::array{trips[1], trips[31], trips[37]} == std::array{31, 1, 3});
  const auto moved =
      y("if t < 9 { let a = shuffle_up(t, 2); let b = shuffle_down(t, 3); let c = shuffle_index(t, 8 - t)\n"
        "if t >= 2 && t < 6 { y[t] = a * 100 + b * 10 + c } }");
  CHECK(std::array{moved[2], moved[5]} == std::array{56, 383});
  check_twins({{"y[t] = shuffle_up(t, 1)", "lane that does not exist",
                "let v = shuffle_up(t, 1); if t % 32 > 0 { y[t] = v }"}},
              "grid(1) threads(40) wave(32)");
}

TEST_CASE("compare and swap, and the atomics that count round") {
  check_y("y[t] = atomic_cas(x[0], 2 * (t / 2), 2 * (t / 2) + 2)", [](int t) { return (t + 1) / 2 * 2; });
  check_y("view u = reinterpret(x, u32); y[t] = i32(atomic_inc(u[0], 4))", [](int t) { return t % 5; });
  check_y("view u = reinterpret(x, u32); y[t] = i32(atomic_dec(u[9], 2))",
          [](int t) { return t == 0 ? 9 : 2 - (t - 1) % 3; });
}

TEST_CASE("a private array is each thread's own") {
  check_y("private a: i32[4]; for i in 0..4 { a[i] = t * i }; y[t] = a[3] + a[t % 4]",
          [](int t) { return t * 3 + t * (t % 4); });
  check_twins({{"private a: i32[2]; if t == 0 { a[0] = 1 }; y[t] = a[0]", "never written",
                "private a: i32[2]; a[0] = 1; y[t] = a[0]"},
               {"for i in 0..2 { private a: i32[2]; a[i] = 1; y[t] = a[0] }", "never written",
                "private a: i32[2]; for i in 0..2 { a[i] = 1; y[t] = a[0] }"},
               {"private a: i32[2]; a[t] = 1", "out of bounds", "private a: i32[2]; a[t % 2] = 1"}});
}

TEST_CASE("orders and fences stand between accesses that would race") {
  check_twins(
      {{"if t == 0 { s[0] = 1 }; y[t] = load(s[0], i32) volatile", "in a race",
        "if t == 0 { store(s[0], 1) volatile }; y[t] = load(s[0], i32) volatile"},
       {"if t == 0 { s[0] = 1; store(s[1], 1) relaxed }; if (load(s[1], i32) relaxed) == 1 { y[t] = s[0] }",
        "in a race",
        "if t == 0 { s[0] = 1; store(s[1], 1) release }; if (load(s[1], i32) acquire) == 1 { y[t] = s[0] }"},
       {"if t == 0 { x[0] = 1; atomic_add(x[1], 1) }; atomic_or(x[1], 0); y[t] = x[0]", "in a race",
        "if t == 0 { x[0] = 1; thread_fence(device); atomic_add(x[1], 1) }; atomic_or(x[1], 0); "
        "thread_fence(device); y[t] = x[0]"}},
      "grid(1) threads(128) sync(manual)");
}

TEST_CASE("a foreign kernel runs in the launch that it is given") {
  const auto launch = [](std::string_view body, Dim3 threads = {3, 2, 1}) {
    const Graph graph = parse(
        fmt::format("kernel k(p: u8[?] at(0)) foreign(most_threads(64), parameter(\"p\", \".u64\", 0, 8)) "
                    "threads(64, 64) {{\n"
                    "let t = thread.y * threads.x + thread.x; let at = (group.x * 6 + t) * 4 - 8\n{}\n}}",
                    body),
        {.file = "k.hed"});
    sim::Memory memory;
    std::vector<int> out(12);
    const uint64_t address = memory.allocate(48);
    sim::run_reference(graph, memory, std::array{address + 8},
                       {.grid = Dim3{2, 1, 1}, .threads = threads, .dynamic_shared_bytes = 24});
    memory.read(address, out.data(), 48);
    return out;
  };
  CHECK(
      launch(
          R"(constant c: u8[8] contents("07"); shared s: u8[4] align(4); shared d: u8[?]; shared lds: u8[*]; global all: u8[*]
    private a: u8[4] align(4); private stack: u8[*]
    store(d[t * 4], t); store(stack[address(a)], i32(c[0]) + i32(c[1])); barrier
    store(all[address(p) + u64(at)], load(lds[i32(address(d)) + 20 - t * 4], i32) + load(a[0], i32) * group.x))") ==
      std::vector{5, 4, 3, 2, 1, 0, 12, 11, 10, 9, 8, 7});
  CHECK_THROWS_WITH(launch("shared d: u8[?]; store(d[t * 4 + 4], t)"), HEDDLE_CONTAINS("out of bounds"));
  CHECK_THROWS_WITH(launch("", {64, 2, 1}), HEDDLE_CONTAINS("1 to 64 threads"));
  CHECK_THROWS_WITH(launch("opaque(\"pmevent 1\") pinned"),
                    HEDDLE_CONTAINS("k.hed:3:") && HEDDLE_CONTAINS("'pmevent 1'"));
  CHECK_THROWS_WITH(launch("generic g: u8[*]; g[0] = 1"),
                    HEDDLE_CONTAINS("k.hed:3:") && HEDDLE_CONTAINS("generic"));
}
