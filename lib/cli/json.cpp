#include "cli/json.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

namespace heddle::cli {
namespace {

/// The bytes of the well-formed UTF-8 character that begins the text, or 0.
size_t character_length(std::string_view text) {
  const auto byte = [&](size_t i) { return static_cast<unsigned char>(text[i]); };
  const size_t length = std::countl_one(byte(0));
  if (length == 0) return 1;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  uint32_t code = byte(0) & (0x7F >> length);
  for (size_t i = 1; i < length; ++i) {
    if (byte(i) >> 6 != 2) return 0;
    code = code << 6 | (byte(i) & 0x3F);
  }
  const uint32_t least = length == 2 ? 0x80 : length == 3 ? 0x800 : 0x10000;
  const bool is_surrogate = code >= 0xD800 && code < 0xE000;
  return code >= least && code <= 0x10FFFF && !is_surrogate ? length : 0;
}

}  // namespace

// Messages quote files, and files may hold any bytes.
Json::Json(std::string_view text) : text_("\"") {
  while (!text.empty()) {
    const size_t length = character_length(text);
    const char first = text.front();
    if (length == 0) {
      text_ += "\\ufffd";
    } else if (static_cast<unsigned char>(first) < ' ') {
      text_ += fmt::format("\\u{:04x}", static_cast<int>(first));
    } else {
      if (first == '"' || first == '\\') text_ += '\\';
      text_ += text.substr(0, length);
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  text_ += '"';
}

Json::Json(double number) : text_(std::isfinite(number) ? fmt::format("{}", number) : "null") {}

Json& Json::set(std::string_view key, const Json& value) {
  append(fmt::format("{}: {}", Json(key).text_, value.text_));
  return *this;
}

void Json::append(std::string_view item) {
  if (text_.size() > 2) text_.insert(text_.size() - 1, ", ");
  text_.insert(text_.size() - 1, item);
}

}  // namespace heddle::cli
