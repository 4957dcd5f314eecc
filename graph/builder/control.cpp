// Blocks, scopes, variables and control statements.
#include <algorithm>

#include "builder/homes.hpp"
#include "builder/state.hpp"
#include "heddle/effects.hpp"
#include "heddle/uniformity.hpp"

namespace heddle {

Builder::State::State(Builder& builder, const Site& at)
    : site(at), builder_(builder), frames_(1), open_scopes_{0} {
  graph.file = at.file;
}

void Builder::State::refuse(std::string message) const {
  throw Error({site.file, site.line, site.column}, std::move(message));
}

Place Builder::State::place() {
  // A graph names one file. What a function in another file builds is put at the last place in this one.
  if (graph.file == site.file) last_place_ = {site.line, site.column};
  return {last_place_.line, last_place_.column, statement_};
}

NodeId Builder::State::emit(Operation operation, Place at) {
  const NodeId node = graph.add(std::move(operation), at);
  block().push_back(node);
  return node;
}

Block Builder::State::nested(Nest kind, const Body& write, bool hoist_reads) {
  if (frames_.size() > kMaxNesting) {
    fail("blocks nest more than {} deep; each 'else if' counts as one more", kMaxNesting);
  }
  const Site outer_site = site;
  const size_t outer_scopes = open_scopes_.size();
  const Frame& outer = frames_.back();
  frames_.push_back({.scope = scopes_,
                     .loops = outer.loops + (kind == Nest::Loop || kind == Nest::Head),
                     .untaken = outer.untaken || kind == Nest::Untaken,
                     .may_continue = kind >= Nest::Loop ? kind != Nest::Head : outer.may_continue});
  open_scopes_.push_back(scopes_++);
  try {
    if (write) write();
  } catch (...) {
    frames_.pop_back();
    open_scopes_.resize(outer_scopes);
    throw;
  }
  site = outer_site;
  Block nodes = std::move(block());
  frames_.pop_back();
  if (hoist_reads && std::ranges::all_of(nodes, [&](NodeId node) { return graph[node].as<ops::Read>(); })) {
    block().insert(block().end(), nodes.begin(), nodes.end());
    return {};
  }
  open_scopes_.resize(outer_scopes);
  return nodes;
}

Builder::State::Nest Builder::State::branch_if(const Value& condition, bool taken_when) const {
  const Literal* literal = literal_of(condition);
  return literal && literal->is_true() != taken_when ? Nest::Untaken : Nest::Branch;
}

void Builder::State::check_open(const Builder* owner, uint32_t scope, std::string_view what) const {
  if (owner != &builder_) fail("this {} was not made by the builder of '{}'", what, graph.name);
  if (!std::ranges::binary_search(open_scopes_, scope)) {
    fail("this {} is used outside the scope that made it; pass values out of a block in a variable", what);
  }
}

Expr Builder::State::fresh(Type type, const Shape& shape) {
  const Expr e = located([&] { return pool.fresh(type, shape); });
  scope_of(e);
  expr_scopes_[e.index] = scope();
  has_tiles |= !shape.empty();
  return e;
}

Expr Builder::State::address_of(BufferId buffer, uint32_t scope) {
  const Expr e = graph.address_of(buffer);
  scope_of(e);
  if (pool[e].op == Op::Address) expr_scopes_[e.index] = scope;
  return e;
}

uint32_t Builder::State::scope_of(Expr e) {
  while (expr_scopes_.size() <= e.index) {
    uint32_t latest = 0;
    for (const Expr operand : pool[Expr{static_cast<uint32_t>(expr_scopes_.size())}].operands()) {
      latest = std::max(latest, expr_scopes_[operand.index]);
    }
    expr_scopes_.push_back(latest);
  }
  return expr_scopes_[e.index];
}

Expr Builder::State::read(VariableId variable) {
  const Expr value = fresh(graph[variable].type, graph[variable].shape);
  emit(ops::Read{value, variable});
  return value;
}

// In the graph a variable holds nothing on entry to the innermost block that has all its uses. One that was
// declared outside a loop must last from trip to trip, so it gets a use outside.
void Builder::State::keep_unwritten_variables_alive() {
  if (unwritten.empty()) return;
  const std::vector<builder::Home> homes = builder::homes_of_variables(graph);
  Block uses;
  for (const auto& [variable, declared_in] : unwritten) {
    if (homes[variable.index].loops <= declared_in) continue;
    Expr zero = pool.constant({graph[variable].type, 0});
    if (!graph[variable].shape.empty()) zero = pool.broadcast(zero, graph[variable].shape);
    uses.push_back(graph.add(ops::Assign{variable, zero}, graph[homes[variable.index].first].place));
  }
  graph.control.body.insert(graph.control.body.begin(), uses.begin(), uses.end());
}

Arg::Arg(const Var& variable, Site at) : value(variable.builder_->read(variable, at)), at(at) {}

void Var::operator=(const Arg& value) & { builder_->assign(*this, value); }

void Var::update(Op op, const Arg& value) {
  builder_->assign(*this, {builder_->apply(op, {*this, value.at}, value), value.at});
}

Var::operator Value() const { return builder_->read(*this, at_); }

Var Builder::var(std::string name, const Arg& initial) {
  State& s = at(initial.at);
  return var(std::move(name), s.type_of(s.take(initial)), initial);
}

Var Builder::var(std::string name, Type type, const Arg& initial) {
  State& s = at(initial.at);
  const Expr value = s.typed(s.take(initial), type);
  const VariableId id = s.graph.control.variables.add({std::move(name), type, s.pool.shape(value)});
  Var variable(this, id, s.scope(), initial.at);
  assign(variable, {s.wrap(value), initial.at});
  return variable;
}

Var Builder::unwritten(std::string name, Type type, const Args& shape, Site site) {
  State& s = at(site);
  const VariableId id = s.graph.control.variables.add({std::move(name), type, s.tile_shape(shape)});
  s.unwritten.push_back({id, s.loops()});
  return {this, id, s.scope(), site};
}

Value Builder::read(const Var& variable, Site site) {
  State& s = at(site);
  s.check_open(variable.builder_, variable.scope_, "variable");
  return s.wrap(s.read(variable.id_));
}

void Builder::assign(const Var& variable, const Arg& value) {
  State& s = at(value.at);
  s.check_open(variable.builder_, variable.scope_, "variable");
  const Variable& target = s.graph[variable.id_];
  s.emit(ops::Assign{variable.id_, s.assigned(s.take(value), target.type, target.shape, target.name)});
  s.end_statement();
}

void Builder::end_statement() { state_->end_statement(); }

void Builder::when(const Arg& condition, const Body& then, const Body& otherwise) {
  State& s = at(condition.at);
  ops::If branch{s.condition(condition, "the condition of 'if'")};
  const Value decider = s.take(condition);
  const Place place = s.place();
  s.end_statement();
  branch.then = s.nested(s.branch_if(decider, true), then);
  branch.otherwise = s.nested(s.branch_if(decider, false), otherwise);
  s.emit(std::move(branch), place);
  s.end_statement();
}

void Builder::for_range(const Arg& begin, const Arg& end, const std::function<void(Value)>& body) {
  for_range(begin, end, {1, begin.at}, body, {1, begin.at});
}

void Builder::for_range(const Arg& begin, const Arg& end, const Arg& step,
                        const std::function<void(Value)>& body, const Arg& unroll) {
  State& s = at(begin.at);
  const std::array bounds = {s.take(begin), s.take(end), s.take(step)};
  const auto with_type = std::ranges::find_if(bounds, [](const Value& bound) { return bool(bound.expr_); });
  const Type type = with_type == bounds.end() ? i32 : s.type_of(*with_type);
  const auto bound = [&](const Value& value) {
    const Expr e = s.typed(value, type);
    if (!is_integer(s.pool.type(e)) || s.pool[e].is_tile()) {
      s.fail("a loop's bounds and step must be scalar integers, not {}", s.describe(e));
    }
    if (s.pool.type(e) != type) {
      s.fail("a loop's bounds and step must have one type, not {} and {}", name_of(type), s.describe(e));
    }
    return e;
  };
  ops::For loop{{}, bound(bounds[0]), bound(bounds[1]), bound(bounds[2])};
  if (const auto stride = s.pool.as_integer(loop.step);
      stride && (is_signed(type) ? *stride <= 0 : *stride == 0)) {
    s.fail("a loop's step must be positive, not {}", *stride);
  }
  loop.unroll = static_cast<uint32_t>(s.constant(unroll, "the count after 'unroll'", 0, INT32_MAX));
  const Place place = s.place();
  s.end_statement();
  loop.body = s.nested(State::Nest::Loop, [&] {
    loop.counter = s.fresh(type);
    s.counters.push_back({loop.counter, loop.begin, loop.step});
    if (body) body(s.wrap(loop.counter));
    s.counters.pop_back();
  });
  s.emit(std::move(loop), place);
  s.end_statement();
}

void Builder::loop(const Lazy& head, const Body& tail, Site site) {
  State& s = at(site);
  const Place place = s.place();
  ops::Loop loop;
  loop.head = s.nested(State::Nest::Head, [&] {
    const Arg condition = head();
    // A C++ lambda's result becomes an Arg inside std::function, which is no place to blame.
    s.site = s.graph.file == condition.at.file ? condition.at : site;
    loop.condition = s.condition(condition, "a loop's condition");
    s.end_statement();
    loop.tail = s.nested(State::Nest::Trip, tail);
  });
  s.emit(std::move(loop), place);
  s.end_statement();
}

void Builder::do_while(const Body& body, const Lazy& condition, Site site) {
  const auto head = [&] {
    State& s = *state_;
    const Place place = s.place();
    const size_t jumps = s.jumps.size();
    Block nodes = s.nested(State::Nest::Trip, body);
    if (s.jumps.size() == jumps) {
      s.block().insert(s.block().end(), nodes.begin(), nodes.end());
    } else {
      s.jumps[s.emit(ops::If{s.pool.truth(true), std::move(nodes)}, place)] = builder::Jump::Landing;
    }
    return condition();
  };
  loop(head, {}, site);
}

void Builder::State::jump(builder::Jump kind) {
  using builder::Jump;
  if (kind != Jump::Return && loops() == 0)
    fail("'{}' belongs in a loop", kind == Jump::Break ? "break" : "continue");
  if (kind == Jump::Continue && !frames_.back().may_continue)
    fail("'continue' cannot stand in a loop's head; it can in the body of a 'do'");
  jumps[emit(ops::Assert{pool.truth(true)})] = kind;
  end_statement();
}

void Builder::break_loop(Site site) { at(site).jump(builder::Jump::Break); }
void Builder::continue_loop(Site site) { at(site).jump(builder::Jump::Continue); }
void Builder::return_early(Site site) { at(site).jump(builder::Jump::Return); }

void Builder::independent(const Body& body, Site site) {
  State& s = at(site);
  const Place place = s.place();
  s.end_statement();
  Block nodes = s.nested(State::Nest::Branch, body);
  for_each_node(s.graph, nodes, [&](NodeId id) {
    const Node& node = s.graph[id];
    if (!node.as<ops::Barrier>() && !is_collective_fence(node)) return;
    throw Error(s.graph.location(node.place), fmt::format("an 'independent' block cannot hold a {}",
                                                          node.as<ops::Barrier>() ? "barrier" : "fence"));
  });
  s.emit(ops::Independent{std::move(nodes)}, place);
  s.end_statement();
}

void Builder::assert_that(const Arg& condition) {
  State& s = at(condition.at);
  s.emit(ops::Assert{s.condition(condition, "the condition of 'assert'")});
  s.end_statement();
}

void Builder::barrier(Scope scope, bool orders_global, Site site) {
  State& s = at(site);
  if (s.graph.sync != Sync::Manual) {
    s.fail("a barrier needs sync(manual) in the header; in lockstep the compiler places the barriers");
  }
  if (scope > Scope::Workgroup) s.fail("a barrier's scope is a wave or the workgroup");
  s.emit(ops::Barrier{scope, orders_global});
  s.end_statement();
}

void Builder::fence(Site site) {
  State& s = at(site);
  if (s.graph.foreign) s.fail("a foreign kernel has no 'fence'; put 'thread_fence' between barriers");
  s.has_fences = true;
  s.emit(ops::Fence{.collective = true});
  s.end_statement();
}

void Builder::State::check_fences() const {
  if (!has_fences) return;
  const Uniformity uniformity(graph);
  for_each_node(graph, graph.control.body, [&](NodeId id) {
    if (!is_collective_fence(graph[id]) || uniformity.around(id) <= Stage::Workgroup) return;
    throw Error(graph.location(graph[id].place),
                "the control flow around a 'fence' must be uniform, and here a branch, a loop or an earlier "
                "jump depends on 'thread', a private array or an atomic's result");
  });
}

}  // namespace heddle
