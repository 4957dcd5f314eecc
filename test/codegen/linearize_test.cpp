// Where linearize puts things, and that the code still computes what the reference does.
#include <fmt/format.h>

#include <cmath>
#include <random>

#include "heddle/views.hpp"
#include "linear_contract.hpp"
#include "ptx/pressure.hpp"
#include "support/kernels.hpp"

namespace heddle::test {
namespace {

using linear::Instruction;
using linear::Kind;
using linear::Program;

/// A kernel of one workgroup around some statements.
Graph kernel_of(std::string_view parameters, std::string_view body) {
  return parse(
      fmt::format("kernel k({}) grid(1) threads(96) {{\nlet t = thread.x\n{}\n}}", parameters, body));
}

Program checked(const Graph& graph, std::string_view words = {}, double tolerance = 0) {
  check_compiled(graph, inputs_for(graph, words), tolerance);
  return linearized(graph);
}

/// Counts instructions inside at least so many loops.
template <class Matches>
int count_if(const Program& program, int loops, Matches matches) {
  int depth = 0;
  int found = 0;
  for (const Instruction& i : program.instructions) {
    depth += i.kind == Kind::Loop ? 1 : i.kind == Kind::EndLoop ? -1 : 0;
    found += depth >= loops && matches(i) ? 1 : 0;
  }
  return found;
}
int count(const Program& program, Kind kind, int loops = 0) {
  return count_if(program, loops, [&](const Instruction& i) { return i.kind == kind; });
}
int count(const Program& program, Op op, int loops = 0) {
  return count_if(program, loops,
                  [&](const Instruction& i) { return i.kind == Kind::Compute && i.op == op; });
}

TEST_CASE("every example keeps the contract on both kinds of target") {
  for (const ExampleLaunch& launch : example_launches()) {
    INFO(launch.kernel);
    for (const std::string_view target : {"gfx942", "sm_90"}) linearized(example(launch.kernel), target);
  }
}

TEST_CASE("a variable is copied only where its old value outlives an assignment") {
  const auto copies_in_loop = [](std::string_view body) {
    const std::string text = fmt::format("var a = x[t]; var b = t\n{}\nx[t] = a * 1000 + b", body);
    return count(checked(kernel_of("n: i32, x: i32[96]", text), "n=5"), Kind::Copy, 1);
  };
  CHECK(copies_in_loop("for i in 0..n unroll 0 { a += b; b = b * 3 + a }") == 0);
  CHECK(copies_in_loop("for i in 0..n unroll 0 { let old = a; a = b; b = old }") == 3);
  CHECK(copies_in_loop("for i in 0..n unroll 0 { let late = a * 3; a += 1; b ^= late }") <= 1);
  CHECK(copies_in_loop("for i in 0..n unroll 0 { let old = a; for j in 0..t % 3 { a += old } }") <= 2);
  CHECK(copies_in_loop(
            "for i in 0..n unroll 0 { let next = a * 5; if next % 3 == 0 { a = next }; b += next }") == 1);
  CHECK(copies_in_loop("for i in 0..n unroll 0 { for j in 0..b % 4 { b += 1; a += j } }") == 1);
}

TEST_CASE("accumulators are updated in place") {
  for (const std::string_view target : {"gfx942", "sm_80", "sm_90"}) {
    const Program program = linearized(example("gemm"), target);
    const Kind kind = target == "sm_90" ? Kind::WarpgroupMma : Kind::Mma;
    REQUIRE(count(program, kind, 1) > 0);
    CHECK(count_if(program, 1, [&](const Instruction& i) {
            const auto reg = &linear::Operand::reg;
            return i.kind == kind &&
                   !std::ranges::equal(program.results_of(i), program.operands_of(i).last(i.result_count), {},
                                       reg, reg);
          }) == 0);
  }
}

/// Statements on five variables, of which some stay uniform, under uniform and divergent control.
class RandomStatements {
 public:
  explicit RandomStatements(uint64_t seed) : random_(seed) {}

  std::string block(int depth) {
    const size_t visible = names_.size();
    std::string text;
    for (size_t left = 2 + pick(4); left > 0; --left) text += statement(depth) + "\n";
    names_.resize(visible);
    return text;
  }

 private:
  size_t pick(size_t choices) { return random_() % choices; }

