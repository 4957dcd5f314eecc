// What follows a statement that may jump must run only in the threads that did not. Where the statement is an
// `if` whose first arm always jumps, the rest moves to the end of the other arm, which costs nothing and
// keeps the condition in sight of the analyses. Anywhere else the rest goes under a flag, which is set just
// before the statement, so that it is as uniform as the jumps in there. A jump clears the flags of all that
// it skips.
//
// A loop that is left gets a flag too. A `for` stays a `for`, with its whole body under that flag, and so
// keeps its counter's range and can be unrolled; see idle_trips.hpp for how it stops. Any other loop makes
// the flag its condition, and its old condition one more `break`.
#include "builder/jumps.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>
#include <span>

#include "heddle/builder.hpp"
#include "heddle/rewrite.hpp"

namespace heddle::builder {
namespace {

constexpr std::array kJumps = {Jump::Continue, Jump::Break, Jump::Return};

/// The ways in which a thread may leave a node or a block.
struct Exits {
  bool falls_through = true;
  uint32_t jumps = 0;  // a bit for each kind

  static uint32_t bit(Jump jump) { return 1U << static_cast<uint32_t>(jump); }
  bool has(Jump jump) const { return (jumps & bit(jump)) != 0; }
  bool ends_loop() const { return has(Jump::Break) || has(Jump::Return); }
};

/// Where a block stands: the flags that each kind of jump must clear there, and how deep it is.
struct Context {
  std::array<std::vector<VariableId>, kJumps.size()> flags;
  uint32_t depth = 0;

  std::vector<VariableId>& of(Jump jump) { return flags[static_cast<size_t>(jump)]; }
};

class JumpRemover {
 public:
  JumpRemover(Graph& graph, Jumps jumps)
      : graph_(graph), pool_(graph.exprs), jumps_(std::move(jumps)), out_(graph) {}

  void run() {
    survey(graph_.control.body);
    graph_.control.body = out_.nested([&] { write(graph_.control.body, {}); });
  }

 private:
  std::optional<Jump> jump_of(NodeId id) const {
    const auto found = jumps_.find(id);
    return found == jumps_.end() ? std::nullopt : std::optional(found->second);
  }

  bool begins_with_jump(const Block& block) const {
    return !block.empty() && jump_of(block[0]).value_or(Jump::Landing) != Jump::Landing;
  }

  Exits exits_of(NodeId id) const {
    const auto found = exits_.find(id);
    return found == exits_.end() ? Exits{} : found->second;
  }

  Exits exits_of(const Block& block) const {
    Exits all;
    for (const NodeId id : block) {
      const Exits exits = exits_of(id);
      all = {exits.falls_through, all.jumps | exits.jumps};
      if (!all.falls_through) break;
    }
    return all;
  }

  /// Notes the exits of each node that is or holds a jump, and gives whether there is one.
  bool survey(const Block& block) {
    bool any = false;
    for (const NodeId id : block) {
      bool holds_jump = jumps_.contains(id);
      for (const Block* inner : blocks_of(graph_[id])) holds_jump |= survey(*inner);
      if (holds_jump) exits_[id] = find_exits(id);
      any |= holds_jump;
    }
    return any;
  }

  Exits find_exits(NodeId id) const {
    const Node& node = graph_[id];
    const std::optional<Jump> jump = jump_of(id);
    if (jump && jump != Jump::Landing) return {false, Exits::bit(*jump)};
    Exits all{.falls_through = false};
    for (const Block* inner : blocks_of(node)) {
      const Exits exits = exits_of(*inner);
      all = {all.falls_through || exits.falls_through, all.jumps | exits.jumps};
    }
    if (node.as<ops::For>() || node.as<ops::Loop>()) all = {true, all.jumps & Exits::bit(Jump::Return)};
    if (jump) all = {true, all.jumps & ~Exits::bit(Jump::Continue)};
    return all;
  }

  Block rewritten(std::span<const NodeId> block, Context context, Place place) {
    if (++context.depth > kMaxNesting) {
      throw Error(graph_.location(place),
                  fmt::format("blocks nest more than {} deep; what follows a statement that may jump counts "
                              "as one more",
                              kMaxNesting));
    }
    Block nodes = out_.nested([&] { write(block, context); });
    out_.place = place;
    return nodes;
  }

