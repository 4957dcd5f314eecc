#include "import/structure.hpp"

#include <algorithm>

#include "fuzz/random.hpp"
#include "heddle/rewrite.hpp"
#include "heddle/text.hpp"
#include "heddle/verify.hpp"
#include "import/locks.hpp"
#include "recover/recover.hpp"
#include "support/catch.hpp"
#include "support/kernels.hpp"
#include "support/one_thread.hpp"

namespace heddle::test {
namespace {

using import::FlowGraph;
using import::kExit;

struct Program {
  Graph graph = foreign_kernel({u32, u32});
  ViewId memory = whole_space(graph, Space::Global);
  FlowGraph flow;

  Element at(int64_t address) { return {memory, {graph.exprs.integer(i64, address)}}; }

  Expr load(BlockWriter& out, int64_t address) {
    const Expr value = graph.exprs.fresh(u32);
    out.emit(ops::Load{{value}, at(address)});
    return value;
  }

  /// Each block stores its number, and one with two targets branches on what it loads.
  void shape(const std::vector<std::vector<uint32_t>>& targets) {
    for (const std::vector<uint32_t>& to : targets) {
      const auto number = static_cast<int64_t>(flow.size());
      import::BasicBlock& block = flow.emplace_back();
      BlockWriter out(graph);
      block.nodes = out.nested([&] {
        out.emit(ops::Store{at(4 * number), {graph.exprs.integer(u32, number)}});
        if (to.size() == 2)
          block.condition = graph.exprs.with(Op::Ne, graph.exprs.with(Op::Rem, load(out, 0), 5), 0);
      });
      block.next = to[0];
      block.otherwise = to.back();
    }
  }

  Graph structured() const {
    Graph copy = graph;
    copy.control.body = import::structure(copy, flow);
    verify(copy);
    return copy;
  }

  OneThread follow_jumps(const std::vector<uint64_t>& arguments) const {
    OneThread thread(graph, arguments, 300 + flow.size());
    for (uint32_t at = 0; at != kExit && thread.run(flow[at].nodes) && thread.may_repeat();)
      at = !flow[at].condition || thread(flow[at].condition) != 0 ? flow[at].next : flow[at].otherwise;
    return thread;
  }

  /// Tells whether the jumps came to an end and read no unassigned register, so that there was something to
  /// compare.
  bool check(const Graph& result, const std::vector<uint64_t>& arguments) const {
    const OneThread want = follow_jumps(arguments);
    if (want.end == OneThread::End::Endless || want.read_nothing) return false;
    OneThread got(result, arguments, 100'000);
    got.run(result.control.body);
    if (got.read_nothing || got.end != want.end || got.touches != want.touches)
      FAIL(to_text(structured()) << to_text(result));
    return true;
  }
};

class RandomProgram : public Program {
 public:
  explicit RandomProgram(uint64_t seed) : random_(seed), pool_(graph.exprs), out_(graph) {
    for (uint32_t i = random_.between(1, 5); i > 0; --i)
      registers_.push_back(graph.control.variables.add({"r", u32}));
    flow.resize(random_.between(1, random_.one_of({4U, 10U, 30U})));
    const uint32_t backwards = random_.one_of({0U, 15U, 35U});
    const auto count = static_cast<uint32_t>(flow.size());
    for (uint32_t at = 0; at < count; ++at) {
      import::BasicBlock& block = flow[at];
      block.nodes = out_.nested([&] {
        for (const VariableId id : registers_) {
          if (at == 0 && random_.percent(90)) out_.assign(id, pool_.with(Op::And, load(out_, 0), 7));
        }
        for (uint32_t i = random_.below(4); i > 0; --i) statement();
        block.is_dead_end = random_.percent(3);
        if (block.is_dead_end) out_.emit(ops::Assert{pool_.truth(false)});
        if (random_.percent(70)) block.condition = condition();
      });
      for (uint32_t* target : {&block.next, &block.otherwise}) {
        const bool goes_back = block.condition && random_.percent(backwards);
        *target = goes_back ? random_.below(at + 1) : at + 1 + random_.below(random_.one_of({1U, 3U, count}));
        if (*target >= count) *target = kExit;
      }
    }
  }

 private:
  Expr value() {
    const uint32_t kind = random_.below(10);
    if (kind < 2) return pool_.integer(u32, random_.below(9));
    if (kind < 3) return graph.value_of({random_.below(2)});
    if (kind < 4) return pool_.with(Op::And, load(out_, 0), 7);
    const Expr held = out_.read(random_.one_of(registers_));
    return kind < 8 ? held : pool_.apply(random_.one_of({Op::Add, Op::Sub, Op::Xor}), held, value());
  }

  Expr condition() {
    const Expr left = value();
    return pool_.apply(random_.one_of({Op::Lt, Op::Le, Op::Eq, Op::Ne}), left, value());
  }

  void statement() {
    const VariableId target = random_.one_of(registers_);
    const uint32_t kind = random_.below(10);
    if (kind < 3) return out_.assign(target, value());
    if (kind < 6)
      return out_.assign(target, pool_.with(Op::Add, out_.read(target), random_.one_of({1, 1, 2, -1})));
    if (kind < 9) return out_.emit(ops::Store{at(4 * int64_t{random_.below(1000)}), {value()}});
    const Expr guard = condition();
    out_.emit(ops::If{guard, out_.nested([&] { statement(); })});
  }

