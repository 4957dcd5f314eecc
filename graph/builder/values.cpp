// The typing of expressions. A literal is worked out exactly and has no type until it meets one. A choice
// between literals waits for a type too, and so does arithmetic on it: the builder keeps such a tree, and
// builds its expression once the type is known.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "builder/state.hpp"
#include "narrow.hpp"

namespace heddle {
namespace {

constexpr uint32_t kMaxDepth = 200;
/// The header cannot use variables, so what might be part of it may grow deeper.
constexpr uint32_t kMaxLaunchDepth = 1000;
constexpr uint32_t kMaxUntypedSize = 2 * kMaxNesting + 1;

bool is_shift(Op op) { return op == Op::Shl || op == Op::Shr; }

/// Whether this operand has the type that the operation works in.
bool shares_type(Op op, size_t operand) {
  return op == Op::Select ? operand != 0 : !is_shift(op) || operand == 0;
}

bool waits_for_type(Op op) {
  return op == Op::Select || op == Op::Neg || op == Op::Not || op == Op::Add || op == Op::Sub ||
         op == Op::Mul || op == Op::And || op == Op::Or || op == Op::Xor || is_shift(op);
}

}  // namespace

std::string Builder::State::describe(Type type, const Shape& shape) {
  if (shape.empty()) return std::string(heddle::name_of(type));
  return fmt::format("{}[{}]", heddle::name_of(type), fmt::join(shape, ", "));
}

Value Builder::State::take(const Arg& arg) {
  return std::visit(Overloaded{
                        [&](const Value& value) {
                          check_open(value.builder_, value.builder_ == &builder_ ? scope_of(value) : 0,
                                     "value");
                          return value;
                        },
                        [&](int64_t number) { return wrap(Literal::integer(number)); },
                        [&](uint64_t number) { return wrap(Literal::unsigned_integer(number)); },
                        [&](double number) { return wrap(Literal::real(number)); },
                        [&](bool truth) { return wrap(Literal::truth(truth)); },
                    },
                    arg.value);
}

uint32_t Builder::State::scope_of(const Value& value) {
  return value.expr_ ? scope_of(value.expr_) : untyped_[value.untyped_].scope;
}

Value Builder::State::wrap(Literal literal) {
  const Type type = literal.default_type();
  return {&builder_, {}, untyped_.add({.literal = std::move(literal), .default_type = type})};
}

const builder::Literal* Builder::State::literal_of(const Value& value) const {
  return value.untyped_ && untyped_[value.untyped_].op == Op::Constant ? &untyped_[value.untyped_].literal
                                                                       : nullptr;
}

Type Builder::State::type_of(const Value& value) const {
  return value.expr_ ? pool.type(value.expr_) : untyped_[value.untyped_].default_type;
}

bool Builder::State::is_tile(const Value& value) const {
  return value.expr_ ? pool[value.expr_].is_tile() : untyped_[value.untyped_].tile;
}

Expr Builder::State::typed(const Value& value, Type type) {
  if (value.expr_) return value.expr_;
  if (const Literal* literal = literal_of(value)) {
    if (const std::optional<Scalar> scalar = literal->as(type)) return pool.constant(*scalar);
    refuse(literal->why_not(type));
  }
  const Untyped& untyped = untyped_[value.untyped_];
  if (untyped.branch) return join(untyped.branch, std::span(untyped.operands).subspan(1), type);
  // A shift has no meaning in floats, so there the context is the mistake.
  if (is_shift(untyped.op) && !is_integer(type)) type = untyped.default_type;
  return build(untyped.op, {untyped.operands.data(), arity_of(untyped.op)}, type);
}

bool Builder::State::fits(const Value& value, Type type, bool must_be_finite) const {
  if (value.expr_) return false;
  const Untyped& untyped = untyped_[value.untyped_];
  if (untyped.op == Op::Select)
    return fits(untyped.operands[1], type, must_be_finite) && fits(untyped.operands[2], type, must_be_finite);
  const std::optional<Scalar> held = untyped.op == Op::Constant ? untyped.literal.as(type) : std::nullopt;
  return held && !(must_be_finite && std::isinf(held->as_float()));
}

Type Builder::State::common_type(Op op, std::span<const Value> values) const {
  std::optional<Type> decided;
  Type otherwise = i32;
  for (size_t i = 0; i < values.size(); ++i) {
    if (!shares_type(op, i)) continue;
    const Type type = type_of(values[i]);
    if (values[i].expr_) {
      if (!decided) decided = type;
    } else if (otherwise == i32 || is_float(type)) {
      otherwise = type;
    }
  }
  if (is_shift(op) && literal_of(values[0])) {
    // A count may be of any type, so one that cannot hold the literal is no mistake.
    const Type count = type_of(values[1]);
    if (is_integer(count) && fits(values[0], count)) return count;
  }
  return decided.value_or(otherwise);
}

Expr Builder::State::build(Op op, std::span<const Value> operands, Type type) {
  std::array<Expr, 3> exprs;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!shares_type(op, i)) {
      exprs[i] = is_shift(op) && fits(operands[i], type) ? typed(operands[i], type) : typed(operands[i]);
      continue;
    }
    exprs[i] = typed(operands[i], type);
    if (pool.type(exprs[i]) != type) {
      fail("the operands must have one type, not {0} and {1}; convert one with {0}(...) or {1}(...)",
           heddle::name_of(type), heddle::name_of(pool.type(exprs[i])));
    }
  }
  const Expr e = located([&] { return pool.apply(op, exprs[0], exprs[1], exprs[2]); });
  if (pool[e].is_tile()) {
    for (size_t i = 0; i < operands.size(); ++i) note_tile_scalar(exprs[i]);
  }
  return e;
}

