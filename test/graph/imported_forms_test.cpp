// The forms that imported code needs, through the text, YAML, the verifier and uniformity.
#include <algorithm>

#include "heddle/effects.hpp"
#include "heddle/rewrite.hpp"
#include "heddle/serialize.hpp"
#include "heddle/text.hpp"
#include "heddle/uniformity.hpp"
#include "heddle/verify.hpp"
#include "heddle/views.hpp"
#include "support/catch.hpp"
#include "support/kernels.hpp"

namespace heddle {
namespace {

constexpr std::string_view kEverything = R"hed(heddle 1
kernel _Z1k_a(n: u32 at(0), x: u8[?] align(4) noalias at(8), y: u8[?] generic at(24)) foreign(
      symbol("_Z1k$a"),
      most_threads(256),
      parameter("k_param_0", ".u32", 0, 4),
      parameter("k_param_1", ".align 8 .b8", 8, 24, array),
      directive(".pragma \x22nounroll\x22"),
    ) threads(256, 256, 64) sync(manual) wave(32) {
  constant _str: u8[8] align(4) symbol("$str") contents("00ff22")
  shared dynamic: u8[?] align(16)
  global counter: u8[4] align(4) external
  generic anywhere: u8[*]
  shared s: u8[64] align(8)
  private p: u8[32] align(4)
  let t0 = load(_str[i64(4)], u32) hints(".nc")
  let t1, t2 = load(x[thread.x * threads.y], f32) acquire(system) when t0 < n
  store(dynamic[thread.x * 4], t1 + reinterpret(0x7FC00123, f32)) volatile
  let t3 = atomic_cas(counter[i64(0)], 0, u32(1)) plain(workgroup)
  atomic_inc(s[0], t3) release
  thread_fence(device, sequential)
  let t4, t5 = opaque("shfl.sync.up.b32 $0|$1, $2, 1, 0, -1", t2) gives(f32, bool) pinned
  let t6 = opaque("cvta.local.u64 $0, $1", address(p)) gives(u64)
  opaque("cp.async.wait_all") pinned reads writes_shared writes_global
  let t7 = ballot(t5)
  let t8 = shuffle_index(t4, t7 & 31)
  let t9 = shuffle_up(t8, 1)
  store(anywhere[t6], t9)
  store(y[i64(0)], address(x))
}
)hed";

Graph manual(std::string_view body) {
  return parse("kernel k(x: i32[64], c: u32[1]) grid(1) threads(64) sync(manual) wave(32) {\n" +
               std::string(body) + "\n}");
}

/// Of the value that the kernel's last store stores.
Stage stage_stored(std::string_view body) {
  const Graph graph = manual(body);
  Expr value;
  for_each_node(graph, graph.control.body, [&](NodeId id) {
    if (const auto* store = graph[id].as<ops::Store>()) value = store->values[0];
  });
  return Uniformity(graph).of(value);
}

}  // namespace

TEST_CASE("every imported form survives the text and YAML") {
  const Graph graph = parse(kEverything);
  CHECK(graph.name == "_Z1k$a");
  CHECK(graph.foreign.value().directives == std::vector<std::string>{".pragma \"nounroll\""});
  CHECK(graph[test::buffer_named(graph, "$str")].contents == std::string("\0\xFF\"", 3));
  CHECK(to_text(graph) == kEverything);
  const Graph read = from_yaml(to_yaml(graph));
  CHECK(to_text(read) == kEverything);
  CHECK(to_yaml(read) == to_yaml(graph));
  CHECK_THAT(to_dot(graph), HEDDLE_CONTAINS("cp.async.wait_all") && HEDDLE_CONTAINS("address(p)") &&
                                HEDDLE_CONTAINS("acquire(system)"));
}

TEST_CASE("a mangled name is cut short, and keeps its symbol") {
  Graph graph = parse(kEverything);
  const std::string mangled = "_ZN" + std::string(200, 'x') + "7counterE";
  graph[test::buffer_named(graph, "counter")].name = mangled;
  const std::string text = to_text(graph);
  CHECK(text.size() < kEverything.size() + 300);
  test::buffer_named(parse(text), mangled);
  CHECK(to_text(parse(text)) == text);
}

TEST_CASE("mistakes in the imported forms are named") {
  const auto [body, message] = GENERATE(table<std::string, std::string>({
      {"let v = load(x[0], i32) release", "a load cannot release"},
      {"store(x[0], 1) acquire", "a store cannot acquire"},
      {"constant t: u8[4]; t[0] = 1", "'t' is constant"},
      {"atomic_inc(x[0], 1)", "takes u32"},
      {"private a: i32[4]; atomic_add(a[0], 1)", "no atomics"},
      {"private a: i32[4]; a[0 +: 4] = 1", "a tile lies in global or shared memory"},
      {"global g: u8[*]; view v = g[0 +: 4]", "has no extent"},
      {"generic g: u8[4]", "no whole space"},
      {"global g: u8[1] contents(\"0102\")", "larger than it is"},
      {"global g: u8[1] contents(\"0g\")", "two hexadecimal digits"},
      {"opaque(\"add $0, $1\", 1)", "names $1"},
      {"opaque(\"neg $0\", u8(1))", "8 bits"},
      {"let v = opaque(\"exit\")", "gives 0 values, not 1"},
      {"opaque(\"a\\b\")", "a backslash"},
      {"opaque(\"exit)", "ends on its line"},
      {"x[0] = shuffle_up(1, thread.x)", "compile-time constant"},
      {"barrier(device)", "a scope"},
  }));
  CHECK_THROWS_WITH(manual(body), HEDDLE_CONTAINS(message) && HEDDLE_CONTAINS(":2:"));
}

