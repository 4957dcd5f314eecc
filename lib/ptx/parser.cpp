// A recursive-descent parser for PTX modules. Registers get their number when first used, so a declaration
// such as %r<1000000> costs nothing. A name that is not declared is taken for a label; it is looked for in
// each enclosing block as that block closes, and is an error if the function ends without it.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <map>
#include <memory>
#include <span>
#include <unordered_map>
#include <utility>

#include "ptx/syntax.hpp"
#include "ptx/tokens.hpp"

namespace heddle::ptx_syntax {
namespace {

using Kind = Operand::Kind;
using TokenKind = Token::Kind;

constexpr size_t kDeepestNesting = 200;
constexpr size_t kMostFunctions = 1 << 16;
constexpr size_t kMostInFunction = 1 << 20;  // statements, and registers
constexpr size_t kLongFunction = 1 << 16;
constexpr uint64_t kLargestVariable = uint64_t{1} << 40;

std::optional<StateSpace> space_named(std::string_view directive) {
  if (directive == ".param") return StateSpace::Param;
  if (directive == ".global") return StateSpace::Global;
  if (directive == ".shared") return StateSpace::Shared;
  if (directive == ".local") return StateSpace::Local;
  if (directive == ".const") return StateSpace::Const;
  return std::nullopt;
}

/// What comes between a declaration's state space and its names.
struct Shape {
  Type type = Type::B8;
  uint32_t width = 1;  // of a vector
  uint32_t alignment = 0;
};

struct Scope {
  struct Range {
    uint64_t count = 0;
    Type type = Type::B32;
  };
  struct LabelUse {
    std::string_view name;
    uint32_t index = 0;
    Place place;
  };
  std::unordered_map<std::string_view, Operand> names;
  std::unordered_map<std::string_view, Range> ranges;  // %r<10>, by "%r"
  std::unordered_map<std::string_view, Label> labels;
  std::vector<LabelUse> label_uses;
};

class Parser {
 public:
  Parser(std::string_view text, const std::string& file, Faults faults)
      : text_(text), tokens_(text, file), faults_(faults) {
    module_.file = file;
  }

  Module parse_module() {
    scopes_.emplace_back();
    header();
    while (!tokens_.at(TokenKind::End)) top_level();
    std::ranges::sort(module_.debug_names);
    return std::move(module_);
  }

 private:
  /// From a token to the last that was taken.
  Span since(const Token& first) const {
    const std::string_view last = tokens_.last().text;
    return {static_cast<size_t>(first.text.data() - text_.data()),
            static_cast<size_t>(last.data() - text_.data()) + last.size()};
  }

  void header() {
    tokens_.expect(".version");
    const Token version = tokens_.expect(TokenKind::Number, "a version");
    module_.version_span = since(version);
    const char* end = std::to_address(version.text.end());
    const char* point =
        std::from_chars(std::to_address(version.text.begin()), end, module_.major_version).ptr;
    if (point == end || *point != '.' || std::from_chars(point + 1, end, module_.minor_version).ptr != end) {
      tokens_.fail(version.place, "expected a version such as 7.0");
    }
    tokens_.expect(".target");
    do {
      const Token word = tokens_.expect(TokenKind::Word, "a target");
      if (!word.text.starts_with("sm_")) continue;
      module_.target = word.text;
      module_.target_span = since(word);
    } while (tokens_.accept(","));
    if (module_.target.empty()) tokens_.unexpected("a target such as sm_80");
    if (tokens_.accept(".address_size")) module_.address_bits = tokens_.count(64);
  }

  void top_level() {
    if (skip_annotation()) return;
    if (tokens_.accept(".alias")) return skip_past(";");
    const bool is_extern = tokens_.accept(".extern");
    while (tokens_.accept(".visible") || tokens_.accept(".weak") || tokens_.accept(".common")) continue;
    if (tokens_.at(".entry") || tokens_.at(".func")) return function();
    if (!space_named(tokens_.peek().text)) tokens_.unexpected("a kernel, a function or a variable");
    variables(is_extern);
  }

