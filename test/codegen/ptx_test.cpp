// The PTX text: what it declares, which arguments it reads, and what ptxas says of it.
#include <fmt/format.h>

#include <random>
#include <set>
#include <sstream>

#include "heddle/compile.hpp"
#include "ptx/generate.hpp"
#include "support/catch.hpp"
#include "support/kernels.hpp"
#include "support/tools.hpp"

namespace heddle::test {
namespace {

Code ptx_of(Graph graph, std::string_view target = "sm_90") {
  return compile(std::move(graph), Target::named(target)).code;
}

std::vector<std::string> lines_of(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

std::set<std::string> example_names() {
  std::set<std::string> names;
  for (const ExampleLaunch& launch : example_launches()) names.insert(launch.kernel);
  return names;
}

void check_assembles(const Graph& graph, std::string_view target = "sm_90") {
  const std::string ptxas = cuda_tool("ptxas");
  if (ptxas.empty()) return;
  const ScratchFolder folder;
  const std::string text = ptx_of(graph, target).bytes;
  write_file(folder / "k.ptx", text);
  if (text.find(".target sm_90a") != std::string::npos) target = "sm_90a";
  const Finished done = shell(fmt::format("'{}' -arch={} --warn-on-spills --warning-as-error '{}' -o '{}'",
                                          ptxas, target, folder / "k.ptx", folder / "k.cubin"));
  INFO(graph.name << " for " << target << ": " << done.output);
  CHECK(done.status == 0);
}

TEST_CASE("ptxas takes a product whose factors are constants") {
  for (const char* type : {"f16", "bf16", "i8", "f8e4m3", "f64"}) {
    for (const char* product : {"same @ a[0 +: 32, 0 +: 32]", "a[0 +: 32, 0 +: 32] @ same"}) {
      const Graph graph = parse(fmt::format(R"(kernel k(a: {0}[32, 32], c: f64[32, 32]) grid(1) threads(32) {{
        let same = full({0}(-4), 32, 32)
        c[0 +: 32, 0 +: 32] = f64({1}) }})",
                                            type, product));
      check_assembles(graph);
    }
  }
}

TEST_CASE("later GPUs take the PTX for sm_80") {
  const std::string ptxas = cuda_tool("ptxas");
  if (ptxas.empty()) return;
  const ScratchFolder folder;
  for (const char* name : {"gemm", "fp8_gemm", "softmax"}) {
    write_file(folder / "k.ptx", ptx_of(example(name), "sm_80").bytes);
    for (const char* gpu : {"sm_89", "sm_100", "sm_120"}) {
      const Finished done =
          shell(fmt::format("'{}' -arch={} '{}' -o '{}'", ptxas, gpu, folder / "k.ptx", folder / "k.cubin"));
      INFO(name << " for " << gpu << ": " << done.output);
      CHECK(done.status == 0);
    }
  }
}

TEST_CASE("ptxas takes every example, and spills nothing") {
  for (const std::string& name : example_names()) check_assembles(example(name));
  check_assembles(example("gemm"), "sm_80");
}

TEST_CASE("a product of widened integers is one instruction, unless one has changed since it was widened") {
  const Graph graph = parse(R"(kernel k(a: i32, b: u32, out: i64[2, 4]) grid(1) threads(2) {
    view y = out[thread.x, 0 +: 4]
    y[0] = i64(a + thread.x) * -3
    y[1] = i64(b + u32(thread.x)) * 4000000001
    y[2] = i64(a + thread.x) * i64(b + u32(thread.x))
    var v = a
    do {
      let old = i64(v)
      y[3] = old
      v = v + 5
      y[3] = y[3] + old * 7
    } while v < 0
  })");
  const std::string text = ptx_of(graph).bytes;
  CHECK_THAT(text, HEDDLE_CONTAINS("mul.wide.s32") && HEDDLE_CONTAINS("mul.wide.u32"));
  check_compiled(graph, inputs_for(graph, "a=-17 b=4000000000"));
  check_assembles(graph);
}

