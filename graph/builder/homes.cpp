// One walk numbers the blocks as it enters them. A variable's home moves outward from its first use, until it
// is a block that the walk has not left.
#include "builder/homes.hpp"

namespace heddle::builder {
namespace {

class HomeFinder {
 public:
  explicit HomeFinder(const Graph& graph)
      : graph_(graph), homes_(graph.control.variables.size()), home_blocks_(homes_.size()) {}

  std::vector<Home> run() {
    walk(graph_.control.body, {});
    return std::move(homes_);
  }

 private:
  struct Visit {
    uint32_t parent = 0;
    NodeId holder;
    uint32_t loops = 0;
    bool open = true;
  };

  void walk(const Block& block, const Visit& visit) {
    const auto here = static_cast<uint32_t>(visits_.size());
    visits_.push_back(visit);
    for (const NodeId id : block) {
      const Node& node = graph_[id];
      if (const auto* read = node.as<ops::Read>()) use(read->variable, id, here);
      if (const auto* assign = node.as<ops::Assign>()) use(assign->variable, id, here);
      const bool repeats = node.as<ops::For>() || node.as<ops::Loop>();
      for (const Block* inner : blocks_of(node)) walk(*inner, {here, id, visit.loops + repeats});
    }
    visits_[here].open = false;
  }

  void use(VariableId variable, NodeId node, uint32_t here) {
    Home& home = homes_[variable.index];
    uint32_t& block = home_blocks_[variable.index];
    if (!home.first) {
      home.first = node;
      block = here;
    }
    for (; !visits_[block].open; block = visits_[block].parent) home.first = visits_[block].holder;
    home.loops = visits_[block].loops;
  }

  const Graph& graph_;
  std::vector<Home> homes_;
  std::vector<uint32_t> home_blocks_;
  std::vector<Visit> visits_;
};

}  // namespace

std::vector<Home> homes_of_variables(const Graph& graph) { return HomeFinder(graph).run(); }

}  // namespace heddle::builder
