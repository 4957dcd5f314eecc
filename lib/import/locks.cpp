// Lanes that run in lockstep wait at a loop's exit for each other, so the one that holds a lock would never
// get to release it. Where a loop polls an address and a later statement writes there, all up to that
// statement moves into the trip that leaves the loop. A first try in front of the loop gets a copy of its
// own, which runs first. Nothing moves that other threads must run at the same time.
#include "locks.hpp"

#include <algorithm>
#include <optional>

#include "heddle/rewrite.hpp"
#include "recover/recover.hpp"

namespace heddle::import {
namespace {

/// Of the nodes that searches and copies go through, so that the time is bounded.
constexpr int64_t kMostWork = 1'000'000;
constexpr uint32_t kDeepest = 32;

class LockMover {
 public:
  explicit LockMover(Graph& graph) : graph_(graph) {}

  /// Tells whether anything moved.
  bool run() {
    std::vector<Address> polled;
    add_polled(graph_.control.body, false, polled);
    if (!polled.empty()) visit(graph_.control.body, 0);
    return moved_;
  }

 private:
  using Address = std::pair<ViewId, std::vector<Expr>>;

  void visit(Block& block, uint32_t depth) {
    if (depth > kDeepest) return;
    for (size_t at = 0; at < block.size() && work_left_ > 0; ++at) {
      if (const auto release = release_for(block, at)) at = move(block, at, *release);
      for (Block* inner : blocks_of(graph_[block[at]])) visit(*inner, depth + 1);
    }
  }

  void add_polled(const Block& block, bool in_loop, std::vector<Address>& polled) {
    for (const NodeId id : block) add_polled(id, in_loop, polled);
  }

  void add_polled(NodeId id, bool in_loop, std::vector<Address>& polled) {
    const Node& node = graph_[id];
    const auto* load = node.as<ops::Load>();
    if (in_loop &&
        (node.as<ops::Atomic>() != nullptr || (load != nullptr && load->from.order != Order::Plain)))
      polled.emplace_back(element_of(node)->view, element_of(node)->indices);
    if (node.as<ops::For>() != nullptr) return;
    for (const Block* inner : blocks_of(node))
      add_polled(*inner, in_loop || node.as<ops::Loop>() != nullptr, polled);
  }

  static bool needs_company(const Node& node) {
    const auto* opaque = node.as<ops::Opaque>();
    return (opaque != nullptr && opaque->effects.pinned) || node.as<ops::Barrier>() ||
           node.as<ops::Shuffle>() || node.as<ops::Ballot>() || node.as<ops::Mma>() ||
           node.as<ops::Declare>();
  }

  /// The position of the statement that releases what the one at `at` waits for.
  std::optional<size_t> release_for(const Block& block, size_t at) {
    std::vector<Address> polled;
    add_polled(block[at], false, polled);
    if (polled.empty()) return {};
    std::ranges::sort(polled);
    for (size_t next = at + 1; next < block.size() && work_left_ > 0; ++next) {
      bool stays = false;
      bool releases = false;
      for_each_node(graph_, {block[next]}, [&](NodeId id) {
        --work_left_;
        const Node& node = graph_[id];
        stays |= needs_company(node);
        const Element* element = element_of(node);
        releases |= element != nullptr && node.as<ops::Load>() == nullptr &&
                    std::ranges::binary_search(polled, Address{element->view, element->indices});
      });
      // A second loop on one address is another atomic update, and no release.
      if (stays || (releases && graph_[block[next]].as<ops::Loop>() != nullptr)) return {};
      if (releases) return next;
    }
    return {};
  }

  /// Gives the position that the waiting statement has afterwards.
  size_t move(Block& block, size_t at, size_t release) {
    const auto first = block.begin() + static_cast<ptrdiff_t>(at) + 1;
    const auto last = block.begin() + static_cast<ptrdiff_t>(release) + 1;
    const Block section(first, last);
    const Place place = graph_[block[at]].place;
    // The section's values may be used after it, so they come out through variables.
    Block inside = section;
    Block after;
    for (const NodeId id : section) {
      if (graph_[id].as<ops::For>() != nullptr) continue;
      for (const Expr value : results_of(graph_[id])) {
        const VariableId held = graph_.control.variables.add({"held", graph_.exprs.type(value)});
        inside.push_back(graph_.add(ops::Assign{held, value}, place));
        after.push_back(graph_.add(ops::Read{value, held}, place));
      }
    }
    block.insert(block.erase(first, last), after.begin(), after.end());
    moved_ = true;

    if (auto* loop = graph_[block[at]].as<ops::Loop>()) {
      loop->head.push_back(
          graph_.add(ops::If{graph_.exprs.apply(Op::Not, loop->condition), with_copy({}, inside)}, place));
      return at;
    }
    auto& branch = *graph_[block[at]].as<ops::If>();
    std::vector<Address> polled;
    add_polled(branch.then, false, polled);
    if (polled.empty()) {
      branch.condition = graph_.exprs.apply(Op::Not, branch.condition);
      std::swap(branch.then, branch.otherwise);
    }
    branch.then = with_copy(std::move(branch.then), inside);
    const NodeId lucky = graph_.add(ops::If{graph_.exprs.apply(Op::Not, branch.condition),
                                            with_copy(std::exchange(branch.otherwise, {}), inside)},
                                    place);
    block.insert(block.begin() + static_cast<ptrdiff_t>(at), lucky);
    return at + 1;
  }

  Block with_copy(Block block, const Block& section) {
    rewriter_.reset();
    const Block copy = clone(graph_, section, rewriter_);
    block.insert(block.end(), copy.begin(), copy.end());
    return block;
  }

  Graph& graph_;
  Rewriter rewriter_{graph_};
  int64_t work_left_ = kMostWork;
  bool moved_ = false;
};

}  // namespace

void release_locks_early(Graph& graph) {
  if (LockMover(graph).run()) forward_variables(graph);
}

}  // namespace heddle::import