/// Every operation of the language on one type, on registers and on constants, with each result stored.
std::string uses_everything(Type type) {
  std::vector<std::string> values = {
      "a + b",  "3 - a",     "a * b",     "a / b",        "a % b",         "-a",
      "abs(a)", "min(a, 2)", "max(a, b)", "fma(a, 3, b)", "a < b ? a : 1", "a != b && a <= 5 ? 0 : b"};
  for (const char* more : is_float(type) ? std::vector{"sqrt(a)", "rsqrt(a)", "exp(a)", "exp2(a)", "log(a)",
                                                       "log2(a)", "sin(a)", "tanh(a)", "floor(a)", "ceil(a)"}
                                         : std::vector{"a << b", "1 << a", "a >> b", "~a & b | a ^ 5",
                                                       "popcount(a)", "cdiv(a, b)", "a / 7"}) {
    values.emplace_back(more);
  }
  for (uint8_t other = 0; other <= static_cast<uint8_t>(f64); ++other) {
    values.push_back(fmt::format("{}({}(a))", name_of(type), name_of(Type{other})));
  }
  std::string text = fmt::format(
      "kernel k(b: {0}, x: {0}[64], y: {0}[64, 64]) grid(1) threads(64) {{\nlet t = thread.x; let a = "
      "x[t]\nshared s: {0}[64]\ns[t] = 1\n",
      name_of(type));
  for (size_t i = 0; i < values.size(); ++i) text += fmt::format("y[t, {}] = {}\n", i, values[i]);
  for (const std::string_view op : {"add", "min", "max", "exchange", "and", "or", "xor"}) {
    if (size_of(type) < 4 || (is_float(type) && op == "and")) break;
    text += fmt::format("x[t] = atomic_{0}(s[t], 1); atomic_{0}(x[t], a)\n", op);
  }
  return text + "y[t, 63] = s[t ^ 1]\n}";
}

TEST_CASE("ptxas takes every operation on every type, at the lowest version of the ISA") {
  for (uint8_t type = 1; type <= static_cast<uint8_t>(f64); ++type)
    check_assembles(parse(uses_everything(Type{type})), "sm_80");
  check_assembles(parse(R"(kernel k(f: bool, x: bool[64]) grid(1) threads(64) {
  var v = true
  for i in 0..thread.x { v = x[i] ? (f ? !v : false) : v != f }
  x[thread.x] = v
})"),
                  "sm_80");
}

TEST_CASE("the PTX reads exactly the arguments that the tracer says the device does") {
  for (const std::string& name : example_names()) {
    Graph graph = example(name);
    lower(graph, Target::named("sm_90"));
    std::set<std::string> traced;
    for (const ParameterId id : ArgumentTrace(graph).with_use(ArgumentUse::Device))
      traced.insert(graph[id].name);

    const std::string text = ptx_of(example(name)).bytes;
    std::set<std::string> read;
    for (const std::string& line : lines_of(text)) {
      if (!line.starts_with("\t.param")) continue;
      const size_t begin = line.find(name + "_param_");
      const std::string symbol = line.substr(begin, line.find_first_of(", ", begin) - begin);
      if (text.find("[" + symbol + "]") != std::string::npos) read.insert(line.substr(line.find("// ") + 3));
    }
    INFO(name);
    CHECK(read == traced);
  }
}

TEST_CASE("shared memory past 48 KiB is dynamic") {
  for (const uint32_t words : {12288, 12289}) {
    const Graph graph =
        parse(fmt::format("kernel k(y: i32[64]) grid(1) threads(64) {{\nshared s: i32[{0}]\ns[{0} - 1 - "
                          "thread.x] = thread.x\ny[thread.x] = s[{0} - 64 + thread.x] + s[{0} - 2]\n}}",
                          words));
    const Code code = ptx_of(graph);
    CHECK(code.resources.shared_bytes >= 4 * words);
    CHECK(code.dynamic_shared_bytes == (words == 12288 ? 0 : code.resources.shared_bytes));
    check_same(run_compiled(graph, "sm_90", inputs_for(graph)), run_reference(graph, inputs_for(graph)));
    check_assembles(graph);
  }
}

TEST_CASE("a partial last warp names only the lanes that it has") {
  Graph graph = parse("kernel k(y: i32[42]) grid(1) threads(7, 3, 2) sync(manual) { }");
  graph.wave_size = 32;
  const Expr flat = graph.flat_thread();
  const Expr other = graph.exprs.fresh(i32);
  graph.control.body = {
      graph.add(ops::Shuffle{other, ops::Shuffle::Mode::Xor, flat, graph.exprs.integer(u32, 1)}, {1, 1, 1}),
      graph.add(ops::Barrier{Scope::Wave}, {2, 1, 2}),
      graph.add(ops::Store{{graph[BufferId{0}].view, {flat}}, {other}}, {3, 1, 3})};
  const Outcome outcome = run_compiled(graph, "sm_90", inputs_for(graph));
  CHECK(outcome.report.warnings.empty());
  check_same(outcome, run_reference(graph, inputs_for(graph)));
  CHECK_THAT(ptx_of(graph).bytes, HEDDLE_CONTAINS("not.b32"));
  check_assembles(graph);
}

