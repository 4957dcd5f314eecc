#include "contract/cpp_text.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "builder/names.hpp"

namespace heddle::cpp {
namespace {

/// FNV-1a.
std::string hash_of(std::string_view text) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const unsigned char c : text) hash = (hash ^ c) * 0x100000001B3;
  return fmt::format("{:016x}", hash);
}

}  // namespace

std::string_view body_of(std::string_view source) {
  const size_t begin = source.find('\n', source.find("\nnamespace heddle::") + 1) + 1;
  return source.substr(begin, source.rfind("}  // namespace") - begin);
}

SharedPart::SharedPart(std::string_view stem, std::initializer_list<std::string_view> pieces) {
  const std::string body = fmt::to_string(fmt::join(pieces, ""));
  space = fmt::format("heddle_{}_{}", stem, hash_of(body));
  text = fmt::format(
      "// This part is the same for every kernel, and named after its text.\n"
      "#ifndef HEDDLE_HAS_{0}\n#define HEDDLE_HAS_{0}\nnamespace {0} {{\n{1}}}  // namespace {0}\n#endif\n",
      space, body);
}

std::string in_namespace(std::string_view name, std::string_view body) {
  return fmt::format(
      "namespace {0} {{\ninline namespace v{1} {{\n\n{2}\n}}  // namespace v{1}\n}}  // namespace {0}\n",
      name, hash_of(body), body);
}

std::string identifier(std::string_view name) {
  std::string legal(name);
  std::ranges::replace_if(legal, std::not_fn(builder::continues_name), '_');
  return builder::is_identifier(legal) ? legal : "k" + legal;
}

std::string name_of_parameter(std::string_view name, size_t position) {
  // With an underscore more, these could be macros: `__LINE_`, or the include guard `CUDA_H`.
  const bool has_lower_case = std::ranges::any_of(name, [](char c) { return c >= 'a' && c <= 'z'; });
  const bool may_be_macro = name.starts_with('_') || (!has_lower_case && name.find('_') != name.npos);
  return builder::is_identifier(name) && !may_be_macro ? fmt::format("{}_", name)
                                                       : fmt::format("arg{}", position);
}

std::string quoted(std::string_view bytes) {
  std::string text = "\"";
  for (const char c : bytes) {
    if (c == '\n' || c == '\t') {
      text += c == '\n' ? "\\n" : "\\t";
    } else if (c < ' ' || c > '~' || c == '"' || c == '\\' || c == '?') {
      text += fmt::format("\\{:03o}", static_cast<uint8_t>(c));
    } else {
      text += c;
    }
  }
  return text + '"';
}

std::string type_of(Type type) {
  switch (type) {
    case Type::Bool: return "bool";
    case Type::F16: return "F16";
    case Type::BF16: return "BF16";
    case Type::F32: return "float";
    case Type::F64: return "double";
    default: return fmt::format("{}int{}_t", is_signed(type) ? "" : "u", bits_of(type));
  }
}

}  // namespace heddle::cpp
