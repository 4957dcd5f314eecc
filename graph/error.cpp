#include <fmt/format.h>

#include <heddle/error.hpp>

namespace heddle {
namespace {

std::string with_place(const Location& at, const std::string& message) {
  if (at.line == 0) return at.file.empty() ? message : fmt::format("{}: {}", at.file, message);
  return fmt::format("{}:{}:{}: {}", at.file.empty() ? "<kernel>" : at.file, at.line,
                     at.column ? at.column : 1, message);
}

}  // namespace

Error::Error(Location location, std::string message)
    : std::runtime_error(with_place(location, message)),
      location_(std::move(location)),
      message_(std::move(message)) {}

}  // namespace heddle
