// A `for` whose body stands under a flag becomes a loop that is tested at its end, on that flag and on the
// distance to the end. It waits until the contract is derived and the loops are unrolled, since both need the
// counter.
#include "passes.hpp"

#include <algorithm>

#include "heddle/rewrite.hpp"
#include "idle_trips.hpp"

namespace heddle {
namespace {

VariableId flag_of(const Graph& graph, const Node& node) {
  const auto* loop = node.as<ops::For>();
  return loop != nullptr ? flag_of_busy_trips(graph, *loop) : VariableId{};
}

class Stopper {
 public:
  explicit Stopper(Graph& graph) : graph_(graph), pool_(graph.exprs), out_(graph) {}

  Remarks run() {
    rewrite(graph_.control.body);
    return std::move(remarks_);
  }

 private:
  void rewrite(Block& block) {
    block = out_.nested([&] {
      for (const NodeId id : block) {
        Node& node = graph_[id];
        const VariableId flag = flag_of(graph_, node);
        for (Block* inner : blocks_of(node)) rewrite(*inner);
        if (!flag) {
          out_.append(id);
          continue;
        }
        out_.place = node.place;
        write(*node.as<ops::For>(), flag);
        remarks_.push_back({"stop_loops", node.place, "the loop ends as soon as it is left"});
      }
    });
  }

  /// The counter's next value may wrap, unless the ranges say otherwise.
  Expr has_next(const ops::For& loop) {
    const Type type = pool_.type(loop.counter);
    const int64_t step = pool_[loop.step].range.high;
    const int64_t end = pool_[loop.end].range.high;
    const auto top = static_cast<int64_t>(std::min<uint64_t>(greatest_of(type), INT64_MAX - 1));
    if (step == 1 || (step > 0 && end <= top - step))
      return pool_.apply(Op::Lt, pool_.add(loop.counter, loop.step), loop.end);
    const Expr left = pool_.convert(pool_.sub(loop.end, loop.counter), unsigned_of(type));
    return pool_.apply(Op::Lt, pool_.convert(loop.step, unsigned_of(type)), left);
  }

  void write(const ops::For& loop, VariableId flag) {
    if (pool_[loop.step].range.low <= 0)
      out_.emit(ops::Assert{pool_.apply(Op::Lt, pool_.integer(pool_.type(loop.step), 0), loop.step)});
    const Expr enters = pool_.both(out_.read(flag), pool_.apply(Op::Lt, loop.begin, loop.end));
    out_.emit(ops::If{enters, out_.nested([&] {
                        const VariableId counter = out_.variable("counter", loop.begin);
                        ops::Loop trips;
                        trips.head = out_.nested([&] { trips.condition = write_trip(loop, counter, flag); });
                        out_.emit(std::move(trips));
                      })});
  }

  /// Gives whether another follows. A trip begins with the flag set, so its first test goes.
  Expr write_trip(const ops::For& loop, VariableId counter, VariableId flag) {
    out_.emit(ops::Read{loop.counter, counter});
    out_.assign(flag, pool_.truth(true));
    for (const NodeId id : loop.body) out_.append(id);
    out_.assign(counter, pool_.add(loop.counter, loop.step));
    return pool_.both(out_.read(flag), has_next(loop));
  }

  Graph& graph_;
  ExprPool& pool_;
  BlockWriter out_;
  Remarks remarks_;
};

}  // namespace

Remarks stop_loops(Graph& graph) {
  if (std::ranges::none_of(graph.control.nodes, [&](const Node& node) { return bool{flag_of(graph, node)}; }))
    return {};
  Remarks remarks = Stopper(graph).run();
  if (!remarks.empty()) simplify(graph);
  return remarks;
}

}  // namespace heddle
