#include "heddle/serialize.hpp"
#include "readers.hpp"

namespace heddle::test {

void read_yaml(std::string_view bytes) {
  const std::string written = to_yaml(from_yaml(bytes));
  if (read_back(written, [](std::string_view text) { return to_yaml(from_yaml(text)); }) != written) {
    throw std::logic_error("this changes when it is read and written again:\n" + written);
  }
}

}  // namespace heddle::test
