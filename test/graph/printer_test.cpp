// Printed text parses back to the same meaning, and prints the same again.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>

#include "heddle/compile.hpp"
#include "heddle/rewrite.hpp"
#include "heddle/text.hpp"
#include "heddle/verify.hpp"
#include "heddle/views.hpp"
#include "support/catch.hpp"
#include "support/kernels.hpp"

namespace heddle {
namespace {

Graph round_trip(const Graph& graph) {
  const std::string text = to_text(graph);
  INFO(text.substr(0, 4000));
  Graph back = parse(text);
  verify(back);
  const std::string again = to_text(back);
  // Catch is slow to show long texts, so compare them from the line where they part.
  const size_t same = std::ranges::mismatch(text, again).in1 - text.begin();
  const size_t line = text.rfind('\n', same - 1);
  REQUIRE(text.substr(line, 400) == again.substr(line, 400));
  return back;
}

TEST_CASE("the examples survive printing, before and after each transform") {
  const std::vector<std::string> pipeline = {"specialize",       "simplify",   "unroll",       "simplify",
                                             "lower_tiles",      "simplify",   "place_shared", "insert_sync",
                                             "derive_arguments", "expand_math"};
  std::string last;
  for (const auto& [kernel, words] : test::example_launches()) {
    if (std::exchange(last, kernel) == kernel) continue;
    const Graph original = test::example(kernel);
    const test::Inputs inputs = test::inputs_for(original, words);
    CAPTURE(kernel);
    test::check_same_meaning(round_trip(original), original, inputs, 0);
    for (const char* target : {"gfx942", "sm_90"}) {
      Graph graph = original;
      for (const std::string& transform : pipeline) {
        CAPTURE(target, transform);
        run_transforms(graph, std::vector{transform}, Target::named(target), {});
        const Graph back = round_trip(graph);
        if (transform == pipeline.back()) test::check_same_meaning(back, graph, inputs, 0);
      }
    }
  }
}

TEST_CASE("each lowered form prints as it is written") {
  const std::string text = R"(heddle 1
kernel forms(n: i32, x: f16[n, 8] strides(pitch, 1) align(16) ordered_with(y), y: u32[n] noalias)
    grid(1, i64(n)) threads(32, 2) sync(manual) wave(64) {
  derive scale: u32 = magic(u32(n + groups.y))
  derive pitch: i64 = i64(n) * 8
  assume (address(y) & 15) == 0, "y is misaligned"
  shared s: u32[64] align(16) offset(32) staging
  let t0 = thread.x < n
  let t1, t2 = load(x[thread.x, 0], u32) when t0
  independent {
    store(s[thread.x * 2], t1, 7) when t0
  }
  barrier(wave, shared)
  barrier(workgroup, shared)
  barrier
  let t3 = shuffle_xor(t2, 1)
  let t4 = shuffle_index(t3, 63)
  let t5, t6, t7, t8 = mfma_16x16x16_f16([t1, t2], [t3, t4], [0.0, -0.0, 1.5, 0.0])
  var v: u32
  loop {
    let t9 = atomic_max(y[u8(0)], mulhi(scale, clz(t4))) when t0
    v = t9
    exit unless t9 < 3
    store(x[0, 0], f32(1.0), native_exp2(t5))
    y[1] = v
  }
}
)";
  const Graph graph = parse(text);
  verify(graph);
  CHECK(to_text(graph) == text);
}

/// A kernel of one thread with no body, for graphs that the builder did not make.
Graph empty_kernel() {
  Graph graph;
  graph.name = "k";
  graph.grid.fill(graph.exprs.integer(i32, 1));
  return graph;
}

ViewId add_vector(Graph& graph, const std::string& name, Type type, int length) {
  return graph[add_tensor(graph, name, type, std::array{graph.exprs.integer(i32, length)})].view;
}

TEST_CASE("constants keep every bit") {
  std::mt19937_64 random(3);
  for (const Type type : {f16, bf16, f32, f64, i8, i64, u64}) {
    const uint64_t sign = mask_of(type) / 2 + 1;
    std::vector<uint64_t> patterns = {0, 1, sign, sign - 1, mask_of(type)};
    if (is_float(type)) {
      const uint64_t infinity = Scalar::of_float(type, INFINITY).bits;
      patterns.insert(patterns.end(), {infinity, infinity | sign, infinity - 1, infinity + 1,
                                       Scalar::of_float(type, NAN).bits});
    }
    while (patterns.size() < 600) patterns.push_back(random() & mask_of(type));

    Graph graph = empty_kernel();
    const Element out{add_vector(graph, type == f32 ? "inf" : "out", type, 1), {graph.exprs.integer(i32, 0)}};
    for (const uint64_t bits : patterns)
      graph.control.body.push_back(graph.add(ops::Store{out, {graph.exprs.constant({type, bits})}}, {}));
    const Graph back = round_trip(graph);
    std::vector<uint64_t> stored;
    stored.reserve(patterns.size());
    for (const NodeId id : back.control.body)
      stored.push_back(back.exprs[back[id].as<ops::Store>()->values[0]].payload);
    CHECK(stored == patterns);
  }
}

/// Random expressions of every Op and type, in random control flow, with variables whose names clash.
class RandomKernel {
 public:
  explicit RandomKernel(uint32_t seed) : random_(seed) {}

