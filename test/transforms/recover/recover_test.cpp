#include "recover/recover.hpp"

#include <algorithm>

#include "fuzz/random.hpp"
#include "heddle/rewrite.hpp"
#include "heddle/verify.hpp"
#include "support/catch.hpp"
#include "support/kernels.hpp"
#include "support/one_thread.hpp"

namespace heddle::test {
namespace {

using End = OneThread::End;

OneThread run(const Graph& graph, const std::vector<uint64_t>& arguments, uint64_t most_trips = 600) {
  OneThread thread(graph, arguments, most_trips);
  thread.run(graph.control.body);
  return thread;
}

struct Writer : BlockWriter {
  explicit Writer(Graph& kernel) : BlockWriter(kernel), graph(kernel), pool(kernel.exprs) {}

  Expr argument(uint32_t number) { return graph.value_of({number}); }
  Element at(ViewId view, Expr address) {
    return {view, {pool.convert(address, address_type(graph[graph[view].buffer].space) == u32 ? i32 : i64)}};
  }
  void store(ViewId view, Expr address) { emit(ops::Store{at(view, address), {pool.integer(u8, 1)}}); }
  Expr load(ViewId view, Expr address, Type type) {
    const Expr value = pool.fresh(type);
    emit(ops::Load{{value}, at(view, address)});
    return value;
  }
  Expr bump(VariableId variable, Expr step) {
    const Expr next = pool.add(read(variable), step);
    assign(variable, next);
    return next;
  }
  void loop(const std::function<Expr()>& head, const std::function<void()>& tail = [] {}) {
    ops::Loop op;
    op.head = nested([&] { op.condition = head(); });
    op.tail = nested(tail);
    emit(std::move(op));
  }