std::optional<Value> Builder::State::fold_literals(Op op, std::span<const Value> operands) {
  std::array<const Literal*, 3> x{};
  for (size_t i = 0; i < operands.size(); ++i) {
    x[i] = literal_of(operands[i]);
    if (!x[i]) return std::nullopt;
  }
  std::optional<Literal> folded;
  try {
    if (op == Op::Select) {
      if ((x[1]->kind() == Literal::Kind::Truth) != (x[2]->kind() == Literal::Kind::Truth))
        return std::nullopt;
      folded = *x[x[0]->is_true() ? 1 : 2];
      if (x[1]->kind() != x[2]->kind()) folded = folded->as_real();
    } else if (op == Op::Fma) {
      folded = Literal::apply(Op::Mul, *x[0], *x[1]);
      if (folded) folded = Literal::apply(Op::Add, *folded, *x[2]);
    } else {
      folded = x[1] ? Literal::apply(op, *x[0], *x[1]) : Literal::apply(op, *x[0]);
    }
  } catch (const Error& error) {
    // `M > 0 ? 64 / M : 0` is no mistake.
    if (!frames_.back().untaken) refuse(error.message());
    folded = Literal::integer(1);
  }
  return folded ? std::optional(wrap(std::move(*folded))) : std::nullopt;
}

std::optional<Value> Builder::State::defer(Op op, std::span<const Value> operands) {
  if (!waits_for_type(op)) return std::nullopt;
  Untyped untyped{.op = op, .default_type = common_type(op, operands)};
  for (size_t i = 0; i < operands.size(); ++i) {
    const Value& operand = operands[i];
    if (shares_type(op, i) && (operand.expr_ || type_of(operand) == boolean)) return std::nullopt;
    untyped.operands[i] = operand;
    untyped.tile |= is_tile(operand);
    untyped.scope = std::max(untyped.scope, scope_of(operand));
    if (operand.untyped_) untyped.size += untyped_[operand.untyped_].size;
  }
  if (untyped.size > kMaxUntypedSize) return std::nullopt;
  return Value(&builder_, {}, untyped_.add(std::move(untyped)));
}

Value Builder::State::apply(Op op, std::span<const Value> operands) {
  if (const std::optional<Value> folded = fold_literals(op, operands)) return *folded;
  if (const std::optional<Value> deferred = defer(op, operands)) return *deferred;
  std::array<Value, 3> cut;
  std::ranges::transform(operands, cut.begin(), [&](const Value& operand) { return shallow(operand); });
  return wrap(build(op, {cut.data(), operands.size()}, common_type(op, operands)));
}

Value Builder::State::shallow(const Value& operand) {
  const Expr e = operand.expr_;
  if (!e) return operand;
  const Expression& x = pool[e];
  if (x.depth < (x.stage <= Stage::Launch && !x.is_tile() ? kMaxLaunchDepth : kMaxDepth)) return operand;
  const VariableId variable = graph.control.variables.add({"part", x.type, pool.shape(e)});
  emit(ops::Assign{variable, e});
  return wrap(read(variable));
}

Builder::State::Side Builder::State::lazily(Nest kind, const Lazy& evaluate) {
  Side side;
  const Site here = site;
  const auto write = [&] {
    const Arg arg = evaluate();
    site = here;
    side.value = take(arg);
  };
  side.nodes = nested(kind, write, true);
  return side;
}

