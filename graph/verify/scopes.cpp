// Checks that everything is used where it can be evaluated. verify.cpp lists the invariants.
//
// A clock ticks along the text, so the scope of a value or of a shared buffer is an interval of time. An
// expression or a view may be used in the intersection of its leaves' scopes. That is worked out once for
// each, so a use costs one comparison however large the expression is.
#include <algorithm>
#include <optional>

#include "heddle/effects.hpp"
#include "heddle/views.hpp"
#include "verify/violation.hpp"

namespace heddle {
namespace {

/// What an expression or a view needs of the place where it is used.
struct Needs {
  uint32_t after = 0;
  uint32_t until = UINT32_MAX;
  uint32_t parameters = 0;  // how many of the first
  bool groups = false;
  bool magic = false;

  bool met_at(uint32_t time) const { return after < time && time <= until; }
  void add(const Needs& other) {
    after = std::max(after, other.after);
    until = std::min(until, other.until);
    parameters = std::max(parameters, other.parameters);
    groups = groups || other.groups;
    magic = magic || other.magic;
  }
};

class ScopeChecker : Checker {
 public:
  explicit ScopeChecker(const Graph& graph)
      : Checker(graph),
        exprs_(pool_.size()),
        views_(graph.coordinates.views.size()),
        declared_(graph.coordinates.buffers.size()),
        times_(graph.control.nodes.size()) {}

  void run() {
    time_block(graph_.control.body);
    close(0);
    check_launch();
    for_each_node(graph_, graph_.control.body, [&](NodeId id) { check_uses(id); });
  }

 private:
  void open(std::optional<Needs>& scope, std::string_view again) {
    need(!scope, "{}", again);
    open_.push_back(&scope.emplace(Needs{clock_}));
  }
  /// Ends the scopes that were opened after the first `count`.
  void close(size_t count) {
    for (; open_.size() > count; open_.pop_back()) open_.back()->until = clock_;
  }

  /// Leaves the scopes of the block's own values open.
  void time_block(const Block& block) {
    for (const NodeId id : block) {
      subject_ = id;
      const Node& node = graph_[id];
      const size_t outer = open_.size();
      times_[id.index] = ++clock_;
      for (const Expr result : results_of(node)) open(exprs_[result.index], "its result is defined twice");
      if (const auto* op = node.as<ops::Declare>())
        open(declared_[op->buffer.index], "its buffer is declared twice");
      if (const auto* loop = node.as<ops::Loop>()) {
        time_block(loop->head);
        times_[id.index] = ++clock_;
        time_block(loop->tail);
        close(outer);
        continue;
      }
      for (const Block* inner : blocks_of(node)) {
        time_block(*inner);
        close(outer);
      }
    }
  }

  Needs of_buffer(BufferId id) const {
    if (!needs_declare(graph_[id])) return {};
    need(declared_[id.index].has_value(), "it uses '{}' where that is not declared", graph_[id].name);
    return declared_[id.index].value_or(Needs{});
  }

  Needs of_address(const Expression& leaf) const {
    const BufferId id{static_cast<uint32_t>(leaf.payload)};
    need(graph_.coordinates.buffers.contains(id), "it uses the address of a buffer that does not exist");
    const Buffer& buffer = graph_[id];
    need(!buffer.parameter && !buffer.swizzle && buffer.extent != Buffer::Extent::WholeSpace &&
             leaf.type == address_type(buffer.space) &&
             (uint64_t{1} << leaf.trailing_zeros) <= buffer.alignment,
         "it uses an address that does not fit '{}'", buffer.name);
    return of_buffer(id);
  }

  Needs of_leaf(const Expression& leaf) const {
    need(leaf.op != Op::Value, "it uses a value that no node defines");
    if (leaf.op == Op::Parameter) {
      const ParameterId id{static_cast<uint32_t>(leaf.payload)};
      need(graph_.parameters.contains(id) && graph_[id].type == leaf.type,
           "it uses a parameter that does not exist, or has another type");
      return {.parameters = id.index + 1};
    }
    if (leaf.op == Op::Address) return of_address(leaf);
    if (leaf.op >= Op::Thread && leaf.op <= Op::Threads) {
      need(leaf.payload < 3, "it uses an axis beyond z");
      need(leaf.op != Op::Threads ||
               (!graph_.has_fixed_threads() && leaf.range.high >= graph_.threads[leaf.payload]),
           "it uses a workgroup size that was made for another kernel");
      need(leaf.op != Op::Thread || leaf.range.high + 1 >= graph_.threads[leaf.payload],
           "it uses a thread index that was made for a smaller workgroup");
    }
    return {.groups = leaf.op == Op::Groups};
  }

  const Needs& of(Expr id) {
    std::optional<Needs>& known = exprs_[id.index];
    if (known) return *known;
    const Expression& e = pool_[id];
    Needs needs = arity_of(e.op) == 0 ? of_leaf(e) : Needs{.magic = e.op == Op::Magic};
    for (const Expr operand : e.operands()) needs.add(of(operand));
    return known.emplace(needs);
  }

  const Needs& of(ViewId view) {
    std::optional<Needs>& known = views_[view.index];
    if (known) return *known;
    Needs needs;
    for_each_expr(graph_, view, [&](Expr e) { needs.add(of(e)); });
    return known.emplace(needs);
  }

  const Needs& at_launch(Expr e, std::string_view what) {
    need(pool_[e].stage <= Stage::Launch, "{} must be known at launch", what);
    return of(e);
  }

  void check_launch() {
    uint32_t given = 0;
    for (uint32_t i = 0; i < graph_.parameters.size(); ++i) {
      subject_ = ParameterId{i};
      const Parameter& parameter = graph_.parameters[{i}];
      if (parameter.definition) {
        need(at_launch(parameter.definition, "its definition").parameters <= i,
             "its definition may use only the parameters before it");
      } else {
        ++given;
      }
      if (!parameter.tensor) continue;
      for_each_expr(graph_, graph_[parameter.tensor].view,
                    [&](Expr e) { at_launch(e, "its extents and strides"); });
    }
    subject_ = {};
    for (const Expr size : graph_.grid) {
      const Needs& needs = at_launch(size, "the grid");
      need(needs.parameters <= given && (!needs.groups || graph_.foreign),
           "the grid may use only what the caller gives");
    }
    for (const Assumption& assumption : graph_.assumptions) at_launch(assumption.condition, "an assumption");
  }

  void check_uses(NodeId id) {
    subject_ = id;
    const uint32_t time = times_[id.index];
    const auto check = [&](const Needs& needs, std::string_view user) {
      need(needs.met_at(time), "{} uses a value outside its scope", user);
      need(!needs.magic, "{} uses magic, which only a launch can evaluate", user);
    };
    for_each_operand(graph_[id], [&](Expr operand) { check(of(operand), "it"); });
    for (const ViewId view : views_of(graph_[id])) {
      check(of(view), "its view");
      const BufferId buffer = graph_[view].buffer;
      need(of_buffer(buffer).met_at(time), "it uses '{}' where that is not declared", graph_[buffer].name);
    }
  }

  std::vector<std::optional<Needs>> exprs_, views_, declared_;
  std::vector<uint32_t> times_;  // at which each node's operands are evaluated
  std::vector<Needs*> open_;
  uint32_t clock_ = 0;
};

}  // namespace

void verify_scopes(const Graph& graph) { ScopeChecker(graph).run(); }

}  // namespace heddle
