// What every saved form begins with: its name and version, and a checksum of the rest.
#pragma once

#include <optional>

#include "serialize/tree.hpp"

namespace heddle::yaml {

struct Form {
  std::string_view key;  // whose value is the version
  std::string_view noun;
  uint32_t version = 1;      // that is written; all from 1 up to it are read
  bool is_editable = false;  // so it may lack a checksum
};

inline constexpr Form kGraph{"heddle", "a graph", 1, true};
inline constexpr Form kKernel{"heddle-kernel", "a compiled kernel", 1};
inline constexpr Form kContract{"heddle-contract", "a contract", 1};

/// Whether the text begins as this form does. That may be all that is right with it.
bool begins_as(const Form& form, std::string_view text);

std::string write_document(const Form& form, const Tree& body);

class Document {
 public:
  /// Throws for another form, and for a newer version.
  Document(const Form& form, std::string_view text, std::string file);

  /// All but the version and the checksum.
  const Tree& body() const { return body_; }
  /// Throws unless the body is what was written.
  void check_sum() const;

 private:
  [[noreturn]] void fail(const Tree& at, const std::string& cause) const;
  std::optional<Tree> take(std::string_view key);

  Form form_;
  std::string file_;
  Tree body_;
  std::optional<Tree> checksum_;
};

}  // namespace heddle::yaml