/// Ends each block of the If by assigning its choice to a new variable, and reads that.
Expr Builder::State::join(NodeId branch, std::span<const Value> choices, Type type) {
  const NodeBlocks blocks = blocks_of(graph[branch]);
  std::array<Value, 3> probe = {wrap(fresh(boolean))};
  for (size_t i = 0; i < 2; ++i) {
    const Block nodes = nested(Nest::Branch, [&] { probe[i + 1] = wrap(typed(choices[i], type)); });
    blocks[i]->insert(blocks[i]->end(), nodes.begin(), nodes.end());
  }
  // An eager choice between the two finds the shape, and the mistakes.
  const size_t noted = tile_scalars_.size();
  const Shape shape = pool.shape(build(Op::Select, probe, type));
  tile_scalars_.resize(noted);
  const VariableId variable = graph.control.variables.add({"choice", type, shape});
  for (size_t i = 0; i < 2; ++i) {
    const ops::Assign assign{variable, assigned(probe[i + 1], type, shape, "choice")};
    blocks[i]->push_back(graph.add(assign, graph[branch].place));
  }
  return read(variable);
}

Value Builder::State::choose(Op eager, const Arg& condition, const Lazy& yes, const Lazy& no) {
  const std::string_view what = eager == Op::Select ? "the condition of '?:'" : "an operand of '&&' or '||'";
  const Value decider = truth(condition, what);
  const auto side = [&](const Lazy& evaluate, bool taken_when) {
    Side result;
    if (is_tile(decider)) {
      const Arg arg = evaluate();
      site = condition.at;
      result.value = take(arg);
    } else {
      result = lazily(branch_if(decider, taken_when), evaluate);
    }
    if (eager != Op::Select && type_of(result.value) != boolean) {
      fail("{} must be a bool, not {}", what, heddle::name_of(type_of(result.value)));
    }
    return result;
  };
  Side a = side(yes, true);
  Side b = side(no, false);
  if (a.nodes.empty() && b.nodes.empty()) {
    if (eager == Op::Select) return apply(eager, std::array{decider, a.value, b.value});
    return apply(eager, std::array{decider, eager == Op::And ? a.value : b.value});
  }

  const NodeId branch = emit(ops::If{typed(decider), std::move(a.nodes), std::move(b.nodes)});
  const std::array operands = {decider, a.value, b.value};
  const std::optional<Value> deferred = defer(Op::Select, operands);
  if (!deferred) return wrap(join(branch, std::span(operands).subspan(1), common_type(Op::Select, operands)));
  untyped_[deferred->untyped_].branch = branch;
  untyped_[deferred->untyped_].scope = scope();
  return *deferred;
}

Expr Builder::State::integer(const Arg& arg, std::string_view what) {
  const Value value = take(arg);
  if (!is_integer(type_of(value))) fail("{}", not_an_integer(what, type_of(value)));
  if (is_tile(value)) fail("{} must be a scalar, not a tile", what);
  return !fits(value, i32) && fits(value, i64) ? typed(value, i64) : typed(value);
}

void Builder::State::check_number(Type type, std::string_view what) const {
  if (takes_arithmetic(type)) return;
  fail("{} numbers, not {}; convert it with {}(...)", what, heddle::name_of(type),
       is_float(type) ? "f32" : "i32");
}

Value Builder::State::truth(const Arg& arg, std::string_view what) {
  const Value value = take(arg);
  if (type_of(value) != boolean) {
    fail("{} must be a bool, not {}; compare it, as in 'x != 0'", what, heddle::name_of(type_of(value)));
  }
  return value;
}

Expr Builder::State::condition(const Arg& arg, std::string_view what) {
  const Value value = truth(arg, what);
  if (is_tile(value)) fail("{} must be a scalar, not a tile; choose element by element with '?:'", what);
  return typed(value);
}

int64_t Builder::State::constant(const Arg& arg, std::string_view what, int64_t low, int64_t high) {
  const Expr e = integer(arg, what);
  const std::optional<int64_t> value = pool.as_integer(e);
  if (!value) fail("{} must be a compile-time constant", what);
  if (*value < low || *value > high || (*value < 0 && pool.type(e) == u64)) {
    fail("{} must be from {} to {}, not {}", what, low, high, to_string({pool.type(e), pool[e].payload}));
  }
  return *value;
}

