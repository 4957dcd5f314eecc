#include "runtime/files.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <random>
#include <system_error>

#include "heddle/error.hpp"

namespace heddle::runtime {
namespace {

struct Close {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, Close>;

[[noreturn]] void fail(const std::string& path, std::string_view verb) {
  const std::string cause = std::generic_category().message(errno);
  throw Error({path}, fmt::format("cannot {} this file: {}", verb, cause));
}

void write_and_close(File file, std::string_view bytes, const std::string& path) {
  if (!file || std::fwrite(bytes.data(), 1, bytes.size(), file.get()) != bytes.size() ||
      std::fclose(file.release()) != 0) {
    fail(path, "write");
  }
}

/// Renaming over a link would replace the link, and not its file.
std::string behind_links(const std::string& path) {
  std::array<char, PATH_MAX> resolved{};
  return realpath(path.c_str(), resolved.data()) != nullptr ? resolved.data() : path;
}

}  // namespace

std::string read_file(const std::string& path, size_t limit) {
  const File file(std::fopen(path.c_str(), "rb"));
  if (!file) fail(path, "read");
  std::string bytes;
  std::array<char, 1 << 16> chunk;
  while (const size_t count = std::fread(chunk.data(), 1, chunk.size(), file.get())) {
    if (count > limit - bytes.size())
      throw Error({path}, fmt::format("the file is larger than the limit of {} MiB", limit >> 20));
    bytes.append(chunk.data(), count);
  }
  if (std::ferror(file.get()) != 0) fail(path, "read");
  return bytes;
}

OutputFiles::~OutputFiles() {
  for (const Pending& file : pending_) std::remove(file.temporary.c_str());
}

void OutputFiles::add(const std::string& path, std::string_view bytes) {
  struct stat status{};
  if (stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    return write_and_close(File(std::fopen(path.c_str(), "wb")), bytes, path);
  }
  std::string place = behind_links(path);
  // Other threads may write to this folder, and so may other containers' processes, whose numbers repeat.
  std::random_device random;
  std::string temporary =
      fmt::format("{}.heddle-{:08x}{:08x}", place.substr(0, place.rfind('/') + 1), random(), random());
  File file(std::fopen(temporary.c_str(), "wbx"));
  if (!file) fail(path, "write");
  pending_.push_back({std::move(temporary), std::move(place)});
  write_and_close(std::move(file), bytes, path);
}

void OutputFiles::commit() {
  for (; !pending_.empty(); pending_.pop_back()) {
    const Pending& file = pending_.back();
    if (std::rename(file.temporary.c_str(), file.path.c_str()) != 0) fail(file.path, "write");
  }
}

ScratchFolder::ScratchFolder()
    : path_(std::filesystem::absolute(std::filesystem::temp_directory_path()) / "heddle-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr)
    throw std::system_error(errno, std::generic_category(), "cannot make " + path_);
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace heddle::runtime
