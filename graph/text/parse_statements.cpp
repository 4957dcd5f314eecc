#include <algorithm>

#include "builder/names.hpp"
#include "text/parser.hpp"

namespace heddle::text {

void Parser::block() {
  expect("{", "to begin a block");
  scoped([&] { statements(); });
  if (!accept("}")) fail(peek(), "'exit unless' belongs directly in a 'loop', which has exactly one");
}

/// Reads up to the end of the block, or of a loop's head.
void Parser::statements() {
  while (!is("}") && !(is("exit") && is("unless", 1))) {
    if (accept(";")) continue;
    statement();
    end_of_statement();
  }
}

void Parser::end_of_statement() {
  if (!peek().starts_line && !is(";") && !is("}") && token(position() - 1).text != "}") {
    fail_expected("the end of the statement");
  }
}

bool Parser::is_assignment() const {
  size_t after = position() + 1;
  while (!token(after).starts_line && (token(after).text == "(" || token(after).text == "["))
    after = token(after).closer + 1;
  return token(after).kind == Token::Kind::Assign && !token(after).starts_line &&
         !builder::is_reserved(peek().text);
}

void Parser::statement() {
  const Token& first = peek();
  if (first.kind == Token::Kind::Operator && first.starts_line) {
    fail(first, "a statement cannot begin with '{}'; to go on over a line, end the one before with it",
         first.text);
  }
  if (first.kind != Token::Kind::Name) fail(first, "expected a statement, found '{:.40}'", first.text);
  if (is_assignment()) return assignment();
  if (follows("(", 1) && std::ranges::find(kAtomics, first.text) != kAtomics.end()) {
    call();
    return builder_.end_statement();
  }
  if (accept("let")) return let_statement();
  if (accept("var")) return var_statement();
  if (is("if")) return if_statement();
  if (accept("for")) return for_statement();
  if (accept("while")) return builder_.loop([&] { return expression(); }, [&] { block(); }, site(first));
  if (is("do")) return do_statement();
  if (is("loop")) return loop_statement();
  if (accept("break")) return builder_.break_loop(site(first));
  if (accept("continue")) return builder_.continue_loop(site(first));
  if (accept("return")) return builder_.return_early(site(first));
  if (accept("fence")) return builder_.fence(site(first));
  if (const auto* space = std::ranges::find(kSpaces, first.text); space != kSpaces.end()) {
    next();
    return buffer_statement(static_cast<Space>(space - kSpaces.begin()));
  }
  if (accept("thread_fence")) return fence_statement(first);
  if (accept("opaque")) {
    opaque_call(first, 0);
    return builder_.end_statement();
  }
  if (accept("assume")) {
    const Arg condition = expression();
    return builder_.assume(condition, accept(",") ? expect_string("the refusal's words") : "");
  }
  if (accept("assert")) return builder_.assert_that({std::get<Value>(expression().value), site(first)});
  if (accept("independent")) return builder_.independent([&] { block(); }, site(first));
  if (accept("barrier")) return barrier_statement(first);
  if (accept("store")) return store_statement(first);
  if (accept("copy")) return copy_statement(first);
  if (accept("copy_tile")) return copy_tile_statement(first);
  if (accept("commit")) return builder_.commit(site(first));
  if (accept("await"))
    return builder_.await(attribute_number("the number of pending groups", 0), site(first));
  if (accept("view")) return view_statement();
  if (accept("derive")) return derive_statement();
  if (is("else")) fail(first, "this 'else' has no 'if'");
  fail(first,
       "'{:.40}' does not begin a statement; those are assignments, atomics, let, var, if, for, while, do, "
       "break, continue, return, shared, private, view, assume, assert, barrier, fence and independent",
       first.text);
}

// The value is evaluated before the target's indices, but after a variable that is updated.
void Parser::assignment() {
  const Token& name = peek();
  const Site at = site(name);
  const size_t target = position();
  while (peek().kind != Token::Kind::Assign) skip();
  const bool is_element = position() > target + 1;
  const Token& symbol = next();
  const std::optional<Op> op = symbol.text == "=" ? std::nullopt : std::optional(symbol.as_operator().op);

  if (is_element) {
    Arg value = expression();
    value.at = at;
    const size_t end = position();
    seek(target);
    const Subscripted to = subscripted();
    if (&peek() != &symbol) fail_expected(fmt::format("'{}'", symbol.text));
    seek(end);
    return op ? builder_.update(*op, to, value) : builder_.store(to, value);
  }

  const Symbol& named = lookup(name);
  if (std::holds_alternative<Array>(named.meaning)) {
    fail(name, "'{0}' is {1}; assign to an element, {0}[i], or to a slice, {0}[i +: n]", name.text,
         named.role);
  }
  if (!std::holds_alternative<Var*>(named.meaning)) {
    fail(name, "cannot assign to '{}', which is {}; only a 'var' can change", name.text, named.role);
  }
  const Var& variable = *std::get<Var*>(named.meaning);
  if (!op) return builder_.assign(variable, {std::get<Value>(expression().value), at});
  const Arg before(variable, at);
  builder_.assign(variable, {builder_.apply(*op, before, expression()), at});
}

void Parser::let_statement() {
  const size_t first = position();
  size_t count = 0;
  do {
    expect_name("a name");
    ++count;
  } while (accept(","));
  const std::optional<Type> type = count == 1 && accept(":") ? std::optional(expect_type()) : std::nullopt;
  expect("=", "and a value");
  constexpr std::string_view kRole = "a constant made by 'let'";
  if (count == 1) {
    const Arg value = expression();
    return declare(token(first), type ? builder_.let(*type, value) : builder_.let(value), kRole);
  }

  const std::vector<Value> values = several_values(count);
  for (size_t i = 0; i < count; ++i) declare(token(first + 2 * i), values[i], kRole);
  builder_.end_statement();
}

std::vector<Value> Parser::several_values(size_t count) {
  const Token& name = peek();
  if (accept("load")) return load_call(name, count);
  if (accept("philox")) return philox_call(name, count);
  if (accept("opaque")) return opaque_call(name, count);
  if (accept("load_matrices")) return load_matrices_call(name, count);
  if (accept("warpgroup_mma")) return warpgroup_call(name, count);
  const std::optional<MatrixOp> op = matrix_op_named(name.text);
  if (!op) fail(name, "only 'philox', 'load', 'opaque' and the matrix instructions give several values");
  std::vector<Value> values = matrix_call(*op);
  if (values.size() != count) fail(name, "'{}' gives {} values, not {}", name.text, values.size(), count);
  return values;
}

void Parser::var_statement() {
  const Token& name = expect_name("a name");
  const auto make = [&] {
    std::string text(name.text);
    if (!accept(":")) {
      expect("=", "and a value, or ':' and a type");
      return builder_.var(std::move(text), expression());
    }
    const Type type = expect_type();
    const Args shape = follows("[") ? (next(), expressions("]")) : Args();
    if (!accept("=")) return builder_.unwritten(std::move(text), type, shape, site(name));
    if (shape.empty()) return builder_.var(std::move(text), type, expression());
    Var tile = builder_.unwritten(std::move(text), type, shape, site(name));
    tile = expression();
    return tile;
  };
  declare(name, &variables_.emplace_back(make()), "a variable");
}

void Parser::view_statement() {
  const Token& name = expect_name("a name");
  expect("=", "and the memory to name");
  declare(name, builder_.view(std::string(name.text), array(), site(name)), "a view");
}

void Parser::derive_statement() {
  const Token& name = expect_name("a name");
  expect(":", "and a type");
  const Type type = expect_type();
  expect("=", "and a definition");
  const Arg definition(builder_.let(type, expression()), site(name));
  declare(name, builder_.derive(std::string(name.text), definition), "a parameter");
}

void Parser::if_statement() {
  const Site at = site(next());
  Arg condition = expression();
  condition.at = at;
  const auto otherwise = [&] {
    if (!accept("else")) return;
    if (is("if")) return if_statement();
    block();
  };
  if (peek().kind == Token::Kind::Assign) fail(peek(), "a condition cannot assign; to compare, write '=='");
  builder_.when(condition, [&] { block(); }, otherwise);
}

void Parser::for_statement() {
  const Token& name = expect_name("the name of the loop's counter");
  expect("in", "and a range, as in 'for i in 0..n'");
  const Arg begin = expression();
  expect("..", "and the end of the range");
  const Arg end = expression();
  const Arg one(1, site(name));
  const Arg step = accept("step") ? expression() : one;
  const Arg unroll = accept("unroll") ? expression() : one;
  const auto body = [&](const Value& counter) {
    scoped([&] {
      declare(name, counter, "a loop's counter");
      block();
    });
  };
  builder_.for_range(begin, end, step, body, unroll);
}

void Parser::do_statement() {
  const auto condition = [&] {
    expect("while", "and the loop's condition");
    return expression();
  };
  builder_.do_while([&] { block(); }, condition, site(next()));
}

void Parser::loop_statement() {
  const Token& keyword = next();
  expect("{", "to begin a block");
  const auto head = [&] {
    statements();
    if (!accept("exit")) fail(keyword, "a 'loop' needs a line 'exit unless condition'");
    next();
    const Arg condition = expression();
    end_of_statement();
    return condition;
  };
  scoped([&] { builder_.loop(head, [&] { statements(); }, site(keyword)); });
  if (!accept("}")) fail(peek(), "a 'loop' has exactly one 'exit unless'");
}

void Parser::buffer_statement(Space space) {
  static constexpr auto kAttributes =
      std::to_array<std::string_view>({"align", "offset", "staging", "swizzle"});
  const Token& name = expect_name("a name");
  expect(":", "and a type, as in 'shared s: f32[256]'");
  const Type element = expect_type();
  expect("[", "and the buffer's extents");
  if (address_type(space) == u64 || is("?") || is("*")) return memory_statement(name, space, element);
  const Args shape = expressions("]");
  SharedOptions options;
  while (peek().kind == Token::Kind::Name && !peek().starts_line) {
    const std::string_view word =
        kAttributes[expect_one_of(kAttributes, "the end of the statement, or an attribute")];
    if (word == "align") options.alignment = attribute_number("an alignment", 1);
    if (word == "offset") options.offset = attribute_number("an offset", 0);
    if (word == "staging") options.staging = true;
    if (word == "swizzle") options.swizzle = swizzle_attribute();
  }
  const std::string text(name.text);
  if (space == Space::Shared)
    return declare(name, builder_.shared(text, element, shape, options, site(name)), "a shared buffer");
  declare(name, builder_.private_array(text, element, shape, options, site(name)), "a private buffer");
}

void Parser::barrier_statement(const Token& keyword) {
  Scope scope = Scope::Workgroup;
  bool orders_global = true;
  if (follows("(")) {
    next();
    if (!is(")")) scope = static_cast<Scope>(expect_one_of(std::span(kScopes).first(2), "a scope"));
    if (accept(",")) {
      expect("shared", "for a barrier that orders shared memory alone");
      orders_global = false;
    }
    expect(")", "after the barrier's scope");
  }
  builder_.barrier(scope, orders_global, site(keyword));
}

void Parser::store_statement(const Token& keyword) {
  expect("(", "after 'store'");
  Subscripted to = subscripted();
  expect(",", "and the values to store");
  const Args values = expressions(")");
  const std::optional<Arg> guard = qualifiers(to);
  builder_.store_wide(to, values, guard, site(keyword));
}

}  // namespace heddle::text
