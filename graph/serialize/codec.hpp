// Values to and from a tree, as their `fields(io, value)` describe them. The reader and the writer of each
// saved form derive from these, and add overloads for what is their own.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>

#include "serialize/schema.hpp"
#include "serialize/tree.hpp"
#include "spelling.hpp"

namespace heddle::yaml {

template <class Number, class... Base>
std::optional<Number> parse_number(std::string_view text, Base... base) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base...);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

template <class... Kinds>
std::array<std::variant<Kinds...>, sizeof...(Kinds)> alternatives_of(const std::variant<Kinds...>&) {
  return {Kinds{}...};
}

inline Tree scalar(std::string_view text) { return {.kind = Tree::Kind::Scalar, .text = std::string(text)}; }

template <class Reader>
class Decoder {
 public:
  explicit Decoder(const std::string& file) : file_(file) {}

  /// The entries of a map. Each must be asked for.
  class Fields {
   public:
    Fields(Reader& reader, const Tree& tree) : reader_(reader), tree_(tree), asked_(tree.items.size()) {
      reader.expect(tree, Tree::Kind::Map, "a map");
    }

    const Tree* find(std::string_view key) {
      known_.push_back(key);
      const auto found = std::ranges::find(tree_.items, key, &Tree::key);
      if (found == tree_.items.end()) return nullptr;
      asked_[found - tree_.items.begin()] = true;
      return &*found;
    }
    const Tree& need(std::string_view key) {
      const Tree* found = find(key);
      if (found == nullptr) reader_.fail(tree_, "'{}' is missing", key);
      return *found;
    }
    void operator()(std::string_view key, auto& field) { reader_.decode(need(key), field); }
    template <class Field>
    void operator()(std::string_view key, Field& field, const Field& usual) {
      field = usual;
      if (const Tree* found = find(key)) reader_.decode(*found, field);
    }
    template <class Field>
    void operator()(std::string_view key, std::optional<Field>& field) {
      if (const Tree* found = find(key)) reader_.decode(*found, field.emplace());
    }
    void section(std::string_view key, auto& field) { (*this)(key, field); }
    void bytes(std::string_view key, std::string& field) {
      const Tree* found = find(key);
      if (found == nullptr) return;
      std::optional<std::string> decoded = from_hex(reader_.text_of(*found));
      if (!decoded) reader_.fail(*found, "'{}' must have two hexadecimal digits for each byte", key);
      field = std::move(*decoded);
    }
    void kind(auto& variant) {
      const auto alternatives = alternatives_of(variant);
      Names names;
      for (const auto& alternative : alternatives) names.push_back(kind_of(alternative));
      variant = alternatives[reader_.choose(need("kind"), names)];
    }
    void place(Place& at) {
      std::array<uint32_t, 3> numbers{};
      (*this)("place", numbers, {});
      at = {numbers[0], numbers[1], numbers[2]};
    }

    void finish() const {
      for (size_t i = 0; i < asked_.size(); ++i) {
        if (asked_[i]) continue;
        const Tree& entry = tree_.items[i];
        if (std::ranges::count(known_, entry.key) != 0) reader_.fail(entry, "'{}' is given twice", entry.key);
        reader_.fail(entry, "'{}' is not one of {}", entry.key, fmt::join(known_, ", "));
      }
    }

   private:
    Reader& reader_;
    const Tree& tree_;
    std::vector<bool> asked_;
    Names known_;
  };

  template <class... Arguments>
  [[noreturn]] void fail(const Tree& at, fmt::format_string<Arguments...> cause,
                         Arguments&&... arguments) const {
    throw Error({file_, at.line, at.column}, fmt::format(cause, std::forward<Arguments>(arguments)...));
  }
  /// Gives a place to the errors of the pool and of the walks.
  auto blaming(const Tree& at, auto action) const {
    try {
      return action();
    } catch (const Error& error) {
      if (error.location().line != 0) throw;
      fail(at, "{}", error.message());
    }
  }
  void expect(const Tree& tree, Tree::Kind kind, std::string_view what) const {
    if (tree.kind != kind)
      fail(tree, "{} must be {}", tree.key.empty() ? "this" : "'" + tree.key + "'", what);
  }
  const std::string& text_of(const Tree& tree) const {
    expect(tree, Tree::Kind::Scalar, "a name or a number");
    return tree.text;
  }
  size_t choose(const Tree& tree, const Names& names) const {
    const auto found = std::ranges::find(names, text_of(tree));
    if (found == names.end()) fail(tree, "'{}' is not one of {}", tree.text, fmt::join(names, ", "));
    return found - names.begin();
  }

