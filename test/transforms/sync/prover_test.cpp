#include "heddle/prover.hpp"

#include <fmt/format.h>

#include <cstdlib>
#include <random>
#include <set>

#include "heddle/text.hpp"
#include "heddle/transforms.hpp"
#include "heddle/views.hpp"
#include "support/catch.hpp"

namespace heddle::test {
namespace {

Graph simplified(std::string_view text) {
  Graph graph = parse(text);
  simplify(graph);
  return graph;
}

/// The values of the leaves. Every parameter is `parameter`, and every Value is `counter`.
struct Point {
  int64_t parameter = 0;
  int64_t x = 0, y = 0;
  int64_t counter = 0;
};

int64_t value_at(const Graph& graph, Expr e, const Point& point) {
  return evaluate(graph.exprs, e,
                  [&](const Expression& leaf) {
                    const int64_t value = leaf.op == Op::Parameter ? point.parameter
                                          : leaf.op == Op::Value   ? point.counter
                                          : leaf.op != Op::Thread  ? 0
                                          : leaf.payload == 0      ? point.x
                                                                   : point.y;
                    return Scalar::of_integer(leaf.type, value).bits;
                  })
      .as_integer();
}

TEST_CASE("the tracer resolves views to their buffer and bytes") {
  Graph graph = simplified(R"(kernel k(n: i32, x: f32[8, n], y: u16[64]) grid(1) threads(8) {
    view row = x[3, 2 +: 16]
    view halves = reinterpret(row, u16)
    for i in 0..n {
      if thread.x < 5 { y[i] = 1 } else { halves[thread.x + i] = 2 }
    }
    let tile = transpose(x[4 +: 2, 1 +: 8])
    y[0 +: 8] = u16(reduce_sum(tile))
    atomic_add(x[0, 0], 1.0)
  })");
  AccessTrace trace(graph);
  REQUIRE(trace.accesses().size() == 5);

  const Access& store = trace.accesses()[1];
  CHECK(graph[store.buffer].name == "x");
  CHECK(store.kind == AccessKind::Write);
  CHECK(store.size == 2);
  CHECK(trace.access_of(store.node) == &store);
  CHECK(trace.loops_around(store.node).size() == 1);
  const Footprint& footprint = trace.footprint(store);
  CHECK(value_at(graph, footprint.offset, {.parameter = 20, .x = 6, .counter = 1}) ==
        (3 * 20 + 2) * 4 + 7 * 2);
  REQUIRE(footprint.guards.size() == 2);
  CHECK(value_at(graph, footprint.guards[0], {.parameter = 4, .counter = 4}) == 0);
  CHECK(value_at(graph, footprint.guards[1], {.x = 4}) == 0);
  CHECK(value_at(graph, footprint.guards[1], {.x = 5}) == 1);

  const Access& tile = trace.accesses()[2];
  CHECK(tile.kind == AccessKind::Read);
  CHECK(value_at(graph, trace.footprint(tile).offset, {.parameter = 20, .counter = 1}) == (5 * 20 + 2) * 4);
  CHECK(trace.accesses()[4].kind == AccessKind::Atomic);