  Graph& graph;
  ExprPool& pool;
};

// Loops.

enum class Form : uint8_t { TestFirst, TestLast, Guarded, TestInside, Breaks };

/// Runs from arg0 to arg1. A step of 0 stands for arg2.
struct LoopShape {
  Type type = i32;
  Op test = Op::Lt;
  bool rises = true;
  int64_t step = 1;
  Form form = Form::Guarded;
};

Graph loop_of(const LoopShape& shape) {
  Graph graph = foreign_kernel({shape.type, shape.type, shape.type});
  const ViewId memory = whole_space(graph, Space::Global);
  Writer out(graph);
  ExprPool& pool = graph.exprs;
  const Expr size = shape.step != 0 ? pool.integer(shape.type, shape.step) : out.argument(2);
  const Expr step = shape.rises ? size : pool.apply(Op::Neg, size);
  const auto test = [&](Expr i) {
    return shape.rises ? pool.apply(shape.test, i, out.argument(1))
                       : pool.apply(shape.test, out.argument(1), i);
  };
  graph.control.body = out.nested([&] {
    const VariableId i = out.variable("i", out.argument(0));
    const VariableId wide = out.variable("wide", pool.convert(out.argument(0), i64));
    const VariableId pointer = out.variable("pointer", pool.integer(u64, 1000));
    const VariableId other = out.variable("other", pool.convert(out.argument(1), u16));
    const VariableId last = out.variable("last", out.argument(2));
    const auto show = [&] {
      for (const VariableId v : {i, wide, pointer, other, last}) out.store(memory, out.read(v));
    };
    const auto trip = [&] {
      show();
      out.assign(last, out.read(i));
      out.bump(pointer, pool.with(Op::Mul, pool.convert(step, u64), 4));
      out.bump(other, pool.integer(u16, -7));
      out.assign(wide, pool.convert(out.bump(i, step), i64));
    };
    const auto go_on = [&] { return test(out.read(i)); };
    const auto rotated = [&] { out.loop([&] { return trip(), go_on(); }); };
    switch (shape.form) {
      case Form::TestFirst: out.loop(go_on, trip); break;
      case Form::TestLast: rotated(); break;
      case Form::Guarded: out.emit(ops::If{test(out.argument(0)), out.nested(rotated)}); break;
      case Form::TestInside: out.loop([&] { return show(), go_on(); }, trip); break;
      case Form::Breaks:
        out.loop([&] {
          trip();
          const Expr found = pool.with(Op::And, out.load(memory, pool.integer(i64, 0), u32), 7);
          return pool.both(go_on(), pool.with(Op::Ne, found, 0));
        });
    }
    show();
  });
  return graph;
}

/// Near 0, and near the ends of the signed and the unsigned type.
uint64_t edge_value(fuzz::Random& random, Type type, uint32_t edge) {
  return ((edge == 0 ? 0 : mask_of(type) >> (edge - 1)) + random.below(41) - 20) & mask_of(type);
}

/// Tells whether the original ended.
bool check_same_trips(const Graph& got_graph, const OneThread& want, const std::vector<uint64_t>& arguments) {
  const OneThread got = run(got_graph, arguments);
  if (want.end == End::Endless) {
    REQUIRE(got.end != End::Finished);
    return false;
  }
  REQUIRE(got.end == End::Finished);
  REQUIRE((got.touches == want.touches));
  return true;
}

void check_loop(const LoopShape& shape, fuzz::Random& random) {
  INFO(name_of(shape.type) << " " << name_of(shape.test) << " rises " << shape.rises << " step " << shape.step
                           << " form " << static_cast<int>(shape.form));
  const Graph original = loop_of(shape);
  Graph exact = original;
  recover_loops(exact);
  verify(exact);
  Graph counted = original;
  const std::vector<Expr> conditions = count_loops(counted);
  verify(counted);

  const bool never_wraps = shape.step != 0 && (shape.test == Op::Ne || shape.step != 3);
  if (shape.form != Form::Breaks) CHECK(count_nodes<ops::Loop>(exact) == (never_wraps ? 0 : 1));
  CHECK(count_nodes<ops::Loop>(counted) == (shape.step == 0 && shape.test == Op::Ne ? 1 : 0));

  for (int i = 0; i < 6; ++i) {
    const uint32_t edge = random.below(3);
    const uint64_t from = edge_value(random, shape.type, edge);
    const std::vector<uint64_t> arguments{from, edge_value(random, shape.type, edge), random.below(6)};
    INFO(arguments[0] << " " << arguments[1] << " " << arguments[2]);
    // A loop over 8 bits ends within 256 trips, or never.
    const OneThread want = run(original, arguments, shape.type == i8 || shape.type == u8 ? 260 : 50);
    if (want.end == End::Endless && size_of(shape.type) > 1) continue;
    check_same_trips(exact, want, arguments);
    OneThread launch(counted, arguments, 0);
    // After a break the trips that are left idle, and they may be many.
    const bool is_quick = shape.form != Form::Breaks || size_of(shape.type) == 1;
    if (is_quick && std::ranges::all_of(conditions, [&](Expr e) { return launch(e) != 0; }))
      check_same_trips(counted, want, arguments);
  }
}

TEST_CASE("counted loops make the same trips, also where they wrap") {
  fuzz::Random random(1);
  for (const Type type : {i8, u8, i32, u32, i64, u64}) {
    for (const Op test : {Op::Lt, Op::Le, Op::Ne}) {
      for (const int64_t step : {0, 1, 3, 4}) {
        for (const Form form :
             {Form::TestFirst, Form::TestLast, Form::Guarded, Form::TestInside, Form::Breaks}) {
          for (const bool rises : {true, false}) check_loop({type, test, rises, step, form}, random);
        }
      }
    }
  }
}

const ops::For& only_for(const Graph& graph) {
  const ops::For* found = nullptr;
  for_each_node(graph, graph.control.body, [&](NodeId id) {
    if (graph[id].as<ops::For>() != nullptr) found = graph[id].as<ops::For>();
  });
  REQUIRE(count_nodes<ops::For>(graph) == 1);
  return *found;
}

TEST_CASE("a guarded loop keeps its own bounds, and its inductions need no variable") {
  for (const int64_t step : {1, 0}) {
    Graph graph = loop_of({.step = step});
    CHECK(count_loops(graph).size() == (step == 0 ? 2 : 0));
    const ops::For& loop = only_for(graph);
    CHECK(loop.begin == graph.value_of({0}));
    CHECK(loop.end == graph.value_of({1}));
    CHECK(count_nodes<ops::Assert>(graph) == 0);
    // Only `last` is carried.
    CHECK(std::ranges::count_if(loop.body, [&](NodeId id) { return graph[id].as<ops::Read>() != nullptr; }) ==
          1);
  }
}

TEST_CASE("a pointer that runs on through an unrolled loop, its remainder and a loop around them is affine") {
  Graph graph = foreign_kernel({u64, u32, u32});
  const ViewId memory = whole_space(graph, Space::Global);
  Writer out(graph);
  ExprPool& pool = graph.exprs;
  graph.control.body = out.nested([&] {
    const VariableId pointer = out.variable("pointer", out.argument(0));
    const auto count_down = [&](Expr from, int64_t step, const std::function<void()>& body) {
      const VariableId left = out.variable("left", from);
      const auto trip = [&] {
        return body(), pool.with(Op::Ne, out.bump(left, pool.integer(u32, -step)), 0);
      };
      out.emit(ops::If{pool.with(Op::Ne, from, 0), out.nested([&] { out.loop(trip); })});
    };
    const auto touch = [&] { out.store(memory, out.bump(pointer, pool.integer(u64, 8))); };
    const Expr rest = pool.with(Op::And, out.argument(1), 1);
    count_down(out.argument(2), 1, [&] {
      count_down(pool.sub(out.argument(1), rest), 2, [&] { touch(), touch(); });
      count_down(rest, 1, touch);
    });
  });
  const Graph original = graph;
  recover_loops(graph);
  verify(graph);
  CHECK(count_nodes<ops::For>(graph) == 3);
  CHECK(count_nodes<ops::Assert>(graph) == 0);
  CHECK(count_nodes<ops::Read>(graph) == 0);
  for (uint64_t n = 0; n < 7; ++n) CHECK(check_same_trips(graph, run(original, {64, n, 3}), {64, n, 3}));
}

TEST_CASE("the example kernels mean the same after recovery") {
  for (const ExampleLaunch& launch : example_launches()) {
    INFO(launch.kernel);
    const Graph original = example(launch.kernel);
    if (count_nodes<ops::MatMul>(original) != 0) continue;
    Graph graph = original;
    recover_loops(graph);
    recover_pointers(graph);
    verify(graph);
    check_same_meaning(graph, original, inputs_for(original, launch.words));
  }
}

// Pointers.

/// Its parameters are three u64 and a u32.
struct Addresses {
  Graph graph = foreign_kernel({u64, u64, u64, u32});
  ViewId global = whole_space(graph, Space::Global);
  ViewId shared = whole_space(graph, Space::Shared);
  ViewId generic = whole_space(graph, Space::Generic);
  Writer out{graph};
  ExprPool& pool = graph.exprs;
  Expr p = out.argument(0), q = out.argument(1), r = out.argument(2), n = out.argument(3);
  Expr scaled = pool.with(Op::Mul, pool.convert(n, u64), 4);
  Expr is_odd = pool.with(Op::Ne, pool.with(Op::And, n, 1), 0);

