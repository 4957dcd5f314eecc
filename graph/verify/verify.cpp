// The invariants of a graph. Expressions are well typed by construction, so they are not among them.
//
// The kernel (this file)
//  - A workgroup has 1 to kMaxThreads threads, and the wave size is 0, 32 or 64.
//  - Parameters that the caller gives have distinct names, and come before the derived ones.
//  - A tensor and its parameter name each other.
//  - A foreign kernel is sync(manual), has `groups` as its grid, and has no derived argument. Each of its
//    parameters lies inside one that it declares. Those, and a module's variables, are named by symbols.
//  - Tile operations, and the control flow around them, are uniform. One element may be taken anywhere.
//  - So is the control flow around a collective fence.
// The coordinate graph (coordinates.cpp)
//  - Every id is in range, there is no cycle, and no view lies more than kMaxViewDepth from memory.
//  - A map's ranks fit its kind. Extents and starts are i32 or i64, and strides are i64.
//  - A view's map leads to its parent's axes, or to memory if it is the whole of its buffer.
//  - Only a reinterpretation changes the element type.
//  - A shared or private buffer is row-major with constant extents, and is placed at a multiple of its
//  element's
//    size. A module's variable has such extents too, and contents that fit them.
//  - A buffer with no extent is one axis of bytes, and has no other view.
//  - A swizzle permutes a shared buffer within its own bytes.
// The control graph (operations.cpp), as far as the kernel's body reaches
//  - Every id is in range, each node is in one block, and blocks nest at most kMaxBlockDepth deep.
//  - Operands and results have the types, shapes and counts that their operation takes.
//  - A shuffle or a ballot needs a wave size, and a matrix instruction needs whole waves of its own size.
//  - An independent block holds no barrier, no collective fence and no tile operation.
//  - An access has an order that suits it, and none writes constant memory. An Opaque needs sync(manual).
//  - A copy goes from a tensor to shared memory, and an asynchronous one needs sync(manual) or staging.
// Scopes (scopes.cpp)
//  - A result is a Value that one node defines. It is used only in its scope, also through views.
//  - A shared or private buffer has one Declare. It and its address are used only in its scope.
//  - Leaves name parameters and axes that exist, with their own types and ranges.
//  - The grid, the assumptions, derived arguments, and a tensor's extents and strides are known at launch.
//    The grid uses only what the caller gives, and a derived argument only the parameters before it.
//  - The device evaluates no Magic.
#include "heddle/verify.hpp"

#include <algorithm>
#include <optional>

#include "builder/names.hpp"
#include "heddle/effects.hpp"
#include "heddle/uniformity.hpp"
#include "heddle/visitor.hpp"
#include "verify/rules.hpp"
#include "verify/violation.hpp"

namespace heddle {
namespace {

Place place_of(const Graph& graph, Violation::Subject subject) {
  return std::visit(
      Overloaded{[&](ParameterId id) { return graph[id].place; }, [&](NodeId id) { return graph[id].place; },
                 [&](BufferId id) { return graph[id].place; }, [&](auto) { return graph.place; }},
      subject);
}

std::string title_of(const Graph& graph, Violation::Subject subject) {
  return std::visit(
      Overloaded{[&](std::monostate) { return std::string("kernel"); },
                 [&](ParameterId id) { return fmt::format("parameter '{}'", graph[id].name); },
                 [&](NodeId id) { return fmt::format("{} node", name_of(graph[id].operation)); },
                 [&](BufferId id) { return fmt::format("buffer '{}'", graph[id].name); },
                 [](ViewId) { return std::string("view"); }, [](MapId) { return std::string("index map"); },
                 [](DimensionId) { return std::string("dimension"); }},
      subject);
}

class KernelChecker : Checker {
 public:
  using Checker::Checker;