  /// Passes over a directive that does not change what the code does.
  bool skip_annotation() {
    if (!tokens_.at(TokenKind::Dotted)) return false;
    if (tokens_.accept(".loc")) {
      source_line();
    } else if (tokens_.accept(".file")) {
      source_file();
    } else if (tokens_.accept(".section")) {
      while (!tokens_.at("}") && !tokens_.at(TokenKind::End)) {
        const Token token = tokens_.next();
        if (token.kind == TokenKind::Word) module_.debug_names.emplace_back(token.text);
      }
      tokens_.expect("}");
    } else if (tokens_.accept(".pragma")) {
      skip_past(";");
    } else {
      return false;
    }
    return true;
  }

  void source_line() {
    const uint32_t line = tokens_.last().place.line;
    const auto number = [&] { return static_cast<uint32_t>(tokens_.count()); };
    const auto position = [&] { return std::array{number(), number(), number()}; };
    const auto own = position();
    const auto index = static_cast<uint32_t>(module_.source_lines.size());
    SourceLine source{line, own[0], own[1], own[2]};
    const bool has_more = tokens_.at(",");
    while (has_more && !tokens_.at(TokenKind::End) && tokens_.peek().place.line == line) {
      if (tokens_.next().text != "inlined_at") continue;
      const auto caller = latest_at_.find(position());
      if (caller != latest_at_.end() && caller->second < index) source.inlined_at = caller->second;
    }
    latest_at_[own] = index;
    module_.source_lines.push_back(source);
  }

  void source_file() {
    SourceFile file{static_cast<uint32_t>(tokens_.count())};
    const std::string_view quoted = tokens_.expect(TokenKind::String, "a file's name").text;
    for (size_t i = 1; i + 1 < quoted.size(); ++i) file.path += quoted[quoted[i] == '\\' ? ++i : i];
    while (tokens_.accept(",")) tokens_.count(UINT64_MAX);
    module_.source_files.push_back(std::move(file));
  }

  /// Runs `read`. If faults are recorded, gives the one that it throws, and goes back to where it began.
  template <class Read>
  std::optional<Error> attempt(Read read) {
    const Tokens start = tokens_;
    const size_t depth = scopes_.size(), lines = module_.source_lines.size();
    try {
      read();
      return std::nullopt;
    } catch (const Error& fault) {
      if (faults_ == Faults::Throw) throw;
      tokens_ = start;
      scopes_.resize(depth);
      module_.source_lines.resize(lines);
      return fault;
    }
  }

  void skip_past(std::string_view text) {
    while (!tokens_.at(text) && !tokens_.at(TokenKind::End)) tokens_.next();
    tokens_.expect(text);
  }

  // Declarations.

  uint32_t alignment() {
    const Place place = tokens_.peek().place;
    const uint32_t value = tokens_.count(1U << 20);
    if (!std::has_single_bit(value)) tokens_.fail(place, "an alignment must be a power of two");
    return value;
  }

  Shape shape() {
    Shape shape;
    if (tokens_.accept(".attribute")) skip_past(")");
    if (tokens_.accept(".align")) shape.alignment = alignment();
    shape.width = tokens_.accept(".v2") ? 2 : tokens_.accept(".v4") ? 4 : 1;
    const auto type =
        tokens_.at(TokenKind::Dotted) ? type_named(tokens_.peek().text.substr(1)) : std::nullopt;
    if (!type) tokens_.unexpected("a type");
    tokens_.next();
    shape.type = *type;
    if (tokens_.accept(".ptr")) {  // what follows is about the memory pointed to
      if (space_named(tokens_.peek().text)) tokens_.next();
      if (tokens_.accept(".align")) alignment();
    } else if (tokens_.accept(".align")) {
      shape.alignment = alignment();
    }
    return shape;
  }

  const Operand& declare(const Token& name, Operand meaning) {
    auto [entry, fresh] = scopes_.back().names.emplace(name.text, std::move(meaning));
    if (!fresh) tokens_.fail(name.place, fmt::format("'{}' is declared twice", name.text));
    return entry->second;
  }

  [[noreturn]] void fail_too_many(std::string_view what) const {
    tokens_.fail(tokens_.last().place, fmt::format("a function has at most {} {}", kMostInFunction, what));
  }