  std::string value(int depth) {
    if (depth == 0 || pick(4) == 0) return pick(12) == 0 ? "t" : names_[pick(names_.size())];
    const std::string left = value(depth - 1);
    if (pick(8) == 0) return fmt::format("x[{} & 63]", left);
    const std::string right = pick(3) == 0 ? std::to_string(1 + pick(9)) : value(depth - 1);
    return fmt::format("({} {} {})", left, "+-*^"[pick(4)], right);
  }

  std::string statement(int depth) {
    const std::string name = fmt::format("v{}", serial_++);
    const std::string first = value(2);
    const size_t choice = pick(depth == 0 ? 5 : 9);
    if (choice < 3) return fmt::format("{} = {}", names_[pick(5)], first);
    if (choice < 5) return fmt::format("let {} = {}", names_.emplace_back(name), first);
    if (choice == 7) names_.push_back(name);
    const std::string body = block(depth - 1);
    if (choice == 5) return fmt::format("if ({} & 4) == 0 {{\n{}}}", first, body);
    if (choice == 6)
      return fmt::format("if ({} & 2) == 0 {{\n{}}} else {{\n{}}}", first, body, block(depth - 1));
    if (choice == 8)
      return fmt::format("var {0} = {1} & 3\ndo {{\n{2}{0} -= 1 }} while {0} > 0", name, first, body);
    names_.pop_back();
    return fmt::format("for {} in 0..({} & 3) {{\n{}}}", name, first, body);
  }

