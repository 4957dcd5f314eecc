// Divergent control that holds a barrier is taken apart. Its nodes move out to where all threads run, and
// each is limited to the threads that were active: an access by its guard, any other effect by a branch of
// its own. Values keep their definitions, so nothing that uses them changes.
//
// A divergent loop becomes one that all threads go round until none is active. They find that out by a vote:
// the active threads write the vote's number to shared memory, and after a barrier all look for it there. Two
// slots take turns, so a slot is not written again before the next vote's barrier has followed its reads.
#include "sync/convergence.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "heddle/rewrite.hpp"
#include "heddle/views.hpp"

namespace heddle::sync {
namespace {

using Role = PlannedBarrier::Role;

constexpr uint32_t kVoteSlots = 2;

/// Adds the slots, after all other shared buffers if those have been placed.
BufferId add_vote_buffer(Graph& graph, const Target& target, Place place) {
  uint64_t end = 0;
  bool placed = true;
  for_each_node(graph, graph.control.body, [&](NodeId id) {
    const auto* declare = graph[id].as<ops::Declare>();
    if (!declare) return;
    const auto offset = graph[declare->buffer].offset;
    placed &= offset.has_value();
    end = std::max(end, offset.value_or(0) + shared_size(graph, declare->buffer));
  });
  const BufferId id = add_shared(graph, "vote", u32, {kVoteSlots}, place);
  if (!placed) return id;

  const uint64_t alignment = graph[id].alignment;
  const uint64_t offset = (end + alignment - 1) / alignment * alignment;
  if (offset + shared_size(graph, id) > target.shared_bytes) {
    throw Error(
        graph.location(place),
        fmt::format("this divergent loop holds a barrier, so it needs {} bytes of shared memory to agree "
                    "on its end, but the kernel takes {} of the {} that {} has",
                    shared_size(graph, id), end, target.shared_bytes, target.name));
  }
  graph[id].offset = static_cast<uint32_t>(offset);
  return id;
}

class BarrierWriter {
 public:
  BarrierWriter(AccessTrace& trace, std::span<const PlannedBarrier> barriers)
      : trace_(trace),
        graph_(trace.graph()),
        pool_(graph_.exprs),
        out_(graph_),
        marks_(graph_.control.nodes.size()) {
    for (const PlannedBarrier& planned : barriers) mark(planned);
  }

  void run(const Target& target) {
    if (first_vote_) votes_ = add_vote_buffer(graph_, target, graph_[first_vote_->node].place);
    graph_.control.body = out_.nested([&] {
      if (first_vote_) open_votes(*first_vote_);
      write_block(graph_.control.body, {});
    });
  }

 private:
  struct Marks {
    const PlannedBarrier* before = nullptr;
    const PlannedBarrier* vote = nullptr;
    bool holds_barrier = false;
    bool divergent = false;  // of a branch
  };

  void mark(const PlannedBarrier& planned) {
    if (planned.role == Role::Given) {
      graph_[planned.node].operation = planned.barrier;
      return;
    }
    const bool is_vote = planned.role == Role::Vote;
    (is_vote ? marks_[planned.node.index].vote : marks_[planned.node.index].before) = &planned;
    if (is_vote && !first_vote_) first_vote_ = &planned;
    for (NodeId at = is_vote ? planned.node : trace_.parent_of(planned.node); at; at = trace_.parent_of(at)) {
      marks_[at.index].holds_barrier = true;
      if (const auto* branch = graph_[at].as<ops::If>())
        marks_[at.index].divergent = !trace_.is_uniform(branch->condition);
    }
  }

  /// Writes a block for the threads in `active`; none means all. With `values_escape`, later code uses its
  /// values.
  void write_block(const Block& block, Expr active, bool values_escape = false) {
    // What follows the last barrier can stay together under one branch.
    size_t tail = block.size();
    while (active && !values_escape && tail > 0 && !marks_[block[tail - 1].index].holds_barrier) {
      if (marks_[block[--tail].index].before) break;
    }

    Block waiting;  // for a branch on `active`
    const auto flush = [&] {
      if (waiting.empty()) return;
      const Place place = graph_[waiting.front()].place;
      out_.append(graph_.add(ops::If{active, std::exchange(waiting, {}), {}}, place));
    };
    for (size_t position = 0; position < block.size(); ++position) {
      const NodeId id = block[position];
      const Marks& marks = marks_[id.index];
      out_.place = graph_[id].place;
      if (marks.before) {
        flush();
        out_.emit(marks.before->barrier);
      }
      if (active && !marks.holds_barrier && (position >= tail || !defines_anything(graph_[id]))) {
        waiting.push_back(id);
        continue;
      }
      flush();
      if (marks.holds_barrier) {
        write_control(id, active);
        continue;
      }
      if (Element* element = element_of(graph_[id]); element && active) {
        element->guard = element->guard ? narrow(active, element->guard) : active;
      }
      out_.append(id);
    }
    flush();
  }

  static bool defines_anything(const Node& node) {
    return node.as<ops::Declare>() || (!node.as<ops::For>() && !results_of(node).empty());
  }