  fuzz::Random random_;
  ExprPool& pool_;
  BlockWriter out_;
  std::vector<VariableId> registers_;
};

uint32_t depth_of(const Graph& graph, const Block& block) {
  uint32_t depth = 0;
  for (const NodeId id : block) {
    for (const Block* inner : blocks_of(graph[id])) depth = std::max(depth, 1 + depth_of(graph, *inner));
  }
  return depth;
}

size_t flags_of(const Graph& graph) { return count_nodes<ops::Read>(graph); }

/// The numbers of the basic blocks that stand directly in a block.
std::vector<int64_t> numbers_in(const Graph& graph, const Block& block) {
  std::vector<int64_t> numbers;
  for (const NodeId id : block) {
    if (const auto* store = graph[id].as<ops::Store>())
      numbers.push_back(graph.exprs.as_integer(store->values[0]).value());
  }
  return numbers;
}

Graph checked(const std::vector<std::vector<uint32_t>>& targets) {
  Program program;
  program.shape(targets);
  Graph graph = program.structured();
  CHECK(program.check(graph, {0, 0}));
  CHECK(count_nodes<ops::Store>(graph) == targets.size());
  return graph;
}

TEST_CASE("random flow graphs mean the same once structured, and after each recovery") {
  int compared = 0;
  for (uint64_t seed = 0; seed < 1500; ++seed) {
    INFO(seed);
    const RandomProgram program(seed);
    const Graph structured = program.structured();
    Graph forwarded = structured;
    forward_variables(forwarded);
    verify(forwarded);
    Graph finished = program.graph;
    import::finish_body(finished, program.flow);
    verify(finished);
    for (const Graph* graph : {&structured, &std::as_const(forwarded), &std::as_const(finished)}) {
      for (const uint64_t n : {0, 3, 6}) compared += program.check(*graph, {n, (seed + n) % 8}) ? 1 : 0;
    }
  }
  CHECK(compared > 6000);
}

TEST_CASE("structured code needs no flag") {
  CHECK(flags_of(checked({{1, 2}, {3}, {3}, {kExit}})) == 0);
  CHECK(flags_of(checked({{1}, {1, 2}, {kExit}})) == 0);
  CHECK(flags_of(checked({{1}, {2, 5}, {4, 3}, {4, 3}, {1}, {kExit}})) == 0);
  CHECK(flags_of(checked({{1, kExit}, {2, kExit}, {kExit}})) == 0);
}

TEST_CASE("a short circuit takes one flag, and threads meet right after it") {
  const Graph graph = checked({{1, 3}, {2, 3}, {4}, {4}, {kExit}});
  CHECK(flags_of(graph) == 1);
  CHECK(numbers_in(graph, graph.control.body) == std::vector<int64_t>{0, 4});
}

TEST_CASE("threads that leave a loop by different exits meet after them") {
  const Graph graph = checked({{1}, {2, 3}, {1, 4}, {5}, {5}, {kExit}});
  CHECK(numbers_in(graph, graph.control.body) == std::vector<int64_t>{0, 5});
}

TEST_CASE("a cycle with two entries is one loop, and nothing is copied") {
  CHECK(count_nodes<ops::Loop>(checked({{1, 2}, {2, 3}, {1, 3}, {kExit}})) == 1);
}

TEST_CASE("the lanes of one wave take a spin lock in turn") {
  const bool tries_first = GENERATE(false, true);
  const std::string take = "atomic_cas(lock[0], 0, 1) != 0";
  Graph graph =
      parse("kernel k(lock: i32[1], sum: i32[1], seen: i32[64]) grid(1) threads(64) sync(manual) {\n" +
            (tries_first ? "if " + take : "if true") + " {\n do {\n } while " + take + R"(
    }
    let old = atomic_add(sum[0], 1)
    atomic_exchange(lock[0], 0)
    barrier
    seen[old] = 1
  })");
  forward_variables(graph);
  import::release_locks_early(graph);
  verify(graph);
  CHECK(count_nodes<ops::Barrier>(graph) == 1);
  const Array zero = Array::of<int32_t>({0});
  const Outcome outcome =
      run_compiled(graph, "gfx942", inputs_for(graph, "", {{"lock", zero}, {"sum", zero}}));
  CHECK(outcome.tensors.at("seen").as<int32_t>() == std::vector<int32_t>(64, 1));
}

TEST_CASE("a long chain of early exits nests only so deep") {
  constexpr uint32_t kLength = 5000;
  std::vector<std::vector<uint32_t>> targets;
  targets.reserve(kLength + 1);
  for (uint32_t at = 0; at < kLength; ++at) targets.push_back({at + 1, at % 2 == 0 ? kExit : kLength});
  targets.push_back({kExit});
  Graph graph = checked(targets);
  CHECK(depth_of(graph, graph.control.body) <= 34);
  CHECK(graph.control.body.size() > kLength - 100);
  forward_variables(graph);
  verify(graph);
}

TEST_CASE("loops that nest too deeply are refused") {
  constexpr uint32_t kDepth = 200;
  std::vector<std::vector<uint32_t>> targets;
  targets.reserve(2 * kDepth + 1);
  for (uint32_t at = 0; at < kDepth; ++at) targets.push_back({at + 1});
  for (uint32_t at = 0; at < kDepth; ++at) targets.push_back({kDepth - 1 - at, kDepth + at + 1});
  targets.push_back({kExit});
  Program program;
  program.shape(targets);
  CHECK_THROWS_WITH(program.structured(), HEDDLE_CONTAINS("loops nest more than"));
}

}  // namespace
}  // namespace heddle::test