  template <class Value>
  Value as(const Tree& tree) {
    Value value{};
    self().decode(tree, value);
    return value;
  }
  void decode(const Tree& tree, std::string& text) { text = text_of(tree); }
  void decode(const Tree& tree, bool& truth) { truth = choose(tree, {"false", "true"}) != 0; }
  void decode(const Tree& tree, Type& type) {
    const std::optional<Type> named = type_named(text_of(tree));
    if (!named) fail(tree, "'{}' is not a type", tree.text);
    type = *named;
  }
  void decode(const Tree& tree, Op& op) {
    const std::optional<Op> named = op_named(text_of(tree));
    if (!named) fail(tree, "'{}' is not an operation on expressions", tree.text);
    op = *named;
  }
  template <class Item>
  void decode(const Tree& tree, std::vector<Item>& items) {
    expect(tree, Tree::Kind::List, "a list");
    items.clear();
    for (const Tree& item : tree.items) items.push_back(as<Item>(item));
  }
  template <class Item, size_t Count>
  void decode(const Tree& tree, std::array<Item, Count>& items) {
    const auto list = as<std::vector<Item>>(tree);
    if (list.size() != Count) fail(tree, "'{}' must have {} items, not {}", tree.key, Count, list.size());
    std::ranges::copy(list, items.begin());
  }
  template <class Value>
  void decode(const Tree& tree, Value& value) {
    if constexpr (std::is_enum_v<Value>) {
      value = static_cast<Value>(choose(tree, names_of(value)));
    } else if constexpr (std::is_integral_v<Value>) {
      const std::optional<Value> number = parse_number<Value>(text_of(tree));
      if (!number) {
        fail(tree, "'{}' is not an integer from {} to {}", tree.text, std::numeric_limits<Value>::min(),
             std::numeric_limits<Value>::max());
      }
      value = *number;
    } else {
      Fields io(self(), tree);
      fields(io, value);
      io.finish();
    }
  }

  Scalar read_constant(Fields& io, Type type) const {
    if (const Tree* bits = io.find("bits")) {
      const std::string_view text = text_of(*bits);
      const auto number = text.starts_with("0x") ? parse_number<uint64_t>(text.substr(2), 16) : std::nullopt;
      if (!number || *number > mask_of(type))
        fail(*bits, "'{}' is not the bits of any {}", text, name_of(type));
      return {type, *number};
    }
    const Tree& text = io.need("value");
    const std::optional<Scalar> value = parse_scalar(type, text_of(text));
    if (!value) fail(text, "'{}' is not a value of {}", text.text, name_of(type));
    return *value;
  }

 private:
  Reader& self() { return static_cast<Reader&>(*this); }

  const std::string& file_;
};

template <class Writer>
class Encoder {
 public:
  struct Fields {
    Writer& writer;
    Tree tree{Tree::Kind::Map};

    void operator()(const char* key, const auto& field) { tree.add(key, writer.encode(field)); }
    template <class Field>
    void operator()(const char* key, const Field& field, const Field& usual) {
      if (field != usual) (*this)(key, field);
    }
    template <class Field>
    void operator()(const char* key, const std::optional<Field>& field) {
      if (field) (*this)(key, *field);
    }
    /// A part that is laid out as the whole document is.
    void section(const char* key, const auto& field) {
      (*this)(key, field);
      tree.items.back().is_section = true;
    }
    void constant(Scalar value) {
      const bool exact = parse_scalar(value.type, to_string(value)) == value;
      tree.add(exact ? "value" : "bits", scalar(exact ? to_string(value) : fmt::format("{:#x}", value.bits)));
    }
    void bytes(const char* key, const std::string& field) { (*this)(key, to_hex(field), std::string()); }
    void kind(const auto& variant) { tree.add("kind", scalar(kind_of(variant))); }
    void place(Place at) { (*this)("place", std::array{at.line, at.column, at.statement}, {}); }
  };

  Tree encode(const std::string& text) {
    return {.kind = Tree::Kind::Scalar, .text = text, .is_string = true};
  }
  Tree encode(Type type) { return scalar(name_of(type)); }
  Tree encode(Op op) { return scalar(name_of(op)); }
  template <class Value>
  Tree encode(const Value& value) {
    if constexpr (std::is_enum_v<Value>) {
      return scalar(names_of(value).at(static_cast<size_t>(value)));
    } else if constexpr (std::is_integral_v<Value>) {
      return scalar(fmt::format("{}", value));
    } else if constexpr (requires { value.begin(); }) {
      Tree list{Tree::Kind::List};
      for (const typename Value::value_type& item : value) list.items.push_back(self().encode(item));
      return list;
    } else {
      Fields io{self()};
      Value copy = value;
      fields(io, copy);
      return std::move(io.tree);
    }
  }

 private:
  Writer& self() { return static_cast<Writer&>(*this); }
};

}  // namespace heddle::yaml