/// Branches and loops, some of which split the warp, with ballots and shuffles at every depth.
std::string random_wave_code(std::mt19937& random, int depth) {
  const auto pick = [&](auto... choices) { return std::array{choices...}[random() % sizeof...(choices)]; };
  std::string text;
  for (uint32_t left = 1 + random() % 3; left-- > 0;) {
    const uint32_t id = random() % 1000000;
    const std::string number = fmt::format("({} * {} >> 3)", pick("t", "v", "n", "(t >> 5)"), id | 1);
    const uint32_t choice = random() % (depth == 0 ? 3 : 7);
    if (choice == 0) {
      text += fmt::format("v = v * 3 + ballot(({} & 1) == 0)\n", number);
    } else if (choice <= 2) {  // only from a lane that is active
      const auto [call, source] =
          pick(std::pair("up(v, 1)", "lane - 1"), std::pair("down(v, 2)", "lane + 2"),
               std::pair("xor(v, 5)", "lane ^ 5"), std::pair("index(v, lane * 7 & 31)", "lane * 7 & 31"));
      text += fmt::format(
          "let from{0} = {2}\nlet active{0} = ballot(true)\nlet got{0} = shuffle_{1}\n"
          "v += from{0} < 32 && (active{0} >> from{0} & 1) != 0 ? got{0} : 1\n",
          id, call, source);
    } else {
      const std::string body = random_wave_code(random, depth - 1);
      const std::string other = choice == 4 ? random_wave_code(random, depth - 1) : "v += 1\n";
      text += choice == 6 ? fmt::format("for i{} in 0..i32({} & 3) {{\n{}}}\n", id, number, body)
                          : fmt::format("if ({} & 3) != 0 {{\n{}}} else {{\n{}}}\n", number,
                                        choice == 3 ? other : body, choice == 3 ? body : other);
    }
  }
  return text;
}

TEST_CASE("shuffles and ballots act among the lanes that structured control leaves active") {
  std::mt19937 random(5);
  for (int i = 0; i < 60; ++i) {
    const std::string text = fmt::format(
        "kernel k(n: u32, y: u32[2, 35]) grid(1) threads(35, 2) sync(manual) wave(32) {{\n"
        "let t = u32(thread.y * 35 + thread.x)\nlet lane = t & 31\nvar v = t\n{}y[thread.y, thread.x] = "
        "v\n}}",
        random_wave_code(random, 3));
    INFO(text);
    const Graph graph = parse(text);
    const Inputs inputs = inputs_for(graph, fmt::format("n={}", i));
    check_same(run_compiled(graph, "sm_90", inputs), run_reference(graph, inputs));
    if (i < 2) check_assembles(graph);
  }
}

constexpr std::string_view kForeign = R"hed(kernel k(n: u32 at(0), a: f32 at(12), x: u8[?] at(16))
    foreign(symbol("_Z1k$1"), most_threads(256), parameter("count", ".u32", 0, 4),
            parameter("fields", ".align 8 .b8", 8, 24, array), directive(".minnctapersm 2"))
    threads(256, 256, 64) sync(manual) wave(32) {
  generic anywhere: u8[*]
  global counter: u8[8] align(8)
  constant table: u8[8] align(4) contents("0102")
  shared dynamic: u8[?] align(16)
  shared fixed: u32[4]
  private own: u32[4]
  let t = u32(thread.x)
  own[t & 3] = load(table[4], u32) + n / u32(threads.x) + u32(groups.x * threads.y)
  fixed[t & 3] = load(x[4 * t], u32) hints(".nc") + load(dynamic[4 * t], u32)
  barrier
  let wide = opaque("cvta.shared.u64 $0, $1", u64(address(fixed))) gives(u64)
  let seen = load(anywhere[i64(wide)], u32) acquire(system)
  thread_fence(device)
  thread_fence(workgroup, sequential)
  let old = atomic_cas(counter[0], seen, own[n & 3])
  atomic_inc(counter[4], ballot(old > 3))
  store(x[0], a * f32(i64(old) / i64(seen)) + a) release(device)
})hed";

