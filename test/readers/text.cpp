#include "heddle/text.hpp"

#include "heddle/verify.hpp"
#include "readers.hpp"

namespace heddle::test {

void read_text(std::string_view bytes) {
  const std::vector<std::string> names = kernel_names(bytes);
  const Graph graph = parse(bytes, {.kernel = names.empty() ? "" : names.back()});
  verify(graph);
  read_back(to_text(graph), [](std::string_view text) { verify(parse(text)); });
}

}  // namespace heddle::test
