#include "serialize/tree.hpp"

#include <fmt/format.h>
#include <yaml-cpp/emitter.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/mark.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <array>
#include <optional>
#include <sstream>
#include <utility>

#include "heddle/error.hpp"

namespace heddle::yaml {
namespace {

constexpr size_t kMaxDepth = 16;

Location location_of(const std::string& file, const YAML::Mark& mark) {
  return {file, static_cast<uint32_t>(std::max(mark.line, 0) + 1),
          static_cast<uint32_t>(std::max(mark.column, 0) + 1)};
}

class TreeBuilder : public YAML::EventHandler {
 public:
  explicit TreeBuilder(const std::string& file) : file_(file) {}
  Tree take() { return std::move(root_); }

  void OnDocumentStart(const YAML::Mark& mark) override {
    if (std::exchange(started_, true)) fail(mark, "there is a second document");
  }
  void OnDocumentEnd() override {}
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t) override { fail(mark, "Heddle reads no YAML alias"); }
  void OnNull(const YAML::Mark& mark, YAML::anchor_t) override { finish(make(Tree::Kind::Null, mark)); }
  void OnScalar(const YAML::Mark& mark, const std::string&, YAML::anchor_t,
                const std::string& value) override {
    Tree scalar = make(Tree::Kind::Scalar, mark);
    scalar.text = value;
    finish(std::move(scalar));
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t,
                       YAML::EmitterStyle::value) override {
    open(Tree::Kind::List, mark);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t,
                  YAML::EmitterStyle::value) override {
    open(Tree::Kind::Map, mark);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  struct Open {
    Tree tree;
    std::optional<Tree> key;  // that waits for its value
  };

  [[noreturn]] void fail(const YAML::Mark& mark, const std::string& cause) const {
    throw Error(location_of(file_, mark), cause);
  }
  static Tree make(Tree::Kind kind, const YAML::Mark& mark) {
    const Location at = location_of({}, mark);
    return {.kind = kind, .line = at.line, .column = at.column};
  }
  void open(Tree::Kind kind, const YAML::Mark& mark) {
    if (open_.size() == kMaxDepth)
      fail(mark, fmt::format("lists and maps nest more than {} deep", kMaxDepth));
    open_.push_back({make(kind, mark)});
  }
  void close() {
    Tree tree = std::move(open_.back().tree);
    open_.pop_back();
    finish(std::move(tree));
  }
  void finish(Tree tree) {
    if (open_.empty()) {
      root_ = std::move(tree);
      return;
    }
    auto& [parent, key] = open_.back();
    if (parent.kind == Tree::Kind::List) {
      parent.items.push_back(std::move(tree));
    } else if (key) {
      // An entry is reported at its key: a missing value has no place of its own.
      tree.line = key->line;
      tree.column = key->column;
      parent.add(std::move(key->text), std::move(tree));
      key.reset();
    } else if (tree.kind == Tree::Kind::Scalar) {
      key = std::move(tree);
    } else {
      throw Error({file_, tree.line, tree.column}, "a key must be a name");
    }
  }

  const std::string& file_;
  bool started_ = false;
  std::vector<Open> open_;
  Tree root_;
};

/// Whether another reader of YAML might take the bare text for a number, a date or a truth.
bool looks_typed(std::string text) {
  constexpr std::array<std::string_view, 7> kWords{"true", "false", "null", "yes", "no", "on", "off"};
  if (text.find_first_of("0123456789+-.=<") == 0) return true;
  for (char& c : text) c |= 'a' - 'A';
  return std::ranges::count(kWords, text) != 0;
}

void emit(YAML::Emitter& out, const Tree& tree, int depth) {
  if (tree.kind == Tree::Kind::Scalar) {
    if (tree.is_string && looks_typed(tree.text)) out << YAML::DoubleQuoted;
    out << tree.text;
    return;
  }
  const bool is_map = tree.kind == Tree::Kind::Map;
  const bool holds_maps = !tree.items.empty() && tree.items[0].kind == Tree::Kind::Map;
  out << (depth == 0 || (depth == 1 && holds_maps) ? YAML::Block : YAML::Flow);
  out << (is_map ? YAML::BeginMap : YAML::BeginSeq);
  for (const Tree& item : tree.items) {
    if (is_map) out << YAML::Key << item.key << YAML::Value;
    emit(out, item, item.is_section ? 0 : depth + 1);
  }
  out << (is_map ? YAML::EndMap : YAML::EndSeq);
}

}  // namespace

Tree parse_tree(std::string_view text, const std::string& file) {
  if (text.size() > kMaxBytes)
    throw Error({file, 1, 1}, fmt::format("the text is larger than the limit of {} MiB", kMaxBytes >> 20));
  TreeBuilder builder(file);
  try {
    std::istringstream stream{std::string(text)};
    YAML::Parser parser(stream);
    if (parser.HandleNextDocument(builder)) parser.HandleNextDocument(builder);
  } catch (const YAML::Exception& error) {
    throw Error(location_of(file, error.mark), "not YAML: " + error.msg);
  }
  return builder.take();
}

std::string emit_tree(const Tree& root) {
  YAML::Emitter out;
  emit(out, root, 0);
  if (!out.good()) throw InternalError("cannot write YAML: " + out.GetLastError());
  return std::string(out.c_str(), out.size()) + '\n';
}

}  // namespace heddle::yaml
