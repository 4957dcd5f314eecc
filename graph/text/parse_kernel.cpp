// The kernels of a text, and a kernel's header.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_set>

#include "text/parser.hpp"

namespace heddle {
namespace text {
namespace {

/// The position of each kernel's name. Only the kernel that is asked for is read any closer.
std::vector<size_t> find_kernels(Cursor& cursor) {
  std::vector<size_t> positions;
  std::unordered_set<std::string_view> names;
  while (cursor.peek().kind != Token::Kind::End) {
    if (cursor.accept(";")) continue;
    if (!cursor.accept("kernel"))
      cursor.fail(cursor.peek(), "expected 'kernel', found '{:.40}'", cursor.peek().text);
    positions.push_back(cursor.position());
    const Token& name = cursor.expect_name("the kernel's name");
    if (!names.insert(name.text).second) cursor.fail(name, "there is already a kernel named '{}'", name.text);
    for (; !cursor.is("{"); cursor.skip()) {
      if (cursor.peek().kind == Token::Kind::End) cursor.fail_expected("'{' and the kernel's body");
    }
    cursor.skip();
  }
  return positions;
}

std::vector<std::string> names_at(const Cursor& cursor, const std::vector<size_t>& positions) {
  std::vector<std::string> names;
  names.reserve(positions.size());
  for (const size_t position : positions) names.emplace_back(cursor.token(position).text);
  return names;
}

size_t pick_kernel(Cursor& cursor, const std::string& wanted) {
  const std::vector<size_t> positions = find_kernels(cursor);
  if (positions.empty()) cursor.fail(cursor.peek(), "this text holds no kernel");
  if (wanted.empty() && positions.size() == 1) return positions[0];
  for (const size_t position : positions) {
    if (cursor.token(position).text == wanted) return position;
  }
  const std::string choices = fmt::format("{}", fmt::join(names_at(cursor, positions), ", "));
  const Token& first = cursor.token(positions[0]);
  if (wanted.empty()) cursor.fail(first, "this text holds several kernels, so name one of: {}", choices);
  cursor.fail(first, "there is no kernel named '{}'; the kernels are: {}", wanted, choices);
}

}  // namespace

Parser::Parser(const Cursor& start, const ParseOptions& options)
    : Cursor(start), options_(options), builder_(std::string(peek().text), site(peek())) {}

Graph Parser::run() {
  const Token& name = peek();
  constants();
  if (!is("(")) fail_expected("'(' and the parameters");
  const size_t parameters = position();
  const uint32_t given = announce_scalars();

  // An extent or the grid may use `threads`, which means more in a foreign kernel. So those clauses come
  // first.
  const size_t clauses = token(parameters).closer + 1;
  std::vector<size_t> early;
  for (const std::string_view word : {"foreign", "threads"}) {
    if (find_clause(word, clauses)) {
      early.push_back(position());
      clause();
    } else if (word == "threads") {
      fail(name, "kernel '{}' needs threads(...) in its header", name.text);
    }
  }

  const std::vector<std::string_view> derived = announce_derived(given);
  seek(parameters + 1);
  list(")", [&] { parameter(); });
  for (const std::string_view announced : derived) innermost_.erase(announced);
  while (!is("{")) {
    if (std::ranges::find(early, position()) != early.end()) {
      seek(peek(1).closer + 1);
    } else {
      clause();
    }
  }
  const size_t body = position();
  for (const auto& [tensor, others] : orderings_) {
    seek(others);
    list(")", [&, &tensor = tensor] {
      const Site at = site(peek());
      builder_.ordered_with(tensor, array_primary(), at);
    });
  }
  seek(body);
  block();
  return builder_.finish(site(name));
}

bool Parser::find_clause(std::string_view word, size_t from) {
  for (seek(from); !is("{"); skip()) {
    if (is(word) && is("(", 1)) return true;
  }
  return false;
}

void Parser::constants() {
  const Token& kernel = next();
  std::vector<std::string_view> names;
  const auto constant = [&] {
    const Token& name = expect_name("the name of a compile-time integer");
    const auto defined = options_.defines.find(std::string(name.text));
    expect("=", "and a default value");
    // A comparison would take the closing '>'.
    const int64_t fallback =
        builder_.constant(binary(tighter(Level::Compare)), "a compile-time integer", INT64_MIN, INT64_MAX);
    const int64_t value = defined == options_.defines.end() ? fallback : defined->second;
    declare(name, builder_.let({value, site(name)}), "a compile-time integer");
    names.push_back(name.text);
  };
  if (accept("<")) list(">", constant);
  for (const auto& [name, value] : options_.defines) {
    if (std::ranges::find(names, name) != names.end()) continue;
    if (names.empty())
      fail(kernel, "cannot define '{}': kernel '{}' has no compile-time integers", name, kernel.text);
    fail(kernel, "cannot define '{}': the compile-time integers of '{}' are {}", name, kernel.text,
         fmt::join(names, ", "));
  }
}

// An extent may name a scalar that comes later in the list.
uint32_t Parser::announce_scalars() {
  next();
  uint32_t index = 0;
  list(")", [&] {
    const Token& name = expect_name("a parameter's name");
    expect(":", "and the parameter's type");
    const Type type = expect_type();
    if (!is("[")) declare(name, builder_.later_scalar(index, type, site(name)), "a parameter");
    while (!is(",") && !is(")")) skip();
    ++index;
  });
  return index;
}

// It may also name a derived parameter, which the body defines.
std::vector<std::string_view> Parser::announce_derived(uint32_t index) {
  while (!is("{")) skip();
  next();
  std::vector<std::string_view> names;
  for (bool begins_statement = true; !is("}"); skip()) {
    begins_statement |= peek().starts_line;
    if (begins_statement && is("derive") && is(":", 2)) {
      const Token& name = peek(1);
      seek(position() + 3);
      declare(name, builder_.later_scalar(index++, expect_type(), site(name)), "a parameter");
      names.push_back(name.text);
      if (!is("=")) break;
    }
    begins_statement = is(";");
  }
  return names;
}

void Parser::parameter() {
  const Token& name = next();
  next();
  const Type type = expect_type();
  if (!accept("[")) {
    builder_.scalar(std::string(name.text), type, site(name));
  } else if (accept("?")) {
    pointer(name, type);
  } else {
    tensor(name, type);
  }
  argument_offset();
}

void Parser::tensor(const Token& name, Type element) {
  static constexpr auto kAttributes =
      std::to_array<std::string_view>({"strides", "align", "noalias", "ordered_with", "packed"});
  const Args extents = expressions("]");
  TensorOptions options;
  std::optional<size_t> others;
  std::array<bool, kAttributes.size()> given{};
  while (!is(",") && !is(")") && !is("at")) {
    const Token& word = peek();
    bool& seen = given[expect_one_of(kAttributes, "',' or an attribute")];
    if (seen) fail(word, "'{}' is given twice", word.text);
    seen = true;
    if (word.text == "noalias") {
      options.noalias = true;
    } else if (word.text == "align") {
      options.alignment = attribute_number("an alignment", 1);
    } else if (word.text == "packed") {
      expect("(", "and a type");
      options.packed = expect_type();
      expect(")", "after the type");
    } else if (word.text == "strides") {
      options.strides = arguments(word, extents.size(), extents.size());
    } else {
      if (!is("(")) fail_expected("'(' and the other tensors");
      others = position() + 1;
      skip();
    }
  }
  const Array array = builder_.tensor(std::string(name.text), element, extents, options, site(name));
  declare(name, array, "a tensor");
  if (others) orderings_.emplace_back(array, *others);
}

uint32_t Parser::attribute_number(std::string_view what, int64_t least) {
  const Token& word = token(position() - 1);
  return static_cast<uint32_t>(builder_.constant(arguments(word, 1, 1)[0], what, least, INT32_MAX));
}

void Parser::clause() {
  static constexpr auto kClauses =
      std::to_array<std::string_view>({"grid", "threads", "sync", "wave", "foreign"});
  const Token& word = peek();
  expect_one_of(kClauses, "'{' or a clause");
  if (word.text == "sync") {
    expect("(", "after 'sync'");
    builder_.sync(static_cast<Sync>(expect_one_of(kSyncs, "a mode")), site(word));
    expect(")", "after the mode");
  } else if (word.text == "foreign") {
    foreign_clause();
  } else if (word.text == "wave") {
    builder_.wave_size(arguments(word, 1, 1)[0]);
  } else {
    Args counts = arguments(word, 1, 3);
    counts.resize(3, {1, site(word)});
    if (word.text == "grid") {
      builder_.grid(counts[0], counts[1], counts[2]);
    } else {
      builder_.threads(counts[0], counts[1], counts[2]);
    }
  }
}

}  // namespace text

Graph parse(std::string_view text, const ParseOptions& options) {
  const std::vector<text::Token> tokens = text::tokenize(text, options.file);
  text::Cursor cursor(tokens, options.file);
  cursor.seek(text::pick_kernel(cursor, options.kernel));
  return text::Parser(cursor, options).run();
}

std::vector<std::string> kernel_names(std::string_view text, const std::string& file) {
  const std::vector<text::Token> tokens = text::tokenize(text, file);
  text::Cursor cursor(tokens, file);
  return text::names_at(cursor, text::find_kernels(cursor));
}

}  // namespace heddle