TEST_CASE("the verifier holds a foreign kernel to its interface") {
  Graph graph = parse(kEverything);
  std::string message;
  SECTION("fields") {
    graph[ParameterId{0}].offset = 2;
    message = "no declared parameter holds";
  }
  SECTION("the grid") {
    graph.grid[1] = graph.exprs.integer(i32, 1);
    message = "the launch chooses";
  }
  SECTION("the workgroup's size") {
    graph.foreign.value().most_threads.reset();
    graph.threads = {256, 1, 1};
    message = "made for another kernel";
  }
  SECTION("an address before its buffer") {
    Block& body = graph.control.body;
    std::rotate(body.begin() + 1, body.begin() + 2, body.end());
    message = "outside its scope";
  }
  CHECK_THROWS_WITH(verify(graph), HEDDLE_CONTAINS(message));
}

TEST_CASE("uniformity knows what each thread may see differently") {
  CHECK(stage_stored("x[1] = x[0]") == Stage::Workgroup);
  CHECK(stage_stored("x[1] = load(x[0], i32) volatile") == Stage::Thread);
  CHECK(stage_stored("private a: i32[1]; a[0] = thread.x; x[1] = a[0]") == Stage::Thread);
  CHECK(stage_stored("generic g: u8[*]; x[1] = load(g[64], i32)") == Stage::Thread);
  CHECK(stage_stored("x[1] = opaque(\"mov.u32 $0, %laneid\") gives(i32)") == Stage::Thread);
  CHECK(stage_stored("c[0] = ballot(thread.x < 3)") == Stage::Wave);
  CHECK(stage_stored("x[1] = shuffle_index(thread.x, group.x)") == Stage::Wave);
  CHECK(stage_stored("x[1] = shuffle_index(thread.x, 31 - thread.x % 32)") == Stage::Thread);

  // Threads may take turns at a lock, until they meet again.
  CHECK(stage_stored("thread_fence(device); x[1] = x[0]") == Stage::Thread);
  CHECK(stage_stored("thread_fence(device); barrier; x[1] = x[0]") == Stage::Workgroup);
  CHECK(stage_stored("thread_fence(device); if group.x == 0 { barrier }; x[1] = x[0]") == Stage::Thread);
  CHECK(stage_stored("for i in 0..4 { x[1] = x[0]; atomic_exchange(c[0], 1) acquire }") == Stage::Thread);
  CHECK(stage_stored("for i in 0..4 { x[1] = x[0]; thread_fence(device); barrier }") == Stage::Workgroup);
  CHECK(stage_stored("constant t: u8[4]; thread_fence(device); x[1] = load(t[0], i32)") == Stage::Workgroup);
}

TEST_CASE("a copy of a buffer has an address of its own") {
  Graph graph = manual("private a: i32[1]; c[0] = address(a)");
  Rewriter rewriter(graph);
  const Block copy = clone(graph, graph.control.body, rewriter);
  CHECK(graph[copy[1]].as<ops::Store>()->values[0] ==
        graph.address_of(graph[copy[0]].as<ops::Declare>()->buffer));
}

TEST_CASE("buffers alias by their space and their extent") {
  const Graph graph =
      parse(R"(kernel k(p: u8[?], q: u8[?] generic, r: u8[?] noalias) grid(1) threads(1) sync(manual) {
    global g: u8[4]; global h: u8[4]; constant c: u8[4]; global all: u8[*]; generic any: u8[*]
    shared s: u8[4]; shared t: u8[4]; shared d: u8[?]; shared e: u8[?]; shared lds: u8[*]; private a: u8[4]
  })");
  const auto alias = [&](std::string_view a, std::string_view b) {
    const BufferId first = test::buffer_named(graph, a), second = test::buffer_named(graph, b);
    CHECK(may_alias(graph, first, second) == may_alias(graph, second, first));
    return may_alias(graph, first, second);
  };
  for (const auto& [a, b] : {std::pair{"p", "q"},
                             {"p", "g"},
                             {"r", "all"},
                             {"q", "all"},
                             {"d", "e"},
                             {"s", "lds"},
                             {"a", "any"},
                             {"lds", "any"}})
    CHECK(alias(a, b));
  for (const auto& [a, b] : {std::pair{"p", "r"},
                             {"g", "h"},
                             {"p", "c"},
                             {"s", "t"},
                             {"s", "d"},
                             {"s", "all"},
                             {"q", "lds"},
                             {"a", "lds"}})
    CHECK_FALSE(alias(a, b));
}

}  // namespace heddle