TEST_CASE("a foreign kernel keeps its interface, and its arithmetic as it came") {
  const Graph graph = parse(kForeign);
  const Code code = ptx_of(graph);
  for (const char* part : {".param .u32 count,",
                           ".param .align 8 .b8 fields[24]\n)",
                           ".minnctapersm 2",
                           ".maxntid 256",
                           "[fields+4]",
                           "%ntid.x",
                           "%nctaid.x",
                           "\tmul.f32",
                           "\tadd.f32",
                           "div.u32",
                           "ld.global.nc",
                           "ld.acquire.sys.u32",
                           "st.release.gpu.global",
                           "fence.acq_rel.gpu",
                           "membar.cta",
                           "atom.global.cas.b32",
                           "atom.global.inc.u32",
                           "table[8] = {1, 2}",
                           ".extern .shared .align 16 .b8 dynamic[]",
                           "st.local"}) {
    CHECK_THAT(code.bytes, HEDDLE_CONTAINS(part));
  }
  CHECK(ptx::entry_of(code).starts_with(".entry _Z1k$1("));
  CHECK(ptx::entry_of(code).ends_with("}"));
  check_assembles(graph);

  Graph lowered = graph;
  lower(lowered, Target::named("sm_90"));
  CHECK(lowered.parameters.size() == graph.parameters.size());
  CHECK(lowered.assumptions.empty());
  CHECK_THROWS_WITH(compile(graph, Target::named("sm_90"), {.known = {.multiples_of_16 = {"n"}}}),
                    HEDDLE_CONTAINS("cannot be specialised"));
}

TEST_CASE("any kernel gets a name that PTX allows") {
  for (const char* name : {"add", "WARP_SZ", "_", "A7", "function_name", "2d", "a-b c", ""}) {
    Graph graph = example("saxpy");
    graph.name = name;
    check_assembles(graph);
    CHECK_THAT(ptx_of(graph).bytes, HEDDLE_CONTAINS(".entry " + ptx_of(graph).entry + "("));
  }
}

TEST_CASE("origins lead from lines of PTX to lines of the source") {
  const Code code = ptx_of(parse(
      "kernel k(x: f32[8], y: f32[8]) grid(1) threads(8) {\nlet v = x[thread.x]\n\ny[thread.x] = v\n}"));
  const std::vector<std::string> lines = lines_of(code.bytes);
  const auto source_line_of = [&](std::string_view opcode) {
    const auto found = std::ranges::find_if(
        lines, [&](const std::string& line) { return line.find(opcode) != std::string::npos; });
    const auto position = static_cast<uint32_t>(found - lines.begin() + 1);
    return std::prev(std::ranges::upper_bound(code.origins, position, {}, &Origin::position))->line;
  };
  CHECK(source_line_of("ld.global") == 2);
  CHECK(source_line_of("st.global") == 4);
  CHECK(code.resources.vector_registers > 0);
}

}  // namespace
TEST_CASE("unrolled loops of wide loads neither spill under ptxas nor cost gfx942 a wave") {
  std::string crowded = "private a: f64[20]\nfor i in 0..20 { a[i] = x[t + i] }\n";
  crowded += "for r in 0..256 { m += x[t + r * n] * x[r * n + 2 * t] }\n";
  crowded += "for i in 0..20 { y[t + i * 1024] = a[i] * m }";
  const std::string bodies[] = {
      "for i in 0..32 { m += x[t + i * 1024] }\nlet mean = m / 32.0\n"
      "for i in 0..32 { let d = x[t + i * 1024] - mean; m += d * d }\ny[t] = m",
      "for i in 0..32 { m = max(m, x[t + i * 1024]) }\nfor r in 0..n { m += x[r + t] / m }\n"
      "for i in 1..32 { m += x[t + i * 1024] * m }\ny[t] = m",
      "for r in 0..n { for i in 0..32 { m = m * 3.0 + x[(t * (2 * i + 1) ^ i) & 65535] } }\ny[t] = m",
      crowded};
  const int threads = GENERATE(256, 1024);
  for (const std::string& body : bodies) {
    INFO(threads << " threads: " << body);
    const Graph graph = parse(
        fmt::format("kernel k(n: i32, x: f64[200000] noalias, y: f64[32768] noalias) grid(1) threads({}) {{\n"
                    "let t = thread.x\nvar m = f64(0.0)\n{}\n}}",
                    threads, body));
    check_assembles(graph);
    CHECK(compile(graph, Target::named("gfx942")).code.resources.vector_registers <= 64);
  }
}

}  // namespace heddle::test