  Expr declare(const std::string& name, Space space) {
    const BufferId buffer = add_bytes(graph, name, space, Buffer::Extent::Declared, 256);
    out.emit(ops::Declare{buffer});
    return pool.convert(graph.address_of(buffer), u64);
  }
  Expr cvta(const std::string& how, Expr address) {
    const Expr result = pool.fresh(u64);
    out.emit(ops::Opaque{{result}, "cvta." + how + ".u64 $0, $1", {address}});
    return result;
  }

  /// The buffer of each store after recovery, with "*" for a whole space.
  std::string roots(const std::function<void()>& write) {
    graph.control.body = out.nested(write);
    const Graph original = graph;
    recover_pointers(graph);
    verify(graph);
    for (const uint64_t count : {2, 5}) {
      const std::vector<uint64_t> arguments{0x7F0000001004, ~uint64_t{0} - 8, 0x123456789, count};
      CHECK(check_same_trips(graph, run(original, arguments), arguments));
    }
    std::string names;
    for_each_node(graph, graph.control.body, [&](NodeId id) {
      if (graph[id].as<ops::Store>() == nullptr) return;
      const Buffer& buffer = graph[graph[view_of(graph[id])].buffer];
      const bool is_whole = buffer.extent == Buffer::Extent::WholeSpace;
      names += (names.empty() ? "" : " ") + (!is_whole                       ? buffer.name
                                             : buffer.space == Space::Shared ? "shared*"
                                                                             : "*");
    });
    return names;
  }
};

TEST_CASE_METHOD(Addresses, "a parameter is the root of the sums that it begins") {
  CHECK(roots([&] {
          out.store(global, pool.add(scaled, p));
          out.store(generic, pool.add(q, pool.with(Op::Shl, r, 2)));
          out.store(global, pool.with(Op::And, pool.with(Op::Add, p, 15), -16));
          out.store(global, pool.select(is_odd, pool.sub(q, scaled), pool.integer(u64, 0)));
        }) == "arg0 arg1 arg0 arg1");
  CHECK(!graph.parameters[{2}].tensor);
  CHECK(graph[graph.control.body[0]].as<ops::Store>()->to.indices[0] == pool.convert(scaled, i64));
}

TEST_CASE_METHOD(Addresses, "what may be an offset, or one of two pointers, is no root") {
  CHECK(roots([&] {
          const Expr loaded = out.load(global, pool.integer(u64, 8), u64);
          const Expr halves = pool.add(pool.with(Op::Shl, pool.convert(n, u64), 32), pool.convert(n, u64));
          for (const Expr address :
               {pool.add(p, q), pool.add(loaded, r), pool.select(is_odd, p, q), pool.add(halves, r),
                pool.add(pool.sub(p, q), r), pool.with(Op::Add, r, int64_t{1} << 46)})
            out.store(global, address);
        }) == "* * * * * *");
}

TEST_CASE_METHOD(Addresses, "a parameter that is a pointer in one place is one everywhere") {
  CHECK(roots([&] {
          out.store(global, pool.add(r, p));
          out.store(global, pool.add(p, scaled));
          out.store(global, pool.add(pool.sub(q, p), p));
        }) == "arg0 arg0 *");
}

TEST_CASE_METHOD(Addresses, "a root is followed round a loop, but not through a swap") {
  CHECK(roots([&] {
          const VariableId walker = out.variable("walker", p);
          const VariableId front = out.variable("front", q);
          const VariableId back = out.variable("back", r);
          const VariableId left = out.variable("left", n);
          out.loop([&] {
            out.store(global, out.bump(walker, pool.convert(out.read(left), u64)));
            const Expr old = out.read(front);
            out.store(global, old);
            out.assign(front, out.read(back));
            out.assign(back, old);
            return pool.with(Op::Ne, out.bump(left, pool.integer(u32, -1)), 0);
          });
          out.store(global, out.read(walker));
        }) == "arg0 * arg0");
}

TEST_CASE_METHOD(Addresses, "a generic address gets its space back, and its buffer if it has one") {
  CHECK(roots([&] {
          const Expr a = declare("a", Space::Shared);
          const Expr b = declare("b", Space::Shared);
          const Expr stack = declare("stack", Space::Private);
          const Expr in_a = pool.add(cvta("shared", pool.with(Op::Add, a, 8)), scaled);
          const Expr in_b = cvta("shared", b);
          const Expr in_stack = cvta("local", stack);
          out.store(shared, pool.add(pool.convert(b, u32), n));
          out.store(shared, pool.select(is_odd, a, b));
          out.store(generic, in_a);
          out.store(generic, pool.add(in_stack, scaled));
          out.store(generic, pool.select(is_odd, in_a, in_b));
          out.store(generic, pool.select(is_odd, in_a, p));
          out.store(shared, cvta("to.shared", in_a));
        }) == "b shared* a stack shared* * a");
}

}  // namespace
}  // namespace heddle::test