  Prover prover(trace);
  CHECK(prover.can_overlap(tile, trace.accesses()[4], {}).answer == Answer::No);
  CHECK(prover.can_overlap(trace.accesses()[0], trace.accesses()[3], {}).answer == Answer::Yes);
  CHECK(prover.can_overlap(trace.accesses()[0], store, {}).answer == Answer::Unknown);
  CHECK(prover.solver_questions() == 0);
}

TEST_CASE("monotonicity and differences allow for wrapping") {
  Graph graph = parse("kernel k(i: i32, n: i32) grid(1) threads(64) {}");
  ExprPool& pool = graph.exprs;
  const Expr i = graph.value_of({0}), n = graph.value_of({1}), t = pool.thread(0, 64);
  AccessTrace trace(graph);
  Prover prover(trace);
  const std::array small{pool.with(Op::Lt, i, 1000), pool.apply(Op::Le, pool.integer(i32, 0), i)};

  CHECK(prover.is_monotonic(pool.with(Op::Div, t, 3), t, Direction::Rising) == Answer::Yes);
  CHECK(prover.is_monotonic(pool.with(Op::Rem, t, 3), t, Direction::Rising) == Answer::No);
  CHECK(prover.is_monotonic(pool.sub(i, t), t, Direction::Falling) == Answer::No);
  CHECK(prover.is_monotonic(pool.sub(i, t), t, Direction::Falling, small) == Answer::Yes);

  CHECK(prover.constant_difference(pool.with(Op::Add, i, 5), i) == std::nullopt);
  CHECK(prover.constant_difference(pool.with(Op::Add, i, 5), i, small) == 5);
  const Expr whole = pool.add(pool.with(Op::Mul, pool.with(Op::Div, t, 6), 6), pool.with(Op::Rem, t, 6));
  CHECK(prover.constant_difference(whole, t) == 0);
  CHECK(prover.constant_difference(pool.with(Op::Xor, t, 1), t) == std::nullopt);
  CHECK(prover.solver_questions() == 0);

  const Expr product = pool.mul(pool.convert(i, i64), pool.convert(n, i64));
  const std::array natural{pool.apply(Op::Le, pool.integer(i32, 0), n)};
  CHECK(prover.is_monotonic(product, i, Direction::Rising, natural, Effort::Quick) == Answer::Unknown);
  CHECK(prover.is_monotonic(product, i, Direction::Rising, natural) == Answer::Yes);
  CHECK(prover.is_monotonic(product, i, Direction::Rising) == Answer::No);
  CHECK(prover.is_monotonic(pool.mul(i, n), i, Direction::Rising, natural) != Answer::Yes);
}

constexpr int kWidth = 4, kHeight = 2, kWave = 4;
constexpr int kBegin = 1, kEnd = 7, kStep = 2;
constexpr int kLowest = -2, kHighest = 3;

/// Two guarded stores in a loop, at random indices of any types, in a kernel small enough to enumerate.
class RandomPair {
 public:
  explicit RandomPair(uint32_t seed) : random_(seed), pool_(graph.exprs) {
    graph.threads = {kWidth, kHeight, 1};
    graph.grid.fill(pool_.integer(i32, 1));
    const Expr parameter = graph.value_of(graph.parameters.add({"p", i32}));
    graph.assumptions = {{pool_.apply(Op::Le, pool_.integer(i32, kLowest), parameter)},
                         {pool_.with(Op::Le, parameter, kHighest)}};
    const Expr counter = pool_.fresh(i32);
    leaves_ = {pool_.thread(0, kWidth), pool_.thread(1, kHeight), graph.flat_thread(), parameter, counter};

    const std::array extent{pool_.integer(i32, 1024)};
    const ViewId bytes = graph[add_tensor(graph, "x", u8, extent)].view;
    const std::array views{bytes, bytes, reinterpret(graph, bytes, u16), reinterpret(graph, bytes, u32)};
    const Expr shared = integer(3);
    Block body;
    for (int i = 0; i < 2; ++i) {
      const ViewId view = views[below(4)];
      const Expr index = below(3) == 0 ? integer(3) : pool_.with(Op::Add, shared, below(3));
      const Element element{view, {index}, below(2) == 0 ? condition(2) : Expr{}};
      body.push_back(graph.add(ops::Store{element, {pool_.integer(graph[view].element, 0)}}, {}));
    }
    const auto number = [&](int value) { return pool_.integer(i32, value); };
    loop = graph.add(ops::For{counter, number(kBegin), number(kEnd), number(kStep), 1, body}, {});
    graph.control.body = {loop};
    pairing = {static_cast<Between>(below(3)), kWave, below(2) == 0 ? loop : NodeId{},
               pick({0U, 0U, 1U, 1U, 2U})};
  }

  /// Every pair of threads that collides.
  std::set<std::array<uint32_t, 2>> enumerate() const {
    std::set<std::array<uint32_t, 2>> found;
    for (int parameter = kLowest; parameter <= kHighest; ++parameter) {
      const Block& body = graph[loop].as<ops::For>()->body;
      const std::vector<Touch> later = touches(body[1], parameter);
      for (const Touch& a : touches(body[0], parameter)) {
        for (const Touch& b : later) {
          if (a.begin < b.end && b.begin < a.end && are_paired(a, b)) found.insert({a.thread, b.thread});
        }
      }
    }
    return found;
  }

  Graph graph;
  NodeId loop;
  Pairing pairing;

 private:
  struct Touch {
    uint32_t thread;
    int counter;
    int64_t begin, end;
  };

  std::vector<Touch> touches(NodeId store, int parameter) const {
    const Element& element = *element_of(graph[store]);
    const int64_t size = size_of(graph[element.view].element);
    std::vector<Touch> all;
    for (uint32_t thread = 0; thread < kWidth * kHeight; ++thread) {
      for (int counter = kBegin; counter < kEnd; counter += kStep) {
        const Point point{parameter, thread % kWidth, thread / kWidth, counter};
        const int64_t index = value_at(graph, element.indices[0], point);
        if (index < 0 || index >= 1024 / size ||
            (element.guard && value_at(graph, element.guard, point) == 0))
          continue;
        all.push_back({thread, counter, index * size, (index + 1) * size});
      }
    }
    return all;
  }

  bool are_paired(const Touch& a, const Touch& b) const {
    if (pairing.between == Between::DifferentThreads && a.thread == b.thread) return false;
    if (pairing.between == Between::DifferentWaves && a.thread / kWave == b.thread / kWave) return false;
    if (!pairing.loop) return a.counter == b.counter;
    const int trips = (b.counter - a.counter) / kStep;
    return trips > 0 && (pairing.within_trips == 0 || trips <= static_cast<int>(pairing.within_trips));
  }

