// Classes, and how near the ranges come to the truth.
#include <fmt/format.h>

#include "heddle/compile.hpp"
#include "lib/contract/oracle.hpp"
#include "support/catch.hpp"
#include "support/tools.hpp"

namespace heddle::test {
namespace {

constexpr uint64_t kA = uint64_t{0x7F} << 40;
constexpr uint64_t kB = kA + (uint64_t{1} << 36);

DevicePointer at(uint64_t address) { return {address}; }

Graph kernel_with(std::string_view body, std::string_view header = "grid(cdiv(n, 16)) threads(16)") {
  return parse(
      fmt::format("kernel k(n: i32, m: i32, f: f32, x: f32[600], y: f32[600]) {} {{\n"
                  "  let i = group.x * 16 + thread.x\n{}\n}}\n",
                  header, body));
}

Idempotence class_of(std::string_view body, std::string_view header = "grid(cdiv(n, 16)) threads(16)") {
  return Contract(kernel_with(body, header)).idempotence();
}

}  // namespace

TEST_CASE("the examples have their classes") {
  for (const char* name : {"fill", "red_black", "laplacian"})
    CHECK(Contract(example(name)).idempotence() == Idempotence::Idempotent);
  for (const char* name : {"saxpy", "histogram"})
    CHECK(Contract(example(name)).idempotence() == Idempotence::NonIdempotent);
  for (const char* name : {"scale", "move", "jacobi", "spmv", "gemm"})
    CHECK(Contract(example(name)).idempotence() == Idempotence::Conditional);

  const Contract contract = compile(example("saxpy"), Target::named("sm_90")).contract;
  CHECK(contract.reason().text == "it updates y in place");
  CHECK(contract.reason().lines == std::vector<uint32_t>{4});
  CHECK(contract.ranges().back().text == "writes y: 4*n bytes at y, if n >= 1");
  CHECK(Contract().check().cause == LaunchVerdict::Cause::Unbounded);
  CHECK_THROWS_WITH(contract.check(1, 2.0F), HEDDLE_CONTAINS("takes 4 arguments"));
}

TEST_CASE("an update that may not happen leaves a kernel conditional") {
  CHECK(class_of("if i < n { y[i] = 1.0; x[i] += 1.0 }") == Idempotence::NonIdempotent);
  CHECK(class_of("if i < n { y[i] = 1.0 }\nif i < m { x[i] += 1.0 }") == Idempotence::Conditional);
  CHECK(class_of("if i < n { y[i] = f != 0.0 ? y[i] : 1.0 }") == Idempotence::Conditional);
}

TEST_CASE("reading back a write does no harm, if it is sure to have happened") {
  constexpr std::string_view kManual = "grid(cdiv(n, 16)) threads(16) sync(manual)";
  for (const char* body : {
           "if i < n { x[i] = 1.0; x[i] += f }",
           "x[i] = 1.0\nif y[0] > 0.0 || true { x[i] *= f }",
           "for j in 0..m { x[i * m + j] = 1.0 }\nfor j in 0..m { x[i * m + j] /= f }",
           "x[i] = 1.0\ny[i] = x[group.x * 16 + 15 - thread.x]",
           "x[group.x * 16 +: 16] = 1.0\ny[i] = x[group.x * 16 + (thread.x * 5 & 15)]",
       }) {
    INFO(body);
    CHECK(class_of(body) == Idempotence::Idempotent);
  }
  CHECK(class_of("x[i] = 1.0\nbarrier\ny[i] = x[group.x * 16]", kManual) == Idempotence::Idempotent);
  CHECK(class_of("x[i] = 1.0\ny[i] = x[group.x * 16]", kManual) != Idempotence::Idempotent);
  for (const char* body : {
           "if i < m { x[i] = 1.0 }\ny[i] = x[i]",
           "for j in 0..m { x[i] = 1.0 }\ny[i] = x[i]",
           "x[i] = 1.0\ny[i] = x[i + 1]",
           "for j in 0..2 { x[2 * i + j] = 1.0; y[i] = x[2 * i + 1] }",
           "if thread.x % 2 == 0 { x[i] = 1.0 }\ny[i] = x[group.x * 16 + 1]",
       }) {
    INFO(body);
    CHECK(class_of(body) != Idempotence::Idempotent);
  }
}

TEST_CASE("ranges are exact for the usual indices") {
  const std::string body = GENERATE(
      "if i < n { y[i] = x[n - 1 - i] }", "if i >= 3 && i < n - 2 { y[2 * i] = x[3 * i + 1] }",
      "if u32(i - 1) < u32(n - 2) { y[i] = x[i - 1] + x[i + 1] }", "if i < n { y[i * m] = x[i * m + 1] }",
      "if i < n { y[i / 4] = x[i % 4] }", "if i < n / m * m { y[i / m * 9 + i % m] = x[i] }",
      "if i < n && i % 2 == 1 { y[i] = x[i - 1] }", "if i < n && i % 8 < 3 { y[i] = 1.0 }",
      "if i < n { y[i] = x[max(i - 1, 0)] + x[min(i + 1, n - 1)] }",
      "if i < n { y[i] = x[i == n - 1 ? 0 : i + 1] }", "for j in i..n step groups.x * 16 { y[j] = x[j] }",
      "for j in 2..n step m { y[j] = x[j + thread.x % 2] }",
      "if i == 0 { for j in 0..m - 7 { y[j] = x[j] } }",
      "if m > 7 || f == 1.0 { y[i] = x[i] } else { y[0] = 1.0 }",
      "if thread.x == 0 && i < n { y[group.x] = x[i] }",
      "var at = i\nif m > 3 { at = 2 * i }\nif i < n { y[at] = 1.0 }",
      "y[group.x * 32 + (thread.x >> 2 << 3 | thread.x & 3)] = x[i ^ 1]",
      "view v = transpose(reshape(x, 20, 30))\nif i < min(n, 20) { y[i] = v[m, i] }");
  const std::string words = GENERATE("n=37 m=5 f=0", "n=48 m=9 f=2", "n=0 m=1 f=1");
  INFO(body << '\n' << words);
  const Graph graph = kernel_with(body);
  const Trace trace(graph, inputs_for(graph, words));
  CHECK(judge(Contract(graph), trace, trace.addresses_apart()).has_exact_ranges);
}

TEST_CASE("a triangle ends within its matrix") {
  const Graph graph = kernel_with("if i < n { for j in i..n { y[i * n + j] = x[0] } }");
  const Contract contract(graph);
  CHECK(contract.check(20, 0, 0.0F, at(kA + 1600), at(kA)).idempotent);
  CHECK_FALSE(contract.check(20, 0, 0.0F, at(kA + 1596), at(kA)).idempotent);
}

TEST_CASE("an index that wraps is not proven") {
  const Contract contract(parse(R"(kernel k(n: i32, step: i32, x: u8[64]) grid(1) threads(8) {
    if thread.x < n { x[thread.x * step + 32] = x[thread.x] }
  })"));
  CHECK(contract.check(8, 1, at(kA)).idempotent);
  // The fifth thread comes round to byte 32 - 28.
  CHECK(contract.check(5, (1 << 30) - 7, at(kA)).cause == LaunchVerdict::Cause::Overflow);
  CHECK(contract.check(1, (1 << 30) - 7, at(kA)).idempotent);
  CHECK_FALSE(
      Contract(example("scale")).check(100, 1.0F, at(UINT64_MAX - 1000), at(UINT64_MAX - 900)).idempotent);
}

TEST_CASE("a sum that wraps at either end of 64 bits is not proven") {
  const Contract contract(parse(R"(kernel k(n: i64, x: i8[8]) grid(1) threads(1) {
    x[min(max(n + i64(x[1]), 0), 3)] = 0
  })"));
  for (const int64_t n : {INT64_MIN + 128, INT64_MAX - 127}) CHECK(contract.check(n, at(kA)).idempotent);
  for (const int64_t n : {INT64_MIN + 127, INT64_MAX - 126})
    CHECK(contract.check(n, at(kA)).cause == LaunchVerdict::Cause::Overflow);
}

TEST_CASE("large launches give few ranges") {
  const Contract contract(parse(R"(kernel k(n: i64, x: f32[2 * n]) grid(cdiv(n, 256)) threads(256) {
    let i = i64(group.x) * 256 + i64(thread.x)
    if i < n { x[2 * i] += x[2 * i + 1] }
  })"));
  constexpr uint64_t kCount = 50'000'000'000;
  const std::array<Argument, 2> arguments{kCount, at(kA)};
  const LaunchView launch{.arguments = arguments};
  std::vector<PitchedRange> saved;
  CHECK(contract.for_each(Bytes::ToSave, launch, [&](const PitchedRange& range) { saved.push_back(range); }));
  CHECK(saved == std::vector<PitchedRange>{{kA, 4, kCount, 8}});
  CHECK(contract.surely_writes(launch, {kA + 8, 4, kCount / 2 - 1, 16}));
  CHECK_FALSE(contract.surely_writes(launch, {kA, 5}));
  CHECK_FALSE(contract.surely_writes(launch, {kA, 4, kCount + 1, 8}));
}

TEST_CASE("a write that depends on data is not sure") {
  const Contract contract(kernel_with("if x[i] > 0.0 { y[i] = 1.0 }"));
  const std::array<Argument, 5> arguments{32, 0, 0.0F, at(kA), at(kB)};
  CHECK(contract.count(Bytes::Written, {.arguments = arguments}) == 128U);
  CHECK(contract.count(Bytes::SurelyWritten, {.arguments = arguments}) == 0U);
}

TEST_CASE("the examples' contracts miss next to nothing") {
  const std::vector<ExampleLaunch> launches{{"attention", "heads=1 n=5 gain=1"},
                                            {"blur", "h=3 w=5"},
                                            {"collatz", "n=9"},
                                            {"fill", "n=31 value=2"},
                                            {"gemm", "m=5 n=7 k=3"},
                                            {"histogram", "n=50"},
                                            {"jacobi", "h=5 w=7"},
                                            {"laplacian", "d=4 h=5 w=6"},
                                            {"linear", "m=3 n=5 k=8"},
                                            {"matvec", "m=4 n=9"},
                                            {"move", "size=100 n=30 source=5 target=35"},
                                            {"move", "size=100 n=30 source=5 target=20"},
                                            {"partial_wave", ""},
                                            {"ping_pong", "rings=1 steps=1"},
                                            {"quantize", "m=5 n=6 ldx=16 ldy=32 gain=1"},
                                            {"quantize", "m=9 n=4 ldx=15 ldy=27 gain=1"},
                                            {"red_black", "n=30"},
                                            {"reload", "n=30"},
                                            {"saxpy", "n=30 a=2"},
                                            {"saxpy", "n=0 a=2"},
                                            {"scale", "n=33 a=2"},
                                            {"scan", "rows=1"},
                                            {"short_tile", "n=21"},
                                            {"softmax", "m=3 n=11"},
                                            {"transpose", "m=5 n=7"},
                                            {"tree_sum", "n=260"},
                                            {"unflatten", "n=30 width=7 level=3"},
                                            {"views", ""},
                                            {"zero_trips", "n=0"}};
  uint64_t idempotent = 0;
  uint64_t missed = 0;
  for (const auto& [name, words] : launches) {
    INFO(name << ' ' << words);
    const Graph graph = example(name);
    const Contract contract(graph);
    const Trace trace(graph, inputs_for(graph, words));
    std::vector<uint64_t> addresses = trace.addresses_apart();
    CHECK(judge(contract, trace, addresses).has_exact_ranges);
    // The last tensor slides over the first, from just before it to just after.
    const auto first = static_cast<int64_t>(trace.sizes().front());
    const auto last = static_cast<int64_t>(trace.sizes().back());
    for (const int64_t shift : {-last, 1 - last, 9 - last, -last / 2, int64_t{0}, int64_t{12}, first / 2,
                                first - 9, first - 1, first}) {
      if (addresses.size() > 1) addresses.back() = addresses.front() + shift;
      const Judgement judgement = judge(contract, trace, addresses);
      CHECK(judgement.saved == judgement.least_saved);
      idempotent += judgement.is_idempotent ? 1 : 0;
      missed += judgement.is_idempotent && !judgement.is_proven ? 1 : 0;
    }
  }
  CHECK(idempotent > 50);
  CHECK(missed == 0);
}

TEST_CASE("the generated header agrees with the library") {
  const std::vector<std::pair<Graph, std::string>> kernels{
      {example("quantize"), "a, b, c, d, 1.0F, x, y"},
      {example("jacobi"), "a, b, x, y"},
      {example("move"), "a, b, c, d, x"},
      {kernel_with("if f < 2.0 && u8(m) > 3 && i < n / m { y[(i << (m & 3)) + (n ^ m)] = x[i] }"),
       "a, b, f, x, y"}};
  const ScratchFolder folder;
  std::string program = "#include <cstdio>\n";
  std::string calls;
  std::string table;
  std::string expected;
  std::vector<Contract> contracts;
  for (const auto& [graph, arguments] : kernels) {
    write_file(folder / (graph.name + ".hpp"), contracts.emplace_back(graph).to_header());
    program += fmt::format("#include \"{}.hpp\"\n", graph.name);
    calls += fmt::format(R"({{
      using namespace {}_contract;
      const Launch launch{{{}}};
      unsigned long long sum = 0;
      for_each(Bytes::ToSave, launch, [&](auto begin, auto width, auto rows, auto) {{ sum += begin + width * rows; }});
      std::printf("%d %lld %llu\n", is_idempotent(launch), static_cast<long long>(count(Bytes::Written, launch)), sum);
    }})",
                         graph.name, arguments);
  }
  uint64_t state = 1;
  const auto draw = [&](int most) {
    return static_cast<int>(((state = state * 6364136223846793005 + 1) >> 33) % most);
  };
  for (int trial = 0; trial < 500; ++trial) {
    const auto number = [&] { return draw(20) == 0 ? INT32_MIN + 1 : draw(40) - 2; };
    const std::array n{number(), number(), number(), number()};
    const auto f = static_cast<float>(draw(4));
    const uint64_t y = kA + draw(600) - 300;
    table += fmt::format("{{{}, {}, {}, {}, {}, {}, {}}},\n", n[0], n[1], n[2], n[3], f, kA, y);
    const std::vector<std::vector<Argument>> all{{n[0], n[1], n[2], n[3], 1.0F, at(kA), at(y)},
                                                 {n[0], n[1], at(kA), at(y)},
                                                 {n[0], n[1], n[2], n[3], at(kA)},
                                                 {n[0], n[1], f, at(kA), at(y)}};
    for (size_t i = 0; i < all.size(); ++i) {
      const LaunchView launch{.arguments = all[i]};
      uint64_t sum = 0;
      contracts[i].for_each(Bytes::ToSave, launch, [&](const PitchedRange& range) {
        sum += range.begin + range.width * range.rows;
      });
      expected +=
          fmt::format("{:d} {} {}\n", contracts[i].check(launch).idempotent,
                      static_cast<int64_t>(contracts[i].count(Bytes::Written, launch).value_or(-1)), sum);
    }
  }
  write_file(
      folder / "main.cpp",
      fmt::format("{}struct Row {{ int a, b, c, d; float f; uint64_t x, y; }};\nconst Row rows[] = {{{}}};\n"
                  "int main() {{ for (const auto& [a, b, c, d, f, x, y] : rows) {{ {} }} }}\n",
                  program, table, calls));
  const Finished done = shell(
      fmt::format("{0} -std=c++17 -Wall -Wextra -Werror {1}.cpp -o {1} && {1}", HEDDLE_CXX, folder / "main"));
  INFO(done.output.substr(0, 2000));
  REQUIRE(done.status == 0);
  const bool agrees = done.output == expected;
  CHECK(agrees);
}

}  // namespace heddle::test
