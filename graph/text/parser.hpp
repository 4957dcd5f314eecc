// A recursive-descent parser that keeps no tree: it calls the builder as it reads. It knows names and syntax,
// and leaves every rule about types to the builder. Where the order of evaluation is not that of the text, it
// jumps over paired brackets and comes back.
#pragma once

#include <fmt/format.h>

#include <deque>
#include <span>
#include <unordered_map>

#include "heddle/builder.hpp"
#include "heddle/text.hpp"
#include "text/lexer.hpp"

namespace heddle::text {

/// A position among the tokens.
class Cursor {
 public:
  Cursor(std::span<const Token> tokens, const std::string& file, size_t position = 0)
      : position_(position), tokens_(tokens), file_(file) {}

  size_t position() const { return position_; }
  void seek(size_t position) { position_ = position; }
  const Token& token(size_t position) const { return tokens_[std::min(position, tokens_.size() - 1)]; }
  const Token& peek(size_t ahead = 0) const { return token(position_ + ahead); }
  const Token& next() { return token(position_++); }
  /// Passes a token, or all up to the closer of an opening bracket.
  void skip() { position_ = (peek().closer != 0 ? peek().closer : position_) + 1; }
  bool is(std::string_view text, size_t ahead = 0) const { return peek(ahead).text == text; }
  /// Whether this comes next, in the same statement.
  bool follows(std::string_view text, size_t ahead = 0) const {
    return is(text, ahead) && !peek(ahead).starts_line;
  }
  bool accept(std::string_view text) { return is(text) && (++position_, true); }
  void expect(std::string_view text, std::string_view why);
  const Token& expect_name(std::string_view what);
  /// The index of the word that comes next.
  size_t expect_one_of(std::span<const std::string_view> words, std::string_view what);
  Type expect_type();
  std::string expect_string(std::string_view what);
  /// Items with commas between them, up to and including `closer`.
  template <class Item>
  void list(std::string_view closer, const Item& item) {
    constexpr size_t kMostItems = 1 << 16;  // far more than any list may have, which the builder checks later
    for (size_t count = 0; !accept(closer); ++count) {
      if (count == kMostItems) fail(peek(), "a list has at most {} items", kMostItems);
      item();
      if (!is(closer) && !accept(",")) fail_expected(fmt::format("',' or '{}'", closer));
    }
  }

  Site site(const Token& token) const { return {file_.c_str(), token.line, token.column}; }
  template <class... Parts>
  [[noreturn]] void fail(const Token& at, fmt::format_string<Parts...> format, Parts&&... parts) const {
    refuse(at, fmt::format(format, std::forward<Parts>(parts)...));
  }
  [[noreturn]] void refuse(const Token& at, std::string message) const;
  [[noreturn]] void fail_expected(std::string_view what) const;

 private:
  size_t position_;
  std::span<const Token> tokens_;
  const std::string& file_;
};

class Parser : Cursor {
 public:
  /// `start` is at the kernel's name.
  Parser(const Cursor& start, const ParseOptions& options);
  Graph run();

 private:
  // Names.

  struct Symbol {
    std::string_view name;
    std::variant<Value, Var*, Array> meaning;
    std::string_view role;  // as in "'n' is a parameter"
    uint32_t line = 0;
    size_t hidden = SIZE_MAX;  // the symbol of this name in an outer scope
  };
  void declare(const Token& name, decltype(Symbol::meaning) meaning, std::string_view role);
  const Symbol* find(std::string_view name) const;
  const Symbol& lookup(const Token& name) const;
  void scoped(const std::function<void()>& read);

  // The header.

  void constants();
  uint32_t announce_scalars();
  std::vector<std::string_view> announce_derived(uint32_t index);
  void parameter();
  void tensor(const Token& name, Type element);
  void clause();
  bool find_clause(std::string_view word, size_t from);
  uint32_t attribute_number(std::string_view what, int64_t least);

  // Statements.

  void block();
  void statements();
  void end_of_statement();
  void statement();
  bool is_assignment() const;
  void assignment();
  void let_statement();
  void var_statement();
  void view_statement();
  void derive_statement();
  void if_statement();
  void for_statement();
  void do_statement();
  void loop_statement();
  void buffer_statement(Space space);
  void barrier_statement(const Token& keyword);
  void store_statement(const Token& keyword);

  // The forms that bring a product's operands through shared memory.

  bool accept_attribute(std::string_view word) { return follows(word) && accept(word); }
  Swizzle swizzle_attribute();
  void copy_statement(const Token& keyword);
  void copy_tile_statement(const Token& keyword);
  std::vector<Value> load_matrices_call(const Token& name, size_t count);
  std::vector<Value> warpgroup_call(const Token& name, size_t count);

  // The forms of imported code.

  void foreign_clause();
  Foreign::Declared declared_parameter();
  uint32_t small_number(std::string_view what);
  std::string attribute_string(std::string_view what);
  void pointer(const Token& name, Type element);
  void argument_offset();
  void memory_statement(const Token& name, Space space, Type element);
  void fence_statement(const Token& keyword);
  std::vector<Value> opaque_call(const Token& name, size_t count);

  // Expressions.

  /// Counts the depth of recursion while it lives.
  class Descent {
   public:
    explicit Descent(Parser& parser);
    ~Descent() { --parser_.depth_; }

   private:
    Parser& parser_;
  };
  Arg expression();
  Args expressions(std::string_view closer);
  Arg binary(Level loosest);
  Value combine(const Token& symbol, const Arg& left);
  Arg unary();
  Value primary();
  bool names_memory(size_t at) const;
  Value builtin_axis();
  Value named_value();
  Value call();
  Value function(const Token& name, Op op);
  Value tile_function(const Token& name);
  Value atomic_call(const Token& name, AtomicOp op);
  /// Nothing, if the name is that of no wave operation.
  std::optional<Value> wave_call(const Token& name);
  std::vector<Value> philox_call(const Token& name, size_t count);
  Value stochastic_call(const Token& name);
  Args arguments(const Token& name, size_t least, size_t most);
  /// Reads what may follow an access: its order, its hints and its guard.
  std::optional<Arg> qualifiers(Subscripted& element);
  std::vector<Value> several_values(size_t count);
  std::vector<Value> load_call(const Token& name, size_t count);
  std::vector<Value> matrix_call(MatrixOp op);

  Array array_primary();
  Array array();
  std::vector<Index> subscripts();
  Subscripted subscripted();

  const ParseOptions& options_;
  Builder builder_;
  std::vector<Symbol> symbols_;
  std::unordered_map<std::string_view, size_t> innermost_;
  size_t scope_start_ = 0;
  std::deque<Var> variables_;
  std::vector<std::pair<Array, size_t>> orderings_;  // a tensor, and where its `ordered_with` list begins
  uint32_t depth_ = 0;
};

}  // namespace heddle::text
