// The forms that bring operands through shared memory, as an author may write them: their text and YAML,
// their rules, and their addresses.
#include "heddle/serialize.hpp"
#include "passes.hpp"
#include "transforms/products/products.hpp"

namespace heddle::test {
namespace {

Graph manual(std::string_view body) {
  return parse(
      fmt::format("kernel k(n: i32, x: f16[64, 64] align(16), y: f32[128]) grid(1) threads(128) sync(manual) "
                  "wave(32) {{\n{}\n}}",
                  body));
}

}  // namespace

TEST_CASE("a loop of products prints, and is saved, after each transform, and still compiles to the same") {
  const Graph graph = parse(Gemm{.n = 128}.text());
  const Inputs inputs = small_inputs(graph, "m=64 n=112 k=80 first=0");
  const Outcome want = run_reference(graph, inputs);
  for (const auto& [name, tma] : {std::pair{"gfx942", false},
                                  {"gfx950", false},
                                  {"gfx1100", false},
                                  {"sm_80", false},
                                  {"sm_90", false},
                                  {"sm_90", true}}) {
    const Target& target = Target::named(name);
    CompileOptions options = aligned(inputs, {.tma = tma});
    options.after_each = [&](std::string_view step, const Graph& now) {
      if (step != "pipeline_loops" && step != "lower_tiles" && step != "expand_math") return;
      INFO(target.name << " after " << step);
      const std::string text = to_text(now);
      CHECK(to_text(from_yaml(to_yaml(now))) == text);
      const Graph again = parse(text);
      check_same(run_reference(again, inputs), want);
      check_same(simulate(again, target, inputs, {.verify_each = true}), want);
    };
    Graph lowered = graph;
    lower(lowered, target, options);
  }
}

TEST_CASE("a loop that was pipelined for one target runs on the others") {
  const Graph graph = parse(Gemm{}.text());
  const Inputs inputs = small_inputs(graph, "m=64 n=64 k=112 first=0");
  for (const Target& target : Target::all()) {
    INFO("pipelined for " << target.name);
    Graph staged = graph;
    specialize(staged, aligned(inputs).known);
    simplify(staged);
    pipeline_loops(staged, target, {.tma = true});
    check_compiled(staged, inputs, 0);
  }
}

TEST_CASE("a swizzle changes addresses, and no value") {
  std::mt19937 random(5);
  for (int round = 0; round < 30; ++round) {
    std::string swizzle = fmt::format("swizzle({}", random() % 8);
    for (uint32_t more = random() % 6; more > 0; --more) swizzle += fmt::format(", {}", random() % 8);
    swizzle += random() % 2 == 0 ? ")" : fmt::format(") panels({}, {})", random() % 3, random() % 4);
    const std::string text =
        fmt::format(R"(kernel k(n: i32, x: i32[2048], y: i32[3, 128]) grid(1) threads(128) {{
      shared s: i32[2048] {}
      for i in 0..16 unroll(16) {{ s[i * 128 + thread.x] = x[i * 128 + thread.x] }}
      y[0, thread.x] = s[thread.x * {} + {}] + s[thread.x * 8 + 7]
      y[1, thread.x] = s[2047 - thread.x] + s[(thread.x & 3) * 256 + n * 32 - 5]
      y[2, thread.x] = s[(n & 1) * 1024 + (thread.x >> 2) * 32 + (thread.x & 3) * 4 + {}] }})",
                    swizzle, 1 + random() % 12, random() % 500, random() % 20);
    INFO(text);
    const Graph graph = parse(text);
    check_compiled(graph, inputs_for(graph, "n=3"), 0);
  }
}

TEST_CASE("a thread's copy fills with zeros, or does nothing, as its guards say") {
  for (const auto& [place, bytes] : {std::pair{"thread.x", 4}, {"127 - thread.x", 4}, {"thread.x * 4", 16}}) {
    for (const char* reads : {"", "when thread.x % 3 != 0"}) {
      const std::string text =
          fmt::format(R"(kernel k(n: i32, x: i32[512] align(16), y: i32[512]) grid(1) threads(128)
          sync(manual) {{
        shared s: i32[512] align(16)
        for i in thread.x..512 step 128 {{ s[i] = -1 }}
        barrier
        copy(s[{}] when thread.x != n, x[thread.x * 4] {}, {})
        commit
        await(0)
        barrier
        for i in thread.x..512 step 128 {{ y[i] = s[i] }} }})",
                      place, reads, bytes);
      INFO(text);
      Graph graph = parse(text);
      check_compiled(graph, inputs_for(graph, "n=64"), 0);
      graph.wave_size = 64;  // which lets the lanes be found in order
      check_same(run_compiled(graph, "gfx942", inputs_for(graph, "n=64")),
                 run_reference(graph, inputs_for(graph, "n=64")));
    }
  }
}

