// Blocks are written in order, with a note of the jumps whose target is still to come. A block is ready once
// all the jumps to it lie in the sequence being written, which puts it right where its paths meet. If no
// other jump is waiting it simply follows. Otherwise the jumps to it set a flag, and it stands in an If on
// that. A loop's body is such a sequence too, in which the next trip and the blocks outside never become
// ready. Once a fixed depth is met, every arm leaves its ready blocks to the sequence around it, until the
// paths meet again. So a chain of early exits lies flat, and its values need not come out through many
// branches.
#include "structure.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "flow_loops.hpp"
#include "locks.hpp"
#include "recover/recover.hpp"

namespace heddle::import {
namespace {

constexpr uint32_t kDeepestBranch = 32;

class Structurer {
 public:
  Structurer(Graph& graph, FlowGraph& flow)
      : graph_(graph),
        pool_(graph.exprs),
        flow_(flow),
        blocks_(find_loops(graph, flow).blocks),
        is_open_(flow.size()),
        jumps_(2 * flow.size()) {}

  Block run() {
    Block body = close(region(0, FlowLoops::kNone, 0));
    prune(body);
    return body;
  }

 private:
  /// A block's number, kExit, or `next_trip` of a header.
  using Target = uint32_t;
  Target next_trip(uint32_t header) const { return static_cast<Target>(flow_.size()) + header; }

  struct Waiting {
    uint32_t jumps = 0;
    size_t since = 0;  // the position of the first node that holds one
  };

  /// An arm of a sequence's last If, from which every path leads to the loop's next trip.
  struct Repeat {
    NodeId branch;
    bool is_then = false;
    uint32_t jumps = 0;
  };

  struct Sequence {
    uint32_t loop = FlowLoops::kNone;
    uint32_t depth = 0;
    Block nodes;
    std::map<Target, Waiting> waiting;
    std::set<uint32_t> ready;
    std::vector<std::pair<size_t, NodeId>> clears;  // of flags, and the positions where they belong
    Repeat repeat;
  };

  /// The whole of a loop's body, or of the kernel's.
  Sequence region(uint32_t first, uint32_t loop, uint32_t depth) {
    Sequence sequence{loop, depth};
    const bool was_flat = std::exchange(is_flat_, false);
    write_block(sequence, first);
    write_ready(sequence, true);
    is_flat_ = was_flat;
    return sequence;
  }

  /// An arm of an If that begins with a block.
  Sequence arm_with(const Sequence& outer, uint32_t block) {
    Sequence arm{outer.loop, outer.depth + 1};
    write(arm, block);
    write_ready(arm, false);
    return arm;
  }

  /// An arm of an If that begins with a jump.
  Sequence arm_to(const Sequence& outer, uint32_t target, Place place) {
    Sequence arm{outer.loop, outer.depth + 1};
    jump(arm, target, place);
    is_flat_ |= outer.depth >= kDeepestBranch;
    if (!is_flat_) write_ready(arm, false);
    return arm;
  }

  void write_ready(Sequence& sequence, bool is_region) {
    while (!sequence.ready.empty()) {
      const uint32_t block = *sequence.ready.begin();
      if (sequence.waiting.size() == 1) {
        if (is_region) is_flat_ = false;
        take(sequence, block);
        write(sequence, block);
        continue;
      }
      is_flat_ |= sequence.depth >= kDeepestBranch;
      if (is_flat_ && !is_region) return;
      const Place place = place_of(block);
      const bool has_else = sequence.waiting.size() == 2 && sequence.ready.size() == 2;
      const Expr reached = read_flag(sequence, block, place);
      take(sequence, block);
      Sequence then = arm_with(sequence, block);
      Sequence otherwise;
      if (has_else) {
        const uint32_t other = *sequence.ready.begin();
        take(sequence, other);
        otherwise = arm_with(sequence, other);
      }
      write_if(sequence, reached, std::move(then), std::move(otherwise), place);
    }
  }

  Place place_of(uint32_t block) const {
    return flow_[block].nodes.empty() ? flow_[block].place : graph_[flow_[block].nodes[0]].place;
  }

  static void take(Sequence& sequence, uint32_t block) {
    sequence.ready.erase(block);
    sequence.waiting.erase(block);
  }

  void write(Sequence& sequence, uint32_t block) {
    if (blocks_[block].is_header) return write_loop(sequence, block);
    write_block(sequence, block);
  }

  void write_block(Sequence& sequence, uint32_t number) {
    const BasicBlock& block = flow_[number];
    sequence.nodes.insert(sequence.nodes.end(), block.nodes.begin(), block.nodes.end());
    if (block.is_dead_end) return;
    if (!block.condition) return jump(sequence, block.next, block.place);
    // Compilers test the opposite and jump over the code that follows, so that comes first.
    const Expr falls_through = pool_.apply(Op::Not, block.condition);
    Sequence then = arm_to(sequence, block.otherwise, block.place);
    Sequence otherwise = arm_to(sequence, block.next, block.place);
    if (then.waiting.empty() == otherwise.waiting.empty())
      return write_if(sequence, falls_through, std::move(then), std::move(otherwise), block.place);

    // No thread comes out of one arm, so the other need not nest.
    const bool then_ends = then.waiting.empty();
    write_if(sequence, then_ends ? falls_through : block.condition, std::move(then_ends ? then : otherwise),
             {}, block.place);
    Sequence& rest = then_ends ? otherwise : then;
    inherit(sequence, rest);
    sequence.repeat = rest.repeat;
    const Block nodes = close(std::move(rest));
    sequence.nodes.insert(sequence.nodes.end(), nodes.begin(), nodes.end());
  }