  /// An instruction or a name takes hundreds of bytes once it is parsed, so a long function's are counted
  /// first.
  void count_the_rest(bool among_registers) const {
    size_t statements = function_.body.size();
    size_t registers = function_.registers.size();
    size_t depth = scopes_.size() - 2;  // less the module's and the parameters'
    for (Tokens ahead = tokens_; depth > 0 && !ahead.at(TokenKind::End);) {
      const Token token = ahead.next();
      if (token.kind == TokenKind::Symbol) {
        const char symbol = token.text[0];
        depth += symbol == '{';
        depth -= symbol == '}';
        if (symbol != ';') continue;
        if (!std::exchange(among_registers, false) && ++statements > kMostInFunction)
          fail_too_many("statements");
      } else if (token.text == ".reg") {
        among_registers = true;
      } else if (among_registers && token.kind == TokenKind::Word && !ahead.at("<")) {
        if (++registers > kMostInFunction) fail_too_many("registers");
      }
    }
  }

  Operand new_register(std::string_view name, Type type) {
    if (function_.registers.size() == kMostInFunction) fail_too_many("registers");
    function_.registers.push_back({std::string(name), type});
    return {.kind = Kind::Register, .index = static_cast<uint32_t>(function_.registers.size() - 1)};
  }

  Operand one_register(const Token& name, const Shape& shape) {
    if (shape.width == 1) return declare(name, new_register(name.text, shape.type));
    Operand vector{.kind = Kind::Vector};
    for (uint32_t i = 0; i < shape.width; ++i) vector.elements.push_back(new_register(name.text, shape.type));
    return declare(name, vector);
  }

  void registers() {
    const Shape common = shape();
    do {
      const Token name = tokens_.expect(TokenKind::Word, "a register's name");
      if (common.width == 1 && tokens_.accept("<")) {
        scopes_.back().ranges[name.text] = {tokens_.count(), common.type};
        tokens_.expect(">");
      } else {
        const bool was_short = function_.registers.size() < kLongFunction;
        one_register(name, common);
        if (was_short && function_.registers.size() >= kLongFunction) count_the_rest(true);
      }
    } while (tokens_.accept(","));
    tokens_.expect(";");
  }

  void variables(bool is_extern) {
    const StateSpace space = space_named(tokens_.next().text).value_or(StateSpace::Global);
    // Textures and surfaces are left undeclared, which makes a fault of each use.
    if (tokens_.at(".texref") || tokens_.at(".surfref") || tokens_.at(".samplerref")) return skip_past(";");
    const Shape common = shape();
    do variable(space, common, is_extern);
    while (tokens_.accept(","));
    tokens_.expect(";");
  }

  Operand variable(StateSpace space, const Shape& shape, bool is_extern) {
    const Token name = tokens_.expect(TokenKind::Word, "a name");
    const uint32_t element_bytes = bits_of(shape.type) / 8;
    if (element_bytes == 0)
      tokens_.fail(name.place, fmt::format("memory cannot hold a .{}", name_of(shape.type)));
    std::vector<uint64_t> extents;
    while (tokens_.accept("[")) {
      extents.push_back(extents.empty() && tokens_.at("]") ? 0 : tokens_.count(kLargestVariable));
      tokens_.expect("]");
    }
    const bool is_array = !extents.empty();
    if (shape.width > 1) extents.push_back(shape.width);
    // sizes[i] counts the elements inside i pairs of braces.
    std::vector<uint64_t> sizes(extents.size() + 1, 1);
    for (size_t i = extents.size(); i-- > 0;) {
      if (extents.size() > kDeepestNesting ||
          (extents[i] != 0 && sizes[i + 1] > kLargestVariable / extents[i])) {
        tokens_.fail(name.place, fmt::format("'{}' is too large", name.text));
      }
      sizes[i] = sizes[i + 1] * extents[i];
    }
    const auto index = static_cast<uint32_t>(module_.variables.size());
    Variable made{std::string(name.text), space, shape.type,
                  std::max(shape.alignment, element_bytes * shape.width)};
    made.is_extern = is_extern;
    made.place = name.place;
    made.is_array = is_array;
    made.in_function = scopes_.size() > 1;
    Operand meaning = declare(name, {.kind = Kind::Variable, .index = index});
    if (tokens_.accept("=")) {
      uint64_t given = 0;
      made.has_unread_initialiser = attempt([&] { given = initialiser(made, sizes, 0); }).has_value();
      while (made.has_unread_initialiser && !tokens_.at(";") && !tokens_.at(TokenKind::End)) tokens_.next();
      if (sizes[0] == 0) sizes[0] = given;
      if (sizes[0] > kLargestVariable) tokens_.fail(name.place, fmt::format("'{}' is too large", name.text));
    }
    made.bytes = sizes[0] * element_bytes;
    module_.variables.push_back(std::move(made));
    return meaning;
  }