  void check_signature() {
    const Dim3& threads = graph_.threads;
    need(std::ranges::min(threads) >= 1 && std::ranges::max(threads) <= kMaxThreads &&
             graph_.thread_count() >= 1 && graph_.thread_count() <= kMaxThreads,
         "a workgroup has 1 to {} threads, not {} x {} x {}", kMaxThreads, threads[0], threads[1],
         threads[2]);
    need(graph_.wave_size == 0 || graph_.wave_size == 32 || graph_.wave_size == 64,
         "the wave size must be 0, 32 or 64, not {}", graph_.wave_size);
    for (const Expr size : graph_.grid) need(is_scalar_integer(size), "the grid must be three integers");
    for (const Assumption& assumption : graph_.assumptions) {
      need(is_scalar(assumption.condition, boolean), "an assumption must be a bool");
    }
    if (graph_.foreign) check_foreign(*graph_.foreign);
    std::vector<std::pair<std::string_view, ParameterId>> names;
    for (uint32_t i = 0; i < graph_.parameters.size(); ++i) {
      check_parameter({i});
      if (!graph_.parameters[{i}].definition) names.emplace_back(graph_.parameters[{i}].name, ParameterId{i});
    }
    std::ranges::sort(names);
    for (size_t i = 1; i < names.size(); ++i) {
      subject_ = names[i].second;
      need(names[i].first != names[i - 1].first, "another parameter has the same name");
    }
  }

  void check_uniformity() {
    std::optional<Uniformity> uniformity;
    for_each_node(graph_, graph_.control.body, [&](NodeId id) {
      const Node& node = graph_[id];
      const bool is_statement = rules::is_tile_statement(graph_, node) || is_collective_fence(node);
      if (!is_statement && !node.as<ops::Take>()) return;
      if (!uniformity) uniformity.emplace(graph_);
      subject_ = id;
      need(!is_statement || uniformity->around(id) <= Stage::Workgroup,
           "the control flow around {} must be uniform", is_collective_fence(node) ? "it" : "a tile");
      need(rules::has_uniform_scalars(graph_, *uniformity, node),
           "the scalars in a tile operation must be uniform");
    });
  }

 private:
  void check_foreign(const Foreign& foreign) {
    need(graph_.sync == Sync::Manual, "a foreign kernel must be sync(manual)");
    for (const Foreign::Declared& declared : foreign.parameters)
      need(builder::is_symbol(declared.name), "'{}' cannot be a symbol", declared.name);
    for (uint32_t axis = 0; axis < graph_.grid.size(); ++axis) {
      const Expression& size = pool_[graph_.grid[axis]];
      need(size.op == Op::Groups && size.payload == axis, "the launch chooses a foreign kernel's grid");
    }
    for (uint32_t i = 0; i < graph_.parameters.size(); ++i) {
      subject_ = ParameterId{i};
      const Parameter& field = graph_.parameters[{i}];
      const auto holds = [&](const Foreign::Declared& declared) {
        return declared.offset <= field.offset &&
               uint64_t{field.offset} + size_of(field.type) <= uint64_t{declared.offset} + declared.bytes;
      };
      need(!field.definition, "a foreign kernel has no derived argument");
      need(std::ranges::any_of(foreign.parameters, holds),
           "no declared parameter holds its {} bytes at offset {}", size_of(field.type), field.offset);
    }
  }

  void check_parameter(ParameterId id) {
    subject_ = id;
    const Parameter& parameter = graph_[id];
    need(!is_narrow(parameter.type), "a parameter cannot be of a narrow format");
    if (parameter.definition) {
      need(!parameter.tensor, "a tensor cannot be derived");
      need(is_scalar(parameter.definition, parameter.type), "its definition must be a scalar of its type");
    } else {
      need(id.index == 0 || !graph_[ParameterId{id.index - 1}].definition,
           "it comes after a derived argument");
    }
    if (!parameter.tensor) return;
    need(parameter.type == u64, "a tensor's address must be u64");
    need(graph_.coordinates.buffers.contains(parameter.tensor) && graph_[parameter.tensor].parameter == id,
         "its tensor does not name it");
  }
};

}  // namespace

Violation::Violation(const Graph& graph, Subject subject, const std::string& cause)
    : Error(graph.location(place_of(graph, subject)),
            fmt::format("invalid {}: {}", title_of(graph, subject), cause)),
      subject_(subject) {}

void verify(const Graph& graph) {
  KernelChecker kernel(graph);
  kernel.check_signature();
  verify_coordinates(graph);
  verify_operations(graph);
  verify_scopes(graph);
  kernel.check_uniformity();
}

}  // namespace heddle
