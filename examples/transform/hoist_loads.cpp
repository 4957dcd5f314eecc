// A visitor finds the loops, and which of them hold only nodes that this pass understands. A load in the body
// of such a loop moves in front of it if its address uses no value of the loop, and the prover shows that no
// thread's store in the loop can touch its bytes. It gets a guard, because the loop may make no trip.
#include "hoist_loads.hpp"

#include <algorithm>
#include <heddle/accesses.hpp>
#include <heddle/arguments.hpp>
#include <heddle/prover.hpp>
#include <heddle/views.hpp>
#include <heddle/visitor.hpp>
#include <set>

using namespace heddle;

namespace {

class LoopFinder : public Visitor {
 public:
  using Visitor::visit;

  void visit(NodeId node, const ops::For&) override { loops.push_back(node); }
  void visit(NodeId, const ops::If&) override {}
  void visit(NodeId, const ops::Read&) override {}
  void visit(NodeId, const ops::Assign&) override {}
  void visit(NodeId, const ops::Store&) override {}
  void visit(NodeId, const ops::Load& load) override {
    if (load.from.order != Order::Plain) give_up();
  }
  // Any other kind is an obstacle, and so are those that a later Heddle adds.
  void visit_other(NodeId) override { give_up(); }

  void enter(NodeId owner, uint32_t) override { around_.push_back(owner); }
  void leave(NodeId, uint32_t) override { around_.pop_back(); }

  std::vector<NodeId> loops;

 private:
  void give_up() {
    for (const NodeId owner : around_) std::erase(loops, owner);
  }

  std::vector<NodeId> around_;
};

bool has_fixed_address(AccessTrace& trace, NodeId load, NodeId loop) {
  const Graph& graph = trace.graph();
  std::set<Expr> pending;
  const auto add = [&](Expr e) { pending.insert(e); };
  for_each_operand(graph[load], add);
  for_each_expr(graph, view_of(graph[load]), add);
  while (!pending.empty()) {
    // Operands have lower ids than their users, so taking the highest visits each once.
    const Expr e = pending.extract(std::prev(pending.end())).value();
    if (graph.exprs[e].op == Op::Value && trace.is_inside(trace.definition_of(e), loop)) return false;
    std::ranges::for_each(graph.exprs[e].operands(), add);
  }
  return true;
}

/// A store in the loop that may change what the load reads, in its own trip or a later one.
NodeId find_clobber(AccessTrace& trace, Prover& prover, NodeId load, NodeId loop) {
  for (const Access& store : trace.accesses()) {
    if (!store.writes() || !trace.is_inside(store.node, loop)) continue;
    for (const Pairing& when : {Pairing{}, Pairing{.loop = loop}}) {
      if (prover.can_overlap(store, *trace.access_of(load), when, Effort::Quick).answer != Answer::No)
        return store.node;
    }
  }
  return {};
}

void move_in_front(Graph& graph, NodeId load, NodeId loop, Block& outer) {
  ops::For& range = *graph[loop].as<ops::For>();
  Expr& guard = graph[load].as<ops::Load>()->from.guard;
  const Expr makes_a_trip = graph.exprs.apply(Op::Lt, range.begin, range.end);
  guard = guard ? graph.exprs.both(guard, makes_a_trip) : makes_a_trip;
  std::erase(range.body, load);
  outer.insert(std::ranges::find(outer, loop), load);
}

std::string arguments_of(const Graph& graph, const ArgumentTrace& arguments, NodeId node) {
  std::string names;
  for (const ParameterId id : arguments.referenced_by(node))
    names += (names.empty() ? ", at an address made of " : " and ") + graph[id].name;
  return names;
}

}  // namespace

Remarks hoist_loads(Graph& graph, const Target& /*target*/) {
  if (graph.sync != Sync::Lockstep) return {};  // the prover reasons about lockstep
  LoopFinder finder;
  walk(graph, finder);

  // The analyses are snapshots, so decide everything first, and edit afterwards.
  AccessTrace trace(graph);
  const ArgumentTrace arguments(graph);
  Prover prover(trace);
  Remarks remarks;
  std::vector<std::pair<NodeId, NodeId>> moves;
  for (const NodeId loop : finder.loops) {
    for (const NodeId load : graph[loop].as<ops::For>()->body) {
      if (!graph[load].as<ops::Load>() || !has_fixed_address(trace, load, loop)) continue;
      std::string text = "the load of " + graph[trace.access_of(load)->buffer].name;
      if (const NodeId store = find_clobber(trace, prover, load, loop)) {
        text += " stays: the store to " + graph[trace.access_of(store)->buffer].name + " may change it";
      } else {
        text += " now runs once" + arguments_of(graph, arguments, load);
        moves.emplace_back(load, loop);
      }
      remarks.push_back({"hoist_loads", graph[load].place, text});
    }
  }

  const ControlOrder order(graph);
  for (const auto& [load, loop] : moves) {
    const NodeId owner = order.parent(loop);
    move_in_front(graph, load, loop,
                  owner ? *blocks_of(graph[owner])[order.block(loop)] : graph.control.body);
  }
  return remarks;
}