  /// Gives the number of elements that the list covers.
  uint64_t initialiser(Variable& variable, std::span<const uint64_t> sizes, uint64_t first) {
    if (sizes.size() == 1) {
      const bool generic = tokens_.accept("generic");
      if (generic) tokens_.expect("(");
      Operand value = simple_operand();
      if (generic) tokens_.expect(")");
      value.generic = generic;
      value.value += offset();
      if (value.kind == Kind::Label) tokens_.fail(value.place, "this name is not declared");
      variable.initialiser.push_back({first, std::move(value)});
      return 1;
    }
    tokens_.expect("{");
    uint64_t done = 0;
    do {
      if (sizes[1] == 0 || done >= (sizes[0] != 0 ? sizes[0] : kLargestVariable)) {
        tokens_.fail(tokens_.peek().place, fmt::format("too many values for '{}'", variable.name));
      }
      initialiser(variable, sizes.subspan(1), first + done);
      done += sizes[1];
    } while (tokens_.accept(","));
    tokens_.expect("}");
    return done;
  }

  // Functions.

  std::vector<Operand> parameters() {
    std::vector<Operand> list;
    if (!tokens_.accept("(") || tokens_.accept(")")) return list;
    do {
      if (!function_.is_kernel && tokens_.accept(".reg")) {
        const Shape declared = shape();
        list.push_back(one_register(tokens_.expect(TokenKind::Word, "a name"), declared));
      } else {
        tokens_.expect(".param");
        const Token first = tokens_.peek();
        const Shape declared = shape();
        const Span spelling = since(first);
        list.push_back(variable(StateSpace::Param, declared, false));
        if (function_.is_kernel) module_.variables.back().spelling = spelling.in(text_);
      }
    } while (tokens_.accept(","));
    tokens_.expect(")");
    return list;
  }

  void tuning_directives() {
    constexpr std::string_view kKnown[] = {".maxntid",         ".reqntid",           ".minnctapersm",
                                           ".maxnctapersm",    ".maxnreg",           ".noreturn",
                                           ".explicitcluster", ".reqnctapercluster", ".maxclusterrank"};
    while (tokens_.at(TokenKind::Dotted)) {
      const Token first = tokens_.peek();
      if (skip_annotation()) {
        if (first.text == ".pragma") function_.directives.emplace_back(since(first).in(text_));
        continue;
      }
      if (std::ranges::count(kKnown, tokens_.peek().text) == 0) tokens_.unexpected("'{' or ';'");
      const std::string_view directive = tokens_.next().text;
      std::array<uint32_t, 3> values{1, 1, 1};
      for (size_t i = 0; i < 3 && (i == 0 ? tokens_.at(TokenKind::Number) : tokens_.accept(",")); ++i) {
        values[i] = tokens_.count();
      }
      if (directive == ".maxntid") function_.most_threads = values;
      if (directive == ".reqntid") function_.required_threads = values;
      function_.directives.emplace_back(since(first).in(text_));
    }
  }

  void function() {
    const Token first = tokens_.next();
    function_ = {.is_kernel = first.text == ".entry"};
    scopes_.emplace_back();
    if (tokens_.accept(".attribute")) skip_past(")");
    while (tokens_.accept(")")) continue;
    if (!function_.is_kernel) function_.results = parameters();
    const Token name = tokens_.expect(TokenKind::Word, "a name");
    function_.name = name.text;
    function_.place = name.place;
    const Operand fresh{.kind = Kind::Function, .index = static_cast<uint32_t>(module_.functions.size())};
    const Operand known = scopes_.front().names.emplace(name.text, fresh).first->second;
    if (known.kind == Kind::Function && known.index == fresh.index) module_.functions.emplace_back();
    if (module_.functions.size() > kMostFunctions)
      tokens_.fail(name.place, fmt::format("a module has at most {} functions", kMostFunctions));
    function_.fault = attempt([&] { definition(); });
    if (function_.fault) skip_definition(*function_.fault);
    function_.span = since(first);
    if (!module_.source_lines.empty()) module_.source_lines.push_back({tokens_.last().place.line + 1});
    if (known.kind != Kind::Function || (function_.has_body && module_.functions[known.index].has_body)) {
      tokens_.fail(name.place, fmt::format("'{}' is declared twice", name.text));
    }
    scopes_.pop_back();
    if (!module_.functions[known.index].has_body) module_.functions[known.index] = std::move(function_);
    function_ = {};
  }