TEST_CASE("a bulk copy stays inside its view of shared memory, and takes another route where it must") {
  for (const char* views :
       {"view part = s[0 +: 32, 0 +: 64]\nview to = part[0 +: 64, 0 +: 64]\nview from = x[0 +: 64, 0 +: 64]",
        "view to = s[n * 64 +: 64, 0 +: 64]\nview from = x[0 +: 64, 0 +: 64]",
        "view to = s[0 +: 64, 0 +: 64]\nview from = reshape(x, 64, 64)"}) {
    INFO(views);
    const Graph graph = manual(fmt::format(R"(shared s: f16[64, 64] align(1024) swizzle(1, 2, 4)
      s[0 +: 64, 0 +: 64] = f16(7)
      barrier
      {}
      copy_tile(to, from) bulk
      commit
      await(0)
      barrier
      y[thread.x] = f32(s[thread.x / 2, thread.x % 64]))",
                                           views));
    const Inputs inputs = small_inputs(graph, "n=3");
    check_same(run_compiled(graph, "sm_90", inputs), run_reference(graph, inputs));
  }
}

TEST_CASE("an author's own await may stand in divergent control beside a pipelined loop") {
  const Graph graph = manual(R"(shared s: f16[128, 8] align(16)
    if thread.x < n {
      copy(s[thread.x, 0], x[thread.x, 0], 16)
      commit
      await(0)
      y[thread.x] = f32(s[thread.x, 1])
    }
    var acc = zeros(f32, 64, 16)
    for j in 0..n step 16 { acc += x[0 +: 64, j +: 16] @ x[j +: 16, 0 +: 16] }
    y[64 +: 64] = reshape(reduce_sum(acc, 1), 64))");
  const Inputs inputs = small_inputs(graph, "n=48");
  for (const char* target : {"sm_80", "sm_90"})
    check_same(run_compiled(graph, target, inputs), run_reference(graph, inputs));
}

TEST_CASE("a mistake in a staging form is refused, with its cause") {
  const std::string buffer = "shared s: f16[64, 64] align(1024) swizzle(1, 2, 4)\n";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"shared s: f16[10] swizzle(1)", "multiple of 128 bytes"},
      {"shared s: f16[64] swizzle(8)", "flip"},
      {"private s: f16[64] swizzle(1)", "only a shared buffer"},
      {buffer + "y[0] = f32(address(s))", "swizzle"},
      {buffer + "copy(s[0, 0], x[0, 0], 12)", "4, 8 or 16"},
      {buffer + "copy(x[0, 0], s[0, 0], 16)", "from a tensor to a shared buffer"},
      {buffer + "view t = x[0 +: 8, 0 +: 8]\ncopy_tile(s, t)", "one constant shape"},
      {buffer + "let a, b, c = load_matrices(s[0, 0])", "1, 2 or 4"},
      {buffer + "view b = s[0 +: 8, 0 +: 8]\nlet d0, d1, d2, d3 = warpgroup_mma(s, b, [])", "multiple of 16"},
  };
  for (const auto& [body, cause] : cases) {
    INFO(body);
    CHECK_THROWS_WITH(manual(body), HEDDLE_CONTAINS(cause));
  }
}

TEST_CASE("a warpgroup multiplies only views that its descriptors can name") {
  const auto product = [](std::string_view attributes, std::string_view first_column) {
    return manual(fmt::format(R"(shared s: f16[64, 64] {}
      copy_tile(s, x)
      barrier
      view b = s[0 +: 64, {} +: 8]
      let d0, d1, d2, d3 = warpgroup_mma(s, b, [])
      y[thread.x] = d0 + 2.0 * d1 + 3.0 * d2 + 5.0 * d3)",
                              attributes, first_column));
  };
  const Target& target = Target::named("sm_90");
  const std::string_view right = "align(1024) swizzle(1, 2, 4)";
  for (const char* column : {"0", "40", "(n & 7) * 8"}) {
    const Graph graph = product(right, column);
    const Inputs inputs = small_inputs(graph, "n=3");
    check_same(simulate(graph, target, inputs, {.verify_each = true}), run_reference(graph, inputs));
  }
  for (const Graph& graph :
       {product(right, "4"), product(right, "n"), product("align(1024)", "0"),
        product("align(1024) swizzle(1, 2)", "0"), product("offset(128) swizzle(1, 2, 4)", "0")})
    CHECK_THROWS_WITH(compile(graph, target), HEDDLE_CONTAINS("a warpgroup cannot read this view of 's'"));
  CHECK_THROWS_WITH(compile(product(right, "0"), Target::named("sm_80")),
                    HEDDLE_CONTAINS("no warpgroup products"));
}

}  // namespace heddle::test