  void write_if(Sequence& sequence, Expr condition, Sequence then, Sequence otherwise, Place place) {
    inherit(sequence, then);
    inherit(sequence, otherwise);
    const uint32_t by_then = repeats_of(then);
    const uint32_t by_otherwise = repeats_of(otherwise);
    const NodeId id =
        graph_.add(ops::If{condition, close(std::move(then)), close(std::move(otherwise))}, place);
    sequence.nodes.push_back(id);
    sequence.repeat = {id, by_then != 0, std::max(by_then, by_otherwise)};
  }

  /// The jumps to the next trip, if there are no others.
  uint32_t repeats_of(const Sequence& arm) const {
    if (arm.loop == FlowLoops::kNone || arm.waiting.size() != 1) return 0;
    const auto& [target, waiting] = *arm.waiting.begin();
    return target == next_trip(arm.loop) ? waiting.jumps : 0;
  }

  void write_loop(Sequence& sequence, uint32_t header) {
    const Place place = place_of(header);
    is_open_[header] = true;
    Sequence body = region(header, header, sequence.depth + 1);
    is_open_[header] = false;

    ops::Loop loop;
    const Repeat& repeat = body.repeat;
    if (repeat.branch == body.nodes.back() && repeat.jumps == body.waiting.at(next_trip(header)).jumps) {
      auto& branch = *graph_[repeat.branch].as<ops::If>();
      loop.condition = repeat.is_then ? branch.condition : pool_.apply(Op::Not, branch.condition);
      loop.tail = std::exchange(repeat.is_then ? branch.then : branch.otherwise, {});
    } else {
      loop.condition = read_flag(body, next_trip(header), place);
    }
    body.waiting.erase(next_trip(header));
    inherit(sequence, body);
    loop.head = close(std::move(body));
    sequence.nodes.push_back(graph_.add(std::move(loop), place));
  }

  /// Leaves an assignment with no variable, until its target turns out to need a flag.
  void jump(Sequence& sequence, uint32_t block, Place place) {
    const Target target = block != kExit && is_open_[block] ? next_trip(block) : block;
    wait(sequence, target, 1);
    if (target == kExit) return;
    sequence.nodes.push_back(graph_.add(ops::Assign{{}, pool_.truth(true)}, place));
    jumps_[target].push_back(sequence.nodes.back());
  }

  void wait(Sequence& sequence, Target target, uint32_t jumps) const {
    Waiting& waiting = sequence.waiting.try_emplace(target, 0, sequence.nodes.size()).first->second;
    waiting.jumps += jumps;
    if (target >= blocks_.size()) return;
    if (blocks_[target].loop == sequence.loop && blocks_[target].entries == waiting.jumps)
      sequence.ready.insert(target);
  }

  /// Takes on the jumps out of what is about to be appended.
  void inherit(Sequence& sequence, const Sequence& inner) const {
    for (const auto& [target, waiting] : inner.waiting) wait(sequence, target, waiting.jumps);
  }

  /// Whether the thread has jumped to the target.
  Expr read_flag(Sequence& sequence, Target target, Place place) {
    const VariableId flag = graph_.control.variables.add({"reached", boolean});
    for (const NodeId id : jumps_[target]) graph_[id].as<ops::Assign>()->variable = flag;
    sequence.clears.emplace_back(sequence.waiting.at(target).since,
                                 graph_.add(ops::Assign{flag, pool_.truth(false)}, place));
    const Expr value = pool_.fresh(boolean);
    sequence.nodes.push_back(graph_.add(ops::Read{value, flag}, place));
    return value;
  }

  static Block close(Sequence sequence) {
    if (sequence.clears.empty()) return std::move(sequence.nodes);
    std::ranges::sort(sequence.clears);
    Block nodes;
    auto clear = sequence.clears.begin();
    for (size_t at = 0; at < sequence.nodes.size(); ++at) {
      for (; clear != sequence.clears.end() && clear->first == at; ++clear) nodes.push_back(clear->second);
      nodes.push_back(sequence.nodes[at]);
    }
    return nodes;
  }

  /// Removes the jumps that needed no flag, and the branches that this leaves empty.
  void prune(Block& block) {
    std::erase_if(block, [this](NodeId id) {
      Node& node = graph_[id];
      if (const auto* assign = node.as<ops::Assign>()) return !assign->variable;
      for (Block* inner : blocks_of(node)) prune(*inner);
      auto* branch = node.as<ops::If>();
      if (branch == nullptr || !branch->then.empty()) return false;
      branch->condition = pool_.apply(Op::Not, branch->condition);
      std::swap(branch->then, branch->otherwise);
      return branch->then.empty();
    });
  }

  Graph& graph_;
  ExprPool& pool_;
  const FlowGraph& flow_;
  std::vector<FlowLoops::Member> blocks_;
  std::vector<bool> is_open_;  // of the headers whose loops are being written
  std::vector<std::vector<NodeId>> jumps_;
  bool is_flat_ = false;
};

}  // namespace

Block structure(Graph& graph, FlowGraph flow) {
  return flow.empty() ? Block{} : Structurer(graph, flow).run();
}

void finish_body(Graph& graph, FlowGraph flow) {
  graph.control.body = structure(graph, std::move(flow));
  recover_loops(graph);
  recover_pointers(graph);
  release_locks_early(graph);
}

}  // namespace heddle::import
