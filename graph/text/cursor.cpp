// Expecting tokens, and looking up names.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "builder/names.hpp"
#include "spelling.hpp"
#include "text/parser.hpp"

namespace heddle::text {
namespace {

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      diagonal = std::exchange(row[j], std::min({row[j] + 1, row[j - 1] + 1, diagonal + (c != b[j - 1])}));
    }
  }
  return row.back();
}

}  // namespace

void Cursor::refuse(const Token& at, std::string message) const {
  throw Error({file_, at.line, at.column}, std::move(message));
}

void Cursor::fail_expected(std::string_view what) const {
  const Token& found = peek();
  // What is missing at the end of a line belongs to that line.
  if (found.starts_line && position_ > 0) {
    Token end = token(position_ - 1);
    end.column += static_cast<uint32_t>(end.text.size());
    fail(end, "expected {} after '{:.40}'", what, end.text);
  }
  if (found.kind == Token::Kind::End) fail(found, "expected {}, found the end of the text", what);
  fail(found, "expected {}, found '{:.40}'", what, found.text);
}

void Cursor::expect(std::string_view text, std::string_view why) {
  if (!accept(text)) fail_expected(fmt::format("'{}' {}", text, why));
}

const Token& Cursor::expect_name(std::string_view what) {
  if (peek().kind != Token::Kind::Name) fail_expected(what);
  return next();
}

size_t Cursor::expect_one_of(std::span<const std::string_view> words, std::string_view what) {
  for (size_t i = 0; i < words.size(); ++i) {
    if (accept(words[i])) return i;
  }
  fail_expected(fmt::format("{} ({})", what, fmt::join(words, ", ")));
}

Type Cursor::expect_type() {
  const std::optional<Type> type = type_named(peek().text);
  if (!type) {
    std::vector<std::string_view> names;
    for (auto each = uint8_t{0}; each <= static_cast<uint8_t>(u4); ++each)
      names.push_back(name_of(Type{each}));
    fail_expected(fmt::format("a type ({})", fmt::join(names, ", ")));
  }
  next();
  return *type;
}

std::string Cursor::expect_string(std::string_view what) {
  if (peek().kind != Token::Kind::String) fail_expected(fmt::format("{}, in quotes", what));
  const Token& token = next();
  std::optional<std::string> text = unquoted(token.text);
  if (!text) fail(token, "a backslash goes with x and two hexadecimal digits");
  return std::move(*text);
}

void Parser::declare(const Token& name, decltype(Symbol::meaning) meaning, std::string_view role) {
  if (builder::is_reserved(name.text)) fail(name, "'{}' is a reserved word", name.text);
  size_t& innermost = innermost_.try_emplace(name.text, SIZE_MAX).first->second;
  if (innermost != SIZE_MAX && innermost >= scope_start_) {
    fail(name, "'{}' is already declared in this scope, on line {}", name.text, symbols_[innermost].line);
  }
  symbols_.push_back({name.text, meaning, role, name.line, innermost});
  innermost = symbols_.size() - 1;
}

const Parser::Symbol* Parser::find(std::string_view name) const {
  const auto found = innermost_.find(name);
  return found == innermost_.end() || found->second == SIZE_MAX ? nullptr : &symbols_[found->second];
}

const Parser::Symbol& Parser::lookup(const Token& name) const {
  if (const Symbol* symbol = find(name.text)) return *symbol;
  if (innermost_.contains(name.text)) fail(name, "unknown name '{}' here: its scope has ended", name.text);
  constexpr size_t kLongestCompared = 40;
  std::string_view nearest;
  size_t least = (std::min(name.text.size(), kLongestCompared) + 2) / 3 + (name.text.size() > 3);
  for (const Symbol& symbol : symbols_) {
    const size_t distance =
        edit_distance(name.text.substr(0, kLongestCompared), symbol.name.substr(0, kLongestCompared));
    if (distance >= least) continue;
    least = distance;
    nearest = symbol.name;
  }
  if (nearest.empty()) fail(name, "unknown name '{}'", name.text);
  fail(name, "unknown name '{}'; did you mean '{}'?", name.text, nearest);
}

void Parser::scoped(const std::function<void()>& read) {
  const size_t outer = std::exchange(scope_start_, symbols_.size());
  read();
  for (; symbols_.size() > scope_start_; symbols_.pop_back())
    innermost_[symbols_.back().name] = symbols_.back().hidden;
  scope_start_ = outer;
}

}  // namespace heddle::text
