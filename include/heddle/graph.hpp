// A kernel: its signature, its expressions, its control graph and its coordinate graph. It is a plain value.
#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "heddle/code.hpp"
#include "heddle/control.hpp"
#include "heddle/error.hpp"

namespace heddle {

inline constexpr uint32_t kMaxThreads = 1024;

struct Parameter {
  std::string name;
  Type type = i32;  // u64 for a tensor, whose value is its address
  Place place;
  BufferId tensor;
  /// Of a derived argument, which the launcher works out. It may use the parameters before it, and `groups`.
  /// Derived arguments come after all that the caller gives.
  Expr definition;
  uint32_t offset = 0;  // of a foreign kernel: where it lies in the argument bytes
};

/// A condition on the parameters that the code may rely on. A launch that breaks it is refused.
struct Assumption {
  Expr condition;
  Place place;
  std::string otherwise;  // what the refusal adds, if anything
};

enum class Sync : uint8_t { Lockstep, Manual };

/// The interface of a kernel that anyone may launch, such as an imported one. The launch chooses its grid. No
/// transform adds a parameter or an assumption to it, or fuses its floats.
struct Foreign {
  /// A parameter as the kernel declares it. The graph's own are the fields of these that the code names.
  struct Declared {
    std::string name;
    std::string type;  // as PTX writes it: ".u64 .ptr .global .align 1", or ".align 8 .b8" for an array
    uint32_t offset = 0;
    uint32_t bytes = 0;
    bool is_array = false;
  };

  std::vector<Declared> parameters;
  std::vector<std::string> directives;  // that tune the entry, such as ".minnctapersm 1"
  /// Where the launch chooses the workgroup's size: the most threads in all. `Graph::threads` then holds the
  /// most on each axis.
  std::optional<uint32_t> most_threads;
};

struct Graph {
  std::string name;
  std::string file;  // that the places refer to
  Place place;
  Table<ParameterId, Parameter> parameters;
  std::vector<Assumption> assumptions;
  std::array<Expr, 3> grid;  // of any integer types; a foreign kernel's is `groups`
  Dim3 threads = {1, 1, 1};
  Sync sync = Sync::Lockstep;
  uint32_t wave_size = 0;  // that the kernel is tied to; 0 where any will do
  std::optional<Foreign> foreign;

  ExprPool exprs;
  ControlGraph control;
  CoordinateGraph coordinates;

  Node& operator[](NodeId id) { return control.nodes[id]; }
  const Node& operator[](NodeId id) const { return control.nodes[id]; }
  Variable& operator[](VariableId id) { return control.variables[id]; }
  const Variable& operator[](VariableId id) const { return control.variables[id]; }
  Parameter& operator[](ParameterId id) { return parameters[id]; }
  const Parameter& operator[](ParameterId id) const { return parameters[id]; }
  Buffer& operator[](BufferId id) { return coordinates.buffers[id]; }
  const Buffer& operator[](BufferId id) const { return coordinates.buffers[id]; }
  const View& operator[](ViewId id) const { return coordinates.views[id]; }
  const IndexMap& operator[](MapId id) const { return coordinates.maps[id]; }
  const Dimension& operator[](DimensionId id) const { return coordinates.dimensions[id]; }

  /// Makes a node that is in no block yet.
  NodeId add(Operation operation, Place at) { return control.nodes.add({std::move(operation), at}); }
  Expr value_of(ParameterId id) { return exprs.parameter(id, parameters[id].type); }
  bool has_fixed_threads() const { return !foreign || !foreign->most_threads; }
  /// In a workgroup; at most so many, where the launch chooses.
  uint32_t thread_count() const {
    const uint32_t all = threads[0] * threads[1] * threads[2];
    return foreign ? foreign->most_threads.value_or(all) : all;
  }
  /// The workgroup's size along an axis.
  Expr threads_along(uint32_t axis);
  /// The address of a buffer's first byte, in its own space.
  Expr address_of(BufferId buffer);
  /// The thread's number in its workgroup, with x varying fastest. Consecutive numbers make a wave.
  Expr flat_thread();
  Location location(Place at) const { return {file, at.line, at.column}; }
};

// The parts of a node, whatever its kind.

/// The blocks that it holds, in order.
template <class MaybeConstBlock>
class NodeBlocks {
 public:
  NodeBlocks(MaybeConstBlock* first = nullptr, MaybeConstBlock* second = nullptr) : blocks_{first, second} {}

  bool empty() const { return blocks_[0] == nullptr; }
  size_t size() const { return empty() ? 0 : blocks_[1] == nullptr ? 1 : 2; }
  MaybeConstBlock* operator[](size_t index) const { return blocks_[index]; }
  MaybeConstBlock* back() const { return blocks_[size() - 1]; }
  auto begin() const { return blocks_.begin(); }
  auto end() const { return blocks_.begin() + size(); }

 private:
  std::array<MaybeConstBlock*, 2> blocks_;
};
inline NodeBlocks<Block> blocks_of(Node& node) {
  if (auto* op = node.as<ops::If>()) return {&op->then, &op->otherwise};
  if (auto* op = node.as<ops::For>()) return {&op->body};
  if (auto* op = node.as<ops::Loop>()) return {&op->head, &op->tail};
  if (auto* op = node.as<ops::Independent>()) return {&op->body};
  return {};
}
inline NodeBlocks<const Block> blocks_of(const Node& node) {
  const NodeBlocks<Block> blocks = blocks_of(const_cast<Node&>(node));
  return {blocks[0], blocks[1]};
}
/// The values that it defines.
std::span<Expr> results_of(Node& node);
std::span<const Expr> results_of(const Node& node);
/// The element that it loads, stores or updates, if any. A Copy's is the one that it writes.
Element* element_of(Node& node);
const Element* element_of(const Node& node);
/// The elements that it gathers, scatters or updates as a tile, if any.
Selection* selection_of(Node& node);
const Selection* selection_of(const Node& node);
/// The view that it touches, as an element or as a tile, if any. Of two, a copy's `to` or a product's `b`.
ViewId view_of(const Node& node);
/// The other of two views, which it reads: a copy's `from`, or a product's `a`.
ViewId source_of(const Node& node);
/// The views that it has, its source first.
struct NodeViews {
  std::array<ViewId, 2> ids;
  const ViewId* begin() const { return ids.data() + (ids[0] ? 0 : 1); }
  const ViewId* end() const { return ids.data() + (ids[1] ? 2 : 1); }
};
NodeViews views_of(const Node& node);
/// Visits the expressions that it uses itself: not those of its blocks, nor those in its view.
void for_each_operand(Node& node, const std::function<void(Expr&)>& visit);
void for_each_operand(const Node& node, const std::function<void(Expr)>& visit);
/// Visits every node in and below a block, each before those that it holds.
void for_each_node(const Graph& graph, const Block& block, const std::function<void(NodeId)>& visit);

}  // namespace heddle
