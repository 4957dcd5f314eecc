// Each reader of outside input, as a function of bytes. libFuzzer and the tests both call these.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "heddle/error.hpp"

namespace heddle::test {

using Reader = void (*)(std::string_view bytes);

void read_text(std::string_view bytes);
void read_yaml(std::string_view bytes);
void read_kernel(std::string_view bytes);
void read_contract(std::string_view bytes);
void read_ptx(std::string_view bytes);
void read_npy(std::string_view bytes);
void read_code_object(std::string_view bytes);

/// Gives the message with which the reader refuses the bytes, or "" if it takes them. Any exception that
/// comes out of here is a bug.
inline std::string refusal(Reader reader, std::string_view bytes) {
  try {
    reader(bytes);
  } catch (const InternalError&) {
    throw;
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

/// Reads what Heddle itself wrote, so that even a refusal is a bug.
template <typename Read>
auto read_back(const std::string& written, Read read) {
  try {
    return read(written);
  } catch (const Error& error) {
    throw std::logic_error(std::string(error.what()) + ", in what Heddle wrote:\n" + written);
  }
}

}  // namespace heddle::test
