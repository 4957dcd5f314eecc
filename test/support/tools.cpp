#include "support/tools.hpp"

#include <fmt/format.h>
#include <sys/wait.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <stdexcept>

#include "support/catch.hpp"

namespace heddle::test {
namespace {

std::string tool(const char* variable, const char* usual_folder, std::string_view name) {
  const char* folder = std::getenv(variable);
  std::string path = fmt::format("{}/{}", folder ? folder : usual_folder, name);
  if (std::filesystem::exists(path)) return path;
  if (std::getenv("CI")) FAIL(path << " is missing, and CI needs it");
  fmt::print("SKIPPED: \"{}\" needs {}\n", Catch::getResultCapture().getCurrentTestName(), path);
  return "";
}

}  // namespace

std::filesystem::path source_path(std::string_view relative) {
  return std::filesystem::path(HEDDLE_SOURCE_DIR) / relative;
}

std::string read_file(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error(fmt::format("cannot read {}", path.string()));
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return bytes.str();
}

void write_file(const std::filesystem::path& path, std::string_view bytes) {
  std::ofstream file(path, std::ios::binary);
  if (!(file << bytes)) throw std::runtime_error(fmt::format("cannot write {}", path.string()));
}

Finished shell(const std::string& command) {
  FILE* pipe = popen(fmt::format("({}) 2>&1", command).c_str(), "r");
  if (!pipe) throw std::runtime_error(fmt::format("cannot start {}", command));
  Finished finished;
  std::array<char, 4096> chunk{};
  while (size_t count = fread(chunk.data(), 1, chunk.size(), pipe))
    finished.output.append(chunk.data(), count);
  int status = pclose(pipe);
  finished.status = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  return finished;
}

std::string llvm_tool(std::string_view name) { return tool("LLVM_BIN", "/usr/lib/llvm-22/bin", name); }
std::string cuda_tool(std::string_view name) { return tool("CUDA_BIN", "/usr/local/cuda/bin", name); }

}  // namespace heddle::test