Builder& builder_of(const Arg& a, const Arg& b, const Arg& c) {
  for (const Arg* arg : {&a, &b, &c}) {
    if (const Value* value = std::get_if<Value>(&arg->value); value && value->builder())
      return *value->builder();
  }
  throw Error({a.at.file, a.at.line, a.at.column}, "no operand of this call was made by a builder");
}

Value Builder::literal(std::string_view text, Site site) {
  State& s = at(site);
  return s.wrap(s.located([&] { return builder::Literal::parse(text); }));
}

Value Builder::let(const Arg& value) {
  State& s = at(value.at);
  Value taken = s.take(value);
  if (!s.literal_of(taken)) taken = s.wrap(s.typed(taken));
  s.end_statement();
  return taken;
}

Value Builder::let(Type type, const Arg& value) {
  State& s = at(value.at);
  const Expr e = s.typed(s.take(value), type);
  if (s.pool.type(e) != type)
    s.fail("the value is {0}, not {1}; convert it with {1}(...)", s.describe(e), name_of(type));
  return let({s.wrap(e), value.at});
}

int64_t Builder::constant(const Arg& value, std::string_view what, int64_t low, int64_t high) {
  return at(value.at).constant(value, what, low, high);
}

Type Builder::type_of(const Arg& value) {
  State& s = at(value.at);
  return s.type_of(s.take(value));
}

Shape Builder::shape_of(const Arg& value) {
  State& s = at(value.at);
  const Value taken = s.take(value);
  return s.is_tile(taken) ? s.pool.shape(s.typed(taken)) : Shape{};
}

namespace {

bool takes(Op op, uint32_t operands) {
  return arity_of(op) == operands && (op < Op::Convert || op > Op::Reshape);
}

}  // namespace

Value Builder::apply(Op op, const Arg& a) {
  State& s = at(a.at);
  if (!takes(op, 1)) s.fail("'{}' cannot be applied to one operand", name_of(op));
  const Value operand = s.take(a);
  if (op == Op::Not && s.type_of(operand) == boolean)
    s.fail("'~' takes an integer; the opposite of a bool is '!'");
  return s.apply(op, std::array{operand});
}

Value Builder::apply(Op op, const Arg& a, const Arg& b) {
  State& s = at(a.at);
  if (!takes(op, 2)) s.fail("'{}' cannot be applied to two operands", name_of(op));
  return s.apply(op, std::array{s.take(a), s.take(b)});
}

Value Builder::apply(Op op, const Arg& a, const Arg& b, const Arg& c) {
  State& s = at(a.at);
  if (!takes(op, 3)) s.fail("'{}' cannot be applied to three operands", name_of(op));
  const Value first = op == Op::Select ? s.truth(a, "the condition of '?:'") : s.take(a);
  return s.apply(op, std::array{first, s.take(b), s.take(c)});
}

Value Builder::logical_not(const Arg& a) {
  State& s = at(a.at);
  return s.apply(Op::Not, std::array{s.truth(a, "the operand of '!'")});
}

Value Builder::convert(const Arg& a, Type type) {
  State& s = at(a.at);
  const Value value = s.shallow(s.take(a));
  // A conversion to a narrow float saturates even an infinity that the type holds.
  const bool saturates = is_narrow(type) && is_float(type);
  const Expr e = s.fits(value, type, saturates) ? s.typed(value, type) : s.typed(value);
  return s.wrap(s.located([&] { return s.pool.convert(e, type); }));
}

Value Builder::reinterpret(const Arg& a, Type type) {
  State& s = at(a.at);
  const Value value = s.shallow(s.take(a));
  // A literal takes a type of the new one's width.
  const Type signed_type = static_cast<Type>(static_cast<uint8_t>(unsigned_of(type)) - 1);
  const Type float_type = size_of(type) == 2 ? f16 : size_of(type) == 8 ? f64 : f32;
  const Type from = is_float(s.type_of(value))         ? float_type
                    : s.fits(value, unsigned_of(type)) ? unsigned_of(type)
                                                       : signed_type;
  const Expr e = s.fits(value, from) ? s.typed(value, from) : s.typed(value);
  return s.wrap(s.located([&] { return s.pool.bitcast(e, type); }));
}

Value Builder::choose(const Arg& condition, const Lazy& yes, const Lazy& no) {
  return at(condition.at).choose(Op::Select, condition, yes, no);
}

Value Builder::both(const Arg& a, const Lazy& b) {
  return at(a.at).choose(Op::And, a, b, [] { return Arg(false); });
}

Value Builder::either(const Arg& a, const Lazy& b) {
  return at(a.at).choose(Op::Or, a, [] { return Arg(true); }, b);
}

}  // namespace heddle
