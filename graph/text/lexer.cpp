#include "text/lexer.hpp"

#include <fmt/format.h>

#include "builder/names.hpp"
#include "heddle/text.hpp"

namespace heddle::text {
namespace {

using builder::continues_name;
using builder::is_digit;
using Kind = Token::Kind;

/// They take 32 bytes each, so a text of nothing but symbols would need a gigabyte.
constexpr size_t kMostTokens = size_t{4} << 20;

class Lexer {
 public:
  Lexer(std::string_view source, const std::string& file) : source_(source), file_(file) {}

  std::vector<Token> run() {
    if (source_.size() > kMaxSourceBytes)
      fail(fmt::format("a source text has at most {} MiB", kMaxSourceBytes >> 20));
    if (source_.starts_with("\xFF\xFE") || source_.starts_with("\xFE\xFF") ||
        (source_.size() > 1 && source_[1] == 0)) {
      fail("this looks like UTF-16; save the file as UTF-8");
    }
    if (source_.starts_with("\xEF\xBB\xBF")) line_start_ = at_ = 3;
    tokens_.reserve(std::min<size_t>(source_.size() / 2, 4096));
    while (skip_blanks()) {
      if (tokens_.size() + 1 == kMostTokens)  // the last is End
        fail(fmt::format("a source text must have fewer than {} tokens", kMostTokens));
      const Token token = scan();
      if (token.kind == Kind::Punctuation) pair(token);
      tokens_.push_back(token);
      if (tokens_.size() == 2 && !versioned_ && tokens_[0].text == "heddle") check_version();
    }
    if (!open_.empty()) fail_unclosed();
    tokens_.push_back({.line = line_, .column = column(), .starts_line = true});
    return std::move(tokens_);
  }

 private:
  [[noreturn]] void fail(std::string message) const {
    throw Error({file_, line_, column()}, std::move(message));
  }
  [[noreturn]] void fail(const Token& at, std::string message) const {
    throw Error({file_, at.line, at.column}, std::move(message));
  }
  [[noreturn]] void fail_unclosed() const {
    fail(tokens_[open_.back()], fmt::format("this '{}' is never closed", tokens_[open_.back()].text));
  }

  uint32_t column() const { return static_cast<uint32_t>(at_ - line_start_ + 1); }
  char peek(size_t ahead = 0) const { return at_ + ahead < source_.size() ? source_[at_ + ahead] : '\0'; }

  /// Says whether a token follows.
  bool skip_blanks() {
    for (bool comment = false; at_ < source_.size(); ++at_) {
      const char c = source_[at_];
      if (c == '\n' || (c == '\r' && peek(1) != '\n')) {
        ++line_;
        line_start_ = at_ + 1;
        new_line_ = true;
        comment = false;
      } else if (c == '#') {
        comment = true;
      } else if (!comment && c != ' ' && c != '\t' && c != '\r' && c != '\f') {
        return true;
      }
    }
    return false;
  }

  Token scan() {
    Token token{.line = line_, .column = column()};
    token.starts_line = new_line_ && (open_.empty() || tokens_[open_.back()].text == "{");
    new_line_ = false;
    const size_t start = at_;
    if (builder::starts_name(peek())) {
      token.kind = Kind::Name;
      while (continues_name(peek())) ++at_;
    } else if (is_digit(peek())) {
      token.kind = Kind::Number;
      scan_number();
    } else if (peek() == '"') {
      token.kind = Kind::String;
      scan_string(token);
    } else {
      scan_symbol(token);
    }
    token.text = source_.substr(start, at_ - start);
    return token;
  }

  // Takes all that sticks to a number, so that `12px` is one wrong number and not two tokens.
  void scan_number() {
    const bool hexadecimal = peek(1) == 'x' || peek(1) == 'X';
    for (char last = peek();; last = source_[at_++]) {
      const bool sign = (peek() == '+' || peek() == '-') && (last == 'e' || last == 'E') && !hexadecimal;
      if (peek() == '.' && peek(1) != '.' && !is_digit(peek(1))) fail("a point needs a digit on each side");
      if (!continues_name(peek()) && !((sign || peek() == '.') && is_digit(peek(1)))) return;
    }
  }

  // A string holds no quote of its own: that is written as its code.
  void scan_string(const Token& token) {
    for (++at_; peek() != '"'; ++at_) {
      if (peek() < ' ' || peek() > '~') fail(token, "a string holds printable ASCII, and ends on its line");
    }
    ++at_;
  }

  void scan_symbol(Token& token) {
    const char c = peek();
    token.kind = Kind::Punctuation;
    if ((c == '+' && peek(1) == ':') || (c == '.' && peek(1) == '.')) {
      at_ += 2;
      return;
    }
    if (c == '.' && is_digit(peek(1))) fail("a point needs a digit on each side");
    if (c == '/' && (peek(1) == '/' || peek(1) == '*')) fail("a comment begins with '#'");
    for (const BinaryOperator& binary : kBinaryOperators) {
      if (binary.symbol[0] != c || (binary.symbol.size() > 1 && binary.symbol[1] != peek(1))) continue;
      at_ += binary.symbol.size();
      const bool assigns = binary.has_assignment() && peek() == '=';
      at_ += assigns;
      token.kind = assigns ? Kind::Assign : Kind::Operator;
      token.binary = static_cast<uint8_t>(&binary - kBinaryOperators.data());
      return;
    }
    if (c == '=') {
      token.kind = Kind::Assign;
    } else if (std::string_view("()[]{},;:?.!~").find(c) == std::string_view::npos) {
      if (c > ' ' && c < 0x7F) fail(fmt::format("unexpected character '{}'", c));
      fail(fmt::format("unexpected byte 0x{:02X}; outside comments a kernel is printable ASCII",
                       static_cast<uint8_t>(c)));
    }
    ++at_;
  }

  void pair(const Token& token) {
    const auto index = static_cast<uint32_t>(tokens_.size());
    const char c = token.text[0];
    if (c == '(' || c == '[' || c == '{') open_.push_back(index);
    if (c != ')' && c != ']' && c != '}') return;
    const char opener = c == ')' ? '(' : c == ']' ? '[' : '{';
    const char innermost = open_.empty() ? '\0' : tokens_[open_.back()].text[0];
    if (innermost != opener) {
      if (innermost == '(' || innermost == '[') fail_unclosed();
      fail(token, fmt::format("this '{}' closes nothing", c));
    }
    tokens_[open_.back()].closer = index;
    open_.pop_back();
  }

  // At once, because a later version may hold what this lexer refuses.
  void check_version() {
    const Token& number = tokens_[1];
    if (number.kind != Kind::Number)
      fail(number, "expected the version of the text format, as in 'heddle 1'");
    if (number.text != std::to_string(kTextVersion)) {
      fail(number,
           fmt::format("this text is in version {:.20} of the format, and this Heddle reads version {}",
                       number.text, kTextVersion));
    }
    versioned_ = true;
    tokens_.clear();
  }

  std::string_view source_;
  const std::string& file_;
  size_t at_ = 0;
  size_t line_start_ = 0;
  uint32_t line_ = 1;
  bool new_line_ = true;
  bool versioned_ = false;
  std::vector<Token> tokens_;
  std::vector<uint32_t> open_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source, const std::string& file) {
  return Lexer(source, file).run();
}

}  // namespace heddle::text
