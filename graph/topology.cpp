// GCC cannot see that Boost's edge iterator sets its optional part before it reads it.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

#include "topology.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/graph/adjacency_list.hpp>
#include <boost/graph/depth_first_search.hpp>
#include <boost/graph/graphviz.hpp>
#include <boost/graph/topological_sort.hpp>
#include <iterator>
#include <sstream>

namespace heddle {
namespace {

/// An index map may have many dimensions at each end, so it is a vertex between them.
struct Vertex {
  enum class Kind : uint8_t { Kernel, Node, Dimension, Map };
  Kind kind = Kind::Kernel;
  uint32_t index = 0;
};
struct Edge {
  enum class Kind : uint8_t { Body, Sequence, Index, Access };
  Kind kind = Kind::Index;
  uint32_t block = 0;  // of a body edge
};
using Adjacency = boost::adjacency_list<boost::vecS, boost::vecS, boost::directedS, Vertex, Edge>;

/// Both graphs in one. Vertices are made when first named, and the kernel's is the first.
class Adapter {
 public:
  explicit Adapter(const Graph& graph)
      : graph_(graph),
        nodes_(graph.control.nodes.size()),
        dimensions_(graph.coordinates.dimensions.size()),
        maps_(graph.coordinates.maps.size()) {}

  const Adjacency& adjacency() const { return adjacency_; }

  /// A depth-first search finishes first what it enters first, and a topological order is the reverse of
  /// that. So a node's sequence edge goes in before its body edges, and those from the last to the first.
  void add_control() {
    add_body(0, graph_.control.body, 0);
    for_each_node(graph_, graph_.control.body, [&](NodeId id) {
      const NodeBlocks blocks = blocks_of(graph_[id]);
      for (uint32_t i = blocks.size(); i-- > 0;) add_body(vertex(id), *blocks[i], i);
    });
  }

  void add_map(MapId id) {
    if (maps_[id.index] != 0) return;
    const size_t map = vertex(id);
    for (const DimensionId axis : graph_[id].from) link(vertex(axis), map, {});
    for (const DimensionId axis : graph_[id].to) link(map, vertex(axis), {});
  }

  void add_view(ViewId id) {
    const View& view = graph_[id];
    add_map(view.map);
    if (!view.parent) return;
    const MapId next = graph_[view.parent].map;
    add_map(next);
    // A parent with no axes has no dimension to lead through.
    if (graph_[view.map].to.empty()) link(vertex(view.map), vertex(next), {});
  }

  void add_access(NodeId node, ViewId view) {
    link(vertex(node), vertex(graph_[view].map), {Edge::Kind::Access});
  }

 private:
  void link(size_t from, size_t to, Edge edge) { boost::add_edge(from, to, edge, adjacency_); }
  size_t named(std::vector<size_t>& vertices, Vertex vertex) {
    size_t& known = vertices[vertex.index];
    if (known == 0) known = boost::add_vertex(vertex, adjacency_);
    return known;
  }
  size_t vertex(NodeId id) { return named(nodes_, {Vertex::Kind::Node, id.index}); }
  size_t vertex(DimensionId id) { return named(dimensions_, {Vertex::Kind::Dimension, id.index}); }
  size_t vertex(MapId id) { return named(maps_, {Vertex::Kind::Map, id.index}); }

  void add_body(size_t owner, const Block& block, uint32_t number) {
    size_t previous = owner;
    for (const NodeId id : block) {
      const size_t next = vertex(id);
      link(previous, next, {previous == owner ? Edge::Kind::Body : Edge::Kind::Sequence, number});
      previous = next;
    }
  }

  const Graph& graph_;
  Adjacency adjacency_{1};
  std::vector<size_t> nodes_, dimensions_, maps_;
};

struct CycleFinder : boost::default_dfs_visitor {
  MapId* found = nullptr;

