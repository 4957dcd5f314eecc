#include "sync/barrier_edits.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <vector>

#include "text/lexer.hpp"

namespace heddle::sync {
namespace {

constexpr std::string_view kBlanks = " \t\r";
constexpr std::string_view kKeyword = "barrier";
constexpr size_t kNowhere = std::string_view::npos;

std::string_view statement_for(Scope scope) { return scope == Scope::Wave ? "barrier(wave)" : kKeyword; }

struct Splice {
  size_t begin = 0;
  size_t end = 0;
  std::string text;
};

/// Lines count from 0 here.
class Lines {
 public:
  explicit Lines(std::string_view text) : text_(text) {
    starts_.push_back(text.starts_with("\xEF\xBB\xBF") ? 3 : 0);
    for (size_t at = text.find('\n'); at != kNowhere; at = text.find('\n', at + 1)) starts_.push_back(at + 1);
  }

  std::optional<Splice> splice_for(const BarrierEdit& edit) const {
    if (edit.place.line == 0 || edit.place.line > starts_.size() || edit.place.column == 0)
      return std::nullopt;
    const size_t line = edit.place.line - 1;
    const size_t column = edit.place.column - 1;
    if (column >= code(line).size()) return std::nullopt;
    if (edit.kind == BarrierEdit::Kind::Insert) return insertion(line, column, statement_for(edit.scope));

    const std::string_view rest = code(line).substr(column);
    if (!rest.starts_with(kKeyword)) return std::nullopt;
    const std::string_view statement = trimmed(rest.substr(0, rest.find_first_of(";}")));
    const size_t begin = starts_[line] + column;
    if (edit.kind == BarrierEdit::Kind::Replace)
      return Splice{begin, begin + statement.size(), std::string(statement_for(edit.scope))};
    return removal(line, column, statement.size());
  }

 private:
  static std::string_view trimmed(std::string_view text) {
    return text.substr(0, text.find_last_not_of(kBlanks) + 1);
  }
  /// Without its line feed.
  std::string_view whole(size_t line) const {
    const std::string_view rest = text_.substr(starts_[line]);
    return rest.substr(0, rest.find('\n'));
  }
  std::string_view code(size_t line) const { return trimmed(whole(line).substr(0, whole(line).find('#'))); }
  size_t indent(size_t line) const { return whole(line).find_first_not_of(kBlanks); }
  bool runs_on(size_t line) const {
    return !code(line).empty() && std::string_view("([,+-*/%@<>&|^=?:").find(code(line).back()) != kNowhere;
  }

  Splice insertion(size_t line, size_t column, std::string_view barrier) const {
    // No expression holds a semicolon or a brace, so the statement begins after the nearest.
    size_t mark = code(line).substr(0, column).find_last_of(";{}");
    while (mark == kNowhere && line > 0 && runs_on(line - 1)) mark = code(--line).find_last_of(";{}");
    if (mark != kNowhere) {
      const size_t at = starts_[line] + mark + 1;
      return {at, at, fmt::format(" {};", barrier)};
    }
    const std::string_view margin = whole(line).substr(0, indent(line));
    const std::string_view ending = whole(line).ends_with('\r') ? "\r\n" : "\n";
    // A comment above the statement stays with it.
    while (line > 0 && code(line - 1).empty() && indent(line - 1) != kNowhere) --line;
    return {starts_[line], starts_[line], fmt::format("{}{}{}", margin, barrier, ending)};
  }

  Splice removal(size_t line, size_t column, size_t size) const {
    const std::string_view text = whole(line);
    const size_t start = starts_[line];
    const size_t next = text.find_first_not_of("; \t\r", column + size);
    if (next != kNowhere) return {start + column, start + next};
    if (column == indent(line)) return {start, std::min(start + text.size() + 1, text_.size())};
    return {start + text.find_last_not_of("; \t", column - 1) + 1, start + trimmed(text).size()};
  }

  std::string_view text_;
  std::vector<size_t> starts_;
};

}  // namespace

bool has_compile_time_integers(std::string_view text, std::string_view kernel) {
  const std::array<std::string_view, 3> header{"kernel", kernel, "<"};
  const std::vector<text::Token> tokens = text::tokenize(text, {});
  return !std::ranges::search(tokens, header, {}, &text::Token::text).empty();
}

std::optional<std::string> edit_barriers(std::string_view text, std::span<const BarrierEdit> edits) {
  const Lines lines(text);
  // The copies of an unrolled statement ask for one edit. The shorter barrier is the wider.
  std::map<std::pair<size_t, size_t>, std::string> splices;
  for (const BarrierEdit& edit : edits) {
    const std::optional<Splice> splice = lines.splice_for(edit);
    if (!splice) return std::nullopt;
    std::string& words = splices.try_emplace({splice->begin, splice->end}, splice->text).first->second;
    if (splice->text.size() < words.size()) words = splice->text;
  }
  std::string edited;
  size_t done = 0;
  for (const auto& [range, words] : splices) {
    if (range.first > done) edited += text.substr(done, range.first - done);
    edited += words;
    done = std::max(done, range.second);
  }
  return edited += text.substr(done);
}

}  // namespace heddle::sync
