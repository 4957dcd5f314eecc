// The checksum is a CRC-32 of the tree, and not of the text, so comments, line endings and layout are free.
#include "serialize/document.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/crc.hpp>

#include "heddle/error.hpp"

namespace heddle::yaml {
namespace {

void add_to(boost::crc_32_type& crc, const Tree& tree) {
  const char mark = tree.kind == Tree::Kind::Map      ? 'm'
                    : tree.kind == Tree::Kind::List   ? 'l'
                    : tree.kind == Tree::Kind::Scalar ? 's'
                                                      : 'n';
  const std::string head =
      fmt::format("{}{},{},{}:", mark, tree.key.size(), tree.text.size(), tree.items.size());
  for (const std::string* text : {&head, &tree.key, &tree.text})
    crc.process_bytes(text->data(), text->size());
  for (const Tree& item : tree.items) add_to(crc, item);
}

std::string checksum_of(const Tree& body) {
  boost::crc_32_type crc;
  add_to(crc, body);
  return fmt::format("crc32-{:08x}", crc.checksum());
}

}  // namespace

bool begins_as(const Form& form, std::string_view text) {
  return text.starts_with(fmt::format("{}:", form.key));
}

std::string write_document(const Form& form, const Tree& body) {
  const std::string text = emit_tree(body);
  // The sum is of what a reader will see: YAML cannot hold every name, such as a path that is not UTF-8.
  return fmt::format("{}: {}\nchecksum: {}\n{}", form.key, form.version, checksum_of(parse_tree(text, {})),
                     text);
}

Document::Document(const Form& form, std::string_view text, std::string file)
    : form_(form), file_(std::move(file)), body_(parse_tree(text, file_)) {
  const std::optional<Tree> version = take(form.key);
  if (!version) {
    for (const Form& other : {kGraph, kKernel, kContract}) {
      if (const auto found = take(other.key))
        fail(*found, fmt::format("this is {}, and not {}", other.noun, form.noun));
    }
    fail(body_, fmt::format("{} is a map that begins with '{}: {}'", form.noun, form.key, form.version));
  }
  checksum_ = take("checksum");
  for (uint32_t known = 1; known <= form.version; ++known) {
    if (version->text == std::to_string(known)) return;
  }
  fail(*version, fmt::format("this is {} in version {} of the format, and this Heddle reads up to version {}",
                             form.noun, version->text.empty() ? "?" : version->text, form.version));
}

void Document::check_sum() const {
  if (!checksum_ && !form_.is_editable) fail(body_, "the file is damaged: it has no checksum");
  if (!checksum_ || checksum_->text == checksum_of(body_)) return;
  fail(*checksum_, fmt::format("the file is damaged: it does not match its checksum{}",
                               form_.is_editable ? ". If you have edited it, remove this line" : ""));
}

void Document::fail(const Tree& at, const std::string& cause) const {
  throw Error({file_, at.line, at.column}, cause);
}

std::optional<Tree> Document::take(std::string_view key) {
  const auto found = std::ranges::find(body_.items, key, &Tree::key);
  if (found == body_.items.end()) return std::nullopt;
  Tree taken = std::move(*found);
  body_.items.erase(found);
  return taken;
}

}  // namespace heddle::yaml
