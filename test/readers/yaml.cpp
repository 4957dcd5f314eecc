#include "heddle/serialize.hpp"
#include "readers.hpp"

namespace heddle::test {

void read_yaml(std::string_view bytes) {
  // No changed graph would get past its checksum.
  std::string text(bytes);
  if (const size_t checksum = text.find("checksum:"); checksum != std::string::npos) text[checksum] = '#';
  const std::string written = to_yaml(from_yaml(text));
  if (read_back(written, [](std::string_view again) { return to_yaml(from_yaml(again)); }) != written) {
    throw std::logic_error("this changes when it is read and written again:\n" + written);
  }
}

}  // namespace heddle::test
