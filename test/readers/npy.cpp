#include "runtime/npy.hpp"

#include "readers.hpp"

namespace heddle::test {

void read_npy(std::string_view bytes) {
  const std::string written = runtime::to_npy(runtime::from_npy(bytes, ""));
  if (read_back(written, [](std::string_view npy) { return to_npy(runtime::from_npy(npy, "")); }) !=
      written) {
    throw std::logic_error("the array changes when it is written and read again");
  }
}

}  // namespace heddle::test
