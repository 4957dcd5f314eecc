// The exceptions that Heddle throws. The library never prints and never exits.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace heddle {

/// A place in a kernel's source. Lines and columns count from 1; 0 means unknown.
struct Location {
  std::string file;
  uint32_t line = 0;
  uint32_t column = 0;
};

/// Something is wrong with the input: a kernel, a file or a launch.
/// what() is "FILE:LINE:COLUMN: message", less the parts that are unknown.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message) : Error({}, message) {}
  Error(Location location, std::string message);

  const Location& location() const { return location_; }
  const std::string& message() const { return message_; }

 private:
  Location location_;
  std::string message_;
};

/// A running kernel did what it must not: raced, left an extent, trapped, or passed the step limit.
class Fault : public Error {
 public:
  using Error::Error;
};

/// A bug in Heddle.
class InternalError : public Error {
 public:
  using Error::Error;
};

}  // namespace heddle