  int below(int count) { return static_cast<int>(random_() % count); }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(static_cast<int>(choices.size()))];
  }

  Expr condition(int depth) {
    if (depth > 1 && below(3) == 0) {
      const Expr first = condition(depth - 1);
      const Op op = pick({Op::And, Op::Or});
      return pool_.apply(op, first, condition(depth - 1));
    }
    const Expr first = integer(1);
    const Op op = pick({Op::Lt, Op::Le, Op::Eq, Op::Ne});
    return pool_.apply(op, first, pool_.convert(integer(1), pool_.type(first)));
  }

  Expr integer(int depth) {
    if (depth == 0) return leaves_[below(static_cast<int>(leaves_.size()))];
    const Expr a = integer(depth - 1);
    const Type type = pool_.type(a);
    const auto other = [&] { return pool_.convert(integer(below(depth)), type); };
    const auto with = [&](std::initializer_list<Op> ops, std::initializer_list<int64_t> constants) {
      const Op op = pick(ops);
      return pool_.with(op, a, pick(constants));
    };
    switch (below(12)) {
      case 0: return pool_.convert(a, pick({i8, u8, u32, i64, u64}));
      case 1: return with({Op::Mul, Op::Add}, {-1, 2, 3, 4, 8, 64, 127, 1 << 30, INT32_MAX});
      case 2: return with({Op::Div, Op::Rem, Op::CeilDiv}, {2, 3, 4, 7});
      case 3: return with({Op::And, Op::Or, Op::Xor}, {1, 3, 5, 6, -4, -7});
      case 4: return with({Op::Shl, Op::Shr}, {1, 2, 7, 30, 33});
      case 5: {
        const Op op = pick({Op::Mul, Op::Min, Op::Max, Op::Xor, Op::Or, Op::And});
        return pool_.apply(op, a, other());
      }
      case 6: {
        if (depth == 1) return a;
        const Expr choice = condition(1);
        return pool_.select(choice, a, other());
      }
      case 7: return pool_.apply(pick({Op::Neg, Op::Not, Op::Abs}), a);
      case 8: return pool_.sub(a, other());
      default: return pool_.add(pool_.with(Op::Mul, a, 1 + below(8)), other());
    }
  }

  std::mt19937 random_;
  ExprPool& pool_;
  std::vector<Expr> leaves_;
};

uint32_t question_count(uint32_t usual) {
  const char* factor = std::getenv("HEDDLE_PROVER_FACTOR");
  return factor != nullptr ? usual * std::stoul(factor) : usual;
}

void check_against_enumeration(const RandomPair& pair, const Overlap& overlap) {
  const auto collisions = pair.enumerate();
  if (overlap.answer == Answer::No) CHECK(collisions.empty());
  if (overlap.answer == Answer::Yes) CHECK(collisions.contains(overlap.threads));
}

TEST_CASE("quick answers agree with enumeration") {
  const uint32_t count = question_count(1500);
  std::array<uint32_t, 3> answers{};
  for (uint32_t seed = 0; seed < count; ++seed) {
    INFO("seed " << seed);
    RandomPair pair(seed);
    AccessTrace trace(pair.graph);
    Prover prover(trace);
    const Overlap overlap =
        prover.can_overlap(trace.accesses()[0], trace.accesses()[1], pair.pairing, Effort::Quick);
    check_against_enumeration(pair, overlap);
    ++answers[static_cast<size_t>(overlap.answer)];

    const std::array both{&trace.accesses()[0], &trace.accesses()[1]};
    if (prover.is_thread_private(both)) {
      pair.pairing.between = Between::DifferentThreads;
      CHECK(pair.enumerate().empty());
    }
  }
  INFO(fmt::format("{} no, {} yes, {} unknown", answers[0], answers[1], answers[2]));
  CHECK(answers[0] > count / 4);
  CHECK(answers[1] > count / 5);
  CHECK(answers[2] < count / 4);
}

TEST_CASE("quick answers agree with Z3, and Z3 with enumeration") {
  const uint32_t count = question_count(60);
  uint32_t compared = 0;
  for (uint32_t seed = 0; seed < count; ++seed) {
    INFO("seed " << seed);
    RandomPair pair(seed + 1'000'000);
    AccessTrace trace(pair.graph);
    Prover prover(trace);
    const auto ask = [&](Effort effort) {
      return prover.can_overlap(trace.accesses()[0], trace.accesses()[1], pair.pairing, effort);
    };
    const Answer quick = ask(Effort::Quick).answer;
    CHECK(prover.solver_questions() == 0);
    const Overlap slow = ask(Effort::SolverOnly);
    check_against_enumeration(pair, slow);
    if (quick == Answer::Unknown || slow.answer == Answer::Unknown) continue;
    CHECK(quick == slow.answer);
    ++compared;
  }
  CHECK(compared > count / 2);
}

}  // namespace
}  // namespace heddle::test
