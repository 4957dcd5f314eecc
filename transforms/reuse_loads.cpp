// One walk keeps the latest loads whose results are in scope. A node that may write a buffer, in any thread,
// ends the loads from it, and one that may show other threads' writes ends them all. They stay ended in an
// `else`, which runs after its `if`, and a loop ends them before it begins.
#include "passes.hpp"

#include <algorithm>

#include "heddle/effects.hpp"
#include "heddle/rewrite.hpp"
#include "node_kinds.hpp"
#include "register_room.hpp"

namespace heddle {
namespace {

/// A loop needs registers of its own, so only this part of the spare ones may hold values through it.
constexpr uint64_t kShareThroughLoops = 4;

class Reuser {
 public:
  explicit Reuser(Graph& graph) : graph_(graph), rewriter_(graph) {}

  Remarks run() {
    walk(graph_.control.body);
    return std::move(remarks_);
  }

 private:
  void walk(Block& block, ops::Loop* head_of = nullptr) {
    const size_t outer = loads_.size();
    for (NodeId& id : block) {
      if (!keeps(id)) id = {};
    }
    std::erase(block, NodeId{});
    if (head_of != nullptr) {
      if (!remarks_.empty()) head_of->condition = rewriter_(head_of->condition);
      walk(head_of->tail);
    }
    loads_.resize(outer);
    words_before_.resize(outer + 1);
    forgotten_ = std::min(forgotten_, outer);
  }

  bool keeps(NodeId id) {
    Node& node = graph_[id];
    if (is_any_of<ops::For, ops::Loop>(node) && !loads_.empty()) {
      forget_beyond(spare_words(graph_) / kShareThroughLoops);
      for_each_node(graph_, {id}, [this](NodeId inner) { end_loads(graph_[inner]); });
    }
    if (auto* loop = node.as<ops::Loop>()) {
      walk(loop->head, loop);
      return true;
    }
    if (!remarks_.empty()) rewriter_.rewrite(id);
    end_loads(node);
    for (Block* inner : blocks_of(node)) walk(*inner);
    const auto* load = node.as<ops::Load>();
    return load == nullptr || load->from.order != Order::Plain || is_first(*load, node.place);
  }

  bool is_first(const ops::Load& load, Place place) {
    for (const ops::Load* earlier : latest()) {
      if (earlier == nullptr || !are_alike(*earlier, load)) continue;
      for (size_t i = 0; i < load.results.size(); ++i)
        rewriter_.replace(load.results[i], earlier->results[i]);
      remarks_.push_back({"reuse_loads", place, "this element has been loaded already"});
      return false;
    }
    loads_.push_back(&load);
    words_before_.push_back(words_before_.back() + words_of(graph_.exprs, load.results));
    forget_beyond(spare_words(graph_));
    return true;
  }

  bool are_alike(const ops::Load& a, const ops::Load& b) const {
    return a.from.view == b.from.view && a.from.indices == b.from.indices && a.from.guard == b.from.guard &&
           a.results.size() == b.results.size() &&
           graph_.exprs.type(a.results[0]) == graph_.exprs.type(b.results[0]);
  }

  void end_loads(const Node& node) {
    const bool is_known =
        is_any_of<ops::Load, ops::Store, ops::Atomic, ops::LoadTile, ops::StoreTile, ops::Read, ops::Assign,
                  ops::If, ops::For, ops::Loop, ops::Independent, ops::Assert, ops::Declare, ops::Reduce,
                  ops::MatMul, ops::Gather, ops::Scatter, ops::AtomicTile, ops::Collect, ops::Take, ops::Scan,
                  ops::Shuffle, ops::Ballot>(node);
    const bool ends_all = !is_known || synchronises(node);
    if (!ends_all && !writes_view(node)) return;
    for (const ops::Load*& load : latest()) {
      if (load != nullptr && (ends_all || may_write(graph_, node, graph_[load->from.view].buffer)))
        load = nullptr;
    }
  }

  /// A load that falls out of these is forgotten for good, since no write is checked against it.
  std::span<const ops::Load*> latest() { return std::span(loads_).subspan(forgotten_); }

  /// An older value is not worth its registers for so long.
  void forget_beyond(uint64_t words) {
    while (words_before_.back() - words_before_[forgotten_] > words) ++forgotten_;
  }

  Graph& graph_;
  Rewriter rewriter_;
  std::vector<const ops::Load*> loads_;    // null once ended
  std::vector<uint64_t> words_before_{0};  // each of those, and the next
  size_t forgotten_ = 0;
  Remarks remarks_;
};

}  // namespace

Remarks reuse_loads(Graph& graph) { return Reuser(graph).run(); }

}  // namespace heddle