  /// What follows a function's name.
  void definition() {
    function_.parameters = parameters();
    tuning_directives();
    function_.has_body = !tokens_.accept(";");
    if (function_.has_body) block();
    for (const Scope::LabelUse& use : scopes_.back().label_uses) {
      tokens_.fail(use.place, fmt::format("'{}' is not declared", use.name));
    }
  }

  void skip_definition(const Error& fault) {
    while (!tokens_.at("{") && !tokens_.at(";") && !tokens_.at(TokenKind::End)) {
      if (!skip_annotation()) tokens_.next();
    }
    function_.has_body = !tokens_.accept(";");
    if (function_.has_body && !tokens_.skip_braces()) throw Error(fault);
  }

  void block() {
    if (scopes_.size() > kDeepestNesting) {
      tokens_.fail(tokens_.peek().place, fmt::format("blocks nest more than {} deep", kDeepestNesting));
    }
    tokens_.expect("{");
    scopes_.emplace_back();
    while (!tokens_.accept("}")) statement();
    const Scope closed = std::move(scopes_.back());
    scopes_.pop_back();
    for (const Scope::LabelUse& use : closed.label_uses) {
      if (auto found = closed.labels.find(use.name); found != closed.labels.end()) {
        function_.labels[use.index] = found->second;
      } else {
        scopes_.back().label_uses.push_back(use);
      }
    }
  }

  /// The graph cannot mark one loop, so a "nounroll" stands for the whole function.
  void pragma() {
    const Token first = tokens_.peek();
    skip_annotation();
    constexpr std::string_view kRolled = ".pragma \"nounroll\";";
    if (since(first).in(text_) == kRolled && std::ranges::count(function_.directives, kRolled) == 0)
      function_.directives.emplace_back(kRolled);
  }

  void statement() {
    if (tokens_.at("{")) return block();
    if (tokens_.at(".pragma")) return pragma();
    if (tokens_.accept(";") || skip_annotation()) return;
    if (tokens_.accept(".reg")) return registers();
    const bool is_extern = tokens_.accept(".extern");
    if (space_named(tokens_.peek().text)) return variables(is_extern);
    if (is_extern) tokens_.unexpected("a state space");

    Instruction instruction{.place = tokens_.peek().place};
    if (tokens_.accept("@")) instruction.guard = simple_operand();
    const Token word = tokens_.expect(TokenKind::Word, "an instruction");
    if (!instruction.guard && tokens_.accept(":")) return label(word);
    instruction.opcode = word.text;
    while (tokens_.at(TokenKind::Dotted)) instruction.modifiers.emplace_back(tokens_.next().text.substr(1));
    if (!tokens_.at(";")) {
      do instruction.operands.push_back(operand());
      while (tokens_.accept(","));
    }
    tokens_.expect(";");
    function_.body.push_back(std::move(instruction));
    if (function_.body.size() == kLongFunction) count_the_rest(false);
  }

  void label(const Token& name) {
    Label made{static_cast<uint32_t>(function_.body.size())};
    if (tokens_.accept(".branchtargets")) {
      do made.targets.push_back(use_label(tokens_.expect(TokenKind::Word, "a label")).index);
      while (tokens_.accept(","));
      tokens_.expect(";");
    } else if (tokens_.accept(".callprototype") || tokens_.accept(".calltargets")) {
      skip_past(";");
    }
    if (!scopes_.back().labels.emplace(name.text, std::move(made)).second) {
      tokens_.fail(name.place, fmt::format("the label '{}' is defined twice", name.text));
    }
  }

  // Operands.

  Operand use_label(const Token& name) {
    const auto index = static_cast<uint32_t>(function_.labels.size());
    function_.labels.emplace_back();
    scopes_.back().label_uses.push_back({name.text, index, name.place});
    return {.kind = Kind::Label, .index = index};
  }