  void write(std::span<const NodeId> block, Context context) {
    for (size_t at = 0; at < block.size(); ++at) {
      const NodeId id = block[at];
      const Exits exits = exits_of(id);
      const std::span<const NodeId> rest = block.subspan(exits.falls_through ? at + 1 : block.size());
      if (exits.jumps != 0 && !rest.empty()) return write_with_rest(id, rest, std::move(context));
      write(id, context);
      if (!exits.falls_through) return;
    }
  }

  void write_with_rest(NodeId id, std::span<const NodeId> rest, Context context) {
    Node& node = graph_[id];
    if (auto* branch = node.as<ops::If>(); branch != nullptr && !jump_of(id)) {
      // In lockstep the rest comes after both arms, so it can go before the second only if that does nothing.
      const bool then_jumps = !exits_of(branch->then).falls_through;
      if (then_jumps || begins_with_jump(branch->otherwise)) {
        Block& arm = then_jumps ? branch->otherwise : branch->then;
        arm.insert(arm.end(), rest.begin(), rest.end());
        return write(id, context);
      }
    }
    out_.place = node.place;
    const VariableId stays = out_.variable("stays", pool_.truth(true));
    Context inside = context;
    for (const Jump jump : kJumps) inside.of(jump).push_back(stays);
    write(id, inside);
    write_under(stays, rest, std::move(context), node.place);
  }

  void write_under(VariableId flag, std::span<const NodeId> block, Context context, Place place) {
    out_.place = place;
    const Expr is_set = out_.read(flag);
    out_.emit(ops::If{is_set, rewritten(block, std::move(context), place)});
  }

  void write(NodeId id, Context context) {
    Node& node = graph_[id];
    out_.place = node.place;
    const std::optional<Jump> jump = jump_of(id);
    if (jump == Jump::Landing) {
      context.of(Jump::Continue).clear();
      return write(node.as<ops::If>()->then, context);
    }
    if (jump) {
      for (const VariableId flag : context.of(*jump)) out_.assign(flag, pool_.truth(false));
      return;
    }
    if (node.as<ops::For>() || node.as<ops::Loop>()) {
      context.of(Jump::Continue).clear();
      context.of(Jump::Break).clear();
    }
    auto* counted = node.as<ops::For>();
    auto* loop = node.as<ops::Loop>();
    if (counted != nullptr && exits_of(counted->body).ends_loop()) {
      add_exit(*counted, std::move(context), node.place);
    } else if (loop != nullptr && (exits_of(loop->head).ends_loop() || exits_of(loop->tail).ends_loop())) {
      add_exit(*loop, std::move(context), node.place);
    } else {
      for (Block* inner : blocks_of(node)) *inner = rewritten(*inner, context, node.place);
    }
    if (auto* branch = node.as<ops::If>(); branch != nullptr && branch->then.empty() && exits_.contains(id))
      *branch = {pool_.apply(Op::Not, branch->condition), std::move(branch->otherwise)};
    out_.append(id);
  }

  VariableId add_loop_flag(Context& context) {
    const VariableId going = out_.variable("going", pool_.truth(true));
    for (const Jump jump : {Jump::Break, Jump::Return}) context.of(jump).push_back(going);
    ++context.depth;
    return going;
  }

  void add_exit(ops::For& loop, Context context, Place place) {
    const VariableId going = add_loop_flag(context);
    loop.body = out_.nested([&] { write_under(going, loop.body, context, place); });
  }

  void add_exit(ops::Loop& loop, Context context, Place place) {
    Block trip = std::move(loop.head);
    if (!pool_.is(loop.condition, 1)) {
      const NodeId leave = graph_.add(ops::Assert{pool_.truth(true)}, place);
      jumps_[leave] = Jump::Break;
      trip.push_back(graph_.add(ops::If{loop.condition, {}, {leave}}, place));
      survey({trip.back()});
    }
    trip.insert(trip.end(), loop.tail.begin(), loop.tail.end());
    loop.tail.clear();
    loop.head = out_.nested([&] {
      const VariableId going = add_loop_flag(context);
      write(trip, context);
      out_.place = place;
      loop.condition = out_.read(going);
    });
  }

  Graph& graph_;
  ExprPool& pool_;
  Jumps jumps_;
  BlockWriter out_;
  std::map<NodeId, Exits> exits_;
};

}  // namespace

void remove_jumps(Graph& graph, const Jumps& jumps) { JumpRemover(graph, jumps).run(); }

}  // namespace heddle::builder
