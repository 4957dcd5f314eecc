// libFuzzer's entry points, compiled once for each reader.
#include <csignal>
#include <cstddef>
#include <cstdint>

#include "readers.hpp"

extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*arguments*/) {
  // At SIGUSR1 libFuzzer finishes its input and ends well. So `ulimit -t` can set the length of a run.
  std::signal(SIGXCPU, [](int) { std::raise(SIGUSR1); });
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  heddle::test::refusal(heddle::test::HEDDLE_READER, {reinterpret_cast<const char*>(data), size});
  return 0;
}
