#include <algorithm>

#include "builder/names.hpp"
#include "text/parser.hpp"

namespace heddle::text {
namespace {

template <class Enum>
std::optional<Enum> named_in(std::span<const std::string_view> names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  return found == names.end() ? std::nullopt : std::optional(static_cast<Enum>(found - names.begin()));
}

bool makes_view(std::string_view function) {
  return function == "reshape" || function == "transpose" || function == "reinterpret";
}

constexpr std::string_view kFunctions =
    "a type's name, min, max, abs, cdiv, fma, sqrt, rsqrt, exp, exp2, log, log2, log1p, sin, cos, tanh, erf, "
    "floor, ceil, round, round_stochastic, philox, lane, lanes, popcount, clz, mulhi, reinterpret, zeros, "
    "iota, broadcast, reshape, transpose, scan_sum, full, tile, concat, scaled, pack, unpack, "
    "reduce_{sum,min,max,argmax}, "
    "wave_{ballot,shuffle}, wave_[scan_]{sum,min,max} and atomic_{add,min,max,and,or,xor,exchange,cas}";

}  // namespace

Parser::Descent::Descent(Parser& parser) : parser_(parser) {
  if (++parser.depth_ > kMaxNesting)
    parser.fail(parser.peek(), "expressions nest more than {} deep", kMaxNesting);
}

Arg Parser::expression() {
  const Descent descent(*this);
  const Arg condition = binary(Level::Either);
  if (!follows("?")) return condition;
  next();
  const auto otherwise = [&] {
    expect(":", "and the other choice");
    return expression();
  };
  return {builder_.choose(condition, [&] { return expression(); }, otherwise), condition.at};
}

Args Parser::expressions(std::string_view closer) {
  Args values;
  list(closer, [&] { values.push_back(expression()); });
  return values;
}

Arg Parser::binary(Level loosest) {
  Arg left = unary();
  const Site start = left.at;
  while (peek().kind == Token::Kind::Operator && !peek().starts_line &&
         peek().as_operator().level >= loosest) {
    left.at = site(peek());
    left.value = combine(next(), left);
  }
  left.at = start;
  return left;
}

Value Parser::combine(const Token& symbol, const Arg& left) {
  using Form = BinaryOperator::Form;
  const Descent descent(*this);
  const BinaryOperator& binary_operator = symbol.as_operator();
  const Op op = binary_operator.op;
  const auto right = [&] {
    Arg value = binary(tighter(binary_operator.level));
    value.at = left.at;
    return value;
  };
  switch (binary_operator.form) {
    case Form::Lazy: return op == Op::And ? builder_.both(left, right) : builder_.either(left, right);
    case Form::Swapped: return builder_.apply(op, right(), left);
    case Form::MatMul: return builder_.matmul(left, right());
    default: return builder_.apply(op, left, right());
  }
}

Arg Parser::unary() {
  const Token& first = peek();
  const Site at = site(first);
  if (first.kind == Token::Kind::Name || !(accept("-") || accept("!") || accept("~"))) {
    Value value = primary();
    while (follows("[")) value = builder_.take({value, at}, subscripts());
    if (is("else")) fail(peek(), "this 'else' follows no load from memory, as in 'x[i] else 0'");
    return {value, at};
  }
  const Descent descent(*this);
  Arg operand = unary();
  operand.at = at;
  if (first.text == "!") return {builder_.logical_not(operand), at};
  return {builder_.apply(first.text == "-" ? Op::Neg : Op::Not, operand), at};
}

Value Parser::primary() {
  const Token& first = peek();
  if (first.kind == Token::Kind::Number || is("true") || is("false"))
    return builder_.literal(next().text, site(first));
  if (accept("(")) {
    const Arg inner = expression();
    expect(")", "to end the expression");
    return std::get<Value>(inner.value);
  }
  if (first.kind != Token::Kind::Name || builder::is_reserved(first.text)) fail_expected("an expression");
  if (follows(".", 1)) return builtin_axis();
  const bool calls = follows("(", 1);
  const size_t subscripts = calls ? peek(1).closer + 1 - position() : 1;
  if (!follows("[", subscripts) || !names_memory(position())) return calls ? call() : named_value();

  const Subscripted from = subscripted();
  if (!accept("else")) return builder_.load(from, site(first));
  const Descent descent(*this);
  return builder_.load_or(from, {std::get<Value>(unary().value), site(first)});
}

/// `transpose(x)[i, j]` is an element of a view. In an expression `x[...]` loads, so `transpose(x[...])[i,
/// j]` is one of a tile.
bool Parser::names_memory(size_t at) const {
  for (; token(at + 1).text == "("; at += 2) {
    if (!makes_view(token(at).text)) return false;
    const size_t end = token(at + 3).text == "(" ? token(at + 3).closer + 1 : at + 3;
    if (token(end).text != "," && token(end).text != ")") return false;
  }
  const Symbol* symbol = find(token(at).text);
  return symbol != nullptr && std::holds_alternative<Array>(symbol->meaning);
}

Value Parser::builtin_axis() {
  static constexpr auto kBuiltins = std::to_array<std::string_view>({"thread", "group", "threads", "groups"});
  const Token& name = next();
  if (std::ranges::find(kBuiltins, name.text) == kBuiltins.end()) {
    fail(name, "'{}' has no members; thread, group, threads and groups have .x, .y and .z", name.text);
  }
  next();
  const Site at = site(name);
  const Axes axes = name.text == "thread"    ? builder_.thread(at)
                    : name.text == "group"   ? builder_.group(at)
                    : name.text == "threads" ? builder_.threads(at)
                                             : builder_.groups(at);
  return std::array{axes.x, axes.y, axes.z}[expect_one_of(kAxes, "an axis")];
}

Value Parser::named_value() {
  const Token& name = next();
  const Symbol* symbol = find(name.text);
  if (!symbol) {
    if (name.text == "inf" || name.text == "nan") return builder_.literal(name.text, site(name));
    if (name.text == "thread" || name.text == "group" || name.text == "threads" || name.text == "groups") {
      fail(name, "'{0}' needs an axis: {0}.x, {0}.y or {0}.z", name.text);
    }
    symbol = &lookup(name);
  }
  if (const Value* value = std::get_if<Value>(&symbol->meaning)) return *value;
  if (Var* const* variable = std::get_if<Var*>(&symbol->meaning))
    return builder_.read(**variable, site(name));
  fail(name, "'{0}' is {1}, not a value; load an element, {0}[i], or a tile, {0}[i +: n]", name.text,
       symbol->role);
}

Args Parser::arguments(const Token& name, size_t least, size_t most) {
  if (!accept("(")) fail_expected(fmt::format("'(' after '{}'", name.text));
  Args values = expressions(")");
  if (values.size() >= least && values.size() <= most) return values;
  if (least != most)
    fail(name, "'{}' takes {} to {} arguments, not {}", name.text, least, most, values.size());
  fail(name, "'{}' takes {} argument{}, not {}", name.text, least, least == 1 ? "" : "s", values.size());
}

Value Parser::call() {
  const Token& name = next();
  if (const std::optional<Op> op = op_named(name.text); op && is_function(*op)) return function(name, *op);
  if (const std::optional<Type> type = type_named(name.text))
    return builder_.convert(arguments(name, 1, 1)[0], *type);
  if (const auto op = named_in<AtomicOp>(kAtomics, name.text)) return atomic_call(name, *op);
  if (const auto mode = named_in<ops::Shuffle::Mode>(kShuffles, name.text)) {
    const Args values = arguments(name, 2, 2);
    return builder_.shuffle(*mode, values[0], values[1]);
  }
  if (const std::optional<Value> value = wave_call(name)) return *value;
  if (name.text == "philox") return philox_call(name, 1)[0];
  if (name.text == "round_stochastic") return stochastic_call(name);
  if (name.text == "load") return load_call(name, 1)[0];
  if (name.text == "load_matrices") return load_matrices_call(name, 1)[0];
  if (name.text == "opaque") return opaque_call(name, 1)[0];
  if (name.text == "ballot") return builder_.ballot(arguments(name, 1, 1)[0]);
  if (name.text == "reinterpret" || name.text == "unpack") {
    next();
    const Arg value = expression();
    expect(",", "and a type");
    const Type type = expect_type();
    expect(")", "after the type");
    return name.text == "unpack" ? builder_.unpack(value, type) : builder_.reinterpret(value, type);
  }
  if (name.text == "address") {
    next();
    const Array tensor = array_primary();
    expect(")", "after the tensor");
    return builder_.address(tensor, site(name));
  }
  return tile_function(name);
}

Value Parser::function(const Token& name, Op op) {
  Args values = arguments(name, arity_of(op), arity_of(op));
  values[0].at = site(name);
  if (values.size() == 1) return builder_.apply(op, values[0]);
  return values.size() == 2 ? builder_.apply(op, values[0], values[1])
                            : builder_.apply(op, values[0], values[1], values[2]);
}

Value Parser::tile_function(const Token& name) {
  const auto operands = [&](size_t least, size_t most) {
    Args values = arguments(name, least, most);
    values[0].at = site(name);
    return values;
  };
  if (const auto op = named_in<ReduceOp>(kReductions, name.text); op || name.text == "reduce_argmax") {
    const Args values = operands(1, 2);
    const std::optional<Arg> axis = values.size() == 2 ? std::optional(values[1]) : std::nullopt;
    return op ? builder_.reduce(*op, values[0], axis) : builder_.argmax(values[0], axis);
  }
  if (name.text == "tile") return builder_.tile(operands(1, 1)[0]);
  if (name.text == "pack") return builder_.pack(operands(1, 1)[0]);
  if (name.text == "scaled") {
    const Args values = operands(2, 2);
    return builder_.scaled(values[0], values[1]);
  }
  if (name.text == "scan_sum") {
    const Args values = operands(2, 2);
    return builder_.scan_sum(values[0], values[1]);
  }
  if (name.text == "concat") {
    const Args values = operands(3, 3);
    return builder_.concat(values[0], values[1], values[2]);
  }
  if (name.text == "iota") return builder_.iota(arguments(name, 1, 1)[0]);
  if (name.text == "zeros") {
    next();
    const Type type = expect_type();
    expect(",", "and the tile's extents");
    return builder_.zeros(type, expressions(")"), site(name));
  }
  if (name.text == "reshape" || name.text == "broadcast" || name.text == "full") {
    const Args values = arguments(name, 2, 1 + kMaxTileRank);
    const Args shape(values.begin() + 1, values.end());
    if (name.text == "full") return builder_.full(values[0], shape);
    return name.text == "reshape" ? builder_.reshape(values[0], shape) : builder_.broadcast(values[0], shape);
  }
  if (matrix_op_named(name.text))
    fail(name, "'{}' gives several values: 'let c0, c1, c2, c3 = ...'", name.text);
  fail(name, "unknown function '{}'; the functions are {}", name.text, kFunctions);
}

Value Parser::atomic_call(const Token& name, AtomicOp op) {
  next();
  Subscripted element = subscripted();
  std::optional<Arg> expected;
  if (op == AtomicOp::CompareSwap) {
    expect(",", "and the expected value");
    expected = expression();
  }
  expect(",", "and the operand");
  Arg operand = expression();
  operand.at = site(name);
  expect(")", "after the operand");
  const std::optional<Arg> guard = qualifiers(element);
  return expected ? builder_.compare_swap(element, *expected, operand, guard)
                  : builder_.atomic(op, element, operand, guard);
}

std::optional<Value> Parser::wave_call(const Token& name) {
  const auto operand = [&] { return Arg(std::get<Value>(arguments(name, 1, 1)[0].value), site(name)); };
  if (const auto op = named_in<ReduceOp>(kWaveReductions, name.text))
    return builder_.wave_reduce(*op, operand());
  if (const auto op = named_in<ReduceOp>(kWaveScans, name.text)) return builder_.wave_scan(*op, operand());
  if (name.text == "wave_ballot") return builder_.wave_ballot(operand());
  if (name.text == "wave_shuffle") {
    const Args values = arguments(name, 2, 2);
    return builder_.wave_shuffle(values[0], values[1]);
  }
  if (name.text != "lane" && name.text != "lanes") return std::nullopt;
  arguments(name, 0, 0);
  return name.text == "lane" ? builder_.lane(site(name)) : builder_.lanes(site(name));
}

std::vector<Value> Parser::philox_call(const Token& name, size_t count) {
  const Args values = arguments(name, 2, 3);
  const std::array words = builder_.philox(values[0], values[1], values.size() == 3 ? values[2] : Arg(0));
  if (count > words.size()) fail(name, "'philox' gives {} values, not {}", words.size(), count);
  return {words.begin(), words.begin() + count};
}

Value Parser::stochastic_call(const Token& name) {
  next();
  Arg x = expression();
  x.at = site(name);
  expect(",", "and the random bits");
  const Arg bits = expression();
  expect(",", "and a type");
  const Type type = expect_type();
  expect(")", "after the type");
  return builder_.round_stochastic(x, bits, type);
}

std::optional<Arg> Parser::qualifiers(Subscripted& element) {
  if (const auto order = named_in<Order>(kOrders, peek().text); order && !peek().starts_line) {
    next();
    element.order = *order;
    if (follows("(")) {
      next();
      element.scope = static_cast<Scope>(expect_one_of(kScopes, "a scope"));
      expect(")", "after the scope");
    }
  }
  if (follows("hints")) {
    next();
    element.hints = attribute_string("the hints");
  }
  if (!follows("when")) return std::nullopt;
  next();
  return expression();
}

std::vector<Value> Parser::load_call(const Token& name, size_t count) {
  expect("(", "after 'load'");
  Subscripted from = subscripted();
  expect(",", "and the type to load");
  const Type type = expect_type();
  expect(")", "after the type");
  const std::optional<Arg> guard = qualifiers(from);
  return builder_.load_wide(from, type, static_cast<uint32_t>(count), guard, site(name));
}

std::vector<Value> Parser::matrix_call(MatrixOp op) {
  const Token& name = next();
  expect("(", "and the operands");
  std::vector<Args> operands;
  list(")", [&] {
    expect("[", "and an operand's registers");
    operands.push_back(expressions("]"));
  });
  if (operands.size() != 3) fail(name, "'{}' takes three lists of registers: [a], [b], [c]", name.text);
  return builder_.mma(op, operands[0], operands[1], operands[2], site(name));
}

Array Parser::array_primary() {
  const Token& name = expect_name("a tensor, a shared buffer or a view");
  if (!makes_view(name.text) || !follows("(")) {
    const Symbol& symbol = lookup(name);
    if (const Array* named = std::get_if<Array>(&symbol.meaning)) return *named;
    fail(name, "'{}' is {}, not a tensor, a shared buffer or a view{}", name.text, symbol.role,
         is("[") ? "; a tile's elements can only be read, so choose them with '?:'" : "");
  }
  const Descent descent(*this);
  next();
  Array view = array();
  if (name.text == "reshape") {
    expect(",", "and the new extents");
    return view.reshape(expressions(")"), site(name));
  }
  if (name.text == "transpose") {
    view = view.transpose(site(name));
  } else {
    expect(",", "and a type");
    view = view.reinterpret(expect_type(), site(name));
  }
  expect(")", "to end the view");
  return view;
}

Array Parser::array() {
  const Site at = site(peek());
  Array view = array_primary();
  while (follows("[")) view = view.slice(subscripts(), at);
  return view;
}

std::vector<Index> Parser::subscripts() {
  expect("[", "and the indices");
  std::vector<Index> indices;
  list("]", [&] {
    const Arg start = expression();
    if (is(":") || is("..")) fail(peek(), "a slice is written 'start +: length'");
    indices.emplace_back(start, accept("+:") ? std::optional(expression()) : std::nullopt);
  });
  return indices;
}

Subscripted Parser::subscripted() { return {array_primary(), subscripts()}; }

}  // namespace heddle::text
