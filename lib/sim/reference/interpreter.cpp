#include "sim/reference/interpreter.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "idle_trips.hpp"
#include "narrow.hpp"

namespace heddle::sim::reference {
namespace {

/// A step is about what one instruction does for one wave, so one step limit suits all engines.
constexpr uint64_t kWorkPerStep = 64;

/// The least of `first`, `first + 1`, ... that is not among ascending threads that begin at `at`.
uint32_t first_absent(const Threads& threads, size_t at, uint32_t first) {
  for (; at < threads.size() && threads[at] == first; ++at) ++first;
  return first;
}

}  // namespace

Interpreter::Interpreter(const Plan& plan)
    : plan_(plan),
      graph_(plan.graph),
      expressions_(plan),
      storage_(plan),
      path_(plan.graph),
      variables_(plan.graph.control.variables.size()) {}

void Interpreter::run(Workgroup& workgroup) {
  workgroup_ = &workgroup;
  expressions_.start(workgroup.id());
  storage_.start(workgroup);
  run(graph_.control.body);
}

void Interpreter::run(const Block& block) {
  if (block.empty()) return;
  for (const VariableId local : plan_.locals[block[0].index])
    variables_[local.index].clear(graph_[local].type);
  const NodeId owner = node_;
  for (const NodeId id : block) {
    node_ = id;
    std::visit([&](const auto& op) { execute(op); }, graph_[id].operation);
    count_steps(active().size());
  }
  node_ = owner;
}

void Interpreter::count_steps(uint64_t work) {
  workgroup_->step({active()[0], node_.index}, 1 + (work + expressions_.take_work()) / kWorkPerStep);
}

void Interpreter::fault(uint32_t thread, std::string_view what) const {
  workgroup_->fault({thread, node_.index}, what);
}

void Interpreter::fault(uint32_t thread, std::string_view use, Unwritten unwritten) const {
  const Node& origin = graph_[NodeId{static_cast<uint32_t>(unwritten.node)}];
  std::string source = "a lane that does not exist, or is not active";
  if (const auto* read = origin.as<ops::Read>()) source = "the variable " + graph_[read->variable].name;
  if (origin.as<ops::Take>()) source = "an element outside its tile";
  if (const ViewId view = view_of(origin)) {
    const BufferId buffer = graph_[view].buffer;
    source = plan_.name_element(buffer, plan_[buffer].begin + static_cast<int64_t>(unwritten.offset));
  }
  fault(thread,
        fmt::format("{} a value that was never written: it comes from {}{}", use, source,
                    origin.place.line != 0 ? fmt::format(", read at line {}", origin.place.line) : ""));
}

const Values& Interpreter::decide_by(Expr e) {
  const Values& values = expressions_[e];
  if (values.all_written()) return values;
  for (const uint32_t thread : active()) {
    if (const Unwritten unwritten = values.unwritten(thread)) fault(thread, "branches on", unwritten);
  }
  return values;
}

void Interpreter::execute(const ops::Read& op) {
  Values& result = expressions_.define(op.result);
  result = variables_[op.variable.index].values;
  for (size_t i = 0; !result.all_written() && i < result.size(); ++i) {
    const Unwritten unwritten = result.unwritten(i);
    if (unwritten.node == kNoNode) result.mark(i, {unwritten.bytes, node_.index});
  }
}

void Interpreter::execute(const ops::Assign& op) {
  const Values& value = expressions_[op.value];
  Values& variable = variables_[op.variable.index].values;
  if (graph_.exprs[op.value].is_tile() || active().size() == graph_.thread_count()) {
    variable = value;
    return;
  }
  variable.expand(graph_.thread_count());
  for (const uint32_t thread : active()) variable.copy(thread, value, thread);
}

void Interpreter::execute(const ops::Declare& op) { storage_.declare(op.buffer); }

void Interpreter::execute(const ops::Reduce& op) {
  const Shape& shape = graph_.exprs.shape(op.tile);
  const Values& tile = expressions_[op.tile];
  reduce(op.op, graph_.exprs.type(op.tile), shape, op.axis, tile, expressions_.define(op.result));
  count_steps(element_count(shape));
}

void Interpreter::execute(const ops::MatMul& op) {
  const Shape &left = graph_.exprs.shape(op.a), &right = graph_.exprs.shape(op.b);
  const ProductShape shape{left[0], right[1], depth_of(graph_.exprs, op)};
  const Values &a = expressions_[op.a], &b = expressions_[op.b];
  Values& result = expressions_.define(op.result);
  result.set_all(0);
  if (is_narrow(graph_.exprs, op)) {
    const auto [a_type, b_type] = operand_types(graph_.exprs, op);
    const auto scales = [&](Expr e) { return e ? &expressions_[e] : nullptr; };
    add_product(product_type(a_type), shape, widen({a, a_type, scales(op.a_scale), true}, shape.m, shape.k),
                widen({b, b_type, scales(op.b_scale), false}, shape.n, shape.k), result);
  } else {
    add_product(graph_.exprs.type(op.a), shape, a, b, result);
  }
  count_steps(uint64_t{shape.m} * shape.n * shape.k / kWorkPerStep);
}

void Interpreter::execute(const ops::If& op) {
  const Values& condition = decide_by(op.condition);
  if (condition.is_single()) {
    run(condition[0] != 0 ? op.then : op.otherwise);
    return;
  }
  for (const bool taken : {true, false}) {
    const Block& block = taken ? op.then : op.otherwise;
    if (block.empty()) continue;
    expressions_.push_active();
    if (expressions_.keep_active([&](uint32_t thread) { return (condition[thread] != 0) == taken; }))
      run(block);
    expressions_.pop_active();
  }
}

bool Interpreter::keep_where_set(VariableId flag) {
  const Values& values = variables_[flag.index].values;
  if (values.is_single()) return values[0] != 0;
  return expressions_.keep_active([&](uint32_t thread) { return values[thread] != 0; });
}

void Interpreter::execute(const ops::For& op) {
  const Type type = graph_.exprs.type(op.counter);
  const Values &begin = decide_by(op.begin), &end = decide_by(op.end), &step = decide_by(op.step);
  const auto less = [&](uint64_t a, uint64_t b) { return evaluate(Op::Lt, boolean, type, a, b) != 0; };
  const bool uniform = begin.is_single() && end.is_single() && step.is_single();
  const auto keep = [&](auto stays) { return uniform ? stays(0) : expressions_.keep_active(stays); };
  for (const uint32_t thread : active()) {
    if (!less(0, step[thread])) {
      fault(thread, fmt::format("begins a loop with the step {}, which must be positive",
                                to_string({type, step[thread]})));
    }
    if (uniform) break;
  }

  Values counter = begin;
  if (!step.is_single()) counter.expand(graph_.thread_count());
  // The distance to the end is exact as an unsigned number, where the next counter might wrap.
  const auto has_next = [&](uint32_t t) { return ((end[t] - counter[t]) & mask_of(type)) > step[t]; };
  const auto advance = [&](uint32_t t) { counter.set(t, (counter[t] + step[t]) & mask_of(type)); };
  const VariableId flag = flag_of_busy_trips(graph_, op);
  expressions_.push_active();
  bool going = keep([&](uint32_t t) { return less(begin[t], end[t]); });
  while (going) {
    expressions_.define(op.counter) = counter;
    run(op.body);
    count_steps(uniform ? 0 : active().size());
    going = keep(has_next) && (!flag || keep_where_set(flag));
    if (counter.is_single()) {
      advance(0);
    } else {
      std::ranges::for_each(active(), advance);
    }
  }
  expressions_.pop_active();
}

void Interpreter::execute(const ops::Loop& op) {
  expressions_.push_active();
  while (true) {
    run(op.head);
    const Values& condition = decide_by(op.condition);
    const auto stays = [&](uint32_t thread) { return condition[thread] != 0; };
    if (!(condition.is_single() ? stays(0) : expressions_.keep_active(stays))) break;
    run(op.tail);
    count_steps(active().size());
  }
  expressions_.pop_active();
}

void Interpreter::execute(const ops::Independent& op) {
  storage_.enter_independent();
  run(op.body);
  storage_.leave_independent();
}

void Interpreter::execute(const ops::Assert& op) {
  const Values& condition = decide_by(op.condition);
  for (const uint32_t thread : active()) {
    if (condition[thread] == 0) fault(thread, "traps, because the assertion is false");
  }
}

/// Gives the first thread of each wave that is active. All its other threads must be so too.
Threads Interpreter::whole_waves(std::string_view what) {
  const Threads& threads = active();
  const uint32_t size = plan_.facts.wave_size;
  Threads waves;
  for (size_t at = 0; at < threads.size(); at += size) {
    const uint32_t first = threads[at] / size * size, absent = first_absent(threads, at, first);
    if (absent < std::min(first + size, graph_.thread_count())) {
      fault(threads[at], fmt::format("reaches {} that lane {} of its wave does not", what, absent - first));
    }
    waves.push_back(first);
  }
  return waves;
}

void Interpreter::execute(const ops::Barrier& op) {
  if (op.scope == Scope::Wave) {
    for (const uint32_t first : whole_waves("a wave barrier")) {
      storage_.sync_wave(first / plan_.facts.wave_size, op.orders_global);
    }
    return;
  }
  if (active().size() != graph_.thread_count()) {
    const Dim3 absent = workgroup_->thread_id(first_absent(active(), 0, 0));
    fault(active()[0], fmt::format("reaches a barrier that thread ({}, {}, {}) does not", absent[0],
                                   absent[1], absent[2]));
  }
  storage_.barrier(op.orders_global);
}

void Interpreter::execute(const ops::Fence& op) {
  const bool is_wide = op.scope >= Scope::Device;
  for (const uint32_t thread : active()) storage_.fence(thread, {is_wide, is_wide});
}

void Interpreter::execute(const ops::Opaque&) {
  throw InternalError("the reference began a kernel that it cannot run");
}

/// For each wave, a bit for each of its lanes.
std::vector<uint64_t> Interpreter::active_lanes() const {
  const uint32_t size = plan_.facts.wave_size;
  std::vector<uint64_t> lanes(active().back() / size + 1);
  for (const uint32_t thread : active()) lanes[thread / size] |= uint64_t{1} << thread % size;
  return lanes;
}

void Interpreter::execute(const ops::Shuffle& op) {
  using Mode = ops::Shuffle::Mode;
  const uint32_t size = plan_.facts.wave_size;
  const Values &value = expressions_[op.value], &given = expressions_[op.lane];
  const uint64_t wraps_at = graph_[node_].as<ops::Wave>() != nullptr ? size - 1 : UINT64_MAX;
  const uint32_t all_bytes = Unwritten::all_of(graph_.exprs.type(op.result));
  const std::vector<uint64_t> lanes = active_lanes();
  Values& result = expressions_.define(op.result);
  result.reset(graph_.thread_count());
  for (const uint32_t thread : active()) {
    const uint64_t own = thread % size, other = given[thread];
    const uint64_t source = op.mode == Mode::Index ? other & wraps_at
                            : op.mode == Mode::Xor ? own ^ other
                            : op.mode == Mode::Up  ? own - other
                                                   : own + other;
    if (const Unwritten unwritten = given.unwritten(thread)) {
      result.set(thread, 0, unwritten.with(all_bytes));
    } else if (source < size && (lanes[thread / size] >> source & 1) != 0) {
      result.copy(thread, value, thread - own + source);
    } else {
      result.set(thread, 0, {all_bytes, node_.index});
    }
  }
}

void Interpreter::execute(const ops::Ballot& op) {
  const uint32_t size = plan_.facts.wave_size;
  const Values& condition = decide_by(op.condition);
  std::vector<uint64_t> lanes = active_lanes();
  for (const uint32_t thread : active()) {
    if (condition[thread] == 0) lanes[thread / size] &= ~(uint64_t{1} << thread % size);
  }
  Values& result = expressions_.define(op.result);
  result.reset(graph_.thread_count());
  for (const uint32_t thread : active()) result.set(thread, lanes[thread / size]);
}

void Interpreter::execute(const ops::Mma& op) {
  const auto registers = [&](const std::vector<Expr>& exprs) {
    std::vector<const Values*> values;
    values.reserve(exprs.size());
    for (const Expr e : exprs) values.push_back(&expressions_[e]);
    return values;
  };
  const std::vector<const Values*> a = registers(op.a), b = registers(op.b), c = registers(op.c);
  std::vector<Values*> results;
  for (const Expr result : op.results) {
    results.push_back(&expressions_.define(result));
    results.back()->reset(graph_.thread_count());
  }
  MatrixUnit& unit = matrix_units_.try_emplace(op.op, op.op).first->second;
  for (const uint32_t first : whole_waves("a matrix instruction")) {
    if (const std::optional<uint32_t> thread = unit.run(first, a, b, c, results))
      fault(*thread,
            fmt::format("gives {} another operand than the first half of its wave does", name_of(op.op)));
  }
}

}  // namespace heddle::sim::reference