  Graph make() {
    out_ = add_vector(graph_, "t0", u64, kSlots);
    values_ = {pool_.convert(graph_.value_of(graph_.parameters.add({"i", i32})), i64)};
    graph_.control.body = writer_.nested([&] { statements(2); });
    return graph_;
  }

 private:
  static constexpr int kSlots = 1024;

  template <class Items>
  auto pick(const Items& items) {
    return items[random_() % items.size()];
  }
  Type any_type() { return static_cast<Type>(random_() % 13); }

  Expr operand(Type type) {
    if (random_() % 4 == 0) return pool_.integer(type, static_cast<int64_t>(random_() % 9) - 4);
    return pool_.convert(pick(values_), type);
  }

  void grow() {
    const Op op = static_cast<Op>(static_cast<int>(Op::Neg) +
                                  random_() % (static_cast<int>(Op::Select) - static_cast<int>(Op::Neg) + 1));
    const Type type = any_type();
    std::array<Expr, 3> in;
    for (uint32_t i = 0; i < arity_of(op); ++i) in[i] = operand(op == Op::Select && i == 0 ? boolean : type);
    if (op == Op::Magic) return;  // not for the device
    try {
      values_.push_back(op == Op::Bitcast ? pool_.bitcast(in[0], any_type())
                                          : pool_.apply(op, in[0], in[1], in[2]));
    } catch (const Error&) {  // the operation does not take this type
      grow();
    }
  }

  void store(Expr value) {
    const Expr bits =
        pool_.type(value) == boolean ? value : pool_.bitcast(value, unsigned_of(pool_.type(value)));
    writer_.emit(ops::Store{{out_, {pool_.integer(i32, slots_++ % kSlots)}}, {pool_.convert(bits, u64)}});
  }

  Block block(int depth, Expr counter = {}) {
    const size_t values = values_.size(), variables = variables_.size();
    if (counter) values_.push_back(counter);
    Block nodes = writer_.nested([&] { statements(depth); });
    values_.resize(values);
    variables_.resize(variables);
    return nodes;
  }

  void statements(int depth) {
    static const std::vector<std::string> names = {"v",   "v",   "v_1",  "t1",  "i",
                                                   "for", "nan", "view", "a.b", ""};
    for (int count = 0; count < 8; ++count) {
      for (int i = 0; i < 3; ++i) grow();
      const uint32_t kind = random_() % 10;
      if (kind == 0) {
        variables_.push_back(writer_.variable(pick(names), values_.back()));
      } else if (kind <= 2 && !variables_.empty()) {
        values_.push_back(writer_.read(pick(variables_)));
      } else if (kind == 3 && !variables_.empty()) {
        const VariableId variable = pick(variables_);
        writer_.assign(variable, operand(graph_[variable].type));
      } else if (kind == 4 && depth > 0) {
        writer_.emit(ops::If{operand(boolean), block(depth - 1), block(depth - 1)});
      } else if (kind == 5 && depth > 0) {
        const Type type = pick(std::array{i32, u8, i64});
        const Expr counter = pool_.fresh(type);
        writer_.emit(ops::For{counter, pool_.integer(type, 0), pool_.integer(type, 4), pool_.integer(type, 2),
                              1, block(depth - 1, counter)});
      } else {
        store(values_.back());
      }
    }
  }

  std::mt19937 random_;
  Graph graph_ = empty_kernel();
  ExprPool& pool_ = graph_.exprs;
  BlockWriter writer_{graph_};
  ViewId out_;
  int slots_ = 0;
  std::vector<Expr> values_;
  std::vector<VariableId> variables_;
};

TEST_CASE("random kernels survive printing") {
  for (uint32_t seed = 0; seed < 100; ++seed) {
    CAPTURE(seed);
    const Graph graph = RandomKernel(seed).make();
    verify(graph);
    test::check_same_meaning(round_trip(graph), graph,
                             test::inputs_for(graph, fmt::format("i={}", seed % 11)), 0);
  }
}

}  // namespace
}  // namespace heddle