  std::mt19937_64 random_;
  std::vector<std::string> names_ = {"a", "b", "c", "d", "e", "n"};
  int serial_ = 0;
};

void check_random_statements(uint64_t from, uint64_t to) {
  for (uint64_t seed = from; seed < to; ++seed) {
    const std::string body = fmt::format(
        "var a = n; var b = n + 1; var c = 7; var d = x[3]; var e = t\n{}"
        "y[t, 0] = a; y[t, 1] = b; y[t, 2] = c; y[t, 3] = d; y[t, 4] = e",
        RandomStatements(seed).block(3));
    INFO(body);
    checked(kernel_of("n: i32, x: i32[64], y: i32[96, 5]", body), "n=6");
  }
}

TEST_CASE("random assignments under random control") { check_random_statements(0, 150); }
TEST_CASE("many more random assignments", "[.long]") { check_random_statements(150, 3000); }

TEST_CASE("a counter stops at its type's limit") {
  for (const Type type : {i8, u8, i16, u16, i32, u32, i64, u64}) {
    const uint64_t top = mask_of(type) >> (is_signed(type) ? 1 : 0);
    for (const std::string_view step : {"1", "7", "64", "s", "s + s * T(t & 1)"}) {
      std::string text(step);
      if (const size_t at = text.find('T'); at != std::string::npos) text.replace(at, 1, name_of(type));
      const Graph graph = kernel_of(
          fmt::format("a: {0}, b: {0}, s: {0}, y: u64[96]", name_of(type)),
          fmt::format("var sum: u64 = 0\nfor i in a..b step {} {{ sum = sum * 3 + u64(i) }}\ny[t] = sum",
                      text));
      INFO(name_of(type) << " step " << text);
      checked(graph, fmt::format("a={} b={} s=9", top - 20, top));
      checked(graph, fmt::format("a={} b={} s={}", top - 2, top - 1, top / 2));
    }
  }
}

TEST_CASE("a step that is not positive traps, and so does a false assertion") {
  const Graph graph = kernel_of("s: i32, y: i32[96]", "for i in 0..4 step s { y[t] = i }\nassert t != s");
  for (const std::string_view target : {"gfx942", "sm_90"}) {
    for (const std::string_view words : {"s=0", "s=-1", "s=70"}) {
      CHECK_THROWS_AS(run_compiled(graph, target, inputs_for(graph, words)), Fault);
    }
  }
  checked(graph, "s=100");
}

TEST_CASE("invariants leave a loop within a budget, and cheap ones stay in an arm of a choice") {
  const auto lowered = [](std::string_view body) {
    return checked(kernel_of("n: i32, x: i32[96]",
                             fmt::format("var a = x[t]\nfor i in 0..n unroll 0 {{ {} }}\nx[t] = a", body)),
                   "n=3");
  };
  CHECK(count(lowered("a += t * n"), Op::Mul, 1) == 0);
  CHECK(count(lowered("if a > 50 { a += t * n }"), Op::Mul, 1) == 0);
  CHECK(count(lowered("if a > 50 { a += t * n } else { a += 1 }"), Op::Mul, 1) == 1);
  CHECK(count(lowered("if a > 50 { a += 1000 / (t + 1) }"), Op::Div, 1) == 0);
  const Program many = lowered("for j in 0..200 unroll 200 { a = a * 3 ^ (t ^ j) * n }");
  CHECK(ptx::peak_pressure(many) < 48);
}

TEST_CASE("neighbours share an address, and a loop adds only what it changes") {
  const Graph graph = kernel_of("n: i32, x: f32[n, n, 99], y: f32[96]", R"(var sum = 0.0
for i in 0..n unroll 0 { sum += x[i, 1, t] + x[i, 1, t + 3] + x[i, 2, t] }
y[t] = sum)");
  const Program program = checked(graph, "n=3", 1e-6);
  CHECK(count(program, Op::Mul, 1) == 2);  // by the stride, and by the size
  CHECK(count_if(program, 1, [&](const Instruction& i) {
          return i.op == Op::Add && program.results_of(i)[0].type == u64;
        }) == 1);
}

TEST_CASE("an index that wraps on its way inside keeps its constant") {
  const Graph graph =
      kernel_of("a: u32, b: i8, c: i64, x: i32[300], y: i32[96]",
                "y[t] = x[a + u32(t) + 200] + x[b - 100] * 3 + x[c + i64(t) + 0x10000000000] * 5");
  checked(graph, "a=4294967200 b=-100 c=-1099511627776");
}

TEST_CASE("a costly value that several branches use is computed once") {
  const Graph graph = kernel_of("x: f32[96], y: f32[96, 2]",
                                "let r = 1.0 / x[t]\nif t < 9 { y[t, 0] = r }\nif t > 5 { y[t, 1] = r }");
  CHECK(count(checked(graph), Op::Div) == 1);
}

TEST_CASE("several bounds tests share what they all use") {
  const Graph graph =
      kernel_of("n: i32, y: i32[96, 2]", "if t < 9 { y[t, 0] = t ^ n }\nif t > 5 { y[t, 1] = t ^ n }");
  CHECK(count(checked(graph, "n=5"), Op::Xor) == 1);
}

TEST_CASE("loads that a barrier parts from their branch need no guards and no negative offsets") {
  const Program program = checked(kernel_of("x: i32[96]", R"(shared s: i32[96]
s[t] = x[t]
for d in 1..4 { if t >= d { s[t] += s[t - d] } }
x[t] = s[t])"));
  CHECK(count(program, Kind::Load) == 8);
  CHECK(count_if(program, 0, [&](const Instruction& i) {
          return i.kind == Kind::Load && (i.offset < 0 || !program.operands_of(i)[0].is_constant());
        }) == 0);
}

TEST_CASE("an unrolled sum keeps up with its loads") {
  const Graph graph = kernel_of(
      "x: f32[96, 256], w: f32[256], y: f32[96]",
      "var sum = 0.0\nfor j in 0..256 unroll 256 { sum += x[t, j] * w[j] }\nif t < 90 { y[t] = sum }");
  const Program program = checked(graph, "", kUsualTolerance);
  CHECK(ptx::peak_pressure(program) < 64);
  CHECK(count(program, Op::Fma) == 256);
}

TEST_CASE("a product is fused only where nothing else uses it") {
  const auto fused = [](std::string_view body) {
    return count(checked(kernel_of("x: f32[96], y: f32[96]", body), "", 1e-6), Op::Fma);
  };
  CHECK(fused("y[t] = x[t] * 3.0 + y[t]") == 1);
  CHECK(fused("y[t] = y[t] - x[t] * 3.0") == 1);
  CHECK(fused("y[t] = 3.0 * x[t] - y[t]") == 1);
  CHECK(fused("let p = x[t] * 3.0; y[t] += p; x[t] = p") == 0);
}

TEST_CASE("a counter is uniform unless it is seen after lanes have parted") {
  const auto uniform_variables = [](std::string_view body) {
    const Program program = checked(kernel_of("n: i32, y: i32[96]", body), "n=4");
    return std::ranges::count_if(program.registers,
                                 [](const linear::Register& r) { return r.variable && r.uniform; });
  };
  CHECK(uniform_variables("if t < 50 { for i in 0..n unroll 0 { y[t] += i } }") == 1);
  CHECK(uniform_variables("for i in 0..t unroll 0 { y[t] += i }") == 1);
  CHECK(uniform_variables("var i = 0\nwhile i < t { i += n }\ny[t] = i") == 0);
}

TEST_CASE("any byte but 0 is true") {
  const Graph graph = kernel_of("flag: bool, x: bool[96], y: bool[96]", "y[t] = x[t] != flag");
  Array bytes = Array::zeros(boolean, {96});
  for (size_t i = 0; i < 96; ++i) bytes.bytes[i] = std::byte(i * 2);
  for (const std::string_view target : {"gfx942", "sm_90"}) {
    const auto y = run_compiled(graph, target, inputs_for(graph, "flag=true", {{"x", bytes}}))
                       .tensors.at("y")
                       .as<uint8_t>();
    CHECK(y[0] == 1);
    CHECK(std::ranges::count(y, 0) == 95);
  }
}

TEST_CASE("several values move in one access, whatever their type") {
  for (const Type type : {boolean, i8, u8, i16, f16, bf16, f32, i64}) {
    for (const uint32_t width : {2, 4}) {
      if (width * size_of(type) > 16) continue;
      Graph graph = kernel_of(fmt::format("x: {0}[384] align(16), y: {0}[384] align(16)", name_of(type)), "");
      ExprPool& pool = graph.exprs;
      const Expr t = pool.thread(0, 96);
      const auto element = [&](uint32_t tensor, int64_t guard) {
        return Element{
            graph[BufferId{tensor}].view, {pool.with(Op::Mul, t, width)}, pool.with(Op::Lt, t, guard)};
      };
      std::vector<Expr> values(width);
      for (Expr& value : values) value = pool.fresh(type);
      graph.control.body.push_back(graph.add(ops::Load{values, element(0, 80)}, {1, 1, 1}));
      std::ranges::reverse(values);
      if (width == 4) values[1] = pool.integer(type, -1);
      graph.control.body.push_back(graph.add(ops::Store{element(1, 90), values}, {2, 1, 2}));
      INFO(width << " of " << name_of(type));
      checked(graph);
    }
  }
}

TEST_CASE("every atomic on every type, in global and in shared memory") {
  for (const Type type : {i32, u32, i64, u64, f32, f64}) {
    for (const std::string_view op : {"add", "min", "max", "and", "or", "xor", "exchange"}) {
      if (is_float(type) && (op == "and" || op == "or" || op == "xor")) continue;
      // Where threads meet, only the final value is the same in any order; for an exchange not even that.
      const std::string body = fmt::format(R"(shared s: {0}[96]
let v = {0}(t * 37 % 101 - 50)
s[t] = {0}(t - 40); x[t] = {0}(t - 40)
old[t, 0] = atomic_{1}(x[t], v); old[t, 1] = atomic_{1}(s[t], v)
atomic_{1}(x[t % {2}], v); atomic_{1}(s[t % {2}], v)
old[t, 2] = s[t])",
                                           name_of(type), op, op == "exchange" ? 96 : 5);
      INFO(body);
      checked(kernel_of(fmt::format("x: {0}[96], old: {0}[96, 3]", name_of(type)), body));
    }
  }
}

TEST_CASE("a float atomic min passes over a NaN") {
  const Graph graph = kernel_of("x: f32[2]", "atomic_min(x[t & 1], t < 90 ? nan : f32(t))");
  check_compiled(graph, inputs_for(graph, "", {{"x", Array::of<float>({NAN, -0.0F})}}), 0);
}

TEST_CASE("a graph that skipped a transform is refused by name") {
  const auto linearize = [](std::string_view body) {
    Graph graph = kernel_of("y: f32[96]", body);
    return linear::linearize(graph);
  };
  CHECK_THROWS_WITH(linearize("y[t] = f32(groups.x)"), HEDDLE_CONTAINS("derive_arguments"));
  CHECK_THROWS_WITH(linearize("y[t] = exp(y[t])"), HEDDLE_CONTAINS("expand_math"));
  CHECK_THROWS_WITH(linearize("y[0 +: 96] = 1.0"), HEDDLE_CONTAINS("lower_tiles"));
  CHECK_THROWS_WITH(linearize("shared s: f32[96]\ns[t] = 1.0"), HEDDLE_CONTAINS("place_shared"));
}

}  // namespace
}  // namespace heddle::test