  void write_control(NodeId id, Expr active) {
    const Marks& marks = marks_[id.index];
    Node& node = graph_[id];
    if (const auto* branch = node.as<ops::If>(); branch && (active || marks.divergent)) {
      const Expr taken = narrow(active, branch->condition);
      write_block(branch->then, taken);
      const Expr skipped = pool_.apply(Op::Not, taken);
      write_block(branch->otherwise, active ? pool_.both(active, skipped) : skipped);
    } else if (!marks.vote) {
      for (Block* block : blocks_of(node)) *block = out_.nested([&] { write_block(*block, active); });
      out_.append(id);
    } else if (const auto* counted = node.as<ops::For>()) {
      write_voting_loop(*counted, active, *marks.vote);
    } else {
      write_voting_loop(*node.as<ops::Loop>(), active, *marks.vote);
    }
  }

  /// `active && condition`, without looking at a condition that an idle thread may have no value for.
  Expr narrow(Expr active, Expr condition) {
    if (!active) return condition;
    if (!pool_[condition].has_values) return pool_.both(active, condition);
    const VariableId flag = out_.variable("active", pool_.truth(false));
    assign_if(active, flag, condition);
    return out_.read(flag);
  }

  void assign_if(Expr condition, VariableId variable, Expr value) {
    out_.emit(ops::If{condition, out_.nested([&] { out_.assign(variable, value); }), {}});
  }

  void write_voting_loop(const ops::For& loop, Expr active, const PlannedBarrier& vote) {
    const Place place = out_.place;
    const VariableId counter = out_.variable("counter", loop.begin);
    const VariableId going =
        out_.variable("going", narrow(active, pool_.apply(Op::Lt, loop.begin, loop.end)));
    ops::Loop made;
    Expr mine;
    made.head = out_.nested([&] {
      mine = out_.read(going);
      made.condition = write_vote(mine, vote.barrier);
    });
    made.tail = out_.nested([&] {
      out_.emit(ops::Read{loop.counter, counter});
      write_block(loop.body, mine);
      out_.place = place;
      // The distance to the end is compared, because the counter's next value may wrap.
      const Type distance = unsigned_of(pool_.type(loop.counter));
      const Expr left = pool_.convert(pool_.sub(loop.end, loop.counter), distance);
      assign_if(mine, going, pool_.apply(Op::Lt, pool_.convert(loop.step, distance), left));
      out_.assign(counter, pool_.add(loop.counter, loop.step));
    });
    out_.append(graph_.add(std::move(made), place));
  }

  void write_voting_loop(const ops::Loop& loop, Expr active, const PlannedBarrier& vote) {
    const Place place = out_.place;
    const VariableId going = out_.variable("going", active ? active : pool_.truth(true));
    ops::Loop made;
    Expr mine;
    made.head = out_.nested([&] {
      const Expr entered = out_.read(going);
      write_block(loop.head, entered, true);
      out_.place = place;
      assign_if(entered, going, loop.condition);
      mine = out_.read(going);
      made.condition = write_vote(mine, vote.barrier);
    });
    made.tail = out_.nested([&] { write_block(loop.tail, mine); });
    out_.append(graph_.add(std::move(made), place));
  }

  Element slot(Expr index, Expr guard = {}) const { return {graph_[votes_].view, {index}, guard}; }

  /// Votes are numbered from 1 through the whole kernel, so the slots are cleared only once.
  void open_votes(const PlannedBarrier& first) {
    out_.place = graph_[first.node].place;
    out_.emit(ops::Declare{votes_});
    vote_number_ = out_.variable("votes", pool_.integer(u32, 0));
    const Expr thread = graph_.flat_thread();
    out_.emit(ops::Store{slot(thread, pool_.with(Op::Lt, thread, kVoteSlots)), {pool_.integer(u32, 0)}});
    out_.emit(ops::Barrier{first.barrier.scope, false});
  }

  /// Gives whether `mine` is true in any thread.
  Expr write_vote(Expr mine, ops::Barrier barrier) {
    const Expr number = pool_.with(Op::Add, out_.read(vote_number_), 1);
    out_.assign(vote_number_, number);
    const Expr turn = pool_.with(Op::And, number, kVoteSlots - 1);
    out_.emit(ops::Store{slot(turn, mine), {number}});
    out_.emit(barrier);
    const Expr seen = pool_.fresh(u32);
    out_.emit(ops::Load{{seen}, slot(turn)});
    return pool_.apply(Op::Eq, seen, number);
  }

  AccessTrace& trace_;
  Graph& graph_;
  ExprPool& pool_;
  BlockWriter out_;
  std::vector<Marks> marks_;
  const PlannedBarrier* first_vote_ = nullptr;
  BufferId votes_;
  VariableId vote_number_;
};

}  // namespace

void write_barriers(AccessTrace& trace, std::span<const PlannedBarrier> barriers, const Target& target) {
  BarrierWriter(trace, barriers).run(target);
}

}  // namespace heddle::sync