  void back_edge(Adjacency::edge_descriptor edge, const Adjacency& adjacency) const {
    const Vertex from = adjacency[boost::source(edge, adjacency)],
                 to = adjacency[boost::target(edge, adjacency)];
    if (!*found) *found = {from.kind == Vertex::Kind::Map ? from.index : to.index};
  }
};

/// Graphviz reads entities and backslashes in a label, and has no way to show a control character.
std::string in_quotes(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') {
      result += {'\\', c};
    } else if (c == '\n' || c == '&') {
      result += c == '&' ? "&amp;" : "\\n";
    } else if (static_cast<uint8_t>(c) < ' ' || c == '\x7f') {
      result += fmt::format("\\\\x{:02x}", static_cast<uint8_t>(c));
    } else {
      result += c;
    }
  }
  return result + '"';
}

std::string attributes(const Graph& graph, const DotLabels& labels, Vertex vertex) {
  const auto with = [](std::string_view label, std::string_view look) {
    return fmt::format("[label={}, {}]", in_quotes(label), look);
  };
  switch (vertex.kind) {
    case Vertex::Kind::Node: return with(labels.node({vertex.index}), "shape=box");
    case Vertex::Kind::Dimension: return with(labels.dimension({vertex.index}), "shape=ellipse, color=blue");
    case Vertex::Kind::Map: return with(labels.map({vertex.index}), "shape=hexagon, color=blue");
    case Vertex::Kind::Kernel: break;
  }
  return with("kernel " + graph.name, "shape=box, style=bold");
}

std::string attributes(const DotLabels& labels, Vertex from, Edge edge) {
  switch (edge.kind) {
    case Edge::Kind::Body: {
      const NodeId owner = from.kind == Vertex::Kind::Node ? NodeId{from.index} : NodeId{};
      return fmt::format("[label={}, style=bold]", in_quotes(labels.block(owner, edge.block)));
    }
    case Edge::Kind::Index: return "[color=blue]";
    case Edge::Kind::Access: return "[style=dashed]";
    case Edge::Kind::Sequence: break;
  }
  return "";
}

}  // namespace

std::vector<NodeId> topological_order(const Graph& graph) {
  Adapter adapter(graph);
  adapter.add_control();
  std::vector<size_t> reversed;
  boost::topological_sort(adapter.adjacency(), std::back_inserter(reversed));
  reversed.pop_back();  // the kernel
  std::vector<NodeId> order(reversed.size());
  std::ranges::transform(reversed, order.rbegin(),
                         [&](size_t vertex) { return NodeId{adapter.adjacency()[vertex].index}; });
  return order;
}

MapId find_coordinate_cycle(const Graph& graph) {
  Adapter adapter(graph);
  for (uint32_t i = 0; i < graph.coordinates.maps.size(); ++i) adapter.add_map({i});
  for (uint32_t i = 0; i < graph.coordinates.views.size(); ++i) adapter.add_view({i});
  MapId found;
  CycleFinder finder;
  finder.found = &found;
  boost::depth_first_search(adapter.adjacency(), boost::visitor(finder));
  return found;
}

std::string write_dot(const Graph& graph, const DotLabels& labels) {
  Adapter adapter(graph);
  adapter.add_control();
  std::vector<bool> drawn(graph.coordinates.views.size());
  for_each_node(graph, graph.control.body, [&](NodeId id) {
    for (const ViewId touched : views_of(graph[id])) {
      for (ViewId view = touched; view && !drawn[view.index]; view = graph[view].parent) {
        adapter.add_view(view);
        drawn[view.index] = true;
      }
      adapter.add_access(id, touched);
    }
  });
  for (uint32_t i = 0; i < graph.coordinates.maps.size(); ++i) {
    if (std::holds_alternative<maps::Distribute>(graph[MapId{i}].how)) adapter.add_map({i});
  }

  const Adjacency& adjacency = adapter.adjacency();
  std::ostringstream text;
  text.imbue(std::locale::classic());
  boost::write_graphviz(
      text, adjacency, [&](std::ostream& out, size_t v) { out << attributes(graph, labels, adjacency[v]); },
      [&](std::ostream& out, Adjacency::edge_descriptor e) {
        out << attributes(labels, adjacency[boost::source(e, adjacency)], adjacency[e]);
      });
  return text.str();
}

}  // namespace heddle
