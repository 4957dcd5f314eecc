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
#include "rounding.hpp"
#include "sync/flags.hpp"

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
    if (!declare || graph[declare->buffer].space != Space::Shared) return;
    const auto offset = graph[declare->buffer].offset;
    placed &= offset.has_value();
    end = std::max(end, offset.value_or(0) + shared_size(graph, declare->buffer));
  });
  const BufferId id = add_shared(graph, "vote", u32, {kVoteSlots}, place);
  if (!placed) return id;

  const uint64_t offset = round_up(end, graph[id].alignment);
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
  BarrierWriter(AccessTrace& trace, Agreement& agreement, std::span<const PlannedBarrier> barriers)
      : trace_(trace),
        agreement_(agreement),
        graph_(trace.graph()),
        pool_(graph_.exprs),
        out_(graph_),
        flags_(graph_, out_, barriers),
        marks_(graph_.control.nodes.size()) {
    for (const PlannedBarrier& planned : barriers) mark(planned);
    for (const Flags::Source& source : flags_.sources()) mark(source);
  }

  void run(const Target& target) {
    if (first_vote_) votes_ = add_vote_buffer(graph_, target, graph_[first_vote_->node].place);
    graph_.control.body = out_.nested([&] {
      if (first_vote_) open_votes(*first_vote_);
      flags_.open();
      write_block(graph_.control.body, {});
    });
  }

 private:
  struct Marks {
    std::vector<const PlannedBarrier*> before;
    std::vector<Flags::Raise> raises;  // after those barriers
    const PlannedBarrier* vote = nullptr;
    const PlannedBarrier* inner_vote = nullptr;  // its own, or one inside it
    bool holds_barrier = false;
    bool is_opened = false;  // all threads run its blocks, and something is written into them
    bool divergent = false;

    bool interrupts() const { return !before.empty() || !raises.empty(); }
  };

  void mark(const PlannedBarrier& planned) {
    if (planned.role == Role::Given) {
      graph_[planned.node].operation = planned.barrier;
      return;
    }
    const bool is_vote = planned.role == Role::Vote;
    if (is_vote) {
      marks_[planned.node.index].vote = &planned;
      if (!first_vote_) first_vote_ = &planned;
    } else {
      marks_[planned.node.index].before.push_back(&planned);
    }
    for (NodeId at = is_vote ? planned.node : trace_.parent_of(planned.node); at; at = trace_.parent_of(at)) {
      Marks& marks = marks_[at.index];
      marks.holds_barrier = marks.is_opened = true;
      marks.divergent = !agreement_.all_follow(at);
      if (is_vote) marks.inner_vote = &planned;
    }
  }

  /// All threads must raise a flag, and no barrier may come between that and its access. So it is raised
  /// before any divergent control that stays whole, and before a loop where no less is known there.
  void mark(const Flags::Source& source) {
    const NodeId access = source.access->node;
    NodeId site = access;
    for (NodeId at = trace_.parent_of(access); at && !marks_[at.index].holds_barrier;
         at = trace_.parent_of(at)) {
      const Node& node = graph_[at];
      const bool is_loop = node.as<ops::For>() != nullptr || node.as<ops::Loop>() != nullptr;
      if (agreement_.is_partial(at) || !agreement_.all_follow(at) || node.as<ops::Independent>() != nullptr ||
          (is_loop && agreement_.forecast(access, at).is_whole))
        site = at;
    }
    Flags::add(marks_[site.index].raises, {agreement_.forecast(access, site).conditions, source.bits});
    for (NodeId at = trace_.parent_of(site); at; at = trace_.parent_of(at)) marks_[at.index].is_opened = true;
  }

  void write_barrier(const PlannedBarrier& planned) {
    flags_.write_barrier(planned);
    if (planned.triggers.empty() && first_vote_ && planned.barrier.scope >= first_vote_->barrier.scope)
      slots_are_clear_ = true;
  }

  /// Writes a block for the threads in `active`; none means all. With `values_escape`, later code uses its
  /// values.
  void write_block(const Block& block, Expr active, bool values_escape = false) {
    // What follows the last barrier can stay together under one branch.
    size_t tail = block.size();
    while (active && !values_escape && tail > 0 && !marks_[block[tail - 1].index].is_opened) {
      if (marks_[block[--tail].index].interrupts()) break;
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
      if (marks.interrupts()) flush();
      for (const PlannedBarrier* planned : marks.before) write_barrier(*planned);
      if (marks.inner_vote && !slots_are_clear_ && graph_[id].as<ops::If>() == nullptr)
        write_barrier({.barrier = {marks.inner_vote->barrier.scope, false}});
      flags_.raise(marks.raises);
      if (active && !marks.is_opened && (position >= tail || !defines_anything(graph_[id]))) {
        waiting.push_back(id);
        continue;
      }
      flush();
      if (marks.is_opened) {
        write_control(id, active);
        continue;
      }
      if (active) limit(graph_[id], active);
      out_.append(id);
    }
    flush();
  }

  /// For a node that now runs in all threads, because others need its values.
  void limit(Node& node, Expr active) {
    if (Element* element = element_of(node))
      element->guard = element->guard ? narrow(active, element->guard) : active;
    if (auto* ballot = node.as<ops::Ballot>()) ballot->condition = narrow(active, ballot->condition);
    if (node.as<ops::Opaque>() != nullptr) {
      throw Error(
          graph_.location(node.place),
          "a barrier belongs in the divergent control around this opaque instruction, which cannot be "
          "taken apart");
    }
  }

  static bool defines_anything(const Node& node) {
    return node.as<ops::Declare>() || (!node.as<ops::For>() && !results_of(node).empty());
  }

  void write_control(NodeId id, Expr active) {
    const Marks& marks = marks_[id.index];
    Node& node = graph_[id];
    if (const auto* branch = node.as<ops::If>(); branch && marks.divergent) {
      const Expr taken = narrow(active, branch->condition);
      write_block(branch->then, taken);
      const Expr skipped = pool_.apply(Op::Not, taken);
      write_block(branch->otherwise, active ? pool_.both(active, skipped) : skipped);
    } else if (!marks.vote) {
      const bool were_clear = slots_are_clear_;
      for (Block* block : blocks_of(node)) {
        *block = out_.nested([&] { write_block(*block, active); });
        slots_are_clear_ = were_clear;
      }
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
      made.condition = write_vote(mine, vote);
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
      made.condition = write_vote(mine, vote);
    });
    made.tail = out_.nested([&] { write_block(loop.tail, mine); });
    out_.append(graph_.add(std::move(made), place));
  }

  Element slot(Expr index, Expr guard = {}) const { return {graph_[votes_].view, {index}, guard}; }

  /// Votes are numbered from 1 through the whole kernel, so the slots are cleared only once. A barrier must
  /// follow before the first vote, and mostly one is there anyway.
  void open_votes(const PlannedBarrier& first) {
    out_.place = graph_[first.node].place;
    out_.emit(ops::Declare{votes_});
    vote_number_ = out_.variable("votes", pool_.integer(u32, 0));
    const Expr thread = graph_.flat_thread();
    out_.emit(ops::Store{slot(thread, pool_.with(Op::Lt, thread, kVoteSlots)), {pool_.integer(u32, 0)}});
  }

  /// Gives whether `mine` is true in any thread.
  Expr write_vote(Expr mine, const PlannedBarrier& vote) {
    const Expr number = pool_.with(Op::Add, out_.read(vote_number_), 1);
    out_.assign(vote_number_, number);
    const Expr turn = pool_.with(Op::And, number, kVoteSlots - 1);
    out_.emit(ops::Store{slot(turn, mine), {number}});
    write_barrier(vote);
    const Expr seen = pool_.fresh(u32);
    out_.emit(ops::Load{{seen}, slot(turn)});
    return pool_.apply(Op::Eq, seen, number);
  }

  AccessTrace& trace_;
  Agreement& agreement_;
  Graph& graph_;
  ExprPool& pool_;
  BlockWriter out_;
  Flags flags_;
  std::vector<Marks> marks_;
  const PlannedBarrier* first_vote_ = nullptr;
  BufferId votes_;
  VariableId vote_number_;
  bool slots_are_clear_ = false;  // for all threads, on every path to the place being written
};

}  // namespace

void write_barriers(AccessTrace& trace, Agreement& agreement, std::span<const PlannedBarrier> barriers,
                    const Target& target) {
  BarrierWriter(trace, agreement, barriers).run(target);
}

}  // namespace heddle::sync
