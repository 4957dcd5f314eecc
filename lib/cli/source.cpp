#include "cli/source.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "heddle/serialize.hpp"
#include "heddle/text.hpp"
#include "runtime/files.hpp"
#include "runtime/inputs.hpp"

namespace heddle::cli {

std::string_view without_mark(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  return text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
}

std::string_view take_line(std::string_view& text) {
  std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  if (line.ends_with('\r')) line.remove_suffix(1);
  return line;
}

namespace {

std::string_view first_word(std::string_view text) {
  while (!text.empty()) {
    std::string_view line = take_line(text);
    line.remove_prefix(std::min(line.find_first_not_of(" \t"), line.size()));
    if (!line.empty() && !line.starts_with('#')) return line.substr(0, line.find_first_of(" \t"));
  }
  return {};
}

Source::Kind kind_of(std::string_view path, std::string_view bytes) {
  using enum Source::Kind;
  if (path.ends_with(".hed")) return Text;
  if (path.ends_with(".yaml") || path.ends_with(".yml")) return Yaml;
  if (path.ends_with(".ptx")) return Ptx;
  if (path.ends_with(".hsaco") || path.ends_with(".co") || bytes.starts_with("\177ELF")) return CodeObject;
  const std::string_view word = first_word(without_mark(bytes));
  if (word.starts_with('/') || word == ".version") return Ptx;
  return word.ends_with(':') || word == "---" || word == "%YAML" ? Yaml : Text;
}

std::map<std::string, int64_t> defines_of(const Options& options) {
  std::map<std::string, int64_t> defines;
  for (const std::string& word : options.defines) {
    try {
      const auto [name, value] = runtime::split_assignment(word);
      defines[name] = runtime::parse_scalar(value, i64).as_integer();
    } catch (const Error& error) {
      throw UsageError(fmt::format("-D: {}", error.message()));
    }
  }
  return defines;
}

bool continues_character(char byte) { return (byte & 0xC0) == 0x80; }

}  // namespace

Source::Source(std::string path)
    : path_(std::move(path)),
      bytes_(runtime::read_file(path_, kMaxSourceBytes)),
      kind_(kind_of(path_, bytes_)) {}

ParseOptions Source::parse_options(const Options& options) const {
  return {path_, options.kernel, defines_of(options)};
}

Graph Source::graph(const Options& options) const {
  if (is_foreign()) {
    throw Error({path_},
                fmt::format("this is {}, which `heddle run` can run but nothing here can make a graph of",
                            kind_ == Kind::Ptx ? "PTX" : "a code object"));
  }
  if (kind_ == Kind::Text) return parse(bytes_, parse_options(options));
  if (!options.defines.empty()) throw UsageError("-D: a YAML graph has no compile-time integers");
  Graph graph = from_yaml(bytes_, path_);
  if (!options.kernel.empty() && options.kernel != graph.name) {
    throw Error({path_},
                fmt::format("there is no kernel '{}'; the file holds {}", options.kernel, graph.name));
  }
  return graph;
}

std::string Source::excerpt(const Location& at) const {
  constexpr size_t kContext = 100;
  if (at.file != path_ || at.line == 0 || kind_ == Kind::CodeObject) return {};
  std::string_view rest = without_mark(bytes_);
  for (uint32_t number = 1; number < at.line && !rest.empty(); ++number) take_line(rest);
  const std::string_view line = take_line(rest);
  if (line.empty()) return {};

  const size_t column = std::min<size_t>(std::max(at.column, 1U) - 1, line.size());
  const size_t begin = column > kContext ? column - kContext / 2 : 0;
  const size_t end = std::min(line.size(), column + kContext);
  std::string shown = begin > 0 ? "..." : "";
  std::string margin(shown.size(), ' ');
  for (size_t i = begin; i < end; ++i) {
    const bool is_control =
        line[i] != '\t' && (static_cast<unsigned char>(line[i]) < ' ' || line[i] == '\177');
    shown += is_control ? '?' : line[i];
    if (i < column && !continues_character(line[i])) margin += line[i] == '\t' ? '\t' : ' ';
  }
  return fmt::format("  {}{}\n  {}^\n", shown, end < line.size() ? "..." : "", margin);
}

}  // namespace heddle::cli