  /// The type of a name such as %r12 that a range of this scope declares.
  static std::optional<Type> type_in_range(const Scope& scope, std::string_view name) {
    for (size_t split = name.find_last_not_of("0123456789") + 1; split < name.size(); ++split) {
      const auto range = scope.ranges.find(name.substr(0, split));
      uint64_t number = UINT64_MAX;
      std::from_chars(name.data() + split, name.data() + name.size(), number);
      if (range != scope.ranges.end() && number < range->second.count) return range->second.type;
    }
    return std::nullopt;
  }

  Operand look_up(const Token& name) {
    if (name.text == "_") return {.kind = Kind::Sink};
    if (name.text == "WARP_SZ") return {.kind = Kind::Integer, .value = 32};
    for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
      if (auto found = scope->names.find(name.text); found != scope->names.end()) return found->second;
      if (auto type = type_in_range(*scope, name.text)) {
        return scope->names[name.text] = new_register(name.text, *type);
      }
    }
    if (name.text.starts_with('%')) return {.kind = Kind::Special, .name = std::string(name.text)};
    return use_label(name);
  }

  Operand component(const Operand& vector) {
    const std::string_view text = tokens_.peek().text;
    const size_t at = text.size() == 2 ? std::string_view("xyzwrgba").find(text[1]) : std::string_view::npos;
    if (at == std::string_view::npos || at % 4 >= vector.elements.size()) tokens_.unexpected("a component");
    tokens_.next();
    return vector.elements[at % 4];
  }

  /// A literal or a name.
  Operand simple_operand() {
    if (tokens_.at(TokenKind::Number) || tokens_.at("-") || tokens_.at("~")) return tokens_.number();
    const bool negated = tokens_.accept("!");
    const Token name = tokens_.expect(TokenKind::Word, "an operand");
    Operand result = look_up(name);
    if (tokens_.at(TokenKind::Dotted) && result.kind == Kind::Special) result.name += tokens_.next().text;
    if (tokens_.at(TokenKind::Dotted) && result.kind == Kind::Vector) result = component(result);
    if (result.kind == Kind::Variable && result.index < module_.variables.size() && tokens_.accept("[")) {
      result.value = tokens_.count() * bits_of(module_.variables[result.index].type) / 8;
      tokens_.expect("]");
    }
    result.negated = negated;
    result.place = name.place;
    return result;
  }

  uint64_t offset() {
    uint64_t sum = 0;
    while (tokens_.accept("+") || tokens_.at("-")) {
      const Operand term = tokens_.number();
      if (term.kind != Kind::Integer) tokens_.fail(term.place, "an offset must be an integer");
      sum += term.value;
    }
    return sum;
  }

  Operand group(Kind kind, std::string_view close) {
    Operand result{.kind = kind, .place = tokens_.next().place};
    if (tokens_.accept(close)) return result;
    do result.elements.push_back(simple_operand());
    while (tokens_.accept(","));
    tokens_.expect(close);
    return result;
  }

  Operand address() {
    Operand result{.kind = Kind::Address, .place = tokens_.next().place};
    result.elements.push_back(simple_operand());
    result.value = offset();
    while (tokens_.accept(",")) {
      result.elements.push_back(tokens_.at("{") ? group(Kind::Vector, "}") : simple_operand());
    }
    tokens_.expect("]");
    return result;
  }

  Operand operand() {
    if (tokens_.at("[")) return address();
    if (tokens_.at("(")) return group(Kind::List, ")");
    Operand first = tokens_.at("{") ? group(Kind::Vector, "}") : simple_operand();
    if (first.kind == Kind::Variable || first.kind == Kind::Integer) first.value += offset();
    if (!tokens_.accept("|")) return first;
    Operand pair{.kind = Kind::Pair, .place = first.place};
    pair.elements.push_back(std::move(first));
    pair.elements.push_back(simple_operand());
    return pair;
  }

  std::string_view text_;
  Tokens tokens_;
  Faults faults_;
  Module module_;
  std::map<std::array<uint32_t, 3>, uint32_t> latest_at_;  // the last `.loc` of each file, line and column
  Function function_;                                      // the one being parsed
  std::vector<Scope> scopes_;
};

}  // namespace

Module parse(std::string_view text, const std::string& file, Faults faults) {
  return Parser(text, file, faults).parse_module();
}

}  // namespace heddle::ptx_syntax
